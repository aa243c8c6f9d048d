package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// gateFlags are the flags of every command that verifies targets.
type gateFlags struct {
	requirements requirementFlags
	targets      targetFlags
	registry     registryFlags
}

func (f *gateFlags) register(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	f.requirements.register(cmd)
	f.targets.register(cmd)
	f.registry.register(cmd)
}

// gate is a run whose targets have been read, ready to be verified.
type gate struct {
	opts     verify.Options
	releases []*release
	progress *terminal.Progress
	cancel   context.CancelFunc
}

// open reads the targets. The context that it returns carries the run's time
// limit, which is timeout unless --timeout or a deep run says otherwise. The
// caller closes the gate.
func (f *gateFlags) open(cmd *cobra.Command, targets []string, timeout time.Duration) (context.Context, *gate, error) {
	g := &gate{progress: terminal.NewProgress(cmd.ErrOrStderr())}
	var err error
	if g.opts, err = f.requirements.options(cmd, targets); err != nil {
		return nil, nil, err
	}
	if g.releases, err = f.targets.releases(targets); err != nil {
		return nil, nil, err
	}
	if cmd.Flags().Changed("deep") { // --deep=false wins too
		for _, r := range g.releases {
			r.policy.Deep = g.opts.Deep
		}
	}
	g.opts.Flags = f.registry.carried()
	f.registry.watchLayers(cmd, g.progress)
	if g.opts.Client, err = f.registry.client(cmd); err != nil {
		return nil, nil, err
	}
	if g.opts.Deep || slices.ContainsFunc(g.releases, func(r *release) bool { return r.policy.Deep }) {
		timeout = 0
	}
	if !f.registry.verbose {
		g.opts.Progress = func(done, total int) { g.progress.Set(fmt.Sprintf("checked %d of %d images", done, total)) }
	}
	ctx, cancel := f.registry.context(cmd, timeout)
	g.cancel = cancel
	err = f.targets.find(ctx, g.releases, discover.Options{Fetcher: g.opts.Client, Stdin: cmd.InOrStdin(), CacheDir: f.registry.cacheDir()})
	if err != nil {
		g.close()
		return nil, nil, err
	}
	return ctx, g, nil
}

func (g *gate) close() {
	g.cancel()
	g.opts.Client.Close()
}

// verify checks every release against its policy. It asks the registries afresh
// on each call.
func (g *gate) verify(ctx context.Context) (*report.Report, error) {
	defer g.progress.Clear()
	var all *report.Report
	for _, r := range g.releases {
		opts := g.opts
		opts.Policy = r.policy
		one, err := verify.Run(ctx, r.found, opts)
		if err != nil {
			return nil, err
		}
		all = combine(all, one)
	}
	all.Judge(g.opts.FailOn)
	return all, nil
}

// combine adds the report b to a, which may be nil.
func combine(a, b *report.Report) *report.Report {
	if a == nil {
		return b
	}
	a.Deep = a.Deep && b.Deep
	a.Images = append(a.Images, b.Images...)
	a.Findings = append(a.Findings, b.Findings...)
	a.Skipped = append(a.Skipped, b.Skipped...)
	a.Notes = append(a.Notes, b.Notes...)
	a.Sort()
	return a
}
