package publish

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/store"
)

// maxPlans bounds how often one tag is planned again because someone moved it.
const maxPlans = 10

// errMoved says that the tag is not where the plan expects it.
var errMoved = errors.New("the tag moved")

// Apply carries out a plan that p made, and records the outcome in its changes.
// If someone else moves a tag meanwhile, that change is planned again.
//
// Of an Assemble or Retag plan, no tag is written until every change has been
// allowed and its content is in place. The changes of a Fix plan are made one by
// one, whatever becomes of the others. The error matches [ErrRefused] if a
// change was refused; any other may pass, and a new plan then finishes the job.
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
	errs := []error{plan.Err()}
	if plan.separate {
		for _, c := range pending {
			if errs = append(errs, c.record(p.commit(ctx, c))); ctx.Err() != nil {
				break
			}
		}
		return errors.Join(errs...)
	}
	if errs[0] != nil {
		return errs[0]
	}
	for _, step := range []func(context.Context, *Change) error{p.stage, p.commit} {
		for _, c := range pending {
			if err := c.record(step(ctx, c)); err != nil {
				return err
			}
		}
	}
	return nil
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

// stage puts all that the tag will need in place, signed, and touches no tag
// but cosign's and those that list referrers.
func (p *Publisher) stage(ctx context.Context, c *Change) error {
	w := c.work
	if w.staged || c.Action == None {
		return nil
	}
	var mu sync.Mutex
	var done int64
	err := p.store.Ship(ctx, w.cargo, func(n int64) {
		if p.options.Progress != nil {
			mu.Lock()
			defer mu.Unlock()
			done += n
			p.options.Progress(c.Tag, done, w.cargo.Bytes)
		}
	})
	if err != nil {
		return err
	}
	if c.Sign {
		// A signature can only be attached to what the repository holds.
		if err := p.store.Ensure(ctx, w.next(), w.image); err != nil {
			return err
		}
		if err := p.signer.Sign(ctx, registry.Of(p.client).Writer(w.dest), w.next()); err != nil {
			return fmt.Errorf("signing failed, so %s has not moved: %w", c.Tag, store.WriteError(w.next(), err))
		}
	}
	w.staged = true
	return nil
}

// commit stages a change and moves its tag, until no one else interferes.
func (p *Publisher) commit(ctx context.Context, c *Change) error {
	for plans := 1; ; plans++ {
		err := p.stage(ctx, c)
		if err == nil && c.Action != None {
			err = p.move(ctx, c)
		}
		switch {
		case err == nil:
			// Those of an earlier plan stay, and so they are reported.
			c.Status, c.Backups = Done, append([]string{}, c.work.kept...)
			return nil
		case !errors.Is(err, errMoved):
			return err
		case plans == maxPlans:
			return store.Refuse("someone else moved %s %d times while it was being written: run this again when they have finished", c.Tag, plans)
		}
		// Writers that collided should not meet again.
		if err := pause(ctx, rand.N(time.Duration(plans)*50*time.Millisecond)); err != nil {
			return err
		}
		if err := p.planAgain(ctx, c); err != nil {
			return err
		}
	}
}

func (p *Publisher) planAgain(ctx context.Context, c *Change) error {
	fresh, err := p.change(ctx, c.work.dest, c.work.recipe)
	if err != nil {
		return err
	}
	fresh.Notes = append(fresh.Notes, "someone else moved the tag meanwhile, so it was planned again")
	fresh.work.kept = c.work.kept
	if *c = fresh; c.Status == Refused {
		return store.Refuse("%s", c.Reason)
	}
	return nil
}

// move backs the tag up and writes it. Registries have no compare-and-swap, so
// the tag is read just before the write, and again after it.
func (p *Publisher) move(ctx context.Context, c *Change) error {
	w := c.work
	expect := func(want string) error {
		now, err := p.store.ResolveAsWriter(ctx, w.dest)
		if err == nil && now.String() != want {
			return errMoved
		}
		return err
	}
	if c.Action == Complete {
		return expect(c.After.Digest)
	}
	if err := p.backUp(ctx, c); err != nil {
		return err
	}
	start := time.Now()
	if err := expect(w.was().String()); err != nil {
		return err
	}
	err := p.store.Tag(ctx, w.dest, w.image)
	if w.written = !errors.Is(err, ErrRefused); !w.written {
		return err
	} else if err != nil {
		return fmt.Errorf("%w\nThe tag is either as it was or as planned, and whole. Run the command again to finish", err)
	}
	// A rival that read the tag just before this write is about to overwrite it.
	// Outwaiting its read and write lets the read below see that.
	err = pause(ctx, min(50*time.Millisecond+2*time.Since(start), 2*time.Second))
	if err == nil {
		err = expect(c.After.Digest)
	}
	if err != nil && !errors.Is(err, errMoved) {
		// Not wrapped: whatever the cause, the write was not refused.
		return fmt.Errorf("%s was written, but could not be read back: %s\nRun the command again to make sure", c.Tag, err.Error())
	}
	return err
}

func (p *Publisher) backUp(ctx context.Context, c *Change) error {
	w := c.work
	for _, b := range w.backups {
		// An immutable tag refuses even the content that it has.
		now, err := p.store.Resolve(ctx, b.tag)
		switch {
		case err != nil:
		case now == "":
			err = p.store.Alias(ctx, b.tag, b.digest)
		case now != b.digest:
			err = store.Refuse("%s points to something else, %s", b.tag, now)
		}
		switch {
		case err == nil:
			if !slices.Contains(w.kept, b.tag.String()) {
				w.kept = append(w.kept, b.tag.String())
			}
		case store.Incomplete(err) && b.digest == w.was() && !w.old.Whole():
			// Some registries look further down than an index's own entries.
			c.Notes = append(c.Notes, noBackup(b.digest))
		default:
			return fmt.Errorf("%w\nThe backup comes first, so %s has not moved", err, c.Tag)
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
