package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
)

func newAssemble() *cobra.Command {
	var flags tagFlags
	var remove []string
	cmd := &cobra.Command{
		Use:   "assemble SOURCE... --tag DEST",
		Short: "Add platforms to the index at a tag, or create it",
		Long: `Add the images of each SOURCE to the index at DEST, or create it. A SOURCE is a
lone manifest or an index, in any registry or on disk, and its platform is read
from its config.

What DEST holds is kept, and its old digest gets a backup tag. The tag is
written last, so a failure leaves it as it was. A second run writes nothing.`,
		Example: `  archcheck assemble --tag ghcr.io/acme/app:1.4.0 ghcr.io/acme/app:1.4.0-amd64 ghcr.io/acme/app:1.4.0-arm64
  archcheck assemble --dry-run --force --tag ghcr.io/acme/app:1.4.0 ci.example/app:rebuilt-arm64
  archcheck assemble --remove linux/arm/v7 --force --tag ghcr.io/acme/app:1.4.0`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(remove) > 0 {
				return nil
			}
			return atLeastOne("a source image")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, sources []string) error {
			var platforms []report.Platform
			for _, text := range remove {
				list, err := platform.ParseList(text)
				if err != nil {
					return fmt.Errorf("--remove: %w", err)
				}
				platforms = append(platforms, list...)
			}
			return flags.run(cmd, func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
				return p.Remove(ctx, platforms, sources, flags.tags)
			})
		},
	}
	flags.register(cmd, forceIndex)
	cmd.Flags().StringArrayVar(&remove, "remove", nil, "take `PLATFORM` and its attestations out of the index; sources are then optional (repeatable)")
	cmd.Flags().BoolVar(&flags.openSources, "deep", false, "open each source, and refuse one that verify --deep would fail")
	return cmd
}

const forceIndex = "allow replacing or removing a platform's working image, and moving a signed tag to an unsigned index"
