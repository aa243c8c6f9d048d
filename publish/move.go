package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/publish/internal/refusal"
)

// maxLag is how long a registry may go on serving a tag's old digest after a write.
const maxLag = 30 * time.Second

// history is what the attempts at one change have done so far.
type history struct {
	// written says that the tag may have moved, and kept lists the backups made.
	written bool
	kept    []string
	// replaced lists the digests that were written over, with "" for an absent tag.
	replaced []digest.Digest
	// writtenAt is when the first write ended, and window is how long a rival may
	// take from its read to its write.
	writtenAt time.Time
	window    time.Duration
}

// move backs the tag up and writes it. Registries have no compare-and-swap, so
// the tag is read just before the write, and again after it.
func (p *Publisher) move(ctx context.Context, c *Change) error {
	w := c.work
	repo := p.registry.Fresh().Writer(w.dest)
	switch {
	case w.landed:
		return w.settle(ctx, repo, w.image.Root.Digest)
	case w.dest.Tag == "", c.Action == None && !w.written:
		return nil
	case c.Action == None, c.Action == Complete:
		return w.settle(ctx, repo, w.was())
	case slices.Contains(w.replaced, w.was()):
		// The plan rests on a read that lags behind an earlier write.
		return cmp.Or(w.outwaitLag(ctx, repo), errMoved)
	}
	if err := p.prepare(ctx, c, repo); err != nil {
		return err
	}
	start := time.Now()
	if err := w.expectUnmoved(ctx, repo); err != nil {
		return err
	}
	err := refusal.Write(w.dest, repo.PutManifest(ctx, w.dest.Tag, w.image.Root))
	if errors.Is(err, ErrRefused) {
		return err
	}
	if !w.written {
		w.written, w.writtenAt = true, time.Now()
	}
	w.window = min(50*time.Millisecond+2*time.Since(start), 2*time.Second)
	if err != nil {
		return err
	}
	w.replaced = append(w.replaced, w.was())
	if err = w.outwaitLag(ctx, repo); err == nil {
		err = w.settle(ctx, repo, w.image.Root.Digest)
	}
	if err != nil && !errors.Is(err, errMoved) {
		// Not wrapped: whatever the cause, the write was not refused.
		return fmt.Errorf("%s was written, but could not be read back: %s", c.Tag, err.Error())
	}
	return err
}

// prepare confirms what the plan found to be missing, and makes the backups.
func (p *Publisher) prepare(ctx context.Context, c *Change, repo oci.Writer) error {
	w := c.work
	if w.old == nil {
		return p.confirmAbsent(ctx, w.dest)
	}
	if err := p.backUp(ctx, c, repo); err != nil {
		return err
	}
	leaving := slices.DeleteFunc(slices.Clone(w.old.Entries), func(e oci.Entry) bool { return e.Whole() || w.image.Lists(e.Digest) })
	return p.confirmLost(ctx, w.dest, leaving)
}

// expect fails with errMoved unless the tag has the digest want.
func (w *work) expect(ctx context.Context, repo oci.Repository, want digest.Digest) error {
	now, err := oci.Lookup(ctx, repo, w.dest.Tag)
	if err == nil && now != want {
		return errMoved
	}
	return refusal.Destination(w.dest, err)
}

// expectUnmoved is the last read before a write. A passing 404 would hide a tag
// that someone has just created, so an absent one is read several times at once.
func (w *work) expectUnmoved(ctx context.Context, repo oci.Repository) error {
	if w.old != nil {
		return w.expect(ctx, repo, w.was())
	}
	const reads, rounds, together = 3, 4, 50 * time.Millisecond
	for range rounds {
		ends, err := each(ctx, make([]struct{}, reads), func(ctx context.Context, _ struct{}) (time.Time, error) {
			_, _, err := repo.Manifest(ctx, w.dest.Tag)
			return time.Now(), stillAbsent(w.dest, err)
		})
		// If one was retried after a wait, the others are stale.
		if err != nil || slices.MaxFunc(ends, time.Time.Compare).Sub(slices.MinFunc(ends, time.Time.Compare)) < together {
			return err
		}
	}
	return nil
}

