package fit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// part is a node in the tree of a batch: all of it, the roles that topology applies to, those that it leaves out, or one group.
type part struct {
	// Members is in the order of placement. If it is longer than Need, any Need of them will do.
	Members []*cluster.Pod
	Need    int
	// Request is the least that Need members ask for together.
	Request resource.Amounts
	// Uniform means that all members have one shape.
	Uniform bool

	// gauge stands for the part in arithmetic: the part fits only if gauged pods like it do.
	gauge  *cluster.Pod
	gauged int

	// required is the node label of which all members share one value. Of each preferred they use few, the widest first.
	required  string
	preferred []string
	// group is set for the part that is one.
	group *cluster.Group
	// parts divide the members among them, the hardest to place first. A leaf has none.
	parts []*part
}

// Loose means that the part does not say which of its members it takes.
func (pt *part) Loose() bool { return len(pt.Members) > pt.Need }

// Shapes returns one member of each.
func (pt *part) Shapes() []*cluster.Pod {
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
func (v View) newPart(members []*cluster.Pod, need int) part {
	pt := part{Members: members, Need: need, gauge: members[0], gauged: need}
	pt.Uniform = !slices.ContainsFunc(members, func(p *cluster.Pod) bool {
		return p.Shape != members[0].Shape || !slices.Equal(p.Request, members[0].Request)
	})
	switch {
	case pt.Uniform:
		pt.Request = members[0].Request.Times(need)
	case pt.Loose():
		// Where some may be left out, those are the largest.
		slices.SortStableFunc(members, v.smallerFirst)
		least := members[0].Request
		for _, p := range members {
			least = least.AtMost(p.Request)
		}
		pt.Request, pt.gauged = least.Times(need), 0
	default:
		// The largest are the hardest to place, so they go first.
		slices.SortStableFunc(members, func(x, y *cluster.Pod) int { return v.smallerFirst(y, x) })
		var shapes resource.Counter[uint64]
		for _, p := range members {
			shapes.Add(p.Shape, 1)
			pt.Request = pt.Request.Plus(p.Request)
		}
		pt.gauge = slices.MaxFunc(members, func(x, y *cluster.Pod) int { return cmp.Compare(shapes[x.Shape], shapes[y.Shape]) })
		// Pods of one shape differ in their devices while some of their claims do not exist yet.
		pt.gauged = 0
		for _, p := range members {
			if p.Shape == pt.gauge.Shape && p.Request.Covers(pt.gauge.Request) {
				pt.gauged++
			}
		}
	}
	return pt
}

func (v View) smallerFirst(x, y *cluster.Pod) int {
	return cmp.Compare(v.Size(x.Request), v.Size(y.Request))
}

func membersOf(groups []cluster.Group) (members []*cluster.Pod) {
	for _, group := range groups {
		members = append(members, group.Members...)
	}
	return members
}

// branch gives a leaf the gang's topology, and divides it where that differs among its groups.
func (v View) branch(spec *cluster.GangSpec, all part, groups []cluster.Group) part {
	if free, bound := split(groups, func(g cluster.Group) bool { return spec.Role(g.Role).Anywhere }); len(free) > 0 {
		if len(bound) > 0 {
			all.parts = []*part{new(v.branch(spec, v.leaf(bound), bound)), new(v.leaf(free))}
		}
		return all
	}
	all.required, all.preferred = spec.RequiredTopology, spec.PreferredTopology
	confined, rest := split(groups, func(g cluster.Group) bool { return spec.Role(g.Role).GroupKey() != "" })
	for i, group := range confined {
		child := v.leaf(confined[i : i+1])
		child.required, child.preferred, child.group = spec.Role(group.Role).GroupKey(), all.preferred, &confined[i]
		all.parts = append(all.parts, &child)
	}
	// A group that joins its live members has no choice of domains.
	slices.SortStableFunc(all.parts, func(x, y *part) int {
		return cmp.Or(ordering.TrueFirst(x.group.Joins, y.group.Joins), cmp.Compare(v.Size(y.Request), v.Size(x.Request)))
	})
	if len(confined) > 0 && len(rest) > 0 {
		child := v.leaf(rest)
		child.preferred = all.preferred
		all.parts = append(all.parts, &child)
	}
	return all
}

func (v View) leaf(groups []cluster.Group) part {
	members := membersOf(groups)
	return v.newPart(members, len(members))
}

func split(groups []cluster.Group, test func(cluster.Group) bool) (passed, failed []cluster.Group) {
	for _, group := range groups {
		if test(group) {
			passed = append(passed, group)
		} else {
			failed = append(failed, group)
		}
	}
	return passed, failed
}
