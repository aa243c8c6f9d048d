package registry

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"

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
	if data, err := client.Blob(t.Context(), ref, transport.MaxDocument); string(data) != config {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestBlobsAreFoundWithoutHEAD(t *testing.T) {
	client, reg, ref := withConfig(t)
	for _, status := range []int{400, 403, 405} {
		reg.SetFault(testregistry.Fail("^HEAD", 0, testregistry.Status(status)))
		if err := client.StatBlob(t.Context(), ref); err != nil {
			t.Errorf("%d: %v", status, err)
		}
		if err := client.StatBlob(t.Context(), ref.WithDigest("sha256:"+strings.Repeat("0", 64))); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%d, for an absent blob: %v", status, err)
		}
	}
}
