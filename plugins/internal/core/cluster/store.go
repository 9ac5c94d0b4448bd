package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Store changes the View. It keeps every sum and count equal to what the pods add up to, and decides nothing.
type Store struct {
	View
	// titled has the pods that have a standing, by their queue.
	titled map[*quota.Queue]sets.Set[*Pod]
	// devices is by the names of nodes.
	devices  map[string]resource.Amounts
	placings uint64
	onCharge func(p *Pod, sign int)
}

// NewStore charges its pods to the tree.
func NewStore(queues *quota.Tree) *Store {
	return &Store{titled: map[*quota.Queue]sets.Set[*Pod]{}, devices: map[string]resource.Amounts{}, View: View{
		queues: queues, pods: map[types.UID]*Pod{}, gangs: map[GangKey]*Gang{}, nodes: map[string]*Node{},
		exiting: sets.New[*Pod](), overtime: sets.New[*Gang](), sharers: map[string][]*Pod{},
	}}
}

// SetStuckAfter sets how long past its grace period a pod may take before nobody counts on its exit.
func (s *Store) SetStuckAfter(margin time.Duration) { s.stuckAfter = margin }

// OnCharge has the function called after each pod is charged, with 1, and before that is undone, with -1.
func (s *Store) OnCharge(call func(p *Pod, sign int)) { s.onCharge = call }

// Advance sets the time.
func (s *Store) Advance(now time.Time) {
	s.now = now
	s.queues.Advance(now)
}

// SetNode reports whether anything has changed that a decision reads.
func (s *Store) SetNode(object *corev1.Node) (_ *Node, changed bool) {
	n, capacity := s.nodeNamed(object.Name), resource.AmountsOf(object.Status.Allocatable, resource.MaxRequest)
	before, wasUnreachable := n.object, n.unreachable
	s.setObject(n, object)
	n.unreachable, n.devices = unreachable(object), s.devices[n.Name]
	if len(n.devices) > 0 {
		capacity = capacity.Plus(n.devices)
	}
	if before != nil && wasUnreachable == n.unreachable && slices.Equal(n.capacity, capacity) && admitsAlike(before, object) {
		return n, false
	}
	s.resize(n, capacity)
	return n, true
}

func admitsAlike(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && a.Spec.Unschedulable == b.Spec.Unschedulable && equality.Semantic.DeepEqual(a.Spec.Taints, b.Spec.Taints)
}

// RemoveNode leaves the node's pods charged until they are gone too.
func (s *Store) RemoveNode(n *Node) {
	s.setObject(n, nil)
	n.unreachable = false
	s.resize(n, nil)
	s.forgetIfUnused(n)
}

func (s *Store) resize(n *Node, capacity resource.Amounts) {
	s.capacity, n.capacity = s.capacity.Minus(n.capacity).Plus(capacity), capacity
	s.layout, s.spare = layout{}, nil
}

func (s *Store) nodeNamed(name string) *Node {
	if s.nodes[name] == nil {
		s.nodes[name] = &Node{Name: name, pool: s.queues.Pool("")}
	}
	return s.nodes[name]
}

func (s *Store) forgetIfUnused(n *Node) {
	if n != nil && n.object == nil && len(n.pods) == 0 {
		delete(s.nodes, n.Name)
	}
}

func (s *Store) gangNamed(key GangKey) *Gang {
	g := s.gangs[key]
	if g == nil && key != (GangKey{}) {
		g = &Gang{key: key, queue: s.queues.Named(v1alpha1.DefaultQueue), members: map[types.UID]*Pod{}}
		g.tallyAnew()
		s.queues.CountGangs(g.queue, 1)
		s.gangs[key] = g
	}
	return g
}

// Relabel sets the part of a gang's spec that nothing is derived from.
func (s *Store) Relabel(g *Gang, labels map[string]string) { g.spec.Labels = labels }

