// Package hold is the room and quota that are kept for pods which are not placed yet, as one ranked list.
package hold

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Kind is why room is kept. It never changes.
type Kind uint8

// The kinds.
const (
	// Repair keeps room for members that are missing from a gang that has started.
	Repair Kind = iota
	// MinResources keeps the part of a running gang's minResources that its members do not take.
	MinResources
	// Preemption keeps what the victims free.
	Preemption
	// Reservation collects room for a starved gang, as pods end by themselves.
	Reservation

	kinds
)

func (k Kind) String() string {
	return [kinds]string{"repair", "minResources", "preemption", "reservation"}[k]
}

// Firm means that the room is the gang's own already. A reservation only has what the firm holds leave.
func (k Kind) Firm() bool { return k != Reservation }

// Room is a part of a node and of the quota.
type Room struct {
	// Like is a phantom of the pod that is expected.
	Like    *cluster.Pod
	Request resource.Amounts
	// Shared is the shared devices that the queue would not pay for without this pod.
	Shared resource.Amounts
	// Node is nil while only the quota is kept. Pool is then the last that the room was in, if any.
	Node *cluster.Node
	Pool *quota.Pool
	// Bulk is a piece of minResources: room for any number of pods, of which only the nodes are known to be Like's.
	Bulk bool
}

// RoomFor is the room of one pod like this one.
func RoomFor(p *cluster.Pod, n *cluster.Node) Room {
	room := Room{Like: p.Like(), Request: p.Request, Shared: p.PaysFor(), Node: n, Pool: p.Pool()}
	if n != nil {
		room.Pool = n.Pool()
	}
	return room
}

// WithoutNode keeps only the quota.
func (r *Room) WithoutNode() Room {
	room := *r
	room.Node = nil
	return room
}

// Same reports whether both take just the same, of the same node.
func (r *Room) Same(other Room) bool {
	sameDevices := slices.Equal(r.Shared, other.Shared) && r.Like.Devices.HoldsSame(other.Like.Devices)
	return r.Node == other.Node && r.Bulk == other.Bulk && slices.Equal(r.Request, other.Request) && sameDevices
}

// Charge is what the queue pays for the room.
func (r *Room) Charge() resource.Amounts {
	if len(r.Shared) > 0 {
		return r.Pool.Charge(r.Request.Plus(r.Shared))
	}
	return r.Pool.Charge(r.Request)
}

// Housed means that the room is on a node that exists.
func (r *Room) Housed() bool { return r.Node != nil && r.Node.Object() != nil }

// Slot is room in a hold. Only the Book changes it.
type Slot struct {
	Room
	// Lost is the pod that left the slot, if one did.
	Lost types.UID

	hold *Hold
	// replaces is the slot of a repair that this one has taken over. That comes back if this one's hold is released.
	replaces *Slot
}

// Hold is the one that the slot is part of.
func (s *Slot) Hold() *Hold { return s.hold }

// Replaces is the slot of a repair that this one has taken over, if any.
func (s *Slot) Replaces() *Slot { return s.replaces }

// Repairs means that the slot is for a member which is missing from a gang that has started.
func (s *Slot) Repairs() bool { return s.hold.kind == Repair || s.replaces != nil }

// Hold is slots of one gang, and the pods that have to go before those are free. Only the Book changes it.
type Hold struct {
	kind     Kind
	gang     *cluster.Gang
	standing cluster.Standing
	// serial counts the holds that were made before it.
	serial uint64
	// forRepair is set of a reservation that took over slots of a repair. It stays ahead of the others, as those were.
	forRepair bool
	// forMinResources is set of a reservation that stands in for some of the bulk. The gang keeps the rights that this gave.
	forMinResources bool

	slots []*Slot
	// likes is found when first needed.
	likes []*cluster.Pod
	// charge is the sum over the slots.
	charge resource.Amounts
	// awaited has only pods that are on a node. Several holds may await one pod, and then share what it frees.
	awaited sets.Set[*cluster.Pod]
	made    time.Time
	// progressed is when the hold was made, or when the last of the pods that it awaited has ended.
	progressed time.Time
	evicts     time.Time
	released   bool
}

// Kind never changes.
func (h *Hold) Kind() Kind { return h.kind }

// Gang is whom the room is for.
func (h *Hold) Gang() *cluster.Gang { return h.gang }

