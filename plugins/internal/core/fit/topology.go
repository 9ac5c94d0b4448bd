package fit

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// prospect is a domain and what it offers a batch.
type prospect struct {
	cluster.Domain
	room int
	// home means that members are there already, and kept that slots are.
	home, kept bool
}

// prospects returns the domains, the tightest first. Where more pods will follow the batch, the domains that take all
// of them come first, and then the roomiest.
func (f *fitter) prospects(b *Batch, outer cluster.Domain, key string) []prospect {
	homes, kept := sets.New[string](), sets.New[string]()
	note := func(values sets.Set[string], n *cluster.Node) {
		if value, labelled := n.Label(key); labelled {
			values.Insert(value)
		}
	}
	for p := range b.Gang.Members() {
		if p.Live() && !b.anew {
			note(homes, p.Node())
		}
	}
	for _, at := range f.spots {
		note(homes, at.Node)
	}
	for _, slot := range f.own {
		note(kept, slot.Node)
	}

	gauged := f.gauging(f.scope.batch)
	domains := f.Divide(outer, key)
	prospects := make([]prospect, len(domains))
	for i, d := range domains {
		prospects[i] = prospect{d, gauged.roomAmong(d.Nodes), homes.Has(d.Value), kept.Has(d.Value)}
	}
	following := f.unplaced() - b.Need
	short := func(p prospect) int {
		if following <= 0 {
			return 0
		}
		return max(0, b.gauged+following-p.room)
	}
	slices.SortFunc(prospects, func(a, b prospect) int {
		return cmp.Or(ordering.TrueFirst(a.home, b.home), ordering.TrueFirst(a.kept, b.kept),
			cmp.Compare(short(a), short(b)), cmp.Compare(a.room, b.room), cmp.Compare(a.Value, b.Value))
	})
	return prospects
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
func (f *fitter) closest(b *Batch, prospects []prospect) prospect {
	most := roomiest(prospects).room
	gauge, admitted := f.OnNodes(b.gauge.Request), f.admitting(b, b.gauge)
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

// fit places the batch, and on a node whose kubelet has refused one of the gang's pods only if it has to.
func (f *fitter) fit(b *Batch) bool {
	if len(f.avoided) == 0 {
		return f.inFewPools(b)
	}
	avoided, explain := f.avoided, f.explain
	defer func() { f.avoided = avoided }()
	if f.explain = false; f.inFewPools(b) {
		return true
	}
	f.avoided, f.explain = nil, explain
	return f.inFewPools(b)
}

// inDomain places the batch. If the gang requires one domain, that is the one its members are in, or else the tightest that fits.
func (f *fitter) inDomain(b *Batch) bool {
	key := f.Batch.Gang.Spec().RequiredTopology
	if key == "" {
		return f.withBulk(b, cluster.Domain{})
	}
	scope := fmt.Sprintf(" in one domain of %q", key)
	prospects := f.prospects(b, cluster.Domain{}, key)
	if len(prospects) == 0 {
		f.miss = &Misfit{Scope: scope, Obstacle: "no node has that label"}
		return false
	}
	if prospects[0].home {
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return !p.home })
		scope = fmt.Sprintf(" in the domain of %q where its other members run", key)
	}

	explain := f.explain
	f.explain = false
	for _, p := range prospects {
		if p.room >= b.gauged && f.withBulk(b, p.Domain) {
			return true
		}
	}
	if f.explain = explain; !explain {
		return false
	}
	best := f.closest(b, prospects)
	if f.withBulk(b, best.Domain) {
		return true
	}
	if f.miss != nil {
		f.miss.Scope, f.miss.Best = scope, best.Value
	}
	return false
}

// gather uses as few domains as it can: those that the gang is in, then the roomiest until the tightest takes the rest.
func (f *fitter) gather(b *Batch, outer cluster.Domain) bool {
	start, rest := len(f.spots), b.Members
	prospects := slices.DeleteFunc(f.prospects(b, outer, f.Batch.Gang.Spec().PreferredTopology[0]), func(p prospect) bool { return p.room == 0 })
	for len(prospects) > 0 && prospects[0].home {
		rest, prospects = rest[f.inOrder(rest, prospects[0].Domain, nil):], prospects[1:]
	}
	for len(rest) > 0 && len(prospects) > 0 {
		before, gauged := len(f.spots), b.gauged-(len(b.Members)-len(rest))
		for _, p := range prospects {
			if p.room < gauged || f.budget <= 0 {
				continue
			}
			if f.inOrder(rest, p.Domain, nil) == len(rest) {
				return true
			}
			f.budget -= 8
			f.rewind(before)
		}
		largest := roomiest(prospects)
		rest = rest[f.inOrder(rest, largest.Domain, nil):]
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return p.Value == largest.Value })
	}
	// Nodes without the label come last.
	if f.inOrder(rest, outer, nil) == len(rest) {
		return true
	}
	f.rewind(start)
	return false
}
