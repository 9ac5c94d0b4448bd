package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// domain is the nodes that share the value of a label. The zero value is the whole cluster.
type domain struct {
	key, value string
	nodes      []*Node
}

func (d domain) has(n *Node) bool {
	value, labelled := n.label(d.key)
	return n.object != nil && (d.key == "" || labelled && value == d.value)
}

func (n *Node) label(key string) (value string, labelled bool) {
	if n.object != nil {
		value, labelled = n.object.Labels[key]
	}
	return value, labelled
}

// divide returns the domains of a label inside another domain, by value.
func (s *State) divide(outer domain, key string) []domain {
	if outer.key != "" {
		return groupNodes(outer.nodes, key)
	}
	domains, known := s.cluster.domains[key]
	if !known {
		if s.cluster.domains == nil || len(s.cluster.domains) >= maxCachedShapes {
			s.cluster.domains = map[string][]domain{}
		}
		domains = groupNodes(s.allNodes(), key)
		s.cluster.domains[key] = domains
	}
	return domains
}

func groupNodes(nodes []*Node, key string) (domains []domain) {
	byValue := map[string][]*Node{}
	for _, n := range nodes {
		if value, labelled := n.label(key); labelled {
			byValue[value] = append(byValue[value], n)
		}
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		domains = append(domains, domain{key, value, byValue[value]})
	}
	return domains
}

// prospect is a domain and what it offers a batch.
type prospect struct {
	domain
	room int
	// home means that members are there already, and kept that slots are.
	home, kept bool
}

// prospects returns the domains, the tightest first. Where more pods will follow the batch, the domains that take all
// of them come first, and then the roomiest.
func (f *fitter) prospects(b *batch, outer domain, key string) []prospect {
	homes, kept := sets.New[string](), sets.New[string]()
	note := func(values sets.Set[string], n *Node) {
		if value, labelled := n.label(key); labelled {
			values.Insert(value)
		}
	}
	for _, p := range f.gang.members {
		if p.live() {
			note(homes, p.node)
		}
	}
	for _, at := range f.spots {
		note(homes, at.node)
	}
	for _, n := range f.gang.hold.nodes() {
		note(kept, n)
	}

	gauged := *f.scenario
	if f.batch != b {
		gauged.batch, gauged.admitted = b, nil
	}
	domains := f.divide(outer, key)
	prospects := make([]prospect, len(domains))
	for i, d := range domains {
		prospects[i] = prospect{d, gauged.roomAmong(d.nodes), homes.Has(d.value), kept.Has(d.value)}
	}
	following := f.unplaced() - b.need
	short := func(p prospect) int {
		if following <= 0 {
			return 0
		}
		return max(0, b.gauged+following-p.room)
	}
	slices.SortFunc(prospects, func(a, b prospect) int {
		return cmp.Or(trueFirst(a.home, b.home), trueFirst(a.kept, b.kept),
			cmp.Compare(short(a), short(b)), cmp.Compare(a.room, b.room), cmp.Compare(a.value, b.value))
	})
	return prospects
}

// unplaced counts the gang's pods, present or to come, that have no node in this trial.
func (f *fitter) unplaced() int {
	g := f.gang
	return max(len(g.pending), g.spec.Desired-g.live(), len(g.hold.allSlots())) - len(f.spots)
}

func roomiest(prospects []prospect) prospect {
	return slices.MaxFunc(prospects, func(a, b prospect) int { return cmp.Compare(a.room, b.room) })
}

// closest returns the domain that explains a failure. On a full cluster none has room, and the one that could have
// the most is where the shortage is real: the others may be tainted, or have other kinds of nodes.
func (f *fitter) closest(b *batch, prospects []prospect) prospect {
	most := roomiest(prospects).room
	gauge, admitted := f.onNodes(b.gauge.Request), f.State.admitted(b.gauge)
	var best prospect
	largest := -1
	for _, p := range prospects {
		if p.room < most {
			continue
		}
		size := 0
		for _, n := range p.nodes {
			if admitted[n.index] {
				size += n.roomFor(gauge, nil)
			}
		}
		if size > largest {
			best, largest = p, size
		}
	}
	return best
}

// fit places the batch. If the gang requires one domain, that is the one its members are in, or else the tightest that fits.
func (f *fitter) fit(b *batch) bool {
	key := f.gang.spec.RequiredTopology
	if key == "" {
		return f.within(b, domain{})
	}
	scope := fmt.Sprintf(" in one domain of %q", key)
	prospects := f.prospects(b, domain{}, key)
	if len(prospects) == 0 {
		f.miss = &misfit{scope: scope, obstacle: "no node has that label"}
		return false
	}
	if prospects[0].home {
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return !p.home })
		scope = fmt.Sprintf(" in the domain of %q where its other members run", key)
	}

	explain := f.explain
	f.explain = false
	for _, p := range prospects {
		if p.room >= b.gauged && f.within(b, p.domain) {
			return true
		}
	}
	if f.explain = explain; !explain {
		return false
	}
	best := f.closest(b, prospects)
	if f.within(b, best.domain) {
		return true
	}
	if f.miss != nil {
		f.miss.scope, f.miss.best = scope, best.value
	}
	return false
}

// gather uses as few domains as it can: those that the gang is in, then the roomiest until the tightest takes the rest.
func (f *fitter) gather(b *batch, outer domain) bool {
	start, rest := len(f.spots), b.members
	prospects := slices.DeleteFunc(f.prospects(b, outer, f.gang.spec.PreferredTopology), func(p prospect) bool { return p.room == 0 })
	for len(prospects) > 0 && prospects[0].home {
		rest, prospects = rest[f.inOrder(rest, prospects[0].domain, nil):], prospects[1:]
	}
	for len(rest) > 0 && len(prospects) > 0 {
		before, gauged := len(f.spots), b.gauged-(len(b.members)-len(rest))
		for _, p := range prospects {
			if p.room < gauged || f.budget <= 0 {
				continue
			}
			if f.inOrder(rest, p.domain, nil) == len(rest) {
				return true
			}
			f.budget -= 8
			f.rewind(before)
		}
		largest := roomiest(prospects)
		rest = rest[f.inOrder(rest, largest.domain, nil):]
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return p.value == largest.value })
	}
	// Nodes without the label come last.
	if f.inOrder(rest, outer, nil) == len(rest) {
		return true
	}
	f.rewind(start)
	return false
}