// Describe sets a gang's spec, and moves it to the queue that this names.
func (s *Store) Describe(g *Gang, spec GangSpec) {
	before := g.spec
	if g.spec = spec; before.Revision != spec.Revision {
		slices.SortFunc(g.pending, g.placedFirst)
	}
	if len(before.Roles)+len(spec.Roles) > 0 {
		g.tallyAnew()
	}
	if before.User != spec.User {
		for _, p := range g.PodsThat(func(p *Pod) bool { return p.queue != nil }) {
			s.recount(p)
		}
	}
	if described := before.Queue != ""; described && spec.NotPreemptible && !before.NotPreemptible {
		g.optedOut = s.now
	}
	q := s.queues.Named(spec.Queue)
	raisesRole := slices.ContainsFunc(spec.Roles, func(r Role) bool { return r.Minimum > before.Role(r.Name).Minimum })
	// What a guarantee once covered says nothing about the gang as it is now.
	if q != g.queue || spec.Minimum > before.Minimum || raisesRole || !before.MinResources.Covers(spec.MinResources) {
		for _, p := range g.members {
			p.standing = 0
		}
	}
	s.queues.CountGangs(q, 1)
	s.queues.CountGangs(g.queue, -1)
	g.queue = q
}

// ForgetStandings is for a queue whose guarantee may no longer cover what it did.
func (s *Store) ForgetStandings(q *quota.Queue) {
	for p := range s.titled[q] {
		p.standing = 0
	}
	delete(s.titled, q)
}

// Settle derives what is about all of a gang's members, after a number of them have changed.
func (s *Store) Settle(g *Gang) {
	if len(g.priorities) > 0 {
		g.priority = slices.Max(slices.Collect(maps.Keys(g.priorities)))
	}
	unwanted := g.spec.Desired == 0 && g.Live() == 0
	g.hasRun = g.hasRun && !unwanted || g.phases[Bound] > 0
}

// SettleRun follows any change to the gang's holds. kept means that room is kept for the members that it has lost,
// so that it still runs.
func (s *Store) SettleRun(g *Gang, kept bool) {
	if g.Live() == 0 && !kept {
		g.runsSince = time.Time{}
	}
	if s.overtime.Delete(g); s.queues.Timed() && s.Passed(g.OvertimeAt()) {
		s.overtime.Insert(g)
	}
}

// NoteRun is for a member that was bound, and left before the gang was settled.
func (s *Store) NoteRun(g *Gang) { g.hasRun = true }

// DropGang is for one with no members.
func (s *Store) DropGang(g *Gang) {
	s.queues.CountGangs(g.queue, -1)
	delete(s.gangs, g.key)
	s.overtime.Delete(g)
}

// watchLag is how old a new pod may be and still count as having arrived just now.
const watchLag = 2 * time.Second

// AddPod is for a pod that is not known.
func (s *Store) AddPod(spec PodSpec) *Pod {
	p := &Pod{PodSpec: spec, arrived: spec.Object.CreationTimestamp.Time}
	if s.now.Sub(p.arrived).Abs() < watchLag {
		p.arrived = s.now
	}
	s.pods[spec.Object.UID] = p
	s.readSpec(p)
	s.attach(p)
	return p
}

// Refresh takes the new spec if it differs in nothing that calls for a new decision, and reports whether it did.
func (s *Store) Refresh(p *Pod, spec PodSpec) bool {
	sameGang := p.GangKey == spec.GangKey && p.Revision == spec.Revision
	samePart := p.Role == spec.Role && p.Index == spec.Index && p.Indexed == spec.Indexed && p.Leads == spec.Leads
	sameRoom := p.Shape == spec.Shape && p.NodeName == spec.NodeName && slices.Equal(p.Request, spec.Request) && p.Devices.same(spec.Devices)
	sameRecord := p.Admitted == spec.Admitted && p.AdmittedPool == spec.AdmittedPool && p.BackfillUntil.Equal(spec.BackfillUntil)
	samePhase := p.Gated == spec.Gated && p.GraceEnds.Equal(spec.GraceEnds) && p.Evicted.Equal(spec.Evicted)
	if same := sameGang && samePart && sameRoom && sameRecord && samePhase; !same {
		return false
	}
	p.gang.countNomination(p, -1)
	p.PodSpec = spec
	p.gang.countNomination(p, 1)
	return true
}

