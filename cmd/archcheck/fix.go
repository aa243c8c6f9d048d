package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
)

type fixFlags struct {
	opts  gate.FixOptions
	write writeFlags
	gate  gateFlags
	out   outputFlags
}

func newFix() *cobra.Command {
	var f fixFlags
	cmd := &cobra.Command{
		Use:   "fix TARGET...",
		Short: "Plan the repairs and source edits for verify's findings, and make them",
		Long: `Verify the targets, and plan what a registry write can mend: assemble a tag from
its per-architecture builds, add a missing v or non-v alias, flatten a nested
index, replace a lost child, or correct an entry whose config is right. With
--deep and --force, an image that cannot start is replaced by a build that can.
Only images of the same release are combined.

It also shows, as a diff, what an edit of the source can mend: a tag's v or its
quotes, a pinned digest, a short name, a CSV's architecture labels.

With --apply, fix writes to the images named on the command line or matched by
--repo. With --write, it edits the files. With neither, nothing is written. The
exit code is that of verify, run afterwards.`,
		Example: `  archcheck fix chart/
  archcheck fix --write --bump chart/
  archcheck fix --apply --repo 'ghcr.io/acme/*' chart/
  archcheck fix --apply --from '{repo}-ci:{tag}_{arch}' ghcr.io/acme/app:1.4.0`,
		Args: atLeastOne(aTarget),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.opts.Apply, "apply", false, "make the repairs in the registry, and verify again")
	flags.BoolVar(&f.opts.Write, "write", false, "make the edits of the source that keep the same release, and verify again")
	flags.BoolVar(&f.opts.Bump, "bump", false, "also edit the source to use the nearest release that has every platform")
	flags.BoolVar(&f.opts.Aliases, "aliases", false, "also move the other tags on a broken digest, such as 1.4 and latest")
	flags.StringArrayVar(&f.opts.Repos, "repo", nil, "allow writes to images that match `GLOB`, besides those named as targets (repeatable)")
	flags.StringArrayVar(&f.opts.From, "from", nil, "also look for builds at `TEMPLATE`, made of {repo}, {tag}, {os}, {arch} and {variant} (repeatable)")
	f.write.register(cmd, forceIndex)
	f.gate.register(cmd)
	_ = flags.MarkHidden("rewrite") // it is there to be refused
	f.out.register(cmd)
	return cmd
}

func (f *fixFlags) check(cmd *cobra.Command) error {
	for _, pattern := range f.opts.Repos {
		if err := glob.Check(pattern); err != nil {
			return fmt.Errorf("--repo: %w", err)
		}
	}
	for _, template := range f.opts.From {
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
	if f.write.dryRun {
		f.opts.Apply, f.opts.Write = false, false
	}
	if f.opts.Apply {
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
	publisher, err := f.write.publisher(cmd, s.opts.Client, &f.gate.registry, s.progress)
	if err != nil {
		return err
	}
	unmute := muteLibraries() // the targets are read again to try the edits
	outcome, err := g.Fix(s.ctx, publisher, f.opts)
	unmute()
	if outcome == nil {
		return err
	}
	s.progress.Clear()
	if err := f.print(cmd, outcome, s.opts.Verify.FailOn); err != nil {
		return err
	}
	switch {
	case err == nil:
		return exitForReport(outcome.Report)
	case outcome.Result == report.Fail:
		return &exitError{exitFailed, err}
	}
	return writeError(err)
}

// footer says what is left to ask for.
func (f *fixFlags) footer(o *gate.Outcome) string {
	changes, edits := map[publish.Status]int{}, map[report.EditStatus]int{}
	for _, c := range o.Changes {
		changes[c.Status]++
	}
	for _, e := range o.Edits {
		edits[e.Status]++
	}
	var sentences []string
	switch {
	case len(o.Changes)+len(o.Unrepaired)+len(o.Edits) == 0:
		return "Nothing to repair."
	case changes[publish.Planned] > 0:
		sentences = append(sentences, fmt.Sprintf("Pass --apply to repair %s.", phrase.Count(changes[publish.Planned], "tag")))
	case !f.opts.Apply && changes[publish.Withheld] > 0 && len(f.opts.Repos) == 0:
		sentences = append(sentences, "To repair, pass --apply and --repo.")
	}
	if n := edits[report.EditPlanned]; n > 0 {
		sentences = append(sentences, fmt.Sprintf("Pass --write to make %s.", phrase.Count(n, "edit")))
	}
	if len(sentences) > 0 && !f.opts.Apply && edits[report.EditDone] == 0 {
		sentences = slices.Insert(sentences, 0, "Nothing was written.")
	}
	return strings.Join(sentences, " ")
}

// print writes the plan and the report: the one that led to the plan or, after
// --apply or --write, the one that followed it.
func (f *fixFlags) print(cmd *cobra.Command, o *gate.Outcome, failOn report.Severity) error {
	writePlan := func(w io.Writer, style terminal.Style) error {
		plan := &publish.Plan{Changes: o.Changes, Unrepaired: o.Unrepaired}
		return print.Plan(w, plan, print.PlanOptions{Style: style, Reasons: !f.opts.Apply, Edits: o.Edits, Footer: f.footer(o)})
	}
	return f.out.writeWithPlan(cmd, planned{o, o.Report, writePlan, f.opts.Apply || f.opts.Write}, failOn)
}
