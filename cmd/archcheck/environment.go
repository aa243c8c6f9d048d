package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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
Separate several values with commas. --unreleased, --force and --apply have no
variable, so that they reach only the step that they are written in.

Examples:
  ARCHCHECK_PLATFORMS=linux/amd64,linux/arm64 archcheck verify chart/`,
	}
}

// applyEnvironment sets the flags that the command line left out.
func applyEnvironment(cmd *cobra.Command, args []string) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		variable := variableFor(flag.Name)
		text := strings.TrimSpace(os.Getenv(variable))
		// These describe a release. In diagnose they would misstate a cluster, or hide its pods.
		if cmd.Name() == "diagnose" && slices.Contains([]string{"platforms", "nodes", "namespace"}, flag.Name) {
			text = ""
		}
		switch {
		case flag.Changed || err != nil:
		case text == "":
			err = applyHelm(cmd, flag, args)
		case !slices.Contains(pipelineFlags, flag.Name):
			cmd.PrintErrf("archcheck: %s is not read: give --%s on the command line\n", variable, flag.Name)
		default:
			for _, value := range valuesFor(flag, text) {
				if fault := cmd.Flags().Set(flag.Name, value); fault != nil {
					err = fmt.Errorf("%s: %w", variable, fault)
				}
			}
		}
	})
	return err
}

// valuesFor splits a variable's text for the flags that are repeated.
func valuesFor(flag *pflag.Flag, text string) []string {
	if flag.Name != "rewrite" && flag.Name != "output" {
		return []string{text}
	}
	var values []string
	for value := range strings.SplitSeq(text, ",") {
		values = append(values, strings.TrimSpace(value))
	}
	// The variable is meant for the gate's reports. Another command in the same
	// pipeline must neither fail on its formats nor overwrite its files.
	if out, ok := flag.Value.(*outputFlags); flag.Name == "output" && (!ok || out.listOnly) {
		return slices.DeleteFunc(values, func(value string) bool { return !slices.Contains(formatsOf(flag), value) })
	}
	return values
}

// applyHelm restores a flag that Helm takes off a plugin's command line.
// Helm fills in a namespace even if none was given, which must not narrow a dump.
func applyHelm(cmd *cobra.Command, flag *pflag.Flag, args []string) error {
	value := os.Getenv(map[string]string{"namespace": "HELM_NAMESPACE", "context": "HELM_KUBECONTEXT"}[flag.Name])
	if value == "" || os.Getenv("HELM_PLUGIN_NAME") != "archcheck" || cmd.Name() == "diagnose" && len(args) > 0 {
		return nil
	}
	return cmd.Flags().Set(flag.Name, value)
}
