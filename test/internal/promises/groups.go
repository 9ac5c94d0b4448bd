package promises

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// noIndex is the index of a pod that has none, and the number of a cohort whose groups go by count.
const noIndex = -1

// indexOf leaves out the operators' pods, whose labels count within one Job or one StatefulSet and not within the
// role. Whole groups by index are whole groups by count too.
func indexOf(p *corev1.Pod) int {
	for _, key := range []string{appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
		if index, err := strconv.Atoi(p.Labels[key]); err == nil && !mayComeLater(p) {
			return index
		}
	}
	return noIndex
}

// cohort is pods of which a whole number of groups has to run: one group of indexed pods, or else all of a role that
// were bound in one domain.
type cohort struct {
	grouping
	gang *gang
	name string
	// members has the pods that were ever bound in it, and candidates all that could be.
	members, candidates []*pod
	indexed             bool
}

// cohorts returns the cohort of each bound pod whose groups can be judged.
func (h *history) cohorts(gangs map[*pod]*gang) map[*pod]*cohort {
	byPod := map[*pod]*cohort{}
	for p, g := range gangs {
		if p != g.members[0] {
			continue
		}
		roles := map[string][]*pod{}
		for _, m := range g.members {
			roles[m.member.role] = append(roles[m.member.role], m)
		}
		for _, members := range roles {
			rule, settled := g.groupingOf(members)
			if settled && rule.size > 1 && !leads(members[0]) && h.domainsKnown(members, rule.topology) {
				h.addCohorts(byPod, g, members, rule)
			}
		}
	}
	return byPod
}

// groupingOf returns false unless everything that may decide a role's groups has always agreed on them.
func (g *gang) groupingOf(members []*pod) (rule grouping, settled bool) {
	above := slices.Clone(g.operator)
	for _, v := range g.owner {
		above = append(above, v.value.settings)
	}
	if len(above) == 0 {
		if kind := members[0].member.key.kind; kind == byOwner || kind == byPodGroup {
			return rule, false
		}
		above = []settings{{}}
	}
	rule = above[0].over(members[0].member.settings).groupingOf(members[0].member.role)
	for _, m := range members {
		for _, said := range above {
			if said.over(m.member.settings).groupingOf(m.member.role) != rule {
				return rule, false
			}
		}
	}
	return rule, true
}

// domainsKnown is false if a member's node was unknown at its bind, or has been moved to another domain since.
func (h *history) domainsKnown(members []*pod, key string) bool {
	return key == "" || !slices.ContainsFunc(members, func(m *pod) bool {
		now := h.nodes[m.node]
		return m.bound != never && (m.boundTo == nil || now != nil && now.Labels[key] != m.boundTo.Labels[key])
	})
}

func (h *history) addCohorts(byPod map[*pod]*cohort, g *gang, members []*pod, rule grouping) {
	controller := members[0].member.controller
	// The indexes of two owners may collide, and one whose ordinals start late may be counted from there.
	indexed := !slices.ContainsFunc(members, func(m *pod) bool { return m.member.index == noIndex || m.member.controller != controller }) &&
		!slices.ContainsFunc(h.owners[ownerKey(controller)], func(v version[owner]) bool { return v.value.startsLate })
	byNumber, byName := map[int][]*pod{}, map[string]*cohort{}
	number := func(m *pod) int {
		if indexed {
			return m.member.index / rule.size
		}
		return noIndex
	}
	for _, m := range members {
		byNumber[number(m)] = append(byNumber[number(m)], m)
	}
	for _, m := range members {
		if m.bound == never {
			continue
		}
		name := "its " + describeRole(m.member.role)
		if indexed {
			name = fmt.Sprintf("group %d of %s", number(m), name)
		} else if rule.topology != "" {
			name += fmt.Sprintf(" in %s=%s", rule.topology, m.boundTo.Labels[rule.topology])
		}
		if byName[name] == nil {
			byName[name] = &cohort{grouping: rule, gang: g, name: name, candidates: byNumber[number(m)], indexed: indexed}
		}
		byName[name].members, byPod[m] = append(byName[name].members, m), byName[name]
	}
}

func describeRole(role string) string {
	if role == everyone {
		return "gang"
	}
	return "role " + role
}

// excusedBySuccess reports whether a member of p's role had succeeded by then, after which groups need not be whole.
func (h *history) excusedBySuccess(g *gang, p *pod, by time.Duration) bool {
	return slices.ContainsFunc(g.members, func(m *pod) bool { return m.member.role == p.member.role && m.succeeded && m.ended <= by }) ||
		slices.ContainsFunc(h.owners[ownerKey(p.member.controller)], func(v version[owner]) bool { return v.value.anySucceeded && v.from <= by })
}

