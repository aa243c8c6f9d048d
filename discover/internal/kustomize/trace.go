package kustomize

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// Setting is a line that sets an image, or a part of one.
type Setting struct {
	File string
	Line int
	Key  string
}

// route is what happens to a file's resources on one way up to the root.
type route struct {
	prefix, suffix string
	edits          []edit // in the order in which they apply
}

// edit is an entry of a kustomization's images.
type edit struct {
	file  string
	index int
	node  *yaml.Node
}

// before returns the route that passes through k and its components, and then r.
func (r route) before(k *Kustomization) route {
	r = r.beforeOwn(k)
	for _, component := range slices.Backward(k.components) {
		r = r.before(component)
	}
	return r
}

func (r route) beforeOwn(k *Kustomization) route {
	var edits []edit
	for i, node := range document.Items(k.doc, "images") {
		edits = append(edits, edit{k.File, i, node})
	}
	return route{
		prefix: r.prefix + document.String(k.doc, "namePrefix"),
		suffix: document.String(k.doc, "nameSuffix") + r.suffix,
		edits:  append(edits, r.edits...),
	}
}

func (k *Kustomization) addRoutes(above route, routes map[string][]route) {
	r := above.beforeOwn(k)
	for _, component := range slices.Backward(k.components) {
		component.addRoutes(r, routes)
		r = r.before(component)
	}
	for _, file := range k.files {
		routes[file] = append(routes[file], r)
	}
	for _, base := range k.bases {
		base.addRoutes(r, routes)
	}
}

// SourceNames returns what a resource that is built as name may be called in file.
func (b *Build) SourceNames(file, name string) []string {
	var names []string
	for _, r := range b.routes[file] {
		rest, prefixed := strings.CutPrefix(name, r.prefix)
		rest, suffixed := strings.CutSuffix(rest, r.suffix)
		if prefixed && suffixed && !slices.Contains(names, rest) {
			names = append(names, rest)
		}
	}
	return names
}

// Edits returns the images entries that turn source, as file has it, into
// built. It reports false if none do. It gives no settings if different ones could.
func (b *Build) Edits(file, source, built string) (settings []Setting, ok bool) {
	for _, r := range b.routes[file] {
		image, by := r.apply(source)
		if image != built {
			continue
		}
		if ok && !slices.Equal(settings, by) {
			return nil, true
		}
		settings, ok = by, true
	}
	return settings, ok
}

// apply follows kustomize's image transformer, and keeps for each part of the
// image the last line that set it.
func (r route) apply(image string) (string, []Setting) {
	rest, digest, _ := strings.Cut(image, "@")
	name, tag := rest, ""
	if i := strings.LastIndexByte(rest, ':'); i > strings.LastIndexByte(rest, '/') {
		name, tag = rest[:i], rest[i+1:]
	}
	var nameBy, versionBy []Setting
	for _, e := range r.edits {
		if document.String(e.node, "name") != name {
			continue
		}
		if newName := document.String(e.node, "newName"); newName != "" {
			name, nameBy = newName, e.settings("newName")
		}
		newTag, newDigest := document.String(e.node, "newTag"), document.String(e.node, "digest")
		if newTag != "" || newDigest != "" {
			tag, digest, versionBy = newTag, newDigest, e.settings("newTag", "digest")
		} else if suffix := document.String(e.node, "tagSuffix"); suffix != "" {
			tag, digest, versionBy = tag+suffix, "", append(versionBy, e.settings("tagSuffix")...)
		}
	}
	if tag != "" {
		name += ":" + tag
	}
	if digest != "" {
		name += "@" + digest
	}
	return name, append(nameBy, versionBy...)
}

func (e edit) settings(keys ...string) []Setting {
	var settings []Setting
	for _, key := range keys {
		if value := document.Get(e.node, key); document.String(value) != "" {
			settings = append(settings, Setting{e.file, value.Line, fmt.Sprintf("images[%d].%s", e.index, key)})
		}
	}
	return settings
}

// Written finds the one line, of a patch, a generator's input or a resource,
// that gives built: as it stands, or through the edits that apply to file,
// which it also returns. It reports false if there is no such line, or several.
// Several are told apart in a patch by the container's name, and in a generator's
// input by nth, which says how many of them the resource has shown before.
func (b *Build) Written(file, container, built string, nth int) (at Setting, edits []Setting, ok bool) {
	if b.words == nil {
		b.indexWords()
	}
	places := b.words[built]
	if len(places) > 1 {
		// Another resource's own image says nothing about this one's.
		places = slices.DeleteFunc(slices.Clone(places), func(s Setting) bool { return b.routes[s.File] != nil })
	}
	if len(places) == 1 {
		return places[0], nil, true
	}
	if own := b.inContainer(places, container); len(own) == 1 {
		return own[0], nil, true
	}
	if IsFile(file) && nth < len(places) && !slices.ContainsFunc(places, func(s Setting) bool { return s.File != places[0].File }) {
		return places[nth], nil, true
	}
	if len(b.words[built]) > 0 || len(b.routes[file]) == 0 || len(b.routes[file][0].edits) == 0 {
		return Setting{}, nil, false
	}
	count := 0
	for word, places := range b.words {
		if len(places) != 1 || b.routes[places[0].File] != nil || places[0].Key != "image" && places[0].Key != "value" {
			continue
		}
		if by, gives := b.Edits(file, word, built); gives {
			at, edits, count = places[0], by, count+1
		}
	}
	return at, edits, count == 1
}

// inContainer returns the places that are the image of a container of that name.
func (b *Build) inContainer(places []Setting, name string) []Setting {
	return slices.DeleteFunc(slices.Clone(places), func(s Setting) bool {
		var holds func(*yaml.Node) bool
		holds = func(node *yaml.Node) bool {
			image := document.Get(node, "image")
			return image != nil && image.Line == s.Line && document.String(node, "name") == name || slices.ContainsFunc(node.Content, holds)
		}
		return name == "" || !slices.ContainsFunc(b.Files[s.File].Docs, holds)
	})
}

func (b *Build) indexWords() {
	b.words = map[string][]Setting{}
	for path, file := range b.Files {
		line := 0
		for row := range strings.Lines(string(file.Text)) {
			line++
			row, _, _ = strings.Cut(" "+row, " #")
			key := ""
			for word := range strings.FieldsFuncSeq(row, func(r rune) bool { return strings.ContainsRune(" \t\n,=\"'[]{}\\", r) }) {
				if key != "name" && key != "newName" { // those are an edit's, and only a part
					b.words[word] = append(b.words[word], Setting{path, line, key})
				}
				if word != ":" && word != "-" {
					key = strings.TrimSuffix(word, ":")
				}
			}
		}
	}
}
