package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/report"
)

// otherCauses gives a finding for all that no image has explained. Replicas
// that are stuck alike share one.
func (r *run) otherCauses(patients []*patient) []report.Finding {
	type key struct {
		check                                     report.Check
		namespace, kind, name, container, message string
		over                                      bool
	}
	var findings []report.Finding
	var pods [][]*patient
	at := map[key]int{}
	add := func(p *patient, origin report.Origin, f report.Finding) {
		k := key{f.Check, origin.Namespace, origin.Kind, origin.Name, origin.Container, f.Message, p.over()}
		i, ok := at[k]
		if !ok {
			if f.Severity = report.Error; p.over() {
				f.Severity = report.Warning
			}
			i, at[k], findings, pods = len(findings), len(findings), append(findings, f), append(pods, nil)
		}
		findings[i].Origins, pods[i] = append(findings[i].Origins, origin), append(pods[i], p)
	}
	for _, p := range patients {
		if len(p.symptoms) == 0 {
			add(p, p.Origin, r.untried(p))
			continue
		}
		symptoms := p.symptoms
		if symptoms[0].stage == waiting { // they all wait for the same thing
			if slices.ContainsFunc(symptoms, func(sy *symptom) bool { return sy.explained }) {
				continue
			}
			symptoms = symptoms[:1]
		}
		for _, sy := range symptoms {
			if !sy.explained {
				add(p, sy.reference().Origin, r.unexplained(sy))
			}
		}
	}
	for i := range findings {
		findings[i].Message = podNames(pods[i]) + " " + findings[i].Message
	}
	return findings
}

const notOurs = "the cause is none that archcheck checks"

// unexplained says what is known of a container whose image is not at fault.
func (r *run) unexplained(sy *symptom) report.Finding {
	p := sy.patient
	remedy := "Read the pod's events:\n" + p.kubectl("describe pod")
	switch sy.stage {
	case pulling:
		remedy = sy.pullAdvice() + " " + remedy
	case starting:
		remedy = "Read what it printed:\n" + p.kubectl("logs") + " -c " + schedule.Quote(sy.container.Name)
		if !p.over() {
			remedy += " --previous"
		}
		if !r.Deep {
			remedy += "\nIf that says \"exec format error\" or \"no such file\", run again with --deep, which opens the image."
		}
	}
	return report.Finding{
		Check: report.Unexplained, Remedy: remedy,
		Message: fmt.Sprintf("(%s): %s: the image %s %s%s", sy.reason, notOurs, sy.container.Image, sy.ruledOut, quoted("kubelet", sy.detail)),
	}
}

// pullAdvice says where to look when a pull fails and the image is not known to be at fault.
func (sy *symptom) pullAdvice() string {
	var secrets []string
	for _, secret := range sy.patient.Object.Spec.ImagePullSecrets {
		secrets = append(secrets, secret.Name)
	}
	switch {
	case sy.container.Image == "auto":
		return "Enable Istio's injection for its namespace, check that istiod runs, and delete the pod so that it is made again."
	case sy.container.ImagePullPolicy == corev1.PullNever:
		return "Its imagePullPolicy is Never: load the image onto the node, or let the node pull it."
	case len(secrets) > 0:
		return "Check that its imagePullSecrets (" + some(secrets) + ") exist in its namespace and may pull the image, and that the node can reach the registry."
	}
	return "Check that the node can reach the registry, has any credentials that it needs and is not rate-limited."
}

// ourReasons matches the scheduler's reasons that are about selectors, taints and cordons.
var ourReasons = regexp.MustCompile(`^\d+ node\(s\) (had (untolerated )?taint|didn't match (Pod's )?node (affinity|selector)|were unschedulable)|^that the pod didn't tolerate`)

// untried explains a pod none of whose containers has been tried.
func (r *run) untried(p *patient) report.Finding {
	spec, status := &p.Object.Spec, &p.Object.Status
	lead := "(" + cmp.Or(status.Reason, string(status.Phase), "no status") + "): "
	f := report.Finding{Check: report.Unexplained, Message: lead + notOurs, Remedy: "Read the pod's events:\n" + p.kubectl("describe pod")}
	if spec.NodeName != "" || p.over() {
		f.Message += quoted("kubelet", status.Message)
		return f
	}
	var said string
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled {
			said, _, _ = strings.Cut(condition.Message, " preemption:")
		}
	}
	pod, nodes := schedule.NewPod(spec, p.Origin.Kind == "DaemonSet"), r.cluster.nodes
	switch {
	case len(nodes) > 0 && len(r.cluster.reach(pod)) == 0:
		refusal := r.cluster.explain(pod, "")
		return report.Finding{Check: report.Unschedulable, Message: lead + refusal.Reason, Remedy: refusal.Remedy}
	case len(nodes) == 0 && onlyOurReasons(said):
		f.Check, f.Message = report.Unschedulable, lead+"no node accepts it"
		f.Remedy = "Add the toleration, or label a node. Given the nodes, with --nodes, archcheck prints the commands."
	case len(spec.SchedulingGates) > 0:
		f.Message += ": it is held by the scheduling gate " + spec.SchedulingGates[0].Name
	case len(nodes) > 0:
		f.Message += ": selectors, affinity and taints leave it a node"
	default:
		f.Message = lead + "it has not been scheduled, and without the nodes archcheck cannot say why"
	}
	f.Message += quoted("scheduler", said)
	return f
}

// onlyOurReasons reports whether the scheduler turned every node down for a
// selector, a taint or a cordon.
func onlyOurReasons(message string) bool {
	_, reasons, ok := strings.Cut(message, "nodes are available: ")
	return ok && !slices.ContainsFunc(strings.Split(reasons, ", "), func(reason string) bool { return !ourReasons.MatchString(reason) })
}

// kubectl returns a line of a remedy that runs a command on the pod.
func (p *patient) kubectl(command string) string {
	return fmt.Sprintf("  kubectl %s -n %s %s", command, schedule.Quote(cmp.Or(p.Object.Namespace, "default")), schedule.Quote(p.Object.Name))
}
