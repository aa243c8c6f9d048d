package oci

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// The suffixes of the tags under which cosign 2 stores what describes an image.
const (
	SignatureSuffix   = ".sig"
	AttestationSuffix = ".att"
	SBOMSuffix        = ".sbom"
)

// Attachment is a manifest that describes another one.
type Attachment struct {
	// Descriptor is as the list of referrers has it. That of a tag has only a digest.
	ocispec.Descriptor
	// Tag is one of cosign's, or empty for a referrer.
	Tag string
}

// Attachments lists the referrers of subject, and its cosign tags. With an error
// it returns what it could list.
func Attachments(ctx context.Context, repo Repository, subject digest.Digest) ([]Attachment, error) {
	suffixes := []string{SignatureSuffix, AttestationSuffix, SBOMSuffix}
	tagged, errs := make([]Attachment, len(suffixes)), make([]error, len(suffixes))
	var wg sync.WaitGroup
	for i, suffix := range suffixes {
		wg.Go(func() {
			tagged[i].Tag = ReferrersTag(subject) + suffix
			tagged[i].Digest, errs[i] = Lookup(ctx, repo, tagged[i].Tag)
		})
	}
	referrers, err := allReferrers(ctx, repo, subject)
	wg.Wait()
	list := slices.DeleteFunc(tagged, func(a Attachment) bool { return a.Digest == "" })
	for _, referrer := range referrers {
		known := slices.ContainsFunc(list, func(a Attachment) bool { return a.Tag == "" && a.Digest == referrer.Digest })
		if !known && referrer.Digest.Validate() == nil {
			list = append(list, Attachment{Descriptor: referrer})
		}
	}
	return list, cmp.Or(err, cmp.Or(errs...))
}

// allReferrers also reads the fallback tag of a registry with the referrers API,
// which it may have gained after clients wrote that tag.
func allReferrers(ctx context.Context, repo Repository, subject digest.Digest) ([]ocispec.Descriptor, error) {
	referrers, err := repo.Referrers(ctx, subject)
	if err != nil || !repo.HasReferrersAPI() {
		return referrers, err
	}
	fallback, err := ReadManifest(ctx, repo, ReferrersTag(subject))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return referrers, nil
	case err != nil:
		return referrers, err
	case fallback.Digest == subject: // the tag of a mirror, or GitLab's answer for no tag
		return referrers, nil
	}
	return append(referrers, fallback.Manifests...), nil
}
