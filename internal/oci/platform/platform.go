// Package platform is the one place where platforms are parsed, normalised and
// compared. Nothing in it depends on the host's platform.
package platform

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/platforms"

	"github.com/archcheck/archcheck/report"
)

// Unknown marks index entries that are not images, such as attestations.
const Unknown report.Platform = "unknown/unknown"

// Default returns the platforms required when nothing says otherwise.
func Default() []report.Platform { return []report.Platform{"linux/amd64", "linux/arm64"} }

var systems = []string{
	"aix", "android", "darwin", "dragonfly", "freebsd", "illumos", "ios", "js", "linux", "netbsd",
	"openbsd", "plan9", "solaris", "wasi", "wasip1", "wasip2", "windows", "zos",
}

var architectures = []string{
	"386", "amd64", "arm", "arm64", "loong64", "mips", "mips64", "mips64le", "mipsle",
	"ppc", "ppc64", "ppc64le", "riscv64", "s390", "s390x", "sparc64", "wasm",
}

// variants holds the normalised variants of the architectures that have any.
var variants = map[string]*regexp.Regexp{
	"amd64":   regexp.MustCompile(`^v[2-4]$`),
	"arm":     regexp.MustCompile(`^v[5-8]$`),
	"arm64":   regexp.MustCompile(`^v(8\.[1-9]|9|9\.[1-9])$`),
	"ppc64":   regexp.MustCompile(`^power(9|1[0-9])$`),
	"ppc64le": regexp.MustCompile(`^power(9|1[0-9])$`),
	"riscv64": regexp.MustCompile(`^rva2[2-9]u64$`),
}

// baselines are variants that mean the same as none, beyond those that
// containerd knows.
var baselines = map[string]string{"ppc64": "power8", "ppc64le": "power8", "riscv64": "rva20u64"}

// New normalises a platform as an index, a config or a node states it. It
// returns "" when the architecture is absent, and takes an absent OS as linux.
func New(os, arch, variant string) report.Platform {
	if arch == "" {
		return ""
	}
	// Normalize would fill in the host's OS.
	p := platforms.Normalize(platforms.Platform{OS: cmp.Or(os, "linux"), Architecture: arch, Variant: variant})
	if p.Variant == "" || p.Variant == baselines[p.Architecture] {
		return report.Platform(p.OS + "/" + p.Architecture)
	}
	return report.Platform(p.OS + "/" + p.Architecture + "/" + p.Variant)
}

// Parse reads a platform as a person writes it: in any case, with aliases, and
// with or without the OS. An unknown name is an error.
func Parse(text string) (report.Platform, error) {
	parts := strings.Split(strings.ToLower(text), "/")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	if !slices.Contains(systems, parts[0]) && parts[0] != "macos" {
		parts = slices.Insert(parts, 0, "linux")
	}
	if len(parts) >= 2 && len(parts) <= 3 && !slices.Contains(parts, "") {
		arch, variant := parts[1], strings.Join(parts[2:], "")
		if alias, ok := spoken[arch]; ok && variant == "" {
			arch, variant, _ = strings.Cut(alias, "/")
		}
		if p := New(parts[0], arch, variant); Valid(p) {
			return p, nil
		}
	}
	return "", fmt.Errorf("unknown platform %q: write OS/ARCH[/VARIANT], such as linux/amd64, linux/arm64 or linux/arm/v7", strings.TrimSpace(text))
}

// spoken are names that people and uname use, but that no runtime accepts in an index.
var spoken = map[string]string{
	"armv5": "arm/v5", "armv6": "arm/v6", "armv6l": "arm/v6", "armv7": "arm/v7", "armv7l": "arm/v7",
	"arm32v5": "arm/v5", "arm32v6": "arm/v6", "arm32v7": "arm/v7", "arm64v8": "arm64",
	"i686": "386", "ppc64el": "ppc64le", "x64": "amd64",
}

// ParseList reads comma-separated platforms into a sorted set.
func ParseList(text string) ([]report.Platform, error) {
	var list []report.Platform
	for word := range strings.SplitSeq(text, ",") {
		p, err := Parse(word)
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
func Split(p report.Platform) (os, arch, variant string) {
	os, rest, _ := strings.Cut(string(p), "/")
	arch, variant, _ = strings.Cut(rest, "/")
	return os, arch, variant
}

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

// Valid reports whether a machine of platform p is known to exist.
func Valid(p report.Platform) bool {
	os, arch, _ := Split(p)
	return slices.Contains(systems, os) && slices.Contains(architectures, arch) && !Impossible(p)
}

// Impossible reports whether p pairs a known architecture with a variant that
// it does not have, such as arm64/v7.
func Impossible(p report.Platform) bool {
	_, arch, variant := Split(p)
	if variant == "" || !slices.Contains(architectures, arch) {
		return false
	}
	pattern, ok := variants[arch]
	return !ok || !pattern.MatchString(variant)
}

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
	if baselines[wantArch] != "" {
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
