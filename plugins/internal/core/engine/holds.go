package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
)

// holdChanged hears of all that the Book does.
func (s *State) holdChanged(h *hold.Hold, freed *hold.Room) {
	s.unsettle(s.gang(h.Gang()))
	s.wakeHolder(h)
	if freed != nil {
		s.news.TellFreed(freed.Node, h.Gang().Queue())
		for _, slot := range s.holds.On(freed.Node) {
			s.wakeHolder(slot.Hold())
		}
	}
	if h.Released() {
		delete(s.checked, h)
		s.news.Tell(news.Lasting)
	}
}

// wakeHolder is for what the trigger of a Holder does not find in the news.
func (s *State) wakeHolder(h *hold.Hold) {
	g := s.gang(h.Gang())
	g.trigger.Now = g.trigger.Now || g.trigger.Holder
}

// recheck is for a hold whose slots may no longer fit their nodes or their limits.
func (s *State) recheck(h *hold.Hold) {
	if h != nil && !h.Released() {
		delete(s.checked, h)
		s.retry(s.gang(h.Gang()))
	}
}

// needsUpkeep is false of a reservation, which its gang's own turn looks after.
func (s *State) needsUpkeep(h *hold.Hold) bool {
	heard, checked := s.checked[h]
	switch {
	case !h.Kind().Firm() || checked && heard == s.news.Latest():
		return false
	case !checked || s.news.Since(heard).Has(news.Freed) && slices.ContainsFunc(h.Slots(), s.seeksNode):
		return true
	default:
		s.checked[h] = s.news.Latest()
		return false
	}
}

func (s *State) seeksNode(slot *hold.Slot) bool { return !slot.Bulk && !slot.Housed() }

// settleHolds gives up what the gang no longer has a use for, or a right to.
func (s *State) settleHolds(g *gang) {
	if len(s.holds.Of(g.Gang)) == 0 {
		return
	}
	if decide.Refusal(s.view, g.Gang).Reason != "" {
		s.holds.ReleaseAll(g.Gang)
		return
	}
	s.settleReservation(g)
	unused, slots := decide.UnusedPreemptions(s.view, g.Gang)
	for _, h := range unused {
		s.holds.Release(h)
	}
	if len(slots) > 0 {
		s.holds.Drop(g.Gang, slots.Has)
	}
	if slots := decide.UnusedRepair(s.view, g.Gang, g.stranded.Len()); len(slots) > 0 {
		s.endRepair(g, slots.Has)
	}
}

// spendSlots drops one slot for each member that starts, and makes new ones for the members that do not exist yet.
func (s *State) spendSlots(g *gang, start *decide.Start) {
	if len(s.holds.Of(g.Gang)) > 0 {
		rooms := (&fit.Placement{Spots: start.Spots}).Rooms()
		spent := hold.Match(rooms, slices.DeleteFunc(s.holds.PodSlots(g.Gang), start.Provided.Has))
		s.holds.Drop(g.Gang, sets.New(spent...).Has)
		for i, room := range rooms {
			s.tookRoom(g, room, spent[i], start.Provided)
		}
	}
	for _, at := range start.Spots {
		if at.Pod.Phantom {
			s.holds.Add(g.Gang, hold.Repair, at.Room(), "")
		}
	}
}

// tookRoom is for a member that has got room in place of a slot, or of none. It may be that of any slot of the gang's
// but the provided.
func (s *State) tookRoom(g *gang, room hold.Room, spent *hold.Slot, provided sets.Set[*hold.Slot]) {
	if spent.Is(room) {
		return
	}
	// It may have grown into another slot of the gang's, which then stays at the cost of a hold of a lower rank.
	if spent != nil && !spent.Request.Covers(room.Request) {
		for _, slot := range s.holds.On(room.Node) {
			s.recheck(slot.Hold())
		}
	}
	if g.Live() > 0 {
		growth := room.Request
		if spent != nil {
			growth = growth.Beyond(spent.Request)
		}
		s.holds.FillBulk(g.Gang, room.Node, growth)
	}
	for _, h := range s.holds.Of(g.Gang) {
		if filled := h.Kind() == hold.MinResources && spent == nil; !filled && !provided.HasAll(h.Slots()...) {
			delete(s.checked, h)
		}
	}
}
