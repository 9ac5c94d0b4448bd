package core_test

// These checks are for a world in which nothing is under way, but for checkLedger, which holds at any time.

import (
	"slices"
	"strings"

	"muster.dev/muster/apis/v1alpha1"
)

// checkLedger compares what the queues report with a recount.
func (w *world) checkLedger() {
	w.t.Helper()
	holds := w.sched.holds()
	for _, q := range w.sched.report().Queues {
		used := w.usedUnder(q.Name, anyPod).withoutPods()
		kept := merged(holdsThat(holds, func(h hold) bool { return w.under(h.job.queue, q.Name) }))
		reserved := kept.total().withoutPods()
		w.checkPoolLedger(q.Name, q.Status.Pools, kept)
		if amountsOf(q.Status.Used).withoutPods() != used || amountsOf(q.Status.Reserved).withoutPods() != reserved {
			w.t.Fatalf("queue %s reports %s used and %s reserved, but a recount gives %s and %s:\n%s",
				q.Name, amountsOf(q.Status.Used), amountsOf(q.Status.Reserved), used, reserved, w)
		}
	}
	for _, h := range holds {
		if len(h.slots) == 0 {
			w.t.Fatalf("gang %s has an empty hold:\n%s", h.job.name, w)
		}
		for _, uid := range h.awaited {
			if p := w.byUID[uid]; p == nil || isPending(p) {
				w.t.Fatalf("gang %s awaits %s, which is not in its way:\n%s", h.job.name, uid, w)
			}
		}
	}
}

func (w *world) checkAtRest() {
	w.t.Helper()
	holds := w.sched.holds()
	for _, h := range holds {
		w.checkHoldHasAUse(holds, h)
	}
	for _, j := range w.jobs {
		if j.count(isPending) > 0 {
			w.checkWaitIsExplained(holds, j)
		}
	}
	if w.checksKeptRoom {
		w.checkKeptRoom(holds)
	}
}

func (w *world) checkHoldHasAUse(holds []hold, h hold) {
	w.t.Helper()
	switch j := h.job; {
	case h.kind == forPreemption && !slices.ContainsFunc(w.pods, isTerminating):
		w.t.Fatalf("the victims of gang %s are gone, but it has not started:\n%s", j.name, w)
	case h.kind == forStarvation && (j.count(isPending) == 0 || w.lacks(j, isLive, holds) > 0 || len(j.roles) == 0 && len(h.forPods()) > max(1, w.short(j))):
		w.t.Fatalf("gang %s has %d slots for a need of %d:\n%s", j.name, len(h.slots), w.short(j), w)
	case h.kind == forStarvation && !w.mayHaveStarved(j):
		w.t.Fatalf("gang %s has a reservation, but has not starved:\n%s", j.name, w)
	case h.kind == forRepair && !j.ran && !j.gradual:
		w.t.Fatalf("gang %s keeps room, although it never ran:\n%s", j.name, w)
	}
}

func (w *world) mayHaveStarved(j *job) bool {
	levels := w.ancestry(j.queue)
	// Room is reserved at once for a gang that has only a minRuntime to wait out.
	if slices.ContainsFunc(w.pods, func(p *pod) bool { return w.minRuntime(p.chargedTo()) > 0 }) {
		return true
	}
	return len(levels) > 0 && levels[0].starvationTimeout > 0 && w.now.Sub(j.created) >= levels[0].starvationTimeout
}

// checkWaitIsExplained is the promise that every wait is explained, truly and with numbers.
func (w *world) checkWaitIsExplained(holds []hold, j *job) {
	w.t.Helper()
	_, notices := w.sched.notices(j)
	for _, p := range those(j.pods, func(p *pod) bool { return isPending(p) && !p.gated }) {
		n := notices[p.uid()]
		if n.reason == "" || n.message == "" {
			w.t.Fatalf("pod %s waits without a reason:\n%s", p, w)
		}
		if !w.mayBeTrue(holds, j, n) {
			w.t.Fatalf("pod %s is told %s: %q, which is not so:\n%s", p, n.reason, n.message, w)
		}
	}
}

