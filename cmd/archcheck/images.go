package main

import (
	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/report/format"
)

func newImages() *cobra.Command {
	var flags gateFlags
	out := outputFlags{only: []format.Format{format.Text, format.JSON, format.Markdown}}
	cmd := &cobra.Command{
		Use:   "images TARGET...",
		Short: "List the images that a release names, and where each is written",
		Long: `List the images that a target names, and where each is written. No registry is
asked about them: only remote charts are fetched, and an image given on the
command line whose name has bundle, catalog or index in it.`,
		Example: `  archcheck images chart/
  archcheck images --optional -f values-prod.yaml -o json chart/`,
		Args: atLeastOne(aTarget),
		RunE: func(cmd *cobra.Command, targets []string) error {
			s, err := flags.start(cmd, targets, defaultTimeout)
			if err != nil {
				return err
			}
			defer s.close()
			s.opts.Shallow = true
			g, err := s.open(targets)
			if err != nil {
				return err
			}
			list, err := g.Images(s.ctx)
			if err != nil {
				return err
			}
			return s.finish(&out, list)
		},
	}
	cmd.Flags().SortFlags = false
	flags.targets.register(cmd)
	flags.registry.register(cmd)
	out.register(cmd)
	return cmd
}
