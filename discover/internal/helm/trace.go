package helm

import (
	"context"
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// Query asks where something in a manifest came from.
type Query struct {
	Manifest *Manifest
	// Origin has a line of the manifest, and in Written the image there, if any.
	// Trace gives it a file, a line of that file or 0, and SetBy.
	Origin *report.Origin
	// Retyped is set by Trace if YAML typing changed the image's tag.
	Retyped *instrument.Retyped

	pieces []instrument.Piece
}

// Trace answers queries from a second render, with marks. That render is only
// believed where its text, without the marks, is that of the first. What cannot
// be established is left out, and a note says so.
func (r *Release) Trace(ctx context.Context, queries []*Query) {
	var open []*Query
	only, images := map[string]bool{}, map[string]bool{}
	plain := map[*output]*instrument.Output{}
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
			plain[out] = instrument.Plain(out.text)
		}
		q.pieces = plain[out].Locate(line, q.Origin.Written)
		if len(q.pieces) > 0 {
			open = append(open, q)
			only[out.name], images[q.Origin.Written] = true, true
		}
	}
	// Templates can include one another, and marks on values can upset a chart,
	// so what the quick way leaves open gets two more chances.
	open = r.answer(ctx, instrument.NewTracer(only, images), open)
	open = r.answer(ctx, instrument.NewTracer(nil, images), open)
	r.noteUntraced(open)
	r.answer(ctx, instrument.NewTracer(nil, nil), open)
}

// answer renders with t's marks, and returns the queries that are still open.
func (r *Release) answer(ctx context.Context, t *instrument.Tracer, open []*Query) []*Query {
	if len(open) == 0 || ctx.Err() != nil {
		return nil
	}
	texts := r.renderMarked(ctx, t)
	traced := map[*output]*instrument.Output{}
	return slices.DeleteFunc(open, func(q *Query) (answered bool) {
		out := q.Manifest.output
		if traced[out] == nil {
			text, _ := document.Text([]byte(texts[out.name]))
			traced[out] = instrument.Marked(string(text))
		}
		q.Retyped, answered = t.Follow(q.pieces, traced[out], q.Origin)
		return answered
	})
}

func (r *Release) noteUntraced(open []*Query) {
	var images []string
	for _, q := range open {
		if q.Origin.Written != "" && !slices.Contains(images, q.Origin.Written) {
			images = append(images, q.Origin.Written)
		}
	}
	if len(images) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("These images could not be traced to the values of %s, so they have no \"set by\" and numeric-tag was not checked: %s.",
			r.chart.name, phrase.Some(images, 4)))
	}
}

// renderMarked returns nothing if the render fails.
func (r *Release) renderMarked(ctx context.Context, t *instrument.Tracer) map[string]string {
	tree, err := newTree(r.chart, r.config.Values, t)
	if err != nil {
		return nil
	}
	markMetadata(t, tree)
	top, err := r.context(tree)
	if err != nil {
		return nil
	}
	texts, _ := r.execute(ctx, tree, top, instrument.NewGuard(t))
	return texts
}
