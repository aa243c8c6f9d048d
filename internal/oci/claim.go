package oci

import (
	"cmp"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Claim is what an index and a config each say of one image's platform. The rules
// that compare the two are here, for [Entry] and for the public views of it.
type Claim struct {
	Listed, Actual                   report.Platform
	ListedOSVersion, ActualOSVersion string
	// ActualVariant is as the config spells it. Builders often leave it out, so
	// that "arm" alone does not mean v7 there.
	ActualVariant string
}

// Target returns the platform that a runtime takes the image for: the index's
// or, failing that, the config's.
func (c Claim) Target() report.Platform { return cmp.Or(c.Listed, c.Actual) }

// OSVersion returns the os.version that goes with Target.
func (c Claim) OSVersion() string {
	if c.Listed != "" {
		return c.ListedOSVersion
	}
	return c.ActualOSVersion
}

// Unlabelled reports whether the config names a platform and the index does not.
func (c Claim) Unlabelled() bool { return c.Listed == "" && c.Actual != "" }

// Mislabelled reports whether the config contradicts the index. A config that is
// vaguer, or names a lower variant, does not.
func (c Claim) Mislabelled() bool {
	bothVersions := c.ListedOSVersion != "" && c.ActualOSVersion != ""
	switch {
	case c.Listed == "" || c.Actual == "":
		return false
	case !platform.SameCPU(c.Listed, c.Actual):
		return true
	case bothVersions && platform.OSBuild(c.ListedOSVersion) != platform.OSBuild(c.ActualOSVersion):
		return true
	}
	return c.ActualVariant != "" && !platform.Impossible(c.Actual) && !platform.Serves(c.Actual, c.Listed)
}

// Select returns which of n images a node of platform p would run: the first of
// the highest variant that serves it, and a labelled one before one that is not.
// It returns -1 if none serves p.
func Select(n int, claim func(i int) Claim, p report.Platform) int {
	chosen, best := -1, Claim{}
	for i := range n {
		c := claim(i)
		if !platform.Serves(c.Target(), p) {
			continue
		}
		higher := !platform.Serves(c.Target(), best.Target())
		firstLabelled := best.Listed == "" && c.Listed != ""
		if chosen < 0 || higher || firstLabelled {
			chosen, best = i, c
		}
	}
	return chosen
}
