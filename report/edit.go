package report

// EditKind says what an edit of the source does.
type EditKind string

// The kinds of edit. All but EditBump keep the same release.
const (
	EditTag      EditKind = "tag"      // the same version, with or without its v
	EditQuote    EditKind = "quote"    // quotes around a tag that YAML reads as a number
	EditPin      EditKind = "pin"      // the digest of the whole index, or of the repaired one
	EditRegistry EditKind = "registry" // a short name in full
	EditLabel    EditKind = "label"    // the labels by which a CSV claims a platform
	EditBump     EditKind = "bump"     // another release, which has every required platform
)

// Proposal is what a step asks to have changed at its finding's origins. Which
// bytes that takes is not known until an [Edit] is made of it.
type Proposal struct {
	Kind EditKind
	// Tag and Digest replace those parts of the reference, where they are set.
	Tag, Digest string
	// Setting is the value to put in quotes, and Written is how it is spelt.
	Setting Setting
	Written string
	// Labels are those to add as supported.
	Labels []string
	// Wait says what must happen before the edit is right, if anything.
	Wait string
	// Repair names the tag whose repair gives the digest to pin. Digest is empty
	// until that repair is planned.
	Repair string
}

// EditStatus says how far an edit has come.
type EditStatus string

// The statuses of an edit. The last three come with a reason.
const (
	EditPlanned  EditStatus = "planned"
	EditDone     EditStatus = "done"
	EditWithheld EditStatus = "withheld" // until it is asked for, or something else is done
	EditRefused  EditStatus = "refused"  // there is no value to edit, or the edit would do harm
	EditFailed   EditStatus = "failed"   // the file could not be written
)

// Edit is a change of one value in a source file, or the record of why there is none.
type Edit struct {
	Kind   EditKind   `json:"kind"`
	Status EditStatus `json:"status"`
	Reason string     `json:"reason,omitempty"`
	// Check and Image are those of the first finding that asks for it.
	Check Check  `json:"check"`
	Image string `json:"image,omitempty"`
	// File is as in an [Origin]. Line and Column count from 1, and Column in UTF-16
	// code units, as SARIF and editors do. Column is 0 if the value was not found.
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	Key    string `json:"key,omitempty"`
	// New replaces Old, which is empty for an insertion. Its lines end as the
	// file's do.
	Old string `json:"old"`
	New string `json:"new"`

	// Before is the text of the line, and ends with a line feed if the line does.
	Before string `json:"-"`
}
