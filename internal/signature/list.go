package signature

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci"
)

// The kinds of [Attachment].
const (
	KindSignature   = "signature"
	KindAttestation = "attestation"
	KindSBOM        = "sbom"
	KindArtifact    = "artifact"
)

// Attachment is something that is stored beside an image. Nothing of it is verified.
type Attachment struct {
	oci.Attachment
	Kind string
	// Identities are those that the certificates of a signature name.
	Identities []string
}

// List returns what is attached to subject in repo. With an error it returns what
// it could list.
func List(ctx context.Context, repo oci.Repository, subject digest.Digest) ([]Attachment, error) {
	found, err := oci.Attachments(ctx, repo, subject)
	if len(found) > maxAttached {
		return nil, errTooMany
	}
	list := make([]Attachment, len(found))
	for i, a := range found {
		var readErr error
		list[i], readErr = store{repo, subject}.describe(ctx, a)
		err = cmp.Or(err, readErr)
	}
	return list, err
}

// describe opens what may be a signature, since a bundle's type does not tell one
// from an attestation.
func (s store) describe(ctx context.Context, a oci.Attachment) (Attachment, error) {
	var content attached
	var err error
	suffix := path.Ext(a.Tag)
	if suffix == oci.SignatureSuffix {
		content, err = s.tagged(ctx)
	} else if a.Tag == "" && maySign(a.ArtifactType) {
		content, err = s.referrer(ctx, a.Descriptor)
	}
	typeHas := func(word string) bool { return strings.Contains(a.ArtifactType, word) }
	described := Attachment{Attachment: a, Kind: KindArtifact}
	switch {
	case suffix == oci.SignatureSuffix || len(content.signatures)+len(content.damaged) > 0:
		described.Kind = KindSignature
	case suffix == oci.AttestationSuffix || content.attestations > 0 || typeHas("in-toto"):
		described.Kind = KindAttestation
	case suffix == oci.SBOMSuffix || slices.ContainsFunc([]string{"sbom", "spdx", "cyclonedx", "syft"}, typeHas):
		described.Kind = KindSBOM
	}
	for _, sig := range content.signatures {
		identity := sig.claims().identity
		if identity != "" && !slices.Contains(described.Identities, identity) {
			described.Identities = append(described.Identities, identity)
		}
	}
	return described, err
}
