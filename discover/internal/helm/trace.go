package helm

import (
	"context"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// Query asks where something in a manifest came from.
type Query struct {
	Manifest *Manifest
	// Origin has a line of the manifest, and in Written the image there, if any.
	// Trace gives it a file, a line of that file or 0, and SetBy.
	Origin *report.Origin
	// Retyped is set by Trace if YAML typing changed the image's tag.
	Retyped *Retyped
}

// Retyped records an unquoted value that YAML read as something else: 6.10 as 6.1.
type Retyped struct {
	Setting  report.Setting
	Written  string
	Rendered string
}

// Trace answers queries from a second render, with marks. That render is only
// believed where its text, without the marks, is that of the first. What cannot
// be established is left out.
func (r *Release) Trace(ctx context.Context, queries []*Query) {
	var open []*question
	only, images := map[string]bool{}, map[string]bool{}
	plain := map[*output]*lined{}
	repeats := map[piece]int{}
	for _, q := range queries {
		out, line := q.Manifest.output, q.Origin.Line+q.Manifest.offset
		known := q.Origin.Line > 0
		q.Origin.File, q.Origin.Line = q.Manifest.File, 0
		if known && out.literal {
			q.Origin.Line = line
		}
		if !known || out.literal {
			continue
		}
		if plain[out] == nil {
			plain[out] = newLined(unmarked{text: out.text})
		}
		if pieces := plain[out].locate(line, q.Origin.Written, repeats); len(pieces) > 0 {
			open = append(open, &question{q, pieces})
			only[out.name], images[q.Origin.Written] = true, true
		}
	}
	// Templates can include one another, and marks on values can upset a chart,
	// so what the quick way leaves open gets two more chances.
	for _, way := range [][2]map[string]bool{{only, images}, {nil, images}, {nil, nil}} {
		if len(open) == 0 || ctx.Err() != nil {
			return
		}
		t := newTracer(way[0], way[1])
		texts := r.renderMarked(ctx, t)
		traced := map[*output]*lined{}
		open = slices.DeleteFunc(open, func(q *question) bool {
			out := q.Manifest.output
			if traced[out] == nil {
				text, _ := document.Text([]byte(texts[out.name]))
				traced[out] = newLined(unmark(string(text)))
			}
			return q.answer(t, traced[out])
		})
	}
}

// renderMarked returns nothing if the render fails.
func (r *Release) renderMarked(ctx context.Context, t *tracer) map[string]string {
	tree, err := newTree(r.chart, r.config.Values, t)
	if err != nil {
		return nil
	}
	t.markMetadata(tree)
	top, err := r.context(tree)
	if err != nil {
		return nil
	}
	texts, _ := r.execute(ctx, tree, top, newGuard(t))
	return texts
}

type question struct {
	*Query
	// pieces are where the text stands. The first gives the line.
	pieces []piece
}

// piece is some text at an offset of the plain output.
type piece struct {
	in   *lined
	at   int
	text string
	// image says that the text is the image or a part of it, not just its line.
	image bool
}

// answer reports whether the marked output has the question's text.
func (q *question) answer(t *tracer, traced *lined) bool {
	for i, p := range q.pieces {
		at, ok := traced.counterpart(p)
		if i == 0 {
			if !ok {
				return false
			}
			if s, ok := traced.siteAt(t, at); ok {
				q.Origin.File, q.Origin.Line = s.file, s.line
			}
		}
		if ok && p.image {
			q.addSettings(t, traced, at, at+len(p.text))
		}
	}
	return true
}

func (q *question) addSettings(t *tracer, traced *lined, start, end int) {
	for _, at := range within(traced.settings, traced.starts[traced.lineOf(start)], end) {
		overlaps := at.start < end && at.end > start || at.start == at.end && at.start >= start
		if !overlaps || at.id >= len(t.settings) {
			continue
		}
		s := t.settings[at.id]
		if !slices.Contains(q.Origin.SetBy, s.Setting) {
			q.Origin.SetBy = append(q.Origin.SetBy, s.Setting)
		}
		if s.written == "" || q.Retyped != nil {
			continue
		}
		text := traced.text[at.start:at.end]
		if verb := badVerb.FindStringSubmatch(q.Origin.Written); verb != nil && verb[1] == s.read {
			q.Retyped = &Retyped{s.Setting, s.written, verb[0]}
		} else if text != "" && s.read != s.written && !strings.Contains(text, s.written) && !strings.HasPrefix(traced.text[at.start:], s.written) {
			q.Retyped = &Retyped{s.Setting, s.written, text}
		}
	}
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
func (l *lined) siteAt(t *tracer, at int) (site, bool) {
	marks := within(l.sites, l.starts[l.lineOf(at)], at)
	if len(marks) == 0 || slices.ContainsFunc(marks, func(m span) bool { return m.id >= len(t.sites) }) {
		return site{}, false
	}
	for i, m := range slices.Backward(marks) {
		if s := t.sites[m.id]; s.keyed || i == len(marks)-1 && m.start+s.length > at {
			return s, true
		}
	}
	return t.sites[marks[0].id], true
}
