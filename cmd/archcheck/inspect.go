package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/internal/print"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report/format"
)

func newInspect() *cobra.Command {
	var registry registryFlags
	out := outputFlags{only: textOrJSON}
	var deep bool
	cmd := &cobra.Command{
		Use:   "inspect IMAGE...",
		Short: "Show what a registry holds: platforms, digests, visibility and signatures",
		Long: `Show what a registry holds under each name: its digest, who can pull it, each
platform's manifest, and the signatures and referrers. An IMAGE may also be an OCI
layout or an archive. The exit code is 1 if an image is absent or refused, and 3
if one could not be read.`,
		Example: `  archcheck inspect ghcr.io/acme/app:1.4.0
  archcheck inspect --deep ghcr.io/acme/app:1.4.0
  archcheck inspect oci-archive:app.tar
  archcheck inspect -o json nginx:1.27 redis:7`,
		Args: atLeastOne("an image"),
		RunE: func(cmd *cobra.Command, names []string) error {
			progress, timeout := terminal.NewProgress(cmd.ErrOrStderr()), defaultTimeout
			if deep {
				registry.watchLayers(cmd, progress)
				limitMemory()
				timeout = 0
			}
			client, err := registry.client(cmd)
			if err != nil {
				return err
			}
			defer client.Close()
			ctx, cancel := registry.context(cmd, timeout)
			defer cancel()
			images, err := gate.Inspect(ctx, client, names, deep)
			progress.Clear()
			if err != nil {
				return err
			}
			view := print.NewView(images)
			err = out.render(cmd, func(w io.Writer, as format.Format, style terminal.Style) error {
				if as == format.JSON {
					return terminal.WriteJSON(w, view)
				}
				return view.WriteText(w, style)
			})
			if err != nil {
				return err
			}
			return exitFor(view.Result)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&deep, "deep", false, "read the layers, and show what each platform would start")
	registry.register(cmd)
	out.register(cmd)
	return cmd
}
