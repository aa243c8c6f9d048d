package builds

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// Need says which platforms an image needs other builds for.
type Need struct {
	// Image need not exist, but must be named by a tag.
	Image     *inspect.Image
	Platforms []report.Platform
	// Unstartable lists the platforms whose present entry cannot start, and
	// Damaged those whose entry has lost a layer.
	Unstartable, Damaged []report.Platform
	// Vet, if set, takes a closer look at a build that is otherwise acceptable.
	// Without it only manifests and configs are read.
	Vet Vet
}

// Vet says why a candidate will not do for a platform, or returns "" to take it.
type Vet func(Candidate, report.Platform) (why string, err error)

// Choice is the outcome of [Finder.Pick] for one platform.
type Choice struct {
	// Build is nil if none will do.
	Build *Candidate
	// Rejected says, in a sentence each, why other images of a fitting name will not do.
	Rejected []string
	// Err is a fault that left some name unchecked.
	Err error
}

// Pick chooses at most one build for each platform, so that all can stand in
// one index. Remedies and repairs both ask it, so they name the same builds.
func (f *Finder) Pick(ctx context.Context, need Need) map[report.Platform]Choice {
	choices := map[report.Platform]Choice{}
	var chosen []Candidate
	for _, p := range need.Platforms {
		candidates, choice := f.find(ctx, need, p)
		for _, c := range candidates {
			why := clash(c, chosen)
			if why == "" && need.Vet != nil {
				var err error
				if why, err = need.Vet(c, p); err != nil {
					choice.Err = err
					continue
				}
			}
			if why == "" {
				choice.Build = &c
				chosen = append(chosen, c)
				break
			}
			choice.Rejected = append(choice.Rejected, c.Image.Name+" "+why)
		}
		choices[p] = choice
	}
	return choices
}

// noBetter says why c would not mend the entry that current has for p, or returns "".
func (n Need) noBetter(c Candidate, p report.Platform, current *inspect.Image) string {
	entry := current.Select(p)
	if entry == nil {
		return ""
	}
	unstartable, same := slices.Contains(n.Unstartable, p), entry.Digest == c.Entry.Digest
	switch {
	case unstartable && same:
		return "is the same image"
	case unstartable && entry.Target() != c.Entry.Target():
		return fmt.Sprintf("is for %s, and would not take the place of the %s image", c.Entry.Target(), entry.Target())
	case same && slices.Contains(n.Damaged, p) && sameRepository(c.Image, current):
		return "is the same image, and has lost the same layer"
	}
	return ""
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
	revision := map[string]string{ocispec.AnnotationRevision: c.Image.Annotations[ocispec.AnnotationRevision]}
	compared := false
	for _, pair := range [][2]map[string]string{{c.Entry.Config.Labels, other.Entry.Config.Labels}, {revision, other.Image.Annotations}} {
		ours, theirs := pair[0], pair[1]
		if key := Skew(ours, theirs); key != "" {
			return fmt.Sprintf("its %s is %s, not %s", key, ours[key], theirs[key])
		}
		compared = compared || shareLabel(ours, theirs)
	}
	ours, theirs := c.Entry.Config.Created, other.Entry.Config.Created
	if compared || c.named || other.named || !dated(ours) || !dated(theirs) || ours.Sub(theirs).Abs() <= maxApart {
		return ""
	}
	return fmt.Sprintf("it was created on %s, not within 30 days of %s, and no label says that they are one release. If they are, name it with --from",
		ours.UTC().Format(time.DateOnly), theirs.UTC().Format(time.DateOnly))
}

// maxApart is how far apart the builds of one release can be, where no label tells.
const maxApart = 30 * 24 * time.Hour

// dated reports whether t is a build's real time. Reproducible builds give 1970,
// and Cloud Native Buildpacks 1980: https://buildpacks.io/docs/for-app-developers/concepts/reproducibility/
func dated(t time.Time) bool { return t.Year() > 1980 }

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
