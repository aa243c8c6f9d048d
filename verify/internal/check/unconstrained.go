package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// unconstrained fires when the policy lets an image lack a platform on which
// its pod may land.
var unconstrainedCheck = definition{
	check:   report.Unconstrained,
	title:   "not kept off other nodes",
	release: unconstrained,
	Explanation: report.Explanation{
		Cause: "The policy lets an image lack a platform that the release supports, and nothing keeps its pod off " +
			"such nodes. In a mixed cluster it fails whenever the scheduler picks one.",
		Example: `
images:
  - match: ghcr.io/acme/legacy
    platforms: [linux/amd64]    # and its pod has no nodeSelector`,
		Remedy: "Give the pod a `nodeSelector` or a required node affinity on `kubernetes.io/arch` that admits only " +
			"what the image has.",
	},
}

func unconstrained(r *Run, subjects []*subject) []finding {
	var findings []finding
	for _, w := range r.workloads(subjects) {
		if w.Partial {
			continue // its controller may well add the selector
		}
		if len(r.Cluster.Nodes) > 0 && w.runsNowhere() {
			continue // it is reported as unschedulable
		}
		for _, p := range w.pulls {
			if s := p.subject; !s.readable() || s.data() || p.system != "" {
				continue
			}
			exposed := func(target report.Platform) bool {
				narrowed := !anyAlike(p.promised, target) && p.subject.image.Select(target) == nil
				lacked := narrowed || p.subject.excused(target)
				return lacked && w.lands(target)
			}
			about := func(target report.Platform, message string) finding {
				return p.subject.finding(report.Unconstrained, target, []*use{p.use}, message, selectorRemedy(p.subject, target))
			}
			release, _ := r.promise(p.Reference)
			for _, target := range release {
				if exposed(target) {
					findings = append(findings, about(target, fmt.Sprintf("the policy lets it lack %s, and nothing keeps %s off such nodes", target, w)))
				}
			}
			if p.Operator == nil {
				continue
			}
			// operator-sdk scaffolds an affinity for four architectures, which tends to outlive the images.
			for _, target := range w.pod.Invites("linux") {
				if exposed(target) && !anyAlike(release, target) && !anyAlike(labelledPlatforms(p.Operator.Labels), target) {
					f := about(target, "")
					f.aroundPlatform("it has no ", fmt.Sprintf(" image, yet the node affinity in %s asks for such nodes", w))
					findings = append(findings, f)
				}
			}
		}
	}
	return merged(findings)
}

// selectorRemedy returns the remedy that keeps an image's pods off a platform.
func selectorRemedy(s *subject, off report.Platform) remedy.Steps {
	var systems, archs []string
	for _, p := range s.image.Platforms() {
		// No label tells variants apart.
		if os, arch, _ := platform.Split(p); os != platform.OS(off) {
			systems = append(systems, os)
		} else if arch != platform.Arch(off) && !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	lead := remedy.Say("Keep the pod to nodes that the image runs on:")
	switch {
	case len(systems)+len(archs) == 0:
		return remedy.Say("Publish the image for %s.", off)
	case len(archs) == 0:
		return lead.Show("nodeSelector: {kubernetes.io/os: " + systems[0] + "}")
	case len(archs) == 1:
		return lead.Show("nodeSelector: {kubernetes.io/arch: " + archs[0] + "}")
	}
	return lead.Show(
		"affinity:",
		"  nodeAffinity:",
		"    requiredDuringSchedulingIgnoredDuringExecution:",
		"      nodeSelectorTerms:",
		"      - matchExpressions:",
		"        - {key: kubernetes.io/arch, operator: In, values: ["+phrase.List(archs)+"]}",
	)
}
