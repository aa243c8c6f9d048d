//go:build e2e

package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sigstore/sigstore/pkg/cryptoutils"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	testsigstore "github.com/archcheck/archcheck/internal/testing/sigstore"
	"github.com/archcheck/archcheck/report"
)

const oidcIssuer = "https://issuer.example"

// cosignLab is a sandbox with a registry, a Sigstore and the key pairs "release" and "other".
type cosignLab struct {
	*sandbox
	repo     *testregistry.Repo
	sigstore *testsigstore.Sigstore
}

func newCosignLab(t *testing.T) *cosignLab {
	l := &cosignLab{sandbox: newSandbox(t), sigstore: testsigstore.Start()}
	t.Cleanup(l.sigstore.Close)
	l.repo = l.registry().Repo("acme/app")
	l.write("trusted_root.json", string(l.sigstore.TrustedRoot))
	l.write("tuf_root.json", string(l.sigstore.TUFRoot))
	l.env = append(l.env, "COSIGN_PASSWORD=secret", "TUF_MIRROR="+l.sigstore.URL, "TUF_ROOT_JSON="+l.path("tuf_root.json"))
	l.run("cosign", "generate-key-pair", "--output-key-prefix=release")
	l.run("cosign", "generate-key-pair", "--output-key-prefix=other")
	return l
}

// require writes a policy that wants this signature on every image.
func (l *cosignLab) require(signature string) {
	l.write(".archcheck.yaml", "version: 1\nimages: [{match: '**', signature: {"+signature+"}}]\n")
}

// cosigned publishes an image, runs a cosign command on it and returns its name.
func (l *cosignLab) cosigned(tag string, bundle bool, command ...string) string {
	l.t.Helper()
	image := l.repo.Release(fmt.Sprint(tag, "-", bundle))
	l.run("cosign", append(command, "--yes", "--use-signing-config=false", fmt.Sprint("--new-bundle-format=", bundle),
		"--fulcio-url="+l.sigstore.URL, "--rekor-url="+l.sigstore.URL, image)...)
	return image
}

// refuses requires one signature finding for each of the images, and no other.
func (l *cosignLab) refuses(images ...string) {
	l.t.Helper()
	findings := l.report(1, append([]string{"verify"}, images...)...).Findings
	if len(findings) != len(images) || slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Check != report.Signature }) {
		l.t.Errorf("got %+v for %v", findings, images)
	}
}

func (l *cosignLab) accepts(image string) {
	l.t.Helper()
	if stderr := l.exits(0, "archcheck", "verify", image).stderr; stderr != "" {
		l.t.Errorf("printed to stderr: %s", stderr)
	}
}

func TestWeAcceptWhatCosignSignsWithAKey(t *testing.T) {
	t.Parallel()
	l := newCosignLab(t)
	l.write("predicate.json", "{}")
	for _, bundle := range []bool{false, true} {
		good := l.cosigned("good", bundle, "sign", "--key=release.key", "--tlog-upload=false")
		logged := l.cosigned("logged", bundle, "sign", "--key=release.key")
		other := l.cosigned("other", bundle, "sign", "--key=other.key")
		attested := l.cosigned("attested", bundle, "attest", "--key=release.key", "--predicate=predicate.json")

		l.require("key: release.pub, tlog: false")
		l.accepts(good)
		l.accepts(logged)
		l.refuses(other, attested)

		l.require("key: release.pub")
		l.accepts(logged)
		l.refuses(good, other, attested)
	}
}

func TestWeAcceptWhatCosignSignsKeyless(t *testing.T) {
	t.Parallel()
	l := newCosignLab(t)
	as := func(email string) string { return "--identity-token=" + testsigstore.IdentityToken(email, oidcIssuer) }
	for _, bundle := range []bool{false, true} {
		good := l.cosigned("good", bundle, "sign", as("release@acme.example"))
		other := l.cosigned("other", bundle, "sign", as("other@acme.example"))
		for _, root := range []string{"", ", trustedRoot: trusted_root.json"} {
			l.require("identity: release@acme.example, issuer: '" + oidcIssuer + "'" + root)
			l.accepts(good)
			l.refuses(other)
		}
	}
}

