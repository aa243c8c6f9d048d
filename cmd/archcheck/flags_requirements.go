package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// requirementFlags say what a release is held to.
type requirementFlags struct {
	platforms  []string
	nodes      string
	visibility string
	failOn     string
	unreleased []string
	deep       bool
}

func (f *requirementFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.platforms, "platforms", nil, "required `PLATFORMS`, comma-separated (default: the nodes', the policy's, a CSV's labels, or linux/amd64,linux/arm64)")
	flags.StringVar(&f.nodes, "nodes", "", "`FILE` from kubectl get nodes -o yaml: sets the platforms, and its labels, taints and cordons count")
	flags.StringVar(&f.visibility, "visibility", "", "who must be able to pull: public, private or any (default: the policy's, or public)")
	flags.BoolVar(&f.deep, "deep", false, "open the images, and check that what they start can run")
	flags.StringArrayVar(&f.unreleased, "unreleased", nil, "images matching `GLOB` need not be published yet, as in a pull request (repeatable)")
	flags.StringVar(&f.failOn, "fail-on", string(report.Error), "lowest severity that fails the run: error or warning")
}

// options returns the flags' part of verify's options.
func (f *requirementFlags) options(cmd *cobra.Command, targets []string) (verify.Options, error) {
	if cmd.Flags().Lookup("fail-on") == nil {
		f.failOn = string(report.Error)
	}
	opts := verify.Options{
		Visibility: report.Visibility(strings.ToLower(f.visibility)), FailOn: report.Severity(strings.ToLower(f.failOn)),
		Unreleased: f.unreleased, Deep: f.deep,
	}
	if f.platforms != nil {
		var err error
		if opts.Platforms, err = platform.ParseList(strings.Join(f.platforms, ",")); err != nil {
			return opts, fmt.Errorf("--platforms: %w", err)
		}
	}
	if cmd.Flags().Changed("nodes") {
		if f.nodes == "-" && slices.Contains(targets, "-") {
			return opts, errors.New("--nodes and a target cannot both be read from standard input")
		}
		var err error
		if opts.Nodes, err = gate.ReadNodes(f.nodes, cmd.InOrStdin()); err != nil {
			return opts, fmt.Errorf("--nodes: %w", err)
		}
	}
	switch opts.Visibility {
	case "", report.Public, report.Private, report.Any:
	default:
		return opts, fmt.Errorf("--visibility is public, private or any, not %q", f.visibility)
	}
	if opts.FailOn != report.Error && opts.FailOn != report.Warning {
		return opts, fmt.Errorf("--fail-on is error or warning, not %q", f.failOn)
	}
	for _, pattern := range f.unreleased {
		if err := glob.Check(pattern); err != nil {
			return opts, fmt.Errorf("--unreleased: %w", err)
		}
	}
	return opts, nil
}
