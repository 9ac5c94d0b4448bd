package fit

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Batch is what a gang asks for at one time: the rest of its minimum, or one more pod.
type Batch struct {
	Gang *cluster.Gang
	// Members is in the order of placement. If it is longer than Need, any Need of them will do.
	Members []*cluster.Pod
	Need    int
	// Request is the least that Need members ask for together.
	Request resource.Amounts
	// Variant is zero until Variants has chosen one.
	Variant
	// Charge is the least that the queue pays. A gang starts only with the whole of its minResources.
	// It has a zero for a resource that the batch asks for, but may get for nothing.
	Charge resource.Amounts
	// Surplus means that neither the gang's minimum nor its minResources covers the batch.
	Surplus bool
	// Uniform means that all members have one shape.
	Uniform bool

	// gauge stands for the batch in arithmetic: the batch fits only if gauged pods like it do.
	gauge  *cluster.Pod
	gauged int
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

// Loose means that the batch does not say which of its members it takes.
func (b *Batch) Loose() bool { return len(b.Members) > b.Need }

// NeverPreempts is true if it is of any member.
func (b *Batch) NeverPreempts() bool {
	return slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return p.NeverPreempts })
}

// Shapes returns one member of each.
func (b *Batch) Shapes() []*cluster.Pod {
	if b.Uniform {
		return b.Members[:1]
	}
	seen := sets.New[uint64]()
	return slices.DeleteFunc(slices.Clone(b.Members), func(p *cluster.Pod) bool {
		known := seen.Has(p.Shape)
		seen.Insert(p.Shape)
		return known
	})
}

// Choices yields the batches of which the gang could start any one, the best first. A gang that needs one pod has a
// choice for each kind of pod. One that needs more asks for those that it has slots for, then for its oldest,
// and then for whichever fit.
func (v View) Choices(g *cluster.Gang) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		if g.Need() <= 1 {
			v.singles(g, yield)
			return
		}
		need, members := g.Need(), make([]*cluster.Pod, 0, len(g.Pending()))
		for _, p := range g.Pending() {
			if g.MayBind(p) {
				members = append(members, p)
			}
		}
		if missing := need - len(members); missing > 0 {
			if len(members) == 0 || !g.Spec().CreatesPodsGradually {
				return
			}
			members = append(members, slices.Repeat([]*cluster.Pod{members[len(members)-1].Like()}, missing)...)
		}
		v.several(g, members, yield)
	}
}

func (v View) several(g *cluster.Gang, members []*cluster.Pod, yield func(*Batch) bool) {
	need := g.Need()
	if len(members) == need {
		yield(v.NewBatch(g, members, need))
		return
	}
	pairs := v.Pairs(g)
	housed := slices.DeleteFunc(slices.Clone(members), func(p *cluster.Pod) bool { return pairs[p] == nil })
	if len(housed) >= need && !slices.Equal(housed[:need], members[:need]) && !yield(v.NewBatch(g, housed[:need], need)) {
		return
	}
	if !yield(v.NewBatch(g, slices.Clone(members[:need]), need)) {
		return
	}
	if loose := v.NewBatch(g, members, need); !loose.Uniform || loose.gauge.HasClaims {
		yield(loose)
	}
}

func (v View) singles(g *cluster.Gang, yield func(*Batch) bool) {
	var tried misfits
	for _, p := range g.Pending() {
		if g.MayBind(p) && !tried.has(p) {
			if !yield(v.NewBatch(g, []*cluster.Pod{p}, 1)) {
				return
			}
			tried.add(p)
		}
	}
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
	b := &Batch{Gang: g, Members: members, Need: need, gauge: members[0], gauged: need}
	b.withDevices = slices.ContainsFunc(members, func(p *cluster.Pod) bool { return p.Devices != nil })
	b.Uniform = !slices.ContainsFunc(members, func(p *cluster.Pod) bool {
		return p.Shape != members[0].Shape || !slices.Equal(p.Request, members[0].Request)
	})
	switch {
	case b.Uniform:
		b.Request = members[0].Request.Times(need)
	case b.Loose():
		// Where some may be left out, those are the largest.
		slices.SortStableFunc(members, func(x, y *cluster.Pod) int { return cmp.Compare(v.Size(x.Request), v.Size(y.Request)) })
		least := members[0].Request
		for _, p := range members {
			least = least.AtMost(p.Request)
		}
		b.Request, b.gauged = least.Times(need), 0
	default:
		// The largest are the hardest to place, so they go first.
		slices.SortStableFunc(members, func(x, y *cluster.Pod) int { return cmp.Compare(v.Size(y.Request), v.Size(x.Request)) })
		var shapes resource.Counter[uint64]
		for _, p := range members {
			shapes.Add(p.Shape, 1)
			b.Request = b.Request.Plus(p.Request)
		}
		b.gauge = slices.MaxFunc(members, func(x, y *cluster.Pod) int { return cmp.Compare(shapes[x.Shape], shapes[y.Shape]) })
		// Pods of one shape differ in their devices while some of their claims do not exist yet.
		b.gauged = 0
		for _, p := range members {
			if p.Shape == b.gauge.Shape && p.Request.Covers(b.gauge.Request) {
				b.gauged++
			}
		}
	}
	b.Charge = v.price(b)
	b.Surplus = g.Need() == 0 && !v.Holds.WithinMinResources(g, b.Request)
	return b
}

