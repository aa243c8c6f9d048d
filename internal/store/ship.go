package store

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/memory"

	"github.com/archcheck/archcheck/internal/imageref"
)

const (
	// streams is how many blobs are copied at once.
	streams = 6
	// The transport cannot replay a streamed upload, so that is retried here.
	uploadAttempts = 6
	firstPause     = 100 * time.Millisecond
)

// Ship copies cargo: blobs, then the manifests that name them, then cosign's
// tags. It calls progress, from several goroutines, with each change in the
// number of bytes done.
func (s *Store) Ship(ctx context.Context, cargo *Cargo, progress func(bytes int64)) error {
	// The graph is the survey's, under a root that stands for the whole. The
	// two empty stores make oras ask the callbacks about every node of it.
	options := oras.CopyGraphOptions{
		Concurrency: streams,
		FindSuccessors: func(_ context.Context, _ content.Fetcher, desc ocispec.Descriptor) ([]ocispec.Descriptor, error) {
			return cargo.before(desc), nil
		},
		PreCopy: func(ctx context.Context, desc ocispec.Descriptor) error {
			if p := cargo.parcels[desc.Digest]; p != nil {
				if err := s.send(ctx, cargo.to, p, progress); err != nil {
					return err
				}
			}
			return oras.SkipNode
		},
	}
	if err := oras.CopyGraph(ctx, memory.New(), memory.New(), ocispec.Descriptor{}, options); err != nil {
		return err
	}
	for _, tag := range cargo.tags {
		if err := s.shipTag(ctx, cargo.to, tag); err != nil {
			return err
		}
	}
	return nil
}

// before returns the parcels that go before desc: all of them, if it is none.
func (c *Cargo) before(desc ocispec.Descriptor) []ocispec.Descriptor {
	digests := slices.Sorted(maps.Keys(c.parcels))
	if p := c.parcels[desc.Digest]; p != nil {
		digests = p.after
	}
	var list []ocispec.Descriptor
	for _, d := range digests {
		if p := c.parcels[d]; p != nil {
			list = append(list, p.Descriptor)
		}
	}
	return list
}

func (s *Store) send(ctx context.Context, to imageref.Ref, p *parcel, progress func(int64)) (err error) {
	target := at(to, p.Digest)
	_, sent := s.sent.Load(target)
	switch {
	case p.raw == nil && sent:
		progress(p.Size)
	case p.raw == nil:
		err = s.sendBlob(ctx, target, p, progress)
	case !sent:
		err = s.put(ctx, target, manifest{p.Descriptor, p.raw})
	}
	if err == nil {
		s.sent.Store(target, true)
	}
	return err
}

// sendBlob mounts a blob if the registry has it elsewhere, and else streams it.
func (s *Store) sendBlob(ctx context.Context, to imageref.Ref, p *parcel, progress func(int64)) error {
	mountKey, mountFrom := to.Registry+"@"+to.Digest, ""
	if path, ok := s.mounts.Load(mountKey); ok {
		mountFrom = path.(string)
	} else if p.from.Registry == to.Registry {
		mountFrom = p.from.Path
	}
	for attempt := 1; ; attempt++ {
		body := &download{progress: progress, open: func() (io.ReadCloser, error) {
			return s.repository(p.from).Blobs().Fetch(ctx, p.Descriptor)
		}}
		var err error
		if mountFrom != "" {
			err = s.repository(to).Mount(ctx, p.Descriptor, mountFrom, func() (io.ReadCloser, error) { return body, nil })
		} else {
			err = s.repository(to).Blobs().Push(ctx, p.Descriptor, body)
		}
		streamed, read, openErr := body.finish()
		if err == nil {
			progress(p.Size - read)
			s.mounts.Store(mountKey, to.Path)
			return nil
		}
		progress(-read)
		status, _ := answer(err)
		switch {
		case openErr != nil:
			return readError(at(p.from, p.Digest), openErr)
		case !streamed && status != 0 && mountFrom != "":
			// A registry may refuse to mount and still take an upload.
			mountFrom, attempt = "", 0
			continue
		case !streamed && attempt > 1, attempt >= uploadAttempts, !worthRetrying(status, attempt):
			return WriteError(to, err)
		}
		select {
		case <-ctx.Done():
			return WriteError(to, context.Cause(ctx))
		case <-time.After(firstPause << (attempt - 1)):
		}
	}
}

// worthRetrying reports whether an upload may succeed if it starts afresh. A
// token or an upload session can expire while a long one is under way.
func worthRetrying(status, attempt int) bool {
	return status == 0 || attempt == 1 && (status == http.StatusUnauthorized || status == http.StatusNotFound)
}

// download is a blob that is fetched only once the upload asks for its bytes.
// net/http may still be reading it when the upload has failed.
type download struct {
	open     func() (io.ReadCloser, error)
	progress func(int64)

	mu      sync.Mutex
	body    io.ReadCloser
	started bool
	closed  bool
	read    int64
	openErr error
}

func (d *download) Read(p []byte) (int, error) {
	body, err := d.stream()
	if err != nil {
		return 0, err
	}
	n, err := body.Read(p)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.read += int64(n)
		d.progress(int64(n))
	}
	return n, err
}

func (d *download) stream() (io.Reader, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, errors.New("the upload has ended")
	}
	if !d.started {
		d.started = true
		d.body, d.openErr = d.open()
	}
	return d.body, d.openErr
}

func (d *download) Close() error {
	d.finish()
	return nil
}

// finish closes the download, and says how far it got.
func (d *download) finish() (started bool, read int64, openErr error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed && d.body != nil {
		d.body.Close()
	}
	d.closed = true
	return d.started, d.read, d.openErr
}
