package main

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/test/trace"
)

const (
	day = 24 * time.Hour
	// askEvery is how often the jobs that have begun to wait get their estimate.
	askEvery = 10 * time.Minute
	// noEstimate is worse than any error.
	noEstimate  = time.Duration(math.MaxInt64)
	namespace   = metav1.NamespaceDefault
	gpusPerNode = 8
)

var midnight = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

func keyOf(job trace.Job) cluster.GangKey {
	return cluster.GangKey{Kind: "gang", Namespace: namespace, Name: fmt.Sprintf("%08d", job.Line)}
}

func queueOf(job trace.Job) string { return "tenant-" + job.Tenant }

func membersOf(job trace.Job) int { return (job.GPUs + gpusPerNode - 1) / gpusPerNode }

func resources(gpus, pods int) corev1.ResourceList {
	return corev1.ResourceList{
		"nvidia.com/gpu":    *apiresource.NewQuantity(int64(gpus), apiresource.DecimalSI),
		corev1.ResourcePods: *apiresource.NewQuantity(int64(pods), apiresource.DecimalSI),
	}
}

type gang struct {
	trace.Job
	spec cluster.GangSpec
	pods []types.UID
	ends time.Duration
	// estimates is by predictor, and nil until they are asked for.
	estimates []time.Time
}

// world is one day's jobs on a cluster that their work would just fill, with a queue for each tenant and no quota.
type world struct {
	*engine.State
	*predictors
	outcome
	now    time.Duration
	placer *fit.Arithmetic
	gangs  map[cluster.GangKey]*gang
	// running is sorted by the ends.
	running, unasked []*gang
}

func simulate(jobs, earlier []trace.Job) outcome {
	w := newWorld(jobs, earlier)
	for ask := askEvery; len(jobs)+len(w.running) > 0; w.schedule() {
		switch arrival, end := nextOf(jobs), w.nextEnd(); {
		case ask < min(arrival, end):
			w.advance(ask)
			w.estimate()
			ask += askEvery
		case arrival < end:
			w.advance(arrival)
			w.submit(jobs[0])
			jobs = jobs[1:]
		default:
			w.advance(end)
			w.finish()
		}
	}
	return w.outcome
}

func nextOf(jobs []trace.Job) time.Duration {
	if len(jobs) == 0 {
		return math.MaxInt64
	}
	return jobs[0].Submitted
}

func (w *world) nextEnd() time.Duration {
	if len(w.running) == 0 {
		return math.MaxInt64
	}
	return w.running[0].ends
}

func newWorld(jobs, earlier []trace.Job) *world {
	w := &world{predictors: newPredictors(earlier), outcome: outcome{jobs: len(jobs)}, gangs: map[cluster.GangKey]*gang{}}
	w.State = engine.New(func(key cluster.GangKey, _ iter.Seq[*cluster.Pod]) cluster.GangSpec { return w.gangs[key].spec })
	w.placer = fit.NewArithmetic(w.View().View)
	w.advance(0)
	work, nodes := 0.0, 0
	for _, job := range jobs {
		w.SetQueue(quota.Spec{Name: queueOf(job), Weight: 1})
		work, nodes = work+float64(job.GPUs)*min(job.Runtime, day-job.Submitted).Hours(), max(nodes, membersOf(job))
	}
	for i := range max(nodes, int(math.Ceil(work/day.Hours()/gpusPerNode))) {
		w.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}, Status: corev1.NodeStatus{Allocatable: resources(gpusPerNode, 110)}})
	}
	w.Lead()
	return w
}

func (w *world) advance(to time.Duration) {
	w.now = to
	w.Advance(midnight.Add(to))
}

func (w *world) submit(job trace.Job) {
	key, members := keyOf(job), membersOf(job)
	g := &gang{Job: job, spec: cluster.GangSpec{
		Created: w.View().Now(), Queue: queueOf(job), User: queueOf(job), Minimum: members, Desired: -1, Keep: members,
	}}
	w.gangs[key], w.unasked, w.truth[key.GangName()] = g, append(w.unasked, g), max(job.Runtime, time.Nanosecond)
	for i := range members {
		name, gpus := fmt.Sprint(key.Name, "-", i), (job.GPUs+i)/members
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(g.spec.Created)}}
		g.pods = append(g.pods, pod.UID)
		w.SetPod(cluster.PodSpec{Object: pod, GangKey: key, Request: resource.AmountsOf(resources(gpus, 1), resource.MaxRequest), Shape: uint64(gpus), Finite: true})
	}
}

func (w *world) schedule() {
	for turn := w.Next(); turn != nil; turn = w.Next() {
		if placed := w.Admit(turn, w.placer, time.Minute); placed != nil {
			w.start(w.gangs[turn.Gang()], placed)
		} else {
			w.MakeRoom(turn, w.placer, nil)
		}
	}
	w.TakeEffects()
}

func (w *world) start(g *gang, placed []types.UID) {
	for _, uid := range placed {
		w.Arrive(uid)
	}
	for _, uid := range placed {
		p := w.Pod(uid)
		bound := p.PodSpec
		bound.NodeName, bound.Admitted, bound.Started = p.Node().Name, p.Queue().Name, w.View().Now()
		w.SetPod(bound)
	}
	g.ends = w.now + g.Runtime
	i, _ := slices.BinarySearchFunc(w.running, g, func(a, b *gang) int { return cmp.Or(cmp.Compare(a.ends, b.ends), cmp.Compare(a.Line, b.Line)) })
	w.running, w.unasked = slices.Insert(w.running, i, g), slices.DeleteFunc(w.unasked, func(other *gang) bool { return other == g })
	for i, estimate := range g.estimates {
		miss := noEstimate
		if !estimate.IsZero() {
			miss = estimate.Sub(w.View().Now()).Abs()
		}
		w.errors[i] = append(w.errors[i], miss)
	}
}

func (w *world) finish() {
	g := w.running[0]
	w.running, g.spec.Keep = w.running[1:], 0
	for _, uid := range g.pods {
		w.Succeeded(keyOf(g.Job), uid)
		w.RemovePod(uid)
	}
	w.learn(g.Job)
}

func (w *world) estimate() {
	if w.schedule(); len(w.unasked) == 0 {
		return
	}
	for _, guess := range w.guesses() {
		estimates := forecast.Guessing(w.State, guess).Estimates(func() bool { return true })
		for _, g := range w.unasked {
			g.estimates = append(g.estimates, estimates[keyOf(g.Job)].Start)
		}
	}
	w.unasked = nil
}
