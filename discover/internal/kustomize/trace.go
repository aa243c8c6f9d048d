package kustomize

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// route is what happens to a file's resources on one way up to the root.
type route struct {
	prefix, suffix string
	steps          []step // in the order in which they apply
}

// step is an entry of a kustomization's images, or one of its patches.
type step struct {
	of *Kustomization
	// image is placed, and has this index.
	image *yaml.Node
	index int
	patch *patch
}

// before returns the route that passes through k and its components, and then r.
func (b *Build) before(r route, k *Kustomization, steps map[*Kustomization][]step) route {
	r = b.beforeOwn(r, k, steps)
	for _, component := range slices.Backward(k.components) {
		r = b.before(r, component, steps)
	}
	return r
}

func (b *Build) beforeOwn(r route, k *Kustomization, steps map[*Kustomization][]step) route {
	own, known := steps[k]
	if !known {
		for _, p := range b.patches(k) {
			own = append(own, step{of: k, patch: p})
		}
		for i, node := range document.Items(k.doc, "images") {
			own = append(own, step{of: k, image: node, index: i})
		}
		steps[k] = own
	}
	return route{
		prefix: r.prefix + document.String(k.doc, "namePrefix"),
		suffix: document.String(k.doc, "nameSuffix") + r.suffix,
		steps:  slices.Concat(own, r.steps),
	}
}

// addRoutes records the routes of k's files, and of those that were added to it. Steps keeps each kustomization's own.
func (b *Build) addRoutes(k *Kustomization, above route, added map[*Kustomization][]string, steps map[*Kustomization][]step) {
	r := b.beforeOwn(above, k, steps)
	for _, component := range slices.Backward(k.components) {
		b.addRoutes(component, r, added, steps)
		r = b.before(r, component, steps)
	}
	for _, file := range slices.Concat(k.files, added[k]) {
		b.routes[file] = append(b.routes[file], r)
	}
	for _, base := range k.bases {
		b.addRoutes(base, r, added, steps)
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
func (b *Build) Edits(file, source, built string) (settings []report.Setting, ok bool) {
	for _, r := range b.routes[file] {
		image, by := apply(r.steps, source)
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
func apply(steps []step, image string) (string, []report.Setting) {
	rest, digest, _ := strings.Cut(image, "@")
	name, tag := rest, ""
	if i := strings.LastIndexByte(rest, ':'); i > strings.LastIndexByte(rest, '/') {
		name, tag = rest[:i], rest[i+1:]
	}
	var nameBy, versionBy []report.Setting
	for _, e := range steps {
		if e.image == nil || document.String(e.image, "name") != name {
			continue
		}
		if newName := document.String(e.image, "newName"); newName != "" {
			name, nameBy = newName, e.settings("newName")
		}
		newTag, newDigest := document.String(e.image, "newTag"), document.String(e.image, "digest")
		if newTag != "" || newDigest != "" {
			tag, digest, versionBy = newTag, newDigest, e.settings("newTag", "digest")
		} else if suffix := document.String(e.image, "tagSuffix"); suffix != "" {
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

func (e step) settings(keys ...string) []report.Setting {
	var settings []report.Setting
	for _, key := range keys {
		if value := document.Get(e.image, key); document.String(value) != "" {
			settings = append(settings, place.Setting(value, cmp.Or(e.of.imageKeys[value], fmt.Sprintf("images[%d].%s", e.index, key))))
		}
	}
	return settings
}

// Written finds the one line, with the real path of its file, of a patch, a generator's input or a resource,
// that gives built: as it stands, or through the edits that apply to file,
// which it also returns. It reports false if there is no such line, or several.
// Several are told apart in a patch by the container's name, and in a generator's
// input by nth, which says how many of them the resource has shown before.
func (b *Build) Written(file, container, built string, nth int) (at report.Setting, edits []report.Setting, ok bool) {
	if b.words == nil {
		b.indexWords()
	}
	places := b.words[built]
	if len(places) > 1 {
		// Another resource's own image says nothing about this one's.
		places = slices.DeleteFunc(slices.Clone(places), func(s report.Setting) bool { return b.routes[s.File] != nil })
	}
	if len(places) == 1 {
		return places[0], nil, true
	}
	if own := b.inContainer(places, container); len(own) == 1 {
		return own[0], nil, true
	}
	if IsFile(file) && nth < len(places) && !slices.ContainsFunc(places, func(s report.Setting) bool { return s.File != places[0].File }) {
		return places[nth], nil, true
	}
	if len(b.words[built]) > 0 || len(b.routes[file]) == 0 || len(b.routes[file][0].steps) == 0 {
		return report.Setting{}, nil, false
	}
	count := 0
	for word, places := range b.words {
		if len(places) != 1 || b.routes[places[0].File] != nil {
			continue
		}
		if places[0].Key != "image" && places[0].Key != "value" {
			continue
		}
		if by, gives := b.Edits(file, word, built); gives {
			at, edits, count = places[0], by, count+1
		}
	}
	return at, edits, count == 1
}

// inContainer returns the places that are the image of a container of that name.
func (b *Build) inContainer(places []report.Setting, name string) []report.Setting {
	return slices.DeleteFunc(slices.Clone(places), func(s report.Setting) bool {
		var holds func(*yaml.Node) bool
		holds = func(node *yaml.Node) bool {
			image := document.Get(node, "image")
			isTheContainer := image != nil && image.Line == s.Line && document.String(node, "name") == name
			return isTheContainer || slices.ContainsFunc(node.Content, holds)
		}
		return name == "" || !slices.ContainsFunc(b.Files[s.File].Docs, holds)
	})
}

func (b *Build) indexWords() {
	b.words = map[string][]report.Setting{}
	for path, file := range b.Files {
		line := 0
		for row := range strings.Lines(string(file.Text)) {
			line++
			row, _, _ = strings.Cut(" "+row, " #")
			key := ""
			for word := range strings.FieldsFuncSeq(row, func(r rune) bool { return strings.ContainsRune(" \t\n,=\"'[]{}\\", r) }) {
				if key != "name" && key != "newName" { // those are an edit's, and only a part
					b.words[word] = append(b.words[word], report.Setting{File: path, Line: line, Key: key})
				}
				if word != ":" && word != "-" {
					key = strings.TrimSuffix(word, ":")
				}
			}
		}
	}
}
