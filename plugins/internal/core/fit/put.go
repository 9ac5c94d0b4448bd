package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// scope is the variant that a search is in.
type scope struct {
	// batch is nil while pods are only put back where they were.
	batch *batch.Batch
	binds func(*cluster.Pod) bool
	// nodes has those of the site, or of each role's pool. It is nil unless the variant leaves some out.
	nodes map[string][]*cluster.Node
}

func (v View) scopeOf(b *batch.Batch) scope {
	if len(b.ByRole) == 0 && v.Everywhere(b.Site) {
		return scope{batch: b}
	}
	s := scope{b, b.Binds(), map[string][]*cluster.Node{}}
	for role, pool := range b.ByRole {
		s.nodes[role] = v.NodesOf(quota.Site{pool})
	}
	if len(b.ByRole) == 0 {
		s.nodes[""] = v.NodesOf(b.Site)
	}
	return s
}

func (s scope) wish(p *cluster.Pod, among []*cluster.Node) Wish {
	w := Wish{Pod: p, Option: cluster.AnyOption, Among: among}
	if s.batch != nil {
		w.Option = s.batch.Option()
	}
	switch {
	case s.nodes == nil || !s.binds(p):
	case among != nil:
		site := s.batch.SiteOf(p)
		w.Among = slices.DeleteFunc(slices.Clone(among), func(n *cluster.Node) bool { return !site.Has(n.Pool()) })
	case len(s.batch.ByRole) > 0:
		w.Among = s.nodes[p.Role]
	default:
		w.Among = s.nodes[""]
	}
	return w
}

// step is what undoes a spot, and the charge of all spots up to it. That is only added up where it can be short.
type step struct {
	mark   int
	charge resource.Amounts
}

// put gives a pod the best spot that its queue can pay for.
func (f *fitter) put(p *cluster.Pod, among []*cluster.Node, except sets.Set[string]) bool {
	w := f.wish(p, among, except)
	f.short = quota.Shortage{}
	if w.Option != cluster.AnyOption || p.Devices.CountOptions() == 0 {
		return f.grant(w)
	}
	for w.Option = range p.Devices.Options {
		if f.grant(w) {
			return true
		}
	}
	// It may want the first choice of one request with the second of another.
	w.Option = cluster.AnyOption
	return f.grant(w)
}

func (f *fitter) wish(p *cluster.Pod, among []*cluster.Node, except sets.Set[string]) Wish {
	w := f.scope.wish(p, among)
	if len(except)+len(f.avoided) > 0 {
		w.Except = func(node string) bool { return except.Has(node) || f.avoided.Has(node) }
	}
	return w
}

// putBack puts a slot's pod on its node. Where it has a choice of devices, it gets none that cost more than the slot's
// if that can be helped, since a limit or a guarantee may have chosen those.
func (f *fitter) putBack(slot *hold.Slot) bool {
	w, start := f.wish(slot.Like, []*cluster.Node{slot.Node}, nil), len(f.spots)
	for w.Option = cluster.AnyOption; slot.Like.Devices != nil && w.Option < cluster.MaxOptions; w.Option++ {
		switch granted := f.grant(w); {
		case granted && slot.Request.Covers(f.spots[start].Request):
			return true
		case !granted && w.Option == cluster.AnyOption:
			return false
		}
		f.rewind(start)
	}
	return f.put(slot.Like, w.Among, nil)
}

// grant asks the placer again, without the node or the whole pool, for as long as its answer will not do.
func (f *fitter) grant(w Wish) bool {
	var refused struct {
		nodes []string
		pools []*quota.Pool
	}
	for except := w.Except; ; f.budget-- {
		mark := f.placer.Mark()
		placed, fits := f.placer.Place(w)
		if !fits {
			return false
		}
		at := Spot{Spot: cluster.Spot{Pod: w.Pod, Node: f.Node(placed.Node), Request: placed.Request, Devices: w.Pod.Devices.Holding(placed.Devices)}}
		at.Shared = f.unpaid(at.Devices)
		charge, short := f.chargeWith(at)
		if short.Level == nil && !f.takesKeptDevices(at) {
			f.spots, f.steps = append(f.spots, at), append(f.steps, step{mark, charge})
			return true
		}
		f.placer.Undo(mark)
		if short.Level != nil {
			f.short = short
		}
		if _, least := f.chargeWith(Spot{Spot: cluster.Spot{Node: at.Node, Request: w.Request()}}); least.Level != nil {
			refused.pools = append(refused.pools, at.Node.Pool())
		} else if refused.nodes = append(refused.nodes, placed.Node); f.budget <= 0 {
			return false
		}
		nodes, pools := refused.nodes, refused.pools
		w.Except = func(node string) bool {
			return slices.Contains(pools, f.Node(node).Pool()) || slices.Contains(nodes, node) || except != nil && except(node)
		}
	}
}

// chargeWith returns the charge of the spots so far with one more, and the limit that this would pass.
func (f *fitter) chargeWith(at Spot) (charge resource.Amounts, short quota.Shortage) {
	if !f.metered {
		return nil, short
	}
	if charge = at.Charge(); len(f.steps) > 0 {
		charge = charge.Plus(f.steps[len(f.steps)-1].charge)
	}
	if f.scope.batch != nil {
		short = f.unaffordable(f.scope.batch, charge, append(f.spots, at)...)
	}
	return charge, short
}

// takesKeptDevices is true where the placer has given out devices that a hold only counts, as it does for minResources.
func (f *fitter) takesKeptDevices(at Spot) bool {
	n := at.Node
	if at.Devices == nil || len(f.Holds.On(n)) == 0 {
		return false
	}
	taken := f.Taken(n).Plus((&Placement{Spots: f.spots}).Requests()[n])
	return n.RoomFor(at.Request.Only(n.Devices().Names), taken) == 0
}

// rewind takes back all but the first n spots.
func (f *fitter) rewind(n int) {
	if n < len(f.spots) {
		f.placer.Undo(f.steps[n].mark)
		f.spots, f.steps = f.spots[:n], f.steps[:n]
	}
}

// rewound is rewind for a search that fails.
func (f *fitter) rewound(n int) bool {
	f.rewind(n)
	return false
}

// inFewPools places the batch, and those of its members that use accelerators in one pool if one has room for them.
// Failing that, it tries for one pool a role.
func (f *fitter) inFewPools(b *batch.Batch) bool {
	start, budget := len(f.spots), f.budget
	if f.scope = f.scopeOf(b); !f.place(&b.Part, cluster.Domain{}) {
		return false
	}
	if len(f.Pools()) == 1 {
		return true
	}
	ways := f.Unmixed(b, plain(f.spots[:start]), plain(f.spots[start:]))
	if len(ways) == 0 {
		return true
	}
	f.rewind(start)
	for _, way := range ways {
		narrowed := *b
		narrowed.Variant = way
		if f.scope = f.scopeOf(&narrowed); f.gauging(&b.Part).roomAmong(f.Nodes()) >= b.Gauged && f.place(&b.Part, cluster.Domain{}) {
			return true
		}
	}
	f.scope, f.budget = f.scopeOf(b), budget
	return f.place(&b.Part, cluster.Domain{})
}
