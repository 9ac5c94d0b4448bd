package scheduler

import (
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/workload"
)

// fixture is a leading Driver with one node of 8 CPUs. It fails the test if anything reaches the API server.
type fixture struct {
	*Driver
	t        *testing.T
	hooks    plugin
	minimums map[string]int
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, minimums: map[string]int{}}
	recorder := events.NewFakeRecorder(100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the hooks made the request %s %s", r.Method, r.URL.Path)
	}))
	t.Cleanup(func() {
		if server.Close(); len(recorder.Events) > 0 {
			t.Errorf("the hooks made %d events", len(recorder.Events))
		}
	})
	client := &rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	var err error
	if f.Driver, err = New(t.Context(), Config{Client: client, Recorder: recorder, Board: &board.Board{}}); err != nil {
		t.Fatal(err)
	}
	f.hooks = plugin{f.Driver}
	f.state = engine.New(func(key cluster.GangKey, _ iter.Seq[*cluster.Pod]) cluster.GangSpec {
		return cluster.GangSpec{Queue: v1alpha1.DefaultQueue, Minimum: f.minimums[key.Name], Desired: -1}
	})
	allocatable := cpus(8)
	allocatable[corev1.ResourcePods] = apiresource.MustParse("110")
	f.update(func() {
		f.state.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Status: corev1.NodeStatus{Allocatable: allocatable}})
		f.state.Lead()
	})
	return f
}

func cpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *apiresource.NewQuantity(n, apiresource.DecimalSI)}
}

func podOfOneCPU(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(1)}}}},
	}
}

func gangKey(name string) cluster.GangKey {
	return cluster.GangKey{Kind: "gang", Namespace: "ns", Name: name}
}

// gang adds n pending pods to a gang with that minimum.
func (f *fixture) gang(name string, n, minimum int, edits ...func(*corev1.Pod)) (pods []*corev1.Pod) {
	f.minimums[name] = minimum
	f.update(func() {
		for range n {
			pod := podOfOneCPU(fmt.Sprint(name, "-", len(f.state.Members(gangKey(name)))))
			for _, edit := range edits {
				edit(pod)
			}
			f.state.SetPod(workload.Pod(pod, workload.Place{Gang: gangKey(name)}))
			pods = append(pods, pod)
		}
	})
	return pods
}

func running(pod *corev1.Pod) {
	pod.Spec.NodeName, pod.Annotations = "node", map[string]string{v1alpha1.AdmittedQueueAnnotation: v1alpha1.DefaultQueue}
}

func (f *fixture) limitCPUs(n int64) {
	spec := quota.DefaultSpec(v1alpha1.DefaultQueue)
	spec.Overall.Limit = resource.AmountsOf(cpus(n), resource.MaxQuota)
	f.update(func() { f.state.SetQueue(spec) })
}

func (f *fixture) remove(pod *corev1.Pod) { f.update(func() { f.state.RemovePod(pod.UID) }) }

// place takes the next turn, which has to place that many pods.
func (f *fixture) place(want int) {
	f.t.Helper()
	var placed []types.UID
	f.update(func() {
		if next := f.state.Next(); next != nil {
			placed = f.state.Admit(next, fit.NewArithmetic(f.state.View().View), time.Hour)
		}
	})
	if len(placed) != want {
		f.t.Fatalf("%d pods were placed, not %d", len(placed), want)
	}
}
