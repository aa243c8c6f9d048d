package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/discover"
)

const aTarget = "a target: a chart, an OLM bundle, a kustomization, manifests, a list of images or an image"

// targetFlags say how targets are read.
type targetFlags struct {
	policyFile string
	opts       discover.Options
}

func (f *targetFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.policyFile, "policy", "", "policy `FILE` (default: the nearest .archcheck.yaml)")
	flags.StringArrayVar(&f.opts.Exclude, "exclude", nil, "in a folder, pass over the paths that match `GLOB`, and all below them (repeatable)")
	flags.Var((*sourceFlag)(&f.opts.Sources), "source", "read a Git repository from a folder, as `URL=DIR` (repeatable)")
	flags.BoolVar(&f.opts.NoFetch, "no-fetch", false, "fetch no chart, Git repository or file that an input names")
	flags.StringSliceVarP(&f.opts.Chart.Values, "values", "f", nil, "chart values from `FILE` (repeatable)")
	flags.StringArrayVar(&f.opts.Chart.Set, "set", nil, "chart values, as `KEY=VALUE` (repeatable)")
	flags.StringArrayVar(&f.opts.Chart.SetString, "set-string", nil, "chart values that stay strings, as `KEY=VALUE` (repeatable)")
	flags.StringArrayVar(&f.opts.Chart.SetJSON, "set-json", nil, "chart values, as `KEY=JSON` or a JSON object (repeatable)")
	flags.StringArrayVar(&f.opts.Chart.SetFile, "set-file", nil, "chart values read from files, as `KEY=FILE` (repeatable)")
	flags.StringArrayVar(&f.opts.Chart.SetLiteral, "set-literal", nil, "one chart value taken as it is, as `KEY=TEXT` (repeatable)")
	flags.StringVar(&f.opts.Chart.Repository, "chart-repo", "", "`URL` of the repository that has the charts named as targets")
	flags.StringVar(&f.opts.Chart.Version, "version", "", "`VERSION` or range of a published chart (default: the newest)")
	flags.BoolVar(&f.opts.Chart.IsUpgrade, "is-upgrade", false, "render charts as for an upgrade")
	flags.StringVar(&f.opts.Chart.KubeVersion, "kube-version", "", "Kubernetes `VERSION` that charts are rendered for")
	flags.StringSliceVarP(&f.opts.Chart.APIVersions, "api-versions", "a", nil, "further API `VERSIONS` for charts' Capabilities")
	flags.StringVarP(&f.opts.Chart.Namespace, "namespace", "n", "default", "`NAMESPACE` that charts are rendered for")
	flags.StringVar(&f.opts.Chart.ReleaseName, "release-name", "release", "release `NAME` that charts are rendered with")
	flags.BoolVar(&f.opts.Chart.Optional, "optional", false, "also render the components that a chart's values switch off")
}

// sourceFlag gathers URL=DIR arguments. pflag's own map flag would split them at commas.
type sourceFlag map[string]string

func (s *sourceFlag) String() string { return "" }
func (s *sourceFlag) Type() string   { return "stringArray" }

func (s *sourceFlag) Set(text string) error {
	if *s == nil {
		*s = sourceFlag{}
	}
	// Discovery refuses one without a folder. An error from here would be printed with the URL's login.
	url, dir, _ := strings.Cut(text, "=")
	(*s)[url] = dir
	return nil
}

// muteLibraries discards what is written to os.Stderr until the function that it
// returns is called. Kustomize prints advice on deprecated fields there, and has
// no switch for it. Commands write to the stream that they were given.
func muteLibraries() func() {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return func() {}
	}
	stderr, logged := os.Stderr, log.Writer()
	os.Stderr = null
	log.SetOutput(null)
	return func() {
		os.Stderr = stderr
		log.SetOutput(logged)
		_ = null.Close()
	}
}
