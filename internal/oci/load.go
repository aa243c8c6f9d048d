package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Limits on an image, far above what any builder writes.
const (
	maxDepth   = 4
	maxEntries = 1024
	maxConfig  = 16 << 20
)

// How BuildKit marks an attestation, and ties it to its image.
const (
	attestationType    = "application/vnd.docker.attestation.manifest.v1+json"
	attestationKind    = "vnd.docker.reference.type"
	attestationSubject = "vnd.docker.reference.digest"
)

// LoadOptions say how much of an image to read. The zero value opens every entry
// that may be a container image.
type LoadOptions struct {
	// Want, if set, limits that to the platforms which it accepts, and to the
	// entries that name none.
	Want func(report.Platform) bool
	// Whole is for writes. It opens every entry, looks for every blob, and fails
	// if it cannot tell whether a part is there.
	Whole bool
}

// Load reads the image that has the digest of ref, or else its tag, in repo. A
// failure to read an entry is kept in that entry.
func Load(ctx context.Context, repo Repository, ref imageref.Ref, opts LoadOptions) (*Image, error) {
	root, err := ReadManifest(ctx, repo, ref.Version())
	if err != nil {
		return nil, err
	}
	return Open(ctx, repo, ref, root, opts)
}

// Open is [Load] for an image whose root has been read.
func Open(ctx context.Context, repo Repository, ref imageref.Ref, root *Manifest, opts LoadOptions) (*Image, error) {
	l := &loader{LoadOptions: opts, repo: repo, ref: ref}
	im := &Image{Root: root}
	if root.IsIndex() {
		im.Entries = l.index(ctx, root, nil, 1)
	} else {
		im.Entries = []Entry{l.examine(ctx, Entry{Descriptor: root.Descriptor(), From: ref}, root)}
	}
	if l.err != nil {
		return nil, l.err
	}
	slices.Sort(l.inner)
	im.Inner = l.inner
	return im, nil
}

type loader struct {
	LoadOptions
	repo Repository
	ref  imageref.Ref

	mu      sync.Mutex
	entries int
	inner   []digest.Digest
	err     error // what fails the whole image
}

// index reads the entries of m, whose own entry, if it is nested, is outer.
func (l *loader) index(ctx context.Context, m *Manifest, outer *Entry, depth int) []Entry {
	if !l.admit(m, depth) {
		return nil
	}
	var written struct{ Manifests []Fields }
	if l.Whole {
		_ = json.Unmarshal(m.Raw, &written) // it has been parsed as descriptors before
	}
	groups := make([][]Entry, len(m.Manifests))
	var wg sync.WaitGroup
	for i, desc := range m.Manifests {
		e := listedEntry(desc)
		e.From = l.ref
		if l.Whole {
			e.Fields = written.Manifests[i]
		}
		if outer != nil {
			e = e.Within(*outer)
			e.Nested = true
		}
		if l.opens(e) {
			wg.Go(func() { groups[i] = l.child(ctx, e, depth) })
		} else {
			groups[i] = []Entry{e}
		}
	}
	wg.Wait()
	return slices.Concat(groups...)
}

// listedEntry returns the entry as far as its descriptor tells.
func listedEntry(desc ocispec.Descriptor) Entry {
	mediaType := types.MediaType(desc.MediaType)
	e := Entry{Descriptor: desc, Nested: mediaType.IsIndex(), Subject: digest.Digest(desc.Annotations[attestationSubject])}
	isManifest := mediaType == "" || mediaType.IsImage() || mediaType.IsIndex() || mediaType.IsSchema1()
	hasArtifactType := desc.ArtifactType != "" && !types.MediaType(desc.ArtifactType).IsConfig()
	switch {
	case desc.Annotations[attestationKind] != "":
		e.Kind = KindAttestation
	case hasArtifactType:
		e.Kind = KindArtifact
	case e.Listed() == platform.Unknown:
		e.Kind = KindAttestation
	case !isManifest:
		e.Kind = KindArtifact
	}
	return e
}

// Within returns the entry with the platform of outer, if it has none of its own.
func (e Entry) Within(outer Entry) Entry {
	if e.Kind == KindImage && e.Listed() == "" && outer.Platform != nil {
		e.Platform = outer.Platform
		e.Fields = e.Fields.With("platform", outer.Fields["platform"])
	}
	return e
}

