package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/platform"
	"github.com/archcheck/archcheck/report"
)

func unconstrained(r *run, subjects []*subject) []finding {
	var findings []finding
	for _, w := range r.workloads(subjects) {
		if w.Partial {
			continue // its controller may well add the selector
		}
		for _, p := range w.pulls {
			if s := p.subject; !s.readable() || s.data() || p.system != "" {
				continue
			}
			exposed := func(target report.Platform) bool {
				return !anyAlike(p.promised, target) && p.subject.image.Select(target) == nil && w.lands(target)
			}
			add := func(target report.Platform, message string) {
				findings = append(findings, p.subject.finding(report.Unconstrained, target, []*use{p.use}, message, fence(p.subject, target)))
			}
			release, _ := r.promise(p.Reference)
			for _, target := range release {
				if exposed(target) {
					add(target, fmt.Sprintf("the policy lets it lack %s, and nothing keeps %s off such nodes", target, w))
				}
			}
			if p.Operator == nil {
				continue
			}
			// operator-sdk scaffolds an affinity for four architectures, which tends to outlive the images.
			for _, target := range w.pod.Invites("linux") {
				if exposed(target) && !anyAlike(release, target) && !anyAlike(labelledPlatforms(p.Operator.Labels), target) {
					add(target, fmt.Sprintf("it has no %s image, yet the node affinity in %s asks for such nodes", target, w))
				}
			}
		}
	}
	return merged(findings)
}

// fence returns the remedy that keeps an image's pods off a platform.
func fence(s *subject, off report.Platform) string {
	var systems, archs []string
	for _, p := range s.image.Platforms() {
		if systems = append(systems, platform.OS(p)); platform.OS(p) == platform.OS(off) && !slices.Contains(archs, platform.Arch(p)) {
			archs = append(archs, platform.Arch(p))
		}
	}
	const lead = "Keep the pod to nodes that the image runs on:\n"
	switch {
	case len(systems) == 0:
		return "Publish the image for " + string(off) + "."
	case len(archs) == 0:
		return lead + "  nodeSelector: {kubernetes.io/os: " + systems[0] + "}"
	case len(archs) == 1:
		return lead + "  nodeSelector: {kubernetes.io/arch: " + archs[0] + "}"
	}
	return lead + `  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - {key: kubernetes.io/arch, operator: In, values: [` + strings.Join(archs, ", ") + "]}"
}
