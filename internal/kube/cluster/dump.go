// Package cluster reads the nodes and pods of a cluster, from what kubectl
// printed or from the API server.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/kube/owner"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/report"
)

// Snapshot is a cluster at one moment.
type Snapshot struct {
	Nodes []corev1.Node
	Pods  []Pod
	// Notes say what could not be read.
	Notes []string
}

// Pod is a pod, with where it came from.
type Pod struct {
	Object *corev1.Pod
	// Origin names the pod's owner, and locates the pod in a dump.
	Origin report.Origin
	// Lines gives the line of each container's image, by the container's name.
	Lines map[string]int
}

// ReadNodes reads what "kubectl get nodes" prints as YAML or JSON. The path
// "-" is stdin. Other objects are passed over, and no node is an error.
func ReadNodes(path string, stdin io.Reader) ([]corev1.Node, error) {
	d := dump{nodesOnly: true}
	if err := d.read(path, stdin); err != nil {
		return nil, err
	}
	if len(d.Nodes) == 0 {
		return nil, &document.Error{File: d.file, Err: errors.New("holds no Node: give it the output of kubectl get nodes -o yaml")}
	}
	return d.Nodes, nil
}

// ReadDump reads what "kubectl get nodes,pods" prints as YAML or JSON, from one
// file or several. The path "-" is stdin. An object that is given twice counts
// as it was given last. Of a [Healthy] pod only the namespace is kept.
func ReadDump(files []string, stdin io.Reader) (*Snapshot, error) {
	var d dump
	for _, path := range files {
		if err := d.read(path, stdin); err != nil {
			return nil, err
		}
	}
	for i := range d.Pods {
		pod := &d.Pods[i]
		pod.Origin.Kind, pod.Origin.Name = d.owners.Of("Pod", &pod.Object.ObjectMeta)
	}
	return &d.Snapshot, nil
}

type dump struct {
	Snapshot
	nodesOnly bool
	file      string
	owners    owner.Index
	nodeAt    map[string]int
	podAt     map[string]int
	healthy   map[string]*corev1.Pod
}

func (d *dump) read(path string, stdin io.Reader) error {
	if d.owners == nil {
		d.owners, d.nodeAt, d.podAt, d.healthy = owner.Index{}, map[string]int{}, map[string]int{}, map[string]*corev1.Pod{}
	}
	var data []byte
	var err error
	d.file = filepath.ToSlash(filepath.Clean(paths.Relative(path)))
	if path == "-" {
		d.file = "<stdin>"
		data, err = document.Read(d.file, stdin)
	} else {
		data, err = document.ReadFile(path)
	}
	if err != nil {
		return err
	}
	add := func(object *yaml.Node, kind string) {
		if err == nil {
			err = d.add(object, kind)
		}
	}
	if document.EachObjectApart(data, add) {
		return err
	}
	// What has been added is replaced as it is read again.
	docs, err := document.Parse(d.file, data)
	for _, doc := range docs {
		document.EachObject(doc, add)
	}
	return err
}

func (d *dump) add(object *yaml.Node, kind string) error {
	var err error
	switch core := cmp.Or(document.String(object, "apiVersion"), "v1") == "v1"; {
	case kind == "Node" && core: // Longhorn and Calico have kinds of this name too
		err = d.addNode(object)
	case d.nodesOnly:
	case kind == "Pod" && core:
		err = d.addPod(object)
	default:
		d.owners.Add(kind, document.Get(object, "metadata"))
	}
	if err != nil {
		return &document.Error{File: d.file, Line: object.Line, Err: err}
	}
	return nil
}

