package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// This file and gather_*.go hold all of a run's I/O.

// The images of one registry start in groups, so that each group shares a token.
// Enough groups run at once to keep every connection busy, and few enough to
// keep memory flat.
const (
	groupSize    = transport.BatchSize
	groupsAtOnce = 12
)

// gather reads all that the verdicts rest on. Each registry has its own queue, so that a
// slow one holds up no other; the transport bounds the requests.
func (r *Run) gather(ctx context.Context, subjects []*subject) error {
	var done atomic.Int64
	examineAll := func(group []*subject) error {
		var all errgroup.Group
		for _, s := range group {
			all.Go(func() error {
				err := r.examine(ctx, s)
				if r.Progress != nil {
					r.Progress(int(done.Add(1)), len(subjects))
				}
				return err
			})
		}
		return all.Wait()
	}
	queues := map[string][]*subject{}
	for _, s := range subjects {
		queues[s.ref.Registry] = append(queues[s.ref.Registry], s)
	}
	var registries errgroup.Group
	for _, queue := range queues {
		registries.Go(func() error {
			var groups errgroup.Group
			groups.SetLimit(groupsAtOnce)
			for group := range slices.Chunk(queue, groupSize) {
				groups.Go(func() error { return examineAll(group) })
			}
			return groups.Wait()
		})
	}
	return registries.Wait()
}

// examine gathers the facts that the checks need about one image.
func (r *Run) examine(ctx context.Context, s *subject) error {
	if !s.worthAsking() {
		return nil
	}
	s.image = r.Client.Image(ctx, s.name, s.wants)
	if err := r.open(ctx, s); err != nil {
		return err
	}
	s.revise()
	r.openLayers(ctx, s)
	r.gatherSignature(ctx, s)
	r.gatherParent(ctx, s)
	return nil
}

// gatherParent reads the index at the tag beside a pinned manifest. If that lists
// the manifest the pin is not stale, so this cannot wait for the remedies.
func (r *Run) gatherParent(ctx context.Context, s *subject) {
	if !s.readable() || s.onDisk() || s.image.Index || s.image.TagDigest == "" || s.image.TagDigest == s.ref.Digest {
		return
	}
	switch tagged := r.siblings.Root(ctx, s.ref.WithTag(s.ref.Tag)); {
	case tagged.Err == nil && s.keptBy(tagged):
		s.hints.parent = tagged
	case tagged.Err != nil && !errors.Is(tagged.Err, oci.ErrUnusable):
		s.image.TagErr = tagged.Err
	}
}

// worthAsking reports whether the registry has anything to add. A name that is
// already known to be wrong would only give a second finding for one cause.
func (s *subject) worthAsking() bool {
	if s.ref.Path == "" || s.injected() {
		return false
	}
	return !slices.ContainsFunc(s.apply(byName), func(f finding) bool {
		switch f.Check {
		case report.Placeholder:
			return true
		case report.ShortName:
			return false
		}
		return f.Severity == report.Error
	})
}

// bundleLabel marks an OLM bundle, which is unpacked and never run.
const bundleLabel = "operators.operatorframework.io.bundle.mediatype.v1"

// open reads the contents of an image that was given directly and turns out to
// be an OLM bundle or catalog.
func (r *Run) open(ctx context.Context, s *subject) (err error) {
	if s.image.Err != nil {
		return nil
	}
	labels := s.image.Labels()
	listed := s.usesWhere(func(u *use) bool { return u.Data && u.Direct })
	mayBeOLM := len(listed) > 0 || s.ref.NamedLikeOLM()
	if labels == nil && mayBeOLM && !slices.ContainsFunc(s.image.Platforms(), s.wants) {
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
		if isChart(s.image) && s.ref.OnDisk() {
			s.skip("contents", "it is a Helm chart: to read its images, name it as oci://NAME with --rewrite NAME="+s.name)
		} else if isChart(s.image) {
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

// loadSigners reads every key and trusted root of the policy before a registry
// is asked, so that a wrong path shows even while its rule matches no image.
func (r *Run) loadSigners() error {
	if r.Policy.Checks[report.Signature] == policy.Off {
		return nil
	}
	r.signers = map[policy.Signature]*inspect.Signer{}
	for _, rule := range r.Policy.Rules {
		if rule.Signature == nil {
			continue
		}
		signer, err := inspect.LoadSigner(*rule.Signature)
		if err != nil {
			return fmt.Errorf("%s:%d: signature: %w", r.Policy.File, rule.Line, err)
		}
		r.signers[*rule.Signature] = signer
	}
	return nil
}

func (r *Run) gatherSignature(ctx context.Context, s *subject) {
	if want := s.rules.Signature; want != nil && r.signers != nil && s.readable() {
		s.signature = new(r.Client.Signature(ctx, s.image, r.signers[*want]))
	}
}
