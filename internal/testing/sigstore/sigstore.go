// Package sigstore is a Sigstore for tests, on loopback: a certificate
// authority with its log, a transparency log, a timestamp authority and the TUF
// repository that publishes their keys. The real cosign can sign against it, and
// [Sigstore.Sign] makes the same signatures, and faulty ones, without cosign. It
// panics on what it cannot build.
package sigstore

import (
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"
)

// Sigstore is a running Sigstore.
type Sigstore struct {
	// URL is the address of all its services.
	URL string
	// TrustedRoot is its trusted_root.json, and TUFRoot the root.json that vouches for that.
	TrustedRoot, TUFRoot []byte
	// Requests counts what it has been asked.
	Requests atomic.Int64
	// TUFDown and LogDown make those services answer 503.
	TUFDown, LogDown atomic.Bool

	server                     *httptest.Server
	authority, stamper         *issuer
	certificateLog, signingLog Key
	entries                    sync.Map // by the hash of their body
}

// Start starts a Sigstore with new keys, which the caller must close.
func Start() *Sigstore {
	mux := http.NewServeMux()
	s := &Sigstore{certificateLog: NewKey(), signingLog: NewKey(), authority: newAuthority()}
	s.stamper = s.authority.stamper()
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.Requests.Add(1)
		if req.Method == http.MethodGet && s.TUFDown.Load() || req.Method == http.MethodPost && s.LogDown.Load() {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, req)
	}))
	s.URL = s.server.URL

	since := s.authority.certificate.NotBefore
	log := func(key Key) map[string]*root.TransparencyLog {
		return map[string]*root.TransparencyLog{hex.EncodeToString(key.id()): {
			BaseURL: s.URL, ID: key.id(), PublicKey: key.Public(), ValidityPeriodStart: since,
			HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256,
		}}
	}
	s.TrustedRoot = must(must(root.NewTrustedRoot(root.TrustedRootMediaType01,
		[]root.CertificateAuthority{&root.FulcioCertificateAuthority{URI: s.URL, Root: s.authority.certificate, ValidityPeriodStart: since}},
		log(s.certificateLog),
		[]root.TimestampingAuthority{&root.SigstoreTimestampingAuthority{
			URI: s.URL, Root: s.authority.certificate, Leaf: s.stamper.certificate, ValidityPeriodStart: since,
		}},
		log(s.signingLog),
	)).MarshalJSON())

	s.publish(mux)
	mux.HandleFunc("POST /api/v1/signingCert", s.serveCertificate)
	mux.HandleFunc("POST /api/v1/log/entries", s.serveEntry)
	mux.HandleFunc("POST /api/v1/log/entries/retrieve", s.serveSearch)
	return s
}

// Close stops the services.
func (s *Sigstore) Close() { s.server.Close() }

// publish serves the trusted root from a TUF repository, with one key for all roles.
func (s *Sigstore) publish(mux *http.ServeMux) {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	signer, expiry := must(sigstore.LoadED25519Signer(private)), time.Now().Add(24*time.Hour)
	serve := func(path string, data []byte) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) })
	}
	signed := func(role interface {
		Sign(sigstore.Signer) (*metadata.Signature, error)
		ToBytes(pretty bool) ([]byte, error)
	},
	) []byte {
		must(role.Sign(signer))
		return must(role.ToBytes(false))
	}

	top, targets := metadata.Root(expiry), metadata.Targets(expiry)
	for _, role := range metadata.TOP_LEVEL_ROLE_NAMES {
		check(top.Signed.AddKey(must(metadata.KeyFromPublicKey(public)), role))
	}
	target := must(metadata.TargetFile().FromBytes("trusted_root.json", s.TrustedRoot))
	targets.Signed.Targets[target.Path] = target
	s.TUFRoot = signed(top)
	serve("/timestamp.json", signed(metadata.Timestamp(expiry)))
	serve("/1.snapshot.json", signed(metadata.Snapshot(expiry)))
	serve("/1.targets.json", signed(targets))
	serve("/targets/"+target.Hashes["sha256"].String()+"."+target.Path, s.TrustedRoot)
}

func marshal(value any) []byte { return must(json.Marshal(value)) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic("testsigstore: " + err.Error())
	}
}
