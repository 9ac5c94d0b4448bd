package engine

import (
	"slices"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
)

// line is a queue's order.Line, and the news that its pass has begun with.
type line struct {
	order.Line
	heard news.Serial
	pause pause
}

func (s *State) line(q *quota.Queue) *line {
	if s.lines[q] == nil {
		s.lines[q] = &line{}
	}
	return s.lines[q]
}

func (s *State) inLine(g *gang) bool {
	l := s.lines[g.Queue()]
	return l != nil && l.Has(g.Gang)
}

func (s *State) leaveLine(g *gang) {
	if l := s.lines[g.Queue()]; l != nil {
		l.Remove(g.Gang)
	}
	g.trigger = decide.Trigger{Now: true}
}

// queueUp puts the gang in line, or says why not.
func (s *State) queueUp(g *gang) {
	var wait explain.Wait
	switch refusal := decide.Refusal(s.view, g.Gang); {
	case g.starting != nil && (!g.starting.Undecided() || len(g.Pending()) == 0 || g.Need() > 0):
		wait = g.starting.Wait()
	case len(g.Pending()) == 0 && g.Need() == 0:
	case refusal.Reason != "":
		wait = refusal
	case !lineup.Complete(g.Gang):
		wait = decide.MembersShort(g.Gang)
	case g.past.Demotion().Reason != "":
		wait = g.past.Demotion()
	case g.past.Resting() || g.past.InDoubt() && (g.Need() == 0 || !g.Queue().Strict):
		wait = g.explanation.Wait
	default:
		s.line(g.Queue()).Put(g.past.Place(g.Need() == 0 && !decide.WithinMinResources(s.view, g.Gang)))
		s.noteExpedited(g)
		if !s.settings.Unwatched {
			s.ages.Watch(g.Queue())
		}
		if !slices.Contains(turnReasons, g.explanation.Reason) {
			s.explain(g, explain.Explanation{})
		}
		return
	}
	s.leaveLine(g)
	if wait != g.explanation.Wait {
		s.explain(g, explain.Plainly(wait))
	}
}

// turnReasons are those that a turn gives. They stand until the next.
var turnReasons = []v1alpha1.Reason{
	v1alpha1.ExceedsQueueLimit, v1alpha1.WaitingForQuota, v1alpha1.BehindQueueHead, v1alpha1.WaitingForNodes, v1alpha1.WaitingForVictims,
}

func (s *State) noteExpedited(g *gang) {
	by, _ := g.Expedited()
	if by != nil && !g.expedited && s.leading {
		s.effects.Expedited = append(s.effects.Expedited, effect.Expediting{Subject: g.past.Subject(), By: by.Name})
		s.journal.Tell(g.Gang, journal.Expediting{By: by.Name})
	}
	g.expedited = by != nil
}

// candidates returns the queue's first gang of each class that needs a trial. Those before them get their explanation on
// the way. It stops early, with none, if that has changed a gang.
func (s *State) candidates(q *quota.Queue) []order.Place {
	l := s.lines[q]
	if l == nil {
		return nil
	}
	if l.heard != s.news.Latest() {
		l.heard = s.news.Latest()
		l.Rewind()
	}
	if places := l.Walk(s.shares, s.visit); len(s.unsettled) == 0 {
		return places
	}
	return nil
}

func (s *State) visit(l *order.Lane, place order.Place) (stop bool) {
	g := s.gang(place.Gang)
	switch {
	case len(s.unsettled) > 0:
		return true
	case l.Blocked() && s.settings.Unwatched && len(s.holds.Reservations()) == 0:
		// The rest have nothing to be told or to give up, and those that are entitled get their turns by their holds.
		l.PassAll()
		return false
	case l.Blocked() && !decide.Entitled(s.view, g.Gang):
		s.keepBehindHead(g)
	case s.needsTrial(g):
		return true
	}
	l.Pass(decide.Blocks(place, g.outlook, g.trigger))
	return false
}

func (s *State) keepBehindHead(g *gang) {
	d := decide.Decision{Gang: g.Gang, RetryOn: decide.Trigger{Now: true}}
	if h := s.holds.Find(g.Gang, hold.Reservation); h != nil && !g.past.Wavered(s.epoch) {
		d.Release = []*hold.Hold{h}
	}
	if g.explanation.Reason != v1alpha1.BehindQueueHead {
		d.Wait = explain.Plainly(decide.BehindHead(g.Gang))
	}
	s.apply(g, d, s.news.Latest())
}

// caseOf is for a gang that is complete.
func (s *State) caseOf(g *gang) *decide.Case {
	if g.first == nil || g.first.Shares && g.priced != s.news.Latest() {
		g.priced = s.news.Latest()
		for g.first = range s.view.Choices(g.Gang) {
			break
		}
	}
	c := &decide.Case{View: s.view, History: g.past.History(s.epoch), Line: answers{s}, First: g.first}
	c.MaxGracePeriod, c.Unwatched = s.settings.MaxGracePeriod, s.settings.Unwatched
	c.Starved = c.Starved && s.pauseOf(g).of == nil
	c.Blocks = g.Queue().Strict && !g.first.Surplus
	if !s.news.Since(g.foreseen).Has(news.Lasting) {
		c.Outlook = g.outlook
	}
	if h := s.holds.Find(g.Gang, hold.Reservation); h != nil {
		_, checked := s.checked[h]
		c.Spoilt, c.Wavered = !checked, g.past.Wavered(s.epoch)
	} else {
		c.Ousted = g.past.Wavered(s.epoch)
	}
	if !g.trigger.KeptFromIt {
		c.Told = g.explanation.Reason
	}
	return c
}

// due reports whether the gang's trigger has been pulled.
func (s *State) due(g *gang) bool {
	if !g.trigger.Now && g.heard != s.news.Latest() {
		g.trigger.Now, g.heard = s.caseOf(g).Due(&g.trigger, s.news.Since(g.heard)), s.news.Latest()
	}
	return g.trigger.Now
}

// needsTrial makes the decisions that need no nodes looked at.
func (s *State) needsTrial(g *gang) bool {
	if !s.due(g) {
		return false
	}
	c := s.caseOf(g)
	d, decided := c.Screen()
	if !decided {
		d, decided = s.twins.Decision(c, g.past.Place(false), s.news.Latest())
	}
	if decided {
		s.apply(g, d, s.news.Latest())
	}
	return !decided && !s.pass.Defers(g.vain, func() bool { return c.AsItIs(c.First).Plausible() })
}
