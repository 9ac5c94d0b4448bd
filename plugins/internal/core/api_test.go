package core_test

// This file translates between the tests' world and the core. No other test names anything of the core.

import (
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/forecast"
	corehold "muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

const (
	// wakeDelay is the longest that the core puts off a retry, to gather events.
	wakeDelay = news.GatherFor

	// briefHold is how long a firm hold may last before those who wait are told of it.
	briefHold = decide.BriefHold

	maxRequest, maxMinimum = resource.MaxRequest, cluster.MaxMinimum

	byPriority = string(preempt.Priority)
	byReclaim  = string(preempt.Reclaim)
	byOverrun  = string(preempt.BackfillOverrun)

	byQueuePriority = string(preempt.QueuePriority)
	byMaxRuntime    = string(preempt.MaxRuntime)
)

func toCore(a amounts) (converted resource.Amounts) {
	for r, n := range a {
		if n != 0 {
			converted = append(converted, resource.Amount{Name: resourceNames[r], Value: int64(max(0, n)) * coreUnits[r]})
		}
	}
	return converted
}

func fromCore(a resource.Amounts) (converted amounts) {
	for r, name := range resourceNames {
		converted[r] = int(a.Get(name) / coreUnits[r])
	}
	return converted
}

var coreUnits = [len(resourceNames)]int64{cpu: 1000, gpu: 1, podSlots: 1}

func readRequest(list corev1.ResourceList) map[corev1.ResourceName]int64 {
	read := map[corev1.ResourceName]int64{}
	for _, a := range resource.AmountsOf(list, resource.MaxRequest) {
		read[a.Name] = a.Value
	}
	return read
}

func keyOf(j *job) cluster.GangKey {
	if j == nil {
		return cluster.GangKey{}
	}
	return cluster.GangKey{Kind: "job", Namespace: namespace, Name: j.name}
}

func revisionOf(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func devicesOf(p *pod) *cluster.Devices {
	if p.job == nil || p.job.wishes == 0 && p.job.shares == "" {
		return nil
	}
	devices := &cluster.Devices{Base: toCore(p.asked)}
	if p.job.wishes > 0 && p.node == "" {
		devices.Options = []resource.Amounts{toCore(gpus(p.job.wishes)), nil}
	}
	if p.job.shares != "" {
		devices.Held = []cluster.Device{{ID: p.job.shares, Charge: toCore(gpus(1)), Shared: true}}
	}
	return devices
}

func podSpec(p *pod) cluster.PodSpec {
	shape := fnv.New64()
	fmt.Fprint(shape, p.asked, p.object.Spec.NodeSelector)
	if devicesOf(p) != nil {
		fmt.Fprint(shape, p.job.wishes, p.job.shares)
	}
	spec := cluster.PodSpec{
		Devices: devicesOf(p), AdmittedPool: p.admittedPool,
		Object: p.object, GangKey: keyOf(p.job), Request: toCore(p.request), Shape: shape.Sum64(), Revision: revisionOf(p.revision),
		Priority: p.priority, NodeName: p.node, Admitted: p.admitted, Nominated: p.nominated, Started: p.started,
		GraceEnds: p.graceEnds, Evicted: p.evicted, EvictedAlone: p.evictedAlone, BackfillUntil: p.backfillUntil,
		Repairs:    p.nominated != "" && strings.HasSuffix(p.told, explain.RepairNote),
		Checkpoint: p.checkpoint, GangStarted: p.gangStarted, AdmittedProtected: p.admittedProtected, Critical: p.job != nil && p.job.critical,
		HasClaims: devicesOf(p) != nil, Gated: p.gated, NeverPreempts: p.job != nil && p.job.polite, Finite: p.finite, Replaced: p.job != nil && !p.job.bare,
	}
	if r := p.role; r != nil {
		if spec.Role, spec.Leads, spec.Indexed = r.name, r.leads, r.indexed; r.indexed {
			spec.Index = p.index
		}
	}
	return spec
}

func roleSpec(j *job, r *role) cluster.Role {
	spec := cluster.Role{
		Name: r.name, Minimum: r.needed(), Desired: r.wanted(), Keep: r.wanted(), Succeeded: r.succeeded > 0,
		GroupSize: r.groupSize, GroupTopology: r.groupKey, Anywhere: r.anywhere, Later: r.later || r.gradual,
	}
	if spec.Later {
		size := r.size.plus(amounts{podSlots: 1})
		object := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: j.selector}}
		spec.Template = new(podSpec(&pod{object: object, job: j, role: r, request: size, asked: size, priority: j.priority + r.priority, finite: !j.service}))
	}
	return spec
}

