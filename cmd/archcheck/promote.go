package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/internal/print"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
)

type promoteFlags struct {
	from  []string
	write writeFlags
	gate  gateFlags
	out   outputFlags
}

func newPromote() *cobra.Command {
	var f promoteFlags
	cmd := &cobra.Command{
		Use:   "promote TARGET... --from RELEASED=STAGING",
		Short: "Verify a staged release, and copy its images to their released names",
		Long: `Verify the targets with their staged images, as verify --rewrite would. If they
pass, copy each staged image whole to its released name, with its digest,
signatures and referrers. Then verify the released names, visibility included.

If one image fails, nothing is written. All content is copied before the first
tag, and an oci:// chart gets its tag last. A second run writes nothing, or
finishes what the first left undone.`,
		Example: `  archcheck promote chart/ --from ghcr.io/acme=staging.example/acme
  archcheck promote oci://ghcr.io/acme/charts/app:1.4.0 --from ghcr.io/acme=staging.example/acme
  archcheck promote --dry-run --deep chart/ --from ghcr.io/acme/app=oci:build/app`,
		Args: atLeastOne(aTarget),
		RunE: f.run,
	}
	cmd.Flags().StringArrayVar(&f.from, "from", nil, "names that start with `RELEASED=STAGING` are staged at STAGING, in a registry or on disk (repeatable; required)")
	f.write.register(cmd, "allow moving a released tag that holds another image")
	f.gate.register(cmd)
	// These are there to be refused.
	_ = cmd.Flags().MarkHidden("rewrite")
	_ = cmd.Flags().MarkHidden("unreleased")
	f.out.register(cmd)
	return cmd
}

func (f *promoteFlags) check(cmd *cobra.Command) error {
	if len(f.from) == 0 {
		return usageError(cmd, errors.New("promote needs --from RELEASED=STAGING, such as ghcr.io/acme=staging.example/acme"))
	}
	for _, rule := range f.from {
		if released, staging, _ := strings.Cut(rule, "="); released == "" || staging == "" {
			return fmt.Errorf("--from %q is not RELEASED=STAGING, such as ghcr.io/acme=staging.example/acme", rule)
		}
	}
	return f.write.check(cmd, &f.gate.registry)
}

func (f *promoteFlags) run(cmd *cobra.Command, targets []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	staging := f.gate
	staging.registry.rewrites = f.from
	timeout := defaultTimeout
	if !f.write.dryRun {
		timeout = 0
	}
	s, err := staging.start(cmd, targets, timeout)
	if err != nil {
		return err
	}
	defer s.close()
	released, err := f.gate.registry.client(cmd)
	if err != nil {
		return err
	}
	defer released.Close()
	publisher, err := f.write.publisher(cmd, released, &f.gate.registry, s.progress)
	if err != nil {
		return err
	}
	g, err := s.open(targets)
	if err != nil {
		return err
	}
	result, err := g.Promote(s.ctx, publisher, gate.PromoteOptions{Released: released, DryRun: f.write.dryRun})
	if result == nil {
		return err
	}
	s.progress.Clear()
	plan := func(w io.Writer, style terminal.Style) error {
		return print.Plan(w, &publish.Plan{Changes: result.Changes}, print.PlanOptions{Style: style, Footer: f.footer(result)})
	}
	if err := f.out.writeWithPlan(cmd, planned{result, result.Report, plan, result.Released}, s.opts.Verify.FailOn); err != nil {
		return err
	}
	if err != nil {
		return writeError(err)
	}
	return exitForReport(result.Report)
}

func (f *promoteFlags) footer(p *gate.Promotion) string {
	switch {
	case p.Released:
		return "The release is published. This is what its released names hold:"
	case p.Result != report.Pass:
		return "The staged release did not pass, so nothing was written."
	case len(p.Changes) == 0:
		return "Nothing was written."
	case f.write.dryRun:
		return "Dry run: nothing was written, so visibility was not checked."
	}
	return "The staged release passed, but it is not published whole."
}
