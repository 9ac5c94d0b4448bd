package core_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// world is an API server, the controllers and the kubelets, around one scheduler. Only the world survives a restart.
type world struct {
	t     failer
	sched scheduler
	now   time.Time
	// nodes is by name. pods and jobs are the oldest first.
	nodes  []*node
	pods   []*pod
	jobs   []*job
	queues map[string]*queue
	byUID  map[types.UID]*pod
	byName map[string]*job
	// placed is the members that have a plan and are not bound yet, in order.
	placed   []*pod
	refusals []refusal
	// checksKeptRoom adds checkKeptRoom to what is checked at rest.
	checksKeptRoom bool

	starts, evictions, turns, serial int
}

func newWorld(t failer) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		queues: map[string]*queue{}, byUID: map[types.UID]*pod{}, byName: map[string]*job{},
	}
	w.restart()
	return w
}

// restart rebuilds the scheduler from what the API server has.
func (w *world) restart() {
	for _, p := range w.placed {
		p.plan, p.request = nil, p.asked
	}
	last := w.sched
	w.sched, w.placed = newScheduler(w), nil
	w.sched.advance(w.now)
	for _, n := range w.nodes {
		w.sched.setNode(n)
	}
	for _, name := range slices.Sorted(maps.Keys(w.queues)) {
		w.sched.setQueue(w.queues[name])
	}
	for _, p := range w.pods {
		w.sched.setPod(p)
	}
	for _, r := range w.refusals {
		w.sched.refused(r)
	}
	w.sched.succeed(last)
	w.sched.lead()
}

func (w *world) job(name string) *job { return w.byName[name] }

func (w *world) node(name string) *node {
	if i, found := slices.BinarySearchFunc(w.nodes, name, func(n *node, name string) int { return cmp.Compare(n.Name, name) }); found {
		return w.nodes[i]
	}
	return nil
}

func (w *world) addNode(capacity amounts, labels map[string]string) string {
	return w.addNodeWithDevices(capacity, amounts{}, labels)
}

func (w *world) addNodeWithDevices(capacity, devices amounts, labels map[string]string) string {
	w.serial++
	capacity[podSlots] = 110
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("node-%04d", w.serial), Labels: labels}}
	object.Status.Allocatable = capacity.list()
	n := &node{object, capacity.plus(devices), devices}
	w.nodes = append(w.nodes, n)
	w.sched.setNode(n)
	return object.Name
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	n := w.node(name)
	n.Node = n.DeepCopy()
	edit(n.Node)
	w.sched.setNode(n)
	for _, p := range w.pods {
		if p.plan != nil && p.spot.pool == "" && p.on() == name {
			p.spot.pool = n.pool()
		} else if p.job != nil && p.node == name && p.admittedPool == "" {
			p.admittedPool = n.pool()
			w.sched.setPod(p)
		}
	}
}

func cordon(n *corev1.Node) { n.Spec.Unschedulable = true }

func (w *world) loseNode(name string) {
	w.nodes = slices.DeleteFunc(w.nodes, func(n *node) bool { return n.Name == name })
	w.sched.removeNode(name)
	for _, p := range those(w.pods, func(p *pod) bool { return p.node == name }) {
		w.remove(p)
	}
}

func (w *world) setQueue(q *queue) {
	w.queues[q.name] = q
	w.sched.setQueue(q)
}

func (w *world) removeQueue(name string) {
	delete(w.queues, name)
	w.sched.removeQueue(name)
}

// register makes a job known without creating its pods.
func (w *world) register(j *job) *job {
	w.tick(time.Millisecond)
	j.created, j.queue, j.grace = w.now, cmp.Or(j.queue, v1alpha1.DefaultQueue), cmp.Or(j.grace, grace)
	w.jobs, w.byName[j.name] = append(w.jobs, j), j
	return j
}

func (w *world) submit(j *job) *job {
	w.register(j)
	if j.bare {
		for range j.replicas {
			w.createPod(j)
		}
	}
	w.reconcile()
	return j
}

func (w *world) edit(j *job, edits ...func(*job)) {
	for _, edit := range edits {
		edit(j)
	}
	w.sched.redescribe(j)
}

func (w *world) delete(j *job) {
	w.edit(j, func(j *job) {
		j.replicas, j.succeeded = 0, 0
		for _, r := range j.roles {
			r.replicas, r.succeeded = 0, 0
		}
	})
	for _, p := range slices.Clone(j.pods) {
		w.terminate(p)
	}
}

// reconcile is the controllers.
func (w *world) reconcile() {
	for _, j := range w.jobs {
		if len(j.roles) > 0 {
			w.reconcileRoles(j)
		} else if !j.bare {
			w.scaleDown(j)
			w.scaleUp(j)
		}
	}
}

func isCurrent(p *pod) bool  { return p.revision == p.job.revision && !isTerminating(p) }
func isOutdated(p *pod) bool { return p.revision != p.job.revision && !isTerminating(p) }

// scaleDown ends an old revision's pods as those of the new one come to run.
func (w *world) scaleDown(j *job) {
	for j.count(isCurrent) > j.wanted() {
		w.terminate(newest(j.pods, isCurrent))
	}
	ready := j.count(func(p *pod) bool { return isCurrent(p) && isRunning(p) })
	for j.count(isOutdated) > j.wanted()-ready {
		w.terminate(newest(j.pods, isOutdated))
	}
}

