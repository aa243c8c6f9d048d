package builds

import (
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
)

// Provenance is what an image's config says of its build.
type Provenance struct {
	Labels  map[string]string
	Created time.Time
}

// Version returns the image's version label, with no v and no architecture, or "".
func (p Provenance) Version() string {
	for _, key := range versionLabels {
		if p.Labels[key] != "" {
			return bareVersion(p.Labels[key])
		}
	}
	return ""
}

// before reports whether p is the older build, by its version or else by its date.
func (p Provenance) before(other Provenance) bool {
	ours, ourErr := semver.NewVersion(p.Version())
	theirs, theirErr := semver.NewVersion(other.Version())
	if ourErr == nil && theirErr == nil && !ours.Equal(theirs) {
		return ours.LessThan(theirs)
	}
	return dated(p.Created) && p.Created.Before(other.Created)
}

// RightDuplicate returns which of the images that claim one platform is of the
// release, or -1 if their labels cannot tell. It goes by the tag and then by the
// index's other images. Each of the rest must show that it is not.
func RightDuplicate(tag string, duplicates, others []Provenance) int {
	tag = bareVersion(tag)
	exact := func(v string) bool { return v == tag }
	// The tags 1.4 and 1.4.0-alpine are both of the version 1.4.0.
	loose := func(v string) bool { return strings.HasPrefix(v, tag+".") || strings.HasPrefix(tag, v+"-") }
	for _, fits := range []func(string) bool{exact, loose} {
		i := only(duplicates, func(p Provenance) bool { return p.Version() == "" || fits(p.Version()) })
		if i >= 0 && duplicates[i].Version() != "" {
			return i
		}
	}
	i := only(duplicates, func(p Provenance) bool {
		return !slices.ContainsFunc(others, func(other Provenance) bool { return Skew(p.Labels, other.Labels) != "" })
	})
	// The others may be left over from the release before, whose index was amended.
	if i < 0 || slices.ContainsFunc(duplicates, duplicates[i].before) {
		return -1
	}
	if !slices.ContainsFunc(others, func(other Provenance) bool { return shareLabel(duplicates[i].Labels, other.Labels) }) {
		return -1
	}
	return i
}

// only returns the position of the one image that fits, or -1 if none or several do.
func only(images []Provenance, fits func(Provenance) bool) int {
	i := slices.IndexFunc(images, fits)
	if slices.ContainsFunc(images[i+1:], fits) {
		return -1
	}
	return i
}
