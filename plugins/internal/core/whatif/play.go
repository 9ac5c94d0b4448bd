package whatif

import (
	"slices"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// play gives the gangs turns in the scheduler's order, until each has started all that it can. It returns false if the
// time ran out before.
func (s *stage) play(fates ...*fate) (finished bool) {
	for {
		var places []order.Place
		for _, f := range fates {
			if !f.over && s.inLine(f) {
				places = append(places, s.placeOf(f.gang))
			}
		}
		if len(places) == 0 || !s.More() {
			return len(places) == 0
		}
		g := order.Shares{Cluster: s.view.View, Holds: s.view.Holds}.First(places)
		f, place := fates[slices.IndexFunc(fates, func(f *fate) bool { return f.gang == g })], s.placeOf(g)
		if d := s.turn(f); f.over && decide.Blocks(place, d.Outlook, d.RetryOn) {
			s.blocking = append(s.blocking, place)
		}
	}
}

func (s *stage) behindHead(g *cluster.Gang) bool {
	place := s.placeOf(g)
	blocks := func(ahead order.Place) bool {
		return ahead.Gang != g && ahead.Gang.Queue() == g.Queue() && ahead.Compare(place) < 0
	}
	return (s.Blocked(place) || slices.ContainsFunc(s.blocking, blocks)) && !decide.Entitled(s.view, g)
}

func (s *stage) placeOf(g *cluster.Gang) order.Place {
	return s.Place(g, g.Need() == 0 && !decide.WithinMinResources(s.view, g))
}

// inLine ends the play for a gang that is not.
func (s *stage) inLine(f *fate) bool {
	switch refusal := decide.Refusal(s.view, f.gang); {
	case len(f.gang.Pending()) == 0 && (f.gang.Need() == 0 || len(f.nodes) > 0):
		f.over = true
	case refusal.Reason != "":
		f.stop(explain.Plainly(refusal), refusal.Reason != v1alpha1.QueueSuspended && !f.gang.Spec().Provisional)
	case !lineup.Complete(f.gang):
		desired := f.gang.Spec().Desired
		f.stop(explain.Plainly(decide.MembersShort(f.gang)), f.proposed || desired >= 0 && desired < f.gang.Minimum())
	}
	return !f.over
}

// maxIdleTurns is more than a gang takes from one start to the next: to release a hold, to evict, and to await exits.
const maxIdleTurns = 8

// turn takes the gang a step further, or ends its play.
func (s *stage) turn(f *fate) decide.Decision {
	d := s.decide(f)
	awaits := d.Keep == nil && d.Wait.Reason == v1alpha1.WaitingForVictims
	advances := d.Start != nil || d.Keep != nil && d.Keep.Kind.Firm() || d.Wait.Reason == "" || awaits
	switch f.idleTurns++; {
	case d.Outlook.Hopeless:
		f.stop(d.Wait, true)
	case s.behindHead(f.gang):
		f.stop(explain.Plainly(decide.BehindHead(f.gang)), false)
	case !advances || f.idleTurns > maxIdleTurns:
		f.stop(d.Wait, false)
	case awaits:
		s.seeOff(s.view.Exits(s.holds.Of(f.gang)...).Pods, d.Wait, f)
		s.holds.Touch()
	default:
		s.carryOut(d, f)
	}
	return d
}

func (s *stage) decide(f *fate) decide.Decision {
	c := &decide.Case{View: s.view, History: s.History(f.gang, f.lost > 0), Line: s.Line(), MaxGracePeriod: s.State.Settings().MaxGracePeriod}
	for c.First = range s.view.Choices(f.gang) {
		break
	}
	// A reservation starts nobody now. A gang that blocks is told whether it could ever fit.
	c.Starved, c.Blocks = false, f.gang.Need() > 0
	if d, decided := c.Screen(); decided {
		return d
	}
	if d, decided := c.Admit(s.Placer); decided {
		return d
	}
	return c.MakeRoom(s.Placer, preempt.Policy{MaxGracePeriod: c.MaxGracePeriod, Budgets: s.Budgets})
}
