package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/archcheck/archcheck/internal/testregistry"
)

// newTransport returns a transport that waits little and finds only the given Docker config.
func newTransport(t *testing.T, opts Options, config []byte) *Transport {
	t.Helper()
	home := t.TempDir()
	for _, variable := range testregistry.Environ(home) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	t.Setenv("REGISTRY_AUTH_FILE", filepath.Join(home, "auth.json"))
	if err := os.WriteFile(filepath.Join(home, "auth.json"), config, 0o600); err != nil {
		t.Fatal(err)
	}
	opts.Pace = cmp.Or(opts.Pace, 0.1)
	tr, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tr.Close)
	return tr
}

func get(ctx context.Context, rt http.RoundTripper, address string) (int, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Accept", "application/vnd.oci.image.index.v1+json")
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// getFleet publishes n repositories and reads them all at once.
func getFleet(t *testing.T, reg *testregistry.Registry, rt http.RoundTripper, n int) {
	t.Helper()
	for i := range n {
		reg.Repo(fmt.Sprint("fleet/s", i)).Release("1", "linux/amd64")
	}
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if status, _, err := get(t.Context(), rt, fmt.Sprintf("%s/v2/fleet/s%d/manifests/1", reg.URL, i)); status != http.StatusOK {
				t.Errorf("fleet/s%d: %d, %v", i, status, err)
			}
		})
	}
	wg.Wait()
}

func TestTokensAreSharedWhereThatWorks(t *testing.T) {
	const n = 100
	for _, firstOnly := range []bool{false, true} {
		reg := testregistry.New(t, testregistry.Options{FirstScopeOnly: firstOnly})
		getFleet(t, reg, newTransport(t, Options{Concurrency: 8, Pace: 1}, nil).User(), n)
		pings, tokens, reads := reg.Count(`/v2/ `), reg.Count(`/token`), reg.Count(`/manifests/`)
		if pings != 1 || reg.Peak() > 8 {
			t.Errorf("first scope only %v: %d pings, %d at once", firstOnly, pings, reg.Peak())
		}
		if !firstOnly && (tokens > n/2 || reads != n) || firstOnly && (tokens != n || reads > n+batchSize) {
			t.Errorf("first scope only %v: %d tokens and %d reads", firstOnly, tokens, reads)
		}
	}
}

func TestRejectedCredentialsAreNotTriedEverywhere(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{})
	var logins atomic.Int64
	reg.SetFault(func(req testregistry.Request) http.Handler {
		if strings.HasPrefix(req.Header.Get("Authorization"), "Basic") {
			logins.Add(1)
		}
		return nil
	})
	config := fmt.Appendf(nil, `{"auths": {%q: {"auth": "b2xkOm9sZA=="}}}`, reg.Host)
	getFleet(t, reg, newTransport(t, Options{Pace: 1}, config).User(), 60)
	if n := logins.Load(); n == 0 || n > 30 {
		t.Errorf("%d failed logins for 60 repositories", n)
	}
}

func TestConcurrencyAdaptsToRefusals(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{})
	var busy atomic.Int64
	reg.SetFault(func(testregistry.Request) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			defer busy.Add(-1)
			if busy.Add(1) > 2 {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			reg.Serve(w, req)
		})
	})
	getFleet(t, reg, newTransport(t, Options{}, nil).User(), 80)
}

