package schedule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// Refusal says why a pod has no node, and what to do about it.
type Refusal struct {
	Reason string
	Remedy remedy.Steps
}

// An obstacle is one thing that keeps a pod off one node.
type obstacle struct {
	// Either taint is set, or demand is: what the pod asks for, as it is written.
	taint  *corev1.Taint
	demand string
	// label is the argument of kubectl label that would meet the demand. It is
	// empty where the pod has to change, as for the os and arch labels.
	label string
	// hint explains a demand that no node can meet.
	hint string
}

// obstacles lists all that keeps the pod off the node. The scheduler stops at
// the first, so that its user mends one only to meet the next.
func (p Pod) obstacles(n *Node) []obstacle {
	var list []obstacle
	if !p.names(n) {
		return []obstacle{{demand: "nodeName " + p.NodeName}}
	}
	for _, taint := range p.untolerated(n) {
		list = append(list, obstacle{taint: &taint})
	}
	if !p.runsOn(n) {
		list = append(list, obstacle{demand: "spec.os.name " + p.OS})
	}
	for _, key := range slices.Sorted(maps.Keys(p.Selector)) {
		want := p.Selector[key]
		if have, ok := n.object.Labels[key]; !ok || have != want {
			r := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{want}}
			list = append(list, obstacle{demand: "nodeSelector " + key + "=" + cmp.Or(want, `""`), label: labelFor(r), hint: misspelt(r)})
		}
	}
	if p.Affinity == nil {
		return list
	}
	// Terms are alternatives, so only the nearest one is worth telling.
	var nearest []obstacle
	for _, term := range p.Affinity.NodeSelectorTerms {
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			continue
		}
		unmet := unmet(term, n)
		if len(unmet) == 0 {
			return list
		}
		if nearest == nil || effort(unmet) < effort(nearest) {
			nearest = unmet
		}
	}
	if nearest == nil {
		nearest = []obstacle{{demand: "node affinity without a term", hint: "An empty list of terms, or an empty term, matches no node."}}
	}
	return append(list, nearest...)
}

// unmet returns the requirements of an affinity term that the node fails.
func unmet(term corev1.NodeSelectorTerm, n *Node) []obstacle {
	var list []obstacle
	try := func(alone corev1.NodeSelectorTerm, o obstacle) {
		selector, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{alone}})
		if err != nil {
			o.label, o.hint = "", "It is not a valid requirement, and so matches no node."
		}
		if err != nil || !selector.Match(&n.object) {
			list = append(list, o)
		}
	}
	for i, r := range term.MatchExpressions {
		try(corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions[i : i+1]}, obstacle{demand: describe(r), label: labelFor(r), hint: misspelt(r)})
	}
	for i, r := range term.MatchFields {
		try(corev1.NodeSelectorTerm{MatchFields: term.MatchFields[i : i+1]}, obstacle{demand: describe(r)})
	}
	return list
}

func describe(r corev1.NodeSelectorRequirement) string {
	text := fmt.Sprintf("node affinity %s %s", r.Key, r.Operator)
	if len(r.Values) > 0 {
		text += " [" + strings.Join(r.Values, ", ") + "]"
	}
	return text
}

// labelFor returns the argument of kubectl label that makes a node meet r.
func labelFor(r corev1.NodeSelectorRequirement) string {
	if isPlatform(r.Key) || r.Key == corev1.LabelHostname {
		return "" // the kubelet owns these
	}
	var value string
	if len(r.Values) > 0 {
		value = r.Values[0]
	}
	// Only what a node can carry goes into a command that will be pasted.
	if len(validation.IsQualifiedName(r.Key))+len(validation.IsValidLabelValue(value)) > 0 {
		return ""
	}
	switch bound, _ := strconv.Atoi(value); r.Operator {
	case corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpDoesNotExist:
		return r.Key + "-"
	case corev1.NodeSelectorOpGt:
		value = strconv.Itoa(bound + 1)
	case corev1.NodeSelectorOpLt:
		if bound <= 0 {
			return ""
		}
		value = strconv.Itoa(bound - 1)
	}
	return r.Key + "=" + value
}

// misspelt points out a value that people use, but no kubelet does.
func misspelt(r corev1.NodeSelectorRequirement) string {
	for _, value := range r.Values {
		var right string
		if p, err := report.ParsePlatform(value); err == nil && isArch(r.Key) {
			right = platform.Arch(p)
		} else if p, err := report.ParsePlatform(value + "/amd64"); err == nil && isOS(r.Key) {
			right = platform.OS(p)
		}
		if right != "" && right != value && !slices.Contains(r.Values, right) {
			return fmt.Sprintf("Nodes are labelled %s, never %s.", right, value)
		}
	}
	return ""
}

