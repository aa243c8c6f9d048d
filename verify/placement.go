package verify

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/platform"
	"github.com/archcheck/archcheck/internal/schedule"
	"github.com/archcheck/archcheck/report"
)

// cluster is the nodes of a run. Without any, only the os and arch labels of a
// platform are known.
type cluster struct {
	nodes     []*schedule.Node
	byName    map[string]*schedule.Node
	platforms []report.Platform
	// reached spares a dump's many alike pods from each meeting every node.
	reached map[string][]report.Platform
}

func newCluster(nodes []*schedule.Node) *cluster {
	c := &cluster{nodes: nodes, byName: map[string]*schedule.Node{}, platforms: schedule.Platforms(nodes), reached: map[string][]report.Platform{}}
	for _, n := range nodes {
		c.byName[n.Name] = n
	}
	return c
}

// reach returns the platforms of the nodes that accept a pod.
func (c *cluster) reach(pod schedule.Pod) []report.Platform {
	if len(c.nodes) == 0 {
		return nil
	}
	key, _ := json.Marshal(pod) // plain data
	list, ok := c.reached[string(key)]
	if !ok {
		list = schedule.Platforms(pod.Fits(c.nodes))
		c.reached[string(key)] = list
	}
	return list
}

// anyAlike reports whether a node of one of the platforms looks like one of p.
func anyAlike(list []report.Platform, p report.Platform) bool {
	return slices.ContainsFunc(list, func(other report.Platform) bool { return schedule.Alike(other, p) })
}

