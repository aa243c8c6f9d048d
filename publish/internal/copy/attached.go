package copy

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/publish/internal/refusal"
)

// cosignTag is a tag such as sha256-….sig, and what it holds at the source.
type cosignTag struct {
	name   string
	source *oci.Manifest
}

func compareTags(a, b cosignTag) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.source.Digest, b.source.Digest))
}

// attachments walks the referrers and cosign tags of the manifest at ref.
func (w *walk) attachments(ctx context.Context, ref imageref.Ref) error {
	subject := digest.Digest(ref.Digest)
	found, err := oci.Attachments(ctx, w.Source(ref), subject)
	if err != nil {
		return refusal.Read(ref, err)
	}
	listed := sync.OnceValues(func() ([]ocispec.Descriptor, error) { return w.dest.Referrers(ctx, subject) })
	for _, a := range found {
		source := at(ref, a.Digest)
		w.once("attached "+a.Tag+source.String(), func() error {
			if a.Tag != "" {
				return w.cosignTag(ctx, source, a.Tag)
			}
			there, err := listed()
			if err != nil {
				return refusal.Destination(at(w.plan.to, subject), err)
			}
			return w.referrer(ctx, source, there)
		})
	}
	return nil
}

// referrer walks the manifest at ref. listed are its subject's referrers at the destination.
func (w *walk) referrer(ctx context.Context, ref imageref.Ref, listed []ocispec.Descriptor) error {
	it, err := w.read(ctx, ref)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		w.note("the referrer %s is listed but gone, so it is not copied", ref)
		return nil
	case err != nil:
		return err
	case it.manifest.Subject == nil:
		w.note("%s is listed as a referrer but names no subject, so its copy is not listed as one", ref)
	case !slices.ContainsFunc(listed, func(d ocispec.Descriptor) bool { return d.Digest == it.Digest }):
		// Writing it again is what lists it, even if the manifest is there.
		w.lacks(it)
		w.update(func(p *Plan) { p.Attached++ })
	}
	w.manifest(ctx, ref)
	return nil
}

// cosignTag walks the manifest at ref, which the source has under tag.
func (w *walk) cosignTag(ctx context.Context, ref imageref.Ref, tag string) error {
	it, err := w.read(ctx, ref)
	if err != nil {
		return err
	}
	to := w.plan.to.WithTag(tag)
	switch there, err := oci.ReadManifest(ctx, w.dest, tag); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return refusal.Destination(to, err)
	case there.Digest == it.Digest:
		return nil
	case there.IsIndex() || it.manifest.IsIndex():
		return refusal.New("%s holds something else than the source's tag of that name, and the two cannot be merged", to)
	case len(oci.MissingLayers(there, it.manifest.Layers)) == 0:
		return nil
	}
	w.manifest(ctx, ref)
	w.update(func(p *Plan) { p.tags = append(p.tags, cosignTag{tag, it.manifest}); p.Attached++ })
	return nil
}

// write gives the tag the source's manifest or, if it exists by now, adds the
// source's signatures to those that it has.
func (tag cosignTag) write(ctx context.Context, dest oci.Writer) error {
	var there digest.Digest
	err := oci.Retry(ctx, func() (err error) {
		if there, err = oci.Lookup(ctx, dest, tag.name); there != "" || err != nil {
			return err
		}
		return dest.PutManifest(ctx, tag.name, tag.source)
	})
	if err != nil || there == "" || there == tag.source.Digest {
		return err
	}
	return oci.AppendLayers(ctx, dest, tag.name, tag.source.Layers)
}
