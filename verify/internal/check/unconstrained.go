package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/platform"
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
				narrowed := !anyAlike(p.promised, target) && p.subject.image.Select(target) == nil
				return (narrowed || p.subject.excused(target)) && w.lands(target)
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

// excused reports whether the image lacks an architecture, and the policy waives that.
func (s *subject) excused(target report.Platform) bool {
	_, waived := s.rules.Waived[report.PlatformMissing]
	return waived && s.readable() && !anyAlike(s.image.Platforms(), target)
}

// fence returns the remedy that keeps an image's pods off a platform.
func fence(s *subject, off report.Platform) string {
	var systems, archs []string
	for _, p := range s.image.Platforms() {
		// No label tells variants apart.
		if os, arch, _ := platform.Split(p); os != platform.OS(off) {
			systems = append(systems, os)
		} else if arch != platform.Arch(off) && !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	const lead = "Keep the pod to nodes that the image runs on:\n"
	switch {
	case len(systems)+len(archs) == 0:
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
