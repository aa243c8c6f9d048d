package check

import (
	"context"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// openLayers reads the entries that nodes of the required platforms would pull,
// and follows what each use of the image would start from them.
func (r *Run) openLayers(ctx context.Context, s *subject) {
	if !r.Deep || !s.readable() || s.data() || s.onlyEmbedded() {
		return
	}
	if !slices.ContainsFunc(s.uses, func(u *use) bool { return u.Origin.Via != report.Guess }) {
		s.skip("deep", "it is only a guess that this is an image of the release")
		return
	}
	var wg sync.WaitGroup
	for _, e := range s.entries() {
		switch {
		case e.Err != nil || e.Config == nil || e.Target() == "": // other checks report these
		case len(e.Missing) > 0 && s.enforces(report.BlobMissing):
		case e.Mislabelled() && s.enforces(report.PlatformMismatch):
		case isWasm(e.Target()):
			s.skip("deep", "a Wasm module is not opened")
		case types.MediaType(e.MediaType).IsSchema1():
			s.skip("deep", "the layers of a schema 1 image are not read")
		default:
			o := &opened{entry: e}
			s.opened = append(s.opened, o)
			wg.Go(func() {
				o.contents = r.Client.Contents(ctx, s.image, e)
				o.starts = s.startsOf(o)
			})
		}
	}
	wg.Wait()
	s.skipUnfollowed()
}

func (s *subject) startsOf(o *opened) []start {
	var starts []start
	for _, u := range s.uses {
		p := s.lowestPulling(u, o.entry)
		if p == "" || u.Data {
			continue
		}
		overrides := inspect.Overrides{Container: u.Container, Compose: !u.Kubernetes, User: u.User, Volume: u.mounted()}
		// OpenShift picks a user for an operator's pods, as a controller may.
		if u.Workload != nil && !u.Workload.Partial && u.Operator == nil && u.Kubernetes {
			overrides.Pod = &u.Workload.Pod
		}
		if result := o.contents.Start(p, overrides); result != nil {
			starts = append(starts, start{result, u, p})
		}
	}
	return starts
}

// lowestPulling returns the least capable of a use's platforms whose nodes may
// pull e, or "". What starts there starts on the others.
func (s *subject) lowestPulling(u *use, e *inspect.Entry) (lowest report.Platform) {
	target := e.Target()
	for _, p := range u.held {
		if !platform.Serves(target, p) {
			continue
		}
		_, _, variant := platform.Split(target)
		mayPull := variant == "" || s.image.Select(p).Target() == target
		if !mayPull {
			continue
		}
		if lowest == "" || platform.Serves(p, lowest) {
			lowest = p
		}
	}
	return lowest
}

func (s *subject) skipUnfollowed() {
	for _, o := range s.opened {
		if len(o.contents.Missing) > 0 && !s.enforces(report.BlobMissing) {
			s.skip("deep", "a layer is gone, and the finding that says so is not an error")
		}
		if o.contents.Foreign > 0 {
			s.skip("foreign layers", "they are kept outside the registry, and were not read")
		}
		for _, st := range o.starts {
			if st.Unknown != "" && !s.secondary(st.use) && !st.lacksCommand() {
				s.skip("rest of the start", st.Unknown)
			}
			for _, probe := range st.Probes {
				if probe.Unknown != "" {
					s.skip("rest of the "+probe.Name, probe.Unknown)
				}
			}
		}
	}
}
