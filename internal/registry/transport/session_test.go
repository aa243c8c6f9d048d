package transport

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func TestTokensAreSharedWhereThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 100
		for _, firstOnly := range []bool{false, true} {
			reg := newRegistry(t, testregistry.Options{FirstScopeOnly: firstOnly})
			getFleet(t, reg, newTransport(t, Options{Concurrency: 8}, nil).User(), n)
			pings, tokens, reads := reg.Count(`/v2/ `), reg.Count(`/token`), reg.Count(`/manifests/`)
			if pings != 1 || reg.Peak() > 8 {
				t.Errorf("first scope only %v: %d pings, %d at once", firstOnly, pings, reg.Peak())
			}
			if !firstOnly && (tokens > n/2 || reads != n) || firstOnly && (tokens != n || reads > n+BatchSize+maxProbes) {
				t.Errorf("first scope only %v: %d tokens and %d reads", firstOnly, tokens, reads)
			}
		}
	})
}

func TestRejectedCredentialsAreNotTriedEverywhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{})
		var logins atomic.Int64
		reg.SetFault(func(req testregistry.Request) http.Handler {
			if strings.HasPrefix(req.Header.Get("Authorization"), "Basic") {
				logins.Add(1)
			}
			return nil
		})
		config := fmt.Appendf(nil, `{"auths": {%q: {"auth": "b2xkOm9sZA=="}}}`, reg.Host)
		getFleet(t, reg, newTransport(t, Options{}, config).User(), 60)
		if n := logins.Load(); n == 0 || n > 30 {
			t.Errorf("%d failed logins for 60 repositories", n)
		}
	})
}

// edit lets before change each request to reg, and after its answer.
func edit(reg *testregistry.Registry, before func(*http.Request), after func(testregistry.Request, *httptest.ResponseRecorder)) {
	reg.SetFault(func(entry testregistry.Request) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			before(req)
			answer := httptest.NewRecorder()
			reg.Serve(answer, req)
			after(entry, answer)
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
		})
	})
}

func TestPartlyGrantedTokensGiveNoVerdict(t *testing.T) {
	for name, keep := range map[string]func([]string) []string{
		"last": func(scopes []string) []string { return scopes[len(scopes)-1:] },
		"half": func(scopes []string) []string { return scopes[:(len(scopes)+1)/2] },
	} {
		for _, status := range []int{400, 401, 403, 404} {
			onFakeClock(t, fmt.Sprint(name, status), func(t *testing.T) {
				reg := newRegistry(t, testregistry.Options{})
				edit(reg, func(req *http.Request) {
					if len(req.Form["scope"]) > 0 {
						req.Form["scope"] = keep(req.Form["scope"])
					}
				}, func(req testregistry.Request, answer *httptest.ResponseRecorder) {
					if req.Kind == "manifests" && answer.Code == http.StatusUnauthorized {
						answer.Code = status
					}
				})
				getFleet(t, reg, newTransport(t, Options{}, nil).User(), 25)
			})
		}
	}
}

func TestChallengeNamesTheScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{})
		reg.Repo("acme/app").Release("1")
		edit(reg, func(req *http.Request) {
			req.URL.Path = strings.Replace(req.URL.Path, "/v2/app/", "/v2/acme/app/", 1)
		}, func(testregistry.Request, *httptest.ResponseRecorder) {})
		if status, _, err := get(t.Context(), newTransport(t, Options{}, nil).User(), reg.URL+"/v2/app/manifests/1"); status != http.StatusOK {
			t.Errorf("got %d, %v", status, err)
		}
	})
}

// TestTokensThatDieInTheQueue revokes all tokens more often than the queue turns over.
func TestTokensThatDieInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newRegistry(t, testregistry.Options{})
		reg.Repo("app").Release("1")
		reg.Repo("closed").Private().Release("1")
		tr := newTransport(t, Options{Concurrency: 2}, nil).User()
		expect := func(repo string, want int) {
			t.Helper()
			if status, _, err := get(t.Context(), tr, reg.URL+"/v2/"+repo+"/manifests/1"); status != want {
				t.Errorf("%s: got %d, %v", repo, status, err)
			}
		}
		expect("app", http.StatusOK)
		reg.ExpireTokens()
		expect("app", http.StatusOK)

		var requests atomic.Int64
		reg.SetFault(func(testregistry.Request) http.Handler {
			if requests.Add(1)%20 == 0 {
				reg.ExpireTokens()
			}
			return nil
		})
		getFleet(t, reg, tr, 60)
		expect("closed", http.StatusUnauthorized)

		// With no token alive, nothing is known.
		reg.SetFault(func(testregistry.Request) http.Handler { reg.ExpireTokens(); return nil })
		expect("app", 0)
	})
}
