package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/publish"
)

func newAssemble() *cobra.Command {
	var flags tagFlags
	cmd := &cobra.Command{
		Use:   "assemble SOURCE... --tag DEST",
		Short: "Add platforms to the index at a tag, or create it",
		Long: `Add the images of each SOURCE to the index at DEST, or create it. A SOURCE is a
lone manifest or an index, in any registry, and its platform is read from its
config.

What DEST holds is kept, and its old digest gets a backup tag. The tag is
written last, so a failure leaves it as it was. A second run writes nothing.`,
		Example: `  archcheck assemble --tag ghcr.io/acme/app:1.4.0 ghcr.io/acme/app:1.4.0-amd64 ghcr.io/acme/app:1.4.0-arm64
  archcheck assemble --dry-run --force --tag ghcr.io/acme/app:1.4.0 ci.example/app:rebuilt-arm64`,
		Args: atLeastOne("a source image"),
		RunE: func(cmd *cobra.Command, sources []string) error {
			return flags.run(cmd, func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
				return p.Assemble(ctx, sources, flags.tags)
			})
		},
	}
	flags.register(cmd, forceIndex)
	return cmd
}

const forceIndex = "allow replacing a platform's working image, and moving a signed tag to an unsigned index"
