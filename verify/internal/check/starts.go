package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/remedy"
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

// ownCommand reports whether the command and volumes that a use is started with
// are all in view. Whoever pulls an image that is merely named may replace its
// command, or mount it.
func (u *use) ownCommand() bool {
	if u.Container != nil {
		unplaced := slices.ContainsFunc(u.Container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "" })
		partial := u.Workload != nil && u.Workload.Partial
		return !unplaced && !partial
	}
	return u.Direct
}

// mounted reports whether a use is an image volume, which is never started.
func (u *use) mounted() bool {
	if u.Container != nil {
		return false
	}
	composeVolume := !u.Kubernetes && u.Origin.Field == "volumes"
	return u.Workload != nil || composeVolume
}

// secondary reports whether a use merely names an image whose containers show
// how it is started, as an operator's relatedImages name its own.
func (s *subject) secondary(u *use) bool { return u.Container == nil && !u.Direct && s.inContainer() }

// startFindings collects findings about starts. Those with one cause become one
// finding, with the origins of all the uses that it affects.
type startFindings struct {
	subject *subject
	check   report.Check
	causes  []*startCause
}

type startCause struct {
	platform report.Platform
	message  string
	steps    remedy.Steps
	uses     []*use
	certain  bool
}

func (f *startFindings) add(st start, message string, steps remedy.Steps, certain bool) {
	i := slices.IndexFunc(f.causes, func(c *startCause) bool { return c.platform == st.platform && c.message == message })
	if i < 0 {
		i, f.causes = len(f.causes), append(f.causes, &startCause{platform: st.platform, message: message, steps: steps})
	}
	c := f.causes[i]
	c.uses = append(c.uses, st.use)
	if certain && !st.use.weak() {
		c.certain = true
	}
}

func (f *startFindings) list() []finding {
	var findings []finding
	for _, c := range f.causes {
		found := f.subject.finding(f.check, c.platform, c.uses, c.message, c.steps)
		found.advisory = !c.certain
		if c.certain {
			found.Steps = c.steps.Then(f.subject.otherBuild(c.platform))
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

// countStarts adds the starts of the image's containers and probes, on each platform.
func (s *subject) countStarts(counts *report.Starts) {
	count := func(followed bool) {
		if followed {
			counts.Followed++
		} else {
			counts.NotFollowed++
		}
	}
	for _, st := range s.starts() {
		if st.use.mounted() || s.secondary(st.use) {
			continue
		}
		count(st.Unknown == "" || st.lacksCommand())
		for _, probe := range st.Probes {
			count(probe.Unknown == "")
		}
	}
}
