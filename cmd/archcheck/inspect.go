package main

import (
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/console"
	"github.com/archcheck/archcheck/internal/imageref"
	"github.com/archcheck/archcheck/internal/imageview"
	"github.com/archcheck/archcheck/internal/output"
)

func newInspect() *cobra.Command {
	var registry registryFlags
	var out plainOutputFlag
	cmd := &cobra.Command{
		Use:   "inspect IMAGE...",
		Short: "Show what a registry holds: platforms, digests and visibility",
		Long: `Show what a registry holds under each name: its digest, who can pull it, and each
platform's manifest. The exit code is 1 if an image is absent or refused, and 3
if one could not be read.`,
		Example: `  archcheck inspect ghcr.io/acme/app:1.4.0
  archcheck inspect -o json nginx:1.27 redis:7`,
		Args: atLeastOne("an image"),
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, name := range names {
				if _, err := imageref.Parse(name); err != nil {
					return fmt.Errorf("%q is not an image reference: %w", name, err)
				}
			}
			client, err := registry.client(cmd)
			if err != nil {
				return err
			}
			defer client.Close()
			ctx, cancel := registry.context(cmd, defaultTimeout)
			defer cancel()
			images := make([]imageview.Image, len(names))
			var wg sync.WaitGroup
			for i, name := range names {
				wg.Go(func() { images[i] = imageview.Of(client.Image(ctx, name, nil)) })
			}
			wg.Wait()
			view := imageview.New(images)
			if out.json {
				err = output.WriteJSON(cmd.OutOrStdout(), view)
			} else {
				err = view.WriteText(cmd.OutOrStdout(), console.Detect(cmd.OutOrStdout()))
			}
			if err != nil {
				return err
			}
			return exitFor(view.Result)
		},
	}
	cmd.Flags().SortFlags = false
	registry.register(cmd)
	out.register(cmd)
	return cmd
}
