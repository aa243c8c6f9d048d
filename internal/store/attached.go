package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// cosignTag is a tag such as sha256-….sig, and what it holds at the source.
type cosignTag struct {
	name   string
	source manifest
}

func compareTags(a, b cosignTag) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.source.Digest, b.source.Digest))
}

// attachments surveys the referrers and cosign tags of the manifest at ref.
func (v *survey) attachments(ctx context.Context, ref imageref.Ref, subject ocispec.Descriptor) {
	v.group.Go(func() error { return v.referrers(ctx, ref, subject) })
	for _, suffix := range []string{".sig", ".att", ".sbom"} {
		name := strings.Replace(ref.Digest, ":", "-", 1) + suffix
		v.group.Go(func() error { return v.cosignTag(ctx, ref.WithTag(name)) })
	}
}

func (v *survey) referrers(ctx context.Context, ref imageref.Ref, subject ocispec.Descriptor) error {
	found, err := v.listReferrers(ctx, ref, subject)
	if err != nil {
		return err
	}
	// A registry that gained the referrers API later still has the tags that
	// clients kept in its place.
	if hasAPI := v.repository(ref).SetReferrersCapability(true) == nil; hasAPI {
		byTag := v.open(ref)
		_ = byTag.SetReferrersCapability(false) // cannot fail on a new client
		older, err := registry.Referrers(ctx, byTag, subject, "")
		if err != nil {
			return readError(ref, err)
		}
		found = append(found, older...)
	}
	if len(found) == 0 {
		return nil
	}
	listed, err := v.listReferrers(ctx, v.cargo.to, subject)
	if err != nil {
		return err
	}
	for _, referrer := range found {
		source := at(ref, referrer.Digest)
		v.once("referrer "+source.String(), func() error {
			p, doc, err := v.parcel(ctx, source)
			if Absent(err) {
				v.note("the referrer %s is listed but gone, so it is not copied", source)
				return nil
			} else if err != nil {
				return err
			}
			// Writing it again is what lists it, even if the manifest is there.
			if doc.Subject == nil {
				v.note("%s is listed as a referrer but names no subject, so its copy is not listed as one", source)
			} else if !slices.ContainsFunc(listed, func(d ocispec.Descriptor) bool { return d.Digest == p.Digest }) {
				v.lacks(p)
				v.update(func(c *Cargo) { c.Attached++ })
			}
			v.manifest(ctx, source)
			return nil
		})
	}
	return nil
}

func (s *Store) listReferrers(ctx context.Context, ref imageref.Ref, subject ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	list, err := registry.Referrers(ctx, s.repository(ref), subject, "")
	if status, _ := answer(err); status == http.StatusNotFound {
		return nil, nil // the repository is yet to be made
	}
	return list, readError(at(ref, subject.Digest), err)
}

func (v *survey) cosignTag(ctx context.Context, ref imageref.Ref) error {
	d, err := v.Resolve(ctx, ref)
	if d == "" || err != nil {
		return err
	}
	source, err := v.Store.manifest(ctx, at(ref, d))
	if err != nil {
		return err
	}
	tag := cosignTag{ref.Tag, source}
	_, missing, err := v.missingLayers(ctx, v.cargo.to, tag)
	if err != nil || !missing {
		return err
	}
	v.manifest(ctx, at(ref, d))
	v.update(func(c *Cargo) { c.tags = append(c.tags, tag); c.Attached++ })
	return nil
}

// layered is a cosign manifest: each layer is one signature or attestation.
type layered struct {
	fields map[string]json.RawMessage
	config ocispec.Descriptor
	layers []ocispec.Descriptor
}

// missingLayers reports whether the tag in the repository of to lacks any of the
// source's layers. If the tag exists, union has the layers of both.
func (s *Store) missingLayers(ctx context.Context, to imageref.Ref, tag cosignTag) (union *layered, missing bool, err error) {
	there, err := s.fetch(ctx, to.WithTag(tag.name))
	if Absent(err) {
		return nil, true, nil
	} else if err != nil || there.Digest == tag.source.Digest {
		return nil, false, err
	}
	ours, err1 := tag.source.parse(to)
	theirs, err2 := there.parse(to)
	union = &layered{config: theirs.Config, layers: theirs.Layers}
	if err := cmp.Or(err1, err2, json.Unmarshal(there.raw, &union.fields)); err != nil {
		return nil, false, err
	}
	if len(ours.Manifests)+len(theirs.Manifests) > 0 {
		return nil, false, Refuse("%s holds something else than the source's tag of that name, and the two cannot be merged", to.WithTag(tag.name))
	}
	for _, layer := range ours.Layers {
		// Signatures of one image share their payload, and differ in its annotations.
		if !slices.ContainsFunc(union.layers, func(l ocispec.Descriptor) bool {
			return l.Digest == layer.Digest && maps.Equal(l.Annotations, layer.Annotations)
		}) {
			union.layers = append(union.layers, layer)
		}
	}
	return union, len(union.layers) > len(theirs.Layers), nil
}

// shipTag writes a cosign tag, keeping the signatures that it has by now.
func (s *Store) shipTag(ctx context.Context, to imageref.Ref, tag cosignTag) error {
	union, missing, err := s.missingLayers(ctx, to, tag)
	if err != nil || !missing {
		return err
	}
	m := tag.source
	if union != nil {
		if m, err = s.join(ctx, to, union, m.MediaType); err != nil {
			return err
		}
	}
	return s.put(ctx, to.WithTag(tag.name), m)
}

// join makes the manifest for a union of layers, and uploads a config to match.
func (s *Store) join(ctx context.Context, to imageref.Ref, union *layered, mediaType string) (manifest, error) {
	config := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{}}}
	for _, layer := range union.layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	blob, err := json.Marshal(config)
	if err != nil {
		return manifest{}, err
	}
	desc := content.NewDescriptorFromBytes(union.config.MediaType, blob)
	if err := s.repository(to).Blobs().Push(ctx, desc, bytes.NewReader(blob)); err != nil && !errors.Is(err, errdef.ErrAlreadyExists) {
		return manifest{}, WriteError(at(to, desc.Digest), err)
	}
	_ = json.Unmarshal(union.fields["mediaType"], &mediaType) // the field is optional
	union.fields["config"], _ = json.Marshal(desc)
	union.fields["layers"], _ = json.Marshal(union.layers)
	raw, err := json.Marshal(union.fields)
	return manifest{content.NewDescriptorFromBytes(mediaType, raw), raw}, err
}
