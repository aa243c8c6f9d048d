package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/cache"
)

// Fetcher gets remote content. Its errors match [fs.ErrNotExist] for what is absent.
type Fetcher interface {
	Chart(ctx context.Context, image string) ([]byte, error)
	Tags(ctx context.Context, repository string) ([]string, error)
	Download(ctx context.Context, url string) ([]byte, error)
}

// Remote gets charts from OCI registries and HTTP repositories, each once. It is
// safe for concurrent use.
type Remote struct {
	// Fetcher is nil if nothing may be fetched.
	Fetcher Fetcher
	// Cache keeps archives by digest. It may be nil. Indexes are always read afresh.
	Cache *cache.Dir

	archives once[Address, Archive]
	indexes  once[string, *yaml.Node]
	tags     once[string, []string]
	bodies   once[string, []byte]
}

// once remembers failures too, so that a dead server is waited for only once.
type once[K comparable, V any] struct{ calls sync.Map }

func (o *once[K, V]) do(key K, work func() (V, error)) (V, error) {
	first, _ := o.calls.LoadOrStore(key, sync.OnceValues(work))
	call, _ := first.(func() (V, error))
	return call()
}

// Address says where a chart is.
type Address struct {
	// Repository is an HTTP or oci:// URL, or @NAME for one that `helm repo add` recorded.
	Repository string
	// Name is empty if Repository is the chart itself: in a registry, or an archive's URL.
	Name string
	// Version is a version or a range. Empty takes the newest that is no pre-release.
	Version string
}

// Archive is a packaged chart.
type Archive struct {
	// Name is what was asked for last: a full name in a registry, or a URL without its credentials.
	Name string
	// Ref is set if that was in a registry. It has no tag or digest if no version could be chosen.
	Ref  *imageref.Ref
	Data []byte
}

// Unpack reads the archive. Each call gives a chart of its own.
func (a Archive) Unpack() (*Chart, error) { return a.unpack(nil) }

func (a Archive) unpack(parent *Chart) (*Chart, error) {
	name := a.Name
	if a.Ref != nil {
		name = "oci://" + name
	}
	return unpack(name, a.Data, parent, &budget{})
}

// ErrNoFetch is the error of a [Remote] without a fetcher.
var ErrNoFetch = errors.New("nothing may be fetched")

// Get fetches a chart. Even with an error, the archive has its Name.
func (r *Remote) Get(ctx context.Context, at Address) (Archive, error) {
	return r.archives.do(at, func() (Archive, error) {
		archive, err := r.get(ctx, at)
		archive.Name = Redact(cmp.Or(archive.Name, at.Repository))
		return archive, err
	})
}

func (r *Remote) get(ctx context.Context, at Address) (Archive, error) {
	if r.Fetcher == nil {
		return Archive{}, ErrNoFetch
	}
	recorded, err := findRepository(at.Repository)
	if err != nil {
		return Archive{}, err
	}
	repository := recorded.URL
	ctx = recorded.withLogin(ctx)
	scheme, _, _ := strings.Cut(repository, "://")
	switch {
	case scheme == "oci":
		return r.pull(ctx, strings.TrimSuffix(repository, "/")+"/"+at.Name, at.Version)
	case scheme != "http" && scheme != "https":
		return Archive{}, errors.New("its kind of repository needs a Helm plugin; run `helm dependency build` first")
	case at.Name == "":
		return r.download(ctx, repository, "")
	}
	return r.fromIndex(ctx, repository, at.Name, at.Version)
}

// ErrNoVersion matches the error for a chart that has no version to choose, as does [fs.ErrNotExist].
var ErrNoVersion = errors.New("no version")

type absent string

func (a absent) Error() string { return string(a) }
func (absent) Unwrap() []error { return []error{fs.ErrNotExist, ErrNoVersion} }

// ParseOCI returns the image that an oci:// address names. Its Tag and Digest
// are both empty if the address has no version.
func ParseOCI(address string) (imageref.Ref, error) {
	// Helm stores the + of a version as _, since a tag cannot hold it.
	name := strings.ReplaceAll(strings.TrimRight(strings.TrimPrefix(address, "oci://"), "/"), "+", "_")
	ref, err := imageref.Parse(name)
	if err != nil {
		return ref, fmt.Errorf("%s is not a chart's address: %w", Redact(address), err)
	}
	if !imageref.HasVersion(name) {
		ref.Tag = ""
	}
	return ref, nil
}

// pull gets a chart from a registry. If the address has no version, it takes
// the newest that meets constraint.
func (r *Remote) pull(ctx context.Context, address, constraint string) (Archive, error) {
	ref, err := ParseOCI(address)
	if err != nil {
		return Archive{}, err
	}
	if ref.Tag == "" && ref.Digest == "" {
		if ref.Tag, err = r.chooseTag(ctx, ref.Repository(), constraint); err != nil {
			return Archive{Name: ref.Repository(), Ref: &ref}, err
		}
	}
	data, err := r.bodies.do(ref.String(), func() ([]byte, error) { return r.Fetcher.Chart(ctx, ref.String()) })
	return Archive{Name: ref.String(), Ref: &ref, Data: data}, err
}

