package signature

import (
	"cmp"
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"github.com/archcheck/archcheck/internal/document"
)

// readPEM returns the text of a PEM file and the type of its first block. Its
// errors never quote the file, which may hold a private key.
func readPEM(path string) (text []byte, kind string, err error) {
	if text, err = document.ReadFile(path); err != nil {
		return nil, "", err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, "", fmt.Errorf("%s is not a PEM file, as cosign generate-key-pair writes", path)
	}
	return text, block.Type, nil
}

func loadPublicKey(path string) ([]sigstore.Verifier, error) {
	text, kind, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	if strings.Contains(kind, "PRIVATE") {
		return nil, fmt.Errorf("%s is a private key; name its public half, which cosign public-key prints", path)
	}
	key, err := cryptoutils.UnmarshalPEMToPublicKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a public key: %w", path, err)
	}
	verifiers := verifiersOf(key)
	if len(verifiers) == 0 {
		return nil, fmt.Errorf("%s is not an ECDSA, RSA or Ed25519 key", path)
	}
	return verifiers, nil
}

// verifiersOf returns a verifier for each way in which cosign has used a key:
// with SHA-256, with the hash that suits its size, and Ed25519 with a pre-hash.
func verifiersOf(key crypto.PublicKey) (verifiers []sigstore.Verifier) {
	if verifier, err := sigstore.LoadVerifier(key, crypto.SHA256); err == nil {
		verifiers = append(verifiers, verifier)
	}
	if verifier, err := sigstore.LoadDefaultVerifier(key, options.WithED25519ph()); err == nil {
		verifiers = append(verifiers, verifier)
	}
	return verifiers
}

// LoadSigner reads a private key that cosign generated or imported.
func LoadSigner(path string, password []byte) (*Signer, error) {
	text, kind, err := readPEM(path)
	switch {
	case err != nil:
		return nil, err
	case !strings.Contains(kind, "PRIVATE"):
		return nil, fmt.Errorf("%s is not a private key; cosign generate-key-pair writes that to the .key file", path)
	case kind != cosign.SigstorePrivateKeyPemType && kind != cosign.CosignPrivateKeyPemType:
		return nil, fmt.Errorf("%s is not in cosign's format; convert it with cosign import-key-pair", path)
	}
	key, err := cosign.LoadPrivateKey(text, password, &[]sigstore.LoadOption{})
	if err != nil {
		return nil, fmt.Errorf("cannot open %s; is its password in COSIGN_PASSWORD? (%w)", path, cmp.Or(errors.Unwrap(err), err))
	}
	public, err := key.PublicKey()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Signer{key: key, public: public}, nil
}
