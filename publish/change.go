package publish

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/publish/internal/copy"
	"github.com/archcheck/archcheck/report"
)

// A recipe says what a tag should hold, given what it holds: old, which is nil
// for an absent tag. It runs again whenever someone else moves the tag.
type recipe func(ctx context.Context, dest imageref.Ref, old *oci.Image) (draft, error)

type draft struct {
	image *oci.Image
	// held names a repository that has the image as it is. It is zero for an
	// index that is made here.
	held imageref.Ref
	// also lists the sources' manifests, whose referrers and signatures go
	// along even if the tag has the manifests already.
	also []imageref.Ref
	// forced gives the reasons why the change needs Force.
	forced []string
	notes  []string
	// follows says that it is the repair of another tag on the same digest.
	follows bool
}

// work is what Apply needs to carry a change out.
type work struct {
	draft
	history
	dest    imageref.Ref
	recipe  recipe
	old     *oci.Image
	copy    *copy.Plan
	backups []backup
	// repair is set for the change that Fix plans for an image of its report.
	repair *repair
	// hidden says that the repository could not be read, and was taken to be empty.
	hidden bool
	// unordered says that the tag need not wait for those before it in the plan.
	unordered bool
	// staged says that the content is in place.
	staged bool
	// landed says that a write which seemed to fail has moved the tag.
	landed bool
}

// was returns the digest that the plan found at the tag, or "".
func (w *work) was() digest.Digest {
	if w.old == nil {
		return ""
	}
	return w.old.Root.Digest
}

// next returns the planned image by its digest in the destination's repository.
func (w *work) next() imageref.Ref { return w.dest.WithDigest(w.image.Root.Digest.String()) }

// change plans one tag. It writes nothing.
func (p *Publisher) change(ctx context.Context, dest imageref.Ref, r recipe, as access) (Change, error) {
	opened := p.destination(dest, as)
	repo := opened.Repository
	old, err := loadDestination(ctx, opened, dest)
	w := &work{dest: dest, recipe: r, old: old, hidden: as == asReader && p.mayBeHidden(ctx, dest, err)}
	if w.hidden {
		repo = empty{repo}
	} else if err != nil {
		return Change{}, err
	}
	if w.draft, err = r(ctx, dest, old); err != nil {
		return Change{}, err
	}
	if w.copy, err = p.copier.Missing(ctx, dest, repo, w.parts()); err != nil {
		return Change{}, err
	}
	c := Change{
		Tag: dest.String(), Status: Planned, Before: view(old, dest), After: view(w.image, dest),
		Copy:    Copy{Manifests: w.copy.Manifests, Blobs: w.copy.Blobs, Bytes: w.copy.Bytes, Attached: w.copy.Attached},
		Backups: []string{}, Notes: append(append([]string{}, w.notes...), w.copy.Notes...), work: w,
	}
	if w.hidden {
		c.Notes = append(c.Notes, fmt.Sprintf("%s will not let you read %s, which is taken to be new. Only a write asks for the right to push, and so finds out", dest.Registry, dest.Repository()))
	}
	if p.signer != nil {
		signed, err := p.signer.Signed(ctx, repo, w.image.Root.Digest)
		if err != nil {
			return Change{}, fmt.Errorf("cannot read the signatures of %s: %w", w.next(), err)
		}
		c.Sign = !signed
	}
	switch {
	case old == nil:
		c.Action = Create
	case w.was() != w.image.Root.Digest:
		c.Action = Move
		p.planBackups(&c)
		c.Notes = append(c.Notes, p.leftBehind(ctx, dest, w.was(), "the old digest")...)
		err = p.guardSignature(ctx, &c)
	case c.Sign || !w.copy.Empty():
		c.Action = Complete
	default:
		c.Action = None
	}
	if len(w.forced) > 0 && !p.options.Force {
		c.Status, c.Reason = Refused, strings.Join(w.forced, "\n")
		c.Backups, c.Undo = []string{}, ""
	}
	return c, err
}

// mayBeHidden reports whether err may only mean that the repository of dest is yet
// to be made. Some registries tell that only to those who ask to push.
func (p *Publisher) mayBeHidden(ctx context.Context, dest imageref.Ref, err error) bool {
	if !errors.Is(err, fs.ErrPermission) || registry.LoginRefused(err) {
		return false
	}
	return p.client.Image(ctx, dest.String(), func(report.Platform) bool { return false }).Credentials != ""
}

// parts returns the manifests that the destination must hold for the image.
func (w *work) parts() []imageref.Ref {
	if w.held != (imageref.Ref{}) {
		return []imageref.Ref{w.held.WithDigest(w.image.Root.Digest.String())}
	}
	var refs []imageref.Ref
	for _, e := range w.image.Entries {
		if e.Whole() {
			refs = append(refs, e.From.WithDigest(e.Digest.String()))
		}
	}
	return append(refs, w.also...)
}

func (p *Publisher) command(words ...string) string {
	return remedy.Line(slices.Concat([]string{"archcheck"}, words, p.options.Flags)...)
}

// each maps items concurrently, and returns the first error.
func each[In, Out any](ctx context.Context, items []In, f func(context.Context, In) (Out, error)) ([]Out, error) {
	out := make([]Out, len(items))
	group, ctx := errgroup.WithContext(ctx)
	for i, item := range items {
		group.Go(func() (err error) {
			out[i], err = f(ctx, item)
			return err
		})
	}
	return out, group.Wait()
}
