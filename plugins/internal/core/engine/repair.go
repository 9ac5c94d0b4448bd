package engine

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// lose is for a member that stops being live. It keeps the room until the owner's word says that nothing will come.
func (s *State) lose(p *cluster.Pod) {
	g, uid := s.gang(p.Gang()), p.Object.UID
	if g == nil || !s.leading || p.Victim() {
		return
	}
	if s.journal.Departed(p); !p.Succeeded() {
		g.past.NoteLoss(uid)
	}
	if p.Phase() != cluster.Binding {
		s.store.NoteRun(g.Gang)
	}
	if p.Succeeded() || !p.Replaced {
		g.vacate(hold.RoomFor(p, p.Node()), uid)
		return
	}
	if p.Phase() == cluster.Bound && p.Finite && len(g.Pending()) > 0 {
		g.past.NoteDoubt(uid)
	}
	h := s.holds.Add(g.Gang, hold.Repair, hold.RoomFor(p, p.Node()), uid)
	s.holds.Await(h, p)
	s.recheck(h)
}

// strand is for a member whose node is lost while its bind is under way. It is owed the next node that fits from now,
// not from when that bind has failed.
func (s *State) strand(p *cluster.Pod) {
	g := s.gang(p.Gang())
	if p.Phase() != cluster.Binding || g.stranded.Has(p) || g.Live() == 1 {
		return
	}
	rest := g.LiveTally()
	if rest.Add(p.Cell(), -1); rest.Need() == 0 && rest.LeftOver(p.Cell()) == 0 {
		return
	}
	g.stranded = g.stranded.Union(sets.New(p))
	h := s.holds.Add(g.Gang, hold.Repair, hold.RoomFor(p, nil), "")
	s.holds.Await(h, p)
	s.recheck(h)
}

// Succeeded tells a success from a loss. It may come before or after the pod's removal.
func (s *State) Succeeded(key cluster.GangKey, uid types.UID) {
	s.journal.Succeeded(key, uid)
	if p := s.store.Pod(uid); p != nil {
		s.store.NoteSuccess(p)
	}
	if g := s.named(key); g != nil {
		g.past.NoteSuccess(uid)
		s.endRepair(g, func(slot *hold.Slot) bool { return slot.Lost == uid })
		s.redescribe(g)
	}
}

// endRepair drops the slots that no pod will come for. The gang's minResources may still keep their room.
func (s *State) endRepair(g *gang, test func(*hold.Slot) bool) {
	for _, slot := range s.holds.Find(g.Gang, hold.Repair).Slots() {
		if test(slot) {
			g.vacate(slot.Room, slot.Lost)
		}
	}
	s.holds.EndRepair(g.Gang, test)
	// It was planned beside those slots.
	s.recheck(s.holds.Find(g.Gang, hold.Reservation))
}

// settleRepair ends one that has timed out.
func (s *State) settleRepair(g *gang) {
	if timedOut := g.past.SettleRepair(); !timedOut {
		return
	}
	survivors, evict := g.LivePods(), g.past.GiveUpRepair()
	if g.Size() > 0 {
		s.effects.Expired = append(s.effects.Expired, effect.Expiry{
			Subject: g.past.Subject(), Timeout: g.Queue().RepairTimeout, Live: len(survivors), Minimum: g.Minimum(), Evicted: evict,
		})
		s.journal.Tell(g.Gang, journal.Expiry(s.effects.Expired[len(s.effects.Expired)-1]))
	}
	s.endRepair(g, func(*hold.Slot) bool { return true })
	if s.retry(g); evict {
		s.announce(s.evict(preempt.Victim{Gang: g.Gang, Pods: survivors, Cause: preempt.RepairTimeout, Whole: true}))
	} else if confined := decide.Confined(g.Gang); len(confined) > 0 {
		s.announce(s.evict(preempt.Victim{Gang: g.Gang, Pods: confined, Cause: preempt.RepairTimeout}))
	}
}
