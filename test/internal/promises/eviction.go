package promises

import (
	"slices"
	"time"
)

// vainEvictions finds the victims that Muster had no right to, that were part of a minimum, or that nobody
// gained from.
func (h *history) vainEvictions(gangs map[*pod]*gang, cohorts map[*pod]*cohort) (found []suspicion) {
	type part struct {
		*gang
		role string
	}
	judged := map[part]time.Duration{}
	// isFirst reports whether the victim is the first of that part in a while. It stands for the others.
	isFirst := func(in part, victim *pod) bool {
		last, ok := judged[in]
		if ok && (victim.evicted-last).Abs() < time.Second {
			return false
		}
		judged[in] = victim.evicted
		return true
	}
	for _, victim := range h.pods {
		if victim.eviction == 0 {
			continue
		}
		if !victim.ours {
			found = append(found, suspect(NoEvictionInVain, victim, victim.evicted, "evicted, although it is another scheduler's"))
			continue
		}
		g := gangs[victim]
		first, broken := isFirst(part{g, everyone}, victim), false
		var s suspicion
		if first {
			s, broken = h.brokenMinimum(g, everyone, victim)
		}
		if role := victim.member.role; !broken && role != everyone && isFirst(part{g, role}, victim) {
			s, broken = h.brokenMinimum(g, role, victim)
		}
		if broken {
			found = append(found, s)
		}
		if !first || h.wasShort(g, cohorts[victim], victim) {
			continue
		}
		if s, ok := h.unusedRoom(gangs, victim); ok {
			found = append(found, s)
		}
	}
	return found
}

// brokenMinimum checks that the victim's gang either kept the minimum of that role, or of everyone, or went altogether.
func (h *history) brokenMinimum(g *gang, role string, victim *pod) (suspicion, bool) {
	from, due := victim.evicted-h.Lag, victim.evicted+h.Patience
	minimum := g.minimum(role, victim, victim.eviction, from, due, true)
	survives := func(m *pod) bool { return m.bound <= victim.evicted && m.leaving > due }
	spared := g.countIn(role, func(m *pod) bool { return m.bound <= due && m.evicted > due && (m.succeeded || m.leaving >= from) })
	if g.count(survives) == 0 || spared >= minimum || anyWithin(h.gaps, from, due) {
		return suspicion{}, false
	}
	return suspect(NoEvictionInVain, victim, due, "evicted, which left %d of its %s's minimum of %d running", g.countIn(role, survives), describeRole(role), minimum), true
}

// wasShort reports whether the victim's gang lacked part of a minimum, or its cohort part of a group. Such pods are
// evicted for their own sake, to move or after the repair timeout.
func (h *history) wasShort(g *gang, c *cohort, victim *pod) bool {
	from := victim.evicted - h.Lag
	ran := func(m *pod) bool {
		return m.bound <= victim.evicted && (m.leaving >= victim.evicted || m.evicted >= from && m.evicted != never)
	}
	// The minimum of an operator's gang may be more than is known here.
	forOwnSake := victim.member.gradual && !victim.displaced
	return forOwnSake || c != nil && countOf(c.members, ran)%c.size != 0 ||
		g.short(victim, ran, func(role string) int { return g.minimum(role, victim, victim.eviction, from, victim.evicted, false) })
}

// unusedRoom checks that a gang with a claim to the victim's room or quota started.
func (h *history) unusedRoom(gangs map[*pod]*gang, victim *pod) (suspicion, bool) {
	g, from := gangs[victim], victim.evicted-h.Lag
	heir := func(p *pod) bool {
		waited := func(m *pod) bool { return m.arrived <= victim.evicted && m.bound >= victim.evicted }
		return gangs[p] != g && p.outranks(victim) && (p.node == victim.node || slices.ContainsFunc(gangs[p].members, waited))
	}
	// Room may come free by itself a moment after the decision, and then the preemptor's binds race the victims' marks.
	if h.anyBound(victim.evicted-time.Second, victim.evicted, func(p *pod) bool { return p.nominated && gangs[p] != g && p.outranks(victim) }) {
		return suspicion{}, false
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
