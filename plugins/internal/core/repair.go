package core

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

const (
	firstDemotion, longestDemotion = 10 * time.Second, 30 * time.Minute
	// unattendedRepair is how long room is kept once all pods of an Unattended gang are gone.
	unattendedRepair = 15 * time.Second
)

// repair is what a gang has lost.
type repair struct {
	// losses has the members that have gone, other than by success or eviction, since the gang was last whole.
	losses sets.Set[types.UID]
	// since is the last progress. It is zero when nothing is being repaired.
	since time.Time
	// emptied is when an Unattended gang lost its last pod.
	emptied time.Time
	// demotions counts the repairs that ended in eviction, and demoted is when the last one did.
	demotions int
	demoted   time.Time
}

func (r *repair) backOff() time.Duration {
	return min(longestDemotion, firstDemotion<<min(max(0, r.demotions-1), 16))
}

func (r *repair) wait() Wait {
	return Waitf(v1alpha1.WaitingForMembers, "the gang stayed short of members past its queue's repairTimeout, and backs off for %s", r.backOff())
}

// forgetAt lets a demoted gang outlive its pods, since a Job replaces them only after a back-off of its own.
func (r *repair) forgetAt() time.Time {
	if r.demoted.IsZero() {
		return time.Time{}
	}
	return r.demoted.Add(longestDemotion)
}

func (s *State) remembers(g *Gang) bool { return g.spec.Keep > 0 && s.now.Before(g.repair.forgetAt()) }

// lose is for a member that stops being live. It keeps the room until the owner's word says that nothing will come.
func (s *State) lose(p *Pod) {
	g := p.gang
	if g == nil || !s.leading || p.victim() || p.succeeded {
		return
	}
	g.noteLoss(p.Object.UID)
	g.started = g.started || p.state == bound || p.state == leaving
	if !p.Replaced || g.hold != nil && g.hold.kind != repairing {
		return
	}
	h := s.holdFor(g, repairing)
	s.addSlot(h, p, p.node).lost = p.Object.UID
	s.await(h, p)
	s.recheck(h)
}

func (g *Gang) noteLoss(uid types.UID) {
	if g.repair.losses == nil {
		g.repair.losses = sets.New[types.UID]()
	}
	g.repair.losses.Insert(uid)
}

// Succeeded tells a success from a loss. It may come before or after the pod's removal.
func (s *State) Succeeded(key GangKey, uid types.UID) {
	if p := s.pods[uid]; p != nil {
		p.succeeded = true
	}
	g := s.gangs[key]
	if g == nil {
		return
	}
	g.repair.losses.Delete(uid)
	if h := g.hold; h != nil && slices.ContainsFunc(h.slots, func(slot *slot) bool { return slot.lost == uid }) {
		s.dropSlots(h, func(slot *slot) bool { return slot.lost == uid })
		s.Wake()
	}
	s.Redescribe(key)
}

// progressed is for a member that is now bound.
func (s *State) progressed(p *Pod) {
	if g := p.gang; g != nil && !g.repair.since.IsZero() {
		g.repair.since = s.now
	}
	if s.watchful {
		s.WakeSoon()
	}
}

// settleHold gives up what the gang no longer has a use for.
func (s *State) settleHold(g *Gang, refusal Wait) {
	h := g.hold
	if h == nil {
		return
	}
	if h.kind != repairing && (refusal.Reason != "" || !g.complete() || h.kind == starving && (g.need() == 0 || !s.starved(g))) {
		s.release(h)
		return
	}
	wanted := max(g.spec.Keep-g.live(), len(g.pending)) + g.stranded
	if h.kind != repairing && g.need() > 0 {
		wanted = max(wanted, g.need())
	}
	// A gang that lost all its members before one was bound has nothing to repair.
	if refusal.Reason != "" || h.kind == repairing && !g.started && g.live() == 0 && !g.spec.Ahead {
		wanted = 0
	}
	if excess := len(h.slots) - wanted; excess > 0 {
		useful := sets.New[uint64]()
		for _, p := range g.pending {
			useful.Insert(p.Shape)
		}
		slices.SortStableFunc(h.slots, func(a, b *slot) int {
			return cmp.Or(trueFirst(a.node != nil, b.node != nil), trueFirst(useful.Has(a.like.Shape), useful.Has(b.like.Shape)))
		})
		unwanted := sets.New(h.slots[wanted:]...)
		s.dropSlots(h, unwanted.Has)
		s.Wake()
	}
	if len(h.slots) == 0 {
		s.release(h)
	}
}

