package signature

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	cosignbundle "github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature/payload"

	"github.com/archcheck/archcheck/internal/oci"
)

// legacy is a layer under the .sig tag: a payload, with the rest in annotations.
type legacy struct {
	payload, signature, certificate []byte
	proof                           *cosignbundle.RekorBundle
	timestamp                       *cosignbundle.RFC3161Timestamp
	said                            claims
}

func legacyTag(image digest.Digest) string {
	return oci.ReferrersTag(image) + oci.SignatureSuffix
}

func parseLegacy(annotations map[string]string, data []byte) (*legacy, error) {
	var statement payload.SimpleContainerImage
	if json.Unmarshal(data, &statement) != nil || statement.Critical.Image.DockerManifestDigest == "" {
		return nil, errors.New("its payload names no image")
	}
	s := &legacy{payload: data, certificate: []byte(annotations[static.CertificateAnnotationKey])}
	var err error
	if s.signature, err = base64.StdEncoding.DecodeString(annotations[static.SignatureAnnotationKey]); err != nil || len(s.signature) == 0 {
		return nil, errors.New("its signature annotation is absent or not base64")
	}
	// A policy may not need the rest. Where it does, what is unreadable is absent.
	if json.Unmarshal([]byte(annotations[static.BundleAnnotationKey]), &s.proof) != nil {
		s.proof = nil
	}
	if json.Unmarshal([]byte(annotations[static.RFC3161TimestampAnnotationKey]), &s.timestamp) != nil {
		s.timestamp = nil
	}
	s.said = claims{subject: statement.Critical.Image.DockerManifestDigest, logged: s.proof != nil}
	if chain, _ := cryptoutils.UnmarshalCertificatesFromPEM(s.certificate); len(chain) > 0 {
		s.said.identity, s.said.issuer = holder(chain[0])
	}
	return s, nil
}

// holder returns whom a certificate names, and who vouched for that.
func holder(certificate *x509.Certificate) (identity, issuer string) {
	extensions := cosign.CertExtensions{Cert: certificate}
	return strings.Join(cryptoutils.GetSubjectAlternateNames(certificate), ", "), extensions.GetIssuer()
}

func (s *legacy) claims() claims { return s.said }

func (s *legacy) verify(ctx context.Context, image digest.Digest, options cosign.CheckOpts) (err error) {
	defer contain(&err)
	parts := []static.Option{static.WithBundle(s.proof), static.WithRFC3161Timestamp(s.timestamp)}
	// A key needs no certificate, except to match a log entry that was made with one.
	if options.SigVerifier == nil || !options.IgnoreTlog {
		parts = append(parts, static.WithCertChain(s.certificate, nil))
	}
	sig, err := static.NewSignature(s.payload, base64.StdEncoding.EncodeToString(s.signature), parts...)
	if err != nil {
		return err
	}
	// Cosign logs to stderr when it is handed a timestamp that does not verify.
	options.UseSignedTimestamps = s.timestamp != nil && stamped(options.TrustedMaterial, s.timestamp.SignedRFC3161Timestamp, s.signature)
	options.ClaimVerifier = cosign.SimpleClaimVerifier
	_, err = cosign.VerifyImageSignature(ctx, sig, ggcr.Hash{Algorithm: image.Algorithm().String(), Hex: image.Encoded()}, &options)
	return err
}

// stamped reports whether a trusted authority made the timestamp of a signature.
func stamped(trusted root.TrustedMaterial, timestamp, signature []byte) bool {
	return slices.ContainsFunc(trusted.TimestampingAuthorities(), func(authority root.TimestampingAuthority) bool {
		_, err := authority.Verify(timestamp, signature)
		return err == nil
	})
}