func TestFaults(t *testing.T) {
	page := func(status int) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html>Sign in to continue</html>")
		})
	}
	cut := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "500")
		_, _ = io.WriteString(w, `{"schemaVersion"`)
	})
	for name, answer := range map[string]http.Handler{
		"503": testregistry.Status(503), "429": testregistry.Status(429), "drop": testregistry.Drop, "cut": cut,
		"page": page(200), "forbidding page": page(403), "missing page": page(404),
	} {
		for _, where := range []string{"/token", "/manifests/"} {
			t.Run(name+where, func(t *testing.T) {
				reg := testregistry.New(t, testregistry.Options{})
				reg.Repo("app").Release("1")
				tr, address := newTransport(t, Options{Pace: 0.02}, nil).User(), reg.URL+"/v2/app/manifests/1"

				reg.SetFault(testregistry.Fail(where, 0, answer))
				if status, _, err := get(t.Context(), tr, address); !errors.As(err, new(*Fault)) || reg.Count(where) < 6 {
					t.Errorf("a lasting fault gave %d, %v after %d attempts", status, err, reg.Count(where))
				}
				// The failure is not remembered, and a passing one is ridden out.
				time.Sleep(calmSpell / 40)
				reg.SetFault(testregistry.Fail(where, 2, answer))
				if status, _, err := get(t.Context(), tr, address); status != http.StatusOK {
					t.Errorf("a passing fault gave %d, %v", status, err)
				}
			})
		}
	}
}

func TestStalledRequestsTimeOut(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{Auth: testregistry.Open})
	reg.SetFault(testregistry.Fail("/manifests/", 0, testregistry.Stall))
	_, _, err := get(t.Context(), newTransport(t, Options{Pace: 0.01}, nil).User(), reg.URL+"/v2/app/manifests/1")
	if !errors.As(err, new(*Fault)) || !strings.Contains(err.Error(), "stopped answering") {
		t.Errorf("got %v", err)
	}
}

func TestCutDownloadsResume(t *testing.T) {
	data := make([]byte, 4*smallBlob)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, ranges := range []bool{true, false} {
		reg := testregistry.New(t, testregistry.Options{})
		blob := reg.Repo("app").Blob("application/octet-stream", data)
		reg.Repo("app").Release("1")
		var cuts atomic.Int64
		reg.SetFault(func(entry testregistry.Request) http.Handler {
			if entry.Kind != "blobs" {
				return nil
			}
			return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if !ranges {
					req.Header.Del("Range")
				}
				whole := httptest.NewRecorder()
				reg.Serve(whole, req)
				for name, values := range whole.Header() {
					w.Header()[name] = values
				}
				w.WriteHeader(whole.Code)
				if cuts.Add(1) <= 2 {
					whole.Body.Truncate(whole.Body.Len() / 2)
				}
				_, _ = whole.Body.WriteTo(w)
			})
		})
		_, got, err := get(t.Context(), newTransport(t, Options{}, nil).User(), reg.URL+"/v2/app/blobs/"+blob.Digest.String())
		if err != nil || !bytes.Equal(got, data) {
			t.Errorf("ranges %v: %d of %d bytes, %v", ranges, len(got), len(data), err)
		}
	}
}

func TestOversizedManifestIsRefusedAtOnce(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{Auth: testregistry.Open})
	reg.Repo("app").RawManifest("1", "application/vnd.oci.image.index.v1+json", bytes.Repeat([]byte(" "), MaxDocument+1))
	_, _, err := get(t.Context(), newTransport(t, Options{Pace: 1}, nil).User(), reg.URL+"/v2/app/manifests/1")
	if err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") || reg.Count("/manifests/") != 1 {
		t.Errorf("got %v after %d requests", err, reg.Count("/manifests/"))
	}
}

// TestMayLead judges addresses without contacting any.
func TestMayLead(t *testing.T) {
	for _, tc := range []struct {
		from, to string
		ok       bool
	}{
		{"registry.test", "https://storage.test/blob", true},
		{"127.0.0.1:5000", "http://localhost:5001/token", true},
		{"registry.test", "http://127.0.0.1:5000/", false},
		{"registry.test", "http://[fe80::1]/", false},
		{"registry.test", "file:///config", false},
	} {
		to, _ := url.Parse(tc.to)
		if err := mayLead(&url.URL{Host: tc.from}, to); (err == nil) != tc.ok {
			t.Errorf("%s to %s: %v", tc.from, tc.to, err)
		}
	}
}