// mayRun reports whether an artifact could turn out to be an image. Runtimes
// choose an entry by its platform, whatever its artifactType.
func (e Entry) mayRun() bool {
	return e.Kind == KindArtifact && e.ArtifactType != "" && platform.Valid(e.Listed())
}

func (l *loader) opens(e Entry) bool {
	if l.Whole {
		return true
	}
	if e.Kind != KindImage && !e.mayRun() {
		return false
	}
	p := e.Listed()
	return p == "" || l.Want == nil || l.Want(p)
}

func (l *loader) admit(m *Manifest, depth int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries += len(m.Manifests)
	switch {
	case l.entries > maxEntries:
		l.err = unusable("the index is over the limit of %d entries", maxEntries)
	case depth > maxDepth:
		l.err = unusable("its indexes are nested deeper than the limit of %d", maxDepth)
	case depth > 1:
		l.inner = append(l.inner, m.Digest)
	}
	return l.err == nil
}

// require fails a whole load on an error that does not say "absent".
func (l *loader) require(d digest.Digest, err error) {
	if l.Whole && err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.err = cmp.Or(l.err, fmt.Errorf("%s: %w", d, err))
	}
}

func (l *loader) child(ctx context.Context, e Entry, depth int) []Entry {
	m, err := ReadManifest(ctx, l.repo, e.Digest.String())
	if err != nil {
		l.require(e.Digest, err)
		e.Err = err
		if e.mayRun() && !e.Lost() {
			e.Kind = KindImage // so that the platform is unchecked, and not missing
		}
		return []Entry{e}
	}
	if m.IsIndex() {
		return l.index(ctx, m, &e, depth+1)
	}
	return []Entry{l.examine(ctx, e, m)}
}

// examine returns e with what its manifest, config and blobs say.
func (l *loader) examine(ctx context.Context, e Entry, m *Manifest) Entry {
	e.ListedSize = e.Size
	e.Manifest, e.MediaType, e.Size = m, m.MediaType, int64(len(m.Raw))
	var side sync.WaitGroup
	var lacksBlob bool
	if l.Whole {
		side.Go(func() { lacksBlob = l.lacksBlob(ctx, m) })
	}
	switch {
	case m.SchemaVersion == 1:
		e.Config = &Config{Platform: ocispec.Platform{OS: "linux", Architecture: m.Architecture}}
	case m.runnable():
		e.Config, e.Err = l.config(ctx, m.Config.Digest)
	}
	side.Wait()
	e.Damaged = lacksBlob || errors.Is(e.Err, fs.ErrNotExist)
	e.Kind = e.kindOnceRead()
	if e.Kind != KindImage && e.Subject == "" && m.Subject != nil {
		e.Subject = m.Subject.Digest
	}
	return e
}

func (e Entry) kindOnceRead() Kind {
	switch m := e.Manifest; {
	case e.mayRun() && (e.Err != nil || platform.Valid(e.Actual())):
		return KindImage
	case e.Kind != KindImage || m.SchemaVersion == 1:
		return e.Kind
	case !m.runnable() && m.ArtifactType == attestationType:
		return KindAttestation
	case !m.runnable():
		return KindArtifact
	// An entry that promises a platform is held to it, whatever is behind it.
	case e.Listed() == "" && e.Actual() == platform.Unknown:
		return KindAttestation
	}
	return KindImage
}

func (l *loader) config(ctx context.Context, d digest.Digest) (*Config, error) {
	data, err := l.repo.ReadBlob(ctx, d, maxConfig)
	if err != nil {
		l.require(d, err)
		return nil, fmt.Errorf("its config: %w", err)
	}
	config := &Config{Size: int64(len(data))}
	if err := json.Unmarshal(data, config); err != nil {
		return nil, unusable("its config is malformed: %w", err)
	}
	return config, nil
}

// lacksBlob looks for the blobs of m that are not read anyway.
func (l *loader) lacksBlob(ctx context.Context, m *Manifest) bool {
	seen := map[digest.Digest]bool{}
	if m.runnable() {
		seen[m.Config.Digest] = true
	}
	var lacks atomic.Bool
	var group errgroup.Group
	for _, blob := range m.Blobs() {
		if Foreign(blob) || seen[blob.Digest] {
			continue
		}
		seen[blob.Digest] = true
		group.Go(func() error {
			found, err := l.repo.HasBlob(ctx, blob.Digest)
			lacks.CompareAndSwap(false, !found)
			return err
		})
	}
	l.require(m.Digest, group.Wait())
	return lacks.Load()
}
