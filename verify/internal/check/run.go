// Package check holds a release to its requirements. [Run] takes the references
// that package discover found, gathers the facts through package inspect, and
// applies every check.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Options are the requirements of a run. Only Client must be set.
type Options struct {
	Client *inspect.Client
	Policy *policy.Policy
	// Platforms and Visibility replace the policy's top-level values. Its
	// per-image rules still win. Platforms may be spelled as in a policy.
	Platforms  []report.Platform
	Visibility report.Visibility
	// Nodes are those that workloads must find a place on. Unless Platforms is
	// set, they also set the required platforms.
	Nodes []corev1.Node
	// Deep opens the images, as the policy's deep does.
	Deep bool
	// Unreleased holds globs of images that need not be published yet.
	Unreleased []string
	// FailOn is the severity that fails the run: [report.Error] unless set.
	FailOn report.Severity
	// Flags are added to the archcheck commands that remedies suggest.
	Flags []string
	// Progress is called, from any goroutine, as images are finished.
	Progress func(done, total int)
}

// run is the state of one call of [Run].
type run struct {
	Options
	now      time.Time
	siblings *builds.Finder
	cluster  *cluster
	// diagnosing says that the pods are deployed, so that no policy is a remedy.
	diagnosing bool
	signers    map[policy.Signature]*inspect.Signer
}

// normalise refuses values that would match no check, and so let faults pass.
func (o *Options) normalise() error {
	switch {
	case o.Client == nil:
		return errors.New("the options have no client")
	case !slices.Contains([]report.Visibility{"", report.Public, report.Private, report.Any}, o.Visibility):
		return fmt.Errorf("the visibility is public, private or any, not %q", o.Visibility)
	case !slices.Contains([]report.Severity{"", report.Error, report.Warning}, o.FailOn):
		return fmt.Errorf("a run fails on error or warning, not %q", o.FailOn)
	case len(o.Platforms) == 0:
		return nil
	}
	var err error
	o.Platforms, err = platform.ParseList(platform.Join(o.Platforms))
	return err
}

func newRun(opts Options) *run {
	opts.Policy = cmp.Or(opts.Policy, &policy.Policy{})
	opts.Deep = opts.Deep || opts.Policy.Deep
	opts.FailOn = cmp.Or(opts.FailOn, report.Error)
	return &run{Options: opts, now: time.Now(), siblings: &builds.Finder{Client: opts.Client}, cluster: newCluster(schedule.NewNodes(opts.Nodes))}
}

// Run checks every image in found. What cannot be checked before ctx ends is
// reported as unreachable, so there is a report unless the input is at fault.
func Run(ctx context.Context, found *discover.Result, opts Options) (*report.Report, error) {
	if err := opts.normalise(); err != nil {
		return nil, err
	}
	r := newRun(opts)
	if err := r.loadSigners(); err != nil {
		return nil, err
	}
	subjects := r.subjects(found.References)
	if err := r.gather(ctx, subjects); err != nil {
		return nil, err
	}
	// A catalog's bundles may have to be opened in turn.
	merged := map[string]bool{}
	for inner := contents(subjects, merged); len(inner) > 0; inner = contents(subjects, merged) {
		found = merge(append(inner, found))
		known := subjects
		subjects = r.subjects(found.References)
		if err := r.gather(ctx, reuse(subjects, known)); err != nil {
			return nil, err
		}
	}
	return r.report(found, subjects), nil
}

// The images of one registry start in groups, so that each group shares a token.
// Enough groups run at once to keep every connection busy, and few enough to
// keep memory flat.
const (
	groupSize    = 20
	groupsAtOnce = 12
)

// gather does all of a run's I/O. Each registry has its own queue, so that a
// slow one holds up no other; the transport bounds the requests.
func (r *run) gather(ctx context.Context, subjects []*subject) error {
	var done atomic.Int64
	examineAll := func(group []*subject) error {
		var all errgroup.Group
		for _, s := range group {
			all.Go(func() error {
				err := r.examine(ctx, s)
				if r.Progress != nil {
					r.Progress(int(done.Add(1)), len(subjects))
				}
				return err
			})
		}
		return all.Wait()
	}
	queues := map[string][]*subject{}
	for _, s := range subjects {
		queues[s.ref.Registry] = append(queues[s.ref.Registry], s)
	}
	var registries errgroup.Group
	for _, queue := range queues {
		registries.Go(func() error {
			var groups errgroup.Group
			groups.SetLimit(groupsAtOnce)
			for group := range slices.Chunk(queue, groupSize) {
				groups.Go(func() error { return examineAll(group) })
			}
			return groups.Wait()
		})
	}
	return registries.Wait()
}

// examine gathers the facts that the checks need about one image.
func (r *run) examine(ctx context.Context, s *subject) error {
	if !s.worthAsking() {
		return nil
	}
	s.image = r.Client.Image(ctx, s.name, s.wants)
	if err := r.open(ctx, s); err != nil {
		return err
	}
	r.openLayers(ctx, s)
	r.gatherSignature(ctx, s)
	r.advise(ctx, s)
	return nil
}

func (r *run) report(found *discover.Result, subjects []*subject) *report.Report {
	out := &report.Report{SchemaVersion: report.SchemaVersion, Deep: r.Deep, Notes: slices.Concat(found.Notes, r.cluster.notes(subjects))}
	var findings []finding
	for _, s := range subjects {
		findings = append(findings, s.check()...)
		out.Images = append(out.Images, s.summary())
		out.Skipped = append(out.Skipped, s.skipped...)
	}
	findings = append(findings, r.checkRelease(subjects)...)
	for _, f := range findings {
		out.Findings = append(out.Findings, f.Finding)
	}
	out.Findings = append(out.Findings, unread(found.Unread, out.Findings)...)
	out.Sort()
	out.Judge(r.FailOn)
	return out
}

// unread reports remote content whose images stay unknown, unless an error
// about the content itself already says why.
func unread(missed []discover.Unread, findings []report.Finding) []report.Finding {
	var out []report.Finding
	for _, u := range missed {
		if slices.ContainsFunc(findings, func(f report.Finding) bool {
			return f.Image == u.Name && f.Severity == report.Error &&
				slices.Contains([]report.Check{report.NotFound, report.NotPublic, report.Unreachable}, f.Check)
		}) {
			continue
		}
		err := cmp.Or(u.Err, errors.ErrUnsupported)
		out = append(out, report.Finding{
			Check: report.Unreachable, Severity: report.Error, Image: u.Name, Origins: []report.Origin{u.Origin},
			Message: "it could not be fetched, so the images in it are unknown: " + err.Error(), Remedy: adviceFor(err),
		})
	}
	return out
}

// List returns the images in found with their origins, and asks no registry.
// Its only findings are for content that could not be fetched.
func List(found *discover.Result) *report.Report {
	out := &report.Report{SchemaVersion: report.SchemaVersion, Notes: found.Notes, Findings: unread(found.Unread, nil)}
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
