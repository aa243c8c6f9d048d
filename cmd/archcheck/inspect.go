package main

import (
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/oci/imageref"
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
		Short: "Show what a registry holds: platforms, digests and visibility",
		Long: `Show what a registry holds under each name: its digest, who can pull it, and
each platform's manifest. The exit code is 1 if an image is absent or refused,
and 3 if one could not be read.`,
		Example: `  archcheck inspect ghcr.io/acme/app:1.4.0
  archcheck inspect --deep ghcr.io/acme/app:1.4.0
  archcheck inspect -o json nginx:1.27 redis:7`,
		Args: atLeastOne("an image"),
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, name := range names {
				if _, err := imageref.Parse(name); err != nil {
					return fmt.Errorf("%q is not an image reference: %w", name, err)
				}
			}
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
			images := make([]print.Image, len(names))
			var wg sync.WaitGroup
			for i, name := range names {
				wg.Go(func() {
					if image := client.Image(ctx, name, nil); deep {
						images[i] = print.Deep(ctx, client, image)
					} else {
						images[i] = print.ImageOf(image)
					}
				})
			}
			wg.Wait()
			progress.Clear()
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
