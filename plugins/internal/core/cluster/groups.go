package cluster

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Group is pods of one role that start together. In a role with no groups, that is one pod.
type Group struct {
	Cell
	// Members has the pending pods first, and then phantoms of those that the owner creates later.
	Members []*Pod
	// Joins means that the rest of the group is live.
	Joins bool
	// place is that of its first member among the pods that were arranged.
	place int
}

// Exists is false if all the members are phantoms.
func (g Group) Exists() bool { return !g.Members[0].Phantom }

// roster forms the groups of one role.
type roster struct {
	*Gang
	name string
	role *Role
	// waiting has the places in pending of the pods that are in no group yet, and cells has its keys in the order of placement.
	pending []*Pod
	waiting map[Cell][]int
	cells   []Cell
	// like stands for the pods that the owner has yet to create, and toCome counts those.
	like   *Pod
	toCome int
}

// rosters has one for each role that is listed or pending.
func (g *Gang) rosters(pending []*Pod) (rosters []*roster) {
	byName := map[string]*roster{}
	of := func(name string) *roster {
		if byName[name] == nil {
			byName[name] = &roster{Gang: g, name: name, role: g.spec.Role(name), pending: pending, waiting: map[Cell][]int{}}
			rosters = append(rosters, byName[name])
		}
		return byName[name]
	}
	for _, role := range g.spec.Roles {
		if r := of(role.Name); role.Later {
			r.toCome = max(role.Desired, role.Minimum) - g.live.all(role.Name)
		}
	}
	for i := 0; i < len(pending); {
		r, cell := of(pending[i].Role), pending[i].cell
		places := r.waiting[cell]
		if places == nil {
			r.cells, places = append(r.cells, cell), make([]int, 0, min(len(pending), r.role.Together()))
		}
		// Neighbours mostly share a cell, and this runs at every event of a gang.
		for ; i < len(pending) && pending[i].cell == cell; i++ {
			places, r.like, r.toCome = append(places, i), pending[i], r.toCome-1
		}
		r.waiting[cell] = places
	}
	for _, r := range rosters {
		r.like = cmp.Or(g.Expected(r.role), r.like)
	}
	return rosters
}

// Expected returns a phantom of the role's Template, or nil if it has none.
func (g *Gang) Expected(role *Role) *Pod {
	if role.Template == nil {
		return nil
	}
	like := (&Pod{PodSpec: *role.Template}).Like()
	like.GangKey, like.Role = g.key, role.Name
	return like
}

func (t *Tally) all(role string) int {
	n := t.counted[role]
	for _, cell := range t.broken(role) {
		n += t.LeftOver(cell)
	}
	return n
}

