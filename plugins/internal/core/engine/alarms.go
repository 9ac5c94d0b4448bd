package engine

import (
	"time"

	"muster.dev/muster/plugins/internal/core/news"
)

func (s *State) ringAlarms() {
	for p, at := s.getsStuck.Next(); s.store.Passed(at); p, at = s.getsStuck.Next() {
		s.getsStuck.Put(p, time.Time{})
		// It frees nothing, but those who wait for its room have to be told.
		s.news.TellFreed(p.Node(), p.Queue())
		s.awaitedChanged(p)
		for _, h := range s.holds.Awaiting(p) {
			s.recheck(h)
		}
	}
	for g, at := s.alarms.Next(); s.store.Passed(at); g, at = s.alarms.Next() {
		s.alarms.Put(g, time.Time{})
		s.gangChanged(g)
		if s.queues.Timed() && g.Live() > 0 {
			// It may have had its minRuntime or its maxRuntime.
			s.news.Tell(news.Shifted)
		}
		if s.pauseOf(g).of == nil {
			s.endPause(g)
		}
		// An awaited pod may be overdue now, or the hold no longer brief. That is news to those who wait for its room.
		for _, h := range s.holds.Of(g.Gang) {
			s.recheck(h)
			s.news.TellFreed(nil, g.Queue())
			for _, n := range h.Nodes() {
				s.news.TellFreed(n, nil)
			}
		}
	}
}

func (s *State) nextAlarm(g *gang) time.Time {
	var pauseEnds time.Time
	if paused := s.pauseOf(g); paused.of == g {
		pauseEnds = paused.until
	}
	return g.past.NextAlarm(pauseEnds, g.starting.Deadline())
}
