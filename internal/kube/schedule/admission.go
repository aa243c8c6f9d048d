package schedule

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Admitted returns a pod that is yet to be created, with the tolerations that
// managed clusters add to it then.
func (p Pod) Admitted(spec *corev1.PodSpec) Pod {
	p.SelectsArm = slices.Contains(p.values(isArch), "arm64")
	p.Tolerations = slices.Clip(p.Tolerations)
	// https://kubernetes.io/docs/reference/access-authn-authz/admission-controllers/#extendedresourcetoleration
	for _, c := range slices.Concat(spec.Containers, spec.InitContainers) {
		// A limit stands for the request that is left out.
		for _, resources := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
			for _, name := range slices.Sorted(maps.Keys(resources)) {
				if isExtended(string(name)) {
					p.Tolerations = append(p.Tolerations, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
				}
			}
		}
	}
	return p
}

func isExtended(resource string) bool {
	return strings.Contains(resource, "/") && !strings.Contains(resource, corev1.ResourceDefaultNamespacePrefix)
}

// gkeArmTaint is on GKE's Arm nodes, and GKE tolerates it for a pod that selects them:
// https://cloud.google.com/kubernetes-engine/docs/how-to/prepare-arm-workloads-for-deployment
var gkeArmTaint = corev1.Taint{Key: corev1.LabelArchStable, Value: "arm64", Effect: corev1.TaintEffectNoSchedule}

func (p Pod) gkeTolerates(n *Node, taint corev1.Taint) bool {
	if !p.SelectsArm || !gkeArmTaint.MatchTaint(&taint) || taint.Value != gkeArmTaint.Value {
		return false
	}
	for label := range n.object.Labels {
		if strings.HasPrefix(label, "cloud.google.com/gke-") {
			return true
		}
	}
	return false
}
