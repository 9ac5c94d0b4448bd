package cluster

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Node is the core's account of a node. It only narrows searches: whether a pod fits is the Placer's word.
type Node struct {
	Name string
	// object is nil for a name that only pods still use, and once the View has forgotten the node.
	object         *corev1.Node
	pool           *quota.Pool
	capacity, used resource.Amounts
	devices        resource.Amounts
	pods           []*Pod
	unreachable    bool
	// index is its place in View.Nodes.
	index int
}

// Object is nil for a node that does not exist.
func (n *Node) Object() *corev1.Node { return n.object }

// Capacity is what is allocatable, and the devices.
func (n *Node) Capacity() resource.Amounts { return n.capacity }

// Used is the sum of the pods' requests.
func (n *Node) Used() resource.Amounts { return n.used }

// Pods is in no order.
func (n *Node) Pods() []*Pod { return n.pods }

// Unreachable means that no kubelet is there to end a pod, so that one which is deleted does not go.
func (n *Node) Unreachable() bool { return n.unreachable }

func unreachable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable }) ||
		slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
		})
}

// Label finds none on a node that does not exist.
func (n *Node) Label(key string) (value string, labelled bool) {
	if n.object != nil {
		value, labelled = n.object.Labels[key]
	}
	return value, labelled
}

// Admits reports whether the node's labels and taints allow the pod.
func (n *Node) Admits(p *Pod) bool {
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

// RoomFor counts how often a request fits beside what is taken.
func (n *Node) RoomFor(request, taken resource.Amounts) int {
	fits := int64(math.MaxInt32)
	// Accelerators sort late, and are what is mostly short.
	for _, a := range slices.Backward(request) {
		free := n.capacity.Get(a.Name) - taken.Get(a.Name)
		if free < a.Value {
			return 0
		}
		fits = min(fits, free/a.Value)
	}
	return int(fits)
}

// NodeSet is some of the nodes that exist. It is good until a node changes.
type NodeSet []bool

// Has is false for a node that does not exist.
func (s NodeSet) Has(n *Node) bool { return n.object != nil && s[n.index] }

// Among returns those of the nodes that are in the set.
func (s NodeSet) Among(nodes []*Node) NodeSet {
	both := make(NodeSet, len(s))
	for _, n := range nodes {
		both[n.index] = s[n.index]
	}
	return both
}

// Domain is the nodes that share the value of a label. The zero value is the whole cluster.
type Domain struct {
	Key, Value string
	Nodes      []*Node
}

// Has is false for a node that does not exist.
func (d Domain) Has(n *Node) bool {
	value, labelled := n.Label(d.Key)
	return n.object != nil && (d.Key == "" || labelled && value == d.Value)
}
