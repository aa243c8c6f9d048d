package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/report"
)

// vendors are the prefixes under which images are published for everyone to use.
var vendors = []string{
	"docker.io/library/", "docker.io/bitnami/", "docker.io/bitnamilegacy/", "public.ecr.aws/docker/", "gcr.io/distroless/",
	"registry.k8s.io/", "k8s.gcr.io/", "mcr.microsoft.com/", "registry.access.redhat.com/", "registry.redhat.io/",
}

// markOthers says which images the user probably cannot push to. It only words
// remedies, and takes an image for the user's own unless something shows otherwise:
// it is a vendor's, or the release has a namespace and the image is outside it.
func (r *Run) markOthers(subjects []*subject) {
	charts := map[string]bool{}
	for _, s := range subjects {
		for _, u := range s.uses {
			if folder, _, ok := strings.Cut("/"+u.Origin.File, "/templates/"); ok {
				charts[folder] = true
			}
		}
	}
	own := map[string]bool{}
	var example string
	for _, s := range subjects {
		if slices.ContainsFunc(vendors, func(prefix string) bool { return strings.HasPrefix(s.name, prefix) }) {
			s.others = "Others publish this image"
			continue
		}
		shipped := slices.ContainsFunc(s.uses, func(u *use) bool { return u.isProduct(charts) })
		if shipped && s.namespace() != "" {
			own[s.namespace()], example = true, s.ref.Registry+"/"+s.namespace()
		}
	}
	for _, s := range subjects {
		claimed := slices.ContainsFunc(s.uses, func(u *use) bool { return u.Argument }) ||
			slices.ContainsFunc(r.Unreleased, func(pattern string) bool { return glob.Match(pattern, s.name) })
		if example != "" && s.others == "" && s.namespace() != "" && !own[s.namespace()] && !claimed {
			s.others = fmt.Sprintf("It is outside the release's own namespace (%s)", example)
		}
	}
}

// namespace returns the account that holds the image, in whatever registry, or "".
func (s *subject) namespace() string {
	if account, _, nested := strings.Cut(s.ref.Path, "/"); nested && !s.ref.OnDisk() {
		return account
	}
	return ""
}

// isProduct reports whether the use is of what the release ships: an operator's
// own container, or an image that takes its version from a chart that is no
// dependency. charts holds the folders of the charts in use, after a slash.
func (u *use) isProduct(charts map[string]bool) bool {
	if u.Operator != nil {
		return u.Origin.Via == report.Container
	}
	return slices.ContainsFunc(u.Origin.SetBy, func(by report.Setting) bool {
		folder := path.Dir("/" + by.File)
		parent := path.Dir(folder)
		vendored := path.Base(parent) == "charts" && charts[strings.TrimSuffix(path.Dir(parent), "/")]
		fetched := strings.Contains(by.File, "://") || strings.Contains(by.File, ".tgz/")
		return by.Key == "appVersion" && !vendored && !fetched
	})
}
