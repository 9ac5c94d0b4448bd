package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Arithmetic is a Placer that knows only requests, node labels and taints. It fills the fullest node first.
type Arithmetic struct {
	view  *cluster.View
	holds *hold.List
	added map[*cluster.Node]resource.Amounts
	log   []addition
}

type addition struct {
	node   *cluster.Node
	before resource.Amounts
}

// NewArithmetic follows the view as it changes.
func NewArithmetic(view *cluster.View) *Arithmetic {
	return &Arithmetic{view: view, added: map[*cluster.Node]resource.Amounts{}}
}

func (a *Arithmetic) add(n *cluster.Node, request resource.Amounts) {
	a.log = append(a.log, addition{n, a.added[n]})
	a.added[n] = a.added[n].Plus(request)
}

// taken is what holds and the trial take of a node.
func (a *Arithmetic) taken(n *cluster.Node) resource.Amounts {
	if a.holds != nil {
		if kept := a.holds.KeptOn(n); len(kept) > 0 {
			return kept.Plus(a.added[n])
		}
	}
	return a.added[n]
}

func free(n *cluster.Node, taken resource.Amounts, name corev1.ResourceName) int64 {
	return n.Capacity().Get(name) - n.Used().Get(name) - taken.Get(name)
}

func (a *Arithmetic) orAll(among []*cluster.Node) []*cluster.Node {
	if among == nil {
		return a.view.Nodes()
	}
	return among
}

// Place takes the node that has the least left.
func (a *Arithmetic) Place(w Wish) (Placed, bool) {
	var best *cluster.Node
	admitted, request, least := a.view.Admitting(w.Pod), w.Request(), 0.0
	for _, n := range a.orAll(w.Among) {
		if !admitted.Has(n) || w.Except != nil && w.Except(n.Name) {
			continue
		}
		left, fits, taken := 0.0, true, a.taken(n)
		for _, asked := range request {
			free := free(n, taken, asked.Name)
			if fits = free >= asked.Value; !fits {
				break
			}
			if asked.Name != corev1.ResourcePods {
				left += float64(free-asked.Value) / float64(n.Capacity().Get(asked.Name))
			}
		}
		if fits && (best == nil || left < least) {
			best, least = n, left
		}
	}
	if best == nil {
		return Placed{}, false
	}
	a.add(best, request)
	return Placed{best.Name, request, w.Pod.Devices.All()}, true
}

// Heed follows the list as it changes.
func (a *Arithmetic) Heed(holds *hold.List) { a.holds = holds }

// Minds nothing but requests.
func (*Arithmetic) Minds([]*cluster.Pod) func(*cluster.Pod) bool {
	return func(*cluster.Pod) bool { return false }
}

// Occupy adds only the request.
func (a *Arithmetic) Occupy(_ *cluster.Pod, node string, request resource.Amounts) {
	a.add(a.view.Node(node), request)
}

// Vacate frees the request.
func (a *Arithmetic) Vacate(p *cluster.Pod, node string) {
	a.add(a.view.Node(node), p.Request.Times(-1))
}

// Mark names the present.
func (a *Arithmetic) Mark() int { return len(a.log) }

// Undo goes back to a mark.
func (a *Arithmetic) Undo(mark int) {
	for _, undone := range slices.Backward(a.log[mark:]) {
		if a.added[undone.node] = undone.before; len(undone.before) == 0 {
			delete(a.added, undone.node)
		}
	}
	a.log = a.log[:mark]
}

// Explain counts the nodes that are short of each resource.
func (a *Arithmetic) Explain(w Wish) Verdict {
	nodes, admitted := a.orAll(w.Among), a.view.Admitting(w.Pod)
	verdict := Verdict{Nodes: len(nodes), Constraints: map[string]int{}}
	for _, asked := range w.Request() {
		short := 0
		for _, n := range nodes {
			if admitted.Has(n) && free(n, a.taken(n), asked.Name) < asked.Value {
				short++
			}
		}
		if short > 0 {
			verdict.Constraints["Insufficient "+string(asked.Name)] = short
		}
	}
	return verdict
}
