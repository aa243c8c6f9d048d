package discover

import (
	"bytes"
	"errors"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// kustomization builds k and records its references. It returns the files that were read.
func (f *finder) kustomization(k *kustomize.Kustomization) (map[string]*kustomize.File, error) {
	build, err := k.Build()
	if err != nil {
		return nil, f.kustomizeError(err)
	}
	t := overlay{finder: f, build: build, sources: map[string]sources{}, lines: map[string][][]byte{}}
	var docs []*yaml.Node
	for _, resource := range build.Resources {
		docs = append(docs, resource.Doc)
	}
	f.link(docs)
	for _, resource := range build.Resources {
		refs := f.object(resource.Doc)
		if len(refs) > 0 {
			t.trace(resource, refs)
			f.add(f.fromRealPath(resource.File), refs...)
		}
	}
	return build.Files, nil
}

// kustomizeError names the file of an error as reports would.
func (f *finder) kustomizeError(err error) error {
	if fault, ok := errors.AsType[*document.Error](err); ok {
		return &document.Error{File: f.fromRealPath(fault.File), Line: fault.Line, Err: fault.Err}
	}
	return err
}

func (f *finder) fromRealPath(path string) string {
	if f.realWorkDir == "" {
		f.realWorkDir = kustomize.RealPath(".")
	}
	if rel, err := filepath.Rel(f.realWorkDir, path); err == nil {
		path = rel
	}
	return f.relative(path)
}

// overlay leads the references of built resources back to the lines of files.
type overlay struct {
	*finder
	build   *kustomize.Build
	sources map[string]sources
	lines   map[string][][]byte
}

// sources are a file's objects, by kind and name, and by kind alone.
type sources map[[2]string][]*yaml.Node

// source returns the object that resource was built from, or nil if that is in doubt.
func (t *overlay) source(resource kustomize.Resource) *yaml.Node {
	objects, ok := t.sources[resource.File]
	if file := t.build.Files[resource.File]; !ok && file != nil {
		objects = sources{}
		for _, doc := range file.Docs {
			document.EachObject(doc, func(object *yaml.Node, kind string) {
				for _, key := range [][2]string{{kind, document.String(object, "metadata", "name")}, {kind}} {
					objects[key] = append(objects[key], object)
				}
			})
		}
		t.sources[resource.File], t.lines[resource.File] = objects, bytes.Split(file.Text, []byte("\n"))
	}
	kind := document.String(resource.Doc, "kind")
	if only := objects[[2]string{kind}]; len(only) == 1 {
		return only[0]
	}
	var named, placed []*yaml.Node
	for _, name := range t.build.SourceNames(resource.File, document.String(resource.Doc, "metadata", "name")) {
		named = append(named, objects[[2]string{kind, name}]...)
	}
	for _, object := range named {
		if len(named) == 1 || document.String(object, "metadata", "namespace") == document.String(resource.Doc, "metadata", "namespace") {
			placed = append(placed, object)
		}
	}
	if len(placed) != 1 {
		return nil
	}
	return placed[0]
}

// trace replaces the lines of built text in refs with true ones, or with none.
func (t *overlay) trace(resource kustomize.Resource, refs []Reference) {
	slots := map[[2]string][]Reference{}
	podLines, operatorLine := map[int]bool{}, 0
	if source := t.source(resource); source != nil {
		for _, ref := range locate(t.object(source), t.lines[resource.File]) {
			slot := [2]string{ref.Origin.Container, ref.Origin.Field}
			slots[slot] = append(slots[slot], ref)
			if ref.Workload != nil {
				podLines[ref.Workload.Origin.Line] = true
			}
			if ref.Operator != nil {
				operatorLine = ref.Operator.Origin.Line
			}
		}
	}
	shown := map[string]int{}
	for i := range refs {
		ref := &refs[i]
		if ref.Workload != nil {
			ref.Workload.Origin.Line = 0
			for line := range podLines {
				if len(podLines) == 1 {
					ref.Workload.Origin.Line = line
				}
			}
		}
		if ref.Operator != nil {
			ref.Operator.Origin.Line = operatorLine
		}
		slot := [2]string{ref.Origin.Container, ref.Origin.Field}
		slots[slot] = t.traceOne(resource.File, &ref.Origin, slots[slot], shown[ref.Origin.Written])
		shown[ref.Origin.Written]++
	}
}

// traceOne sets an origin's line from the references that its container and
// field have in the source, and returns those that are left.
func (t *overlay) traceOne(file string, origin *report.Origin, candidates []Reference, nth int) []Reference {
	origin.Line = 0
	for i, source := range candidates {
		edits, gives := t.build.Edits(file, source.Origin.Written, origin.Written)
		if origin.Field != "" && source.Origin.Written == origin.Written {
			edits = nil // edits do not reach every field, and here they changed nothing
		}
		if gives || source.Origin.Written == origin.Written {
			origin.Line, origin.SetBy = source.Origin.Line, t.settings(edits)
			if i == 0 {
				return candidates[1:]
			}
			return append(candidates[:i:i], candidates[i+1:]...)
		}
	}
	// A patch, a replacement or a generator put it there.
	at, edits, found := t.build.Written(file, origin.Container, origin.Written, nth)
	switch {
	case len(candidates) == 1 && (origin.Container != "" || found):
		origin.Line = candidates[0].Origin.Line
		if found {
			origin.SetBy = t.settings(append([]kustomize.Setting{at}, edits...))
		}
	case found:
		origin.File, origin.Line, origin.SetBy = t.fromRealPath(at.File), at.Line, t.settings(edits)
	}
	return candidates
}

func (t *overlay) settings(list []kustomize.Setting) []report.Setting {
	var settings []report.Setting
	for _, s := range list {
		settings = append(settings, report.Setting{File: t.fromRealPath(s.File), Line: s.Line, Key: s.Key})
	}
	return settings
}
