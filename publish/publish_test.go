package publish_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/publish"
)

const (
	amd64 = "linux/amd64"
	arm64 = "linux/arm64"
	armv7 = "linux/arm/v7"
)

// open starts a registry that needs no login. The command's scripts cover logins.
func open(t *testing.T, referrers bool) *testregistry.Registry {
	reg := testregistry.New(t, testregistry.Options{Auth: testregistry.Open, Referrers: referrers})
	t.Cleanup(func() {
		if n := reg.Count("^DELETE"); n > 0 {
			t.Errorf("%d DELETE requests", n)
		}
	})
	return reg
}

type planner func(context.Context, *publish.Publisher) (*publish.Plan, error)

func assemble(tag string, sources ...string) planner {
	return func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
		return p.Assemble(ctx, sources, []string{tag})
	}
}

func retag(source string, tags ...string) planner {
	return func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
		return p.Retag(ctx, source, tags)
	}
}

// run plans and applies with a new client, as one run of the command does.
func (makePlan planner) run(ctx context.Context, options publish.Options) (*publish.Plan, error) {
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	publisher, err := publish.New(client, options)
	if err != nil {
		return nil, err
	}
	plan, err := makePlan(ctx, publisher)
	if err != nil {
		return nil, err
	}
	return plan, publisher.Apply(ctx, plan)
}

func (makePlan planner) must(t *testing.T) *publish.Plan {
	t.Helper()
	plan, err := makePlan.run(t.Context(), publish.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// idle requires that another run writes nothing to reg.
func (makePlan planner) idle(t *testing.T, reg *testregistry.Registry) {
	t.Helper()
	reg.ClearLog()
	if c := makePlan.must(t).Changes[0]; c.Action != publish.None || slices.ContainsFunc(reg.Requests(), testregistry.Request.Writes) {
		t.Errorf("another run planned %q, and made these requests: %v", c.Action, reg.Requests())
	}
}

// holds requires the tag 1.0 to have exactly these platforms, each whole.
func holds(t *testing.T, repo *testregistry.Repo, want ...string) {
	t.Helper()
	if got := repo.Platforms("1.0"); !slices.Equal(got, want) {
		t.Fatalf("the tag has %v whole, want %v", got, want)
	}
}

func backedUp(repo *testregistry.Repo, digest string) bool {
	return slices.ContainsFunc(repo.Tags(), func(tag string) bool {
		return strings.HasPrefix(tag, "archcheck-backup-") && repo.Digest(tag) == digest
	})
}

func fallbackTag(d testregistry.Descriptor) string {
	return strings.Replace(d.Digest.String(), ":", "-", 1)
}

// signTag stores a cosign tag that has one layer for each of signatures.
func signTag(repo *testregistry.Repo, image testregistry.Descriptor, signatures ...string) {
	var layers []testregistry.Descriptor
	for _, signature := range signatures {
		layer := repo.Blob("application/vnd.dev.cosign.simplesigning.v1+json", []byte(image.Digest))
		layer.Annotations = map[string]string{"dev.cosignproject.cosign/signature": signature}
		layers = append(layers, layer)
	}
	repo.Manifest(fallbackTag(image)+".sig", map[string]any{
		"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "layers": layers,
		"config": repo.Blob("application/vnd.oci.image.config.v1+json", fmt.Appendf(nil, `{"n":%d}`, len(layers))),
	})
}

// scene is a tag that lacks arm64, whose build is in another registry with an
// attestation, a referrer and a signature.
type scene struct {
	reg, far *testregistry.Registry
	app      *testregistry.Repo
	old      string
	build    testregistry.Descriptor
	repair   planner
}

func newScene(t *testing.T) *scene {
	s := &scene{reg: open(t, false), far: open(t, true)}
	s.app = s.reg.Repo("acme/app")
	s.app.Release("1.0", amd64)
	s.old = s.app.Digest("1.0")
	ci := s.far.Repo("ci/app")
	s.build = ci.Image(testregistry.Image{Platform: arm64})
	ci.Index(testregistry.Index{Tag: "arm", Entries: []testregistry.Descriptor{s.build, ci.Attestation(s.build)}})
	ci.Referrer(s.build, "application/spdx+json", []byte("{}"))
	signTag(ci, s.build, "a")
	s.repair = assemble(s.app.Ref("1.0"), ci.Ref("arm"))
	return s
}

// repaired requires the tag to be new and whole, with all that goes with it.
func (s *scene) repaired(t *testing.T) {
	t.Helper()
	holds(t, s.app, amd64, arm64)
	if !backedUp(s.app, s.old) || s.app.Read(fallbackTag(s.build)) == nil || s.app.Read(fallbackTag(s.build)+".sig") == nil {
		t.Fatalf("the backup, the referrer or the signature is missing from %v", s.app.Tags())
	}
}

// at gives the nth request, or the nth write, to the handler that answer returns.
func (s *scene) at(n int64, writesOnly bool, answer func(*testregistry.Registry) http.Handler) {
	var count atomic.Int64
	for _, reg := range []*testregistry.Registry{s.reg, s.far} {
		reg.SetFault(func(r testregistry.Request) http.Handler {
			if (r.Writes() || !writesOnly) && count.Add(1) == n {
				return answer(reg)
			}
			return nil
		})
	}
}

// unanswered lets a request take effect, calls then, and drops the connection.
func unanswered(reg *testregistry.Registry, then func()) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		reg.Serve(httptest.NewRecorder(), req)
		then()
		testregistry.Drop.ServeHTTP(w, req)
	})
}

