package instrument

import (
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/archcheck/archcheck/report"
)

// Retyped records an unquoted value that YAML read as something else: 6.10 as 6.1.
type Retyped struct {
	Setting  report.Setting
	Written  string
	Rendered string
}

// Follow gives origin the file, line and settings that the marks around pieces
// show. It reports false if the marked output lacks the first piece.
func (t *Tracer) Follow(pieces []Piece, marked *Output, origin *report.Origin) (retyped *Retyped, ok bool) {
	at, ok := marked.counterpart(pieces[0])
	if !ok {
		return nil, false
	}
	if s, ok := t.siteAt(marked, at); ok {
		origin.File, origin.Line = s.file, s.line
	}
	for _, p := range pieces {
		start, ok := marked.counterpart(p)
		if !ok || !p.image {
			continue
		}
		for _, value := range t.valuesIn(marked, start, start+len(p.text)) {
			s := t.settings[value.id]
			if !slices.Contains(origin.SetBy, s.Setting) {
				origin.SetBy = append(origin.SetBy, s.Setting)
			}
			if retyped == nil {
				retyped = s.retyped(marked, value, origin.Written)
			}
		}
	}
	return retyped, true
}

// valuesIn returns the marked values that have a part in the text from start to end.
func (t *Tracer) valuesIn(marked *Output, start, end int) []span {
	var values []span
	for _, value := range within(marked.settings, marked.starts[marked.lineOf(start)], end) {
		overlaps := value.start < end && value.end > start
		emptyInside := value.start == value.end && value.start >= start
		inRange := overlaps || emptyInside
		if inRange && value.id < len(t.settings) {
			values = append(values, value)
		}
	}
	return values
}

// retyped returns how YAML typing changed the value that became a span of image, if it did.
func (s Setting) retyped(marked *Output, value span, image string) *Retyped {
	if s.Written == "" {
		return nil
	}
	verb := badVerb.FindStringSubmatch(image)
	if verb != nil && verb[1] == s.Read {
		return &Retyped{s.Setting, s.Written, verb[0]}
	}
	text := marked.text[value.start:value.end]
	restored := strings.Contains(text, s.Written) || strings.HasPrefix(marked.text[value.start:], s.Written)
	if text == "" || s.Read == s.Written || restored {
		return nil
	}
	return &Retyped{s.Setting, s.Written, text}
}

// badVerb is what printf makes of a number where it expects a string.
var badVerb = regexp.MustCompile(`%!\w\(\w+=([^)]*)\)`)

// within returns the spans that start from one offset up to another, inclusive.
func within(spans []span, from, to int) []span {
	spans = spans[sort.Search(len(spans), func(i int) bool { return spans[i].start >= from }):]
	return spans[:sort.Search(len(spans), func(i int) bool { return spans[i].start > to })]
}

// siteAt returns the line that wrote the text at an offset: the one that spells
// it out, else the one with its key, else the one that began the rendered line.
func (t *Tracer) siteAt(marked *Output, at int) (site, bool) {
	marks := within(marked.sites, marked.starts[marked.lineOf(at)], at)
	if len(marks) == 0 || slices.ContainsFunc(marks, func(m span) bool { return m.id >= len(t.sites) }) {
		return site{}, false
	}
	for i, m := range slices.Backward(marks) {
		s := t.sites[m.id]
		spellsIt := i == len(marks)-1 && m.start+s.length > at
		if s.keyed || spellsIt {
			return s, true
		}
	}
	return t.sites[marks[0].id], true
}
