package inspect

import (
	"context"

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
