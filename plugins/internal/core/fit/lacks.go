package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Lacks returns the resources of which the whole batch finds too little, in the quota or on the nodes. If each would
// do by itself, it returns those that keep a member off some node. It goes by numbers: a filter that fails first, or
// a member that is placed first, would hide the rest.
func (sc *Scenario) Lacks() (lacks []corev1.ResourceName) {
	var scarce []corev1.ResourceName
	asked := sc.Batch.Charge.Plain()
	supplies := sc.supplies(asked)
	for i, a := range asked {
		alone := sc.Batch.Charge.Only(func(key corev1.ResourceName) bool { return resource.NameOf(key) == a.Name })
		// A guarantee that names nothing of one resource alone may well cover the whole charge.
		if short := sc.Shortage(alone); short.Level != nil && (!short.Guarantee || !short.Exceeds()) || supplies[i].short {
			lacks = append(lacks, a.Name)
		} else if supplies[i].scarce {
			scarce = append(scarce, a.Name)
		}
	}
	if len(lacks) == 0 {
		return scarce
	}
	return lacks
}

// supply is what the nodes have of one resource.
type supply struct {
	// short means that it would keep the batch from starting even if all else were there.
	short bool
	// scarce means that it keeps a member off a node that is large enough.
	scarce bool
}

// maxShapesCounted bounds the passes over the nodes for a gang whose members all differ. The largest come first.
const maxShapesCounted = 8

// supplies has an entry for each resource that the batch asks for.
func (sc *Scenario) supplies(asked resource.Amounts) []supply {
	b := sc.Batch
	var counts resource.Counter[uint64]
	for _, p := range b.Members[:b.Need] {
		counts.Add(p.Shape, 1)
	}
	shapes := b.Shapes()
	shapes = shapes[:min(len(shapes), maxShapesCounted)]
	admitted := make([]cluster.NodeSet, len(shapes))
	for i, p := range shapes {
		admitted[i] = sc.AdmittingIn(b, p)
	}
	var usable []*cluster.Node
	var free []resource.Amounts
	for _, n := range sc.Nodes() {
		if slices.ContainsFunc(admitted, func(s cluster.NodeSet) bool { return s.Has(n) }) {
			usable, free = append(usable, n), append(free, n.Capacity().Beyond(sc.Taken(n)))
		}
	}

	supplies := make([]supply, len(asked))
	for r, a := range asked {
		if sc.Capacity().Get(a.Name) == 0 {
			continue
		}
		var total int64
		for _, amounts := range free {
			total += amounts.Get(a.Name)
		}
		supplies[r].short = total < a.Value
		for s, p := range shapes {
			each, fitting := p.Request.Get(a.Name), int64(0)
			for i, n := range usable {
				if each > 0 && admitted[s].Has(n) {
					fitting += free[i].Get(a.Name) / each
					supplies[r].scarce = supplies[r].scarce || free[i].Get(a.Name) < min(a.Value, n.Capacity().Get(a.Name)/each*each)
				}
			}
			supplies[r].short = supplies[r].short || each > 0 && fitting < int64(counts[p.Shape])
		}
	}
	return supplies
}
