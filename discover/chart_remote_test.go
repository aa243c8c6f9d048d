package discover_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
)

// chartRepository is an HTTP chart repository that holds versions of the chart "sub".
type chartRepository struct {
	*httptest.Server
	mu        sync.Mutex
	archives  map[string]string
	tamper    bool
	downloads int
}

func newChartRepository(t *testing.T, versions ...string) *chartRepository {
	r := &chartRepository{archives: map[string]string{}}
	for _, version := range versions {
		r.publish(version, "r.io/sub:"+version)
	}
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

func (r *chartRepository) publish(version, image string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.archives[version] = chartFiles{"sub/Chart.yaml": "{apiVersion: v2, name: sub, version: " + version + "}", "sub/templates/a.yaml": "POD " + image}.archive()
}

func (r *chartRepository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	body, found := r.archives[strings.TrimPrefix(request.URL.Path, "/charts/files/")]
	switch {
	case request.URL.Path == "/charts/index.yaml":
		body = "entries:\n  sub:\n"
		for version, archive := range r.archives {
			if r.tamper {
				archive += "."
			}
			body += fmt.Sprintf("  - {version: %s, urls: [files/%[1]s], digest: '%x'}\n", version, sha256.Sum256([]byte(archive)))
		}
	case found:
		r.downloads++
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write([]byte(body))
}

func fetchingOptions(t *testing.T) discover.Options {
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return discover.Options{Fetcher: client, CacheDir: t.TempDir()}
}

func TestChartDependencyVersions(t *testing.T) {
	repository := newChartRepository(t, "1.0.0", "1.2.0", "1.10.0", "1.11.0-rc.1", "2.0.0")
	sub := func(fields string) string {
		return "\n- {name: sub, repository: '" + repository.URL + "/charts', " + fields + "}"
	}
	tests := map[string]struct {
		declared, locked string
		want             []string
	}{
		"constraint":  {declared: sub("version: ^1"), want: []string{"r.io/sub:1.10.0"}},
		"lock":        {declared: sub("version: ^1"), locked: sub("version: 1.2.0"), want: []string{"r.io/sub:1.2.0"}},
		"stale lock":  {declared: sub("version: ^2"), locked: sub("version: 1.2.0"), want: []string{"r.io/sub:2.0.0"}},
		"two aliases": {declared: sub("version: ^1, alias: a") + sub("version: ^2, alias: b"), want: []string{"r.io/sub:1.10.0", "r.io/sub:2.0.0"}},
		"disabled":    {declared: sub("version: ^9, condition: sub.enabled")},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			chartFiles{
				"c/Chart.yaml": metadata("c", "dependencies:"+test.declared), "c/Chart.lock": "dependencies:" + test.locked,
				"c/values.yaml": "sub: {enabled: false}",
			}.write(t)
			result := findChart(t, "c", fetchingOptions(t))
			wantLines(t, listed(result), test.want...)
			if entries, _ := os.ReadDir("c"); len(entries) != 3 || len(result.Unread) > 0 {
				t.Errorf("the folder holds %v, and %v is unread", entries, result.Unread)
			}
		})
	}
}

func TestChartDependencyCache(t *testing.T) {
	repository, opts := newChartRepository(t, "1.0.0"), fetchingOptions(t)
	chartFiles{"c/Chart.yaml": metadata("c", "dependencies: [{name: sub, version: 1.0.0, repository: '"+repository.URL+"/charts/'}]")}.write(t)
	expect := func(image string, downloads int) {
		t.Helper()
		wantLines(t, listed(findChart(t, "c", opts)), image)
		if repository.downloads != downloads {
			t.Errorf("%d downloads, want %d", repository.downloads, downloads)
		}
	}
	expect("r.io/sub:1.0.0", 1)
	expect("r.io/sub:1.0.0", 1)
	err := filepath.WalkDir(opts.CacheDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.Truncate(path, 20)
	})
	if err != nil {
		t.Fatal(err)
	}
	expect("r.io/sub:1.0.0", 2)
	repository.publish("1.0.0", "r.io/sub:again")
	expect("r.io/sub:again", 3)
}

