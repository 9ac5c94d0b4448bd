package core_test

// These checks follow every turn and every bind.

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// checkStart is the promises of whole or nothing, and of the limit.
func (w *world) checkStart(before snapshot, j *job, placed []*pod) {
	w.t.Helper()
	if holds := w.sched.holds(); w.lacks(j, isLive, holds) > 0 {
		w.t.Fatalf("gang %s has %d placed and %d reserved, with a minimum of %d:\n%s", j.name, j.count(isLive), housed(holds, j), j.needed(), w)
	}
	w.checkGroups(j, placed)
	if homes := w.homes(j); len(homes) > 1 {
		w.t.Fatalf("gang %s is in the domains %v:\n%s", j.name, sets.List(homes), w)
	}
	used := w.usedByNode(anyPod)
	for _, p := range placed {
		n := w.node(p.on())
		if n == nil || n.refuses(j.selector) != "" || !p.request.fitsIn(n.capacity.minus(used[n.Name]).plus(p.request)) {
			w.t.Fatalf("pod %s does not fit on %s:\n%s", p, p.on(), w)
		}
		if p.job != j || p.chargedTo() != j.queue || !w.mayUse(j.queue) {
			w.t.Fatalf("pod %s may not start in queue %s in the turn of %s:\n%s", p, p.chargedTo(), j.name, w)
		}
	}
	for _, q := range w.ancestry(j.queue) {
		used, others := w.usedUnder(q.name, anyPod), w.usedUnder(q.name, func(p *pod) bool { return !slices.Contains(placed, p) })
		if !used.minus(others).fitsIn(q.left(others)) {
			w.t.Fatalf("gang %s takes queue %s to %s, past its limit of %s:\n%s", j.name, q.name, used, q.limit, w)
		}
	}
	if j.notPreemptible && !slices.ContainsFunc(before.holds, heldFor(j)) {
		w.checkWithinGuarantee(j, placed)
	}
	w.checkPools(j, placed)
	w.checkUserLimits(j, placed)
	if len(placed) == 1 {
		w.checkAvoidsRefusals(before, placed[0])
	}
	w.checkFreedRoomIsKept(before, j, placed)
}

// checkFreedRoomIsKept lets a gang into a preemptor's room only if it could have evicted that gang, or had room there first.
func (w *world) checkFreedRoomIsKept(before snapshot, j *job, placed []*pod) {
	w.t.Helper()
	own := merged(holdsThat(before.holds, heldFor(j)))
	for _, h := range holdsThat(before.holds, ofKind(forPreemption)) {
		if h.job == j || w.mayOutrank(j, h.job) {
			continue
		}
		used := w.usedByNode(func(p *pod) bool { return !isTerminating(p) && !h.awaits(p) })
		for _, p := range placed {
			n := w.node(p.on())
			kept, free := h.on(n.Name), n.capacity.minus(used[n.Name])
			taken := requestOf(placed, func(p *pod) bool { return p.on() == n.Name })
			if own.on(n.Name).isZero() && kept.fitsIn(free.plus(taken)) && !kept.fitsIn(free) {
				w.t.Fatalf("gang %s takes room on %s that was freed for %s:\n%s", j.name, n.Name, h.job.name, w)
			}
		}
	}
}

func (w *world) checkBind(p *pod, a assignment) {
	w.t.Helper()
	switch {
	case !a.open:
		w.t.Fatalf("all members of the plan of %s have arrived, but it is not open:\n%s", p, w)
	case a.node != p.spot.node || a.queue != p.spot.queue || a.pool != p.spot.pool:
		w.t.Fatalf("pod %s was placed as %+v, and is bound as %+v", p, p.spot, a)
	case p.plan.broken && w.lacks(p.job, isLive, w.sched.holds()) > 0:
		w.t.Fatalf("pod %s binds, although its minimum lost a member before all had arrived:\n%s", p, w)
	}
}

// checkNewHolds is the promise of the limit for what a turn has reserved.
func (w *world) checkNewHolds(before snapshot, j *job) {
	w.t.Helper()
	holds := w.sched.holds()
	kept, all := keptFor(holds, j), merged(holds)
	growth := kept.beyond(merged(holdsThat(before.holds, heldFor(j))).total())
	if growth.isZero() {
		return
	}
	stays := func(p *pod) bool { return !isTerminating(p) && !all.awaits(p) }
	for _, q := range w.ancestry(j.queue) {
		for _, pool := range q.pools {
			housed := merged(holdsThat(holds, heldFor(j))).in(pool.name).housed()
			more := housed.total().beyond(merged(holdsThat(before.holds, heldFor(j))).in(pool.name).total())
			used := w.usedUnder(q.name, func(p *pod) bool { return stays(p) && p.chargedIn() == pool.name })
			if !more.fitsIn(left(pool.limit, used.plus(housed.total()).minus(more))) {
				w.t.Fatalf("what is reserved for gang %s takes queue %s past its limit in pool %s:\n%s", j.name, q.name, pool.name, w)
			}
		}
		used := w.usedUnder(q.name, stays).minus(w.paidBySibling(j, q.name, stays))
		if !growth.fitsIn(q.left(used.plus(kept).minus(growth))) {
			w.t.Fatalf("what is reserved for gang %s takes queue %s past its limit of %s:\n%s", j.name, q.name, q.limit, w)
		}
	}
}

// keptFor leaves out the slots with no node. One that has gone back to a repair is checked in a turn of its own.
func keptFor(holds []hold, j *job) amounts {
	return merged(holdsThat(holds, heldFor(j))).housed().total()
}

