package publish

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/index"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/store"
	"github.com/archcheck/archcheck/report"
)

// errNoBuild says that an absent tag cannot be made from what is published.
var errNoBuild = store.Refuse("the builds of this release are not all published")

// repair works out what one tag should hold, from its findings.
type repair struct {
	*Publisher
	FixOptions
	finder   *builds.Finder
	deep     bool
	image    report.Image
	findings []report.Finding

	// The rest is the outcome of the latest draft. failed has the platforms for
	// which no build was found, with the reasons for passing some over, and
	// doubts says why an entry was not corrected, by the platform that it claims.
	changed bool
	failed  map[report.Platform][]string
	doubts  map[report.Platform]string
	// working lists the mislabelled images that may run where they are listed.
	working []digest.Digest
}

func sameCPU(a, b report.Platform) bool {
	return platform.OS(a) == platform.OS(b) && platform.Arch(a) == platform.Arch(b)
}

func (r *repair) has(checks ...report.Check) bool {
	return slices.ContainsFunc(r.findings, func(f report.Finding) bool { return slices.Contains(checks, f.Check) })
}

// wanted returns the required platforms that the findings bear on.
func (r *repair) wanted() []report.Platform {
	return slices.DeleteFunc(slices.Clone(r.image.Required), func(p report.Platform) bool {
		return !slices.ContainsFunc(r.findings, func(f report.Finding) bool {
			return f.Check != report.UnportableFormat && (f.Platform == "" || sameCPU(f.Platform, p))
		})
	})
}

// serves reports whether a node of platform p would get a sound image from im.
func serves(im *index.Image, p report.Platform) bool {
	return slices.ContainsFunc(im.Entries, func(e index.Entry) bool {
		return !e.Data && e.Whole() && (im.Lone() || !e.Mislabelled()) && platform.Serves(e.Target(), p)
	})
}

// unfit returns the platform of the entry that nodes of platform p would pull
// from old, if the report proves that it cannot start there, or else "".
func (r *repair) unfit(old *index.Image, p report.Platform) (target report.Platform) {
	if old == nil || old.Root.Digest.String() != r.image.Digest ||
		!slices.ContainsFunc(r.findings, func(f report.Finding) bool { return unstartable(f) && f.Platform == p }) {
		return ""
	}
	for _, e := range old.Entries {
		if !e.Data && platform.Serves(e.Target(), p) && (target == "" || platform.Serves(target, e.Target())) {
			target = e.Target()
		}
	}
	return target
}

