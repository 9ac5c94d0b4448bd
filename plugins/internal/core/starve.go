package core

import (
	"cmp"
	"slices"
	"time"
)

// starvesAt is zero for never.
func (g *Gang) starvesAt() time.Time {
	if g.waitingSince.IsZero() || g.queue.StarvationTimeout == 0 {
		return time.Time{}
	}
	return g.waitingSince.Add(g.queue.StarvationTimeout)
}

func (s *State) starved(g *Gang) bool { return s.passed(g.starvesAt()) }

// mayReserve allows each queue one reservation, for the first starved gang that one can be made for.
func (s *State) mayReserve(g *Gang, b *batch) bool {
	if g.need() == 0 || b.fallback || !s.starved(g) || g.attempts.unreservable == s.horizon {
		return false
	}
	return !slices.ContainsFunc(s.holds, func(h *hold) bool {
		if h.gang == g {
			return h.kind != starving
		}
		return h.kind == starving && h.gang.queue == g.queue && !yieldsTo(h, g, b)
	})
}

// reserve keeps one complete placement for a starved gang, out of what is free and what will be when pods end by themselves.
func (s *State) reserve(g *Gang, b *batch, placer Placer) {
	if !s.mayReserve(g, b) {
		return
	}
	if h := g.hold; h != nil {
		// Room that has come free elsewhere replaces the room that would come last.
		if c, found := s.afterRepairs(g, b).cheapest(s.bySoonestEnd(s.exits(h).pods, b), placer); found {
			if h.unchecked || len(c.units) < len(h.awaited) {
				s.reserveClearing(g, starving, c, false)
			}
			return
		}
	}

	sc := s.afterRepairs(g, b)
	behind := slices.DeleteFunc(slices.Clone(s.holds), func(h *hold) bool { return h.gang == g || !yieldsTo(h, g, b) })
	for _, h := range behind {
		sc.take(&unit{hold: h})
	}
	var ending []*Pod
	for _, p := range s.pods {
		available := p.awaitedBy == nil || sc.lifted[p.awaitedBy] > 0 && sc.gone[p] == 0
		ends := p.state == leaving || p.gang != g && p.temporary()
		if p.node != nil && available && ends && !s.stuck(p) {
			ending = append(ending, p)
		}
	}
	c, found := sc.cheapest(s.bySoonestEnd(ending, b), placer)
	if !found {
		s.release(g.hold)
		g.attempts.unreservable = s.horizon
		return
	}
	for _, h := range behind {
		s.release(h)
	}
	s.reserveClearing(g, starving, c, false)
	g.attempts.hopeless, g.attempts.judged = false, s.horizon
	// A short gang that has had its turn may now backfill.
	s.WakeSoon()
}

// afterRepairs is the scenario in which finite gangs have replaced their pods, and those have ended too.
func (s *State) afterRepairs(g *Gang, b *batch) *scenario {
	sc := s.newScenario(g, b)
	for _, h := range s.holds {
		if h.repairsFinite() {
			sc.take(&unit{hold: h, pods: s.exits(h).pods})
		}
	}
	return sc
}

// bySoonestEnd puts the pods whose end is unknown last, node by node and the emptiest node first.
func (s *State) bySoonestEnd(pods []*Pod, b *batch) []*unit {
	ends := make(map[*Pod]time.Time, len(pods))
	for _, p := range pods {
		if at := p.vacates(); p.state == leaving || s.passed(p.overrunsAt()) && !b.members[0].NeverPreempts {
			ends[p] = s.now
		} else if at.Add(overdueAfter).After(s.now) {
			ends[p] = at
		}
	}
	slices.SortFunc(pods, func(a, b *Pod) int {
		if c := cmp.Or(trueFirst(!ends[a].IsZero(), !ends[b].IsZero()), ends[a].Compare(ends[b]),
			cmp.Compare(len(a.node.pods), len(b.node.pods)), cmp.Compare(a.node.Name, b.node.Name)); c != 0 {
			return c
		}
		return olderFirst(a, b)
	})
	units := make([]*unit, len(pods))
	for i := range pods {
		units[i] = &unit{pods: pods[i : i+1 : i+1]}
	}
	return units
}

// judge finds out whether a gang that is about to block its queue could ever fit. Other schedulers' services stay.
func (s *State) judge(g *Gang, b *batch, placer Placer) {
	if !s.needsJudging(g, b) {
		return
	}
	sc := s.newScenario(g, b)
	for _, h := range s.holds {
		sc.take(&unit{hold: h})
	}
	for other := range s.floored {
		sc.ended.add(other, 1)
	}
	var units []*unit
	for _, n := range s.allNodes() {
		units = append(units, &unit{pods: slices.DeleteFunc(slices.Clone(n.pods), func(p *Pod) bool {
			return p.live() && (p.gang == g || p.gang == nil && !p.Finite)
		})})
	}
	_, fits := sc.somePrefix(units, placer, false)
	g.attempts.hopeless, g.attempts.judged = !fits, s.horizon
}
