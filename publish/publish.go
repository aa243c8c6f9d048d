// Package publish repairs tags in registries. [Publisher.Assemble],
// [Publisher.Remove], [Publisher.Retag], [Publisher.Promote] and [Publisher.Fix]
// only read, and return a [Plan]; [Publisher.Apply] carries one out.
//
// Nothing is ever deleted. A tag is written last, so that a failure leaves it
// either as it was or as planned, and what it held keeps a backup tag.
package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/signature"
	"github.com/archcheck/archcheck/publish/internal/copy"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

var (
	// ErrRefused matches a refusal, by a safety rule or by the registry.
	ErrRefused = refusal.Err
	// ErrInvalid matches an argument that is not a usable reference.
	ErrInvalid = errors.New("invalid reference")
)

// Options change how tags are written. The zero value is the safest.
type Options struct {
	// Force allows replacing a platform's working image, moving a tag with
	// Retag, and moving a signed tag to an unsigned index.
	Force bool
	// Deep makes Assemble refuse a source that fails the deep checks.
	Deep bool
	// SignKey is the path of a cosign private key, and Password opens it. With
	// a key, an image is signed before a tag moves to it.
	SignKey  string
	Password []byte
	// Flags are added to the archcheck commands that a plan suggests.
	Flags []string
	// Progress, if set, is told how many bytes of a tag's blobs have been
	// copied. Calls do not overlap.
	Progress func(tag string, done, total int64)
}

// Publisher plans and makes writes.
type Publisher struct {
	client *inspect.Client
	// registry uses no cache.
	registry  *registry.Client
	copier    *copy.Copier
	signer    *signature.Signer
	options   Options
	reporting sync.Mutex // held while options.Progress runs
}

// New returns a publisher that reaches registries as client does. It fails if
// the client has rewrites, or the signing key cannot be read.
func New(client *inspect.Client, options Options) (*Publisher, error) {
	if registry.Of(client).HasRewrites() {
		return nil, errors.New("the client has rewrites, and a write goes only where its name says")
	}
	p := &Publisher{client: client, registry: registry.Of(client).Fresh(), options: options}
	p.copier = &copy.Copier{Source: p.source}
	if options.SignKey == "" {
		return p, nil
	}
	var err error
	if p.signer, err = signature.LoadSigner(options.SignKey, options.Password); err != nil {
		return nil, err
	}
	return p, nil
}

func lostPart(ref imageref.Ref, e oci.Entry) error {
	part := "a blob of " + name(e)
	if e.Lost() {
		part = name(e)
	}
	if ref.OnDisk() {
		return refusal.New("%s is not whole: %s is missing or damaged. Write it again first", ref, part)
	}
	return refusal.New("%s is not whole: %s is gone from the registry. Push it again first", ref, part)
}

// name names an entry in a sentence.
func name(e oci.Entry) string {
	switch {
	case edit.IsData(e):
		return "the attestation " + e.Digest.String()
	case edit.Slot(e) == "":
		return "the entry " + e.Digest.String()
	}
	return fmt.Sprintf("the %s image %s", edit.Slot(e), e.Digest)
}

var errIncomplete = fmt.Errorf("%w: a source and a destination are both needed", ErrInvalid)

func parseArguments(sources, tags []string) (refs, dests []imageref.Ref, err error) {
	if len(tags) == 0 {
		return nil, nil, errIncomplete
	}
	for _, text := range sources {
		ref, err := disk.ParseArgument(text)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: the source %q: %w", ErrInvalid, text, err)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, text := range tags {
		dest, err := imageref.Parse(text)
		switch {
		case disk.Named(text):
			return nil, nil, fmt.Errorf("%w: the destination %q is on disk, and only a registry is written to", ErrInvalid, text)
		case err == nil && dest.Digest != "":
			return nil, nil, fmt.Errorf("%w: the destination %q has a digest, and only a tag can be written", ErrInvalid, text)
		case !imageref.HasVersion(text):
			// Else "--tag 1.2" would write to docker.io/library/1.2:latest.
			example := imageref.Ref{Registry: "ghcr.io", Path: "acme/app"}
			if len(refs) > 0 && !refs[0].OnDisk() {
				example = refs[0]
			}
			if strings.Contains(text, "/") || text == "" {
				example = example.WithTag("TAG")
			} else {
				example = example.WithTag(text)
			}
			return nil, nil, fmt.Errorf("%w: the destination %q needs a repository and a tag, as in %s", ErrInvalid, text, example)
		case err != nil:
			return nil, nil, fmt.Errorf("%w: the destination %q: %w", ErrInvalid, text, err)
		case !slices.Contains(dests, dest):
			dests = append(dests, dest)
		}
	}
	return refs, dests, nil
}

func (p *Publisher) plan(ctx context.Context, dests []imageref.Ref, r recipe) (*Plan, error) {
	changes, err := each(ctx, dests, func(ctx context.Context, dest imageref.Ref) (Change, error) { return p.change(ctx, dest, r, asReader) })
	if err != nil {
		return nil, err
	}
	return &Plan{SchemaVersion: report.SchemaVersion, Changes: changes}, nil
}
