package document

import (
	"encoding/json"
	"iter"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Get follows keys through maps. It returns nil if one is absent. Like every
// helper here, it accepts a nil node.
func Get(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		_, node = Entry(node, key)
	}
	return node
}

// Entry returns a map's key and value nodes for name, or nil and nil.
func Entry(node *yaml.Node, name string) (key, value *yaml.Node) {
	if !IsMap(node) {
		return nil, nil
	}
	for i := len(node.Content) - 2; i >= 0; i -= 2 {
		if node.Content[i].Value == name {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

// String returns the scalar at keys as it is written, or "" if it is absent,
// null or not a scalar.
func String(node *yaml.Node, keys ...string) string {
	node = Get(node, keys...)
	if IsNull(node) || node.Kind != yaml.ScalarNode {
		return ""
	}
	return node.Value
}

// Items returns the elements of the list at keys, or nil if it is not a list.
func Items(node *yaml.Node, keys ...string) []*yaml.Node {
	node = Get(node, keys...)
	if !IsList(node) {
		return nil
	}
	return node.Content
}

// Pairs yields a map's keys and values in order. Of a repeated key it yields
// the last, as Kubernetes and Helm take it.
func Pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if !IsMap(node) {
			return
		}
		var last map[string]*yaml.Node // keeps large maps linear
		if len(node.Content) > 32 {
			last = make(map[string]*yaml.Node, len(node.Content)/2)
			for i := 0; i < len(node.Content); i += 2 {
				last[node.Content[i].Value] = node.Content[i]
			}
		}
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			winner := last[key.Value]
			if last == nil {
				winner, _ = Entry(node, key.Value)
			}
			if winner == key && !yield(key, node.Content[i+1]) {
				return
			}
		}
	}
}

// IsMap reports whether node is a map.
func IsMap(node *yaml.Node) bool { return node != nil && node.Kind == yaml.MappingNode }

// IsList reports whether node is a list.
func IsList(node *yaml.Node) bool { return node != nil && node.Kind == yaml.SequenceNode }

// IsNull reports whether node is absent or null.
func IsNull(node *yaml.Node) bool {
	return node == nil || (node.Kind == yaml.ScalarNode && node.Tag == "!!null")
}

// LineAt returns the line of the byte at offset in a scalar's value. Only a
// literal block keeps its line breaks; for other scalars it is their first line.
func LineAt(node *yaml.Node, offset int) int {
	if node.Style&yaml.LiteralStyle == 0 {
		return node.Line
	}
	return node.Line + 1 + strings.Count(node.Value[:offset], "\n")
}

// Decode fills out from node by its JSON field names, as Kubernetes types need.
func Decode(node *yaml.Node, out any) error {
	data, err := json.Marshal(Value(node))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, out)
}

// Value converts node to maps, slices and scalars that marshal to JSON.
func Value(node *yaml.Node) any {
	switch {
	case IsNull(node):
		return nil
	case IsMap(node):
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i+1 < len(node.Content); i += 2 {
			fields[node.Content[i].Value] = Value(node.Content[i+1])
		}
		return fields
	case IsList(node):
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = Value(item)
		}
		return items
	case node.Tag == "!!int" || node.Tag == "!!float" || node.Tag == "!!bool":
		var value any
		err := node.Decode(&value)
		if number, _ := value.(float64); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
			return value
		}
	}
	return node.Value
}
