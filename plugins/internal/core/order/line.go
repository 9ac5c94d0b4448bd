package order

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Line is a queue's gangs that have something to place. Under FairShare it has a lane for each user, and else one for all.
// Its zero value is empty.
type Line struct {
	// lanes is by user, and none is empty.
	lanes []*Lane
	of    map[*cluster.Gang]*Lane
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

func (l *Line) find(user string) (int, bool) {
	return slices.BinarySearchFunc(l.lanes, user, func(lane *Lane, user string) int { return cmp.Compare(lane.user, user) })
}

// Put adds or moves a gang. The pass goes back to it, if it was further.
func (l *Line) Put(p Place) {
	var user string
	if p.Gang.Queue().FairShare {
		user = p.Gang.User()
	}
	if lane := l.of[p.Gang]; lane != nil && lane.user != user {
		l.Remove(p.Gang)
	}
	i, found := l.find(user)
	if !found {
		l.lanes = slices.Insert(l.lanes, i, &Lane{user: user})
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
		i, _ := l.find(lane.user)
		l.lanes = slices.Delete(l.lanes, i, i+1)
	}
}

// Rewind starts another pass.
func (l *Line) Rewind() {
	for _, lane := range l.lanes {
		lane.backTo(0)
	}
}
