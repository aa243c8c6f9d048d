package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonReader builds nodes from JSON. A YAML parser will not do: it refuses
// streams of values, long keys, leading tabs and some of JSON's escapes.
type jsonReader struct {
	data    []byte
	decoder *json.Decoder
	offset  int // where line was counted to
	line    int
}

func parseJSON(data []byte) ([]*yaml.Node, *Error) {
	r := jsonReader{data: data, decoder: json.NewDecoder(bytes.NewReader(data)), line: 1}
	r.decoder.UseNumber()
	var docs []*yaml.Node
	for len(bytes.TrimLeft(data[r.offset:], " \t\n")) > 0 {
		doc, err := r.value(0)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if errors.Is(err, ErrLimit) {
			return nil, &Error{Line: r.line, Err: err}
		} else if err != nil {
			return nil, &Error{Line: r.line, Err: fmt.Errorf("invalid JSON: %w", err)}
		}
		if !IsNull(doc) {
			docs = append(docs, doc)
		}
	}
	return docs, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := int(r.decoder.InputOffset())
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end
	return token, err
}

// lacksValue reports whether node is a map whose last key has no value yet.
func lacksValue(node *yaml.Node) bool { return IsMap(node) && len(node.Content)%2 == 1 }

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null", Line: r.line}
	switch token := token.(type) {
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(token)
	case json.Number:
		node.Tag, node.Value = "!!int", token.String()
		if strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
	case json.Delim:
		node.Kind, node.Tag, node.Value = yaml.SequenceNode, "!!seq", ""
		if token == '{' {
			node.Kind, node.Tag = yaml.MappingNode, "!!map"
		}
		for r.decoder.More() || lacksValue(node) {
			child, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.token()
	}
	return node, err
}
