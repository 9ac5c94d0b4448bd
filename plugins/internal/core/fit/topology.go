package fit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// prospect is a domain and what it offers a part.
type prospect struct {
	cluster.Domain
	room int
	// home means that members are there already. kept counts the slots there, up to as many as the part needs.
	home bool
	kept int
}

// prospects returns the domains, the tightest first. Where more pods will follow the batch, the domains that take all
// of them come first, and then the roomiest.
func (f *fitter) prospects(pt *batch.Part, outer cluster.Domain, key string) []prospect {
	homes, kept := f.homeDomains(pt, key), f.keptDomains(pt, key)
	gauged, planned := f.gauging(pt), (&Placement{Spots: f.spots}).Requests()
	domains := f.Divide(outer, key)
	prospects := make([]prospect, len(domains))
	for i, d := range domains {
		prospects[i] = prospect{d, gauged.roomBeside(planned, d.Nodes), homes.Has(d.Value), kept[d.Value]}
	}
	following := f.unplaced() - pt.Need
	if pt.Group != nil {
		// Only the rest of its group has to follow.
		following = f.Batch.Gang.Spec().Role(pt.Group.Role).GroupSize - pt.Need
	}
	short := func(p prospect) int {
		if following <= 0 {
			return 0
		}
		return max(0, pt.Gauged+following-p.room)
	}
	slices.SortFunc(prospects, func(a, b prospect) int {
		return cmp.Or(ordering.TrueFirst(a.home, b.home), cmp.Compare(b.kept, a.kept),
			cmp.Compare(short(a), short(b)), cmp.Compare(a.room, b.room), cmp.Compare(a.Value, b.Value))
	})
	return prospects
}

// gauging returns the scenario for counting a part's room, in the variant that the search is in.
func (f *fitter) gauging(pt *batch.Part) *Scenario {
	gauged, b := *f.Scenario, *f.scope.batch
	b.Gauge = pt.Gauge
	gauged.Batch, gauged.admitted = &b, nil
	return &gauged
}

// homeDomains returns the values of a label where the members are that the part belongs with.
func (f *fitter) homeDomains(pt *batch.Part, key string) sets.Set[string] {
	g, group, homes := f.Batch.Gang, pt.Group, sets.New[string]()
	if group != nil && group.Joins && group.Range == 0 && key == pt.Required {
		return homes.Insert(group.Domain)
	}
	size := g.Spec().Role(pt.Gauge.Role).GroupSize
	if group != nil && (pt.Need == size || group.Range == 0 && key != pt.Required) {
		return homes
	}
	var members resource.Counter[string]
	note := func(p *cluster.Pod, n *cluster.Node) {
		if value, labelled := n.Label(key); labelled && f.belongs(p, pt) {
			members.Add(value, 1)
		}
	}
	for p := range g.Members() {
		if p.Live() && !f.Batch.StartsOver {
			note(p, p.Node())
		}
	}
	for _, at := range f.spots {
		note(at.Pod, at.Node)
	}
	for value, n := range members {
		// Pods with no index have a group wherever some are left over.
		if group == nil || group.Range > 0 || n%size > 0 {
			homes.Insert(value)
		}
	}
	return homes
}

// belongs reports whether the part's topology is also about another member.
func (f *fitter) belongs(p *cluster.Pod, pt *batch.Part) bool {
	g := f.Batch.Gang
	if pt.Group == nil {
		return !g.Spec().Role(p.Role).Anywhere
	}
	return p.Role == pt.Group.Role && g.CellOf(p, nil).Range == pt.Group.Range
}

// keptDomains counts the slots for the part's members by the value of a label. Those that an earlier group has filled no longer count.
func (f *fitter) keptDomains(pt *batch.Part, key string) (kept resource.Counter[string]) {
	for _, slot := range f.own {
		if value, labelled := slot.Node.Label(key); labelled && (slot.Bulk && pt.Group == nil || f.belongs(slot.Like, pt)) {
			kept.Add(value, 1)
		}
	}
	if len(kept) == 0 {
		return nil
	}
	for _, at := range f.spots {
		if value, _ := at.Node.Label(key); pt.Group != nil && kept[value] > 0 && f.belongs(at.Pod, pt) {
			kept.Add(value, -1)
		}
	}
	for value, n := range kept {
		kept[value] = min(n, pt.Need)
	}
	return kept
}

// unplaced counts the gang's pods, present or to come, that have no node in this trial.
func (f *fitter) unplaced() int {
	g := f.Batch.Gang
	return max(len(g.Pending()), g.Spec().Desired-g.Live(), len(f.Holds.PodSlots(g))) - len(f.spots)
}

func roomiest(prospects []prospect) prospect {
	return slices.MaxFunc(prospects, func(a, b prospect) int { return cmp.Compare(a.room, b.room) })
}

// closest returns the domain that explains a failure. On a full cluster none has room, and the one that could have
// the most is where the shortage is real: the others may be tainted, or have other kinds of nodes.
func (f *fitter) closest(pt *batch.Part, prospects []prospect) prospect {
	most := roomiest(prospects).room
	gauge, admitted := f.OnNodes(pt.Gauge.Request), f.AdmittingIn(f.scope.batch, pt.Gauge)
	var best prospect
	largest := -1
	for _, p := range prospects {
		if p.room < most {
			continue
		}
		size := 0
		for _, n := range p.Nodes {
			if admitted.Has(n) {
				size += n.RoomFor(gauge, nil)
			}
		}
		if size > largest {
			best, largest = p, size
		}
	}
	return best
}

// gather places a part in as few domains as it can, at each level that it prefers.
func (f *fitter) gather(pt *batch.Part, outer cluster.Domain) bool {
	start := len(f.spots)
	return f.fill(pt, 0, outer, pt.Preferred) == pt.Steps() || f.rewound(start)
}

// fill is inTurn in few domains of each key: those that the gang is in, then the roomiest until the tightest takes the rest.
func (f *fitter) fill(pt *batch.Part, from int, outer cluster.Domain, keys []string) int {
	if len(keys) == 0 || from == pt.Steps() {
		return f.inTurn(pt, from, outer)
	}
	prospects := slices.DeleteFunc(f.prospects(pt, outer, keys[0]), func(p prospect) bool { return p.room < pt.LeastRoom() })
	for len(prospects) > 0 && prospects[0].home {
		from, prospects = f.fill(pt, from, prospects[0].Domain, keys[1:]), prospects[1:]
	}
	for from < pt.Steps() && len(prospects) > 0 {
		before, gauged := len(f.spots), pt.Gauged-pt.MembersBefore(from)
		for _, p := range prospects {
			if p.room < gauged || f.budget <= 0 {
				continue
			}
			if f.fill(pt, from, p.Domain, keys[1:]) == pt.Steps() {
				return pt.Steps()
			}
			f.budget -= 8
			f.rewind(before)
		}
		largest := roomiest(prospects)
		from = f.fill(pt, from, largest.Domain, keys[1:])
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return p.Value == largest.Value })
	}
	// Nodes without the label come last.
	return f.inTurn(pt, from, outer)
}