func gangSpec(j *job) cluster.GangSpec {
	spec := cluster.GangSpec{
		Created: j.created, Queue: j.queue, Minimum: j.needed(), Succeeded: j.succeeded > 0, Desired: j.wanted(), Keep: j.wanted(),
		Successors: j.successors, CreatesPodsGradually: j.gradual, Revision: revisionOf(j.revision), MinResources: toCore(j.minResources),
		Runtime: j.runtime, Deadline: j.deadline, RequiredTopology: j.requiredTopology, PreferredTopology: strings.Fields(j.preferredTopology),
		NotPreemptible: j.notPreemptible, User: j.user,
	}
	for _, r := range j.roles {
		spec.Roles = append(spec.Roles, roleSpec(j, r))
	}
	if j.grouped {
		spec.Desired = -1
	}
	return spec
}

func queueSpec(q *queue) quota.Spec {
	spec := quota.Spec{
		Name: q.name, Parent: q.parent, Overall: quota.Bounds{Guaranteed: toCore(q.guaranteed), Limit: toCore(q.limit)}, Weight: q.weight,
		Strict: q.strict, Suspended: q.suspended, StarvationTimeout: q.starvationTimeout, RepairTimeout: q.repairTimeout,
		ReservationTimeout: q.reservationTimeout, Priority: q.priority, Runtime: quota.Tenure{Min: q.minRuntime, Max: q.maxRuntime},
	}
	spec.FairShare, spec.UserLimit, spec.HalfLife, spec.Expedite = q.fairShare, toCore(q.userLimit), q.halfLife, q.expedite
	for _, pool := range q.pools {
		spec.Pools = append(spec.Pools, quota.PoolSpec{Name: pool.name, Bounds: quota.Bounds{Guaranteed: toCore(pool.guaranteed), Limit: toCore(pool.limit)}})
	}
	if q.closed {
		spec.Selector = labels.SelectorFromSet(labels.Set{"team": "another"})
	}
	return spec
}

// scheduler is the core in the world's terms.
type scheduler struct {
	held  *corehold.Follower
	state *engine.State
	w     *world
	leads *bool
}

func newScheduler(w *world) scheduler {
	state := engine.New(func(key cluster.GangKey, _ iter.Seq[*cluster.Pod]) cluster.GangSpec { return gangSpec(w.job(key.Name)) })
	state.Configure(engine.Settings{MaxGracePeriod: 10 * time.Minute, StuckAfter: stuckAfter, PoolLabels: engine.DefaultSettings().PoolLabels})
	return scheduler{&corehold.Follower{}, state, w, new(bool)}
}

func (s scheduler) advance(now time.Time) {
	span := now.Sub(s.state.View().Now())
	if s.state.Advance(now); *s.leads {
		s.checkMeter(span)
	}
}

func (s scheduler) lead() {
	s.state.Lead()
	s.state.OpenJournal()
	*s.leads = true
}

func (s scheduler) setPod(p *pod)           { s.state.SetPod(podSpec(p)) }
func (s scheduler) removePod(p *pod)        { s.state.RemovePod(p.uid()) }
func (s scheduler) succeeded(p *pod)        { s.state.Succeeded(keyOf(p.job), p.uid()) }
func (s scheduler) removeNode(name string)  { s.state.RemoveNode(name) }
func (s scheduler) setQueue(q *queue)       { s.state.SetQueue(queueSpec(q)) }
func (s scheduler) removeQueue(name string) { s.state.RemoveQueue(name) }
func (s scheduler) redescribe(j *job)       { s.state.Redescribe(keyOf(j)) }
func (s scheduler) refused(r refusal)       { s.state.Refused(keyOf(r.job), r.node, r.at) }
func (s scheduler) due() time.Time          { return s.state.Due() }
func (s scheduler) retryAll()               { s.state.RetryAll() }
func (s scheduler) arrive(p *pod)           { s.state.Arrive(p.uid()) }
func (s scheduler) report() *board.Snapshot { return s.state.Report() }