// groups returns those that can be whole now: the broken ones first, and last as many with no pod yet as make up wanted.
func (r *roster) groups(wanted int) (groups []Group) {
	size := r.role.Together()
	for _, cell := range r.live.broken(r.name) {
		if group, whole := r.form(cell, size-r.live.LeftOver(cell)); whole {
			group.Joins = true
			groups = append(groups, group)
		}
	}
	for _, cell := range r.cells {
		for len(r.waiting[cell]) > 0 {
			group, whole := r.form(cell, size)
			if !whole {
				break
			}
			groups = append(groups, group)
		}
	}
	for cell := (Cell{Role: r.name}); len(groups)*size < wanted; {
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

func (r *roster) nextFreeRange(cell Cell) Cell {
	for cell.Range++; r.live.cells[cell] > 0 || slices.Contains(r.cells, cell); {
		cell.Range++
	}
	return cell
}

// form takes n members for a cell, or none.
func (r *roster) form(cell Cell, n int) (_ Group, whole bool) {
	from := Cell{Role: cell.Role, Range: cell.Range}
	existing := min(n, len(r.waiting[from]))
	if phantoms := n - existing; phantoms > 0 && (r.like == nil || phantoms > r.toCome || !r.wanted(cell)) {
		return Group{}, false
	}
	group := Group{Cell: cell, Members: make([]*Pod, 0, n)}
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
func (r *roster) wanted(cell Cell) bool {
	return r.role.Together() == 1 || r.role.Desired < 0 || cell.Range*r.role.GroupSize <= max(r.role.Desired, r.role.Minimum)
}

// Bindable returns the pending pods that MayBind, in the order of placement.
func (g *Gang) Bindable() []*Pod {
	return g.bindableOf(g.pending)
}

func (g *Gang) bindableOf(pending []*Pod) []*Pod {
	return slices.DeleteFunc(slices.Clone(pending), func(p *Pod) bool { return !g.MayBind(p) })
}

// arrangeable is Complete for a gang that is Structured. It is asked at every event, so it looks at few pods if it can.
func (g *Gang) arrangeable() bool {
	need := g.Need()
	suffice := func(pending []*Pod) bool {
		minimum, surplus := g.Arrange(g.bindableOf(pending))
		return len(minimum) > 0 || need == 0 && len(surplus) > 0
	}
	// Phantoms would stand in for the pods that are left out.
	if slices.ContainsFunc(g.spec.Roles, func(r Role) bool { return r.Later }) {
		return suffice(g.pending)
	}
	for n := max(1, need); n < len(g.pending); n *= 4 {
		if suffice(g.pending[:n]) {
			return true
		}
	}
	return len(g.pending) >= need && suffice(g.pending)
}

// Arrange forms groups from pending pods, and prefers those that come first. It returns the groups that complete the
// minimum, or none if there are too few, and the others that could be whole.
func (g *Gang) Arrange(pending []*Pod) (minimum, surplus []Group) {
	total, complete := g.live.total, true
	for _, r := range g.rosters(pending) {
		lacking := 0
		if r.role != &unlisted {
			lacking = g.MinimumOf(r.role) - g.live.counted[r.name]
		}
		for _, group := range r.groups(lacking) {
			if size := r.role.Together(); lacking > 0 {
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
		minimum, surplus, total = append(minimum, surplus[0]), surplus[1:], total+g.spec.Role(surplus[0].Role).Together()
	}
	if !complete || total < g.Minimum() || !slices.ContainsFunc(minimum, Group.Exists) {
		return nil, surplus
	}
	return minimum, surplus
}

// Regroup forms groups from any pods, as if none of the gang were live. The last of a cell may be short.
func (g *Gang) Regroup(pods []*Pod) (groups []Group) {
	open := map[Cell]int{}
	for _, p := range pods {
		cell := g.CellOf(p, nil)
		if i, known := open[cell]; !known || len(groups[i].Members) >= g.spec.Role(p.Role).GroupSize {
			open[cell], groups = len(groups), append(groups, Group{Cell: cell})
		}
		groups[open[cell]].Members = append(groups[open[cell]].Members, p)
	}
	return groups
}

// Divide returns the groups that live pods make up by themselves. Those that come first in a cell are its left-overs.
func (g *Gang) Divide(pods []*Pod) (groups [][]*Pod) {
	var formed resource.Counter[Cell]
	open := map[Cell][]*Pod{}
	for i, p := range pods {
		size := g.spec.Role(p.Role).Together()
		if size == 1 {
			groups = append(groups, pods[i:i+1:i+1])
			continue
		}
		if formed[p.cell] == 0 {
			size = cmp.Or(g.live.LeftOver(p.cell), size)
		}
		if open[p.cell] = append(open[p.cell], p); len(open[p.cell]) == size {
			groups, open[p.cell] = append(groups, open[p.cell]), nil
			formed.Add(p.cell, 1)
		}
	}
	return groups
}

// LeftOver returns the live members that lack the rest of their group, and pass the test.
func (g *Gang) LeftOver(test func(*Pod) bool) (pods []*Pod) {
	if !g.Broken() {
		return nil
	}
	var taken resource.Counter[Cell]
	for _, p := range slices.Backward(g.LivePods()) {
		if taken[p.cell] < g.live.LeftOver(p.cell) && test(p) {
			pods = append(pods, p)
			taken.Add(p.cell, 1)
		}
	}
	return pods
}

// Astray returns the cells whose left-overs could complete the groups in others, where the minimum lacks those and no
// more pods will come. An owner that scales down knows nothing of groups, and may leave a part of each.
func (g *Gang) Astray() (cells []Cell) {
	if g.Need() == 0 {
		return nil
	}
	for i := range g.spec.Roles {
		role := &g.spec.Roles[i]
		broken, leftOver := g.live.broken(role.Name), g.live.all(role.Name)-g.live.counted[role.Name]
		if whole := leftOver / role.Together(); whole > 0 && broken[0].Range == 0 && role.Desired >= 0 && g.live.all(role.Name) >= role.Desired {
			cells = append(cells, broken[whole:]...)
		}
	}
	return cells
}
