package kustomize

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/archcheck/archcheck/internal/document"
)

// Build is the output of a kustomization.
type Build struct {
	Resources []Resource
	// Files holds every file that was read, by its [RealPath].
	Files map[string]*File

	routes map[string][]route
	words  map[string][]Setting
}

// File is a file that went into a build. Docs is nil unless it is YAML or JSON.
type File struct {
	Text []byte
	Docs []*yaml.Node

	fault error
}

// Resource is a built object. The lines of Doc are those of no file.
type Resource struct {
	Doc *yaml.Node
	// File is the file that it came from, or the kustomization that generated it.
	File string
}

// Build runs the kustomization, with no plugins but the built-in ones.
func (k *Kustomization) Build() (*Build, error) {
	b := &Build{Files: map[string]*File{}, routes: map[string][]route{}}
	if !k.holdsAnything() {
		return b, nil
	}
	k.addRoutes(route{}, b.routes)
	disk := &guardedDisk{FileSystem: filesys.MakeFsOnDisk(), overlay: k.disk, root: RealPath(k.File), files: b.Files}
	built, err := run(disk, filepath.Dir(k.File))
	if disk.fault != nil {
		return nil, disk.fault
	}
	for path, file := range b.Files {
		if err != nil && file.fault != nil && b.routes[path] != nil {
			return nil, file.fault // it has the line, which kustomize's error lacks
		}
	}
	if err != nil {
		return nil, k.explain(err)
	}
	for _, resource := range built.Resources() {
		file := k.File
		if origin, err := resource.GetOrigin(); err == nil && origin != nil {
			if path := RealPath(filepath.Join(filepath.Dir(k.File), cmp.Or(origin.Path, origin.ConfiguredIn))); b.Files[path] != nil {
				file = path
			}
		}
		data, err := resource.MarshalJSON()
		if err != nil {
			return nil, &document.Error{File: file, Err: err}
		}
		docs, err := document.Parse(file, data)
		if err != nil {
			return nil, &document.Error{File: file, Err: errors.Unwrap(err)}
		}
		for _, doc := range docs {
			b.Resources = append(b.Resources, Resource{Doc: doc, File: file})
		}
	}
	return b, nil
}

// innermost matches an error that kustomize has wrapped once for each base on the way to it.
var innermost = regexp.MustCompile(`(?s)^.*recursed accumulation of path '([^']+)': (.*)$`)

// explain gives one of kustomize's errors to the kustomization that has the fault.
func (k *Kustomization) explain(err error) error {
	file := k.File
	if parts := innermost.FindStringSubmatch(err.Error()); parts != nil && FileIn(parts[1]) != "" {
		file, err = FileIn(parts[1]), errors.New(parts[2])
	}
	if strings.Contains(err.Error(), "external plugins disabled") {
		err = fmt.Errorf("it needs a plugin, and plugins are never run: %s", renderFirst)
	}
	return &document.Error{File: file, Err: err}
}

// holdsAnything is false for the empty kustomizations that scaffolds leave, and kustomize refuses.
func (k *Kustomization) holdsAnything() bool {
	for key, value := range document.Pairs(k.doc) {
		if key.Value != "apiVersion" && key.Value != "kind" && !document.IsNull(value) {
			return true
		}
	}
	return k.doc != nil && !document.IsMap(k.doc)
}

func run(disk filesys.FileSystem, dir string) (built resmap.ResMap, err error) {
	defer func() {
		// The library panics on some malformed patches.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize failed: %v", cause)
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone
	return krusty.MakeKustomizer(options).Run(disk, dir)
}

// guardedDisk holds what kustomize reads to the encodings and limits of all
// other input, and records it.
type guardedDisk struct {
	filesys.FileSystem
	overlay document.Overlay
	root    string
	files   map[string]*File
	// fault is the first refusal, which kustomize may swallow or bury.
	fault error
}

func (d *guardedDisk) ReadFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	text, err := d.read(path)
	if err != nil && d.fault == nil {
		d.fault = err
	}
	return text, err
}

func (d *guardedDisk) read(path string) ([]byte, error) {
	resolved := RealPath(path)
	text, err := d.overlay.ReadFile(path)
	if errors.Is(err, document.ErrBinary) {
		d.files[resolved] = &File{fault: err}
		return readBinary(path) // for a generator
	} else if err != nil {
		return nil, err
	}
	file := &File{Text: text}
	if file.Docs, file.fault = document.Parse(path, text); errors.Is(file.fault, document.ErrLimit) {
		return nil, file.fault
	}
	d.files[resolved] = file
	if err := checkPlugins(path, file.Docs); err != nil {
		return nil, err
	}
	if !IsFile(path) || len(file.Docs) == 0 {
		return text, nil
	}
	if err := checkLocal(path, file.Docs[0], ""); err != nil || resolved != d.root {
		return text, err
	}
	return askForOrigins(text), nil
}

func readBinary(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, document.MaxSize))
}

// askForOrigins makes a kustomization note each resource's file in an annotation.
func askForOrigins(text []byte) []byte {
	var fields map[string]json.RawMessage
	if data, err := kubeyaml.YAMLToJSON(text); err != nil || json.Unmarshal(data, &fields) != nil || fields == nil {
		return text // kustomize will say what is wrong
	}
	fields["buildMetadata"] = json.RawMessage(`["originAnnotations"]`)
	if data, err := json.Marshal(fields); err == nil {
		return data
	}
	return text
}