func (r *Remote) chooseTag(ctx context.Context, repository, constraint string) (string, error) {
	if isExact(constraint) {
		return strings.ReplaceAll(constraint, "+", "_"), nil
	}
	tags, err := r.tags.do(repository, func() ([]string, error) { return r.Fetcher.Tags(ctx, repository) })
	if err != nil {
		return "", err
	}
	if _, err := semver.NewVersion(constraint); err == nil && slices.Contains(tags, constraint) {
		return constraint, nil
	}
	// Helm chooses only among strict semantic versions: see Client.Tags in its pkg/registry.
	versions := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		_, err := semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+"))
		return err != nil
	})
	i, err := Newest(versions, constraint)
	if err == nil {
		return versions[i], nil
	}
	if j, loose := Newest(tags, constraint); loose == nil {
		err = fmt.Errorf("%w; Helm passes over a tag such as %s unless it is asked for exactly", err, tags[j])
	}
	return "", err
}

// CheckVersion returns an error if text is neither empty, a version nor a range.
func CheckVersion(text string) error {
	if _, err := semver.NewConstraint(cmp.Or(text, "*")); err != nil {
		return fmt.Errorf("%q is not a version such as 1.4.0, or a range such as ^1.4", text)
	}
	return nil
}

func isExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

// Newest returns the index of the highest version that meets constraint, or is
// spelled as it is. As in Helm, no constraint means any but a pre-release.
func Newest(versions []string, constraint string) (int, error) {
	allowed, err := semver.NewConstraint(cmp.Or(constraint, "*"))
	if err != nil {
		return 0, err
	}
	best, highest := -1, (*semver.Version)(nil)
	for i, text := range versions {
		if text == constraint && isExact(text) {
			return i, nil
		}
		version, err := semver.NewVersion(strings.ReplaceAll(text, "_", "+"))
		// A tag such as 20240101 parses, but is not a chart's version.
		if err != nil || !strings.Contains(text, ".") || !allowed.Check(version) {
			continue
		}
		if best < 0 || version.GreaterThan(highest) {
			best, highest = i, version
		}
	}
	switch {
	case best >= 0:
		return best, nil
	case constraint == "":
		return 0, absent("no version of the chart is published, pre-releases aside")
	}
	return 0, absent("no published version of the chart matches " + constraint)
}

// fromIndex gets a chart from an HTTP repository.
func (r *Remote) fromIndex(ctx context.Context, repository, name, constraint string) (Archive, error) {
	base, err := url.Parse(repository)
	if err != nil {
		return Archive{}, errors.New("the repository is not a valid URL")
	}
	indexURL := base.JoinPath("index.yaml")
	failed := Archive{Name: indexURL.String()}
	index, err := r.indexes.do(indexURL.String(), func() (*yaml.Node, error) { return r.index(ctx, indexURL.String()) })
	if err != nil {
		return failed, err
	}
	entries := document.Items(index, "entries", name)
	versions := make([]string, len(entries))
	for i, entry := range entries {
		if len(document.Items(entry, "urls")) > 0 {
			versions[i] = document.String(entry, "version")
		}
	}
	if len(entries) == 0 {
		return failed, absent("the repository has no chart named " + name)
	}
	i := slices.Index(versions, constraint)
	if i < 0 || constraint == "" {
		if i, err = Newest(versions, constraint); err != nil {
			return failed, err
		}
	}
	link, err := indexURL.Parse(document.Items(entries[i], "urls")[0].Value)
	if err != nil {
		return failed, fmt.Errorf("the index has no valid URL for version %s", versions[i])
	}
	if link.Scheme == "oci" {
		return r.pull(ctx, link.String(), versions[i])
	}
	if link.Host == base.Host && link.Scheme == base.Scheme {
		link.User, link.RawQuery = cmp.Or(link.User, base.User), cmp.Or(link.RawQuery, base.RawQuery)
	}
	return r.download(ctx, link.String(), strings.TrimPrefix(document.String(entries[i], "digest"), "sha256:"))
}

// download gets an archive by its URL. Sum is its SHA-256, if an index gives one.
func (r *Remote) download(ctx context.Context, address, sum string) (Archive, error) {
	data, err := r.bodies.do(address, func() ([]byte, error) {
		if len(sum) != 2*sha256.Size {
			return r.Fetcher.Download(ctx, address)
		}
		digest := "sha256:" + strings.ToLower(sum)
		if data, ok := r.Cache.Blob(digest); ok {
			return data, nil
		}
		data, err := r.Fetcher.Download(ctx, address)
		if err != nil {
			return nil, err
		}
		if fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != digest {
			return nil, errors.New("the archive does not have the digest that the repository's index gives")
		}
		r.Cache.PutBlob(digest, data)
		r.Cache.Trim()
		return data, nil
	})
	return Archive{Name: address, Data: data}, err
}

func (r *Remote) index(ctx context.Context, address string) (*yaml.Node, error) {
	data, err := r.Fetcher.Download(ctx, address)
	if err != nil {
		return nil, err
	}
	docs, err := document.Parse("index.yaml", data)
	if errors.Is(err, document.ErrLimit) {
		return nil, err
	}
	if err != nil || len(docs) == 0 || document.Get(docs[0], "entries") == nil {
		return nil, errors.New("the answer is not a chart repository's index")
	}
	return docs[0], nil
}

// Redact removes the parts of a URL that may hold credentials.
func Redact(address string) string {
	scheme, rest, ok := strings.Cut(address, "://")
	if !ok {
		return address
	}
	rest, _, _ = strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest, "/")
	if _, err := url.Parse("//" + host); err != nil {
		host = rest // a password may hold a slash that should have been escaped
	}
	return scheme + "://" + rest[strings.LastIndex(host, "@")+1:]
}
