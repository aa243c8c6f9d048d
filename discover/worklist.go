package discover

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

const (
	// maxDepth is how many sources may lie between a target and one that it leads to.
	maxDepth = 16
	// maxFetches is how many jobs fetch at once. The transport limits each host.
	maxFetches = 64
)

// job is something to read: a target, or what another source names.
type job struct {
	name string
	// origin is where it is named.
	origin report.Origin
	// fetch, if set, gets what read will need. It runs beside the fetches of
	// other jobs, and so must not change the finder.
	fetch func(context.Context)
	read  func(context.Context) error
}

// later puts a job on the work list.
func (f *finder) later(j job) { f.queue = append(f.queue, j) }

// drain does the jobs in rounds: the targets, then what they name, and so on.
func (f *finder) drain(ctx context.Context) error {
	for depth := 0; len(f.queue) > 0; depth++ {
		round := f.queue
		f.queue = nil
		if depth > maxDepth {
			for _, j := range round {
				err := fmt.Errorf("sources name each other beyond the limit of %d levels", maxDepth)
				f.unread(Unread{Name: j.name, Origin: j.origin, Check: report.Unresolved, Err: err, Remedy: remedy.Say("Name it as a target of its own.")})
			}
			return nil
		}
		fetchAll(ctx, round)
		for _, j := range round {
			if err := j.read(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func fetchAll(ctx context.Context, jobs []job) {
	var group errgroup.Group
	group.SetLimit(maxFetches)
	for _, j := range jobs {
		if j.fetch != nil {
			group.Go(func() error {
				j.fetch(ctx)
				return nil
			})
		}
	}
	_ = group.Wait() // a fetch keeps its error for its job's read
}

// unread records a part whose images stay unknown, once for each place that names it.
func (f *finder) unread(u Unread) {
	same := func(known Unread) bool {
		samePlace := known.Name == u.Name && known.Origin.File == u.Origin.File && known.Origin.Line == u.Origin.Line
		// One line of a template can stand for many releases.
		return samePlace && (u.Check != report.Unresolved || (known.Origin.Name == u.Origin.Name && known.Err.Error() == u.Err.Error()))
	}
	if !slices.ContainsFunc(f.result.Unread[f.currentPart().unread:], same) {
		f.result.Unread = append(f.result.Unread, u)
	}
}

// note adds a remark for the summary, once.
func (f *finder) note(text string) {
	if !slices.Contains(f.result.Notes[f.currentPart().notes:], text) {
		f.result.Notes = append(f.result.Notes, text)
	}
}
