package transport

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/archcheck/archcheck/internal/registry/cache"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func TestHeadIsConfirmedByGet(t *testing.T) {
	for status, wantHeads := range map[int]int{400: maxHeadRefusals, 401: maxHeadRefusals, 403: maxHeadRefusals, 405: maxHeadRefusals, 404: 10} {
		onFakeClock(t, fmt.Sprint(status), func(t *testing.T) {
			reg := newRegistry(t, testregistry.Options{})
			reg.Repo("app").Release("1")
			blob := reg.Repo("app").Blob("application/octet-stream", []byte("data"))
			reg.SetFault(testregistry.Fail("^HEAD", 0, testregistry.Status(status)))
			tr := newTransport(t, Options{}, nil).User()
			for range 10 {
				if got, _, err := ask(t.Context(), tr, http.MethodHead, reg.URL+"/v2/app/blobs/"+blob.Digest.String(), nil); got != http.StatusOK {
					t.Fatalf("got %d, %v", got, err)
				}
			}
			if heads, tokens := reg.Count("^HEAD"), reg.Count("/token"); heads != wantHeads || tokens != 1 {
				t.Errorf("%d HEADs and %d tokens", heads, tokens)
			}
			reg.Repo("app").Delete(blob)
			if got, _, err := ask(t.Context(), tr, http.MethodHead, reg.URL+"/v2/app/blobs/"+blob.Digest.String(), nil); got != http.StatusNotFound {
				t.Errorf("a lost blob gave %d, %v", got, err)
			}
		})
	}
}

func TestBlobIsJudgedByItsBytes(t *testing.T) {
	for _, size := range []int{100, 2 * smallBlob} {
		for _, method := range []string{http.MethodHead, http.MethodGet} {
			onFakeClock(t, fmt.Sprint(method, size), func(t *testing.T) {
				reg := newRegistry(t, testregistry.Options{Auth: testregistry.Open})
				data := make([]byte, size)
				address := reg.URL + "/v2/app/blobs/" + reg.Repo("app").Blob("application/octet-stream", data).Digest.String()
				reg.SetFault(testregistry.Fail("/blobs/", 0, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Type", "text/html")
					_, _ = w.Write(data)
				})))
				tr := newTransport(t, Options{}, nil).User()
				if status, _, err := ask(t.Context(), tr, method, address, nil); status != http.StatusOK {
					t.Errorf("the blob gave %d, %v", status, err)
				}
				data = append([]byte("<html>Sign in"), data...)
				if status, _, err := ask(t.Context(), tr, method, address, nil); !errors.As(err, new(*Fault)) {
					t.Errorf("a page gave %d, %v", status, err)
				}
			})
		}
	}
}

func TestDeadHostIsWaitedForOnce(t *testing.T) {
	for name, answer := range map[string]http.Handler{"503": testregistry.Status(503), "drop": testregistry.Drop, "stall": testregistry.Stall} {
		for _, web := range []bool{false, true} {
			onFakeClock(t, fmt.Sprint(name, web), func(t *testing.T) {
				address, tr := testregistry.ServeInMemory(t, answer), newTransport(t, Options{}, nil)
				rt := tr.User()
				if web {
					rt = tr.Web()
				}
				start := time.Now()
				var first time.Duration
				for i := range 6 {
					if status, _, err := get(t.Context(), rt, fmt.Sprintf("%s/v2/chart%d/manifests/1", address, i)); !errors.As(err, new(*Fault)) {
						t.Errorf("got %d, %v", status, err)
					}
					if i == 0 {
						first = time.Since(start)
					}
				}
				if all := time.Since(start); all != first {
					t.Errorf("one request took %s, and six %s", first, all)
				}
			})
		}
	}
}

func TestGuessWaitsOnlyForAHostThatHasAnswered(t *testing.T) {
	for _, answered := range []bool{false, true} {
		onFakeClock(t, fmt.Sprint(answered), func(t *testing.T) {
			reg := newRegistry(t, testregistry.Options{})
			reg.Repo("app").Release("1")
			tr, address := newTransport(t, Options{}, nil).User(), reg.URL+"/v2/app/manifests/1"
			if answered {
				_, _, _ = get(t.Context(), tr, address)
			}
			reg.SetFault(testregistry.Fail("/v2/", guessAttempts+2, testregistry.Status(503)))
			if status, _, err := get(ForGuess(t.Context()), tr, address); (status == http.StatusOK) != answered {
				t.Errorf("the guess gave %d, %v", status, err)
			}
			// The host is not given up for other requests.
			if status, _, err := get(t.Context(), tr, address); status != http.StatusOK {
				t.Errorf("a later read gave %d, %v", status, err)
			}
		})
	}
}

