package signature

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	testsigstore "github.com/archcheck/archcheck/internal/testing/sigstore"
	"github.com/archcheck/archcheck/policy"
)

// sign signs with the lab's key, and reports whether that wrote anything.
func (l *lab) sign(image imageref.Ref) (wrote bool, err error) {
	l.reg.ClearLog()
	signer := must(LoadSigner(l.file(l.key.PrivatePEM("secret")), []byte("secret")))
	err = signer.Sign(l.t.Context(), l.client().Writer(image), image)
	return slices.ContainsFunc(l.reg.Requests(), testregistry.Request.Writes), err
}

func TestSignKeepsWhatIsAttached(t *testing.T) {
	for _, api := range []bool{false, true} {
		l := newLab(t, testregistry.Options{Referrers: api})
		inTag, inBundle := testsigstore.NewKey(), testsigstore.NewKey()
		image := l.image(signing{Key: inTag}, signing{Key: inBundle, Bundle: true})
		sbom := l.repo.Referrer(l.repo.Read(image.Digest).Descriptor, "application/spdx+json", []byte("{}"))
		if !must(l.sign(image)) || l.reg.Count("DELETE") > 0 || l.sigstore.Requests.Load() > 0 {
			t.Errorf("signing made the requests %v", l.reg.Requests())
		}
		for _, key := range []testsigstore.Key{l.key, inTag, inBundle} {
			l.expect("every signer", Verified, policy.Signature{Key: l.file(key.PublicPEM()), SkipTlog: true}, image)
		}
		if listed := l.repo.Content(strings.Replace(image.Digest, ":", "-", 1)); !api && !bytes.Contains(listed, []byte(sbom.Digest)) {
			t.Errorf("the fallback tag has lost the SBOM: %s", listed)
		}
		if must(l.sign(image)) {
			t.Error("signing again wrote something")
		}
		for _, hidden := range []string{`\.sig`, "referrers"} {
			l.reg.SetFault(testregistry.Fail(hidden, 0, testregistry.Status(http.StatusForbidden)))
			l.expect("without "+hidden, Verified, l.byKey, image)
		}
	}
}

func TestSignWritesOnlyWhatCosignWouldMiss(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	for name, c := range map[string]struct {
		before []signing
		writes bool
	}{
		"unsigned":            {nil, true},
		"in the tag":          {[]signing{{Key: l.key}}, false},
		"in a bundle":         {[]signing{{Key: l.key, Bundle: true}}, false},
		"only attested":       {[]signing{{Key: l.key, Bundle: true, Predicate: "https://spdx.dev/Document"}}, true},
		"another digest":      {[]signing{{Key: l.key, Subject: l.image().Digest}}, true},
		"tag behind a bundle": {[]signing{{Key: l.key}, {Key: testsigstore.NewKey(), Bundle: true}}, true},
	} {
		image := l.image(c.before...)
		if wrote := must(l.sign(image)); wrote != c.writes || !l.signed(image) {
			t.Errorf("%s: wrote %t, want %t", name, wrote, c.writes)
		}
		l.expect(name, Verified, l.byKey, image)
	}
}

func TestSignWritesNothingOverWhatItCannotRead(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	image := l.image(signing{Key: testsigstore.NewKey()})
	l.reg.SetFault(testregistry.Fail(`GET .*\.sig`, 0, testregistry.Status(http.StatusInternalServerError, lasting)))
	if wrote, err := l.sign(image); wrote || err == nil {
		t.Errorf("wrote %t, error %v", wrote, err)
	}
	l.reg.SetFault(nil)
	tag := legacyTag(digest.Digest(image.Digest))
	l.repo.Release(tag)
	before := l.repo.Digest(tag)
	if _, err := l.sign(image); err == nil || l.repo.Digest(tag) != before {
		t.Errorf("an index under the tag gave %v", err)
	}
}

func TestSignOutlastsARacingSigner(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	image, rival := l.image(), testsigstore.NewKey()
	tag := legacyTag(digest.Digest(image.Digest))
	l.reg.SetFault(testregistry.Fail(`PUT .*\.sig`, 1, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		l.reg.Serve(w, req)
		l.repo.Untag(tag)
		l.sigstore.Sign(l.repo, image.Digest, signing{Key: rival})
	})))
	must(l.sign(image))
	if tagged, referrers := len(l.repo.Read(tag).Layers), len(l.repo.Referrers(image.Digest)); tagged != 2 || referrers != 1 {
		t.Errorf("got %d signatures in the tag and %d referrers, want 2 and 1", tagged, referrers)
	}
}

