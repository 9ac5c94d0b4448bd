package core

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

func (s *State) unsettle(g *Gang) {
	g.attempts.batch = nil
	if !g.unsettled {
		g.unsettled = true
		s.unsettled = append(s.unsettled, g)
	}
}

// settle derives all else about a gang from its pods, its spec and the time. It can be repeated at will.
func (s *State) settle(g *Gang) {
	if g.undescribed {
		g.undescribed = false
		s.setSpec(g, s.describe(g.key, g.exemplars))
	}
	if s.treeStale {
		// The gang has named a queue that is not linked yet.
		s.unsettled = append(s.unsettled, g)
		return
	}
	s.settlePriority(g)
	s.recordCharges(g)
	s.settlePhase(g)
	refusal := s.refusal(g)
	if s.leading {
		s.settlePlan(g)
		s.settleHold(g, refusal)
		s.settleRepair(g)
	}
	g.unsettled = false
	if len(g.members) == 0 && g.hold == nil && !s.remembers(g) {
		s.drop(g)
		return
	}
	s.queueUp(g, refusal)
	s.setAlarm(g, s.nextAlarm(g))
	s.changed(g)
}

func (g *Gang) exemplars(yield func(*Pod) bool) {
	for _, p := range g.members {
		if !yield(p) {
			return
		}
	}
	for _, slot := range g.hold.allSlots() {
		if !yield(slot.like) {
			return
		}
	}
}

func (s *State) setSpec(g *Gang, spec GangSpec) {
	if len(g.members) == 0 && g.hold == nil {
		// With no pod to read it from, only the owner's wish for more is news.
		g.spec.Keep = spec.Keep
		return
	}
	if reflect.DeepEqual(&g.spec, &spec) {
		return
	}
	before := g.spec
	g.spec = spec
	s.retry(g)
	if before.Revision != spec.Revision {
		slices.SortFunc(g.pending, g.placedFirst)
	}
	if !slices.Equal(before.Floor, spec.Floor) {
		delete(s.floored, g)
		if len(spec.Floor) > 0 {
			s.floored[g] = struct{}{}
		}
		s.heldStale = true
		if len(before.Floor) > 0 {
			s.widenHorizon()
		}
	}
	if g.hold != nil {
		s.recheck(g.hold)
	}
	if before.Runtime != spec.Runtime && g.live() > 0 {
		s.heldStale = true
		s.WakeSoon()
	}
	if q := s.queue(spec.Queue); q != g.queue {
		// Room that one queue was promised is not another's.
		s.release(g.hold)
		s.leaveQueue(g)
		g.queue, q.gangs[g], s.heldStale = q, struct{}{}, true
		if len(spec.Floor) > 0 && g.live() > 0 {
			s.widenHorizon()
		}
	}
}

func (s *State) leaveQueue(g *Gang) {
	g.queue.line.remove(g)
	delete(g.queue.gangs, g)
	g.queue.unreported = true
	s.treeStale = s.treeStale || g.queue.unused()
}

func (s *State) settlePriority(g *Gang) {
	first := true
	for priority := range g.priorities {
		if first || priority > g.priority {
			g.priority, first = priority, false
		}
	}
}

// recordCharges charges the pods that were created bound, which passed no admission.
func (s *State) recordCharges(g *Gang) {
	if !g.unrecorded {
		return
	}
	q, final := g.queue, s.leading && !g.spec.Provisional
	if s.barred(g).Reason != "" {
		q = s.queue(cmp.Or(g.spec.NamespaceQueue, v1alpha1.DefaultQueue))
	}
	for _, p := range g.podsThat(func(p *Pod) bool { return p.node != nil && !p.recorded }) {
		if p.queue != q {
			s.detach(p)
			p.queue = q
			s.attach(p)
			s.Wake()
		}
		if final {
			p.recorded = true
			s.effects.Unrecorded = append(s.effects.Unrecorded, Charge{p.Object, q.Name})
		}
	}
	g.unrecorded = !final
}

func (s *State) settlePhase(g *Gang) {
	if g.spec.Desired == 0 && g.live() == 0 {
		g.started = false
	}
	g.started = g.started || g.bound > 0
	g.running = g.bound >= g.minimum()
	switch {
	case g.running && g.attempts.announce:
		s.effects.Started = append(s.effects.Started, Start{g.subject(), g.minimum(), max(0, s.now.Sub(g.waitingSince))})
		fallthrough
	case g.running || len(g.pending) == 0 && g.placed == 0:
		g.waitingSince, g.attempts.announce = time.Time{}, false
	case g.waitingSince.IsZero():
		g.waitingSince = s.now
		for _, p := range g.pending {
			g.waitingSince = earliest(g.waitingSince, p.arrived)
		}
	}
}

func (s *State) drop(g *Gang) {
	s.leaveQueue(g)
	s.setAlarm(g, time.Time{})
	delete(s.gangs, g.key)
	delete(s.floored, g)
	s.recovering = without(s.recovering, g)
	name := g.visibleName()
	if s.namesakes[name] = without(s.namesakes[name], g); len(s.namesakes[name]) == 0 {
		delete(s.namesakes, name)
	}
	s.changed(g)
	s.effects.Dropped = append(s.effects.Dropped, g.key)
}
