package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// hintTime bounds the search for a remedy, which never changes the verdict.
const hintTime = time.Minute

// hints are the facts that remedies draw on. They are gathered only for an
// image that is at fault, and any of them may be missing.
type hints struct {
	// builds names this release's image for each platform that needs one, and
	// rejected says why other images of a fitting name will not do.
	builds   map[report.Platform]string
	rejected map[report.Platform][]string
	// release is the nearest one that has every required platform.
	release *inspect.Image
	// parent is the index that lists a pinned manifest.
	parent *inspect.Image
	// alias is the existing tag that differs from an absent one by a v.
	alias        string
	aliasWhole   bool
	near         []string
	noRepository bool
}

func (r *run) advise(ctx context.Context, s *subject) {
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	// A search costs pulls, so none is made for what nobody has to act on.
	counts := func(check report.Check) bool {
		severity, _, _ := r.severity(check, s.name)
		return (severity == report.Error || severity == report.Warning) && slices.ContainsFunc(s.uses, func(u *use) bool { return !u.weak() })
	}
	if s.absent() && s.ref.Digest == "" && counts(report.NotFound) {
		r.adviseAbsent(ctx, s)
	}
	if !s.readable() {
		return
	}
	var lacking []report.Platform
	if counts(report.PlatformMissing) {
		lacking = s.lacking()
	}
	if s.ref.Digest != "" {
		if moved := s.image.TagDigest != "" && s.image.TagDigest != s.ref.Digest; !s.image.Index && (moved || len(lacking) > 0) {
			s.hints.parent = r.siblings.Parent(ctx, s.ref, len(lacking) > 0)
		}
		if len(lacking) > 0 && s.hints.parent == nil && s.ref.Tag != "" {
			s.hints.release = r.siblings.Whole(ctx, s.ref.WithTag(s.ref.Tag), s.required)
		}
	} else {
		needed := slices.Clone(lacking)
		for _, e := range s.entries() {
			if e.Platform != "" && (gone(e) && counts(report.ManifestMissing) || e.Mislabelled() && counts(report.PlatformMismatch)) {
				needed = append(needed, e.Platform)
			}
		}
		if counts(report.BlobMissing) {
			needed = append(needed, s.damaged()...)
		}
		needed = append(needed, s.unstartable()...)
		for _, p := range s.required {
			if counts(report.PlatformInvalid) && s.image.Select(p) == nil && !slices.Contains(s.lacking(), p) {
				needed = append(needed, p)
			}
		}
		r.findBuilds(ctx, s, platform.Set(needed))
	}
	if len(lacking) > 0 && s.hints.parent == nil && s.hints.release == nil {
		s.hints.release = r.siblings.Release(ctx, s.ref, s.required)
	}
}

func (r *run) adviseAbsent(ctx context.Context, s *subject) {
	required := s.required
	if s.data() {
		required = nil
	}
	if alias, ok := builds.Alias(s.ref); ok && r.siblings.Whole(ctx, alias, nil) != nil {
		s.hints.alias = alias.Tag
		s.hints.aliasWhole = r.siblings.Whole(ctx, alias, required) != nil || r.Client.Image(ctx, alias.String(), nil).Labels()[bundleLabel] != ""
		if !s.hints.aliasWhole {
			r.findBuilds(ctx, s, required)
		}
		return
	}
	_, err := r.siblings.Tags(ctx, s.ref)
	s.hints.noRepository = errors.Is(err, fs.ErrNotExist)
	if err == nil {
		s.hints.near = r.siblings.Near(ctx, s.ref)
	}
	r.findBuilds(ctx, s, required)
}

func (r *run) findBuilds(ctx context.Context, s *subject, platforms []report.Platform) {
	s.hints.builds, s.hints.rejected = map[report.Platform]string{}, map[report.Platform][]string{}
	need := builds.Need{Image: s.image, Platforms: platforms, Unstartable: s.unstartable(), Damaged: s.damaged()}
	for p, choice := range r.siblings.Pick(ctx, need) {
		s.hints.rejected[p] = choice.Rejected
		if choice.Build != nil {
			s.hints.builds[p] = choice.Build.Image.Name
		}
	}
}

// damaged returns the platforms whose entry has lost a layer.
func (s *subject) damaged() (platforms []report.Platform) {
	for _, o := range s.opened {
		if len(o.contents.Missing) > 0 {
			platforms = append(platforms, o.entry.Target())
		}
	}
	return platforms
}

