package preempt

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// divisible means that some members may go without the rest. Nobody can tell that of a gang that is invalid.
func divisible(g *cluster.Gang) bool {
	return g.Spec().Problem.Reason == "" && !g.Spec().Indivisible && g.Running() && g.Live() > g.Minimum()
}

// surplusGroups returns as many of the pods as the gang can do without, in the groups in which they go. Those that are not
// bound come first, and then those that come last.
func surplusGroups(g *cluster.Gang, among []*cluster.Pod) (surplus [][]*cluster.Pod) {
	if !divisible(g) {
		return nil
	}
	among = slices.Clone(among)
	slices.Reverse(among)
	slices.SortStableFunc(among, func(a, b *cluster.Pod) int {
		return ordering.TrueFirst(a.Phase() == cluster.Placed, b.Phase() == cluster.Placed)
	})
	var driver *cluster.Pod
	if len(g.Spec().MinResources) > 0 {
		driver = slices.MinFunc(g.LivePods(), cluster.OlderFirst)
	}
	charged, bound := g.Charged(), g.BoundTally()
	for _, group := range lineup.Divide(g, among) {
		needed := func(p *cluster.Pod) bool { return p == driver || fillsMinResources(g, charged, p) }
		if slices.ContainsFunc(group, needed) || !bound.Spare(group...) {
			continue
		}
		for _, p := range group {
			charged = charged.Minus(p.Charge())
		}
		surplus = append(surplus, group)
	}
	return surplus
}

func surplusOf(g *cluster.Gang, among []*cluster.Pod) []*cluster.Pod {
	return slices.Concat(surplusGroups(g, among)...)
}

// fillsMinResources reports whether the pod is part of the minResources of a gang that is charged that much.
func fillsMinResources(g *cluster.Gang, charged resource.Amounts, p *cluster.Pod) bool {
	named := p.Charge().Only(g.Spec().MinResources.Names)
	return len(named) > 0 && g.Spec().MinResources.Covers(charged.Only(named.Names))
}

// byPrecedence swaps each gang's surplus among the places that it has in the list, so that its last members go first.
func byPrecedence(units []*unit) {
	surplus := map[*cluster.Gang][]*unit{}
	isSurplus := func(u *unit) bool { return u.evicts() && !u.whole && u.Pods[0].Phase() == cluster.Bound }
	for _, u := range units {
		if isSurplus(u) {
			surplus[u.gang] = append(surplus[u.gang], u)
		}
	}
	for _, own := range surplus {
		slices.SortStableFunc(own, func(a, b *unit) int {
			return cluster.Precedence(slices.MinFunc(b.Pods, cluster.Precedence), slices.MinFunc(a.Pods, cluster.Precedence))
		})
	}
	for i, u := range units {
		if isSurplus(u) {
			units[i], surplus[u.gang] = surplus[u.gang][0], surplus[u.gang][1:]
		}
	}
}
