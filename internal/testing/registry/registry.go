// Package registry runs CNCF distribution, the reference registry, in
// process on loopback, for tests, benchmarks and the demo.
//
//	reg := testregistry.New(t, testregistry.Options{})
//	app := reg.Repo("acme/app")
//	sound := app.Release("1.0", "linux/amd64", "linux/arm64")
//	app.Image(testregistry.Image{Tag: "0.9", Platform: "linux/arm64"})
//
// Distribution serves the content and checks the tokens. In front of it stand a
// token service, a request log and a hook for faults. Fixtures go straight into
// its storage, so they are quick, stay out of the log and can be broken in ways
// that a push would refuse. A fixture that cannot be built panics.
package registry

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry/handlers"
	storagedriver "github.com/distribution/distribution/v3/registry/storage/driver"
	"github.com/distribution/distribution/v3/registry/storage/driver/factory"
	"github.com/sirupsen/logrus"
)

// The one account, which may pull and push everywhere.
const (
	User     = "maintainer"
	Password = "test-password-5182"
	// IdentityToken stands for the account in an OAuth2 refresh_token grant.
	IdentityToken = "test-identity-token-9046"
)

// Auth is a registry's way of authenticating, and of refusing a stranger.
type Auth string

// The ways to authenticate. The zero value is Hub.
const (
	Hub   Auth = "hub"   // a stranger gets a token that grants nothing, then 401
	GHCR  Auth = "ghcr"  // a stranger gets no token: 401 if private, 403 if absent
	Basic Auth = "basic" // every request needs the password
	Open  Auth = "open"  // anyone may pull and push
)

// Options configure a registry. The zero value is a plain HTTP registry in
// memory that refuses strangers as Docker Hub does.
type Options struct {
	// Profile imitates a hosted registry, and Quota replaces Docker Hub's 100 pulls.
	Profile Profile
	Quota   int
	Auth    Auth
	// FirstScopeOnly makes the token service ignore all scopes but the first.
	FirstScopeOnly bool
	// TLS serves HTTPS, with the certificate that [Registry.CA] returns.
	TLS bool
	// Referrers adds the referrers API, which distribution lacks.
	Referrers bool
	// TagPage caps the tags in one answer.
	TagPage int
	// Latency delays every answer.
	Latency time.Duration
	// InMemory serves only those who connect through [Dial], which is what a test
	// on the fake clock of testing/synctest needs.
	InMemory bool
	// Dir keeps the content in a folder rather than in memory.
	Dir string
}

// Registry is a running registry. It is safe for concurrent use.
type Registry struct {
	*Store
	// URL is the scheme and [Store.Host].
	URL string

	options Options
	server  *httptest.Server
	app     *handlers.App
	tokens  *tokenService
	quirks  []quirk
	// others are the further hosts of a profile.
	others []*httptest.Server

	mu             sync.Mutex
	fault          Fault
	latency        time.Duration
	log            []Request
	inFlight, peak int
}

// TB is the part of testing.TB that [New] needs.
type TB interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// New starts a registry that stops when the test ends.
func New(t TB, options Options) *Registry {
	t.Helper()
	r, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// Start starts a registry, which the caller must close.
func Start(options Options) (*Registry, error) {
	prepareDistribution()
	r := &Registry{options: options, latency: options.Latency}
	if err := r.imitate(); err != nil {
		return nil, err
	}
	r.server = newServer(r, options.InMemory)
	host := r.server.Listener.Addr().String()
	r.Store = NewStore(host, options.Dir)
	r.referrersAPI = r.options.Referrers
	r.URL = "http://" + host
	if options.TLS {
		r.URL = "https://" + host
	}
	if err := r.configure(); err != nil {
		r.server.Close()
		return nil, err
	}
	if options.TLS {
		r.server.StartTLS()
	} else {
		r.server.Start()
	}
	return r, nil
}

func (r *Registry) configure() error {
	config := &configuration.Configuration{Storage: configuration.Storage{
		sharedDriver:  {"driver": r.driver},
		"delete":      {"enabled": true},
		"maintenance": {"uploadpurging": map[any]any{"enabled": false}},
	}}
	config.Tags.MaxTags = r.options.TagPage
	switch r.options.Auth {
	case "", Hub, GHCR:
		r.tokens = newTokenService(r.Store, r.options)
		// Distribution takes the token service's key only from a file, read once.
		keys, err := r.tokens.writeKeys()
		if err != nil {
			return err
		}
		defer func() { _ = os.Remove(keys) }()
		config.Auth = configuration.Auth{"token": {
			"realm": r.URL + tokenPath, "service": service, "issuer": service, "jwks": keys,
		}}
	case Basic, Open:
	default:
		return fmt.Errorf("unknown kind of authentication %q", r.options.Auth)
	}
	onRealClock(func() { r.app = handlers.NewApp(context.Background(), config) })
	return nil
}

// Close stops the registry, and breaks off the requests that it is serving.
func (r *Registry) Close() {
	for _, server := range append(r.others, r.server) {
		server.CloseClientConnections()
		server.Close()
	}
	_ = r.app.Shutdown()
}

// CA returns the PEM certificate that a client of a TLS registry must trust.
func (r *Registry) CA() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.server.Certificate().Raw})
}

// DockerConfig returns a config.json that logs in to the registry.
func (r *Registry) DockerConfig() []byte {
	auth := base64.StdEncoding.EncodeToString([]byte(User + ":" + Password))
	return fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, r.Host, auth)
}

// ExpireTokens invalidates every token issued so far.
func (r *Registry) ExpireTokens() { r.tokens.live.Clear() }

// sharedDriver names a storage "driver" that hands distribution a Store's own.
const sharedDriver = "testregistry"

type sharedFactory struct{}

func (sharedFactory) Create(_ context.Context, parameters map[string]any) (storagedriver.StorageDriver, error) {
	return parameters["driver"].(storagedriver.StorageDriver), nil
}

// prepareDistribution is not an init function because the test binary also
// plays archcheck, and there a library's stray logging must show.
var prepareDistribution = sync.OnceFunc(func() {
	logrus.SetLevel(logrus.PanicLevel)
	factory.Register(sharedDriver, sharedFactory{})
})
