package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// EachObjectApart is [Parse] and then [EachObject] on every document, for a text too
// large for that: a tree takes many times the memory of its text. It parses the items
// of a list, and the documents of a stream, one at a time.
//
// It reports whether those could all be parsed apart, which they cannot if they are
// malformed or share an anchor. If not, what it has visited may not be whole.
func EachObjectApart(text []byte, visit func(object *yaml.Node, kind string)) bool {
	outlines, ok := split(text)
	return ok && visitOutlines(outlines, visit)
}

// piece is a part of a text that can be parsed alone.
type piece struct {
	text []byte
	// before is how many lines precede it.
	before int
}

// outline is a document in which one small map stands for all the elements of "items".
type outline struct {
	piece
	lists [][]piece
	// dashed says that each item is written as a list of one.
	dashed bool
}

// standIn is the key of that map, whose value is an index of lists.
const standIn = "archcheck items"

// startList adds a stand-in, after lead.
func (o *outline) startList(lead string) {
	o.text = fmt.Appendf(o.text, "%s{%q: %d}", lead, standIn, len(o.lists))
	o.lists = append(o.lists, nil)
}

// keepLines adds as many line ends as p has.
func (o *outline) keepLines(p piece) {
	o.text = append(o.text, bytes.Repeat(newline, bytes.Count(p.text, newline))...)
}

func (o *outline) addItem(item piece) {
	o.keepLines(item)
	last := &o.lists[len(o.lists)-1]
	*last = append(*last, item)
}

var newline = []byte("\n")

// visitOutlines reports whether every piece could be parsed.
func visitOutlines(outlines []*outline, visit func(object *yaml.Node, kind string)) bool {
	for _, o := range outlines {
		docs, ok := o.parse()
		visited := 0
		for _, doc := range docs {
			EachObject(doc, func(object *yaml.Node, kind string) {
				i, err := strconv.Atoi(String(object, standIn))
				if err != nil || i < 0 || i >= len(o.lists) {
					visit(object, kind)
				} else if ok {
					visited++
					ok = o.visitList(o.lists[i], kind, visit)
				}
			})
		}
		// An object that is no list may have a field named items too.
		if !ok || visited != len(o.lists) {
			return false
		}
	}
	return true
}

func (o *outline) visitList(list []piece, implied string, visit func(object *yaml.Node, kind string)) bool {
	for _, p := range list {
		items, ok := p.parse()
		if !ok {
			return false
		}
		if o.dashed && len(items) == 1 {
			items = Items(items[0])
		}
		for _, item := range items {
			eachObject(item, implied, visit)
		}
	}
	return true
}

// parse refuses anchors, since the limit on aliases is one for the whole text.
func (p piece) parse() (docs []*yaml.Node, ok bool) {
	docs, err := Parse("", p.text)
	ok = err == nil
	var place func(node *yaml.Node)
	place = func(node *yaml.Node) {
		node.Line += p.before
		ok = ok && node.Anchor == ""
		for i := 0; ok && i < len(node.Content); i++ {
			place(node.Content[i])
		}
	}
	for _, doc := range docs {
		place(doc)
	}
	if !ok {
		return nil, false
	}
	return docs, true
}

// split outlines the documents of text, if it can.
func split(text []byte) (outlines []*outline, ok bool) {
	if startsAsJSON(text) {
		return splitJSON(text)
	}
	return splitYAML(text), true
}

// splitYAML goes by indentation, as kubectl prints a list. A cut through a quoted
// scalar or a flow collection leaves a piece that does not parse.
func splitYAML(text []byte) []*outline {
	outlines := []*outline{{dashed: true}}
	inItems, started := false, false
	for at, number := 0, 0; at < len(text); {
		o, line := outlines[len(outlines)-1], firstLine(text[at:])
		indent, content := cutIndent(line)
		if inItems && startsItem(content) {
			item := text[at : at+len(line)+indentedLength(text[at+len(line):], indent)]
			if !started {
				o.startList("- ")
				started = true
			}
			o.addItem(piece{item, number})
			at, number = at+len(item), number+bytes.Count(item, newline)
			continue
		}
		if indent == 0 && string(content) == "---" {
			o = &outline{piece: piece{before: number}, dashed: true}
			outlines = append(outlines, o)
		}
		if !isBlank(content) {
			inItems, started = indent == 0 && string(content) == "items:", false
		}
		o.text = append(o.text, line...)
		at, number = at+len(line), number+1
	}
	return outlines
}

// indentedLength returns the length of the first lines of text that are indented
// by more than indent, or blank.
func indentedLength(text []byte, indent int) (length int) {
	for line := range bytes.Lines(text) {
		if own, content := cutIndent(line); own <= indent && !isBlank(content) {
			break
		}
		length += len(line)
	}
	return length
}

func firstLine(text []byte) []byte {
	for line := range bytes.Lines(text) {
		return line
	}
	return nil
}

func cutIndent(line []byte) (indent int, content []byte) {
	content = bytes.TrimLeft(line, " ")
	return len(line) - len(content), bytes.TrimSpace(content)
}

func isBlank(content []byte) bool { return len(content) == 0 || content[0] == '#' }

// splitJSON reports whether text is a stream of JSON objects.
func splitJSON(text []byte) (outlines []*outline, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	var copied, lines int
	// next returns the text from the last piece up to end.
	next := func(end int) piece {
		p := piece{text[copied:end], lines}
		copied, lines = end, lines+bytes.Count(p.text, newline)
		return p
	}
	read := func(want json.Delim) bool {
		token, _ := decoder.Token()
		return token == want
	}
	for read('{') {
		o := &outline{piece: piece{before: lines}}
		var value json.RawMessage
		for decoder.More() {
			if key, _ := decoder.Token(); key != "items" {
				if decoder.Decode(&value) != nil {
					return nil, false
				}
				continue
			}
			if !read('[') {
				return nil, false
			}
			o.text = append(o.text, next(int(decoder.InputOffset())).text...)
			o.startList("")
			for decoder.More() && decoder.Decode(&value) == nil {
				end := int(decoder.InputOffset())
				o.keepLines(next(end - len(value)))
				o.addItem(next(end))
			}
			if !read(']') {
				return nil, false
			}
		}
		if !read('}') {
			return nil, false
		}
		o.text = append(o.text, next(int(decoder.InputOffset())).text...)
		outlines = append(outlines, o)
	}
	return outlines, len(bytes.TrimSpace(text[copied:])) == 0
}

// startsItem reports whether a line, less its indent, starts an item of a block list.
func startsItem(content []byte) bool {
	return bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
}