// settle outwaits the rivals that read the tag before it showed the digest want, and
// are about to overwrite it. Their writes may take as long to show as ours did.
func (w *work) settle(ctx context.Context, repo oci.Repository, want digest.Digest) error {
	if w.written {
		if err := oci.Sleep(ctx, w.window+min(time.Since(w.writtenAt), maxLag)); err != nil {
			return err
		}
	}
	return w.expect(ctx, repo, want)
}

// outwaitLag reads the tag for as long as it shows what was written over, which
// is no rival's doing. It fails with errMoved if what then shows is not the plan's.
func (w *work) outwaitLag(ctx context.Context, repo oci.Repository) error {
	start := time.Now()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		now, err := oci.Lookup(ctx, repo, w.dest.Tag)
		switch {
		case err != nil || now == w.image.Root.Digest:
			return refusal.Destination(w.dest, err)
		case now != "" && !slices.Contains(w.replaced, now):
			return errMoved
		case time.Since(start) > maxLag:
			return fmt.Errorf("after %s the registry still shows %s as it was", maxLag, w.dest)
		}
		if err := oci.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// backup is a tag that keeps a manifest from garbage collection.
type backup struct {
	tag      imageref.Ref
	manifest *oci.Manifest
}

func (p *Publisher) backUp(ctx context.Context, c *Change, repo oci.Writer) error {
	w := c.work
	for _, b := range w.backups {
		err := b.write(ctx, repo)
		broken := b.manifest == w.old.Root && !w.old.Whole()
		switch {
		case err == nil:
			if !slices.Contains(w.kept, b.tag.String()) {
				w.kept = append(w.kept, b.tag.String())
			}
			c.Notes = slices.DeleteFunc(c.Notes, func(note string) bool { return note == noBackup(b.manifest.Digest) })
		case broken && refusal.Incomplete(err):
			if note := noBackup(w.was()); !slices.Contains(c.Notes, note) {
				c.Notes = append(c.Notes, note)
			}
		default:
			return fmt.Errorf("%w\nThe backup comes first, so %s has not moved", err, c.Tag)
		}
	}
	return nil
}

func (b backup) write(ctx context.Context, repo oci.Writer) error {
	return oci.Retry(ctx, func() error {
		// An immutable tag refuses even the content that it has.
		switch now, err := oci.Lookup(ctx, repo, b.tag.Tag); {
		case err != nil:
			return refusal.Destination(b.tag, err)
		case now == "":
			return refusal.Write(b.tag, repo.PutManifest(ctx, b.tag.Tag, b.manifest))
		case now != b.manifest.Digest:
			return refusal.New("%s points to something else, %s", b.tag, now)
		}
		return nil
	})
}

// planBackups gives a backup tag to the old digest and, where a registry is likely
// to refuse it one, to each whole image that is leaving.
func (p *Publisher) planBackups(c *Change) {
	w := c.work
	keep := func(m *oci.Manifest) string {
		tag := w.dest.WithTag(builds.BackupTag(w.dest.Tag, m.Digest))
		w.backups = append(w.backups, backup{tag, m})
		return tag.String()
	}
	tag := keep(w.old.Root)
	unkeepable := func(e oci.Entry) bool { return e.Lost() || (e.Damaged && w.old.Lone()) }
	if slices.ContainsFunc(w.old.Entries, unkeepable) {
		c.Notes = append(c.Notes, noBackup(w.was()))
		for _, e := range w.old.Entries {
			if e.Whole() && !w.image.Lists(e.Digest) {
				c.Backups = append(c.Backups, keep(e.Manifest))
			}
		}
		return
	}
	c.Backups = append(c.Backups, tag)
	if w.old.Whole() {
		c.Undo = p.command("retag", "--force", w.dest.WithDigest(w.was().String()).String(), "--tag", c.Tag)
	}
	if w.image.Lists(w.was()) || slices.Contains(w.image.Inner, w.was()) {
		c.Notes = append(c.Notes, "the backup tag names an image that the new index lists. Do not delete it by its digest: on distribution and many other registries that deletes the image from the release too")
	}
}

func noBackup(d digest.Digest) string {
	return fmt.Sprintf("%s has lost a part, so it cannot be backed up unless the registry overlooks that, and the move cannot be undone", d)
}
