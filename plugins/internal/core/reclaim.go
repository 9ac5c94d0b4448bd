package core

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// measure is one of a ledger's ways to count.
type measure func(*ledger, corev1.ResourceName) int64

// staysWithin leaves out what is reserved for starved gangs, which does not keep others from their queue's guarantee.
func staysWithin(sh share, g *Gang, b *batch, name corev1.ResourceName) bool {
	usage := sh.ledger().committed(name) - g.unusedFloor().Get(name) + g.charge(b.request).Get(name)
	if g.hold != nil && g.hold.kind != starving && g.need() > 0 {
		usage -= g.hold.request.Get(name)
	}
	return usage <= sh.guaranteed(name)
}

// reclaims reports whether the gang may take from another queue, from whose shares that much is taken already.
// Only the levels below their common ancestor count. One of the gang's must stay within its guarantee, and all of the
// other's must be above theirs, so that nothing can be reclaimed back.
func (r rights) reclaims(from *Queue, usage measure, taken map[share]Amounts) bool {
	if len(r.lacks) == 0 {
		return false
	}
	each := func(test func(corev1.ResourceName) bool) bool {
		return !slices.ContainsFunc(r.lacks, func(name corev1.ResourceName) bool { return !test(name) })
	}
	for _, sh := range from.shares() {
		above := func(name corev1.ResourceName) bool {
			return usage(sh.ledger(), name)-taken[sh].Get(name) > sh.guaranteed(name)
		}
		if !sh.has(r.gang.queue) && !each(above) {
			return false
		}
	}
	return slices.ContainsFunc(r.gang.queue.shares(), func(sh share) bool {
		return !sh.has(from) && each(func(name corev1.ResourceName) bool { return staysWithin(sh, r.gang, r.batch, name) })
	})
}

// evicts is false for a unit that only yields a hold, or awaits pods that are leaving anyway.
func (u *unit) evicts() bool { return len(u.pods) > 0 && u.pods[0].live() }

// queue is where the unit's oldest pod is charged, or its hold.
func (u *unit) queue() *Queue {
	if u.evicts() {
		return u.pods[0].queue
	}
	return u.gang.queue
}

// returns is what the unit gives back of its queue's usage, leaving out the pods that were counted before.
func (u *unit) returns(counted sets.Set[*Pod]) (sum Amounts) {
	if !u.evicts() {
		return u.hold.request
	}
	for _, p := range u.pods {
		if !counted.Has(p) {
			counted.Insert(p)
			sum = sum.Plus(p.Request)
		}
	}
	if u.whole {
		sum = sum.Plus(u.gang.unusedFloor())
	}
	return sum
}

// byExcess takes from whichever queue borrows the most. The doubtful units would take their queue below its guarantee
// if all before them went, and are there for when those are on the wrong nodes.
func (r rights) byExcess(units []*unit) (owed, doubtful []*unit) {
	excess, taken, counted := map[*unit]float64{}, map[*Queue]int64{}, sets.New[*Pod]()
	for _, u := range units {
		sh, name := share{u.queue(), true}, r.lacks[0]
		if left := sh.ledger().running(name) - taken[sh.queue] - sh.guaranteed(name); left > 0 {
			excess[u], owed = float64(left)/max(float64(sh.queue.Weight), 1e-9), append(owed, u)
		} else {
			doubtful = append(doubtful, u)
		}
		taken[sh.queue] += u.returns(counted).Get(name)
	}
	slices.SortStableFunc(owed, func(a, b *unit) int { return cmp.Compare(excess[b], excess[a]) })
	return owed, doubtful
}

// borrowsAgain reports whether a gang whose room was just reclaimed would use its priority to borrow more once again.
// Two queues could otherwise evict for ever: each one's small gang reclaims, and its large one then preempts the small.
// Adding to a hold what its victims free anyway is borrowing too, and two gangs would take that hold from each other.
func (r rights) borrowsAgain(units []*unit, adding bool) bool {
	by := func(cause Cause) bool {
		return slices.ContainsFunc(units, func(u *unit) bool { return u.cause == cause })
	}
	if r.gang.attempts.reclaimed != r.era || !by(Priority) && (!adding || by(Reclaim)) {
		return false
	}
	growth, counted := r.gang.charge(r.batch.request), sets.New[*Pod]()
	for _, u := range units {
		if u.cause == Priority && (u.evicts() || u.hold.kind != starving) {
			growth = growth.beyond(u.returns(counted))
		}
	}
	sh := share{r.gang.queue, true}
	return slices.ContainsFunc(r.lacks, func(name corev1.ResourceName) bool {
		return growth.Get(name) > 0 && sh.ledger().committed(name)+growth.Get(name) > sh.guaranteed(name)
	})
}

// overreach returns a unit that there is no right to once the others are gone, if there is one.
func (r rights) overreach(units []*unit) *unit {
	var victims, starved, holds []*unit
	partOf := map[*unit]*unit{}
	for _, u := range units {
		switch {
		case u.cause != Reclaim:
		case u.evicts():
			for _, part := range u.surplusFirst() {
				victims, partOf[part] = append(victims, part), u
			}
		case u.hold.kind == starving:
			starved = append(starved, u)
		default:
			holds = append(holds, u)
		}
	}
	return cmp.Or(partOf[r.firstUnrightful(victims, (*ledger).running)],
		r.firstUnrightful(holds, (*ledger).committed), r.firstUnrightful(starved, (*ledger).standing))
}

// surplusFirst splits a whole gang into the victims that it counts as. A minimum within its queue's guarantee must not
// go for what its surplus borrows: it would reclaim in turn, for ever.
func (u *unit) surplusFirst() (parts []*unit) {
	if !u.whole || len(u.gang.spec.Floor) > 0 {
		return []*unit{u}
	}
	minimum := len(u.pods) - u.gang.surplus()
	for i := minimum; i < len(u.pods); i++ {
		parts = append(parts, &unit{pods: u.pods[i : i+1], gang: u.gang})
	}
	return append(parts, &unit{pods: u.pods[:minimum], gang: u.gang, whole: true})
}

func (r rights) firstUnrightful(units []*unit, usage measure) *unit {
	size := map[*unit]int64{}
	for _, u := range units {
		size[u] = u.returns(sets.New[*Pod]()).Get(r.lacks[0])
	}
	// Only the last may take its queue below the guarantee, so the largest goes last.
	slices.SortStableFunc(units, func(a, b *unit) int { return cmp.Compare(size[a], size[b]) })
	taken, counted := map[share]Amounts{}, sets.New[*Pod]()
	for _, u := range units {
		if u.queue() != r.gang.queue && !r.reclaims(u.queue(), usage, taken) {
			return u
		}
		returned := u.returns(counted)
		for _, sh := range u.queue().shares() {
			taken[sh] = taken[sh].Plus(returned)
		}
	}
	return nil
}
