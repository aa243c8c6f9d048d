package gate

import (
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// given is the values that an earlier revision is read with, though it did not
// hold them: the --set flags, a profile's new assignments, and the environment.
type given struct {
	assignments []string
	policyFile  string
}

func newGiven(chart discover.ChartOptions, today, old *policy.Policy) given {
	g := given{slices.Concat(chart.Set, chart.SetString, chart.SetJSON, chart.SetLiteral), today.File}
	for _, profile := range today.Profiles {
		for _, assignment := range profile.Set {
			if !slices.ContainsFunc(old.Profiles, func(p policy.Profile) bool { return slices.Contains(p.Set, assignment) }) {
				g.assignments = append(g.assignments, assignment)
			}
		}
	}
	return g
}

var (
	// registryKey names a value that says where images are kept, and not which they are.
	registryKey = regexp.MustCompile(`(?i)(registry|mirror|hub)$`)
	versionKey  = regexp.MustCompile(`(?i)image|tag|version|digest|sha`)
)

// chose reports whether a given value chose the image, as --set image.tag=NEW
// does. The earlier release did not name that image.
func (g given) chose(ref discover.Reference) bool {
	if slices.ContainsFunc(ref.Origin.SetBy, g.chooses) {
		return true
	}
	// Not every value can be traced.
	parsed, _ := imageref.Parse(ref.Image)
	_, hex, _ := strings.Cut(parsed.Digest, ":")
	return slices.ContainsFunc(g.assignments, func(assignment string) bool {
		words := strings.FieldsFunc(assignment, func(r rune) bool { return strings.ContainsRune(`,=:@{}[]" `, r) })
		hasVersion := slices.Contains(words, parsed.Tag) || slices.Contains(words, hex)
		return hasVersion && versionKey.MatchString(assignment)
	})
}

// chooses reports whether a setting is given, and picks an image. A registry from
// outside the checkout is taken to be the same on every run.
func (g given) chooses(s report.Setting) bool {
	if paths.Same(s.File, g.policyFile) {
		return slices.ContainsFunc(g.assignments, func(assignment string) bool { return strings.Contains(assignment, s.Key+"=") })
	}
	return !registryKey.MatchString(s.Key) &&
		slices.Contains([]string{"--set", "--set-string", "--set-json", "--set-literal", "environment"}, s.File)
}