// Standing passes to the pods that start in the hold.
func (h *Hold) Standing() cluster.Standing { return h.standing }

// Slots returns none for a nil hold.
func (h *Hold) Slots() []*Slot {
	if h == nil {
		return nil
	}
	return h.slots
}

// Likes returns a pod for each kind of slot that is not bulk.
func (h *Hold) Likes() []*cluster.Pod {
	if h.likes == nil {
		type kind struct {
			shape   uint64
			devices bool
		}
		seen := sets.New[kind]()
		h.likes = []*cluster.Pod{}
		for _, slot := range h.slots {
			if k := (kind{slot.Like.Shape, slot.Like.Devices != nil}); !slot.Bulk && !seen.Has(k) {
				seen.Insert(k)
				h.likes = append(h.likes, slot.Like)
			}
		}
	}
	return h.likes
}

// Charge is the sum over the slots. It is nothing for a nil hold.
func (h *Hold) Charge() resource.Amounts {
	if h == nil {
		return nil
	}
	return h.charge
}

// Awaits reports whether the hold counts on the pod's exit.
func (h *Hold) Awaits(p *cluster.Pod) bool { return h.awaited.Has(p) }

// Awaiting counts the awaited pods.
func (h *Hold) Awaiting() int { return len(h.awaited) }

// Awaited returns the oldest first.
func (h *Hold) Awaited() []*cluster.Pod {
	return slices.SortedFunc(maps.Keys(h.awaited), cluster.OlderFirst)
}

// AwaitedInNoOrder saves sorting them.
func (h *Hold) AwaitedInNoOrder() iter.Seq[*cluster.Pod] { return maps.Keys(h.awaited) }

// Made is when the hold entered the list.
func (h *Hold) Made() time.Time { return h.made }

// Progressed is when the hold was made, or when an awaited pod last ended.
func (h *Hold) Progressed() time.Time { return h.progressed }

// Released means that the hold is in the list no more.
func (h *Hold) Released() bool { return h.released }

// Nodes returns each node of the slots once. It returns none for a nil hold.
func (h *Hold) Nodes() (nodes []*cluster.Node) {
	seen := sets.New[*cluster.Node]()
	for _, slot := range h.Slots() {
		if slot.Housed() && !seen.Has(slot.Node) {
			seen.Insert(slot.Node)
			nodes = append(nodes, slot.Node)
		}
	}
	return nodes
}

// Temporary means that the pods which the hold is for will end by themselves.
func (h *Hold) Temporary() bool { return len(h.slots) > 0 && h.slots[0].Like.Temporary() }

// LentUntil is when the room of a repair has to be back. It is zero unless the gang backfills, and for a nil hold.
func (h *Hold) LentUntil() (until time.Time) {
	for _, slot := range h.Slots() {
		until = moment.Latest(until, slot.Like.BackfillUntil)
	}
	return until
}

// Evicts is when the gang of a reservation gets the right to evict the pods that it awaits. It is zero for a
// reservation that waits for them to end, and for a nil hold.
func (h *Hold) Evicts() time.Time {
	if h == nil {
		return time.Time{}
	}
	return h.evicts
}

// Span is when a hold's room is expected to be free. It is zero if that is not known.
type Span struct {
	// Last is when the last awaited pod ends or has to make way. First is when the span turns out to be wrong,
	// unless a pod has ended by then.
	First, Last time.Time
}

func (h *Hold) span() (span Span) {
	for p := range h.awaited {
		ends, goes := p.Vacates(), moment.Earliest(h.evicts, p.OvertimeAt())
		if ends.IsZero() && goes.IsZero() {
			return Span{}
		}
		if span.Last = moment.Latest(span.Last, moment.Earliest(ends, goes)); goes.IsZero() {
			span.First = moment.Earliest(span.First, ends)
		}
	}
	span.First = moment.Earliest(span.First, span.Last)
	return span
}

// aheadFirst is the order of the list. It only settles who has the room if there is too little for all, as after a
// node has shrunk. Whether one gang may take another's hold is for preempt to say.
func aheadFirst(a, b *Hold) int {
	return cmp.Or(ordering.TrueFirst(a.kind.Firm(), b.kind.Firm()), ordering.TrueFirst(a.forRepair, b.forRepair), cmp.Compare(a.serial, b.serial))
}
