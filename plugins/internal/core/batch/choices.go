package batch

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// Choices yields the batches of which the gang could start any one, the best first. A gang that needs one pod has a
// choice for each kind of pod. One that needs more asks for those that it has slots for, then for its first,
// and then for whichever fit.
func (m Maker) Choices(g *cluster.Gang) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		switch structured := g.Spec().Structured(); {
		case structured && g.Need() > 0:
			m.arrangements(g, yield)
		case g.Spec().Grouped():
			m.surplusGroups(g, yield)
		case g.Need() <= 1:
			m.singles(g, yield)
		default:
			m.several(g, yield)
		}
	}
}

// arrangements is several for a gang whose members are not all alike to its minimum. The last has the smallest of each role.
func (m Maker) arrangements(g *cluster.Gang, yield func(*Batch) bool) {
	pending, pairs := g.Bindable(), m.Pairs(g)
	housedFirst := func(a, b *cluster.Pod) int { return ordering.TrueFirst(pairs[a] != nil, pairs[b] != nil) }
	asTheyAre := func(_, _ *cluster.Pod) int { return 0 }
	var tried []sets.Set[*cluster.Pod]
	for _, order := range []func(a, b *cluster.Pod) int{housedFirst, asTheyAre, m.smallerFirst} {
		groups, _ := lineup.Arrange(g, slices.SortedStableFunc(slices.Values(pending), order))
		chosen := sets.New(slices.DeleteFunc(membersOf(groups), func(p *cluster.Pod) bool { return p.Phantom })...)
		if len(groups) == 0 || slices.ContainsFunc(tried, chosen.Equal) {
			continue
		}
		if tried = append(tried, chosen); !yield(m.batchOf(g, groups)) || len(chosen) == len(pending) {
			return
		}
	}
}

// surplusGroups yields each that has to join live members, and one of each kind of the others.
func (m Maker) surplusGroups(g *cluster.Gang, yield func(*Batch) bool) {
	_, groups := lineup.Arrange(g, g.Bindable())
	var tried Misfits
	for i, group := range groups {
		untried := func(p *cluster.Pod) bool { return !tried.Has(p) }
		if !group.Joins && !slices.ContainsFunc(group.Members, untried) {
			continue
		}
		b := m.batchOf(g, groups[i:i+1])
		if !yield(b) {
			return
		}
		if !group.Joins && b.Uniform {
			tried.Add(group.Members[0])
		}
	}
}

func (m Maker) several(g *cluster.Gang, yield func(*Batch) bool) {
	need, members := g.Need(), g.Bindable()
	if missing := need - len(members); missing > 0 {
		if len(members) == 0 || !g.Spec().CreatesPodsGradually {
			return
		}
		members = append(members, slices.Repeat([]*cluster.Pod{members[len(members)-1].Like()}, missing)...)
	}
	if len(members) == need {
		yield(m.NewBatch(g, members, need))
		return
	}
	pairs := m.Pairs(g)
	housed := slices.DeleteFunc(slices.Clone(members), func(p *cluster.Pod) bool { return pairs[p] == nil })
	if len(housed) >= need && !slices.Equal(housed[:need], members[:need]) && !yield(m.NewBatch(g, housed[:need], need)) {
		return
	}
	if !yield(m.NewBatch(g, slices.Clone(members[:need]), need)) {
		return
	}
	if loose := m.NewBatch(g, members, need); !loose.Uniform || loose.Gauge.HasClaims {
		yield(loose)
	}
}

func (m Maker) singles(g *cluster.Gang, yield func(*Batch) bool) {
	var tried Misfits
	for _, p := range g.Pending() {
		if g.MayBind(p) && !tried.Has(p) {
			if !yield(m.NewBatch(g, []*cluster.Pod{p}, 1)) {
				return
			}
			tried.Add(p)
		}
	}
}

// Misfits is the pods that have found no room, and the kinds that are not worth another try.
type Misfits struct {
	withClaims int
	kinds      sets.Set[cluster.Likeness]
}

// maxOwnTries is how many pods with volumes or devices are tried for themselves, before one speaks for its like.
const maxOwnTries = 16

// Add is for a pod that has found no room.
func (m *Misfits) Add(p *cluster.Pod) {
	if p.HasClaims && m.withClaims < maxOwnTries {
		m.withClaims++
		return
	}
	if m.kinds == nil {
		m.kinds = sets.New[cluster.Likeness]()
	}
	m.kinds.Insert(p.Likeness())
}

// Has reports whether a try for the pod would be in vain.
func (m *Misfits) Has(p *cluster.Pod) bool { return m.kinds.Has(p.Likeness()) }
