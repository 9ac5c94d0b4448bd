package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
)

// fitter searches for the placement of a batch.
type fitter struct {
	*Scenario
	placer Placer
	spots  []Spot
	steps  []step
	scope  scope
	// metered means that what the members take can pass a limit which the batch's Charge does not.
	metered bool
	// short is the limit that kept the last pod from a node with room, if one did.
	short quota.Shortage
	bulk  []hold.Room
	// own has the gang's slots that are on a node, and are the batch's to fill.
	own     []*hold.Slot
	avoided sets.Set[string]
	// explain asks for miss, which is about the first failure.
	explain bool
	miss    *Misfit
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

func (sc *Scenario) fitter(placer Placer) *fitter {
	f := &fitter{Scenario: sc, placer: placer, budget: searchBudget, avoided: sc.Avoided(sc.Batch.Gang), metered: sc.metered()}
	for _, h := range sc.Holds.Of(sc.Batch.Gang) {
		for _, slot := range h.Slots() {
			if slot.Housed() && sc.whatIf.Usable(slot) {
				f.own = append(f.own, slot)
			}
		}
	}
	return f
}

// within places the batch in a domain. Like every search here, it leaves nothing placed if it fails.
func (f *fitter) within(b *Batch, d cluster.Domain) bool {
	if b.Loose() {
		return f.anyOf(b, d)
	}
	if f.preferably(b, d) {
		return true
	}
	start := len(f.spots)
	failed := f.inOrder(b.Members, d, nil)
	if failed == len(b.Members) {
		return true
	}
	f.diagnose(failed, b.Members[failed:], d)
	tried := usedNodes(f.spots[start:])
	f.rewind(start)
	if !b.Uniform && f.reorder(b.Members, failed, d) {
		return true
	}
	if slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return p.HasRequiredPodAffinity }) && f.reseed(b.Members, tried, d) {
		return true
	}
	return !b.Uniform && len(b.Members) <= maxBacktracked && failed > 0 && f.backtrack(b.Members, len(b.Members), d)
}

// preferably places the batch in the room that is kept for it, or close together if the gang prefers that.
func (f *fitter) preferably(b *Batch, d cluster.Domain) bool {
	if len(b.Gang.Spec().PreferredTopology) == 0 {
		return f.inOwnSlots(b, d)
	}
	// Nobody was evicted for a reservation or for minResources, so those do not keep a gang from a closer placement.
	if slices.ContainsFunc(f.own, func(slot *hold.Slot) bool { return slot.Hold().Kind().Firm() && !slot.Bulk }) {
		return f.inOwnSlots(b, d) || f.gather(b, d)
	}
	return f.gather(b, d) || f.inOwnSlots(b, d)
}

func usedNodes(spots []Spot) sets.Set[string] {
	used := sets.New[string]()
	for _, at := range spots {
		used.Insert(at.Node.Name)
	}
	return used
}

// inOrder puts each member on its best node until one finds none, and returns how many it has placed.
func (f *fitter) inOrder(members []*cluster.Pod, d cluster.Domain, exceptFirst sets.Set[string]) int {
	for i, p := range members {
		if !f.put(p, d.Nodes, exceptFirst) {
			return i
		}
		exceptFirst = nil
	}
	return len(members)
}

func (f *fitter) diagnose(placed int, unplaced []*cluster.Pod, d cluster.Domain) {
	if !f.explain || f.miss != nil {
		return
	}
	f.miss = &Misfit{Verdict: f.placer.Explain(f.scope.wish(unplaced[0], d.Nodes)), Placed: placed, Short: f.short}
	for _, p := range unplaced {
		f.miss.Unplaced = f.miss.Unplaced.Plus(p.Request)
	}
}

// inOwnSlots keeps a gang on the nodes that were cleared for it.
func (f *fitter) inOwnSlots(b *Batch, d cluster.Domain) bool {
	// A new revision's pods have another shape than those whose room they take.
	var kept []*cluster.Node
	seen := sets.New[*cluster.Node]()
	for _, slot := range f.own {
		if d.Has(slot.Node) && !seen.Has(slot.Node) {
			kept = append(kept, slot.Node)
			seen.Insert(slot.Node)
		}
	}
	if len(kept) == 0 {
		return false
	}
	start, open := len(f.spots), housedByShape(f.own)
	for _, p := range b.Members {
		slot := open.take(p)
		inSlot := slot != nil && d.Has(slot.Node) && f.put(p, []*cluster.Node{slot.Node}, nil)
		if !inSlot && !f.put(p, kept, nil) && !f.put(p, d.Nodes, nil) {
			f.rewind(start)
			return false
		}
	}
	return true
}

// anyOf places whichever members fit, until there are enough.
func (f *fitter) anyOf(b *Batch, d cluster.Domain) bool {
	start, failed := len(f.spots), misfits{}
	var left []*cluster.Pod
	for _, p := range b.Members {
		if failed.has(p) || !f.put(p, d.Nodes, nil) {
			failed.add(p)
			left = append(left, p)
		} else if len(f.spots)-start == b.Need {
			return true
		}
	}
	placed := len(f.spots) - start
	f.diagnose(placed, left[:b.Need-placed], d)
	f.rewind(start)
	return !b.Uniform && len(b.Members) <= maxBacktracked && placed > 0 && f.backtrack(b.Members, b.Need, d)
}

// reorder lets the members that found no node go first, as they are evidently the hardest to place.
// If the very first finds none, it may be waiting for its siblings, and goes last.
func (f *fitter) reorder(members []*cluster.Pod, failed int, d cluster.Domain) bool {
	start, order := len(f.spots), slices.Clone(members)
	for range maxReorders {
		stuck, last := order[failed], failed == 0
		if last && !stuck.HasRequiredPodAffinity || f.budget <= 0 {
			return false
		}
		slices.SortStableFunc(order, func(a, b *cluster.Pod) int {
			return ordering.TrueFirst((a.Shape == stuck.Shape) != last, (b.Shape == stuck.Shape) != last)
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
func (f *fitter) reseed(members []*cluster.Pod, tried sets.Set[string], d cluster.Domain) bool {
	start := len(f.spots)
	for len(tried) > 0 && f.budget > 0 {
		placed := f.inOrder(members, d, tried)
		if placed == len(members) || placed == 0 {
			return placed > 0
		}
		// One restart costs the same however large the gang, which would otherwise use the budget up in a few domains.
		f.budget -= min(placed+1, 16)
		for _, at := range f.spots[start:] {
			tried.Insert(at.Node.Name)
		}
		f.rewind(start)
	}
	return false
}

// backtrack places need of the members. It tries each on every node in turn, best first, and then does without it.
func (f *fitter) backtrack(members []*cluster.Pod, need int, d cluster.Domain) bool {
	if need == 0 {
		return true
	}
	start, tried := len(f.spots), sets.New[string]()
	for f.budget > 0 && f.put(members[0], d.Nodes, tried) {
		f.budget -= 2
		if f.backtrack(members[1:], need-1, d) {
			return true
		}
		tried.Insert(f.spots[start].Node.Name)
		f.rewind(start)
	}
	if len(members) == need || f.budget <= 0 {
		return false
	}
	f.budget--
	return f.backtrack(members[1:], need, d)
}