func (b *Batch) bringsMinResources() bool {
	return len(b.Gang.Spec().MinResources) > 0 && !b.moves && (b.Gang.Live() == 0 || b.anew || b.raises)
}

// misfits is the pods that have found no room, and the shapes that are not worth another try.
type misfits struct {
	withClaims int
	shapes     sets.Set[uint64]
}

// maxOwnTries is how many pods with volumes or devices are tried for themselves, before one speaks for its shape.
const maxOwnTries = 16

func (m *misfits) add(p *cluster.Pod) {
	if p.HasClaims && m.withClaims < maxOwnTries {
		m.withClaims++
		return
	}
	if m.shapes == nil {
		m.shapes = sets.New[uint64]()
	}
	m.shapes.Insert(p.Shape)
}

func (m *misfits) has(p *cluster.Pod) bool { return m.shapes.Has(p.Shape) }

// Pairs gives pending pods the slots that were made for their shape and have a node, in the order of placement.
func (v View) Pairs(g *cluster.Gang) map[*cluster.Pod]*hold.Slot {
	slots := v.Holds.PodSlots(g)
	if len(slots) == 0 {
		return nil
	}
	open, pairs := housedByShape(slots), map[*cluster.Pod]*hold.Slot{}
	for _, p := range g.Pending() {
		if g.MayBind(p) {
			if slot := open.take(p); slot != nil {
				pairs[p] = slot
			}
		}
	}
	return pairs
}

// slotsByShape has slots under the shape that each was made for.
type slotsByShape map[uint64][]*hold.Slot

func housedByShape(slots []*hold.Slot) slotsByShape {
	housed := slotsByShape{}
	for _, slot := range slots {
		if slot.Housed() && !slot.Bulk {
			housed[slot.Like.Shape] = append(housed[slot.Like.Shape], slot)
		}
	}
	return housed
}

func (s slotsByShape) take(p *cluster.Pod) *hold.Slot {
	slots := s[p.Shape]
	if len(slots) == 0 {
		return nil
	}
	s[p.Shape] = slots[1:]
	return slots[0]
}

// Housed reports whether each member has a firm slot that was made for its shape, on a node.
func (v View) Housed(b *Batch) bool {
	open := housedByShape(slices.DeleteFunc(v.Holds.PodSlots(b.Gang), func(slot *hold.Slot) bool { return !slot.Hold().Kind().Firm() }))
	return !slices.ContainsFunc(b.Members, func(p *cluster.Pod) bool { return open.take(p) == nil })
}

// ProvidedForOthers returns the slots that wait for pending pods of other shapes than the batch's.
func (v View) ProvidedForOthers(b *Batch) sets.Set[*hold.Slot] {
	if len(v.Holds.Of(b.Gang)) == 0 {
		return nil
	}
	shapes, provided := sets.New[uint64](), sets.New[*hold.Slot]()
	for _, p := range b.Shapes() {
		shapes.Insert(p.Shape)
	}
	slots := v.Holds.PodSlots(b.Gang)
	if !slices.ContainsFunc(slots, func(slot *hold.Slot) bool { return !shapes.Has(slot.Like.Shape) }) {
		return nil
	}
	for p, slot := range v.Pairs(b.Gang) {
		if !shapes.Has(p.Shape) && slot.Hold().Kind().Firm() {
			provided.Insert(slot)
		}
	}
	return provided
}
