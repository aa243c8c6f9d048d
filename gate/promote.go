package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
)

// PromoteOptions say how [Gate.Promote] publishes a release.
type PromoteOptions struct {
	// Released is a client with no rewrites, for the check that follows the copies.
	Released *inspect.Client
	// DryRun only verifies the staged release and plans the copies.
	DryRun bool
}

// Promotion is what [Gate.Promote] planned or did. It marshals to the JSON that promote prints.
type Promotion struct {
	// Report is of the released names if Released is set, and else of the staged copies.
	*report.Report
	Released bool `json:"released"`
	// Changes is empty if the staged release did not pass.
	Changes []publish.Change `json:"changes"`
}

// Promote publishes a staged release. The gate's client must have rewrites that
// lead from the released names to the staged copies. If the release passes with
// those, each is copied to its released name, and the released names are verified.
//
// Once the staged release has been verified, Promote returns a promotion even with
// an error, which is then one of package publish.
func (g *Gate) Promote(ctx context.Context, publisher *publish.Publisher, opts PromoteOptions) (*Promotion, error) {
	if opts.Released == nil || registry.Of(opts.Released).HasRewrites() {
		return nil, errors.New("the options need a client with no rewrites")
	}
	if len(g.opts.Verify.Unreleased) > 0 {
		return nil, errors.New("--unreleased is for a pull request: here it would publish a release without its images")
	}
	g = g.withStagedSources()
	staging := *g
	staging.opts.Verify.Staged = true
	staged, err := staging.Verify(ctx)
	if err != nil {
		return nil, err
	}
	result := &Promotion{Report: staged, Changes: []publish.Change{}}
	if staged.Result != report.Pass {
		return result, nil
	}
	if doubts := g.doubtfulImages(ctx, staged); len(doubts) > 0 {
		return result, oci.Mark(fmt.Errorf("%s\nBuild it under its released name or, if it is the right image, select it by its position, as in --from REPOSITORY=oci:PATH:@0", doubts[0]), publish.ErrRefused)
	}
	images, notes, err := g.stagedImages(ctx, staged)
	if err != nil {
		return result, err
	}
	if len(images) == 0 {
		return nil, fmt.Errorf("nothing to promote: none of the release's images is staged under the names given. It names %s", phrase.Some(imageNames(staged), 4))
	}
	if !g.opts.Discover.Chart.Optional && slices.ContainsFunc(g.releases, (*release).hasChart) {
		notes = append(notes, "If the chart has parts that are off by default, their images are promoted only with --optional or a profile.")
	}
	staged.Notes = append(staged.Notes, notes...)
	plan, err := publisher.Promote(ctx, images)
	if err != nil {
		return result, err
	}
	result.Changes = plan.Changes
	if opts.DryRun {
		return result, plan.Err()
	}
	if err := publisher.Apply(ctx, plan); err != nil {
		return result, err
	}
	public := *g
	public.opts.Client = opts.Released
	released, err := public.Verify(ctx)
	if err != nil {
		return result, err
	}
	released.Notes = slices.Concat(released.Notes, notes, g.rewriteNotes())
	result.Report, result.Released = released, true
	return result, nil
}

// withStagedSources returns a gate whose release also names the charts and artifacts that
// were read from staging for a release object or as dependencies, so that they go along.
func (g *Gate) withStagedSources() *Gate {
	if len(g.releases) == 0 {
		return g
	}
	client, first, found := registry.Of(g.opts.Client), *g.releases[0], *g.releases[0].found
	for name := range client.Opened.Range {
		ref, err := imageref.Parse(fmt.Sprint(name))
		if err == nil && client.Rewrite(ref) != "" && !g.isChart(ref.String()) {
			origin := report.Origin{Written: "oci://" + ref.String(), Via: report.Declared, Field: "a source of the targets"}
			found.References = append(slices.Clip(found.References), discover.Reference{Image: ref.String(), Origin: origin, Data: true})
		}
	}
	first.found = &found
	return &Gate{opts: g.opts, releases: append([]*release{&first}, g.releases[1:]...)}
}

func imageNames(r *report.Report) (names []string) {
	for _, image := range r.Images {
		names = append(names, image.Image)
	}
	return names
}

// stagedImages returns the copies that release the images of r, each by the digest
// that was verified. The notes name those that stay behind.
func (g *Gate) stagedImages(ctx context.Context, r *report.Report) (images []publish.Promotion, notes []string, err error) {
	client := registry.Of(g.opts.Client)
	var charts []publish.Promotion
	for _, image := range r.Images {
		dest, err := imageref.Parse(image.Image)
		switch {
		case err != nil || client.Rewrite(dest) == "":
			continue
		case image.Digest == "":
			notes = append(notes, image.Image+" is not promoted, since it could not be read in staging.")
			continue
		case !slices.ContainsFunc(image.Origins, func(o report.Origin) bool { return !o.Via.Weak() }):
			notes = append(notes, image.Image+" is not promoted, since the release may never pull it. Name it as a target to promote it.")
			continue
		}
		if opened, ok := client.Opened.Load(image.Image); ok && opened != image.Digest {
			return nil, nil, fmt.Errorf("%s changed in staging while it was verified: run this again", image.Image)
		}
		source, err := client.Locate(ctx, image.Image)
		if err != nil {
			return nil, nil, err
		}
		if dest, err = g.releasedName(ctx, dest); err != nil {
			return nil, nil, err
		}
		// A chart, a bundle or a catalog must not appear before the images that it names.
		next := publish.Promotion{Source: source.WithDigest(image.Digest).String(), Dest: dest.String(), Last: len(image.Platforms) == 0 || dest.NamedLikeOLM()}
		if g.isChart(image.Image) {
			next.Last = true
			charts = append(charts, next)
		} else {
			images = append(images, next)
		}
	}
	return append(images, charts...), notes, nil
}

// releasedName returns where ref is to be written. A tag@digest pin gets its tag,
// unless that tag is another image in staging.
func (g *Gate) releasedName(ctx context.Context, ref imageref.Ref) (imageref.Ref, error) {
	if ref.Tag == "" || ref.Digest == "" {
		return ref, nil
	}
	client := registry.Of(g.opts.Client)
	staged, err := client.Locate(ctx, ref.WithTag(ref.Tag).String())
	if err != nil {
		return ref, err
	}
	now, err := oci.Lookup(ctx, client.Repository(staged), staged.Version())
	if err != nil {
		return ref, fmt.Errorf("cannot read %s: %w", staged, err)
	}
	if cmp.Or(now.String(), ref.Digest) != ref.Digest {
		return ref.WithDigest(ref.Digest), nil
	}
	return ref.WithTag(ref.Tag), nil
}

func (g *Gate) isChart(image string) bool {
	return slices.ContainsFunc(g.releases, func(r *release) bool {
		return slices.ContainsFunc(r.found.References, func(ref discover.Reference) bool { return ref.Image == image && isRemoteChart(ref) })
	})
}
