package core

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

type holdKind uint8

const (
	// repairing keeps room for pods that the gang's owner has yet to create, or that are waiting for it to be vacated.
	repairing holdKind = iota
	// preempting keeps what the victims free.
	preempting
	// starving collects room as pods end by themselves.
	starving
)

// hold is the room and quota that are kept for one gang. It takes up the larger of its slots and the pods that it
// awaits, on each node and in each queue, so that others can use all the rest.
type hold struct {
	kind    holdKind
	gang    *Gang
	slots   []*slot
	awaited map[*Pod]struct{}
	// request is the sum of the slots.
	request Amounts
	// unchecked means that something has happened that may have spoilt the slots.
	unchecked bool
	// tended is the epoch in which its homeless slots last looked for nodes.
	tended uint64
	// firstEnd and lastEnd span the expected ends of the awaited pods. They are zero if one is unknown.
	firstEnd, lastEnd time.Time
}

// slot is room for one pod.
type slot struct {
	hold *hold
	// like is a phantom of the pod that is expected.
	like *Pod
	// node is nil while only the quota is kept.
	node *Node
	// lost is the pod that left the slot, if one did.
	lost types.UID
}

func (h *hold) allSlots() []*slot {
	if h == nil {
		return nil
	}
	return h.slots
}

func (h *hold) repairsFinite() bool {
	return h != nil && h.kind == repairing && len(h.slots) > 0 && h.slots[0].like.temporary()
}

func (s *State) holdFor(g *Gang, kind holdKind) *hold {
	if g.hold == nil {
		g.hold = &hold{gang: g, awaited: map[*Pod]struct{}{}}
		s.holds = append(s.holds, g.hold)
	}
	g.hold.kind = kind
	s.holdChanged(g.hold)
	return g.hold
}

func (s *State) holdChanged(h *hold) {
	s.heldStale = true
	s.unsettle(h.gang)
}

func (s *State) recheck(h *hold) {
	h.unchecked = true
	s.retry(h.gang)
}

func (s *State) addSlot(h *hold, like *Pod, node *Node) *slot {
	if !like.Phantom {
		like = like.phantom()
	}
	added := &slot{hold: h, like: like}
	h.slots, h.request = append(h.slots, added), h.request.Plus(like.Request)
	s.moveSlot(added, node)
	return added
}

func (s *State) moveSlot(moved *slot, to *Node) {
	from := moved.node
	if from == to {
		return
	}
	if moved.node = to; to != nil {
		to.slots = append(to.slots, moved)
	}
	if from != nil {
		from.slots = without(from.slots, moved)
		s.forgetIfUnused(from)
	}
}

func (s *State) dropSlots(h *hold, test func(*slot) bool) {
	h.slots = slices.DeleteFunc(h.slots, func(dropped *slot) bool {
		if !test(dropped) {
			return false
		}
		h.request = h.request.minus(dropped.like.Request)
		s.moveSlot(dropped, nil)
		s.holdChanged(h)
		return true
	})
}

// release ends a hold, if there is one.
func (s *State) release(h *hold) {
	if h == nil {
		return
	}
	s.emptyHold(h)
	s.holdChanged(h)
	h.gang.hold, s.holds = nil, without(s.holds, h)
	s.widenHorizon()
}

func (s *State) emptyHold(h *hold) {
	s.dropSlots(h, func(*slot) bool { return true })
	for p := range h.awaited {
		s.stopAwaiting(p)
	}
}

func (s *State) await(h *hold, p *Pod) {
	if other := p.awaitedBy; other != nil && other != h {
		s.stopAwaiting(p)
		s.recheck(other)
	}
	p.awaitedBy, h.awaited[p] = h, struct{}{}
	s.holdChanged(h)
}

func (s *State) stopAwaiting(p *Pod) {
	if h := p.awaitedBy; h != nil {
		delete(h.awaited, p)
		p.awaitedBy = nil
		s.holdChanged(h)
	}
}

func (h *hold) awaitedPods() []*Pod { return slices.SortedFunc(maps.Keys(h.awaited), olderFirst) }

// housed counts the slots that have a node.
func (h *hold) housed() (n int) {
	for _, slot := range h.allSlots() {
		if slot.node != nil {
			n++
		}
	}
	return n
}

