package publish_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/archcheck/archcheck/internal/registry/transport"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/publish"
)

const latency = 20 * time.Millisecond

// tagWrite is a write to the tag 1.0 that took effect.
type tagWrite struct {
	at            time.Time
	before, after string
	backedUp      bool
}

// flaky is a registry that throttles, fails, answers with passing 404s and shows
// the tag 1.0 as it was a while ago, all as its seed says.
type flaky struct {
	reg *testregistry.Registry
	app *testregistry.Repo
	lag time.Duration

	mu     sync.Mutex
	dice   *rand.Rand
	writes []tagWrite
}

func newFlaky(t *testing.T, seed uint64, lag time.Duration) *flaky {
	f := &flaky{lag: lag, dice: rand.New(rand.NewPCG(seed, 0))}
	f.reg = testregistry.New(t, testregistry.Options{Auth: testregistry.Open, InMemory: true, Latency: latency})
	f.app = f.reg.Repo("acme/app")
	f.reg.SetFault(f.answer)
	return f
}

func (f *flaky) answer(r testregistry.Request) http.Handler {
	f.mu.Lock()
	roll := f.dice.IntN(100)
	// No client can tell a tag that was just made, and answers its last reads with
	// 404, from an absent one. TestTagAppearsBehindA404 has what one can tell.
	justMade := r.Ref == "1.0" && len(f.writes) > 0 && f.writes[0].before == "" && time.Since(f.writes[0].at) < time.Minute
	f.mu.Unlock()
	switch {
	case r.Kind == "ping":
	case roll < 3, r.Writes() && roll < 10:
		return testregistry.Status(http.StatusTooManyRequests, "Retry-After: 1")
	case roll >= 97:
		return testregistry.Status(http.StatusServiceUnavailable)
	case !r.Writes() && roll < 8 && !justMade:
		return testregistry.Status(http.StatusNotFound)
	case r.Ref == "1.0" && r.Writes():
		return f.write(roll >= 90)
	case r.Ref == "1.0":
		return http.HandlerFunc(f.read)
	}
	return nil
}

func (f *flaky) write(answerLost bool) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		before, answer := f.app.Digest("1.0"), http.ResponseWriter(httptest.NewRecorder())
		if answerLost {
			defer testregistry.Status(http.StatusBadGateway).ServeHTTP(w, req)
		} else {
			answer = w
		}
		f.reg.Serve(answer, req)
		f.writes = append(f.writes, tagWrite{time.Now(), before, f.app.Digest("1.0"), before == "" || backedUp(f.app, before)})
	}
}

func (f *flaky) read(w http.ResponseWriter, req *http.Request) {
	f.mu.Lock()
	i := slices.IndexFunc(f.writes, func(write tagWrite) bool { return time.Since(write.at) < f.lag })
	shown := f.app.Digest("1.0")
	if i >= 0 {
		shown = f.writes[i].before
	}
	f.mu.Unlock()
	if shown == "" {
		testregistry.Status(http.StatusNotFound).ServeHTTP(w, req)
		return
	}
	req.URL.Path = path.Join(path.Dir(req.URL.Path), shown)
	f.reg.Serve(w, req)
}

// inWindow reports whether write i came so soon after the one before that its
// writer's last read could not have shown that.
func (f *flaky) inWindow(i int) bool {
	return i > 0 && f.writes[i].at.Sub(f.writes[i-1].at) <= latency+f.lag
}

// TestParallelWriters has eight jobs each add a platform to one tag. The seed does not
// settle the order in which they run, so it asserts only what holds in any order:
// a job that succeeds has had its platform in the tag, and only a write within the
// window takes one out.
func TestParallelWriters(t *testing.T) {
	platforms := []string{arm64, armv7, "linux/s390x", "linux/ppc64le", "linux/riscv64", "linux/386", "linux/loong64", "linux/mips64le"}
	jobs, finished := 0, 0
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			f := newFlaky(t, seed, []time.Duration{0, 0, 300 * time.Millisecond}[seed%3])
			var want []string
			if seed%2 == 0 {
				f.app.Release("1.0", amd64)
			}
			ctx := transport.WithDialer(t.Context(), testregistry.Dial)
			errs := make([]error, len(platforms))
			var group sync.WaitGroup
			for i, p := range platforms {
				build := f.app.Ref(f.app.Image(testregistry.Image{Platform: p}).Digest.String())
				group.Go(func() { _, errs[i] = assemble(f.app.Ref("1.0"), build).run(ctx, publish.Options{}) })
			}
			group.Wait()
			for i, err := range errs {
				jobs++
				if err == nil {
					finished++
					want = append(want, platforms[i])
				} else {
					t.Logf("seed %d: %v", seed, err)
				}
			}
			for i, write := range f.writes {
				kept := f.app.Platforms(write.after)
				dropped := write.before != "" && slices.ContainsFunc(f.app.Platforms(write.before), func(p string) bool { return !slices.Contains(kept, p) })
				if (dropped || !write.backedUp) && write.before != write.after && !f.inWindow(i) {
					t.Errorf("seed %d: outside the window, %+v dropped a platform or left no backup", seed, write)
				}
			}
			for _, p := range want {
				if !slices.ContainsFunc(f.writes, func(write tagWrite) bool { return slices.Contains(f.app.Platforms(write.after), p) }) {
					t.Errorf("seed %d: the job for %s succeeded, and the tag never had it", seed, p)
				}
			}
		})
	}
	if finished < jobs*9/10 {
		t.Errorf("only %d of %d jobs finished", finished, jobs)
	}
}

