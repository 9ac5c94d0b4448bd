package promises

import (
	"slices"
	"time"
)

// vainEvictions finds the victims that Muster had no right to, that were part of a minimum, or that nobody
// gained from.
func (h *history) vainEvictions(gangs map[*pod]*gang) (found []suspicion) {
	judged := map[*gang]time.Duration{}
	for _, victim := range h.pods {
		if victim.eviction == 0 {
			continue
		}
		if !victim.ours {
			found = append(found, suspect(NoEvictionInVain, victim, victim.evicted, "evicted, although it is another scheduler's"))
			continue
		}
		g := gangs[victim]
		if last, ok := judged[g]; ok && (victim.evicted-last).Abs() < time.Second {
			continue
		}
		judged[g] = victim.evicted
		if s, ok := h.brokenMinimum(g, victim); ok {
			found = append(found, s)
		}
		if s, ok := h.unusedRoom(gangs, victim); ok {
			found = append(found, s)
		}
	}
	return found
}

// brokenMinimum checks that the victim's gang either kept its minimum or went altogether.
func (h *history) brokenMinimum(g *gang, victim *pod) (suspicion, bool) {
	from, due := victim.evicted-h.Lag, victim.evicted+h.Patience
	minimum := g.minimum(victim, victim.eviction, from, due, true)
	survivors := g.count(func(m *pod) bool { return m.bound <= victim.evicted && m.leaving > due })
	spared := g.count(func(m *pod) bool { return m.bound <= due && m.evicted > due && (m.succeeded || m.leaving >= from) })
	if survivors == 0 || spared >= minimum || anyWithin(h.gaps, from, due) {
		return suspicion{}, false
	}
	return suspect(NoEvictionInVain, victim, due, "evicted, which left %d of its gang's minimum of %d running", survivors, minimum), true
}

// unusedRoom checks that a gang with a claim to the victim's room or quota started.
func (h *history) unusedRoom(gangs map[*pod]*gang, victim *pod) (suspicion, bool) {
	g, from := gangs[victim], victim.evicted-h.Lag
	// A gang that is short of its minimum is evicted for its own sake, after the repair timeout.
	running := g.count(func(m *pod) bool {
		return m.bound <= victim.evicted && (m.leaving >= victim.evicted || m.evicted >= from && m.evicted != never)
	})
	if running < g.minimum(victim, victim.eviction, from, victim.evicted, false) {
		return suspicion{}, false
	}
	heir := func(p *pod) bool {
		waited := func(m *pod) bool { return m.arrived <= victim.evicted && m.bound >= victim.evicted }
		return gangs[p] != g && p.outranks(victim) && (p.node == victim.node || slices.ContainsFunc(gangs[p].members, waited))
	}
	due := victim.evicted + h.Patience
	message := "evicted, but no gang that could evict it started within " + h.Patience.String() + " of the victims' exit"
	if i := slices.IndexFunc(g.members, func(m *pod) bool {
		return m.node == victim.node && m.bound > victim.ended && m.evicted != never
	}); i >= 0 {
		due, message = g.members[i].evicted, "evicted, but its replacement "+g.members[i].name.Name+" took the room and was evicted in turn"
	} else if !h.anyBound(victim.evicted, due, heir) {
		due = h.lastExit(victim) + h.Patience
	}
	if due >= never || h.anyBound(victim.evicted, due, heir) || h.excused(from, due) {
		return suspicion{}, false
	}
	withdrawn := slices.ContainsFunc(h.pods, func(p *pod) bool {
		return p.ours && gangs[p] != g && p.bound == never && p.arrived <= victim.evicted && p.leaving >= from && p.leaving <= due
	})
	if withdrawn {
		return suspicion{}, false
	}
	return suspect(NoEvictionInVain, victim, due, "%s", message), true
}

// lastExit returns when the last pod was gone that was on its way out with the victim. The preemptor may be
// waiting for any of them.
func (h *history) lastExit(victim *pod) time.Duration {
	last := victim.evicted
	for _, p := range h.pods {
		if p.bound != never && p.leaving != never && min(p.leaving, p.evicted) <= victim.evicted+h.Lag {
			last = max(last, p.ended)
		}
	}
	return last
}
