package imagescan

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// UnderImageKeys returns the strings, whatever they look like, whose key,
// variable or flag says that they are an image or a part of one.
func UnderImageKeys(node *yaml.Node) []string {
	var texts []string
	add := func(key string, value *yaml.Node) {
		if readName(key).says < names {
			return
		}
		texts = append(texts, document.String(value))
		for _, part := range []string{"registry", "repository", "name", "tag", "digest"} {
			texts = append(texts, document.String(value, part))
		}
	}
	for _, item := range document.Items(node) {
		if flag, _, ok := strings.Cut(item.Value, "="); ok {
			add(flag, item)
		}
		texts = append(texts, UnderImageKeys(item)...)
	}
	for key, value := range document.Pairs(node) {
		switch {
		case neverKeys[key.Value]:
			continue
		case key.Value == "value":
			add(document.String(node, "name"), value)
		default:
			add(key.Value, value)
		}
		texts = append(texts, UnderImageKeys(value)...)
	}
	return texts
}
