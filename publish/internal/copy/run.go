package copy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/publish/internal/refusal"
)

const (
	// streams is how many items of one plan are copied at once.
	streams = 6
	// The transport cannot replay a streamed upload, so that is retried here.
	uploadAttempts = 6
	firstPause     = 100 * time.Millisecond
)

// Run copies what plan lists to dest: blobs, then the manifests that name them,
// then cosign's tags. It calls progress, from several goroutines, with each
// change in the number of bytes done.
func (c *Copier) Run(ctx context.Context, plan *Plan, dest oci.Writer, progress func(bytes int64)) error {
	r := run{c, plan.to, dest, progress}
	for pending := maps.Clone(plan.items); len(pending) > 0; {
		ready := slices.DeleteFunc(slices.Sorted(maps.Keys(pending)), func(d digest.Digest) bool { return pending[d].needsAny(pending) })
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(streams)
		for _, d := range ready {
			delete(pending, d)
			group.Go(func() error { return r.send(ctx, plan.items[d]) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	for _, tag := range plan.tags {
		if err := tag.write(ctx, dest); err != nil {
			return refusal.Write(plan.to.WithTag(tag.name), err)
		}
	}
	return nil
}

// needsAny reports whether the registry must hold one of items before this one.
// Items name each other by digest, so they form no cycle.
func (it item) needsAny(items map[digest.Digest]item) bool {
	m := it.manifest
	if m == nil {
		return false
	}
	parts := slices.Concat(m.Blobs(), m.Manifests)
	if m.Subject != nil {
		parts = append(parts, *m.Subject)
	}
	return slices.ContainsFunc(parts, func(part ocispec.Descriptor) bool {
		_, pending := items[part.Digest]
		return pending
	})
}

// run is one call of Run.
type run struct {
	*Copier
	to       imageref.Ref
	dest     oci.Writer
	progress func(int64)
}

func (r run) send(ctx context.Context, it item) (err error) {
	target := at(r.to, it.Digest)
	_, sent := r.sent.Load(target)
	switch {
	case it.manifest == nil && sent:
		r.progress(it.Size)
	case it.manifest == nil:
		err = r.sendBlob(ctx, it)
	case !sent:
		err = refusal.Write(target, r.dest.PutManifest(ctx, target.Digest, it.manifest))
	}
	if err == nil {
		r.sent.Store(target, true)
	}
	return err
}

// sendBlob uploads a blob to each registry once. Its other repositories mount it.
func (r run) sendBlob(ctx context.Context, blob item) error {
	first := false
	holder, err := r.uploaded.Do(ctx, r.to.Registry+"@"+blob.Digest.String(), func() (imageref.Ref, error) {
		first = true
		return r.to, r.transfer(ctx, blob, blob.from)
	})
	if first {
		return err
	}
	if err != nil || holder.Repository() == r.to.Repository() {
		holder = blob.from
	}
	return r.transfer(ctx, blob, holder)
}

// transfer mounts a blob if its holder is in the same registry, and else streams it.
func (r run) transfer(ctx context.Context, blob item, holder imageref.Ref) error {
	mount := holder.Registry == r.to.Registry
	for attempt := 1; ; attempt++ {
		body := &download{progress: r.progress}
		// The source is opened only when it is needed, but before the upload takes
		// a slot at a host that the two may share.
		open := func() (io.ReadCloser, error) {
			source, err := r.Source(blob.from).Blob(ctx, blob.Digest)
			body.sourceErr = err
			if err == nil {
				body.source = source
			}
			return body, err
		}
		var err error
		if mount {
			err = r.dest.Mount(ctx, blob.Descriptor, holder, open)
		} else if _, err = open(); err == nil {
			err = r.dest.PutBlob(ctx, blob.Descriptor, body)
		}
		_ = body.Close()
		if err == nil {
			r.progress(blob.Size - body.read)
			return nil
		}
		r.progress(-body.read)
		answer := registry.Refusal(err)
		switch {
		case body.sourceErr != nil && body.source == nil:
			return refusal.Read(at(blob.from, blob.Digest), body.sourceErr)
		case mount && body.source == nil && answer != nil:
			// A registry may refuse to mount and still take an upload.
			mount, attempt = false, 0
			continue
		case body.corrupt(blob.Size), answer != nil && answer.Code == errcode.ErrorCodeDigestInvalid:
			return refusal.New("the bytes of %s do not match that digest, so they cannot be copied: push the source again", at(blob.from, blob.Digest))
		case attempt == uploadAttempts || !worthRetrying(err, attempt, body.started):
			return refusal.Write(at(r.to, blob.Digest), err)
		}
		if err := oci.Sleep(ctx, firstPause<<(attempt-1)); err != nil {
			return refusal.Write(at(r.to, blob.Digest), err)
		}
	}
}

// worthRetrying reports whether an upload may succeed if it starts afresh. A
// token or an upload session can expire while a long one is under way. What
// failed before the stream started, the transport has retried already.
func worthRetrying(err error, attempt int, started bool) bool {
	if fault, ok := errors.AsType[*transport.Fault](err); ok && fault.Permanent() {
		return false
	}
	if answer := registry.Refusal(err); answer != nil {
		mayBeTransient := answer.Status == http.StatusUnauthorized || answer.Status == http.StatusNotFound
		return attempt == 1 && mayBeTransient
	}
	return started || attempt == 1
}

// download is a blob on its way into an upload. net/http may still be reading it
// when the upload has failed, so its counts are final only once it is closed.
type download struct {
	source   io.ReadCloser
	progress func(int64)

	mu              sync.Mutex
	sourceErr       error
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
		if !errors.Is(err, io.EOF) {
			d.sourceErr = err
		}
	}
	return n, err
}

// corrupt reports whether the source failed when all size bytes had come, which
// is when it checks them against their digest.
func (d *download) corrupt(size int64) bool { return d.sourceErr != nil && d.read >= size }

func (d *download) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	open := !d.closed && d.source != nil
	d.closed = true
	if open {
		return d.source.Close()
	}
	return nil
}
