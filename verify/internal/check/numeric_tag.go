package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/report"
)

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
			fmt.Sprintf("Put it in quotes, as %q, at %s.", r.Written, place(r.Setting.File, r.Setting.Line))))
	}
	return findings
}

func place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}
