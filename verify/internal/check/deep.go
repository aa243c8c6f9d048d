package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// opened is an entry whose layers were asked for.
type opened struct {
	entry    *inspect.Entry
	contents *inspect.Contents
	starts   []start
}

// start is what one use of an image would start on one platform.
type start struct {
	*inspect.Start
	use      *use
	platform report.Platform
}

// lacksCommand reports whether the runtime would have nothing to run.
func (st start) lacksCommand() bool {
	return st.NoCommand && st.use.Container != nil && st.use.ownCommand()
}

// openLayers reads the entries that nodes of the required platforms would pull,
// and follows what each use of the image would start from them.
func (r *run) openLayers(ctx context.Context, s *subject) {
	if !r.Deep || !s.readable() || s.data() {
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
		case e.Mislabelled() && s.enforces(report.PlatformMismatch):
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
		// An image volume is mounted, and never started.
		if p == "" || u.Data || u.Container == nil && u.Workload != nil {
			continue
		}
		overrides := inspect.Overrides{Container: u.Container, Compose: !u.Kubernetes}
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
		if (variant == "" || s.image.Select(p).Target() == target) && (lowest == "" || platform.Serves(p, lowest)) {
			lowest = p
		}
	}
	return lowest
}

// ownCommand reports whether the command and volumes that a use is started with
// are all in view. Whoever pulls an image that is merely named may replace its
// command, or mount it.
func (u *use) ownCommand() bool {
	if u.Container != nil {
		unplaced := slices.ContainsFunc(u.Container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "" })
		return !unplaced && (u.Workload == nil || !u.Workload.Partial)
	}
	return u.Direct
}

// secondary reports whether a use merely names an image whose containers show
// how it is started, as an operator's relatedImages name its own.
func (s *subject) secondary(u *use) bool { return u.Container == nil && !u.Direct && s.inContainer() }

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
		}
	}
}

// startFindings collects findings about starts. Those with one cause become one
// finding, with the origins of all the uses that it affects.
type startFindings struct {
	subject *subject
	check   report.Check
	causes  []*startCause
}

type startCause struct {
	platform        report.Platform
	message, remedy string
	uses            []*use
	certain         bool
}

func (f *startFindings) add(st start, message, remedy string, certain bool) {
	i := slices.IndexFunc(f.causes, func(c *startCause) bool { return c.platform == st.platform && c.message == message })
	if i < 0 {
		i, f.causes = len(f.causes), append(f.causes, &startCause{platform: st.platform, message: message, remedy: remedy})
	}
	c := f.causes[i]
	c.uses, c.certain = append(c.uses, st.use), c.certain || certain && !st.use.weak()
}

func (f *startFindings) list() []finding {
	var findings []finding
	for _, c := range f.causes {
		found := f.subject.finding(f.check, c.platform, c.uses, c.message, c.remedy)
		found.advisory = !c.certain
		if c.certain {
			found.Remedy += f.subject.otherBuild(c.platform)
		}
		findings = append(findings, found)
	}
	return findings
}

func (s *subject) starts() []start {
	var all []start
	for _, o := range s.opened {
		all = append(all, o.starts...)
	}
	return all
}

// layersUnread reports the entries whose layers are there and could not be read.
func layersUnread(s *subject) []finding {
	var findings []finding
	for _, o := range s.opened {
		err, p := o.contents.Err, o.entry.Target()
		if err == nil {
			continue
		}
		remedy := adviceFor(err)
		if errors.Is(err, oci.ErrLimit) {
			remedy = "Split or shrink the layer, or verify this image without --deep."
		}
		findings = append(findings, s.finding(report.Unreachable, p, s.usesOn(p), fmt.Sprintf("its %s image could not be opened: %v", p, err), remedy))
	}
	return findings
}
