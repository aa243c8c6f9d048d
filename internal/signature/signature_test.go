package signature

import (
	"bytes"
	"errors"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/registry/transport"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	testsigstore "github.com/archcheck/archcheck/internal/testing/sigstore"
	"github.com/archcheck/archcheck/policy"
)

type signing = testsigstore.Signing

const (
	workflow = "https://git.example/acme/app/release.yml@refs/tags/v1.0"
	issuer   = "https://issuer.example"
)

// lasting makes a fault one that is not waited out.
const lasting = "Retry-After: 3600"

// lab is a registry that the test is logged in to, and a Sigstore that stands
// in for the public one.
type lab struct {
	t         *testing.T
	reg       *testregistry.Registry
	repo      *testregistry.Repo
	sigstore  *testsigstore.Sigstore
	transport *transport.Transport
	key       testsigstore.Key
	// byKey requires the lab's key and no log.
	byKey  policy.Signature
	images int
}

func newLab(t *testing.T, options testregistry.Options) *lab {
	l := &lab{t: t, reg: testregistry.New(t, options), sigstore: testsigstore.Start(), key: testsigstore.NewKey()}
	t.Cleanup(l.sigstore.Close)
	l.repo = l.reg.Repo("acme/app").Private()
	l.byKey = policy.Signature{Key: l.file(l.key.PublicPEM()), SkipTlog: true}
	t.Setenv("REGISTRY_AUTH_FILE", l.file(l.reg.DockerConfig()))
	t.Setenv("TUF_MIRROR", l.sigstore.URL)
	t.Setenv("TUF_ROOT_JSON", l.file(l.sigstore.TUFRoot))
	t.Setenv("COSIGN_REPOSITORY", "")
	l.transport = must(transport.New(transport.Options{}))

	var logged bytes.Buffer
	log.SetOutput(&logged)
	t.Cleanup(func() {
		if log.SetOutput(os.Stderr); logged.Len() > 0 {
			t.Errorf("a library logged: %s", &logged)
		}
	})
	return l
}

