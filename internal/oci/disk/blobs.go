package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"github.com/archcheck/archcheck/internal/oci"
)

// maxFile bounds index.json, manifest.json and the configs that it names.
const maxFile = 16 << 20

type readCloser struct {
	io.Reader
	io.Closer
}

// ErrDamaged is matched by the error for a blob whose bytes do not match its digest.
var ErrDamaged = errors.New("damaged")

func errDamaged(what string) error {
	return oci.Mark(fmt.Errorf("%s is %w: its bytes do not match its digest", what, ErrDamaged), oci.ErrUnusable)
}

// Blob implements [oci.Repository].
func (r *Repository) Blob(ctx context.Context, d digest.Digest) (io.ReadCloser, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	file, err := r.fetch(ctx, d)
	if err != nil {
		return nil, err
	}
	return readCloser{r.verified(ctx, file, d), file}, nil
}

// ReadBlob implements [oci.Repository].
func (r *Repository) ReadBlob(ctx context.Context, d digest.Digest, limit int64) ([]byte, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	return r.readBlob(ctx, d, limit)
}

// HasBlob implements [oci.Repository]. It reads the whole blob, and fails if that
// is damaged: a registry verifies what it is given, but nobody has verified a file.
func (r *Repository) HasBlob(ctx context.Context, d digest.Digest) (bool, error) {
	if err := r.open(ctx); err != nil {
		return false, err
	}
	if _, ok := r.converted.Load(d); ok {
		return true, nil
	}
	_, err := r.sound.Do(ctx, d, func() (struct{}, error) {
		file, err := r.fetch(ctx, d)
		if err != nil {
			return struct{}{}, err
		}
		defer func() { _ = file.Close() }()
		if member, ok := file.(*memberFile); !ok || member.sum != d {
			_, err = io.Copy(io.Discard, r.verified(ctx, file, d))
		}
		return struct{}{}, err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (r *Repository) fetch(ctx context.Context, d digest.Digest) (io.ReadCloser, error) {
	if open, ok := r.converted.Load(d); ok {
		return open.(tarball.Opener)()
	}
	file, err := r.blobs.Fetch(ctx, ocispec.Descriptor{Digest: d})
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return nil, absent("%s has no blob %s", r.path, d)
	case err != nil:
		return nil, unusable(fmt.Errorf("%s: %w", r.path, err))
	}
	return file, nil
}

// verified ends in an error, and not in EOF, if file's bytes do not match d.
func (r *Repository) verified(ctx context.Context, file io.Reader, d digest.Digest) io.Reader {
	verifier := d.Verifier()
	content := io.TeeReader(interruptible(ctx, file), verifier)
	return readerFunc(func(p []byte) (int, error) {
		n, err := content.Read(p)
		if errors.Is(err, io.EOF) && !verifier.Verified() {
			return n, errDamaged(fmt.Sprintf("the blob %s in %s", d, r.path))
		}
		return n, err
	})
}

func (r *Repository) readBlob(ctx context.Context, d digest.Digest, limit int64) ([]byte, error) {
	file, err := r.fetch(ctx, d)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return oci.ReadAll(r.verified(ctx, file, d), limit, "the blob "+d.String())
}

// read returns a small file by its name.
func (r *Repository) read(name string) ([]byte, error) {
	file, err := r.files.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return oci.ReadAll(file, maxFile, name)
}
