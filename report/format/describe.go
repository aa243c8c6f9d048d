package format

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// This file holds the wording that the formats share. It returns raw text, and
// each format escapes it in its own way.

// maxListed bounds the origins of a finding, and the images of a skip, in the
// formats that people read. JSON lists all.
const maxListed = 8

// noName stands for a reference that is the empty string.
const noName = "(empty)"

// subject names what a finding is about: its image, or else its object.
func subject(f report.Finding) string {
	if f.Image != "" || len(f.Origins) == 0 {
		return f.Image
	}
	if f.Check == report.Unreadable {
		return f.Origins[0].Written // the fault may lie in a file that this part uses
	}
	return cmp.Or(object(f.Origins[0]), f.Origins[0].File)
}

func object(o report.Origin) string {
	if o.Kind == "" || o.Name == "" {
		return o.Kind + o.Name
	}
	return o.Kind + "/" + o.Name
}

// holder says what holds the reference at an origin.
func holder(o report.Origin) string {
	parts := addNew(nil, object(o))
	if o.Namespace != "" && o.Namespace != "default" {
		parts = append(parts, "namespace "+o.Namespace)
	}
	if o.Container != "" {
		parts = append(parts, "container "+o.Container)
	}
	parts = addNew(parts, o.Field)
	if o.Profile != "" {
		parts = append(parts, "profile "+o.Profile)
	}
	return phrase.List(parts)
}

// place is an origin in words: where it is written, and what holds it there.
// Weak evidence is named, since it explains a lower severity.
func place(o report.Origin) (where, what string) {
	where, what = phrase.Position(o.File, o.Line), holder(o)
	if o.Via.Weak() || o.Via == report.Optional {
		what = strings.TrimSpace(what + " (" + string(o.Via) + ")")
	}
	if where == "" && what == "" && o.Via == report.Declared {
		what = "the command line"
	}
	return where, what
}

// distinctPlaces drops the origins that differ from the one before only in their values.
func distinctPlaces(origins []report.Origin) []report.Origin {
	return slices.CompactFunc(slices.Clone(origins), func(a, b report.Origin) bool {
		a.SetBy, b.SetBy = nil, nil
		return reflect.DeepEqual(a, b)
	})
}

// settings returns the distinct values behind some origins, in their order.
func settings(origins []report.Origin) []report.Setting {
	var all []report.Setting
	for _, o := range origins {
		for _, s := range o.SetBy {
			if !slices.Contains(all, s) {
				all = append(all, s)
			}
		}
	}
	return all
}

// listed cuts items to maxListed, and says what was left out.
func listed[T any](items []T) (shown []T, more string) {
	if len(items) <= maxListed {
		return items, ""
	}
	return items[:maxListed-1], fmt.Sprintf("and %d more (-o json lists all)", len(items)-maxListed+1)
}

func remedyLines(remedy string) []string {
	return strings.Split(strings.TrimRight(remedy, "\n"), "\n")
}

// verdict returns the last line of a report, as a word and the rest.
func verdict(r *report.Report, failOn report.Severity) (word, rest string) {
	counts := map[report.Severity]int{}
	unchecked, tolerated := map[string]bool{}, 0
	for _, g := range groupFindings(r.Findings) {
		if leavesUnchecked(g.Finding) {
			what := subject(g.Finding)
			if g.Check == report.Unresolved && len(g.Origins) > 0 { // objects may share a name
				what += " " + g.Origins[0].Namespace + " " + g.Origins[0].File
			}
			unchecked[what] = true
			continue
		}
		counts[g.Severity]++
		if g.Check.Unchecked() && g.Severity == report.Warning {
			tolerated++
		}
	}
	parts := []string{phrase.Count(len(r.Images), "image")}
	if len(unchecked) > 0 {
		parts = append(parts, fmt.Sprintf("%d could not be checked", len(unchecked)))
	}
	for _, severity := range []report.Severity{report.Error, report.Warning} {
		if n := counts[severity]; n > 0 {
			parts = append(parts, phrase.Count(n, string(severity)))
		}
	}
	if n := counts[report.Ignored]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d ignored", n))
	}
	if r.Result == report.Pass && len(parts) == 1 {
		parts = append(parts, "no findings")
	}
	if n := len(r.Excluded); n > 0 {
		parts = append(parts, phrase.Count(n, "path")+" excluded")
	}
	rest = phrase.List(parts) + "."
	if tolerated > 0 && r.Result == report.Pass {
		rest += fmt.Sprintf(" %s went unchecked, with only a warning.", phrase.Count(tolerated, "part"))
	}
	if r.Starts != (report.Starts{}) {
		rest += fmt.Sprintf(" %s followed to the end, %d not.", phrase.Count(r.Starts.Followed, "start"), r.Starts.NotFollowed)
	}
	switch {
	case r.Result == report.Pass && !r.Deep:
		rest += " Binaries were not opened: --deep does that."
	case r.Result == report.Incomplete && len(unchecked) == 0 && len(r.Skipped) > 0:
		rest += " What was skipped does not pass under --strict."
	case r.Result == report.Fail && counts[report.Error] == 0 && failOn == report.Warning:
		rest += " Warnings fail under --fail-on warning."
	}
	return strings.ToUpper(string(r.Result)), rest
}

// leavesUnchecked reports whether the finding makes a run incomplete.
func leavesUnchecked(f report.Finding) bool {
	return f.LeavesIncomplete(report.Error)
}

// plainFinding is a finding in clean lines of plain text, for the formats that
// carry one message a finding.
func plainFinding(f report.Finding) string {
	var lines []string
	add := func(line string) { lines = append(lines, terminal.Clean(line)) }
	about := subject(f)
	if f.Platform != "" {
		about = strings.TrimSpace(about + " (" + string(f.Platform) + ")")
	}
	if about != "" {
		about += ": "
	}
	add(about + f.Message)
	origins, more := listed(f.Origins)
	for _, o := range distinctPlaces(origins) {
		where, what := place(o)
		if where+what != "" {
			add("At " + phrase.List(addNew(addNew(nil, where), what)))
		}
	}
	if more != "" {
		add(more)
	}
	for _, s := range settings(origins) {
		add("Set by " + phrase.List(addNew(addNew(nil, phrase.Position(s.File, s.Line)), s.Key)))
	}
	if f.Reason != "" {
		add("Ignored: " + f.Reason)
	}
	if f.Remedy != "" {
		for _, line := range remedyLines("Fix: " + f.Remedy) {
			add(line)
		}
	}
	return strings.Join(lines, "\n")
}

// plainRemarks is the ignored findings, skips and notes, each as one clean line.
func plainRemarks(r *report.Report) []string {
	var lines []string
	for _, sentence := range countIgnored(r.Findings) {
		lines = append(lines, terminal.Clean("Ignored "+sentence))
	}
	for _, g := range groupSkips(r.Skipped) {
		sentence, images := describeSkips(g, r)
		if len(images) > 0 {
			sentence += " (" + phrase.Some(images, maxListed) + ")"
		}
		lines = append(lines, terminal.Clean("Skipped "+sentence))
	}
	for _, note := range foldNotes(r.Notes) {
		lines = append(lines, terminal.Clean("Note: "+note))
	}
	return lines
}

// primary returns the origin for formats that show one: the first with a file.
func primary(f report.Finding) report.Origin {
	for _, o := range f.Origins {
		if o.File != "" {
			return o
		}
	}
	return report.Origin{}
}
