// Package schedule works out where a pod may land. It applies the scheduler's
// filters for node selectors, required node affinity, taints and cordons, with
// the scheduler's own matching code. Resources, ports, volumes and the other
// pods of a cluster play no part.
package schedule

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Old charts still select on these, and nodes still carry them.
const (
	betaOS   = "beta.kubernetes.io/os"
	betaArch = "beta.kubernetes.io/arch"
)

func isOS(key string) bool       { return key == corev1.LabelOSStable || key == betaOS }
func isArch(key string) bool     { return key == corev1.LabelArchStable || key == betaArch }
func isPlatform(key string) bool { return isOS(key) || isArch(key) }

// Node is a node as far as placement goes.
type Node struct {
	Name string
	// Platform is empty if the node does not say. A node tells no variant, so
	// that every 32-bit ARM node counts as arm/v7.
	Platform report.Platform
	object   corev1.Node
}

// NewNode reads a Node object. Whichever of the four os and arch labels it
// lacks are filled in, as they are in a cluster.
func NewNode(object *corev1.Node) *Node {
	labels, info := object.Labels, object.Status.NodeInfo
	os := cmp.Or(labels[corev1.LabelOSStable], labels[betaOS], info.OperatingSystem, "linux")
	arch := cmp.Or(labels[corev1.LabelArchStable], labels[betaArch], info.Architecture)
	n := &Node{Name: object.Name, Platform: platform.New(os, arch, "")}
	n.object.Name, n.object.Spec = object.Name, object.Spec
	n.object.Labels = platformLabels(n.Platform)
	maps.Copy(n.object.Labels, labels)
	return n
}

// NewNodes reads Node objects, and sorts them by name.
func NewNodes(objects []corev1.Node) []*Node {
	nodes := make([]*Node, len(objects))
	for i := range objects {
		nodes[i] = NewNode(&objects[i])
	}
	slices.SortStableFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// anyNode returns a node of which only the platform is known.
func anyNode(p report.Platform) *Node {
	n := &Node{Platform: p}
	n.object.Labels = platformLabels(p)
	return n
}

func platformLabels(p report.Platform) map[string]string {
	if p == "" {
		return map[string]string{}
	}
	os, arch, _ := platform.Split(p)
	return map[string]string{corev1.LabelOSStable: os, betaOS: os, corev1.LabelArchStable: arch, betaArch: arch}
}

// Platforms returns the platforms of the nodes, sorted.
func Platforms(nodes []*Node) []report.Platform {
	var list []report.Platform
	for _, n := range nodes {
		if n.Platform != "" && !slices.Contains(list, n.Platform) {
			list = append(list, n.Platform)
		}
	}
	return platform.Set(list)
}

// Alike reports whether nodes of two platforms carry the same labels, which
// they do when only the variant differs.
func Alike(a, b report.Platform) bool {
	return platform.OS(a) == platform.OS(b) && platform.Arch(a) == platform.Arch(b)
}

// Pod is what a pod asks of its node.
type Pod struct {
	// NodeName bypasses the scheduler, which leaves only the kubelet's checks.
	NodeName string
	// OS is spec.os.name. The scheduler ignores it, but a kubelet of another OS
	// refuses the pod.
	OS       string
	Selector map[string]string
	// Affinity is the required node affinity. Preferences never block.
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// SelectsArm says that it asks for arm64 by name, and is yet to be admitted.
	SelectsArm bool
}

// NewPod reads a pod spec, and adds the tolerations that Kubernetes would: a
// few for every pod, and more for a DaemonSet's.
func NewPod(spec *corev1.PodSpec, daemon bool) Pod {
	pod := Pod{NodeName: spec.NodeName, Selector: spec.NodeSelector, Tolerations: slices.Clone(spec.Tolerations)}
	if spec.OS != nil {
		pod.OS = string(spec.OS.Name)
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		pod.Affinity = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	if daemon {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure,
			corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
		if spec.HostNetwork {
			tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
		}
	}
	return pod
}

// Tolerant returns the pod with a toleration for every taint.
func (p Pod) Tolerant() Pod {
	p.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return p
}

// Unbound returns the pod without what ties it to one node by name: nodeName,
// and the matchFields that the DaemonSet controller gives each of its pods.
func (p Pod) Unbound() Pod {
	p.NodeName = ""
	return p.keep(func(string) bool { return true })
}

// Pinned returns the name of the only node that the pod asks for, if there is one.
func (p Pod) Pinned() string {
	if p.NodeName != "" || p.Affinity == nil || len(p.Affinity.NodeSelectorTerms) != 1 {
		return p.NodeName
	}
	for _, field := range p.Affinity.NodeSelectorTerms[0].MatchFields {
		if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0]
		}
	}
	return ""
}

