package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report/format"
)

// version is set by release builds, with -X main.version.
var version string

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func newVersion() *cobra.Command {
	out := outputFlags{only: textOrJSON}
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  archcheck version\n  archcheck version -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{currentVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return out.render(cmd, func(w io.Writer, as format.Format, _ terminal.Style) error {
				if as == format.JSON {
					return terminal.WriteJSON(w, v)
				}
				_, err := fmt.Fprintf(w, "archcheck %s (%s, %s)\n", v.Version, v.Go, v.Platform)
				return err
			})
		},
	}
	out.register(cmd)
	return cmd
}
