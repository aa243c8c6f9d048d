package publish

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

// errNoBuild says that an absent tag cannot be made from what is published.
var errNoBuild = refusal.New("the builds of this release are not all published")

// repair works out what one tag should hold, from its findings.
type repair struct {
	*Publisher
	FixOptions
	finder   *builds.Finder
	deep     bool
	image    report.Image
	ref      imageref.Ref
	findings []report.Finding
	// aside holds the findings that no write can mend.
	aside []Unrepaired

	// planned is the change, unless err says why there is none, and drafted is
	// what it was made from.
	planned Change
	drafted draft
	err     error
	// withheld says why the repair of the same digest elsewhere is not taken.
	withheld string

	// The rest is the outcome of the latest draft. failed has the platforms for
	// which no build was found, with the reasons for passing some over, and
	// doubts says why an entry was not corrected, by the platform that it claims.
	changed bool
	failed  map[report.Platform][]string
	doubts  map[report.Platform]string
	// working lists the mislabelled images that may run where they are listed.
	working []digest.Digest
}

func (r *repair) has(checks ...report.Check) bool {
	return slices.ContainsFunc(r.findings, func(f report.Finding) bool { return slices.Contains(checks, f.Check) })
}

// wanted returns the required platforms that the findings bear on.
func (r *repair) wanted() []report.Platform {
	return slices.DeleteFunc(slices.Clone(r.image.Required), func(p report.Platform) bool {
		return !slices.ContainsFunc(r.findings, func(f report.Finding) bool {
			if f.Check == report.UnportableFormat || f.Check == report.PlatformDuplicate {
				return false
			}
			return f.Platform == "" || platform.SameCPU(f.Platform, p)
		})
	})
}

// serves reports whether a node of platform p would get a sound image from im.
func serves(im *oci.Image, p report.Platform) bool {
	return slices.ContainsFunc(im.Entries, func(e oci.Entry) bool {
		if edit.IsData(e) || !e.Whole() {
			return false
		}
		rightlyListed := im.Lone() || !edit.Wrong(e)
		return rightlyListed && platform.Serves(e.Target(), p)
	})
}

// unfit returns the platform of the entry that nodes of platform p would pull
// from old, if the report proves that it cannot start there, or else "".
func (r *repair) unfit(old *oci.Image, p report.Platform) report.Platform {
	proved := slices.ContainsFunc(r.findings, func(f report.Finding) bool { return unstartable(f) && f.Platform == p })
	if old == nil || old.Root.Digest.String() != r.image.Digest || !proved || old.Select(p) == nil {
		return ""
	}
	return old.Select(p).Target()
}

// draft is the repair's recipe.
func (r *repair) draft(ctx context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
	r.changed, r.failed, r.doubts = true, map[report.Platform][]string{}, map[report.Platform]string{}
	if old == nil {
		return r.create(ctx, dest)
	}
	base, notes, err := r.relabel(ctx, old)
	if err != nil {
		return draft{}, err
	}
	base, dropped := r.settleDuplicates(dest, base)
	notes = append(notes, dropped...)
	var want []report.Platform
	for _, p := range r.wanted() {
		// A node takes the highest variant that it can run, even if that one is lost.
		lost := slices.ContainsFunc(base.Entries, func(e oci.Entry) bool { return !e.Whole() && e.Target() == p })
		if lost || !serves(base, p) || r.unfit(old, p) != "" {
			want = append(want, p)
		}
	}
	builds, err := r.builds(ctx, dest, old, want)
	if err != nil {
		return draft{}, err
	}
	needsFlattening := func() bool { return len(old.Inner) > 0 && r.has(report.UnportableFormat) }
	if len(builds) == 0 && base == old && !needsFlattening() {
		r.changed = false
		return draft{image: old}, nil
	}
	// The new index cannot list a lost child, required or not, so each is looked for.
	var lost []report.Platform
	for _, e := range base.Entries {
		if p := e.Target(); e.Lost() && !edit.IsData(e) && p != "" && !slices.Contains(want, p) && !serves(base, p) {
			lost = append(lost, p)
		}
	}
	if len(lost) > 0 {
		if builds, err = r.builds(ctx, dest, old, append(want, lost...)); err != nil {
			return draft{}, err
		}
	}
	d, err := merge(dest, r.makeWay(base, builds), builds)
	d.notes = append(notes, d.notes...)
	return d, err
}

// create drafts an absent tag: as an alias of its twin with or without the v, or
// else from per-platform builds. Half a release is not published.
func (r *repair) create(ctx context.Context, dest imageref.Ref) (draft, error) {
	required := r.image.Required
	if twin, ok := builds.Alias(dest); ok {
		im, err := r.load(ctx, twin)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return draft{}, err
		}
		if err == nil {
			if ok, err := r.standsIn(ctx, twin, im); ok || err != nil {
				return draft{image: im, held: twin}, err
			}
		}
	}
	builds, err := r.builds(ctx, dest, nil, required)
	if err != nil {
		return draft{}, err
	}
	if len(builds) == 0 || len(r.failed) > 0 {
		return draft{}, errNoBuild
	}
	// Builds that are all of one index bring its digest, and so its signatures.
	source := builds[0]
	if !source.Lone() && !slices.ContainsFunc(builds, func(b *oci.Image) bool { return b.Root.Digest != source.Root.Digest }) {
		held := source.Entries[0].From.WithDigest(source.Root.Digest.String())
		im, err := r.load(ctx, held)
		if err != nil {
			return draft{}, err
		}
		if ok, err := r.standsIn(ctx, held, im); ok || err != nil {
			return draft{image: im, held: held}, err
		}
	}
	return merge(dest, nil, builds)
}

