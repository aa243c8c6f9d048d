package check

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
)

// bundleLabel marks an OLM bundle, which is unpacked and never run.
const bundleLabel = "operators.operatorframework.io.bundle.mediatype.v1"

// open reads the contents of an image that was given directly and turns out to
// be an OLM bundle or catalog.
func (r *run) open(ctx context.Context, s *subject) (err error) {
	if s.image.Err != nil {
		return nil
	}
	labels := s.image.Labels()
	listed := s.usesWhere(func(u *use) bool { return u.Data && u.Direct })
	if labels == nil && (len(listed) > 0 || s.ref.NamedLikeOLM()) && !slices.ContainsFunc(s.image.Platforms(), s.wants) {
		// A bundle's entries carry its builder's platforms, which need not be required.
		whole := r.Client.Image(ctx, s.ref.WithDigest(s.image.Digest).String(), nil)
		labels = whole.Labels()
		if fault := firstFault(whole); labels == nil && fault != nil && len(listed) > 0 {
			s.contents = &discover.Result{Unread: []discover.Unread{{Name: s.name, Origin: listed[0].Origin, Err: fault}}}
			return nil
		}
	}
	s.bundle = labels[bundleLabel] != ""
	if slices.ContainsFunc(s.uses, func(u *use) bool { return u.Direct }) {
		if isChart(s.image) {
			s.skip("contents", "it is a Helm chart, whose images are read only if it is named as oci://"+s.name)
		}
		s.contents, err = discover.Open(ctx, s.name, labels, discover.Options{Policy: r.Policy, Fetcher: r.Client})
	}
	return err
}

func isChart(image *inspect.Image) bool {
	return len(image.Entries) == 1 && slices.ContainsFunc(image.Entries[0].Layers, func(l inspect.Layer) bool {
		return strings.HasPrefix(l.MediaType, "application/vnd.cncf.helm.chart.")
	})
}

// firstFault returns what kept an image, or one of its entries, from being read.
func firstFault(image *inspect.Image) error {
	err := image.Err
	for _, e := range image.Entries {
		err = cmp.Or(err, e.Err)
	}
	return err
}

// contents returns what was found in the images that are not yet in merged, and adds them to it.
func contents(subjects []*subject, merged map[string]bool) []*discover.Result {
	var inner []*discover.Result
	for _, s := range subjects {
		if s.contents != nil && !merged[s.name] {
			inner, merged[s.name] = append(inner, s.contents), true
		}
	}
	return inner
}

func merge(results []*discover.Result) *discover.Result {
	all := &discover.Result{}
	for _, r := range results {
		all.References = append(all.References, r.References...)
		all.Unread = append(all.Unread, r.Unread...)
		all.Notes = append(all.Notes, r.Notes...)
	}
	return all
}

// reuse puts back into subjects those of known that have gained no reference,
// and returns the rest, which are still to be examined.
func reuse(subjects, known []*subject) (fresh []*subject) {
	byName := map[string]*subject{}
	for _, s := range known {
		byName[s.name] = s
	}
	for i, s := range subjects {
		if old := byName[s.name]; old != nil && len(old.uses) == len(s.uses) && slices.Equal(old.required, s.required) {
			subjects[i] = old
		} else {
			fresh = append(fresh, s)
		}
	}
	return fresh
}
