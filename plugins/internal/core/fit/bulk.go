package fit

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// offer is what a node has free for a gang's minResources.
type offer struct {
	node *cluster.Node
	free resource.Amounts
	// near means that the gang has members or room there already.
	near bool
}

// withBulk places a part in a domain. With all of the batch comes the rest of its gang's minResources, if it brings those.
func (f *fitter) withBulk(pt *batch.Part, d cluster.Domain) bool {
	b, start := f.Batch, len(f.spots)
	if placed := f.within(pt, d); !placed || pt != &b.Part || !b.BringsMinResources() {
		return placed
	}
	members := &Placement{Spots: f.spots}
	bulk, miss := f.spread(b.Gang.Spec().MinResources.Beyond(members.Charge()), members)
	if f.bulk = bulk; miss == nil {
		return true
	}
	if f.explain {
		f.miss = miss
	}
	return f.rewound(start)
}

// spread finds room for the part of a gang's minResources that no member stands for yet. It does not say what pods will
// fill it, so it goes on as few nodes as will do, where it is the least likely to be cut too small for them.
func (sc *Scenario) spread(wanted resource.Amounts, beside *Placement) ([]hold.Room, *Misfit) {
	like, rest := sc.Batch.Members[0].Like(), sc.OnNodes(wanted)
	var rooms []hold.Room
	if unlisted := wanted.Minus(rest); len(unlisted) > 0 {
		rooms = append(rooms, hold.Room{Like: like, Request: unlisted, Bulk: true})
	}
	if len(rest) == 0 {
		return rooms, nil
	}
	var short quota.Shortage
	charge, metered := beside.Charge(), sc.metered()
	for offers := sc.offers(rest, beside); len(rest) > 0; {
		offers = slices.DeleteFunc(offers, func(o offer) bool { return len(o.free.AtMost(rest)) == 0 })
		if len(offers) == 0 {
			return nil, &Misfit{Placed: sc.Batch.Need, Unplaced: rest, Short: short, Obstacle: fmt.Sprintf(
				"the nodes that its pods may use have less free than the %s of its PodGroup's minResources",
				resource.Of(rest[0].Name, sc.Batch.Gang.Spec().MinResources.Get(rest[0].Name)))}
		}
		best := sc.bestOffer(offers, rest)
		n := offers[best].node
		room := hold.Room{Like: like, Request: offers[best].free.AtMost(rest), Node: n, Pool: n.Pool(), Bulk: true}
		if offers = slices.Delete(offers, best, best+1); metered {
			if refusal := sc.unaffordable(sc.Batch, charge.Plus(room.Charge()), beside.Spots...); refusal.Level != nil {
				short = refusal
				continue
			}
		}
		rooms, rest, charge = append(rooms, room), rest.Minus(room.Request), charge.Plus(room.Charge())
	}
	return rooms, nil
}

// bestOffer returns the index of the one that covers the most. Of those that cover as much, it is the tightest.
func (sc *Scenario) bestOffer(offers []offer, rest resource.Amounts) (best int) {
	covered := func(o offer) (sum float64) {
		for _, a := range rest {
			sum += float64(min(a.Value, o.free.Get(a.Name))) / float64(a.Value)
		}
		return sum
	}
	for i, o := range offers {
		b := offers[best]
		if cmp.Or(cmp.Compare(covered(b), covered(o)), ordering.TrueFirst(o.near, b.near), cmp.Compare(sc.Size(o.free), sc.Size(b.free))) < 0 {
			best = i
		}
	}
	return best
}

func (sc *Scenario) offers(wanted resource.Amounts, beside *Placement) (offers []offer) {
	g, planned := sc.Batch.Gang, beside.Requests()
	usable := sc.usableForBulk(beside)
	// A driver's nodes may have none of what its executors need. Nothing is known of the nodes that those may use.
	var offered resource.Amounts
	for _, n := range sc.Nodes() {
		if usable(n) {
			offered = offered.AtLeast(n.Capacity())
		}
	}
	elsewhere := func(name corev1.ResourceName) bool {
		return len(offered) > 0 && wanted.Names(name) && offered.Get(name) == 0
	}
	bound := sc.Batch.BindsBulk()
	for _, n := range sc.Nodes() {
		if bound && !sc.Batch.Site.Has(n.Pool()) {
			continue
		}
		free := n.Capacity().Beyond(sc.Taken(n)).Beyond(planned[n]).Only(wanted.Names)
		if !usable(n) && (n.Object().Spec.Unschedulable || len(n.Capacity().Only(elsewhere)) == 0) {
			continue
		}
		own := slices.ContainsFunc(sc.Holds.On(n), func(slot *hold.Slot) bool { return slot.Hold().Gang() == g })
		offers = append(offers, offer{n, free, own || planned[n] != nil})
	}
	return offers
}

// usableForBulk tests for the nodes that some member may use, in the gang's domain if it requires one.
func (sc *Scenario) usableForBulk(beside *Placement) func(*cluster.Node) bool {
	g, shapes := sc.Batch.Gang, sc.Batch.Shapes()
	admitted := make([]cluster.NodeSet, min(len(shapes), maxShapesCounted))
	for i := range admitted {
		admitted[i] = sc.Admitting(shapes[i])
	}
	var home cluster.Domain
	if key := g.Spec().RequiredTopology; key != "" {
		var nodes []*cluster.Node
		for _, at := range beside.Spots {
			if !g.Spec().Role(at.Pod.Role).Anywhere {
				nodes = append(nodes, at.Node)
			}
		}
		for _, p := range g.LivePods() {
			if !g.Spec().Role(p.Role).Anywhere {
				nodes = append(nodes, p.Node())
			}
		}
		if len(nodes) > 0 {
			home.Key = key
			home.Value, _ = nodes[0].Label(key)
		}
	}
	return func(n *cluster.Node) bool {
		return home.Has(n) && slices.ContainsFunc(admitted, func(s cluster.NodeSet) bool { return s.Has(n) })
	}
}

// Spread finds room for more of a running gang's minResources, beside all that it keeps already.
// It returns nil if quota or nodes are short of any of it.
func (v View) Spread(g *cluster.Gang, wanted resource.Amounts) []hold.Room {
	for _, b := range v.ForMinResources(g, wanted) {
		sc := v.Scenario(b, v.slotsThat(g, func(*hold.Slot) bool { return true }))
		if sc.Shortage(b.Charge).Level != nil {
			continue
		}
		if rooms, miss := sc.spread(wanted, &Placement{}); miss == nil {
			return rooms
		}
	}
	return nil
}
