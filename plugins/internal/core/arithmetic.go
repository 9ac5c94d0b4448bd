package core

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// arithmetic is a Placer that knows only requests, node labels and taints. It fills the fullest node first.
type arithmetic struct {
	state *State
	added map[*Node]Amounts
	log   []addition
}

type addition struct {
	node   *Node
	before Amounts
}

func newArithmetic(s *State) *arithmetic { return &arithmetic{state: s, added: map[*Node]Amounts{}} }

func (a *arithmetic) add(n *Node, request Amounts) {
	a.log = append(a.log, addition{n, a.added[n]})
	a.added[n] = a.added[n].Plus(request)
}

func (a *arithmetic) free(n *Node, name corev1.ResourceName) int64 {
	return n.capacity.Get(name) - n.used.Get(name) - a.added[n].Get(name)
}

func (a *arithmetic) orAll(among []*Node) []*Node {
	if among == nil {
		return a.state.allNodes()
	}
	return among
}

func (a *arithmetic) Place(p *Pod, among []*Node, except func(string) bool) string {
	var best *Node
	admitted, least := a.state.admitted(p), 0.0
	for _, n := range a.orAll(among) {
		if !admitted[n.index] || except != nil && except(n.Name) {
			continue
		}
		left, fits := 0.0, true
		for _, asked := range p.Request {
			free := a.free(n, asked.Name)
			if fits = free >= asked.Value; !fits {
				break
			}
			if asked.Name != corev1.ResourcePods {
				left += float64(free-asked.Value) / float64(n.capacity.Get(asked.Name))
			}
		}
		if fits && (best == nil || left < least) {
			best, least = n, left
		}
	}
	if best == nil {
		return ""
	}
	a.add(best, p.Request)
	return best.Name
}

func (a *arithmetic) Occupy(_ *Pod, node string, request Amounts) {
	a.add(a.state.nodes[node], request)
}

func (a *arithmetic) Vacate(p *Pod, node string) { a.add(a.state.nodes[node], p.Request.times(-1)) }

func (a *arithmetic) Mark() int { return len(a.log) }

func (a *arithmetic) Undo(mark int) {
	for _, undone := range slices.Backward(a.log[mark:]) {
		if a.added[undone.node] = undone.before; len(undone.before) == 0 {
			delete(a.added, undone.node)
		}
	}
	a.log = a.log[:mark]
}

func (a *arithmetic) Explain(p *Pod, among []*Node) Verdict {
	nodes, admitted := a.orAll(among), a.state.admitted(p)
	verdict := Verdict{Nodes: len(nodes), Constraints: map[string]int{}}
	for _, asked := range p.Request {
		short := 0
		for _, n := range nodes {
			if admitted[n.index] && a.free(n, asked.Name) < asked.Value {
				short++
			}
		}
		if short > 0 {
			verdict.Constraints["Insufficient "+string(asked.Name)], verdict.Lacks = short, append(verdict.Lacks, asked.Name)
		}
	}
	return verdict
}
