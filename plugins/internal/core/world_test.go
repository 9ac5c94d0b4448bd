package core

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const gpu corev1.ResourceName = "nvidia.com/gpu"

func gpus(n int) Amounts { return Amounts{{gpu, int64(n)}} }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// world is an API server, the controllers and the kubelets, around one State. Only the world survives a restart.
type world struct {
	t      failer
	state  *State
	now    time.Time
	nodes  map[string]*corev1.Node
	queues map[string]QueueSpec
	jobs   []*job
	pods   map[types.UID]*PodSpec
	// placed is the members that have a plan and are not bound yet, in order.
	placed    []types.UID
	budgets   Budgets
	evictions int
	turns     int
	serial    int
}

// job is a workload whose controller keeps replicas pods in existence, less those that have succeeded.
type job struct {
	GangSpec
	name            string
	replicas, each  int
	priority        int32
	service, polite bool
	// grouped is a gang of several owners, which has no desired size.
	grouped   bool
	succeeded int
	ran       bool
}

func (j *job) key() GangKey { return GangKey{Kind: "job", Namespace: "test", Name: j.name} }

func newWorld(t failer) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		nodes: map[string]*corev1.Node{}, queues: map[string]QueueSpec{}, pods: map[types.UID]*PodSpec{},
	}
	w.restart()
	return w
}

// restart rebuilds the State from what the API server has.
func (w *world) restart() {
	w.state, w.placed = New(w.describe), nil
	w.state.Advance(w.now)
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		w.state.SetNode(w.nodes[name])
	}
	for _, name := range slices.Sorted(maps.Keys(w.queues)) {
		w.state.SetQueue(w.queues[name])
	}
	for _, p := range w.podsThat(func(*PodSpec) bool { return true }) {
		w.state.SetPod(*p)
	}
	w.state.Lead()
}

func (w *world) job(key GangKey) *job {
	return w.jobs[slices.IndexFunc(w.jobs, func(j *job) bool { return j.key() == key })]
}

func (w *world) describe(key GangKey, _ iter.Seq[*Pod]) GangSpec {
	j := w.job(key)
	spec := j.GangSpec
	spec.Desired, spec.Succeeded = j.replicas-j.succeeded, j.succeeded > 0
	spec.Keep, spec.Minimum = spec.Desired, min(spec.Minimum, max(1, spec.Desired))
	if j.grouped {
		spec.Desired = -1
	}
	return spec
}

func (w *world) podsThat(test func(*PodSpec) bool) (pods []*PodSpec) {
	for _, uid := range slices.Sorted(maps.Keys(w.pods)) {
		if test(w.pods[uid]) {
			pods = append(pods, w.pods[uid])
		}
	}
	return pods
}

func isRunning(p *PodSpec) bool     { return p.Node != "" && p.Deadline.IsZero() }
func isTerminating(p *PodSpec) bool { return !p.Deadline.IsZero() }
func isPending(p *PodSpec) bool     { return p.Node == "" }

func (w *world) podsOf(j *job, test func(*PodSpec) bool) []*PodSpec {
	return w.podsThat(func(p *PodSpec) bool { return p.Gang == j.key() && test(p) })
}

func (w *world) addNode(size int, labels map[string]string) string {
	w.serial++
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("node-%03d", w.serial), Labels: labels}}
	node.Status.Allocatable = corev1.ResourceList{gpu: *resource.NewQuantity(int64(size), resource.DecimalSI)}
	w.nodes[node.Name] = node
	w.state.SetNode(node)
	return node.Name
}

func (w *world) loseNode(name string) {
	delete(w.nodes, name)
	w.state.RemoveNode(name)
	for _, p := range w.podsThat(func(p *PodSpec) bool { return p.Node == name }) {
		w.remove(p)
	}
}

func (w *world) setQueue(spec QueueSpec) {
	w.queues[spec.Name] = spec
	w.state.SetQueue(spec)
}

func (w *world) submit(j *job) *job {
	w.tick(time.Millisecond)
	j.Created, w.jobs = w.now, append(w.jobs, j)
	w.reconcile()
	return j
}

// reconcile is the controllers.
func (w *world) reconcile() {
	for _, j := range w.jobs {
		for range j.replicas - j.succeeded - len(w.podsOf(j, func(p *PodSpec) bool { return !isTerminating(p) })) {
			w.createPod(j, j.each)
		}
	}
}

func (w *world) createPod(j *job, size int) {
	w.serial++
	name := fmt.Sprintf("%s-%04d", j.name, w.serial)
	p := &PodSpec{
		Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(w.now)}},
		Gang:   j.key(), Request: gpus(size), Shape: uint64(size), Priority: j.priority,
		Finite: !j.service, Replaced: true, NeverPreempts: j.polite,
	}
	w.pods[p.Object.UID] = p
	w.state.SetPod(*p)
}

func (w *world) remove(p *PodSpec) {
	delete(w.pods, p.Object.UID)
	w.state.RemovePod(p.Object.UID)
}

