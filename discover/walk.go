package discover

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/paths"
)

// listing is what a folder holds, sorted by who reads it.
type listing struct {
	charts, kustomizations, files []string
	// kustomized are the files and charts under a kustomization, which count only
	// if one uses them: alone, a patch would be taken for a manifest.
	kustomized []string
}

// walker lists one folder.
type walker struct {
	listing
	finder     *finder
	exclusions []*exclusion
	entered    map[string]bool
}

// list returns what lies under root and is not excluded.
func (f *finder) list(ctx context.Context, root string) (listing, error) {
	w := walker{finder: f, exclusions: f.exclusionsUnder(root), entered: map[string]bool{}}
	err := w.walk(ctx, filepath.Clean(root), nil, false)
	return w.listing, err
}

// foreignFolders hold the files of version control, CI and package managers.
var foreignFolders = []string{".git", ".hg", ".svn", ".github", ".gitea", ".forgejo", ".circleci", ".tekton", ".devcontainer",
	".terraform", ".venv", ".idea", ".vscode", "node_modules", "__MACOSX"}

func isForeignFolder(dir string) bool {
	name := filepath.Base(dir)
	isGoVendor := name == "vendor" && isFile(filepath.Join(dir, "modules.txt"))
	return isGoVendor || slices.Contains(foreignFolders, name)
}

func (w *walker) walk(ctx context.Context, dir string, rules ignores, kustomized bool) error {
	resolved := paths.Real(dir)
	if w.entered[resolved] {
		return ctx.Err()
	}
	w.entered[resolved] = true
	entries, err := os.ReadDir(dir)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	if text, err := document.ReadFile(filepath.Join(dir, ignoreFile)); err == nil {
		rules = rules.with(filepath.ToSlash(dir), text)
	}
	file := kustomize.FileIn(dir)
	if file != "" && !w.finder.excluded(w.exclusions, file) {
		w.kustomizations = append(w.kustomizations, dir)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if w.finder.excluded(w.exclusions, path) {
			continue
		}
		if err := w.finder.tolerate(ctx, path, w.visit(ctx, path, entry.Type(), rules, kustomized || file != "")); err != nil {
			return err
		}
	}
	return nil
}

// visit adds one entry of a folder to the listing.
func (w *walker) visit(ctx context.Context, path string, mode os.FileMode, rules ignores, kustomized bool) error {
	hidden := strings.HasPrefix(filepath.Base(path), ".")
	if mode&os.ModeSymlink != 0 {
		info, err := os.Stat(path)
		if err == nil {
			mode = info.Mode()
		} else if !hidden && mayBeInput(path) {
			return errors.New("it is a symbolic link that leads nowhere")
		}
	}
	isTar := mode.IsRegular() && filepath.Ext(path) == ".tar"
	mayHoldImages := mode.IsDir() || isTar
	switch {
	case mode.IsDir() && isForeignFolder(path):
	case mayHoldImages && disk.Detect(path) != "":
		w.finder.onDisk = append(w.finder.onDisk, w.finder.relative(path))
	case mode.IsDir():
		w.finder.notePolicyIn(path)
		if !isChart(path, true) {
			return w.walk(ctx, path, rules, kustomized)
		}
		if !w.finder.excluded(w.exclusions, filepath.Join(path, "Chart.yaml")) {
			w.charts = append(w.charts, path)
		}
	case !mode.IsRegular() || hidden || rules.match(filepath.ToSlash(path)):
	case isChart(path, false):
		if isChartArchive(path) {
			w.charts = append(w.charts, path)
		}
	case kustomized:
		w.kustomized = append(w.kustomized, path)
	default:
		w.files = append(w.files, path)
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

func mayBeInput(path string) bool {
	return hasDocumentName(path) || hasListName(path) || isChart(path, false)
}
