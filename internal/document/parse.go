package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/report"
)

const (
	// MaxDepth is how deep maps and lists may nest, through aliases too.
	MaxDepth = 500
	// MaxAliased is how many values the aliases of one file may stand for. A
	// long string counts once more for every 64 bytes.
	MaxAliased = 2_000_000
)

// ErrLimit matches the errors for nesting and aliases beyond the limits.
var ErrLimit = errors.New("the limit")

var (
	errTooDeep = fmt.Errorf("nested deeper than %w of %d levels", ErrLimit, MaxDepth)
	errAliases = fmt.Errorf("YAML aliases expand to more than %w of %d values", ErrLimit, MaxAliased)
)

// Error is a fault in a file.
type Error = report.FileError

// Parse returns the root node of each non-empty document in a YAML or JSON
// stream, in any encoding that [Text] reads. Its error is an [*Error].
//
// The trees hold only maps, lists and scalars. An alias is replaced by the
// node that it names, which is then shared and keeps its own line, and merge
// keys are applied. Repeated keys are kept; [Get] and [Pairs] take the last.
func Parse(name string, data []byte) ([]*yaml.Node, error) {
	data, err := Text(data)
	if err != nil {
		return nil, &Error{File: name, Err: err}
	}
	var jsonFault *Error
	if startsAsJSON(data) {
		var docs []*yaml.Node
		if docs, jsonFault = parseJSON(data); jsonFault == nil {
			return docs, nil
		}
		jsonFault.File = name
		if errors.Is(jsonFault, ErrLimit) {
			return nil, jsonFault
		}
	}
	docs, fault := parseYAML(data)
	switch {
	case fault == nil:
		return docs, nil
	case jsonFault != nil && strings.EqualFold(path.Ext(name), ".json"):
		return nil, jsonFault
	}
	fault.File = name
	return nil, fault
}

func startsAsJSON(data []byte) bool {
	start := bytes.TrimLeft(data, " \t\n")
	return bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("["))
}

func parseYAML(data []byte) ([]*yaml.Node, *Error) {
	var docs []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	r := resolver{anchors: map[*yaml.Node]extent{}}
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, syntaxError(err)
		}
		if len(doc.Content) == 0 {
			continue
		}
		if _, fault := r.resolve(&doc.Content[0], 0); fault != nil {
			return nil, fault
		}
		if !IsNull(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
}

var (
	yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	// The library counts lines from 0 in its parser's errors, and from 1 in its scanner's.
	parserError = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

func syntaxError(err error) *Error {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return &Error{Err: err}
	}
	line, _ := strconv.Atoi(parts[1])
	if strings.Contains(parts[2], "exceeded max depth") {
		return &Error{Line: line, Err: errTooDeep}
	}
	if parserError.MatchString(parts[2]) {
		line++
	}
	return &Error{Line: line, Err: errors.New("invalid YAML: " + parts[2])}
}

// extent is the size and height of a node once its aliases are expanded.
type extent struct{ size, height int }

type resolver struct {
	anchors map[*yaml.Node]extent
	aliased int
}

// resolve replaces the aliases and merge keys in and under *slot.
func (r *resolver) resolve(slot **yaml.Node, depth int) (extent, *Error) {
	node := *slot
	if node.Kind == yaml.AliasNode {
		target, complete := r.anchors[node.Alias]
		r.aliased += target.size
		switch {
		case !complete:
			return target, &Error{Line: node.Line, Err: fmt.Errorf("the YAML alias *%s is inside its own anchor", node.Value)}
		case r.aliased > MaxAliased:
			return target, &Error{Line: node.Line, Err: errAliases}
		case depth+target.height > MaxDepth:
			return target, &Error{Line: node.Line, Err: errTooDeep}
		}
		*slot = node.Alias
		return target, nil
	}
	if depth > MaxDepth {
		return extent{}, &Error{Line: node.Line, Err: errTooDeep}
	}
	total := extent{size: 1 + len(node.Value)/64}
	for i := range node.Content {
		child, fault := r.resolve(&node.Content[i], depth+1)
		if fault != nil {
			return total, fault
		}
		total = extent{total.size + child.size, max(total.height, child.height+1)}
	}
	if node.Anchor != "" {
		r.anchors[node] = total
	}
	if node.Kind == yaml.MappingNode {
		return total, merge(node)
	}
	return total, nil
}

// merge applies a map's "<<" keys: its own keys win, then the earlier sources.
func merge(node *yaml.Node) *Error {
	var sources []*yaml.Node
	own, merges := node.Content[:0], false
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		switch {
		case key.Tag != "!!merge":
			own = append(own, key, value)
		case value.Kind == yaml.SequenceNode:
			sources, merges = append(sources, value.Content...), true
		default:
			sources, merges = append(sources, value), true
		}
	}
	if !merges {
		return nil
	}
	taken := map[string]bool{}
	for i := 0; i < len(own); i += 2 {
		taken[own[i].Value] = true
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return &Error{Line: node.Line, Err: errors.New("invalid YAML: << must name a map or a list of maps")}
		}
		for key, value := range Pairs(source) {
			if !taken[key.Value] {
				own, taken[key.Value] = append(own, key, value), true
			}
		}
	}
	node.Content = own
	return nil
}
