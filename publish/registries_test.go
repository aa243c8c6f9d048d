package publish_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

func TestReferrersArePagedAndLooselyTyped(t *testing.T) {
	far := open(t, true)
	source, dest := far.Repo("ci/app"), open(t, true).Repo("acme/app")
	image := source.Image(testregistry.Image{Tag: "rc", Platform: arm64})
	first, second := source.Referrer(image, "application/spdx+json", []byte("1")), source.Referrer(image, "application/sarif+json", []byte("2"))
	far.SetFault(testregistry.Fail("referrers/"+image.Digest.String(), 100, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		page := second
		if !req.URL.Query().Has("last") {
			page = first
			w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?last=1>; rel="next"`, req.Host, req.URL.Path))
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"manifests": []testregistry.Descriptor{page}})
	})))
	retag(source.Ref("rc"), dest.Ref("1.0")).must(t)
	if got := dest.Referrers(image.Digest.String()); len(got) != 2 {
		t.Errorf("the copy has the referrers %v, want two", got)
	}
}

func TestUploadIsHandedToAnotherHost(t *testing.T) {
	reg, other := open(t, false), open(t, false)
	reg.SetFault(testregistry.Fail("^POST", 0, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		answer := httptest.NewRecorder()
		reg.Serve(answer, req)
		w.Header().Set("Location", strings.Replace(answer.Header().Get("Location"), reg.Host, other.Host, 1))
		w.WriteHeader(answer.Code)
	})))
	other.SetFault(testregistry.Fail("^PUT", 0, http.HandlerFunc(reg.Serve)))
	retag(open(t, false).Repo("ci/app").Release("rc"), reg.Repo("acme/app").Ref("1.0")).must(t)
	holds(t, reg.Repo("acme/app"), amd64, arm64)
	if other.Count("^PUT") == 0 {
		t.Error("the other host got no upload")
	}
}

func TestFixComparesRevisionAnnotations(t *testing.T) {
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	publisher, _ := publish.New(client, publish.Options{})
	for revision, changes := range map[string]int{"aaaaaaa": 1, "bbbbbbb": 0} {
		const key = "org.opencontainers.image.revision"
		app := open(t, false).Repo("acme/app")
		app.Image(testregistry.Image{Tag: "1.0", Platform: amd64, Annotations: map[string]string{key: "aaaaaaa"}})
		app.Image(testregistry.Image{Tag: "1.0-arm64", Platform: arm64, Annotations: map[string]string{key: revision}})
		found := &discover.Result{References: []discover.Reference{{Image: app.Ref("1.0"), Origin: report.Origin{Via: report.Declared}}}}
		r, err := verify.Run(t.Context(), found, verify.Options{Client: client})
		if err != nil {
			t.Fatal(err)
		}
		if plan, err := publisher.Fix(t.Context(), r, publish.FixOptions{}); err != nil || len(plan.Changes) != changes {
			t.Errorf("with the revision %s: got %+v and %v, want %d changes", revision, plan, err, changes)
		}
	}
}

func TestFixJoinsNoBuildsThatAreFarApart(t *testing.T) {
	label := map[string]string{"org.opencontainers.image.revision": "aaaaaaa"}
	for name, test := range map[string]struct {
		created string
		labels  map[string]string
		from    []string
		changes int
	}{
		"days apart":              {created: "2026-01-20", changes: 1},
		"years apart":             {created: "2022-01-05"},
		"with labels that agree":  {created: "2022-01-05", labels: label, changes: 1},
		"named by a template":     {created: "2022-01-05", from: []string{"{repo}:{tag}-{arch}"}, changes: 1},
		"with a reproducible age": {created: "1970-01-01", changes: 1},
	} {
		app, client := open(t, false).Repo("acme/app"), newClient(t)
		built := func(tag, platform, day string) {
			created, _ := time.Parse(time.DateOnly, day)
			app.Image(testregistry.Image{Tag: tag, Platform: platform, Created: &created, Config: testregistry.Config{Labels: test.labels}})
		}
		built("latest", amd64, "2026-02-01")
		built("latest-arm64", arm64, test.created)
		r, err := verified(t.Context(), client, app.Ref("latest"), false)
		if err != nil {
			t.Fatal(err)
		}
		publisher, _ := publish.New(client, publish.Options{})
		if plan, err := publisher.Fix(t.Context(), r, publish.FixOptions{From: test.from}); err != nil || len(plan.Changes) != test.changes {
			t.Errorf("%s: got %+v and %v, want %d changes", name, plan, err, test.changes)
		}
	}
}

func TestPassing404LeavesNoAttachmentBehind(t *testing.T) {
	for _, request := range []string{"/referrers/", `\.sig `} {
		far, dest := open(t, true), open(t, true).Repo("acme/app")
		source := far.Repo("ci/app")
		image := source.Image(testregistry.Image{Tag: "rc", Platform: arm64})
		source.Referrer(image, "application/spdx+json", []byte("{}"))
		signTag(source, image, "a")
		far.SetFault(testregistry.Fail(request, 1, testregistry.Status(http.StatusNotFound)))
		if c := retag(source.Ref("rc"), dest.Ref("1.0")).must(t).Changes[0]; c.Copy.Attached != 2 {
			t.Errorf("after a 404 for %s, %d attachments were copied, want 2", request, c.Copy.Attached)
		}
	}
}

func TestPromoteUploadsASharedLayerOnce(t *testing.T) {
	stage, reg := open(t, false), open(t, false)
	var images []publish.Promotion
	var layer testregistry.Descriptor
	for _, name := range []string{"app", "job", "hook"} {
		repo := stage.Repo("ci/" + name)
		layer = repo.Blob("application/vnd.oci.image.layer.v1.tar", []byte("base"))
		repo.Image(testregistry.Image{Tag: "rc", Platform: arm64, Build: name, Layers: []testregistry.Layer{{Blob: &layer}}})
		images = append(images, publish.Promotion{Source: repo.Ref("rc"), Dest: reg.Repo("acme/" + name).Ref("1.0")})
	}
	planner(func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) { return p.Promote(ctx, images) }).must(t)
	holds(t, reg.Repo("acme/job"), arm64)
	if n := reg.Count("^PUT .*digest=" + layer.Digest.String()); n != 1 {
		t.Errorf("the layer was uploaded %d times", n)
	}
}