func (s *State) settleRepair(g *Gang) {
	r := &g.repair
	kept := g.hold != nil && g.hold.kind == repairing
	if g.running || g.live() == 0 && !kept {
		r.losses = nil
	}
	if !kept && len(r.losses) == 0 {
		r.since, r.emptied = time.Time{}, time.Time{}
		return
	}
	r.since = earliest(r.since, s.now)
	if len(g.members) > 0 || !g.spec.Unattended {
		r.emptied = time.Time{}
	} else {
		r.emptied = earliest(r.emptied, s.now)
	}
	if ends := g.repairEnds(); !ends.IsZero() && !s.now.Before(ends) && g.placed == 0 {
		s.giveUp(g)
	}
}

// repairEnds is zero for never. A gang whose victims are on their way out is making progress.
func (g *Gang) repairEnds() (ends time.Time) {
	if g.repair.since.IsZero() || g.hold != nil && g.hold.kind == preempting {
		return time.Time{}
	}
	if timeout := g.queue.RepairTimeout; timeout > 0 {
		ends = g.repair.since.Add(timeout)
	}
	if !g.repair.emptied.IsZero() {
		ends = earliest(ends, g.repair.emptied.Add(unattendedRepair))
	}
	return ends
}

// giveUp ends a repair. What runs to completion cannot finish short, so its rest goes; a service's survivors still serve.
func (s *State) giveUp(g *Gang) {
	survivors := g.livePods()
	evict := len(g.repair.losses) > 0 && len(survivors) > 0 && g.need() > 0 && g.spec.Problem.Reason == "" &&
		!slices.ContainsFunc(survivors, func(p *Pod) bool { return !p.Finite })
	if len(g.members) > 0 {
		s.effects.Expired = append(s.effects.Expired, Expiry{g.subject(), g.queue.RepairTimeout, len(survivors), g.minimum(), evict})
	}
	if g.hold != nil && (evict || g.hold.kind == repairing) {
		s.release(g.hold)
	}
	g.repair = repair{demotions: g.repair.demotions, demoted: g.repair.demoted}
	if evict {
		g.repair.demotions++
		g.repair.demoted = s.now
		g.attempts.notBefore = s.now.Add(g.repair.backOff())
		s.effects.Evictions = append(s.effects.Evictions, Eviction{Victims: []Victims{s.evict(g, survivors, RepairTimeout)}})
	}
}

func (s *State) needsTending(h *hold) bool {
	return h.kind != starving && (h.unchecked || h.tended != s.epoch && h.housed() < len(h.slots))
}

// tend moves the slots that no longer fit their nodes to the next that do, and keeps only the quota where none does.
func (s *State) tend(h *hold, placer Placer) {
	sc := s.ownScenario(h.gang, nil)
	// A stuck pod stays awaited, since its quota is the replacement's if it ever goes. Only its node is given up.
	sc.take(s.exits(h))
	mark := sc.stage(placer)
	defer placer.Undo(mark)

	f := sc.fitter(placer)
	var homeless []*slot
	for _, slot := range h.slots {
		if slot.node != nil && slot.node.object != nil && f.put(slot.like, []*Node{slot.node}, nil) {
			continue
		}
		if slot.node != nil {
			s.moveSlot(slot, nil)
			s.holdChanged(h)
			s.Wake()
		}
		homeless = append(homeless, slot)
	}
	failed := sets.New[uint64]()
	for _, slot := range homeless {
		if !failed.Has(slot.like.Shape) && f.fit(s.newBatch([]*Pod{slot.like}, 1)) {
			s.moveSlot(slot, f.spots[len(f.spots)-1].node)
			s.holdChanged(h)
		} else {
			failed.Insert(slot.like.Shape)
		}
	}
	h.unchecked, h.tended = false, s.epoch
}
