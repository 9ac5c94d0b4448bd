package decide

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// move takes a gang whose own domain or pool has no room for its missing members to one that has room for all of it. Its
// survivors go, and the new room is kept as for any pods that an owner is about to replace.
func (c *Case) move(placer fit.Placer) (_ Decision, found bool) {
	g := c.gang()
	if !c.MayMove || c.First.Loose() || g.Underway() > 0 || g.Critical() || g.Spec().Keep < g.Minimum() {
		return Decision{}, false
	}
	survivors := g.LivePods()
	if slices.ContainsFunc(survivors, func(p *cluster.Pod) bool { return !p.Replaced }) {
		return Decision{}, false
	}
	leaving := g.PodsThat(func(p *cluster.Pod) bool { return p.Node() != nil && !c.Stuck(p) })
	placement := c.placeAnew(c.Anew(c.First, survivors), leaving, placer)
	if placement == nil {
		return Decision{}, false
	}
	return Decision{
		Gang: g, Evict: []preempt.Victim{{Gang: g, Pods: survivors, Cause: preempt.Move, Whole: true}},
		Keep: &hold.Draft{Kind: hold.Repair, Rooms: (&fit.Placement{Spots: placement.Spots}).Rooms(), Awaited: leaving},
		Bulk: placement.Bulk, RetryOn: Trigger{Now: true},
	}, true
}

func (c *Case) placeAnew(whole *batch.Batch, leaving []*cluster.Pod, placer fit.Placer) *fit.Placement {
	homes := c.Homes(c.First)
	for _, variant := range c.Variants(whole) {
		b := c.As(whole, variant)
		// A gang that only its pool holds back has to leave that, or it would just be packed anew.
		staysInPool := len(homes) == 0 || slices.ContainsFunc(homes, b.Site.Has)
		if !c.gang().Spec().KeepsToDomains() && staysInPool {
			continue
		}
		sc := c.Scenario(b, nil)
		if sc.Take(&fit.Unit{Pods: leaving}); sc.Plausible() {
			if placement := sc.Attempt(placer); placement != nil {
				return placement
			}
		}
	}
	return nil
}

// Confined returns the members that keep the pending rest of their groups to a domain. Once a repair has timed out, they
// go, so that their groups can form in another. So do those that are Astray.
func Confined(g *cluster.Gang) []*cluster.Pod {
	minimum, surplus := lineup.Arrange(g, g.Bindable())
	cells := sets.New[cluster.Cell]()
	for _, group := range slices.Concat(minimum, surplus) {
		if group.Joins && g.Spec().Role(group.Role).GroupKey() != "" {
			cells.Insert(group.Cell)
		}
	}
	cells.Insert(lineup.Astray(g)...)
	pods := lineup.LeftOver(g, func(p *cluster.Pod) bool { return cells.Has(p.Cell()) })
	if g.Spec().Problem.Reason != "" || slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return !p.Replaced || p.Critical }) {
		return nil
	}
	return pods
}
