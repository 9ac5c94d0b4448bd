package hold

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Book changes the List, and decides nothing. No hold in it is empty.
type Book struct {
	List
	serial uint64
	// watch hears of each hold that has changed, and of the room that it has given up, if any.
	watch func(h *Hold, freed *Room)
}

// NewBook returns an empty one.
func NewBook(view *cluster.View, watch func(h *Hold, freed *Room)) *Book {
	return &Book{watch: watch, List: List{
		cluster: view, of: map[*cluster.Gang][]*Hold{}, on: map[*cluster.Node][]*Slot{}, awaitedBy: map[*cluster.Pod][]*Hold{},
	}}
}

// Touch is for a change outside the Book to what it adds up: a node, a gang's user or the tree of queues.
func (b *Book) Touch() {
	b.sums = sums{}
	b.room.touchAll()
}

// TouchAwaited is for a change to a pod that a hold awaits.
func (b *Book) TouchAwaited(p *cluster.Pod) {
	b.sums = sums{}
	b.room.touch(p.Node())
}

func (b *Book) changed(h *Hold, freed *Room) {
	if b.sums = (sums{}); freed != nil {
		b.room.touch(freed.Node)
	}
	b.watch(h, freed)
}

// Draft is a hold that is not made yet.
type Draft struct {
	Kind     Kind
	Rooms    []Room
	Awaited  []*cluster.Pod
	Standing cluster.Standing
	Evicts   time.Time
	// ForMinResources is set of a reservation for a pod that its gang's minResources cover.
	ForMinResources bool
	// Progressed is set if the hold carries on from an earlier one.
	Progressed time.Time
	// Provided has the gang's slots that are for other pods than these rooms are.
	Provided sets.Set[*Slot]
}

// Keep makes a hold, and a repair only for a gang that has none. Its rooms are for the same pods as the slots of the gang's repair, so it
// takes those over. A reservation must have some room that the repair has not.
func (b *Book) Keep(g *cluster.Gang, d Draft) *Hold {
	var slots []*Slot
	taken := sets.New[*Slot]()
	for i, repair := range b.matchRepair(g, d) {
		// A firm slot is better than the same room in a reservation.
		if room := d.Rooms[i]; d.Kind.Firm() || !repair.Is(room) {
			slots = append(slots, &Slot{Room: room, replaces: repair})
			taken.Insert(repair)
		} else {
			// It may now be for a member of another group than the one that was lost.
			repair.Like.Index = room.Like.Index
		}
	}
	h := b.newHold(g, d.Kind, d.Kind == Reservation && slices.ContainsFunc(slots, (*Slot).takesOver))
	h.standing, h.evicts, h.progressed, h.forMinResources = d.Standing, d.Evicts, cmp.Or(d.Progressed, h.progressed), d.ForMinResources
	for _, slot := range slots {
		b.add(h, slot)
	}
	b.Drop(g, taken.Has)
	for _, p := range d.Awaited {
		b.Await(h, p)
	}
	return h
}

// InRepair reports whether the gang's repair has all the rooms of the draft already.
func (l *List) InRepair(g *cluster.Gang, d Draft) bool {
	return slices.EqualFunc(l.matchRepair(g, d), d.Rooms, (*Slot).Is)
}

// Keeps reports whether a reservation is for just these rooms, apart from those that its gang's repair has.
func (l *List) Keeps(h *Hold, rooms []Room) bool {
	open := slices.Concat(h.slots, l.Find(h.gang, Repair).Slots())
	for _, room := range rooms {
		i := slices.IndexFunc(open, func(s *Slot) bool { return s.Is(room) && s.Same(room) })
		if i < 0 {
			return false
		}
		open = slices.Delete(open, i, i+1)
	}
	return !slices.ContainsFunc(open, func(s *Slot) bool { return s.hold == h })
}

// Is reports whether the slot, which may be nil, is for a like pod and as much, on the same node.
func (s *Slot) Is(room Room) bool {
	return s != nil && s.Node == room.Node && s.Like.Likeness() == room.Like.Likeness() && slices.Equal(s.Request, room.Request)
}

