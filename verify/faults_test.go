package verify_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/registry/transport"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// releases publishes an image with each defect, and "" a sound one.
var releases = map[report.Check]func(*testregistry.Repo){
	"":                     func(r *testregistry.Repo) { r.Release("1") },
	report.NotFound:        func(r *testregistry.Repo) { r.Release("2") },
	report.NotPublic:       func(r *testregistry.Repo) { r.Private().Release("1") },
	report.PlatformMissing: func(r *testregistry.Repo) { r.Image(testregistry.Image{Tag: "1", Platform: "linux/arm64"}) },
	report.ManifestMissing: func(r *testregistry.Repo) {
		r.Release("1")
		r.Delete(r.Read("1").Manifests[1])
	},
	report.PlatformMismatch: func(r *testregistry.Repo) {
		amd64 := r.Image(testregistry.Image{Platform: "linux/amd64"})
		r.Index(testregistry.Index{Tag: "1", Entries: []testregistry.Descriptor{amd64, testregistry.WithPlatform(amd64, "linux/arm64")}})
	},
}

// faultsOf returns the ways in which reg can misbehave. The first is no passing fault:
// it asks for a longer wait than a run will give.
func faultsOf(reg *testregistry.Registry) []http.Handler {
	page := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html>Blocked</html>")
		}
	}
	spoil := func(change func([]byte) []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, req *http.Request) {
			whole := httptest.NewRecorder()
			reg.Serve(whole, req)
			maps.Copy(w.Header(), whole.Header())
			w.WriteHeader(whole.Code)
			_, _ = w.Write(change(whole.Body.Bytes()))
		}
	}
	return []http.Handler{
		testregistry.Status(429, "Retry-After: 900"), testregistry.Status(429, "Retry-After: 1"),
		testregistry.Drop, testregistry.Status(500), testregistry.Status(503), testregistry.Status(429),
		page(200), page(403), page(404), page(502),
		spoil(func(body []byte) []byte { return body[:len(body)/2] }),
		spoil(func(body []byte) []byte { return []byte(strings.ReplaceAll(string(body), "arm64", "amd64")) }),
		testregistry.Stall,
	}
}

// schedule is a registry that misbehaves as its seed says, and what is true of its images.
type schedule struct {
	reg   *testregistry.Registry
	truth map[string]report.Check
	// transient says that every request is served if it is made often enough.
	transient bool
}

// A transient schedule stays within what the transport waits out: so many failures
// for one thing, and so many with nothing served between them.
const maxFailures, maxInARow = 4, 8

func newSchedule(t *testing.T, seed uint64) schedule {
	dice := rand.New(rand.NewPCG(seed, 0))
	auth := []testregistry.Auth{testregistry.Hub, testregistry.GHCR}[dice.IntN(2)]
	options := testregistry.Options{Auth: auth, FirstScopeOnly: dice.IntN(4) == 0, InMemory: true, Latency: 50 * time.Millisecond}
	s := schedule{reg: testregistry.New(t, options), truth: map[string]report.Check{}}
	defects := slices.Sorted(maps.Keys(releases))
	for i := range 3 {
		// The first image of every other schedule is broken.
		var defect report.Check
		if i == 0 && seed%2 == 1 {
			defect = defects[1+dice.IntN(len(defects)-1)]
		}
		repo := s.reg.Repo(fmt.Sprint("acme/s", i))
		releases[defect](repo)
		s.truth[repo.Ref("1")] = defect
	}
	faults := faultsOf(s.reg)
	chosen := dice.Perm(len(faults))[:1+dice.IntN(3)]
	lasting := dice.IntN(4) == 0
	s.transient = !lasting && !slices.Contains(chosen, 0)
	rate := []float64{0.1, 0.2, 0.4, 1}[dice.IntN(4)]
	kind := []string{"", "", "token", "manifests", "blobs"}[dice.IntN(5)]
	expiry := dice.IntN(30)
	var mu sync.Mutex
	failures := map[string]int{} // by what was asked for
	inARow := 0
	s.reg.SetFault(func(req testregistry.Request) http.Handler {
		mu.Lock()
		defer mu.Unlock()
		expiry--
		if expiry == 0 {
			s.reg.ExpireTokens()
		}
		asked := req.Kind + req.Repo + req.Ref
		passed := !lasting && (failures[asked] == maxFailures || inARow == maxInARow)
		if passed || (kind != "" && req.Kind != kind) || dice.Float64() >= rate {
			inARow = 0
			return nil
		}
		failures[asked]++
		inARow++
		return faults[chosen[dice.IntN(len(chosen))]]
	})
	return s
}

// run returns an error if any finding, or the lack of one, is untrue.
func (s schedule) run(ctx context.Context, cacheDir string) error {
	ctx, cancel := context.WithTimeout(transport.WithDialer(ctx, testregistry.Dial), 10*time.Minute)
	defer cancel()
	client, err := inspect.NewClient(inspect.Options{CacheDir: cacheDir})
	if err != nil {
		return err
	}
	defer client.Close()
	found := &discover.Result{}
	for name := range s.truth {
		found.References = append(found.References, discover.Reference{Image: name, Origin: report.Origin{Written: name, Via: report.Declared}})
	}
	got, err := verify.Run(ctx, found, verify.Options{Client: client})
	if err != nil {
		return err
	}
	for name, defect := range s.truth {
		reported := false
		for _, f := range got.Findings {
			if f.Image == name && f.Check != defect && f.Check != report.Unreachable {
				return fmt.Errorf("false alarm on %s: %s: %s", name, f.Check, f.Message)
			}
			if f.Check == report.Unreachable && s.transient {
				return fmt.Errorf("no verdict on %s, though its faults pass: %s", f.Image, f.Message)
			}
			reported = reported || f.Image == name
		}
		if defect != "" && (!reported || got.Result == report.Pass) {
			return fmt.Errorf("%s passed in spite of %s", name, defect)
		}
	}
	return nil
}

// TestFaultSchedules shows that whatever a registry does, a run ends in the right
// verdict or in none, and in the right one if its faults pass.
func TestFaultSchedules(t *testing.T) {
	home := t.TempDir()
	for _, variable := range testregistry.Environ(home) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			s := newSchedule(t, seed)
			if seed%3 == 0 {
				t.Setenv("DOCKER_AUTH_CONFIG", string(s.reg.DockerConfig()))
			}
			// The second run is warm, with whatever the first could keep.
			for _, run := range []string{"first", "second"} {
				if err := s.run(t.Context(), filepath.Join(home, "cache")); err != nil {
					t.Errorf("seed %d, %s run: %v", seed, run, err)
				}
			}
		})
	}
}
