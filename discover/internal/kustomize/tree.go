// Package kustomize builds a kustomization without running any program, and says
// where each built resource and each edit of an image is written.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
)

// Limits on the kustomizations that one builds on.
const (
	maxDepth = 64
	// maxUses counts a base once for each way to it, as kustomize builds it that often.
	maxUses = 100_000
)

// Kustomization is a kustomization file and those that it uses. Its paths are
// absolute, with symbolic links resolved.
type Kustomization struct {
	File string
	// Component says that it cannot be built by itself.
	Component bool

	sources *tree.Set
	// doc is placed. It names local copies of what is remote, and has no helmCharts.
	doc *yaml.Node
	// imageKeys names the fields of doc's images that [Edits] gave, as they are written there.
	imageKeys  map[*yaml.Node]string
	files      []string // resources that are files
	bases      []*Kustomization
	components []*Kustomization
	plugins    []*Kustomization
	charts     []*helm.Install
	// inflated is nil until it is asked for.
	inflated *inflation
	// read are the charts' values files.
	read []string
	gaps []*place.Gap
	// trimmed says that entries were taken out of doc, which may have left it empty.
	trimmed bool
	uses    int
}

// IsFile reports whether path has a kustomization's name.
func IsFile(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// FileIn returns the path of the kustomization in dir, or "".
func FileIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// Loader reads kustomizations, each once.
type Loader struct {
	// Sources reads their files, and gets what is remote.
	Sources *tree.Set
	// Home is a path in the checkout that holds the target.
	Home string

	loaded map[string]*Kustomization // nil while it is being read
	used   map[*Kustomization]bool
	depth  int
}

// Used reports whether another kustomization that l has read builds on k.
func (l *Loader) Used(k *Kustomization) bool { return l.used[k] }

// Load reads the kustomization in dir, and those that it uses. Its error is a
// [*place.Gap] for what cannot be followed, and a [*document.Error] for a fault that has a place.
func (l *Loader) Load(ctx context.Context, dir string) (*Kustomization, error) {
	dir = paths.Real(dir)
	file := FileIn(dir)
	k, seen := l.loaded[dir]
	switch {
	case k != nil:
		return k, nil
	case seen:
		return nil, &document.Error{File: file, Err: errors.New("the kustomization includes itself")}
	case file == "":
		return nil, &document.Error{File: dir, Err: errors.New("the folder has no kustomization.yaml")}
	case l.loaded == nil:
		l.loaded = map[string]*Kustomization{}
	}
	l.loaded[dir] = nil
	k, err := l.parse(file)
	if err == nil {
		err = l.follow(ctx, k)
	}
	if err != nil {
		delete(l.loaded, dir)
		return nil, err
	}
	l.loaded[dir] = k
	return k, nil
}

func (l *Loader) parse(file string) (*Kustomization, error) {
	text, err := l.Sources.Disk.ReadFile(file)
	if err != nil {
		return nil, err
	}
	docs, err := document.Parse(file, text)
	if err != nil {
		return nil, err
	}
	k := &Kustomization{File: file, sources: l.Sources}
	if len(docs) > 0 {
		k.doc = place.In(l.Sources.Name(paths.Real(file)), docs[0])
	}
	k.Component = document.String(k.doc, "kind") == "Component"
	return k, nil
}

// follow reads all that k names.
func (l *Loader) follow(ctx context.Context, k *Kustomization) error {
	if l.depth >= maxDepth {
		return &document.Error{File: k.File, Err: fmt.Errorf("kustomizations nest deeper than the limit of %d levels", maxDepth)}
	}
	l.depth++
	defer func() { l.depth-- }()
	l.fetchAll(ctx, k)
	if err := l.takeCharts(ctx, k); err != nil {
		return err
	}
	if err := l.localize(ctx, k); err != nil {
		return err
	}
	for _, key := range folderKeys {
		for _, entry := range document.Items(k.doc, key) {
			if err := l.entry(ctx, k, key, entry); err != nil {
				return err
			}
		}
	}
	if k.uses > maxUses {
		return &document.Error{File: k.File, Err: fmt.Errorf("it uses bases more often than the limit of %d times", maxUses)}
	}
	return nil
}

// folderKeys are those whose entries may be other kustomizations.
var folderKeys = []string{"resources", "bases", "components", "generators", "transformers", "validators"}

// path returns the file or folder that k means by name.
func (k *Kustomization) path(name string) string {
	if filepath.IsAbs(name) {
		return paths.Real(name)
	}
	return paths.Real(filepath.Join(filepath.Dir(k.File), name))
}

func faultAt(node *yaml.Node, format string, args ...any) error {
	return &document.Error{File: place.File(node), Line: node.Line, Err: fmt.Errorf(format, args...)}
}

func (l *Loader) entry(ctx context.Context, k *Kustomization, key string, entry *yaml.Node) error {
	resource := key == "resources" || key == "bases"
	if !resource && strings.ContainsAny(entry.Value, "\n{") {
		return nil // a plugin's settings, written in place
	}
	path := k.path(entry.Value)
	info, err := os.Stat(path)
	if err != nil {
		return faultAt(entry, "%s: no such file or folder", entry.Value)
	}
	if !info.IsDir() {
		if resource {
			k.files = append(k.files, path)
		}
		return nil
	}
	other, err := l.Load(ctx, path)
	if err != nil {
		return err
	}
	if l.used == nil {
		l.used = map[*Kustomization]bool{}
	}
	l.used[other] = true
	k.uses += 1 + other.uses
	switch {
	case resource:
		k.bases = append(k.bases, other)
	case key == "components":
		k.components = append(k.components, other)
	default:
		k.plugins = append(k.plugins, other)
	}
	return nil
}

// all lists k and each kustomization that it uses, once.
func (k *Kustomization) all() []*Kustomization {
	all, seen := []*Kustomization{k}, map[*Kustomization]bool{k: true}
	for i := 0; i < len(all); i++ {
		for _, other := range slices.Concat(all[i].bases, all[i].components, all[i].plugins) {
			if !seen[other] {
				all, seen[other] = append(all, other), true
			}
		}
	}
	return all
}

// Gaps lists the remote resources and the charts that could not be had, and that a build leaves out.
func (k *Kustomization) Gaps() []*place.Gap {
	var gaps []*place.Gap
	for _, other := range k.all() {
		gaps = append(gaps, other.gaps...)
	}
	return gaps
}