func TestChartDependencyThatCannotBeRead(t *testing.T) {
	repository := newChartRepository(t, "1.0.0")
	repository.tamper = true
	address := strings.Replace(repository.URL, "://", "://user:hunter2@", 1)
	for name, test := range map[string]struct {
		repository, version, want string
		absent                    bool
	}{
		"no index":     {address + "/none", "1.0.0", "", true},
		"no version":   {address + "/charts", "^3", "no published version of the chart matches ^3", true},
		"wrong digest": {address + "/charts", "1.0.0", "does not have the digest", false},
		"plugin":       {"s3://bucket/charts", "1.0.0", "helm dependency build", false},
	} {
		t.Run(name, func(t *testing.T) {
			chartFiles{
				"c/Chart.yaml":       metadata("c", "dependencies:", "- {name: sub, version: "+test.version+", repository: '"+test.repository+"'}"),
				"c/templates/a.yaml": "POD r.io/a:1",
				"c/values.yaml":      "sub: {image: r.io/sub:2}",
			}.write(t)
			result := findChart(t, "c", fetchingOptions(t))
			wantLines(t, result.Notes) // no switch would bring out the dependency's image
			wantLines(t, listed(result), "r.io/a:1")
			if len(result.Unread) != 1 {
				t.Fatalf("unread: %v", result.Unread)
			}
			unread := result.Unread[0]
			text := fmt.Sprint(unread.Name, unread.Origin, unread.Err)
			if unread.Origin.Line != 5 || errors.Is(unread.Err, fs.ErrNotExist) != test.absent || !strings.Contains(text, test.want) || strings.Contains(text, "hunter2") {
				t.Error(text)
			}
		})
	}
}

func TestChartLocalDependencies(t *testing.T) {
	chartFiles{
		"c/Chart.yaml":          metadata("c", "dependencies: [{name: a, version: 1.x, repository: 'file://../a'}]"),
		"a/Chart.yaml":          metadata("a", "dependencies: [{name: b, version: 1.x, repository: 'file://../libs/b'}]"),
		"a/templates/a.yaml":    `POD {{ include "image" . }}`,
		"a/values.yaml":         "image: r.io/a:1",
		"libs/b/Chart.yaml":     metadata("b", "type: library"),
		"libs/b/templates/_tpl": `{{ define "image" }}{{ .Values.image }}{{ end }}`,
	}.write(t)
	wantLines(t, described(findChart(t, "c", discover.Options{})), "r.io/a:1 a/templates/a.yaml:6 image@a/values.yaml:1")
}

func TestChartArchiveOrigins(t *testing.T) {
	chartFiles{"app.tgz": chartFiles{"app/Chart.yaml": metadata("app"), "app/values.yaml": scaffoldValues, "app/templates/a.yaml": "POD " + scaffoldImage}.archive()}.write(t)
	wantLines(t, described(findChart(t, "app.tgz", discover.Options{})),
		"r.io/app:v1.2.3 app.tgz/templates/a.yaml:6 image.repository@app.tgz/values.yaml:2 image.tag@app.tgz/values.yaml:3")
}

// Each repository answers only once all have been asked, so charts that waited for one another would get nothing.
func TestChartsFetchDependenciesSideBySide(t *testing.T) {
	const count = 4
	for _, target := range []string{"charts", "apps"} {
		t.Run(target, func(t *testing.T) {
			var asked sync.WaitGroup
			asked.Add(count)
			all := make(chan struct{})
			go func() { asked.Wait(); close(all) }()
			files := chartFiles{}
			for i := range count {
				repository, arrive := newChartRepository(t, "1.0.0"), sync.OnceFunc(asked.Done)
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					arrive()
					select {
					case <-all:
						repository.ServeHTTP(w, r)
					case <-time.After(10 * time.Second):
						http.NotFound(w, r)
					}
				}))
				t.Cleanup(server.Close)
				files[fmt.Sprint("charts/", i, "/Chart.yaml")] = metadata("c", "dependencies:",
					"- {name: sub, version: 1.0.0, repository: '"+server.URL+"/charts'}",
					"- {name: idle, version: 1.0.0, repository: '"+server.URL+"/charts', condition: idle.enabled}")
				files[fmt.Sprint("charts/", i, "/values.yaml")] = "idle: {enabled: false}"
				files["apps/all.yaml"] += fmt.Sprintf("---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: a%d}, "+
					"spec: {source: {repoURL: 'https://git.example/ops', path: charts/%[1]d}}}\n", i)
			}
			files.write(t)
			opts := fetchingOptions(t)
			opts.Sources = map[string]string{"https://git.example/ops": "."}
			if result := findChart(t, target, opts); len(result.References) != count || len(result.Unread) > 0 {
				t.Errorf("got %v, and unread %v", listed(result), result.Unread)
			}
		})
	}
}
