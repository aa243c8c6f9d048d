package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/report/format"
)

// writeFlags are the flags of every command that writes to a registry.
type writeFlags struct {
	dryRun  bool
	force   bool
	signKey string
	// openSources is the --deep of assemble.
	openSources bool
}

// register adds the flags. forced says what --force allows.
func (f *writeFlags) register(cmd *cobra.Command, forced string) {
	flags := cmd.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan, and write nothing")
	flags.BoolVar(&f.force, "force", false, forced)
	flags.StringVar(&f.signKey, "sign-key", "", "sign with the cosign private key in `FILE` before a tag moves (password: COSIGN_PASSWORD)")
}

// check refuses flags that no write may have, before any request is made.
func (f *writeFlags) check(cmd *cobra.Command, registry *registryFlags) error {
	if len(registry.rewrites) > 0 {
		return fmt.Errorf("%s refuses --rewrite, so that a write goes only where its name says: name the real repository", cmd.Name())
	}
	// An unset variable in a script must not turn signing off.
	if cmd.Flags().Changed("sign-key") && f.signKey == "" {
		return errors.New("--sign-key is empty")
	}
	return nil
}

func (f *writeFlags) publisher(cmd *cobra.Command, client *inspect.Client, registry *registryFlags, progress *terminal.Progress) (*publish.Publisher, error) {
	options := publish.Options{Force: f.force, Deep: f.openSources, SignKey: f.signKey, Password: []byte(os.Getenv("COSIGN_PASSWORD")), Flags: registry.carried()}
	show, copies := registry.showProgress(cmd, progress), map[string][2]int64{}
	options.Progress = func(tag string, done, total int64) {
		copies[tag] = [2]int64{done, total}
		done, total = 0, 0
		for _, c := range copies {
			done, total = done+c[0], total+c[1]
		}
		if len(copies) > 1 {
			tag = phrase.Count(len(copies), "tag")
		}
		show(fmt.Sprintf("copied %s of %s to %s", terminal.Bytes(done), terminal.Bytes(total), tag))
	}
	return publish.New(client, options)
}

// writeError gives an error of package publish its exit code.
func writeError(err error) error {
	switch {
	case err == nil || errors.Is(err, publish.ErrInvalid):
		return err
	case errors.Is(err, publish.ErrRefused):
		return &exitError{exitFailed, err}
	}
	return &exitError{exitIncomplete, err}
}

// planned is a report with the plan that goes with it.
type planned struct {
	// document holds both, for JSON.
	document  any
	report    *report.Report
	writePlan func(io.Writer, terminal.Style) error
	// planFirst says that the report followed the writes.
	planFirst bool
}

func (f *outputFlags) writeWithPlan(cmd *cobra.Command, p planned, failOn report.Severity) error {
	var err error
	// No other format has a place for the plan, or for the undo commands in it.
	if slices.ContainsFunc(f.destinations, func(d destination) bool {
		return d.file == "" && d.format != format.Text && d.format != format.JSON
	}) {
		err = p.writePlan(cmd.ErrOrStderr(), terminal.Detect(cmd.ErrOrStderr()))
	}
	return errors.Join(err, f.render(cmd, func(w io.Writer, as format.Format, style terminal.Style) error {
		writeReport := func(w io.Writer, style terminal.Style) error { return writeReport(w, as, style, p.report, failOn) }
		switch as {
		case format.JSON:
			return terminal.WriteJSON(w, p.document)
		case format.Text:
			first, second := writeReport, p.writePlan
			if p.planFirst {
				first, second = second, first
			}
			err := first(w, style)
			_, gapErr := io.WriteString(w, "\n")
			return errors.Join(err, gapErr, second(w, style))
		}
		return writeReport(w, style)
	}))
}

// tagFlags are the flags of the commands that write to the tags they are given.
type tagFlags struct {
	writeFlags
	tags     []string
	registry registryFlags
	out      outputFlags
}

func (f *tagFlags) register(cmd *cobra.Command, forced string) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringArrayVarP(&f.tags, "tag", "t", nil, "write to `DEST`, a repository and a tag (repeatable; required)")
	f.writeFlags.register(cmd, forced)
	f.registry.register(cmd)
	_ = cmd.Flags().MarkHidden("rewrite") // it is there to be refused
	f.out.only = textOrJSON
	f.out.register(cmd)
}

// run makes a plan, applies it unless this is a dry run, and prints it.
func (f *tagFlags) run(cmd *cobra.Command, makePlan func(context.Context, *publish.Publisher) (*publish.Plan, error)) error {
	if len(f.tags) == 0 {
		return usageError(cmd, fmt.Errorf("%s needs --tag DEST, which is the only way to name a destination", cmd.Name()))
	}
	if err := f.check(cmd, &f.registry); err != nil {
		return err
	}
	progress := terminal.NewProgress(cmd.ErrOrStderr())
	if f.openSources {
		f.registry.watchLayers(cmd, progress)
		limitMemory()
	}
	client, err := f.registry.client(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	publisher, err := f.publisher(cmd, client, &f.registry, progress)
	if err != nil {
		return err
	}
	ctx, cancel := f.registry.context(cmd, 0)
	defer cancel()
	plan, err := makePlan(ctx, publisher)
	progress.Clear()
	if err != nil {
		return writeError(err)
	}
	footer := ""
	err = plan.Err()
	switch {
	case f.dryRun:
		footer = "Dry run: nothing was written."
	case err != nil:
		footer = "Nothing was written."
	default:
		err = publisher.Apply(ctx, plan)
	}
	progress.Clear()
	printErr := f.out.render(cmd, func(w io.Writer, as format.Format, style terminal.Style) error {
		if as == format.JSON {
			return terminal.WriteJSON(w, plan)
		}
		return print.Plan(w, plan, print.PlanOptions{Style: style, Footer: footer})
	})
	return errors.Join(writeError(err), printErr)
}
