package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// numeric-tag fires when YAML typing changed a value on its way into the
// reference.
var numericTagCheck = definition{
	check: report.NumericTag,
	title: "tag read as a number",
	name:  numericTag,
	Explanation: report.Explanation{
		Cause: "YAML reads an unquoted `6.10` as the number 6.1, and the template prints the number. The release " +
			"then names another tag, which may well exist and hold an older version.",
		Example: `
image:
  tag: 6.10    # renders as 6.1`,
		Remedy: "Quote the value: `tag: \"6.10\"`. On the command line, use `--set-string`.",
	},
}

func numericTag(s *subject) []finding {
	var findings []finding
	var seen []discover.Retyped
	for _, u := range s.uses {
		if u.Retyped == nil || slices.Contains(seen, *u.Retyped) {
			continue
		}
		r := *u.Retyped
		seen = append(seen, r)
		findings = append(findings, s.finding(report.NumericTag, "",
			s.usesWhere(func(u *use) bool { return u.Retyped != nil && *u.Retyped == r }),
			fmt.Sprintf("%s is written as %s without quotes, so YAML turns it into %s", r.Setting.Key, r.Written, r.Rendered),
			remedy.Say("Put it in quotes, as %q, at %s.", r.Written, phrase.Position(r.Setting.File, r.Setting.Line)).
				Propose(report.Proposal{Kind: report.EditQuote, Setting: r.Setting, Written: r.Written})))
	}
	return findings
}
