package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/report"
)

// doubtfulImages returns a sentence for each image that was taken to be the only
// one of a layout or an archive, although that looks like another image: it stands
// for a second name of the release too, or it was built as another version.
func (g *Gate) doubtfulImages(ctx context.Context, r *report.Report) []string {
	client, targets := registry.Of(g.opts.Client), g.targetImages()
	var doubts []string
	for _, image := range r.Images {
		released, err := imageref.Parse(image.Image)
		if err != nil || image.Digest == "" {
			continue
		}
		source, err := client.Locate(ctx, image.Image)
		if err != nil || !source.OnDisk() || source.Version() != "" {
			continue
		}
		tags, _ := client.OnDisk(source).Tags(ctx) // Locate has read them
		named := slices.Contains(tags, released.Tag)
		twin := slices.IndexFunc(r.Images, func(other report.Image) bool {
			ref, _ := imageref.Parse(other.Image)
			alias := named && ref.Repository() == released.Repository()
			return other.Digest == image.Digest && ref != released && ref.Digest == "" && client.Rewrite(ref) != "" && !alias
		})
		stale := slices.IndexFunc(tags, func(tag string) bool { return otherRelease(tag, released.Tag) })
		taken := fmt.Sprintf("%s was taken to be the only image in %s", image.Image, source.Path)
		switch {
		case twin >= 0 && !slices.Contains(targets, image.Image):
			doubts = append(doubts, fmt.Sprintf("%s, which stands for %s too.", taken, r.Images[twin].Image))
		case stale >= 0 && !named:
			doubts = append(doubts, fmt.Sprintf("%s, which is named %s.", taken, tags[stale]))
		}
	}
	return doubts
}

// otherRelease reports whether two tags are different full versions. A build's
// pre-release, such as 1.4.0-rc.1 or 0.0.0-dev, may become any release.
func otherRelease(built, released string) bool {
	a, errA := semver.StrictNewVersion(strings.TrimPrefix(built, "v"))
	b, errB := semver.StrictNewVersion(strings.TrimPrefix(released, "v"))
	return errA == nil && errB == nil && a.Prerelease() == "" && !a.Equal(b)
}
