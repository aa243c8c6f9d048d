package registry

import (
	"context"
	"crypto/rand"
	_ "crypto/sha256" // go-digest leaves linking the hash to its caller
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	storagedriver "github.com/distribution/distribution/v3/registry/storage/driver"
	"github.com/distribution/distribution/v3/registry/storage/driver/filesystem"
	"github.com/distribution/distribution/v3/registry/storage/driver/inmemory"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Descriptor points at a manifest or a blob.
type Descriptor = v1.Descriptor

// storageRoot starts every path in distribution's storage, in versions 2 and 3.
const storageRoot = "/docker/registry/v2"

// Store is a registry's content, in distribution's storage layout.
type Store struct {
	// Host is the address that the content is served at, such as 127.0.0.1:5000.
	Host string

	driver       storagedriver.StorageDriver
	referrersAPI bool
	private      sync.Map // repository names
	raw          sync.Map // digest to media type, of manifests that bypass distribution
}

// NewStore returns the store in dir, or in memory if dir is empty. It is for
// filling a registry that runs as another process; a [Registry] has its own.
func NewStore(host, dir string) *Store {
	if dir == "" {
		return &Store{Host: host, driver: inmemory.New()}
	}
	return &Store{Host: host, driver: filesystem.New(filesystem.DriverParameters{RootDirectory: dir, MaxThreads: 100})}
}

// Repo is one repository. It exists once something is published in it.
type Repo struct {
	// Name is the full name, with the host, and Path the name without.
	Name, Path string
	store      *Store
}

// Repo returns the repository at a path such as acme/app.
func (s *Store) Repo(path string) *Repo {
	return &Repo{Name: s.Host + "/" + path, Path: path, store: s}
}

// Private hides the repository from strangers, and returns it.
func (r *Repo) Private() *Repo {
	r.store.private.Store(r.Path, true)
	return r
}

// Public undoes [Repo.Private].
func (r *Repo) Public() { r.store.private.Delete(r.Path) }

// Ref returns the full name of a tag or a digest.
func (r *Repo) Ref(tagOrDigest string) string {
	if strings.Contains(tagOrDigest, ":") {
		return r.Name + "@" + tagOrDigest
	}
	return r.Name + ":" + tagOrDigest
}

// Blob stores a blob.
func (r *Repo) Blob(mediaType string, data []byte) Descriptor {
	d := describe(mediaType, data)
	r.store.writeOnce(blobPath(d.Digest), data)
	r.store.writeOnce(r.blobLink(d.Digest), []byte(d.Digest))
	return d
}

// BlobFrom stores a blob that is too big to hold in memory; see [Options.Dir].
func (r *Repo) BlobFrom(mediaType string, data io.Reader) Descriptor {
	ctx, scratch, digester := context.Background(), "/scratch/"+rand.Text(), digest.SHA256.Digester()
	file, err := r.store.driver.Writer(ctx, scratch, false)
	check(err)
	size, err := io.Copy(io.MultiWriter(file, digester.Hash()), data)
	check(errors.Join(err, file.Commit(ctx), file.Close()))
	d := Descriptor{MediaType: mediaType, Digest: digester.Digest(), Size: size}
	check(r.store.driver.Move(ctx, scratch, blobPath(d.Digest)))
	r.store.writeOnce(r.blobLink(d.Digest), []byte(d.Digest))
	return d
}

// Manifest stores a manifest or an index as JSON, under tag unless that is
// empty. Its media type is its own mediaType field. Nothing is validated.
func (r *Repo) Manifest(tag string, document any) Descriptor {
	body := marshal(document)
	return r.put(tag, mediaTypeOf(body), body)
}

// RawManifest stores bytes that are served as they are, under mediaType, even
// if distribution cannot read them, as with schema 1 or broken JSON.
func (r *Repo) RawManifest(tag, mediaType string, body []byte) Descriptor {
	r.store.raw.Store(digest.FromBytes(body).String(), mediaType)
	return r.put(tag, mediaType, body)
}

func (r *Repo) put(tag, mediaType string, body []byte) Descriptor {
	d := describe(mediaType, body)
	r.store.writeOnce(blobPath(d.Digest), body)
	r.store.writeOnce(r.manifestLink(d.Digest), []byte(d.Digest))
	if tag != "" {
		r.Tag(tag, d)
	}
	return d
}

// Tag points a tag at a manifest.
func (r *Repo) Tag(tag string, manifest Descriptor) {
	check(r.store.driver.PutContent(context.Background(), r.tagLink(tag), []byte(manifest.Digest)))
}

// Untag removes a tag, and leaves its manifest.
func (r *Repo) Untag(tag string) { r.store.remove(r.file("_manifests/tags", tag)) }

// Delete takes a manifest or a blob out of the repository, as garbage
// collection would, and leaves whatever points at it.
func (r *Repo) Delete(d Descriptor) {
	r.store.remove(path.Dir(r.manifestLink(d.Digest)))
	r.store.remove(path.Dir(r.blobLink(d.Digest)))
}

// Corrupt replaces the bytes of a manifest or a blob, and keeps its digest.
func (r *Repo) Corrupt(d Descriptor, data []byte) {
	check(r.store.driver.PutContent(context.Background(), blobPath(d.Digest), data))
}

// Tags returns the tags, sorted.
func (r *Repo) Tags() []string { return r.list("_manifests/tags") }

// Digest returns where a tag points, or "" if there is no such tag.
func (r *Repo) Digest(tag string) string { return string(r.store.read(r.tagLink(tag))) }

// Content returns the manifest or blob at a tag or a digest, or nil if the
// repository has none.
func (r *Repo) Content(ref string) []byte {
	d := r.resolve(ref)
	if d.Validate() != nil || r.store.read(r.manifestLink(d)) == nil && r.store.read(r.blobLink(d)) == nil {
		return nil
	}
	return r.store.read(blobPath(d))
}

// Document holds the fields of either a manifest or an index.
type Document struct {
	// Descriptor points at the document itself.
	Descriptor  Descriptor        `json:"-"`
	Manifests   []Descriptor      `json:"manifests"`
	Config      Descriptor        `json:"config"`
	Layers      []Descriptor      `json:"layers"`
	Annotations map[string]string `json:"annotations"`
}

// Read returns the manifest or index at a tag or a digest, or nil if the
// repository has none.
func (r *Repo) Read(ref string) *Document {
	body := r.Content(ref)
	if body == nil {
		return nil
	}
	doc := &Document{Descriptor: describe(mediaTypeOf(body), body)}
	check(json.Unmarshal(body, doc))
	return doc
}

// Platforms returns, sorted, the platforms that can be pulled from a tag or a
// digest: those whose manifest, config and layers are all there. Attestations
// and nested indexes are left out, and names are not normalised.
func (r *Repo) Platforms(ref string) []string {
	doc := r.Read(ref)
	if doc == nil {
		return nil
	}
	entries := doc.Manifests
	if entries == nil {
		entries = []Descriptor{doc.Descriptor}
	}
	gone := func(d Descriptor) bool { return r.store.read(r.blobLink(d.Digest)) == nil }
	var names []string
	for _, entry := range entries {
		child := r.Read(entry.Digest.String())
		if child == nil || child.Manifests != nil || gone(child.Config) || slices.ContainsFunc(child.Layers, gone) {
			continue
		}
		if entry.Platform == nil {
			check(json.Unmarshal(r.Content(child.Config.Digest.String()), &entry.Platform))
		}
		if name := PlatformOf(entry); name != "unknown/unknown" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *Repo) resolve(ref string) digest.Digest {
	if !strings.Contains(ref, ":") {
		ref = r.Digest(ref)
	}
	return digest.Digest(ref)
}

func (r *Repo) rawType(ref string) string {
	mediaType, ok := r.store.raw.Load(r.resolve(ref).String())
	if !ok || r.Content(ref) == nil {
		return ""
	}
	return mediaType.(string)
}

func (r *Repo) isPrivate() bool {
	_, private := r.store.private.Load(r.Path)
	return private
}

func (r *Repo) exists() bool {
	_, err := r.store.driver.Stat(context.Background(), r.file("_manifests"))
	return err == nil
}

func (r *Repo) list(folder string) []string {
	names, _ := r.store.driver.List(context.Background(), r.file(folder)) // an absent folder is an empty one
	for i, name := range names {
		names[i] = path.Base(name)
	}
	slices.Sort(names)
	return names
}

func (r *Repo) file(parts ...string) string {
	return path.Join(storageRoot, "repositories", r.Path, path.Join(parts...))
}

func (r *Repo) tagLink(tag string) string { return r.file("_manifests/tags", tag, "current/link") }

func (r *Repo) manifestLink(d digest.Digest) string {
	return r.file("_manifests/revisions/sha256", d.Encoded(), "link")
}

func (r *Repo) blobLink(d digest.Digest) string { return r.file("_layers/sha256", d.Encoded(), "link") }

func blobPath(d digest.Digest) string {
	return path.Join(storageRoot, "blobs/sha256", d.Encoded()[:2], d.Encoded(), "data")
}

// read returns nil for a file that is absent, or whose name storage forbids.
func (s *Store) read(file string) []byte {
	data, err := s.driver.GetContent(context.Background(), file)
	if err != nil {
		return nil
	}
	return data
}

// writeOnce leaves an existing file alone, since a client may be reading it.
func (s *Store) writeOnce(file string, data []byte) {
	if _, err := s.driver.Stat(context.Background(), file); err != nil {
		check(s.driver.PutContent(context.Background(), file, data))
	}
}

func (s *Store) remove(folder string) {
	if err := s.driver.Delete(context.Background(), folder); !errors.As(err, new(storagedriver.PathNotFoundError)) {
		check(err)
	}
}

func describe(mediaType string, data []byte) Descriptor {
	return Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
}

func mediaTypeOf(body []byte) string {
	var doc struct{ MediaType string }
	check(json.Unmarshal(body, &doc))
	return doc.MediaType
}

func marshal(value any) []byte {
	data, err := json.Marshal(value)
	check(err)
	return data
}

func check(err error) {
	if err != nil {
		panic("testregistry: " + err.Error())
	}
}
