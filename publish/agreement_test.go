package publish_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// altered publishes an arm64 image whose manifest change has edited.
func altered(t *testing.T, repo *testregistry.Repo, docker bool, change func(*ocispec.Manifest)) testregistry.Descriptor {
	var m ocispec.Manifest
	if err := json.Unmarshal(repo.Content(repo.Image(testregistry.Image{Platform: arm64, Docker: docker}).Digest.String()), &m); err != nil {
		t.Fatal(err)
	}
	change(&m)
	return testregistry.WithPlatform(repo.Manifest("", m), arm64)
}

// store publishes an index that distribution may be unable to read.
func store(repo *testregistry.Repo, index testregistry.Index) {
	repo.RawManifest(index.Tag, ocispec.MediaTypeImageIndex, repo.Content(repo.Index(index).Digest.String()))
}

// inspects reports whether image has an arm64 entry with all its layers.
func inspects(ctx context.Context, client *inspect.Client, image string) bool {
	im := client.Image(ctx, image, nil)
	return im.Select(arm64) != nil && len(client.Contents(ctx, im, im.Select(arm64)).Missing) == 0
}

func verified(ctx context.Context, client *inspect.Client, image string, deep bool) (*report.Report, error) {
	found := &discover.Result{References: []discover.Reference{{Image: image, Origin: report.Origin{Via: report.Declared}}}}
	return verify.Run(ctx, found, verify.Options{Client: client, Deep: deep})
}

// fix is the planner that repairs image.
func fix(client *inspect.Client, image string) planner {
	return func(ctx context.Context, p *publish.Publisher) (*publish.Plan, error) {
		r, err := verified(ctx, client, image, false)
		if err != nil {
			return nil, err
		}
		return p.Fix(ctx, r, publish.FixOptions{Images: []string{image}})
	}
}

func newClient(t *testing.T) *inspect.Client {
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// TestCommandsAgreeOnOddManifests shows each to verify, inspect, assemble, retag
// and fix. All must take it for an arm64 image, or none.
func TestCommandsAgreeOnOddManifests(t *testing.T) {
	type index = testregistry.Index
	of := func(e testregistry.Descriptor) index { return index{Entries: []testregistry.Descriptor{e}} }
	plain := func(repo *testregistry.Repo) testregistry.Descriptor {
		return repo.Image(testregistry.Image{Platform: arm64})
	}
	absentWithURLs := func(mediaType string) func(*testregistry.Repo) index {
		return func(repo *testregistry.Repo) index {
			return of(altered(t, repo, true, func(m *ocispec.Manifest) {
				m.Layers[0].MediaType, m.Layers[0].URLs = mediaType, []string{"https://layers.example/1"}
				repo.Delete(m.Layers[0])
			}))
		}
	}
	for name, test := range map[string]struct {
		build  func(*testregistry.Repo) index
		usable bool
	}{
		"a sound twin": {func(repo *testregistry.Repo) index { return of(plain(repo)) }, true},
		"an index of 5 MiB": {func(repo *testregistry.Repo) index {
			return index{Entries: of(plain(repo)).Entries, Annotations: map[string]string{"notes": strings.Repeat("x", 5<<20)}}
		}, false},
		"an entry with a platform and an artifactType": {func(repo *testregistry.Repo) index {
			e := plain(repo)
			e.ArtifactType = "application/vnd.example.app.v1"
			return of(e)
		}, true},
		"a Docker config that is an octet-stream": {func(repo *testregistry.Repo) index {
			return of(altered(t, repo, true, func(m *ocispec.Manifest) { m.Config.MediaType = "application/octet-stream" }))
		}, true},
		"an absent foreign layer":            {absentWithURLs("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"), true},
		"an absent ordinary layer with urls": {absentWithURLs(testregistry.DockerLayer), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app, client := open(t, false).Repo("acme/app"), newClient(t)
			odd := test.build(app)
			odd.Tag = "1.0-arm64"
			store(app, odd)
			odd.Tag, odd.Entries = "both", append(odd.Entries, app.Image(testregistry.Image{Tag: "1.0", Platform: amd64}))
			store(app, odd)

			r, err := verified(t.Context(), client, app.Ref("both"), true)
			if err != nil {
				t.Fatal(err)
			}
			says := map[string]bool{"verify": r.Result == report.Pass, "inspect": inspects(t.Context(), client, app.Ref("both"))}
			for command, makePlan := range map[string]planner{
				"assemble": assemble(app.Ref("assembled"), app.Ref("1.0-arm64")),
				"retag":    retag(app.Ref("1.0-arm64"), app.Ref("copied")),
				"fix":      fix(client, app.Ref("1.0")),
			} {
				plan, err := makePlan.run(t.Context(), publish.Options{})
				if err != nil && !errors.Is(err, publish.ErrRefused) {
					t.Errorf("%s: %v", command, err)
				}
				says[command] = err == nil && len(plan.Changes) == 1 && client.Image(t.Context(), plan.Changes[0].Tag, nil).Select(arm64) != nil
			}
			for command, usable := range says {
				if usable != test.usable {
					t.Errorf("%s takes it for an image: %t, want %t", command, usable, test.usable)
				}
			}
		})
	}
}

func TestNewRefusesAClientWithRewrites(t *testing.T) {
	client, err := inspect.NewClient(inspect.Options{Rewrites: map[string]string{"ghcr.io/acme": "staging.example/acme"}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := publish.New(client, publish.Options{}); err == nil {
		t.Error("it was accepted")
	}
}
