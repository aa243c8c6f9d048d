// Package gate does what archcheck's commands do, for Go programs. [Open] reads
// the targets, and the [Gate] then verifies them, lists their images or plans
// their repair. [OpenCluster] does the same for a cluster, and [Init] drafts a
// first policy. Nothing here prints, exits or changes the state of the process.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// ErrNoImages matches the error for targets that name no image, which must not pass.
var ErrNoImages = errors.New("no images found")

// Options say how targets are read and what they are held to. Only Client must be set.
type Options struct {
	Client *inspect.Client
	// Policy governs every target. If it is nil, each has the one that [policy.Find] gives it.
	Policy *policy.Policy
	// Shallow opens no layers, even where a policy says deep.
	Shallow bool
	// Strict makes a run in which anything was skipped [report.Incomplete].
	Strict bool
	// Since is a Git revision. The baseline is made from the targets as they were there.
	Since string
	// Discover and Verify go to those stages, with the client and each target's policy filled in.
	Discover discover.Options
	Verify   verify.Options
}

// Gate is a set of targets that have been read.
type Gate struct {
	opts     Options
	releases []*release
}

// Open reads the targets, which are written as on the command line. An error
// about a file's content is a [*report.FileError]. If ctx ends first, the error
// wraps its cause.
func Open(ctx context.Context, targets []string, opts Options) (*Gate, error) {
	g, err := read(ctx, targets, opts)
	if err != nil {
		return nil, err
	}
	if err := g.checkTargets(targets); err != nil {
		return nil, err
	}
	if opts.Since != "" {
		if err := g.readEarlier(ctx, targets); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// checkTargets refuses a run that would check nothing, or not what was meant.
func (g *Gate) checkTargets(targets []string) error {
	// kubectl's -f names a manifest, which would then go unchecked.
	chart, hasChart := g.opts.Discover.Chart, slices.ContainsFunc(g.releases, (*release).hasChart)
	if givesValues(chart) && !hasChart {
		return errors.New("-f and the --set flags give values to a chart, and no target is one: name manifests without -f")
	}
	if chart.Repository+chart.Version != "" && !hasChart {
		return errors.New("--chart-repo and --version choose a published chart, and no target is one")
	}
	if !slices.ContainsFunc(g.releases, (*release).namesImages) {
		lines := []string{strings.Join(targets, ", ")}
		for _, r := range g.releases {
			if len(r.found.Excluded) > 0 {
				lines = append(lines, "These paths are excluded: "+phrase.Some(r.found.Excluded, 4)+".")
			}
			lines = append(lines, r.found.Notes...)
		}
		return fmt.Errorf("%w in %s", ErrNoImages, strings.Join(lines, "\n"))
	}
	return nil
}

func givesValues(chart discover.ChartOptions) bool {
	return len(slices.Concat(chart.Values, chart.Set, chart.SetString, chart.SetJSON, chart.SetFile, chart.SetLiteral)) > 0
}

// read is [Open], but accepts targets that name nothing.
func read(ctx context.Context, targets []string, opts Options) (*Gate, error) {
	if opts.Client == nil {
		return nil, errNoClient
	}
	releases, err := groupByPolicy(targets, opts)
	if err != nil {
		return nil, err
	}
	g := &Gate{opts: opts, releases: releases}
	for _, r := range releases {
		if r.found, err = opts.find(ctx, r.targets, r.policy); err != nil {
			return nil, err
		}
	}
	return g, nil
}

var errNoClient = errors.New("the options have no client")

// find reads targets that p governs.
func (o Options) find(ctx context.Context, targets []string, p *policy.Policy) (*discover.Result, error) {
	return promptly(ctx, strings.Join(targets, ", "), func() (*discover.Result, error) { return discover.Find(ctx, targets, o.discover(p)) })
}

// discover returns the options for reading targets that p governs.
func (o Options) discover(p *policy.Policy) discover.Options {
	o.Discover.Fetcher, o.Discover.Policy = o.Client, p
	return o.Discover
}

// verify returns the options for checking images that p governs.
func (o Options) verify(p *policy.Policy) verify.Options {
	o.Verify.Client, o.Verify.Policy = o.Client, p
	return o.Verify
}

// Deep reports whether [Gate.Verify] will read layers, which takes far longer.
func (g *Gate) Deep() bool {
	return slices.ContainsFunc(g.releases, func(r *release) bool { return r.policy.Deep })
}

// Verify checks every target against its policy. A client remembers the digests that
// it has seen, so to notice a loss since an earlier call, open a gate with a new one.
func (g *Gate) Verify(ctx context.Context) (*report.Report, error) {
	parts, err := g.verifyEach(ctx)
	if err != nil {
		return nil, err
	}
	all := g.judge(parts)
	all.Notes = append(all.Notes, g.doubtfulImages(ctx, all)...)
	return all, nil
}

// verifyEach returns a report for each release. They read their verdicts one after
// another, and only then look for remedies, which must not use up a quota first.
func (g *Gate) verifyEach(ctx context.Context) ([]*report.Report, error) {
	parts := make([]*report.Report, len(g.releases))
	budget, allRead := new(registry.Budget), make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	for i, r := range g.releases {
		read := make(chan struct{})
		endRead := sync.OnceFunc(func() { close(read) })
		turn := builds.WithTurn(ctx, func() *registry.Budget {
			endRead()
			<-allRead
			return budget
		})
		group.Go(func() (err error) {
			defer endRead()
			parts[i], err = r.verify(turn, g.opts.verify(r.policy))
			return err
		})
		<-read
	}
	close(allRead)
	return parts, group.Wait()
}

// judge joins the releases' reports, and gives the verdict on the whole.
func (g *Gate) judge(parts []*report.Report) *report.Report {
	all := g.combine(parts)
	all.Notes = append(all.Notes, g.rewriteNotes()...)
	all.Judge(g.opts.Verify.FailOn)
	if g.opts.Strict && all.Result == report.Pass && len(all.Skipped) > 0 {
		all.Result = report.Incomplete
	}
	return all
}

func (g *Gate) rewriteNotes() []string {
	unused := registry.Of(g.opts.Client).UnusedRewrites()
	if len(unused) == 0 {
		return nil
	}
	return []string{"These rewrites matched no image: " + phrase.List(unused) + "."}
}

func (g *Gate) combine(parts []*report.Report) *report.Report {
	all := &report.Report{SchemaVersion: report.SchemaVersion, Deep: true}
	for _, part := range parts {
		all.Deep = all.Deep && part.Deep
		all.Starts.Followed += part.Starts.Followed
		all.Starts.NotFollowed += part.Starts.NotFollowed
		all.Images = append(all.Images, part.Images...)
		all.Findings = append(all.Findings, part.Findings...)
		all.Skipped = append(all.Skipped, part.Skipped...)
		all.Notes = append(all.Notes, part.Notes...)
	}
	for _, r := range g.releases {
		all.Excluded = append(all.Excluded, r.found.Excluded...)
	}
	all.Sort()
	return all
}

// promptly runs read, and returns soon after ctx ends even if read does not.
// Neither a kustomize build nor a read from a pipe can be cancelled.
func promptly[T any](ctx context.Context, what string, read func() (*T, error)) (*T, error) {
	type outcome struct {
		value *T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := read()
		done <- outcome{value, err}
	}()
	var o outcome
	select {
	case o = <-done:
	case <-ctx.Done():
		select {
		case o = <-done:
		case <-time.After(time.Second):
		}
	}
	if o.value == nil && ctx.Err() != nil {
		return nil, fmt.Errorf("reading %s: %w", what, context.Cause(ctx))
	}
	return o.value, o.err
}
