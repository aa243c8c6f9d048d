package transport

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// tagWriter is a logged-in client that has just read the tag which it is to write.
type tagWriter struct {
	t   *testing.T
	reg *testregistry.Registry
	rt  http.RoundTripper
}

func newTagWriter(t *testing.T, opts testregistry.Options) tagWriter {
	reg := newRegistry(t, opts)
	reg.Repo("app").Release("1")
	w := tagWriter{t, reg, newTransport(t, Options{}, reg.DockerConfig()).User()}
	if status, _, err := get(ForWriting(t.Context()), w.rt, reg.URL+"/v2/app/manifests/1"); status != http.StatusOK {
		t.Fatalf("got %d, %v", status, err)
	}
	reg.ClearLog()
	return w
}

func (w tagWriter) put(reference string) (int, []byte, error) {
	return ask(w.t.Context(), w.rt, http.MethodPut, w.reg.URL+"/v2/app/manifests/"+reference, w.reg.Repo("app").Content("1"))
}

func isPassing(err error) bool {
	f, ok := errors.AsType[*Fault](err)
	return ok && !f.permanent
}

func TestTagIsWrittenOnce(t *testing.T) {
	for name, answer := range map[string]http.Handler{
		"429": testregistry.Status(429, "Retry-After: 2"), "503": testregistry.Status(503),
		"401": testregistry.Status(401), "drop": testregistry.Drop, "stall": testregistry.Stall,
	} {
		onFakeClock(t, name, func(t *testing.T) {
			w := newTagWriter(t, testregistry.Options{})
			w.reg.SetFault(testregistry.Fail("^PUT", 1, answer))
			if status, _, err := w.put("2"); !isPassing(err) || w.reg.Count("^PUT") != 1 {
				t.Errorf("got %d, %v after %d writes", status, err, w.reg.Count("^PUT"))
			}
			// The same bytes under their digest can displace nothing.
			w.reg.SetFault(testregistry.Fail("^PUT", 1, answer))
			if status, _, err := w.put(w.reg.Repo("app").Read("1").Descriptor.Digest.String()); status != http.StatusCreated {
				t.Errorf("by digest: got %d, %v", status, err)
			}
		})
	}
}

func TestTagWriteWaitsForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newTagWriter(t, testregistry.Options{})
		w.reg.SetFault(testregistry.Fail("/blobs/", 1, testregistry.Status(429, "Retry-After: 5")))
		go func() { _, _, _ = get(t.Context(), w.rt, w.reg.URL+"/v2/app/blobs/other") }()
		time.Sleep(time.Second)
		if _, _, err := w.put("2"); !isPassing(err) || w.reg.Count("^PUT") != 0 {
			t.Errorf("during a pause: %v, and %d writes", err, w.reg.Count("^PUT"))
		}

		time.Sleep(57 * time.Minute) // the token is due for renewal, and still good
		w.reg.ClearLog()
		if status, _, err := w.put("2"); status != http.StatusCreated || len(w.reg.Requests()) != 1 {
			t.Errorf("got %d, %v after %v", status, err, w.reg.Requests())
		}
	})
}

func TestSecondRefusalOfAWriteCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newTagWriter(t, testregistry.Options{})
		w.reg.SetFault(testregistry.Fail("^PUT", 0, testregistry.Status(401)))
		_, _, _ = w.put("2")
		if status, _, err := w.put("2"); status != http.StatusUnauthorized {
			t.Errorf("got %d, %v", status, err)
		}
	})
}

func TestEchoedCredentialsAreRemoved(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte(testregistry.User + ":" + testregistry.Password))
	for _, auth := range []testregistry.Auth{testregistry.Basic, testregistry.Hub} {
		onFakeClock(t, string(auth), func(t *testing.T) {
			w := newTagWriter(t, testregistry.Options{Auth: auth})
			var sent string
			w.reg.SetFault(testregistry.Fail("^PUT", 0, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				sent = req.Header.Get("Authorization")
				echo := fmt.Sprintf("no room\nfor %s, %s... (%s) %s", sent, sent[:30], url.QueryEscape(basic), testregistry.Password)
				w.WriteHeader(http.StatusBadRequest)
				_, _ = fmt.Fprintf(w, `{"errors": [{"code": "DENIED", "message": %q, "detail": %[1]q}]}`, echo)
			})))
			_, body, _ := w.put("2")
			for _, secret := range []string{sent[10:25], basic[:15], testregistry.Password} {
				if bytes.Contains(body, []byte(secret)) || !strings.Contains(string(body), "no room for") {
					t.Errorf("got %s", body)
				}
			}
		})
	}
}
