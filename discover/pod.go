package discover

import (
	"encoding/json"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// pod is a decoded pod spec, and its containers by the nodes they came from.
type pod struct {
	// workload is apart, since references keep it, and must not keep those nodes.
	workload   *Workload
	containers map[*yaml.Node]*corev1.Container
}

func readPod(node *yaml.Node, origin report.Origin, partial bool) *pod {
	p := &pod{workload: &Workload{Origin: origin, Partial: partial}, containers: map[*yaml.Node]*corev1.Container{}}
	spec := &p.workload.Pod
	fields := fieldsOf(node)
	for _, key := range []string{"containers", "initContainers", "ephemeralContainers"} {
		delete(fields, key)
	}
	decodeFields(fields, spec)
	spec.Containers = p.readContainers(document.Items(node, "containers"))
	spec.InitContainers = p.readContainers(document.Items(node, "initContainers"))
	for _, container := range p.readContainers(document.Items(node, "ephemeralContainers")) {
		common := corev1.EphemeralContainerCommon(container)
		spec.EphemeralContainers = append(spec.EphemeralContainers, corev1.EphemeralContainer{EphemeralContainerCommon: common})
	}
	return p
}

func (p *pod) readContainers(nodes []*yaml.Node) []corev1.Container {
	if len(nodes) == 0 {
		return nil
	}
	containers := make([]corev1.Container, len(nodes))
	for i, node := range nodes {
		decodeFields(fieldsOf(node), &containers[i])
		p.containers[node] = &containers[i]
	}
	return containers
}

// decodeFields fills out with every field that decodes. One odd quantity must
// not cost a pod its placement, and judging it is the API server's job.
func decodeFields[T any](fields map[string]any, out *T) {
	decode := func(fields map[string]any) bool {
		data, err := json.Marshal(fields)
		return err == nil && kubejson.Unmarshal(data, out) == nil
	}
	if !decode(fields) {
		for key, value := range fields {
			decode(map[string]any{key: value})
		}
	}
}

func fieldsOf(node *yaml.Node) map[string]any {
	fields := map[string]any{}
	for key, value := range document.Pairs(node) {
		fields[key.Value] = podValue(value, key.Value, false)
	}
	return fields
}

// podValue is [document.Value], but keeps as text the unquoted numbers and
// booleans that stand where a pod spec has strings.
func podValue(node *yaml.Node, key string, text bool) any {
	switch key {
	case "nodeSelector", "values", "value", "command", "args", "name":
		text = true
	case "sizeLimit":
		return nil // a bad quantity here would hide the volumes after it
	}
	switch {
	case document.IsMap(node):
		fields := map[string]any{}
		for k, value := range document.Pairs(node) {
			fields[k.Value] = podValue(value, k.Value, text)
		}
		return fields
	case document.IsList(node):
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = podValue(item, "", text)
		}
		return items
	case text:
		if !document.IsNull(node) {
			return node.Value
		}
	}
	return document.Value(node)
}
