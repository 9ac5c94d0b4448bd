package core_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// placer knows only requests, node labels and taints. It fills the fullest node first.
type placer struct {
	w *world
	// kept is what the scheduler says that its holds take of each node.
	used, kept map[string]amounts
	log        []slot
}

func (w *world) newPlacer() *placer { return &placer{w: w, used: w.usedByNode(anyPod)} }

func (p *placer) add(node string, request amounts) {
	p.used[node], p.log = p.used[node].plus(request), append(p.log, slot{node: node, request: request})
}

func (p *placer) undo(mark int) {
	for _, added := range slices.Backward(p.log[mark:]) {
		p.used[added.node] = p.used[added.node].minus(added.request)
	}
	p.log = p.log[:mark]
}

func (p *placer) place(object *corev1.Pod, request amounts, among []*node, except func(string) bool) string {
	best, least := "", 0.0
	for _, n := range among {
		free := n.capacity.minus(p.used[n.Name]).minus(p.kept[n.Name])
		if !request.fitsIn(free) || n.refuses(object.Spec.NodeSelector) != "" || except != nil && except(n.Name) {
			continue
		}
		left := 0.0
		for r, asked := range request.withoutPods() {
			if asked > 0 {
				left += float64(free[r]-asked) / float64(n.capacity[r])
			}
		}
		if best == "" || left < least {
			best, least = n.Name, left
		}
	}
	if best != "" {
		p.add(best, request)
	}
	return best
}

// explain counts the nodes that each cause rules out, in kube-scheduler's words.
func (p *placer) explain(object *corev1.Pod, request amounts, among []*node) map[string]int {
	causes := map[string]int{}
	for _, n := range among {
		if cause := n.refuses(object.Spec.NodeSelector); cause != "" {
			causes[cause]++
			continue
		}
		for r, asked := range request {
			if asked > 0 && asked > n.capacity[r]-p.used[n.Name][r]-p.kept[n.Name][r] {
				causes["Insufficient "+string(resourceNames[r])]++
			}
		}
	}
	return causes
}