// addNode takes values as they are written, so that a node typed by hand may
// say "gpu: true".
func (d *dump) addNode(object *yaml.Node) error {
	var node corev1.Node
	if node.Name = document.String(object, "metadata", "name"); node.Name == "" {
		return errors.New("a Node has no metadata.name")
	}
	node.Labels = map[string]string{}
	for key, value := range document.Pairs(document.Get(object, "metadata", "labels")) {
		node.Labels[key.Value] = document.String(value)
	}
	node.Spec.Unschedulable = slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(document.String(object, "spec", "unschedulable")))
	taints := document.Get(object, "spec", "taints")
	if !document.IsNull(taints) && !document.IsList(taints) {
		return fmt.Errorf("spec.taints of the Node %s is not a list", node.Name)
	}
	for _, item := range document.Items(taints) {
		taint := corev1.Taint{Key: document.String(item, "key"), Value: document.String(item, "value"), Effect: corev1.TaintEffect(document.String(item, "effect"))}
		effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
		if taint.Key == "" || !slices.Contains(effects, taint.Effect) {
			return fmt.Errorf("a taint of the Node %s needs a key, and the effect NoSchedule, PreferNoSchedule or NoExecute", node.Name)
		}
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
	node.Status.NodeInfo.OperatingSystem = document.String(object, "status", "nodeInfo", "operatingSystem")
	node.Status.NodeInfo.Architecture = document.String(object, "status", "nodeInfo", "architecture")
	// Such a node would drop out of the required platforms unnoticed.
	if d.nodesOnly && schedule.NewNode(&node).Platform == "" {
		return fmt.Errorf("the Node %s has neither a %s label nor status.nodeInfo.architecture", node.Name, corev1.LabelArchStable)
	}
	d.Nodes = put(d.Nodes, d.nodeAt, node.Name, node)
	return nil
}

func (d *dump) addPod(object *yaml.Node) error {
	name, namespace := document.String(object, "metadata", "name"), document.String(object, "metadata", "namespace")
	if name == "" { // it would take the place of another such pod
		return errors.New("a Pod has no metadata.name")
	}
	pod := Pod{Object: &corev1.Pod{}, Lines: map[string]int{}}
	err := document.Decode(document.Get(object, "status"), &pod.Object.Status)
	if err == nil && Healthy(&pod.Object.Status) {
		d.Pods = put(d.Pods, d.podAt, namespace+"/"+name, Pod{Object: d.healthyIn(namespace)})
		return nil
	}
	err = cmp.Or(err,
		document.Decode(document.Get(object, "metadata"), &pod.Object.ObjectMeta),
		document.Decode(document.Get(object, "spec"), &pod.Object.Spec),
	)
	if err != nil {
		return fmt.Errorf("the Pod %s is not valid: %w", name, err)
	}
	trim(pod.Object)
	pod.Origin = report.Origin{Namespace: pod.Object.Namespace, File: d.file, Line: object.Line}
	for _, list := range []string{"initContainers", "containers"} {
		for _, container := range document.Items(object, "spec", list) {
			pod.Lines[document.String(container, "name")] = cmp.Or(document.Get(container, "image"), container).Line
		}
	}
	d.Pods = put(d.Pods, d.podAt, namespace+"/"+name, pod)
	return nil
}

// Healthy reports whether a pod has completed, or runs with every container ready.
func Healthy(status *corev1.PodStatus) bool {
	unready := func(c corev1.ContainerStatus) bool {
		return !c.Ready || c.State.Running == nil || c.State.Waiting != nil || c.State.Terminated != nil
	}
	unfinished := func(c corev1.ContainerStatus) bool {
		completed := c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		return unready(c) && !completed
	}
	ready := !slices.ContainsFunc(status.ContainerStatuses, unready) && !slices.ContainsFunc(status.InitContainerStatuses, unfinished)
	return status.Phase == corev1.PodSucceeded || (status.Phase == corev1.PodRunning && ready)
}

// healthyIn returns the object that stands for every healthy pod of a namespace.
// Those are most of a dump, and are only counted.
func (d *dump) healthyIn(namespace string) *corev1.Pod {
	if d.healthy[namespace] == nil {
		d.healthy[namespace] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	}
	return d.healthy[namespace]
}

// trim drops the bulk of a pod that says nothing of whether it can start.
func trim(pod *corev1.Pod) { pod.ManagedFields, pod.Annotations = nil, nil }

// put appends item to list, or replaces the one that has the same key.
func put[T any](list []T, at map[string]int, key string, item T) []T {
	if i, ok := at[key]; ok {
		list[i] = item
		return list
	}
	at[key] = len(list)
	return append(list, item)
}
