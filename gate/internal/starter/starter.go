// Package starter drafts a first policy from what a release supports today.
package starter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// Draft is a policy that is yet to be written.
type Draft struct {
	platforms []report.Platform
	// remarks say how the platforms were chosen.
	remarks []string
	// private holds the repositories that only credentials can pull.
	private    []string
	allPrivate bool
	registries []string
	// failing holds the checks that the release fails under this policy.
	failing []string
}

// Default returns the policy for no release in particular. platforms may be empty.
func Default(platforms []report.Platform) *Draft {
	if len(platforms) == 0 {
		platforms = platform.Default()
	}
	return &Draft{platforms: platforms, registries: []string{"ghcr.io/acme", "registry.k8s.io"}}
}

// Survey drafts a policy for the platforms given, or else for those that the
// release supports. verify runs the gate, so that "supports" means just what it
// will mean later: scheduling and OLM labels count, and weak evidence does not.
func Survey(given []report.Platform, verify func([]report.Platform) (*report.Report, error)) (*Draft, error) {
	d := Default(given)
	r, err := verify(d.platforms)
	if err != nil {
		return nil, err
	}
	if offered := offered(r); len(given) == 0 && len(offered) > 0 {
		if r, err = verify(offered); err != nil {
			return nil, err
		}
		d.choose(offered, r)
		if r, err = verify(d.platforms); err != nil {
			return nil, err
		}
	}
	d.note(r)
	return d, nil
}

// offered returns the platforms that any image has. Beside Linux images, one for
// Windows is for some nodes only, and no promise about the whole release.
func offered(r *report.Report) []report.Platform {
	var linux, others []report.Platform
	for _, image := range r.Images {
		for _, p := range image.Platforms {
			switch {
			case !platform.Valid(p):
			case platform.OS(p) == "linux":
				linux = append(linux, p)
			default:
				others = append(others, p)
			}
		}
	}
	if len(linux) == 0 {
		return platform.Set(others)
	}
	return platform.Set(linux)
}

// The checks that rule a platform out: it was never offered, or its entry is broken.
var (
	unoffered = []report.Check{report.PlatformMissing, report.Unschedulable, report.OLMLabels}
	broken    = []report.Check{report.ManifestMissing, report.PlatformMismatch}
)

// choose keeps the offered platforms that r, which required them all, does not rule out.
func (d *Draft) choose(offered []report.Platform, r *report.Report) {
	var supported []report.Platform
	for _, p := range offered {
		i := slices.IndexFunc(r.Findings, func(f report.Finding) bool {
			return f.Severity == report.Error && f.Platform == p && slices.Contains(slices.Concat(unoffered, broken), f.Check)
		})
		switch {
		case i < 0:
			supported = append(supported, p)
		case slices.Contains(platform.Default(), p) || slices.Contains(broken, r.Findings[i].Check): // nobody wonders about the rest
			f := r.Findings[i]
			about := f.Image
			if about == "" && len(f.Origins) > 0 {
				about = f.Origins[0].Kind + "/" + f.Origins[0].Name
			}
			d.remarks = append(d.remarks, fmt.Sprintf("%s is not supported today (%s: %s).", p, f.Check, about))
		}
	}
	if len(supported) == 0 {
		d.remarks = append(d.remarks, "No platform is served by every image, so these are the defaults.")
		return
	}
	d.platforms = supported
}

// note records who can pull the images, and what would still fail.
func (d *Draft) note(r *report.Report) {
	d.registries, d.allPrivate = nil, true
	private := map[string]bool{}
	for _, image := range r.Images {
		ref, err := imageref.Parse(image.Image)
		if err != nil || image.Digest == "" {
			continue
		}
		prefix := ref.Registry
		if owner, _, nested := strings.Cut(ref.Path, "/"); nested {
			prefix += "/" + owner
		}
		d.registries = append(d.registries, prefix)
		if private[image.Image] = image.Visibility == report.Private; private[image.Image] {
			d.private = append(d.private, ref.Repository())
		} else {
			d.allPrivate = false
		}
	}
	for _, f := range r.Findings {
		if f.Severity == report.Error && (f.Check != report.NotPublic || !private[f.Image]) {
			d.failing = append(d.failing, string(f.Check))
		}
	}
	d.registries, d.private, d.failing = set(d.registries), set(d.private), set(d.failing)
}

func set(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// YAML returns the policy file.
func (d *Draft) YAML() string {
	var b strings.Builder
	b.WriteString("# What this release promises. `archcheck verify` holds every image to it.\nversion: 1\n\n")
	b.WriteString("# Every image must serve each of these that its pod can be scheduled on.\n")
	for _, remark := range d.remarks {
		b.WriteString("# " + terminal.Clean(remark) + "\n")
	}
	visibility := report.Public
	if d.allPrivate {
		visibility = report.Private
	}
	fmt.Fprintf(&b, `platforms: [%s]

# Who can pull: public (anyone, with no login), private (no stranger) or any.
visibility: %s

# Allow only names that start with one of these.
# registries: [%s]

# Open the images, and check that what they start can run.
# deep: true

# Images that are pulled at run time and named in no manifest.
# extraImages: [ghcr.io/acme/installer:1.4.0]

`, platform.Join(d.platforms), visibility, strings.Join(d.registries, ", "))
	if d.allPrivate || len(d.private) == 0 {
		b.WriteString(`# Rules for some of the images.
# images:
#   - match: ghcr.io/acme/legacy-*
#     ignore: [platform-missing]
#     reason: replaced in 2.0
`)
		return b.String()
	}
	b.WriteString("# These are private today. Remove any that is meant to be public.\nimages:\n")
	for _, repository := range d.private {
		// The brackets of an IPv6 address would be read as a glob's.
		fmt.Fprintf(&b, "  - match: %q\n    visibility: private\n", strings.ReplaceAll(repository, "[", `\[`))
	}
	return b.String()
}

// Summary tells the user what was chosen for them, and what is left to do.
func (d *Draft) Summary() string {
	lines := append([]string{"It requires " + platform.Join(d.platforms) + "."}, d.remarks...)
	for _, repository := range d.private {
		lines = append(lines, repository+" is private today, and the policy keeps it so.")
	}
	if len(d.failing) > 0 {
		lines = append(lines, "The release does not pass yet ("+strings.Join(d.failing, ", ")+"): `archcheck verify` says why.")
	}
	return strings.Join(lines, "\n")
}
