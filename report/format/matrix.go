package format

import (
	"cmp"
	"slices"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// level orders what a cell or a row can say, from the mildest to the worst.
type level int

const (
	unasked level = iota
	sound
	waived
	warned
	unknown
	failed
)

type cell struct {
	word  string
	level level
}

// row is one image in the image × platform table.
type row struct {
	image  string
	status cell
	cells  []cell
	// checks names the findings that give it its status.
	checks []report.Check
}

// matrix is the table, with the worst rows first. Its columns are the platforms
// that any image is held to.
func matrix(r *report.Report, failOn report.Severity) (columns []report.Platform, rows []row) {
	for _, image := range r.Images {
		columns = append(columns, image.Required...)
	}
	columns = platform.Set(columns)
	findings := byImage(slices.SortedStableFunc(slices.Values(r.Findings), func(a, b report.Finding) int {
		return cmp.Compare(statusOf(b, failOn).level, statusOf(a, failOn).level)
	}))
	for _, image := range r.Images {
		line := row{image: cmp.Or(image.Image, noName), status: cell{"ok", sound}}
		switch {
		case len(image.Platforms) > 0:
		case image.Digest == "":
			line.status = cell{"skip", unasked}
		default:
			line.status = cell{"data", unasked}
		}
		for _, f := range findings[image.Image] {
			status := statusOf(f, failOn)
			if status.level > line.status.level {
				line.status = status
			}
			if status.level == line.status.level {
				line.checks = addNew(line.checks, f.Check)
			}
		}
		for _, column := range columns {
			line.cells = append(line.cells, cellOf(image, column, findings[image.Image], failOn))
		}
		rows = append(rows, line)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.status.level, a.status.level) })
	return columns, rows
}

func byImage(findings []report.Finding) map[string][]report.Finding {
	index := map[string][]report.Finding{}
	for _, f := range findings {
		index[f.Image] = append(index[f.Image], f)
	}
	return index
}

func statusOf(f report.Finding, failOn report.Severity) cell {
	switch {
	case f.Fails(failOn):
		return cell{"FAIL", failed}
	case leavesUnchecked(f):
		return cell{"?", unknown}
	case f.Severity == report.Ignored:
		return cell{"waived", waived}
	default:
		return cell{"warn", warned}
	}
}

// cellOf says "ok" only for a platform that was seen and has no finding.
func cellOf(image report.Image, column report.Platform, findings []report.Finding, failOn report.Severity) cell {
	if !slices.Contains(image.Required, column) {
		return cell{"-", unasked}
	}
	var worst cell
	for _, f := range findings {
		found := statusOf(f, failOn)
		mayConcernColumn := f.Platform == "" || platform.Serves(f.Platform, column)
		switch {
		case f.Check == report.Unreachable && mayConcernColumn:
			found.word = "?"
		case f.Check == report.PlatformMissing && f.Platform == column:
			found.word = "missing"
		case f.Check == report.PlatformMissing || !platform.Serves(f.Platform, column):
			continue
		case found.level == failed:
			found.word = "broken"
		}
		if found.level > worst.level {
			worst = found
		}
	}
	switch {
	case worst.word != "":
		return worst
	case platform.Served(image.Platforms, column):
		return cell{"ok", sound}
	case len(image.Platforms) == 0:
		return cell{"?", unasked} // never read; the row says why
	default:
		return cell{"missing", waived} // the check is off, or another finding is the cause
	}
}
