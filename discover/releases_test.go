package discover_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/testing/chartrepo"
	"github.com/archcheck/archcheck/internal/testing/gitserver"
)

const fluxKustomization = `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: flux-system}
spec: {path: %s, sourceRef: {kind: GitRepository, name: flux-system}}
`

func TestReleaseCyclesEnd(t *testing.T) {
	files := chartFiles{"b/pod.yaml": "POD r.io/app:1"}
	for _, folder := range []string{"a", "b"} {
		for i := range 12 {
			files[folder+"/all.yaml"] += fmt.Sprintf(fluxKustomization, fmt.Sprint("k", i), []string{"a", "b"}[i%2])
		}
	}
	files.write(t)
	result := findChart(t, ".", discover.Options{Sources: map[string]string{"flux-system": "."}})
	wantLines(t, slices.Compact(listed(result)), "r.io/app:1")
	if len(result.Unread) > 0 {
		t.Errorf("got %v, want all followed", result.Unread)
	}
}

func TestReleasesNestToALimit(t *testing.T) {
	files := chartFiles{"20/pod.yaml": "POD r.io/app:1"}
	for i := range 20 {
		files[fmt.Sprint(i, "/next.yaml")] = fmt.Sprintf(fluxKustomization, fmt.Sprint("k", i), fmt.Sprintf("./%d", i+1))
	}
	files.write(t)
	opts := discover.Options{Sources: map[string]string{"flux-system": "."}}
	wantLines(t, listed(findChart(t, "5", opts)), "r.io/app:1")
	result := findChart(t, "0", opts)
	if len(result.Unread) != 1 || !strings.Contains(result.Unread[0].Err.Error(), "limit of 16 levels") {
		t.Errorf("got %v, want the limit named", result.Unread)
	}
}

// BenchmarkReleases resolves HelmReleases of up to 30 charts, from a server that takes 50 ms a request.
func BenchmarkReleases(b *testing.B) {
	chartFiles{"c/values.yaml": "tag: default", "c/templates/a.yaml": "POD r.io/{{ .Chart.Name }}:{{ .Values.tag }}"}.write(b)
	for i := range 30 {
		if err := chartrepo.Publish("web", "c", fmt.Sprint("chart", i), "1.0.0"); err != nil {
			b.Fatal(err)
		}
	}
	files := gitserver.Handler("web")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond)
		files.ServeHTTP(w, r)
	}))
	defer server.Close()
	for _, count := range []int{1, 100} {
		text := fmt.Sprintf("apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: vendor}\nspec: {url: %q}\n", server.URL)
		for i := range count {
			text += fmt.Sprintf(`---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: r%d}
spec: {values: {tag: t%[1]d}, chart: {spec: {chart: chart%d, sourceRef: {kind: HelmRepository, name: vendor}}}}
`, i, i%30)
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				client, err := inspect.NewClient(inspect.Options{})
				if err != nil {
					b.Fatal(err)
				}
				result := findChart(b, "-", discover.Options{Fetcher: client, Stdin: strings.NewReader(text)})
				client.Close()
				if len(result.References) != count {
					b.Fatalf("%d images, and %v", len(result.References), result.Unread)
				}
			}
		})
	}
}
