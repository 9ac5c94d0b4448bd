package fit

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Batch is what a gang asks for at one time: the rest of its minimum, or one more pod or group.
type Batch struct {
	Gang *cluster.Gang
	part
	// Variant is zero until Variants has chosen one.
	Variant
	// Charge is the least that the queue pays. A gang starts only with the whole of its minResources.
	// It has a zero for a resource that the batch asks for, but may get for nothing.
	Charge resource.Amounts
	// Surplus means that neither the gang's minimum nor its minResources covers the batch.
	Surplus bool

	// withDevices means that DRA has a part in some member.
	withDevices bool
	// anew means that the gang starts over, though some of it still runs.
	anew bool
	// raises means that the members run already, and only stand for the nodes that more minResources may use.
	raises bool
	// moves means that the member stands for a slot, which brings nothing with it.
	moves bool
}

// Scout is a member that exists.
func (b *Batch) Scout() *cluster.Pod {
	return b.Members[slices.IndexFunc(b.Members, func(p *cluster.Pod) bool { return !p.Phantom })]
}

// Priority is the gang's, but for surplus pods, which have only their own.
func (b *Batch) Priority() int32 {
	if !b.Surplus {
		return b.Gang.Priority()
	}
	return slices.MinFunc(b.Members, cluster.Precedence).Priority
}

// NeverPreempts is true if it is of any member.
func (b *Batch) NeverPreempts() bool {
	return slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return p.NeverPreempts })
}

// Exact returns the smallest members of a loose batch, and any other batch as it is. Room is only cleared or
// reserved for members that are known.
func (v View) Exact(b *Batch) *Batch {
	if !b.Loose() {
		return b
	}
	return v.As(v.NewBatch(b.Gang, slices.Clone(b.Members[:b.Need]), b.Need), b.Variant)
}

// Anew returns the gang's whole minimum: the batch for the rest of it, and pods like the survivors.
func (v View) Anew(rest *Batch, survivors []*cluster.Pod) *Batch {
	members := slices.Clone(rest.Members)
	for _, p := range survivors {
		members = append(members, p.Like())
	}
	b := v.NewBatch(rest.Gang, members, len(members))
	b.anew = true
	b.Charge = v.price(b)
	return b
}

// NewBatch sorts the members.
func (v View) NewBatch(g *cluster.Gang, members []*cluster.Pod, need int) *Batch {
	if g.Spec().Structured() && need == len(members) {
		return v.batchOf(g, g.Regroup(members))
	}
	return v.newBatch(g, v.newPart(members, need), nil)
}

func (v View) batchOf(g *cluster.Gang, groups []cluster.Group) *Batch {
	members := membersOf(groups)
	return v.newBatch(g, v.newPart(members, len(members)), groups)
}

func (v View) newBatch(g *cluster.Gang, all part, groups []cluster.Group) *Batch {
	b := &Batch{Gang: g, part: v.branch(g.Spec(), all, groups)}
	b.withDevices = slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return p.Devices != nil })
	b.Charge = v.price(b)
	b.Surplus = g.Need() == 0 && !v.Holds.WithinMinResources(g, b.Request)
	return b
}

func (b *Batch) bringsMinResources() bool {
	return len(b.Gang.Spec().MinResources) > 0 && !b.moves && (b.Gang.Live() == 0 || b.anew || b.raises)
}
