package helm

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

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// tracer prepares a second render, in which the templates' lines and the values
// that may be part of an image carry marks. Helm itself then takes the marks
// through globals, imports, helpers and tpl, to wherever the text ends up.
type tracer struct {
	// only holds the templates whose output is wanted. Nil renders all.
	only map[string]bool
	// images are the texts being traced. Nil leaves the values unmarked.
	images map[string]bool
	index  *suffixarray.Index

	sites    []site
	settings []setting
}

// site is a line of a template that wrote something.
type site struct {
	place
	length int  // of its literal text
	keyed  bool // the text holds a key, such as "image:"
}

type setting struct {
	report.Setting
	// written is the unquoted text of a value that YAML did not read as a string.
	written string
	// read is what it became.
	read string
}

func newTracer(only, images map[string]bool) *tracer {
	return &tracer{only: only, images: images, index: suffixarray.New([]byte(strings.Join(slices.Collect(maps.Keys(images)), " ")))}
}

func (t *tracer) funcs() template.FuncMap { return maps.Clone(wrappedFuncs()) }

var affectsOthers = regexp.MustCompile(`\b(define|block|set|unset|(must)?[mM]erge(Overwrite)?)\s`)

// skips reports whether a template can be left out of the render.
func (t *tracer) skips(name, text string) bool {
	return t.only != nil && !t.only[name] && !strings.HasPrefix(path.Base(name), "_") &&
		!slices.ContainsFunc(actions.FindAllString(text, -1), affectsOthers.MatchString)
}