// unstartable returns the platforms whose entry is proved not to start.
func (s *subject) unstartable() (platforms []report.Platform) {
	for _, f := range s.apply([]check{binaryMismatch, cannotStart}) {
		if f.Severity == report.Error {
			platforms = append(platforms, f.Platform)
		}
	}
	return platforms
}

// asked returns the reference that the registry was asked for, which is the one
// that a repair must name.
func (s *subject) asked() imageref.Ref {
	if ref, err := imageref.Parse(s.image.Rewritten); err == nil {
		return ref
	}
	return s.ref
}

func (s *subject) fixCommand() string {
	flags := ""
	if len(s.required) > 0 && (s.basis() != report.ByDefault || !slices.Equal(s.required, platform.Default())) {
		flags += " --platforms " + strings.ReplaceAll(platform.Join(s.required), " ", "")
	}
	if !s.mustBe(report.Public) {
		flags += " --visibility any"
	}
	if s.run.Deep {
		flags += " --deep"
	}
	return fmt.Sprintf("  archcheck fix --apply%s %s", flags, s.asked())
}

// withFlags adds the run's flags to each archcheck command in a remedy.
func (r *run) withFlags(remedy string) string {
	lines := strings.Split(remedy, "\n")
	for i, line := range lines {
		if strings.HasPrefix(line, "  archcheck ") {
			lines[i] = strings.Join(append([]string{line}, r.Flags...), " ")
		}
	}
	return strings.Join(lines, "\n")
}

// otherBuild is the further remedy for an image that cannot start on p, if the
// release has another build. That one is left for fix to open.
func (s *subject) otherBuild(p report.Platform) string {
	if s.hints.builds[p] == "" {
		return ""
	}
	return fmt.Sprintf("\nOr put this release's other build, %s, in its place, if that one can start:\n%s --force", s.shortName(s.hints.builds[p]), s.fixCommand())
}

// correctable reports whether fix would list e under the platform of its config.
func (s *subject) correctable(e *inspect.Entry) bool {
	actual := e.Config.Platform
	return s.image.Index && s.ref.Digest == "" && platform.Valid(actual) && !platform.Hides(e.Platform, actual) &&
		!slices.ContainsFunc(s.image.Entries, func(other inspect.Entry) bool {
			return other.Platform == actual && other.OSVersion == e.Config.OSVersion && !other.Mislabelled() && !gone(&other) &&
				(other.Digest != e.Digest || s.wants(e.Platform))
		})
}

// replaceRemedy is the remedy for a platform whose entry is of no use. rebuild
// says how to get a sound image, as a sentence without its full stop.
func (s *subject) replaceRemedy(p report.Platform, rebuild string) string {
	switch {
	case s.hints.builds[p] != "":
		return fmt.Sprintf("This release's %s build is published as %s. Put it in the entry's place:\n%s", p, s.shortName(s.hints.builds[p]), s.fixCommand())
	case s.ref.Digest != "":
		return rebuild + ", and pin the index that lists it."
	case !s.image.Index:
		return rebuild + "."
	}
	return fmt.Sprintf("%s, and put it in the entry's place:\n  archcheck assemble --force --tag %s BUILD", rebuild, s.asked())
}

// shortName leaves out the repository where it is the subject's own.
func (s *subject) shortName(name string) string {
	return strings.TrimPrefix(name, s.ref.Repository()+":")
}

func (s *subject) buildNames(platforms []report.Platform) string {
	var names []string
	for _, p := range platforms {
		if name := s.shortName(s.hints.builds[p]); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " and ")
}

// pinned returns the subject's name with another digest.
func (s *subject) pinned(digest string) string {
	ref := s.ref
	ref.Digest = digest
	return ref.String()
}

// setting names the value that holds the image's version, as a parenthesis, if
// there is just one.
func (s *subject) setting() string {
	var found []report.Setting
	for _, u := range s.uses {
		for _, by := range u.Origin.SetBy {
			key := strings.ToLower(by.Key)
			isVersion := strings.HasSuffix(key, "tag") || strings.HasSuffix(key, "version")
			if s.ref.Digest != "" {
				isVersion = strings.HasSuffix(key, "digest") || strings.HasSuffix(key, "sha")
			}
			if (isVersion || len(u.Origin.SetBy) == 1 && strings.HasSuffix(key, "image")) && !slices.Contains(found, by) {
				found = append(found, by)
			}
		}
	}
	if len(found) != 1 {
		return ""
	}
	return fmt.Sprintf(" (change %s at %s)", found[0].Key, place(found[0].File, found[0].Line))
}
