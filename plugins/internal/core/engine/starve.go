package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/news"
)

// pause is the time after a reservation got nowhere. It holds for the whole queue, or the next starved gang would
// idle the same room at once.
type pause struct {
	of    *gang
	until time.Time
	// endless has the awaited pods whose end was not known. Meanwhile no other queue reserves their room either.
	endless []*cluster.Pod
}

// pauseOf returns the zero value if the gang's queue may reserve.
func (s *State) pauseOf(g *gang) pause {
	if l := s.lines[g.Queue()]; l != nil && s.now().Before(l.pause.until) && g.Queue().ReservationTimeout > 0 {
		return l.pause
	}
	return pause{}
}

func (s *State) settleReservation(g *gang) {
	h := s.holds.Find(g.Gang, hold.Reservation)
	switch {
	case h == nil:
		return
	case s.store.Passed(g.past.ReservationEnds()):
		endless := slices.DeleteFunc(h.Awaited(), func(p *cluster.Pod) bool { return p.Vacates().After(s.now()) || !p.OvertimeAt().IsZero() })
		s.line(g.Queue()).pause = pause{g, s.now().Add(g.Queue().ReservationTimeout), endless}
		g.past.NoteStalled(0)
	case lineup.Complete(g.Gang) && (g.Need() > 0 && g.past.Starved() || !h.Evicts().IsZero()):
		return
	default:
		g.past.NoteStalled(s.now().Sub(h.Progressed()))
	}
	s.release(h)
}

func (p answers) Endless() sets.Set[*cluster.Pod] {
	endless := sets.New[*cluster.Pod]()
	for _, l := range p.lines {
		if l.pause.of != nil {
			endless.Insert(p.pauseOf(l.pause.of).endless...)
		}
	}
	return endless
}

// endPause is for a gang that waits no longer, or whose pause may be over.
func (s *State) endPause(g *gang) {
	if l := s.lines[g.Queue()]; l != nil && l.pause.of == g {
		l.pause = pause{}
		s.news.Tell(news.Lasting)
	}
}
