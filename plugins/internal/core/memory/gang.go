// Package memory is what the engine remembers of a gang's past, and what follows from that and the time.
// None of it is stored: a new leader infers what it can, and does without the rest.
package memory

import (
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
)

// Gang changes only itself.
type Gang struct {
	*cluster.Gang
	view fit.View

	Seniority
	// announce means that the next time the minimum is bound is a start.
	announce bool
	// setbacks counts the plans that have failed since the last that did not, and notBefore ends the back-off.
	setbacks  int
	notBefore time.Time

	repair     repair
	doubt      doubt
	displaced  *displacement
	recreation recreation
	// stalled is how long its last reservation had got nowhere when the gang fell short of members. The next carries on from there.
	stalled time.Duration
	wavers  wavers
}

// Seniority is all that a gang's place in line depends on, beside its spec.
type Seniority struct {
	// waitingSince is set from when the gang is first seen waiting until its minimum is bound.
	waitingSince time.Time
	// requeued is when it was last sent to the back of its priority, and recalled is when an earlier leader did that.
	requeued, recalled time.Time
	given              givenTurn
}

// WaitingSince is zero for a gang that runs.
func (s Seniority) WaitingSince() time.Time { return s.waitingSince }

// Requeued is zero for a gang that has its first place still.
func (s Seniority) Requeued() time.Time { return moment.Latest(s.requeued, s.recalled) }

// Recall takes an earlier leader's Requeued.
func (g *Gang) Recall(requeued time.Time) { g.recalled = requeued }

// New remembers nothing yet.
func New(of *cluster.Gang, view fit.View) Gang { return Gang{Gang: of, view: view} }

func (g *Gang) now() time.Time { return g.view.Now() }

// Subject names the gang outside the core.
func (g *Gang) Subject() effect.Subject {
	return effect.Subject{Key: g.Key(), Owner: g.Spec().Owner, Queue: g.Queue().Name, User: g.User()}
}

// Place is that of the gang's minimum, or of its surplus.
func (g *Gang) Place(surplus bool) order.Place {
	place := order.Place{Gang: g.Gang, Priority: g.Priority(), Surplus: surplus, Since: moment.Latest(g.Spec().Created, g.Requeued())}
	_, place.Expedited = g.Expedited()
	if surplus {
		place.Priority = g.Pending()[0].Priority
	}
	return place
}

// Epoch is how far the changes from outside have come.
type Epoch struct {
	// Layout is the news of the last change to a node or a queue.
	Layout news.Serial
	// Events counts the changes to pods, nodes and queues.
	Events uint64
}

// History is the part that the gang's own past decides.
func (g *Gang) History(epoch Epoch) decide.History {
	h := decide.History{Starved: g.Starved(), Displaced: g.Displaced(epoch), Restrained: g.now().Before(g.restrainedUntil()), MayMove: g.mayMove()}
	if g.now().Before(g.given.until) {
		h.MadeWay = g.given.from
	}
	return h
}

// NotePlaced is for a gang whose minimum is about to get its nodes.
func (g *Gang) NotePlaced() { g.announce = g.announce || g.Live() == 0 }

// SettleWait follows the gang's phase. It returns the start if there has just been one, and whether the wait is over.
func (g *Gang) SettleWait() (start *effect.Start, over bool) {
	if g.Running() && g.announce {
		start = &effect.Start{Subject: g.Subject(), Members: g.Minimum(), Waited: max(0, g.now().Sub(g.waitingSince))}
	}
	if over = g.Running() || len(g.Pending())+g.Underway()+g.Count(cluster.Withdrawn) == 0; over {
		g.waitingSince, g.announce, g.stalled = time.Time{}, false, 0
	} else if g.waitingSince.IsZero() {
		g.waitingSince = g.now()
		for _, p := range g.Pending() {
			g.waitingSince = moment.Earliest(g.waitingSince, p.Arrived())
		}
	}
	return start, over
}

// Empty means that the gang has no pod and no hold.
func (g *Gang) Empty() bool { return g.Size() == 0 && len(g.view.Holds.Of(g.Gang)) == 0 }

// Forgettable means that nothing is left of the gang that is worth remembering.
func (g *Gang) Forgettable() bool { return g.Empty() && !g.now().Before(g.forgetAt()) }

// remembered is how long what happened to a gang outlives its pods. A Job replaces them only after a back-off of its own.
const remembered = 30 * time.Minute

// forgetAt is zero for a gang with nothing to remember, or whose owner wants no more pods.
func (g *Gang) forgetAt() time.Time {
	last := moment.Latest(g.repair.demoted, g.recreation.since)
	if g.displaced != nil {
		last = moment.Latest(last, g.displaced.at)
	}
	if g.Spec().Keep == 0 {
		return time.Time{}
	}
	return moment.After(last, remembered)
}

// NextAlarm is the first moment at which time alone changes something for the gang. It may be one of the others.
func (g *Gang) NextAlarm(others ...time.Time) (next time.Time) {
	consider := func(times ...time.Time) {
		for _, at := range times {
			if at.After(g.now()) {
				next = moment.Earliest(next, at)
			}
		}
	}
	consider(others...)
	consider(g.Spec().Recheck, g.notBefore, g.doubt.until, g.given.until, g.restrainedUntil(), g.starvesAt(), g.RepairEnds(), g.ReservationEnds())
	if g.view.Tree().Timed() {
		consider(g.ProtectedUntil())
		for p := range g.Members() {
			consider(p.ProtectedUntil(), p.OvertimeAt(), p.OwnOvertimeAt())
		}
	}
	if g.Size() == 0 {
		consider(g.forgetAt(), g.standInEnds())
	}
	for _, h := range g.view.Holds.Of(g.Gang) {
		if h.Kind().Firm() {
			consider(h.Made().Add(decide.BriefHold))
		} else {
			consider(moment.After(g.view.Holds.Span(h).First, cluster.OverdueAfter))
		}
		if h.Kind() == hold.Repair {
			consider(moment.After(h.LentUntil(), cluster.OverdueAfter))
		}
		for p := range h.AwaitedInNoOrder() {
			consider(p.OverrunsAt())
		}
	}
	return next
}
