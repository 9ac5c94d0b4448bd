package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PodSpec is a pod as the API server has it. Unbound pods that are terminating do not exist here.
type PodSpec struct {
	Object *corev1.Pod
	// Gang is zero for another scheduler's pod.
	Gang GangKey
	// Request includes one of the resource "pods".
	Request Amounts
	// Shape is the same for pods that fit the same nodes.
	Shape uint64
	// Revision tells the pods of one template from those of another, in a gang that rolls out.
	Revision string
	Priority int32
	// Node is where the pod is bound, and Admitted is the queue on its record.
	Node, Admitted string
	Nominated      string
	Started        time.Time
	// Deadline is when a terminating pod's grace period ends.
	Deadline time.Time
	// Evicted is when Muster marked the pod as a victim.
	Evicted       time.Time
	BackfillUntil time.Time

	Gated, NeverPreempts bool
	// Finite pods run to completion.
	Finite bool
	// Replaced means that a controller may put another pod in its place.
	Replaced bool
	// Clings means that the pod has required affinity to other pods.
	Clings bool
	// Claims means that the pod has volumes or devices of its own, so that it may fit where others of its shape do not.
	Claims bool
}

type podState uint8

const (
	gated podState = iota
	pending
	// placed is in a plan, and not known to be bound yet.
	placed
	bound
	// leaving is terminating or evicted. It stays charged: it holds its GPUs through the grace period.
	leaving
	gone
)

// Pod is a pod and what the core knows of it.
type Pod struct {
	PodSpec
	// Phantom stands in for a pod like this one that does not exist yet.
	Phantom bool

	state podState
	gang  *Gang
	// node and queue are set in the states placed, bound and leaving. Another scheduler's pod has no queue.
	node  *Node
	queue *Queue
	plan  *Plan
	// awaitedBy is the one hold that counts on the pod's exit.
	awaitedBy *hold
	// arrived and started are finer than the API server's whole seconds, where the core saw them happen.
	arrived, started time.Time
	// recorded means that queue is final.
	recorded, evicted, succeeded, stranded bool
}

// Gone reports whether the pod has finished or was deleted.
func (p *Pod) Gone() bool { return p.state == gone }

// Pending reports whether the pod has no node, not even in a plan.
func (p *Pod) Pending() bool { return p.state <= pending }

func (p *Pod) live() bool { return p.state == placed || p.state == bound }

func (p *Pod) victim() bool { return p.evicted || !p.Evicted.IsZero() }

func (p *Pod) phantom() *Pod { return &Pod{PodSpec: p.PodSpec, Phantom: true, state: gone} }

func olderFirst(a, b *Pod) int {
	if c := a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time); c != 0 {
		return c
	}
	// Shorter names go first, so that worker-2 comes before worker-10.
	return cmp.Or(cmp.Compare(len(a.Object.Name), len(b.Object.Name)), cmp.Compare(a.Object.Name, b.Object.Name),
		cmp.Compare(a.Object.UID, b.Object.UID))
}

// Pod returns nil for a pod that is not known.
func (s *State) Pod(uid types.UID) *Pod { return s.pods[uid] }

// SetPod adds or updates a pod.
func (s *State) SetPod(spec PodSpec) {
	p := s.pods[spec.Object.UID]
	if p == nil {
		s.addPod(spec)
		return
	}
	if p.plan != nil && spec.Node == "" && spec.Gang == p.Gang {
		// The plan stands as it was made. Return is followed by the pod as it is then.
		return
	}
	if p.plan != nil {
		s.leavePlan(p, spec.Node != "")
	}
	if p.gang != nil && p.state != placed && !maps.Equal(p.Object.Annotations, spec.Object.Annotations) {
		s.Redescribe(p.Gang)
	}
	// Only the Placer reads these.
	if !maps.Equal(p.Object.Labels, spec.Object.Labels) ||
		len(p.Object.Status.ResourceClaimStatuses) != len(spec.Object.Status.ResourceClaimStatuses) {
		s.Reconsider()
	}
	if p.state != placed && sameForDecisions(&p.PodSpec, &spec) {
		p.PodSpec = spec
		return
	}
	s.updatePod(p, spec)
}

func sameForDecisions(a, b *PodSpec) bool {
	return a.Gang == b.Gang && a.Shape == b.Shape && a.Revision == b.Revision && a.Node == b.Node && a.Admitted == b.Admitted &&
		a.Gated == b.Gated && a.Deadline.Equal(b.Deadline) && a.Evicted.Equal(b.Evicted) && slices.Equal(a.Request, b.Request)
}

// watchLag is how old a new pod may be and still count as having arrived just now.
const watchLag = 2 * time.Second

func (s *State) addPod(spec PodSpec) {
	p := &Pod{PodSpec: spec, arrived: spec.Object.CreationTimestamp.Time}
	if s.now.Sub(p.arrived).Abs() < watchLag {
		p.arrived = s.now
	}
	s.pods[spec.Object.UID] = p
	s.attachAsStored(p)
	if p.gang != nil {
		s.Redescribe(p.Gang)
		s.retry(p.gang)
	}
	if p.node != nil {
		s.intruded(p.node)
	}
}

