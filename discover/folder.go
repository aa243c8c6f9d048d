package discover

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/compose"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
)

// listing is what a folder holds, sorted by who reads it.
type listing struct {
	charts, kustomizations, files []string
	// kustomized are the files and charts under a kustomization, which count only
	// if one uses them: alone, a patch would be taken for a manifest.
	kustomized []string
	entered    map[string]bool
}

// folder reads everything under root. If root is a kustomization, that is what
// was asked for, and it alone is built.
func (f *finder) folder(ctx context.Context, root string) error {
	l := listing{entered: map[string]bool{}}
	if err := l.walk(ctx, filepath.Clean(root), nil, false); err != nil {
		return err
	}
	asked := kustomize.FileIn(root) != ""
	if asked {
		l.kustomizations, l.kustomized, l.charts = l.kustomizations[:1], append(l.kustomized, l.charts...), nil
	}
	for _, chart := range l.charts {
		if err := f.chart(ctx, chart); err != nil {
			return err
		}
	}
	used, err := f.kustomizations(ctx, l.kustomizations, asked)
	if err != nil {
		return err
	}
	isUsed := func(path string) bool { return len(used) > 0 && used[kustomize.RealPath(path)] }
	for _, path := range slices.DeleteFunc(l.kustomized, isUsed) {
		if !kustomize.IsFile(path) && seemsToNameImages(path) {
			f.unused = append(f.unused, f.relative(path))
		}
	}
	var projects []compose.Source
	for _, path := range slices.DeleteFunc(l.files, isUsed) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f.folderFile(path, &projects); err != nil {
			return err
		}
	}
	return f.composeFiles(projects)
}

// kustomizations builds those in dirs that no other builds on, and returns the files they use.
func (f *finder) kustomizations(ctx context.Context, dirs []string, asked bool) (map[string]bool, error) {
	var loader kustomize.Loader
	var all []*kustomize.Kustomization
	for _, dir := range dirs {
		k, err := loader.Load(dir)
		if err != nil {
			return nil, f.kustomizeError(err)
		}
		all = append(all, k)
	}
	used := map[string]bool{}
	for _, k := range all {
		if loader.Used(k) || k.Component && !asked {
			continue
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		files, err := f.kustomization(k)
		if err != nil {
			return nil, err
		}
		for path := range files {
			used[path] = true
		}
	}
	return used, nil
}

// foreignFolders hold the files of version control, CI and package managers.
var foreignFolders = []string{".git", ".hg", ".svn", ".github", ".gitea", ".forgejo", ".circleci", ".tekton", ".devcontainer",
	".terraform", ".venv", ".idea", ".vscode", "node_modules", "__MACOSX"}

func (l *listing) walk(ctx context.Context, dir string, rules ignores, kustomized bool) error {
	resolved := kustomize.RealPath(dir)
	if l.entered[resolved] {
		return ctx.Err()
	}
	l.entered[resolved] = true
	entries, err := os.ReadDir(dir)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	if text, err := document.ReadFile(filepath.Join(dir, ignoreFile)); err == nil {
		rules = rules.with(filepath.ToSlash(dir), text)
	}
	if kustomize.FileIn(dir) != "" {
		l.kustomizations, kustomized = append(l.kustomizations, dir), true
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		mode := entry.Type()
		if mode&os.ModeSymlink != 0 {
			if info, err := os.Stat(path); err == nil {
				mode = info.Mode()
			} else if hasDocumentName(name) && name[0] != '.' {
				return err
			}
		}
		switch {
		case mode.IsDir() && (slices.Contains(foreignFolders, name) || name == "vendor" && isFile(filepath.Join(path, "modules.txt"))):
		case mode.IsDir() && isChart(path, true):
			l.charts = append(l.charts, path)
		case mode.IsDir():
			if err := l.walk(ctx, path, rules, kustomized); err != nil {
				return err
			}
		case !mode.IsRegular() || name[0] == '.' || rules.match(filepath.ToSlash(path)):
		case isChart(path, false):
			if isChartArchive(path) {
				l.charts = append(l.charts, path)
			}
		case kustomized:
			l.kustomized = append(l.kustomized, path)
		default:
			l.files = append(l.files, path)
		}
	}
	return nil
}

// isChartArchive tells a chart from another archive. One that is damaged counts
// as a chart, so that it is refused rather than passed over.
func isChartArchive(file string) bool {
	r, err := os.Open(file)
	if err != nil {
		return true
	}
	defer func() { _ = r.Close() }()
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return true
	}
	archive := tar.NewReader(io.LimitReader(unpacked, document.MaxSize))
	for read := int64(0); read < document.MaxSize/2; {
		header, err := archive.Next()
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
		if name := path.Clean(header.Name); path.Base(name) == "Chart.yaml" && strings.Count(name, "/") == 1 {
			return true
		}
		read += header.Size + 1024
	}
	return false
}

var imageLine = regexp.MustCompile(`(?m)^[\s-]*image: *\S`)

// folderFile reads a file that was not asked for by name, and so may be
// anything. Compose files are put in projects, to be read together.
func (f *finder) folderFile(path string, projects *[]compose.Source) error {
	name := strings.ToLower(filepath.Base(path))
	ext := filepath.Ext(name)
	switch {
	case hasDocumentName(name):
	case strings.Contains(name, ".yaml.") || strings.Contains(name, ".yml."):
		if seemsToNameImages(path) { // a template or a backup
			f.unknown = append(f.unknown, f.relative(path))
		}
		return nil
	case ext != "" && ext != ".txt" && ext != ".list" && ext != ".lst", !isSmallText(path):
		return nil
	}
	text, err := document.ReadFile(path)
	if err != nil {
		return err
	}
	s, err := classify(path, text, inFolder)
	if err != nil {
		return err
	}
	if s.kind == kindCompose {
		*projects = append(*projects, compose.Source{File: path, Docs: s.docs})
		return nil
	}
	return f.read(s)
}

// isSmallText spares a folder's programs, scripts and logs from being read whole.
func isSmallText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, 4096)
	n, _ := io.ReadFull(file, head)
	text, err := document.Text(head[:n])
	if err != nil || bytes.HasPrefix(text, []byte("#!")) {
		return false
	}
	if info, err := file.Stat(); err != nil || info.Size() > 4<<20 {
		return manifestStart.Match(text)
	}
	_, err = document.ReadFile(path)
	return err == nil
}

// seemsToNameImages reports whether something that is left unread deserves a note.
func seemsToNameImages(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	if isChart(path, !isFile(path)) {
		return true
	}
	if !hasDocumentName(name) && !strings.Contains(name, ".yaml.") && !strings.Contains(name, ".yml.") && !strings.HasPrefix(name, "images.") {
		return false
	}
	text, err := document.ReadFile(path)
	if err != nil {
		return false
	}
	docs, err := document.Parse(path, text)
	return err != nil && imageLine.Match(text) || slices.ContainsFunc(docs, namesImages) ||
		isTextList(text) && slices.ContainsFunc(textList(text), isPlainlyImage)
}

// noteEach says in the summary which names a remark holds for, if any.
func (f *finder) noteEach(remark string, names []string) {
	if len(names) > 0 {
		f.note(fmt.Sprintf("%s: %s.", remark, phrase.Some(names, 4)))
	}
}
