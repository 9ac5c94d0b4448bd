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

func staysWithin(sh share, g *Gang, b *batch, name corev1.ResourceName) bool {
	standing := sh.ledger().standing(name) - g.unusedFloor().Get(name) + g.charge(b.request).Get(name)
	if g.hold != nil && g.need() > 0 {
		standing -= g.hold.request.Get(name)
	}
	return standing <= sh.guaranteed(name)
}

// rights is what one batch may clear out of its way.
type rights struct {
	*State
	gang  *Gang
	batch *batch
	lacks []corev1.ResourceName
}

// reclaims reports whether the gang may take from another queue, from whose shares that much is taken already.
// Only the levels below their common ancestor count. One of the gang's must stay within its guarantee, and all of the
// other's must be above theirs, so that nothing can be reclaimed back.
func (r rights) reclaims(from *Queue, taken map[share]Amounts) bool {
	if len(r.lacks) == 0 {
		return false
	}
	each := func(test func(corev1.ResourceName) bool) bool {
		return !slices.ContainsFunc(r.lacks, func(name corev1.ResourceName) bool { return !test(name) })
	}
	for _, sh := range from.shares() {
		above := func(name corev1.ResourceName) bool {
			return sh.ledger().standing(name)-taken[sh].Get(name) > sh.guaranteed(name)
		}
		if !sh.has(r.gang.queue) && !each(above) {
			return false
		}
	}
	return slices.ContainsFunc(r.gang.queue.shares(), func(sh share) bool {
		return !sh.has(from) && each(func(name corev1.ResourceName) bool { return staysWithin(sh, r.gang, r.batch, name) })
	})
}

// candidates returns all that may be cleared, the cheapest first.
func (r rights) candidates(budgets Budgets) []*unit {
	var free, own, borrowed []*unit
	evicts := !r.batch.members[0].NeverPreempts
	lenders := map[*Queue]bool{}
	for _, q := range r.queues {
		lenders[q] = evicts && q != r.gang.queue && r.reclaims(q, nil)
	}
	causeFor := func(q *Queue, holder *Gang) Cause {
		switch {
		case evicts && q == r.gang.queue && holder.priority < r.gang.priority:
			return Priority
		case lenders[q]:
			return Reclaim
		default:
			return ""
		}
	}

	for _, p := range r.exiting() {
		free = append(free, &unit{pods: []*Pod{p}})
	}
	for _, h := range slices.Backward(r.holds) {
		if cause := causeFor(h.gang.queue, h.gang); h.gang != r.gang && (cause != "" || yieldsTo(h, r.gang, r.batch)) {
			pods := slices.DeleteFunc(r.exits(h).pods, (*Pod).live)
			free = append(free, &unit{pods: pods, hold: h, gang: h.gang, cause: cause})
		}
	}
	if evicts {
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

// queue is where most of the unit is charged.
func (u *unit) queue() *Queue {
	if len(u.pods) == 0 || !u.pods[0].live() {
		return u.gang.queue
	}
	return u.pods[0].queue
}

// standing is what the unit adds to its queue's standing, leaving out the pods that were counted before.
func (u *unit) standing(counted sets.Set[*Pod]) (sum Amounts) {
	for _, p := range u.pods {
		if p.live() && !counted.Has(p) {
			counted.Insert(p)
			sum = sum.Plus(p.Request)
		}
	}
	if u.hold != nil {
		sum = sum.Plus(u.hold.request)
	}
	return sum
}

// byExcess takes from whichever queue borrows the most. The doubtful units would take their queue below its guarantee
// if all before them went, and are there for when those are on the wrong nodes.
func (r rights) byExcess(units []*unit) (owed, doubtful []*unit) {
	excess, taken, counted := map[*unit]float64{}, map[*Queue]int64{}, sets.New[*Pod]()
	for _, u := range units {
		sh, name := share{u.queue(), true}, r.lacks[0]
		if left := sh.ledger().standing(name) - taken[sh.queue] - sh.guaranteed(name); left > 0 {
			excess[u], owed = float64(left)/max(float64(sh.queue.Weight), 1e-9), append(owed, u)
		} else {
			doubtful = append(doubtful, u)
		}
		taken[sh.queue] += u.standing(counted).Get(name)
	}
	slices.SortStableFunc(owed, func(a, b *unit) int { return cmp.Compare(excess[b], excess[a]) })
	return owed, doubtful
}

// overreach returns a unit that there is no right to once the others are gone, if there is one.
func (r rights) overreach(units []*unit) *unit {
	reclaimed := slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.cause != Reclaim })
	size := map[*unit]int64{}
	for _, u := range reclaimed {
		size[u] = u.standing(sets.New[*Pod]()).Get(r.lacks[0])
	}
	// Only the last victim may take its queue below the guarantee, so the largest goes last.
	slices.SortStableFunc(reclaimed, func(a, b *unit) int { return cmp.Compare(size[a], size[b]) })
	taken, counted := map[share]Amounts{}, sets.New[*Pod]()
	for _, u := range reclaimed {
		if u.queue() != r.gang.queue && !r.reclaims(u.queue(), taken) {
			return u
		}
		standing := u.standing(counted)
		for _, sh := range u.queue().shares() {
			taken[sh] = taken[sh].Plus(standing)
		}
	}
	return nil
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
