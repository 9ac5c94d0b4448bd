package core_test

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// These checks are about who may evict whom, and who is protected.

// mayOutrank is false only where no right can apply.
func (w *world) mayOutrank(j, other *job) bool {
	if j.queue == other.queue {
		return j.priority > other.lowestPriority()
	}
	return w.queueOutranks(j.queue, other.queue) || w.anyLevel(j.queue, (*queue).hasGuarantee)
}

func (j *job) lowestPriority() int32 {
	lowest := j.priority
	for _, r := range j.roles {
		lowest = min(lowest, j.priority+r.priority)
	}
	return lowest
}

// priorityWith is the highest of these pods and of the job's live ones.
func (j *job) priorityWith(pods []*pod) int32 {
	return slices.MaxFunc(slices.Concat(pods, those(j.pods, isLive)), func(a, b *pod) int { return cmp.Compare(a.priority, b.priority) }).priority
}

func (w *world) checkRight(before snapshot, j *job, v victims) {
	w.t.Helper()
	borrowed := func(p *pod) bool {
		charged := p.chargedTo()
		levels, used := w.ancestry(charged), before.running[charged]
		if slices.Contains(before.terminating, p) {
			used = used.plus(before.leaving[charged])
		}
		hasChildren := slices.ContainsFunc(w.jobs, func(other *job) bool { return other.queue != charged && w.under(other.queue, charged) }) ||
			slices.ContainsFunc(w.pods, func(other *pod) bool { return other.chargedTo() != charged && w.under(other.chargedTo(), charged) })
		return charged != j.queue && (len(levels) == 0 || hasChildren || !used.within(levels[0].promised()))
	}
	rightful, pods := false, v.withUnbound()
	// Where the minimum is borrowed in part, the right is to the whole gang, and so to any part of it. A pod that is not
	// bound makes up no minimum: it would shield the rest for as long as it awaits a volume.
	all := slices.Concat(pods, those(v.job.pods, isLive))
	if w.lacks(v.job, func(p *pod) bool { return slices.Contains(all, p) && p.node != "" && !borrowed(p) }, nil) > 0 && v.cause != byPriority {
		pods = all
	}
	switch v.cause {
	case byPriority:
		rightful = slices.ContainsFunc(j.pods, func(p *pod) bool { return p.priority > v.job.priorityWith(pods) }) && slices.ContainsFunc(pods, func(p *pod) bool { return p.chargedTo() == j.queue })
	case byReclaim:
		rightful = w.anyLevel(j.queue, (*queue).hasGuarantee) && slices.ContainsFunc(pods, borrowed)
	case byQueuePriority:
		rightful = slices.ContainsFunc(pods, func(p *pod) bool { return borrowed(p) && w.queueOutranks(j.queue, p.chargedTo()) })
	case byMaxRuntime:
		timeIsUp := func(q *queue) bool { return q.maxRuntime > 0 && w.now.Sub(v.job.since) >= q.maxRuntime }
		guaranteed := func(p *pod) bool {
			return w.anyLevel(p.chargedTo(), (*queue).hasGuarantee)
		}
		rightful = (v.whole || slices.ContainsFunc(all, guaranteed)) && slices.ContainsFunc(all, func(p *pod) bool { return w.anyLevel(p.chargedTo(), timeIsUp) }) &&
			slices.ContainsFunc(pods, func(p *pod) bool { return p.chargedTo() == j.queue || borrowed(p) })
	case byOverrun:
		over := func(until time.Time) bool { return !until.IsZero() && !w.now.Before(until) }
		rightful = slices.ContainsFunc(pods, func(p *pod) bool { return over(p.backfillUntil) || p.plan != nil && over(p.spot.backfillUntil) })
		// The loan outlives a lost member for as long as its room is kept.
		rightful = rightful || over(v.job.lentUntil) && slices.ContainsFunc(holdsThat(before.holds, ofKind(forRepair)), heldFor(v.job))
	}
	if !rightful {
		w.t.Fatalf("gang %s has no right to evict %v by %s:\n%s", j.name, v.pods, v.cause, w)
	}
}

