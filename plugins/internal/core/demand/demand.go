// Package demand says which of the pods that wait for nodes could use new ones. Autoscalers buy a node for every pod
// that is marked so, and those past a limit would leave it idle.
package demand

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Share is how many of a gang's pending pods that may bind the quota would admit, in the order of placement.
type Share struct {
	Pods int
	// Short is the limit that keeps the next one out. Its Level is nil if none does.
	Short quota.Shortage
}

// divide gives what is left of the quota to the gangs in the order in which they would start: the minimums, and after
// those of each priority their surplus.
func divide(v fit.View, waiting []order.Place) map[*cluster.Gang]Share {
	d := division{View: v, given: map[quota.Share]resource.Amounts{}, shares: map[*cluster.Gang]Share{}, ways: map[*cluster.Gang]ways{}}
	var places []order.Place
	for _, place := range waiting {
		place.Surplus = false
		places = append(places, place)
		place.Surplus = true
		places = append(places, place)
	}
	slices.SortFunc(places, order.Place.Compare)
	for _, place := range places {
		if place.Surplus {
			d.giveSurplus(place.Gang)
		} else {
			d.giveMinimum(place.Gang)
		}
	}
	return d.shares
}

type division struct {
	fit.View
	given  map[quota.Share]resource.Amounts
	shares map[*cluster.Gang]Share
	ways   map[*cluster.Gang]ways
}

// ways is a gang's first choice, and the variants that are still open to it.
type ways struct {
	batch *batch.Batch
	open  []batch.Variant
}

func (d division) giveMinimum(g *cluster.Gang) {
	// The quota of the pods that have slots is theirs already.
	share := Share{Pods: len(d.Holds.PodSlots(g))}
	if share.Pods >= max(g.Need(), len(g.Pending())) {
		d.shares[g] = share
		return
	}
	for b := range d.Choices(g) {
		if d.ways[g] = (ways{b, d.Variants(b)}); g.Need() > 0 && b.Need > share.Pods {
			var kept resource.Amounts
			for _, h := range d.Holds.Of(g) {
				kept = kept.Plus(h.Charge())
			}
			if share.Short = d.giveAny(g, func(way batch.Variant) resource.Amounts { return d.As(b, way).Charge.Beyond(kept) }); share.Short.Level == nil {
				share.Pods = b.Need
			} else {
				share.Pods = 0
			}
		}
		break
	}
	d.shares[g] = share
}

// startingTogether returns the pending pods that may bind, as they would start: the minimum first, and then each pod or group.
func startingTogether(g *cluster.Gang) (groups []lineup.Group) {
	pending := g.Bindable()
	if g.Spec().Structured() {
		minimum, surplus := lineup.Arrange(g, pending)
		return append(minimum, surplus...)
	}
	for i := range pending {
		groups = append(groups, lineup.Group{Members: pending[i : i+1]})
	}
	return groups
}

func inOrderOfStart(g *cluster.Gang) (pods []*cluster.Pod) {
	for _, group := range startingTogether(g) {
		pods = append(pods, group.Members...)
	}
	return pods
}

func (d division) giveSurplus(g *cluster.Gang) {
	share, skip := d.shares[g], d.shares[g].Pods
	if share.Short.Level != nil || skip >= len(g.Pending()) {
		return
	}
	bulk := g.Spec().MinResources.Beyond(g.Charged())
	for _, group := range startingTogether(g) {
		if skip -= len(group.Members); skip < 0 {
			charge := func(way batch.Variant) (sum resource.Amounts) {
				for _, p := range group.Members {
					sum = sum.Plus(p.RequestWith(way.Option()))
				}
				return way.Site.Charge(sum.Beyond(bulk))
			}
			if share.Short = d.giveAny(g, charge); share.Short.Level != nil {
				break
			}
			share.Pods += min(-skip, len(group.Members))
		}
		for _, p := range group.Members {
			bulk = bulk.Beyond(p.Charge())
		}
	}
	d.shares[g] = share
}

// giveAny gives the charge of the first variant that the quota admits. If there is none, it returns the limit of the first.
func (d division) giveAny(g *cluster.Gang, charge func(batch.Variant) resource.Amounts) (first quota.Shortage) {
	b, open := d.ways[g].batch, d.ways[g].open
	for i, way := range open {
		if way.Mixes(open[0]) && !first.Exceeds() {
			continue
		}
		short := d.give(g, charge(way))
		if short.Level == nil {
			if b.KeepsToOnePool() {
				d.ways[g] = ways{b, open[i : i+1]}
			}
			return short
		}
		first = cmp.Or(first, short)
	}
	return first
}

func (d division) give(g *cluster.Gang, charge resource.Amounts) quota.Shortage {
	short := d.Quota(g).Shortage(charge, func(sh quota.Share, name corev1.ResourceName) int64 {
		return sh.Usage().Used.Get(name) + d.Holds.KeptIn(sh).Get(name) + d.given[sh].Get(name)
	})
	if short.Level == nil {
		for _, sh := range g.Queue().Shares() {
			if d.given[sh] = d.given[sh].Plus(charge); !sh.Own && len(sh.Queue.UserLimit) > 0 {
				d.given[sh.Of(g.User())] = d.given[sh.Of(g.User())].Plus(charge)
			}
		}
	}
	return short
}