// instrument plans the marks of a file, or with file empty, of an argument of tpl.
func (t *tracer) instrument(file string, s *source) {
	for _, tree := range s.trees {
		walk(tree.Root, func(node parse.Node) {
			if pipe, ok := node.(*parse.PipeNode); ok {
				filterArguments(s, pipe, markFilter)
			}
		})
		if file == "" {
			continue
		}
		// A pass of its own, so that an action's mark comes after its last argument's filter.
		inHelper := tree.Name != ""
		walk(tree.Root, func(node parse.Node) {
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
func (t *tracer) markText(file string, s *source, node *parse.TextNode, inHelper bool) {
	at := int(node.Pos)
	for line := range strings.Lines(string(node.Text)) {
		text := strings.TrimLeft(line, " \t\n")
		keyed := strings.Contains(text, ": ") || len(text) > 2 && strings.HasSuffix(text, ":\n")
		if text != "" && (!inHelper || keyed || at > int(node.Pos) || strings.HasPrefix(text, "- ")) {
			t.sites = append(t.sites, site{place{file, s.line(at)}, len(text), keyed})
			s.insert(at+len(line)-len(text), mark(lineMark, len(t.sites)-1))
		}
		at += len(line)
	}
}

// markFile returns a copy of a file's values, with marks unless t is nil.
func (t *tracer) markFile(file *valuesFile) map[string]any {
	if t == nil || t.images == nil {
		return mapValues(file.values, keep)
	}
	anchored := map[*yaml.Node]keyPath{}
	for _, doc := range file.docs {
		findAnchored(doc, nil, false, anchored)
	}
	return mapValues(file.values, func(at keyPath, value any) any {
		return t.markValue(at, value, func(offset int) (setting, bool) {
			node := file.node(at)
			if node == nil {
				return setting{}, false
			}
			key := at
			if first, ok := anchored[node]; ok {
				key = first // the line to edit is the anchor's
			}
			s := setting{Setting: report.Setting{File: file.name, Line: document.LineAt(node, min(offset, len(node.Value))), Key: key.String()}}
			if _, isText := value.(string); !isText {
				s.written, s.read = node.Value, fmt.Sprint(value)
			}
			return s, true
		})
	})
}

// node returns the scalar that gave the value at a path.
func (f *valuesFile) node(at keyPath) *yaml.Node {
	for _, node := range slices.Backward(f.docs) {
		for _, s := range at {
			if items := document.Items(node); s.index >= 0 && s.index < len(items) {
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
	if under = under || node.Anchor != ""; under {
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
func (t *tracer) markFlag(flag Values, values map[string]any) map[string]any {
	assigned := map[string]any{}
	if t.images == nil || flag.assign(assigned) != nil {
		return values
	}
	return mapValues(values, func(at keyPath, value any) any {
		if at.in(assigned) == nil {
			return value
		}
		return t.markValue(at, value, func(int) (setting, bool) {
			return setting{Setting: report.Setting{File: flag.source, Line: flag.line, Key: at.String()}}, true
		})
	})
}

// markMetadata marks the charts' versions, once Helm has matched them to dependencies.
func (t *tracer) markMetadata(tree *tree) {
	if t == nil || t.images == nil {
		return
	}
	for _, c := range tree.charts() {
		from := tree.source(c)
		root, metadata := from.node("Chart.yaml"), *c.Metadata
		for key, field := range map[string]*string{"appVersion": &metadata.AppVersion, "version": &metadata.Version} {
			if node := document.Get(root, key); node != nil && *field != "" {
				s := setting{Setting: report.Setting{File: from.file("Chart.yaml"), Line: node.Line, Key: key}}
				if node.Style == 0 && node.Value != *field {
					s.written, s.read = node.Value, *field
				}
				t.settings = append(t.settings, s)
				*field = enclose(len(t.settings)-1, *field)
			}
		}
		c.Metadata = &metadata
	}
}

var (
	imageKey = regexp.MustCompile(`(?i)image|tag|repo|registry|version|digest|sha|hub|variant|suffix`)
	actions  = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	words    = regexp.MustCompile(`(?s)\{\{.*?\}\}|[\w.:/@+-]+`)
)

// markValue marks the parts of a value that may be in an image. Where they come
// from is looked up only then, by their offset.
func (t *tracer) markValue(at keyPath, value any, origin func(offset int) (setting, bool)) any {
	likely := imageKey.MatchString(at[len(at)-1].key)
	switch value := value.(type) {
	case string:
		return t.markString(value, likely, origin)
	case float64, int64, bool:
		text := fmt.Sprint(value)
		// A stand-in is always true, so zero keeps its type.
		if text == "0" || text == "false" || !likely && (text == "true" || !t.inImage(text)) {
			return value
		}
		// Small numbers are in most images by chance, so it takes more than that.
		s, ok := origin(0)
		if retyped := s.written != "" && s.written != text; ok && (retyped || text != "true" && (likely || t.inImage(":"+text))) {
			t.settings = append(t.settings, s)
			return typed{ID: len(t.settings) - 1, Value: value, Text: text}
		}
	}
	return value
}

func (t *tracer) inImage(text string) bool { return len(t.index.Lookup([]byte(text), 1)) > 0 }

func (t *tracer) markString(text string, likely bool, origin func(offset int) (setting, bool)) string {
	s := &source{text: text}
	add := func(start, end int) {
		if from, ok := origin(start); ok {
			t.settings = append(t.settings, from)
			s.insert(start, mark(openMark, len(t.settings)-1))
			s.insert(end, mark(closeMark, len(t.settings)-1))
		}
	}
	templated := strings.Contains(text, "{{")
	if text != "" && !templated && (t.images[text] || likely && !strings.ContainsAny(text, " \n")) {
		add(0, len(text))
		return s.String()
	}
	for _, at := range words.FindAllStringIndex(text, -1) {
		word := text[at[0]:at[1]]
		// In a block of YAML or a script, only whole images count, and pieces beside an action.
		piece := word == strings.TrimSpace(text) || strings.HasSuffix(text[:at[0]], "}}") || strings.HasPrefix(text[at[1]:], "{{")
		if t.images[word] || piece && strings.Trim(word, ":/@-") != "" && t.inImage(word) {
			add(at[0], at[1])
		}
	}
	return s.String()
}