// queueOutranks compares the priorities of two queues where their ancestries part.
func (w *world) queueOutranks(name, other string) bool {
	branch := func(name, other string) (priority int32) {
		for _, q := range w.ancestry(name) {
			if !w.under(other, q.name) {
				priority = q.priority
			}
		}
		return priority
	}
	return branch(name, other) > branch(other, name)
}

func (w *world) minRuntime(name string) (longest time.Duration) {
	for _, q := range w.ancestry(name) {
		longest = max(longest, q.minRuntime)
	}
	return longest
}

func (w *world) hasChildren(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.queues)), func(q *queue) bool { return q.parent == name })
}

// checkProtections is for the victims of another gang.
func (w *world) checkProtections(before snapshot, v victims) {
	w.t.Helper()
	running := those(v.pods, func(p *pod) bool { return !slices.Contains(before.terminating, p) })
	if len(running) == 0 {
		return
	}
	all := slices.Concat(v.withUnbound(), those(v.job.pods, isLive))
	if !slices.ContainsFunc(all, func(p *pod) bool { return w.now.Sub(v.job.since) >= w.minRuntime(p.chargedTo()) }) {
		w.t.Fatalf("%v are evicted before their minRuntime:\n%s", v.pods, w)
	}
	q := w.queues[v.job.queue]
	atHome := !slices.ContainsFunc(all, func(p *pod) bool { return p.chargedTo() != v.job.queue })
	if v.job.notPreemptible && v.cause != byMaxRuntime && atHome && q != nil && !w.hasChildren(q.name) && before.running[q.name].within(q.promised()) {
		w.t.Fatalf("%v are evicted, although they are not preemptible and within the guarantee:\n%s", v.pods, w)
	}
}

// checkWithinGuarantee is for the start of a gang that is not preemptible, in room that was not kept for it.
func (w *world) checkWithinGuarantee(j *job, placed []*pod) {
	w.t.Helper()
	promised, asked := w.ancestry(j.queue)[0].promised(), w.tallyOf(placed)
	for _, bulk := range merged(holdsThat(w.sched.holds(), heldFor(j))).slots {
		asked = asked.plus(w.tally(bulk.pool, bulk.request))
	}
	// A device that the queue has already costs it nothing.
	if j.shares != "" && sharedBy(those(w.pods, func(p *pod) bool {
		return p.chargedTo() == j.queue && p.job.shares == j.shares && !slices.Contains(placed, p)
	})) != (amounts{}) {
		return
	}
	used := w.tallyOf(those(w.pods, func(p *pod) bool { return p.chargedTo() == j.queue }))
	maps.DeleteFunc(asked, func(key account, _ int) bool { return promised[key] == 0 })
	covered := (len(asked) > 0 || j.count(isLive) > len(placed)) && used.only(asked).within(promised)
	if !covered {
		w.t.Fatalf("gang %s is not preemptible, but starts beyond its guarantee:\n%s", j.name, w)
	}
}

// checkAvoidsRefusals is for a pod that is placed by itself.
func (w *world) checkAvoidsRefusals(before snapshot, p *pod) {
	w.t.Helper()
	refused := func(node string) bool {
		return slices.ContainsFunc(w.refusals, func(r refusal) bool { return r.job == p.job && r.node == node && w.now.Sub(r.at) < time.Hour })
	}
	if !refused(p.on()) || p.job.requiredTopology != "" || p.job.gradual || p.role != nil && p.role.groupKey != "" || w.pooled() || p.job.wishes > 0 {
		return
	}
	used, kept := w.usedByNode(anyPod), merged(before.holds)
	for _, n := range w.nodes {
		if !refused(n.Name) && n.refuses(p.job.selector) == "" && p.request.fitsIn(n.capacity.minus(used[n.Name]).minus(kept.on(n.Name))) {
			w.t.Fatalf("pod %s goes back to the node that refused its gang, although %s has room:\n%s", p, n.Name, w)
		}
	}
}
