package discover_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/discover"
)

// recordRepository does what `helm repo add vendor URL` does, with further fields.
func recordRepository(t *testing.T, url, fields string, files chartFiles) {
	t.Helper()
	files["repositories.yaml"] = fmt.Sprintf("repositories: [{name: vendor, url: %q, %s}]", url, fields)
	files.write(t)
	t.Setenv("HELM_REPOSITORY_CONFIG", "repositories.yaml")
}

func TestPublishedChartAsTarget(t *testing.T) {
	url := newChartRepository(t, "1.0.0", "1.1.0", "2.0.0-rc.1").URL + "/charts"
	recordRepository(t, url, "", chartFiles{"c/templates/a.yaml": "POD r.io/local:1"})
	for _, test := range []struct{ target, repository, version, want, fault string }{
		{target: "vendor/sub", want: "r.io/sub:1.1.0"},
		{target: "vendor/sub", version: "~1.0", want: "r.io/sub:1.0.0"},
		{target: "vendor/sub", version: "2.0.0-rc.1", want: "r.io/sub:2.0.0-rc.1"},
		{target: "sub", repository: url, version: "1.0.0", want: "r.io/sub:1.0.0"},
		{target: url + "/files/1.0.0", want: "r.io/sub:1.0.0"},
		{target: "vendor/sub", version: "3", fault: "no published version of the chart matches 3"},
		{target: "vendor/sub", version: "newest", fault: "is not a version"},
		{target: "vendor/other", fault: "has no chart named other"},
		{target: "stranger/sub", fault: "helm repo add stranger URL"},
		{target: url + "/files/3.0.0", fault: "404"},
		{target: "sub", repository: "charts.example", fault: "give a URL"},
		{target: "./c", repository: url, fault: "bare name"},
		{target: "c", version: "1.0.0", fault: "--version chooses"},
	} {
		opts := fetchingOptions(t)
		opts.Chart.Repository, opts.Chart.Version = test.repository, test.version
		result, err := discover.Find(t.Context(), []string{test.target}, opts)
		if test.fault == "" && err == nil {
			wantLines(t, listed(result), test.want)
		} else if test.fault == "" || err == nil || !strings.Contains(err.Error(), test.fault) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestManifestAtAURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(chartFiles{"a": "\uFEFFPOD r.io/a:1\r\n"}.expanded()["a"]))
	}))
	defer server.Close()
	target := strings.Replace(server.URL, "://", "://user:hunter2@", 1) + "/install.yaml?token=hunter2"
	wantLines(t, described(findChart(t, target, fetchingOptions(t))), "r.io/a:1 "+server.URL+"/install.yaml:6")
}

func TestRecordedLoginStaysWithItsRepository(t *testing.T) {
	var sentElsewhere bool
	archives := newChartRepository(t, "1.0.0")
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _, sentElsewhere = r.BasicAuth()
		archives.ServeHTTP(w, r)
	}))
	defer elsewhere.Close()
	index := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = fmt.Fprintf(w, "entries: {sub: [{version: 1.0.0, urls: ['%s/charts/files/1.0.0']}]}", elsewhere.URL)
	}))
	defer index.Close()
	files := chartFiles{
		"ca.pem":       string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: index.Certificate().Raw})),
		"c/Chart.yaml": metadata("c", "dependencies: [{name: sub, version: 1.0.0, repository: '"+index.URL+"/'}]"),
	}
	for _, everywhere := range []bool{false, true} {
		recordRepository(t, index.URL, fmt.Sprint("caFile: ca.pem, username: me, password: hunter2, pass_credentials_all: ", everywhere), files)
		wantLines(t, listed(findChart(t, "c", fetchingOptions(t))), "r.io/sub:1.0.0")
		if sentElsewhere != everywhere {
			t.Errorf("with pass_credentials_all: %v, another host got the password: %v", everywhere, sentElsewhere)
		}
	}
	recordRepository(t, index.URL, "caFile: ca.pem, username: me, password: wrong", files)
	if unread := findChart(t, "vendor/sub", fetchingOptions(t)).Unread; len(unread) != 1 || !strings.Contains(fmt.Sprint(unread[0].Remedy), "helm repo add") {
		t.Errorf("with a wrong password, unread is %v", unread)
	}
}
