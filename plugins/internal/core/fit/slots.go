package fit

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
)

// Pairs gives pending pods the slots that were made for their like and have a node, in the order of placement.
func (v View) Pairs(g *cluster.Gang) map[*cluster.Pod]*hold.Slot {
	slots := v.Holds.PodSlots(g)
	if len(slots) == 0 {
		return nil
	}
	open, pairs := housed(slots), map[*cluster.Pod]*hold.Slot{}
	for _, p := range g.Pending() {
		if g.MayBind(p) {
			if slot := open.take(p); slot != nil {
				pairs[p] = slot
			}
		}
	}
	return pairs
}

// openSlots has slots under the kind of pod that each was made for.
type openSlots map[cluster.Likeness][]*hold.Slot

func housed(slots []*hold.Slot) openSlots {
	open := openSlots{}
	for _, slot := range slots {
		if slot.Housed() && !slot.Bulk {
			open[slot.Like.Likeness()] = append(open[slot.Like.Likeness()], slot)
		}
	}
	return open
}

func (s openSlots) take(p *cluster.Pod) *hold.Slot {
	slots := s[p.Likeness()]
	if len(slots) == 0 {
		return nil
	}
	s[p.Likeness()] = slots[1:]
	return slots[0]
}

// Housed reports whether each member has a firm slot that was made for its like, on a node.
func (v View) Housed(b *Batch) bool {
	open := housed(slices.DeleteFunc(v.Holds.PodSlots(b.Gang), func(slot *hold.Slot) bool { return !slot.Hold().Kind().Firm() }))
	return !slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return open.take(p) == nil })
}

// ProvidedForOthers returns the firm slots that wait for pending pods unlike the batch's. Only the minimum may use those
// of other roles too.
func (v View) ProvidedForOthers(b *Batch) sets.Set[*hold.Slot] {
	if len(v.Holds.Of(b.Gang)) == 0 {
		return nil
	}
	kinds, roles, provided := sets.New[cluster.Likeness](), sets.New[string](), sets.New[*hold.Slot]()
	for _, p := range b.Members {
		kinds.Insert(p.Likeness())
		roles.Insert(p.Role)
	}
	unlike := slices.DeleteFunc(v.Holds.PodSlots(b.Gang), func(slot *hold.Slot) bool {
		return kinds.Has(slot.Like.Likeness()) || !slot.Hold().Kind().Firm()
	})
	if len(unlike) == 0 {
		return nil
	}
	paired, surplus := sets.New(slices.Collect(maps.Values(v.Pairs(b.Gang)))...), b.Gang.Need() == 0
	for _, slot := range unlike {
		if paired.Has(slot) || surplus && !roles.Has(slot.Like.Role) {
			provided.Insert(slot)
		}
	}
	return provided
}

// inOwnSlots keeps a gang on the nodes that were cleared for it.
func (f *fitter) inOwnSlots(pt *part, d cluster.Domain) bool {
	own := slices.DeleteFunc(slices.Clone(f.own), func(slot *hold.Slot) bool { return !d.Has(slot.Node) })
	if len(own) == 0 {
		return false
	}
	start := len(f.spots)
	if len(pt.parts) > 0 {
		return f.inTurn(pt, 0, d) == len(pt.parts) || f.rewound(start)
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
	open := housed(own)
	for _, p := range pt.Members {
		slot := open.take(p)
		inSlot := slot != nil && f.put(p, []*cluster.Node{slot.Node}, nil)
		if !inSlot && !f.put(p, kept, nil) && !f.put(p, d.Nodes, nil) {
			return f.rewound(start)
		}
	}
	return true
}
