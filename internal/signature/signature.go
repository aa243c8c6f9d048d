// Package signature reads, verifies and writes cosign signatures, in both of
// their forms: the sha256-….sig tag of cosign 2, and the Sigstore bundle that
// cosign 3 attaches as a referrer.
//
// Cosign's library does the cryptography, and is given only bytes. They come from
// an [oci.Repository], because the library's own fetching takes a failed request
// for an absent signature and an attestation for a signature.
package signature

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/cosign"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// signature is a stored signature in either form, of which nothing is verified yet.
type signature interface {
	// verify checks it for the image with that digest.
	verify(ctx context.Context, image digest.Digest, options cosign.CheckOpts) error
	// claims returns what it says of itself.
	claims() claims
}

// claims are a signature's own word. They explain a failure and never decide a pass.
type claims struct {
	// subject is the digest that it signs.
	subject string
	// identity and issuer are those of its certificate, if it has one.
	identity, issuer string
	// logged says that it carries the proof of a transparency log.
	logged bool
}

// attached is what is stored beside an image.
type attached struct {
	signatures []signature
	// damaged says, of each signature that cannot be read, why not.
	damaged      []string
	attestations int
	// bundles counts signatures and attestations in that form.
	bundles int
}

func (a *attached) add(more attached) {
	a.signatures = append(a.signatures, more.signatures...)
	a.damaged = append(a.damaged, more.damaged...)
	a.attestations += more.attestations
	a.bundles += more.bundles
}

// Signed reports whether the image, named by its digest, has a signature by
// anyone. One that cannot be read counts, Notation's too, and an attestation does not.
func Signed(ctx context.Context, open Opener, image imageref.Ref) (bool, error) {
	found, err := find(ctx, open, image)
	if len(found.signatures)+len(found.damaged) > 0 {
		return true, nil
	}
	return false, err
}

// parse reads a layer of a signature's manifest.
func parse(layer v1.Descriptor, data []byte) (found attached) {
	var (
		sig signature
		err error
	)
	if isBundle(layer.MediaType) {
		found.bundles = 1
		sig, err = parseBundle(data)
	} else {
		sig, err = parseLegacy(layer.Annotations, data)
	}
	switch {
	case errors.Is(err, errAttestation):
		found.attestations = 1
	case err != nil:
		found.damaged = []string{err.Error()}
	default:
		found.signatures = []signature{sig}
	}
	return found
}

// contain turns a panic into an error. Sigstore's libraries assume the shape of
// log entries and certificates, which here come from any registry.
func contain(err *error) {
	if recover() != nil {
		*err = errors.New("it is malformed")
	}
}
