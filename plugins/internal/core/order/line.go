package order

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Line is a queue's gangs that have something to place, in lanes. Its zero value is empty.
type Line struct {
	// lanes is by class and then by user, and none is empty.
	lanes []*Lane
	of    map[*cluster.Gang]*Lane
	// fronts is only kept for its memory.
	fronts fronts
}

// Lanes is good until a gang is put or removed.
func (l *Line) Lanes() []*Lane { return l.lanes }

// Has reports whether the gang is in line.
func (l *Line) Has(g *cluster.Gang) bool { return l.of[g] != nil }

// Places is in the order in which the gangs would be tried if all users had the same share.
func (l *Line) Places() []Place {
	if len(l.lanes) == 1 {
		return l.lanes[0].places
	}
	var places []Place
	for _, lane := range l.lanes {
		places = append(places, lane.places...)
	}
	slices.SortFunc(places, Place.Compare)
	return places
}

// Behind is for a gang that is in line.
func (l *Line) Behind(g *cluster.Gang) []Place {
	places := l.Places()
	i, _ := slices.BinarySearchFunc(places, l.of[g].of[g], Place.Compare)
	return places[i+1:]
}

func (l *Line) find(key LaneKey) (int, bool) {
	return slices.BinarySearchFunc(l.lanes, key, func(lane *Lane, key LaneKey) int {
		return cmp.Or(cmp.Compare(lane.key.class, key.class), cmp.Compare(lane.key.user, key.user))
	})
}

// Put adds or moves a gang. The pass goes back to it, if it was further.
func (l *Line) Put(p Place) {
	key := LaneOf(p.Gang)
	if lane := l.of[p.Gang]; lane != nil && lane.key != key {
		l.Remove(p.Gang)
	}
	i, found := l.find(key)
	if !found {
		l.lanes = slices.Insert(l.lanes, i, &Lane{key: key})
	}
	if l.of == nil {
		l.of = map[*cluster.Gang]*Lane{}
	}
	l.of[p.Gang] = l.lanes[i]
	l.lanes[i].put(p)
}

// Remove does nothing for a gang that is not in line.
func (l *Line) Remove(g *cluster.Gang) {
	lane := l.of[g]
	if lane == nil {
		return
	}
	delete(l.of, g)
	if lane.remove(g); len(lane.places) == 0 {
		i, _ := l.find(lane.key)
		l.lanes = slices.Delete(l.lanes, i, i+1)
	}
}

// Rewind starts another pass.
func (l *Line) Rewind() {
	for _, lane := range l.lanes {
		lane.backTo(0)
	}
}

// Visitor is shown the current gang of a lane. It stops the pass there, or has the lane Pass the gang.
type Visitor func(*Lane, Place) (stop bool)

// Walk goes on with the pass, and returns where it has stopped in each class, but for what is less urgent than the rest.
func (l *Line) Walk(s Shares, visit Visitor) (stops []Place) {
	for lanes := l.lanes; len(lanes) > 0; {
		n := 1
		for n < len(lanes) && lanes[n].key.class == lanes[0].key.class {
			n++
		}
		if place, stopped := l.merge(lanes[:n], s, visit); stopped {
			stops = append(stops, place)
		}
		lanes = lanes[n:]
	}
	if len(stops) < 2 {
		return stops
	}
	first := slices.MinFunc(stops, Place.compareUrgency)
	return slices.DeleteFunc(stops, func(p Place) bool { return p.compareUrgency(first) > 0 })
}

// merge visits no gang before its turn. Each user's first would otherwise be due a trial for room that only one can get.
func (l *Line) merge(lanes []*Lane, s Shares, visit Visitor) (_ Place, stopped bool) {
	l.fronts = l.fronts[:0]
	for _, lane := range lanes {
		if place, more := lane.Current(); more && len(lanes) == 1 {
			l.fronts = append(l.fronts, front{turn{Place: place}, lane})
		} else if more {
			l.fronts = append(l.fronts, front{s.turn(place), lane})
		}
	}
	for i := len(l.fronts)/2 - 1; i >= 0; i-- {
		l.fronts.sink(i)
	}
	for ; len(l.fronts) > 0; l.fronts.sink(0) {
		first := &l.fronts[0]
		if visit(first.lane, first.Place) {
			return first.Place, true
		}
		if place, more := first.lane.Current(); more {
			first.Place = place
		} else {
			last := len(l.fronts) - 1
			*first, l.fronts = l.fronts[last], l.fronts[:last]
		}
	}
	return Place{}, false
}

// front is where the pass stands in a lane.
type front struct {
	turn
	lane *Lane
}

// fronts is a heap with the first on top.
type fronts []front

func (f fronts) sink(i int) {
	for child := 2*i + 1; child < len(f); i, child = child, 2*child+1 {
		if child+1 < len(f) && f[child+1].compare(f[child].turn) < 0 {
			child++
		}
		if f[i].compare(f[child].turn) < 0 {
			return
		}
		f[i], f[child] = f[child], f[i]
	}
}
