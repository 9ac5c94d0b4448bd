package hold

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Fork returns a Book with a copy of each hold. Its changes are its own, and nobody hears of them.
func (l *List) Fork() *Book {
	fork := NewBook(l.cluster, func(*Hold, *Room) {})
	for _, original := range l.all {
		h := new(*original)
		h.slots, h.awaited = make([]*Slot, 0, len(original.slots)), sets.New[*cluster.Pod]()
		fork.all, fork.of[h.gang], fork.serial = append(fork.all, h), append(fork.of[h.gang], h), max(fork.serial, h.serial)
		for _, slot := range original.slots {
			copied := &Slot{Room: slot.Room, Lost: slot.Lost, hold: h, replaces: slot.replaces}
			// Keep renumbers the pod that a repair's slot is for.
			if h.kind == Repair {
				copied.Like = slot.Like.Like()
			}
			h.slots = append(h.slots, copied)
			fork.house(copied)
		}
		for p := range original.awaited {
			fork.Await(h, p)
		}
	}
	return fork
}
