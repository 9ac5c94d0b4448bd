package occupancy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Query selects from a Survey. Each field that is empty selects all.
type Query struct {
	// Scope is the namespace that the caller was authorized for. The answer has no name from outside it.
	Scope string
	// By is the label that the nodes are grouped by, in place of their pool.
	By   string
	Node string
}

// List returns the nodes by name.
func (s *Survey) List(query Query) []visibilityv1alpha1.NodeUsage {
	list, companions := []visibilityv1alpha1.NodeUsage{}, map[corev1.ResourceName]companion{}
	for i := range s.nodes {
		n := &s.nodes[i]
		if query.Node != "" && query.Node != n.object.Name {
			continue
		}
		usage := visibilityv1alpha1.NodeUsage{Pool: n.pool, Group: n.pool, Closed: closed(n.object), Accelerator: acceleratorOf(n.capacity)}
		if usage.Name, usage.CreationTimestamp = n.object.Name, n.object.CreationTimestamp; query.By != "" {
			usage.Group = n.object.Labels[query.By]
		}
		if companions[usage.Accelerator] == nil {
			companions[usage.Accelerator] = s.companionOf(usage.Accelerator)
		}
		left := n.capacity.Beyond(n.used)
		reserved := n.kept.AtMost(left)
		left = left.Minus(reserved)
		stranded := left
		if usage.Closed == "" {
			stranded, usage.StrandedBy = companions[usage.Accelerator].strands(n.capacity, left, usage.Accelerator)
		}
		usage.Capacity, usage.Used, usage.Reserved = n.capacity.Plus(nil).List(), n.used.List(), reserved.List()
		usage.Free, usage.Stranded, usage.Occupants = left.Minus(stranded).List(), stranded.List(), n.occupantsFor(query.Scope)
		list = append(list, usage)
	}
	return list
}

func closed(n *corev1.Node) string {
	notReady := func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	}
	switch {
	case slices.ContainsFunc(n.Spec.Taints, notReady):
		return "NotReady"
	case n.Spec.Unschedulable:
		return "Cordoned"
	default:
		return ""
	}
}

func (n *node) occupantsFor(scope string) (shown []visibilityv1alpha1.Occupant) {
	// The order says nothing of the names that are hidden.
	for _, o := range slices.SortedFunc(slices.Values(n.occupants), func(a, b occupant) int {
		return cmp.Or(cmp.Compare(a.hold, b.hold), a.since.Compare(b.since), cmp.Compare(a.gang.UID, b.gang.UID), a.gang.Compare(b.gang))
	}) {
		var sum resource.Amounts
		for _, request := range o.requests {
			sum = sum.Plus(request)
		}
		occupant := visibilityv1alpha1.Occupant{
			Queue: o.queue, Hold: o.hold, Pods: o.pods, Leaving: o.leaving, Requests: sum.WithoutPods().List(),
			Since: metav1.NewTime(o.since), Until: metav1.NewTime(o.until),
		}
		if o.queue != "" && (scope == "" || scope == o.gang.Namespace) {
			occupant.Namespace, occupant.Gang = o.gang.Namespace, o.gang.GangName()
		}
		shown = append(shown, occupant)
	}
	return shown
}
