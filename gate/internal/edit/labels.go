package edit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// locateLabels returns the insertion that adds labels to the CSV at origin.
func (all *files) locateLabels(origin report.Origin, labels []string) ([]site, error) {
	line, err := all.lineAt(report.Setting{File: origin.File, Line: origin.Line})
	if err != nil {
		return nil, err
	}
	f := line.file
	csvs := csvsIn(f.name, f.text)
	nth := slices.IndexFunc(csvs, func(csv *yaml.Node) bool {
		key, _ := document.Entry(document.Get(csv, "metadata"), "labels")
		return cmp.Or(key, document.Get(csv, "metadata")).Line == origin.Line
	})
	if nth < 0 {
		return nil, fmt.Errorf("%s is a template or a catalog's copy, not the CSV as it is written", line.where)
	}
	present := document.Get(csvs[nth], "metadata", "labels")
	for _, label := range labels {
		if document.Get(present, label) != nil {
			return nil, fmt.Errorf("the CSV sets %s to %q", label, document.String(present, label))
		}
	}
	if present != nil && present.Anchor != "" {
		return nil, fmt.Errorf("the labels at %s have a YAML anchor, so a selector may share them", line.where)
	}
	for _, splice := range f.insertions(csvs[nth], labels) {
		edited := csvsIn(f.name, f.with(splice))
		if len(edited) == len(csvs) && document.String(edited[nth], "metadata", "labels", labels[0]) == "supported" {
			splice.New = strings.ReplaceAll(splice.New, "\n", document.LineEnd(f.saved))
			return []site{{f, "metadata.labels", splice}}, nil
		}
	}
	return nil, fmt.Errorf("the labels at %s are written in a form that cannot be added to", line.where)
}

// csvsIn returns the ClusterServiceVersions of a file that have metadata.
func csvsIn(name string, text []byte) []*yaml.Node {
	var csvs []*yaml.Node
	docs, _ := document.Parse(name, text)
	for _, doc := range docs {
		document.EachObject(doc, func(object *yaml.Node, kind string) {
			if kind == "ClusterServiceVersion" && document.IsMap(document.Get(object, "metadata")) {
				csvs = append(csvs, object)
			}
		})
	}
	return csvs
}

// insertions returns the splices that may put labels first in a CSV's labels or,
// if it has none, first in its metadata.
func (f *file) insertions(csv *yaml.Node, labels []string) []document.Splice {
	metadataKey, metadata := document.Entry(csv, "metadata")
	key, target := document.Entry(metadata, "labels")
	if key == nil {
		key, target = metadataKey, metadata
	}
	var splices []document.Splice
	_, start := f.line(key.Line)
	_, end := f.line(max(key.Line, target.Line) + 1)
	opening := regexp.MustCompile(key.Value + `["']?\s*:\s*\{`)
	for _, match := range opening.FindAllIndex(f.text[start:end], -1) {
		splices = append(splices, document.Splice{Offset: start + match[1], New: f.flowEntries(key, target, labels)})
	}
	// In block style they go on the line after the key, above any comment on the first entry.
	step := max(1, metadata.Column-metadataKey.Column)
	indent := max(0, key.Column-1) + step
	if len(target.Content) > 0 {
		indent = max(0, target.Content[0].Column-1)
	}
	var block strings.Builder
	if target == metadata {
		block.WriteString(strings.Repeat(" ", indent) + "labels:\n")
		indent += step
	}
	for _, label := range labels {
		block.WriteString(strings.Repeat(" ", indent) + label + ": supported\n")
	}
	_, next := f.line(key.Line + 1)
	return append(splices, document.Splice{Offset: next, New: block.String()})
}

// flowEntries returns what to put after the brace that opens target, in the manner of its first entry.
func (f *file) flowEntries(key, target *yaml.Node, labels []string) string {
	quote := ""
	if key.Style == yaml.DoubleQuotedStyle {
		quote = `"`
	}
	var entries []string
	for _, label := range labels {
		entries = append(entries, fmt.Sprintf("%[1]s%[2]s%[1]s: %[1]ssupported%[1]s", quote, label))
	}
	if key.Value != "labels" {
		entries = []string{fmt.Sprintf("%[1]slabels%[1]s: {%[2]s}", quote, strings.Join(entries, ", "))}
	}
	switch {
	case len(target.Content) == 0:
		return strings.Join(entries, ", ")
	case target.Content[0].Line == target.Line:
		return strings.Join(entries, ", ") + ", "
	}
	first, _ := f.line(target.Content[0].Line)
	lead := "\n" + first[:len(first)-len(strings.TrimLeft(first, " \t"))]
	return lead + strings.Join(entries, ","+lead) + ","
}