// workload is a pod, where it may land, and the images that it pulls.
type workload struct {
	*discover.Workload
	cluster *cluster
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

func (c *cluster) newWorkload(found *discover.Workload) *workload {
	w := &workload{Workload: found, cluster: c, kind: cmp.Or(found.OwnerKind, found.Origin.Kind), name: cmp.Or(found.OwnerName, found.Origin.Name)}
	w.pod = schedule.NewPod(&found.Pod, w.daemon())
	// Where a pod happens to run today says nothing about where it can run.
	if found.Live && (w.daemon() || found.Pod.NodeName != "") {
		w.pod = w.pod.Unbound()
	}
	w.reach = c.reach(w.pod)
	if n := c.byName[found.Pod.NodeName]; n != nil && found.Live {
		w.reach = append(slices.Clip(w.reach), n.Platform)
	}
	if len(w.reach) == 0 && w.unfinished() != "" {
		w.reach, w.doubtful = c.reach(w.pod.Tolerant()), true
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
	if anyAlike(w.cluster.platforms, p) {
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
func (w *workload) finding(check report.Check, p report.Platform, message, remedy string) finding {
	return wholeFinding(check, p, w.Origin, w.pulls, message, remedy)
}

// wholeFinding reports a fault of the object at origin, which a rule for any of
// its images can waive.
func wholeFinding(check report.Check, p report.Platform, origin report.Origin, pulls []pull, message, remedy string) finding {
	f := finding{
		Finding:  report.Finding{Check: check, Platform: p, Message: message, Remedy: remedy, Origins: []report.Origin{origin}},
		advisory: !slices.ContainsFunc(pulls, func(p pull) bool { return !p.weak() }),
	}
	for _, p := range pulls {
		if _, waived := p.subject.rules.Waived[check]; waived || f.ruledBy == "" && !p.subject.rules.Lapsed[check].IsZero() {
			f.ruledBy = p.subject.name
		}
	}
	return f
}

// workloads returns the workloads that pull the subjects.
func (r *run) workloads(subjects []*subject) []*workload {
	var list []*workload
	known := map[*discover.Workload]*workload{}
	for _, s := range subjects {
		for _, u := range s.uses {
			if u.Workload == nil {
				continue
			}
			w := known[u.Workload]
			if w == nil {
				w = r.cluster.newWorkload(u.Workload)
				known[u.Workload], list = w, append(list, w)
			}
			w.pulls = append(w.pulls, pull{u, s})
		}
	}
	return list
}

// place works out which of its promised platforms each use is held to.
func (r *run) place(subjects []*subject) {
	for _, w := range r.workloads(subjects) {
		for _, p := range w.pulls {
			p.held = slices.DeleteFunc(slices.Clone(p.promised), func(target report.Platform) bool { return !w.lands(target) })
			p.system = w.otherSystem(p.promised)
		}
	}
	for _, s := range subjects {
		pulled := s.usesWhere(func(u *use) bool { return u.Workload != nil })
		for _, u := range s.uses {
			switch {
			case u.Platform != "":
				u.held = []report.Platform{u.Platform}
			case u.Workload == nil:
				u.held = mentioned(u, pulled)
			}
		}
		if !slices.ContainsFunc(s.uses, func(u *use) bool { return len(u.held) > 0 }) {
			why := "its workload can be scheduled on none of the required platforms"
			if i := slices.IndexFunc(s.uses, func(u *use) bool { return u.system != "" }); i >= 0 {
				why = "its workload is for " + s.uses[i].system + ", which is not required"
			}
			if s.skip("platforms", why); r.Deep {
				s.skip("deep", why)
			}
		}
	}
}

// mentioned returns the platforms for an image that no pod pulls at u. Whatever
// starts it may start it anywhere, unless u only repeats an image that its
// operator, object or chart runs itself.
func mentioned(u *use, pulled []*use) []report.Platform {
	var held []report.Platform
	repeats := false
	for _, own := range pulled {
		a, b := &u.Origin, &own.Origin
		if u.Operator != nil && u.Operator == own.Operator ||
			a.Kind != "" && a.Kind == b.Kind && a.Name == b.Name && a.Namespace == b.Namespace && a.File == b.File ||
			a.Via == report.Declared && path.Base(a.File) == "Chart.yaml" {
			held, repeats = append(held, own.held...), true
		}
	}
	if !repeats {
		return u.promised
	}
	return platform.Set(held)
}

// systemMissing holds the image of a workload for another OS to having an entry
// for that OS, of whatever architecture the workload admits.
func systemMissing(s *subject) []finding {
	var findings []finding
	has := s.image.Platforms()
	if s.data() || slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool { return e.Target() == "" && s.accountsFor(e, "") }) {
		return nil
	}
	for _, u := range s.uses {
		if u.system == "" {
			continue
		}
		pod := schedule.NewPod(&u.Workload.Pod, false)
		if slices.ContainsFunc(has, func(p report.Platform) bool { return platform.OS(p) == u.system && pod.Admits(p) }) {
			continue
		}
		p := append(pod.Invites(u.system), platform.New(u.system, "amd64", ""))[0]
		findings = append(findings, s.finding(report.PlatformMissing, p, []*use{u},
			"its workload runs only on "+u.system+", and it has no "+string(p)+" image: "+s.holding(p),
			"Name the "+u.system+" build here, or correct the workload's kubernetes.io/os selector."))
	}
	return merged(findings)
}

// merged joins findings that differ only in their origins, as those of replicas do.
func merged(findings []finding) []finding {
	var list []finding
	at := map[[6]string]int{}
	for _, f := range findings {
		key := [6]string{string(f.Check), f.Image, string(f.Platform), f.Message, f.Remedy, f.Origins[0].Namespace}
		if i, ok := at[key]; ok {
			list[i].Origins = append(list[i].Origins, f.Origins...)
			list[i].advisory = list[i].advisory && f.advisory
		} else {
			at[key], list = len(list), append(list, f)
		}
	}
	return list
}

// notes says which required platforms the nodes could tell nothing about.
func (c *cluster) notes(subjects []*subject) []string {
	var absent []report.Platform
	for _, s := range subjects {
		for _, u := range s.uses {
			for _, p := range u.held {
				if len(c.nodes) > 0 && u.Workload != nil && !anyAlike(c.platforms, p) && !slices.Contains(absent, p) {
					absent = append(absent, p)
				}
			}
		}
	}
	if absent == nil {
		return nil
	}
	return []string{"None of the nodes is " + platform.Join(platform.Set(absent)) + ", so only the os and arch labels counted there."}
}
