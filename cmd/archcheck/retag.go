package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/publish"
)

func newRetag() *cobra.Command {
	var flags tagFlags
	cmd := &cobra.Command{
		Use:   "retag SOURCE --tag DEST",
		Short: "Give an image another name, whole and with its digest unchanged",
		Long: `Give the image at SOURCE, in a registry or on disk, the name DEST. Every platform
goes along, with the referrers and cosign signatures of the index and of each child.

If DEST exists and is moved, its old digest gets a backup tag.`,
		Example: `  archcheck retag ghcr.io/acme/app:v1.4.0 --tag ghcr.io/acme/app:1.4.0
  archcheck retag --force staging.example/app:rc3 -t ghcr.io/acme/app:1.4.0 -t ghcr.io/acme/app:latest`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageError(cmd, errors.New("retag takes one source, and the destination as --tag DEST; assemble combines several sources"))
			}
			return atLeastOne("a source image")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd, func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
				return p.Retag(ctx, args[0], flags.tags)
			})
		},
	}
	flags.register(cmd, "allow moving a tag that exists")
	return cmd
}
