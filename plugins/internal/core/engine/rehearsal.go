package engine

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Rehearsal is what the engine knows of the gangs in a Supposition. The State must get no other call before End.
type Rehearsal struct {
	*cluster.Supposition
	state *State
	added []*cluster.Gang
}

// Rehearse begins one.
func (s *State) Rehearse() *Rehearsal {
	// Positions are read from the entries that this brings up to date.
	s.Report()
	return &Rehearsal{Supposition: s.store.Suppose(), state: s}
}

// AddGang is for a key that is not known.
func (r *Rehearsal) AddGang(key cluster.GangKey, spec cluster.GangSpec, pods []cluster.PodSpec) *cluster.Gang {
	g := r.Supposition.AddGang(key, spec, pods)
	r.added = append(r.added, g)
	return g
}

// End leaves the State as it was.
func (r *Rehearsal) End() {
	r.Supposition.End()
	for _, g := range r.added {
		delete(r.state.gangs, g)
	}
}

// Line is for a Case.
func (r *Rehearsal) Line() decide.Line { return answers{r.state} }

// History is for a Case. lost means that the gang is supposed to have lost a member.
func (r *Rehearsal) History(of *cluster.Gang, lost bool) decide.History {
	past := &r.state.gang(of).past
	history := past.History(r.state.epoch)
	history.MayMove = history.MayMove || past.MayMoveIf(lost)
	return history
}

// Place is that of the gang's minimum, or of its surplus.
func (r *Rehearsal) Place(g *cluster.Gang, surplus bool) order.Place {
	return r.state.gang(g).past.Place(surplus)
}

// Blocked reports whether a gang in line would keep one at that place from its turn.
func (r *Rehearsal) Blocked(place order.Place) bool {
	l := r.state.lines[place.Gang.Queue()]
	if l == nil || !place.Gang.Queue().Strict {
		return false
	}
	lane := order.LaneOf(place.Gang)
	return slices.ContainsFunc(l.Lanes(), func(other *order.Lane) bool {
		return other.Key() == lane && slices.ContainsFunc(other.Places(), func(ahead order.Place) bool {
			g := r.state.gang(ahead.Gang)
			return g.Gang != place.Gang && ahead.Compare(place) < 0 && decide.Blocks(ahead, g.outlook, g.trigger)
		})
	})
}

// Pending returns a queue's pending gangs by position, with those at some more places.
func (r *Rehearsal) Pending(q *quota.Queue, more []order.Place) []order.Place {
	return r.state.reporter.Pending(q, more)
}