func (s *State) updatePod(p *Pod, spec PodSpec) {
	before := *p
	s.detach(p)
	p.PodSpec = spec
	s.attachAsStored(p)

	if p.awaitedBy != nil {
		// That gang's alarm depends on the pod's deadline.
		s.holdChanged(p.awaitedBy)
	}
	if before.gang != p.gang {
		s.Redescribe(before.Gang)
		s.Redescribe(p.Gang)
	}
	if p.gang != nil && (before.state != placed || p.state != bound) {
		s.Redescribe(p.Gang)
		s.retry(p.gang)
	}
	if before.live() && p.state == leaving {
		s.lose(p)
		s.WakeSoon()
	}
	if before.node != nil && (before.node != p.node || before.queue != p.queue || len(before.Request.beyond(p.Request)) > 0) {
		s.Wake()
	}
	if p.node != nil && (before.node != p.node || len(p.Request.beyond(before.Request)) > 0) {
		s.intruded(p.node)
	}
	if before.state == placed {
		s.progressed(p)
	}
}

// RemovePod is for a pod that has finished or is really gone.
func (s *State) RemovePod(uid types.UID) {
	p := s.pods[uid]
	if p == nil {
		return
	}
	binding := p.plan != nil && p.plan.open
	if p.plan != nil {
		s.leavePlan(p, false)
	}
	if p.state == bound || binding {
		s.lose(p)
	}
	if node := p.node; node != nil {
		if !p.victim() {
			s.era++
		}
		if p.Finite {
			s.Wake()
		} else {
			s.widenHorizon()
		}
		defer s.forgetIfUnused(node)
	}
	s.stopAwaiting(p)
	s.detach(p)
	delete(s.pods, uid)
	if p.gang != nil {
		s.Redescribe(p.Gang)
		s.retry(p.gang)
	}
	p.state, p.node, p.queue, p.gang = gone, nil, nil, nil
}

// attachAsStored takes the pod's state from its spec.
func (s *State) attachAsStored(p *Pod) {
	p.gang = nil
	if p.Gang != (GangKey{}) {
		p.gang = s.gang(p.Gang)
	}
	switch {
	case p.Node == "" && p.Gated:
		p.state = gated
	case p.Node == "":
		p.state = pending
	case p.victim() || !p.Deadline.IsZero():
		p.state = leaving
	default:
		p.state = bound
	}
	switch {
	case p.Node == "":
		p.node, p.queue, p.recorded = nil, nil, false
	case p.gang == nil:
		p.node = s.node(p.Node)
	case p.recorded:
		p.node = s.node(p.Node)
	case p.Admitted != "":
		p.node, p.queue, p.recorded = s.node(p.Node), s.queue(p.Admitted), true
	default:
		p.node, p.queue = s.node(p.Node), p.gang.queue
		p.gang.unrecorded = true
	}
	s.attach(p)
}

// attach and detach are the only code that changes usage, so that it is always the sum over the pods.
func (s *State) attach(p *Pod) {
	if p.node != nil {
		p.node.pods = append(p.node.pods, p)
	}
	if p.gang != nil {
		p.gang.add(p)
	}
	s.count(p, Amounts.Plus, 1)
}

func (s *State) detach(p *Pod) {
	if p.node != nil {
		p.node.pods = without(p.node.pods, p)
	}
	if p.gang != nil {
		p.gang.remove(p)
	}
	s.count(p, Amounts.minus, -1)
}

func (s *State) count(p *Pod, apply func(a, b Amounts) Amounts, sign int) {
	if p.node != nil {
		p.node.used = apply(p.node.used, p.Request)
		s.cluster.used = apply(s.cluster.used, p.Request)
	}
	if p.queue != nil {
		p.queue.charge(p, apply, sign)
		s.treeStale = s.treeStale || p.queue.unused()
	}
	if g := p.gang; g != nil {
		if p.live() {
			g.charged = apply(g.charged, p.Request)
		}
		s.unsettle(g)
	}
	if p.awaitedBy != nil || p.gang != nil && len(p.gang.spec.Floor) > 0 {
		s.heldStale = true
	}
}

// ends returns when the pod is expected to be gone. It is zero when that is not known.
func (p *Pod) ends() time.Time {
	if !p.Deadline.IsZero() {
		return p.Deadline
	}
	if p.gang == nil || p.gang.spec.Runtime == 0 {
		return time.Time{}
	}
	started := p.started
	if started.IsZero() {
		started = p.Started
	}
	if started.IsZero() {
		return time.Time{}
	}
	return earliest(started.Add(p.gang.spec.Runtime), p.gang.spec.Deadline)
}

// vacates is ends as a reservation sees it. A pod that backfills has no more time, whatever its gang states later.
func (p *Pod) vacates() time.Time {
	if !p.Deadline.IsZero() {
		return p.Deadline
	}
	return earliest(p.ends(), p.BackfillUntil)
}

// temporary means that a reservation may count on the pod's end.
func (p *Pod) temporary() bool { return p.Finite || !p.BackfillUntil.IsZero() }

const (
	// stuckAfter is how long past its grace period a pod may take before nobody counts on its exit.
	stuckAfter = 5 * time.Second
	// overdueAfter allows for the time between a pod's placement and its start, and between its end and our news of it.
	overdueAfter = 2 * time.Second
)

func (s *State) stuck(p *Pod) bool {
	return !p.Deadline.IsZero() && !s.now.Before(p.Deadline.Add(stuckAfter))
}