func (s *Slot) takesOver() bool { return s.replaces != nil }

// matchRepair returns, for each room of the draft, the slot of the gang's repair that it stands for, or nil.
func (l *List) matchRepair(g *cluster.Gang, d Draft) []*Slot {
	return Match(d.Rooms, slices.DeleteFunc(slices.Clone(l.Find(g, Repair).Slots()), d.Provided.Has))
}

// Match pairs each room that is for one pod with one of the slots of its role, or with nil once none is left. It prefers a slot
// that is just the same, then one on the same node, and then one of the same shape or with no node.
func Match(rooms []Room, slots []*Slot) []*Slot {
	type key struct {
		node  *cluster.Node
		role  string
		shape uint64
	}
	matched, taken := make([]*Slot, len(rooms)), sets.New[*Slot]()
	pair := func(ofRoom, ofSlot func(*Room) key) {
		open := map[key][]*Slot{}
		for _, slot := range slots {
			if k := ofSlot(&slot.Room); !taken.Has(slot) {
				open[k] = append(open[k], slot)
			}
		}
		for i := range rooms {
			if k := ofRoom(&rooms[i]); matched[i] == nil && !rooms[i].Bulk && len(open[k]) > 0 {
				matched[i], open[k] = open[k][0], open[k][1:]
				taken.Insert(matched[i])
			}
		}
	}
	exact := func(r *Room) key { return key{r.Node, r.Like.Role, r.Like.Shape} }
	byNode := func(r *Room) key { return key{node: r.Node, role: r.Like.Role} }
	byShape := func(r *Room) key { return key{role: r.Like.Role, shape: r.Like.Shape} }
	anywhere := func(r *Room) key { return key{role: r.Like.Role} }
	if len(slots) > 0 {
		pair(exact, exact)
		pair(byNode, byNode)
		pair(byShape, exact)
		pair(byShape, byShape)
		pair(anywhere, byNode)
		pair(anywhere, anywhere)
	}
	return matched
}

// Add puts room into the gang's one hold of the kind Repair or MinResources. lost may be empty.
func (b *Book) Add(g *cluster.Gang, kind Kind, room Room, lost types.UID) *Hold {
	h := b.Find(g, kind)
	if h == nil {
		h = b.newHold(g, kind, false)
	}
	b.add(h, &Slot{Room: room, Lost: lost})
	return h
}

func (b *Book) newHold(g *cluster.Gang, kind Kind, forRepair bool) *Hold {
	b.serial++
	h := &Hold{
		kind: kind, gang: g, serial: b.serial, forRepair: forRepair,
		awaited: sets.New[*cluster.Pod](), made: b.cluster.Now(), progressed: b.cluster.Now(),
	}
	b.all, b.of[g] = inserted(b.all, h), inserted(b.of[g], h)
	return h
}

func inserted(holds []*Hold, h *Hold) []*Hold {
	i, _ := slices.BinarySearchFunc(holds, h, aheadFirst)
	return slices.Insert(holds, i, h)
}

func (b *Book) add(h *Hold, slot *Slot) {
	slot.hold = h
	h.slots, h.charge = append(h.slots, slot), h.charge.Plus(slot.Charge())
	b.house(slot)
	b.changed(h, nil)
}

func (b *Book) house(slot *Slot) {
	slot.hold.likes = nil
	if n := slot.Node; n != nil {
		b.room.touch(n)
		i, _ := slices.BinarySearchFunc(b.on[n], slot.hold, func(s *Slot, h *Hold) int { return aheadFirst(s.hold, h) })
		b.on[n] = slices.Insert(b.on[n], i, slot)
	}
}

