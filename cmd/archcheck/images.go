package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/print"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

func newImages() *cobra.Command {
	var targets targetFlags
	var registry registryFlags
	out := outputFlags{only: []print.Format{print.Text, print.JSON, print.Markdown}}
	cmd := &cobra.Command{
		Use:   "images TARGET...",
		Short: "List the images that a release names, and where each is written",
		Long: `List the images that a target names, and where each is written. No registry is
asked about them: only remote charts are fetched, and an image given on the
command line whose name has bundle, catalog or index in it.`,
		Example: `  archcheck images chart/
  archcheck images --optional -f values-prod.yaml -o json chart/`,
		Args: atLeastOne(aTarget),
		RunE: func(cmd *cobra.Command, args []string) error {
			releases, err := targets.releases(args)
			if err != nil {
				return err
			}
			client, err := registry.client(cmd)
			if err != nil {
				return err
			}
			defer client.Close()
			ctx, cancel := registry.context(cmd, defaultTimeout)
			defer cancel()
			if err := targets.find(ctx, releases, discover.Options{Fetcher: client, Stdin: cmd.InOrStdin(), CacheDir: registry.cacheDir()}); err != nil {
				return err
			}
			var list *report.Report
			for _, r := range releases {
				one, err := listImages(ctx, client, r)
				if err != nil {
					return err
				}
				list = combine(list, one)
			}
			if err := out.write(cmd, list, report.Error); err != nil || len(list.Findings) == 0 {
				return err
			}
			return exitFor(report.Incomplete)
		},
	}
	cmd.Flags().SortFlags = false
	targets.register(cmd)
	registry.register(cmd)
	out.register(cmd)
	return cmd
}

func listImages(ctx context.Context, client *inspect.Client, r *release) (*report.Report, error) {
	// A chart is where the images are written, not one of them.
	r.found.References = slices.DeleteFunc(r.found.References, func(ref discover.Reference) bool {
		return ref.Data && strings.HasPrefix(ref.Origin.Written, "oci://")
	})
	list := verify.List(r.found)
	for _, ref := range r.found.References {
		if parsed, _ := imageref.Parse(ref.Image); !ref.Direct || ref.Origin.File != "" || !parsed.NamedLikeOLM() {
			continue
		}
		image := client.Image(ctx, ref.Image, nil)
		inner := &discover.Result{Unread: []discover.Unread{{Name: ref.Image, Origin: ref.Origin, Err: image.Err}}}
		if image.Err == nil {
			var err error
			if inner, err = discover.Open(ctx, ref.Image, image.Labels(), discover.Options{Policy: r.policy, Fetcher: client}); err != nil {
				return nil, err
			}
		}
		if inner != nil {
			list = combine(list, verify.List(inner))
		}
	}
	return list, nil
}
