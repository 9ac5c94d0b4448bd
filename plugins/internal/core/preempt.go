package core

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Cause is why pods are evicted.
type Cause string

// The causes, as the metrics name them.
const (
	Priority        Cause = "priority"
	Reclaim         Cause = "reclaim"
	BackfillOverrun Cause = "backfill_overrun"
	RepairTimeout   Cause = "repair_timeout"
	// Recovery finishes an eviction that an earlier leader began.
	Recovery Cause = "recovery"
)

// Eviction is pods that have to go.
type Eviction struct {
	// Preemptor is zero if they go for their own gang's sake.
	Preemptor Subject
	// Nominee is one of the preemptor's pods. Its nomination tells the next leader whom the room is for.
	Nominee Notice
	Victims []Victims
}

// Victims are the evicted pods of one gang.
type Victims struct {
	Subject
	Cause Cause
	Pods  []*corev1.Pod
}

// maxOverreaches bounds the searches of one reclaim.
const maxOverreaches = 16

// preempt reserves room for the batch and evicts what is in it, if the whole batch then fits.
func (s *State) preempt(t *Turn, placer Placer, budgets Budgets) bool {
	g, b := t.gang, t.batch
	r := rights{s, g, b, s.lacks(t)}
	// Each surplus pod gets a slot beside those of the ones before it.
	adding := g.need() == 0 && g.hold != nil && len(s.exits(g.hold).pods) > 0
	units := r.candidates(budgets)
	for range maxOverreaches {
		sc := s.newScenario(g, b)
		if adding {
			// The victims so far may free more than the slots so far take.
			sc.lifted = nil
			sc.take(s.exits(g.hold))
		} else if len(units) == 0 {
			break
		}
		c, found := sc.cheapest(units, placer)
		if !found {
			break
		}
		c = sc.narrow(c, placer)
		if r.borrowsAgain(c.units, adding) {
			before := len(units)
			if units = slices.DeleteFunc(units, func(u *unit) bool { return u.cause == Priority }); len(units) == before {
				break
			}
			continue
		}
		excess := r.overreach(c.units)
		if excess == nil && !adding && slices.ContainsFunc(c.units, (*unit).evicts) && s.fitsAfterExits(g, b, placer) {
			break
		}
		if excess == nil {
			s.clear(g, b, c, adding)
			return true
		}
		units = slices.DeleteFunc(units, func(u *unit) bool {
			return u == excess || u.gang == excess.gang && u.whole && !slices.Contains(c.units, u) && !excess.whole
		})
	}
	return false
}

// fitsAfterExits counts on the pods that other gangs await too, since those may free more than they are awaited for.
func (s *State) fitsAfterExits(g *Gang, b *batch, placer Placer) bool {
	exits := &unit{}
	for _, p := range s.pods {
		if p.state == leaving && !s.stuck(p) {
			exits.pods = append(exits.pods, p)
		}
	}
	sc := s.newScenario(g, b)
	sc.take(exits)
	return len(exits.pods) > 0 && sc.plausible() && sc.attempt(placer) != nil
}

// lacks returns the resources of which the queues or the nodes have too little.
func (s *State) lacks(t *Turn) (lacks []corev1.ResourceName) {
	sc := s.newScenario(t.gang, t.batch)
	for _, a := range t.gang.charge(t.batch.request) {
		if shortage(t.gang.queue, Amounts{a}, sc.usage).level != nil || t.miss != nil && slices.Contains(t.miss.Lacks, a.Name) {
			lacks = append(lacks, a.Name)
		}
	}
	return lacks
}

// clear carries a preemption out.
func (s *State) clear(g *Gang, b *batch, c clearing, adding bool) {
	eviction := Eviction{Preemptor: g.subject()}
	byGang := map[*Gang]int{}
	for _, u := range c.units {
		// What a gang takes by priority after it was reclaimed may be reclaimed from it again.
		if u.cause == Reclaim || u.cause == Priority && g.attempts.reclaimed == s.era {
			u.gang.attempts.reclaimed = s.era
		}
		if u.hold != nil && u.gang.hold == u.hold {
			s.release(u.hold)
		}
		live := slices.DeleteFunc(slices.Clone(u.pods), func(p *Pod) bool { return !p.live() })
		if len(live) == 0 {
			continue
		}
		victims := s.evict(u.gang, live, u.cause)
		if i, known := byGang[u.gang]; known {
			eviction.Victims[i].Pods = append(eviction.Victims[i].Pods, victims.Pods...)
		} else {
			byGang[u.gang], eviction.Victims = len(eviction.Victims), append(eviction.Victims, victims)
		}
	}

	if adding {
		s.dropSlots(g.hold, func(slot *slot) bool { return slot.node == nil })
	}
	s.reserveClearing(g, preempting, c, adding)
	s.leaveTheRest(g, c)
	g.attempts.hopeless, g.attempts.judged = false, s.horizon
	if len(g.hold.awaited) > 0 {
		s.explain(g, g.awaiting())
	}
	if g.need() > 0 && len(g.hold.awaited) > 0 {
		s.fail(g, b, g.awaiting())
	}
	if len(eviction.Victims) > 0 {
		first := c.spots[slices.IndexFunc(c.spots, func(at spot) bool { return !at.member.Phantom })]
		eviction.Nominee = Notice{first.member.Object, g.wait(), first.node.Name}
		s.effects.Evictions = append(s.effects.Evictions, eviction)
		// The victims may free more than the gang takes, which others may count on.
		s.WakeSoon()
	}
}

// leaveTheRest lets other preemptors count on the victims that go only because their gang does.
func (s *State) leaveTheRest(g *Gang, c clearing) {
	used := sets.New(g.hold.nodes()...)
	for _, u := range c.units {
		if !u.whole || !slices.ContainsFunc(u.pods, func(p *Pod) bool { return used.Has(p.node) }) {
			continue
		}
		for _, p := range u.pods {
			limited := slices.ContainsFunc(g.queue.chain, func(level *Queue) bool { return len(level.Limit) > 0 && p.queue.under(level) })
			if !limited && !used.Has(p.node) {
				s.stopAwaiting(p)
			}
		}
	}
}

// reserveClearing makes the clearing the gang's hold, or adds it to that.
func (s *State) reserveClearing(g *Gang, kind holdKind, c clearing, adding bool) {
	if g.hold != nil && !adding {
		s.emptyHold(g.hold)
		s.Wake()
	}
	h := s.holdFor(g, kind)
	for _, at := range c.spots {
		s.addSlot(h, at.member, at.node)
	}
	for _, u := range c.units {
		for _, p := range u.pods {
			s.await(h, p)
		}
	}
	h.unchecked = false
}

func (s *State) evict(g *Gang, pods []*Pod, cause Cause) Victims {
	victims := Victims{Subject: g.subject(), Cause: cause}
	victims.Queue = pods[0].queue.Name
	for _, p := range pods {
		s.detach(p)
		p.state, p.evicted = leaving, true
		s.attach(p)
		victims.Pods = append(victims.Pods, p.Object)
	}
	if g.live() == 0 {
		s.release(g.hold)
		g.repair.losses = nil
	}
	s.retry(g)
	return victims
}
