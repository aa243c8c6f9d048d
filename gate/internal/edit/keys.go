package edit

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// valuesAt returns the scalars at key, which is written as in images[0].tag. If
// there are none, it returns those whose path ends in key, since a release
// object holds a chart's values further down.
func valuesAt(docs []*yaml.Node, key string) []string {
	var exact, nested []string
	var walk func(node *yaml.Node, path string)
	walk = func(node *yaml.Node, path string) {
		for name, value := range document.Pairs(node) {
			walk(value, path+"."+name.Value)
		}
		for i, item := range document.Items(node) {
			walk(item, fmt.Sprintf("%s[%d]", path, i))
		}
		if path == "."+key {
			exact = append(exact, node.Value)
		} else if strings.HasSuffix(path, "."+key) {
			nested = append(nested, node.Value)
		}
	}
	for _, doc := range docs {
		walk(doc, "")
	}
	if exact != nil {
		return exact
	}
	return nested
}