// checkEviction is the promise of no eviction in vain, with the rights to evict.
func (w *world) checkEviction(before snapshot, e eviction) {
	w.t.Helper()
	for _, v := range e.victims {
		if v.job == nil || slices.ContainsFunc(v.pods, func(p *pod) bool { return p.job != v.job }) {
			w.t.Fatalf("%v are evicted, but are not all of that gang:\n%s", v.pods, w)
		}
		if v.job.critical {
			w.t.Fatalf("%v are evicted, although they are critical:\n%s", v.pods, w)
		}
		hastened := !slices.ContainsFunc(v.pods, func(p *pod) bool { return !slices.Contains(before.terminating, p) })
		// A group that its domain keeps from being repaired goes by itself.
		confined := e.preemptor == nil && !v.whole && !slices.ContainsFunc(v.pods, func(p *pod) bool { return p.role == nil || p.role.groupKey == "" })
		if w.checkGroupsGoWhole(before, v); !hastened && !confined && v.job.count(isLive) > 0 && w.short(v.job) > 0 {
			w.t.Fatalf("gang %s is left with %d of its minimum of %d:\n%s", v.job.name, v.job.count(isLive), v.job.needed(), w)
		}
	}
	j := e.preemptor
	if j == nil {
		return
	}
	if j.polite {
		w.t.Fatalf("gang %s evicts, although it never preempts", j.name)
	}
	if !w.willFit(j) {
		w.t.Fatalf("gang %s evicts, but will not fit:\n%s", j.name, w)
	}
	for _, v := range e.victims {
		w.checkRight(before, j, v)
		w.checkProtections(before, v)
		w.checkReclaimKeepsToItsPools(before, j, v)
		w.checkNoneCanBeSpared(before, j, v)
	}
}

// willFit reports whether the gang has slots for all that it needs, which fit once the terminating pods are gone.
func (w *world) willFit(j *job) bool {
	holds := w.sched.holds()
	own, used := holdsThat(holds, heldFor(j)), w.usedByNode(w.staying)
	fits := func(h hold) bool {
		for _, s := range h.slots {
			if n := w.node(s.node); s.node != "" && (n == nil || n.refuses(j.selector) != "" || !h.on(s.node).fitsIn(n.capacity.minus(used[s.node]))) {
				return false
			}
		}
		return room{w, w.staying, nil}.limitsTake(j, h.housed().total(), true)
	}
	// The members of other holds may fill the room of the minResources.
	return housed(holds, j) > 0 && w.lacks(j, isLive, holds) == 0 && fits(hold{slots: merged(own).forPods()}) && fits(merged(holdsThat(own, ofKind(forPreemption))))
}

// checkNoneCanBeSpared tries the preemptor with all of a gang's victims left running, and with each that could stay alone.
func (w *world) checkNoneCanBeSpared(before snapshot, j *job, v victims) {
	w.t.Helper()
	holds := w.sched.holds()
	own := merged(holdsThat(holds, heldFor(j)))
	each := own.slots[0].request
	// A victim's holds go with it, and are not there to count any more.
	uncountable := func(h hold) bool { return h.job == v.job || h.kind == forMinResources }
	if slices.ContainsFunc(slices.Concat(before.holds, holds), uncountable) || !j.minResources.plus(v.job.minResources).isZero() || j.shares != "" || len(j.roles) > 1 ||
		len(j.roles) == 1 && j.roles[0].groupKey != "" && j.count(isLive) > 0 ||
		slices.ContainsFunc(own.slots, func(s slot) bool { return s.request != each }) {
		return
	}
	choices := [][]*pod{v.withUnbound()}
	// After an edit there may be a right to the pods in one queue only, and to the rest only with them.
	straddles := slices.ContainsFunc(choices[0], func(p *pod) bool { return p.chargedTo() != choices[0][0].chargedTo() })
	for i := range v.pods {
		stays := func(p *pod) bool { return isLive(p) || p == v.pods[i] }
		if !straddles && v.cause != byOverrun && v.cause != byMaxRuntime && v.pods[i].role.goesAlone() && w.lacks(v.job, stays, nil) == 0 {
			choices = append(choices, v.pods[i:i+1])
		}
	}
	others := holdsThat(holds, func(h hold) bool { return h.job != j })
	for _, spared := range choices {
		stays := func(p *pod) bool { return !own.awaits(p) || w.stuck(p) || slices.Contains(spared, p) }
		// The first pool in the queue's order wins, so victims need only be the fewest in that one.
		fits := room{w, stays, others}.takes(j, len(own.slots), each)
		if w.pooled() {
			fits = room{w, stays, others}.takesIn(own.slots[0].pool, j, len(own.slots), each)
		}
		if fits {
			w.t.Fatalf("gang %s would fit without evicting %v:\n%s", j.name, spared, w)
		}
	}
}

// checkPreemptorsHaveRoom is for when no turn is due: no two preemptors count on the same room.
func (w *world) checkPreemptorsHaveRoom() {
	w.t.Helper()
	all := merged(holdsThat(w.sched.holds(), ofKind(forPreemption)))
	if len(all.slots) == 0 {
		return
	}
	used := w.usedByNode(func(p *pod) bool { return isLive(p) && !all.awaits(p) && p.plan == nil })
	for _, n := range w.nodes {
		if !all.on(n.Name).fitsIn(n.capacity.minus(used[n.Name])) {
			w.t.Fatalf("node %s has no room for the preemptors that count on it:\n%s", n.Name, w)
		}
	}
}
