// Package lineup forms a gang's members into the groups in which they start and go. It changes nothing.
package lineup

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// Group is pods of one role that start together. In a role with no groups, that is one pod.
type Group struct {
	cluster.Cell
	// Members has the pending pods first, and then phantoms of those that the owner creates later.
	Members []*cluster.Pod
	// Joins means that the rest of the group is live.
	Joins bool
	// place is that of its first member among the pods that were arranged.
	place int
}

// Exists is false if all the members are phantoms.
func (g Group) Exists() bool { return !g.Members[0].Phantom }

// roster forms the groups of one role.
type roster struct {
	live *cluster.Tally
	name string
	role *cluster.Role
	// waiting has the places in pending of the pods that are in no group yet, and cells has its keys in the order of placement.
	pending []*cluster.Pod
	waiting map[cluster.Cell][]int
	cells   []cluster.Cell
	// like stands for the pods that the owner has yet to create, and toCome counts those.
	like   *cluster.Pod
	toCome int
}

// rosters has one for each role that is listed or pending.
func rosters(g *cluster.Gang, live *cluster.Tally, pending []*cluster.Pod) (rosters []*roster) {
	byName := map[string]*roster{}
	of := func(name string) *roster {
		if byName[name] == nil {
			byName[name] = &roster{live: live, name: name, role: g.Spec().Role(name), pending: pending, waiting: map[cluster.Cell][]int{}}
			rosters = append(rosters, byName[name])
		}
		return byName[name]
	}
	for _, role := range g.Spec().Roles {
		if r := of(role.Name); role.Later {
			r.toCome = max(role.Desired, role.Minimum) - live.All(role.Name)
		}
	}
	for i := 0; i < len(pending); {
		r, cell := of(pending[i].Role), pending[i].Cell()
		places := r.waiting[cell]
		if places == nil {
			r.cells, places = append(r.cells, cell), make([]int, 0, min(len(pending), r.role.Together()))
		}
		// Neighbours mostly share a cell, and this runs at every event of a gang.
		for ; i < len(pending) && pending[i].Cell() == cell; i++ {
			places, r.like, r.toCome = append(places, i), pending[i], r.toCome-1
		}
		r.waiting[cell] = places
	}
	for _, r := range rosters {
		r.like = cmp.Or(g.Expected(r.role), r.like)
	}
	return rosters
}

// groups returns those that can be whole now: the broken ones first, and last as many with no pod yet as make up wanted.
func (r *roster) groups(wanted int) (groups []Group) {
	size := r.role.Together()
	for _, cell := range r.live.Broken(r.name) {
		if group, whole := r.form(cell, size-r.live.LeftOver(cell)); whole {
			group.Joins = true
			groups = append(groups, group)
		}
	}
	for _, cell := range r.cells {
		for len(r.waiting[cell]) > 0 {
			n := size
			// Nothing tells how many of a range are left to run after a success, so those that wait stand for it.
			if r.role.Succeeded && cell.Range > 0 {
				n = len(r.waiting[cell])
			}
			group, whole := r.form(cell, n)
			if !whole {
				break
			}
			groups = append(groups, group)
		}
	}
	for _, group := range groups {
		wanted -= r.counts(group)
	}
	for cell := (cluster.Cell{Role: r.name}); wanted > 0; wanted -= size {
		if size > 1 && r.like != nil && r.like.Indexed {
			cell = r.nextFreeRange(cell)
		}
		group, whole := r.form(cell, size)
		if !whole {
			break
		}
		groups = append(groups, group)
	}
	return groups
}

// counts is what a group adds to the minimum.
func (r *roster) counts(group Group) int { return max(r.role.Together(), len(group.Members)) }

func (r *roster) nextFreeRange(cell cluster.Cell) cluster.Cell {
	for cell.Range++; r.live.In(cell) > 0 || slices.Contains(r.cells, cell); {
		cell.Range++
	}
	return cell
}

