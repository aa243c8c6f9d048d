package inspect

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/signature"
	"github.com/archcheck/archcheck/policy"
)

// Signer is someone whose signature can be looked for: a key, or a keyless identity.
type Signer struct{ verifier *signature.Verifier }

// LoadSigner reads the public key and the trusted root that a policy names.
func LoadSigner(want policy.Signature) (*Signer, error) {
	verifier, err := signature.NewVerifier(want)
	if err != nil {
		return nil, err
	}
	return &Signer{verifier}, nil
}

// Signature says whether a [Signer] has signed an image.
type Signature struct {
	Verified bool
	// Problem says what was found instead.
	Problem string
	// Unlogged marks the signer's own signature that is in no transparency log.
	Unlogged bool
	// Err is set when the registry or Sigstore kept it from being settled.
	Err error
}

// Signature looks for signer's cosign signature of an image that has been read,
// in the .sig tag and among the referrers. Sigstore is contacted only if there
// is a signature that needs a trusted root, and the signer has none of its own.
func (c *Client) Signature(ctx context.Context, image *Image, signer *Signer) Signature {
	ref, err := c.registry.Locate(ctx, image.Name)
	if err != nil {
		return Signature{Err: err}
	}
	result, err := signer.verifier.Verify(ctx, c.registry.Repository, &c.sigstore, ref.WithDigest(image.Digest))
	if err != nil {
		return Signature{Err: err}
	}
	return Signature{
		Verified: result.Status == signature.Verified,
		Problem:  signer.verifier.Explain(result),
		Unlogged: result.Status == signature.Unlogged,
	}
}

// Attachment is a signature, or another manifest that describes an image. It is
// listed as it is stored, and not verified.
type Attachment struct {
	// Kind is signature, attestation, sbom or artifact.
	Kind string `json:"kind"`
	// Subject is the digest that it describes: the image's own, or an entry's.
	Subject string `json:"subject"`
	Digest  string `json:"digest"`
	// Tag is set for one of cosign's tags, and ArtifactType for a referrer.
	Tag          string `json:"tag,omitempty"`
	ArtifactType string `json:"artifactType,omitempty"`
	// Identities are those that the certificates of a signature name.
	Identities []string `json:"identities,omitempty"`
}

// Attachments lists the referrers and cosign tags of an image that has been read,
// and then those of each platform. With an error it returns what it could list.
func (c *Client) Attachments(ctx context.Context, image *Image) ([]Attachment, error) {
	ref, err := c.registry.Locate(ctx, image.Name)
	if err != nil {
		return nil, err
	}
	subjects := []string{image.Digest}
	for _, e := range image.Entries {
		if !e.Data && !slices.Contains(subjects, e.Digest) {
			subjects = append(subjects, e.Digest)
		}
	}
	lists := make([][]Attachment, len(subjects))
	var group errgroup.Group
	for i, subject := range subjects {
		group.Go(func() error {
			found, err := signature.List(ctx, c.registry.Repository(ref), digest.Digest(subject))
			for _, a := range found {
				lists[i] = append(lists[i], Attachment{
					Kind: a.Kind, Subject: subject, Digest: a.Digest.String(), Tag: a.Tag, ArtifactType: a.ArtifactType, Identities: a.Identities,
				})
			}
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(lists...), err
}
