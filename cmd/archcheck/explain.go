package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/manual"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/spelling"
	"github.com/archcheck/archcheck/report"
)

func newExplain() *cobra.Command {
	var names []report.Check
	var choices []cobra.Completion
	for _, info := range report.Checks() {
		names = append(names, info.Check)
		choices = append(choices, cobra.CompletionWithDesc(string(info.Check), info.Summary))
	}
	return &cobra.Command{
		Use:       "explain [CHECK]",
		Short:     "Give a check's cause, an example and the remedy",
		Long:      "Give a check's cause, an example and the remedy.\nWithout a name, list the checks.",
		Example:   "  archcheck explain platform-missing\n  archcheck explain",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: choices,
		RunE: func(cmd *cobra.Command, args []string) error {
			style := terminal.Detect(cmd.OutOrStdout())
			text := manual.List(style)
			if len(args) > 0 {
				info, ok := report.Check(strings.ToLower(args[0])).Info()
				if !ok {
					return fmt.Errorf("unknown check %q: %s", args[0], spelling.Hint(args[0], names))
				}
				text = manual.For(info).Text(style)
			}
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
}
