package format

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// This file folds what repeats, for the formats that people read.

// group is the findings that differ only in platform.
type group struct {
	report.Finding // the first
	platforms      []report.Platform
	messages       []string
	remedies       []string
	// frames gives the place in messages of the text before and after a platform.
	frames map[[2]string]int
}

func groupFindings(findings []report.Finding) []*group {
	var groups []*group
	seen := map[string]*group{}
	for _, f := range findings {
		key := fmt.Sprintf("%q %#v", []string{string(f.Check), string(f.Severity), f.Image, f.Reason}, f.Origins)
		g := seen[key]
		if g == nil || f.Platform == "" || g.Platform == "" {
			g = &group{Finding: f, frames: map[[2]string]int{}}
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
	at := min(max(f.PlatformAt, 0), len(f.Message))
	after, found := strings.CutPrefix(f.Message[at:], string(f.Platform))
	if at == 0 || !found {
		g.messages = addNew(g.messages, f.Message)
		return
	}
	frame := [2]string{f.Message[:at], after}
	if i, ok := g.frames[frame]; !ok {
		g.frames[frame], g.messages = len(g.messages), append(g.messages, f.Message)
	} else if !slices.Contains(g.platforms, f.Platform) {
		g.messages[i] = strings.TrimSuffix(g.messages[i], after) + " or " + string(f.Platform) + after
	}
}

// partition groups items by key, in the order of each key's first item.
func partition[T any, K comparable](items []T, key func(T) K) [][]T {
	var parts [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k] = len(parts)
			parts = append(parts, nil)
		}
		parts[index[k]] = append(parts[index[k]], item)
	}
	return parts
}

func isIgnored(f report.Finding) bool { return f.Severity == report.Ignored }

// counted returns the findings that are not ignored.
func counted(findings []report.Finding) []report.Finding {
	return slices.DeleteFunc(slices.Clone(findings), isIgnored)
}

// groupKinds returns the findings that count, by severity and check.
func groupKinds(findings []report.Finding) [][]*group {
	return partition(groupFindings(counted(findings)), func(g *group) [2]string {
		return [2]string{string(g.Severity), string(g.Check)}
	})
}

// groupAlike puts together the findings that say the same of different images,
// if fold is set. Otherwise each stands alone.
func groupAlike(kind []*group, fold bool) [][]*group {
	if !fold {
		return slices.Collect(slices.Chunk(kind, 1))
	}
	return partition(kind, func(g *group) string {
		names := []string{g.Image, ""}
		for _, o := range g.Origins {
			names = append(names, o.Written, "")
		}
		return fmt.Sprint(g.platforms, strings.NewReplacer(names...).Replace(strings.Join(g.messages, "\n")))
	})
}

// countIgnored returns a sentence for each reason that findings are ignored for.
func countIgnored(findings []report.Finding) []string {
	ignored := slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool { return !isIgnored(f) })
	var sentences []string
	for _, groups := range partition(groupFindings(ignored), func(g *group) string { return g.Reason }) {
		var checks []report.Check
		for _, g := range groups {
			checks = addNew(checks, g.Check)
		}
		sentences = append(sentences, fmt.Sprintf("%s (%s): %s", phrase.Count(len(groups), "finding"), phrase.List(checks), groups[0].Reason))
	}
	shown, more := listed(sentences)
	return addNew(shown, more)
}

// foldNotes cuts each long run of notes that end alike, such as one for each
// chart of a repository, to its first few.
func foldNotes(notes []string) []string {
	const shown, endWords = 3, 5
	var folded []string
	for _, alike := range partition(notes, func(note string) string {
		words := strings.Fields(note)
		return strings.Join(words[max(0, len(words)-endWords):], " ")
	}) {
		if len(alike) > shown+1 {
			alike = append(alike[:shown], fmt.Sprintf("%d more notes are like the last (-o json lists all).", len(alike)-shown))
		}
		folded = append(folded, alike...)
	}
	return folded
}

func groupSkips(skips []report.Skip) [][]report.Skip {
	return partition(skips, func(s report.Skip) [2]string { return [2]string{s.What, s.Why} })
}

// describeSkips returns a sentence for skips of one thing for one reason, and
// their images unless they are all of the report's.
func describeSkips(skips []report.Skip, r *report.Report) (sentence string, images []string) {
	for _, s := range skips {
		if s.Image != "" {
			images = append(images, s.Image)
		}
	}
	what, why := skips[0].What, skips[0].Why
	if len(images) > 1 && len(images) == len(r.Images) {
		return fmt.Sprintf("%s, for all %d images: %s", what, len(images), why), nil
	}
	return what + ": " + why, images
}
