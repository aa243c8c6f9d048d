package discover

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/archcheck/archcheck/internal/document"
)

func (f *finder) file(_ context.Context, path string) error {
	text, err := document.ReadFile(path)
	if err != nil {
		return err
	}
	return f.text(path, text)
}

func (f *finder) text(name string, text []byte) error {
	docs, err := document.Parse(name, text)
	for _, doc := range docs {
		f.add(name, f.object(doc)...)
	}
	return err
}

func (f *finder) folder(ctx context.Context, root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch ext := strings.ToLower(filepath.Ext(path)); {
		case err != nil:
			return err
		case entry.IsDir() && isChart(path, true):
			if err := f.chart(ctx, path); err != nil {
				return err
			}
			return fs.SkipDir
		case !entry.IsDir() && (ext == ".yaml" || ext == ".yml" || ext == ".json"):
			return f.file(ctx, path)
		}
		return nil
	})
}
