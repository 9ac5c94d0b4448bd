package packing

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

const (
	// wholeNodes is the price of an accelerator on a node where none is in use. It stands for the large pods that have not
	// been seen yet. A kind that is all of the demand, and fits any node, has the price 1.
	wholeNodes = 0.1
	// resolution is the steps in a cost of 1. Within a step, the profile's own scores decide.
	resolution = 1000
	// maxResources is how many of the resources that the kinds ask for are weighed.
	maxResources = 8
	// maxWorths bounds the memory of a class.
	maxWorths = 1 << 14
)

// Unfit is the cost of a node that the pod cannot use.
const Unfit = math.MaxInt64

// vector has an amount for each of the prices' names.
type vector [maxResources]int64

type priced struct {
	*kind
	request vector
	// price is for all the accelerators of one pod.
	price float64
	// selector is a pod that may use the same nodes. Few of those are needed, and each costs a pass over the nodes.
	selector *cluster.Pod
}

type prices struct {
	view  *cluster.View
	names []corev1.ResourceName
	kinds []priced

	members map[*cluster.Node]member
	classes map[[maxKinds]bool]*class
}

// class is the nodes that the same kinds may use.
type class struct {
	kinds  []*priced
	worths map[vector]float64
}

// member is what was found of a node when it was that object.
type member struct {
	*class
	object       *corev1.Node
	accelerators resource.Amounts
}

// newPrices prices a kind by its share of the demand, and by the square of how small a part of all accelerators it can
// use. Once, because each that it loses is that much more of what it has. And again, because it runs out that much sooner.
func newPrices(view *cluster.View, kinds []*kind) *prices {
	p := &prices{view: view, members: map[*cluster.Node]member{}, classes: map[[maxKinds]bool]*class{}}
	var demand float64
	for _, k := range kinds {
		demand += k.asked
		for _, a := range view.OnNodes(k.like.Request) {
			if !slices.Contains(p.names, a.Name) && len(p.names) < maxResources {
				p.names = append(p.names, a.Name)
			}
		}
	}
	capacities := make([]vector, len(view.Nodes()))
	for i, n := range view.Nodes() {
		capacities[i] = p.vector(n.Capacity())
	}
	all, selectors := float64(view.Capacity().Accelerators()), map[uint64]*cluster.Pod{}
	for _, k := range kinds {
		if selectors[k.selection] == nil {
			selectors[k.selection] = k.like
		}
		entry, pods := priced{kind: k, request: p.vector(k.like.Request), selector: selectors[k.selection]}, int64(0)
		if !slices.ContainsFunc(k.like.Request.Only(resource.IsAccelerator), func(a resource.Amount) bool { return slices.Contains(p.names, a.Name) }) {
			continue
		}
		admitted := view.Admitting(entry.selector)
		for i, n := range view.Nodes() {
			if admitted.Has(n) {
				pods += entry.request.countIn(capacities[i])
			}
		}
		if each := float64(k.like.Request.Accelerators()); pods > 0 {
			scarcity := all / (float64(pods) * each)
			entry.price = each * k.asked / demand * scarcity * scarcity
			p.kinds = append(p.kinds, entry)
		}
	}
	return p
}

func (p *prices) vector(amounts resource.Amounts) (v vector) {
	for i, name := range p.names {
		v[i] = amounts.Get(name)
	}
	return v
}

func (v vector) minus(other vector) vector {
	for i := range v {
		v[i] -= other[i]
	}
	return v
}

// countIn is how many such requests fit.
func (v vector) countIn(free vector) int64 {
	count := int64(math.MaxInt32)
	for i, asked := range v {
		if asked > 0 {
			count = min(count, max(0, free[i])/asked)
		}
	}
	return count
}

func (p *prices) memberFor(n *cluster.Node) member {
	if m := p.members[n]; m.object == n.Object() {
		return m
	}
	var key [maxKinds]bool
	c := &class{worths: map[vector]float64{}}
	for i := range p.kinds {
		if key[i] = p.view.Admitting(p.kinds[i].selector).Has(n); key[i] {
			c.kinds = append(c.kinds, &p.kinds[i])
		}
	}
	if p.classes[key] == nil {
		p.classes[key] = c
	}
	if len(p.members) > 2*len(p.view.Nodes()) {
		clear(p.members)
	}
	p.members[n] = member{p.classes[key], n.Object(), n.Capacity().Only(resource.IsAccelerator)}
	return p.members[n]
}

func (c *class) worth(free vector) float64 {
	worth, known := c.worths[free]
	if !known {
		for _, k := range c.kinds {
			worth += k.price * float64(k.request.countIn(free))
		}
		if len(c.worths) == maxWorths {
			clear(c.worths)
		}
		c.worths[free] = worth
	}
	return worth
}

// Room is what a node has free, as the prices see it. It is good until the node changes or the prices are revised.
type Room struct {
	node *cluster.Node
	// class is nil for a node that does not exist.
	class *class
	free  vector
	worth float64
	// whole has the node's accelerators if none of them is in use.
	whole resource.Amounts
}

// Room is that of a node which has that much added to its pods.
func (d *Demand) Room(node string, added resource.Amounts) Room {
	p, n := d.prices, d.view.Node(node)
	if n == nil || n.Object() == nil {
		return Room{}
	}
	m := p.memberFor(n)
	r := Room{node: n, class: m.class, free: p.vector(n.Capacity()).minus(p.vector(n.Used())).minus(p.vector(added))}
	r.worth = m.worth(r.free)
	if !slices.ContainsFunc(m.accelerators, func(a resource.Amount) bool { return n.Used().Get(a.Name)+added.Get(a.Name) > 0 }) {
		r.whole = m.accelerators
	}
	return r
}

// Costs returns what the pod wastes in a Room. Only its order among nodes means anything.
func (d *Demand) Costs(pod *cluster.Pod) func(*Room) int64 {
	request, asked, admitted := pod.Request, d.prices.vector(pod.Request), d.prices.admitting(pod)
	return func(r *Room) int64 {
		if r.class == nil || asked.countIn(r.free) == 0 || admitted != nil && !admitted.Has(r.node) {
			return Unfit
		}
		cost := r.worth - r.class.worth(r.free.minus(asked))
		if i := slices.IndexFunc(r.whole, func(a resource.Amount) bool { return request.Names(a.Name) }); i >= 0 {
			cost += wholeNodes * float64(r.whole[i].Value-request.Get(r.whole[i].Name))
		}
		return int64(math.Round(cost * resolution))
	}
}

// admitting returns the nodes that the pod may use if it is of a kind that has a price, for which they are known. Otherwise it is nil.
func (p *prices) admitting(pod *cluster.Pod) cluster.NodeSet {
	if i := slices.IndexFunc(p.kinds, func(k priced) bool { return k.like.Shape == pod.Shape }); i >= 0 {
		return p.view.Admitting(p.kinds[i].selector)
	}
	return nil
}
