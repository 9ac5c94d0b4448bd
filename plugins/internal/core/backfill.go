package core

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// endIfStarted is when the gang is expected to end if it starts now.
func (s *State) endIfStarted(g *Gang) time.Time {
	return earliest(s.now.Add(g.spec.Runtime), g.spec.Deadline)
}

// backfillable returns the reservations that start only after the gang is expected to end.
func (s *State) backfillable(g *Gang) (holds []*hold) {
	// Evicting an overrun must not cost a gang that was running anyway.
	if g.spec.Runtime == 0 || g.live() > 0 {
		return nil
	}
	for _, h := range s.holds {
		if h.kind == starving && h.gang != g && !h.slots[0].like.NeverPreempts &&
			h.firstEnd.Add(overdueAfter).After(s.now) && !s.endIfStarted(g).After(h.lastEnd) {
			holds = append(holds, h)
		}
	}
	return holds
}

// backfill starts the batch in reserved room. The reservations then await its pods too.
func (s *State) backfill(t *Turn, placer Placer, timeout time.Duration) []types.UID {
	g := t.gang
	holds := s.backfillable(g)
	if len(holds) == 0 || slices.ContainsFunc(t.batch.members, func(p *Pod) bool { return p.Phantom }) {
		return nil
	}
	hosts, spots := s.findHosts(t, holds, placer)
	if spots == nil {
		return nil
	}
	// A gang that would get the room without a run time must not be evicted for having stated one.
	if owed := s.yielding(t, holds); len(owed) > 0 {
		if spots := s.placeOver(t, owed, placer); spots != nil {
			s.recheckAll(owed)
			return s.start(g, spots, timeout, time.Time{})
		}
	}
	placed := s.start(g, spots, timeout, s.endIfStarted(g))
	for _, at := range spots {
		host := hosts[0]
		if here := holdsOn(at.node, hosts); len(here) > 0 {
			host = here[0]
		}
		s.await(host, at.member)
	}
	s.recheckAll(hosts)
	return placed
}

// findHosts places the batch so that no pod takes from two reservations, since only one can await it.
func (s *State) findHosts(t *Turn, holds []*hold, placer Placer) ([]*hold, []spot) {
	if level := s.plainShortage(t.gang, t.batch).level; level != nil {
		holds = slices.DeleteFunc(slices.Clone(holds), func(h *hold) bool { return !h.gang.queue.under(level) })
	}
	if len(holds) == 0 {
		return nil, nil
	}
	spots := s.placeOver(t, holds, placer)
	if !slices.ContainsFunc(spots, func(at spot) bool { return len(holdsOn(at.node, holds)) > 1 }) {
		return holds, spots
	}
	for i := range holds {
		if spots := s.placeOver(t, holds[i:i+1], placer); spots != nil {
			return holds[i : i+1], spots
		}
	}
	return nil, nil
}

// placeOver places the batch as if the holds were not there.
func (s *State) placeOver(t *Turn, holds []*hold, placer Placer) []spot {
	sc := s.ownScenario(t.gang, t.batch)
	for _, h := range holds {
		sc.take(&unit{hold: h})
	}
	if !sc.plausible() {
		return nil
	}
	return sc.attempt(placer)
}

func holdsOn(n *Node, among []*hold) []*hold {
	return slices.DeleteFunc(slices.Clone(among), func(h *hold) bool {
		return !slices.ContainsFunc(n.slots, func(slot *slot) bool { return slot.hold == h })
	})
}

// yielding returns the reservations that the batch has a right to.
func (s *State) yielding(t *Turn, among []*hold) []*hold {
	cause := rights{s, t.gang, t.batch, s.lacks(t)}.causes((*ledger).standing)
	return slices.DeleteFunc(slices.Clone(among), func(h *hold) bool {
		return cause(h.gang.queue, h.gang) == "" && !yieldsTo(h, t.gang, t.batch)
	})
}

func (s *State) recheckAll(holds []*hold) {
	for _, h := range holds {
		s.recheck(h)
	}
}

// lentUntil is when the room that a gang keeps for its replacements has to be back. It is zero unless the gang backfills.
func (g *Gang) lentUntil() (until time.Time) {
	if g.hold == nil || g.hold.kind != repairing {
		return time.Time{}
	}
	for _, slot := range g.hold.slots {
		until = latest(until, slot.like.BackfillUntil)
	}
	return until
}

// inheritedLoan is the time that a gang's replacements get. A loan that has run out is forgotten once nobody waits for it.
func (s *State) inheritedLoan(g *Gang) time.Time {
	until := g.lentUntil()
	if s.passed(until) && !slices.ContainsFunc(s.holds, func(h *hold) bool { return h.kind == starving }) {
		return time.Time{}
	}
	return until
}

// overrunsAt is zero for a pod that does not backfill.
func (p *Pod) overrunsAt() time.Time {
	if !p.live() {
		return time.Time{}
	}
	return afterLeeway(p.BackfillUntil)
}

func afterLeeway(until time.Time) time.Time {
	if until.IsZero() {
		return until
	}
	return until.Add(overdueAfter)
}

// passed takes the zero time for never.
func (s *State) passed(at time.Time) bool { return !at.IsZero() && !s.now.Before(at) }

// overruns returns the gangs that backfill in the way of the gang's reservation, and should have ended.
func (s *State) overruns(g *Gang) (units []*unit) {
	if g.hold == nil || g.hold.kind != starving {
		return nil
	}
	add := func(late *Gang) {
		if late == nil || late.placed > 0 || slices.ContainsFunc(units, func(u *unit) bool { return u.gang == late }) {
			return
		}
		u := &unit{pods: late.livePods(), gang: late, cause: BackfillOverrun, whole: late.live() > 0}
		if !late.lentUntil().IsZero() {
			u.hold, u.pods = late.hold, append(u.pods, slices.DeleteFunc(s.exits(late.hold).pods, (*Pod).live)...)
		}
		units = append(units, u)
	}
	for _, p := range g.hold.awaitedPods() {
		if s.passed(p.overrunsAt()) {
			add(p.gang)
		}
	}
	for _, h := range s.holds {
		if s.passed(afterLeeway(h.gang.lentUntil())) {
			add(h.gang)
		}
	}
	return units
}
