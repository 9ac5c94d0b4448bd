package core

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Node is the core's account of a node. It only narrows searches: whether a pod fits is the Placer's word.
type Node struct {
	Name string
	// object is nil for a name that only pods or slots still use.
	object         *corev1.Node
	capacity, used Amounts
	pods           []*Pod
	slots          []*slot
	// index is its place in cluster.nodes.
	index int
}

// cluster is all nodes together.
type cluster struct {
	capacity, used Amounts
	// The rest is computed on demand, and dropped when a node changes.
	nodes    []*Node
	admitted map[uint64][]bool
	domains  map[string][]domain
}

func (s *State) node(name string) *Node {
	n := s.nodes[name]
	if n == nil {
		n = &Node{Name: name}
		s.nodes[name] = n
	}
	return n
}

// SetNode adds or updates a node.
func (s *State) SetNode(object *corev1.Node) {
	n, capacity := s.node(object.Name), AmountsOf(object.Status.Allocatable, MaxRequest)
	before := n.object
	n.object = object
	if before != nil && slices.Equal(n.capacity, capacity) && maps.Equal(before.Labels, object.Labels) &&
		before.Spec.Unschedulable == object.Spec.Unschedulable && equality.Semantic.DeepEqual(before.Spec.Taints, object.Spec.Taints) {
		return
	}
	s.nodeChanged(n, capacity)
}

// RemoveNode leaves the node's pods charged until they are gone too.
func (s *State) RemoveNode(name string) {
	if n := s.nodes[name]; n != nil {
		n.object = nil
		s.nodeChanged(n, nil)
		s.forgetIfUnused(n)
	}
}

func (s *State) nodeChanged(n *Node, capacity Amounts) {
	s.cluster = cluster{capacity: s.cluster.capacity.minus(n.capacity).Plus(capacity), used: s.cluster.used}
	n.capacity = capacity
	s.era++
	s.widenHorizon()
	s.intruded(n)
	for _, p := range slices.Clone(n.pods) {
		if p.plan != nil && !n.admits(p) {
			s.abort(p.plan, Setback{})
			s.strand(p)
		}
	}
}

// intruded is for a change to a node that no trial has seen.
func (s *State) intruded(n *Node) {
	for _, slot := range n.slots {
		s.recheck(slot.hold)
	}
	if s.watchful {
		s.WakeSoon()
	}
}

func (s *State) forgetIfUnused(n *Node) {
	if n.object == nil && len(n.pods) == 0 && len(n.slots) == 0 {
		delete(s.nodes, n.Name)
	}
}

// allNodes returns the nodes that exist, by name.
func (s *State) allNodes() []*Node {
	if s.cluster.nodes == nil {
		s.cluster.nodes = make([]*Node, 0, len(s.nodes))
		for _, n := range s.nodes {
			if n.object != nil {
				s.cluster.nodes = append(s.cluster.nodes, n)
			}
		}
		slices.SortFunc(s.cluster.nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
		for i, n := range s.cluster.nodes {
			n.index = i
		}
	}
	return s.cluster.nodes
}

// maxCachedShapes bounds the memory of a cluster whose pods are all different.
const maxCachedShapes = 256

// admitted says, by Node.index, which nodes admit the pod.
func (s *State) admitted(p *Pod) []bool {
	admitted, known := s.cluster.admitted[p.Shape]
	if !known {
		if s.cluster.admitted == nil || len(s.cluster.admitted) >= maxCachedShapes {
			s.cluster.admitted = map[uint64][]bool{}
		}
		affinity := nodeaffinity.GetRequiredNodeAffinity(p.Object)
		admitted = make([]bool, len(s.allNodes()))
		for i, n := range s.allNodes() {
			admitted[i] = n.tolerates(p) && n.matches(affinity)
		}
		s.cluster.admitted[p.Shape] = admitted
	}
	return admitted
}

// admits reports whether the node's labels and taints allow the pod.
func (n *Node) admits(p *Pod) bool {
	return n.object != nil && n.tolerates(p) && n.matches(nodeaffinity.GetRequiredNodeAffinity(p.Object))
}

func (n *Node) matches(affinity nodeaffinity.RequiredNodeAffinity) bool {
	matches, _ := affinity.Match(n.object) // A term that cannot be parsed matches nothing, as in kube-scheduler.
	return matches
}

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func (n *Node) tolerates(p *Pod) bool {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!schedulinghelpers.TolerationsTolerateTaint(klog.Background(), p.Object.Spec.Tolerations, &taint, true)
	}
	return !slices.ContainsFunc(n.object.Spec.Taints, repels) && (!n.object.Spec.Unschedulable || !repels(cordon))
}

// roomFor counts how often a request fits beside what is taken.
func (n *Node) roomFor(request, taken Amounts) int {
	fits := int64(math.MaxInt32)
	for _, a := range request {
		fits = min(fits, (n.capacity.Get(a.Name)-taken.Get(a.Name))/a.Value)
	}
	return int(max(0, fits))
}

// onNodes leaves out the resources that no node lists. Whether pods get them, as through DRA, is not for arithmetic to say.
func (s *State) onNodes(request Amounts) Amounts {
	return slices.DeleteFunc(slices.Clone(request), func(a Amount) bool { return s.cluster.capacity.Get(a.Name) == 0 })
}

// size is the largest share of the cluster that a request takes of any resource.
func (s *State) size(request Amounts) (share float64) {
	for _, a := range request {
		if total := s.cluster.capacity.Get(a.Name); total > 0 && a.Name != corev1.ResourcePods {
			share = max(share, float64(a.Value)/float64(total))
		}
	}
	return share
}
