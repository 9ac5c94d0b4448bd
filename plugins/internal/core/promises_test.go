package core

import (
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The checks here count from the pods up, and share no arithmetic with the code that they check.

// ancestry returns a queue's name and those above it.
func (w *world) ancestry(name string) (names []string) {
	for name != "" && !slices.Contains(names, name) {
		names = append(names, name)
		name = w.queues[name].Parent
	}
	return names
}

func sumGPUs(pods map[types.UID]*Pod, test func(*Pod) bool) (sum int64) {
	for _, p := range pods {
		if test(p) {
			sum += p.Request.Get(gpu)
		}
	}
	return sum
}

func (w *world) chargedUnder(p *Pod, queue string) bool {
	return p.queue != nil && slices.Contains(w.ancestry(p.queue.Name), queue)
}

// checkStart is the promises of whole or nothing, and of the limit.
func (w *world) checkStart(g *Gang, placed []types.UID) {
	w.t.Helper()
	w.t.Logf("%v are placed", placed)
	if g.live()+g.hold.housed() < g.minimum() {
		w.t.Fatalf("gang %s has %d placed and %d reserved, with a minimum of %d", g.key.Name, g.live(), g.hold.housed(), g.minimum())
	}
	if homes := w.homes(w.job(g.key)); len(homes) > 1 {
		w.t.Fatalf("gang %s is in the domains %v:\n%s", g.key.Name, sets.List(homes), w)
	}
	for _, name := range w.ancestry(g.queue.Name) {
		used := sumGPUs(w.state.pods, func(p *Pod) bool { return w.chargedUnder(p, name) })
		if limit := w.queues[name].Limit; limit != nil && used > limit.Get(gpu) {
			w.t.Fatalf("gang %s takes queue %s to %d, past its limit of %s", g.key.Name, name, used, limit)
		}
	}
	// What was freed for a preemptor is still there for it.
	for _, h := range w.state.holds {
		if h.kind == preempting && !h.unchecked && h.gang != g {
			for _, n := range h.nodes() {
				need := sumGPUs(w.state.pods, func(p *Pod) bool { return p.node == n && p.awaitedBy != h })
				for _, slot := range n.slots {
					if slot.hold == h {
						need += slot.like.Request.Get(gpu)
					}
				}
				if need > n.capacity.Get(gpu) {
					w.t.Fatalf("gang %s takes room on %s that is reserved for %s:\n%s", g.key.Name, n.Name, h.gang.key.Name, w)
				}
			}
		}
	}
}

// preemption is what the checks need to know of the moment before one.
type preemption struct {
	// nodes is where the gang had room kept already. A reservation that counts on that room comes after it.
	nodes     []*Node
	gang      *Gang
	need      int
	each      int64
	evictions int
	live      map[*Gang]int
	held      sets.Set[*Gang]
	standing  map[string]int64
}

func (w *world) beforePreemption(turn *Turn) preemption {
	before := preemption{gang: turn.gang, evictions: len(w.state.effects.Evictions), live: map[*Gang]int{}, held: sets.New[*Gang](), standing: map[string]int64{}}
	before.nodes = turn.gang.hold.nodes()
	if turn.batch != nil {
		before.need, before.each = turn.batch.need, turn.batch.gauge.Request.Get(gpu)
	}
	for _, g := range w.state.gangs {
		if before.live[g] = g.live(); g.hold != nil {
			before.held.Insert(g)
		}
		for _, p := range g.livePods() {
			before.standing[p.queue.Name] += p.Request.Get(gpu)
		}
	}
	return before
}

// checkPreemption is the promise of no eviction in vain, with the rights to evict.
func (w *world) checkPreemption(before preemption) {
	w.t.Helper()
	for _, eviction := range w.state.effects.Evictions[before.evictions:] {
		g := before.gang
		if eviction.Preemptor.Key != g.key {
			continue
		}
		if w.job(g.key).polite {
			w.t.Fatalf("gang %s evicts, although it never preempts", g.key.Name)
		}
		if !w.fitsWith(before, nil) {
			w.t.Fatalf("gang %s evicts, but will not fit:\n%s", g.key.Name, w)
		}
		for _, victims := range eviction.Victims {
			w.checkVictims(before, victims)
		}
	}
}

func (w *world) checkVictims(before preemption, victims Victims) {
	w.t.Helper()
	g, victim := before.gang, w.state.gangs[victims.Key]
	switch {
	case victim.live() > 0 && victim.live() < victim.minimum():
		w.t.Fatalf("gang %s is left with %d of its minimum of %d", victim.key.Name, victim.live(), victim.minimum())
	case victims.Cause == Priority && (victims.Queue != g.queue.Name || victim.priority >= g.priority):
		w.t.Fatalf("gang %s has no priority over %s", g.key.Name, victim.key.Name)
	case victims.Cause == Reclaim && len(victim.queue.children) == 0 && before.standing[victims.Queue] <= w.queues[victims.Queue].Guaranteed.Get(gpu):
		w.t.Fatalf("gang %s is evicted from within its queue's guarantee", victim.key.Name)
	}
	// A victim's hold goes with it, and is not there to count any more.
	if before.held.Has(victim) {
		return
	}
	for kept := uint(1); kept < 1<<len(victims.Pods); kept++ {
		evicted := len(victims.Pods) - bits.OnesCount(kept)
		if evicted > 0 && (before.live[victim]-evicted < victim.minimum() || victims.Cause == BackfillOverrun) {
			continue
		}
		spared := sets.New[*Pod]()
		for i, pod := range victims.Pods {
			if kept&(1<<i) != 0 {
				spared.Insert(w.state.pods[pod.UID])
			}
		}
		if w.fitsWith(before, spared) {
			w.t.Fatalf("gang %s would fit with %d fewer victims from %s:\n%s", g.key.Name, len(spared), victim.key.Name, w)
		}
	}
}

// fitsWith reports whether the preemptor fits once the pods that it awaits are gone, all but the spared and the stuck.
func (w *world) fitsWith(before preemption, spared sets.Set[*Pod]) bool {
	own, need := before.gang.hold, int64(before.need)
	if before.live[before.gang] >= before.gang.minimum() {
		need = int64(len(own.slots))
	}
	// taken is the pods that stay, and what other gangs' slots need beyond the pods that they await.
	taken := func(hasPod func(*Pod) bool, hasSlot func(*slot) bool) int64 {
		sum := sumGPUs(w.state.pods, func(p *Pod) bool { return hasPod(p) && (p.awaitedBy != own || spared.Has(p) || w.state.stuck(p)) })
		for _, h := range w.state.holds {
			held := -sumGPUs(w.state.pods, func(p *Pod) bool { return hasPod(p) && p.awaitedBy == h })
			for _, slot := range h.slots {
				if h != own && hasSlot(slot) {
					held += slot.like.Request.Get(gpu)
				}
			}
			sum += max(0, held)
		}
		return sum
	}
	for _, name := range w.ancestry(before.gang.queue.Name) {
		usage := taken(func(p *Pod) bool { return w.chargedUnder(p, name) },
			func(slot *slot) bool { return slices.Contains(w.ancestry(slot.hold.gang.queue.Name), name) })
		if limit := w.queues[name].Limit; limit != nil && usage+need*before.each > limit.Get(gpu) {
			return false
		}
	}
	return need <= w.roomFor(w.job(before.gang.key), func(n *Node) int64 {
		free := n.capacity.Get(gpu) - taken(func(p *Pod) bool { return p.node == n }, func(slot *slot) bool {
			return slot.node == n && (spared != nil || slot.hold.kind != starving || !slices.Contains(before.nodes, n))
		})
		return max(0, free/before.each)
	})
}

// homes returns the values of the gang's required label on the nodes where it runs.
func (w *world) homes(j *job) sets.Set[string] {
	homes := sets.New[string]()
	for _, p := range w.state.pods {
		if p.Gang == j.key() && p.live() && p.node.object != nil {
			homes.Insert(p.node.object.Labels[j.RequiredTopology])
		}
	}
	return homes
}

// roomFor adds up the nodes of the best domain that the job may use.
func (w *world) roomFor(j *job, on func(*Node) int64) (most int64) {
	room, homes := map[string]int64{}, w.homes(j)
	for _, n := range w.state.allNodes() {
		if domain := n.object.Labels[j.RequiredTopology]; !n.object.Spec.Unschedulable && (len(homes) == 0 || homes.Has(domain)) {
			room[domain] += on(n)
			most = max(most, room[domain])
		}
	}
	return most
}

// checkLedger compares every running total with a recount.
func (w *world) checkLedger() {
	w.t.Helper()
	s := w.state
	s.Settle()
	if len(s.pods) != len(w.pods) {
		w.t.Fatalf("the core has %d pods, and the API server %d", len(s.pods), len(w.pods))
	}
	for name, q := range s.queues {
		var used, leavingNow, reserved int64
		for uid, stored := range w.pods {
			queue := stored.Admitted
			if p := s.pods[uid]; p.state == placed {
				queue = p.queue.Name
			}
			if slices.Contains(w.ancestry(queue), name) {
				if used += stored.Request.Get(gpu); s.pods[uid].state == leaving {
					leavingNow += stored.Request.Get(gpu)
				}
			}
		}
		for _, h := range s.holds {
			if slices.Contains(w.ancestry(h.gang.queue.Name), name) {
				reserved += int64(len(h.slots) * w.job(h.gang.key).each)
			}
		}
		if got := q.total; got.used.Get(gpu) != used || got.leaving.Get(gpu) != leavingNow || got.reserved.Get(gpu) != reserved {
			w.t.Fatalf("queue %s has %+v, but a recount gives %d used, %d leaving and %d reserved", name, got, used, leavingNow, reserved)
		}
	}
	w.checkNodesAndHolds()
}

func (w *world) checkNodesAndHolds() {
	w.t.Helper()
	s := w.state
	for _, n := range s.nodes {
		used := sumGPUs(s.pods, func(p *Pod) bool { return p.node == n })
		if used != n.used.Get(gpu) || n.object != nil && used > n.capacity.Get(gpu) {
			w.t.Fatalf("node %s of %s has %s, and a recount gives %d", n.Name, n.capacity, n.used, used)
		}
	}
	for _, h := range s.holds {
		if h.gang.hold != h || s.gangs[h.gang.key] != h.gang || len(h.slots) == 0 {
			w.t.Fatalf("the hold of gang %s has leaked", h.gang.key.Name)
		}
		for p := range h.awaited {
			if p.awaitedBy != h || p.node == nil {
				w.t.Fatalf("gang %s awaits %s, which is not in its way", h.gang.key.Name, p.Object.Name)
			}
		}
	}
}

// checkAtRest is the promise that every wait is explained, and that a gang which cannot start holds nothing without a rule.
func (w *world) checkAtRest() {
	w.t.Helper()
	for key, g := range w.state.gangs {
		_, _, notices := w.state.Notices(key)
		for _, notice := range notices {
			if notice.Reason == "" || notice.Message == "" {
				w.t.Fatalf("pod %s waits without a reason:\n%s", notice.Pod.Name, w)
			}
		}
		switch h := g.hold; {
		case h == nil:
		case h.kind == preempting && len(h.awaited) == 0:
			w.t.Fatalf("the victims of gang %s are gone, but it has not started:\n%s", key.Name, w)
		case h.kind == starving && (!w.state.starved(g) || h.housed() != g.need()):
			w.t.Fatalf("gang %s has %d slots for a need of %d:\n%s", key.Name, h.housed(), g.need(), w)
		case h.kind == repairing && !w.job(key).ran && !g.spec.Ahead:
			w.t.Fatalf("gang %s keeps room, although it never ran:\n%s", key.Name, w)
		}
	}
}