// succeed takes over the shares' pasts and the places in line, as a leader does from the record.
func (s scheduler) succeed(last scheduler) {
	if last.state != nil {
		s.state.Inherit(last.state.Legacy())
	}
}

func (s scheduler) setNode(n *node) {
	s.state.SetDevices(n.Name, toCore(n.devices))
	s.state.SetNode(n.Node)
}

// leftovers counts what should be forgotten once all pods are gone.
func (s scheduler) leftovers() int {
	v := s.state.View()
	n := len(slices.Collect(v.Pods())) + len(slices.Collect(v.Gangs())) + len(slices.Collect(v.Exiting())) + len(v.Holds.All())
	for _, node := range v.Nodes() {
		n += len(node.Used()) + len(v.Holds.On(node))
	}
	for q := range v.Queues() {
		n += len(q.Total().Usage().Used) + len(q.Total().Usage().Leaving) + len(q.UsedByPool())
	}
	return n
}

func (s scheduler) giveBack(p *pod, why string) {
	s.state.Return(p.uid(), barrier.Setback{Message: why})
}

type turn struct {
	job  *job
	core *engine.Turn
}

func (s scheduler) next() (_ turn, due bool) {
	t := s.state.Next()
	if t == nil {
		return turn{}, false
	}
	return turn{s.w.job(t.Gang().Name), t}, true
}

func (s scheduler) admit(t turn, p *placer) []types.UID {
	return s.state.Admit(t.core, corePlacer{p}, time.Hour)
}

func (s scheduler) makeRoom(t turn, p *placer) {
	s.state.MakeRoom(t.core, corePlacer{p}, s.budgets)
}

func (s scheduler) budgets(string) (budgets []preempt.Budget) {
	for _, j := range s.w.jobs {
		if j.guarded {
			budgets = append(budgets, preempt.Budget{Covers: func(pod *corev1.Pod) bool { return s.w.byUID[pod.UID].job == j }})
		}
	}
	return budgets
}

func (s scheduler) assignment(p *pod) (_ assignment, planned bool) {
	a, planned := s.state.Assignment(p.uid())
	if !planned {
		return assignment{}, false
	}
	return assignment{
		node: a.Node, queue: a.Queue, pool: a.Pool, request: fromCore(s.state.Pod(p.uid()).Request),
		backfillUntil: a.BackfillUntil, gangStarted: a.GangStarted, protected: a.Protected, open: a.Plan.Open(),
	}, true
}

func (s scheduler) takeEvictions() (evictions []eviction) {
	for _, e := range s.state.TakeEffects().Evictions {
		converted := eviction{preemptor: s.w.job(e.Preemptor.Key.Name), nominated: e.Nominee.Nominated, maxGrace: e.MaxGracePeriod}
		if e.Nominee.Pod != nil {
			converted.nominee, converted.told = s.w.byUID[e.Nominee.Pod.UID], e.Nominee.Message
		}
		for _, v := range e.Victims {
			group := victims{job: s.w.job(v.Key.Name), cause: string(v.Cause), whole: v.Whole}
			for _, object := range v.Pods {
				if p := s.w.byUID[object.UID]; p != nil {
					group.pods = append(group.pods, p)
				}
			}
			converted.victims = append(converted.victims, group)
		}
		evictions = append(evictions, converted)
	}
	return evictions
}

