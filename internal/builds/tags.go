package builds

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// listing is a repository's tags, which are listed and parsed once.
type listing struct {
	tags []string
	err  error
	has  map[string]bool
	// releases returns the tags that are versions, the oldest first.
	releases func() []release
}

type release struct {
	tag     string
	version *semver.Version
	flavour string
}

// list returns the listing of ref's repository. After an error it has no tags.
func (f *Finder) list(ctx context.Context, ref imageref.Ref) *listing {
	l, err := f.listings.Do(ctx, ref.Repository(), func() (*listing, error) {
		return newListing(f.Client.Tags(ctx, ref.Repository())), ctx.Err()
	})
	if err != nil {
		return newListing(nil, err)
	}
	return l
}

// Tags lists the tags of ref's repository.
func (f *Finder) Tags(ctx context.Context, ref imageref.Ref) ([]string, error) {
	l := f.list(ctx, ref)
	return l.tags, l.err
}

func (l *listing) hasAny(tags []string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool { return l.has[tag] })
}

func newListing(tags []string, err error) *listing {
	l := &listing{tags: tags, err: err, has: make(map[string]bool, len(tags))}
	for _, tag := range tags {
		l.has[tag] = true
	}
	l.releases = sync.OnceValue(func() (releases []release) {
		for _, tag := range tags {
			if v, err := semver.NewVersion(tag); err == nil {
				releases = append(releases, release{tag, v, flavour(v)})
			}
		}
		slices.SortFunc(releases, func(a, b release) int { return cmp.Or(a.version.Compare(b.version), cmp.Compare(a.tag, b.tag)) })
		return releases
	})
	return l
}

var (
	prerelease = regexp.MustCompile(`^(alpha|beta|rc|pre|dev)[-.]?\d*$`)
	digits     = regexp.MustCompile(`\d+`)
)

// flavour is what sets a line of tags apart, such as -alpine. Prereleases
// belong to the plain line.
func flavour(v *semver.Version) string {
	if prerelease.MatchString(v.Prerelease()) {
		return ""
	}
	return digits.ReplaceAllString(v.Prerelease(), "")
}

// SameLine reports whether two tags are versions of one flavour, as 1.4-alpine
// and 2.0-alpine are.
func SameLine(a, b string) bool {
	first, errA := semver.NewVersion(a)
	second, errB := semver.NewVersion(b)
	return errA == nil && errB == nil && flavour(first) == flavour(second)
}

// neighbours returns up to n versions in tag's line on each side of it: the newer
// ones from the next up, and the older ones from the last down. Where there are more
// newer ones, the last is the newest. If tag is no version, all are older.
func (l *listing) neighbours(tag string, n int) (newer, older []string) {
	releases := l.releases()
	at := len(releases)
	inLine := func(r release) bool { return r.version.Prerelease() == "" && strings.Contains(r.tag, ".") }
	if own, err := semver.NewVersion(tag); err == nil {
		at, _ = slices.BinarySearchFunc(releases, own, func(r release, v *semver.Version) int { return r.version.Compare(v) })
		ownFlavour, numbers := flavour(own), Specificity(tag)
		inLine = func(r release) bool {
			asStable := own.Prerelease() != "" || r.version.Prerelease() == ""
			// Beside 1.2.0, the tag 1.2 is no release: it moves.
			asExact := Specificity(r.tag) >= numbers && strings.Contains(r.tag, ".") == strings.Contains(tag, ".")
			return r.tag != tag && r.flavour == ownFlavour && asStable && asExact
		}
	}
	for _, r := range releases[at:] {
		if inLine(r) {
			newer = append(first(newer, n-1), r.tag)
		}
	}
	for i := at - 1; i >= 0 && len(older) < n; i-- {
		if inLine(releases[i]) {
			older = append(older, releases[i].tag)
		}
	}
	return newer, older
}

func first(tags []string, n int) []string { return tags[:min(n, len(tags))] }
