package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// workload is a pod, where it may land, and the images that it pulls.
type workload struct {
	*discover.Workload
	cluster *schedule.Cluster
	pod     schedule.Pod
	// kind and name are its owner's, so that replicas share them.
	kind, name string
	// reach holds the platforms of the nodes that accept it.
	reach []report.Platform
	// doubtful says that it has those only if something tolerates their taints for it.
	doubtful bool
	pulls    []pull
}

// pull is one use of an image.
type pull struct {
	*use
	subject *subject
}

// daemonSets holds the pod template of each DaemonSet, by namespace and name.
type daemonSets map[[2]string]*discover.Workload

func newWorkload(c *schedule.Cluster, found *discover.Workload, templates daemonSets) *workload {
	w := &workload{Workload: found, cluster: c, kind: cmp.Or(found.OwnerKind, found.Origin.Kind), name: cmp.Or(found.OwnerName, found.Origin.Name)}
	w.pod = schedule.NewPod(&found.Pod, w.daemon())
	if !found.Live {
		w.pod = w.pod.Admitted(&found.Pod)
	}
	// Where a pod happens to run today says nothing about where it can run.
	tiedToNode := w.daemon() || found.Pod.NodeName != ""
	if found.Live && tiedToNode {
		w.pod = w.pod.Unbound()
	}
	// A DaemonSet's pod is tied to its node in place of the affinity that was written.
	if template := templates[[2]string{found.Origin.Namespace, w.name}]; template != nil && found.Live && w.daemon() && w.pod.Affinity == nil {
		w.pod.Affinity = schedule.NewPod(&template.Pod, true).Affinity
	}
	w.reach = c.Reach(w.pod)
	if n := c.ByName[found.Pod.NodeName]; n != nil && found.Live {
		w.reach = append(slices.Clip(w.reach), n.Platform)
	}
	if len(w.reach) == 0 && w.unfinished() != "" {
		w.reach, w.doubtful = c.Reach(w.pod.Tolerant()), true
	}
	return w
}

func (w *workload) daemon() bool { return w.kind == "DaemonSet" }

// unfinished names what may yet add tolerations to the pod, if anything does.
func (w *workload) unfinished() string {
	switch class := w.Pod.RuntimeClassName; {
	case w.Partial:
		return "its controller"
	case class != nil && *class != "" && !w.Live:
		return "the RuntimeClass " + *class
	}
	return ""
}

// lands reports whether the workload can be scheduled on a platform.
func (w *workload) lands(p report.Platform) bool {
	if anyAlike(w.cluster.Platforms, p) {
		return anyAlike(w.reach, p)
	}
	return w.pod.Admits(p)
}

// otherSystem returns the OS that the workload is for, if none of promised has it.
func (w *workload) otherSystem(promised []report.Platform) string {
	if slices.ContainsFunc(promised, w.pod.Admits) {
		return ""
	}
	systems := w.pod.Systems()
	if len(systems) == 0 || slices.ContainsFunc(promised, func(p report.Platform) bool { return slices.Contains(systems, platform.OS(p)) }) {
		return ""
	}
	return systems[0]
}

func (w *workload) String() string { return strings.TrimSpace(w.kind + " " + w.name) }

// finding reports a fault of the workload as a whole.
func (w *workload) finding(check report.Check, p report.Platform, message string, steps remedy.Steps) finding {
	return wholeFinding(check, p, w.Origin, w.pulls, message, steps)
}

// wholeFinding reports a fault of the object at origin, which a rule for any of
// its images can waive.
func wholeFinding(check report.Check, p report.Platform, origin report.Origin, pulls []pull, message string, steps remedy.Steps) finding {
	f := newFinding(check, message, steps, origin)
	f.Platform, f.object = p, origin.Kind+"/"+origin.Name
	f.advisory = !slices.ContainsFunc(pulls, func(p pull) bool { return !p.weak() })
	for _, p := range pulls {
		run := p.subject.run
		rules := run.Policy.ForObject(p.subject.name, f.object, run.now)
		_, waived := rules.Waived[check]
		lapsed := !rules.Lapsed[check].IsZero()
		if waived || (lapsed && f.ruledBy == "") {
			f.ruledBy = p.subject.name
		}
	}
	return f
}