func (w *world) mayBeTrue(holds []hold, j *job, n notice) bool {
	hasNumbers := strings.ContainsAny(n.message, "0123456789")
	if strings.Contains(n.message, "room is reserved") && !slices.ContainsFunc(holds, heldFor(j)) {
		return false
	}
	switch n.reason {
	case v1alpha1.WaitingForNodes:
		return hasNumbers
	case v1alpha1.WaitingForQuota, v1alpha1.ExceedsQueueLimit:
		return hasNumbers && (j.notPreemptible || w.anyLevel(j.queue, (*queue).hasLimit))
	case v1alpha1.WaitingForVictims:
		return slices.ContainsFunc(w.pods, isTerminating)
	case v1alpha1.QueueSuspended:
		return w.anyLevel(j.queue, func(q *queue) bool { return q.suspended })
	case v1alpha1.BehindQueueHead:
		return w.behindAnother(j)
	default:
		return true
	}
}

// behindAnother reports whether a StrictFIFO queue may be what keeps the gang waiting.
func (w *world) behindAnother(j *job) bool {
	q := w.queues[j.queue]
	return q != nil && q.strict && slices.ContainsFunc(w.jobs, func(other *job) bool {
		return other != j && other.queue == j.queue && other.count(isPending) > 0
	})
}

// checkKeptRoom is that what a gang keeps could also be started, and that those who wait for it are told.
func (w *world) checkKeptRoom(holds []hold) {
	w.t.Helper()
	brief := holdsThat(holds, func(h hold) bool { return h.kind != forStarvation && w.now.Sub(h.made) < briefHold })
	for _, j := range w.jobs {
		if own := merged(holdsThat(holds, heldFor(j))); len(own.slots) > 0 {
			w.checkMayKeep(j, own)
			continue
		}
		wait, _ := w.sched.notices(j)
		n, each := w.ask(j)
		forRoom := wait.reason == v1alpha1.WaitingForNodes || wait.reason == v1alpha1.WaitingForQuota
		blames := strings.Contains(wait.message, "is reserved for") && strings.Contains(wait.message, `of queue "`)
		if forRoom && n > 0 && !blames && (room{w, anyPod, brief}).takes(j, n, each) {
			w.t.Fatalf("gang %s waits only for room that is kept for another, and is not told so:\n%s", j.name, w)
		}
		if blames && len(holds) == 0 {
			w.t.Fatalf("gang %s is told of room that is kept, but none is:\n%s", j.name, w)
		}
	}
}

func (w *world) checkMayKeep(j *job, own hold) {
	w.t.Helper()
	var usable amounts
	for _, n := range w.nodes {
		if n.refuses(j.selector) == "" {
			usable = usable.plus(n.capacity)
		} else if !own.on(n.Name).isZero() && j.minResources.isZero() {
			w.t.Fatalf("gang %s keeps room on %s, which its pods may not use:\n%s", j.name, n.Name, w)
		}
	}
	unused := merged(holdsThat(w.sched.holds(), func(h hold) bool { return h.job == j && h.kind == forMinResources })).total()
	switch {
	case !w.mayUse(j.queue):
		w.t.Fatalf("gang %s keeps room in queue %s, which it may not use:\n%s", j.name, j.queue, w)
	case w.anyLevel(j.queue, func(q *queue) bool { return !own.total().fitsIn(q.left(amounts{})) }):
		w.t.Fatalf("gang %s keeps %s, which is more than a limit allows:\n%s", j.name, own.total(), w)
	case !unused.fitsIn(usable):
		w.t.Fatalf("gang %s keeps %s, which is more than the nodes that it may use have:\n%s", j.name, unused, w)
	}
}

// checkRetryStartsNothing finds the events that should have had a gang tried again, and did not.
func (w *world) checkRetryStartsNothing() {
	w.t.Helper()
	w.rest()
	starts, evictions, before := w.starts, w.evictions, w.String()
	w.sched.retryAll()
	if w.decide(); w.starts != starts || w.evictions != evictions {
		w.t.Fatalf("a forced retry at rest placed %d pods and evicted %d, after\n%s", w.starts-starts, w.evictions-evictions, before)
	}
	w.rest()
}

