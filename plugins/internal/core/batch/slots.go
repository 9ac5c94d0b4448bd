package batch

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// Pairs gives pending pods the slots that were made for their like and have a node, in the order of placement.
func (m Maker) Pairs(g *cluster.Gang) map[*cluster.Pod]*hold.Slot {
	slots := m.Holds.PodSlots(g)
	if len(slots) == 0 {
		return nil
	}
	// A preemption was made for a pending pod, while a repair may be for one that is yet to come.
	slices.SortStableFunc(slots, func(a, b *hold.Slot) int {
		return ordering.TrueFirst(a.Hold().Kind() == hold.Preemption, b.Hold().Kind() == hold.Preemption)
	})
	open, pairs := Open(slots), map[*cluster.Pod]*hold.Slot{}
	for _, p := range g.Pending() {
		if g.MayBind(p) {
			if slot := open.Take(p); slot != nil {
				pairs[p] = slot
			}
		}
	}
	return pairs
}

// OpenSlots has slots under the kind of pod that each was made for.
type OpenSlots map[cluster.Likeness][]*hold.Slot

// Open leaves out the slots that have no node, and the bulk.
func Open(slots []*hold.Slot) OpenSlots {
	open := OpenSlots{}
	for _, slot := range slots {
		if slot.Housed() && !slot.Bulk {
			open[slot.Like.Likeness()] = append(open[slot.Like.Likeness()], slot)
		}
	}
	return open
}

// Take returns nil once there is none for the pod.
func (s OpenSlots) Take(p *cluster.Pod) *hold.Slot {
	slots := s[p.Likeness()]
	if len(slots) == 0 {
		return nil
	}
	s[p.Likeness()] = slots[1:]
	return slots[0]
}

// Housed reports whether each member has a firm slot that was made for its like, on a node.
func (m Maker) Housed(b *Batch) bool {
	open := Open(slices.DeleteFunc(m.Holds.PodSlots(b.Gang), func(slot *hold.Slot) bool { return !slot.Hold().Kind().Firm() }))
	return !slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return open.Take(p) == nil })
}

// KeptFrom reports whether a surplus pod has to leave the slot alone: it is for another role, or for a service's lower
// index, which its owner is about to create again. The minimum may use any.
func KeptFrom(slot *hold.Slot, p *cluster.Pod) bool {
	like := slot.Like
	lowerIndex := slot.Lost != "" && like.Indexed && !like.Finite && like.Index < p.Index && (like.Cell().Range == 0 || like.Cell() != p.Cell())
	return p.Gang().Need() == 0 && (like.Role != p.Role || lowerIndex)
}

// ProvidedForOthers returns the firm slots that wait for pending pods unlike the batch's, or are KeptFrom it.
func (m Maker) ProvidedForOthers(b *Batch) sets.Set[*hold.Slot] {
	if len(m.Holds.Of(b.Gang)) == 0 {
		return nil
	}
	kinds, provided := sets.New[cluster.Likeness](), sets.New[*hold.Slot]()
	for _, p := range b.Members {
		kinds.Insert(p.Likeness())
	}
	scout := b.Scout()
	unlike := slices.DeleteFunc(m.Holds.PodSlots(b.Gang), func(slot *hold.Slot) bool {
		return kinds.Has(slot.Like.Likeness()) && !KeptFrom(slot, scout) || !slot.Hold().Kind().Firm()
	})
	if len(unlike) == 0 {
		return nil
	}
	paired := sets.New(slices.Collect(maps.Values(m.Pairs(b.Gang)))...)
	for _, slot := range unlike {
		if paired.Has(slot) || KeptFrom(slot, scout) {
			provided.Insert(slot)
		}
	}
	return provided
}
