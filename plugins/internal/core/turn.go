package core

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

// Turn is one gang's chance to start something: Admit, and if that fails, MakeRoom.
// Events may come between the calls. A turn that they have overtaken does nothing, and Next hands out another.
type Turn struct {
	// Scout is a member for the scheduling cycle to carry. It is nil if the turn only looks after a hold.
	Scout *corev1.Pod
	// Example is a pod of the gang, which may be gone.
	Example *corev1.Pod

	gang  *Gang
	batch *batch
	epoch uint64
	// refused means that Admit found no room. miss is why nodes are short, once that is known.
	refused bool
	miss    *misfit
	probed  bool
}

// Next returns nil if no gang needs a trial.
func (s *State) Next() *Turn {
	for s.leading {
		s.Settle()
		epoch := s.epoch
		g := s.nextGang()
		switch {
		case len(s.unsettled) > 0 || epoch != s.epoch:
			// Going down the line has released a hold.
		case g == nil:
			return nil
		case g.hold != nil && s.needsTending(g.hold):
			return &Turn{Example: g.hold.slots[0].like.Object, gang: g, epoch: epoch}
		default:
			b := s.batch(g)
			scout := b.members[slices.IndexFunc(b.members, func(p *Pod) bool { return !p.Phantom })].Object
			return &Turn{Scout: scout, Example: scout, gang: g, batch: b, epoch: epoch}
		}
	}
	return nil
}

// Admit places the turn's batch if it fits as things are. It returns the members that now have an Assignment,
// in the order in which they have to be assumed. They have that long to Arrive, or longer after setbacks.
func (s *State) Admit(t *Turn, placer Placer, timeout time.Duration) []types.UID {
	s.Settle()
	g, b := t.gang, t.batch
	if b == nil {
		if g.hold != nil && s.needsTending(g.hold) {
			s.tend(g.hold, placer)
		}
		return nil
	}
	// Room that was freed since is owed to the front of the line.
	if g.attempts.batch != b || t.epoch != s.epoch {
		return nil
	}

	sc := s.ownScenario(g, b)
	// A holder is tried at the exit of every pod that it awaits, and mostly in vain.
	if sc.quotaShortage(b.request).level == nil && (g.hold == nil || sc.plausible()) {
		var spots []spot
		if spots, t.miss = sc.place(placer, true); spots != nil {
			for _, h := range s.holds {
				if h.gang != g && sc.lifted[h] > 0 {
					s.recheck(h)
				}
			}
			return s.start(g, spots, timeout, s.inheritedLoan(g))
		}
		t.probed = true
	}
	if placed := s.backfill(t, placer, timeout); placed != nil {
		return placed
	}
	t.refused = true
	return nil
}

// MakeRoom follows an Admit that placed nothing. It evicts or reserves if the gang may, and explains the wait.
func (s *State) MakeRoom(t *Turn, placer Placer, budgets Budgets) {
	s.Settle()
	g, b := t.gang, t.batch
	if !t.refused || g.attempts.batch != b {
		return
	}
	t.refused = false
	if s.covered(g, b, placer) {
		g.attempts.hopeless, g.attempts.judged = false, s.horizon
		s.fail(g, b, g.awaiting())
		return
	}

	short := s.plainShortage(g, b)
	displaces := (b.need == 1 || !b.fallback) && s.mayDisplace(g, b)
	if !t.probed && (short.level == nil || displaces) {
		var spots []spot
		if spots, t.miss = s.newScenario(g, b).place(placer, true); spots != nil && short.level == nil {
			s.retry(g)
			return
		}
	}
	if displaces && s.preempt(t, placer, budgets) {
		return
	}
	s.abandon(g, b)
	s.reserve(g, b, placer)
	s.judge(g, b, placer)

	var e explanation
	switch {
	case short.level != nil:
		e = short.explanation(b, g.queue)
	case t.miss != nil:
		e = t.miss.explanation(b)
	}
	// Another gang's start can bring the pod that this one must be near, or take its queue past a guarantee.
	entangled := t.miss != nil && t.miss.Entangled
	s.watchful = s.watchful || entangled || displaces
	if key, alike := s.signature(g, b); alike && !entangled && t.epoch == s.epoch && e.Reason != "" {
		s.failures[key] = e
	}
	s.fail(g, b, e)
}

// Rest keeps a gang whose turn took long from having the next one at once.
func (s *State) Rest(t *Turn, until time.Time) {
	if g := t.gang; s.gangs[g.key] == g && g.starting == nil && g.hold == nil && !g.queue.Strict {
		g.attempts.notBefore = latest(g.attempts.notBefore, until)
		s.unsettle(g)
	}
}

func (g *Gang) awaiting() explanation {
	if g.hold.kind == repairing {
		return because(Waitf(v1alpha1.WaitingForVictims, "the room of the pods that it replaces is kept for it, and they have yet to exit"))
	}
	return because(Waitf(v1alpha1.WaitingForVictims, "room is reserved for %s, and the pods in it have yet to exit", count(len(g.hold.slots), "pod")))
}

// exits returns the awaited pods that can still be counted on to go.
func (s *State) exits(h *hold) *unit {
	return &unit{pods: slices.DeleteFunc(h.awaitedPods(), s.stuck)}
}

// covered reports whether the gang's hold has room for the batch once the pods in it have gone.
func (s *State) covered(g *Gang, b *batch, placer Placer) bool {
	h := g.hold
	if h == nil || h.kind == starving {
		return false
	}
	exits, sc := s.exits(h), s.ownScenario(g, b)
	if len(exits.pods) == 0 {
		return false
	}
	sc.take(exits)
	wanted := b.members
	if g.need() == 0 {
		wanted = slices.DeleteFunc(slices.Clone(g.pending), func(p *Pod) bool { return p.Shape != b.gauge.Shape })
	}
	// In a rollout, the slots that old pods have left are for new ones of another shape.
	if h.kind == repairing || g.need() == 0 && h.housed() >= len(g.pending) {
		return (h.housed() >= len(wanted) || !s.mayDisplace(g, b)) && sc.attempt(placer) != nil
	}
	hints := h.hints()
	return sc.quotaShortage(b.request).level == nil && !slices.ContainsFunc(wanted, func(p *Pod) bool { return hints.take(p) == nil })
}

// abandon gives up what was reserved by a preemption that no longer leads anywhere.
func (s *State) abandon(g *Gang, b *batch) {
	h := g.hold
	switch {
	case h == nil || h.kind != preempting || b.need > 1 && b.fallback:
	case g.live() > 0 && g.need() > 0:
		s.holdFor(g, repairing)
	case b.need > 1 || len(s.exits(h).pods) == 0:
		s.release(h)
	default:
		slots := len(h.slots)
		s.dropSlots(h, func(slot *slot) bool { return slot.node == nil || g.need() > 0 && slot.like.Shape == b.gauge.Shape })
		if len(h.slots) < slots {
			s.Wake()
		}
	}
}
