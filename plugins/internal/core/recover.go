package core

import (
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
		if slices.ContainsFunc(g.pending, func(p *Pod) bool { return p.Nominated != "" }) {
			nominated = append(nominated, g)
		} else if entries := g.queue.line.entries; len(entries) > 0 && entries[0].gang == g && s.starved(g) {
			starved = append(starved, g)
		}
	}
	slices.SortStableFunc(nominated, func(a, b *Gang) int { return entry{a.rank(false), a}.compare(entry{b.rank(false), b}) })
	slices.SortStableFunc(starved, func(a, b *Gang) int { return a.waitingSince.Compare(b.waitingSince) })
	s.recovering = slices.Concat(nominated, starved)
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
	for i := 0; len(h.slots) < g.need(); i++ {
		if i < len(g.pending) {
			example = g.pending[i]
		}
		s.addSlot(h, example, nil)
	}
	s.recheck(h)
}