func TestEachRequestFailsInTurn(t *testing.T) {
	clean := newScene(t)
	clean.repair.must(t)
	clean.repaired(t)
	requests, writes := len(clean.reg.Requests())+len(clean.far.Requests()), clean.reg.Count("^(PUT|POST|PATCH)")

	faults := []struct {
		name string
		// passing says that the run itself must get over the fault.
		passing bool
		// writesOnly is for faults that on a read are the transport's to handle.
		writesOnly bool
		answer     func(reg *testregistry.Registry, interrupt func()) http.Handler
	}{
		{"refused", false, false, func(*testregistry.Registry, func()) http.Handler { return testregistry.Status(http.StatusForbidden) }},
		{"interrupted", false, true, unanswered},
		{"unavailable", true, true, func(*testregistry.Registry, func()) http.Handler { return testregistry.Status(http.StatusBadGateway) }},
		{"answer lost", true, true, func(reg *testregistry.Registry, _ func()) http.Handler { return unanswered(reg, func() {}) }},
	}
	// Runs mostly wait, so more go at once than t.Parallel would allow.
	slots := make(chan struct{}, 16)
	var group sync.WaitGroup
	for _, fault := range faults {
		for n := 1; n <= requests && (n <= writes || !fault.writesOnly); n++ {
			slots <- struct{}{}
			group.Go(func() {
				defer func() { <-slots }()
				t.Run(fmt.Sprint(fault.name, " at ", n), func(t *testing.T) {
					s := newScene(t)
					ctx, interrupt := context.WithCancel(t.Context())
					defer interrupt()
					s.at(int64(n), fault.writesOnly, func(reg *testregistry.Registry) http.Handler { return fault.answer(reg, interrupt) })
					switch _, err := s.repair.run(ctx, publish.Options{}); {
					case err != nil && fault.passing:
						t.Fatal(err)
					case err != nil && s.app.Digest("1.0") == s.old:
						holds(t, s.app, amd64)
					default:
						s.repaired(t)
					}
					s.at(0, false, nil)
					s.repair.must(t)
					s.repaired(t)
					if got := len(s.app.Read("1.0").Manifests); got != 3 {
						t.Errorf("the index has %d entries, want two images and an attestation", got)
					}
				})
			})
		}
	}
	group.Wait()
	clean.repair.idle(t, clean.reg)
}

func TestSomeoneElseMovesTheTag(t *testing.T) {
	for name, when := range map[string]struct {
		request string
		after   bool
	}{
		"during the copy":     {"POST /v2/acme/app/blobs/uploads/", false},
		"during the backup":   {"PUT /v2/acme/app/manifests/archcheck-backup-", false},
		"just after the move": {"PUT /v2/acme/app/manifests/1.0", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			var once sync.Once
			var theirs atomic.Value
			rival := func() { once.Do(func() { s.app.Release("1.0", amd64, armv7); theirs.Store(s.app.Digest("1.0")) }) }
			s.reg.SetFault(func(r testregistry.Request) http.Handler {
				switch {
				case !strings.HasPrefix(r.String(), when.request):
				case when.after:
					return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { s.reg.Serve(w, req); rival() })
				default:
					rival()
				}
				return nil
			})
			c := s.repair.must(t).Changes[0]
			holds(t, s.app, amd64, armv7, arm64)
			if digest := theirs.Load().(string); !backedUp(s.app, digest) || !strings.Contains(c.Undo, digest) {
				t.Errorf("the rival's index is not what is backed up: %v, %s", s.app.Tags(), c.Undo)
			}
		})
	}
}

