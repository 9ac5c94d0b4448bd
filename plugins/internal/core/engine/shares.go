package engine

import (
	"iter"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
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

// Competes means that the gang waits for what others could get in its place: nodes, or else the limit of that level.
func (p answers) Competes(of *cluster.Gang) (limit *quota.Queue, competes bool) {
	g := p.gang(of)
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

func (p answers) Lines() iter.Seq2[*quota.Queue, *order.Line] {
	return func(yield func(*quota.Queue, *order.Line) bool) {
		for q, l := range p.lines {
			if !yield(q, &l.Line) {
				return
			}
		}
	}
}

func (p answers) Retell(g *cluster.Gang) { p.changed(p.gang(g)) }

// sharesChanged is for any change to a gang of the queue.
func (s *State) sharesChanged(q *quota.Queue) {
	if s.leading && !s.settings.Unwatched {
		s.notes.Changed(len(s.lines) > 1 || q.FairShare)
	}
}

func (s *State) ageShares() {
	if aged := s.ages.Ring(answers{s}.Lines()); len(aged) > 0 {
		s.queues.Age()
		s.news.Tell(news.Shifted)
		for _, q := range aged {
			s.reporter.Reordered(q)
			s.sharesChanged(q)
		}
	}
}
