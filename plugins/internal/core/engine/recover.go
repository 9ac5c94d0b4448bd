package engine

import (
	"cmp"
	"maps"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// Lead starts the decisions. Call it once all that the API server has is set. Nothing else is placed
// before the gangs that an earlier leader had promised room have had their turns.
func (s *State) Lead() {
	s.Settle()
	s.leading = true
	gangs := slices.SortedFunc(maps.Values(s.gangs), byKey)
	for _, g := range gangs {
		s.announce(s.evict(decide.UnfinishedEviction(g.Gang)...))
		s.restoreRepair(g)
		g.past.InferMadeWay()
		s.retry(g)
	}
	s.Settle()
	s.raise()

	nominated := slices.DeleteFunc(gangs, func(g *gang) bool { return !g.nominated() })
	slices.SortStableFunc(nominated, func(a, b *gang) int { return a.past.Place(false).Compare(b.past.Place(false)) })
	var starved []*gang
	for _, l := range s.lines {
		if g := s.firstStarved(l.Places()); g != nil {
			starved = append(starved, g)
		}
	}
	first := func(g *gang) bool { return s.lines[g.Queue()].Places()[0].Gang == g.Gang }
	slices.SortFunc(starved, func(a, b *gang) int {
		return cmp.Or(ordering.TrueFirst(first(a), first(b)), a.past.WaitingSince().Compare(b.past.WaitingSince()), byKey(a, b))
	})
	s.recovering = slices.Concat(nominated, starved)
}

func (g *gang) nominated() bool {
	return slices.ContainsFunc(g.Pending(), func(p *cluster.Pod) bool { return p.Nominated != "" })
}

// firstStarved leaves out the nominated, which have their turns before.
func (s *State) firstStarved(places []order.Place) *gang {
	for _, place := range places {
		if g := s.gang(place.Gang); g.past.Starved() && !g.nominated() {
			return g
		}
	}
	return nil
}

// nextRecovering returns nil once all that an earlier leader had promised is promised again.
func (s *State) nextRecovering() *gang {
	for len(s.recovering) > 0 && len(s.unsettled) == 0 {
		g := s.recovering[0]
		switch {
		case !s.inLine(g):
		case g.nominated():
			if s.needsTrial(g) {
				return g
			}
		case slices.ContainsFunc(s.holds.Reservations(), func(h *hold.Hold) bool { return h.Gang().Queue() == g.Queue() }):
		default:
			if first := s.gang(s.shares.First(s.candidates(g.Queue()))); first != nil && (first == g || s.ahead(first, g)) {
				return first
			}
			// Nothing was reserved for it, so the queue's reservation was a later one's.
			if next := s.firstStarved(s.lines[g.Queue()].Behind(g.Gang)); next != nil {
				s.recovering[0] = next
				continue
			}
		}
		s.recovering = s.recovering[1:]
	}
	return nil
}

// restoreRepair keeps the room of the members that are terminating, and seeks room for the rest of a minimum that is partly bound.
func (s *State) restoreRepair(g *gang) {
	for _, p := range g.PodsThat(func(p *cluster.Pod) bool { return p.Phase() == cluster.Leaving }) {
		s.lose(p)
	}
	if g.Live() == 0 && !slices.ContainsFunc(g.Pending(), func(p *cluster.Pod) bool { return p.Repairs }) || g.Need() == 0 && !g.Broken() {
		return
	}
	s.store.NoteRun(g.Gang)
	if !g.Spec().Succeeded {
		g.past.NoteLoss("")
	} else if len(g.Pending()) == 0 {
		return
	}
	for _, room := range decide.MissingRooms(s.view, g.Gang) {
		s.holds.Add(g.Gang, hold.Repair, room, "")
	}
}
