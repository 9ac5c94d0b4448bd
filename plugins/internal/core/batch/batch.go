// Package batch is what a gang asks for at one time: which of its members, in what tree, in which pools, and at what charge.
package batch

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Maker makes batches from the cluster and its holds.
type Maker struct {
	*cluster.View
	Holds *hold.List
}

// Batch is what a gang asks for at one time: the rest of its minimum, or one more pod or group.
type Batch struct {
	Gang *cluster.Gang
	Part
	// Variant is zero until Variants has chosen one.
	Variant
	// Charge is the least that the queue pays. A gang starts only with the whole of its minResources.
	// It has a zero for a resource that the batch asks for, but may get for nothing.
	Charge resource.Amounts
	// Surplus means that neither the gang's minimum nor its minResources covers the batch.
	Surplus bool

	// NeverPreempts is true if it is of any member.
	NeverPreempts bool
	// WithDevices means that DRA has a part in some member.
	WithDevices bool
	// Shares means that other pods' starts and ends change its Charge, through the devices that they share with it.
	Shares bool
	// StartsOver means that the gang starts over, though some of it still runs.
	StartsOver bool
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

// Exact returns the smallest members of a loose batch, and any other batch as it is. Room is only cleared or
// reserved for members that are known.
func (m Maker) Exact(b *Batch) *Batch {
	if !b.Loose() {
		return b
	}
	return m.As(m.NewBatch(b.Gang, slices.Clone(b.Members[:b.Need]), b.Need), b.Variant)
}

// Anew returns the gang's whole minimum: the batch for the rest of it, and pods like the survivors.
func (m Maker) Anew(rest *Batch, survivors []*cluster.Pod) *Batch {
	members := slices.Clone(rest.Members)
	for _, p := range survivors {
		members = append(members, p.Like())
	}
	b := m.NewBatch(rest.Gang, members, len(members))
	b.StartsOver = true
	b.Charge = m.price(b)
	return b
}

// NewBatch sorts the members.
func (m Maker) NewBatch(g *cluster.Gang, members []*cluster.Pod, need int) *Batch {
	if g.Spec().Structured() && need == len(members) {
		return m.batchOf(g, lineup.Regroup(g, members))
	}
	return m.newBatch(g, m.newPart(members, need), nil)
}

func (m Maker) batchOf(g *cluster.Gang, groups []lineup.Group) *Batch {
	// Once a member has succeeded the others count one by one, but those of a group still need one domain that takes them all.
	if singly, whole := split(groups, func(group lineup.Group) bool { return g.Spec().Role(group.Role).Succeeded }); len(singly) > 0 {
		groups = slices.Concat(whole, lineup.Regroup(g, membersOf(singly)))
	}
	members := membersOf(groups)
	return m.newBatch(g, m.newPart(members, len(members)), groups)
}

func (m Maker) newBatch(g *cluster.Gang, all Part, groups []lineup.Group) *Batch {
	b := &Batch{Gang: g, Part: m.branch(g.Spec(), all, groups)}
	b.NeverPreempts = slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return p.NeverPreempts })
	b.WithDevices = slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return p.Devices != nil })
	b.Shares = b.WithDevices && slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return len(p.Devices.Shared()) > 0 })
	b.Charge = m.price(b)
	b.Surplus = g.Need() == 0 && !m.Holds.WithinMinResources(g, b.Request)
	return b
}

// ForSlot is for seeking another node for a slot.
func (m Maker) ForSlot(slot *hold.Slot) *Batch {
	b := m.NewBatch(slot.Hold().Gang(), []*cluster.Pod{slot.Like}, 1)
	b.moves = true
	b.Charge = m.price(b)
	return b
}

// ForMinResources returns a batch for each site at which a running gang could keep that much more.
func (m Maker) ForMinResources(g *cluster.Gang, wanted resource.Amounts) (batches []*Batch) {
	anywhere := m.NewBatch(g, g.LivePods(), 1)
	anywhere.raises = true
	for _, site := range m.sites(anywhere, nil) {
		b := *anywhere
		if b.Site, b.Charge = site, wanted; b.BindsBulk() {
			b.Charge = site.Charge(wanted)
		}
		batches = append(batches, &b)
	}
	return batches
}

// BringsMinResources means that the batch starts only with room for the rest of those.
func (b *Batch) BringsMinResources() bool {
	return len(b.Gang.Spec().MinResources) > 0 && !b.moves && (b.Gang.Live() == 0 || b.StartsOver || b.raises)
}