// effort ranks sets of obstacles: one that only a change to the pod's demands
// removes outweighs any number of taints and labels.
func effort(list []obstacle) int {
	total := 0
	for _, o := range list {
		total++
		if o.taint == nil && o.label == "" {
			total += 1000
		}
	}
	return total
}

// maxReasons bounds a message about nodes that each have a taint of their own.
const maxReasons = 6

// Explain says why none of the nodes accepts the pod, counting them as the
// scheduler does. The remedy is for the node that is nearest to accepting it.
func (p Pod) Explain(nodes []*Node) Refusal {
	if name := p.Pinned(); name != "" {
		i := slices.IndexFunc(nodes, func(n *Node) bool { return n.Name == name })
		if i < 0 {
			return Refusal{
				Reason: fmt.Sprintf("0/%d nodes are available: it is tied to the node %s, which is not among them", len(nodes), name),
				Remedy: remedy.Say("Name a node that exists, or leave the choice to the scheduler."),
			}
		}
		nodes = nodes[i : i+1]
	}
	counts := map[string]int{}
	var nearest *Node
	var least []obstacle
	for _, n := range nodes {
		list := p.obstacles(n)
		for _, o := range list {
			counts[o.String()]++
		}
		if nearest == nil || effort(list) < effort(least) {
			nearest, least = n, list
		}
	}
	if nearest == nil {
		return Refusal{Reason: "there are no nodes", Remedy: remedy.Say("Add a node to the cluster.")}
	}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%d node(s) %s", counts[reason], reason)
	}
	if len(reasons) > maxReasons {
		reasons = append(reasons[:maxReasons], fmt.Sprintf("and %d more reasons", len(reasons)-maxReasons))
	}
	return Refusal{
		Reason: fmt.Sprintf("0/%d nodes are available: %s", len(nodes), strings.Join(reasons, ", ")),
		Remedy: removal(nearest, least),
	}
}

// ExplainPlatform says why the pod does not admit a platform.
func (p Pod) ExplainPlatform(target report.Platform) Refusal {
	n := anyNode(target)
	list := p.onPlatform().obstacles(n)
	demands := make([]string, len(list))
	for i, o := range list {
		demands[i] = o.demand
	}
	return Refusal{Reason: "it has " + strings.Join(demands, " and "), Remedy: removal(n, list)}
}

func (o obstacle) String() string {
	switch {
	case o.taint == nil:
		return "didn't match " + o.demand
	case cordon.MatchTaint(o.taint):
		return "were cordoned (unschedulable)"
	}
	return "had untolerated taint " + o.taint.ToString()
}

// removal lists the steps that remove the obstacles between a pod and a node.
func removal(n *Node, list []obstacle) remedy.Steps {
	var steps remedy.Steps
	var tolerations, untaint, labels []string
	for _, o := range list {
		switch {
		case o.taint != nil && cordon.MatchTaint(o.taint):
			steps = steps.Say("Uncordon the node:").Run("kubectl", "uncordon", n.Name)
		case o.taint != nil && condition(o.taint.Key):
			steps = steps.Say("The taint %s reports the node's condition, and goes when that is mended. See:", o.taint.Key).
				Run("kubectl", "describe", "node", n.Name)
		case o.taint != nil:
			tolerations = append(tolerations, toleration(o.taint))
			untaint = append(untaint, o.taint.Key+":"+string(o.taint.Effect)+"-")
		case o.label != "":
			labels = append(labels, o.label)
		default:
			steps = steps.Say("Remove the %s, or change it to admit %s. %s", o.demand, cmp.Or(n.Name, string(n.Platform)), o.hint)
		}
	}
	if len(tolerations) > 0 {
		steps = steps.Say("Add a toleration to the pod:").Show(append([]string{"tolerations:"}, tolerations...)...)
		steps = steps.Say("or, if any pod may run on that node, remove the taint:").Run(append([]string{"kubectl", "taint", "node", n.Name}, untaint...)...)
	}
	if len(labels) > 0 {
		command := slices.Concat([]string{"kubectl", "label", "node", n.Name}, labels, []string{"--overwrite"})
		steps = steps.Say("Label the node, unless the pod is meant for others:").Run(command...)
	}
	return steps
}

// condition reports whether a taint is one that Kubernetes sets on a sick node,
// and would set again if it were removed.
func condition(key string) bool {
	return slices.Contains([]string{
		corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure,
		corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized",
	}, key)
}

func toleration(t *corev1.Taint) string {
	match := "operator: Exists"
	if t.Value != "" {
		match = "value: " + strconv.Quote(t.Value)
	}
	return fmt.Sprintf("- {key: %q, %s, effect: %s}", t.Key, match, t.Effect)
}
