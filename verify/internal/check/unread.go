package check

import (
	"cmp"
	"errors"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// unread reports the inputs whose images stay unknown, unless an error about
// the input itself already says why.
func unread(missed []discover.Unread, findings []report.Finding) []finding {
	var out []finding
	for _, u := range missed {
		explains := func(f report.Finding) bool {
			inaccessible := f.Check == report.NotFound || f.Check == report.NotPublic || f.Check == report.Unreachable
			return inaccessible && f.Image == u.Name && f.Severity == report.Error
		}
		if u.Name != "" && slices.ContainsFunc(findings, explains) {
			continue
		}
		err := cmp.Or(u.Err, errors.ErrUnsupported)
		f := newFinding(report.Unreachable, "it could not be fetched, so the images in it are unknown: "+err.Error(), adviceFor(err), u.Origin)
		if u.Check != "" && u.Check != report.Unreachable {
			f.Check, f.Message = u.Check, err.Error()
			f.Steps = remedy.Text(definitionOf(u.Check).Remedy)
		}
		if u.Remedy != nil {
			f.Steps = u.Remedy
		}
		if u.Name != u.Origin.File && u.Check != report.Unreadable {
			f.Image = u.Name
		}
		// One broken file makes unreadable all that is built from it, and the remedy names those.
		repeats := func(known finding) bool {
			return known.Check == f.Check && known.Message == f.Message && remedy.Steps(known.Steps).String() == remedy.Steps(f.Steps).String()
		}
		if f.Check != report.Unreadable || u.Origin.Line == 0 || !slices.ContainsFunc(out, repeats) {
			out = append(out, f)
		}
	}
	return out
}
