package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

func newInit() *cobra.Command {
	var flags gateFlags
	cmd := &cobra.Command{
		Use:   "init [TARGET...]",
		Short: "Write a policy from what a release supports today",
		Long: `Write a commented policy to .archcheck.yaml in the working folder, under which
the targets pass today and fail once they lose a platform. It has a rule for each
image that is an exception, a profile for each chart that needs values, and an
exclusion for fixtures and what cannot be read. Without a target it writes the
defaults.

It never overwrites or hides a policy, and writes nothing if an image could not
be checked.`,
		Example: "  archcheck init .\n  archcheck init --policy chart/.archcheck.yaml -f values-prod.yaml chart/",
		RunE:    func(cmd *cobra.Command, targets []string) error { return runInit(cmd, flags, targets) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringArrayVar(&flags.requirements.platforms, "platforms", nil, "require these `PLATFORMS`, comma-separated, however few images serve them")
	flags.targets.register(cmd)
	cmd.Flags().Lookup("policy").Usage = "write the policy to `FILE` (default " + policy.FileName + ")"
	flags.registry.register(cmd)
	return cmd
}

func runInit(cmd *cobra.Command, flags gateFlags, targets []string) error {
	file := cmp.Or(flags.targets.policyFile, policy.FileName)
	if _, err := os.Lstat(file); err == nil {
		return policyExists(file)
	}
	for _, target := range append(slices.Clone(targets), ".") {
		if found := policy.Find(target); found != "" && flags.targets.policyFile == "" {
			return policyExists(found)
		}
	}
	flags.targets.policyFile = "" // it is to be written, not read
	s, err := flags.start(cmd, targets, defaultTimeout)
	if err != nil {
		return err
	}
	defer s.close()
	unmute := muteLibraries()
	draft, err := gate.Init(s.ctx, targets, file, s.opts)
	unmute()
	s.progress.Clear()
	if unsettled, ok := errors.AsType[*gate.UnsettledError](err); ok {
		code := exitFailed
		if unsettled.Unreachable {
			code = exitIncomplete
		}
		return &exitError{code, errors.Join(err, new(outputFlags).write(cmd, unsettled.Report, report.Error))}
	}
	if err != nil {
		return s.readError(err)
	}
	if err := createFile(file, draft.YAML); errors.Is(err, fs.ErrExist) {
		return policyExists(file)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s.\n%s\n", terminal.Clean(file), terminal.CleanLines(draft.Summary))
	return err
}

func policyExists(file string) error {
	return &exitError{exitFailed, fmt.Errorf("%s already exists: edit it, or write another with --policy FILE", file)}
}

// createFile writes a new file whole, or leaves none.
func createFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
