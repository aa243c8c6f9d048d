package check

import (
	"context"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Stage is how far a stuck container got. An image that has been pulled is past
// the faults of a name or a registry.
type Stage int

// The stages, which combine with |.
const (
	Waiting  Stage = 1 << iota // the kubelet has not said that anything is wrong
	Pulling                    // the pull fails
	Starting                   // it was pulled, and does not start or keep running
	Blocked                    // it was pulled, and the kubelet names a cause outside the image
)

// Deployed is an image of containers that are stuck at the same stage.
type Deployed struct {
	Stage Stage
	// Anonymous says that the pull fails in a pod without pull secrets.
	Anonymous bool
	// References has one element for each container, and Platforms holds those
	// that its node may have.
	References []discover.Reference
	Platforms  [][]report.Platform

	// [Run.Examine] sets the rest.

	// Image is nil if the registry was not asked, as when Injected says that the
	// name is Istio's marker.
	Image    *inspect.Image
	Injected bool
	Summary  report.Image
	Skipped  []report.Skip
	Causes   []Cause
}

// Cause is a finding that can account for a stage, and the indexes of the
// references that it is about.
type Cause struct {
	report.Finding
	About []int
}

// Examine applies the checks that can explain each image's stage. It returns notes for the report.
func (r *Run) Examine(ctx context.Context, images []*Deployed) (notes []string, err error) {
	r.diagnosing = true
	if err := r.prepare(); err != nil {
		return nil, err
	}
	subjects := make([]*subject, len(images))
	for i, d := range images {
		s := r.newSubject(d.References)
		if !d.Anonymous || s.visibility != report.Public {
			s.visibility = report.Any
		}
		for j, u := range s.uses {
			u.held = d.Platforms[j]
		}
		s.required = platform.Set(slices.Concat(d.Platforms...))
		subjects[i] = s
	}
	if err := r.gather(ctx, subjects); err != nil {
		return nil, err
	}
	notes = r.gatherRemedies(ctx, subjects)
	for i, d := range images {
		d.fill(subjects[i])
	}
	return notes, nil
}

func (d *Deployed) fill(s *subject) {
	d.Image, d.Injected, d.Summary = s.image, s.injected(), s.summary()
	index := map[*use]int{}
	for i, u := range s.uses {
		index[u] = i
	}
	for _, f := range s.check() {
		switch {
		case f.skip != nil:
			d.Skipped = append(d.Skipped, *f.skip)
		case definitionOf(f.Check).explains&d.Stage != 0:
			cause := Cause{Finding: f.Finding}
			for _, u := range f.uses {
				cause.About = append(cause.About, index[u])
			}
			d.Causes = append(d.Causes, cause)
		}
	}
}
