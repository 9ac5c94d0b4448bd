package core

import (
	"cmp"
	"math"
	"slices"
)

// maxSubsets is how many choices of a gang's members are tried before it goes whole. For up to nine members, that is all.
const maxSubsets = 128

// narrow replaces a whole gang with some of its members, where only those are in the way and it can do without them.
func (sc *scenario) narrow(c clearing, placer Placer) clearing {
	for _, whole := range slices.Clone(c.units) {
		if !whole.whole || whole.gang.surplus() == 0 || len(whole.gang.spec.Floor) > 0 || whole.cause == BackfillOverrun {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(c.units), func(u *unit) bool { return u.gang == whole.gang })
		if len(others) != len(c.units)-1 || whole.hold != nil {
			continue
		}
		var members []*unit
		for _, p := range slices.Backward(whole.pods) {
			members = append(members, &unit{pods: []*Pod{p}, gang: whole.gang, cause: whole.cause})
			sc.take(members[len(members)-1])
		}
		sc.restore(whole)
		narrowed := sc.spare(clearing{c.spots, slices.Concat(others, members)}, len(others), placer)
		needed, surplus := narrowed.units[len(others):], whole.gang.surplus()
		if len(needed) <= surplus {
			c = narrowed
			continue
		}
		for _, u := range needed {
			sc.restore(u)
		}
		// None of those can be spared, but fewer may do on other nodes.
		if len(needed) < len(members) {
			if some := sc.someOf(members, surplus, placer); some.spots != nil {
				c = sc.spare(clearing{some.spots, slices.Concat(others, some.units)}, len(others), placer)
				continue
			}
		}
		sc.take(whole)
	}
	return c
}

// someOf looks for n of the single pods that make room for the batch, and leaves them taken.
// It begins on the nodes that lack the least for one more member.
func (sc *scenario) someOf(singles []*unit, n int, placer Placer) (found clearing) {
	nearly := map[*Node]float64{}
	for _, u := range singles {
		nearly[u.pods[0].node] = sc.spareFraction(u.pods[0].node)
	}
	slices.SortStableFunc(singles, func(a, b *unit) int {
		x, y := a.pods[0].node, b.pods[0].node
		return cmp.Or(cmp.Compare(nearly[y], nearly[x]), cmp.Compare(x.Name, y.Name))
	})
	subsets := min(maxSubsets, max(1, sparingBudget/sc.batch.need))
	var choose func(from []*unit, n int) bool
	choose = func(from []*unit, n int) bool {
		if n == 0 {
			if subsets--; sc.plausible() {
				found.spots = sc.attempt(placer)
			}
			return found.spots != nil
		}
		for i := 0; i+n <= len(from) && subsets > 0; i++ {
			if sc.take(from[i]); choose(from[i+1:], n-1) {
				found.units = slices.Insert(found.units, 0, from[i])
				return true
			}
			sc.restore(from[i])
		}
		return false
	}
	choose(singles, n)
	return found
}

// spareFraction is how much of a member a node has room for, beyond the whole members that fit.
func (sc *scenario) spareFraction(n *Node) float64 {
	members, taken := float64(MaxMinimum), sc.taken(n)
	for _, a := range sc.onNodes(sc.batch.gauge.Request) {
		members = min(members, float64(max(0, n.capacity.Get(a.Name)-taken.Get(a.Name)))/float64(a.Value))
	}
	return members - math.Floor(members)
}
