package core

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Allowed int
	Covers  func(*corev1.Pod) bool
}

// Budgets returns those of a namespace.
type Budgets func(namespace string) []Budget

// mayDisplace is false only if the gang has a right to nothing that others have. It is far cheaper than the search.
func (s *State) mayDisplace(g *Gang, b *batch) bool {
	if s.now.Before(g.attempts.displacesAt()) {
		return false
	}
	evicts := !b.members[0].NeverPreempts
	for _, h := range s.holds {
		if h.gang != g && h.gang.queue == g.queue && (evicts && h.gang.priority < g.priority || yieldsTo(h, g, b)) {
			return true
		}
	}
	if !evicts {
		return false
	}
	for priority := range g.queue.priorities {
		if priority < g.priority {
			return true
		}
	}
	for _, level := range g.queue.chain {
		for _, a := range level.Guaranteed {
			if b.request.Get(a.Name) > 0 && (staysWithin(share{level, false}, g, b, a.Name) || staysWithin(share{g.queue, true}, g, b, a.Name)) {
				return true
			}
		}
	}
	return g.hold != nil
}

// yieldsTo reports whether the hold was only made because the gang, which is ahead in the queue, could not start.
func yieldsTo(h *hold, g *Gang, b *batch) bool {
	return h.kind == starving && h.gang.queue == g.queue && !b.surplus && g.ahead(h.gang)
}

// rights is what one batch may clear out of its way.
type rights struct {
	*State
	gang  *Gang
	batch *batch
	lacks []corev1.ResourceName
}

// causes returns what says by which right a gang that is charged to a queue may be cleared. It is empty for none.
func (r rights) causes(usage measure) func(*Queue, *Gang) Cause {
	evicts, borrows := !r.batch.members[0].NeverPreempts, map[*Queue]bool{}
	for _, q := range r.queues {
		borrows[q] = evicts && q != r.gang.queue && r.reclaims(q, usage, nil)
	}
	return func(q *Queue, holder *Gang) Cause {
		switch {
		case evicts && q == r.gang.queue && holder.priority < r.gang.priority:
			return Priority
		case borrows[q]:
			return Reclaim
		default:
			return ""
		}
	}
}

// candidates returns all that may be cleared, the cheapest first.
func (r rights) candidates(budgets Budgets) []*unit {
	var free, own, borrowed []*unit
	// No pod is evicted because of what is only reserved for its queue. That yields instead.
	causeFor, committed := r.causes((*ledger).running), r.causes((*ledger).committed)
	yields := map[holdKind]func(*Queue, *Gang) Cause{repairing: committed, preempting: committed, starving: r.causes((*ledger).standing)}

	for _, p := range r.exiting() {
		free = append(free, &unit{pods: []*Pod{p}})
	}
	for _, h := range slices.Backward(r.holds) {
		if cause := yields[h.kind](h.gang.queue, h.gang); h.gang != r.gang && (cause != "" || yieldsTo(h, r.gang, r.batch)) {
			pods := slices.DeleteFunc(r.exits(h).pods, (*Pod).live)
			free = append(free, &unit{pods: pods, hold: h, gang: h.gang, cause: cause})
		}
	}
	if !r.batch.members[0].NeverPreempts {
		free = append(free, r.overruns(r.gang)...)
	}
	for _, g := range r.gangs {
		units := r.victimsIn(g, causeFor)
		if len(units) > 0 && units[0].cause == Priority {
			own = append(own, units...)
		} else {
			borrowed = append(borrowed, units...)
		}
	}
	slices.SortFunc(own, cheaperFirst)
	slices.SortFunc(borrowed, cheaperFirst)
	owed, doubtful := r.byExcess(borrowed)
	return append(free, budgetsLast(slices.Concat(owed, own, doubtful), budgets)...)
}

// exiting returns the pods that are on their way out and that no other gang counts on, the soonest first.
func (r rights) exiting() (pods []*Pod) {
	for _, p := range r.pods {
		mine := p.awaitedBy != nil && p.awaitedBy == r.gang.hold && r.gang.need() > 0
		if p.state == leaving && !r.stuck(p) && (p.awaitedBy == nil || mine) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, func(a, b *Pod) int {
		return cmp.Or(trueFirst(a.awaitedBy != nil, b.awaitedBy != nil), a.Deadline.Compare(b.Deadline), olderFirst(a, b))
	})
	return pods
}

// surplus counts the live members that the gang can do without. Nobody can tell that of a gang that is invalid.
func (g *Gang) surplus() int {
	if g.spec.Problem.Reason != "" || g.spec.Indivisible {
		return 0
	}
	return max(0, g.live()-g.minimum())
}

// victimsIn returns a gang's surplus pods one by one, and then all of it.
func (r rights) victimsIn(g *Gang, causeFor func(*Queue, *Gang) Cause) (units []*unit) {
	// A gang that is being bound is left until it is. Its last bind wakes the preemptor.
	if g == r.gang || g.bound == 0 || g.placed > 0 {
		return nil
	}
	var cause Cause
	for _, p := range g.members {
		if p.live() {
			next := causeFor(p.queue, g)
			if next == "" {
				return nil
			}
			cause = max(cause, next)
		}
	}
	pods, charged := g.livePods(), g.charged
	for _, p := range slices.Backward(pods) {
		if len(units) == g.surplus() {
			break
		}
		if len(g.spec.Floor) == 0 || !g.withinFloor(charged.minus(p.Request), p.Request) && p != pods[0] {
			units, charged = append(units, &unit{pods: []*Pod{p}, gang: g, cause: cause}), charged.minus(p.Request)
		}
	}
	whole := &unit{pods: pods, gang: g, cause: cause, whole: true}
	if g.hold != nil && causeFor(g.queue, g) != "" {
		whole.hold = g.hold
	}
	return append(units, whole)
}

// cheaperFirst ends with the smallest gang and the one that has run the least, which lose the least work.
func cheaperFirst(a, b *unit) int {
	if c := cmp.Or(cmp.Compare(a.gang.priority, b.gang.priority), trueFirst(b.whole, a.whole), cmp.Compare(len(a.pods), len(b.pods))); c != 0 {
		return c
	}
	return cmp.Or(b.pods[0].Started.Compare(a.pods[0].Started), olderFirst(b.pods[0], a.pods[0]))
}

// budgetsLast moves the units that would break a PodDisruptionBudget to the end.
func budgetsLast(units []*unit, budgets Budgets) []*unit {
	if budgets == nil {
		return units
	}
	left, counted, breaks := map[string][]Budget{}, sets.New[*Pod](), map[*Pod]bool{}
	for _, u := range units {
		namespace := u.gang.key.Namespace
		if _, known := left[namespace]; !known {
			left[namespace] = budgets(namespace)
		}
		for _, p := range u.pods {
			for i := range left[namespace] {
				if budget := &left[namespace][i]; !counted.Has(p) && budget.Covers(p.Object) {
					budget.Allowed--
					breaks[p] = breaks[p] || budget.Allowed < 0
				}
			}
			counted.Insert(p)
		}
	}
	if !slices.Contains(slices.Collect(maps.Values(breaks)), true) {
		return units
	}
	breaking := func(u *unit) bool { return slices.ContainsFunc(u.pods, func(p *Pod) bool { return breaks[p] }) }
	slices.SortStableFunc(units, func(a, b *unit) int { return trueFirst(breaking(b), breaking(a)) })
	return units
}
