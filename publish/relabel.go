package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/report"
)

// blames reports whether a finding of one of checks is about the entries listed as p.
func (r *repair) blames(p report.Platform, checks ...report.Check) bool {
	return slices.ContainsFunc(r.findings, func(f report.Finding) bool { return f.Platform == p && slices.Contains(checks, f.Check) })
}

func labelOf(e oci.Entry) builds.Label {
	return builds.Label{Claim: e.Claim(), Digest: e.Digest.String(), Lost: e.Lost()}
}

// mislabelled reports whether the label of e is wrong, or is not its config's and
// a finding faults it for that.
func (r *repair) mislabelled(e oci.Entry) bool {
	if edit.Wrong(e) {
		return true
	}
	return labelOf(e).Differs() && r.blames(e.Listed(), report.PlatformMismatch, report.PlatformDuplicate)
}

// relabel corrects the entries whose configs are right. It returns old itself if
// there are none.
func (r *repair) relabel(ctx context.Context, old *oci.Image) (im *oci.Image, notes []string, err error) {
	if old.Lone() {
		return old, nil, nil
	}
	var suspects []int
	labels := make([]builds.Label, len(old.Entries))
	for i, e := range old.Entries {
		labels[i] = labelOf(e)
		hidden := slices.ContainsFunc(r.wanted(), func(p report.Platform) bool { return platform.Serves(e.Actual(), p) && !serves(old, p) })
		blamed := r.blames(e.Listed(), report.PlatformMismatch, report.PlatformInvalid, report.PlatformDuplicate)
		hidesPlatform := hidden && labels[i].Differs()
		matters := hidden || blamed
		wrongAndMatters := matters && r.mislabelled(e)
		suspect := hidesPlatform || wrongAndMatters
		if !suspect || !e.Whole() {
			continue
		}
		// A config can be the one that is wrong, and the image then works as it is.
		if e.Platform != nil && platform.Valid(e.Actual()) && !platform.SameCPU(e.Target(), e.Actual()) {
			wrong, err := r.binaryContradictsConfig(ctx, e)
			if err != nil {
				return nil, nil, err
			}
			if wrong {
				r.working = append(r.working, e.Digest)
				r.doubts[e.Target()] = fmt.Sprintf("the config is wrong: its program is not built for %s", e.Actual())
				continue
			}
		}
		suspects = append(suspects, i)
	}
	correct, doubts := builds.Relabel(labels, r.image.Required, suspects)
	maps.Copy(r.doubts, doubts)
	if len(correct) == 0 {
		return old, nil, nil
	}
	entries := slices.Clone(old.Entries)
	for _, i := range correct {
		entries[i] = edit.Corrected(entries[i])
		notes = append(notes, fmt.Sprintf("%s is now listed as %s, which its config states", short(entries[i]), edit.Slot(entries[i])))
	}
	return edit.WithEntries(old, entries), notes, nil
}

// settleDuplicates leaves out the images that compete with the one that the labels
// show to be of this release. It returns base itself if there are none.
func (r *repair) settleDuplicates(dest imageref.Ref, base *oci.Image) (im *oci.Image, notes []string) {
	var others []builds.Provenance
	for _, e := range base.Entries {
		if !edit.IsData(e) && len(edit.Rivals(base.Entries, e)) == 1 {
			others = append(others, provenance(e))
		}
	}
	entries := slices.DeleteFunc(slices.Clone(base.Entries), func(e oci.Entry) bool {
		rivals := edit.Rivals(base.Entries, e)
		if len(rivals) < 2 || !r.blames(e.Listed(), report.PlatformDuplicate) {
			return false
		}
		var duplicates []builds.Provenance
		for _, rival := range rivals {
			duplicates = append(duplicates, provenance(rival))
		}
		i := builds.RightDuplicate(dest.Tag, duplicates, others)
		if i < 0 || rivals[i].Digest == e.Digest || !rivals[i].Whole() || edit.Wrong(rivals[i]) {
			return false
		}
		notes = append(notes, fmt.Sprintf("%s is left out: by their labels, %s is this release's %s image", short(e), short(rivals[i]), edit.Slot(e)))
		return true
	})
	if len(notes) == 0 {
		return base, nil
	}
	return edit.WithEntries(base, entries), notes
}

func provenance(e oci.Entry) builds.Provenance {
	if e.Config == nil {
		return builds.Provenance{}
	}
	return builds.Provenance{Labels: e.Config.Process.Labels, Created: e.Config.Created.Time}
}

func short(e oci.Entry) string { return imageref.ShortDigest(e.Digest.String()) }
