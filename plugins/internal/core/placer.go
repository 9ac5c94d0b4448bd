package core

import corev1 "k8s.io/api/core/v1"

// Placer puts pods on nodes in a trial. It starts from the pods that are placed, bound or leaving, and knows no holds.
// Everything that it does is undone before the call into the core returns.
type Placer interface {
	// Place puts the pod on its best node, and returns that node's name, or nothing if no node fits.
	// It chooses among all nodes if among is nil. except may be nil.
	Place(p *Pod, among []*Node, except func(node string) bool) string
	// Occupy adds a pod like the phantom to the node, whether or not it fits, with another request.
	Occupy(like *Pod, node string, request Amounts)
	// Vacate takes a pod off its node.
	Vacate(p *Pod, node string)
	// Mark names the present for Undo.
	Mark() int
	Undo(mark int)
	// Explain says why Place has just failed.
	Explain(p *Pod, among []*Node) Verdict
}

// Verdict is why a pod fits no node.
type Verdict struct {
	// Nodes counts those that were considered, and Constraints those that each cause ruled out.
	Nodes       int
	Constraints map[string]int
	// Lacks has the resources that kept the pod off the nodes that could otherwise take it.
	Lacks []corev1.ResourceName
	// Entangled means that more than each node's own state took part: pod affinity, spread, volumes or devices.
	Entangled bool
}
