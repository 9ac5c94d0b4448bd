package core

import (
	"cmp"
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

// line is a queue's gangs that have something to place, in the order in which they are tried.
type line struct {
	entries []entry
	ranks   map[*Gang]rank
	// In epoch, the entries before cursor have had their turn.
	epoch  uint64
	cursor int
	// head is the first of those that blocks a StrictFIFO queue.
	head *Gang
}

type entry struct {
	rank
	gang *Gang
}

type rank struct {
	priority int32
	surplus  bool
	since    time.Time
}

func (g *Gang) rank(surplus bool) rank {
	return rank{g.priority, surplus, latest(g.spec.Created, g.repair.demoted)}
}

func (a entry) compare(b entry) int {
	if c := cmp.Or(cmp.Compare(b.priority, a.priority), trueFirst(b.surplus, a.surplus), a.since.Compare(b.since)); c != 0 {
		return c
	}
	return a.gang.key.compare(b.gang.key)
}

// ahead compares two gangs of one queue by their minimums.
func (g *Gang) ahead(other *Gang) bool {
	return entry{g.rank(false), g}.compare(entry{other.rank(false), other}) < 0
}

func (l *line) put(g *Gang, r rank) {
	l.epoch = 0
	if old, in := l.ranks[g]; in && old == r {
		return
	}
	l.remove(g)
	if l.ranks == nil {
		l.ranks = map[*Gang]rank{}
	}
	i, _ := slices.BinarySearchFunc(l.entries, entry{r, g}, entry.compare)
	l.entries, l.ranks[g] = slices.Insert(l.entries, i, entry{r, g}), r
}

func (l *line) remove(g *Gang) {
	if r, in := l.ranks[g]; in {
		i, _ := slices.BinarySearchFunc(l.entries, entry{r, g}, entry.compare)
		l.entries, l.epoch, l.head = slices.Delete(l.entries, i, i+1), 0, nil
		delete(l.ranks, g)
	}
}

func (l *line) has(g *Gang) bool {
	_, in := l.ranks[g]
	return in
}

// behind is for a gang that is in line.
func (l *line) behind(g *Gang) []entry {
	i, _ := slices.BinarySearchFunc(l.entries, entry{l.ranks[g], g}, entry.compare)
	return l.entries[i+1:]
}

// queueUp puts the gang in line, or says why not.
func (s *State) queueUp(g *Gang, refusal Wait) {
	wait := refusal
	switch {
	case g.starting != nil && (!g.starting.undecided() || len(g.pending) == 0):
		wait = g.starting.wait()
	case len(g.pending) == 0 && g.need() == 0:
		wait = Wait{}
	case refusal.Reason != "":
	case !g.complete() && g.need() > 0:
		wait = g.membersShort()
	case !g.complete():
		// Only an old revision's pods are pending.
	case s.now.Before(g.attempts.notBefore):
		wait = g.explanation.Wait
		if g.repair.demoted.Add(g.repair.backOff()).After(s.now) {
			wait = g.repair.wait()
		}
	default:
		g.queue.line.put(g, g.rank(g.need() == 0 && !g.withinFloor(g.charged, g.pending[0].Request)))
		if !slices.Contains(turnReasons, g.explanation.Reason) {
			s.explain(g, explanation{})
		}
		return
	}
	g.queue.line.remove(g)
	if wait != g.explanation.Wait {
		s.explain(g, because(wait))
	}
}

// turnReasons are those that a turn gives. They stand until the next.
var turnReasons = []v1alpha1.Reason{
	v1alpha1.ExceedsQueueLimit, v1alpha1.WaitingForQuota, v1alpha1.BehindQueueHead, v1alpha1.WaitingForNodes, v1alpha1.WaitingForVictims,
}

// candidate returns the first gang of the queue that needs a trial. Those before it get their explanation on the way.
func (s *State) candidate(q *Queue) *Gang {
	l := &q.line
	if l.epoch != s.epoch {
		l.epoch, l.cursor, l.head = s.epoch, 0, nil
	}
	for ; l.cursor < len(l.entries); l.cursor++ {
		e := l.entries[l.cursor]
		if l.head != nil && !e.gang.entitled() {
			s.keepBehindHead(e.gang)
			continue
		}
		if s.needsTrial(e.gang) {
			return e.gang
		}
		if q.Strict && l.head == nil && !e.surplus && !e.gang.attempts.hopeless {
			l.head = e.gang
		}
	}
	return nil
}

// entitled means that the gang asks for what is already its own.
func (g *Gang) entitled() bool {
	return g.hold != nil && g.hold.kind != starving || g.live() > 0 && g.withinFloor(g.charged, g.pending[0].Request)
}

func (s *State) keepBehindHead(g *Gang) {
	g.attempts.epoch = 0
	s.release(g.hold)
	if g.explanation.Reason != v1alpha1.BehindQueueHead {
		s.explain(g, because(Waitf(v1alpha1.BehindQueueHead, "queue %q is StrictFIFO, and a gang ahead of this one is waiting", g.queue.Name)))
	}
}

// needsTrial fails the batches that need no nodes looked at.
func (s *State) needsTrial(g *Gang) bool {
	for b := s.batch(g); b != nil; b = s.batch(g) {
		short := s.plainShortage(g, b)
		if short.needed > short.limit {
			if !b.fallback {
				g.attempts.hopeless, g.attempts.judged = true, s.horizon
			}
			if g.hold != nil && g.hold.kind != repairing {
				s.release(g.hold)
			}
			s.failQuota(g, b, short)
			continue
		}
		if g.hold != nil || s.needsJudging(g, b) {
			return true
		}
		if short.level != nil && !s.mayDisplace(g, b) && !s.mayReserve(g, b) && len(s.backfillable(g)) == 0 {
			s.failQuota(g, b, short)
			continue
		}
		key, alike := s.signature(g, b)
		e, failed := s.failures[key]
		if !alike || !failed {
			return true
		}
		s.fail(g, b, e)
	}
	return false
}

func (s *State) failQuota(g *Gang, b *batch, short quotaShortage) {
	if b.fallback || g.explanation.quota == short {
		s.fail(g, b, g.explanation)
	} else {
		s.fail(g, b, short.explanation(b, g.queue))
	}
}

// needsJudging means that the gang will block its queue unless it turns out to be hopeless.
func (s *State) needsJudging(g *Gang, b *batch) bool {
	return g.queue.Strict && g.queue.line.head == nil && !b.surplus && !b.fallback && g.attempts.judged != s.horizon
}