// form takes n members for a cell, or none.
func (r *roster) form(cell cluster.Cell, n int) (_ Group, whole bool) {
	from := cluster.Cell{Role: cell.Role, Range: cell.Range}
	existing := min(n, len(r.waiting[from]))
	if phantoms := n - existing; phantoms > 0 && (r.like == nil || phantoms > r.toCome || !r.wanted(cell)) {
		return Group{}, false
	}
	group := Group{Cell: cell, Members: make([]*cluster.Pod, 0, n)}
	for i, place := range r.waiting[from][:existing] {
		if group.Members = append(group.Members, r.pending[place]); i == 0 {
			group.place = place
		}
	}
	r.waiting[from] = r.waiting[from][existing:]
	for range n - existing {
		like := r.like.Like()
		if like.Indexed = cell.Range > 0; like.Indexed {
			like.Index = (cell.Range - 1) * r.role.GroupSize
		}
		group.Members, r.toCome = append(group.Members, like), r.toCome-1
	}
	return group, true
}

// wanted is false for a range of indexes of which the owner wants only a part.
func (r *roster) wanted(cell cluster.Cell) bool {
	return r.role.Together() == 1 || r.role.Desired < 0 || cell.Range*r.role.GroupSize <= max(r.role.Desired, r.role.Minimum)
}

// Complete reports whether the gang has the members for the rest of its minimum, or else one more pod or group.
func Complete(g *cluster.Gang) bool {
	if g.Spec().Desired >= 0 && g.Spec().Desired < g.Minimum() && g.Live() == 0 {
		return false
	}
	if g.Spec().Structured() {
		return arrangeable(g)
	}
	missing := max(1, g.Need())
	for _, p := range g.Pending() {
		if g.MayBind(p) {
			if missing--; missing == 0 || g.Spec().CreatesPodsGradually {
				return true
			}
		}
	}
	return false
}

// arrangeable is Complete for a gang that is Structured. It is asked at every event, so it looks at few pods if it can.
func arrangeable(g *cluster.Gang) bool {
	need := g.Need()
	suffice := func(pending []*cluster.Pod) bool {
		minimum, surplus := Arrange(g, slices.DeleteFunc(slices.Clone(pending), func(p *cluster.Pod) bool { return !g.MayBind(p) }))
		return len(minimum) > 0 || need == 0 && len(surplus) > 0
	}
	// Phantoms would stand in for the pods that are left out.
	if slices.ContainsFunc(g.Spec().Roles, func(r cluster.Role) bool { return r.Later }) {
		return suffice(g.Pending())
	}
	for n := max(1, need); n < len(g.Pending()); n *= 4 {
		if suffice(g.Pending()[:n]) {
			return true
		}
	}
	return len(g.Pending()) >= need && suffice(g.Pending())
}

// Arrange forms groups from pending pods, and prefers those that come first. It returns the groups that complete the
// minimum, or none if there are too few, and the others that could be whole.
func Arrange(g *cluster.Gang, pending []*cluster.Pod) (minimum, surplus []Group) {
	live := g.LiveTally()
	total, complete := live.Total(), true
	for _, r := range rosters(g, live, pending) {
		lacking := g.MinimumOf(r.role) - live.Counted(r.name)
		for _, group := range r.groups(lacking) {
			if size := r.counts(group); lacking > 0 {
				minimum, lacking, total = append(minimum, group), lacking-size, total+size
			} else if group.Exists() {
				surplus = append(surplus, group)
			}
		}
		complete = complete && lacking <= 0
	}
	slices.SortStableFunc(surplus, func(a, b Group) int {
		return cmp.Or(ordering.TrueFirst(a.Joins, b.Joins), cmp.Compare(a.place, b.place))
	})
	// An owner may create the rest of the minimum only once its surplus runs too, as the MPI operator does.
	for len(surplus) > 0 && (total < g.Minimum() || len(minimum) > 0 && !slices.ContainsFunc(minimum, Group.Exists)) {
		minimum, surplus, total = append(minimum, surplus[0]), surplus[1:], total+max(g.Spec().Role(surplus[0].Role).Together(), len(surplus[0].Members))
	}
	if !complete || total < g.Minimum() || !slices.ContainsFunc(minimum, Group.Exists) {
		return nil, surplus
	}
	return minimum, surplus
}

// Regroup forms groups from any pods, as if none of the gang were live. The last of a cell may be short.
func Regroup(g *cluster.Gang, pods []*cluster.Pod) (groups []Group) {
	open := map[cluster.Cell]int{}
	for _, p := range pods {
		cell := g.CellOf(p, nil)
		if i, known := open[cell]; !known || len(groups[i].Members) >= g.Spec().Role(p.Role).GroupSize {
			open[cell], groups = len(groups), append(groups, Group{Cell: cell})
		}
		groups[open[cell]].Members = append(groups[open[cell]].Members, p)
	}
	return groups
}
