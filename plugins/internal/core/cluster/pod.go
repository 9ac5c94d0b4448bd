package cluster

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// PodSpec is a pod as the API server has it. Unbound pods that are terminating do not exist here.
type PodSpec struct {
	Object *corev1.Pod
	// GangKey is zero for another scheduler's pod.
	GangKey GangKey
	// Request is what the pod takes of its node. It includes one of the resource "pods".
	Request resource.Amounts
	// Devices is nil for a pod that DRA has no part in.
	Devices *Devices
	// Shape is the same for pods that fit the same nodes.
	Shape uint64
	// Revision tells the pods of one template from those of another, in a gang that rolls out.
	Revision string
	Priority int32
	// Role is empty for a pod that has none.
	Role string
	// Index counts from zero within the role, if Indexed. It decides the pod's group.
	Index   int
	Indexed bool
	// Leads means that the others are of no use without it, as with a Ray head. It starts first and goes last.
	Leads bool
	// NodeName is where the pod is bound, and Admitted and AdmittedPool are the queue and the pool on its record.
	NodeName, Admitted, AdmittedPool string
	Nominated                        string
	// Repairs means that the nomination is for a gang under repair that has no pod left to show it.
	Repairs bool
	Started time.Time
	// GraceEnds is set once the pod is terminating.
	GraceEnds time.Time
	// Evicted is when Muster marked the pod as a victim. EvictedAlone means that the rest of its gang was to stay.
	Evicted       time.Time
	EvictedAlone  bool
	BackfillUntil time.Time
	// GangStarted is on the record of a pod that has joined a running gang.
	GangStarted time.Time
	// AdmittedProtected is on the record of a pod whose gang started as not preemptible.
	AdmittedProtected bool
	// Checkpoint is when the pod last saved its work, by its own word.
	Checkpoint time.Time

	Gated, NeverPreempts bool
	// Critical pods are never victims.
	Critical bool
	// Finite pods run to completion.
	Finite bool
	// Replaced means that a controller may put another pod in its place.
	Replaced               bool
	HasRequiredPodAffinity bool
	// HasClaims means that the pod has volumes or devices of its own, so that it may fit where others of its shape do not.
	HasClaims bool
}

// GracePeriod is the pod's own, however long.
func (p *PodSpec) GracePeriod() time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if own := p.Object.Spec.TerminationGracePeriodSeconds; own != nil {
		seconds = min(*own, 1<<30)
	}
	return time.Duration(seconds) * time.Second
}

// Phase is how far a pod has come. From Placed to Leaving it has a node and is charged.
type Phase uint8

// The phases.
const (
	Gated Phase = iota
	Pending
	// Placed is in a plan that can still be called off.
	Placed
	// Binding is in a plan that cannot, and is not known to be bound yet.
	Binding
	Bound
	// Withdrawn is in a plan that was called off, and is about to be pending again.
	Withdrawn
	// Leaving is terminating or evicted. It stays charged: it holds its GPUs through the grace period.
	Leaving
	Gone
)

// Standing is how well its queue's guarantee covered a gang when it took its room from others. More is better, and
// zero is for all other room. It is the first key of preempt's rank.
type Standing uint8

// Pod is a pod and what the core knows of it. Only the Store changes it.
type Pod struct {
	PodSpec
	// Phantom stands in for a pod like this one that does not exist yet.
	Phantom bool

	phase Phase
	gang  *Gang
	node  *Node
	cell  Cell
	// queue is nil for another scheduler's pod. recorded means that it is final.
	queue    *quota.Queue
	recorded bool
	// user is as the pod was last charged.
	user string
	// pool is the first with a name that its node was in, unless its record says otherwise.
	pool         *quota.Pool
	poolRecorded bool
	// charge is always the pool's price of Request and paysFor.
	charge, paysFor resource.Amounts
	// asked is the spec of a pod with devices before a plan gave it some.
	asked    *PodSpec
	standing Standing
	// arrived and placedAt are finer than the API server's whole seconds, where the core saw them happen.
	arrived, placedAt time.Time
	// placing counts the placements up to its own. It is zero for a pod that was found bound.
	placing uint64
	// evictedUntil is the end of the grace period that the core gave its victim, before the API server has heard of it.
	evictedUntil time.Time
	succeeded    bool
}

