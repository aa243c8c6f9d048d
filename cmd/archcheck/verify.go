package main

import (
	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/report/format"
)

func newVerify() *cobra.Command {
	var flags gateFlags
	var old baselineFlags
	var out outputFlags
	cmd := &cobra.Command{
		Use:   "verify TARGET...",
		Short: "Check every image that a release names",
		Long: `Check that every image a target names exists, can be pulled by a stranger and
has every required platform.

A TARGET is a chart (folder, .tgz or oci://), an OLM bundle, CSV or catalog, a
kustomization (folder or Git URL), a Compose file, manifests (a file, a folder or
-), a text list of images, or an image: in a registry, an OCI layout or an archive.
The releases of Flux, Argo CD and k3s are followed to what they deploy.`,
		Example: `  archcheck verify --platforms linux/amd64,linux/arm64 chart/
  archcheck verify --since origin/main .
  archcheck verify --deep ghcr.io/acme/app:1.4.0
  archcheck verify --unreleased 'ghcr.io/acme/**' -o sarif=out.sarif deploy/`,
		Args: atLeastOne(aTarget),
		RunE: func(cmd *cobra.Command, targets []string) error {
			s, err := flags.start(cmd, targets, defaultTimeout)
			if err != nil {
				return err
			}
			defer s.close()
			if err := old.apply(&s.opts); err != nil {
				return err
			}
			g, err := s.open(targets)
			if err != nil {
				return err
			}
			r, err := g.Verify(s.ctx)
			if err != nil {
				return err
			}
			if out.has(format.SARIF) {
				unmute := muteLibraries() // the targets are read again to try the edits
				g.PlanEdits(s.ctx, r)
				unmute()
			}
			return s.finish(&out, r)
		},
	}
	flags.register(cmd)
	old.register(cmd)
	out.register(cmd)
	return cmd
}
