package instrument

import (
	"fmt"
	"index/suffixarray"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/archcheck/archcheck/report"
)

// Tracer prepares a second render, in which the templates' lines and the values
// that may be part of an image carry marks. Helm itself then takes the marks
// through globals, imports, helpers and tpl, to wherever the text ends up.
type Tracer struct {
	// only holds the templates whose output is wanted. Nil renders all.
	only map[string]bool
	// images are the texts being traced. Nil leaves the values unmarked.
	images map[string]bool
	index  *suffixarray.Index

	sites    []site
	settings []Setting
}

// site is a line of a template that wrote something.
type site struct {
	place
	length int  // of its literal text
	keyed  bool // the text holds a key, such as "image:"
}

// Setting is where a marked value is written.
type Setting struct {
	report.Setting
	// Written is the unquoted text of a value that YAML did not read as a string.
	Written string
	// Read is what it became.
	Read string
}

// NewTracer returns the tracer of one render. Only the templates in only are
// rendered, or all if it is nil. Values are marked where they may be part of images.
func NewTracer(only, images map[string]bool) *Tracer {
	return &Tracer{only: only, images: images, index: suffixarray.New([]byte(strings.Join(slices.Collect(maps.Keys(images)), " ")))}
}

func (t *Tracer) funcs() template.FuncMap { return maps.Clone(wrappedFuncs()) }

var affectsOthers = regexp.MustCompile(`\b(define|block|set|unset|(must)?[mM]erge(Overwrite)?)\s`)

// skips reports whether a template can be left out of the render.
func (t *Tracer) skips(name, text string) bool {
	return t.only != nil && !t.only[name] && !strings.HasPrefix(path.Base(name), "_") &&
		!slices.ContainsFunc(actions.FindAllString(text, -1), affectsOthers.MatchString)
}

// instrument plans the marks of a file, or with file empty, of an argument of tpl.
func (t *Tracer) instrument(file string, s *source) {
	for _, tree := range s.trees {
		Walk(tree.Root, func(node parse.Node) {
			if pipe, ok := node.(*parse.PipeNode); ok {
				filterArguments(s, pipe, markFilter)
			}
		})
		if file == "" {
			continue
		}
		// A pass of its own, so that an action's mark comes after its last argument's filter.
		inHelper := tree.Name != ""
		Walk(tree.Root, func(node parse.Node) {
			switch node := node.(type) {
			case *parse.TextNode:
				t.markText(file, s, node, inHelper)
			case *parse.ActionNode:
				if len(node.Pipe.Decl) == 0 {
					t.sites = append(t.sites, site{place: place{file, s.line(int(node.Pos))}})
					s.insert(s.actionEnd(int(node.Pos)), fmt.Sprintf(" | _at %d %t", len(t.sites)-1, inHelper))
				}
			}
		})
	}
}

// filterArguments passes argument i of the n of each call through the function that filter names, if any.
func filterArguments(s *source, pipe *parse.PipeNode, filter func(call *parse.CommandNode, i, n int) string) {
	for stage, call := range pipe.Cmds {
		given := len(call.Args) - 1
		count := given + min(stage, 1)
		var operands [][2]int
		for i := range count {
			name := filter(call, i, count)
			switch {
			case name == "":
			case i == given && function(call) != "":
				s.insert(int(call.Args[0].Position()), name+" | ")
			case i < given && !isConstant(call.Args[i+1]):
				if operands == nil {
					operands = s.operands(call)
				}
				s.wrap(operands[i], name)
			}
		}
	}
}

func isConstant(node parse.Node) bool {
	return slices.Contains([]parse.NodeType{parse.NodeString, parse.NodeNumber, parse.NodeBool, parse.NodeNil}, node.Type())
}

// markText marks each line of literal text, except scraps in helpers: the ":"
// between a repository and its tag is not where an image is written.
func (t *Tracer) markText(file string, s *source, node *parse.TextNode, inHelper bool) {
	at := int(node.Pos)
	for line := range strings.Lines(string(node.Text)) {
		text := strings.TrimLeft(line, " \t\n")
		opensBlock := len(text) > 2 && strings.HasSuffix(text, ":\n")
		keyed := strings.Contains(text, ": ") || opensBlock
		scrap := inHelper && !keyed && at == int(node.Pos) && !strings.HasPrefix(text, "- ")
		if text != "" && !scrap {
			t.sites = append(t.sites, site{place{file, s.line(at)}, len(text), keyed})
			s.insert(at+len(line)-len(text), mark(lineMark, len(t.sites)-1))
		}
		at += len(line)
	}
}

var (
	imageKey = regexp.MustCompile(`(?i)image|tag|repo|registry|version|digest|sha|hub|variant|suffix`)
	actions  = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	words    = regexp.MustCompile(`(?s)\{\{.*?\}\}|[\w.:/@+-]+`)
)

// MarksValues reports whether values are to be marked. A nil tracer marks nothing.
func (t *Tracer) MarksValues() bool { return t != nil && t.images != nil }

// MarkWhole marks all of a text.
func (t *Tracer) MarkWhole(from Setting, text string) string {
	t.settings = append(t.settings, from)
	return enclose(len(t.settings)-1, text)
}

// MarkValue marks the parts of a key's value that may be in an image. Where they
// come from is looked up only then, by their offset.
func (t *Tracer) MarkValue(key string, value any, origin func(offset int) (Setting, bool)) any {
	likely := imageKey.MatchString(key)
	switch value := value.(type) {
	case string:
		return t.markString(value, likely, origin)
	case float64, int64, bool:
		text := fmt.Sprint(value)
		// A stand-in is always true, so zero keeps its type.
		if text == "0" || text == "false" {
			return value
		}
		seenInImage := text != "true" && t.inImage(text)
		if !likely && !seenInImage {
			return value
		}
		// Small numbers are in most images by chance, so it takes more than that.
		s, ok := origin(0)
		retyped := s.Written != "" && s.Written != text
		mayBeTag := text != "true" && (likely || t.inImage(":"+text))
		if ok && (retyped || mayBeTag) {
			t.settings = append(t.settings, s)
			return typed{ID: len(t.settings) - 1, Value: value, Text: text}
		}
	}
	return value
}

func (t *Tracer) inImage(text string) bool { return len(t.index.Lookup([]byte(text), 1)) > 0 }

func (t *Tracer) markString(text string, likely bool, origin func(offset int) (Setting, bool)) string {
	s := &source{text: text}
	add := func(start, end int) {
		if from, ok := origin(start); ok {
			t.settings = append(t.settings, from)
			s.insert(start, mark(openMark, len(t.settings)-1))
			s.insert(end, mark(closeMark, len(t.settings)-1))
		}
	}
	templated := strings.Contains(text, "{{")
	likelyWord := likely && !strings.ContainsAny(text, " \n")
	wholeText := t.images[text] || likelyWord
	if text != "" && !templated && wholeText {
		add(0, len(text))
		return s.String()
	}
	for _, at := range words.FindAllStringIndex(text, -1) {
		word := text[at[0]:at[1]]
		// In a block of YAML or a script, only whole images count, and pieces beside an action.
		piece := word == strings.TrimSpace(text) || strings.HasSuffix(text[:at[0]], "}}") || strings.HasPrefix(text[at[1]:], "{{")
		pieceOfImage := piece && strings.Trim(word, ":/@-") != "" && t.inImage(word)
		if t.images[word] || pieceOfImage {
			add(at[0], at[1])
		}
	}
	return s.String()
}
