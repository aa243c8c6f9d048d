package main

// Commands for the set-ups that stand between archcheck and a registry:
//
//	await-request HOST   wait until the registry has logged a request
//	proxy NAME           send HTTP for the host NAME to $REG, through a proxy with a password
//	storage              make $REG redirect blobs to a server that refuses Authorization and HEAD

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func init() {
	scriptCommands["await-request"] = scriptAwaitRequest
	scriptCommands["proxy"] = scriptProxy
	scriptCommands["storage"] = scriptStorage
}

func scriptAwaitRequest(ts *testscript.TestScript, _ bool, args []string) {
	reg := scriptRegistry(ts, args[0])
	for start := time.Now(); len(reg.Requests()) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			ts.Fatalf("no request reached %s", args[0])
		}
	}
}

func scriptProxy(ts *testscript.TestScript, _ bool, args []string) {
	reg := scriptRegistry(ts, "")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.Header.Get("Proxy-Authorization") == "":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case req.Method == http.MethodConnect || req.URL.Host != args[0]:
			w.WriteHeader(http.StatusForbidden)
		default:
			reg.ServeHTTP(w, req)
		}
	}))
	ts.Defer(proxy.Close)
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		ts.Setenv(name, strings.Replace(proxy.URL, "://", "://user:proxy-secret@", 1))
	}
}

func scriptStorage(ts *testscript.TestScript, _ bool, _ []string) {
	reg := scriptRegistry(ts, "")
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		content := reg.Repo(req.URL.Query().Get("repo")).Content(req.URL.Path[1:])
		switch {
		case req.Header.Get("Authorization") != "" || req.Method != http.MethodGet:
			w.WriteHeader(http.StatusForbidden)
		case content == nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = w.Write(content)
		}
	}))
	ts.Defer(storage.Close)
	reg.SetFault(func(req testregistry.Request) http.Handler {
		if req.Kind != "blobs" {
			return nil
		}
		return http.RedirectHandler(storage.URL+"/"+req.Ref+"?signature=url-secret&repo="+req.Repo, http.StatusTemporaryRedirect)
	})
}
