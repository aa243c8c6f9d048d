package main

// Commands for scripts about release objects:
//
//	serve DIR VAR       serve the files and Git repositories under DIR at $VAR, and log requests to DIR.log
//	package DIR CHART VERSION...   add a chart's folder to the chart repository in DIR
//	origin DIR URL      give the repository in DIR its remote
//	artifact REF DIR    push a folder as `flux push artifact` does
//	base64 VAR FILE     set a variable to a file's content, encoded
//	names IMAGE...      the report on stdout lists exactly these images

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/archcheck/archcheck/internal/testing/chartrepo"
	"github.com/archcheck/archcheck/internal/testing/gitserver"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

func init() {
	scriptCommands["serve"] = func(ts *testscript.TestScript, _ bool, args []string) {
		log, err := os.OpenFile(ts.MkAbs(args[0])+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		ts.Check(err)
		handler := gitserver.Handler(ts.MkAbs(args[0]))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintln(log, r.Method, r.URL.Path)
			handler.ServeHTTP(w, r)
		}))
		ts.Defer(func() { server.Close(); _ = log.Close() })
		ts.Setenv(args[1], server.URL)
		ts.Setenv(args[1]+"_HOST", server.Listener.Addr().String())
	}
	scriptCommands["package"] = func(ts *testscript.TestScript, _ bool, args []string) {
		for _, version := range args[2:] {
			ts.Check(chartrepo.Publish(ts.MkAbs(args[0]), ts.MkAbs(args[1]), "", version))
		}
	}
	scriptCommands["origin"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(gitserver.SetOrigin(ts.MkAbs(args[0]), args[1]))
	}
	scriptCommands["artifact"] = func(ts *testscript.TestScript, neg bool, args []string) {
		_, repo, tag, args := parseFixture(ts, neg, args, 1)
		repo.FluxArtifact(tag, testregistry.FilesIn(os.DirFS(ts.MkAbs(args[0]))))
	}
	scriptCommands["base64"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Setenv(args[0], base64.StdEncoding.EncodeToString([]byte(ts.ReadFile(args[1]))))
	}
	scriptCommands["names"] = func(ts *testscript.TestScript, _ bool, args []string) {
		var r report.Report
		ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &r))
		var got []string
		for _, image := range r.Images {
			got = append(got, image.Image)
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(args))) {
			ts.Fatalf("the images are %v", got)
		}
	}
}
