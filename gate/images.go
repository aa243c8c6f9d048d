package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// Images lists the images and where each is written. It asks a registry only
// for a target that is named like an OLM bundle or catalog. The report has no
// verdict, and its only findings are about what could not be read.
func (g *Gate) Images(ctx context.Context) (*report.Report, error) {
	var parts []*report.Report
	for _, r := range g.releases {
		found := *r.found
		found.References = slices.DeleteFunc(slices.Clone(found.References), isRemoteChart)
		parts = append(parts, g.opts.verify(r.policy).List(&found))
		for _, ref := range found.References {
			if !isOLMTarget(ref) {
				continue
			}
			inner, err := g.contents(ctx, r, ref)
			if err != nil {
				return nil, err
			}
			if inner != nil {
				parts = append(parts, g.opts.verify(r.policy).List(inner))
			}
		}
	}
	return g.combine(parts), nil
}

// isRemoteChart reports whether ref is where images are written, not one of them.
func isRemoteChart(ref discover.Reference) bool {
	return ref.Data && strings.HasPrefix(ref.Origin.Written, "oci://")
}

func isOLMTarget(ref discover.Reference) bool {
	parsed, _ := imageref.ParseAny(ref.Image)
	return ref.Argument && parsed.NamedLikeOLM()
}

// contents returns what a bundle or catalog names, or nil for any other image.
func (g *Gate) contents(ctx context.Context, r *release, ref discover.Reference) (*discover.Result, error) {
	image := g.opts.Client.Image(ctx, ref.Image, nil)
	if image.Err != nil {
		return &discover.Result{Unread: []discover.Unread{{Name: ref.Image, Origin: ref.Origin, Err: image.Err}}}, nil
	}
	return discover.Open(ctx, ref.Image, image.Labels(), g.opts.discover(r.policy))
}
