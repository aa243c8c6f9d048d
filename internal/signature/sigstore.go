package signature

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"

	openapi "github.com/go-openapi/runtime/client"
	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	rekor "github.com/sigstore/rekor/pkg/generated/client"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/registry"
)

// ErrSigstore marks a failure of Sigstore's services, as opposed to the registry's.
var ErrSigstore = errors.New("could not consult Sigstore")

// Sigstore is the public Sigstore, or the one that cosign's variables TUF_MIRROR
// and TUF_ROOT_JSON name. It is contacted on first need, and safe for concurrent use.
type Sigstore struct {
	Transport http.RoundTripper
	root      memo.Map[struct{}, fetchedRoot]
}

// fetchedRoot keeps a failure too, so that an outage is waited for only once.
type fetchedRoot struct {
	root root.TrustedMaterial
	err  error
}

func (s *Sigstore) trustedRoot(ctx context.Context) (root.TrustedMaterial, error) {
	fetched, err := s.root.Do(ctx, struct{}{}, func() (fetchedRoot, error) {
		material, err := s.fetchRoot(ctx)
		return fetchedRoot{material, err}, context.Cause(ctx)
	})
	if err = cmp.Or(err, fetched.err); err != nil {
		return nil, fmt.Errorf("%w for its trusted root: %w", ErrSigstore, err)
	}
	return fetched.root, nil
}

// fetchRoot keeps nothing on disk: a withdrawn key must not outlive its withdrawal.
func (s *Sigstore) fetchRoot(ctx context.Context) (_ root.TrustedMaterial, err error) {
	defer contain(&err)
	web := &witness{ctx: ctx, transport: s.Transport}
	downloads := fetcher.NewDefaultFetcher()
	downloads.SetHTTPClient(&http.Client{Transport: web})
	options := tuf.DefaultOptions().WithDisableLocalCache().WithFetcher(downloads).
		WithRepositoryBaseURL(cmp.Or(os.Getenv("TUF_MIRROR"), tuf.DefaultMirror))
	if path := os.Getenv("TUF_ROOT_JSON"); path != "" {
		if options.Root, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("TUF_ROOT_JSON: %w", err)
		}
	}
	repository, err := tuf.New(options)
	if err != nil {
		return nil, cmp.Or(web.failure, err)
	}
	text, err := repository.GetTarget("trusted_root.json")
	if err != nil {
		return nil, cmp.Or(web.failure, err)
	}
	return parseRoot(text)
}

func parseRoot(text []byte) (_ root.TrustedMaterial, err error) {
	defer contain(&err)
	return root.NewTrustedRootFromJSON(text)
}

// search reports whether sig verifies with an entry that one of the trusted logs holds.
func (s *Sigstore) search(ctx context.Context, sig signature, image digest.Digest, options cosign.CheckOpts) (bool, error) {
	web, logs := &witness{ctx: ctx, transport: s.Transport}, options.TrustedMaterial.RekorLogs()
	for _, id := range slices.Sorted(maps.Keys(logs)) {
		address, err := url.Parse(logs[id].BaseURL)
		// Only Rekor 1 can be searched, and cosign knows its keys as ECDSA.
		if _, searchable := logs[id].PublicKey.(*ecdsa.PublicKey); err != nil || address.Host == "" || !searchable {
			continue
		}
		runtime := openapi.NewWithClient(address.Host, address.Path, []string{address.Scheme}, &http.Client{Transport: web})
		runtime.Debug = false // the variable DEBUG would dump requests to stderr
		options.Offline, options.RekorClient = false, rekor.New(runtime, nil)
		if sig.verify(ctx, image, options) == nil {
			return true, nil
		}
	}
	if err := cmp.Or(web.failure, context.Cause(ctx)); err != nil {
		return false, fmt.Errorf("%w for the signature's log entry: %w", ErrSigstore, err)
	}
	return false, nil
}

// witness sends a library's requests under ctx, one at a time, and keeps the
// first failure, which the library would flatten into text.
type witness struct {
	ctx       context.Context
	transport http.RoundTripper
	failure   error
}

func (w *witness) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.transport.RoundTrip(req.WithContext(w.ctx))
	failure := err
	// TUF reads ever newer roots until one is not there.
	noSuchFile := err == nil && req.Method == http.MethodGet && resp.StatusCode == http.StatusNotFound
	if err == nil && resp.StatusCode != http.StatusOK && !noSuchFile {
		failure = registry.StatusError(req.URL.Host, resp.StatusCode)
	}
	w.failure = cmp.Or(w.failure, failure)
	return resp, err
}
