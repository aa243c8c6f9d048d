// Package verify holds a release to its requirements. [Run] takes the references
// that package discover found, gathers the facts through package inspect, and
// applies every check.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/kube/cluster"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify/internal/check"
	"github.com/archcheck/archcheck/verify/internal/diagnose"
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
	// Baseline is an earlier report. The faults that it has too are [report.Ignored],
	// and what an image has lost since then is found.
	Baseline *report.Report
	// FailOn is the severity that fails the run: [report.Error] unless set.
	FailOn report.Severity
	// Staged says that the client's rewrites lead to images that are yet to be
	// released, and not to copies, so that no remedy is to copy them again. Their
	// visibility is not listed as skipped: the caller checks it after the release.
	Staged bool
	// Flags are words to add to the archcheck commands that remedies suggest.
	Flags []string
	// Progress is called, from any goroutine, as images are finished.
	Progress func(done, total int)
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

// start returns the run that the options describe.
func (o Options) start() (*check.Run, error) {
	if err := o.normalise(); err != nil {
		return nil, err
	}
	governing := cmp.Or(o.Policy, &policy.Policy{})
	return &check.Run{
		Client:     o.Client,
		Staged:     o.Staged,
		Policy:     governing,
		Platforms:  o.Platforms,
		Visibility: o.Visibility,
		Cluster:    schedule.NewCluster(o.Nodes),
		Deep:       o.Deep || governing.Deep,
		Unreleased: o.Unreleased,
		Baseline:   o.Baseline,
		FailOn:     cmp.Or(o.FailOn, report.Error),
		Flags:      o.Flags,
		Progress:   o.Progress,
	}, nil
}

// Run checks every image in found. What cannot be checked before ctx ends is
// reported as unreachable, so there is a report unless the input is at fault.
func Run(ctx context.Context, found *discover.Result, opts Options) (*report.Report, error) {
	run, err := opts.start()
	if err != nil {
		return nil, err
	}
	return run.Verify(ctx, found)
}

// List returns the images in found with their origins, and asks no registry.
// Its only findings are for content that could not be read.
func List(found *discover.Result) *report.Report { return Options{}.List(found) }

// List is the function [List], with the severities of the options' policy.
func (o Options) List(found *discover.Result) *report.Report {
	return (&check.Run{Policy: cmp.Or(o.Policy, &policy.Policy{})}).List(found)
}

// Explain returns the manual's entry for a check.
func Explain(c report.Check) report.Explanation { return check.Explain(c) }

// Pod is a pod of a cluster, with its status.
type Pod struct {
	Object *corev1.Pod
	// Origin names the pod's owner, and locates the pod in a dump. It defaults
	// to the pod's own name.
	Origin report.Origin
	// Lines gives the line of each container's image, by the container's name.
	Lines map[string]int
}

// Diagnose explains why pods do not run. Each that is Pending, cannot pull or
// is crash-looping gets an error: for its image, for its placement or else
// [report.Unexplained]. Other pods cost no request to a registry.
//
// An image is held to the platform of its pod's node, among opts.Nodes.
// opts.Platforms adds the variant, and stands in for nodes that are not given.
// Of the policy, only deep and visibility count: no waiver makes a pod run.
func Diagnose(ctx context.Context, pods []Pod, opts Options) (*report.Report, error) {
	run, err := opts.start()
	if err != nil {
		return nil, err
	}
	converted := make([]cluster.Pod, len(pods))
	for i, pod := range pods {
		converted[i] = cluster.Pod(pod)
	}
	return diagnose.Pods(ctx, run, converted)
}
