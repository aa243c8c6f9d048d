package check

import (
	"encoding/json"
	"slices"

	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// cluster is the nodes of a run. Without any, only the os and arch labels of a
// platform are known.
type cluster struct {
	nodes     []*schedule.Node
	byName    map[string]*schedule.Node
	platforms []report.Platform
	// reached and refused spare a dump's many alike pods from each meeting every node.
	reached map[string][]report.Platform
	refused map[string]schedule.Refusal
}

func newCluster(nodes []*schedule.Node) *cluster {
	c := &cluster{
		nodes: nodes, byName: map[string]*schedule.Node{}, platforms: schedule.Platforms(nodes),
		reached: map[string][]report.Platform{}, refused: map[string]schedule.Refusal{},
	}
	for _, n := range nodes {
		c.byName[n.Name] = n
	}
	return c
}

// reach returns the platforms of the nodes that accept a pod, with "" for a
// node that names none.
func (c *cluster) reach(pod schedule.Pod) []report.Platform {
	if len(c.nodes) == 0 {
		return nil
	}
	key := keyOf(pod)
	list, ok := c.reached[key]
	if !ok {
		for _, n := range pod.Fits(c.nodes) {
			if !slices.Contains(list, n.Platform) {
				list = append(list, n.Platform)
			}
		}
		c.reached[key] = list
	}
	return list
}

// explain says why no node of platform p accepts a pod, or none at all if p is empty.
func (c *cluster) explain(pod schedule.Pod, p report.Platform) schedule.Refusal {
	key := keyOf(pod) + string(p)
	refusal, ok := c.refused[key]
	if !ok {
		refusal = pod.Explain(slices.DeleteFunc(slices.Clone(c.nodes), func(n *schedule.Node) bool { return p != "" && !schedule.Alike(n.Platform, p) }))
		c.refused[key] = refusal
	}
	return refusal
}

func keyOf(pod schedule.Pod) string {
	key, _ := json.Marshal(pod) // plain data
	return string(key)
}

// anyAlike reports whether a node of one of the platforms looks like one of p.
func anyAlike(list []report.Platform, p report.Platform) bool {
	return slices.ContainsFunc(list, func(other report.Platform) bool { return schedule.Alike(other, p) })
}

// notes says which required platforms the nodes could tell nothing about.
func (c *cluster) notes(subjects []*subject) []string {
	var absent []report.Platform
	for _, s := range subjects {
		for _, u := range s.uses {
			for _, p := range u.held {
				if len(c.nodes) > 0 && u.Workload != nil && !anyAlike(c.platforms, p) && !slices.Contains(absent, p) {
					absent = append(absent, p)
				}
			}
		}
	}
	if absent == nil {
		return nil
	}
	return []string{"None of the nodes is " + platform.Join(platform.Set(absent)) + ", so only the os and arch labels counted there."}
}