// scaleUp surges by a whole minimum during a rollout.
func (w *world) scaleUp(j *job) {
	for j.count(isCurrent) < min(j.wanted(), j.wanted()+j.needed()-j.count(isOutdated)) {
		if j.gradual && j.count(func(p *pod) bool { return isCurrent(p) && !isRunning(p) }) > 0 {
			return
		}
		w.createPod(j)
	}
}

func newest(pods []*pod, test func(*pod) bool) *pod {
	pods = those(pods, test)
	return pods[len(pods)-1]
}

const grace = 30 * time.Second

func (w *world) newPod(prefix string, request amounts, grace time.Duration) *pod {
	w.serial++
	name := fmt.Sprintf("%s-%04d", prefix, w.serial)
	request[podSlots] = 1
	p := &pod{request: request, asked: request, object: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(w.now)},
		Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(grace.Seconds()))},
	}}
	w.pods, w.byUID[p.uid()] = append(w.pods, p), p
	return p
}

// createPod fills the job's lowest free index.
func (w *world) createPod(j *job, edits ...func(*pod)) *pod { return w.createMember(j, nil, edits...) }

func (w *world) createMember(j *job, r *role, edits ...func(*pod)) *pod {
	taken := map[int]bool{}
	for _, p := range those(j.pods, r.has(isCurrent)) {
		taken[p.index] = true
	}
	index := 0
	for taken[index] {
		index++
	}
	prefix, size := j.name, j.sizes[index%len(j.sizes)]
	if r != nil {
		prefix, size = fmt.Sprint(j.name, "-", r.name, ".", index), r.size
	}
	p := w.newPod(prefix, size, j.grace)
	p.job, p.index, p.revision, p.priority, p.image, p.finite = j, index, j.revision, j.priority, j.image, !j.service
	p.object.Spec.NodeSelector, j.pods = j.selector, append(j.pods, p)
	if p.role = r; r != nil {
		p.priority += r.priority
	}
	for _, edit := range edits {
		edit(p)
	}
	w.sched.setPod(p)
	return p
}

// foreignPod is bound by another scheduler, which knows nothing of holds.
func (w *world) foreignPod(node string, request amounts, finite bool) *pod {
	p := w.newPod("foreign", request, grace)
	p.node, p.started, p.finite = node, w.now, finite
	w.sched.setPod(p)
	return p
}

func (w *world) remove(p *pod) {
	same := func(other *pod) bool { return other == p }
	if p.plan != nil && !p.plan.arrived {
		p.plan.broken = true
	}
	if p.job != nil {
		p.job.pods = slices.DeleteFunc(p.job.pods, same)
	}
	w.pods, w.placed = slices.DeleteFunc(w.pods, same), slices.DeleteFunc(w.placed, same)
	delete(w.byUID, p.uid())
	w.sched.removePod(p)
}

// finish tells of the success last, as the slower of two watches would.
func (w *world) finish(p *pod) {
	if w.remove(p); p.job != nil {
		if p.job.succeeded++; p.role != nil {
			p.role.succeeded++
		}
		w.sched.succeeded(p)
	}
}

// refuse is a kubelet that fails a pod in place of starting it.
func (w *world) refuse(p *pod) {
	r := refusal{p.job, p.node, w.now}
	w.refusals = append(w.refusals, r)
	w.remove(p)
	w.sched.refused(r)
}

func (w *world) saveCheckpoint(p *pod) {
	p.checkpoint = w.now
	w.sched.setPod(p)
}

func (w *world) terminate(p *pod) { w.terminateWithin(p, 0) }

func (w *world) terminateWithin(p *pod, bound time.Duration) {
	if p.node == "" {
		w.remove(p)
	} else if !isTerminating(p) {
		own := time.Duration(*p.object.Spec.TerminationGracePeriodSeconds) * time.Second
		p.graceEnds = w.now.Add(min(own, cmp.Or(bound, own)))
		w.sched.setPod(p)
	}
}

func (w *world) tick(d time.Duration) {
	w.now = w.now.Add(d)
	w.sched.advance(w.now)
}

func (w *world) usedByNode(test func(*pod) bool) map[string]amounts {
	used := make(map[string]amounts, len(w.nodes))
	for _, p := range w.pods {
		if node := p.on(); node != "" && test(p) {
			used[node] = used[node].plus(p.request)
		}
	}
	return used
}

// maxLines keeps the dump of a large world readable.
const maxLines = 40

func (w *world) holdLines() (lines []string) {
	for _, h := range w.sched.holds() {
		lines = append(lines, fmt.Sprintf("%s of %s: %v, awaiting %v", h.kind, h.job.name, h.slots, h.awaited))
	}
	return lines
}

func (w *world) String() string {
	lines := w.holdLines()
	for _, q := range w.sched.report().Queues {
		if len(q.Gangs) > 0 || w.queues[q.Name] != nil {
			lines = append(lines, fmt.Sprintf("queue %s %s", q.Name, w.queues[q.Name]))
		}
		for _, g := range q.Gangs {
			s := g.Status
			lines = append(lines, fmt.Sprintf("  %s %s %d/%d of %d: %s %s", g.Name, s.Phase, s.Bound, s.MinMember, s.Members, s.Reason, s.Message))
		}
	}
	for _, n := range w.nodes {
		line := fmt.Sprintf("%s %s %v %s:", n.Name, n.capacity, n.Labels, n.refuses(nil))
		for _, p := range those(w.pods, func(p *pod) bool { return p.on() == n.Name }) {
			if line += fmt.Sprintf(" %s=%s", p, p.request); isTerminating(p) {
				line += "(terminating)"
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines[:min(len(lines), maxLines)], "\n")
}
