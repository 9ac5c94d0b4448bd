package batch

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Part is a node in the tree of a batch: all of it, the roles that topology applies to, those that it leaves out, or one group.
type Part struct {
	// Members is in the order of placement. If it is longer than Need, any Need of them will do.
	Members []*cluster.Pod
	Need    int
	// Request is the least that Need members ask for together.
	Request resource.Amounts
	// Uniform means that all members have one shape.
	Uniform bool

	// Gauge stands for the part in arithmetic: the part fits only if Gauged pods like it do.
	Gauge  *cluster.Pod
	Gauged int

	// Required is the node label of which all members share one value. Of each Preferred they use few, the widest first.
	Required  string
	Preferred []string
	// Group is set for the part that is one.
	Group *lineup.Group
	// Parts divide the members among them, the hardest to place first. A leaf has none.
	Parts []*Part
}

// Loose means that the part does not say which of its members it takes.
func (pt *Part) Loose() bool { return len(pt.Members) > pt.Need }

// Shapes returns one member of each.
func (pt *Part) Shapes() []*cluster.Pod {
	if pt.Uniform {
		return pt.Members[:1]
	}
	seen := sets.New[uint64]()
	return slices.DeleteFunc(slices.Clone(pt.Members), func(p *cluster.Pod) bool {
		known := seen.Has(p.Shape)
		seen.Insert(p.Shape)
		return known
	})
}

// newPart returns a leaf, and sorts the members.
func (m Maker) newPart(members []*cluster.Pod, need int) Part {
	pt := Part{Members: members, Need: need, Gauge: members[0], Gauged: need}
	pt.Uniform = !slices.ContainsFunc(members, func(p *cluster.Pod) bool {
		return p.Shape != members[0].Shape || !slices.Equal(p.Request, members[0].Request)
	})
	switch {
	case pt.Uniform:
		pt.Request = members[0].Request.Times(need)
	case pt.Loose():
		// Where some may be left out, those are the largest.
		slices.SortStableFunc(members, m.smallerFirst)
		least := members[0].Request
		for _, p := range members {
			least = least.AtMost(p.Request)
		}
		pt.Request, pt.Gauged = least.Times(need), 0
	default:
		// The largest are the hardest to place, so they go first.
		slices.SortStableFunc(members, func(x, y *cluster.Pod) int { return m.smallerFirst(y, x) })
		var shapes resource.Counter[uint64]
		for _, p := range members {
			shapes.Add(p.Shape, 1)
			pt.Request = pt.Request.Plus(p.Request)
		}
		pt.Gauge = slices.MaxFunc(members, func(x, y *cluster.Pod) int { return cmp.Compare(shapes[x.Shape], shapes[y.Shape]) })
		// Pods of one shape differ in their devices while some of their claims do not exist yet.
		pt.Gauged = 0
		for _, p := range members {
			if p.Shape == pt.Gauge.Shape && p.Request.Covers(pt.Gauge.Request) {
				pt.Gauged++
			}
		}
	}
	return pt
}

func (m Maker) smallerFirst(x, y *cluster.Pod) int {
	return cmp.Compare(m.Size(x.Request), m.Size(y.Request))
}

func membersOf(groups []lineup.Group) (members []*cluster.Pod) {
	for _, group := range groups {
		members = append(members, group.Members...)
	}
	return members
}

// branch gives a leaf the gang's topology, and divides it where that differs among its groups.
func (m Maker) branch(spec *cluster.GangSpec, all Part, groups []lineup.Group) Part {
	if free, bound := split(groups, func(g lineup.Group) bool { return spec.Role(g.Role).Anywhere }); len(free) > 0 {
		if len(bound) > 0 {
			all.Parts = []*Part{new(m.branch(spec, m.leaf(bound), bound)), new(m.leaf(free))}
		}
		return all
	}
	all.Required, all.Preferred = spec.RequiredTopology, spec.PreferredTopology
	confined, rest := split(groups, func(g lineup.Group) bool { return spec.Role(g.Role).GroupKey() != "" })
	for i, group := range confined {
		child := m.leaf(confined[i : i+1])
		child.Required, child.Preferred, child.Group = spec.Role(group.Role).GroupKey(), all.Preferred, &confined[i]
		all.Parts = append(all.Parts, &child)
	}
	// A group that joins its live members has no choice of domains.
	slices.SortStableFunc(all.Parts, func(x, y *Part) int {
		return cmp.Or(ordering.TrueFirst(x.Group.Joins, y.Group.Joins), cmp.Compare(m.Size(y.Request), m.Size(x.Request)))
	})
	if len(confined) > 0 && len(rest) > 0 {
		child := m.leaf(rest)
		child.Preferred = all.Preferred
		all.Parts = append(all.Parts, &child)
	}
	return all
}

func (m Maker) leaf(groups []lineup.Group) Part {
	members := membersOf(groups)
	return m.newPart(members, len(members))
}

func split(groups []lineup.Group, test func(lineup.Group) bool) (passed, failed []lineup.Group) {
	for _, group := range groups {
		if test(group) {
			passed = append(passed, group)
		} else {
			failed = append(failed, group)
		}
	}
	return passed, failed
}

// Steps counts what is placed one by one: the parts, or the members of a leaf.
func (pt *Part) Steps() int { return cmp.Or(len(pt.Parts), len(pt.Members)) }

// LeastRoom is what a domain needs to be of any use to the part.
func (pt *Part) LeastRoom() int {
	if !pt.Uniform || len(pt.Parts) == 0 {
		return 1
	}
	return slices.MinFunc(pt.Parts, func(a, b *Part) int { return cmp.Compare(a.Need, b.Need) }).Need
}

// MembersBefore counts those of the earlier steps.
func (pt *Part) MembersBefore(step int) (n int) {
	if len(pt.Parts) == 0 {
		return step
	}
	for _, earlier := range pt.Parts[:step] {
		n += earlier.Need
	}
	return n
}
