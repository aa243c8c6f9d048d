package schedule

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/report"
)

// Cluster is the nodes of a run. Without any, only the os and arch labels of a
// platform are known.
type Cluster struct {
	Nodes     []*Node
	ByName    map[string]*Node
	Platforms []report.Platform
	// reached and refused spare a dump's many alike pods from each meeting every node.
	reached map[string][]report.Platform
	refused map[string]Refusal
}

// NewCluster returns the cluster of some nodes, or of none.
func NewCluster(objects []corev1.Node) *Cluster {
	nodes := NewNodes(objects)
	c := &Cluster{
		Nodes: nodes, ByName: map[string]*Node{}, Platforms: Platforms(nodes),
		reached: map[string][]report.Platform{}, refused: map[string]Refusal{},
	}
	for _, n := range nodes {
		c.ByName[n.Name] = n
	}
	return c
}

// Reach returns the platforms of the nodes that accept a pod, with "" for a
// node that names none.
func (c *Cluster) Reach(pod Pod) []report.Platform {
	if len(c.Nodes) == 0 {
		return nil
	}
	key := pod.Key()
	list, ok := c.reached[key]
	if !ok {
		for _, n := range pod.Fits(c.Nodes) {
			if !slices.Contains(list, n.Platform) {
				list = append(list, n.Platform)
			}
		}
		c.reached[key] = list
	}
	return list
}

// Explain says why no node of platform p accepts a pod, or none at all if p is empty.
func (c *Cluster) Explain(pod Pod, p report.Platform) Refusal {
	key := pod.Key() + string(p)
	refusal, ok := c.refused[key]
	if !ok {
		refusal = pod.Explain(slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return p != "" && !Alike(n.Platform, p) }))
		c.refused[key] = refusal
	}
	return refusal
}

// Key is the same for pods that are placed alike.
func (p Pod) Key() string {
	key, _ := json.Marshal(p) // plain data
	return string(key)
}