// Move gives a slot other room for the same pod.
func (b *Book) Move(slot *Slot, to Room) {
	left := slot.Room
	removeFrom(b.on, slot.Node, slot)
	slot.Room, slot.hold.charge = to, slot.hold.charge.Minus(left.Charge()).Plus(to.Charge())
	b.house(slot)
	if left.Node == nil && to.Charge().Covers(left.Charge()) {
		b.changed(slot.hold, nil)
	} else {
		b.changed(slot.hold, &left)
	}
}

// Reprice is for a hold whose nodes have moved to other pools, or whose pools charge under other keys.
func (b *Book) Reprice(h *Hold) {
	h.charge = nil
	for _, slot := range h.slots {
		if slot.Node != nil {
			slot.Pool = slot.Node.Pool()
		}
		h.charge = h.charge.Plus(slot.Charge())
	}
	b.changed(h, nil)
}

// Drop ends the gang's slots that pass the test for good, and the holds that this leaves empty.
func (b *Book) Drop(g *cluster.Gang, test func(*Slot) bool) {
	for _, h := range slices.Clone(b.of[g]) {
		before := len(h.slots)
		if b.dropFrom(h, test); len(h.slots) == 0 && before > 0 {
			b.Release(h)
		}
	}
}

func (b *Book) dropFrom(h *Hold, test func(*Slot) bool) {
	h.slots = slices.DeleteFunc(h.slots, func(slot *Slot) bool {
		if !test(slot) {
			return false
		}
		h.charge, h.likes = h.charge.Minus(slot.Charge()), nil
		removeFrom(b.on, slot.Node, slot)
		b.changed(h, &slot.Room)
		return true
	})
}

// EndRepair drops the slots of the gang's repair that pass the test, also those that other holds have taken over.
func (b *Book) EndRepair(g *cluster.Gang, test func(*Slot) bool) {
	b.Drop(g, func(slot *Slot) bool {
		if slot.replaces != nil && test(slot.replaces) {
			slot.replaces = nil
			b.changed(slot.hold, nil)
		}
		return slot.hold.kind == Repair && test(slot)
	})
}

// Release ends a hold, if there is one. What it had taken over of a repair goes back to that, with no node.
func (b *Book) Release(h *Hold) {
	if h == nil || h.released {
		return
	}
	slots := slices.Clone(h.slots)
	b.dropFrom(h, func(*Slot) bool { return true })
	for p := range h.awaited {
		removeFrom(b.awaitedBy, p, h)
		b.TouchAwaited(p)
	}
	h.awaited, h.released = nil, true
	b.all = slices.DeleteFunc(b.all, func(other *Hold) bool { return other == h })
	removeFrom(b.of, h.gang, h)
	b.changed(h, nil)
	for _, slot := range slots {
		if back := slot.replaces; back != nil {
			b.Add(h.gang, Repair, back.WithoutNode(), back.Lost)
		}
	}
}

// ReleaseAll ends all that is kept for the gang.
func (b *Book) ReleaseAll(g *cluster.Gang) { b.Drop(g, func(*Slot) bool { return true }) }

// Await has the hold count on the exit of a pod that is on a node.
func (b *Book) Await(h *Hold, p *cluster.Pod) {
	if !h.released && !h.awaited.Has(p) {
		h.awaited.Insert(p)
		b.awaitedBy[p] = append(b.awaitedBy[p], h)
		b.TouchAwaited(p)
		b.changed(h, nil)
	}
}

// Vacated is for a pod that has left its node.
func (b *Book) Vacated(p *cluster.Pod) {
	for _, h := range b.awaitedBy[p] {
		h.awaited.Delete(p)
		b.TouchAwaited(p)
		// Pods that came after the reservation say nothing of those that keep it waiting.
		if p.BackfillUntil.IsZero() {
			h.progressed = b.cluster.Now()
		}
		b.changed(h, nil)
	}
	delete(b.awaitedBy, p)
}

func removeFrom[K, V comparable](index map[K][]V, key K, value V) {
	if index[key] = slices.DeleteFunc(index[key], func(other V) bool { return other == value }); len(index[key]) == 0 {
		delete(index, key)
	}
}
