package main

import "github.com/spf13/cobra"

func newVerify() *cobra.Command {
	var flags gateFlags
	var out outputFlags
	cmd := &cobra.Command{
		Use:   "verify TARGET...",
		Short: "Check every image that a release names",
		Long: `Check that every image a target names exists, can be pulled by a stranger and
has every required platform.

A TARGET is a chart (folder, .tgz or oci://), an OLM bundle, CSV or catalog, a
kustomization, a Compose file, manifests (a file, a folder or -), a text list of
images, or an image.`,
		Example: `  archcheck verify --platforms linux/amd64,linux/arm64 chart/
  archcheck verify --deep ghcr.io/acme/app:1.4.0
  archcheck verify --unreleased 'ghcr.io/acme/**' -o sarif=out.sarif deploy/`,
		Args: atLeastOne(aTarget),
		RunE: func(cmd *cobra.Command, targets []string) error {
			ctx, g, err := flags.open(cmd, targets, defaultTimeout)
			if err != nil {
				return err
			}
			defer g.close()
			r, err := g.verify(ctx)
			if err != nil {
				return err
			}
			if err := out.write(cmd, r, g.opts.FailOn); err != nil {
				return err
			}
			return exitFor(r.Result)
		},
	}
	flags.register(cmd)
	out.register(cmd)
	return cmd
}
