// Package kustomize builds a kustomization from local files only, and says
// where each built resource and each edit of an image is written.
package kustomize

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/archcheck/archcheck/internal/document"
)

// Kustomization is a kustomization file and those that it uses. Its paths are
// absolute, with symbolic links resolved.
type Kustomization struct {
	File string
	// Component says that it cannot be built by itself.
	Component bool

	disk       document.Overlay
	doc        *yaml.Node
	files      []string // resources that are files
	bases      []*Kustomization
	components []*Kustomization
	plugins    []*Kustomization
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

// RealPath returns path as this package gives it.
func RealPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// Loader reads kustomizations, each once. The zero value is ready for use.
type Loader struct {
	// Disk is what they and their resources are read through.
	Disk   document.Overlay
	loaded map[string]*Kustomization // nil while it is being read
	used   map[*Kustomization]bool
}

// Used reports whether another kustomization that l has read builds on k.
func (l *Loader) Used(k *Kustomization) bool { return l.used[k] }

// Load reads the kustomization in dir, and those that it uses. Its errors are
// of type [*document.Error] where they have a place.
func (l *Loader) Load(dir string) (*Kustomization, error) {
	dir = RealPath(dir)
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
		l.loaded, l.used = map[string]*Kustomization{}, map[*Kustomization]bool{}
	}
	l.loaded[dir] = nil
	k, err := l.read(file)
	if l.loaded[dir] = k; err != nil {
		delete(l.loaded, dir)
	}
	return k, err
}

func (l *Loader) read(file string) (*Kustomization, error) {
	text, err := l.Disk.ReadFile(file)
	if err != nil {
		return nil, err
	}
	docs, err := document.Parse(file, text)
	if err != nil {
		return nil, err
	}
	k := &Kustomization{File: file, disk: l.Disk}
	if len(docs) > 0 {
		k.doc = docs[0]
	}
	k.Component = document.String(k.doc, "kind") == "Component"
	if err := checkLocal(file, k.doc, ""); err != nil {
		return nil, err
	}
	for _, key := range []string{"resources", "bases", "components", "generators", "transformers", "validators"} {
		for _, entry := range document.Items(k.doc, key) {
			if err := l.entry(k, key, entry); err != nil {
				return nil, err
			}
		}
	}
	return k, nil
}

func (l *Loader) entry(k *Kustomization, key string, entry *yaml.Node) error {
	resource := key == "resources" || key == "bases"
	if !resource && strings.ContainsAny(entry.Value, "\n{") {
		return nil // a plugin's settings, written in place
	}
	path := entry.Value
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(k.File), path)
	}
	info, err := os.Stat(path)
	if err != nil {
		return &document.Error{File: k.File, Line: entry.Line, Err: fmt.Errorf("%s: no such file or folder", entry.Value)}
	}
	if !info.IsDir() {
		if resource {
			k.files = append(k.files, RealPath(path))
		}
		return nil
	}
	other, err := l.Load(path)
	if err != nil {
		return err
	}
	switch l.used[other] = true; {
	case resource:
		k.bases = append(k.bases, other)
	case key == "components":
		k.components = append(k.components, other)
	default:
		k.plugins = append(k.plugins, other)
	}
	return nil
}

var (
	// What kustomize would download, or hand to git.
	remote = regexp.MustCompile(`(?i)^([^=\s]+=)?(git::|[a-z][a-z0-9+]*://|https?:|github\.com[:/]|[a-z][a-z0-9-]*@.*[:/])\S*$`)
	// The keys, of a kustomization or of a built-in plugin, whose values are loaded.
	loadedKeys = strings.Fields(`resources bases components generators transformers validators crds configurations
		patchesstrategicmerge patches path paths files envs env targetfilepath`)
	textKeys = strings.Fields("metadata commonannotations annotations commonlabels labels literals")
	userInfo = regexp.MustCompile(`://[^/]*@|\?.*`)
)

const renderFirst = "build it yourself and pipe the result to the target -"

// checkLocal refuses what kustomize would fetch or run. The library has no
// switch for fetching, so every place that it loads from is looked at first.
func checkLocal(file string, node *yaml.Node, key string) error {
	refuse := func(at *yaml.Node, format string, args ...any) error {
		return &document.Error{File: file, Line: at.Line, Err: fmt.Errorf(format, args...)}
	}
	for _, item := range document.Items(node) {
		if err := checkLocal(file, item, key); err != nil {
			return err
		}
	}
	for k, value := range document.Pairs(node) {
		name := strings.ToLower(k.Value)
		if (name == "helmcharts" || name == "helmchartinflationgenerator") && len(value.Content) > 0 {
			return refuse(k, "%s needs the helm program, which is never run: %s", k.Value, renderFirst)
		}
		if !slices.Contains(textKeys, name) {
			if err := checkLocal(file, value, name); err != nil {
				return err
			}
		}
	}
	text := document.String(node)
	if slices.Contains(loadedKeys, key) && remote.MatchString(text) {
		shown := userInfo.ReplaceAllStringFunc(text, func(part string) string {
			if part[0] == '?' {
				return ""
			}
			return "://"
		})
		return refuse(node, "%s is remote, and only local files are read: keep a copy of it, or %s", shown, renderFirst)
	}
	if !strings.ContainsAny(text, "\n{[") {
		return nil
	}
	docs, err := document.Parse(file, []byte(text))
	if errors.Is(err, document.ErrLimit) {
		return refuse(node, "%w", errors.Unwrap(err))
	}
	if err := checkPlugins(file, docs); err != nil {
		return refuse(node, "%w", errors.Unwrap(err))
	}
	return nil
}

func checkPlugins(file string, docs []*yaml.Node) error {
	for _, doc := range docs {
		if err := checkPlugins(file, document.Items(doc, "items")); err != nil {
			return err
		}
		if document.String(doc, "apiVersion") == "builtin" {
			if err := checkLocal(file, doc, ""); err != nil {
				return err
			}
		}
	}
	return nil
}
