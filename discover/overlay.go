package discover

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// overlay leads the references of built resources back to the lines of files.
type overlay struct {
	*finder
	build     *kustomize.Build
	variables *gitops.Variables
	// inputs are the rendered objects that went into the build.
	inputs map[*yaml.Node]object
	files  map[string]*sourceFile
}

// sourceFile is a file of resources.
type sourceFile struct {
	// objects are by kind and name, and by kind alone.
	objects map[[2]string][]object
	lines   lineIndex
}

// object returns a built resource, given its doc with the variables substituted.
func (t *overlay) object(resource kustomize.Resource, doc *yaml.Node) object {
	source := t.source(resource)
	build, variables := t.build, t.variables
	o := object{doc: doc, kind: document.String(doc, "kind"), file: source.file, refs: t.finder.object(doc)}
	o.placed = func() *yaml.Node {
		if source.placed == nil {
			return variables.Apply(build.Place(resource, nil))
		}
		return variables.Apply(build.Place(resource, source.placed()))
	}
	if len(o.refs) == 0 {
		return o
	}
	if resource.Input == nil && source.doc != nil {
		source.refs = locate(t.single(variables.Apply(source.doc), source.kind), t.files[resource.File].lines)
	}
	t.trace(resource, source, o.refs)
	t.traceGenerated(resource, o)
	for i := range o.refs {
		origin := &o.refs[i].Origin
		origin.SetBy = slices.Concat(origin.SetBy, variables.Settings(resource.Doc, origin.Written))
	}
	return o
}

// source returns the object that resource was built from. It has only its file if that is in doubt.
func (t *overlay) source(resource kustomize.Resource) object {
	if resource.Input != nil {
		return t.inputs[resource.Input]
	}
	name, file := t.sources.Name(resource.File), t.files[resource.File]
	if file == nil {
		read := t.build.Files[resource.File]
		file = &sourceFile{objects: map[[2]string][]object{}, lines: splitLines(read.Text)}
		for _, o := range objectsIn(name, read.Docs) {
			for _, key := range [][2]string{{o.kind, document.String(o.doc, "metadata", "name")}, {o.kind}} {
				file.objects[key] = append(file.objects[key], o)
			}
		}
		t.files[resource.File] = file
	}
	kind := document.String(resource.Doc, "kind")
	if only := file.objects[[2]string{kind}]; len(only) == 1 {
		return only[0]
	}
	var named, placed []object
	for _, name := range t.build.SourceNames(resource.File, document.String(resource.Doc, "metadata", "name")) {
		named = append(named, file.objects[[2]string{kind, name}]...)
	}
	for _, o := range named {
		if len(named) == 1 || document.String(o.doc, "metadata", "namespace") == document.String(resource.Doc, "metadata", "namespace") {
			placed = append(placed, o)
		}
	}
	if len(placed) != 1 {
		return object{file: name}
	}
	return placed[0]
}

// trace replaces the lines of built text in refs with true ones, or with none.
func (t *overlay) trace(resource kustomize.Resource, source object, refs []Reference) {
	slots := map[[2]string][]Reference{}
	var pods []report.Origin
	var operator report.Origin
	for _, ref := range source.refs {
		slot := [2]string{ref.Origin.Container, ref.Origin.Field}
		slots[slot] = append(slots[slot], ref)
		samePod := ref.Workload != nil && len(pods) > 0 && pods[0].Line == ref.Workload.Origin.Line
		if ref.Workload != nil && !samePod {
			pods = append(pods, ref.Workload.Origin)
		}
		if ref.Operator != nil {
			operator = ref.Operator.Origin
		}
	}
	shown := map[string]int{}
	for i := range refs {
		ref := &refs[i]
		if ref.Workload != nil {
			ref.Workload.Origin.Line = 0
			if len(pods) == 1 {
				ref.Workload.Origin.File, ref.Workload.Origin.Line = pods[0].File, pods[0].Line
			}
		}
		if ref.Operator != nil {
			ref.Operator.Origin.File, ref.Operator.Origin.Line = operator.File, operator.Line
		}
		slot := [2]string{ref.Origin.Container, ref.Origin.Field}
		slots[slot] = t.traceOne(resource, document.String(source.doc, "metadata", "name"), ref, slots[slot], shown[ref.Origin.Written])
		shown[ref.Origin.Written]++
	}
}

// traceOne sets a reference's line from those that its container and field have
// in the source, which calls the resource name, and returns those that are left.
func (t *overlay) traceOne(resource kustomize.Resource, name string, ref *Reference, candidates []Reference, nth int) []Reference {
	origin := &ref.Origin
	origin.Line = 0
	patched, isPatched := t.build.Patched(resource, name, origin.Container, origin.Written)
	for i, source := range candidates {
		edits, gives := t.build.Edits(resource.File, source.Origin.Written, origin.Written)
		if origin.Field != "" && source.Origin.Written == origin.Written {
			edits = nil // edits do not reach every field, and here they changed nothing
		}
		if !gives && source.Origin.Written != origin.Written {
			continue
		}
		origin.File, origin.Line, origin.SetBy = source.Origin.File, source.Origin.Line, slices.Concat(source.Origin.SetBy, edits)
		switch {
		case isPatched && len(patched) == 1 && len(edits) == 0:
			origin.SetBy = patched
		case len(edits) == 0:
			ref.Retyped = source.Retyped
		}
		return slices.Delete(slices.Clone(candidates), i, i+1)
	}
	// A patch, a replacement or a generator put it there.
	if !isPatched {
		if at, edits, found := t.build.Written(resource.File, origin.Container, origin.Written, nth); found {
			at.File = t.sources.Name(at.File)
			patched = append([]report.Setting{at}, edits...)
		}
	}
	switch {
	case len(candidates) == 1 && (origin.Container != "" || patched != nil):
		origin.File, origin.Line, origin.SetBy = candidates[0].Origin.File, candidates[0].Origin.Line, patched
	case patched != nil:
		origin.File, origin.Line, origin.SetBy = patched[0].File, patched[0].Line, patched[1:]
	}
	return candidates
}

// traceGenerated places the references of a ConfigMap or a Secret in what its generator read.
func (t *overlay) traceGenerated(resource kustomize.Resource, o object) {
	done := map[int]bool{}
	for key, value := range document.Pairs(document.Get(o.doc, "data")) {
		text := t.build.Generated(resource, key.Value)
		if text == nil {
			continue
		}
		// Read again with the file's lines. It must be the same node, which a container's variable may be linked to.
		before := *value
		value.Line, value.Style = text.Line, text.Style
		again := t.single(place.With(o.doc, "data", place.With(nil, key.Value, value)), o.kind)
		*value = before
		for _, ref := range again {
			for i := range o.refs {
				origin := &o.refs[i].Origin
				if !done[i] && origin.Written == ref.Origin.Written && origin.Field == ref.Origin.Field {
					origin.File, origin.Line, origin.SetBy, done[i] = place.File(text), ref.Origin.Line, nil, true
					if pod := o.refs[i].Workload; pod != nil && ref.Workload != nil {
						pod.Origin.File, pod.Origin.Line = origin.File, ref.Workload.Origin.Line
					}
					break
				}
			}
		}
	}
}
