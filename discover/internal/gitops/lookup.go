package gitops

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
)

type objectKey struct {
	kind kind
	name string
}

var externalArtifact = kind{fluxSources, "ExternalArtifact"}

// Add makes an object one that releases can name.
func (r *Resolver) Add(o *Object) {
	if r.objects == nil {
		r.objects, r.clusters = map[objectKey][]*Object{}, map[string]bool{}
	}
	if o.IsRelease() {
		if folder := clusterFolder(o); folder != "" {
			r.clusters[folder] = true
		}
	}
	keys := []objectKey{{o.kind, o.Name}}
	switch o.kind {
	case externalSecret:
		keys = []objectKey{{externalSecret, cmp.Or(document.String(o.Spec(), "target", "name"), o.Name)}}
	case artifactGenerator:
		for _, artifact := range document.Items(o.Spec(), "artifacts") {
			keys = append(keys, objectKey{externalArtifact, document.String(artifact, "name")})
		}
	}
	for _, key := range keys {
		r.objects[key] = append(r.objects[key], o)
	}
}

// Forget drops the objects that gone accepts.
func (r *Resolver) Forget(gone func(*Object) bool) {
	for key, objects := range r.objects {
		r.objects[key] = slices.DeleteFunc(objects, gone)
	}
}

// reference is one object's mention of another.
type reference struct {
	objectKey
	namespace string
	node      *yaml.Node
}

func (r reference) String() string {
	return r.kind.name + " " + strings.TrimPrefix(r.namespace+"/"+r.name, "/")
}

// referenceIn reads a map of kind, name and namespace that from has.
func referenceIn(from *Object, node *yaml.Node) reference {
	k := kind{fluxSources, document.String(node, "kind")}
	if k.name == configMap.name || k.name == secret.name {
		k.group = ""
	}
	return reference{objectKey{k, document.String(node, "name")}, cmp.Or(document.String(node, "namespace"), from.Namespace), cmp.Or(node, from.Spec())}
}

// isHome reports whether it is the source that `flux bootstrap` makes for the repository itself.
func (r reference) isHome() bool {
	inFluxSystem := r.namespace == "" || r.namespace == "flux-system"
	return r.kind.name == "GitRepository" && r.name == "flux-system" && inFluxSystem
}

// sharedFolders counts the folders that lead to the homes of both.
func sharedFolders(o, other *Object) (count int) {
	separator := string(filepath.Separator)
	a, b := strings.Split(o.Home, separator), strings.Split(other.Home, separator)
	for count < min(len(a), len(b)) && a[count] == b[count] {
		count++
	}
	return count
}

// clusterFolder returns the folder NAME in clusters/NAME that leads to o, or "". That is the layout of
// https://fluxcd.io/flux/guides/repository-structure/
func clusterFolder(o *Object) string {
	for dir := o.Home; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(filepath.Dir(dir)) != "clusters" {
			continue
		}
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return ""
}

// inOtherCluster reports whether other lies in the folder of another cluster, or nearer to a namesake
// of the release object that o goes back to. No cluster holds two objects of one name.
func (r *Resolver) inOtherCluster(o, other *Object) bool {
	mine, theirs := clusterFolder(o), clusterFolder(other)
	if mine != theirs && r.clusters[mine] && r.clusters[theirs] {
		return true
	}
	for o.Parent != nil {
		o = o.Parent
	}
	own := sharedFolders(o, other)
	return slices.ContainsFunc(r.objects[objectKey{o.kind, o.Name}], func(namesake *Object) bool {
		return namesake.Namespace == o.Namespace && sharedFolders(namesake, other) > own
	})
}

// nearness ranks what o may mean, since a repository for several clusters has several
// objects of one name. It compares, in order: the folders that lead to both, whether
// one render does, the release objects that do, whether other is as it is deployed, and its namespace.
func nearness(o, other *Object, namespace string) []int {
	rank := []int{sharedFolders(o, other), 0, 0, 0, 0}
	if o.Render == other.Render {
		rank[1] = 1
	}
	for mine := o.Parent; mine != nil; mine = mine.Parent {
		for theirs := other.Parent; theirs != nil; theirs = theirs.Parent {
			if mine == theirs {
				rank[2]++
			}
		}
	}
	if other.Parent != nil {
		rank[3] = 1
	}
	if other.Namespace == namespace {
		rank[4] = 1
	}
	return rank
}

