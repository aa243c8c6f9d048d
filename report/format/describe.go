package format

import (
	"cmp"
	"fmt"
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

// group is the findings that differ only in platform.
type group struct {
	report.Finding // the first
	platforms      []report.Platform
	messages       []string
	remedies       []string
}

func groupFindings(findings []report.Finding) []*group {
	var groups []*group
	seen := map[string]*group{}
	for _, f := range findings {
		key := fmt.Sprintf("%q %#v", []string{string(f.Check), string(f.Severity), f.Image, f.Reason}, f.Origins)
		g := seen[key]
		if g == nil || f.Platform == "" || g.Platform == "" {
			g = &group{Finding: f}
			seen[key], groups = g, append(groups, g)
		}
		g.addMessage(f)
		g.platforms = addNew(g.platforms, f.Platform)
		g.remedies = addNew(g.remedies, f.Remedy)
	}
	return groups
}

// addMessage joins "no linux/amd64 image" and "no linux/arm64 image" into one
// sentence with "or". Other messages that differ are kept apart.
func (g *group) addMessage(f report.Finding) {
	if before, after, ok := strings.Cut(f.Message, " no "+string(f.Platform)+" "); ok {
		for i, message := range g.messages {
			middle, starts := strings.CutPrefix(message, before+" no ")
			middle, ends := strings.CutSuffix(middle, " "+after)
			if first, _, _ := strings.Cut(middle, " or "); starts && ends && message != f.Message && slices.Contains(g.platforms, report.Platform(first)) {
				g.messages[i] = before + " no " + middle + " or " + string(f.Platform) + " " + after
				return
			}
		}
	}
	g.messages = addNew(g.messages, f.Message)
}

// subject names what a finding is about: its image, or else its object.
func subject(f report.Finding) string {
	if f.Image != "" || len(f.Origins) == 0 {
		return f.Image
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
	if o.Via == report.Example || o.Via == report.Optional || o.Via == report.Guess {
		what = strings.TrimSpace(what + " (" + string(o.Via) + ")")
	}
	if where == "" && what == "" && o.Via == report.Declared {
		what = "the command line"
	}
	return where, what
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

// skipGroup is the images that were spared one thing for one reason.
type skipGroup struct {
	what, why string
	images    []string
}

func groupSkips(skips []report.Skip) []*skipGroup {
	var groups []*skipGroup
	seen := map[[2]string]*skipGroup{}
	for _, s := range skips {
		key := [2]string{s.What, s.Why}
		if seen[key] == nil {
			seen[key] = &skipGroup{what: s.What, why: s.Why}
			groups = append(groups, seen[key])
		}
		if s.Image != "" {
			seen[key].images = append(seen[key].images, s.Image)
		}
	}
	return groups
}

// describe returns a sentence, and the images unless it covers the whole report.
func (g *skipGroup) describe(r *report.Report) (sentence string, images []string) {
	if len(g.images) > 1 && len(g.images) == len(r.Images) {
		return fmt.Sprintf("%s, for all %d images: %s", g.what, len(g.images), g.why), nil
	}
	return g.what + ": " + g.why, g.images
}

// verdict returns the last line of a report, as a word and the rest.
func verdict(r *report.Report, failOn report.Severity) (word, rest string) {
	counts := map[report.Severity]int{}
	unchecked := map[string]bool{}
	for _, g := range groupFindings(r.Findings) {
		if leavesUnchecked(g.Finding) {
			unchecked[subject(g.Finding)] = true
		} else {
			counts[g.Severity]++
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
	rest = phrase.List(parts) + "."
	switch {
	case r.Result == report.Pass && !r.Deep:
		rest += " Binaries were not opened: --deep does that."
	case r.Result == report.Fail && counts[report.Error] == 0 && failOn == report.Warning:
		rest += " Warnings fail under --fail-on warning."
	}
	return strings.ToUpper(string(r.Result)), rest
}

// leavesUnchecked reports whether the finding makes a run incomplete.
func leavesUnchecked(f report.Finding) bool {
	return f.Check == report.Unreachable && f.Severity == report.Error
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
	for _, o := range origins {
		if where, what := place(o); where+what != "" {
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

// plainRemarks is the skips and notes, each as one clean line.
func plainRemarks(r *report.Report) []string {
	var lines []string
	for _, g := range groupSkips(r.Skipped) {
		sentence, images := g.describe(r)
		if images, more := listed(images); len(images) > 0 {
			sentence += " (" + strings.TrimSpace(phrase.List(images)+" "+more) + ")"
		}
		lines = append(lines, terminal.Clean("Skipped "+sentence))
	}
	for _, note := range r.Notes {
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
