package preempt

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// maxSubsets is how many choices of a gang's members are tried before it goes whole. For up to nine members, that is all.
const maxSubsets = 128

// narrow replaces a whole gang with some of its members, where only those are in the way and it can do without them.
func (s search) narrow(c clearing, r *rights) clearing {
	for _, u := range slices.Clone(c.units) {
		timeIsUp := u.cause == BackfillOverrun || u.cause == MaxRuntime
		if u.whole && !timeIsUp && divisible(u.gang) && len(u.gang.Spec().MinResources) == 0 {
			c = s.narrowGang(c, u, r)
		}
	}
	return c
}

func (s search) narrowGang(c clearing, whole *unit, r *rights) clearing {
	others := slices.DeleteFunc(slices.Clone(c.units), func(u *unit) bool { return u.gang == whole.gang && u.evicts() })
	if len(others) != len(c.units)-1 {
		return c
	}
	var members []*unit
	lastFirst := slices.Clone(whole.Pods)
	slices.Reverse(lastFirst)
	for _, group := range lineup.Divide(whole.gang, lastFirst) {
		// Where the whole may go, so may a member that is younger than the gang.
		u := r.some(group)
		u.protection, members = whole.protection, append(members, u)
	}
	// Those that there is a right to by themselves are the last to be spared.
	slices.SortStableFunc(members, func(a, b *unit) int { return ordering.TrueFirst(a.cause != "", b.cause != "") })
	for _, u := range members {
		u.cause = cmp.Or(u.cause, whole.cause)
		s.take(u)
	}
	s.restore(whole)
	needed := members
	if placement := s.attempt(); placement != nil {
		narrowed := s.spare(clearing{placement, slices.Concat(others, members)}, len(others))
		if needed = narrowed.units[len(others):]; canSpare(whole.gang, needed...) {
			return narrowed
		}
	}
	for _, u := range needed {
		s.restore(u)
	}
	// None of those can be spared, but fewer may do on other nodes.
	if len(needed) < len(members) {
		if some := s.spareableOf(whole.gang, members); some.placement != nil {
			return s.spare(clearing{some.placement, slices.Concat(others, some.units)}, len(others))
		}
	}
	s.take(whole)
	return c
}

func unbound(u *unit) bool {
	return !slices.ContainsFunc(u.Pods, func(p *cluster.Pod) bool { return p.Phase() == cluster.Bound })
}

// canSpare reports whether the gang's minimum stays bound without the parts of it.
func canSpare(g *cluster.Gang, parts ...*unit) bool {
	bound := g.BoundTally()
	return !slices.ContainsFunc(parts, func(u *unit) bool { return !bound.Spare(u.Pods...) })
}

// spareableOf is someOf for as many members as the gang can do without. Those that are not bound yet all go.
func (s search) spareableOf(g *cluster.Gang, members []*unit) clearing {
	placed := slices.DeleteFunc(slices.Clone(members), func(u *unit) bool { return !unbound(u) })
	for _, u := range placed {
		s.take(u)
	}
	members = slices.DeleteFunc(members, func(u *unit) bool { return unbound(u) || !canSpare(g, u) })
	bound, most := g.BoundTally(), 0
	for _, u := range members {
		if bound.Spare(u.Pods...) {
			most++
		}
	}
	some := s.someOf(g, members, most)
	if some.placement != nil {
		return clearing{some.placement, slices.Concat(placed, some.units)}
	}
	for _, u := range placed {
		s.restore(u)
	}
	return some
}

// someOf looks for n of a gang's pods or groups that it can spare and that make room for the batch, and leaves them taken.
// It begins on the nodes that lack the least for one more member.
func (s search) someOf(g *cluster.Gang, parts []*unit, n int) (found clearing) {
	nearly := map[*cluster.Node]float64{}
	for _, u := range parts {
		nearly[u.Pods[0].Node()] = s.Nearness(u.Pods[0].Node())
	}
	slices.SortStableFunc(parts, func(a, b *unit) int {
		x, y := a.Pods[0].Node(), b.Pods[0].Node()
		return cmp.Or(cmp.Compare(nearly[y], nearly[x]), cmp.Compare(x.Name, y.Name))
	})
	subsets := min(maxSubsets, max(1, sparingBudget/s.Batch.Need))
	var choose func(from, chosen []*unit) bool
	choose = func(from, chosen []*unit) bool {
		if len(chosen) == n {
			if subsets--; canSpare(g, chosen...) && s.Plausible() {
				found = clearing{s.attempt(), chosen}
			}
			return found.placement != nil
		}
		for i := 0; i+n-len(chosen) <= len(from) && subsets > 0; i++ {
			if s.take(from[i]); choose(from[i+1:], append(chosen, from[i])) {
				return true
			}
			s.restore(from[i])
		}
		return false
	}
	choose(parts, nil)
	return found
}
