package signature

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/cosign/v2/pkg/types"
	sigstorebundle "github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

const (
	bundleType          = "application/vnd.dev.sigstore.bundle.v0.3+json"
	predicateAnnotation = "dev.sigstore.bundle.predicateType"
)

var errAttestation = errors.New("it is an attestation")

// bundle is a Sigstore bundle whose statement says that an image is signed.
type bundle struct {
	*sigstorebundle.Bundle
	said claims
}

func isBundle(mediaType string) bool {
	return strings.HasPrefix(mediaType, "application/vnd.dev.sigstore.bundle")
}

// labelledAttestation reports whether annotations own up to an attestation, which
// can be large and is then not fetched. They are unsigned, so they prove no signature.
func labelledAttestation(annotations map[string]string) bool {
	predicate := annotations[predicateAnnotation]
	return predicate != "" && predicate != types.CosignSignPredicateType
}

func parseBundle(data []byte) (_ *bundle, err error) {
	defer contain(&err)
	b := &bundle{Bundle: new(sigstorebundle.Bundle)}
	if b.UnmarshalJSON(data) != nil {
		return nil, errors.New("it is not a Sigstore bundle of version 0.1 to 0.3")
	}
	envelope, err := b.Envelope()
	if err != nil {
		return nil, errors.New("its bundle has no DSSE envelope")
	}
	statement, err := envelope.Statement()
	if err != nil {
		return nil, errors.New("its bundle has no in-toto statement")
	}
	if statement.GetPredicateType() != types.CosignSignPredicateType {
		return nil, errAttestation
	}
	for _, subject := range statement.GetSubject() {
		if sum := subject.GetDigest()["sha256"]; sum != "" {
			b.said.subject = "sha256:" + sum
		}
	}
	b.said.logged = len(b.GetVerificationMaterial().GetTlogEntries()) > 0
	if content, err := b.VerificationContent(); err == nil && content.Certificate() != nil {
		b.said.identity, b.said.issuer = holder(content.Certificate())
	}
	return b, nil
}

func (b *bundle) claims() claims { return b.said }

func (b *bundle) verify(ctx context.Context, image digest.Digest, options cosign.CheckOpts) (err error) {
	defer contain(&err)
	sum, err := hex.DecodeString(image.Encoded())
	if err != nil {
		return err
	}
	content, err := b.SignatureContent()
	if err != nil {
		return err
	}
	timestamps, err := b.Timestamps()
	if err != nil {
		return err
	}
	// Rekor 2 does not say when it logged an entry, which leaves that to a timestamp.
	options.UseSignedTimestamps = slices.ContainsFunc(timestamps, func(timestamp []byte) bool {
		return stamped(options.TrustedMaterial, timestamp, content.Signature())
	})
	_, err = cosign.VerifyNewBundle(ctx, &options, verify.WithArtifactDigest(image.Algorithm().String(), sum), b.Bundle)
	return err
}