func TestWindowFollowsTheHost(t *testing.T) {
	for name, tc := range map[string]struct{ given, capacity, least, most int }{
		"keeps up": {0, 1000, maxConcurrency, maxConcurrency},
		"queues":   {0, 16, startConcurrency, 2 * startConcurrency},
		"given":    {100, 1000, 100, 100},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			var mu sync.Mutex
			var busy, peak int
			count := func(n int) {
				mu.Lock()
				defer mu.Unlock()
				busy += n
				peak = max(peak, busy)
			}
			workers := make(chan struct{}, tc.capacity)
			address := testregistry.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				count(1)
				defer count(-1)
				workers <- struct{}{}
				time.Sleep(50 * time.Millisecond)
				<-workers
				_, _ = io.WriteString(w, "{}")
			}))
			tr := newTransport(t, Options{Concurrency: tc.given}, nil).User()
			var wg sync.WaitGroup
			for i := range 600 {
				wg.Go(func() { _, _, _ = get(t.Context(), tr, fmt.Sprint(address, "/v2/app/manifests/", i)) })
			}
			wg.Wait()
			if peak < tc.least || peak > tc.most {
				t.Errorf("%d requests at once, want %d to %d", peak, tc.least, tc.most)
			}
		})
	}
}

func TestCachedTokenServiceSavesARoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const latency = 100 * time.Millisecond
		reg, dir := newRegistry(t, testregistry.Options{Latency: latency}), cache.Open(t.TempDir())
		reg.Repo("app").Release("1")
		roundTrips := func(config []byte) time.Duration {
			start := time.Now()
			if status, _, err := get(t.Context(), newTransport(t, Options{Cache: dir}, config).User(), reg.URL+"/v2/app/manifests/1"); status != http.StatusOK {
				t.Errorf("got %d, %v", status, err)
			}
			return time.Since(start) / latency
		}
		if cold, warm := roundTrips(nil), roundTrips(nil); cold != 3 || warm != 2 {
			t.Errorf("%d round trips cold, and %d warm", cold, warm)
		}

		// An address that is out of date gets no credentials, and its token is not used.
		old := testregistry.ServeInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Header.Get("Authorization") != "" {
				t.Error("credentials went to an address from the cache")
			}
			_, _ = io.WriteString(w, `{"token": "stale"}`)
		}))
		for _, config := range [][]byte{nil, reg.DockerConfig()} {
			dir.Put(challengeKey+reg.Host, []byte(old+"\n"))
			if n := roundTrips(config); n != 3 {
				t.Errorf("%d round trips with a stale cache", n)
			}
		}
	})
}

func TestHeadOfAManifestIsCompleted(t *testing.T) {
	for _, header := range []string{"Content-Length", digestHeader} {
		onFakeClock(t, header, func(t *testing.T) {
			reg := newRegistry(t, testregistry.Options{})
			reg.Repo("app").Release("1")
			edit(reg, func(*http.Request) {}, func(req testregistry.Request, answer *httptest.ResponseRecorder) {
				answer.Header().Del(header)
				if req.Method == http.MethodHead {
					answer.Body.Reset()
				}
			})
			req, _ := http.NewRequestWithContext(WithDialer(t.Context(), testregistry.Dial), http.MethodHead, reg.URL+"/v2/app/manifests/1", nil)
			want := reg.Repo("app").Read("1").Descriptor
			req.Header.Set("Accept", want.MediaType)
			resp, err := newTransport(t, Options{}, nil).User().RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			defer discard(resp)
			if resp.ContentLength != want.Size || resp.Header.Get(digestHeader) != want.Digest.String() {
				t.Errorf("got %d bytes and %v", resp.ContentLength, resp.Header)
			}
		})
	}
}
