package core

import (
	"slices"

	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// unit is what can be cleared out of a gang's way in one go.
type unit struct {
	pods []*Pod
	hold *hold
	// gang is set if the pods have to be evicted or the hold has to yield, which takes a right to do so.
	gang  *Gang
	cause Cause
	// whole means that pods is all that the gang has.
	whole bool
}

// scenario is the cluster with some pods gone and some holds lifted, as one gang's batch would find it.
// It is the one way to try a placement: admission, preemption, reservations and backfill all use it.
type scenario struct {
	*State
	gang  *Gang
	batch *batch

	gone   counter[*Pod]
	lifted counter[*hold]
	ended  counter[*Gang]
	// freed is by the very queue that a gone pod is charged to, with nil for other schedulers' pods.
	freed   map[*Queue]Amounts
	freedOn map[*Node]Amounts

	// room is how many pods like the batch's gauge the nodes have room for. It is counted when first needed.
	room     int
	measured bool
	gauge    Amounts
	admitted []bool
}

func (s *State) newScenario(g *Gang, b *batch) *scenario {
	s.sumHolds()
	sc := &scenario{State: s, gang: g, batch: b}
	if g.hold != nil {
		sc.lifted.add(g.hold, 1)
	}
	return sc
}

// ownScenario is for a gang that asks for what is its own. A starved gang waits for finite gangs to end,
// so its reservation must not keep them from replacing a pod.
func (s *State) ownScenario(g *Gang, b *batch) *scenario {
	sc := s.newScenario(g, b)
	if g.hold.repairsFinite() {
		for _, h := range s.holds {
			if h.kind == starving {
				sc.lifted.add(h, 1)
			}
		}
	} else if g.hold != nil && g.hold.kind != starving {
		for _, h := range sc.crowding(g.hold) {
			sc.lifted.add(h, 1)
		}
	}
	return sc
}

// crowding returns the reservations that would keep a gang from its own hold. One that counts on the room of a repair
// takes that room a second time, until the repair is over.
func (sc *scenario) crowding(own *hold) (holds []*hold) {
	if !slices.ContainsFunc(sc.holds, func(h *hold) bool { return h.kind == starving }) {
		return nil
	}
	exits := sc.exits(own)
	sc.take(exits)
	full := sc.quotaShortage(own.request).level
	sc.restore(exits)
	overbooked := func(n *Node) bool {
		return slices.ContainsFunc(n.slots, func(slot *slot) bool { return slot.hold == own }) &&
			slices.ContainsFunc(sc.taken(n).Plus(own.heldOn(n, nil)), func(a Amount) bool {
				return sc.onNodes(own.request).Get(a.Name) > 0 && a.Value > n.capacity.Get(a.Name)
			})
	}
	for _, h := range sc.holds {
		if h.kind == starving && (full != nil && h.gang.queue.under(full) || slices.ContainsFunc(h.nodes(), overbooked)) {
			holds = append(holds, h)
		}
	}
	return holds
}

func (sc *scenario) take(u *unit)    { sc.toggle(u, 1) }
func (sc *scenario) restore(u *unit) { sc.toggle(u, -1) }

func (sc *scenario) toggle(u *unit, sign int) {
	if u.whole {
		sc.ended.add(u.gang, sign)
	}
	if u.hold != nil {
		sc.recounting(func() { sc.lifted.add(u.hold, sign) }, u.hold.nodes()...)
	}
	if sc.freed == nil {
		sc.freed, sc.freedOn = map[*Queue]Amounts{}, map[*Node]Amounts{}
	}
	apply := Amounts.Plus
	if sign < 0 {
		apply = Amounts.minus
	}
	for _, p := range u.pods {
		sc.recounting(func() {
			was := sc.gone[p] > 0
			if sc.gone.add(p, sign); was != (sc.gone[p] > 0) {
				sc.freed[p.queue], sc.freedOn[p.node] = apply(sc.freed[p.queue], p.Request), apply(sc.freedOn[p.node], p.Request)
			}
		}, p.node)
	}
}

func (sc *scenario) recounting(change func(), nodes ...*Node) {
	if !sc.measured {
		change()
		return
	}
	sc.room -= sc.roomAmong(nodes)
	change()
	sc.room += sc.roomAmong(nodes)
}

// taken is what a node's pods and holds take up.
func (sc *scenario) taken(n *Node) Amounts {
	taken := n.used
	if freed := sc.freedOn[n]; len(freed) > 0 {
		taken = taken.minus(freed)
	}
	var counted map[*hold]bool
	for _, slot := range n.slots {
		if h := slot.hold; sc.lifted[h] == 0 && !counted[h] {
			if counted == nil {
				counted = map[*hold]bool{}
			}
			counted[h], taken = true, taken.Plus(h.heldOn(n, sc.gone))
		}
	}
	return taken
}

// roomAmong counts the pods like the gauge that arithmetic allows on the nodes. The truth may be less, but never more.
func (sc *scenario) roomAmong(nodes []*Node) (room int) {
	if sc.admitted == nil {
		sc.gauge, sc.admitted = sc.onNodes(sc.batch.gauge.Request), sc.State.admitted(sc.batch.gauge)
	}
	for _, n := range nodes {
		if n.object != nil && sc.admitted[n.index] {
			room += n.roomFor(sc.gauge, sc.taken(n))
		}
	}
	return room
}

// plausible is false only if the batch cannot fit. It is far cheaper than an attempt.
func (sc *scenario) plausible() bool {
	if !sc.measured {
		sc.room, sc.measured = sc.roomAmong(sc.allNodes()), true
	}
	return sc.room >= sc.batch.gauged && sc.quotaShortage(sc.batch.request).level == nil && sc.floorShortage() == nil
}

// quotaShortage is the lowest limit in the way. Its level is nil if there is none.
type quotaShortage struct {
	level                  *Queue
	resource               corev1.ResourceName
	needed, limit, missing int64
	members                int
}

// charge is what a request needs of the quota: a gang starts only with the whole of its floor.
func (g *Gang) charge(request Amounts) Amounts {
	if len(g.spec.Floor) == 0 || g.live() > 0 {
		return request
	}
	return request.atLeast(g.spec.Floor)
}

// shortage prefers a limit that the charge passes by itself, since no wait would help.
func shortage(q *Queue, charge Amounts, usage func(*Queue, corev1.ResourceName) int64) (short quotaShortage) {
	for _, level := range q.chain {
		for _, limit := range level.Limit {
			needed := charge.Get(limit.Name)
			if needed > limit.Value {
				return quotaShortage{level: level, resource: limit.Name, needed: needed, limit: limit.Value, missing: needed - limit.Value}
			}
			if needed > 0 && short.level == nil {
				if missing := usage(level, limit.Name) + needed - limit.Value; missing > 0 {
					short = quotaShortage{level: level, resource: limit.Name, needed: needed, limit: limit.Value, missing: missing}
				}
			}
		}
	}
	return short
}

// plainShortage is that of the scenario in which nothing is cleared away.
func (s *State) plainShortage(g *Gang, b *batch) (short quotaShortage) {
	if g.hold != nil || len(g.spec.Floor) > 0 {
		short = s.newScenario(g, b).quotaShortage(b.request)
	} else {
		s.sumHolds()
		short = shortage(g.queue, b.request, func(level *Queue, name corev1.ResourceName) int64 {
			return level.total.used.Get(name) + level.total.held.Get(name)
		})
	}
	short.members = b.need
	return short
}

func (sc *scenario) quotaShortage(request Amounts) quotaShortage {
	return shortage(sc.gang.queue, sc.gang.charge(request), sc.usage)
}

func (sc *scenario) usage(level *Queue, name corev1.ResourceName) int64 {
	sh, usage := share{level, false}, level.total.used.Get(name)
	for q, freed := range sc.freed {
		if sh.has(q) {
			usage -= freed.Get(name)
		}
	}
	for _, h := range sc.holds {
		if sc.lifted[h] == 0 && sh.has(h.gang.queue) {
			usage += h.held(sh, name, sc.gone)
		}
	}
	for g := range sc.floored {
		if sh.has(g.queue) {
			usage += sc.floorOf(g, name)
		}
	}
	return usage
}

func (sc *scenario) floorOf(g *Gang, name corev1.ResourceName) int64 {
	switch {
	case g == sc.gang || sc.ended[g] > 0:
		return 0
	case g.hold == nil || sc.lifted[g.hold] == 0:
		return g.unusedFloor().Get(name)
	case g.live() > 0:
		return g.spec.Floor.beyond(g.charged).Get(name)
	default:
		return 0
	}
}

// floorShortage checks the cluster as a whole, since a floor does not say what pods will fill it.
func (sc *scenario) floorShortage() *misfit {
	if len(sc.floors) == 0 && len(sc.gang.spec.Floor) == 0 {
		return nil
	}
	for _, a := range sc.onNodes(sc.gang.charge(sc.batch.request)) {
		var floors int64
		for g := range sc.floored {
			floors += sc.floorOf(g, a.Name)
		}
		own := a.Value > sc.batch.request.Get(a.Name)
		if floors == 0 && !own {
			continue
		}
		free := sc.cluster.capacity.Get(a.Name) - sc.cluster.used.Get(a.Name) - floors
		for _, freed := range sc.freed {
			free += freed.Get(a.Name)
		}
		if free < a.Value {
			obstacle := fmt.Sprintf("the %s that is free is reserved for the minResources of running PodGroups", a.Name)
			if own {
				obstacle = fmt.Sprintf("the nodes have less free than the %s of its PodGroup's minResources", a)
			}
			return &misfit{obstacle: obstacle, missing: Amounts{{a.Name, a.Value - max(0, free)}}, Verdict: Verdict{Lacks: []corev1.ResourceName{a.Name}}}
		}
	}
	return nil
}

// stage shows the placer the scenario, and returns the mark that undoes it.
func (sc *scenario) stage(placer Placer) (mark int) {
	mark = placer.Mark()
	for p := range sc.gone {
		placer.Vacate(p, p.node.Name)
	}
	for _, h := range sc.holds {
		if sc.lifted[h] > 0 {
			continue
		}
		// Every slot keeps its ports and its anti-affinity. The first on a node stands for the requests of all.
		requested := map[*Node]bool{}
		for _, slot := range h.slots {
			if n := slot.node; n != nil && n.object != nil {
				var request Amounts
				if !requested[n] {
					requested[n], request = true, h.heldOn(n, sc.gone)
				}
				placer.Occupy(slot.like, n.Name, request)
			}
		}
	}
	return mark
}

// attempt returns a node for each member that the batch needs, or nil if quota or nodes are short.
func (sc *scenario) attempt(placer Placer) []spot {
	if sc.quotaShortage(sc.batch.request).level != nil {
		return nil
	}
	spots, _ := sc.place(placer, false)
	return spots
}

// place is attempt for a batch whose quota is known to be there. It says why nodes are short, if asked.
func (sc *scenario) place(placer Placer, explain bool) ([]spot, *misfit) {
	if miss := sc.floorShortage(); miss != nil {
		return nil, miss
	}
	defer placer.Undo(sc.stage(placer))
	f := sc.fitter(placer)
	f.explain, f.hinted = explain, sc.gang.hold != nil && sc.lifted[sc.gang.hold] > 0
	if !f.fit(sc.batch) {
		return nil, f.miss
	}
	if len(sc.batch.members) > sc.batch.need {
		var request Amounts
		for _, at := range f.spots {
			request = request.Plus(at.member.Request)
		}
		if sc.quotaShortage(request).level != nil {
			return nil, &misfit{}
		}
	}
	return f.spots, nil
}
