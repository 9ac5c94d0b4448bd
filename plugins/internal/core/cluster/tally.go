package cluster

import (
	"cmp"
	"maps"
	"slices"

	"muster.dev/muster/plugins/internal/core/resource"
)

// Cell is the members of a role that can form groups with each other: those of one range of indexes, or else those in
// one domain. Of the members in a cell, all count but those that are left over beyond whole groups.
type Cell struct {
	Role string
	// Range counts from 1. It is zero for pods that have no index.
	Range  int
	Domain string
}

func (c Cell) compare(other Cell) int {
	return cmp.Or(cmp.Compare(c.Role, other.Role), cmp.Compare(c.Range, other.Range), cmp.Compare(c.Domain, other.Domain))
}

// CellOf is for a member on a node, which may be nil.
func (g *Gang) CellOf(p *Pod, n *Node) Cell {
	cell, role := Cell{Role: p.Role}, g.spec.Role(p.Role)
	switch {
	case role.GroupSize <= 1:
	case p.Indexed:
		cell.Range = 1 + p.Index/role.GroupSize
	case role.GroupTopology == "" || n == nil:
	case n.object == nil:
		cell.Domain = p.cell.Domain
	default:
		cell.Domain, _ = n.Label(role.GroupTopology)
	}
	return cell
}

// Cell is as the pod was last counted in its gang.
func (p *Pod) Cell() Cell { return p.cell }

// Tally is some of a gang's members, as they count towards its minimum.
type Tally struct {
	gang *Gang
	// cells has only the roles that have groups. counted is the members that are not left over, by listed role.
	cells   resource.Counter[Cell]
	counted resource.Counter[string]
	// total is counted over all roles, and leftOver the rest.
	total, leftOver int
}

// Add takes a negative n too.
func (t *Tally) Add(cell Cell, n int) {
	role, counts := t.gang.spec.Role(cell.Role), n
	if size := role.Together(); role.GroupSize > 1 {
		before := t.cells[cell]
		t.cells.Add(cell, n)
		counts = (before+n)/size*size - before/size*size
	}
	if t.total, t.leftOver = t.total+counts, t.leftOver+n-counts; role != &unlisted {
		t.counted.Add(cell.Role, counts)
	}
}

// In counts the members in a cell of a role that has groups.
func (t *Tally) In(cell Cell) int { return t.cells[cell] }

// LeftOver counts the members in the cell that lack the rest of their group.
func (t *Tally) LeftOver(cell Cell) int {
	return t.cells[cell] % t.gang.spec.Role(cell.Role).Together()
}

// Broken returns the cells of a role that have members left over, the most first.
func (t *Tally) Broken(role string) (cells []Cell) {
	if t.leftOver == 0 {
		return nil
	}
	for cell := range t.cells {
		if cell.Role == role && t.LeftOver(cell) > 0 {
			cells = append(cells, cell)
		}
	}
	slices.SortFunc(cells, func(a, b Cell) int { return cmp.Or(cmp.Compare(t.LeftOver(b), t.LeftOver(a)), a.compare(b)) })
	return cells
}

// Counted is a listed role's members that are not left over.
func (t *Tally) Counted(role string) int { return t.counted[role] }

// Total is Counted for all roles, listed or not.
func (t *Tally) Total() int { return t.total }

// All is Counted with the left-overs.
func (t *Tally) All(role string) int {
	n := t.counted[role]
	for _, cell := range t.Broken(role) {
		n += t.LeftOver(cell)
	}
	return n
}

// Need is the fewest members that would complete the minimum.
func (t *Tally) Need() (need int) {
	g, total, unused := t.gang, t.total, t.leftOver
	for i := range g.spec.Roles {
		role := &g.spec.Roles[i]
		lacking := max(0, g.MinimumOf(role)-t.counted[role.Name])
		missing := t.NeedOf(role)
		need, total, unused = need+missing, total+lacking, unused-(lacking-missing)
	}
	if rest := g.Minimum() - total; rest > 0 {
		need += max(1, rest-unused)
	}
	return need
}

// NeedOf is Need for a role's own minimum.
func (t *Tally) NeedOf(role *Role) int {
	lacking := t.gang.MinimumOf(role) - t.counted[role.Name]
	if lacking <= 0 {
		return 0
	}
	broken := t.Broken(role.Name)
	for _, cell := range broken[:min(len(broken), lacking/role.Together())] {
		lacking -= t.LeftOver(cell)
	}
	return lacking
}

// Spare takes the pods out if the minimum is whole without them, and reports whether it did. It is for the Tally of the
// members that are bound, and passes over the others.
func (t *Tally) Spare(pods ...*Pod) bool {
	count := func(n int) {
		for _, p := range pods {
			if p.phase == Bound {
				t.Add(p.cell, n)
			}
		}
	}
	if count(-1); t.Need() > 0 {
		count(1)
		return false
	}
	return true
}

func (t *Tally) clone() *Tally {
	return &Tally{t.gang, maps.Clone(t.cells), maps.Clone(t.counted), t.total, t.leftOver}
}

// LiveTally returns a copy.
func (g *Gang) LiveTally() *Tally { return g.live.clone() }

// BoundTally returns a copy.
func (g *Gang) BoundTally() *Tally { return g.bound.clone() }

func (g *Gang) tally(p *Pod, n int) {
	if n > 0 {
		p.cell = g.CellOf(p, p.node)
	}
	if p.Live() {
		g.live.Add(p.cell, n)
	}
	if p.phase == Bound {
		g.bound.Add(p.cell, n)
	}
}

// tallyAnew is for when the roles have changed.
func (g *Gang) tallyAnew() {
	g.live, g.bound = Tally{gang: g}, Tally{gang: g}
	for _, p := range g.members {
		g.tally(p, 1)
	}
}

// Running means that the minimum is bound.
func (g *Gang) Running() bool { return g.bound.Need() == 0 }

// Need is the fewest members that have to be placed together to complete the minimum.
func (g *Gang) Need() int { return g.live.Need() }

// Broken means that some live members lack the rest of their group.
func (g *Gang) Broken() bool { return g.live.leftOver > 0 }

// Minimum follows a gang that was scaled down after it had started.
func (g *Gang) Minimum() int {
	if !g.hasRun || g.spec.Desired < 0 {
		return max(1, g.spec.Minimum)
	}
	desired := g.spec.Desired
	for i := range g.spec.Roles {
		desired -= max(0, g.spec.Roles[i].Desired) % g.spec.Roles[i].Together()
	}
	return max(1, min(g.spec.Minimum, desired))
}

// MinimumOf is Minimum for one role.
func (g *Gang) MinimumOf(role *Role) int {
	if g.hasRun && role.Desired >= 0 {
		return min(role.Minimum, role.Desired-role.Desired%role.Together())
	}
	return role.Minimum
}
