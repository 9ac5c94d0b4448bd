package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
)

// vacancy is room that a gang had a moment ago, and the pod that may still be in it.
type vacancy struct {
	hold.Room
	pod types.UID
}

func (g *gang) vacate(room hold.Room, pod types.UID) {
	if len(g.Spec().MinResources) > 0 && room.Housed() {
		g.vacated = append(g.vacated, vacancy{room, pod})
	}
}

// settleMinResources keeps the bulk at what the gang's members and slots leave of its minResources. Room that the gang
// has just had is its own. Any more has to pass admission, in raise.
func (s *State) settleMinResources(g *gang) {
	vacated := g.vacated
	g.vacated = nil
	running := g.Live() > 0 || s.holds.UnderRepair(g.Gang)
	if len(g.Spec().MinResources) == 0 || !running || decide.Refusal(s.view, g.Gang).Reason != "" {
		s.holds.Release(s.holds.Find(g.Gang, hold.MinResources))
		s.short.Delete(g)
		return
	}
	for _, v := range vacated {
		if v.Request, v.Shared, v.Bulk = v.Request.AtMost(s.holds.Unkept(g.Gang)), nil, true; len(v.Request) > 0 {
			v.Pool = v.Node.Pool()
			h := s.holds.Add(g.Gang, hold.MinResources, v.Room, "")
			if p := s.store.Pod(v.pod); p != nil && p.Exiting() {
				s.holds.Await(h, p)
			}
			s.recheck(h)
		}
	}
	s.holds.TrimBulk(g.Gang)
	if s.short.Delete(g); g.Live() > 0 && len(s.holds.Unkept(g.Gang)) > 0 {
		s.short.Insert(g)
	}
}

// raise seeks the rest of their minResources for the gangs that may find it now.
func (s *State) raise() {
	for _, g := range slices.SortedFunc(maps.Keys(s.short), byKey) {
		if g.raised == 0 || s.news.Since(g.raised).Has(news.Freed) {
			d := decide.Raise(s.view, g.Gang)
			if s.carryOut(g, d); len(d.Bulk) > 0 {
				// Its queue may borrow now.
				s.news.TellSoon(news.Shifted, s.now())
			}
			g.raised = s.news.Latest()
		}
	}
}
