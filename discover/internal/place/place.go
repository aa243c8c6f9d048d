// Package place lets YAML nodes from several files be combined, and still say
// where each is written. A placed node has its file in FootComment, which
// nothing else reads, and a line of that file, or 0, in Line.
package place

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// File returns the file of a placed node.
func File(node *yaml.Node) string { return node.FootComment }

// Set places one node.
func Set(node *yaml.Node, file string, line int) { node.FootComment, node.Line = file, line }

// Setting returns a placed node as what set a value.
func Setting(node *yaml.Node, key string) report.Setting {
	return report.Setting{File: File(node), Line: node.Line, Key: key}
}

// Copy returns a deep copy of node, in which change has seen each node after its content.
func Copy(node *yaml.Node, change func(*yaml.Node)) *yaml.Node {
	if node == nil {
		return nil
	}
	copied := *node
	copied.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		copied.Content[i] = Copy(child, change)
	}
	change(&copied)
	return &copied
}

// In returns a placed copy of a node that was parsed from file.
func In(file string, node *yaml.Node) *yaml.Node {
	return Copy(node, func(n *yaml.Node) { Set(n, file, n.Line) })
}

// Parse returns the documents in a placed string, placed where its lines are.
func Parse(scalar *yaml.Node) ([]*yaml.Node, error) {
	docs, err := document.Parse(File(scalar), []byte(scalar.Value))
	for i, doc := range docs {
		docs[i] = Copy(doc, func(n *yaml.Node) {
			if scalar.Style&yaml.LiteralStyle != 0 {
				Set(n, File(scalar), scalar.Line+n.Line)
				return
			}
			Set(n, File(scalar), scalar.Line)
			n.Style &^= yaml.LiteralStyle
		})
	}
	return docs, err
}

// Text returns a file's content as a string whose lines are the file's.
func Text(file string, text []byte) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.LiteralStyle, Value: string(text), FootComment: file}
}

// String returns a new string that is placed where at is.
func String(at *yaml.Node, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: at.Line, FootComment: File(at)}
}

// List returns a new list.
func List(items ...*yaml.Node) *yaml.Node { return &yaml.Node{Kind: yaml.SequenceNode, Content: items} }

// With returns a copy of a map, which may be nil, that has value at key. A nil value removes the key.
func With(node *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	changed := yaml.Node{Kind: yaml.MappingNode}
	if node != nil {
		Set(&changed, File(node), node.Line)
	}
	for k, v := range document.Pairs(node) {
		if k.Value != key {
			changed.Content = append(changed.Content, k, v)
		}
	}
	if value != nil {
		changed.Content = append(changed.Content, String(value, key), value)
	}
	return &changed
}

// Append returns a copy of a map whose list at key has more items.
func Append(node *yaml.Node, key string, items ...*yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return node
	}
	return With(node, key, List(slices.Concat(document.Items(node, key), items)...))
}

// Merge returns node with a JSON merge patch applied (RFC 7386). A nil patch changes nothing.
func Merge(node, patch *yaml.Node) *yaml.Node {
	switch {
	case patch == nil:
		return node
	case document.IsNull(patch):
		return nil
	case !document.IsMap(patch) || !document.IsMap(node):
		return patch
	}
	for key, value := range document.Pairs(patch) {
		node = With(node, key.Value, Merge(document.Get(node, key.Value), value))
	}
	return node
}

// Gap is the error for something that is named at a place, and cannot be followed.
type Gap struct {
	File string
	Line int
	Err  error
	// Remedy is the way out, or nil for the usual one.
	Remedy []report.Step
}

func (g *Gap) Error() string { return g.Err.Error() }
func (g *Gap) Unwrap() error { return g.Err }

// GapAt returns a gap at a placed node.
func GapAt(node *yaml.Node, remedy []report.Step, format string, args ...any) *Gap {
	return &Gap{File: File(node), Line: node.Line, Err: fmt.Errorf(format, args...), Remedy: remedy}
}
