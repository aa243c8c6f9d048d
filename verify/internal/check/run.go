package check

import (
	"context"
	"slices"
	"time"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Run holds one release to its requirements. The fields are the options of
// package verify, normalised and with their defaults filled in.
type Run struct {
	Client     *inspect.Client
	Policy     *policy.Policy
	Platforms  []report.Platform
	Visibility report.Visibility
	Cluster    *schedule.Cluster
	Deep       bool
	Unreleased []string
	Baseline   *report.Report
	FailOn     report.Severity
	Flags      []string
	Staged     bool
	Progress   func(done, total int)

	now      time.Time
	baseline baseline
	siblings *builds.Finder
	signers  map[policy.Signature]*inspect.Signer
	// diagnosing says that the pods are deployed, so that no policy is a remedy.
	diagnosing bool
}

func (r *Run) prepare() error {
	r.now, r.siblings = time.Now(), &builds.Finder{Client: r.Client}
	r.baseline = newBaseline(r.Baseline)
	return r.loadSigners()
}

// Verify gathers the facts about every image in found, and applies every check.
func (r *Run) Verify(ctx context.Context, found *discover.Result) (*report.Report, error) {
	if err := r.prepare(); err != nil {
		return nil, err
	}
	subjects := r.subjects(found.References)
	if err := r.gather(ctx, subjects); err != nil {
		return nil, err
	}
	add := func(more ...*discover.Result) error {
		found = merge(append(more, found))
		known := subjects
		subjects = r.subjects(found.References)
		return r.gather(ctx, reuse(subjects, known))
	}
	// A catalog's bundles may have to be opened in turn.
	merged := map[string]bool{}
	for inner := contents(subjects, merged); len(inner) > 0; inner = contents(subjects, merged) {
		if err := add(inner...); err != nil {
			return nil, err
		}
	}
	if r.Deep {
		if err := add(r.embedded(ctx, subjects)); err != nil {
			return nil, err
		}
	}
	found = merge([]*discover.Result{found, {Notes: r.gatherRemedies(ctx, subjects)}})
	return r.report(found, subjects), nil
}

func (r *Run) report(found *discover.Result, subjects []*subject) *report.Report {
	out := &report.Report{SchemaVersion: report.SchemaVersion, Deep: r.Deep, Notes: slices.Concat(found.Notes, r.nodeNotes(subjects))}
	out.Skipped = slices.Clone(found.Skipped)
	linkAliases(subjects)
	for _, s := range subjects {
		out.Images = append(out.Images, s.summary())
		record(out, s.check())
		s.countStarts(&out.Starts)
	}
	for _, d := range definitions {
		if d.release != nil {
			record(out, r.settle(d.release(r, subjects)))
		}
	}
	record(out, r.settle(unread(found.Unread, out.Findings)))
	changes := r.baseline.changes(subjects)
	for _, c := range changes {
		for _, d := range definitions {
			if d.compare != nil {
				record(out, r.settle(d.compare(c, out.Findings)))
			}
		}
	}
	out.Notes = slices.Concat(out.Notes, formatNotes(changes), r.baseline.mendedNotes(subjects, out.Findings), r.ruleNotes(subjects, out.Findings))
	out.Sort()
	out.Judge(r.FailOn)
	return out
}

// List returns the images in found with their origins, and asks no registry.
func (r *Run) List(found *discover.Result) *report.Report {
	out := &report.Report{SchemaVersion: report.SchemaVersion, Notes: found.Notes}
	record(out, r.settle(unread(found.Unread, nil)))
	for _, refs := range byImage(found.References) {
		image := report.Image{Image: refs[0].Image}
		for _, ref := range refs {
			image.Origins = append(image.Origins, ref.Origin)
		}
		out.Images = append(out.Images, image)
	}
	out.Sort()
	return out
}

// contents returns what was found in the images that are not yet in merged, and adds them to it.
func contents(subjects []*subject, merged map[string]bool) []*discover.Result {
	var inner []*discover.Result
	for _, s := range subjects {
		if s.contents != nil && !merged[s.name] {
			inner, merged[s.name] = append(inner, s.contents), true
		}
	}
	return inner
}

func merge(results []*discover.Result) *discover.Result {
	all := &discover.Result{}
	for _, r := range results {
		all.References = append(all.References, r.References...)
		all.Unread = append(all.Unread, r.Unread...)
		all.Skipped = append(all.Skipped, r.Skipped...)
		all.Notes = append(all.Notes, r.Notes...)
	}
	return all
}

// reuse puts back into subjects those of known that have gained no reference,
// and returns the rest, which are still to be examined.
func reuse(subjects, known []*subject) (fresh []*subject) {
	byName := map[string]*subject{}
	for _, s := range known {
		byName[s.name] = s
	}
	for i, s := range subjects {
		if old := byName[s.name]; old != nil && len(old.uses) == len(s.uses) && slices.Equal(old.unrevised, s.required) {
			subjects[i] = old
		} else {
			fresh = append(fresh, s)
		}
	}
	return fresh
}

// nodeNotes says which required platforms the nodes could tell nothing about.
func (r *Run) nodeNotes(subjects []*subject) []string {
	c := r.Cluster
	var absent []report.Platform
	for _, s := range subjects {
		for _, u := range s.uses {
			for _, p := range u.held {
				if len(c.Nodes) > 0 && u.Workload != nil && !anyAlike(c.Platforms, p) && !slices.Contains(absent, p) {
					absent = append(absent, p)
				}
			}
		}
	}
	if absent == nil {
		return nil
	}
	return []string{"None of the nodes is " + platform.Join(platform.Set(absent)) + ", so only the os and arch labels counted there."}
}