// UpdatePod takes the pod's phase from the spec, so it ends the pod's part in a plan.
func (s *Store) UpdatePod(p *Pod, spec PodSpec) {
	s.change(p, func() {
		p.PodSpec, p.asked = spec, nil
		s.readSpec(p)
	})
}

// RemovePod is for a pod that has finished or is really gone.
func (s *Store) RemovePod(p *Pod) {
	s.detach(p)
	s.forgetIfUnused(p.node)
	delete(s.pods, p.Object.UID)
	p.phase, p.node, p.queue, p.gang = Gone, nil, nil, nil
}

// Spot is a pod's place, and what it gets there.
type Spot struct {
	Pod  *Pod
	Node *Node
	// Request and Devices take the place of the pod's own.
	Request resource.Amounts
	Devices *Devices
}

// Place charges a pending pod to its gang's queue.
func (s *Store) Place(at Spot, standing Standing, backfillUntil time.Time) {
	p := at.Pod
	s.change(p, func() {
		if p.Devices != nil {
			p.asked = new(p.PodSpec)
			p.Request, p.Devices = at.Request, at.Devices
		}
		p.phase, p.node, p.queue, p.recorded = Placed, at.Node, p.gang.queue, true
		p.pool, p.poolRecorded = at.Node.pool, at.Node.pool.Name != ""
		p.AdmittedProtected = p.gang.spec.NotPreemptible && (p.gang.runsSince.IsZero() || p.gang.StartedProtected())
		s.placings++
		p.placedAt, p.placing, p.standing, p.BackfillUntil = s.now, s.placings, standing, backfillUntil
	})
}

// Commit is for a placed pod whose plan can no longer be called off.
func (s *Store) Commit(p *Pod) {
	p.gang.phases[Placed]--
	p.gang.phases[Binding]++
	p.phase = Binding
}

// Withdraw is for a placed pod whose plan is called off.
func (s *Store) Withdraw(p *Pod) { s.change(p, func() { p.phase = Withdrawn }) }

// Return makes a pod that has a node only in a plan pending again.
func (s *Store) Return(p *Pod) {
	spec := *cmp.Or(p.asked, &p.PodSpec)
	spec.BackfillUntil = time.Time{}
	s.UpdatePod(p, spec)
}

// Evict is for a bound pod that gets at most that long to exit.
func (s *Store) Evict(p *Pod, grace time.Duration) {
	s.change(p, func() { p.phase, p.evictedUntil = Leaving, s.now.Add(min(grace, p.GracePeriod())) })
	if p.gang.Live() == 0 {
		p.gang.runsSince = time.Time{}
	}
}

// Recharge is for an Unrecorded pod. Once final, its queue stays, and so does its pool if it is in one.
func (s *Store) Recharge(p *Pod, q *quota.Queue, final bool) {
	s.change(p, func() {
		if !p.recorded {
			p.queue, p.recorded = q, final
		}
		p.poolRecorded = p.poolRecorded || final && p.pool.Name != ""
	})
}

// NoteSuccess is for a pod that is not gone yet.
func (s *Store) NoteSuccess(p *Pod) { s.change(p, func() { p.succeeded = true }) }

func (s *Store) readSpec(p *Pod) {
	p.gang = s.gangNamed(p.GangKey)
	if p.NodeName == "" {
		p.phase, p.node, p.queue, p.recorded, p.placedAt, p.standing = Pending, nil, nil, false, time.Time{}, 0
		if p.pool, p.poolRecorded = nil, false; p.Gated {
			p.phase = Gated
		}
		return
	}
	n := s.nodeNamed(p.NodeName)
	switch {
	case p.poolRecorded && p.node == n:
	case p.AdmittedPool != "":
		p.pool, p.poolRecorded = s.queues.Pool(p.AdmittedPool), true
	case p.node != n:
		p.pool, p.poolRecorded = n.pool, false
	}
	p.phase, p.node = Bound, n
	if p.Victim() || !p.GraceEnds.IsZero() {
		p.phase = Leaving
	}
	switch {
	case p.gang == nil || p.recorded:
	case p.Admitted != "":
		p.queue, p.recorded = s.queues.Named(p.Admitted), true
	default:
		p.queue = p.gang.queue
	}
}
