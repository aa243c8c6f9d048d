// Package syntax knows how platforms are spelt. It works on plain strings, so
// that package report can use it. Other packages use package platform.
package syntax

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/platforms"
)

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

// Baselines are variants that mean the same as none, beyond those that
// containerd knows.
var Baselines = map[string]string{"ppc64": "power8", "ppc64le": "power8", "riscv64": "rva20u64"}

// New normalises a platform as an index, a config or a node states it. It
// returns "" when the architecture is absent, and takes an absent OS as linux.
func New(os, arch, variant string) string {
	if arch == "" {
		return ""
	}
	// Normalize would fill in the host's OS.
	p := platforms.Normalize(platforms.Platform{OS: cmp.Or(os, "linux"), Architecture: arch, Variant: variant})
	if p.Variant == "" || p.Variant == Baselines[p.Architecture] {
		return p.OS + "/" + p.Architecture
	}
	return p.OS + "/" + p.Architecture + "/" + p.Variant
}

// Parse reads a platform as a person writes it: in any case, with aliases, and
// with or without the OS. An unknown name is an error.
func Parse(text string) (string, error) {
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

// Split returns the parts of p.
func Split(p string) (os, arch, variant string) {
	os, rest, _ := strings.Cut(p, "/")
	arch, variant, _ = strings.Cut(rest, "/")
	return os, arch, variant
}

// Valid reports whether a machine of platform p is known to exist.
func Valid(p string) bool {
	os, arch, _ := Split(p)
	return slices.Contains(systems, os) && slices.Contains(architectures, arch) && !Impossible(p)
}

// Impossible reports whether p pairs a known architecture with a variant that
// it does not have, such as arm64/v7.
func Impossible(p string) bool {
	_, arch, variant := Split(p)
	if variant == "" || !slices.Contains(architectures, arch) {
		return false
	}
	pattern, ok := variants[arch]
	return !ok || !pattern.MatchString(variant)
}
