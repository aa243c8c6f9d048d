package builds

import (
	"context"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// Vet says why a candidate will not do for a platform, or returns "" to take it.
type Vet func(Candidate, report.Platform) (why string, err error)

// Pick finds at most one build for each of want, so that all can stand in one
// index. vet, if not nil, has the last word on each.
func (f *Finder) Pick(ctx context.Context, image *inspect.Image, want []report.Platform, vet Vet) map[report.Platform]Search {
	picks := map[report.Platform]Search{}
	var chosen []Candidate
	for _, p := range want {
		search := f.Find(ctx, image, p)
		candidates := search.Candidates
		search.Candidates = nil
		for _, c := range candidates {
			why, err := clash(c, chosen), error(nil)
			if why == "" && vet != nil {
				why, err = vet(c, p)
			}
			if err != nil {
				search.Err = err
				continue
			}
			if why == "" {
				search.Candidates, chosen = []Candidate{c}, append(chosen, c)
				break
			}
			search.Rejected = append(search.Rejected, c.Image.Name+" "+why)
		}
		picks[p] = search
	}
	return picks
}

// clash says why c cannot stand beside the builds already chosen, or returns "".
func clash(c Candidate, chosen []Candidate) string {
	for _, other := range chosen {
		if why := c.differs(other); why != "" {
			return fmt.Sprintf("is another build than %s: %s", other.Image.Name, why)
		}
		if other.Entry.Target() == c.Entry.Target() && other.Entry.Digest != c.Entry.Digest {
			return fmt.Sprintf("is a second %s image beside %s", c.Entry.Target(), other.Image.Name)
		}
	}
	return ""
}

// differs says how c and other show that they were built from different sources,
// or returns "". Some builders put the revision in an annotation and in no label.
func (c Candidate) differs(other Candidate) string {
	ours, theirs := c.Entry.Config.Labels, other.Entry.Config.Labels
	key := Skew(ours, theirs)
	if key == "" {
		ours, theirs = c.Image.Annotations, other.Image.Annotations
		key = Skew(map[string]string{ocispec.AnnotationRevision: ours[ocispec.AnnotationRevision]}, theirs)
	}
	if key == "" {
		return ""
	}
	return fmt.Sprintf("its %s is %s, not %s", key, ours[key], theirs[key])
}

// CheckTemplate returns an error if template cannot name a build.
func CheckTemplate(template string) error {
	name := expand(template, imageref.Ref{Registry: "registry.example", Path: "app", Tag: "1"}, "linux/arm/v7")
	_, err := imageref.Parse(name)
	switch {
	case strings.ContainsAny(name, "{}"):
		return fmt.Errorf("%q has an unknown field: there are {repo}, {tag}, {os}, {arch} and {variant}", template)
	case err != nil:
		return fmt.Errorf("%q does not give an image reference, as {repo}:{tag}_{arch} does: %w", template, err)
	case !imageref.HasVersion(name):
		// It would mean :latest, which is no release.
		return fmt.Errorf("%q needs a repository and a tag, as in {repo}:{tag}_{arch}", template)
	case !strings.Contains(template, "{tag}"):
		return fmt.Errorf("%q has no {tag}, so it could name a build of any release: add such a build with assemble", template)
	}
	return nil
}
