package fit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Move gives a slot another node or other devices. With no node, the slot keeps only its quota.
type Move struct {
	Slot *hold.Slot
	To   hold.Room
}

// Exits is the awaited pods of the holds that can still be counted on to go.
func (v View) Exits(holds ...*hold.Hold) *Unit {
	exits := &Unit{}
	for _, h := range holds {
		exits.Pods = append(exits.Pods, slices.DeleteFunc(h.Awaited(), v.Stuck)...)
	}
	return exits
}

func (v View) slotsThat(g *cluster.Gang, test func(*hold.Slot) bool) sets.Set[*hold.Slot] {
	slots := sets.New[*hold.Slot]()
	for _, h := range v.Holds.Of(g) {
		for _, slot := range h.Slots() {
			if test(slot) {
				slots.Insert(slot)
			}
		}
	}
	return slots
}

// RelocateSlots moves the slots that no longer fit their nodes to the next that do.
func (v View) RelocateSlots(h *hold.Hold, placer Placer) (moves []Move) {
	g := h.Gang()
	sc := v.Scenario(v.ForSlot(h.Slots()[0]), v.slotsThat(g, func(slot *hold.Slot) bool { return slot.Hold() != h }))
	if h.Kind() == hold.Repair {
		sc.LiftForRepair()
	}
	// A stuck pod stays awaited, since its quota is the replacement's if it ever goes. Only its node is given up.
	sc.Take(v.Exits(h))
	defer placer.Undo(sc.stage(placer))

	f, kept := sc.fitter(placer), map[*cluster.Node]resource.Amounts{}
	f.own, f.avoided = nil, v.Avoided(g)
	move := func(slot *hold.Slot, to hold.Room) {
		if !slot.Same(to) {
			moves = append(moves, Move{slot, to})
		}
	}
	var homeless []*hold.Slot
	for _, slot := range h.Slots() {
		if !f.keeps(slot, kept[slot.Node]) {
			homeless = append(homeless, slot)
			continue
		}
		if kept[slot.Node] = kept[slot.Node].Plus(slot.Request); !slot.Bulk {
			move(slot, f.spots[len(f.spots)-1].Room())
		}
	}
	type kind struct {
		shape uint64
		cell  cluster.Cell
	}
	failed := sets.New[kind]()
	for _, slot := range homeless {
		to, kind := slot.WithoutNode(), kind{slot.Like.Shape, g.CellOf(slot.Like, nil)}
		switch {
		case slot.Bulk || failed.Has(kind):
		case f.fitAny(v.ForSlot(slot)):
			to = f.spots[len(f.spots)-1].Room()
		default:
			failed.Insert(kind)
		}
		move(slot, to)
	}
	return moves
}

// keeps reports whether a slot still fits its node, beside what the slots before it have there.
func (f *fitter) keeps(slot *hold.Slot, before resource.Amounts) bool {
	n := slot.Node
	if !slot.Housed() {
		return false
	}
	if !slot.Bulk {
		return f.putBack(slot)
	}
	if !f.hostsBulk(n, slot) || !n.Capacity().Beyond(f.Taken(n)).Beyond(before).Covers(slot.Request) {
		return false
	}
	f.placer.Occupy(nil, n.Name, slot.Request)
	return true
}

// hostsBulk reports whether spread would still consider the node.
func (f *fitter) hostsBulk(n *cluster.Node, slot *hold.Slot) bool {
	if n.Admits(slot.Like) {
		return true
	}
	return slices.ContainsFunc(f.offers(slot.Request, &Placement{}), func(o offer) bool { return o.node == n })
}

// BeyondLimits returns the slots that the gang's queues have no quota for after the moves, even once the awaited pods have gone.
func (v View) BeyondLimits(h *hold.Hold, moves []Move) []*hold.Slot {
	sc := v.beside(h)
	if h.Kind() == hold.Repair {
		sc.LiftForRepair()
	}
	if len(moves) == 0 && sc.Shortage(h.Charge()).Level == nil {
		return nil
	}
	return sc.beyondLimits(h.Slots(), moves)
}

// Superseded returns the slots of a repair whose quota a newer hold of the gang has counted on. It was made from the draft.
func (v View) Superseded(repair, newer *hold.Hold, draft hold.Draft) []*hold.Slot {
	sc := v.beside(repair)
	// A reservation waits for the other gangs' holds, and a firm hold for no reservation.
	lifted := slices.DeleteFunc(slices.Clone(v.Holds.All()), func(h *hold.Hold) bool {
		return h == newer || h != repair && h.Kind().Firm() && (newer.Kind().Firm() || h.Gang() == repair.Gang())
	})
	// The draft of a gang that runs nothing has all of its minResources anew.
	if bulk := v.Holds.Find(repair.Gang(), hold.MinResources); bulk != nil && repair.Gang().Live() == 0 {
		lifted = append(lifted, bulk)
	}
	sc.Take(&Unit{Holds: lifted})
	if !newer.Kind().Firm() {
		sc.Take(&Unit{Pods: newer.Awaited()})
	}
	stays := func(slot *hold.Slot) bool {
		return draft.Provided.Has(slot) || slices.ContainsFunc(draft.Rooms, slot.Is)
	}
	slots := slices.SortedStableFunc(slices.Values(repair.Slots()), func(a, b *hold.Slot) int { return ordering.TrueFirst(stays(a), stays(b)) })
	return slices.DeleteFunc(sc.beyondLimits(slots, nil), draft.Provided.Has)
}

// beside is the scenario in which a hold's awaited pods have gone, and its gang's other holds stay.
func (v View) beside(h *hold.Hold) *Scenario {
	g := h.Gang()
	sc := v.Scenario(&batch.Batch{Gang: g}, v.slotsThat(g, func(slot *hold.Slot) bool { return slot.Hold() != h }))
	sc.Take(&Unit{Pods: h.Awaited(), EvenStuck: true})
	return sc
}

func (sc *Scenario) beyondLimits(slots []*hold.Slot, moves []Move) (beyond []*hold.Slot) {
	moved := map[*hold.Slot]*hold.Room{}
	for _, move := range moves {
		moved[move.Slot] = &move.To
	}
	var charge resource.Amounts
	var uses []use
	for _, slot := range slots {
		room, using := cmp.Or(moved[slot], &slot.Room), uses
		if len(room.Shared) > 0 {
			using = append(using, use{room.Like.Devices, room.Pool})
		}
		if with := charge.Plus(room.Charge()); sc.shortage(with, using).Level == nil {
			charge, uses = with, using
		} else {
			beyond = append(beyond, slot)
		}
	}
	return beyond
}

// Homeless means that the slot needs a node, and has none.
func (v View) Homeless(slot *hold.Slot) bool {
	return !slot.Housed() && (!slot.Bulk || len(v.OnNodes(slot.Request)) > 0)
}

// fitAny takes the first variant that fits beside the spots so far.
func (f *fitter) fitAny(b *batch.Batch) bool {
	return slices.ContainsFunc(f.Variants(b, plain(f.spots)...), func(variant batch.Variant) bool { return f.fit(f.As(b, variant)) })
}
