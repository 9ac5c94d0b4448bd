package engine

import (
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/memory"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
)

// gang is where the engine stands with a gang.
type gang struct {
	*cluster.Gang
	past memory.Gang

	// starting is the plan for its minimum, until that is open or all its members have turned back.
	starting *barrier.Plan
	// stranded has the members whose node was lost while their bind is under way.
	stranded sets.Set[*cluster.Pod]

	// first is the first of its choices. It is nil from each change to the gang until it is next needed.
	first *batch.Batch
	// priced is the news with which first was made.
	priced news.Serial
	// trigger is from its last decision, and heard is up to where the news is known not to pull it.
	trigger decide.Trigger
	heard   news.Serial
	// outlook was found with the news up to foreseen.
	outlook  decide.Outlook
	foreseen news.Serial
	// raised is the news with which it last sought the rest of its minResources.
	raised news.Serial
	vain   order.VainTurns

	// passed has the shares that it has been ahead of while it had a reservation, in this wait.
	passed order.Passed

	// vacated has the room that its members and its repair have left since it was last settled.
	vacated []vacancy

	explanation explain.Explanation
	told        journal.Told

	undescribed, unsettled, unrecorded, expedited bool
}

// gang returns nil for nil, which is the gang of another scheduler's pod.
func (s *State) gang(of *cluster.Gang) *gang {
	g := s.gangs[of]
	if g == nil && of != nil {
		g = &gang{Gang: of, past: memory.New(of, s.view), undescribed: true}
		g.past.Recall(s.requeued[of.Key()])
		s.gangs[of] = g
	}
	return g
}

func (s *State) named(key cluster.GangKey) *gang { return s.gang(s.store.Gang(key)) }

// ahead compares a gang's minimum with that of another which has a hold.
func (s *State) ahead(g, other *gang) bool {
	return s.shares.Ahead(g.past.Place(false), other.past.Place(false), other.passed)
}

func byKey(a, b *gang) int { return a.Key().Compare(b.Key()) }

// Redescribe is for a change to what the Describer would say of a gang.
func (s *State) Redescribe(key cluster.GangKey) { s.redescribe(s.named(key)) }

func (s *State) redescribe(g *gang) {
	if g != nil {
		g.undescribed = true
		s.unsettle(g)
	}
}

// RedescribeAll is Redescribe for the gangs that pass the test.
func (s *State) RedescribeAll(test func(cluster.GangKey) bool) {
	for _, g := range s.gangs {
		if test(g.Key()) {
			s.redescribe(g)
		}
	}
}

// Members returns a gang's pods in no order.
func (s *State) Members(key cluster.GangKey) []*cluster.Pod {
	if g := s.store.Gang(key); g != nil {
		return slices.Collect(g.Members())
	}
	return nil
}

func (s *State) exemplars(g *gang) iter.Seq[*cluster.Pod] {
	return func(yield func(*cluster.Pod) bool) {
		if like := g.past.StandIn(); like != nil && !yield(like) {
			return
		}
		for p := range g.Members() {
			if !yield(p) {
				return
			}
		}
		for _, slot := range s.holds.PodSlots(g.Gang) {
			if !yield(slot.Like) {
				return
			}
		}
	}
}

// Waiting is how a gang stands in line, for a copy of the State to carry on from.
type Waiting struct {
	Seniority memory.Seniority
	Place     order.Place
	// InLine means that its minimum is. Wait says why it does not start.
	InLine bool
	Wait   explain.Wait
}

// Waiting is for a gang of the View.
func (s *State) Waiting(of *cluster.Gang) Waiting {
	g := s.gang(of)
	return Waiting{g.past.Seniority, g.past.Place(false), g.Need() > 0 && s.inLine(g), g.explanation.Wait}
}

// Resume gives a gang of the View the place in line that it has in another State.
func (s *State) Resume(of *cluster.Gang, w Waiting) {
	g := s.gang(of)
	g.past.Seniority = w.Seniority
	s.unsettle(g)
}

// answers is for the lower packages' questions about what the engine remembers.
type answers struct{ *State }

func (p answers) Ahead(a, b *cluster.Gang) bool                   { return p.ahead(p.gang(a), p.gang(b)) }
func (p answers) RepairEnds(g *cluster.Gang) time.Time            { return p.gang(g).past.RepairEnds() }
func (p answers) Place(g *cluster.Gang) order.Place               { return p.gang(g).past.Place(false) }
func (p answers) Explanation(g *cluster.Gang) explain.Explanation { return p.wait(p.gang(g)) }
func (p answers) Recreating(g *cluster.Gang) *cluster.Pod         { return p.gang(g).past.Recreating() }
