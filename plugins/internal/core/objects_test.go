package core_test

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

const namespace = "test"

const (
	cpu = iota
	gpu
	podSlots
)

var resourceNames = [...]corev1.ResourceName{cpu: corev1.ResourceCPU, gpu: "nvidia.com/gpu", podSlots: corev1.ResourcePods}

// amounts is in whole units. In a limit, zero is unlimited and forbidden allows none.
type amounts [len(resourceNames)]int

const forbidden = -1

func gpus(n int) amounts               { return amounts{gpu: n} }
func cpus(n int) amounts               { return amounts{cpu: n} }
func cpusAndGPUs(cpus, n int) amounts  { return amounts{cpu: cpus, gpu: n} }
func (a amounts) isZero() bool         { return a == amounts{} }
func (a amounts) withoutPods() amounts { return cpusAndGPUs(a[cpu], a[gpu]) }
func (a amounts) String() string       { return fmt.Sprintf("%dc%dg", a[cpu], a[gpu]) }

func (a amounts) plus(b amounts) amounts {
	for r := range a {
		a[r] += b[r]
	}
	return a
}

func (a amounts) minus(b amounts) amounts { return a.plus(b.times(-1)) }

func (a amounts) times(n int) amounts {
	for r := range a {
		a[r] *= n
	}
	return a
}

func (a amounts) atLeast(b amounts) amounts {
	for r := range a {
		a[r] = max(a[r], b[r])
	}
	return a
}

// beyond is the part of a that b does not cover.
func (a amounts) beyond(b amounts) amounts { return a.minus(b).atLeast(amounts{}) }

// fitsIn looks only at the resources that a asks for.
func (a amounts) fitsIn(room amounts) bool { return a.countIn(room) > 0 }

const unlimited = 1 << 30

func (a amounts) countIn(room amounts) int {
	count := unlimited
	for r, n := range a {
		if n > 0 {
			count = min(count, max(0, room[r])/n)
		}
	}
	return count
}

func (a amounts) list() corev1.ResourceList {
	list := corev1.ResourceList{}
	for r, n := range a {
		if n > 0 {
			list[resourceNames[r]] = *resource.NewQuantity(int64(n), resource.DecimalSI)
		}
	}
	return list
}

func amountsOf(list corev1.ResourceList) (a amounts) {
	for r, name := range resourceNames {
		quantity := list[name]
		a[r] = int(quantity.Value())
	}
	return a
}

type node struct {
	*corev1.Node
	capacity amounts
	// devices is the part of capacity that DRA gives out.
	devices amounts
}

// unreachable means that its pods never exit.
func (n *node) unreachable() bool {
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable })
}

// refuses says why the node takes no pod with that selector. No pod here has a toleration.
func (n *node) refuses(selector map[string]string) string {
	for key, value := range selector {
		if n.Labels[key] != value {
			return "node(s) didn't match Pod's node affinity/selector"
		}
	}
	switch {
	case n.Spec.Unschedulable:
		return "node(s) were unschedulable"
	case len(n.Spec.Taints) > 0:
		return "node(s) had untolerated taint(s)"
	default:
		return ""
	}
}

type queue struct {
	name, parent      string
	guaranteed, limit amounts
	userLimit         amounts
	fairShare         bool
	halfLife          time.Duration
	expedite          []string
	pools             []poolQuota
	weight, priority  int32
	strict, suspended bool
	// closed has a namespaceSelector that does not select the jobs' namespace.
	closed bool

	starvationTimeout, repairTimeout, reservationTimeout time.Duration
	minRuntime, maxRuntime                               time.Duration
}

func defaultQueue(name string) *queue {
	return &queue{name: name, weight: 1, starvationTimeout: 10 * time.Minute, repairTimeout: 30 * time.Minute, reservationTimeout: time.Hour}
}

func (q *queue) String() string {
	return fmt.Sprintf("parent=%q guaranteed=%s limit=%s pools=%+v strict=%t suspended=%t closed=%t priority=%d runtime=%s..%s %s",
		q.parent, q.guaranteed, q.limit, q.pools, q.strict, q.suspended, q.closed, q.priority, q.minRuntime, q.maxRuntime, q.fairness())
}

func (q *queue) left(used amounts) amounts { return left(q.limit, used) }

// left is what a limit allows beside that usage.
func left(limits, used amounts) (left amounts) {
	for r, limit := range limits {
		if left[r] = max(0, limit) - used[r]; limit == 0 {
			left[r] = unlimited
		}
	}
	return left
}

// job is a workload whose controller keeps replicas pods in existence, less those that have succeeded.
type job struct {
	name, queue, user string
	replicas, minimum int
	roles             []*role
	// sizes are dealt to the pods in turn.
	sizes        []amounts
	minResources amounts
	priority     int32
	selector     map[string]string
	image        string
	// wishes is how many more GPUs each pod takes if it can. shares names a device that the pods share with all that name it.
	wishes int
	shares string
	// revision is zero for a job that does not roll out.
	revision int
	// successors is how many more pods the owner says that it will create.
	successors int

	runtime, grace                      time.Duration
	created, deadline                   time.Time
	requiredTopology, preferredTopology string
	// lentUntil is the end of its last backfill.
	lentUntil time.Time

	// A service's pods never finish, a polite job never preempts, and a guarded one has a budget that allows no disruption.
	service, polite, guarded bool
	// grouped is a gang of several owners, which has no desired size.
	grouped bool
	// gradual creates a pod only once all before it run.
	gradual bool
	// bare pods have no controller.
	bare bool
	// A critical job is part of the system.
	critical, notPreemptible bool

	pods      []*pod
	succeeded int
	ran       bool
	// since is when it last started with nothing running and nothing kept for a repair.
	since time.Time
}

