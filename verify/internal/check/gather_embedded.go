package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// maxEmbedded is how many names from programs one run looks up.
const maxEmbedded = 64

// wellKnown are the registries that a program may name besides the release's own.
var wellKnown = []string{
	"docker.io", "ghcr.io", "quay.io", "registry.k8s.io", "k8s.gcr.io", "gcr.io", "us.gcr.io", "eu.gcr.io", "asia.gcr.io",
	"us-docker.pkg.dev", "europe-docker.pkg.dev", "asia-docker.pkg.dev", "public.ecr.aws", "mcr.microsoft.com", "nvcr.io",
	"registry.redhat.io", "registry.access.redhat.com", "registry.connect.redhat.com", "registry.gitlab.com",
	"registry.suse.com", "docker.elastic.co", "cgr.dev",
}

// embedded returns the images that are compiled into the programs which the
// subjects start, as far as their registries confirm them. It leaves out those
// that are subjects already.
func (r *Run) embedded(ctx context.Context, subjects []*subject) *discover.Result {
	found := &discover.Result{}
	candidates := embeddedCandidates(subjects)
	texts := slices.Sorted(maps.Keys(candidates))
	if len(texts) > maxEmbedded {
		found.Notes = append(found.Notes, fmt.Sprintf("Programs hold %d names that may be images, and only the first %d were looked up.", len(texts), maxEmbedded))
		texts = texts[:maxEmbedded]
	}
	names, errs := make([]string, len(texts)), make([]error, len(texts))
	var wg sync.WaitGroup
	for i, text := range texts {
		wg.Go(func() { names[i], errs[i] = r.confirm(transport.ForGuess(ctx), text) })
	}
	wg.Wait()

	var silent, spared []string
	var budget registry.Budget
	for i, name := range names {
		if err := errs[i]; err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			host, _, _ := strings.Cut(texts[i], "/")
			silent = append(silent, host)
		}
		if name == "" || slices.ContainsFunc(subjects, func(s *subject) bool { return s.name == name }) {
			continue
		}
		if !r.affords(ctx, &budget, name, candidates[texts[i]][0]) {
			spared = append(spared, name)
			continue
		}
		for _, ref := range candidates[texts[i]] {
			ref.Image, ref.Origin.Written = name, name
			found.References = append(found.References, ref)
		}
	}
	if silent != nil {
		found.Notes = append(found.Notes, "Programs may name images at "+phrase.List(slices.Compact(silent))+", which gave no answer, so those are not listed.")
	}
	if spared != nil {
		found.Notes = append(found.Notes, "Programs name "+phrase.Some(spared, 4)+", left unchecked to spare a registry's pull quota. Log in for a larger one.")
	}
	return found
}

// affords reports whether the quota can spare the pulls of an embedded image: its
// index, and a manifest for each platform.
func (r *Run) affords(ctx context.Context, budget *registry.Budget, name string, mention discover.Reference) bool {
	client := registry.Of(r.Client)
	asked, err := client.Locate(ctx, name)
	promised, _ := r.promise(mention)
	return err != nil || asked.OnDisk() || budget.Reserve(client, asked, 1+len(promised))
}

// embeddedCandidates returns the texts in started programs that begin with a
// known registry, each with its mentions. Those have no image yet.
func embeddedCandidates(subjects []*subject) map[string][]discover.Reference {
	hosts := slices.Clone(wellKnown)
	for _, s := range subjects {
		if s.ref.Registry != "" && !slices.Contains(hosts, s.ref.Registry) {
			hosts = append(hosts, s.ref.Registry)
		}
	}
	candidates := map[string][]discover.Reference{}
	for _, s := range subjects {
		for _, st := range s.starts() {
			if st.use.weak() || s.secondary(st.use) {
				continue
			}
			for program, texts := range st.Embedded {
				origin := st.use.Origin
				origin.Via, origin.Field, origin.SetBy = report.Embedded, program+" of "+s.name, nil
				for _, text := range texts {
					if text = fromHost(text, hosts); text != "" {
						candidates[text] = append(candidates[text], discover.Reference{Origin: origin, Operator: st.use.Operator})
					}
				}
			}
		}
	}
	return candidates
}

// fromHost cuts off what precedes the last registry that text names, or returns
// "". Of k8s.gcr.io and gcr.io, which end at one place, it takes the longer.
func fromHost(text string, hosts []string) string {
	start, end := len(text), 0
	for _, host := range hosts {
		at := strings.LastIndex(text, host+"/")
		if at < 0 {
			continue
		}
		later, longer := at+len(host) > end, at+len(host) == end && at < start
		if later || longer {
			start, end = at, at+len(host)
		}
	}
	return text[start:]
}

// confirm returns the image that text begins with, or "" if its registry has none.
// It costs no pull, and learns what is left of the registry's quota.
func (r *Run) confirm(ctx context.Context, text string) (string, error) {
	ref, err := imageref.Parse(text)
	if err != nil {
		return "", nil
	}
	if ref.Digest == "" {
		listed, err := r.siblings.Tags(ctx, ref)
		if ref.Tag = leadingTag(ref.Tag, listed); ref.Tag == "" {
			return "", err
		}
	}
	client := registry.Of(r.Client)
	asked, err := client.Locate(ctx, ref.String())
	if err == nil {
		_, err = client.Repository(asked).Resolve(ctx, asked.Version())
	}
	// A listed tag exists, and what keeps it from being read is for the checks to say.
	if err != nil && ref.Digest != "" {
		return "", err
	}
	return ref.String(), nil
}

// leadingTag returns the longest of tags that text begins with. If a number goes
// on after it, the program names a version that is not there, and it returns "".
func leadingTag(text string, tags []string) (longest string) {
	for _, tag := range tags {
		if len(tag) > len(longest) && strings.HasPrefix(text, tag) {
			longest = tag
		}
	}
	rest := strings.TrimPrefix(text[len(longest):], ".")
	if longest != "" && rest != "" && unicode.IsDigit(rune(longest[len(longest)-1])) && unicode.IsDigit(rune(rest[0])) {
		return ""
	}
	return longest
}

// onlyEmbedded reports whether nothing but programs names the image.
func (s *subject) onlyEmbedded() bool {
	return !slices.ContainsFunc(s.uses, func(u *use) bool { return u.Origin.Via != report.Embedded })
}

// declareRemedy tells how to make an embedded image count.
func (s *subject) declareRemedy() remedy.Steps {
	if !s.onlyEmbedded() {
		return nil
	}
	return remedy.Say("The name is compiled into a program, which may never pull it. If it does, add it to the policy, so that it can fail the gate:").
		Show("extraImages:", "  - "+s.name)
}
