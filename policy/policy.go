// Package policy reads the policy file, .archcheck.yaml, and says what it
// requires of one image. Start with [Load] and [Policy.For].
package policy

import (
	"time"

	"github.com/archcheck/archcheck/report"
)

// Policy is a policy file. The zero value is the default policy. Paths in it
// have been resolved against the file's folder.
type Policy struct {
	// File is the path that the policy was loaded from.
	File string
	// Platforms and Visibility are empty when the file does not set them.
	Platforms  []report.Platform
	Visibility report.Visibility
	// Registries are the allowed name prefixes. None allows all.
	Registries []string
	Deep       bool
	// Checks overrides the severity of checks; [Off] drops their findings.
	Checks      map[report.Check]report.Severity
	ExtraImages []ExtraImage
	ImagePaths  []ImagePath
	Profiles    []Profile
	Rules       []Rule
	Exclude     []Exclusion
}

// Exclusion names paths that a folder walk passes over, with all below them.
type Exclusion struct {
	// Glob is relative to the folder of the policy's File.
	Glob string
	Line int
}

// Off is the severity of a check that is switched off.
const Off report.Severity = "off"

// ExtraImage is an image that is pulled at run time and named in no manifest.
type ExtraImage struct {
	Image string
	Line  int
}

// ImagePath names a field of a custom resource that holds an image.
type ImagePath struct {
	Kind string
	// Path is a dotted list of keys. Lists on the way are entered.
	Path string
}

// Profile is a set of values that charts are rendered with besides their defaults.
type Profile struct {
	Name   string
	Values []string
	Set    []string
	Line   int
	// Match is a glob on the paths of the charts that it is for, relative to the
	// folder of the policy's File. Empty means every chart.
	Match string
}

// Rule changes the requirements for the images that it matches.
type Rule struct {
	// Match is a glob on the full name, with or without the tag; ** crosses /.
	Match      string
	Platforms  []report.Platform
	Visibility report.Visibility
	Signature  *Signature
	Ignore     []report.Check
	Reason     string
	// Until is the last day, in UTC, on which Ignore holds. Zero is for ever.
	Until time.Time
	Line  int
	// Object, as KIND/NAME, keeps Ignore to the findings about one workload or operator.
	Object string
}

// Signature says who must have signed an image: a key, or a keyless identity.
type Signature struct {
	// Key is the path of a PEM public key.
	Key string
	// Identity and Issuer are those of a keyless certificate.
	Identity, Issuer string
	// TrustedRoot is the path of a Sigstore trusted root, to use in place of the public one.
	TrustedRoot string
	// SkipTlog accepts signatures that are in no transparency log.
	SkipTlog bool
}

// Requirements are what a policy's rules ask of one image. Empty fields leave
// the choice to the flags and the policy's top level.
type Requirements struct {
	Platforms  []report.Platform
	Visibility report.Visibility
	Signature  *Signature
	// Allowed is false for an image outside the policy's Registries.
	Allowed bool
	// Waived gives the reason for each check that is ignored.
	Waived map[report.Check]string
	// Lapsed gives the last day of each exception that no longer holds.
	Lapsed map[report.Check]time.Time
}
