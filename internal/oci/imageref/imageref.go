// Package imageref parses image references as container runtimes do.
package imageref

import (
	_ "crypto/sha256" // digests parse only when their hash is linked in
	_ "crypto/sha512"
	"errors"
	"strings"

	"github.com/distribution/reference"
)

// Ref is a parsed reference. In a registry, at least one of Tag and Digest is set.
type Ref struct {
	Registry string // docker.io
	Path     string // library/nginx
	Tag      string
	Digest   string
}

// Parse fills in what Docker would: the registry, library/ and :latest. It
// refuses the name of an image on disk, so that oci:build is never asked of Docker Hub.
func Parse(text string) (Ref, error) {
	if NamesDisk(text) {
		return Ref{}, errors.New("it names an image on disk, and not one in a registry")
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return Ref{}, err
	}
	named = reference.TagNameOnly(named)
	ref := Ref{Registry: reference.Domain(named), Path: reference.Path(named)}
	if tagged, ok := named.(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
	}
	if pinned, ok := named.(reference.Digested); ok {
		ref.Digest = pinned.Digest().String()
	}
	return ref, nil
}

// Repository returns the full name without tag or digest.
func (r Ref) Repository() string {
	if r.OnDisk() {
		return r.Registry + r.Path
	}
	return r.Registry + "/" + r.Path
}

// String returns the full name.
func (r Ref) String() string {
	name := r.Repository()
	if r.Tag != "" {
		name += ":" + r.Tag
	}
	if r.Digest != "" {
		name += "@" + r.Digest
	}
	return name
}

// Version returns the part that a registry is asked for: the digest, which
// runtimes prefer, or else the tag.
func (r Ref) Version() string {
	if r.Digest != "" {
		return r.Digest
	}
	return r.Tag
}

// WithTag returns the reference to tag in the same repository.
func (r Ref) WithTag(tag string) Ref { return Ref{Registry: r.Registry, Path: r.Path, Tag: tag} }

// WithDigest returns the reference to digest in the same repository.
func (r Ref) WithDigest(digest string) Ref {
	return Ref{Registry: r.Registry, Path: r.Path, Digest: digest}
}

// HasRegistry reports whether text, as written, starts with a registry host.
func HasRegistry(text string) bool {
	first, _, ok := strings.Cut(text, "/")
	return ok && (first == "localhost" || strings.ContainsAny(first, ".:"))
}

// HasVersion reports whether text, as written, has a tag or a digest.
func HasVersion(text string) bool {
	return strings.ContainsAny(text[strings.LastIndex(text, "/")+1:], ":@")
}

// CutPrefix removes prefix from a full name if it ends there at a path, tag or
// digest boundary: ghcr.io/acme matches ghcr.io/acme/app, not ghcr.io/acme-old.
func CutPrefix(name, prefix string) (rest string, ok bool) {
	prefix = strings.TrimSuffix(prefix, "/")
	rest, ok = strings.CutPrefix(name, prefix)
	if !ok || rest == "" || rest[0] == '/' {
		return rest, ok
	}
	// After a bare host a colon starts a port, which makes it another registry.
	startsVersion := rest[0] == ':' || rest[0] == '@'
	return rest, startsVersion && strings.Contains(prefix, "/")
}

// NamedLikeOLM reports whether the name suggests an OLM bundle or catalog. Only
// its labels can tell; this says whether they are worth a request.
func (r Ref) NamedLikeOLM() bool {
	name := r.Path + ":" + r.Tag
	return strings.Contains(name, "bundle") || strings.Contains(name, "catalog") || strings.Contains(name, "index")
}

// ShortDigest abbreviates a digest for a sentence or a table.
func ShortDigest(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }
