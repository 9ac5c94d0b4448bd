package faults

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/internal/promises"
)

// The PriorityClasses. The last two are for the default scheduler's pods.
const low, middle, high, intruding, evicting = "low", "middle", "high", "intruding", "evicting"

const fixtures = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 1}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: middle}, value: 2}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 3}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: intruding}, value: 4, preemptionPolicy: Never}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: evicting}, value: 4}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: never-provisioned},
 provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}
`

// run is the cluster that all the faults strike.
type run struct {
	cluster  *harness.Cluster
	proxy    *proxy
	replicas *replicas
	seed     uint64
	// pods is a watch's copy. Waits poll it, and ask the API server only once it agrees.
	pods cache.Store
	// The crowd has an observer of its own, since every change to a scene's nodes would excuse what happens to it.
	crowdObserver, sceneObserver *promises.Observer
	serial                       atomic.Int32
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startCluster returns a control plane with the default scheduler. The proxy plays the overload, so flow control would only cost CPU.
func startCluster(t *testing.T) *harness.Cluster {
	cluster, err := harness.Start(t.Context(), harness.Options{APIServerArgs: []string{"--enable-priority-and-fairness=false"}})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	_, err = cluster.StartScheduler(t.Context(), harness.SchedulerOptions{Stock: true})
	must(t, err)
	return cluster
}

func startRun(t *testing.T, seed uint64) *run {
	r := &run{cluster: startCluster(t), seed: seed}
	must(t, r.cluster.Apply(t.Context(), namespace, []byte(fixtures)))
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins").Output()
	must(t, err)
	must(t, r.cluster.ApplyFile(t.Context(), "", filepath.Join(strings.TrimSpace(string(module)), "config/crd/bases/scheduling.x-k8s.io_podgroups.yaml")))
	r.addClass(t, "scenes", sceneClass, nil)
	r.setUpCrowd(t)
	r.pods = cache.NewStore(cache.MetaNamespaceKeyFunc)
	source := cache.NewListWatchFromClient(r.cluster.Client.CoreV1().RESTClient(), "pods", namespace, fields.Everything())
	go cache.NewReflector(source, &corev1.Pod{}, r.pods, 0).RunWithContext(logr.NewContext(t.Context(), logr.Discard()))
	r.proxy = startProxy(t, r.cluster)
	r.replicas = startReplicas(t, r.cluster, r.proxy.kubeconfig)
	return r
}

func (r *run) observe(t *testing.T) (stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	watch := func(selector string) *promises.Observer {
		observer, err := promises.Watch(ctx, r.cluster.Config, promises.Options{LabelSelector: selector})
		must(t, err)
		return observer
	}
	r.crowdObserver, r.sceneObserver = watch(areaLabel+"="+crowdArea), watch(areaLabel+"!="+crowdArea)
	return stop
}

func (r *run) observers() []*promises.Observer {
	return []*promises.Observer{r.crowdObserver, r.sceneObserver}
}

// watched is a workload's pods that pass the test, as of a moment ago.
func (r *run) watched(w *workload, test func(*corev1.Pod) bool) (n int) {
	for _, object := range r.pods.List() {
		if p := object.(*corev1.Pod); p.Labels[workloadLabel] == w.name && test(p) {
			n++
		}
	}
	return n
}

// random gives each use a stream of its own, so that one fault can be run again alone.
func (r *run) random(use string) *rand.Rand {
	hash := fnv.New64()
	fmt.Fprint(hash, use)
	return rand.New(rand.NewPCG(r.seed, hash.Sum64()))
}

func (r *run) addQueue(t *testing.T, area, name string, spec v1alpha1.QueueSpec) {
	queue := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{areaLabel: area}}, Spec: spec}
	_, err := r.cluster.Queues.Create(t.Context(), queue, metav1.CreateOptions{})
	must(t, err)
}

// await returns check's last error if it does not pass in time.
func await(ctx context.Context, check func(context.Context) error) error {
	for deadline := time.Now().Add(*patience); ; time.Sleep(50 * time.Millisecond) {
		if err := check(ctx); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// eventually keeps both replicas running while it waits.
func (r *run) eventually(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	err := await(t.Context(), func(ctx context.Context) error {
		r.replicas.revive(t)
		return check(ctx)
	})
	if err != nil {
		t.Fatalf("waited %s until %s: %v\n%s", *patience, what, err, r.describe(t.Context()))
	}
}

// describe lists the pods and the gangs.
func (r *run) describe(ctx context.Context) string {
	var text strings.Builder
	pods, err := r.cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err.Error()
	}
	for _, p := range pods.Items {
		fmt.Fprintf(&text, "pod %s: %s, node %q, nominated %q, deleted %t %s\n",
			p.Name, p.Status.Phase, p.Spec.NodeName, p.Status.NominatedNodeName, p.DeletionTimestamp != nil, waitOf(&p).Reason)
	}
	gangs, err := r.replicas.gangs(ctx)
	for _, g := range gangs {
		s := g.Status
		fmt.Fprintf(&text, "gang %s: %s in %s at priority %d, %d of %d bound, minimum %d %s %s\n",
			g.Name, s.Phase, s.Queue, s.Priority, s.Bound, s.Members, s.MinMember, s.Reason, s.Message)
	}
	if err != nil {
		fmt.Fprintln(&text, err)
	}
	return text.String()
}

// noNodeOverfull fails at once: only a bind can overfill a node, and nothing takes it back.
func (r *run) noNodeOverfull(t *testing.T) {
	t.Helper()
	pods, err := r.cluster.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	used := map[string]int64{}
	for _, p := range pods.Items {
		if holdsRoom(&p) {
			used[p.Spec.NodeName] += gpusIn(p.Spec.Containers[0].Resources.Limits)
		}
	}
	for node, n := range used {
		if n > gpusPerNode {
			t.Errorf("the pods on node %s ask for %d of its %d GPUs\n%s", node, n, gpusPerNode, r.describe(t.Context()))
		}
	}
}

func gpusIn(list corev1.ResourceList) int64 {
	amount := list[harness.GPU]
	return amount.Value()
}