// finish tells of the success last, as the slower of two watches would.
func (w *world) finish(p *PodSpec) {
	w.job(p.Gang).succeeded++
	w.remove(p)
	w.state.Succeeded(p.Gang, p.Object.UID)
}

const grace = 30 * time.Second

func (w *world) terminate(p *PodSpec) {
	if p.Node == "" {
		w.remove(p)
	} else if !isTerminating(p) {
		p.Deadline = w.now.Add(grace)
		w.state.SetPod(*p)
	}
}

func (w *world) delete(j *job) {
	j.replicas, j.succeeded = 0, 0
	w.state.Redescribe(j.key())
	for _, p := range w.podsOf(j, func(*PodSpec) bool { return true }) {
		w.terminate(p)
	}
}

func (w *world) tick(d time.Duration) {
	w.now = w.now.Add(d)
	w.state.Advance(w.now)
}

// maxTurns is far more than any world here needs to come to rest.
const maxTurns = 3000

// decide takes turns until none is due. Members get as far as the bind.
func (w *world) decide() {
	w.t.Helper()
	placer := newArithmetic(w.state)
	for i := range maxTurns {
		turn := w.state.Next()
		if turn != nil && i > maxTurns-12 {
			w.t.Logf(" turn of %s, with the holds %s", turn.gang.key.Name, w.holds())
		}
		w.applyEffects()
		if turn == nil {
			return
		}
		w.turns++
		if placed := w.state.Admit(turn, placer, time.Hour); placed != nil {
			w.checkStart(turn.gang, placed)
			w.placed = append(w.placed, placed...)
		} else {
			before := w.beforePreemption(turn)
			w.state.MakeRoom(turn, placer, w.budgets)
			w.checkPreemption(before)
		}
		if placer.Mark() != 0 {
			w.t.Fatalf("a trial was not undone")
		}
	}
	w.t.Fatalf("the turns do not end:\n%s", w)
}

func (w *world) applyEffects() {
	for _, eviction := range w.state.TakeEffects().Evictions {
		if nominee := eviction.Nominee; nominee.Pod != nil && w.pods[nominee.Pod.UID] != nil {
			w.pods[nominee.Pod.UID].Nominated = nominee.Nominated
		}
		for _, victims := range eviction.Victims {
			for _, pod := range victims.Pods {
				w.t.Logf("%s is evicted for %q: %s", pod.Name, eviction.Preemptor.Key.Name, victims.Cause)
				w.evictions++
				if p := w.pods[pod.UID]; p != nil {
					p.Evicted = w.now
					w.terminate(p)
				}
			}
		}
	}
}

// bind takes the first n placed members to their nodes, or back.
func (w *world) bind(n int) {
	for _, uid := range w.placed {
		w.state.Arrive(uid)
	}
	for _, uid := range w.placed[:n] {
		a, planned := w.state.Assignment(uid)
		if !planned {
			w.state.Return(uid, Setback{})
			continue
		}
		if !a.Plan.Open() {
			w.t.Fatalf("all members of the plan of %s have arrived, but it is not open", uid)
		}
		p := w.pods[uid]
		p.Node, p.Admitted, p.Started, p.BackfillUntil, p.Nominated = a.Node, a.Queue, w.now, a.BackfillUntil, ""
		w.job(p.Gang).ran = true
		w.state.SetPod(*p)
	}
	w.placed = w.placed[n:]
}

// rest runs the controllers and the scheduler until nothing more happens without time passing or pods ending.
func (w *world) rest() {
	w.t.Helper()
	for range maxTurns {
		w.reconcile()
		evictions := w.evictions
		if w.decide(); len(w.placed) == 0 && evictions == w.evictions && w.state.nextEpoch.IsZero() {
			w.checkAtRest()
			return
		}
		w.bind(len(w.placed))
		if !w.state.nextEpoch.IsZero() {
			w.tick(wakeDelay)
		}
	}
	w.t.Fatalf("the world does not come to rest:\n%s", w)
}

func (w *world) holds() (text string) {
	for _, h := range w.state.holds {
		text += fmt.Sprintf("%s(kind %d, %d of %d slots housed, %d awaited) ", h.gang.key.Name, h.kind, h.housed(), len(h.slots), len(h.awaited))
	}
	return text
}

func (w *world) String() (text string) {
	for _, q := range w.state.Report().Queues {
		text += fmt.Sprintf("queue %s %+v\n", q.Name, w.queues[q.Name])
		for _, g := range q.Gangs {
			text += fmt.Sprintf("  %s %s %d/%d of %d: %s %s\n", g.Name, g.Status.Phase, g.Status.Bound, g.Status.MinMember, g.Status.Members, g.Status.Reason, g.Status.Message)
		}
	}
	for _, n := range w.state.allNodes() {
		text += fmt.Sprintf("%s (%s):", n.Name, n.capacity)
		for _, p := range n.pods {
			text += fmt.Sprintf(" %s=%d/%d", p.Object.Name, p.Request.Get(gpu), p.state)
		}
		for _, slot := range n.slots {
			text += fmt.Sprintf(" slot:%s/%d", slot.hold.gang.key.Name, slot.hold.kind)
		}
		text += "\n"
	}
	return text
}
