package discover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/archcheck/archcheck/discover/internal/compose"
	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/phrase"
)

// folder reads everything under root. A part that cannot be read is recorded,
// and the rest goes on. If root is a kustomization, that is what was asked for,
// and it alone is built.
func (f *finder) folder(ctx context.Context, root string) error {
	f.enter("") // what the walk finds fault with stays, whoever deploys root
	l, err := f.list(ctx, root)
	if err != nil {
		return err
	}
	used := map[string]bool{}
	if kustomize.FileIn(root) != "" {
		l.kustomized, l.charts = append(l.kustomized, l.charts...), nil
		err = f.namedKustomization(ctx, root, used)
	} else {
		err = f.kustomizations(ctx, root, l.kustomizations, used)
	}
	if err != nil {
		return err
	}
	if err := f.folderCharts(ctx, withoutUsed(l.charts, used)); err != nil {
		return err
	}
	for _, path := range withoutUsed(l.kustomized, used) {
		if !kustomize.IsFile(path) && !f.underUnreadable(path) && seemsToNameImages(path) {
			f.unused = append(f.unused, f.relative(path))
		}
	}
	return f.folderFiles(ctx, withoutUsed(l.files, used))
}

// maxLoadedCharts is how many of a folder's charts are in memory, and fetch their dependencies, at once.
const maxLoadedCharts = 32

func (f *finder) folderCharts(ctx context.Context, charts []string) error {
	if len(charts) == 0 {
		return nil
	}
	// A fault in the values that the run was given is no chart's own.
	if err := f.prepareCharts(ctx); err != nil {
		return err
	}
	values := slices.Concat(f.helm.files, f.helm.flags)
	for batch := range slices.Chunk(charts, maxLoadedCharts) {
		loaded, errs := make([]*helm.Chart, len(batch)), make([]error, len(batch))
		var group sync.WaitGroup
		for i, path := range batch {
			if loaded[i], errs[i] = helm.Load(f.disk(), path, f.relative(path)); errs[i] == nil {
				group.Go(func() { loaded[i].Prefetch(ctx, values, f.charts) })
			}
		}
		group.Wait()
		for i, path := range batch {
			err := f.readPart(ctx, path, func() error {
				// Values from the user ask for the chart as it is, whoever else deploys it.
				f.currentPart().kept = len(values)+len(f.profilesFor(path)) > 0
				if errs[i] != nil {
					return errs[i]
				}
				return f.loadedChart(ctx, path, loaded[i])
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// namedKustomization builds the kustomization in dir, and adds the files that it uses to used.
func (f *finder) namedKustomization(ctx context.Context, dir string, used map[string]bool) error {
	f.enter(dir)
	defer f.enter("")
	k, err := f.loader(dir).Load(ctx, dir)
	if err != nil {
		return f.kustomizeError(err)
	}
	return f.build(ctx, k, used)
}

// kustomizations builds those in dirs that no other builds on, and adds the files
// that they use to used. A base whose overlays all fail is built in the next round.
func (f *finder) kustomizations(ctx context.Context, root string, dirs []string, used map[string]bool) error {
	loader := f.loader(root)
	loader.Prefetch(ctx, dirs)
	loaded := map[string]*kustomize.Kustomization{}
	for _, dir := range dirs {
		err := f.readPart(ctx, dir, func() error {
			k, err := loader.Load(ctx, dir)
			if err == nil && !k.Component {
				loaded[dir] = k
			}
			return f.kustomizeError(err)
		})
		if err != nil {
			return err
		}
	}
	var bases []string
	for _, dir := range dirs {
		k := loaded[dir]
		if k == nil {
			continue
		}
		if loader.Used(k) {
			bases = append(bases, dir)
		} else if err := f.readPart(ctx, dir, func() error { return f.build(ctx, k, used) }); err != nil {
			return err
		}
	}
	bases = slices.DeleteFunc(bases, func(dir string) bool { return used[paths.Real(loaded[dir].File)] })
	if len(bases) == 0 || len(bases) == len(dirs) {
		return nil
	}
	return f.kustomizations(ctx, root, bases, used)
}

func (f *finder) folderFiles(ctx context.Context, files []string) error {
	var projects []compose.Source
	for _, path := range files {
		if err := f.readPart(ctx, path, func() error { return f.folderFile(path, &projects) }); err != nil {
			return err
		}
	}
	return f.composeFiles(projects, func(file string, err error) error { return f.tolerate(ctx, file, err) })
}

var imageLine = regexp.MustCompile(`(?m)^[\s-]*image: *\S`)

// folderFile reads a file that was not asked for by name, and so may be
// anything. Compose files are put in projects, to be read together.
func (f *finder) folderFile(path string, projects *[]compose.Source) error {
	name := strings.ToLower(filepath.Base(path))
	namedByOPM := name == "index.db" || name == "bundles.db"
	switch {
	case namedByOPM && f.sqliteFile(path):
		return nil
	case hasDocumentName(name), hasListName(name), isTemplate(name) && f.holdsHelmfile(path):
	case strings.Contains(name, ".yaml.") || strings.Contains(name, ".yml."):
		if seemsToNameImages(path) { // a template or a backup
			f.unknown = append(f.unknown, f.relative(path))
		}
		return nil
	case !slices.Contains(listTypes, filepath.Ext(name)) && filepath.Ext(name) != "":
		return nil
	default:
		if small, err := isSmallText(path); !small {
			return err
		}
	}
	text, err := f.disk().ReadFile(path)
	if errors.Is(err, document.ErrBinary) && !hasDocumentName(name) && !hasListName(name) {
		return nil
	} else if err != nil {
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
func isSmallText(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, 4096)
	n, _ := io.ReadFull(file, head)
	text, err := document.Text(head[:n])
	isText := err == nil && !bytes.HasPrefix(text, []byte("#!"))
	info, err := file.Stat()
	if err != nil || !isText {
		return false, err
	}
	return info.Size() <= 4<<20 || manifestStart.Match(text), nil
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
	if err != nil && imageLine.Match(text) {
		return true
	}
	if slices.ContainsFunc(docs, namesImages) {
		return true
	}
	return isTextList(text) && slices.ContainsFunc(textList(text), isPlainlyImage)
}

// noteEach says in the summary which names a remark holds for, if any.
func (f *finder) noteEach(remark string, names []string) {
	if len(names) > 0 {
		f.note(fmt.Sprintf("%s: %s.", remark, phrase.Some(names, 4)))
	}
}
