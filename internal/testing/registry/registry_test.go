package registry_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

var login = remote.WithAuth(&authn.Basic{Username: testregistry.User, Password: testregistry.Password})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pull returns "ok", or the status and path of the request that failed.
func pull(image string, options ...remote.Option) string {
	_, err := remote.Get(must(name.ParseReference(image)), options...)
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return fmt.Sprint(refusal.StatusCode, " ", refusal.Request.URL.Path)
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

func TestWaysOfRefusing(t *testing.T) {
	for auth, want := range map[testregistry.Auth][3]string{
		testregistry.Hub:   {"ok", "401 /v2/private/manifests/1", "401 /v2/absent/manifests/1"},
		testregistry.GHCR:  {"ok", "401 /token", "403 /token"},
		testregistry.Basic: {"401 /v2/public/manifests/1", "401 /v2/private/manifests/1", "401 /v2/absent/manifests/1"},
		testregistry.Open:  {"ok", "ok", "404 /v2/absent/manifests/1"},
	} {
		reg := testregistry.New(t, testregistry.Options{Auth: auth})
		public, private, absent := reg.Repo("public").Release("1"), reg.Repo("private").Private().Release("1"), reg.Repo("absent").Ref("1")
		if got := [3]string{pull(public), pull(private), pull(absent)}; got != want {
			t.Errorf("%s: a stranger got %q, want %q", auth, got, want)
		}
		if got, want := [2]string{pull(private, login), pull(absent, login)}, [2]string{"ok", "404 /v2/absent/manifests/1"}; got != want {
			t.Errorf("%s: the maintainer got %q, want %q", auth, got, want)
		}
	}
}

func TestFixturesAreValidAndCanBeCopied(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		reg := testregistry.New(t, testregistry.Options{Dir: dir})
		platforms := []string{"linux/amd64", "linux/arm/v7", "linux/s390x"}
		index := must(remote.Index(must(name.ParseReference(reg.Repo("acme/app").Release("1", platforms...)))))
		if err := validate.Index(index); err != nil {
			t.Fatal(err)
		}
		dest := reg.Repo("acme/copy")
		if err := remote.WriteIndex(must(name.ParseReference(dest.Ref("1"))), index); err == nil {
			t.Error("a stranger could push")
		}
		if err := remote.WriteIndex(must(name.ParseReference(dest.Ref("1"))), index, login); err != nil {
			t.Fatal(err)
		}
		if got := dest.Platforms("1"); !slices.Equal(got, platforms) {
			t.Errorf("the copy has %v, want %v", got, platforms)
		}
		lost := dest.Read("1").Manifests[0]
		dest.Delete(lost)
		if got := pull(dest.Ref(lost.Digest.String())); got[:3] != "404" || len(dest.Platforms("1")) != 2 {
			t.Errorf("a deleted manifest gives %s, and leaves %v", got, dest.Platforms("1"))
		}
	}
}

func TestRawManifestsAndReferrersNeedAccess(t *testing.T) {
	for _, api := range []bool{false, true} {
		repo := testregistry.New(t, testregistry.Options{Referrers: api}).Repo("app").Private()
		old := repo.RawManifest("old", testregistry.DockerSchema1, []byte(`{"schemaVersion": 1}`))
		if stranger, owner := pull(repo.Ref("old")), pull(repo.Ref("old"), login); stranger == "ok" || owner != "ok" {
			t.Errorf("a stranger got %q and the maintainer %q", stranger, owner)
		}
		sbom := repo.Referrer(old, "application/spdx+json", []byte("{}"))
		list := must(must(remote.Referrers(must(name.NewDigest(repo.Ref(old.Digest.String()))), login)).IndexManifest()).Manifests
		if len(list) != 1 || list[0].Digest.String() != sbom.Digest.String() || api != (len(repo.Tags()) == 1) {
			t.Errorf("API %t: referrers %v, tags %v", api, list, repo.Tags())
		}
	}
}

func TestTLS(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{TLS: true})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(reg.CA())
	trusting := remote.WithTransport(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}})
	image := reg.Repo("app").Release("1")
	if with, without := pull(image, trusting), pull(image); with != "ok" || without == "ok" {
		t.Errorf("got %q with the certificate and %q without", with, without)
	}
}

func TestPagingFaultsAndLog(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{TagPage: 2})
	repo := reg.Repo("app")
	for i := range 5 {
		repo.Release(strconv.Itoa(i))
	}
	if tags := must(remote.List(must(name.NewRepository(repo.Name)))); len(tags) != 5 || reg.Count("tags/list.* stranger") != 3 {
		t.Errorf("got tags %v by %v", tags, reg.Requests())
	}
	reg.SetFault(testregistry.Fail("manifests", 1, testregistry.Status(http.StatusForbidden)))
	if first, second := pull(repo.Ref("1")), pull(repo.Ref("1")); first != "403 /v2/app/manifests/1" || second != "ok" {
		t.Errorf("got %q, then %q", first, second)
	}
}

func TestELF(t *testing.T) {
	for arch, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm": elf.EM_ARM, "s390x": elf.EM_S390} {
		if file := must(elf.NewFile(bytes.NewReader(testregistry.ELF(arch)))); file.Machine != want || len(file.Progs) != 1 {
			t.Errorf("%s: got %v with %d segments", arch, file.Machine, len(file.Progs))
		}
	}
}

func BenchmarkRelease(b *testing.B) {
	repo := testregistry.New(b, testregistry.Options{}).Repo("app")
	for i := 0; b.Loop(); i++ {
		repo.Release(strconv.Itoa(i))
	}
}