// nodes returns each node of the slots once.
func (h *hold) nodes() (nodes []*Node) {
	for _, first := range h.allSlots() {
		if n := first.node; n != nil && n.slots[slices.IndexFunc(n.slots, func(s *slot) bool { return s.hold == h })] == first {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// nominations pairs the pending pods with the slots of a preemption.
func (h *hold) nominations() map[*Pod]string {
	if h == nil || h.kind != preempting {
		return nil
	}
	hints, nominated := h.hints(), map[*Pod]string{}
	for _, p := range h.gang.pending {
		if n := hints.take(p); n != nil {
			nominated[p] = n.Name
		}
	}
	return nominated
}

// hints is the nodes of a hold's slots, by the shape that each was made for.
type hints map[uint64][]*Node

func (h *hold) hints() hints {
	if h == nil {
		return nil
	}
	nodes := hints{}
	for _, slot := range h.slots {
		if slot.node != nil {
			nodes[slot.like.Shape] = append(nodes[slot.like.Shape], slot.node)
		}
	}
	return nodes
}

func (h hints) take(p *Pod) *Node {
	nodes := h[p.Shape]
	if len(nodes) == 0 {
		return nil
	}
	h[p.Shape] = nodes[1:]
	return nodes[0]
}

// held is what the hold takes of a share's quota beyond the pods that it awaits, leaving out those that are gone.
func (h *hold) held(sh share, name corev1.ResourceName, gone counter[*Pod]) int64 {
	held := h.request.Get(name)
	for p := range h.awaited {
		if gone[p] == 0 && sh.has(p.queue) {
			held -= p.Request.Get(name)
		}
	}
	return max(0, held)
}

func (sh share) has(q *Queue) bool { return q == sh.queue || q != nil && !sh.own && q.under(sh.queue) }

// heldOn is the same for a node.
func (h *hold) heldOn(n *Node, gone counter[*Pod]) (held Amounts) {
	for _, slot := range n.slots {
		if slot.hold == h {
			held = held.Plus(slot.like.Request)
		}
	}
	for _, p := range n.pods {
		if p.awaitedBy == h && gone[p] == 0 {
			held = held.beyond(p.Request)
		}
	}
	return held
}

// unusedFloor is the part of the floor that neither members nor slots take.
func (g *Gang) unusedFloor() Amounts {
	switch {
	case len(g.spec.Floor) == 0:
		return nil
	case g.hold != nil:
		return g.spec.Floor.beyond(g.charged).beyond(g.hold.request)
	case g.live() > 0:
		return g.spec.Floor.beyond(g.charged)
	default:
		return nil
	}
}

// shares returns all shares that a queue's gangs are part of, upwards.
func (q *Queue) shares() []share {
	shares := append(make([]share, 0, len(q.chain)+1), share{q, true})
	for _, level := range q.chain {
		shares = append(shares, share{level, false})
	}
	return shares
}

// sumHolds brings the ledgers up to date with the holds and floors.
func (s *State) sumHolds() {
	if !s.heldStale {
		return
	}
	s.heldStale, s.floors = false, nil
	for _, q := range s.queues {
		q.unreported = q.unreported || len(q.total.reserved) > 0
		q.own, q.total = ledger{used: q.own.used, leaving: q.own.leaving}, ledger{used: q.total.used, leaving: q.total.leaving}
	}
	for _, h := range s.holds {
		h.spanEnds()
		for _, sh := range h.gang.queue.shares() {
			held := slices.Clone(h.request)
			for i := range held {
				held[i].Value = h.held(sh, held[i].Name, nil)
			}
			l := sh.ledger()
			l.reserved, l.held, sh.queue.unreported = l.reserved.Plus(h.request), l.held.Plus(held), true
			if h.kind == starving {
				l.starved = l.starved.Plus(h.request)
			}
		}
	}
	for g := range s.floored {
		if unused := g.unusedFloor(); len(unused) > 0 {
			s.floors = s.floors.Plus(unused)
			g.queue.post(func(l *ledger) {
				l.reserved, l.held, l.floors = l.reserved.Plus(unused), l.held.Plus(unused), l.floors.Plus(unused)
			})
		}
	}
}

func (h *hold) spanEnds() {
	h.firstEnd, h.lastEnd = time.Time{}, time.Time{}
	for p := range h.awaited {
		ends := p.vacates()
		if ends.IsZero() {
			h.firstEnd, h.lastEnd = time.Time{}, time.Time{}
			return
		}
		h.firstEnd, h.lastEnd = earliest(h.firstEnd, ends), latest(h.lastEnd, ends)
	}
}