// brokenGroups finds the binds and the evictions that left part of a group.
func (h *history) brokenGroups(cohorts map[*pod]*cohort) (found []suspicion) {
	bound, evicted := map[*cohort]time.Duration{}, map[*cohort]time.Duration{}
	// The last bind stands for those right before it. The first would see the next whole group, and miss what follows.
	for _, e := range slices.Backward(h.ledger) {
		p, c := e.pod, cohorts[e.pod]
		if next, ok := bound[c]; c == nil || e.refund || p.bind == 0 || ok && p.bound > next-time.Second {
			continue
		}
		bound[c] = p.bound
		if s, ok := h.scatteredGroup(c, p); ok {
			found = append(found, s)
		} else if s, ok := h.partialGroup(c, p); ok {
			found = append(found, s)
		}
	}
	for _, victim := range h.victimsInOrder() {
		c := cohorts[victim]
		if last, ok := evicted[c]; c == nil || ok && victim.evicted < last+time.Second {
			continue
		}
		evicted[c] = victim.evicted
		if s, ok := h.splitGroup(c, victim); ok {
			found = append(found, s)
		}
	}
	return found
}

// scatteredGroup checks that p was bound in a domain, and if it is indexed in that of the rest of its group.
func (h *history) scatteredGroup(c *cohort, p *pod) (suspicion, bool) {
	due := p.bound + h.Lag
	if c.topology == "" || h.excused(p.bound-h.Lag, due) || h.excusedBySuccess(c.gang, p, due) {
		return suspicion{}, false
	}
	domain, has := p.boundTo.Labels[c.topology]
	if !has {
		return suspect(WholeOrNothing, p, due, "bound on a node with no label %s, which its group has to share", c.topology), true
	}
	for _, m := range c.members {
		// A group that moves leaves its old members behind for a moment.
		if other := m.boundTo.Labels[c.topology]; c.indexed && m.bound <= p.bound && min(m.leaving, m.evicted) > due && other != domain {
			return suspect(WholeOrNothing, p, due, "bound in %s=%s, although %s runs in %s", c.topology, domain, c.name, other), true
		}
	}
	return suspicion{}, false
}

// partialGroup checks that the rest of p's group followed it.
func (h *history) partialGroup(c *cohort, p *pod) (suspicion, bool) {
	from, due := p.bound-h.Lag, p.bound+h.Patience
	running := func(at time.Duration) int {
		return countOf(c.members, func(m *pod) bool { return m.bound <= at && m.leaving > at })
	}
	whole := running(due)/c.size*c.size >= running(p.bound)
	lost := countOf(c.candidates, func(m *pod) bool { return m.leaving >= from && m.leaving <= due }) > 0
	if whole || lost || h.excused(from, due) || h.excusedBySuccess(c.gang, p, due) || c.rollsOut(p) {
		return suspicion{}, false
	}
	leftWaiting := countOf(c.candidates, func(m *pod) bool { return m.arrived <= p.bound && m.waitsAt(due) }) > 0
	if !leftWaiting && c.gang.mayGrow(p, due) {
		return suspicion{}, false
	}
	return suspect(WholeOrNothing, p, due, "bound, which left %d pods of %s running, with groups of %d", running(due), c.name, c.size), true
}

// rollsOut reports whether a Deployment had pods of two revisions, which it replaces at its own pace.
func (c *cohort) rollsOut(p *pod) bool {
	return p.member.key.kind == byOwner && slices.ContainsFunc(c.candidates, func(m *pod) bool {
		return m.member.controller != p.member.controller && m.bound <= p.bound && m.leaving > p.bound
	})
}

// mayGrow reports whether an owner may have had pods left to create at that time, for which room was kept.
func (g *gang) mayGrow(p *pod, at time.Duration) bool {
	if p.member.controller == "" && !p.member.gradual {
		return false
	}
	present := g.count(func(m *pod) bool { return m.arrived <= p.bound && m.leaving > at })
	return len(g.owner) == 0 || slices.ContainsFunc(g.owner, func(v version[owner]) bool {
		return v.from <= at && v.until >= p.bound && present < v.value.desired
	})
}

// splitGroup checks that whole groups were evicted, or that whole groups stayed.
func (h *history) splitGroup(c *cohort, victim *pod) (suspicion, bool) {
	from, due := victim.evicted-h.Lag, victim.evicted+h.Patience
	gone := countOf(c.members, func(m *pod) bool { return m.evicted >= from && m.evicted <= due })
	lost := countOf(c.members, func(m *pod) bool { return m.evicted == never && m.leaving >= from && m.leaving <= due })
	sparedOf := func(boundBy time.Duration) int {
		return countOf(c.members, func(m *pod) bool {
			return m.arrived <= victim.evicted && m.bound <= boundBy && min(m.leaving, m.evicted) > due
		})
	}
	// Another group may have been half way through its binds.
	spared, withBinding := sparedOf(victim.evicted), sparedOf(due)
	whole := spared == 0 || !c.indexed && (spared%c.size == 0 || withBinding%c.size == 0 || gone%c.size == 0 || lost > 0)
	if whole || anyWithin(h.gaps, from, due) || h.excusedBySuccess(c.gang, victim, due) {
		return suspicion{}, false
	}
	return suspect(NoEvictionInVain, victim, due, "evicted, which left %d pods of %s running, with groups of %d", spared, c.name, c.size), true
}
