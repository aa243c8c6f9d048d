package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
	"github.com/archcheck/archcheck/internal/document"
)

// Values is one source of values: a file or a flag. Of several, later ones win.
type Values struct {
	file *valuesFile
	// For an assignment:
	parse  func(text string, into map[string]any) error
	text   string
	source string
	line   int
}

// Syntax is the flag whose syntax an assignment has.
type Syntax string

// The syntaxes of assignments.
const (
	Typed   Syntax = "--set"
	String  Syntax = "--set-string"
	JSON    Syntax = "--set-json"
	Literal Syntax = "--set-literal"
)

var parsers = map[Syntax]func(string, map[string]any) error{
	Typed: strvals.ParseInto, String: strvals.ParseIntoString, JSON: parseJSON, Literal: strvals.ParseLiteralInto,
}

// ValuesFile parses the content of a values file. Reports call it name.
func ValuesFile(name string, data []byte) (Values, error) {
	file, err := parseValues(name, data)
	return Values{file: file}, err
}

// ValuesNode takes a map that is written in a larger file, and keeps its lines.
func ValuesNode(name string, node *yaml.Node) (Values, error) {
	file := &valuesFile{name: name, docs: []*yaml.Node{node}}
	if err := document.Decode(node, &file.values); err != nil {
		return Values{}, &document.Error{File: name, Line: node.Line, Err: errNotAMap}
	}
	return Values{file: file}, nil
}

// ValuesText parses values that a file holds in a string. They have their own
// lines if it is a literal block, and otherwise the string's.
func ValuesText(name string, scalar *yaml.Node) (Values, error) {
	file, err := parseValues(name, []byte(scalar.Value))
	if fault, ok := errors.AsType[*document.Error](err); ok {
		fault.Line = lineIn(scalar, fault.Line)
	}
	if err != nil {
		return Values{}, err
	}
	file.within = scalar
	return Values{file: file}, nil
}

// lineIn turns a line of the text in a scalar into a line of the scalar's file.
func lineIn(scalar *yaml.Node, line int) int {
	switch {
	case scalar == nil:
		return line
	case scalar.Style&yaml.LiteralStyle != 0:
		return scalar.Line + line
	}
	return scalar.Line
}

// Set is an assignment, written at a line of source. Line is 0 if source is a flag.
func Set(syntax Syntax, text, source string, line int) Values {
	return Values{parse: parsers[syntax], text: text, source: source, line: line}
}

// SetFile is the argument of a --set-file flag. Each file that it names is read once, now.
func SetFile(text string, read func(file string) ([]byte, error)) (Values, error) {
	var contents once[string, []byte]
	v := Values{text: text, source: "--set-file", parse: func(text string, into map[string]any) error {
		return strvals.ParseIntoFile(text, into, func(file []rune) (any, error) {
			data, err := contents.do(string(file), func() ([]byte, error) { return read(string(file)) })
			return string(data), err
		})
	}}
	return v, v.assign(map[string]any{})
}

func isJSONObject(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

// parseJSON takes what --set-json does: KEY=JSON, or an object to merge.
func parseJSON(text string, into map[string]any) error {
	if !isJSONObject(text) {
		return strvals.ParseJSON(text, into)
	}
	var object map[string]any
	err := json.Unmarshal([]byte(text), &object)
	maps.Copy(into, loader.MergeMaps(into, object))
	return err
}

// assign applies an assignment to values.
func (v Values) assign(values map[string]any) error {
	if err := v.parse(v.text, values); err != nil {
		// The value is left out, because it may be a password.
		key, _, _ := strings.Cut(v.text, "=")
		if isJSONObject(v.text) {
			key = "the object"
		}
		return &document.Error{File: v.source, Line: v.line, Err: fmt.Errorf("cannot set %s: %w", key, err)}
	}
	return nil
}

var errNotAMap = errors.New("values must be a map of keys")

// valuesFile holds a file both as Helm reads it and as it is written.
type valuesFile struct {
	name   string
	values map[string]any
	docs   []*yaml.Node
	// within is the string that holds them, if they are not a whole file.
	within *yaml.Node
	// placed says that each node of docs knows its own file.
	placed bool
}

func parseValues(name string, data []byte) (*valuesFile, error) {
	text, err := document.Text(data)
	if err != nil {
		return nil, &document.Error{File: name, Err: err}
	}
	// Helm decides what is valid. Our parser holds the limits and words errors better.
	docs, fault := document.Parse(name, text)
	if errors.Is(fault, document.ErrLimit) {
		return nil, fault
	}
	values, err := loader.LoadValues(bytes.NewReader(text))
	switch {
	case err == nil:
		return &valuesFile{name: name, values: values, docs: docs}, nil
	case fault != nil:
		return nil, fault
	case slices.ContainsFunc(docs, func(doc *yaml.Node) bool { return !document.IsMap(doc) }):
		err = errNotAMap
	}
	return nil, &document.Error{File: name, Err: err}
}

// keyPath leads to a value. Its elements are a map's keys and a list's indexes.
type keyPath []step

type step struct {
	key   string
	index int // -1 for a key
}

func (p keyPath) child(key string) keyPath { return append(slices.Clip(p), step{key, -1}) }
func (p keyPath) item(index int) keyPath   { return append(slices.Clip(p), step{"", index}) }

func (p keyPath) last() string { return p[len(p)-1].key }

func (p keyPath) isAmong(paths []keyPath) bool {
	return slices.ContainsFunc(paths, func(other keyPath) bool { return slices.Equal(p, other) })
}

// leadsTo reports whether other is p or lies under it.
func (p keyPath) leadsTo(other keyPath) bool {
	return len(p) <= len(other) && slices.Equal(p, other[:len(p)])
}

// String returns the path as --set takes it.
func (p keyPath) String() string {
	var text strings.Builder
	for i, s := range p {
		switch {
		case s.index >= 0:
			text.WriteString("[" + strconv.Itoa(s.index) + "]")
		case i > 0:
			text.WriteByte('.')
			fallthrough
		default:
			text.WriteString(strings.ReplaceAll(s.key, ".", `\.`))
		}
	}
	return text.String()
}

// in returns the value at the path, or nil.
func (p keyPath) in(value any) any {
	for _, s := range p {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		switch {
		case s.index < 0:
			value = fields[s.key]
		case s.index < len(items):
			value = items[s.index]
		default:
			return nil
		}
	}
	return value
}

// mapLeaves returns a deep copy of value with its scalars passed through change.
func mapLeaves(value any, at keyPath, change func(keyPath, any) any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = mapLeaves(field, at.child(key), change)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = mapLeaves(item, at.item(i), change)
		}
		return items
	}
	return change(at, value)
}

func mapValues(values map[string]any, change func(keyPath, any) any) map[string]any {
	changed, _ := mapLeaves(values, nil, change).(map[string]any)
	return changed
}

func keep(_ keyPath, value any) any { return value }

// merge combines sources into fresh maps, marking them if t is not nil.
func merge(sources []Values, t *instrument.Tracer) (map[string]any, error) {
	merged := map[string]any{}
	for _, source := range sources {
		if source.file != nil {
			merged = loader.MergeMaps(merged, markFile(t, source.file))
			continue
		}
		if err := source.assign(merged); err != nil {
			return nil, err
		}
		if t != nil {
			merged = markFlag(t, source, merged)
		}
	}
	return merged, nil
}