func (j *job) wanted() int { return max(0, j.replicas-j.succeeded) }

// needed is the minimum, which is never more than the owner still wants.
func (j *job) needed() int {
	wanted := j.wanted()
	for _, r := range j.roles {
		wanted -= r.wanted() % r.together()
	}
	return min(j.minimum, max(1, wanted))
}

func (j *job) count(test func(*pod) bool) (n int) {
	for _, p := range j.pods {
		if test(p) {
			n++
		}
	}
	return n
}

// pod is a pod as the API server has it, and its part in a plan.
type pod struct {
	object *corev1.Pod
	// job is nil for another scheduler's pod.
	job             *job
	role            *role
	index, revision int
	// request is what the pod takes of its node, and asked the least that it would.
	request, asked amounts
	priority       int32
	image          string
	finite, gated  bool

	node, admitted, admittedPool, nominated    string
	started, graceEnds, evicted, backfillUntil time.Time
	checkpoint, gangStarted                    time.Time
	evictedAlone, admittedProtected            bool
	// told is the message that was written with its nomination.
	told string

	// plan is set from the pod's placement until it is bound or given back.
	plan *plan
	spot assignment
	// withdrawn means that its plan is called off.
	withdrawn bool
}

// refusal is that a node's kubelet has refused one of a job's pods.
type refusal struct {
	job  *job
	node string
	at   time.Time
}

// plan is the pods that one turn has placed.
type plan struct {
	// broken means that a member went before all had arrived.
	arrived, broken bool
}

func (p *pod) uid() types.UID { return p.object.UID }
func (p *pod) String() string { return p.object.Name }

// on is the node that the pod takes room on, and chargedTo is its queue.
func (p *pod) on() string {
	if p.plan != nil {
		return p.spot.node
	}
	return p.node
}

func (p *pod) chargedTo() string {
	if p.plan != nil {
		return p.spot.queue
	}
	return p.admitted
}

func anyPod(*pod) bool          { return true }
func isPending(p *pod) bool     { return p.on() == "" }
func isLive(p *pod) bool        { return p.on() != "" && p.graceEnds.IsZero() && !isWithdrawn(p) }
func isWithdrawn(p *pod) bool   { return p.plan != nil && p.withdrawn }
func isRunning(p *pod) bool     { return p.node != "" && p.graceEnds.IsZero() }
func isLost(p *pod) bool        { return isTerminating(p) && p.evicted.IsZero() }
func isTerminating(p *pod) bool { return !p.graceEnds.IsZero() }

func those(pods []*pod, test func(*pod) bool) []*pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !test(p) })
}

func requestOf(pods []*pod, test func(*pod) bool) (sum amounts) {
	for _, p := range pods {
		if test(p) {
			sum = sum.plus(p.request)
		}
	}
	return sum
}

// The rest is what the scheduler says.

type assignment struct {
	node, queue, pool          string
	request                    amounts
	backfillUntil, gangStarted time.Time
	protected, open            bool
}

type eviction struct {
	// preemptor is nil if the pods go for their own gang's sake.
	preemptor *job
	nominee   *pod
	// nominated and told are written on the nominee.
	nominated, told string
	// maxGrace is zero for no bound.
	maxGrace time.Duration
	victims  []victims
}

type victims struct {
	job   *job
	cause string
	pods  []*pod
	whole bool
}

// withUnbound adds the members whose plan was called off in place of an eviction.
func (v victims) withUnbound() []*pod { return slices.Concat(v.pods, those(v.job.pods, isWithdrawn)) }

type notice struct {
	reason             v1alpha1.Reason
	message, nominated string
}

const forRepair, forPreemption, forStarvation, forMinResources = "repair", "preemption", "reservation", "minResources"

type hold struct {
	job     *job
	kind    string
	slots   []slot
	awaited []types.UID
	made    time.Time
}

// slot has no node while only the quota is kept.
type slot struct {
	node, pool, role string
	index            int
	request, shared  amounts
	// bulk is a piece of minResources.
	bulk bool
}

func (h hold) awaits(p *pod) bool { return slices.Contains(h.awaited, p.uid()) }

func (h hold) forPods() []slot {
	return slices.DeleteFunc(slices.Clone(h.slots), func(s slot) bool { return s.bulk })
}

func (h hold) housed() hold {
	h.slots = slices.DeleteFunc(slices.Clone(h.slots), func(s slot) bool { return s.node == "" })
	return h
}

func (h hold) total() (sum amounts) {
	for _, s := range h.slots {
		sum = sum.plus(s.request).plus(s.shared)
	}
	return sum
}

func (h hold) on(node string) (sum amounts) {
	for _, s := range h.slots {
		if s.node == node {
			sum = sum.plus(s.request)
		}
	}
	return sum
}

func (s slot) String() string {
	return fmt.Sprintf("%s%s=%s", s.node, s.pool, s.request.plus(s.shared))
}
