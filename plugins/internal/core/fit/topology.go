package fit

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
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
func (f *fitter) prospects(pt *part, outer cluster.Domain, key string) []prospect {
	homes, kept := f.homeDomains(pt, key), f.keptDomains(pt, key)
	gauged, planned := f.gauging(pt), (&Placement{Spots: f.spots}).Requests()
	domains := f.Divide(outer, key)
	prospects := make([]prospect, len(domains))
	for i, d := range domains {
		prospects[i] = prospect{d, gauged.roomBeside(planned, d.Nodes), homes.Has(d.Value), kept[d.Value]}
	}
	following := f.unplaced() - pt.Need
	short := func(p prospect) int {
		if following <= 0 || pt.group != nil {
			return 0
		}
		return max(0, pt.gauged+following-p.room)
	}
	slices.SortFunc(prospects, func(a, b prospect) int {
		return cmp.Or(ordering.TrueFirst(a.home, b.home), cmp.Compare(b.kept, a.kept),
			cmp.Compare(short(a), short(b)), cmp.Compare(a.room, b.room), cmp.Compare(a.Value, b.Value))
	})
	return prospects
}

// gauging returns the scenario for counting a part's room, in the variant that the search is in.
func (f *fitter) gauging(pt *part) *Scenario {
	gauged, b := *f.Scenario, *f.scope.batch
	b.gauge = pt.gauge
	gauged.Batch, gauged.admitted = &b, nil
	return &gauged
}

// homeDomains returns the values of a label where the members are that the part belongs with.
func (f *fitter) homeDomains(pt *part, key string) sets.Set[string] {
	g, group, homes := f.Batch.Gang, pt.group, sets.New[string]()
	if group != nil && group.Joins && group.Range == 0 && key == pt.required {
		return homes.Insert(group.Domain)
	}
	size := g.Spec().Role(pt.gauge.Role).GroupSize
	if group != nil && (pt.Need == size || group.Range == 0 && key != pt.required) {
		return homes
	}
	var members resource.Counter[string]
	note := func(p *cluster.Pod, n *cluster.Node) {
		if value, labelled := n.Label(key); labelled && f.belongs(p, pt) {
			members.Add(value, 1)
		}
	}
	for p := range g.Members() {
		if p.Live() && !f.Batch.anew {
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
func (f *fitter) belongs(p *cluster.Pod, pt *part) bool {
	g := f.Batch.Gang
	if pt.group == nil {
		return !g.Spec().Role(p.Role).Anywhere
	}
	return p.Role == pt.group.Role && g.CellOf(p, nil).Range == pt.group.Range
}

// keptDomains counts the slots for the part's members by the value of a label. Those that an earlier group has filled no longer count.
func (f *fitter) keptDomains(pt *part, key string) (kept resource.Counter[string]) {
	for _, slot := range f.own {
		if value, labelled := slot.Node.Label(key); labelled && (slot.Bulk && pt.group == nil || f.belongs(slot.Like, pt)) {
			kept.Add(value, 1)
		}
	}
	if len(kept) == 0 {
		return nil
	}
	for _, at := range f.spots {
		if value, _ := at.Node.Label(key); pt.group != nil && kept[value] > 0 && f.belongs(at.Pod, pt) {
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
func (f *fitter) closest(pt *part, prospects []prospect) prospect {
	most := roomiest(prospects).room
	gauge, admitted := f.OnNodes(pt.gauge.Request), f.admitting(f.scope.batch, pt.gauge)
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

// fit places the batch, and on a node that is avoided only if it has to.
func (f *fitter) fit(b *Batch) bool {
	if len(f.avoided) == 0 {
		return f.inFewPools(b)
	}
	avoided, restore := f.avoided, f.quietly()
	defer func() { f.avoided = avoided }()
	fits := f.inFewPools(b)
	f.avoided = nil
	restore()
	return fits || f.inFewPools(b)
}

// place is the one recursion down a batch's tree. A part that requires one domain gets the one that its members are in,
// or else the tightest that fits.
func (f *fitter) place(pt *part, outer cluster.Domain) bool {
	if pt.required == "" {
		return f.withBulk(pt, outer)
	}
	prospects := f.prospects(pt, outer, pt.required)
	// The rest of a group may be outside the domain that the search is in.
	atHome := len(prospects) > 0 && prospects[0].home || pt.group != nil && len(f.homeDomains(pt, pt.required)) > 0
	if atHome {
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return !p.home })
	}
	restore := f.quietly()
	fits := slices.ContainsFunc(prospects, func(p prospect) bool { return p.room >= pt.gauged && f.withBulk(pt, p.Domain) })
	if restore(); fits || !f.explain || f.miss != nil {
		return fits
	}
	switch {
	case len(prospects) > 0:
		best := f.closest(pt, prospects)
		if f.withBulk(pt, best.Domain) {
			return true
		}
		f.miss.Best = best.Value
	case atHome:
		f.miss = &Misfit{Obstacle: "no node that it may use is in that domain"}
	default:
		f.miss = &Misfit{Obstacle: "no node has that label"}
	}
	f.miss.Scope = pt.scope(atHome) + f.miss.Scope
	return false
}

// scope words where the part has to be.
func (pt *part) scope(atHome bool) string {
	switch {
	case pt.group == nil && atHome:
		return fmt.Sprintf(" in the domain of %q where its other members run", pt.required)
	case pt.group == nil:
		return fmt.Sprintf(" in one domain of %q", pt.required)
	case atHome:
		return fmt.Sprintf(" with %s in the domain of %q where the rest of their group runs", explain.Pods(pt.Need), pt.required)
	default:
		return fmt.Sprintf(" with each group of %d in one domain of %q", pt.Need, pt.required)
	}
}

// gather places a part in as few domains as it can, at each level that it prefers.
func (f *fitter) gather(pt *part, outer cluster.Domain) bool {
	start := len(f.spots)
	return f.fill(pt, 0, outer, pt.preferred) == pt.steps() || f.rewound(start)
}

// fill is inTurn in few domains of each key: those that the gang is in, then the roomiest until the tightest takes the rest.
func (f *fitter) fill(pt *part, from int, outer cluster.Domain, keys []string) int {
	if len(keys) == 0 || from == pt.steps() {
		return f.inTurn(pt, from, outer)
	}
	prospects := slices.DeleteFunc(f.prospects(pt, outer, keys[0]), func(p prospect) bool { return p.room < pt.leastRoom() })
	for len(prospects) > 0 && prospects[0].home {
		from, prospects = f.fill(pt, from, prospects[0].Domain, keys[1:]), prospects[1:]
	}
	for from < pt.steps() && len(prospects) > 0 {
		before, gauged := len(f.spots), pt.gauged-pt.membersBefore(from)
		for _, p := range prospects {
			if p.room < gauged || f.budget <= 0 {
				continue
			}
			if f.fill(pt, from, p.Domain, keys[1:]) == pt.steps() {
				return pt.steps()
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

// leastRoom is what a domain needs to be of any use to the part.
func (pt *part) leastRoom() int {
	if !pt.Uniform || len(pt.parts) == 0 {
		return 1
	}
	return slices.MinFunc(pt.parts, func(a, b *part) int { return cmp.Compare(a.Need, b.Need) }).Need
}

func (pt *part) membersBefore(step int) (n int) {
	if len(pt.parts) == 0 {
		return step
	}
	for _, earlier := range pt.parts[:step] {
		n += earlier.Need
	}
	return n
}