func (s scheduler) holds() (holds []hold) {
	s.state.Settle()
	for _, h := range s.state.View().Holds.All() {
		converted := hold{job: s.w.job(h.Gang().Key().Name), kind: h.Kind().String(), made: h.Made()}
		for _, p := range h.Awaited() {
			converted.awaited = append(converted.awaited, p.Object.UID)
		}
		for _, kept := range h.Slots() {
			room := slot{request: fromCore(kept.Request), shared: fromCore(kept.Shared), bulk: kept.Bulk, role: kept.Like.Role, index: kept.Like.Index}
			if kept.Housed() {
				room.node = kept.Node.Name
			}
			if kept.Pool != nil {
				room.pool = kept.Pool.Name
			}
			converted.slots = append(converted.slots, room)
		}
		holds = append(holds, converted)
	}
	return holds
}

func (s scheduler) notices(j *job) (ofGang notice, ofPods map[types.UID]notice) {
	_, wait, notices := s.state.Notices(keyOf(j))
	ofPods = map[types.UID]notice{}
	for _, n := range notices {
		ofPods[n.Pod.UID] = notice{n.Reason, n.Message, n.Nominated}
	}
	return notice{reason: wait.Reason, message: wait.Message}, ofPods
}

// forecast returns the estimated starts by the gangs' names.
func (s scheduler) forecast(goOn func() bool) map[string]time.Time {
	starts := map[string]time.Time{}
	if copied := forecast.Of(s.state); copied != nil {
		for key, at := range copied.Play(goOn) {
			starts[key.Name] = at
		}
	}
	return starts
}

type corePlacer struct{ *placer }

func (c corePlacer) nodes(among []*cluster.Node) []*node {
	if among == nil {
		return c.w.nodes
	}
	nodes := make([]*node, 0, len(among))
	for _, n := range among {
		if known := c.w.node(n.Name); known != nil {
			nodes = append(nodes, known)
		}
	}
	return nodes
}

func (c corePlacer) Place(w fit.Wish) (fit.Placed, bool) {
	node := c.place(w.Pod.Object, fromCore(w.Request()), c.nodes(w.Among), w.Except)
	return fit.Placed{Node: node, Request: w.Request(), Devices: w.Pod.Devices.All()}, node != ""
}

// Heed also checks the sums that the list remembers.
func (c corePlacer) Heed(holds *corehold.List) {
	s, first := c.w.sched, c.kept == nil
	if first {
		c.kept = map[string]amounts{}
	}
	if s.held.Follow(holds, func(node string) { c.kept[node] = fromCore(s.held.On(node)) }); !first {
		return
	}
	for _, n := range s.state.View().Nodes() {
		kept, want := s.held.On(n.Name), corehold.Total(holds.KeepingOn(n, n.Used(), &corehold.WhatIf{}))
		if c.kept[n.Name] = fromCore(kept); !slices.Equal(kept, want) {
			c.w.t.Fatalf("the holds are remembered to keep %v of %s, but keep %v", kept, n.Name, want)
		}
	}
	for _, h := range holds.All() {
		sh := h.Gang().Queue().Total()
		if kept, want := holds.KeptIn(sh), corehold.Total(holds.KeepingIn(sh, sh.Usage().Used, &corehold.WhatIf{})); !slices.Equal(kept, want) {
			c.w.t.Fatalf("the holds are remembered to keep %v in %s, but keep %v", kept, sh.Queue.Name, want)
		}
	}
}

func (corePlacer) Minds([]*cluster.Pod) func(*cluster.Pod) bool {
	return func(*cluster.Pod) bool { return false }
}

func (c corePlacer) Occupy(_ *cluster.Pod, node string, request resource.Amounts) {
	c.add(node, fromCore(request))
}
func (c corePlacer) Vacate(p *cluster.Pod, node string) { c.add(node, fromCore(p.Request).times(-1)) }
func (c corePlacer) Mark() int                          { return len(c.log) }
func (c corePlacer) Undo(mark int)                      { c.undo(mark) }

func (c corePlacer) Explain(w fit.Wish) fit.Verdict {
	nodes := c.nodes(w.Among)
	return fit.Verdict{Nodes: len(nodes), Constraints: c.explain(w.Pod.Object, fromCore(w.Request()), nodes), Entangled: w.Pod.Devices != nil}
}
