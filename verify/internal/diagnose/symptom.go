package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/kube/cluster"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify/internal/check"
)

// stuckPod is a pod that does not run.
type stuckPod struct {
	cluster.Pod
	workload discover.Workload
	// symptoms is empty if none of its containers has been tried.
	symptoms []*symptom
}

// symptom is a container that does not run.
type symptom struct {
	pod       *stuckPod
	container *corev1.Container
	stage     check.Stage
	// reason is the kubelet's word for it, and detail the rest of what it says.
	reason, detail string
	// pulled is the digest that the node has, if it is known.
	pulled string

	explained bool
	ruledOut  string
}

// crashLoop is how many restarts mark a container that is caught between two crashes.
const crashLoop = 3

var pullReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
}

// readPod returns nil for a pod that runs, has completed or is being deleted.
func readPod(pod cluster.Pod) *stuckPod {
	spec, status := &pod.Object.Spec, &pod.Object.Status
	if cluster.Healthy(status) || pod.Object.DeletionTimestamp != nil {
		return nil
	}
	if pod.Origin.Kind == "" {
		pod.Origin.Kind, pod.Origin.Name, pod.Origin.Namespace = "Pod", pod.Object.Name, pod.Object.Namespace
	}
	pod.Origin.Via = report.Container
	p := &stuckPod{Pod: pod, workload: discover.Workload{Origin: pod.Origin, Pod: *spec, Live: true}}
	var untried []*symptom
	examine := func(containers []corev1.Container, statuses []corev1.ContainerStatus, mustKeepRunning bool) {
		for i := range containers {
			sy := &symptom{pod: p, container: &containers[i], stage: check.Waiting, reason: string(cmp.Or(status.Phase, "no status"))}
			j := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == containers[i].Name })
			switch {
			case j >= 0 && !sy.read(&statuses[j], mustKeepRunning):
			case sy.stage == check.Waiting:
				untried = append(untried, sy)
			default:
				p.symptoms = append(p.symptoms, sy)
			}
		}
	}
	examine(spec.InitContainers, status.InitContainerStatuses, false)
	examine(spec.Containers, status.ContainerStatuses, cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways)
	switch {
	case p.over() && status.Reason != "": // evicted, or past its deadline
		p.symptoms = nil
	case len(p.symptoms) > 0:
	case status.Phase == corev1.PodRunning:
		return nil
	case spec.NodeName != "" && status.Phase == corev1.PodPending:
		p.symptoms = untried
	}
	return p
}

// over reports whether the pod has failed for good, so that it is a record of
// the past and no longer stuck.
func (p *stuckPod) over() bool { return p.Object.Status.Phase == corev1.PodFailed }

// read fills in the symptom from a container's status, and reports whether there is one.
func (sy *symptom) read(status *corev1.ContainerStatus, mustKeepRunning bool) bool {
	state, ended := status.State, status.LastTerminationState.Terminated
	switch {
	case state.Waiting != nil:
		sy.reason, sy.detail = cmp.Or(state.Waiting.Reason, sy.reason), state.Waiting.Message
		switch reason := state.Waiting.Reason; {
		case slices.Contains(pullReasons, reason):
			sy.stage = check.Pulling
			return true // a digest in the status would be that of an earlier image
		case reason == "" || reason == "ContainerCreating" || reason == "PodInitializing":
			return true
		case reason == "CrashLoopBackOff" && ended != nil:
			sy.detail = "" // it says only how long the back-off is, and for which pod
		}
	case state.Terminated != nil:
		ended = state.Terminated
		keepsExiting := mustKeepRunning && status.RestartCount >= crashLoop
		if ended.ExitCode == 0 && !keepsExiting {
			return false
		}
		sy.reason = cmp.Or(ended.Reason, "Error")
	case state.Running != nil && !status.Ready && status.RestartCount >= crashLoop && ended != nil && ended.ExitCode != 0:
		sy.reason = "restarting"
	default:
		return false
	}
	sy.stage = check.Starting
	outOfMemory := ended != nil && ended.Reason == "OOMKilled"
	if sy.reason == "CreateContainerConfigError" || outOfMemory {
		sy.stage = check.Blocked
	}
	if ended != nil && sy.detail == "" {
		sy.detail = strings.TrimSpace(fmt.Sprintf("exit code %d (%s) %s", ended.ExitCode, cmp.Or(ended.Reason, "Error"), ended.Message))
	}
	// Without a repository, an imageID is the digest of the config, which no registry looks up.
	if _, digest, ok := strings.Cut(status.ImageID, "@"); ok {
		if _, err := imageref.Parse("image@" + digest); err == nil {
			sy.pulled = digest
		}
	}
	return true
}

// blamesShortName reports whether the runtime refused the name for want of a registry.
func (sy *symptom) blamesShortName() bool {
	return strings.Contains(strings.ReplaceAll(sy.detail, "-", " "), "short name")
}

func (sy *symptom) reference() discover.Reference {
	p, written := sy.pod, sy.container.Image
	ref := discover.Reference{Image: written, Origin: p.Origin, Kubernetes: true, Workload: &p.workload, Container: sy.container}
	ref.Origin.Written, ref.Origin.Container, ref.Origin.Line = written, sy.container.Name, cmp.Or(p.Lines[sy.container.Name], p.Origin.Line)
	var parsed imageref.Ref
	if parsed, ref.Err = imageref.Parse(written); ref.Err == nil {
		ref.Image = parsed.String()
	}
	return ref
}

func podsOf(symptoms []*symptom) string {
	stuck := make([]*stuckPod, len(symptoms))
	for i, sy := range symptoms {
		stuck[i] = sy.pod
	}
	return podNames(stuck)
}

// podNames names some pods for a sentence, and their node if they have one and the same.
func podNames(stuck []*stuckPod) string {
	var names []string
	node := stuck[0].Object.Spec.NodeName
	for _, p := range stuck {
		names = append(names, strings.TrimPrefix(p.Object.Namespace+"/"+p.Object.Name, "/"))
		if p.Object.Spec.NodeName != node {
			node = ""
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	text := "pods " + phrase.Some(names, 3)
	if len(names) == 1 {
		text = "pod " + names[0]
	}
	if node != "" {
		text += " on " + node
	}
	return text
}

// quoted returns what a part of Kubernetes says, to end a message with.
func quoted(who, text string) string {
	const most = 600 // a termination message can be a whole log
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) == 0 {
		return ""
	} else if len(runes) > most {
		runes = append(runes[:most], '…')
	}
	return "; the " + who + " says: " + string(runes)
}