func TestSignDoesNotWaitForAListing(t *testing.T) {
	l := newLab(t, testregistry.Options{Referrers: true})
	image := l.image()
	l.reg.SetFault(testregistry.Fail("referrers", 0, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", v1.MediaTypeImageIndex+"; charset=utf-8")
		_, _ = w.Write([]byte(`{"manifests": []}`))
	})))
	if _, err := l.sign(image); err != nil || len(l.repo.Referrers(image.Digest)) != 1 {
		t.Errorf("got %v and the referrers %v", err, l.repo.Referrers(image.Digest))
	}
}

func TestUnusableFiles(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	public, private, junk := l.byKey.Key, l.file(l.key.PrivatePEM("secret")), l.file([]byte("hello"))
	plain := l.file(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(l.key.PrivateKey))}))
	absent := filepath.Join(t.TempDir(), "absent")
	empty := l.file([]byte(`{"mediaType": "` + root.TrustedRootMediaType01 + `"}`))
	verifier := func(want policy.Signature) error { _, err := NewVerifier(want); return err }
	signer := func(path, password string) error { _, err := LoadSigner(path, []byte(password)); return err }
	for want, err := range map[string]error{
		absent:                                      verifier(policy.Signature{Key: absent}),
		junk + " is not a PEM file":                 verifier(policy.Signature{Key: junk}),
		private + " is a private key":               verifier(policy.Signature{Key: private}),
		junk + " is not a Sigstore trusted root":    verifier(policy.Signature{Key: public, TrustedRoot: junk}),
		empty + " has no transparency log":          verifier(policy.Signature{Key: public, TrustedRoot: empty}),
		empty + " has no certificate authority":     verifier(policy.Signature{Identity: workflow, Issuer: issuer, TrustedRoot: empty}),
		"more than *":                               verifier(policy.Signature{Identity: "*", Issuer: issuer}),
		public + " is not a private key":            signer(public, ""),
		plain + " is not in cosign's format":        signer(plain, ""),
		private + "; is its password in COSIGN_PAS": signer(private, "wrong"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	notepad := l.file(append([]byte("\uFEFF"), bytes.ReplaceAll(l.key.PublicPEM(), []byte("\n"), []byte("\r\n"))...))
	l.expect("saved on Windows", Verified, policy.Signature{Key: notepad, SkipTlog: true}, l.image(signing{Key: l.key}))
}

// FuzzSignature changes genuine signatures by one key, and checks them against
// another. None may verify, and none may panic.
func FuzzSignature(f *testing.F) {
	sigstore, repo := testsigstore.Start(), testregistry.NewStore("localhost", "").Repo("app")
	defer sigstore.Close()
	image := repo.Image(testregistry.Image{Tag: "1", Platform: "linux/amd64"}).Digest
	for _, bundle := range []bool{false, true} {
		sigstore.Sign(repo, "1", signing{Key: testsigstore.NewKey(), Bundle: bundle, Log: true})
		sigstore.Sign(repo, "1", signing{Identity: workflow, Issuer: issuer, Bundle: bundle, Log: true, Timestamp: true})
	}
	layers := repo.Read(legacyTag(image)).Layers
	for _, referrer := range repo.Referrers(image.String()) {
		layers = append(layers, repo.Read(referrer.Digest.String()).Layers...)
	}
	for _, layer := range layers {
		f.Add(must(json.Marshal(layer)), repo.Content(layer.Digest.String()))
	}
	// Cosign takes the body of a log entry for a string.
	f.Add([]byte(`{"annotations": {"dev.cosignproject.cosign/signature": "AA==", "dev.sigstore.cosign/bundle": "{\"Payload\": {\"body\": 1}}"}}`),
		repo.Content(layers[0].Digest.String()))

	trusted := must(parseRoot(sigstore.TrustedRoot))
	f.Fuzz(func(t *testing.T, descriptor, data []byte) {
		var layer v1.Descriptor
		_ = json.Unmarshal(descriptor, &layer)
		for _, sig := range parse(layer, data).signatures {
			for _, options := range []cosign.CheckOpts{
				{SigVerifier: verifiersOf(testsigstore.NewKey().Public())[0]},
				{Identities: []cosign.Identity{{Subject: "dev@acme.example", Issuer: issuer}}},
			} {
				options.TrustedMaterial, options.Offline = trusted, true
				if sig.verify(t.Context(), image, options) == nil {
					t.Error("it verified")
				}
			}
		}
	})
}
