package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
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

// Remote gets charts from OCI registries and HTTP repositories.
type Remote struct {
	Fetcher Fetcher
	// Cache keeps archives by digest. It may be nil. Indexes are always read afresh.
	Cache   *cache.Dir
	indexes sync.Map // a repository's URL to a func() (*yaml.Node, error)
}

// absent is an error that matches fs.ErrNotExist and has its own words.
type absent string

func (a absent) Error() string { return string(a) }
func (absent) Unwrap() error   { return fs.ErrNotExist }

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

// Pull gets a chart's archive from a registry. If ref has no version, it takes
// the newest that meets constraint. It returns the name that it asked for last.
func (r *Remote) Pull(ctx context.Context, ref imageref.Ref, constraint string) (imageref.Ref, []byte, error) {
	if ref.Tag == "" && ref.Digest == "" {
		version := constraint
		if !isExact(constraint) {
			tags, err := r.Fetcher.Tags(ctx, ref.Repository())
			if err != nil {
				return ref, nil, err
			}
			i, err := newest(tags, constraint)
			if err != nil {
				return ref, nil, err
			}
			version = tags[i]
		}
		ref.Tag = strings.ReplaceAll(version, "+", "_")
	}
	data, err := r.Fetcher.Chart(ctx, ref.String())
	return ref, data, err
}

func isExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

// newest returns the index of the highest version that meets constraint, or is
// spelled as it is. As in Helm, no constraint means any but a pre-release.
func newest(versions []string, constraint string) (int, error) {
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
		if err == nil && strings.Contains(text, ".") && allowed.Check(version) && (best < 0 || version.GreaterThan(highest)) {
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

// download gets a chart's archive from an HTTP repository. It returns the URL
// that it asked for last.
func (r *Remote) download(ctx context.Context, repository, name, constraint string) (address string, data []byte, err error) {
	base, err := url.Parse(repository)
	if err != nil {
		return repository, nil, errors.New("the repository is not a valid URL")
	}
	indexURL := base.JoinPath("index.yaml")
	address = indexURL.String()
	index, err := r.index(ctx, address)
	if err != nil {
		return address, nil, err
	}
	entries := document.Items(index, "entries", name)
	versions := make([]string, len(entries))
	for i, entry := range entries {
		if len(document.Items(entry, "urls")) > 0 {
			versions[i] = document.String(entry, "version")
		}
	}
	i, err := newest(versions, constraint)
	if err != nil {
		return address, nil, err
	}
	link, err := indexURL.Parse(document.Items(entries[i], "urls")[0].Value)
	if err != nil {
		return address, nil, fmt.Errorf("the index has no valid URL for version %s", versions[i])
	}
	if link.Host == base.Host && link.Scheme == base.Scheme {
		link.User, link.RawQuery = cmp.Or(link.User, base.User), cmp.Or(link.RawQuery, base.RawQuery)
	}
	data, err = r.archive(ctx, link, versions[i], strings.TrimPrefix(document.String(entries[i], "digest"), "sha256:"))
	return link.String(), data, err
}

// archive gets what an index entry points to. Sum is its SHA-256, if the index has one.
func (r *Remote) archive(ctx context.Context, link *url.URL, version, sum string) ([]byte, error) {
	if link.Scheme == "oci" {
		ref, err := ParseOCI(link.String())
		if err != nil {
			return nil, err
		}
		_, data, err := r.Pull(ctx, ref, version)
		return data, err
	}
	if len(sum) != 2*sha256.Size {
		return r.Fetcher.Download(ctx, link.String())
	}
	digest := "sha256:" + strings.ToLower(sum)
	if data, ok := r.Cache.Blob(digest); ok {
		return data, nil
	}
	data, err := r.Fetcher.Download(ctx, link.String())
	if err != nil {
		return nil, err
	}
	if fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != digest {
		return nil, errors.New("the archive does not have the digest that the repository's index gives")
	}
	r.Cache.PutBlob(digest, data)
	r.Cache.Trim()
	return data, nil
}

func (r *Remote) index(ctx context.Context, address string) (*yaml.Node, error) {
	read := sync.OnceValues(func() (*yaml.Node, error) {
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
	})
	if first, ok := r.indexes.LoadOrStore(address, read); ok {
		read, _ = first.(func() (*yaml.Node, error))
	}
	return read()
}

// namedRepository returns the URL that `helm repo add` recorded for a name.
func namedRepository(name string) (string, error) {
	home, _ := os.UserHomeDir()
	config := filepath.Join(home, ".config")
	switch runtime.GOOS {
	case "darwin":
		config = filepath.Join(home, "Library", "Preferences")
	case "windows":
		config = os.Getenv("APPDATA")
	}
	config = cmp.Or(os.Getenv("HELM_CONFIG_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), config), "helm"))
	data, _ := document.ReadFile(cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), filepath.Join(config, "repositories.yaml")))
	docs, _ := document.Parse("", data)
	for _, doc := range docs {
		for _, repository := range document.Items(doc, "repositories") {
			if document.String(repository, "name") == name {
				return document.String(repository, "url"), nil
			}
		}
	}
	return "", fmt.Errorf("no repository is named %s; run `helm repo add`, or write its URL", name)
}

// Redact removes the parts of a URL that may hold credentials.
func Redact(address string) string {
	scheme, rest, ok := strings.Cut(address, "://")
	if !ok {
		return address
	}
	rest, _, _ = strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndex(host, "@")+1:]
}
