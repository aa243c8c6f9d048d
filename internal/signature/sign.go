package signature

import (
	"bytes"
	"context"
	"crypto"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	cosignbundle "github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"github.com/sigstore/sigstore/pkg/signature/payload"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/policy"
)

// signAttempts bounds how often a signature is written again after another
// signer's write, made at the same moment, has replaced it.
const signAttempts = 3

// Signer signs images with a private key.
type Signer struct {
	key    sigstore.Signer
	public crypto.PublicKey
}

// Sign signs an image, named by its digest and already in the registry, in both
// forms: cosign before 2.6 knows only the tag, and cosign 3 ignores the tag once
// the image has any bundle. It contacts only the registry, so the signature is
// in no transparency log. It keeps what is already attached, and writes nothing
// if this key has signed the image before.
func (s *Signer) Sign(ctx context.Context, w oci.Writer, image imageref.Ref) error {
	store := store{w, digest.Digest(image.Digest)}
	for attempt := 0; ; attempt++ {
		found, err := store.all(ctx)
		if err != nil {
			return err
		}
		inTag, inBundle := s.forms(ctx, found, store.image)
		// No one can write over an entry of the referrers API, but its listing may lag.
		if attempt > 0 && w.HasReferrersAPI() {
			inBundle = true
		}
		switch {
		case inTag && inBundle, attempt == 0 && suffices(found, inTag, inBundle):
			return nil
		case attempt == signAttempts:
			return errors.New("the registry took the signature but does not list it")
		}
		if err := s.write(ctx, w, image, !inTag, !inBundle); err != nil {
			return err
		}
	}
}

// Signed reports whether Sign would find nothing to write. The image need not be
// in the registry.
func (s *Signer) Signed(ctx context.Context, repo oci.Repository, image digest.Digest) (bool, error) {
	found, err := store{repo, image}.all(ctx)
	inTag, inBundle := s.forms(ctx, found, image)
	return suffices(found, inTag, inBundle), err
}

// Meets returns an error unless what Sign writes would satisfy want.
func (s *Signer) Meets(want policy.Signature) error {
	if want.Key == "" {
		return fmt.Errorf("it asks for a keyless signature by %s", want.Identity)
	}
	keys, err := loadPublicKey(want.Key)
	if err != nil {
		return err
	}
	if key, err := keys[0].PublicKey(); err != nil || cryptoutils.EqualKeys(key, s.public) != nil {
		return fmt.Errorf("it asks for the key whose public half is %s", want.Key)
	}
	if !want.SkipTlog {
		return errors.New("it asks for an entry in a transparency log, and archcheck makes none")
	}
	return nil
}

// suffices reports whether cosign 3 would see a signature in these forms.
func suffices(found attached, inTag, inBundle bool) bool {
	return inBundle || (inTag && found.bundles == 0)
}

// forms reports in which forms the key has signed the image.
func (s *Signer) forms(ctx context.Context, found attached, image digest.Digest) (inTag, inBundle bool) {
	keys := verifiersOf(s.public)
	for _, sig := range found.signatures {
		if signingKey(ctx, sig, image, keys) != nil {
			_, isBundle := sig.(*bundle)
			inTag, inBundle = inTag || !isBundle, inBundle || isBundle
		}
	}
	return inTag, inBundle
}

func (s *Signer) write(ctx context.Context, w oci.Writer, image imageref.Ref, tag, bundle bool) error {
	subject, err := oci.ReadManifest(ctx, w, image.Digest)
	if err == nil && tag {
		err = s.addToTag(ctx, w, image)
	}
	if err == nil && bundle {
		err = s.attachBundle(ctx, w, subject.Descriptor())
	}
	return err
}

func (s *Signer) addToTag(ctx context.Context, w oci.Writer, image imageref.Ref) error {
	data, err := json.Marshal(payload.SimpleContainerImage{Critical: payload.Critical{
		Identity: payload.Identity{DockerReference: image.Repository()},
		Image:    payload.Image{DockerManifestDigest: image.Digest},
		Type:     payload.CosignSignatureType,
	}})
	if err != nil {
		return err
	}
	signed, err := s.key.SignMessage(bytes.NewReader(data))
	if err != nil {
		return err
	}
	layer, err := oci.PushBlob(ctx, w, types.SimpleSigningMediaType, data)
	if err != nil {
		return err
	}
	layer.Annotations = map[string]string{static.SignatureAnnotationKey: base64.StdEncoding.EncodeToString(signed)}
	return oci.AppendLayers(ctx, w, legacyTag(digest.Digest(image.Digest)), []v1.Descriptor{layer})
}

func (s *Signer) attachBundle(ctx context.Context, w oci.Writer, subject v1.Descriptor) error {
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{%q:%q}}],"predicateType":%q,"predicate":{}}`,
		subject.Digest.Algorithm(), subject.Digest.Encoded(), types.CosignSignPredicateType)
	envelope, err := dsse.WrapSigner(s.key, types.IntotoPayloadType).SignMessage(bytes.NewReader(statement))
	if err != nil {
		return err
	}
	data, err := cosignbundle.MakeNewBundle(s.public, nil, statement, envelope, nil, nil)
	if err != nil {
		return err
	}
	layer, err := oci.PushBlob(ctx, w, bundleType, data)
	if err != nil {
		return err
	}
	config, err := oci.PushBlob(ctx, w, v1.MediaTypeEmptyJSON, v1.DescriptorEmptyJSON.Data)
	if err != nil {
		return err
	}
	manifest, err := oci.NewManifest(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest, ArtifactType: bundleType,
		Config: config, Layers: []v1.Descriptor{layer}, Subject: &subject,
		Annotations: map[string]string{
			v1.AnnotationCreated:          time.Now().UTC().Format(time.RFC3339),
			"dev.sigstore.bundle.content": "dsse-envelope",
			predicateAnnotation:           types.CosignSignPredicateType,
		},
	})
	if err != nil {
		return err
	}
	return w.PutManifest(ctx, manifest.Digest.String(), manifest)
}