// fits reports whether o is in the namespace that r names. One without a namespace may be in any.
func (r reference) fits(o *Object) bool {
	return o.Namespace == r.namespace || o.Namespace == "" || r.namespace == ""
}

// absence says why nothing was found for ref.
func (r *Resolver) absence(ref reference) string {
	if slices.ContainsFunc(r.objects[ref.objectKey], ref.fits) {
		return isElsewhere
	}
	return isAbsent
}

// nearest returns the objects that from may mean.
func (r *Resolver) nearest(from *Object, ref reference) []*Object {
	var best []*Object
	var bestRank []int
	for _, o := range r.objects[ref.objectKey] {
		if !ref.fits(o) {
			continue
		}
		rank := nearness(from, o, ref.namespace)
		switch slices.Compare(rank, bestRank) {
		case 1:
			best, bestRank = []*Object{o}, rank
		case 0:
			best = append(best, o)
		}
	}
	return slices.DeleteFunc(best, func(o *Object) bool { return r.inOtherCluster(from, o) })
}

// find returns the object that from means, or nil if there is none.
func (r *Resolver) find(from *Object, ref reference) (*Object, error) {
	found := r.nearest(from, ref)
	if len(found) == 0 {
		return nil, nil
	}
	position := func(o *Object) string { return phrase.Position(place.File(o.Doc()), o.Doc().Line) }
	for _, other := range found[1:] {
		if !reflect.DeepEqual(content(found[0]), content(other)) {
			return nil, place.GapAt(ref.node, remedy.Say("Check one cluster at a time, or exclude the one that is not deployed."),
				"%s is defined in two ways, at %s and at %s", ref, position(found[0]), position(other))
		}
	}
	return found[0], nil
}

// content leaves out what says how often a source is polled, and the like.
func content(o *Object) []any {
	spec := o.Spec()
	for _, key := range []string{"interval", "timeout", "secretRef"} {
		spec = place.With(spec, key, nil)
	}
	return []any{document.Value(spec), document.Value(document.Get(o.Doc(), "data")), document.Value(document.Get(o.Doc(), "stringData"))}
}

var addToTargets = remedy.Say("Add the file or folder that defines it to the targets.")

// need is [Resolver.find] for an object that must exist.
func (r *Resolver) need(from *Object, ref reference) (*Object, error) {
	o, err := r.find(from, ref)
	switch {
	case ref.name == "":
		return nil, place.GapAt(ref.node, mendIt, "it names no source")
	case o == nil && err == nil && r.absence(ref) == isElsewhere:
		return nil, place.GapAt(ref.node, addToTargets, "it names %s, which %s", ref, isElsewhere)
	case o == nil && err == nil:
		return nil, place.GapAt(ref.node, addToTargets, "%s is not among the targets, nor in what they deploy", ref)
	}
	return o, err
}

// Doubt says how likely it is that following other release objects first would
// change what o's references mean. It is 0 if all that it names came the same
// way as itself, 1 if some lies elsewhere, and more for each that is missing.
func (r *Resolver) Doubt(o *Object) int {
	if o.kind != fluxKustomization {
		return 0
	}
	elsewhere, missing := 0, 0
	for _, node := range append(slices.Clone(document.Items(o.Spec(), "postBuild", "substituteFrom")), document.Get(o.Spec(), "sourceRef")) {
		ref := referenceIn(o, node)
		switch found := r.nearest(o, ref); {
		case ref.isHome():
		case len(found) == 0:
			elsewhere, missing = 1, missing+1
		case found[0].Home != o.Home:
			elsewhere = 1
		}
	}
	return elsewhere + missing
}

// Paths returns the folders that o deploys, as far as that shows without following it, from the top of whichever repository.
func (o *Object) Paths() []string {
	if !o.IsRelease() {
		return nil
	}
	spec := o.Spec()
	switch o.kind {
	case fluxKustomization:
		return []string{document.String(spec, "path")}
	case applicationSet:
		spec = document.Get(spec, "template", "spec")
	}
	var paths []string
	for _, source := range argoSources(spec) {
		if path := document.Get(source, "path"); path != nil {
			fixed, _, _ := strings.Cut(path.Value, "{{")
			paths = append(paths, fixed)
		}
	}
	return paths
}
