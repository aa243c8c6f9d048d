package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
)

// baselineFlags say which faults are old, and so do not fail the run.
type baselineFlags struct {
	file, since string
}

func (f *baselineFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "baseline", "", "fail only what this earlier JSON report, in `FILE`, does not have")
	cmd.Flags().StringVar(&f.since, "since", "", "fail only what is new since the Git revision `REF`")
}

func (f *baselineFlags) apply(opts *gate.Options) (err error) {
	opts.Since = f.since
	if f.file == "" {
		return nil
	}
	if opts.Verify.Baseline, err = gate.ReadBaseline(f.file); err != nil {
		return fmt.Errorf("--baseline: %w", err)
	}
	return nil
}
