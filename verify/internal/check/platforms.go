package check

import (
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// The prefixes of the labels by which a CSV tells OLM where it runs.
const (
	olmArchPrefix = "operatorframework.io/arch."
	olmOSPrefix   = "operatorframework.io/os."
)

// promise returns the platforms that the release promises where ref is written,
// before any per-image rule.
func (r *Run) promise(ref discover.Reference) ([]report.Platform, report.Basis) {
	switch {
	case len(r.Platforms) > 0:
		return r.Platforms, report.ByFlag
	case len(r.Cluster.Platforms) > 0:
		return r.Cluster.Platforms, report.ByNodes
	case len(r.Policy.Platforms) > 0:
		return r.Policy.Platforms, report.ByPolicy
	case ref.Operator != nil && !ref.Operator.Unlabelled:
		if labelled := labelledPlatforms(ref.Operator.Labels); len(labelled) > 0 {
			return labelled, report.ByLabels
		}
		// Labels that support nothing must not excuse every image.
		return labelledPlatforms(nil), report.ByDefault
	}
	return platform.Default(), report.ByDefault
}

// labelledPlatforms returns the platforms on which OLM offers an operator.
func labelledPlatforms(labels map[string]string) []report.Platform {
	var list []report.Platform
	for _, os := range supported(labels, olmOSPrefix, "linux") {
		for _, arch := range supported(labels, olmArchPrefix, "amd64") {
			// The labels are two independent lists, which pair up to more than exists.
			if os != "windows" || arch == "amd64" {
				list = append(list, platform.New(os, arch, ""))
			}
		}
	}
	return platform.Set(list)
}

// supported applies OLM's rule: the fallback holds only if no label has the prefix.
func supported(labels map[string]string, prefix, fallback string) []string {
	var names []string
	labelled := false
	for key, value := range labels {
		if name, ok := strings.CutPrefix(key, prefix); ok && name != "" {
			labelled = true
			if value == "supported" {
				names = append(names, name)
			}
		}
	}
	if !labelled {
		return []string{fallback}
	}
	return names
}
