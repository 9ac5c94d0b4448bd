package core

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Lead starts the decisions. Call it once all that the API server has is set. Nothing else is placed
// before the gangs that an earlier leader had promised room have had their turns.
func (s *State) Lead() {
	s.Settle()
	s.leading = true
	gangs := slices.SortedFunc(maps.Values(s.gangs), func(a, b *Gang) int { return a.key.compare(b.key) })
	for _, g := range gangs {
		s.finishEviction(g)
		s.restoreRepair(g)
		s.retry(g)
	}
	s.Settle()

	var nominated, starved []*Gang
	for _, g := range gangs {
		if g.nominated() {
			nominated = append(nominated, g)
		}
	}
	for _, q := range s.queues {
		if g := s.firstStarved(q.line.entries); g != nil {
			starved = append(starved, g)
		}
	}
	slices.SortStableFunc(nominated, func(a, b *Gang) int { return entry{a.rank(false), a}.compare(entry{b.rank(false), b}) })
	first := func(g *Gang) bool { return g.queue.line.entries[0].gang == g }
	slices.SortFunc(starved, func(a, b *Gang) int {
		return cmp.Or(trueFirst(first(a), first(b)), a.waitingSince.Compare(b.waitingSince), a.key.compare(b.key))
	})
	s.recovering = slices.Concat(nominated, starved)
}

func (g *Gang) nominated() bool {
	return slices.ContainsFunc(g.pending, func(p *Pod) bool { return p.Nominated != "" })
}

// firstStarved leaves out the nominated, which have their turns before.
func (s *State) firstStarved(entries []entry) *Gang {
	if i := slices.IndexFunc(entries, func(e entry) bool { return s.starved(e.gang) && !e.gang.nominated() }); i >= 0 {
		return entries[i].gang
	}
	return nil
}

// nextRecovering returns nil once all that an earlier leader had promised is promised again.
func (s *State) nextRecovering() *Gang {
	for len(s.recovering) > 0 {
		g := s.recovering[0]
		l := &g.queue.line
		switch {
		case !l.has(g):
		case g.nominated():
			if s.needsTrial(g) {
				return g
			}
		case slices.ContainsFunc(s.holds, func(h *hold) bool { return h.kind == starving && h.gang.queue == g.queue }):
		default:
			if first := s.candidate(g.queue); first != nil && (first == g || first.ahead(g)) {
				return first
			}
			// Nothing was reserved for it, so the queue's reservation was a later one's.
			if next := s.firstStarved(l.behind(g)); next != nil {
				s.recovering[0] = next
				continue
			}
		}
		s.recovering = s.recovering[1:]
	}
	return nil
}

// finishEviction deletes the victims that were only marked. If the rest is less than the minimum, that was to go too.
func (s *State) finishEviction(g *Gang) {
	if g.evicting == 0 {
		return
	}
	var marked time.Time
	for _, p := range g.members {
		marked = latest(marked, p.Evicted)
	}
	short := g.need() > 0
	rest := g.podsThat(func(p *Pod) bool {
		return p.node != nil && p.Deadline.IsZero() && (p.victim() || short && !p.Started.After(marked))
	})
	if len(rest) > 0 {
		s.effects.Evictions = append(s.effects.Evictions, Eviction{Victims: []Victims{s.evict(g, rest, Recovery)}})
	}
}

// restoreRepair keeps the room of the members that are terminating, and claims room for the rest of a minimum that is partly bound.
func (s *State) restoreRepair(g *Gang) {
	for _, p := range g.podsThat(func(p *Pod) bool { return p.state == leaving }) {
		s.lose(p)
	}
	if g.live() == 0 || g.need() == 0 {
		return
	}
	if !g.spec.Succeeded {
		g.noteLoss("")
	} else if len(g.pending) == 0 {
		return
	}
	h, example := s.holdFor(g, repairing), g.livePods()[g.live()-1]
	until := example.BackfillUntil
	for i := 0; len(h.slots) < g.need(); i++ {
		if i < len(g.pending) {
			example = g.pending[i]
		}
		s.addSlot(h, example, nil).like.BackfillUntil = until
	}
	s.recheck(h)
}
