package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// apply is for a decision about a gang in line, which was made with the news up to heard.
func (s *State) apply(g *gang, d decide.Decision, heard news.Serial) {
	s.carryOut(g, d)
	g.trigger, g.heard, g.outlook, g.foreseen = d.RetryOn, heard, d.Outlook, heard
	if s.holds.Find(g.Gang, hold.Reservation) != nil {
		g.passed = s.shares.Pass(g.Gang, g.passed)
	}
}

// carryOut is the one place where a decision changes anything.
func (s *State) carryOut(g *gang, d decide.Decision) {
	for _, h := range d.Displace {
		s.displace(h, g)
	}
	for _, victim := range d.Evict {
		if victim.Gang != g.Gang {
			s.gang(victim.Gang).past.NoteDisplaced(g.Gang, s.epoch, s.news.Latest())
		}
		if victim.Cause == preempt.MaxRuntime {
			s.gang(victim.Gang).past.NoteMadeWay(victim.Pods, s.settings.MaxGracePeriod)
		}
	}
	eviction := s.evict(d.Evict...)
	for _, h := range d.Release {
		if s.release(h); h.Kind() == hold.Reservation {
			g.past.NoteWaver(s.epoch)
		}
	}
	if len(d.Drop) > 0 {
		s.holds.Drop(g.Gang, sets.New(d.Drop...).Has)
	}
	for _, move := range d.Move {
		s.holds.Move(move.Slot, move.To)
	}
	if len(d.Drop)+len(d.Move) > 0 {
		s.retry(g)
	}
	if d.Keep != nil {
		s.keep(g, d)
	}
	for _, room := range d.Bulk {
		s.checked[s.holds.Add(g.Gang, hold.MinResources, room, "")] = s.news.Latest()
	}
	if d.Start != nil {
		s.start(g, d.Start)
	}
	for _, h := range d.Recheck {
		s.recheck(h)
	}
	if d.Wait.Reason != "" {
		s.explain(g, d.Wait)
	}
	if len(d.Evict) > 0 && d.Keep.Kind == hold.Preemption {
		eviction.Preemptor, eviction.Nominee = g.past.Subject(), s.nominee(g, d.Keep)
	}
	s.announce(eviction)
}

// displace gives none of the hold back to a repair: the right was to all of it.
func (s *State) displace(h *hold.Hold, by *gang) {
	g := s.gang(h.Gang())
	if h.Kind().Firm() {
		g.past.NoteDisplaced(by.Gang, s.epoch, s.news.Latest())
	} else {
		// Gangs that compete for different things can each be ahead of the next, in a circle.
		g.past.NoteWaver(s.epoch)
	}
	s.holds.Drop(g.Gang, func(slot *hold.Slot) bool { return slot.Hold() == h })
	s.retry(g)
}

// release has the repair looked after, if slots go back to it.
func (s *State) release(h *hold.Hold) {
	repairs := slices.ContainsFunc(h.Slots(), (*hold.Slot).Repairs)
	if s.holds.Release(h); repairs {
		s.recheck(s.holds.Find(h.Gang(), hold.Repair))
	}
}

func (s *State) keep(g *gang, d decide.Decision) {
	draft := *d.Keep
	if draft.Kind == hold.Reservation && draft.Progressed.IsZero() {
		draft.Progressed = g.past.LastProgress()
	}
	if draft.Kind == hold.Preemption {
		s.store.NotePreempted(g.Gang)
	}
	h := s.holds.Keep(g.Gang, draft)
	for _, slot := range h.Slots() {
		if h.Kind().Firm() && !slot.Bulk {
			s.tookRoom(g, slot.Room, slot.Replaces(), d.Keep.Provided)
		}
	}
	if repair := s.holds.Find(g.Gang, hold.Repair); repair != nil && repair != h {
		s.holds.Drop(g.Gang, sets.New(s.view.Superseded(repair, h, draft)...).Has)
		for _, slot := range decide.Overlaid(repair, h, draft) {
			s.holds.Move(slot, slot.WithoutNode())
			delete(s.checked, repair)
		}
	}
	s.checked[h] = s.news.Latest()
	// A gang counts on a pod that it shares with another hold only after the free room.
	for p := range h.AwaitedInNoOrder() {
		for _, other := range s.holds.Awaiting(p) {
			s.wakeHolder(other)
		}
	}
	// Others may now backfill, or count on what the victims free beyond this.
	s.news.TellSoon(news.Shifted, s.now())
	// A reservation is made anew each time that it needs fewer pods to end.
	if d.Keep.Progressed.IsZero() {
		s.effects.Reserved = append(s.effects.Reserved, effect.Grant{Subject: g.past.Subject(), Pods: len(s.holds.PodSlots(g.Gang)), Reason: h.Kind().String()})
	}
}

func (s *State) nominee(g *gang, draft *hold.Draft) effect.Notice {
	for _, room := range draft.Rooms {
		if p := s.store.Pod(room.Like.Object.UID); p != nil && !room.Bulk {
			return effect.Notice{Pod: p.Object, Wait: s.wait(g).Wait, Nominated: room.Node.Name}
		}
	}
	return effect.Notice{}
}

// evict deletes the victims that are bound, and calls off the plans of those that are not.
func (s *State) evict(victims ...preempt.Victim) (eviction effect.Eviction) {
	for _, victim := range victims {
		g := s.gang(victim.Gang)
		evicted := effect.Victims{Subject: g.past.Subject(), Cause: victim.Cause, Whole: victim.Whole}
		evicted.Queue = victim.Pods[0].Queue().Name
		for _, p := range victim.Pods {
			if plan := s.plans[p]; plan != nil {
				s.abort(plan, barrier.Setback{})
				plan.Displaced = true
				continue
			}
			s.store.Evict(p, s.settings.MaxGracePeriod)
			s.awaitedChanged(p)
			s.getsStuck.Put(p, s.store.StuckAt(p))
			evicted.Pods = append(evicted.Pods, p.Object)
		}
		if victim.Whole {
			s.holds.ReleaseAll(g.Gang)
			g.past.ForgetLosses()
		}
		s.retry(g)
		if len(evicted.Pods) > 0 {
			eviction.Victims = append(eviction.Victims, evicted)
		}
		s.news.TellSoon(news.Shifted, s.now())
	}
	return eviction
}

func (s *State) announce(eviction effect.Eviction) {
	if eviction.MaxGracePeriod = s.settings.MaxGracePeriod; len(eviction.Victims) > 0 {
		s.effects.Evictions = append(s.effects.Evictions, eviction)
		s.journal.Evicted(eviction)
	}
}
