// Package edit turns what findings propose into changes of source files. [Make]
// finds the bytes of each value, and tries the changes in memory. [Plan.Write]
// writes those that did what they were meant to.
package edit

import (
	"cmp"
	"context"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// Sources are the targets whose files are edited. Each slice of results has one
// element for each policy.
type Sources struct {
	Found []*discover.Result
	// Find reads the targets again, through an overlay.
	Find func(context.Context, document.Overlay) ([]*discover.Result, error)
	// Verify checks some of what Find returned.
	Verify func(context.Context, []*discover.Result) (*report.Report, error)
	// Protected gives the reason for leaving a file or a folder alone, by its path.
	Protected map[string]string
}

// Plan is the edits for the findings of one report.
type Plan struct {
	changes []*change
	files   files
}

// change is one proposal at one origin. Its edits are made together or not at all.
type change struct {
	report.Proposal
	finding *report.Finding
	origin  report.Origin
	sites   []site
	status  report.EditStatus
	reason  string
}

// site is a splice of one file.
type site struct {
	file *file
	key  string
	document.Splice
}

// Make plans the edits that r's findings propose, and gives each finding those
// that are planned. A move to another release is withheld unless bump is set.
func Make(ctx context.Context, sources Sources, r *report.Report, bump bool) *Plan {
	p := &Plan{changes: proposed(r, bump), files: files{protected: sources.Protected}}
	for _, c := range p.changes {
		var err error
		c.sites, err = p.files.locate(c)
		switch {
		case err != nil:
			c.status, c.reason = report.EditRefused, err.Error()
		case !slices.ContainsFunc(sources.Found, func(found *discover.Result) bool { return slices.ContainsFunc(found.References, c.aimsAt) }):
			c.status, c.reason = report.EditRefused, "it is written inside an image: change the source that the image is built from"
		case c.Wait != "":
			c.status, c.reason = report.EditWithheld, c.Wait
		case c.Kind == report.EditBump && !bump:
			c.status, c.reason = report.EditWithheld, "it is another release: pass --bump to move to it"
		}
	}
	t := trial{Sources: sources, report: r}
	t.sift(ctx, bySites(p.changes))
	for _, c := range p.changes {
		if c.status == report.EditPlanned {
			c.finding.Edits = addEdits(c.finding.Edits, c)
		}
	}
	return p
}

// proposed returns a change for each origin of each finding that proposes one.
func proposed(r *report.Report, bump bool) []*change {
	var changes []*change
	labels := map[string][]*change{}
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Edits = nil
		proposal := choose(f.Steps, bump)
		if proposal == nil || f.Severity == report.Ignored {
			continue
		}
		for _, origin := range f.Origins {
			if origin.File == "" && len(origin.SetBy) == 0 {
				continue // it was typed as an argument, and has no source
			}
			c := &change{Proposal: *proposal, finding: f, origin: origin, status: report.EditPlanned}
			changes = append(changes, c)
			if c.Kind == report.EditLabel && c.Wait == "" {
				csv := phrase.Position(origin.File, origin.Line)
				labels[csv] = append(labels[csv], c)
			}
		}
	}
	for _, ofOneCSV := range labels {
		shareLabels(ofOneCSV)
	}
	return changes
}

// choose returns a remedy's first proposal, or nil. One that has to wait gives way
// to another release if bump allows that.
func choose(steps []report.Step, bump bool) (chosen *report.Proposal) {
	for _, step := range steps {
		switch p := step.Proposal; {
		case p == nil:
		case p.Repair != "" && p.Digest == "": // no repair was found, so there is nothing to pin
		case chosen == nil, bump && chosen.Wait != "":
			chosen = p
		}
	}
	return chosen
}

// shareLabels gives each change the labels of all, so that they make one insertion.
func shareLabels(changes []*change) {
	var all []string
	for _, c := range changes {
		all = append(all, c.Labels...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	for _, c := range changes {
		c.Labels = all
	}
}

// bySites groups the planned changes that make the same splices, as those of
// containers that share a value do.
func bySites(changes []*change) [][]*change {
	var groups [][]*change
	for _, c := range changes {
		if c.status != report.EditPlanned {
			continue
		}
		i := slices.IndexFunc(groups, func(g []*change) bool { return slices.EqualFunc(g[0].sites, c.sites, site.same) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}

func (s site) same(other site) bool { return s.file == other.file && s.Splice == other.Splice }

// Edits returns the plan's edits by file and line, each once.
func (p *Plan) Edits() []report.Edit {
	edits := []report.Edit{}
	for _, c := range p.changes {
		edits = addEdits(edits, c)
	}
	slices.SortStableFunc(edits, func(a, b report.Edit) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return edits
}

// addEdits adds those of c's edits that list lacks.
func addEdits(list []report.Edit, c *change) []report.Edit {
	for _, e := range c.edits() {
		known := slices.ContainsFunc(list, func(other report.Edit) bool {
			if e.Column > 0 {
				other.Check, other.Image, other.Key = e.Check, e.Image, e.Key
			}
			return other == e
		})
		if !known {
			list = append(list, e)
		}
	}
	return list
}

func (c *change) edits() []report.Edit {
	e := report.Edit{Kind: c.Kind, Status: c.status, Reason: c.reason, Check: c.finding.Check, Image: c.finding.Image}
	if len(c.sites) == 0 {
		e.File, e.Line = c.origin.File, c.origin.Line
		return []report.Edit{e}
	}
	var edits []report.Edit
	for _, s := range c.sites {
		e.File, e.Key, e.Old, e.New = s.file.name, s.key, s.Old, s.New
		e.Line, e.Column, e.Before = s.file.position(s.Offset)
		edits = append(edits, e)
	}
	return edits
}
