package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/report/format"
)

type fixFlags struct {
	apply       bool
	repos, from []string
	write       writeFlags
	gate        gateFlags
	out         outputFlags
}

func newFix() *cobra.Command {
	var f fixFlags
	cmd := &cobra.Command{
		Use:   "fix TARGET...",
		Short: "Plan the registry repairs for verify's findings, and make them",
		Long: `Verify the targets, and plan what a registry write can mend: assemble a tag from
its per-architecture builds, add a missing v or non-v alias, flatten a nested
index, replace a lost child, or correct an entry whose config is right. With
--deep and --force, an image that cannot start is replaced by a build that can.
Only images of the same release are combined.

Without --apply nothing is written, and the exit code is verify's. With it, fix
writes to the images named on the command line or matched by --repo, and
verifies again.`,
		Example: `  archcheck fix chart/
  archcheck fix --apply --repo 'ghcr.io/acme/*' chart/
  archcheck fix --apply --from '{repo}-ci:{tag}_{arch}' ghcr.io/acme/app:1.4.0`,
		Args: atLeastOne(aTarget),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.apply, "apply", false, "make the repairs, and verify again")
	flags.StringArrayVar(&f.repos, "repo", nil, "allow writes to images that match `GLOB`, besides those named as targets (repeatable)")
	flags.StringArrayVar(&f.from, "from", nil, "also look for builds at `TEMPLATE`, made of {repo}, {tag}, {os}, {arch} and {variant} (repeatable)")
	f.write.register(cmd, forceIndex)
	f.gate.register(cmd)
	_ = flags.MarkHidden("rewrite") // it is there to be refused
	f.out.register(cmd)
	return cmd
}

func (f *fixFlags) check(cmd *cobra.Command) error {
	for _, pattern := range f.repos {
		if err := glob.Check(pattern); err != nil {
			return fmt.Errorf("--repo: %w", err)
		}
	}
	for _, template := range f.from {
		if err := builds.CheckTemplate(template); err != nil {
			return fmt.Errorf("--from: %w", err)
		}
	}
	return f.write.check(cmd, &f.gate.registry)
}

func (f *fixFlags) run(cmd *cobra.Command, targets []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	timeout := defaultTimeout
	f.apply = f.apply && !f.write.dryRun
	if f.apply {
		timeout = 0
	}
	s, err := f.gate.start(cmd, targets, timeout)
	if err != nil {
		return err
	}
	defer s.close()
	g, err := s.open(targets)
	if err != nil {
		return err
	}
	publisher, err := f.write.publisher(s.opts.Client, &f.gate.registry, s.progress)
	if err != nil {
		return err
	}
	plan, r, err := g.Fix(s.ctx, publisher, publish.FixOptions{Repos: f.repos, From: f.from})
	if err != nil {
		return err
	}
	var applyErr error
	if f.apply {
		applyErr = publisher.Apply(s.ctx, plan)
		if countChanges(plan, publish.Done)+countChanges(plan, publish.Failed) > 0 {
			// The plan is printed whatever happens here: it holds the undo commands.
			if again, err := g.Verify(s.ctx); err != nil {
				applyErr = errors.Join(applyErr, err)
			} else {
				r = again
			}
		}
	}
	s.progress.Clear()
	withdraw(r, plan.Unrepaired)
	if err := f.print(cmd, plan, r, s.opts.Verify.FailOn); err != nil {
		return err
	}
	switch {
	case applyErr == nil:
		return exitForReport(r)
	case r.Result == report.Fail:
		return &exitError{exitFailed, applyErr}
	}
	return writeError(applyErr)
}

// withdraw takes the advice to run fix out of the findings that fix has just declined.
func withdraw(r *report.Report, declined []publish.Unrepaired) {
	for _, u := range declined {
		for i, f := range r.Findings {
			if f.Check != u.Check || f.Image != u.Image || f.Platform != u.Platform || u.Needs == publish.NeedsRetry {
				continue
			}
			steps := slices.Clone(remedy.Of(f))
			for j, step := range steps {
				if remedy.Runs(step, "archcheck", "fix") {
					steps[j] = report.Step{Text: "No repair was found in the registry: " + u.Why + "."}
				}
			}
			remedy.Set(&r.Findings[i], steps)
		}
	}
}

func countChanges(plan *publish.Plan, status publish.Status) (n int) {
	for _, c := range plan.Changes {
		if c.Status == status {
			n++
		}
	}
	return n
}

// print writes the plan and the report: the one that led to the plan or, after
// --apply, the one that followed it.
func (f *fixFlags) print(cmd *cobra.Command, plan *publish.Plan, r *report.Report, failOn report.Severity) error {
	footer := ""
	switch planned := countChanges(plan, publish.Planned); {
	case !f.apply && planned > 0:
		footer = fmt.Sprintf("Nothing was written. Pass --apply to repair %s.", phrase.Count(planned, "tag"))
	case !f.apply && countChanges(plan, publish.Withheld) > 0:
		footer = "Nothing was written. To repair, pass --apply and --repo."
	case len(plan.Changes)+len(plan.Unrepaired) == 0:
		footer = "Nothing to repair."
	}
	writePlan := func(w io.Writer, style terminal.Style) error {
		return print.Plan(w, plan, print.PlanOptions{Style: style, Reasons: !f.apply, Footer: footer})
	}
	var err error
	// No other format has a place for the plan, or for the undo commands in it.
	if slices.ContainsFunc(f.out.destinations, func(d destination) bool {
		return d.file == "" && d.format != format.Text && d.format != format.JSON
	}) {
		err = writePlan(cmd.ErrOrStderr(), terminal.Detect(cmd.ErrOrStderr()))
	}
	return errors.Join(err, f.out.render(cmd, func(w io.Writer, as format.Format, style terminal.Style) error {
		writeReport := func(w io.Writer, style terminal.Style) error { return writeReport(w, as, style, r, failOn) }
		switch as {
		case format.JSON:
			return terminal.WriteJSON(w, struct {
				*report.Report
				Changes    []publish.Change     `json:"changes"`
				Unrepaired []publish.Unrepaired `json:"unrepaired"`
			}{r, plan.Changes, plan.Unrepaired})
		case format.Text:
			first, second := writeReport, writePlan
			if f.apply {
				first, second = second, first
			}
			err := first(w, style)
			_, gapErr := io.WriteString(w, "\n")
			return errors.Join(err, gapErr, second(w, style))
		}
		return writeReport(w, style)
	}))
}
