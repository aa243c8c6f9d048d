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
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// newTransport returns a transport that finds only the given Docker config.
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
	tr, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tr.Close)
	return tr
}

func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// newRegistry returns a registry for the fake clock, which takes 10 ms to answer.
func newRegistry(t *testing.T, opts testregistry.Options) *testregistry.Registry {
	opts.InMemory, opts.Latency = true, cmp.Or(opts.Latency, 10*time.Millisecond)
	return testregistry.New(t, opts)
}

func get(ctx context.Context, rt http.RoundTripper, address string) (int, []byte, error) {
	return ask(ctx, rt, http.MethodGet, address, nil)
}

// ask makes a request that can reach nothing but servers in memory.
func ask(ctx context.Context, rt http.RoundTripper, method, address string, content []byte) (int, []byte, error) {
	req, err := http.NewRequestWithContext(WithDialer(ctx, testregistry.Dial), method, address, bytes.NewReader(content))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Accept", ocispec.MediaTypeImageIndex)
	req.Header.Set("Content-Type", ocispec.MediaTypeImageIndex)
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

func TestConcurrencyAdaptsToRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{})
		var busy atomic.Int64
		reg.SetFault(func(testregistry.Request) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				defer busy.Add(-1)
				if busy.Add(1) > 2 {
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				time.Sleep(time.Millisecond)
				reg.Serve(w, req)
			})
		})
		getFleet(t, reg, newTransport(t, Options{}, nil).User(), 80)
	})
}

// TestThrottledRequestOutwaitsTheOthers gives one request more 429s than it has
// attempts, while the registry serves the rest.
func TestThrottledRequestOutwaitsTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{Auth: testregistry.Open})
		reg.Repo("app").Release("1")
		reg.Repo("other").Release("1")
		tr := newTransport(t, Options{}, nil).User()
		reg.SetFault(testregistry.Fail("/app/", 2*longAttempts, testregistry.Status(429)))
		var others atomic.Int64
		ctx, stop := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() {
			for ctx.Err() == nil {
				_, _, _ = get(ctx, tr, reg.URL+"/v2/other/manifests/1")
				others.Add(1)
			}
		})
		status, _, err := get(ctx, tr, reg.URL+"/v2/app/manifests/1")
		stop()
		if wg.Wait(); status != http.StatusOK {
			t.Errorf("got %d, %v while %d others were served", status, err, others.Load())
		}
	})
}

func TestRetryAfter(t *testing.T) {
	const noon = "Mon, 01 Jan 2001 12:00:00 GMT"
	for value, want := range map[string]time.Duration{
		"2": 2 * time.Second, "0.5": time.Second / 2, "-1": 0, "soon": 0, "Mon, 01 Jan 2001 12:00:30 GMT": 30 * time.Second,
	} {
		if got := retryAfter(http.Header{"Retry-After": {value}, "Date": {noon}}); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

func TestDroppedPingDoesNotSettleOnHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{TLS: true})
		reg.Repo("app").Release("1")
		reg.SetFault(testregistry.Fail("/v2/ ", attempts-1, testregistry.Drop))
		if status, _, err := get(t.Context(), newTransport(t, Options{Insecure: true}, nil).User(), reg.URL+"/v2/app/manifests/1"); status != http.StatusOK {
			t.Errorf("got %d, %v", status, err)
		}
	})
}

func TestBlockedHostIsNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firewall := testregistry.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "blocked", http.StatusForbidden)
		}))
		if status, _, err := get(t.Context(), newTransport(t, Options{}, nil).User(), firewall+"/v2/app/manifests/1"); !errors.As(err, new(*Fault)) {
			t.Errorf("got %d, %v", status, err)
		}
	})
}

func TestProxyThatWantsALoginEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proxy := testregistry.ServeInMemory(t, testregistry.Status(http.StatusProxyAuthRequired))
		tr := newTransport(t, Options{}, nil)
		tr.base.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(proxy, "http://")})
		_, _, err := get(t.Context(), tr.User(), "https://registry.test/v2/app/manifests/1")
		if f, ok := errors.AsType[*Fault](err); !ok || !f.permanent || f.Advice != proxyLogin {
			t.Errorf("got %v", err)
		}
	})
}

func TestHostThatRedirectsEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{})
		reg.Repo("app").Release("1")
		reg.Repo("closed").Private().Release("1")
		front := testregistry.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, reg.URL+req.URL.Path, http.StatusTemporaryRedirect)
		}))
		tr := newTransport(t, Options{}, nil).User()
		for repo, want := range map[string]int{"app": http.StatusOK, "closed": http.StatusUnauthorized} {
			if status, _, err := get(t.Context(), tr, front+"/v2/"+repo+"/manifests/1"); status != want {
				t.Errorf("%s: got %d, %v", repo, status, err)
			}
		}
	})
}

func TestLogOmitsSignedPaths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := testregistry.ServeInMemory(t, http.NotFoundHandler())
		reg := newRegistry(t, testregistry.Options{Auth: testregistry.Open})
		reg.SetFault(testregistry.Fail("/blobs/", 0, http.RedirectHandler(storage+"/downloads/secret", http.StatusTemporaryRedirect)))
		var log strings.Builder
		_, _, _ = get(t.Context(), newTransport(t, Options{Log: &log}, nil).User(), reg.URL+"/v2/app/blobs/x")
		if !strings.Contains(log.String(), storage) || strings.Contains(log.String(), "secret") {
			t.Errorf("logged:\n%s", &log)
		}
	})
}

func TestHangingCredentialHelperIsGivenUp(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the helper is a shell script")
	}
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "docker-credential-slow"), []byte("#!/bin/sh\nexec sleep 2 2>&-\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	tr := newTransport(t, Options{}, []byte(`{"credsStore": "slow"}`))
	tr.keychain.timeout = time.Millisecond // a fake clock stands still while a program runs
	if source, found := tr.Login(t.Context(), "registry.test", "app"); found || !strings.Contains(source, "did not answer") {
		t.Errorf("got %q, %v", source, found)
	}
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
			onFakeClock(t, name+where, func(t *testing.T) {
				reg := newRegistry(t, testregistry.Options{})
				reg.Repo("app").Release("1")
				tr, address := newTransport(t, Options{}, nil).User(), reg.URL+"/v2/app/manifests/1"

				reg.SetFault(testregistry.Fail(where, 0, answer))
				if status, _, err := get(t.Context(), tr, address); !errors.As(err, new(*Fault)) || reg.Count(where) < 6 {
					t.Errorf("a lasting fault gave %d, %v after %d attempts", status, err, reg.Count(where))
				}
				// Once the host has answered again, a passing fault is ridden out.
				reg.SetFault(nil)
				_, _, _ = get(t.Context(), tr, address)
				reg.ExpireTokens()
				time.Sleep(2 * calmSpell)
				reg.SetFault(testregistry.Fail(where, 2, answer))
				if status, _, err := get(t.Context(), tr, address); status != http.StatusOK {
					t.Errorf("a passing fault gave %d, %v", status, err)
				}
			})
		}
	}
}

func TestStalledRequestsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{Auth: testregistry.Open})
		reg.SetFault(testregistry.Fail("/manifests/", 0, testregistry.Stall))
		_, _, err := get(t.Context(), newTransport(t, Options{}, nil).User(), reg.URL+"/v2/app/manifests/1")
		if !errors.As(err, new(*Fault)) || !strings.Contains(err.Error(), "stopped answering") {
			t.Errorf("got %v", err)
		}
	})
}

func TestCutDownloadsResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := make([]byte, 4*smallBlob)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		for _, ranges := range []bool{true, false} {
			reg := newRegistry(t, testregistry.Options{})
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
	})
}

func TestOversizedManifestIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{Auth: testregistry.Open})
		reg.Repo("app").RawManifest("1", "application/vnd.oci.image.index.v1+json", bytes.Repeat([]byte(" "), MaxDocument+1))
		_, _, err := get(t.Context(), newTransport(t, Options{}, nil).User(), reg.URL+"/v2/app/manifests/1")
		if err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") || reg.Count("/manifests/") != 1 {
			t.Errorf("got %v after %d requests", err, reg.Count("/manifests/"))
		}
	})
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
