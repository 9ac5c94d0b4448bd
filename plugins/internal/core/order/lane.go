package order

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Lane is gangs whose order among each other never changes, and how far a pass down them has come.
type Lane struct {
	user   string
	places []Place
	of     map[*cluster.Gang]Place
	// The gangs before cursor have nothing to try.
	cursor int
	// head is one past the index of the first of those that blocks the rest. It is zero if none does.
	head int
}

// Places is in the order in which the gangs are tried.
func (l *Lane) Places() []Place { return l.places }

func (l *Lane) index(p Place) int {
	i, _ := slices.BinarySearchFunc(l.places, p, Place.Compare)
	return i
}

// put adds or moves a gang. The pass goes back to it, if it was further.
func (l *Lane) put(p Place) {
	if old, in := l.of[p.Gang]; !in || old != p {
		l.remove(p.Gang)
		if l.of == nil {
			l.of = map[*cluster.Gang]Place{}
		}
		l.places, l.of[p.Gang] = slices.Insert(l.places, l.index(p), p), p
	}
	l.backTo(l.index(p))
}

func (l *Lane) remove(g *cluster.Gang) {
	p, in := l.of[g]
	if !in {
		return
	}
	i := l.index(p)
	if i == 0 {
		l.places[0], l.places = Place{}, l.places[1:]
	} else {
		l.places = slices.Delete(l.places, i, i+1)
	}
	delete(l.of, g)
	l.backTo(i)
}

func (l *Lane) backTo(i int) {
	if l.cursor = min(l.cursor, i); l.head > l.cursor {
		l.head = 0
	}
}

// Current returns false once the pass is over.
func (l *Lane) Current() (_ Place, more bool) {
	if l.cursor == len(l.places) {
		return Place{}, false
	}
	return l.places[l.cursor], true
}

// Pass goes on past the current gang, which may block those behind it.
func (l *Lane) Pass(blocks bool) {
	if l.cursor++; blocks && l.head == 0 {
		l.head = l.cursor
	}
}

// Blocked reports whether a gang that the pass has left behind blocks the rest.
func (l *Lane) Blocked() bool { return l.head > 0 }