// keep returns the pod with only its demands on some labels, and none on fields.
func (p Pod) keep(label func(key string) bool) Pod {
	p.Selector = maps.Clone(p.Selector)
	maps.DeleteFunc(p.Selector, func(key, _ string) bool { return !label(key) })
	if p.Affinity == nil {
		return p
	}
	kept := &corev1.NodeSelector{}
	for _, term := range p.Affinity.NodeSelectorTerms {
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			continue // written empty, it matches nothing
		}
		rest := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool { return !label(r.Key) })
		if len(rest) == 0 {
			kept = nil // left empty, it matches everything
			break
		}
		kept.NodeSelectorTerms = append(kept.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: rest})
	}
	p.Affinity = kept
	return p
}

// Fits returns the nodes that accept the pod.
func (p Pod) Fits(nodes []*Node) []*Node {
	required := nodeaffinity.NewRequiredNodeAffinity(p.Selector, &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: p.Affinity},
	})
	var fits []*Node
	for _, n := range nodes {
		// A term that does not parse matches nothing, as in the scheduler.
		if ok, _ := required.Match(&n.object); ok && p.names(n) && p.runsOn(n) && len(p.untolerated(n)) == 0 {
			fits = append(fits, n)
		}
	}
	return fits
}

func (p Pod) names(n *Node) bool  { return p.NodeName == "" || p.NodeName == n.Name }
func (p Pod) runsOn(n *Node) bool { return p.OS == "" || p.OS == n.object.Labels[corev1.LabelOSStable] }

// cordon is the taint that a pod must tolerate to land on a cordoned node.
var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// untolerated returns the taints that keep the pod off the node.
func (p Pod) untolerated(n *Node) []corev1.Taint {
	taints := n.object.Spec.Taints
	if n.object.Spec.Unschedulable && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return cordon.MatchTaint(&t) }) {
		taints = append(slices.Clip(taints), cordon)
	}
	var blocking []corev1.Taint
	for _, taint := range taints {
		blocksScheduling := taint.Effect == corev1.TaintEffectNoSchedule && p.NodeName == ""
		blocks := taint.Effect == corev1.TaintEffectNoExecute || blocksScheduling
		// The zero logger discards. Lt and Gt are honoured, since a cluster that
		// does not know them refuses the pod outright.
		if blocks && !helpers.TolerationsTolerateTaint(klog.Logger{}, p.Tolerations, &taint, true) && !p.gkeTolerates(n, taint) {
			blocking = append(blocking, taint)
		}
	}
	return blocking
}

// onPlatform returns the pod as seen when only os and arch labels are known.
func (p Pod) onPlatform() Pod {
	p.NodeName = ""
	return p.keep(isPlatform)
}

// Admits reports whether some node of a platform could accept the pod. Only the
// os and arch labels are known, and any other label matches.
func (p Pod) Admits(target report.Platform) bool {
	return len(p.onPlatform().Fits([]*Node{anyNode(target)})) > 0
}

// Systems returns the operating systems that the pod admits, of Linux, Windows
// and any other that it names.
func (p Pod) Systems() []string {
	var systems []string
	archs := append(p.values(isArch), "amd64", "arm64", "s390x", "ppc64le", "riscv64")
	for _, os := range append([]string{"linux", "windows"}, p.values(isOS)...) {
		admits := func(arch string) bool { return p.Admits(report.Platform(os + "/" + arch)) }
		if !slices.Contains(systems, os) && platform.Valid(report.Platform(os+"/amd64")) && slices.ContainsFunc(archs, admits) {
			systems = append(systems, os)
		}
	}
	return systems
}

// Invites returns the platforms of one OS whose architecture the pod asks for by name.
func (p Pod) Invites(os string) []report.Platform {
	var list []report.Platform
	for _, arch := range p.values(isArch) {
		if target := platform.New(os, arch, ""); platform.Valid(target) && p.Admits(target) {
			list = append(list, target)
		}
	}
	return platform.Set(list)
}

// values returns the values that the pod asks for in some labels.
func (p Pod) values(label func(key string) bool) []string {
	var values []string
	for key, value := range p.Selector {
		if label(key) {
			values = append(values, value)
		}
	}
	if p.Affinity != nil {
		for _, term := range p.Affinity.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if label(r.Key) && r.Operator == corev1.NodeSelectorOpIn {
					values = append(values, r.Values...)
				}
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
