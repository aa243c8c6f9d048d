package discover

import (
	"context"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// object is a Kubernetes object that was read, rendered or built.
type object struct {
	// doc is nil for what a chart names outside its manifests.
	doc  *yaml.Node
	kind string
	// file is what reports call the place that it comes from.
	file string
	refs []Reference
	// placed returns a copy of doc whose nodes say where they are written.
	placed func() *yaml.Node
}

// objectsIn returns the objects in a file's documents, without their references.
func objectsIn(file string, docs []*yaml.Node) []object {
	var objects []object
	for _, doc := range docs {
		document.EachObject(doc, func(node *yaml.Node, kind string) {
			objects = append(objects, object{doc: node, kind: kind, file: file, placed: func() *yaml.Node { return place.In(file, node) }})
		})
	}
	return objects
}

// part is the stretch of the result that one file, chart or kustomization gave, or
// one release object. It is taken back if a release object turns out to deploy it.
type part struct {
	// path is where it lies, if it is among the targets.
	path string
	// kept says that it was asked for as it is, and dropped that it was deployed.
	kept, dropped bool
	// optional says that only a switch brings it out.
	optional bool
	// Where it starts in the result's lists. It ends where the next part starts.
	references, unread, notes int
	objects                   []*gitops.Object
}

// enter starts a part.
func (f *finder) enter(path string) *part {
	p := &part{path: path, references: len(f.result.References), unread: len(f.result.Unread), notes: len(f.result.Notes)}
	f.parts = append(f.parts, p)
	return p
}

// readPart reads the file, chart or kustomization at path as a part, and records an error as its fault.
// What is read outside it belongs to no path, and so is never taken back.
func (f *finder) readPart(ctx context.Context, path string, read func() error) error {
	f.enter(path)
	defer f.enter("")
	return f.tolerate(ctx, path, read())
}

func (f *finder) currentPart() *part { return f.parts[len(f.parts)-1] }

// record adds the references of objects to the result, and collects them.
func (f *finder) record(objects []object) {
	for _, o := range objects {
		f.add(o.file, o.refs...)
	}
	f.collect(objects)
}

// recordRaw records the objects of a document as they are written in a file. It returns their references, which the caller may change.
func (f *finder) recordRaw(file string, doc *yaml.Node) []Reference {
	start := len(f.result.References)
	objects := objectsIn(f.relative(file), []*yaml.Node{doc})
	for i, o := range objects {
		objects[i].refs = f.single(o.doc, o.kind)
	}
	f.record(objects)
	return f.result.References[start:]
}

// collect keeps the release objects among objects, and what they may name.
func (f *finder) collect(objects []object) {
	p := f.currentPart()
	for _, o := range objects {
		if isOpenShiftTemplate(o.doc, o.kind) {
			f.collect(objectsIn(o.file, []*yaml.Node{templateObjects(o.placed())}))
		}
		if kept := gitops.NewObject(o.doc, o.kind, o.placed); kept != nil {
			p.objects = append(p.objects, kept)
			f.result.HasRelease = f.result.HasRelease || kept.IsRelease()
		}
	}
}

// takeBack removes from the result the dropped parts, and the references
// that are written in replaced objects, which count as their charts render them.
func (f *finder) takeBack(replaced map[*gitops.Object]bool) {
	f.enter("")
	parts, all := f.parts, f.result
	f.parts, f.result.References, f.result.Unread, f.result.Notes = []*part{{}}, nil, nil, nil
	for i, p := range parts[:len(parts)-1] {
		if p.dropped {
			continue
		}
		next, gone := parts[i+1], map[[2]string][]string{}
		for _, o := range p.objects {
			if replaced[o] {
				gone[[2]string{o.Kind(), o.Name}] = append(gone[[2]string{o.Kind(), o.Name}], o.WrittenNamespace)
			}
		}
		for _, ref := range all.References[p.references:next.references] {
			// The job of a k3s HelmChart is no part of its chart.
			if o := ref.Origin; o.Field == "jobImage" || !slices.Contains(gone[[2]string{o.Kind, o.Name}], o.Namespace) {
				f.result.References = append(f.result.References, ref)
			}
		}
		for _, u := range all.Unread[p.unread:next.unread] {
			f.unread(u)
		}
		for _, note := range all.Notes[p.notes:next.notes] {
			f.note(note)
		}
	}
}

// unread records a part whose images stay unknown, once for each place that names it.
func (f *finder) unread(u Unread) {
	same := func(known Unread) bool {
		samePlace := known.Name == u.Name && known.Origin.File == u.Origin.File && known.Origin.Line == u.Origin.Line
		if samePlace && u.Check == report.Unresolved {
			// One line of a template can stand for many releases.
			return known.Origin.Name == u.Origin.Name && known.Err.Error() == u.Err.Error()
		}
		return samePlace
	}
	if !slices.ContainsFunc(f.result.Unread[f.currentPart().unread:], same) {
		f.result.Unread = append(f.result.Unread, u)
	}
}

// note adds a remark for the summary, once.
func (f *finder) note(text string) {
	if !slices.Contains(f.result.Notes[f.currentPart().notes:], text) {
		f.result.Notes = append(f.result.Notes, text)
	}
}
