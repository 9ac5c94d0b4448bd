package hold

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// List is all holds. Every slice that it returns is in the order of the list, and is good until the Book changes it.
type List struct {
	cluster *cluster.View

	all       []*Hold
	of        map[*cluster.Gang][]*Hold
	on        map[*cluster.Node][]*Slot
	awaitedBy map[*cluster.Pod][]*Hold
	sums      sums
	room      keptRoom
}

// sums saves going down the list for each gang in line. It is dropped at every change.
type sums struct {
	reserved map[quota.Share]*[kinds]resource.Amounts
	kept     map[quota.Share]resource.Amounts
	lent     map[*Hold][]*cluster.Pod
	sharings int
	// spans is as of at.
	spans map[*Hold]Span
	at    time.Time
}

func (l *List) currentSums() *sums {
	// What an awaited pod pays for a shared device changes with the device's other users, of which the Book hears nothing.
	if sharings := l.cluster.Sharings(); l.sums.kept == nil || l.sums.sharings != sharings {
		l.sums = sums{sharings: sharings, kept: map[quota.Share]resource.Amounts{}}
	}
	if now := l.cluster.Now(); !l.sums.at.Equal(now) {
		l.sums.at, l.sums.spans = now, nil
	}
	return &l.sums
}

// All has the firm holds first.
func (l *List) All() []*Hold { return l.all }

// Reservations is the tail of All.
func (l *List) Reservations() []*Hold {
	first := len(l.all)
	for first > 0 && l.all[first-1].kind == Reservation {
		first--
	}
	return l.all[first:]
}

// Of returns a gang's holds. It has several only of the kind Preemption: one for each surplus pod.
func (l *List) Of(g *cluster.Gang) []*Hold { return l.of[g] }

// Find returns the gang's first hold of a kind, or nil.
func (l *List) Find(g *cluster.Gang, kind Kind) *Hold {
	for _, h := range l.of[g] {
		if h.kind == kind {
			return h
		}
	}
	return nil
}

// PodSlots returns a gang's slots that are not bulk.
func (l *List) PodSlots(g *cluster.Gang) (slots []*Slot) {
	for _, h := range l.of[g] {
		for _, slot := range h.slots {
			if !slot.Bulk {
				slots = append(slots, slot)
			}
		}
	}
	return slots
}

// UnderRepair means that room is kept for a member which is missing from a gang that has started.
func (l *List) UnderRepair(g *cluster.Gang) bool {
	return slices.ContainsFunc(l.of[g], func(h *Hold) bool { return slices.ContainsFunc(h.slots, (*Slot).Repairs) })
}

// WithinMinResources reports whether the gang keeps what a charge needs of the resources that its minResources name.
func (l *List) WithinMinResources(g *cluster.Gang, charge resource.Amounts) bool {
	var kept resource.Amounts
	for _, h := range l.of[g] {
		if h.kind == MinResources || h.forMinResources {
			kept = kept.Plus(h.charge)
		}
	}
	if len(kept) == 0 {
		return false
	}
	named := charge.Only(g.Spec().MinResources.Names)
	return len(named) > 0 && kept.Covers(named)
}

// On returns the slots on a node.
func (l *List) On(n *cluster.Node) []*Slot { return l.on[n] }

// Awaiting returns the holds that count on a pod's exit, in no order.
func (l *List) Awaiting(p *cluster.Pod) []*Hold { return l.awaitedBy[p] }

// Span is when a hold's awaited pods are expected to end.
func (l *List) Span(h *Hold) Span {
	sums := l.currentSums()
	span, known := sums.spans[h]
	if !known {
		if span = h.span(); sums.spans == nil {
			sums.spans = map[*Hold]Span{}
		}
		sums.spans[h] = span
	}
	return span
}

// Lent returns the awaited pods that backfill, the oldest first.
func (l *List) Lent(h *Hold) []*cluster.Pod {
	sums := l.currentSums()
	pods, known := sums.lent[h]
	if !known {
		pods = slices.DeleteFunc(slices.Collect(h.AwaitedInNoOrder()), func(p *cluster.Pod) bool { return p.BackfillUntil.IsZero() })
		if slices.SortFunc(pods, cluster.OlderFirst); sums.lent == nil {
			sums.lent = map[*Hold][]*cluster.Pod{}
		}
		sums.lent[h] = pods
	}
	return pods
}

// Measure is a way to count a queue's usage. Each includes those before it.
type Measure uint8

// The measures. None counts the pods that are leaving.
const (
	// Running is what only an eviction would end: live pods and their gangs' minResources.
	Running Measure = iota
	// Committed adds the other firm holds.
	Committed
	// Expected adds the reservations.
	Expected
)

// Measure is the first that counts holds of this kind.
func (k Kind) Measure() Measure {
	return [kinds]Measure{Repair: Committed, MinResources: Running, Preemption: Committed, Reservation: Expected}[k]
}

// Usage is what a share has of a resource. That of a user is for the own gangs of a FairShare queue.
func (l *List) Usage(sh quota.Share, name corev1.ResourceName, m Measure) int64 {
	usage := sh.Usage().Used.Get(name) - sh.Usage().Leaving.Get(name)
	if byKind := l.reserved(sh); byKind != nil {
		for kind := range kinds {
			if kind.Measure() <= m {
				usage += byKind[kind].Get(name)
			}
		}
	}
	return usage
}

// Reserved is the whole charge of a share's holds, though the pods that they await still have some of it.
func (l *List) Reserved(sh quota.Share) (sum resource.Amounts) {
	if byKind := l.reserved(sh); byKind != nil {
		for _, charge := range byKind {
			sum = sum.Plus(charge)
		}
	}
	return sum
}

func (l *List) reserved(sh quota.Share) *[kinds]resource.Amounts {
	if len(l.all) == 0 {
		return nil
	}
	sums := l.currentSums()
	if sums.reserved == nil {
		sums.reserved = map[quota.Share]*[kinds]resource.Amounts{}
		for _, h := range l.all {
			shares := h.gang.Queue().Shares()
			if q := h.gang.Queue(); q.FairShare {
				shares = append(slices.Clip(shares), q.Own().Of(h.gang.User()))
			}
			for _, sh := range shares {
				if sums.reserved[sh] == nil {
					sums.reserved[sh] = new([kinds]resource.Amounts)
				}
				sums.reserved[sh][h.kind] = sums.reserved[sh][h.kind].Plus(h.charge)
			}
		}
	}
	return sums.reserved[sh]
}

// Unkept is the part of a gang's minResources that neither its live members nor its holds have.
func (l *List) Unkept(g *cluster.Gang) resource.Amounts {
	if len(g.Spec().MinResources) == 0 {
		return nil
	}
	return g.Spec().MinResources.Beyond(l.Has(g))
}

// Has is the charge of a gang's live members and of its holds.
func (l *List) Has(g *cluster.Gang) resource.Amounts {
	has := g.Charged()
	for _, h := range l.of[g] {
		has = has.Plus(h.charge)
	}
	return has
}
