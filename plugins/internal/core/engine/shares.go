package engine

import (
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Pasts returns the shares' usage over time, for a later State to RestorePasts from.
func (s *State) Pasts() []quota.Past { return s.queues.Pasts() }

// RestorePasts is for when all queues and pods are set, before Lead.
func (s *State) RestorePasts(pasts []quota.Past) {
	s.Settle()
	s.queues.Restore(pasts)
	s.RetryAll()
}

// behind is what the gangs that wait for room are told of lower shares.
type behind struct {
	notes map[quota.Share]string
	// due is zero while the notes are current. They are not made anew before notBefore.
	due, notBefore time.Time
}

// Each new note is a write to every pod in a lane, so those are made only so often.
const notePause, notePausePerPod = 15 * time.Second, 50 * time.Millisecond

// laneOf is the same for the gangs that get one note.
func laneOf(g *cluster.Gang) quota.Share {
	if g.Queue().FairShare {
		return g.Queue().Own().Of(g.User())
	}
	return g.Queue().Own()
}

// competes means that the gang waits for what others could get in its place.
func (g *gang) competes() bool {
	forRoom := g.explanation.Reason == v1alpha1.WaitingForNodes || g.explanation.Reason == v1alpha1.WaitingForQuota && g.Queue().FairShare
	return forRoom && !g.trigger.OnlyItsUser && !g.outlook.Hopeless
}

// sharesChanged is for any change to a gang.
func (s *State) sharesChanged(g *gang) {
	if b := &s.behind; b.due.IsZero() && s.leading && (len(s.lines) > 1 || g.Queue().FairShare || len(b.notes) > 0) {
		b.due = moment.Latest(s.now().Add(news.GatherFor), b.notBefore)
	}
}

func (s *State) noteShares() {
	var heads []order.Place
	lanes := map[quota.Share]*order.Lane{}
	for _, l := range s.lines {
		for _, lane := range l.Lanes() {
			if i := slices.IndexFunc(lane.Places(), func(p order.Place) bool { return s.gang(p.Gang).competes() }); i >= 0 {
				head := lane.Places()[i]
				heads, lanes[laneOf(head.Gang)] = append(heads, head), lane
			}
		}
	}
	before, notes := s.behind.notes, map[quota.Share]string{}
	for head, note := range s.shares.Behind(heads) {
		notes[laneOf(head)] = note
	}
	s.behind.notes, s.behind.notBefore = notes, time.Time{}
	pods := 0
	for key, lane := range lanes {
		for _, place := range lane.Places() {
			if g := s.gang(place.Gang); before[key] != notes[key] && g.competes() {
				s.changed(g)
				pods += len(g.Pending())
			}
		}
	}
	if s.behind.due = (time.Time{}); pods > 0 {
		s.behind.notBefore = s.now().Add(notePause + time.Duration(pods)*notePausePerPod)
	}
}
