package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// inBaseline is the reason of a finding that the baseline excuses. Reports that
// users keep hold it, so it cannot be reworded.
const inBaseline = "in the baseline"

// baseline is an earlier report, as the checks consult it. The zero value is none.
type baseline struct {
	findings map[fault][]report.Finding
	// images holds those that were read, by repository.
	images map[string][]report.Image
}

// fault is what two findings share if they are the same.
type fault struct {
	check    report.Check
	image    string
	platform report.Platform
	// These are set for a finding that is about an object, and no image.
	kind, namespace, name string
}

func faultsOf(f report.Finding) []fault {
	if f.Image != "" || len(f.Origins) == 0 {
		return []fault{{check: f.Check, image: f.Image, platform: f.Platform}}
	}
	faults := make([]fault, len(f.Origins))
	for i, o := range f.Origins {
		faults[i] = fault{f.Check, "", f.Platform, o.Kind, o.Namespace, o.Name}
	}
	return faults
}

func newBaseline(r *report.Report) baseline {
	if r == nil {
		return baseline{}
	}
	b := baseline{findings: map[fault][]report.Finding{}, images: readByRepository(r.Images)}
	for _, f := range r.Findings {
		for _, key := range faultsOf(f) {
			b.findings[key] = append(b.findings[key], f)
		}
	}
	return b
}

func readByRepository(images []report.Image) map[string][]report.Image {
	read := map[string][]report.Image{}
	for _, image := range images {
		if ref, err := imageref.ParseAny(image.Image); err == nil && image.Digest != "" {
			read[ref.Repository()] = append(read[ref.Repository()], image)
		}
	}
	return read
}

// excusable reports whether a baseline can excuse a check. What was not checked
// it cannot, nor what is a change since the baseline.
func excusable(c report.Check) bool { return !c.Unchecked() && definitionOf(c).compare == nil }

// excuses reports whether f is an old fault. lapsed says that its waiver has run out.
func (b baseline) excuses(f report.Finding, lapsed bool) bool {
	knew := func(old report.Finding) bool {
		// A baseline must not prolong a waiver that has an end, or --unreleased.
		temporary := lapsed || f.Check == report.NotFound || f.Check == report.NotPublic
		if temporary && old.Severity == report.Ignored && old.Reason != inBaseline {
			return false
		}
		// An image that nothing pulled then, and something does now, is a new fault.
		return isCertain(old) || !isCertain(f)
	}
	isNew := func(key fault) bool { return !slices.ContainsFunc(b.findings[key], knew) }
	return b.findings != nil && excusable(f.Check) && !slices.ContainsFunc(faultsOf(f), isNew)
}

func isCertain(f report.Finding) bool {
	return len(f.Origins) == 0 || slices.ContainsFunc(f.Origins, func(o report.Origin) bool { return !o.Via.Weak() })
}

// change is an image of this run, and the baseline's image that it is, or has replaced.
type change struct {
	subject *subject
	was     report.Image
}

// changes pairs each image that was read with the baseline's of the same name.
// A new name is paired with those of its repository that are gone, of its own
// line of tags if there are any.
func (b baseline) changes(subjects []*subject) []change {
	named := map[string]bool{}
	for _, s := range subjects {
		named[s.name] = true
	}
	var changes []change
	for _, s := range subjects {
		if !s.readable() {
			continue
		}
		earlier := b.images[s.ref.Repository()]
		for _, pairs := range []func(report.Image) bool{
			func(was report.Image) bool { return was.Image == s.name },
			func(was report.Image) bool { return !named[was.Image] && builds.SameLine(tagOf(was), s.ref.Tag) },
			func(was report.Image) bool { return !named[was.Image] && len(earlier) == 1 },
		} {
			before := len(changes)
			for _, was := range earlier {
				if pairs(was) {
					changes = append(changes, change{s, was})
				}
			}
			if len(changes) > before {
				break
			}
		}
	}
	return changes
}

func tagOf(image report.Image) string {
	ref, _ := imageref.ParseAny(image.Image)
	return ref.Tag
}

// formatNotes says where an image is stored in another way than its predecessor,
// which older runtimes and mirrors may not take.
func formatNotes(changes []change) []string {
	var notes []string
	for _, c := range changes {
		now := c.subject.summary()
		if c.was.MediaType != "" && c.was.MediaType != now.MediaType {
			notes = append(notes, fmt.Sprintf("%s is of type %s, where the baseline has %s. Older runtimes and mirrors may not take it.", now.Image, now.MediaType, c.was.MediaType))
		}
		if c.was.Compression != nil && now.Compression != nil && !slices.Equal(c.was.Compression, now.Compression) {
			notes = append(notes, fmt.Sprintf("%s has the compression %s, where the baseline has %s. Older runtimes and mirrors may not take it.",
				now.Image, phrase.List(now.Compression), phrase.List(c.was.Compression)))
		}
	}
	return notes
}

// mendedNotes counts the baseline's errors that an image no longer has. Until the
// baseline is renewed, they could come back unseen.
func (b baseline) mendedNotes(subjects []*subject, findings []report.Finding) []string {
	present, sound := map[fault]bool{}, map[string]bool{}
	for _, f := range findings {
		present[faultsOf(f)[0]] = true
	}
	for _, s := range subjects {
		sound[s.name] = s.readable()
	}
	var mended []string
	for key, old := range b.findings {
		failed := old[0].Severity == report.Error || old[0].Reason == inBaseline
		if failed && excusable(key.check) && !needsLayers(key.check) && sound[key.image] && !present[key] {
			mended = append(mended, key.image)
		}
	}
	if mended == nil {
		return nil
	}
	slices.Sort(mended)
	return []string{"The baseline still excuses faults that are gone. Renew it, so that they cannot return: " + phrase.Some(slices.Compact(mended), 4) + "."}
}
