package check

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// unschedulable fires when a workload has no node on a platform that its images
// are required on, or none at all.
var unschedulableCheck = definition{
	check:   report.Unschedulable,
	title:   "has no node",
	release: unschedulable,
	Explanation: report.Explanation{
		Cause: "A workload's `nodeSelector` or required affinity, or with `--nodes` the nodes' taints, leave it no " +
			"node of a platform that its images are required on. Its pods stay `Pending`. For a DaemonSet it is a " +
			"warning, and nothing if another DaemonSet of the same image repository covers the platform.",
		Example: `
nodeSelector:
  kubernetes.io/arch: amd64    # while linux/arm64 is required`,
		Remedy: "Remove the selector, or add the toleration or the node label that the finding names. If the workload " +
			"is meant for fewer platforms, give its images those `platforms` in a policy rule.",
	},
}

func unschedulable(r *Run, subjects []*subject) []finding {
	all := r.workloads(subjects)
	systems := map[string]bool{} // those that some workload is written for, and runs on
	for _, w := range all {
		for _, p := range w.pulls {
			for _, held := range p.held {
				systems[platform.OS(held)] = true
			}
		}
	}
	daemons := daemonsByRepository(all)
	var findings []finding
	for _, w := range all {
		var siblings []*workload
		if w.daemon() {
			siblings = daemons[w.mainRepository()]
		}
		found := w.platformsWithoutNode(siblings, systems)
		if len(found) == 0 && len(r.Cluster.Nodes) > 0 {
			found = w.noNodeAccepts(siblings)
		}
		for _, f := range found {
			// A DaemonSet leaves no pod Pending: it merely skips the nodes.
			f.advisory = f.advisory || w.daemon()
			findings = append(findings, f)
		}
		if len(r.Cluster.Nodes) > 0 && w.runsNowhere() {
			findings = append(findings, w.noNodeRuns())
		}
	}
	return merged(findings)
}

// daemonsByRepository returns the DaemonSets that can stand in for a sibling, by
// the repositories that they run. One pod stands for all that are placed alike,
// as a dump has one for each node.
func daemonsByRepository(all []*workload) map[string][]*workload {
	daemons, seen := map[string][]*workload{}, map[[3]string]bool{}
	for _, w := range all {
		if !w.daemon() || w.doubtful {
			continue
		}
		for _, p := range w.pulls {
			repository := p.subject.ref.Repository()
			key := [3]string{repository, w.pod.Key(), platform.Join(w.reach)}
			if p.regular() && !seen[key] {
				seen[key], daemons[repository] = true, append(daemons[repository], w)
			}
		}
	}
	return daemons
}

// platformsWithoutNode reports each platform that is required of the workload's images, and
// on which it has no node.
func (w *workload) platformsWithoutNode(siblings []*workload, systems map[string]bool) []finding {
	var findings []finding
	for _, p := range w.wanted() {
		surelyLands := w.lands(p) && !w.doubtful
		if surelyLands || slices.ContainsFunc(siblings, func(s *workload) bool { return s.lands(p) }) {
			continue
		}
		if !w.pod.Admits(p) {
			// A release for two systems has parts for each, and no part for both.
			os, own := platform.OS(p), w.pod.Systems()
			if !systems[os] || len(own) == 0 || slices.Contains(own, os) {
				refusal := w.pod.ExplainPlatform(p)
				findings = append(findings, w.finding(report.Unschedulable, p, fmt.Sprintf("%s cannot be scheduled on %s: %s", w, p, refusal.Reason), w.admitRemedy(p, refusal)))
			}
			continue
		}
		if anyAlike(w.cluster.Platforms, p) {
			findings = append(findings, w.refused(p, fmt.Sprintf("%s cannot be scheduled on %s", w, p)))
		}
	}
	return findings
}

// admitRemedy warns against lifting a selector that keeps an image from crashing.
func (w *workload) admitRemedy(target report.Platform, refusal schedule.Refusal) remedy.Steps {
	for _, p := range w.pulls {
		if s := p.subject; s.readable() && s.image.Select(target) == nil {
			return remedy.Say("%s has no %s image. If that is meant, narrow its `platforms` in the policy. Otherwise publish one first.", s.name, target).Then(refusal.Remedy)
		}
	}
	return refusal.Remedy.Say("If it is meant to stay off, narrow the `platforms` of its images in the policy.")
}

