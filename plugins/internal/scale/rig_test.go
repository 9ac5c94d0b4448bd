// Package scale_test measures how the scheduler's cost grows. It runs the core and the trials on kube-scheduler's own
// plugins and cache, with a simulated clock, and plays the API server itself.
package scale_test

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/packing"
	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/workload"
)

const gpu, gpusPerNode = "nvidia.com/gpu", 8

type rig struct {
	b        testing.TB
	ctx      context.Context
	now      time.Time
	state    *engine.State
	specs    map[cluster.GangKey]*cluster.GangSpec
	cache    cache.Cache
	snapshot *cache.Snapshot
	plugins  framework.Framework
	nodes    *placement.Nodes
	demand   *packing.Demand
	// victims has the pods that were evicted and have not been removed. started counts the binds.
	victims []types.UID
	started int
}

func nodeName(i int) string { return fmt.Sprintf("node-%05d", i) }

func newRig(b testing.TB, nodes int) *rig {
	r := &rig{b: b, ctx: b.Context(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), specs: map[cluster.GangKey]*cluster.GangSpec{}}
	client := fake.NewClientset()
	sched, err := scheduler.New(r.ctx, client, scheduler.NewInformerFactory(client, 0, nil), nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} })
	r.must(err)
	r.cache, r.plugins = sched.Cache, sched.Profiles[corev1.DefaultSchedulerName]
	r.snapshot = r.plugins.SnapshotSharedLister().(*cache.Snapshot)
	r.state = engine.New(func(key cluster.GangKey, _ iter.Seq[*cluster.Pod]) cluster.GangSpec { return *r.specs[key] })
	r.nodes, r.demand = placement.NewNodes(r.snapshot), packing.NewDemand(r.state.View().View)
	r.state.Advance(r.now)
	allocatable := corev1.ResourceList{
		corev1.ResourceCPU: apiresource.MustParse("96"), corev1.ResourceMemory: apiresource.MustParse("1Ti"),
		corev1.ResourcePods: apiresource.MustParse("110"), gpu: *apiresource.NewQuantity(gpusPerNode, apiresource.DecimalSI),
	}
	for i := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName(i)}, Status: corev1.NodeStatus{Allocatable: allocatable}}
		r.cache.AddNode(klog.Background(), node)
		r.state.SetNode(node)
	}
	r.state.Lead()
	return r
}

func (r *rig) must(err error) {
	r.b.Helper()
	if err != nil {
		r.b.Fatal(err)
	}
}

func (r *rig) expect(what string, got, want int) {
	r.b.Helper()
	if got != want {
		r.b.Fatalf("%s: %d, not %d", what, got, want)
	}
}

func (r *rig) holds(kind hold.Kind) (n int) {
	for _, h := range r.state.View().Holds.All() {
		if h.Kind() == kind {
			n++
		}
	}
	return n
}

func (r *rig) addQueue(name string, edit func(*quota.Spec)) {
	spec := quota.DefaultSpec(name)
	edit(&spec)
	r.state.SetQueue(spec)
}

// job is a gang whose pods run to completion, and are not replaced.
type job struct {
	queue      string
	pods, gpus int
	// mebibytes tells shapes apart.
	mebibytes int
	priority  int32
	runtime   time.Duration
	// node, if set, is where each pod runs from the start.
	node func(member int) string
}

func on(node int) func(int) string { return func(int) string { return nodeName(node) } }

func (r *rig) submit(j job) (uids []types.UID) {
	if j.queue == "" {
		j.queue = v1alpha1.DefaultQueue
	}
	key := cluster.GangKey{Kind: "Job", Namespace: "bench", Name: fmt.Sprint("job-", len(r.specs))}
	r.specs[key] = &cluster.GangSpec{Created: r.now, Queue: j.queue, Minimum: j.pods, Desired: j.pods, Runtime: j.runtime}
	containers := []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
		gpu: *apiresource.NewQuantity(int64(j.gpus), apiresource.DecimalSI), corev1.ResourceCPU: apiresource.MustParse("1"),
		corev1.ResourceMemory: *apiresource.NewQuantity(int64(1024+j.mebibytes)<<20, apiresource.BinarySI),
	}}}}
	for member := range j.pods {
		name := fmt.Sprint(key.Name, "-", member)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(r.now)},
			Spec:       corev1.PodSpec{Containers: containers, Priority: &j.priority, RestartPolicy: corev1.RestartPolicyNever},
		}
		if uids = append(uids, pod.UID); j.node != nil {
			r.run(pod, key, j.node(member))
		} else {
			r.state.SetPod(workload.Pod(pod, workload.Place{Gang: key}))
		}
		r.demand.Note(r.state.Pod(pod.UID))
	}
	return uids
}

func (r *rig) run(unbound *corev1.Pod, key cluster.GangKey, node string) {
	pod := *unbound
	pod.Spec.NodeName = node
	spec := workload.Pod(&pod, workload.Place{Gang: key})
	spec.Admitted, spec.AdmittedPool, spec.Started = r.specs[key].Queue, r.state.View().Node(node).Pool().Name, r.now
	r.state.SetPod(spec)
	r.must(r.cache.AddPod(klog.Background(), &pod))
	r.nodes.Touch(node)
}

func (r *rig) remove(uids ...types.UID) {
	for _, uid := range uids {
		pod := r.state.Pod(uid).Object
		r.must(r.cache.RemovePod(klog.Background(), pod))
		r.nodes.Touch(pod.Spec.NodeName)
		r.state.RemovePod(uid)
	}
}

// after lets that much time pass, and then takes all the turns that are due.
func (r *rig) after(pause time.Duration) {
	r.now = r.now.Add(pause)
	r.state.Advance(r.now)
	for turn := r.state.Next(); turn != nil; turn = r.state.Next() {
		r.must(r.cache.UpdateSnapshot(klog.Background(), r.snapshot))
		trial := r.nodes.Trial(r.ctx, r.plugins, placement.Aids{Demand: r.demand})
		placed := r.state.Admit(turn, trial, time.Minute)
		if placed == nil {
			r.state.MakeRoom(turn, trial, func(string) []preempt.Budget { return nil })
		}
		trial.Undo(0)
		for _, uid := range placed {
			r.state.Arrive(uid)
		}
		for _, uid := range placed {
			p := r.state.Pod(uid)
			r.run(p.Object, p.GangKey, p.Node().Name)
		}
		r.started += len(placed)
		for _, eviction := range r.state.TakeEffects().Evictions {
			for _, victims := range eviction.Victims {
				for _, pod := range victims.Pods {
					r.victims = append(r.victims, pod.UID)
				}
			}
		}
	}
}

// cpuOf is the processor time of the work, with the collection of its garbage.
func (r *rig) cpuOf(work func()) time.Duration {
	spent := func() time.Duration {
		var usage syscall.Rusage
		r.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before := spent()
	work()
	return spent() - before
}