// Phase is Gone for a phantom.
func (p *Pod) Phase() Phase { return p.phase }

// Gang is nil for another scheduler's pod.
func (p *Pod) Gang() *Gang { return p.gang }

// Node is nil unless the pod takes room on one.
func (p *Pod) Node() *Node { return p.node }

// Queue is the one that the pod is charged to, which need not be its gang's any more.
func (p *Pod) Queue() *quota.Queue { return p.queue }

// User is whom a pod that has a Queue is charged to there.
func (p *Pod) User() string { return p.user }

// Charge is what the pod's queue pays for it. Quota reads this, and nodes read Request.
func (p *Pod) Charge() resource.Amounts { return p.charge }

// Standing does not change while the pod runs, but for changes from outside that wipe it.
func (p *Pod) Standing() Standing { return p.standing }

// Arrived is when the pod began to wait.
func (p *Pod) Arrived() time.Time { return p.arrived }

// Recorded means that the pod's queue is final.
func (p *Pod) Recorded() bool { return p.recorded }

// Unrecorded means that the pod is bound, and that its record lacks its queue or the pool that it is in.
func (p *Pod) Unrecorded() bool {
	return p.queue != nil && p.NodeName != "" && (!p.recorded || !p.poolRecorded && p.pool.Name != "")
}

// Succeeded can be known before the pod is gone.
func (p *Pod) Succeeded() bool { return p.succeeded }

// Waiting means that the pod has no node, not even in a plan.
func (p *Pod) Waiting() bool { return p.phase <= Pending }

// Live means that the pod counts towards its gang's minimum.
func (p *Pod) Live() bool { return Placed <= p.phase && p.phase <= Bound }

// Exiting means that the pod will leave its node without anyone's help.
func (p *Pod) Exiting() bool { return p.phase == Withdrawn || p.phase == Leaving }

// Victim means that Muster has evicted the pod.
func (p *Pod) Victim() bool { return !p.evictedUntil.IsZero() || !p.Evicted.IsZero() }

// Like returns a phantom of the pod.
func (p *Pod) Like() *Pod {
	return &Pod{PodSpec: p.PodSpec, Phantom: true, phase: Gone, charge: p.Request, cell: p.cell}
}

// RunsSince is zero for a pod that has no node.
func (p *Pod) RunsSince() time.Time { return cmp.Or(p.placedAt, p.Started) }

// GoneBy is the end of an exiting pod's grace period. It is zero for one that has none, and goes at once.
func (p *Pod) GoneBy() time.Time { return moment.Earliest(p.GraceEnds, p.evictedUntil) }

// Ends returns when the pod is expected to be gone. It is zero when that is not known.
func (p *Pod) Ends() time.Time {
	if p.phase == Leaving {
		return p.GoneBy()
	}
	if p.gang == nil || p.gang.spec.Runtime == 0 || p.RunsSince().IsZero() {
		return time.Time{}
	}
	return moment.Earliest(p.RunsSince().Add(p.gang.spec.Runtime), p.gang.spec.Deadline)
}

// Vacates is Ends as a reservation sees it. A pod that backfills has no more time, whatever its gang states later.
func (p *Pod) Vacates() time.Time {
	if p.phase == Leaving {
		return p.GoneBy()
	}
	return moment.Earliest(p.Ends(), p.BackfillUntil)
}

// Temporary means that a reservation may count on the pod's end.
func (p *Pod) Temporary() bool { return p.Finite || !p.BackfillUntil.IsZero() }

// OverdueAfter allows for the time between a pod's placement and its start, and between its end and our news of it.
const OverdueAfter = 2 * time.Second

// OverrunsAt is zero for a pod that does not backfill.
func (p *Pod) OverrunsAt() time.Time {
	if !p.Live() {
		return time.Time{}
	}
	return moment.After(p.BackfillUntil, OverdueAfter)
}

// OlderFirst orders any two pods.
func OlderFirst(a, b *Pod) int {
	if c := a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time); c != 0 {
		return c
	}
	// Shorter names go first, so that worker-2 comes before worker-10.
	return cmp.Or(cmp.Compare(len(a.Object.Name), len(b.Object.Name)), cmp.Compare(a.Object.Name, b.Object.Name),
		cmp.Compare(a.Object.UID, b.Object.UID))
}