// cosignAccepts has cosign verify each form in turn. It reads the .sig tag only
// if it finds no bundle, so the bundles' tag is taken away for the second.
func (l *cosignLab) cosignAccepts(tag, hash string, keys ...string) {
	l.t.Helper()
	for _, kind := range []string{"https://sigstore.dev/cosign/sign/v1", "cosign container image signature"} {
		for _, key := range keys {
			out := l.run("cosign", "verify", "--key="+key, "--signature-digest-algorithm="+hash, "--insecure-ignore-tlog", l.repo.Ref(tag))
			if !strings.Contains(out, kind) {
				l.t.Errorf("with %s cosign verified %s, want the type %s", key, out, kind)
			}
		}
		l.repo.Untag(strings.Replace(l.repo.Digest(tag), ":", "-", 1))
	}
}

func TestCosignAcceptsWhatWeSign(t *testing.T) {
	t.Parallel()
	l := newCosignLab(t)
	l.require("key: release.pub, tlog: false")
	image := l.repo.Release("1", "linux/amd64")
	l.run("cosign", "sign", "--yes", "--key=release.key", "--use-signing-config=false", "--tlog-upload=false", image)
	arm := l.repo.Release("1-arm64", "linux/arm64")

	l.exits(1, "archcheck", "assemble", arm, "--tag", image)
	l.sigstore.Requests.Store(0)
	l.run("archcheck", "assemble", arm, "--tag", image, "--sign-key", "release.key")
	l.accepts(image)
	if n := l.sigstore.Requests.Load(); n > 0 {
		t.Errorf("Sigstore got %d requests", n)
	}
	if l.try("cosign", "verify", "--key=other.pub", "--insecure-ignore-tlog", image).code == 0 {
		t.Error("cosign accepts it with another key")
	}

	// Cosign can add to what we wrote.
	for _, format := range []string{"--new-bundle-format=true", "--new-bundle-format=false"} {
		l.run("cosign", "sign", "--yes", "--key=other.key", "--use-signing-config=false", "--tlog-upload=false", format, image)
	}
	l.cosignAccepts("1", "sha256", "release.pub", "other.pub")
}

func TestImportedKeys(t *testing.T) {
	t.Parallel()
	l := newCosignLab(t)
	p384, err1 := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rsa3072, err2 := rsa.GenerateKey(rand.Reader, 3072)
	_, edwards, err3 := ed25519.GenerateKey(rand.Reader)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	for name, key := range map[string]crypto.PrivateKey{"p384": p384, "rsa": rsa3072, "ed25519": edwards} {
		text, err := cryptoutils.MarshalPrivateKeyToPEM(key)
		if err != nil {
			t.Fatal(err)
		}
		l.write(name+".pem", string(text))
		l.run("cosign", "import-key-pair", "--key="+name+".pem", "--output-key-prefix="+name)
		l.require("key: " + name + ".pub, tlog: false")
		for _, bundle := range []bool{false, true} {
			l.accepts(l.cosigned(name, bundle, "sign", "--key="+name+".key", "--tlog-upload=false"))
		}
		l.run("archcheck", "assemble", l.repo.Release(name+"-source"), "--tag", l.repo.Ref(name), "--sign-key", name+".key")
		l.accepts(l.repo.Ref(name))
		hash := "sha256"
		if name == "p384" {
			hash = "sha384" // cosign must be told so for its own signatures too
		}
		l.cosignAccepts(name, hash, name+".pub")
	}
}

func TestSignatureRemedySigns(t *testing.T) {
	l := newCosignLab(t)
	l.require("key: release.pub, tlog: false")
	image := l.repo.Release("1.0")
	steps := strings.Split(l.report(1, "verify", image).Findings[0].Remedy, "\n")
	words := strings.Fields(steps[len(steps)-1])
	l.run(words[0], words[1:]...)
	l.accepts(image)
}
