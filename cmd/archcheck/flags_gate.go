package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// gateFlags are the flags of every command that verifies targets.
type gateFlags struct {
	requirements requirementFlags
	targets      targetFlags
	registry     registryFlags
	strict       bool
}

func (f *gateFlags) register(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	f.requirements.register(cmd)
	cmd.Flags().BoolVar(&f.strict, "strict", false, "do not pass if anything was skipped")
	f.targets.register(cmd)
	f.registry.register(cmd)
}

// session is what a command needs while it runs.
type session struct {
	// ctx carries the run's time limit.
	ctx      context.Context
	cancel   context.CancelFunc
	opts     gate.Options
	progress *terminal.Progress
	cmd      *cobra.Command
}

// start turns the flags into a session, which the caller closes. Its time limit
// is timeout, unless --timeout or --deep says otherwise.
func (f *gateFlags) start(cmd *cobra.Command, targets []string, timeout time.Duration) (*session, error) {
	s := &session{cmd: cmd, progress: terminal.NewProgress(cmd.ErrOrStderr())}
	var err error
	if s.opts.Verify, err = f.requirements.options(cmd, targets); err != nil {
		return nil, err
	}
	if file := f.targets.policyFile; file != "" {
		if s.opts.Policy, err = policy.Load(file); err != nil {
			return nil, err
		}
	}
	s.opts.Strict = f.strict
	s.opts.Shallow = cmd.Flags().Changed("deep") && !s.opts.Verify.Deep
	s.opts.Discover = f.targets.opts
	s.opts.Discover.Chart.FilterLog, s.opts.Discover.Chart.LimitMemory = true, true
	s.opts.Discover.Stdin = cmd.InOrStdin()
	s.opts.Discover.CacheDir = f.registry.cacheDir()
	s.opts.Verify.Flags = f.registry.carried()
	if !f.registry.verbose {
		s.opts.Verify.Progress = func(done, total int) { s.progress.Set(fmt.Sprintf("checked %d of %d images", done, total)) }
	}
	f.registry.watchLayers(cmd, s.progress)
	if s.opts.Client, err = f.registry.client(cmd); err != nil {
		return nil, err
	}
	if s.opts.Verify.Deep {
		timeout = 0
	}
	s.ctx, s.cancel = f.registry.context(cmd, timeout)
	return s, nil
}

func (s *session) close() {
	s.progress.Clear()
	s.cancel()
	s.opts.Client.Close()
}

// open reads the targets.
func (s *session) open(targets []string) (*gate.Gate, error) {
	defer muteLibraries()()
	g, err := gate.Open(s.ctx, targets, s.opts)
	if err != nil {
		return nil, s.readError(err)
	}
	if g.Deep() {
		s.prepareForLayers()
	}
	return g, nil
}

// readError gives its exit code to an error that the end of the run caused.
func (s *session) readError(err error) error {
	if s.ctx.Err() != nil && errors.Is(err, context.Cause(s.ctx)) {
		return &exitError{exitIncomplete, err}
	}
	return err
}

// prepareForLayers lifts the default time limit, and limits memory.
func (s *session) prepareForLayers() {
	if !s.cmd.Flags().Changed("timeout") {
		s.ctx = s.cmd.Context()
	}
	limitMemory()
}

// finish prints a report, and returns its verdict as the command's result.
func (s *session) finish(out *outputFlags, r *report.Report) error {
	s.progress.Clear()
	if err := out.write(s.cmd, r, s.opts.Verify.FailOn); err != nil {
		return err
	}
	return exitForReport(r)
}
