package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newCompletion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell's completion script",
		Long: `Print the script that completes commands, flags, their values and the names of
checks. Load it from the shell's start-up file.`,
		Example: `  source <(archcheck completion bash)
  source <(archcheck completion zsh)
  archcheck completion fish | source
  archcheck completion powershell | Out-String | Invoke-Expression`,
		ValidArgs: []cobra.Completion{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(atLeastOne("a shell: bash, zsh, fish or powershell"), cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(out)
			}
		},
	}
}

// completeFlags gives each flag of a command its completions.
func completeFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		switch {
		case takesFile(flag):
			return // which is the shells' default
		case flag.Name == "platforms":
			complete = completePlatforms
		case flag.Name == "visibility":
			complete = oneOf("public", "private", "any")
		case flag.Name == "fail-on":
			complete = oneOf("error", "warning")
		case flag.Name == "output":
			complete = oneOf(flag.Value.(*outputFlags).formats()...)
		}
		// This fails only for a flag that has its own, which then stays.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete)
	})
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completePlatforms completes the last item of a comma-separated list.
func completePlatforms(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	before := typed[:strings.LastIndex(typed, ",")+1]
	var choices []cobra.Completion
	for _, p := range []string{
		"linux/amd64", "linux/arm64", "linux/arm/v7", "linux/arm/v6", "linux/ppc64le", "linux/s390x", "linux/riscv64", "linux/386", "windows/amd64",
	} {
		if strings.HasPrefix(before+p, typed) && !strings.Contains(before, p+",") {
			choices = append(choices, before+p)
		}
	}
	return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