// onFakeClock runs test with a tag 1.0 of amd64 and arm/v7, and the planner that adds arm64.
func onFakeClock(t *testing.T, test func(context.Context, *testing.T, *testregistry.Registry, planner)) {
	synctest.Test(t, func(t *testing.T) {
		reg := testregistry.New(t, testregistry.Options{Auth: testregistry.Open, InMemory: true})
		app := reg.Repo("acme/app")
		app.Release("1.0", amd64, armv7)
		app.Image(testregistry.Image{Tag: "build", Platform: arm64})
		test(transport.WithDialer(t.Context(), testregistry.Dial), t, reg, assemble(app.Ref("1.0"), app.Ref("build")))
	})
}

func TestPassing404DropsNothing(t *testing.T) {
	for _, part := range []string{"tag", "manifest", "config", "layer"} {
		// It passes with time, or only when the plan has been made.
		for _, lasts := range []time.Duration{2 * time.Second, time.Hour} {
			t.Run(fmt.Sprint(part, " for ", lasts), func(t *testing.T) {
				onFakeClock(t, func(ctx context.Context, t *testing.T, reg *testregistry.Registry, add planner) {
					app, start := reg.Repo("acme/app"), time.Now()
					old := app.Digest("1.0")
					child := app.Read(app.Read("1.0").Manifests[1].Digest.String())
					hidden := map[string]string{
						"tag": "1.0", "manifest": child.Descriptor.Digest.String(), "config": child.Config.Digest.String(), "layer": child.Layers[0].Digest.String(),
					}[part]
					reg.SetFault(func(r testregistry.Request) http.Handler {
						if r.Ref == hidden && !r.Writes() && time.Since(start) < lasts {
							return testregistry.Status(http.StatusNotFound)
						}
						return nil
					})
					_, err := planner(func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
						if lasts == time.Hour {
							defer reg.SetFault(nil)
						}
						return add(ctx, p)
					}).run(ctx, publish.Options{})
					if err != nil || !backedUp(app, old) {
						t.Fatalf("got %v and the tags %v", err, app.Tags())
					}
					holds(t, app, amd64, armv7, arm64)
				})
			})
		}
	}
}

func TestLaggingReadsAreNoRival(t *testing.T) {
	for lag, ok := range map[time.Duration]bool{5 * time.Second: true, time.Minute: false} {
		onFakeClock(t, func(ctx context.Context, t *testing.T, reg *testregistry.Registry, add planner) {
			f := &flaky{reg: reg, app: reg.Repo("acme/app"), lag: lag}
			reg.SetFault(func(r testregistry.Request) http.Handler {
				switch {
				case r.Ref != "1.0":
					return nil
				case r.Writes():
					return f.write(false)
				}
				return http.HandlerFunc(f.read)
			})
			plan, err := add.run(ctx, publish.Options{})
			c := plan.Changes[0]
			if (err == nil) != ok || c.Status == publish.Refused || len(f.writes) != 1 || c.Undo == "" || strings.Contains(fmt.Sprint(c.Notes), "someone") {
				t.Errorf("with a lag of %s: got %v after %d writes, and %+v", lag, err, len(f.writes), c)
			}
		})
	}
}

// A rival's write at the very end of the window is noticed, however long reads lag.
func TestAPlatformThatIsOverwrittenInTheWindowComesBack(t *testing.T) {
	for _, lag := range []time.Duration{0, 300 * time.Millisecond, 5 * time.Second} {
		onFakeClock(t, func(ctx context.Context, t *testing.T, reg *testregistry.Registry, add planner) {
			f := &flaky{reg: reg, app: reg.Repo("acme/app"), lag: lag}
			rival := sync.OnceFunc(func() {
				time.AfterFunc(lag+latency, func() {
					f.mu.Lock()
					defer f.mu.Unlock()
					before := f.app.Digest("1.0")
					f.app.Release("1.0", amd64, armv7, "linux/s390x")
					f.writes = append(f.writes, tagWrite{at: time.Now(), before: before})
				})
			})
			reg.SetLatency(latency)
			reg.SetFault(func(r testregistry.Request) http.Handler {
				switch {
				case r.Ref != "1.0":
					return nil
				case r.Writes():
					rival()
					return f.write(false)
				}
				return http.HandlerFunc(f.read)
			})
			if _, err := add.run(ctx, publish.Options{}); err != nil {
				t.Fatal(err)
			}
			holds(t, f.app, amd64, armv7, arm64, "linux/s390x")
		})
	}
}

// The tag appears after some number of reads, and the next one still answers 404.
func TestTagAppearsBehindA404(t *testing.T) {
	for absent := range 6 {
		onFakeClock(t, func(ctx context.Context, t *testing.T, reg *testregistry.Registry, _ planner) {
			app := reg.Repo("acme/new")
			app.Image(testregistry.Image{Tag: "build", Platform: arm64})
			var mu sync.Mutex
			reads := 0
			reg.SetFault(func(r testregistry.Request) http.Handler {
				if r.Ref != "1.0" || r.Writes() {
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				if reads++; reads != absent+1 {
					return nil
				}
				app.Release("1.0", amd64)
				return testregistry.Status(http.StatusNotFound)
			})
			if _, err := assemble(app.Ref("1.0"), app.Ref("build")).run(ctx, publish.Options{}); err != nil {
				t.Fatal(err)
			}
			holds(t, app, amd64, arm64)
		})
	}
}
