package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/spelling"
)

// pipelineFlags can be set once for a whole pipeline, in ARCHCHECK_* variables.
// Flags that waive findings or permit writes are left out on purpose: a variable
// outlives the step that it was meant for.
var pipelineFlags = []string{
	"platforms", "visibility", "policy", "deep", "nodes", "fail-on",
	"kube-version", "api-versions", "namespace", "release-name", "optional",
	"rewrite", "plain-http", "insecure", "ca-file", "timeout", "concurrency", "no-cache", "verbose",
	"output",
}

func variableFor(flag string) string {
	return "ARCHCHECK_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// newEnvironmentHelp is a help topic, having nothing to run.
func newEnvironmentHelp() *cobra.Command {
	var list strings.Builder
	for _, flag := range pipelineFlags {
		fmt.Fprintf(&list, "  %-24s --%s\n", variableFor(flag), flag)
	}
	return &cobra.Command{
		Use:   "environment",
		Short: "Variables that stand for flags",
		Long: `Each of these variables stands for its flag, in the commands that have the flag.
The command line wins over a variable, and a variable over the policy.

` + list.String() + `
Separate several values with commas. Flags that excuse findings or permit writes,
such as --unreleased, --since and --force, have no variable, so that they reach
only the step that they are written in.

Examples:
  ARCHCHECK_PLATFORMS=linux/amd64,linux/arm64 archcheck verify chart/`,
	}
}

// setBy is the annotation that marks a flag as set by its variable.
const setBy = "variable"

// applyEnvironment sets the flags that the command line left out.
func applyEnvironment(cmd *cobra.Command, args []string) (err error) {
	warnOfTypos(cmd)
	var unread []string
	switch {
	case cmd.Name() == "diagnose":
		// These describe a release. Here they would misstate a cluster, or hide its pods.
		unread = []string{"platforms", "nodes", "namespace"}
	case cmd.Name() == "assemble":
		unread = []string{"deep"} // it reads no policy, so it would refuse what the pipeline's gate waives
	case cmd.Flags().Changed("nodes"):
		unread = []string{"platforms"} // the command line has set them
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		variable := variableFor(flag.Name)
		text := strings.TrimSpace(os.Getenv(variable))
		switch {
		case flag.Changed || err != nil:
		case flag.Name == "version": // ARCHCHECK_VERSION is a pipeline's own, for the release of archcheck that it installs
		case text == "" || slices.Contains(unread, flag.Name):
			err = applyHelm(cmd, flag, args)
		case !slices.Contains(pipelineFlags, flag.Name):
			cmd.PrintErrf("archcheck: %s is not read: give --%s on the command line\n", variable, flag.Name)
		default:
			for _, value := range valuesFor(flag, text) {
				err = cmp.Or(err, cmd.Flags().Set(flag.Name, value))
			}
			err = cmp.Or(err, cmd.Flags().SetAnnotation(flag.Name, setBy, []string{variable}))
			if err != nil {
				err = fmt.Errorf("%s: %w", variable, err)
			}
		}
	})
	return err
}

// warnOfTypos speaks up for a misspelt variable, which would weaken the gate in
// silence. Other names, such as a pipeline's own ARCHCHECK_VERSION, are let be.
func warnOfTypos(cmd *cobra.Command) {
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, "ARCHCHECK_")
		if !ours {
			continue
		}
		if meant, ok := spelling.Near(name, pipelineFlags); ok && variableFor(meant) != variable {
			cmd.PrintErrf("archcheck: %s is not read: did you mean %s?\n", terminal.Clean(variable), variableFor(meant))
		}
	}
}

// blameVariables adds to an error about a flag that the user never typed.
func blameVariables(cmd *cobra.Command, err error) error {
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return strings.ContainsRune(" :,\n", r) })
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if variable := flag.Annotations[setBy]; variable != nil && slices.Contains(words, "--"+flag.Name) {
			err = fmt.Errorf("%w\n--%s was set by %s", err, flag.Name, variable[0])
		}
	})
	return err
}

// valuesFor splits a variable's text for the flags that are repeated.
func valuesFor(flag *pflag.Flag, text string) []string {
	out, isOutput := flag.Value.(*outputFlags)
	if !isOutput && flag.Name != "rewrite" {
		return []string{text}
	}
	var values []string
	for value := range strings.SplitSeq(text, ",") {
		value = strings.TrimSpace(value)
		// The variable is meant for the gate's reports. Another command in the same
		// pipeline must neither fail on its formats nor overwrite its files.
		foreign := isOutput && out.only != nil && !slices.Contains(out.formats(), strings.ToLower(value))
		if value != "" && !foreign {
			values = append(values, value)
		}
	}
	return values
}

// applyHelm restores a flag that Helm takes off a plugin's command line.
// Helm fills in a namespace even if none was given, which must not narrow a dump.
func applyHelm(cmd *cobra.Command, flag *pflag.Flag, args []string) error {
	value := os.Getenv(map[string]string{"namespace": "HELM_NAMESPACE", "context": "HELM_KUBECONTEXT"}[flag.Name])
	readsDump := cmd.Name() == "diagnose" && len(args) > 0
	if value == "" || os.Getenv("HELM_PLUGIN_NAME") != "archcheck" || readsDump {
		return nil
	}
	return cmd.Flags().Set(flag.Name, value)
}
