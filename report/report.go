// Package report holds the result of a run as data: the images, where each is
// written, the findings and the verdict. A [Report] marshals to the JSON that
// archcheck prints. [Checks] is the catalogue of what can be found.
package report

// SchemaVersion is the version of the JSON form. Fields and enumeration values
// may be added within a version; none is removed or changes meaning.
const SchemaVersion = 1

// Report is the result of a run.
type Report struct {
	SchemaVersion int `json:"schemaVersion"`
	// Result is empty in a list of images, which judges nothing.
	Result Result `json:"result,omitempty"`
	// Deep says whether binaries were opened.
	Deep     bool      `json:"deep"`
	Starts   Starts    `json:"starts,omitzero"`
	Images   []Image   `json:"images"`
	Findings []Finding `json:"findings"`
	Skipped  []Skip    `json:"skipped"`
	// Excluded lists the files and folders that an exclusion kept from being read.
	Excluded []string `json:"excluded,omitempty"`
	// Notes are remarks on the run as a whole, such as components left unrendered.
	Notes []string `json:"notes,omitempty"`
}

// Starts counts the commands of containers, probes and hooks that a deep run
// looked at, once for each platform.
type Starts struct {
	// Followed were followed to their end, or to a fault.
	Followed int `json:"followed"`
	// NotFollowed were not, for the reasons in [Report.Skipped].
	NotFollowed int `json:"notFollowed"`
}

// Result is the verdict of a run.
type Result string

// The verdicts.
const (
	Pass       Result = "pass"
	Fail       Result = "fail"
	Incomplete Result = "incomplete" // nothing failed, but something went unchecked
)

// Platform is a normalised OS/ARCH[/VARIANT], such as linux/arm64 or
// linux/arm/v7. Two spellings of one platform are equal once normalised.
type Platform string

// Visibility says who can pull an image.
type Visibility string

// The visibilities. Any is a requirement only, never an observation.
const (
	Public  Visibility = "public"
	Private Visibility = "private"
	Any     Visibility = "any"
)

// Basis says what set an image's required platforms.
type Basis string

// The bases, from the strongest to the weakest.
const (
	ByRule    Basis = "rule" // a per-image rule of the policy
	ByFlag    Basis = "flag"
	ByNodes   Basis = "nodes"
	ByPolicy  Basis = "policy"
	ByLabels  Basis = "csv" // a ClusterServiceVersion's own labels
	ByDefault Basis = "default"
)

// Image is one distinct reference, and what the registry holds for it.
type Image struct {
	// Image is the full name, with both tag and digest if both were written.
	// A reference that does not parse stays as written.
	Image  string `json:"image"`
	Digest string `json:"digest,omitempty"`
	// MediaType is that of the index, or of a lone manifest.
	MediaType string `json:"mediaType,omitempty"`
	// Compression lists gzip, zstd or none, for the layers of the required platforms.
	Compression []string `json:"compression,omitempty"`
	// Platforms are those the registry lists. Data-only artifacts have none.
	Platforms []Platform `json:"platforms,omitzero"`
	// Required are the platforms that the image was held to.
	Required   []Platform `json:"required,omitzero"`
	RequiredBy Basis      `json:"requiredBy,omitempty"`
	// Visibility is what a stranger found. It is empty when that is not known.
	Visibility Visibility `json:"visibility,omitempty"`
	Origins    []Origin   `json:"origins"`
}

// Via says in what way a source names an image.
type Via string

// The ways to name an image.
const (
	Container Via = "container" // a workload's own container
	Indirect  Via = "indirect"  // env, argument, ConfigMap, custom resource, relatedImages
	Declared  Via = "declared"  // chart annotation, policy, list or command line
	Example   Via = "example"   // alm-examples
	Optional  Via = "optional"  // a component that the chart's values switch off
	Guess     Via = "guess"     // weak evidence
	Embedded  Via = "embedded"  // compiled into a program that a container starts
)

// Weak reports whether an image that is named only in this way may never be
// pulled, and so cannot fail a release.
func (v Via) Weak() bool { return v == Example || v == Guess || v == Embedded }

// Origin is one place where an image is named.
type Origin struct {
	Written string `json:"written"`
	Via     Via    `json:"via"`
	// Kind, Name and Namespace identify the object that holds the reference.
	Kind      string `json:"kind,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Container string `json:"container,omitempty"`
	// Field names the env variable, flag or key that holds a reference outside
	// a container's image field.
	Field string `json:"field,omitempty"`
	// File is relative to the working folder, with forward slashes. Line is a
	// line of that file, never of rendered output, and 0 when it is not known.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Profile is the policy's chart profile that rendered it, if the defaults do not.
	Profile string `json:"profile,omitempty"`
	// SetBy lists the values that the reference was built from.
	SetBy []Setting `json:"setBy,omitempty"`
}

// Setting is a value that went into a reference.
type Setting struct {
	// File is a file, or for a value from the command line the flag ("--set").
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	Key  string `json:"key"`
}

// Severity says how much a finding counts.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Ignored Severity = "ignored" // waived, for the finding's Reason
)

// Finding is one thing that is wrong, where it is written and what to do.
type Finding struct {
	Check    Check    `json:"check"`
	Severity Severity `json:"severity"`
	// Image is empty when the finding is about a workload or a CSV as a whole.
	Image    string   `json:"image,omitempty"`
	Platform Platform `json:"platform,omitempty"`
	Message  string   `json:"message"`
	// Remedy is plain text. A line that starts with two spaces is a command or
	// a snippet, to be copied as it stands.
	Remedy  string   `json:"remedy"`
	Reason  string   `json:"reason,omitempty"`
	Origins []Origin `json:"origins"`

	// The rest is for printers. A report that was read from JSON lacks it.

	// Title says what is wrong in a few words, which do not name the image.
	Title string `json:"-"`
	// PlatformAt is the offset of Platform in Message, if the sentence stays
	// true with several platforms there, joined by "or". Otherwise it is 0.
	PlatformAt int `json:"-"`
	// Steps are what Remedy was printed from.
	Steps []Step `json:"-"`
	// Edits are the planned changes of the source that mend it. Verifying alone does not set them.
	Edits []Edit `json:"-"`
}

// Step is a part of a remedy: prose, and what it asks the reader to copy. Any
// of it may hold text from an input, line breaks included.
type Step struct {
	Text string
	// Command is a command's words, not yet quoted for a shell.
	Command []string
	// Snippet holds lines to put in a file.
	Snippet []string
	// Proposal is the change of the source that the step describes, if fix can make it.
	Proposal *Proposal
}

// Skip records something that was left unchecked on purpose.
type Skip struct {
	Image string `json:"image"`
	What  string `json:"what"`
	Why   string `json:"why"`
}
