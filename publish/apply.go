package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/publish/internal/refusal"
)

// repositoriesAtOnce bounds the repositories that are written to at the same time.
const repositoriesAtOnce = 4

// These say that a plan no longer fits the registry.
var (
	errMoved = oci.Mark(errors.New("someone else moved the tag"), oci.ErrReadAgain)
	errFound = oci.Mark(errors.New("a part that seemed lost is there"), oci.ErrReadAgain)
)

// Apply carries out a plan that p made, and records the outcome in its changes.
// If someone else moves a tag meanwhile, or its write meets a fault, that change
// is planned again from a new read.
//
// The changes of a Fix plan are made one by one, whatever becomes of the others.
// Of any other plan, no tag is written until every change has been allowed and
// its content is in place. The error matches [ErrRefused] if a change was
// refused; any other may pass, and a new plan then finishes the job.
func (p *Publisher) Apply(ctx context.Context, plan *Plan) error {
	var pending []*Change
	for i := range plan.Changes {
		c := &plan.Changes[i]
		if c.work == nil {
			return errors.New("the plan was not made by a Publisher")
		}
		if c.Status == Planned {
			pending = append(pending, c)
		}
	}
	err := plan.Err()
	if plan.separate {
		// Only while the tag that they follow is broken can another run find its aliases.
		following := slices.DeleteFunc(slices.Clone(pending), func(c *Change) bool { return !c.work.follows })
		for _, c := range append(following, slices.DeleteFunc(pending, func(c *Change) bool { return c.work.follows })...) {
			err = errors.Join(err, c.record(p.commit(ctx, c)))
			if ctx.Err() != nil {
				break
			}
		}
		return errors.Join(err, plan.incomplete)
	}
	if err == nil {
		err = byRepository(ctx, pending, p.reveal)
	}
	if err == nil {
		err = byRepository(ctx, pending, p.stage)
	}
	together := slices.DeleteFunc(slices.Clone(pending), func(c *Change) bool { return !c.work.unordered })
	if err == nil {
		err = byRepository(ctx, together, p.commit)
	}
	if err != nil {
		return err
	}
	return inOrder(ctx, slices.DeleteFunc(pending, func(c *Change) bool { return c.Status == Done }), p.commit)
}

type step func(context.Context, *Change) error

// inOrder takes changes through a step, and stops at the first that fails.
func inOrder(ctx context.Context, changes []*Change, do step) error {
	for _, c := range changes {
		if err := c.record(do(ctx, c)); err != nil {
			return err
		}
	}
	return nil
}

// byRepository is [inOrder] for several repositories at once. After a failure it
// starts on no further one.
func byRepository(ctx context.Context, changes []*Change, do step) error {
	var names []string
	groups := map[string][]*Change{}
	for _, c := range changes {
		name := c.work.dest.Repository()
		if groups[name] == nil {
			names = append(names, name)
		}
		groups[name] = append(groups[name], c)
	}
	group, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(repositoriesAtOnce)
	for _, name := range names {
		group.Go(func() error {
			if failed.Err() != nil {
				return nil //nolint:nilerr // the group returns the failure
			}
			return inOrder(ctx, groups[name], do)
		})
	}
	return group.Wait()
}

// record makes a change that ended in err say no more than was done.
func (c *Change) record(err error) error {
	if err == nil {
		return nil
	}
	c.Status, c.Reason, c.Backups = Failed, err.Error(), append([]string{}, c.work.kept...)
	if errors.Is(err, ErrRefused) {
		c.Status = Refused
	}
	if !c.work.written {
		c.Undo = ""
	}
	return err
}

// reveal plans again a change whose repository could not be read without the right to push.
func (p *Publisher) reveal(ctx context.Context, c *Change) error {
	if !c.work.hidden {
		return nil
	}
	return p.planAgain(ctx, c)
}

// stage puts all that the tag will need in place, signed, and touches no tag
// but cosign's and those that list referrers.
func (p *Publisher) stage(ctx context.Context, c *Change) error {
	w := c.work
	if w.staged || c.Action == None {
		return nil
	}
	repo := p.registry.Fresh().Writer(w.dest)
	if err := p.copier.Run(ctx, w.copy, repo, p.progress(c.Tag, w.copy.Bytes)); err != nil {
		return err
	}
	if c.Sign {
		// A signature can only be attached to what the repository holds.
		there, err := oci.Lookup(ctx, repo, w.next().Digest)
		if there == "" && err == nil {
			err = repo.PutManifest(ctx, w.next().Digest, w.image.Root)
		}
		if err != nil {
			return refusal.Write(w.next(), err)
		}
		if err := p.signer.Sign(ctx, repo, w.next()); err != nil {
			return fmt.Errorf("signing failed, so %s has not moved: %w", c.Tag, refusal.Write(w.next(), err))
		}
	}
	w.staged = true
	return nil
}

// progress returns the counter of the bytes copied for one tag.
func (p *Publisher) progress(tag string, total int64) func(int64) {
	var done int64
	return func(n int64) {
		if p.options.Progress != nil {
			p.reporting.Lock()
			defer p.reporting.Unlock()
			done += n
			p.options.Progress(tag, done, total)
		}
	}
}

// commit stages a change and moves its tag. Every attempt but the first starts
// from a new read and a new plan.
func (p *Publisher) commit(ctx context.Context, c *Change) error {
	again, rival := c.work.hidden, false
	err := oci.Retry(ctx, func() (err error) {
		if again {
			err = p.planAgain(ctx, c)
		}
		if err == nil {
			err = p.stage(ctx, c)
		}
		if err == nil {
			err = p.move(ctx, c)
		}
		again, rival = true, rival || errors.Is(err, errMoved)
		return err
	})
	if rival && !c.work.landed {
		c.Notes = append(c.Notes, "someone else moved the tag meanwhile, so it was planned again")
	}
	switch {
	case err == nil:
		// Those of an earlier plan stay, and so they are reported.
		c.Status, c.Backups = Done, append([]string{}, c.work.kept...)
	case errors.Is(err, errMoved) && ctx.Err() == nil:
		return refusal.New("someone else keeps moving %s: run this again when they have finished", c.Tag)
	case c.work.written && !errors.Is(err, ErrRefused):
		return fmt.Errorf("%w\nThe tag is either as it was or as planned, and whole. Run the command again to finish", err)
	}
	return err
}

func (p *Publisher) planAgain(ctx context.Context, c *Change) error {
	w := c.work
	fresh, err := p.change(ctx, w.dest, w.recipe, asWriter)
	switch {
	case err != nil:
		return err
	case w.written && fresh.work.was() == w.image.Root.Digest:
		w.landed = true // the change stays as it was planned, with its undo
		return nil
	}
	fresh.work.history, fresh.work.unordered = w.history, w.unordered
	*c = fresh
	if c.Status == Refused {
		return refusal.New("%s", c.Reason)
	}
	return nil
}
