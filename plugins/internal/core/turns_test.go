package core_test

import (
	"slices"
	"strings"
	"time"
)

// maxTurns is far more than any world here needs to come to rest.
const maxTurns = 3000

// decide takes turns until none is due. Members get as far as the bind.
func (w *world) decide() {
	w.t.Helper()
	for range maxTurns {
		if !w.takeTurn() {
			w.checkPreemptorsHaveRoom()
			return
		}
	}
	var loop []string
	for len(loop) < 6 && w.takeTurn() {
		loop = append(loop, strings.Join(w.holdLines(), "; "))
	}
	w.t.Fatalf("the turns do not end, and leave these holds:\n%s\nin\n%s", strings.Join(loop, "\n"), w)
}

// takeTurn returns false if none was due.
func (w *world) takeTurn() bool {
	w.t.Helper()
	t, due := w.sched.next()
	if w.applyEffects(); !due {
		return false
	}
	w.turns++
	w.noteWithdrawn()
	before, placer, batch := w.snapshot(), w.newPlacer(), &plan{}
	var placed []*pod
	for _, uid := range w.sched.admit(t, placer) {
		p := w.byUID[uid]
		spot, planned := w.sched.assignment(p)
		if !planned || !isPending(p) || p.gated {
			w.t.Fatalf("pod %s is placed, but was not waiting or has no node that takes it:\n%s", p, w)
		}
		p.plan, p.spot, p.request, p.withdrawn, placed = batch, spot, spot.request, false, append(placed, p)
	}
	if w.starts, w.placed = w.starts+len(placed), append(w.placed, placed...); len(placed) > 0 {
		w.t.Logf("%v are placed", placed)
		if t.job.count(isLive) == len(placed) && len(holdsThat(before.holds, heldFor(t.job))) == 0 {
			t.job.since = w.now
		}
		w.checkStart(before, t.job, placed)
	} else {
		w.sched.makeRoom(t, placer)
		w.noteWithdrawn()
	}
	if len(placer.log) > 0 {
		w.t.Fatalf("a trial was not undone")
	}
	for _, e := range w.applyEffects() {
		w.checkEviction(before, e)
	}
	w.checkNewHolds(before, t.job)
	return true
}

func (w *world) noteWithdrawn() {
	for _, p := range w.placed {
		_, planned := w.sched.assignment(p)
		p.withdrawn = p.withdrawn || !planned && !p.spot.open
	}
}

func (w *world) applyEffects() []eviction {
	evictions := w.sched.takeEvictions()
	for _, e := range evictions {
		if e.nominee != nil {
			e.nominee.nominated, e.nominee.told = e.nominated, e.told
		}
		for _, v := range e.victims {
			for _, p := range v.pods {
				w.t.Logf("%s is evicted: %s", p, v.cause)
				w.evictions++
				p.evicted, p.evictedAlone = w.now, !v.whole
				w.evict(p, e.maxGrace)
			}
		}
	}
	return evictions
}

// writeNominations is for a world at rest, in which the scheduler has had the time to bring each pod's status up to date.
func (w *world) writeNominations() {
	for _, j := range w.jobs {
		_, notices := w.sched.notices(j)
		for _, p := range j.pods {
			if notice, told := notices[p.uid()]; told {
				p.nominated, p.told = notice.nominated, notice.message
			}
		}
	}
}

// evict shortens the grace period of a pod that is terminating already, as a second deletion does.
func (w *world) evict(p *pod, maxGrace time.Duration) {
	if !isTerminating(p) {
		w.terminateWithin(p, maxGrace)
		return
	}
	if bound := w.now.Add(maxGrace); maxGrace > 0 && bound.Before(p.graceEnds) {
		p.graceEnds = bound
	}
	w.sched.setPod(p)
}

// bind takes the first n placed members to their nodes, or back.
func (w *world) bind(n int) {
	w.t.Helper()
	for _, p := range w.placed {
		p.plan.arrived = true
		w.sched.arrive(p)
	}
	for _, p := range w.placed {
		a, _ := w.sched.assignment(p)
		p.spot.open = p.spot.open || a.open
	}
	for _, p := range slices.Clone(w.placed[:n]) {
		w.bindPod(p)
	}
}

// bindPod is for a member that has arrived.
func (w *world) bindPod(p *pod) {
	w.t.Helper()
	a, planned := w.sched.assignment(p)
	if !planned {
		w.giveBack(p, "")
		return
	}
	w.checkBind(p, a)
	w.placed = slices.DeleteFunc(w.placed, func(other *pod) bool { return other == p })
	p.plan, p.node, p.admitted, p.started, p.backfillUntil, p.nominated = nil, a.node, a.queue, w.now, a.backfillUntil, ""
	p.admittedPool, p.admittedProtected, p.gangStarted, p.job.ran = a.pool, a.protected, a.gangStarted, true
	if !a.backfillUntil.IsZero() {
		p.job.lentUntil = a.backfillUntil
	}
	w.sched.setPod(p)
}

// giveBack gives a reason if another try would fail in the same way.
func (w *world) giveBack(p *pod, why string) {
	p.plan, p.request, w.placed = nil, p.asked, slices.DeleteFunc(w.placed, func(other *pod) bool { return other == p })
	w.sched.giveBack(p, why)
}

// rest runs the controllers and the scheduler until nothing more happens without time passing or pods ending.
func (w *world) rest() {
	w.t.Helper()
	for range maxTurns {
		w.reconcile()
		evictions := w.evictions
		w.decide()
		due := w.sched.due()
		soon := !due.IsZero() && due.Sub(w.now) <= wakeDelay
		if len(w.placed) == 0 && evictions == w.evictions && !soon {
			w.checkAtRest()
			return
		}
		if w.bind(len(w.placed)); soon {
			w.tick(wakeDelay)
		}
	}
	w.t.Fatalf("the world does not come to rest:\n%s", w)
}

// wait jumps ahead, and no pod exits meanwhile.
func (w *world) wait(d time.Duration) {
	w.t.Helper()
	w.tick(d)
	w.rest()
}

// pass stops whenever the scheduler asks to be woken, and whenever a pod has used up its grace period and exits.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	canExit := func(p *pod) bool { return isTerminating(p) && !w.node(p.node).unreachable() }
	w.rest()
	for end := w.now.Add(d); w.now.Before(end); {
		stops := []time.Time{end}
		if due := w.sched.due(); !due.IsZero() {
			stops = append(stops, due)
		}
		for _, p := range those(w.pods, canExit) {
			stops = append(stops, p.graceEnds)
		}
		w.tick(max(0, slices.MinFunc(stops, time.Time.Compare).Sub(w.now)))
		for _, p := range those(w.pods, func(p *pod) bool { return canExit(p) && !p.graceEnds.After(w.now) }) {
			w.remove(p)
		}
		w.rest()
	}
}
