package order

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// classOf is the first accelerator that the gang asks for. It is empty if there is none.
func classOf(g *cluster.Gang) corev1.ResourceName {
	for _, a := range g.Asks() {
		if resource.IsAccelerator(a.Name) {
			return a.Name
		}
	}
	return ""
}

// LaneKey is the same for the gangs of one lane.
type LaneKey struct {
	queue *quota.Queue
	// class keeps work on CPUs from hiding the work behind it that is owed GPUs. StrictFIFO has none.
	class corev1.ResourceName
	// user is set under FairShare.
	user string
}

// LaneOf is where the gang belongs as it is now.
func LaneOf(g *cluster.Gang) LaneKey {
	key := LaneKey{queue: g.Queue()}
	if !key.queue.Strict {
		key.class = classOf(g)
	}
	if key.queue.FairShare {
		key.user = g.User()
	}
	return key
}

// Lane is gangs whose order among each other never changes, and how far a pass down them has come.
type Lane struct {
	key    LaneKey
	places []Place
	of     map[*cluster.Gang]Place
	// The gangs before cursor have nothing to try.
	cursor int
	// head is one past the index of the first of those that blocks the rest. It is zero if none does.
	head int
}

// Key is that of each of its gangs.
func (l *Lane) Key() LaneKey { return l.key }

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

// PassAll ends the pass.
func (l *Lane) PassAll() { l.cursor = len(l.places) }

// Blocked reports whether a gang that the pass has left behind blocks the rest.
func (l *Lane) Blocked() bool { return l.head > 0 }
