package engine

import (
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

// userChanged is for just before the gang's pods and holds are charged to another user.
func (s *State) userChanged(g *gang) {
	g.passed = nil
	s.holds.Touch()
	s.news.TellFreed(nil, g.Queue())
	for _, p := range g.PodsThat(func(p *cluster.Pod) bool { return p.Queue() != nil && p.Queue() != g.Queue() }) {
		s.news.TellFreed(nil, p.Queue())
	}
}

// ages is when usage over time is next brought up to the present, though no pod has started or ended, and when it last was.
type ages struct{ due, last time.Time }

// That is agesPerHalfLife times in a half-life, within these bounds.
const agesPerHalfLife, minAgePause, maxAgePause = 16, 5 * time.Second, 15 * time.Minute

// watchAges is for a queue in which a gang waits.
func (s *State) watchAges(q *quota.Queue) {
	if halfLife := q.ShortestHalfLife(); halfLife > 0 && !s.settings.Unwatched {
		pause := min(max(halfLife/agesPerHalfLife, minAgePause), maxAgePause)
		s.ages.due = moment.Earliest(s.ages.due, moment.Latest(s.now(), s.ages.last.Add(pause)))
	}
}

func (s *State) ageShares() {
	s.ages = ages{last: s.now()}
	for q, l := range s.lines {
		if len(l.Lanes()) > 0 && q.ShortestHalfLife() > 0 {
			s.watchAges(q)
			s.reporter.Reordered(q)
			s.sharesChanged(q)
		}
	}
	if !s.ages.due.IsZero() {
		s.queues.Age()
		s.news.Tell(news.Shifted)
	}
}

// behind is what the gangs that wait for room are told of lower shares.
type behind struct {
	notes map[order.LaneKey]order.Note
	// due is zero while the notes are current. They are not made anew before notBefore.
	due, notBefore time.Time
}

// Each new note is a write to every pod in a lane, so those are made only so often.
const notePause, notePausePerPod = 15 * time.Second, 50 * time.Millisecond

// competes means that the gang waits for what others could get in its place: nodes, or else the limit of that level.
func (s *State) competes(g *gang) (limit *quota.Queue, competes bool) {
	switch e := g.explanation; {
	case g.outlook.Hopeless:
	case e.Reason == v1alpha1.WaitingForNodes:
		return nil, true
	case e.Reason == v1alpha1.WaitingForQuota && e.Shortfall != nil && e.Shortfall.User == "":
		for _, level := range g.Queue().Chain() {
			if level.Name == e.Shortfall.Queue {
				return level, true
			}
		}
	}
	return nil, false
}

// sharesChanged is for any change to a gang of the queue.
func (s *State) sharesChanged(q *quota.Queue) {
	if b := &s.behind; b.due.IsZero() && s.leading && !s.settings.Unwatched && (len(s.lines) > 1 || q.FairShare || len(b.notes) > 0) {
		b.due = moment.Latest(s.now().Add(news.GatherFor), b.notBefore)
	}
}

func (s *State) noteShares() {
	var heads []order.Head
	for _, l := range s.lines {
		for _, lane := range l.Lanes() {
			for _, place := range lane.Places() {
				if limit, competes := s.competes(s.gang(place.Gang)); competes {
					heads = append(heads, order.Head{Place: place, Lane: lane, Limit: limit})
					break
				}
			}
		}
	}
	before, pods := s.behind.notes, 0
	s.behind.notes = s.shares.Behind(heads, before)
	for _, head := range heads {
		if key := head.Lane.Key(); before[key] != s.behind.notes[key] {
			pods += s.retell(head.Lane)
		}
	}
	if s.behind.due, s.behind.notBefore = (time.Time{}), (time.Time{}); pods > 0 {
		s.behind.notBefore = s.now().Add(notePause + time.Duration(pods)*notePausePerPod)
	}
}

// retell is for a lane that has another note. It returns how many pods get that.
func (s *State) retell(lane *order.Lane) (pods int) {
	for _, place := range lane.Places() {
		g := s.gang(place.Gang)
		if _, competes := s.competes(g); competes {
			s.changed(g)
			pods += len(g.Pending())
		}
	}
	return pods
}
