package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/policy"
)

const aTarget = "a target: a chart, an OLM bundle, a kustomization, manifests, a list of images or an image"

// targetFlags say how targets are read.
type targetFlags struct {
	policyFile string
	// noPolicy is for init, which has yet to write one.
	noPolicy bool
	chart    discover.ChartOptions
}

func (f *targetFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.policyFile, "policy", "", "policy `FILE` (default: the nearest .archcheck.yaml)")
	flags.StringSliceVarP(&f.chart.Values, "values", "f", nil, "chart values from `FILE` (repeatable)")
	flags.StringArrayVar(&f.chart.Set, "set", nil, "chart values, as `KEY=VALUE` (repeatable)")
	flags.StringArrayVar(&f.chart.SetString, "set-string", nil, "chart values that stay strings, as `KEY=VALUE` (repeatable)")
	flags.StringVar(&f.chart.KubeVersion, "kube-version", "", "Kubernetes `VERSION` that charts are rendered for")
	flags.StringSliceVarP(&f.chart.APIVersions, "api-versions", "a", nil, "further API `VERSIONS` for charts' Capabilities")
	flags.StringVarP(&f.chart.Namespace, "namespace", "n", "default", "`NAMESPACE` that charts are rendered for")
	flags.StringVar(&f.chart.ReleaseName, "release-name", "release", "release `NAME` that charts are rendered with")
	flags.BoolVar(&f.chart.Optional, "optional", false, "also render the components that a chart's values switch off")
}

// release is the targets that one policy governs, and the images they name.
type release struct {
	policy  *policy.Policy
	targets []string
	found   *discover.Result
}

// releases groups targets by their policy, so that each is held to its own.
func (f *targetFlags) releases(targets []string) ([]*release, error) {
	var releases []*release
	byPolicy := map[string]*release{}
	for _, target := range targets {
		file := f.policyFile
		if f.noPolicy {
			file = ""
		} else if file == "" {
			file = policy.Find(target)
		}
		key, _ := filepath.Abs(file)
		if byPolicy[key] == nil {
			r := &release{policy: &policy.Policy{}}
			if file != "" {
				var err error
				if r.policy, err = policy.Load(file); err != nil {
					return nil, err
				}
			}
			byPolicy[key], releases = r, append(releases, r)
		}
		byPolicy[key].targets = append(byPolicy[key].targets, target)
	}
	return releases, nil
}

// find fills in what each release names. Finding no image at all is an error.
func (f *targetFlags) find(ctx context.Context, releases []*release, opts discover.Options) error {
	defer muteLibraries()()
	opts.Chart = f.chart
	var targets []string
	for _, r := range releases {
		opts.Policy = r.policy
		var err error
		if r.found, err = findPromptly(ctx, r.targets, opts); err != nil {
			return err
		}
		targets = append(targets, r.targets...)
	}
	// kubectl's -f names a manifest, which would then go unchecked.
	if len(f.chart.Values)+len(f.chart.Set)+len(f.chart.SetString) > 0 &&
		!slices.ContainsFunc(releases, func(r *release) bool { return r.found.HasChart }) {
		return errors.New("-f, --set and --set-string give values to a chart, and no target is one: name manifests without -f")
	}
	if slices.ContainsFunc(releases, func(r *release) bool { return len(r.found.References)+len(r.found.Unread) > 0 }) {
		return nil
	}
	lines := []string{"no images found in " + strings.Join(targets, ", ")}
	for _, r := range releases {
		lines = append(lines, r.found.Notes...)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// muteLibraries discards what is written to os.Stderr until the function that it
// returns is called. Kustomize prints advice on deprecated fields there, and has
// no switch for it. Commands write to the stream that they were given.
func muteLibraries() func() {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return func() {}
	}
	stderr, logged := os.Stderr, log.Writer()
	os.Stderr = null
	log.SetOutput(null)
	return func() {
		os.Stderr = stderr
		log.SetOutput(logged)
		_ = null.Close()
	}
}

// findPromptly ends soon after ctx does, even while kustomize or a read from a
// pipe, neither of which can be cancelled, keeps the search busy.
func findPromptly(ctx context.Context, targets []string, opts discover.Options) (*discover.Result, error) {
	type outcome struct {
		found *discover.Result
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		found, err := discover.Find(ctx, targets, opts)
		done <- outcome{found, err}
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
	if o.found == nil && ctx.Err() != nil {
		return nil, &exitError{exitIncomplete, fmt.Errorf("reading %s: %w", strings.Join(targets, ", "), context.Cause(ctx))}
	}
	return o.found, o.err
}