// client returns one that remembers nothing, as at the start of a run.
func (l *lab) client() *registry.Client { return must(registry.New(l.transport, nil)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (l *lab) file(content []byte) string {
	path := filepath.Join(l.t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		l.t.Fatal(err)
	}
	return path
}

// image publishes a new image with these signatures.
func (l *lab) image(signings ...signing) imageref.Ref {
	l.images++
	tag := strconv.Itoa(l.images)
	ref := must(imageref.Parse(l.repo.Release(tag))).WithDigest(l.repo.Digest(tag))
	for _, s := range signings {
		l.sigstore.Sign(l.repo, tag, s)
	}
	return ref
}

func (l *lab) verify(want policy.Signature, image imageref.Ref) (Result, error) {
	return must(NewVerifier(want)).Verify(l.t.Context(), l.client().Repository, &Sigstore{Transport: l.transport.Web()}, image)
}

func (l *lab) expect(name string, status Status, want policy.Signature, image imageref.Ref) {
	l.t.Helper()
	if got, err := l.verify(want, image); err != nil || got.Status != status {
		l.t.Errorf("%s: got %+v, %v; want status %d", name, got, err, status)
	}
}

func (l *lab) signed(image imageref.Ref) bool {
	return must(Signed(l.t.Context(), l.client().Repository, image))
}

// everyForm runs a test for the .sig tag, and for bundles under the fallback tag
// and behind the referrers API.
func everyForm(t *testing.T, test func(l *lab, bundle bool)) {
	t.Run("tag", func(t *testing.T) { test(newLab(t, testregistry.Options{}), false) })
	t.Run("fallback", func(t *testing.T) { test(newLab(t, testregistry.Options{}), true) })
	t.Run("referrers", func(t *testing.T) { test(newLab(t, testregistry.Options{Referrers: true}), true) })
}

func TestVerify(t *testing.T) {
	everyForm(t, func(l *lab, bundle bool) {
		root, other := l.file(l.sigstore.TrustedRoot), l.image().Digest
		logged := policy.Signature{Key: l.byKey.Key, TrustedRoot: root}
		keyless := policy.Signature{Identity: workflow, Issuer: issuer, TrustedRoot: root}
		stamped, anyTag := keyless, keyless
		stamped.SkipTlog, anyTag.Identity = true, "https://git.example/acme/app/release.yml@refs/tags/*"
		for name, c := range map[string]struct {
			want    policy.Signature
			signing signing
			status  Status
		}{
			"key":                    {l.byKey, signing{Key: l.key}, Verified},
			"key, needless proofs":   {l.byKey, signing{Key: l.key, Log: true, Timestamp: true}, Verified},
			"other key":              {l.byKey, signing{Key: testsigstore.NewKey()}, OtherSigner},
			"other digest":           {l.byKey, signing{Key: l.key, Subject: other}, OtherDigest},
			"keyless for a key":      {l.byKey, signing{Identity: workflow, Issuer: issuer, Log: true}, OtherSigner},
			"logged key":             {logged, signing{Key: l.key, Log: true}, Verified},
			"logged and stamped key": {logged, signing{Key: l.key, Log: true, Timestamp: true}, Verified},
			"unlogged key":           {logged, signing{Key: l.key}, Unlogged},
			"logged other key":       {logged, signing{Key: testsigstore.NewKey(), Log: true}, OtherSigner},

			"keyless":              {keyless, signing{Identity: workflow, Issuer: issuer, Log: true}, Verified},
			"keyless and stamped":  {keyless, signing{Identity: workflow, Issuer: issuer, Log: true, Timestamp: true}, Verified},
			"longer identity":      {keyless, signing{Identity: workflow + "1", Issuer: issuer, Log: true}, OtherSigner},
			"a dot is no wildcard": {keyless, signing{Identity: "https://git-example/acme/app/release.yml@refs/tags/v1.0", Issuer: issuer, Log: true}, OtherSigner},
			"other issuer":         {keyless, signing{Identity: workflow, Issuer: issuer + ".org", Log: true}, OtherSigner},
			"keyless other digest": {keyless, signing{Identity: workflow, Issuer: issuer, Log: true, Subject: other}, OtherDigest},
			"key for keyless":      {keyless, signing{Key: l.key, Log: true}, OtherSigner},
			"unlogged keyless":     {keyless, signing{Identity: workflow, Issuer: issuer, Timestamp: true}, Unlogged},
			"logged too late":      {keyless, signing{Identity: workflow, Issuer: issuer, Log: true, Late: true}, Invalid},
			"unlogged certificate": {keyless, signing{Identity: workflow, Issuer: issuer, Log: true, NoSCT: true}, Invalid},

			"stamped":            {stamped, signing{Identity: workflow, Issuer: issuer, Timestamp: true}, Verified},
			"dated by its log":   {stamped, signing{Identity: workflow, Issuer: issuer, Log: true}, Verified},
			"stamped too late":   {stamped, signing{Identity: workflow, Issuer: issuer, Timestamp: true, Late: true}, Invalid},
			"expired, no date":   {stamped, signing{Identity: workflow, Issuer: issuer}, Invalid},
			"prefix":             {anyTag, signing{Identity: workflow, Issuer: issuer, Log: true}, Verified},
			"prefix, but inside": {anyTag, signing{Identity: "https://other.example/" + workflow, Issuer: issuer, Log: true}, OtherSigner},
		} {
			c.signing.Bundle = bundle
			l.expect(name, c.status, c.want, l.image(c.signing))
		}
		l.expect("unsigned", Absent, keyless, l.image())
		if n := l.sigstore.Requests.Load(); n > 0 {
			l.t.Errorf("Sigstore got %d requests", n)
		}
	})
}

func TestAnotherSigstoreIsNotTrusted(t *testing.T) {
	everyForm(t, func(l *lab, bundle bool) {
		stranger := testsigstore.Start()
		defer stranger.Close()
		root := l.file(stranger.TrustedRoot)
		keyless := l.image(signing{Identity: workflow, Issuer: issuer, Log: true, Timestamp: true, Bundle: bundle})
		l.expect("keyless", Invalid, policy.Signature{Identity: workflow, Issuer: issuer, TrustedRoot: root}, keyless)
		l.expect("no log", Invalid, policy.Signature{Identity: workflow, Issuer: issuer, TrustedRoot: root, SkipTlog: true}, keyless)
		l.expect("key", Invalid, policy.Signature{Key: l.byKey.Key, TrustedRoot: root}, l.image(signing{Key: l.key, Log: true, Bundle: bundle}))
	})
}

func TestOneGoodSignatureIsEnough(t *testing.T) {
	everyForm(t, func(l *lab, bundle bool) {
		other := testsigstore.NewKey()
		image := l.image(signing{Key: other}, signing{Key: other, Bundle: true}, signing{Key: l.key, Bundle: bundle}, signing{Key: other, Bundle: bundle})
		l.repo.Referrer(l.repo.Read(image.Digest).Descriptor, bundleType, []byte("{"))
		l.expect("among others", Verified, l.byKey, image)
	})
}

func TestWhatIsNoSignature(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	attested := l.image(signing{Key: l.key, Bundle: true, Predicate: "https://slsa.dev/provenance/v1"})
	l.expect("attestation", OnlyAttested, l.byKey, attested)

	described := l.image()
	l.repo.Referrer(l.repo.Read(described.Digest).Descriptor, "application/spdx+json", []byte("{}"))
	l.expect("SBOM", Absent, l.byKey, described)

	child := l.image()
	l.sigstore.Sign(l.repo, l.repo.Read(child.Digest).Manifests[0].Digest.String(), signing{Key: l.key})
	l.expect("a signed child", Absent, l.byKey, child)

	deleted := l.image(signing{Key: l.key, Bundle: true})
	l.repo.Delete(l.repo.Referrers(deleted.Digest)[0])
	l.expect("a deleted bundle", Absent, l.byKey, deleted)

	for _, image := range []imageref.Ref{attested, described, child, deleted} {
		if l.signed(image) {
			t.Errorf("%s counts as signed", image)
		}
	}

	lost := l.image(signing{Key: l.key})
	l.repo.Delete(l.repo.Read(legacyTag(l.repo.Read(lost.Digest).Descriptor.Digest)).Layers[0])
	l.expect("a lost payload", Damaged, l.byKey, lost)
	notarised := l.image()
	l.repo.Referrer(l.repo.Read(notarised.Digest).Descriptor, notationArtifact, []byte("{}"))
	l.expect("Notation", Damaged, l.byKey, notarised)
	if !l.signed(lost) || !l.signed(notarised) {
		t.Error("a signature that cannot be read does not count as signed")
	}
}

func TestRegistryFaultsAreNoVerdict(t *testing.T) {
	everyForm(t, func(l *lab, bundle bool) {
		image := l.image(signing{Key: l.key, Bundle: bundle})
		for _, status := range []int{http.StatusInternalServerError, http.StatusForbidden} {
			for _, request := range []string{`referrers|\.sig`, "blobs/"} {
				l.reg.SetFault(testregistry.Fail(request, 0, testregistry.Status(status, lasting)))
				if got, err := l.verify(l.byKey, image); err == nil || errors.Is(err, ErrSigstore) {
					l.t.Errorf("%d on %s: got %+v, %v", status, request, got, err)
				}
				if _, err := Signed(l.t.Context(), l.client().Repository, image); err == nil {
					l.t.Errorf("%d on %s: Signed gave a verdict", status, request)
				}
			}
		}
		// A fault in the other form does not matter.
		l.reg.SetFault(testregistry.Fail(map[bool]string{true: `\.sig`, false: "referrers"}[bundle], 0, testregistry.Status(http.StatusBadGateway, lasting)))
		l.expect("other form", Verified, l.byKey, image)
	})
}

func TestWaysOfHavingNoReferrersAPI(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	image := l.image(signing{Key: l.key, Bundle: true})
	for _, status := range []int{400, 404, 405, 406, 501} {
		l.reg.SetFault(testregistry.Fail("referrers", 0, testregistry.Status(status)))
		l.expect(strconv.Itoa(status), Verified, l.byKey, image)
	}
}

func TestPublicSigstore(t *testing.T) {
	everyForm(t, func(l *lab, bundle bool) {
		keyless, logged := policy.Signature{Identity: "dev@acme.example", Issuer: issuer}, policy.Signature{Key: l.byKey.Key}
		image := l.image(signing{Identity: keyless.Identity, Issuer: issuer, Log: true, Bundle: bundle})
		unlogged := l.image(signing{Key: l.key, Bundle: bundle})

		l.expect("unsigned", Absent, keyless, l.image())
		l.expect("no log needed", Verified, l.byKey, unlogged)
		l.expect("not that key", OtherSigner, logged, image)
		if n := l.sigstore.Requests.Load(); n > 0 {
			l.t.Errorf("Sigstore got %d needless requests", n)
		}

		l.expect("keyless", Verified, keyless, image)
		l.expect("unlogged", Unlogged, logged, unlogged)
		l.sigstore.TUFDown.Store(true)
		if got, err := l.verify(keyless, image); !errors.Is(err, ErrSigstore) {
			l.t.Errorf("during an outage: got %+v, %v", got, err)
		}
	})
}

func TestLogIsSearchedForAMissingProof(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	logged, image := policy.Signature{Key: l.byKey.Key}, l.image(signing{Key: l.key, Log: true, NoProof: true})
	l.expect("public log", Verified, logged, image)
	l.sigstore.LogDown.Store(true)
	if got, err := l.verify(logged, image); !errors.Is(err, ErrSigstore) {
		t.Errorf("during an outage: got %+v, %v", got, err)
	}
	logged.TrustedRoot = l.file(l.sigstore.TrustedRoot)
	l.expect("offline", Unlogged, logged, image)
}

func TestSignaturesKeptInAnotherRepository(t *testing.T) {
	l := newLab(t, testregistry.Options{})
	image, elsewhere := l.image(), l.reg.Repo("acme/signatures")
	elsewhere.RawManifest("", testregistry.DockerList, l.repo.Content(image.Digest))
	l.sigstore.Sign(elsewhere, image.Digest, signing{Key: l.key})
	l.expect("not told", Absent, l.byKey, image)
	t.Setenv("COSIGN_REPOSITORY", elsewhere.Name)
	l.expect("told", Verified, l.byKey, image)
}
