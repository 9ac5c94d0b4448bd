package promises

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// partialGangs finds the binds that the rest of the minimum did not follow. A watch cannot see a reservation,
// only that it was not honoured.
func (h *history) partialGangs(gangs map[*pod]*gang) (found []suspicion) {
	judged := map[*gang]time.Duration{}
	for _, e := range h.ledger {
		p, g := e.pod, gangs[e.pod]
		// One bind stands for those right after it, or a large gang would take quadratic time.
		if last, ok := judged[g]; e.refund || p.bind == 0 || ok && p.bound < last+time.Second {
			continue
		}
		judged[g] = p.bound
		for _, role := range g.quorums(p) {
			if s, ok := h.partialStart(g, role, p); ok {
				found = append(found, s)
				break
			}
		}
	}
	return found
}

func (h *history) partialStart(g *gang, role string, p *pod) (suspicion, bool) {
	from, due := p.bound-h.Lag, p.bound+h.Patience
	started := g.count(func(m *pod) bool { return m.bound < p.bound }) > 0
	counts := func(m *pod) bool { return m.succeeded || m.leaving >= from }
	gradual := g.gradual(p)
	if gradual {
		next := h.nextOwed(g, role, p)
		if next == nil {
			return suspicion{}, false
		}
		due = max(due, next.arrived+h.Patience)
	} else {
		minimum := g.minimum(role, p, p.bind, from, p.bound, started)
		present := g.countIn(role, func(m *pod) bool { return m.arrived <= p.bound && counts(m) })
		// A repair keeps room for the pods that an owner has yet to create.
		repair := started && p.member.controller != ""
		if present < minimum && !repair && !anyWithin(h.gaps, from, p.bound) {
			return suspect(WholeOrNothing, p, p.bound+h.Lag, "bound while its %s had %d members, with a minimum of %d", describeRole(role), present, minimum), true
		}
	}

	minimum := g.minimum(role, p, p.bind, from, due, started)
	bound := g.countIn(role, func(m *pod) bool { return m.bound <= due && counts(m) })
	lost := g.count(func(m *pod) bool { return m.leaving >= from && m.leaving <= due && !m.succeeded })
	waiting := g.countIn(role, func(m *pod) bool { return m.waitsAt(due) })
	if bound >= minimum || lost > 0 || waiting == 0 || h.excused(from, due) {
		return suspicion{}, false
	}
	// A hold yields to a gang that could evict its holder.
	if h.anyBound(p.bound, due, func(other *pod) bool { return other.outranks(p) && (gradual || other.queue == p.queue) }) {
		return suspicion{}, false
	}
	return suspect(WholeOrNothing, p, due, "bound, but only %d of its %s's minimum of %d were within %s", bound, describeRole(role), minimum, h.Patience), true
}

// restOfMinimum returns the least that the other members of a minimum ask for, if p is the first of its gang to be
// bound and all of them have to exist by then.
func (h *history) restOfMinimum(g *gang, p *pod) corev1.ResourceList {
	if g.gradual(p) || slices.ContainsFunc(g.members, func(m *pod) bool { return m != p && m.bound <= p.bound }) {
		return nil
	}
	rest := p.request.DeepCopy()
	others := g.minimum(everyone, p, p.bind, p.bound-h.Lag, p.bound, true) - 1
	for name, least := range rest {
		for _, m := range g.members {
			if amount := m.request[name]; amount.Cmp(least) < 0 {
				least = amount.DeepCopy()
			}
		}
		least.Mul(int64(max(others, 0)))
		rest[name] = least
	}
	return rest
}

// nextOwed returns the first pod of p's revision that was left waiting, although it came while room was kept for it.
func (h *history) nextOwed(g *gang, role string, p *pod) *pod {
	kept := never
	for _, spec := range h.queues[p.queue].knowable(p.bind, p.bound-h.Lag) {
		kept = min(kept, repairTimeout(spec))
	}
	for _, m := range g.members {
		sameRevision := p.member.gradual || m.member.controller == p.member.controller
		leftWaiting := m.waitsAt(max(m.arrived, p.bound)+h.Patience) && m.arrived < p.bound+kept-h.Lag
		if m.plays(role) && sameRevision && leftWaiting && !laterStage(m, p) {
			return m
		}
	}
	return nil
}

// laterStage reports whether a JobSet may have created m only because the Job of p was complete. The two never run together.
func laterStage(m, p *pod) bool {
	return p.member.operated.key.kind == byJobSet && m.member.controller != p.member.controller && p.succeeded && p.ended <= m.arrived
}

func repairTimeout(spec v1alpha1.QueueSpec) time.Duration {
	if spec.RepairTimeout == nil || spec.RepairTimeout.Duration == 0 {
		return never
	}
	return min(spec.RepairTimeout.Duration, never)
}
