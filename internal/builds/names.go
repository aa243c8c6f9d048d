package builds

import (
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

var versionTag = regexp.MustCompile(`^v?\d`)

// Alias returns the same version with or without its v: v1.2 for 1.2, and the
// reverse. ok is false if the tag is not a version.
func Alias(ref imageref.Ref) (alias imageref.Ref, ok bool) {
	if !versionTag.MatchString(ref.Tag) {
		return alias, false
	}
	if bare, ok := strings.CutPrefix(ref.Tag, "v"); ok {
		return ref.WithTag(bare), true
	}
	return ref.WithTag("v" + ref.Tag), true
}

// spellings returns the words that tags use for builds that serve p, the usual one first.
func spellings(p report.Platform) []string {
	_, arch, variant := platform.Split(p)
	words := []string{arch}
	if variant != "" {
		words = append(words, arch+variant, arch+"-"+variant, arch+"_"+variant)
	}
	switch arch {
	case "amd64":
		words = append(words, "x86_64", "x86-64", "x64")
	case "arm64":
		words = append(words, "aarch64", "arm64v8", "arm64-v8")
	case "arm":
		words = append(words, "arm32"+variant, "armhf", "arm32", "armv6", "arm32v6", "arm-v6", "armel")
	case "386":
		words = append(words, "i386", "x86")
	}
	return words
}

// tagsFor returns the tags under which ref's release may be published for p.
func tagsFor(ref imageref.Ref, p report.Platform) []string {
	releases := []string{ref.Tag}
	if alias, ok := Alias(ref); ok {
		releases = append(releases, alias.Tag)
	}
	var tags []string
	for _, release := range releases {
		if release != ref.Tag {
			tags = append(tags, release)
		}
		for _, word := range spellings(p) {
			for _, sep := range []string{"-", "_", "."} {
				full := platform.OS(p) + sep + word
				// 1.2.386 is another release, and not the 386 build of 1.2.
				if sep != "." || !versionTag.MatchString(word) {
					tags = append(tags, release+sep+word, word+sep+release)
				}
				tags = append(tags, release+sep+full, full+sep+release)
			}
			tags = append(tags, release+"-"+platform.OS(p)+"_"+word)
		}
	}
	return tags
}

// likelyTags is for registries that do not list tags, where each guess costs a request.
func likelyTags(ref imageref.Ref, p report.Platform) []string {
	arch := platform.Arch(p)
	tags := []string{ref.Tag + "-" + arch, arch + "-" + ref.Tag}
	if alias, ok := Alias(ref); ok {
		tags = append(tags, alias.Tag)
	}
	return tags
}

// expand fills in a template's {repo}, {tag}, {os}, {arch} and {variant}.
func expand(template string, ref imageref.Ref, p report.Platform) string {
	os, arch, variant := platform.Split(p)
	return strings.NewReplacer("{repo}", ref.Repository(), "{tag}", ref.Tag, "{os}", os, "{arch}", arch, "{variant}", variant).Replace(template)
}

const archWords = `amd64|x86[-_]64|aarch64|arm64(-?v8)?|arm(32)?(-?v[5-7]|hf|el)?|ppc64le|s390x|riscv64|loong64|mips64le|x64|i386`

// revisionLabels and versionLabels say what an image was built from.
var (
	revisionLabels = []string{"org.opencontainers.image.revision", "org.label-schema.vcs-ref", "vcs-ref"}
	versionLabels  = []string{"org.opencontainers.image.version", "org.label-schema.version"}
	commit         = regexp.MustCompile(`^[0-9a-f]+$`)
	archWord       = regexp.MustCompile(`[-_.+]?(linux[-_])?(` + archWords + `)\b[-_.]?`)
)

// Specificity counts the numbers of a version: 3 for 1.4.0, and 0 for latest.
func Specificity(tag string) int {
	if !versionTag.MatchString(tag) {
		return 0
	}
	core, _, _ := strings.Cut(tag, "-")
	return strings.Count(core, ".") + 1
}

// Skew returns the first label by which two images say that they were built
// from different sources, or "". A label that only one has proves nothing.
func Skew(a, b map[string]string) string {
	for _, key := range slices.Concat(revisionLabels, versionLabels) {
		x, y := a[key], b[key]
		if slices.Contains(versionLabels, key) {
			x, y = bareVersion(x), bareVersion(y)
		} else if n := min(len(x), len(y)); n >= 7 && commit.MatchString(x+y) {
			x, y = x[:n], y[:n] // an abbreviated commit is the same commit
		}
		if x != "" && y != "" && x != y {
			return key
		}
	}
	return ""
}

// bareVersion drops the v, and the architecture of a build that is labelled with its own tag.
func bareVersion(label string) string {
	return strings.TrimPrefix(archWord.ReplaceAllString(label, ""), "v")
}

// shareLabel reports whether two images share a label that says what they were built from.
func shareLabel(a, b map[string]string) bool {
	return slices.ContainsFunc(slices.Concat(revisionLabels, versionLabels), func(key string) bool { return a[key] != "" && b[key] != "" })
}
