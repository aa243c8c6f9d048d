package discover

import (
	"context"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/report"
)

// renderedObjects returns the objects of a release, traced to its templates and values.
// They have the references that keep accepts, which it may change. A nil keep accepts all.
func (f *finder) renderedObjects(ctx context.Context, release *helm.Release, keep func(*Reference) bool) []object {
	var docs []*yaml.Node
	for _, manifest := range release.Manifests {
		docs = append(docs, manifest.Root)
	}
	f.link(docs)
	var objects []object
	var queries, others []*helm.Query
	asked := map[*report.Origin]bool{}
	for _, manifest := range release.Manifests {
		for _, o := range objectsIn(manifest.File, []*yaml.Node{manifest.Root}) {
			for _, ref := range f.single(o.doc, o.kind) {
				if keep == nil || keep(&ref) {
					o.refs = append(o.refs, ref)
				}
			}
			for i := range o.refs {
				queries = append(queries, &helm.Query{Manifest: manifest, Origin: &o.refs[i].Origin})
				for _, shared := range sharedOrigins(o.refs[i]) {
					if !asked[shared] {
						asked[shared] = true
						others = append(others, &helm.Query{Manifest: manifest, Origin: shared})
					}
				}
			}
			others = append(others, placeInTemplate(&o, manifest)...)
			objects = append(objects, o)
		}
	}
	release.Trace(ctx, append(queries, others...))
	for i, ref := range allReferences(objects) {
		ref.Retyped = (*Retyped)(queries[i].Retyped)
	}
	return objects
}

// placeInTemplate makes o.placed give the template's lines, once the queries that it
// returns are answered. Only a release object is worth that: others get the file alone.
func placeInTemplate(o *object, manifest *helm.Manifest) (queries []*helm.Query) {
	doc, file, lines := o.doc, o.file, map[int]*report.Origin{}
	if gitops.IsRelease(doc, o.kind) {
		place.Copy(doc, func(n *yaml.Node) {
			if lines[n.Line] == nil {
				lines[n.Line] = &report.Origin{Line: n.Line}
				queries = append(queries, &helm.Query{Manifest: manifest, Origin: lines[n.Line]})
			}
		})
	}
	o.placed = func() *yaml.Node {
		return place.Copy(doc, func(n *yaml.Node) {
			n.Style &^= yaml.LiteralStyle // its lines are not the template's
			if origin := lines[n.Line]; origin != nil {
				place.Set(n, origin.File, origin.Line)
			} else {
				place.Set(n, file, 0)
			}
		})
	}
	return queries
}
