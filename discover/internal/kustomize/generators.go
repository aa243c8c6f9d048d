package kustomize

import (
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
)

// generated is a value that a ConfigMap's or a Secret's generator reads.
type generated struct {
	generator string
	text      *yaml.Node // placed
}

// indexGenerators records the values of all generators, those of overlays first.
func (b *Build) indexGenerators(root *Kustomization) {
	b.generated = map[string][]generated{}
	for _, k := range root.all() {
		for _, generator := range slices.Concat(document.Items(k.doc, "configMapGenerator"), document.Items(k.doc, "secretGenerator")) {
			b.indexGenerator(k, generator)
		}
	}
}

func (b *Build) indexGenerator(k *Kustomization, generator *yaml.Node) {
	add := func(key string, text *yaml.Node) {
		b.generated[key] = append(b.generated[key], generated{document.String(generator, "name"), text})
	}
	for _, literal := range document.Items(generator, "literals") {
		key, value, _ := strings.Cut(literal.Value, "=")
		text := place.String(literal, strings.Trim(value, `"'`))
		text.Style = literal.Style & yaml.LiteralStyle
		add(key, text)
	}
	for _, entry := range document.Items(generator, "files") {
		key, name, hasKey := strings.Cut(entry.Value, "=")
		if !hasKey {
			key, name = filepath.Base(entry.Value), entry.Value
		}
		if file := b.Files[k.path(name)]; file != nil {
			add(key, place.Text(b.sources.Name(k.path(name)), file.Text))
		}
	}
	for _, entry := range append(slices.Clone(document.Items(generator, "envs")), document.Get(generator, "env")) {
		path := k.path(document.String(entry))
		if b.Files[path] == nil {
			continue
		}
		for i, line := range strings.Split(string(b.Files[path].Text), "\n") {
			key, value, _ := strings.Cut(strings.TrimLeft(line, " \t"), "=")
			text := place.String(entry, value)
			place.Set(text, b.sources.Name(path), i+1)
			add(key, text)
		}
	}
}

// Generated returns the placed text that a generator gave a resource under a key of its data, or nil.
func (b *Build) Generated(resource Resource, key string) *yaml.Node {
	value := document.String(resource.Doc, "data", key)
	if document.String(resource.Doc, "kind") == "Secret" {
		decoded, _ := base64.StdEncoding.DecodeString(value)
		value = string(decoded)
	}
	var best generated
	for _, g := range b.generated[key] {
		named := strings.Contains(document.String(resource.Doc, "metadata", "name"), g.generator)
		if named && g.text.Value == value && len(g.generator) > len(best.generator) {
			best = g
		}
	}
	return best.text
}
