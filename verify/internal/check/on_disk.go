package check

import (
	"slices"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// onDisk reports whether the image is read from a layout or an archive, as a
// target or through a rewrite.
func (s *subject) onDisk() bool { return s.ref.OnDisk() || (s.image != nil && s.asked().OnDisk()) }

// place names where the image is held, for a sentence.
func (s *subject) place() string {
	if s.onDisk() {
		return s.asked().Path
	}
	return "the registry"
}

// withDiskRemedies replaces the remedies that would write to the image, if it is
// on disk: there it is mended by the build that made it.
func (s *subject) withDiskRemedies(findings []finding) []finding {
	if !s.onDisk() {
		return findings
	}
	for i := range findings {
		f := &findings[i]
		switch f.Check {
		case report.NotFound:
			f.Title = "not on disk"
			f.Steps = remedy.Say("Build it under this name or digest, or rewrite its repository to the layout or archive that holds it.")
		case report.PlatformMissing:
			f.Steps = remedy.Say("Build it for %s into one layout or archive, or narrow the required platforms. "+
				"To copy every platform of an image, skopeo needs --all.", platform.Join(s.required))
		case report.ManifestMissing, report.BlobMissing:
			f.Steps = remedy.Say("Export the image again, whole. With the containerd store, docker save leaves out the platforms that were never pulled.")
		case report.PlatformMismatch, report.PlatformInvalid, report.PlatformDuplicate:
			f.Steps = remedy.Say("Correct the build, so that it lists each platform once and as its config states it, and export the image again.")
		case report.UnportableFormat:
			if slices.ContainsFunc(f.Steps, func(step report.Step) bool { return remedy.Runs(step, "archcheck") }) {
				f.Steps = remedy.Say("Export the image again, as one OCI index that lists each platform's manifest.")
			}
		}
	}
	return findings
}
