// Package fleet adds up the usage of nodes by pool or label, and works out what their free room would take.
package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiquota "k8s.io/apiserver/pkg/quota/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// Group is the sum of some nodes.
type Group struct {
	// Name is empty for the nodes that have no pool, or lack the label.
	Name  string `json:"name"`
	Nodes int    `json:"nodes"`
	// Closed counts those of them that take no ordinary pod.
	Closed int `json:"closed,omitempty"`
	// Resources has those that the group is measured in: its accelerators, or without any its CPUs.
	Resources []corev1.ResourceName `json:"resources"`

	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	Used     corev1.ResourceList `json:"used,omitempty"`
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
	Free     corev1.ResourceList `json:"free,omitempty"`
	Stranded corev1.ResourceList `json:"stranded,omitempty"`

	// Largest has, for each of Resources that is free, the gang of the largest pods and then that of the smallest.
	Largest []Gang `json:"largest,omitempty"`
}

// Gang is a number of equal pods. It counts one resource, and no quota or constraint.
type Gang struct {
	Pods     int64               `json:"pods"`
	Each     int64               `json:"each"`
	Resource corev1.ResourceName `json:"resource"`
}

// String reads like "3 pods of 8 GPUs".
func (g Gang) String() string {
	each := fmt.Sprint(g.Each, " ", g.Resource)
	if unit, named := units[g.Resource]; named {
		each = terminal.Count(g.Each, unit)
	}
	return terminal.Count(g.Pods, "pod") + " of " + each
}

var units = map[corev1.ResourceName]string{corev1.ResourceCPU: "CPU", "nvidia.com/gpu": "GPU", "amd.com/gpu": "GPU"}

// Groups sums the nodes by their Group. It is sorted by name, with the nameless last.
func Groups(nodes []visibilityv1alpha1.NodeUsage) []Group {
	members := map[string][]visibilityv1alpha1.NodeUsage{}
	for _, node := range nodes {
		members[node.Group] = append(members[node.Group], node)
	}
	groups := make([]Group, 0, len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		groups = append(groups, Sum(name, members[name]))
	}
	if len(groups) > 0 && groups[0].Name == "" {
		return append(groups[1:], groups[0])
	}
	return groups
}

// Sum makes one group of the nodes.
func Sum(name string, nodes []visibilityv1alpha1.NodeUsage) Group {
	g := Group{Name: name, Nodes: len(nodes)}
	for i := range nodes {
		node := &nodes[i]
		if node.Closed != "" {
			g.Closed++
		}
		if node.Accelerator != "" && !slices.Contains(g.Resources, node.Accelerator) {
			g.Resources = append(g.Resources, node.Accelerator)
		}
		g.Capacity, g.Used, g.Reserved = apiquota.Add(g.Capacity, node.Capacity), apiquota.Add(g.Used, node.Used), apiquota.Add(g.Reserved, node.Reserved)
		g.Free, g.Stranded = apiquota.Add(g.Free, node.Free), apiquota.Add(g.Stranded, node.Stranded)
	}
	if slices.Sort(g.Resources); len(g.Resources) == 0 {
		g.Resources = []corev1.ResourceName{corev1.ResourceCPU}
	}
	for _, resource := range g.Resources {
		g.Largest = append(g.Largest, largest(nodes, resource)...)
	}
	return g
}

func largest(nodes []visibilityv1alpha1.NodeUsage, resource corev1.ResourceName) (gangs []Gang) {
	var widest int64
	for i := range nodes {
		widest = max(widest, free(&nodes[i], resource, 1).room)
	}
	if widest == 0 {
		return nil
	}
	for _, each := range slices.Compact([]int64{widest, 1}) {
		gang := Gang{Each: each, Resource: resource}
		for i := range nodes {
			gang.Pods += free(&nodes[i], resource, each).pods
		}
		gangs = append(gangs, gang)
	}
	return gangs
}

// vacancy is the whole units of a resource that new pods can have on a node, and how many pods of some size that makes.
type vacancy struct{ room, pods int64 }

func free(node *visibilityv1alpha1.NodeUsage, resource corev1.ResourceName, each int64) vacancy {
	quantity := node.Free[resource]
	room := quantity.MilliValue() / 1000
	pods := room / each
	if _, counted := node.Capacity[corev1.ResourcePods]; counted {
		pods = min(pods, node.Free.Pods().Value())
	}
	if pods <= 0 {
		return vacancy{}
	}
	return vacancy{room, pods}
}

// Measure is the resource that a node is measured in.
func Measure(node *visibilityv1alpha1.NodeUsage) corev1.ResourceName {
	return cmp.Or(node.Accelerator, corev1.ResourceCPU)
}
