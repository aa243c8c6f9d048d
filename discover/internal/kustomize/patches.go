package kustomize

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// patch is a strategic merge patch or a list of JSON patch operations, placed.
type patch struct {
	body *yaml.Node
	// kind and name are what it applies to. Nil matches all.
	kind, name *regexp.Regexp
	// target is nil if the body names what it applies to.
	target *yaml.Node
}

// patches returns k's own, in the order in which kustomize applies them.
func (b *Build) patches(k *Kustomization) []*patch {
	var all []*patch
	for _, key := range []string{"patchesStrategicMerge", "patches", "patchesJson6902"} {
		for _, entry := range document.Items(k.doc, key) {
			text, file := document.Get(entry, "patch"), document.String(entry, "path")
			if entry.Kind == yaml.ScalarNode {
				text, file = entry, entry.Value
			}
			if read := b.Files[k.path(file)]; read != nil {
				text = place.Text(b.sources.Name(k.path(file)), read.Text)
			}
			if text == nil {
				continue
			}
			bodies, _ := place.Parse(text) // the build reports a fault
			for _, body := range bodies {
				p := &patch{body, whole(document.String(body, "kind")), whole(document.String(body, "metadata", "name")), document.Get(entry, "target")}
				if p.target != nil {
					p.kind, p.name = whole(document.String(p.target, "kind")), whole(document.String(p.target, "name"))
				}
				all = append(all, p)
			}
		}
	}
	return all
}

func whole(pattern string) *regexp.Regexp {
	if pattern == "" {
		return nil
	}
	compiled, _ := regexp.Compile("^(?:" + pattern + ")$")
	return compiled
}

// applies reports whether p may be meant for a resource, which was called name in its file.
// Selectors see it as it is built, and the namespace is not looked at: the caller also compares values.
func (p *patch) applies(resource Resource, name string) bool {
	if p == nil {
		return false
	}
	if p.kind != nil && !p.kind.MatchString(document.String(resource.Doc, "kind")) {
		return false
	}
	if !p.selects(resource, "labelSelector", "labels") || !p.selects(resource, "annotationSelector", "annotations") {
		return false
	}
	built := document.String(resource.Doc, "metadata", "name")
	if p.name == nil || p.name.MatchString(name) || p.name.MatchString(built) {
		return true
	}
	// Between the two it may have had some of its prefixes and suffixes.
	literal, _ := p.name.LiteralPrefix()
	return name != "" && strings.Contains(literal, name) && strings.Contains(built, literal)
}

// selects reports whether the selector at a key of p's target allows a field of a resource's metadata.
func (p *patch) selects(resource Resource, key, field string) bool {
	text := document.String(p.target, key)
	if text == "" {
		return true
	}
	set := labels.Set{}
	for name, value := range document.Pairs(document.Get(resource.Doc, "metadata", field)) {
		set[name.Value] = value.Value
	}
	selector, err := labels.Parse(text)
	return err != nil || selector.Matches(set)
}

// Patched finds the last patch that gives a resource the image built: as it stands,
// or through the edits after it, which it also returns. Name is the resource's in its file.
func (b *Build) Patched(resource Resource, name, container, built string) (settings []report.Setting, ok bool) {
	for _, r := range b.routes[resource.File] {
		for i, s := range slices.Backward(r.steps) {
			if !s.patch.applies(resource, name) {
				continue
			}
			eachValue(s.patch.body, "", "", func(key, owner string, value *yaml.Node) {
				ofOtherContainer := key == "image" && owner != "" && container != "" && owner != container
				if key == "name" || ofOtherContainer {
					return
				}
				if image, by := apply(r.steps[i:], value.Value); image == built {
					settings, ok = append([]report.Setting{place.Setting(value, key)}, by...), true
				}
			})
			if ok {
				return settings, true
			}
		}
	}
	return nil, false
}

// eachValue visits the scalars under node, each with its key and the name in the map that holds it.
func eachValue(node *yaml.Node, key, owner string, visit func(key, owner string, value *yaml.Node)) {
	for _, item := range document.Items(node) {
		eachValue(item, key, owner, visit)
	}
	for k, value := range document.Pairs(node) {
		eachValue(value, k.Value, document.String(node, "name"), visit)
	}
	if document.String(node) != "" {
		visit(key, owner, node)
	}
}

// overlay returns p as a part of an object. Of JSON patch operations, it keeps those that lead through maps alone.
func (p *patch) overlay() []*yaml.Node {
	if !document.IsList(p.body) {
		return []*yaml.Node{p.body}
	}
	var parts []*yaml.Node
	for _, operation := range p.body.Content {
		part := document.Get(operation, "value")
		for _, key := range slices.Backward(strings.Split(document.String(operation, "path"), "/")[1:]) {
			part = place.With(nil, strings.NewReplacer("~1", "/", "~0", "~").Replace(key), part)
		}
		parts = append(parts, part)
	}
	return parts
}

// Place returns a placed copy of a built resource, given the placed object that it
// was built from, or nil. Each value is placed in the last patch, generator or
// source that has it there. What none has is placed at the object.
func (b *Build) Place(resource Resource, source *yaml.Node) *yaml.Node {
	var writers []*yaml.Node // in the order in which they apply
	if source != nil {
		writers = append(writers, source)
	} else {
		source = place.Text(b.sources.Name(resource.File), nil)
	}
	for _, r := range b.routes[resource.File] {
		for _, s := range r.steps {
			if s.patch.applies(resource, document.String(source, "metadata", "name")) {
				writers = append(writers, s.patch.overlay()...)
			}
		}
	}
	placed := place.Copy(resource.Doc, func(*yaml.Node) {})
	placeFrom(placed, source, writers)
	for key, value := range document.Pairs(document.Get(placed, "data")) {
		if text := b.Generated(resource, key.Value); text != nil {
			place.Set(value, place.File(text), text.Line)
			value.Style = text.Style
		}
	}
	return placed
}

// placeFrom places node and all under it. Writers are what stands at the same path in the inputs.
func placeFrom(node, fallback *yaml.Node, writers []*yaml.Node) {
	if len(writers) > 0 {
		fallback = writers[0]
	}
	place.Set(node, place.File(fallback), fallback.Line)
	for key, value := range document.Pairs(node) {
		var below []*yaml.Node
		for _, writer := range writers {
			if child := document.Get(writer, key.Value); child != nil {
				below = append(below, child)
			}
		}
		placeFrom(value, node, below)
		place.Set(key, place.File(value), value.Line)
	}
	for i, item := range document.Items(node) {
		var below []*yaml.Node
		for _, writer := range writers {
			if items := document.Items(writer); i < len(items) {
				below = append(below, items[i])
			}
		}
		placeFrom(item, node, below)
	}
	for _, writer := range slices.Backward(writers) {
		if node.Kind == yaml.ScalarNode && writer.Kind == yaml.ScalarNode && document.Value(writer) == document.Value(node) {
			// Its spelling too, which shows that a tag 6.10 was read as 6.1.
			*node = *writer
			return
		}
	}
}