// standsIn reports whether im, which is at ref, would need no repair in the tag's place.
func (r *repair) standsIn(ctx context.Context, ref imageref.Ref, im *oci.Image) (bool, error) {
	if !im.Whole() {
		return false, nil
	}
	why, err := r.vet(ctx, ref.WithDigest(im.Root.Digest.String()), r.image.Required, func(f report.Finding) bool { return repairable(f) || inImage(f) })
	return why == "", err
}

// builds returns this release's image for each of want that has one, with its
// attestations and nothing else of its source.
func (r *repair) builds(ctx context.Context, dest imageref.Ref, old *oci.Image, want []report.Platform) ([]*oci.Image, error) {
	image := &inspect.Image{Name: dest.String(), Visibility: r.image.Visibility, Err: fs.ErrNotExist}
	if old != nil {
		image.Digest, image.Err = old.Root.Digest.String(), nil
	} else {
		// A report gives no visibility for an absent tag, but its repository has one.
		image.Visibility = r.client.Image(ctx, image.Name, func(report.Platform) bool { return false }).Visibility
	}
	need := builds.Need{Image: image, Platforms: want}
	for _, p := range want {
		if r.unfit(old, p) != "" {
			need.Unstartable = append(need.Unstartable, p)
		}
	}
	var found []*oci.Image
	need.Vet = func(c builds.Candidate, p report.Platform) (string, error) {
		tag, err := imageref.Parse(c.Image.Name)
		if err != nil {
			return "", err
		}
		im, err := r.load(ctx, tag.WithDigest(c.Image.Digest))
		if err != nil {
			return "", err
		}
		im.Root = new(*im.Root)
		im.Root.Annotations = nil // they describe another tag
		from := tag
		if len(c.Image.Platforms()) > 1 {
			from.Digest = c.Entry.Digest // the tag alone would mean its other platforms too
		}
		for i := range im.Entries {
			im.Entries[i].From = from
		}
		im.Entries = slices.DeleteFunc(im.Entries, func(e oci.Entry) bool {
			isChosen := e.Digest.String() == c.Entry.Digest && e.Target() == c.Entry.Target()
			attestsChosen := e.Subject.String() == c.Entry.Digest
			return !isChosen && !attestsChosen
		})
		if !slices.ContainsFunc(im.Entries, func(e oci.Entry) bool { return !edit.IsData(e) && e.Whole() }) {
			return "has lost a layer", nil
		}
		why, err := r.vet(ctx, tag.WithDigest(c.Image.Digest), []report.Platform{p}, inImage)
		if why == "" && err == nil {
			found = append(found, im)
		}
		return why, err
	}
	picks := r.finder.Pick(ctx, need)
	for _, p := range want {
		if pick := picks[p]; pick.Build == nil {
			if pick.Err != nil {
				return nil, fmt.Errorf("the search for a %s build failed: %w", p, pick.Err)
			}
			r.failed[p] = pick.Rejected
		}
	}
	return found, nil
}

// makeWay removes the faulted entries that one of builds stands in for. They are
// not that platform's working image, so this needs no force.
func (r *repair) makeWay(base *oci.Image, builds []*oci.Image) *oci.Image {
	entries := slices.DeleteFunc(slices.Clone(base.Entries), func(e oci.Entry) bool {
		listed := base.Listed(e)
		if base.Lone() || slices.Contains(r.working, e.Digest) {
			return false
		}
		blamed := r.blames(listed, report.PlatformMismatch, report.PlatformInvalid)
		wrong := edit.Wrong(e) || platform.Impossible(listed)
		if !blamed || !wrong {
			return false
		}
		return slices.ContainsFunc(builds, func(build *oci.Image) bool {
			return slices.ContainsFunc(build.Entries, func(b oci.Entry) bool {
				if edit.IsData(b) {
					return false
				}
				meant := platform.Impossible(listed) && platform.SameCPU(b.Target(), listed)
				return meant || platform.Serves(b.Target(), listed)
			})
		})
	})
	if len(entries) == len(base.Entries) {
		return base
	}
	return edit.WithEntries(base, entries)
}

// mends reports whether f no longer holds once w is done.
func (r *repair) mends(f report.Finding, w *work) bool {
	switch f.Check {
	case report.NotFound:
		return true
	case report.UnportableFormat:
		return f.Platform == "" && len(w.image.Inner) == 0 && !slices.ContainsFunc(w.image.Entries, oci.Entry.Schema1)
	case report.PlatformMissing:
		return serves(w.image, f.Platform)
	case report.PlatformDuplicate:
		return !slices.ContainsFunc(w.image.Entries, func(e oci.Entry) bool { return e.Listed() == f.Platform && len(edit.Rivals(w.image.Entries, e)) > 1 })
	case report.BinaryMismatch, report.CannotStart:
		now := w.image.Select(f.Platform)
		return r.unfit(w.old, f.Platform) != "" && now != nil && now.Digest != w.old.Select(f.Platform).Digest
	}
	faulty := slices.ContainsFunc(w.image.Entries, func(e oci.Entry) bool {
		listed := w.image.Listed(e)
		if edit.IsData(e) || listed != f.Platform {
			return false
		}
		if !e.Whole() || listed == "" || platform.Impossible(listed) {
			return true
		}
		return !w.image.Lone() && r.mislabelled(e)
	})
	return !faulty && !slices.ContainsFunc(r.wanted(), func(p report.Platform) bool { return platform.SameCPU(p, f.Platform) && !serves(w.image, p) })
}
