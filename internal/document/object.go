package document

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// EachObject visits the Kubernetes objects of a document, unwrapping lists. The
// items of a typed list need not repeat its kind.
func EachObject(doc *yaml.Node, visit func(object *yaml.Node, kind string)) {
	eachObject(doc, "", visit)
}

func eachObject(doc *yaml.Node, implied string, visit func(object *yaml.Node, kind string)) {
	kind := cmp.Or(String(doc, "kind"), implied)
	items := Get(doc, "items")
	switch parts := runTogether(doc); {
	case parts != nil:
		for _, part := range parts {
			eachObject(part, implied, visit)
		}
	case IsList(doc):
		for _, item := range doc.Content {
			eachObject(item, "", visit)
		}
	case IsList(items) && (kind == "" || strings.HasSuffix(kind, "List")):
		for _, item := range items.Content {
			eachObject(item, strings.TrimSuffix(kind, "List"), visit)
		}
	case IsMap(doc):
		visit(doc, kind)
	}
}

// runTogether splits objects that were joined without "---", as by cat, where
// YAML would keep only the last. It returns nil for a single object.
func runTogether(doc *yaml.Node) []*yaml.Node {
	if !IsMap(doc) {
		return nil
	}
	var parts []*yaml.Node
	start, seen := 0, map[string]bool{}
	whole := func() bool { return seen["metadata"] || seen["items"] }
	for i := 0; i < len(doc.Content); i += 2 {
		key := doc.Content[i].Value
		startsObject := key == "apiVersion" || key == "kind"
		if startsObject && seen[key] && seen["kind"] && whole() {
			parts = append(parts, &yaml.Node{Kind: yaml.MappingNode, Content: doc.Content[start:i], Line: doc.Content[start].Line})
			start, seen = i, map[string]bool{}
		}
		seen[key] = true
	}
	// Without metadata or items of its own, the rest only repeats a key of the same object.
	if parts == nil || !whole() {
		return nil
	}
	return append(parts, &yaml.Node{Kind: yaml.MappingNode, Content: doc.Content[start:], Line: doc.Content[start].Line})
}
