package engine

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Turn is one gang's chance to start something: Admit, and if that fails, MakeRoom.
// Events may come between the calls. A turn that they have overtaken does nothing, and Next hands out another.
type Turn struct {
	// Scout is a member for the scheduling cycle to carry. It is nil if the turn only looks after a hold.
	Scout *corev1.Pod
	// Example is a pod of the gang, which may be gone.
	Example *corev1.Pod

	gang   *gang
	upkeep *hold.Hold
	// heard is the news that the turn has seen.
	heard news.Serial
	// refused is set once Admit has found no room.
	refused *decide.Case
}

// Gang is whose turn it is.
func (t *Turn) Gang() cluster.GangKey { return t.gang.Key() }

// Next returns nil if no gang needs a trial.
func (s *State) Next() *Turn {
	for s.leading {
		s.Settle()
		if i := slices.IndexFunc(s.holds.All(), s.needsUpkeep); i >= 0 {
			h := s.holds.All()[i]
			return &Turn{Example: h.Slots()[0].Like.Object, gang: s.gang(h.Gang()), upkeep: h}
		}
		g := s.nextGang()
		if g == nil && len(s.unsettled) == 0 {
			s.raise()
		}
		switch {
		case len(s.unsettled) > 0:
			// Going down the line has changed a hold.
		case g != nil:
			scout := g.first.Scout().Object
			return &Turn{Scout: scout, Example: scout, gang: g, heard: s.news.Latest()}
		case !s.endPass():
			return nil
		}
	}
	return nil
}

// nextGang returns the gang whose turn it is. Those that have a hold go first, so that nobody takes its room.
func (s *State) nextGang() *gang {
	if g := s.nextRecovering(); g != nil {
		return g
	}
	// Going down a line can release holds.
	for _, h := range slices.Clone(s.holds.All()) {
		g := s.gang(h.Gang())
		if len(s.unsettled) > 0 || !s.inLine(g) || h.Kind() == hold.MinResources && !decide.WithinMinResources(s.view, g.Gang) || !s.due(g) {
			continue
		}
		if !decide.Entitled(s.view, g.Gang) && slices.ContainsFunc(g.Queue().Chain(), ordersReservations) {
			// Another queue may be owed its room by now, and the reservation keeps the rest out.
			continue
		}
		// A gang that is ahead of the holder may be owed its room.
		first, entitled := s.gang(s.shares.First(s.candidates(g.Queue()))), decide.Entitled(s.view, g.Gang)
		if first != nil && (first == g || first.Priority() > g.Priority() || !entitled && s.ahead(first, g)) {
			return first
		}
		if entitled && len(s.unsettled) == 0 && s.needsTrial(g) {
			return g
		}
	}
	fairness := order.Fairness{Shares: s.shares, Candidates: s.candidates}
	return s.gang(fairness.Next(s.queues.Roots()))
}

// ordersReservations means that a gang below the level can be ahead of another queue's reservation.
func ordersReservations(level *quota.Queue) bool {
	return len(level.Children()) > 0 && (level.HalfLife > 0 || len(level.Expedite) > 0)
}

// Admit places the turn's gang if it fits as things are. It returns the members that now have an Assignment,
// in the order in which they have to be assumed. They have that long to Arrive, or longer after setbacks.
func (s *State) Admit(t *Turn, placer fit.Placer, timeout time.Duration) (placed []types.UID) {
	s.Settle()
	g := t.gang
	if h := t.upkeep; h != nil {
		if !h.Released() {
			s.upkeep(h, placer)
		}
		return nil
	}
	// Room that was freed since is owed to the front of the line.
	if t.heard != s.news.Latest() || g.first == nil {
		if next := s.Next(); next == nil || next.gang != g || next.Scout == nil || next.Scout.UID != t.Scout.UID {
			return nil
		}
	}
	t.heard = s.news.Latest()
	c := s.caseOf(g)
	d, decided := c.Admit(placer)
	if !decided {
		t.refused = c
		return nil
	}
	d.Start.Timeout = timeout
	s.apply(g, d, t.heard)
	s.countTurn(g, false)
	for _, at := range d.Start.Spots {
		if !at.Pod.Phantom {
			placed = append(placed, at.Pod.Object.UID)
		}
	}
	return placed
}

func (s *State) upkeep(h *hold.Hold, placer fit.Placer) {
	d := decide.Upkeep(s.view, h, placer)
	if s.carryOut(s.gang(h.Gang()), d); !h.Released() && len(d.Recheck) == 0 {
		s.checked[h] = s.news.Latest()
	}
}

// MakeRoom follows an Admit that placed nothing. It evicts or reserves if the gang may, and explains the wait.
// budgets returns those of a namespace, and may be nil.
func (s *State) MakeRoom(t *Turn, placer fit.Placer, budgets func(namespace string) []preempt.Budget) {
	s.Settle()
	g, c := t.gang, t.refused
	if t.refused = nil; c == nil || g.first != c.First {
		return
	}
	d := c.MakeRoom(placer, preempt.Policy{MaxGracePeriod: s.settings.MaxGracePeriod, Budgets: budgets})
	s.twins.Note(c, d, g.past.Place(false), t.heard)
	s.apply(g, d, t.heard)
	s.countTurn(g, d.Keep == nil)
}

// Rest keeps a gang whose turn took long from having the next one at once.
func (s *State) Rest(t *Turn, until time.Time) {
	if g := t.gang; s.gangs[g.Gang] == g && g.starting == nil && len(s.holds.Of(g.Gang)) == 0 && !g.Queue().Strict {
		g.past.Rest(until)
		s.unsettle(g)
	}
}

func (s *State) countTurn(g *gang, vain bool) {
	if vain {
		s.pass.CountVain(&g.vain)
	} else if over := s.pass.CountUseful(); over {
		s.endPass()
	}
}

// endPass reports whether the next has something to do.
func (s *State) endPass() bool {
	deferred := s.pass.End()
	if deferred {
		for _, l := range s.lines {
			l.Rewind()
		}
	}
	return deferred
}
