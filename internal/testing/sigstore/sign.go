package sigstore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// Key is a key pair of the kind that cosign generates.
type Key struct{ *ecdsa.PrivateKey }

// NewKey returns a new key.
func NewKey() Key { return Key{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))} }

// PublicPEM returns the content of cosign.pub.
func (k Key) PublicPEM() []byte { return must(cryptoutils.MarshalPublicKeyToPEM(k.Public())) }

// PrivatePEM returns the content of cosign.key.
func (k Key) PrivatePEM(password string) []byte {
	sealed := must(encrypted.EncryptWithCustomKDFParameters(must(x509.MarshalPKCS8PrivateKey(k.PrivateKey)), []byte(password), encrypted.Legacy))
	return pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED SIGSTORE PRIVATE KEY", Bytes: sealed})
}

func (k Key) id() []byte {
	sum := sha256.Sum256(must(x509.MarshalPKIXPublicKey(k.Public())))
	return sum[:]
}

func (k Key) signer() sigstore.Signer {
	return must(sigstore.LoadECDSASigner(k.PrivateKey, crypto.SHA256))
}

func (k Key) sign(message []byte) []byte {
	return must(k.signer().SignMessage(bytes.NewReader(message)))
}

// Signing describes a signature, by a Key or else by an Identity and an Issuer.
// It is dated a day ago, so that its certificate has expired, as real ones have.
type Signing struct {
	Key              Key
	Identity, Issuer string
	// Bundle selects cosign 3's form over the .sig tag.
	Bundle bool
	// Log enters it in the transparency log. It carries the proof unless NoProof is set.
	Log, NoProof bool
	// Timestamp adds an RFC 3161 timestamp.
	Timestamp bool

	// Predicate makes a bundle an attestation of that type.
	Predicate string
	// Subject is the digest that it says it signs, if not the image's.
	Subject string
	// Late logs and stamps it after its certificate has expired.
	Late bool
	// NoSCT keeps its certificate out of the certificate log.
	NoSCT bool
}

// Sign attaches a signature to the image at a tag or digest, beside any that it has.
func (s *Sigstore) Sign(repo *testregistry.Repo, ref string, signing Signing) {
	image, at := repo.Read(ref).Descriptor, time.Now().Add(-24*time.Hour)
	signing.Subject = cmp.Or(signing.Subject, image.Digest.String())
	var signer []byte
	if signing.Identity != "" {
		signing.Key = NewKey()
		signer = s.certify(signing.Key.Public(), signing.Identity, signing.Issuer, at, !signing.NoSCT)
	} else {
		signer = signing.Key.PublicPEM()
	}
	if signing.Late {
		at = at.Add(time.Hour)
	}
	if signing.Bundle {
		repo.Referrer(image, "application/vnd.dev.sigstore.bundle.v0.3+json", s.bundle(signing, signer, at))
		return
	}
	tag := strings.Replace(image.Digest.String(), ":", "-", 1) + ".sig"
	manifest := v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
		Config: repo.Blob(v1.MediaTypeImageConfig, []byte("{}")),
	}
	if before := repo.Read(tag); before != nil {
		manifest.Layers = before.Layers
	}
	manifest.Layers = append(manifest.Layers, s.layer(repo, signing, signer, at))
	repo.Manifest(tag, manifest)
}

func (s *Sigstore) layer(repo *testregistry.Repo, signing Signing, signer []byte, at time.Time) v1.Descriptor {
	payload := fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":%q},"image":{"docker-manifest-digest":%q},`+
		`"type":"cosign container image signature"},"optional":null}`, repo.Name, signing.Subject)
	signature, sum, encode := signing.Key.sign(payload), sha256.Sum256(payload), base64.StdEncoding.EncodeToString
	layer := repo.Blob(types.SimpleSigningMediaType, payload)
	layer.Annotations = map[string]string{static.SignatureAnnotationKey: encode(signature)}
	if signing.Identity != "" {
		layer.Annotations[static.CertificateAnnotationKey] = string(signer)
	}
	if signing.Log {
		_, entry := s.record(fmt.Appendf(nil, `{"kind":"hashedrekord","apiVersion":"0.0.1","spec":{`+
			`"data":{"hash":{"algorithm":"sha256","value":%q}},"signature":{"content":%q,"publicKey":{"content":%q}}}}`,
			hex.EncodeToString(sum[:]), encode(signature), encode(signer)), at)
		if !signing.NoProof {
			layer.Annotations[static.BundleAnnotationKey] = string(marshal(bundle.EntryToBundle(entry)))
		}
	}
	if signing.Timestamp {
		layer.Annotations[static.RFC3161TimestampAnnotationKey] = string(marshal(bundle.TimestampToRFC3161Timestamp(s.stamper.stamp(signature, at))))
	}
	return layer
}

func (s *Sigstore) bundle(signing Signing, signer []byte, at time.Time) []byte {
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{"sha256":%q}}],"predicateType":%q}`,
		strings.TrimPrefix(signing.Subject, "sha256:"), cmp.Or(signing.Predicate, types.CosignSignPredicateType))
	envelope := must(dsse.WrapSigner(signing.Key.signer(), types.IntotoPayloadType).SignMessage(bytes.NewReader(statement)))
	var (
		entry *models.LogEntryAnon
		stamp []byte
	)
	if signing.Log {
		_, entry = s.record(fmt.Appendf(nil, `{"kind":"dsse","apiVersion":"0.0.1","spec":{"proposedContent":{"envelope":%q,"verifiers":[%q]}}}`,
			envelope, base64.StdEncoding.EncodeToString(signer)), at)
	}
	if signing.Timestamp {
		var signed struct{ Signatures []struct{ Sig []byte } }
		check(json.Unmarshal(envelope, &signed))
		stamp = s.stamper.stamp(signed.Signatures[0].Sig, at)
	}
	return must(bundle.MakeNewBundle(signing.Key.Public(), entry, statement, envelope, signer, stamp))
}
