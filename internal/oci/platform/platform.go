// Package platform is the one place where platforms are normalised and
// compared. Nothing in it depends on the host's platform.
package platform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/containerd/platforms"

	"github.com/archcheck/archcheck/internal/oci/platform/syntax"
	"github.com/archcheck/archcheck/report"
)

// Unknown marks index entries that are not images, such as attestations.
const Unknown report.Platform = "unknown/unknown"

// Default returns the platforms required when nothing says otherwise.
func Default() []report.Platform { return []report.Platform{"linux/amd64", "linux/arm64"} }

// New normalises a platform as an index, a config or a node states it. It
// returns "" when the architecture is absent, and takes an absent OS as linux.
func New(os, arch, variant string) report.Platform {
	return report.Platform(syntax.New(os, arch, variant))
}

// ParseList reads comma-separated platforms into a sorted set.
func ParseList(text string) ([]report.Platform, error) {
	var list []report.Platform
	for word := range strings.SplitSeq(text, ",") {
		p, err := report.ParsePlatform(word)
		if err != nil {
			return nil, err
		}
		list = append(list, p)
	}
	return Set(list), nil
}

// Set returns a sorted copy of list without repeats. It is never nil.
func Set(list []report.Platform) []report.Platform {
	set := append([]report.Platform{}, list...)
	slices.Sort(set)
	return slices.Compact(set)
}

// Join lists platforms for a sentence.
func Join(list []report.Platform) string {
	words := make([]string, len(list))
	for i, p := range list {
		words[i] = string(p)
	}
	return strings.Join(words, ", ")
}

// Split returns the parts of p.
func Split(p report.Platform) (os, arch, variant string) { return syntax.Split(string(p)) }

// OS returns the operating system of p.
func OS(p report.Platform) string {
	os, _, _ := Split(p)
	return os
}

// Arch returns the architecture of p, as in a node's kubernetes.io/arch label.
func Arch(p report.Platform) string {
	_, arch, _ := Split(p)
	return arch
}

// SameCPU reports whether a and b differ at most in their variants.
func SameCPU(a, b report.Platform) bool { return OS(a) == OS(b) && Arch(a) == Arch(b) }

// Valid reports whether a machine of platform p is known to exist.
func Valid(p report.Platform) bool { return syntax.Valid(string(p)) }

// Impossible reports whether p pairs a known architecture with a variant that
// it does not have, such as arm64/v7.
func Impossible(p report.Platform) bool { return syntax.Impossible(string(p)) }

// Serves reports whether an image built for have runs on a node of platform
// want. A lower variant serves a higher one. Another architecture never does,
// because CRI-O and recent containerd do not fall back.
func Serves(have, want report.Platform) bool {
	if have == want {
		return have != ""
	}
	haveOS, haveArch, haveVariant := Split(have)
	wantOS, wantArch, wantVariant := Split(want)
	if haveOS != wantOS || haveArch != wantArch || Impossible(have) {
		return false
	}
	if syntax.Baselines[wantArch] != "" {
		// containerd does not order these. They differ only in a number.
		return cmp.Or(cmp.Compare(len(haveVariant), len(wantVariant)), cmp.Compare(haveVariant, wantVariant)) < 0
	}
	// Asked as linux, so that Windows build numbers play no part.
	node := platforms.Only(platforms.Platform{OS: "linux", Architecture: wantArch, Variant: wantVariant})
	return haveVariant == "" || node.Match(platforms.Platform{OS: "linux", Architecture: haveArch, Variant: haveVariant})
}

// Served reports whether any of have serves want.
func Served(have []report.Platform, want report.Platform) bool {
	return slices.ContainsFunc(have, func(p report.Platform) bool { return Serves(p, want) })
}

// Hides reports whether an image that is listed as baseline would stop being
// pulled if it were listed as p. Except on 32-bit ARM, few runtimes detect the
// CPU's level, so they never choose a higher variant.
func Hides(baseline, p report.Platform) bool {
	return baseline != p && Arch(p) != "arm" && Serves(baseline, p)
}

// OSBuild drops the revision of a Windows version, which runtimes ignore.
func OSBuild(version string) string {
	parts := strings.Split(version, ".")
	return strings.Join(parts[:min(3, len(parts))], ".")
}
