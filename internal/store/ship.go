package store

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/memory"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/transport"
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
		body := &download{progress: progress}
		err := s.upload(ctx, to, p, mountFrom, body)
		_ = body.Close()
		if err == nil {
			progress(p.Size - body.read)
			s.mounts.Store(mountKey, to.Path)
			return nil
		}
		progress(-body.read)
		switch status, words := answer(err); {
		case body.openErr != nil:
			return readError(at(p.from, p.Digest), body.openErr)
		case body.source == nil && mountFrom != "" && status != 0:
			// A registry may refuse to mount and still take an upload.
			mountFrom, attempt = "", 0
			continue
		case strings.Contains(words, errcode.ErrorCodeDigestInvalid):
			return Refuse("the bytes of %s do not match that digest, so %s refused them: push the source again", at(p.from, p.Digest), to.Registry)
		case attempt == uploadAttempts || !worthRetrying(err, attempt, body.started):
			return WriteError(to, err)
		}
		select {
		case <-ctx.Done():
			return WriteError(to, context.Cause(ctx))
		case <-time.After(firstPause << (attempt - 1)):
		}
	}
}

// upload opens the source only when it is needed, but before the upload takes a
// slot at a host that the two may share.
func (s *Store) upload(ctx context.Context, to imageref.Ref, p *parcel, mountFrom string, body *download) error {
	open := func() (io.ReadCloser, error) {
		body.source, body.openErr = s.repository(p.from).Blobs().Fetch(ctx, p.Descriptor)
		return body, body.openErr
	}
	if mountFrom != "" {
		return s.repository(to).Mount(ctx, p.Descriptor, mountFrom, open)
	}
	if _, err := open(); err != nil {
		return err
	}
	return s.repository(to).Blobs().Push(ctx, p.Descriptor, body)
}

// worthRetrying reports whether an upload may succeed if it starts afresh. A
// token or an upload session can expire while a long one is under way. What
// failed before the stream started, the transport has retried already.
func worthRetrying(err error, attempt int, started bool) bool {
	if fault, ok := errors.AsType[*transport.Fault](err); ok && fault.Permanent() {
		return false
	}
	if status, _ := answer(err); status != 0 {
		return attempt == 1 && (status == http.StatusUnauthorized || status == http.StatusNotFound)
	}
	return started || attempt == 1
}

// download is a blob on its way into an upload. net/http may still be reading it
// when the upload has failed, so its counts are final only once it is closed.
type download struct {
	source   io.ReadCloser
	openErr  error
	progress func(int64)

	mu              sync.Mutex
	started, closed bool
	read            int64
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.source.Read(p)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.started = true
		d.read += int64(n)
		d.progress(int64(n))
	}
	return n, err
}

func (d *download) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	open := !d.closed && d.source != nil
	if d.closed = true; open {
		return d.source.Close()
	}
	return nil
}
