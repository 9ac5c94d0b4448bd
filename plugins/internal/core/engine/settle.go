package engine

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/news"
)

func (s *State) unsettle(g *gang) {
	g.first = nil
	if !g.unsettled {
		g.unsettled = true
		s.unsettled = append(s.unsettled, g)
	}
}

// retry is for a change to the gang itself, after which nothing that its last decision found need hold.
func (s *State) retry(g *gang) {
	g.trigger, g.outlook, g.raised = decide.Trigger{Now: true}, decide.Outlook{}, 0
	delete(s.checked, s.holds.Find(g.Gang, hold.Reservation))
	s.unsettle(g)
}

// settle derives all else about a gang from its pods, its spec and the time. It can be repeated at will.
func (s *State) settle(g *gang) {
	if g.undescribed {
		g.undescribed = false
		s.setSpec(g, s.describe(g.Key(), s.exemplars(g)))
	}
	if s.queues.Stale() {
		// The gang has named a queue that is not linked yet.
		s.unsettled = append(s.unsettled, g)
		return
	}
	s.store.Settle(g.Gang)
	s.recordCharges(g)
	if start, over := g.past.SettleWait(); over {
		g.passed = nil
		if s.endPause(g); start != nil {
			s.effects.Started = append(s.effects.Started, *start)
			s.journal.Started(g.Gang, &g.told, start)
		}
	}
	g.past.SettleRecreation()
	if s.leading {
		s.settlePlan(g)
		repaired := s.holds.UnderRepair(g.Gang)
		s.settleHolds(g)
		if s.settleRepair(g); repaired && !s.holds.UnderRepair(g.Gang) {
			// The right to its other holds may have rested on the repair, as in a suspended queue.
			s.settleHolds(g)
		}
		s.settleMinResources(g)
		g.past.SettleDisplacement(s.epoch)
	}
	s.store.SettleRun(g.Gang, s.holds.UnderRepair(g.Gang))
	g.unsettled = false
	if g.past.Forgettable() {
		s.drop(g)
		return
	}
	s.queueUp(g)
	s.alarms.Put(g, s.nextAlarm(g))
	s.changed(g)
}

func (s *State) setSpec(g *gang, spec cluster.GangSpec) {
	before, queue := *g.Spec(), g.Queue()
	if g.past.Empty() {
		// With no pod to read it from, only the owner's wish for more is news.
		keep := spec.Keep
		spec = before
		spec.Keep, spec.Queue = keep, queue.Name
	}
	if spec.Provisional && before.User != "" {
		// The pods of an owner that was deleted count against its user until they are gone.
		spec.User = before.User
	}
	s.store.Relabel(g.Gang, spec.Labels)
	if before.Labels = spec.Labels; reflect.DeepEqual(&before, &spec) {
		return
	}
	if spec.Queue != queue.Name {
		// Room that one queue was promised is not another's.
		s.holds.ReleaseAll(g.Gang)
		s.leaveLine(g)
		s.endPause(g)
		g.vacated, g.passed = nil, nil
	}
	if spec.User != before.User {
		s.userChanged(g)
	}
	s.store.Describe(g.Gang, spec)
	s.retry(g)
	for _, h := range s.holds.Of(g.Gang) {
		s.recheck(h)
	}
	if g.Live() == 0 {
		return
	}
	// Its end, or what may be taken of it, is not what it was.
	s.news.TellSoon(news.Shifted, s.now())
	if before.Runtime != spec.Runtime || !before.Deadline.Equal(spec.Deadline) {
		for p := range g.Members() {
			s.awaitedChanged(p)
		}
	}
}

// recordCharges charges the pods that were created bound, which passed no admission, and records the pool of
// those that were bound without one.
func (s *State) recordCharges(g *gang) {
	if !g.unrecorded {
		return
	}
	q, final := g.Queue(), s.leading && !g.Spec().Provisional
	if g.Barred().Reason != "" {
		q = s.queues.Named(cmp.Or(g.Spec().NamespaceQueue, v1alpha1.DefaultQueue))
	}
	for _, p := range g.PodsThat((*cluster.Pod).Unrecorded) {
		if p.Queue() != q && !p.Recorded() {
			s.news.TellFreed(nil, p.Queue())
		}
		s.store.Recharge(p, q, final)
		s.awaitedChanged(p)
		if final {
			s.effects.Unrecorded = append(s.effects.Unrecorded, effect.Charge{Pod: p.Object, Queue: p.Queue().Name, Pool: p.Pool().Name})
		}
	}
	g.unrecorded = !final
}

func (s *State) drop(g *gang) {
	s.leaveLine(g)
	s.endPause(g)
	s.alarms.Put(g, time.Time{})
	s.reporter.Dropped(g.Gang)
	s.journal.Tell(g.Gang, journal.End{})
	s.store.DropGang(g.Gang)
	delete(s.gangs, g.Gang)
	s.short.Delete(g)
	s.wanting.Forget(g.Gang)
	s.sharesChanged(g.Queue())
	s.recovering = slices.DeleteFunc(s.recovering, func(other *gang) bool { return other == g })
	s.effects.Dropped = append(s.effects.Dropped, g.Key())
}
