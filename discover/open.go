package discover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// The labels that mark bundle and catalog images.
const (
	bundleTypeLabel      = "operators.operatorframework.io.bundle.mediatype.v1"
	bundleManifestsLabel = "operators.operatorframework.io.bundle.manifests.v1"
	catalogLabel         = "operators.operatorframework.io.index.configs.v1"
	sqliteCatalogLabel   = "operators.operatorframework.io.index.database.v1"
)

// Open reads the contents of an OLM bundle or catalog image, given the labels
// of its config. For any other image it returns nil and no error. If the files
// cannot be fetched, or are a SQLite database, the result says so in Unread. An origin's file is the
// image's name, "!/" and the path inside it.
func Open(ctx context.Context, image string, labels map[string]string, opts Options) (*Result, error) {
	folder := cmp.Or(labels[catalogLabel], labels[bundleManifestsLabel])
	if folder == "" && labels[bundleTypeLabel] != "" {
		folder = "manifests"
	}
	if folder == "" && labels[sqliteCatalogLabel] != "" {
		return &Result{Unread: []Unread{sqliteCatalog(image, "")}}, nil
	}
	if folder == "" {
		return nil, nil
	}
	if opts.Fetcher == nil {
		return nil, fmt.Errorf("%s: there is no way to fetch its files", image)
	}
	f := newFinder(opts)
	files, err := opts.Fetcher.Files(ctx, image, strings.TrimPrefix(path.Clean("/"+folder), "/"))
	if err != nil {
		f.result.Unread = []Unread{{Name: image, Origin: report.Origin{Written: image, Via: report.Declared}, Err: err}}
		return &f.result, nil
	}
	if err := f.imageFiles(image, files); err != nil {
		return nil, err
	}
	f.finish()
	if len(f.result.References) == 0 {
		return nil, fmt.Errorf("%s: its labels say that it is an OLM bundle or catalog, but nothing under %s names an image", image, folder)
	}
	return &f.result, nil
}

// sqliteCatalog says that a catalog was not opened. name is that of its image, or the same as file.
func sqliteCatalog(name, file string) Unread {
	return Unread{
		Name: name, Origin: report.Origin{Written: name, Via: report.Declared, File: file}, Check: report.Unresolved,
		Err: fmt.Errorf("it is a SQLite catalog, which was not opened, so its bundles and their images are unchecked%.0w", errors.ErrUnsupported),
		Remedy: remedy.Say("Render it as a file-based catalog:").Run("opm", "migrate", name, "catalog").
			Say("Then check that folder in its place:").Run("archcheck", "verify", "catalog"),
	}
}

// sqliteFile reports whether the file at path is a SQLite database, and then records it as a catalog.
func (f *finder) sqliteFile(path string) bool {
	data, _ := f.disk().Bytes(path)
	found := bytes.HasPrefix(data, []byte("SQLite format 3\x00"))
	if found {
		f.unread(sqliteCatalog(f.relative(path), f.relative(path)))
	}
	return found
}

// imageFiles reads every file that is not ignored, whatever its name, as OLM does.
func (f *finder) imageFiles(image string, files map[string][]byte) error {
	names := slices.Sorted(maps.Keys(files))
	var rules ignores
	for _, name := range names {
		if path.Base(name) == ignoreFile {
			text, _ := document.Text(files[name])
			rules = rules.with(path.Dir(name), text)
		}
	}
	for _, name := range names {
		if strings.HasPrefix(path.Base(name), ".") || rules.match(name) {
			continue
		}
		shown := image + "!/" + name
		text, err := document.Text(files[name])
		if err != nil && hasDocumentName(name) {
			return &document.Error{File: shown, Err: err}
		}
		s, err := classify(shown, text, inImage)
		if err == nil {
			err = f.read(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