// checkRestartLosesNothing is the promise that all state is rebuilt. Only with no room kept is the API server all there is
// to know, but for the room of a preemptor, which its nomination records.
func (w *world) checkRestartLosesNothing() {
	w.t.Helper()
	w.rest()
	w.writeNominations()
	holds, starts, evictions, before := w.sched.holds(), w.starts, w.evictions, w.String()
	// A new leader knows of no back-off and no repair that has timed out, and completes a minimum that is partly bound before all else.
	startsAnew := slices.ContainsFunc(w.jobs, func(j *job) bool {
		return w.backsOff(j) || j.count(isLive) > 0 && (w.short(j) > 0 || w.hasBrokenGroup(j)) || j.count(isLost) > 0 || w.seemsToHaveMadeWay(j)
	})
	w.restart()
	w.checkLedger()
	w.decide()
	switch {
	case startsAnew || w.evictions != evictions:
	case len(holds) == 0 && w.starts != starts:
		w.t.Fatalf("a restart at rest placed %d pods, after\n%s", w.starts-starts, before)
	case len(holds) == 1 && holds[0].kind == forPreemption:
		j := holds[0].job
		nominated := j.count(func(p *pod) bool { return p.nominated != "" }) > 0
		outranked := slices.ContainsFunc(w.jobs, func(other *job) bool { return other.count(isPending) > 0 && w.mayOutrank(other, j) })
		if nominated && !outranked && w.lacks(j, isLive, w.sched.holds()) > 0 {
			w.t.Fatalf("a restart cost gang %s the room that it had evicted for:\n%s\nafter\n%s", j.name, w, before)
		}
	}
	w.rest()
}

// seemsToHaveMadeWay is of a waiting gang whose pods are all younger than it by a maxRuntime. A new leader puts it at the back.
func (w *world) seemsToHaveMadeWay(j *job) bool {
	return j.count(isLive) == 0 && j.count(isPending) > 0 && w.anyLevel(j.queue, func(q *queue) bool {
		older := func(p *pod) bool { return isPending(p) && p.object.CreationTimestamp.Sub(j.created) < q.maxRuntime }
		return q.maxRuntime > 0 && j.count(older) == 0
	})
}

func (w *world) backsOff(j *job) bool {
	wait, _ := w.sched.notices(j)
	return wait.reason == v1alpha1.Starting || strings.Contains(wait.message, "backs off")
}

// checkNobodyWaitsWithoutCause is that free room is used, and the promise of the guarantee. No pod may be terminating.
func (w *world) checkNobodyWaitsWithoutCause() {
	w.t.Helper()
	holds := w.sched.holds()
	for _, j := range w.jobs {
		n, each := w.ask(j)
		if n == 0 || w.backsOff(j) || w.behindAnother(j) {
			continue
		}
		if !slices.ContainsFunc(holds, ofKind(forMinResources)) && (room{w, anyPod, holds}).takes(j, n, each) {
			w.t.Fatalf("gang %s fits the free room, but waits:\n%s", j.name, w)
		}
		if w.isOwedRoom(holds, j, n, each) {
			w.t.Fatalf("gang %s is within its guarantee and would fit without the borrowers, but waits:\n%s", j.name, w)
		}
	}
}

// isOwedRoom covers the plainest case: the queue is guaranteed all that the gang asks for, and the borrowers' trees nothing.
func (w *world) isOwedRoom(holds []hold, j *job, n int, each amounts) bool {
	q := w.queues[j.queue]
	if q == nil || j.polite || q.parent != "" || w.hasChildren(q.name) {
		return false
	}
	asked := each.withoutPods().times(n)
	borrows := func(name string) bool {
		used := requestOf(w.pods, func(p *pod) bool { return p.admitted == name })
		return asked.fitsIn(used.times(unlimited)) && !w.anyLevel(name, (*queue).hasGuarantee)
	}
	goes := func(other *job) bool {
		stays := func(p *pod) bool {
			return isLive(p) && (!borrows(p.admitted) || w.now.Sub(p.started) < w.minRuntime(p.admitted))
		}
		return other != nil && other != j && !other.critical && other.count(stays) == 0
	}
	kept := holdsThat(holds, func(h hold) bool { return h.job != j && !borrows(h.job.queue) })
	now, cleared := room{w, anyPod, holds}, room{w, func(p *pod) bool { return !goes(p.job) }, kept}
	switch {
	case slices.ContainsFunc(kept, ofKind(forMinResources)):
		return false
	case !w.pooled():
		return now.guarantees(j, w.tally("", asked)) && cleared.takes(j, n, each)
	default:
		return slices.ContainsFunc(w.pools(), func(pool string) bool {
			return now.guarantees(j, w.tally(pool, asked)) && cleared.takesIn(pool, j, n, each)
		})
	}
}
