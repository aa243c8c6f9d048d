package helm

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// markFile returns a copy of a file's values, with marks unless t is nil.
func markFile(t *instrument.Tracer, file *valuesFile) map[string]any {
	if !t.MarksValues() {
		return mapValues(file.values, keep)
	}
	anchored := map[*yaml.Node]keyPath{}
	for _, doc := range file.docs {
		findAnchored(doc, nil, false, anchored)
	}
	return mapValues(file.values, func(at keyPath, value any) any {
		return t.MarkValue(at.last(), value, func(offset int) (instrument.Setting, bool) {
			node := file.node(at)
			if node == nil {
				return instrument.Setting{}, false
			}
			key := at
			if first, ok := anchored[node]; ok {
				key = first // the line to edit is the anchor's
			}
			line := lineIn(file.within, document.LineAt(node, min(offset, len(node.Value))))
			s := instrument.Setting{Setting: report.Setting{File: file.fileOf(node), Line: line, Key: key.String()}}
			if _, isText := value.(string); !isText {
				s.Written, s.Read = node.Value, fmt.Sprint(value)
			}
			return s, true
		})
	})
}

// node returns the scalar that gave the value at a path.
func (f *valuesFile) node(at keyPath) *yaml.Node {
	for _, node := range slices.Backward(f.docs) {
		for _, s := range at {
			items := document.Items(node)
			if s.index >= 0 && s.index < len(items) {
				node = items[s.index]
			} else {
				node = document.Get(node, s.key)
			}
		}
		if node != nil && node.Kind == yaml.ScalarNode {
			return node
		}
	}
	return nil
}

// findAnchored records the path at which each node under an anchor is written.
func findAnchored(node *yaml.Node, at keyPath, under bool, paths map[*yaml.Node]keyPath) {
	if _, seen := paths[node]; seen {
		return
	}
	under = under || node.Anchor != ""
	if under {
		paths[node] = at
	}
	for key, value := range document.Pairs(node) {
		findAnchored(value, at.child(key.Value), under, paths)
	}
	for i, item := range document.Items(node) {
		findAnchored(item, at.item(i), under, paths)
	}
}

// markFlag marks in values what a flag has just assigned.
func markFlag(t *instrument.Tracer, flag Values, values map[string]any) map[string]any {
	assigned := map[string]any{}
	if !t.MarksValues() || flag.assign(assigned) != nil {
		return values
	}
	return mapValues(values, func(at keyPath, value any) any {
		if at.in(assigned) == nil {
			return value
		}
		return t.MarkValue(at.last(), value, func(int) (instrument.Setting, bool) {
			return instrument.Setting{Setting: report.Setting{File: flag.source, Line: flag.line, Key: at.String()}}, true
		})
	})
}

// markMetadata marks the charts' versions, once Helm has matched them to dependencies.
func markMetadata(t *instrument.Tracer, tree *tree) {
	if !t.MarksValues() {
		return
	}
	for _, c := range tree.charts() {
		from := tree.source(c)
		root, metadata := from.node("Chart.yaml"), *c.Metadata
		for key, field := range map[string]*string{"appVersion": &metadata.AppVersion, "version": &metadata.Version} {
			node := document.Get(root, key)
			if node != nil && *field != "" {
				s := instrument.Setting{Setting: report.Setting{File: from.file("Chart.yaml"), Line: node.Line, Key: key}}
				if node.Style == 0 && node.Value != *field {
					s.Written, s.Read = node.Value, *field
				}
				*field = t.MarkWhole(s, *field)
			}
		}
		c.Metadata = &metadata
	}
}
