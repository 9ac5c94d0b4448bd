package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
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
	own []*hold.Slot
	// avoided has the nodes whose kubelet has refused the gang, and those that it keeps only for other roles.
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
	if len(sc.Holds.Of(sc.Batch.Gang)) == 0 {
		return f
	}
	roles, others := sets.New[string](), sets.New[string]()
	for _, p := range sc.Batch.Members {
		roles.Insert(p.Role)
	}
	for _, h := range sc.Holds.Of(sc.Batch.Gang) {
		for _, slot := range h.Slots() {
			switch {
			case !slot.Housed() || !sc.whatIf.Usable(slot):
			case slot.Bulk || roles.Has(slot.Like.Role):
				f.own = append(f.own, slot)
			default:
				others.Insert(slot.Node.Name)
			}
		}
	}
	for _, slot := range f.own {
		others.Delete(slot.Node.Name)
	}
	f.avoided = f.avoided.Union(others)
	return f
}

// within places a part in a domain. Like every search here, it leaves nothing placed if it fails.
func (f *fitter) within(pt *batch.Part, d cluster.Domain) bool {
	switch {
	case pt.Loose():
		return f.anyOf(pt, d)
	case f.preferably(pt, d):
		return true
	case len(pt.Parts) > 0:
		return f.inAnyTurn(pt, d)
	}
	start := len(f.spots)
	failed := f.inOrder(pt.Members, d, nil)
	if failed == len(pt.Members) {
		return true
	}
	f.diagnose(pt.Members[failed], d)
	tried := usedNodes(f.spots[start:])
	f.rewind(start)
	if !pt.Uniform && f.reorder(pt.Members, failed, d) {
		return true
	}
	if slices.ContainsFunc(pt.Members, func(p *cluster.Pod) bool { return p.HasRequiredPodAffinity }) && f.reseed(pt.Members, tried, d) {
		return true
	}
	return !pt.Uniform && len(pt.Members) <= maxBacktracked && failed > 0 && f.backtrack(pt.Members, len(pt.Members), d)
}

// preferably places a part in the room that is kept for it, or close together if the gang prefers that.
func (f *fitter) preferably(pt *batch.Part, d cluster.Domain) bool {
	defer f.quietly()()
	if len(pt.Preferred) == 0 {
		return f.inOwnSlots(pt, d)
	}
	// Nobody was evicted for a reservation or for minResources, so those do not keep a gang from a closer placement.
	if slices.ContainsFunc(f.own, func(slot *hold.Slot) bool { return slot.Hold().Kind().Firm() && !slot.Bulk }) {
		return f.inOwnSlots(pt, d) || f.gather(pt, d)
	}
	return f.gather(pt, d) || f.inOwnSlots(pt, d)
}

// quietly is for tries whose failure is not what users need to hear of. It returns what ends that.
func (f *fitter) quietly() (restore func()) {
	explain := f.explain
	f.explain = false
	return func() { f.explain = explain }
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

// inOwnSlots keeps a gang on the nodes that were cleared for it.
func (f *fitter) inOwnSlots(pt *batch.Part, d cluster.Domain) bool {
	own := slices.DeleteFunc(slices.Clone(f.own), func(slot *hold.Slot) bool { return !d.Has(slot.Node) })
	if len(own) == 0 {
		return false
	}
	start := len(f.spots)
	if len(pt.Parts) > 0 {
		return f.inTurn(pt, 0, d) == len(pt.Parts) || f.rewound(start)
	}
	// A new revision's pods have another shape than those whose room they take.
	var kept []*cluster.Node
	seen := sets.New[*cluster.Node]()
	for _, slot := range own {
		if !seen.Has(slot.Node) {
			kept = append(kept, slot.Node)
			seen.Insert(slot.Node)
		}
	}
	open := batch.Open(own)
	for _, p := range pt.Members {
		slot := open.Take(p)
		inSlot := slot != nil && f.put(p, []*cluster.Node{slot.Node}, nil)
		if !inSlot && !f.put(p, kept, nil) && !f.put(p, d.Nodes, nil) {
			return f.rewound(start)
		}
	}
	return true
}

// anyOf places whichever members fit, until there are enough.
func (f *fitter) anyOf(pt *batch.Part, d cluster.Domain) bool {
	start, failed := len(f.spots), batch.Misfits{}
	var left []*cluster.Pod
	for _, p := range pt.Members {
		if failed.Has(p) || !f.put(p, d.Nodes, nil) {
			failed.Add(p)
			left = append(left, p)
		} else if len(f.spots)-start == pt.Need {
			return true
		}
	}
	placed := len(f.spots) - start
	f.diagnose(left[0], d)
	f.rewind(start)
	return !pt.Uniform && len(pt.Members) <= maxBacktracked && placed > 0 && f.backtrack(pt.Members, pt.Need, d)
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
