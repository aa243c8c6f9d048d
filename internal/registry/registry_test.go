package registry

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/transport"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

const config = `{"os": "linux"}`

// withConfig returns a client, and a registry that holds config under ref.
func withConfig(t *testing.T) (*Client, *testregistry.Registry, imageref.Ref) {
	t.Helper()
	for _, variable := range testregistry.Environ(t.TempDir()) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	reg := testregistry.New(t, testregistry.Options{Auth: testregistry.Open})
	blob := reg.Repo("app").Blob("application/json", []byte(config))
	tr, err := transport.New(transport.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tr.Close)
	client, err := New(tr, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client, reg, imageref.Ref{Registry: reg.Host, Path: "app", Digest: blob.Digest.String()}
}

func TestCutConfigOfUnstatedLengthIsRetried(t *testing.T) {
	client, reg, ref := withConfig(t)
	reg.SetFault(testregistry.Fail("/blobs/", 1, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, config[:5])
		_ = http.NewResponseController(w).Flush()
	})))
	if data, err := client.Repository(ref).ReadBlob(t.Context(), digest.Digest(ref.Digest), transport.MaxDocument); string(data) != config {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestBlobsAreFoundWithoutHEAD(t *testing.T) {
	client, reg, ref := withConfig(t)
	for _, status := range []int{400, 403, 405} {
		reg.SetFault(testregistry.Fail("^HEAD", 0, testregistry.Status(status)))
		if found, err := client.Repository(ref).HasBlob(t.Context(), digest.Digest(ref.Digest)); !found {
			t.Errorf("%d: %v", status, err)
		}
		if found, err := client.Repository(ref).HasBlob(t.Context(), digest.FromString("absent")); found || err != nil {
			t.Errorf("%d, for an absent blob: %v", status, err)
		}
	}
}
