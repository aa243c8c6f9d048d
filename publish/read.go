package publish

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/publish/internal/refusal"
)

// A 404 can pass: a replica lags, or the storage behind a registry stumbles.
// These are the pauses before it is asked for again.
var (
	// lostPauses are for what the registry itself says should be there.
	lostPauses = []time.Duration{100 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond, 2 * time.Second}
	// absentPauses are for a tag that is about to be created.
	absentPauses = []time.Duration{0, 50 * time.Millisecond, 150 * time.Millisecond}
	// optionalPauses are for the tags that most images lack, such as cosign's.
	optionalPauses = []time.Duration{50 * time.Millisecond}
)

// confirming is a repository that reports something absent only when GETs over
// some time agree.
type confirming struct {
	oci.Repository
	// afresh opens the same repository with nothing remembered.
	afresh func() oci.Repository
	pauses []time.Duration
}

// confirm returns the first outcome that is not a 404, or else the last.
func confirm[T any](ctx context.Context, c confirming, pauses []time.Duration, read func(oci.Repository) (T, error)) (T, error) {
	value, err := read(c.Repository)
	for _, pause := range pauses {
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err := oci.Sleep(ctx, pause); err != nil {
			return value, err
		}
		value, err = read(c.afresh())
	}
	return value, err
}

func (c confirming) pausesFor(tagOrDigest string) []time.Duration {
	if digest.Digest(tagOrDigest).Validate() != nil {
		return optionalPauses
	}
	return c.pauses
}

func (c confirming) Manifest(ctx context.Context, tagOrDigest string) (d digest.Digest, data []byte, err error) {
	d, err = confirm(ctx, c, c.pausesFor(tagOrDigest), func(repo oci.Repository) (d digest.Digest, err error) {
		d, data, err = repo.Manifest(ctx, tagOrDigest)
		return d, err
	})
	return d, data, err
}

func (c confirming) ReadBlob(ctx context.Context, d digest.Digest, limit int64) ([]byte, error) {
	return confirm(ctx, c, c.pauses, func(repo oci.Repository) ([]byte, error) { return repo.ReadBlob(ctx, d, limit) })
}

func (c confirming) Blob(ctx context.Context, d digest.Digest) (io.ReadCloser, error) {
	return confirm(ctx, c, c.pauses, func(repo oci.Repository) (io.ReadCloser, error) { return repo.Blob(ctx, d) })
}

// HasBlob leaves it to the transport to confirm by GET what HEAD did not find.
func (c confirming) HasBlob(ctx context.Context, d digest.Digest) (bool, error) {
	found, err := confirm(ctx, c, c.pauses, func(repo oci.Repository) (bool, error) {
		found, err := repo.HasBlob(ctx, d)
		if !found && err == nil {
			err = fs.ErrNotExist
		}
		return found, err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return found, err
}

// lookUpListed is [oci.Lookup] for a tag that the repository lists.
func (c confirming) lookUpListed(ctx context.Context, tag string) (digest.Digest, error) {
	d, err := confirm(ctx, c, c.pauses, func(repo oci.Repository) (digest.Digest, error) { return repo.Resolve(ctx, tag) })
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return d, err
}

// source opens a repository that is only read.
func (p *Publisher) source(ref imageref.Ref) oci.Repository {
	if ref.OnDisk() {
		return p.registry.Repository(ref)
	}
	return confirming{p.registry.Repository(ref), func() oci.Repository { return p.registry.Fresh().Repository(ref) }, lostPauses}
}

// load reads a source whole.
func (p *Publisher) load(ctx context.Context, ref imageref.Ref) (*oci.Image, error) {
	im, err := oci.Load(ctx, p.source(ref), ref, oci.LoadOptions{Whole: true})
	return im, refusal.Read(ref, err)
}

// access is a way to read a destination.
type access int

const (
	// asReader never asks for the right to push, since on Quay that creates the repository.
	asReader access = iota
	// asWriter is never anonymous: a registry may hide a tag from a stranger behind a 404.
	asWriter
)

// destination opens the repository of dest with nothing remembered.
func (p *Publisher) destination(dest imageref.Ref, as access) confirming {
	afresh := func() oci.Repository {
		if as == asWriter {
			return p.registry.Fresh().Writer(dest)
		}
		return p.registry.Fresh().Repository(dest)
	}
	return confirming{afresh(), afresh, lostPauses}
}

// loadDestination reads what dest holds. It returns nil if that is absent, which
// [Publisher.confirmAbsent] has yet to confirm.
func loadDestination(ctx context.Context, repo confirming, dest imageref.Ref) (*oci.Image, error) {
	root, err := oci.ReadManifest(ctx, repo.Repository, dest.Version())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, refusal.Destination(dest, err)
	}
	im, err := oci.Open(ctx, repo, dest, root, oci.LoadOptions{Whole: true})
	return im, refusal.Destination(dest, err)
}

// confirmAbsent fails unless dest stays absent, since creating a tag that exists
// would replace it with no backup.
func (p *Publisher) confirmAbsent(ctx context.Context, dest imageref.Ref) error {
	repo, pauses := p.destination(dest, asWriter), absentPauses
	// The list is only a second opinion: it can be long, and some registries give none.
	briefly, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if tags, _ := repo.Tags(briefly); slices.Contains(tags, dest.Tag) {
		pauses = lostPauses
	}
	_, err := confirm(ctx, repo, pauses, func(repo oci.Repository) (*oci.Manifest, error) { return oci.ReadManifest(ctx, repo, dest.Tag) })
	return stillAbsent(dest, err)
}

// stillAbsent returns nil if err, the outcome of a read of dest, says that it is absent.
func stillAbsent(dest imageref.Ref, err error) error {
	switch {
	case err == nil:
		return errMoved
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return refusal.Destination(dest, err)
}

// confirmLost fails if one of the lost entries is back.
func (p *Publisher) confirmLost(ctx context.Context, dest imageref.Ref, lost []oci.Entry) error {
	repo := p.destination(dest, asWriter)
	repo.pauses = nil // the plan has waited already
	_, err := each(ctx, lost, func(ctx context.Context, e oci.Entry) (*oci.Image, error) {
		im, err := oci.Load(ctx, repo, dest.WithDigest(e.Digest.String()), oci.LoadOptions{Whole: true})
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, nil
		case err == nil && (e.Lost() || im.Whole()):
			return nil, errFound
		}
		return im, refusal.Destination(dest, err)
	})
	return err
}

// empty stands for a repository that a registry shows only to those who may push.
type empty struct{ oci.Repository }

func (empty) Resolve(context.Context, string) (digest.Digest, error) { return "", fs.ErrNotExist }

func (empty) Manifest(context.Context, string) (digest.Digest, []byte, error) {
	return "", nil, fs.ErrNotExist
}

func (empty) HasBlob(context.Context, digest.Digest) (bool, error) { return false, nil }

func (empty) Referrers(context.Context, digest.Digest) ([]ocispec.Descriptor, error) { return nil, nil }
