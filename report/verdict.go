package report

import (
	"cmp"
	"slices"
)

// Fails reports whether the finding fails a run at the level failOn. What was
// not checked never does: it leaves the run [Incomplete].
func (f Finding) Fails(failOn Severity) bool {
	if f.Check.Unchecked() {
		return false
	}
	if f.Severity == Warning {
		return failOn == Warning
	}
	return f.Severity == Error
}

// LeavesIncomplete reports whether the finding keeps a run at the level failOn
// from passing, because something was not checked.
func (f Finding) LeavesIncomplete(failOn Severity) bool {
	// Only a policy makes unresolved a warning, and failOn takes that back.
	takenBack := f.Check == Unresolved && f.Severity == Warning && failOn == Warning
	return takenBack || (f.Check.Unchecked() && f.Severity == Error)
}

// Judge sets the Result from the findings. failOn is [Error] or [Warning].
func (r *Report) Judge(failOn Severity) {
	r.Result = Pass
	for _, f := range r.Findings {
		if f.Fails(failOn) {
			r.Result = Fail
			return
		}
		if f.LeavesIncomplete(failOn) {
			r.Result = Incomplete
		}
	}
}

// Sort puts the report in its repeatable order, joins the entries for one image,
// drops exact repeats, and makes empty lists marshal as [].
func (r *Report) Sort() {
	r.Images = joinImages(r.Images)
	for i := range r.Images {
		r.Images[i].Origins = sorted(r.Images[i].Origins, compareOrigins)
	}
	for i := range r.Findings {
		r.Findings[i].Origins = sorted(r.Findings[i].Origins, compareOrigins)
	}
	r.Findings = sorted(r.Findings, compareFindings)
	r.Skipped = sorted(r.Skipped, func(a, b Skip) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.What, b.What), cmp.Compare(a.Why, b.Why))
	})
	r.Excluded = sorted(r.Excluded, cmp.Compare)
	r.Notes = sorted(r.Notes, cmp.Compare)
}

func joinImages(images []Image) []Image {
	joined := []Image{}
	byName := func(a, b Image) int { return cmp.Compare(a.Image, b.Image) }
	for _, image := range slices.SortedStableFunc(slices.Values(images), byName) {
		if len(joined) == 0 || joined[len(joined)-1].Image != image.Image {
			joined = append(joined, image)
			continue
		}
		last := &joined[len(joined)-1]
		last.Origins = slices.Concat(last.Origins, image.Origins)
		if len(image.Required) > 0 {
			last.Required = sorted(slices.Concat(last.Required, image.Required), cmp.Compare)
		}
		if rank(image.RequiredBy, last.RequiredBy, ByDefault, ByLabels, ByPolicy, ByNodes, ByFlag, ByRule) > 0 {
			last.RequiredBy = image.RequiredBy
		}
		// One policy may have kept the registry from being asked.
		if last.Digest == "" {
			last.Digest, last.Platforms, last.Visibility = image.Digest, image.Platforms, cmp.Or(image.Visibility, last.Visibility)
			last.MediaType, last.Compression = image.MediaType, image.Compression
		}
	}
	return joined
}

// sorted returns a sorted copy, never nil. It copies because findings share
// their origins.
func sorted[T any](items []T, compare func(a, b T) int) []T {
	items = append([]T{}, items...)
	slices.SortStableFunc(items, compare)
	return slices.CompactFunc(items, func(a, b T) bool { return compare(a, b) == 0 })
}

func rank[T comparable](a, b T, order ...T) int {
	return cmp.Compare(slices.Index(order, a), slices.Index(order, b))
}

func compareFindings(a, b Finding) int {
	return cmp.Or(
		rank(a.Severity, b.Severity, Error, Warning, Ignored),
		cmp.Compare(a.Image, b.Image),
		cmp.Compare(a.Check, b.Check),
		cmp.Compare(a.Platform, b.Platform),
		cmp.Compare(a.Message, b.Message),
		cmp.Compare(a.Remedy, b.Remedy),
		slices.CompareFunc(a.Origins, b.Origins, compareOrigins),
	)
}

// compareOrigins puts the strongest evidence first, since formats that show one
// location show the first.
func compareOrigins(a, b Origin) int {
	return cmp.Or(
		rank(a.Via, b.Via, Container, Indirect, Optional, Declared, Example, Guess, Embedded),
		cmp.Compare(a.Profile, b.Profile),
		cmp.Compare(a.File, b.File),
		cmp.Compare(a.Line, b.Line),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Container, b.Container),
		cmp.Compare(a.Field, b.Field),
		cmp.Compare(a.Written, b.Written),
		// Overlays and clusters that share a base each set its image in a file of their own.
		slices.CompareFunc(a.SetBy, b.SetBy, func(a, b Setting) int {
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Key, b.Key))
		}),
	)
}
