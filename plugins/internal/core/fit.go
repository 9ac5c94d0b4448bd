package core

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// spot is a member's place in a trial.
type spot struct {
	member *Pod
	node   *Node
}

// misfit is why a batch found no placement.
type misfit struct {
	// Verdict is about the first member that found no node, after placed had.
	Verdict
	placed  int
	missing Amounts
	// scope words where the room has to be, and best is the domain that came closest.
	scope, best string
	// obstacle is set in place of a Verdict.
	obstacle string
}

// fitter searches for the placement of a batch.
type fitter struct {
	*scenario
	placer Placer
	spots  []spot
	marks  []int
	// hinted means that the gang's own slots are tried first.
	hinted bool
	// explain asks for miss, which is about the first failure.
	explain bool
	miss    *misfit
	// budget is how many more calls of Place the search may spend on second thoughts.
	budget int
}

const (
	// searchBudget bounds the time that a gang which does not fit can take from the others.
	searchBudget = 1024
	// maxBacktracked is the largest gang of unlike members for which other nodes than the best are tried.
	maxBacktracked = 12
	maxReorders    = 4
)

func (sc *scenario) fitter(placer Placer) *fitter {
	return &fitter{scenario: sc, placer: placer, budget: searchBudget}
}

func (f *fitter) put(p *Pod, among []*Node, except sets.Set[string]) bool {
	var excepted func(string) bool
	if len(except) > 0 {
		excepted = except.Has
	}
	mark := f.placer.Mark()
	name := f.placer.Place(p, among, excepted)
	if name == "" {
		return false
	}
	f.spots, f.marks = append(f.spots, spot{p, f.nodes[name]}), append(f.marks, mark)
	return true
}

// rewind takes back all but the first n spots.
func (f *fitter) rewind(n int) {
	if n < len(f.spots) {
		f.placer.Undo(f.marks[n])
		f.spots, f.marks = f.spots[:n], f.marks[:n]
	}
}

// within places the batch in a domain. Like every search here, it leaves nothing placed if it fails.
func (f *fitter) within(b *batch, d domain) bool {
	if len(b.members) > b.need {
		return f.anyOf(b, d)
	}
	// Nobody was evicted for a reservation, so it does not keep a gang from a closer placement.
	gathers := f.gang.spec.PreferredTopology != ""
	hintsFirst := f.hinted && (!gathers || f.gang.hold.kind != starving)
	if hintsFirst && f.followHints(b, d) || gathers && f.gather(b, d) || f.hinted && !hintsFirst && f.followHints(b, d) {
		return true
	}
	start := len(f.spots)
	failed := f.inOrder(b.members, d, nil)
	if failed == len(b.members) {
		return true
	}
	f.diagnose(b, failed, d)
	tried := usedNodes(f.spots[start:])
	f.rewind(start)
	return !b.uniform && f.reorder(b.members, failed, d) ||
		slices.ContainsFunc(b.members, func(p *Pod) bool { return p.Clings }) && f.reseed(b.members, tried, d) ||
		!b.uniform && len(b.members) <= maxBacktracked && failed > 0 && f.backtrack(b.members, d)
}

func usedNodes(spots []spot) sets.Set[string] {
	used := sets.New[string]()
	for _, at := range spots {
		used.Insert(at.node.Name)
	}
	return used
}

// inOrder puts each member on its best node until one finds none, and returns how many it has placed.
func (f *fitter) inOrder(members []*Pod, d domain, exceptFirst sets.Set[string]) int {
	for i, p := range members {
		if !f.put(p, d.nodes, exceptFirst) {
			return i
		}
		exceptFirst = nil
	}
	return len(members)
}

func (f *fitter) diagnose(b *batch, failed int, d domain) {
	if !f.explain || f.miss != nil {
		return
	}
	f.miss = &misfit{Verdict: f.placer.Explain(b.members[failed], d.nodes), placed: failed}
	for _, p := range b.members[failed:] {
		f.miss.missing = f.miss.missing.Plus(p.Request)
	}
	f.miss.missing = slices.DeleteFunc(f.miss.missing, func(a Amount) bool { return !slices.Contains(f.miss.Lacks, a.Name) })
}

// followHints keeps a gang on the nodes that were cleared for it.
func (f *fitter) followHints(b *batch, d domain) bool {
	start, hints := len(f.spots), f.gang.hold.hints()
	// A new revision's pods have another shape than those whose room they take.
	kept := slices.DeleteFunc(f.gang.hold.nodes(), func(n *Node) bool { return !d.has(n) })
	if len(kept) == 0 {
		return false
	}
	for _, p := range b.members {
		n := hints.take(p)
		if (n == nil || !d.has(n) || !f.put(p, []*Node{n}, nil)) && !f.put(p, kept, nil) && !f.put(p, d.nodes, nil) {
			f.rewind(start)
			return false
		}
	}
	return true
}

// anyOf places whichever members fit, until there are enough.
func (f *fitter) anyOf(b *batch, d domain) bool {
	start, failed := len(f.spots), misfits{}
	for _, p := range b.members {
		if failed.has(p) || !f.put(p, d.nodes, nil) {
			failed.add(p)
		} else if len(f.spots)-start == b.need {
			return true
		}
	}
	f.rewind(start)
	return false
}

// reorder lets the members that found no node go first, as they are evidently the hardest to place.
// If the very first finds none, it may be waiting for its siblings, and goes last.
func (f *fitter) reorder(members []*Pod, failed int, d domain) bool {
	start, order := len(f.spots), slices.Clone(members)
	for range maxReorders {
		stuck, last := order[failed], failed == 0
		if last && !stuck.Clings || f.budget <= 0 {
			return false
		}
		slices.SortStableFunc(order, func(a, b *Pod) int {
			return trueFirst((a.Shape == stuck.Shape) != last, (b.Shape == stuck.Shape) != last)
		})
		if failed = f.inOrder(order, d, nil); failed == len(order) {
			return true
		}
		f.budget--
		f.rewind(start)
	}
	return false
}

// reseed is for members that must be near each other. Where the first goes decides for all, so it tries elsewhere.
func (f *fitter) reseed(members []*Pod, tried sets.Set[string], d domain) bool {
	start := len(f.spots)
	for len(tried) > 0 && f.budget > 0 {
		placed := f.inOrder(members, d, tried)
		if placed == len(members) || placed == 0 {
			return placed > 0
		}
		// One restart costs the same however large the gang, which would otherwise use the budget up in a few domains.
		f.budget -= min(placed+1, 16)
		for _, at := range f.spots[start:] {
			tried.Insert(at.node.Name)
		}
		f.rewind(start)
	}
	return false
}

// backtrack tries each member on every node in turn, best first.
func (f *fitter) backtrack(members []*Pod, d domain) bool {
	if len(members) == 0 {
		return true
	}
	start, tried := len(f.spots), sets.New[string]()
	for f.budget > 0 && f.put(members[0], d.nodes, tried) {
		f.budget -= 2
		if f.backtrack(members[1:], d) {
			return true
		}
		tried.Insert(f.spots[start].node.Name)
		f.rewind(start)
	}
	return false
}