// draft is the repair's recipe.
func (r *repair) draft(ctx context.Context, dest imageref.Ref, old *index.Image) (draft, error) {
	r.changed, r.failed, r.doubts = true, map[report.Platform][]string{}, map[report.Platform]string{}
	if old == nil {
		return r.create(ctx, dest)
	}
	base, notes, err := r.relabel(ctx, old)
	if err != nil {
		return draft{}, err
	}
	var want []report.Platform
	for _, p := range r.wanted() {
		// A node takes the highest variant that it can run, even if that one is lost.
		lost := slices.ContainsFunc(base.Entries, func(e index.Entry) bool { return !e.Whole() && e.Target() == p })
		if lost || !serves(base, p) || r.unfit(old, p) != "" {
			want = append(want, p)
		}
	}
	builds, err := r.builds(ctx, dest, old, want)
	if err != nil {
		return draft{}, err
	}
	if len(builds) == 0 && base == old && (len(old.Inner) == 0 || !r.has(report.UnportableFormat)) {
		r.changed = false
		return draft{image: old}, nil
	}
	// The new index cannot list a lost child, required or not, so each is looked for.
	var lost []report.Platform
	for _, e := range base.Entries {
		if p := e.Target(); e.Lost && !e.Data && p != "" && !slices.Contains(want, p) && !serves(base, p) {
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
		im, err := r.store.Load(ctx, twin)
		if err != nil && !store.Absent(err) {
			return draft{}, err
		}
		if err == nil && im.Whole() {
			why, err := r.vet(ctx, twin.WithDigest(im.Root.Digest.String()), required, repairable)
			if why == "" || err != nil {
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
	return merge(dest, nil, builds)
}

// builds returns this release's image for each of want that has one, with its
// attestations and nothing else of its source.
func (r *repair) builds(ctx context.Context, dest imageref.Ref, old *index.Image, want []report.Platform) ([]*index.Image, error) {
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
	var found []*index.Image
	need.Vet = func(c builds.Candidate, p report.Platform) (string, error) {
		tag, err := imageref.Parse(c.Image.Name)
		if err != nil {
			return "", err
		}
		im, err := r.store.Load(ctx, tag.WithDigest(c.Image.Digest))
		if err != nil {
			return "", err
		}
		im.Annotations = nil // they describe another tag
		from := tag
		if len(c.Image.Platforms()) > 1 {
			from.Digest = c.Entry.Digest // the tag alone would mean its other platforms too
		}
		for i := range im.Entries {
			im.Entries[i].From = from
		}
		im.Entries = slices.DeleteFunc(im.Entries, func(e index.Entry) bool {
			return e.Subject.String() != c.Entry.Digest && (e.Digest.String() != c.Entry.Digest || e.Target() != c.Entry.Target())
		})
		if !slices.ContainsFunc(im.Entries, func(e index.Entry) bool { return !e.Data && e.Whole() }) {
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

// relabel corrects the entries whose configs are right. It returns old itself if
// there are none.
func (r *repair) relabel(ctx context.Context, old *index.Image) (im *index.Image, notes []string, err error) {
	if old.Lone() {
		return old, nil, nil
	}
	var suspects []int
	for i, e := range old.Entries {
		hidden := slices.ContainsFunc(r.wanted(), func(p report.Platform) bool { return platform.Serves(e.Actual(), p) && !serves(old, p) })
		if !e.Mislabelled() || !e.Whole() || !platform.Valid(e.Actual()) || !hidden && !r.blames(e.Listed(old)) {
			continue
		}
		if listed := e.Listed(old); platform.Hides(listed, e.Actual()) {
			r.doubts[listed] = fmt.Sprintf("listed as %s, which its config states, the image would be pulled by few runtimes", e.Actual())
			continue
		}
		// A config can be the one that is wrong, and the image then works as it is.
		if e.Platform != nil && !sameCPU(e.Target(), e.Actual()) {
			if wrong, err := r.belied(ctx, e); err != nil {
				return nil, nil, err
			} else if wrong {
				r.working = append(r.working, e.Digest)
				r.doubts[e.Target()] = fmt.Sprintf("the config is wrong: its program is not built for %s", e.Actual())
				continue
			}
		}
		suspects = append(suspects, i)
	}
	entries := slices.Clone(old.Entries)
	for _, i := range suspects {
		entries[i] = entries[i].Labelled()
	}
	// An entry whose true platform is taken stays as it is, which takes the
	// platform that it claims in turn.
	for again := true; again; {
		again = false
		suspects = slices.DeleteFunc(suspects, func(i int) bool {
			if !slices.ContainsFunc(entries, func(e index.Entry) bool {
				return !e.Data && !e.Lost && e.Slot() == entries[i].Slot() && e.Digest != entries[i].Digest
			}) && !r.onlyCopy(old, i) {
				return false
			}
			r.doubts[old.Entries[i].Listed(old)] = fmt.Sprintf("%s is for %s, which the index has already", entries[i].Digest, entries[i].Slot())
			entries[i], again = old.Entries[i], true
			return true
		})
	}
	if len(suspects) == 0 {
		return old, nil, nil
	}
	for _, i := range suspects {
		notes = append(notes, fmt.Sprintf("%s is now listed as %s, which its config states", imageref.ShortDigest(string(entries[i].Digest)), entries[i].Slot()))
	}
	return old.Edit(entries), notes, nil
}

// onlyCopy reports whether entry i claims a required platform for an image that
// the index also lists rightly. Correcting it would gain nothing.
func (r *repair) onlyCopy(old *index.Image, i int) bool {
	wrong := old.Entries[i]
	return slices.ContainsFunc(r.image.Required, func(p report.Platform) bool { return platform.Serves(wrong.Listed(old), p) }) &&
		slices.ContainsFunc(old.Entries, func(e index.Entry) bool { return e.Digest == wrong.Digest && !e.Mislabelled() })
}

// blames reports whether a finding faults the label of entries listed as p.
func (r *repair) blames(p report.Platform) bool {
	return slices.ContainsFunc(r.findings, func(f report.Finding) bool {
		return f.Platform == p && (f.Check == report.PlatformMismatch || f.Check == report.PlatformInvalid)
	})
}

// makeWay removes the faulted entries that one of builds stands in for. They are
// not that platform's working image, so this needs no force.
func (r *repair) makeWay(base *index.Image, builds []*index.Image) *index.Image {
	entries := slices.DeleteFunc(slices.Clone(base.Entries), func(e index.Entry) bool {
		listed := e.Listed(base)
		if base.Lone() || !r.blames(listed) || slices.Contains(r.working, e.Digest) || !e.Mislabelled() && !platform.Impossible(listed) {
			return false
		}
		return slices.ContainsFunc(builds, func(build *index.Image) bool {
			return slices.ContainsFunc(build.Entries, func(b index.Entry) bool {
				return !b.Data && (platform.Serves(b.Target(), listed) || platform.Impossible(listed) && sameCPU(b.Target(), listed))
			})
		})
	})
	if len(entries) == len(base.Entries) {
		return base
	}
	return base.Edit(entries)
}

// mends reports whether f no longer holds once w is done.
func (r *repair) mends(f report.Finding, w *work) bool {
	switch f.Check {
	case report.NotFound:
		return true
	case report.UnportableFormat:
		return f.Platform == "" && len(w.image.Inner) == 0 && !slices.ContainsFunc(w.image.Entries, index.Entry.Schema1)
	case report.PlatformMissing:
		return serves(w.image, f.Platform)
	case report.BinaryMismatch, report.CannotStart:
		_, failed := r.failed[f.Platform]
		return !failed && r.unfit(w.old, f.Platform) != ""
	}
	faulty := slices.ContainsFunc(w.image.Entries, func(e index.Entry) bool {
		listed := e.Listed(w.image)
		return !e.Data && listed == f.Platform && (!e.Whole() || listed == "" || platform.Impossible(listed) || !w.image.Lone() && e.Mislabelled())
	})
	return !faulty && !slices.ContainsFunc(r.wanted(), func(p report.Platform) bool { return sameCPU(p, f.Platform) && !serves(w.image, p) })
}
