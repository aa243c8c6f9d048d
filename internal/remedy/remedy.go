// Package remedy builds what a finding tells its reader to do, as steps, and
// prints them. Only this package starts a line or quotes for a shell, so text
// from an input can add neither a line nor a command.
package remedy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/report"
)

// Steps is a remedy. Its methods return a longer one, and leave it as it is.
type Steps []report.Step

// Say starts a remedy with prose, formatted as by [fmt.Sprintf].
func Say(format string, args ...any) Steps { return Text(fmt.Sprintf(format, args...)) }

// Text starts a remedy with prose that is ready.
func Text(text string) Steps { return Steps{{Text: text}} }

// Say adds a step.
func (s Steps) Say(format string, args ...any) Steps { return s.Then(Say(format, args...)) }

// Then adds the steps of another remedy.
func (s Steps) Then(more Steps) Steps { return slices.Concat(s, more) }

// Run adds a command to the last step.
func (s Steps) Run(words ...string) Steps { return s.attach(report.Step{Command: words}) }

// Show adds lines for a file to the last step.
func (s Steps) Show(lines ...string) Steps { return s.attach(report.Step{Snippet: lines}) }

// Propose gives the last step the change of the source that it describes.
func (s Steps) Propose(p report.Proposal) Steps {
	s = slices.Clone(s)
	s[len(s)-1].Proposal = &p
	return s
}

// Proposal returns the first change of the source that the steps propose, or nil.
func (s Steps) Proposal() *report.Proposal {
	for _, step := range s {
		if step.Proposal != nil {
			return step.Proposal
		}
	}
	return nil
}

// attach gives step the prose before it, unless that has its own thing to copy.
func (s Steps) attach(step report.Step) Steps {
	last := len(s) - 1
	if last < 0 || len(copied(s[last])) > 0 {
		return s.Then(Steps{step})
	}
	step.Text = s[last].Text
	return s[:last].Then(Steps{step})
}

// WithFlags adds flags to each archcheck command.
func (s Steps) WithFlags(flags []string) Steps {
	s = slices.Clone(s)
	for i, step := range s {
		if Runs(step, "archcheck") {
			s[i].Command = slices.Concat(step.Command, flags)
		}
	}
	return s
}

// Runs reports whether the step's command starts with these words.
func Runs(step report.Step, words ...string) bool {
	return len(step.Command) >= len(words) && slices.Equal(step.Command[:len(words)], words)
}

// String prints the remedy in the form of [report.Finding.Remedy].
func (s Steps) String() string {
	var lines []string
	for _, step := range s {
		if text := strings.TrimSpace(oneLine(step.Text)); text != "" {
			lines = append(lines, text)
		}
		for _, line := range copied(step) {
			lines = append(lines, "  "+line)
		}
	}
	return strings.Join(lines, "\n")
}

// Set gives a finding its remedy, as steps and as text.
func Set(f *report.Finding, steps Steps) { f.Steps, f.Remedy = steps, steps.String() }

// copied returns the lines of a step that are to be copied as they stand.
func copied(step report.Step) []string {
	var lines []string
	for _, line := range step.Snippet {
		lines = append(lines, oneLine(line))
	}
	if len(step.Command) > 0 {
		lines = append(lines, Line(step.Command...))
	}
	return lines
}

var (
	plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)
	lineBreak = regexp.MustCompile(`[ \t]*[\n\v\f\r\x{85}\x{2028}\x{2029}]\s*`)
)

// Line returns a command as one line for a POSIX shell.
func Line(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(oneLine(word), "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func oneLine(text string) string { return lineBreak.ReplaceAllString(text, " ") }