func TestRetagDoesNotTakeATagThatAppearsMeanwhile(t *testing.T) {
	reg := open(t, false)
	app := reg.Repo("acme/app")
	reg.SetFault(func(r testregistry.Request) http.Handler {
		if r.Kind == "uploads" {
			app.Release("1.0", armv7)
		}
		return nil
	})
	_, err := retag(reg.Repo("ci/app").Release("rc"), app.Ref("1.0")).run(t.Context(), publish.Options{})
	if !errors.Is(err, publish.ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	holds(t, app, armv7)
}

func TestAttachmentsAreMergedWithThoseAtTheDestination(t *testing.T) {
	for _, apis := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
		t.Run(fmt.Sprint("referrers API ", apis), func(t *testing.T) {
			reg := open(t, apis[1])
			source, dest := open(t, apis[0]).Repo("ci/app"), reg.Repo("acme/app")
			child := source.Image(testregistry.Image{Platform: arm64})
			root := source.Index(testregistry.Index{Tag: "rc", Entries: []testregistry.Descriptor{child}})
			copyIt := retag(source.Ref("rc"), dest.Ref("1.0"))
			copyIt.must(t)

			// Both sides gain attachments after the first copy.
			theirs := dest.Referrer(child, "application/sarif+json", []byte("theirs"))
			signTag(dest, root, "theirs", "both")
			sbom := source.Referrer(child, "application/spdx+json", []byte("ours"))
			ofSBOM := source.Referrer(sbom, "application/x-signature", []byte("nested"))
			signTag(source, root, "both", "ours")
			if c := copyIt.must(t).Changes[0]; c.Action != publish.Complete || c.Copy.Attached != 3 {
				t.Errorf("planned %q with %d attachments", c.Action, c.Copy.Attached)
			}

			listed := func(subject, referrer testregistry.Descriptor) bool {
				list := dest.Referrers(subject.Digest.String())
				if !apis[1] {
					list = dest.Read(fallbackTag(subject)).Manifests
				}
				return slices.ContainsFunc(list, func(d testregistry.Descriptor) bool { return d.Digest == referrer.Digest })
			}
			if !listed(child, theirs) || !listed(child, sbom) || !listed(sbom, ofSBOM) {
				t.Error("a referrer is not listed")
			}
			var signatures []string
			for _, layer := range dest.Read(fallbackTag(root) + ".sig").Layers {
				signatures = append(signatures, layer.Annotations["dev.cosignproject.cosign/signature"])
			}
			if want := []string{"theirs", "both", "ours"}; !slices.Equal(signatures, want) {
				t.Errorf("the signatures are %v, want %v", signatures, want)
			}
			copyIt.idle(t, reg)
		})
	}
}

func TestImmutableTagWhoseAnswerIsLost(t *testing.T) {
	reg := open(t, false)
	app := reg.Repo("acme/app")
	reg.SetFault(func(r testregistry.Request) http.Handler {
		switch {
		case !r.Writes() || r.Ref != "1.0":
			return nil
		case app.Digest("1.0") == "":
			return unanswered(reg, func() {})
		}
		return testregistry.Status(http.StatusPreconditionFailed)
	})
	retag(app.Release("rc"), app.Ref("1.0")).must(t)
	holds(t, app, amd64, arm64)
}

func TestProgressAddsUpAcrossARetry(t *testing.T) {
	reg, ci := open(t, false), open(t, false).Repo("ci/app")
	layer := ci.Blob("application/vnd.oci.image.layer.v1.tar", bytes.Repeat([]byte("x"), 1<<20))
	ci.Image(testregistry.Image{Tag: "rc", Platform: arm64, Layers: []testregistry.Layer{{Blob: &layer}}})
	reg.SetFault(testregistry.Fail("PUT .*/uploads/", 3, unanswered(reg, func() {})))
	var last [2]int64
	_, err := retag(ci.Ref("rc"), reg.Repo("acme/app").Ref("1.0")).run(t.Context(), publish.Options{
		Progress: func(_ string, done, total int64) { last = [2]int64{done, total} },
	})
	if err != nil || last[0] != last[1] || last[1] < layer.Size {
		t.Errorf("progress ended at %v: %v", last, err)
	}
}

func TestAPlanFromJSONIsNotApplied(t *testing.T) {
	reg := open(t, false)
	app := reg.Repo("acme/app")
	_, err := planner(func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
		plan, err := p.Retag(ctx, app.Release("rc"), []string{app.Ref("1.0")})
		data, _ := json.Marshal(plan)
		var copied publish.Plan
		return &copied, errors.Join(err, json.Unmarshal(data, &copied))
	}).run(t.Context(), publish.Options{})
	if err == nil || app.Digest("1.0") != "" {
		t.Errorf("got %v and the tags %v", err, app.Tags())
	}
}

// With one slot for the host, the upload holds it while the download is cut.
func TestCopyWithinOneHostNeedsOneSlot(t *testing.T) {
	reg := open(t, false)
	ci := reg.Repo("ci/app")
	data := bytes.Repeat([]byte("x"), 1<<20)
	layer := ci.Blob("application/vnd.oci.image.layer.v1.tar", data)
	ci.Image(testregistry.Image{Tag: "rc", Platform: arm64, Layers: []testregistry.Layer{{Blob: &layer}}})
	reg.SetFault(func(r testregistry.Request) http.Handler {
		switch {
		case r.URL.Query().Has("mount"):
			return testregistry.Status(http.StatusForbidden)
		case r.Method != http.MethodGet || r.Repo != ci.Path || r.Ref != layer.Digest.String() || r.Header.Get("Range") != "":
			return nil
		}
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			_, _ = w.Write(data[:len(data)/2])
		})
	})
	client, err := inspect.NewClient(inspect.Options{Concurrency: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	publisher, _ := publish.New(client, publish.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	plan, err := publisher.Retag(ctx, ci.Ref("rc"), []string{reg.Repo("acme/app").Ref("1.0")})
	if err == nil {
		err = publisher.Apply(ctx, plan)
	}
	if err != nil {
		t.Fatal(err)
	}
	holds(t, reg.Repo("acme/app"), arm64)
}
