package transport

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestCertsDHoldsAuthorityAndClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	authority := map[string]*pem.Block{"ca.crt": certificate}
	both := map[string]*pem.Block{"ca.crt": certificate, "me.cert": certificate, "me.key": {Type: "PRIVATE KEY", Bytes: key}}
	for _, files := range []map[string]*pem.Block{nil, authority, both} {
		tr := newTransport(t, Options{}, nil)
		folder := certFolders(server.Listener.Addr().String())[0]
		for name, block := range files {
			if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(block), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/v2/app/tags/list", nil)
		resp, err := tr.User().RoundTrip(req)
		discard(resp)
		if served := err == nil; served != (len(files) == len(both)) {
			t.Errorf("with %d files: %v", len(files), err)
		}
	}
}
