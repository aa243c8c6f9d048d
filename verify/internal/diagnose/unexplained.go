package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify/internal/check"
)

// otherCauses gives a finding for all that no image has explained. Replicas
// that are stuck alike share one.
func otherCauses(r *check.Run, stuck []*stuckPod) []report.Finding {
	type key struct {
		check                                     report.Check
		namespace, kind, name, container, message string
		over                                      bool
	}
	var findings []report.Finding
	var pods [][]*stuckPod
	at := map[key]int{}
	add := func(p *stuckPod, origin report.Origin, f report.Finding) {
		k := key{f.Check, origin.Namespace, origin.Kind, origin.Name, origin.Container, f.Message, p.over()}
		i, ok := at[k]
		if !ok {
			f.Severity, f.Title = report.Error, check.Title(f.Check)
			remedy.Set(&f, f.Steps)
			if p.over() {
				f.Severity = report.Warning
			}
			i, at[k], findings, pods = len(findings), len(findings), append(findings, f), append(pods, nil)
		}
		findings[i].Origins, pods[i] = append(findings[i].Origins, origin), append(pods[i], p)
	}
	for _, p := range stuck {
		if len(p.symptoms) == 0 {
			add(p, p.Origin, untried(r, p))
			continue
		}
		symptoms := p.symptoms
		if symptoms[0].stage == check.Waiting { // they all wait for the same thing
			if slices.ContainsFunc(symptoms, func(sy *symptom) bool { return sy.explained }) {
				continue
			}
			symptoms = symptoms[:1]
		}
		for _, sy := range symptoms {
			if !sy.explained {
				add(p, sy.reference().Origin, unexplained(r, sy))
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
func unexplained(r *check.Run, sy *symptom) report.Finding {
	p := sy.pod
	steps := p.readEvents("")
	switch sy.stage {
	case check.Pulling:
		steps = p.readEvents(sy.pullAdvice())
	case check.Starting:
		logs := append(p.kubectl("logs"), "-c", sy.container.Name)
		if !p.over() {
			logs = append(logs, "--previous")
		}
		steps = remedy.Say("Read what it printed:").Run(logs...)
		if !r.Deep {
			steps = steps.Say(`If that says "exec format error" or "no such file", run again with --deep, which opens the image.`)
		}
	}
	return report.Finding{
		Check: report.Unexplained, Steps: steps,
		Message: fmt.Sprintf("(%s): %s: the image %s %s%s", sy.reason, notOurs, sy.container.Image, sy.ruledOut, quoted("kubelet", sy.detail)),
	}
}

// pullAdvice says where to look when a pull fails and the image is not known to be at fault.
func (sy *symptom) pullAdvice() string {
	var secrets []string
	for _, secret := range sy.pod.Object.Spec.ImagePullSecrets {
		secrets = append(secrets, secret.Name)
	}
	switch {
	case sy.container.Image == "auto":
		return "Enable Istio's injection for its namespace, check that istiod runs, and delete the pod so that it is made again."
	case sy.container.ImagePullPolicy == corev1.PullNever:
		return "Its imagePullPolicy is Never: load the image onto the node, or let the node pull it."
	case len(secrets) > 0:
		return "Check that its imagePullSecrets (" + phrase.Some(secrets, 3) + ") exist in its namespace and may pull the image, and that the node can reach the registry."
	}
	return "Check that the node can reach the registry, has any credentials that it needs and is not rate-limited."
}

// ourReasons matches the scheduler's reasons that are about selectors, taints and cordons.
var ourReasons = regexp.MustCompile(`^\d+ node\(s\) (had (untolerated )?taint|didn't match (Pod's )?node (affinity|selector)|were unschedulable)|^that the pod didn't tolerate`)

// untried explains a pod none of whose containers has been tried.
func untried(r *check.Run, p *stuckPod) report.Finding {
	spec, status := &p.Object.Spec, &p.Object.Status
	lead := "(" + cmp.Or(status.Reason, string(status.Phase), "no status") + "): "
	f := report.Finding{Check: report.Unexplained, Message: lead + notOurs, Steps: p.readEvents("")}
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
	pod, nodes := schedule.NewPod(spec, p.Origin.Kind == "DaemonSet"), r.Cluster.Nodes
	switch {
	case len(nodes) > 0 && len(r.Cluster.Reach(pod)) == 0:
		refusal := r.Cluster.Explain(pod, "")
		return report.Finding{Check: report.Unschedulable, Message: lead + refusal.Reason, Steps: refusal.Remedy}
	case len(nodes) == 0 && onlyOurReasons(said):
		f.Check, f.Message = report.Unschedulable, lead+"no node accepts it"
		f.Steps = remedy.Say("Add the toleration, or label a node. Given the nodes, with --nodes, archcheck prints the commands.")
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

// readEvents is the remedy that follows advice, which may be empty.
func (p *stuckPod) readEvents(advice string) remedy.Steps {
	return remedy.Text(strings.TrimSpace(advice + " Read the pod's events:")).Run(p.kubectl("describe", "pod")...)
}

// kubectl returns a command on the pod.
func (p *stuckPod) kubectl(verb ...string) []string {
	return slices.Concat([]string{"kubectl"}, verb, []string{"-n", cmp.Or(p.Object.Namespace, "default"), p.Object.Name})
}
