// Archcheck checks that every image a release names will pull and start on every
// platform it promises, and repairs published tags.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	_ "github.com/archcheck/archcheck/cmd/archcheck/internal/quickstart" // a shorter start
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// The exit codes, the same in every output format.
const (
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
)

// exitError ends a command with a code. Every other error gets exitUsage.
// err is nil when the report has said it all.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprint("exit status ", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// exitFor turns a verdict into a command's result.
func exitFor(result report.Result) error {
	switch result {
	case report.Pass:
		return nil
	case report.Fail:
		return &exitError{code: exitFailed}
	}
	return &exitError{code: exitIncomplete}
}

// exitForReport is [exitFor] for any report, even a list of images, which has no verdict.
func exitForReport(r *report.Report) error {
	switch {
	case slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return f.Check == report.Unreadable }):
		return &exitError{code: exitUsage}
	case r.Result == "" && !slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return f.Severity == report.Error }):
		return nil
	}
	return exitFor(r.Result)
}

// stopped is why a run ended early, in a user's words. It wraps the context
// error that libraries look for.
type stopped struct {
	why string
	err error
}

func (s stopped) Error() string { return s.why }
func (s stopped) Unwrap() error { return s.err }

func main() {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		signal.Stop(signals) // a second one kills
		cancel(stopped{"the run was interrupted", context.Canceled})
	}()
	log.SetOutput(terminal.CleanWriter(os.Stderr)) // libraries quote their input there
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	wrapped := fmt.Sprintf(".FlagUsagesWrapped %d", terminal.Detect(stdout).Width)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", wrapped))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := &exitError{code: exitUsage, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		// Cobra indents its suggestions with tabs, which would be spelled out.
		text := strings.ReplaceAll(strings.TrimRight(blameVariables(cmd, err).Error(), "\n"), "\n\t", "\n  ")
		_, _ = fmt.Fprintln(stderr, "archcheck:", terminal.CleanLines(text))
	}
	return exit.code
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "archcheck",
		Short: "Check that a release's images pull and start on every platform it promises",
		Long: `archcheck finds every image that a chart, an OLM bundle or a manifest names,
checks in the registry that each has the required platforms and visibility, and
repairs published tags.

Exit codes: 0 passed, 1 findings, 2 bad usage or input, 3 not all was checked.`,
		Example:       "  archcheck verify --platforms linux/amd64,linux/arm64 chart/",
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("archcheck {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		return cmp.Or(refuseEmpty(cmd), applyEnvironment(cmd, args), spareInputs(cmd, args))
	}
	root.AddCommand(
		newVerify(),
		newImages(),
		newInspect(),
		newDiagnose(),
		newAssemble(),
		newRetag(),
		newPromote(),
		newFix(),
		newInit(),
		newExplain(),
		newVersion(),
		newCompletion(),
		newEnvironmentHelp(),
	)
	for _, cmd := range root.Commands() {
		completeFlags(cmd)
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Example = "  archcheck help verify\n  archcheck help environment"
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	return root
}

// refuseEmpty catches --policy "$UNSET", which would hold the release to less
// than was meant.
func refuseEmpty(cmd *cobra.Command) error {
	for _, name := range []string{"policy", "visibility", "nodes"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", name)
		}
	}
	return nil
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
}

// atLeastOne is an argument check that names what is missing.
func atLeastOne(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usageError(cmd, fmt.Errorf("%s needs %s", cmd.Name(), what))
		}
		return nil
	}
}