// noNodeAccepts reports a workload that none of the nodes accepts.
func (w *workload) noNodeAccepts(siblings []*workload) []finding {
	if len(w.reach) > 0 && !w.doubtful {
		return nil
	}
	// Nodes that do not set the platforms ask nothing of a workload for another OS.
	if !slices.ContainsFunc(w.pulls, func(p pull) bool { return p.system == "" || p.basis == report.ByNodes }) {
		return nil
	}
	if w.daemon() {
		served := func(p report.Platform) bool {
			return slices.ContainsFunc(siblings, func(s *workload) bool { return slices.Contains(s.reach, p) })
		}
		neglected := func(p report.Platform) bool { return w.pod.Admits(p) && !served(p) }
		covered := slices.ContainsFunc(w.cluster.Platforms, served) && !slices.ContainsFunc(w.cluster.Platforms, neglected)
		if covered || w.otherSystem(w.cluster.Platforms) != "" {
			return nil
		}
	}
	return []finding{w.refused("", fmt.Sprintf("no node accepts %s", w))}
}

// noNodeRuns reports a workload for which [workload.runsNowhere] holds.
func (w *workload) noNodeRuns() finding {
	reach := platform.Set(w.reach)
	s := w.narrowedOff(reach[0])
	message := fmt.Sprintf("%s can run on none of the nodes: those that accept it are %s, and %s has only %s", w, platform.Join(reach), s.name, platform.Join(s.image.Platforms()))
	return w.finding(report.Unschedulable, "", message, remedy.Say("Add a node that the image runs on, or publish the image for %s and drop the rule that narrows it.", reach[0]))
}

// refused reports that no node of platform p accepts it, or none at all if p is empty.
func (w *workload) refused(p report.Platform, lead string) finding {
	refusal := w.cluster.Explain(w.pod, p)
	f := w.finding(report.Unschedulable, p, lead+": "+refusal.Reason, refusal.Remedy)
	if by := w.unfinished(); by != "" {
		reach := w.cluster.Reach(w.pod.Tolerant())
		anyNodeWouldDo := p == "" && len(reach) > 0
		if anyNodeWouldDo || anyAlike(reach, p) {
			f.Message, f.advisory = f.Message+" (unless "+by+" adds a toleration)", true
		}
	}
	return f
}

// wanted returns the platforms on which the workload must have a node: those
// required of all its images and waived for none, and those of an image that
// would be left none. Nodes alone ask for no platform in particular.
func (w *workload) wanted() []report.Platform {
	pulls := slices.DeleteFunc(slices.Clone(w.pulls), func(p pull) bool { return p.system != "" })
	wanted := slices.DeleteFunc(common(pulls), func(target report.Platform) bool {
		return slices.ContainsFunc(pulls, func(p pull) bool { return p.subject.excused(target) })
	})
	for _, p := range pulls {
		if len(wanted) == 0 && len(p.held) == 0 {
			wanted = p.promised
		}
	}
	if !slices.ContainsFunc(pulls, func(p pull) bool { return p.basis != report.ByNodes }) {
		return nil
	}
	return wanted
}

// common returns the platforms that are required of every one of some images.
func common(pulls []pull) []report.Platform {
	if len(pulls) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pulls[0].promised), func(target report.Platform) bool {
		return slices.ContainsFunc(pulls, func(p pull) bool { return !anyAlike(p.promised, target) })
	})
}

// regular reports whether the image is that of a container, and no init container.
func (p pull) regular() bool {
	return slices.ContainsFunc(p.Workload.Pod.Containers, func(c corev1.Container) bool { return c.Image == p.Origin.Written })
}

// mainRepository returns the repository of the first container's image. Sharing
// only a sidecar does not make two DaemonSets siblings.
func (w *workload) mainRepository() string {
	for _, p := range w.pulls {
		if len(w.Pod.Containers) > 0 && w.Pod.Containers[0].Image == p.Origin.Written {
			return p.subject.ref.Repository()
		}
	}
	return ""
}
