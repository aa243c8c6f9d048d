package kustomize

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/report"
)

// Build is the output of a kustomization.
type Build struct {
	Resources []Resource
	// Files holds every file that was read, by its [paths.Real].
	Files map[string]*File

	sources *tree.Set
	routes  map[string][]route
	// generated are the values that generators read, by their key.
	generated map[string][]generated
	words     map[string][]report.Setting
}

// File is a file that went into a build. Docs is nil unless it is YAML or JSON.
type File struct {
	Text []byte
	Docs []*yaml.Node

	fault error
	// input is set if it is no file, but one of the build's inputs.
	input *yaml.Node
}

// Resource is a built object. The lines of Doc are those of no file.
type Resource struct {
	Doc *yaml.Node
	// File is the file that it came from, or the kustomization that generated it.
	File string
	// Input is the one of the build's inputs that it came from, if any.
	Input *yaml.Node
}

// Inputs are objects that are in no file: those of each of [Kustomization.Charts],
// and under nil, further resources of the kustomization itself.
type Inputs map[*helm.Install][]*yaml.Node

// Build runs the kustomization, with no plugins but the built-in ones.
func (k *Kustomization) Build(inputs Inputs) (*Build, error) {
	b := &Build{Files: map[string]*File{}, sources: k.sources, routes: map[string][]route{}}
	disk := &guardedDisk{FileSystem: filesys.MakeFsOnDisk(), build: b, served: map[string][][]byte{}}
	added := map[*Kustomization][]string{}
	for _, each := range k.all() {
		for _, charts := range k.inflation().uses[each] {
			if each == k {
				charts = append([]*helm.Install{nil}, charts...)
			}
			first := len(added[each])
			for _, chart := range charts {
				added[each] = append(added[each], disk.serveInputs(each, len(added[each]), inputs[chart], chart != nil)...)
			}
			disk.serveKustomization(each, added[each][first:], each == k)
		}
	}
	if !k.holdsAnything() && len(added[k]) == 0 {
		return b, nil
	}
	built, err := run(disk, filepath.Dir(k.File))
	if disk.fault != nil {
		return nil, disk.fault
	}
	b.addRoutes(k, route{}, added, map[*Kustomization][]step{})
	for path, file := range b.Files {
		if err != nil && file.fault != nil && b.routes[path] != nil {
			return nil, file.fault // it has the line, which kustomize's error lacks
		}
	}
	if err != nil {
		return nil, k.explain(err)
	}
	b.indexGenerators(k)
	for _, resource := range built.Resources() {
		file := paths.Real(k.File)
		if origin, err := resource.GetOrigin(); err == nil && origin != nil {
			if path := k.path(cmp.Or(origin.Path, origin.ConfiguredIn)); b.Files[path] != nil {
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
			b.Resources = append(b.Resources, Resource{Doc: doc, File: file, Input: b.Files[file].input})
		}
	}
	return b, nil
}

// Used lists the files and folders that went into the build of k.
func (b *Build) Used(k *Kustomization) []string {
	var used []string
	for path := range b.Files {
		used = append(used, path)
	}
	for _, each := range k.all() {
		used = append(used, each.read...)
	}
	for _, install := range k.Charts() {
		used = append(used, install.Chart.Folders()...)
	}
	return used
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
		return &place.Gap{File: k.sources.Name(file), Err: errors.New("it needs a plugin, and plugins are never run"), Remedy: buildFirst}
	}
	return &document.Error{File: file, Err: err}
}

// holdsAnything is false for the empty kustomizations that scaffolds leave, and kustomize refuses.
func (k *Kustomization) holdsAnything() bool {
	for key, value := range document.Pairs(k.doc) {
		if key.Value == "apiVersion" || key.Value == "kind" || document.IsNull(value) {
			continue
		}
		if !document.IsList(value) || len(value.Content) > 0 {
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
	build *Build
	// served is read in place of the disk: the inputs, and the kustomizations as they were loaded.
	// A path has a text for each time that it is read, and the last one stays.
	served map[string][][]byte
	// fault is the first refusal, which kustomize may swallow or bury.
	fault error
}

// serveInputs makes a file of each object, and returns their paths.
func (d *guardedDisk) serveInputs(k *Kustomization, first int, docs []*yaml.Node, fromHelm bool) []string {
	var files []string
	for i, doc := range docs {
		object := doc
		if fromHelm {
			// As kustomize's own generator does, so that its namespace is left alone.
			mark := place.With(nil, konfig.HelmGeneratedAnnotation, place.String(doc, "true"))
			object = place.Merge(doc, place.With(nil, "metadata", place.With(nil, "annotations", mark)))
		}
		path := k.path(fmt.Sprintf(".rendered-%d.json", first+i))
		data, _ := json.Marshal(document.Value(object)) // plain data
		d.served[path] = [][]byte{data}
		d.build.Files[path] = &File{input: doc}
		files = append(files, path)
	}
	return files
}

func (d *guardedDisk) serveKustomization(k *Kustomization, added []string, isRoot bool) {
	text, _ := k.sources.Disk.ReadFile(k.File) // a generated one has none
	d.build.Files[paths.Real(k.File)] = &File{Text: text}
	if k.doc != nil && !document.IsMap(k.doc) {
		d.served[k.File] = [][]byte{text} // kustomize will say what is wrong
		return
	}
	d.build.Files[paths.Real(k.File)].Docs = []*yaml.Node{k.doc}
	doc := k.doc
	for _, path := range added {
		doc = place.Append(doc, "resources", place.String(&yaml.Node{}, filepath.Base(path)))
	}
	if isRoot || k.trimmed {
		// Each resource gets its file in an annotation. Only the root's wish counts, but no kustomization may be empty.
		doc = place.With(doc, "buildMetadata", place.List(place.String(&yaml.Node{}, types.OriginAnnotations)))
	}
	// By way of YAML, so that unquoted values get the types that kustomize would give them.
	bare := place.Copy(doc, func(n *yaml.Node) { n.HeadComment, n.LineComment, n.FootComment, n.Anchor = "", "", "", "" })
	data, _ := yaml.Marshal(bare)
	data, _ = kubeyaml.YAMLToJSON(data)
	d.served[k.File] = append(d.served[k.File], data)
}

func (d *guardedDisk) ReadFile(path string) ([]byte, error) {
	if texts, ok := d.served[path]; ok {
		if len(texts) > 1 {
			d.served[path] = texts[1:]
		}
		return texts[0], nil
	}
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
	resolved, sources := paths.Real(path), d.build.sources
	text, err := sources.Disk.ReadFile(path)
	if errors.Is(err, document.ErrBinary) {
		d.build.Files[resolved] = &File{fault: err}
		return sources.Disk.Bytes(path) // for a generator
	} else if err != nil {
		return nil, err
	}
	file := &File{Text: text}
	if file.Docs, file.fault = document.Parse(path, text); errors.Is(file.fault, document.ErrLimit) {
		return nil, file.fault
	}
	d.build.Files[resolved] = file
	if IsFile(path) && len(file.Docs) > 0 {
		// The loader did not come upon it, as under a key in the wrong case, which kustomize accepts.
		return text, checkLocal(sources, resolved, file.Docs[0])
	}
	return text, checkPlugins(sources, resolved, file.Docs)
}
