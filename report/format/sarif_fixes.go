package format

import (
	"github.com/archcheck/archcheck/report"
)

// A fix, as in sections 3.55 to 3.57 of the standard.
type (
	sarifFix struct {
		Description sarifText     `json:"description"`
		Changes     []sarifChange `json:"artifactChanges"`
	}
	sarifChange struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Replacements []sarifReplacement `json:"replacements"`
	}
	sarifReplacement struct {
		Deleted struct {
			StartLine   int `json:"startLine"`
			StartColumn int `json:"startColumn"`
			EndColumn   int `json:"endColumn"`
		} `json:"deletedRegion"`
		Inserted sarifText `json:"insertedContent"`
	}
)

// sarifFixesOf returns a finding's edits as one fix, since they are made together.
func sarifFixesOf(f report.Finding) []sarifFix {
	var fix sarifFix
	for _, edits := range partition(f.Edits, func(e report.Edit) string { return e.File }) {
		var change sarifChange
		change.Artifact.URI = sarifAt(edits[0].File, 0).Physical.Artifact.URI
		for _, e := range edits {
			r := sarifReplacement{Inserted: sarifText{Text: e.New}}
			r.Deleted.StartLine, r.Deleted.StartColumn, r.Deleted.EndColumn = e.Line, e.Column, e.Column+len(e.Old)
			change.Replacements = append(change.Replacements, r)
		}
		fix.Changes = append(fix.Changes, change)
	}
	if fix.Changes == nil {
		return nil
	}
	fix.Description = sarifMessage(editTitles[f.Edits[0].Kind])
	return []sarifFix{fix}
}

var editTitles = map[report.EditKind]string{
	report.EditTag:      "Use the tag under which this release is published",
	report.EditQuote:    "Put the tag in quotes",
	report.EditPin:      "Pin the index that has every required platform",
	report.EditRegistry: "Name the registry",
	report.EditLabel:    "Add the platform's labels",
	report.EditBump:     "Use the nearest release that has every required platform",
}