// workloads returns the workloads that pull the subjects.
func (r *Run) workloads(subjects []*subject) []*workload {
	templates := daemonSets{}
	for _, s := range subjects {
		for _, u := range s.uses {
			if u.Workload != nil && u.Origin.Kind == "DaemonSet" {
				templates[[2]string{u.Origin.Namespace, u.Origin.Name}] = u.Workload
			}
		}
	}
	var list []*workload
	known := map[*discover.Workload]*workload{}
	for _, s := range subjects {
		for _, u := range s.uses {
			if u.Workload == nil {
				continue
			}
			w := known[u.Workload]
			if w == nil {
				w = newWorkload(r.Cluster, u.Workload, templates)
				known[u.Workload], list = w, append(list, w)
			}
			w.pulls = append(w.pulls, pull{u, s})
		}
	}
	return list
}

// place works out which of its promised platforms each use is held to.
func (r *Run) place(subjects []*subject) {
	for _, w := range r.workloads(subjects) {
		for _, p := range w.pulls {
			p.held = slices.DeleteFunc(slices.Clone(p.promised), func(target report.Platform) bool { return !w.lands(target) })
			p.system = w.otherSystem(p.promised)
		}
	}
	for _, s := range subjects {
		s.placeMentions()
		s.skipUnplaced()
	}
}

// skipUnplaced records what placement has spared the image.
func (s *subject) skipUnplaced() {
	held := slices.ContainsFunc(s.uses, func(u *use) bool { return len(u.held) > 0 })
	where, why := "", "its workload can be scheduled on none of the required platforms"
	if i := slices.IndexFunc(s.uses, func(u *use) bool { return u.system != "" }); i >= 0 {
		why = "its workload is for " + s.uses[i].system + ", which is not required"
		if held { // another workload runs it too
			where, why = " on "+s.uses[i].system, "that OS is not required"
		}
	} else if held {
		return
	}
	s.skip("platforms"+where, why)
	if s.run.Deep {
		s.skip("deep"+where, why)
	}
}

// placeMentions sets the platforms for the uses at which no pod pulls the image.
// Whatever starts it may start it anywhere, unless the use only repeats an image
// that its operator, object or chart runs itself.
func (s *subject) placeMentions() {
	// A scope is an operator or an object. The zero value is the whole release.
	type scope struct {
		operator                    *discover.Operator
		kind, name, namespace, file string
	}
	scopeOf := func(u *use) scope {
		if u.Operator != nil {
			return scope{operator: u.Operator}
		}
		return scope{nil, u.Origin.Kind, u.Origin.Name, u.Origin.Namespace, u.Origin.File}
	}
	own := map[scope][]report.Platform{}
	for _, u := range s.uses {
		if u.Workload != nil {
			for _, in := range []scope{scopeOf(u), {}} {
				own[in] = platform.Set(append(own[in], u.held...))
			}
		}
	}
	for _, u := range s.uses {
		var repeated []report.Platform
		switch {
		case u.Platform != "":
			u.held = []report.Platform{u.Platform}
			continue
		case u.Workload != nil:
			continue
		case u.Origin.Via == report.Declared && path.Base(u.Origin.File) == "Chart.yaml":
			repeated = own[scope{}]
		case u.Operator != nil || u.Origin.Kind != "":
			repeated = own[scopeOf(u)]
		}
		u.held = u.promised
		if repeated != nil {
			u.held = repeated
		}
	}
}

// anyAlike reports whether a node of one of the platforms looks like one of p.
func anyAlike(list []report.Platform, p report.Platform) bool {
	return slices.ContainsFunc(list, func(other report.Platform) bool { return schedule.Alike(other, p) })
}
