package main

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func at(second int64) time.Time { return time.Unix(second, 0) }

func TestPercentileIsNearestRank(t *testing.T) {
	var sample []time.Duration
	for i := 200; i > 0; i-- {
		sample = append(sample, time.Duration(i))
	}
	for p, want := range map[int]time.Duration{1: 2, 50: 100, 99: 198, 100: 200} {
		if got := percentile(sample, p); got != want {
			t.Errorf("p%d of 1 to 200 = %d, want %d", p, got, want)
		}
	}
	if got := percentile([]time.Duration{9, 1, 5}, 50); got != 5 {
		t.Errorf("median of 9, 1 and 5 = %d", got)
	}
}

func TestBindRate(t *testing.T) {
	binds := tally{count: 100, first: at(10), last: at(20)}
	if got := bindRate(binds, at(0), at(35), true); got != 5 {
		t.Errorf("finished: %g pods/s, want 5, from the start to the last bind", got)
	}
	if got := bindRate(binds, at(0), at(35), false); got != 4 {
		t.Errorf("stopped: %g pods/s, want 4, from the first bind to the stop", got)
	}
	if got := bindRate(tally{}, at(0), at(35), false); got != 0 {
		t.Errorf("nothing bound: %g pods/s", got)
	}
}

func TestAGangWaitsUntilItsLastMemberIsBound(t *testing.T) {
	binds := tally{count: 7, first: at(2), last: at(3)}
	if got := waited(binds, 7, at(1), at(9)); got != 2*time.Second {
		t.Errorf("a whole gang waited %s, want 2s", got)
	}
	if got := waited(binds, 8, at(1), at(9)); got != 8*time.Second {
		t.Errorf("a gang that lacks a member waited %s, want 8s", got)
	}
}

func TestCountWrites(t *testing.T) {
	got, err := countWrites([]byte(`# TYPE apiserver_request_total counter
apiserver_request_total{code="201",dry_run="",resource="pods",subresource="binding",verb="POST"} 1000
apiserver_request_total{code="409",dry_run="",resource="pods",subresource="status",verb="PATCH"} 200
apiserver_request_total{code="201",dry_run="",resource="events",verb="POST"} 30
apiserver_request_total{code="200",dry_run="",resource="queues",verb="APPLY"} 4
apiserver_request_total{code="201",dry_run="All",resource="pods",verb="POST"} 5
apiserver_request_total{code="200",dry_run="",resource="pods",verb="LIST"} 6
apiserver_request_total{code="200",dry_run="",resource="leases",verb="PUT"} 7
apiserver_request_total{code="201",dry_run="",resource="tokenreviews",verb="POST"} 8
`))
	if got != 1234 || err != nil {
		t.Errorf("got %g writes and %v, want 1234", got, err)
	}
	if _, err := countWrites([]byte("other_total 1\n")); err == nil {
		t.Error("metrics without the request count were taken for no writes")
	}
}

func podEvent(kind watch.EventType, name, node string, gpus int, conditions ...corev1.PodCondition) watch.Event {
	pod := batch{gpus: gpus}.samplePod(muster)
	pod.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: map[string]string{batchLabel: "batch", gangLabel: name[:1]}}
	pod.Spec.NodeName, pod.Status.Conditions = node, conditions
	return watch.Event{Type: kind, Object: pod}
}

func TestObserverCountsEachBindAndVictimOnce(t *testing.T) {
	o := newObserver()
	for second, event := range []watch.Event{
		podEvent(watch.Added, "a1", "n1", 1),
		podEvent(watch.Added, "a2", "n1", 1),
		podEvent(watch.Added, "b1", "n2", 8),
		podEvent(watch.Modified, "a1", "n1", 1),
		podEvent(watch.Modified, "b1", "n2", 8, corev1.PodCondition{Type: corev1.DisruptionTarget}),
		podEvent(watch.Deleted, "b1", "n2", 8),
		podEvent(watch.Deleted, "a2", "n1", 1),
	} {
		o.see(event, at(int64(second)))
	}
	got := []tally{o.bound("batch"), o.bound("a"), o.evicted()}
	want := []tally{{3, at(0), at(2)}, {2, at(0), at(1)}, {2, at(4), at(6)}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(tally{})); diff != "" {
		t.Errorf("the batch's binds, a gang's binds and the evictions (-want +got):\n%s", diff)
	}
	if got := o.nodesInUse(); got != 1 {
		t.Errorf("%d nodes in use, want 1", got)
	}
	for pods, want := range map[int]bool{3: true, 4: false} {
		if got, err := o.await(t.Context(), "batch", pods, time.Now()); got != want || err != nil {
			t.Errorf("awaiting %d pods: got %t and %v, want %t", pods, got, err, want)
		}
	}
}

func TestAnOverfullNodeFailsTheTrial(t *testing.T) {
	o := newObserver()
	o.see(podEvent(watch.Added, "a1", "n1", 8), at(0))
	o.see(podEvent(watch.Added, "b1", "n1", 1), at(1))
	if _, err := o.await(t.Context(), "batch", 2, time.Now()); err == nil || !strings.Contains(err.Error(), "node n1 to 9 GPUs") {
		t.Errorf("got %v, want an error that names the node", err)
	}
}

func TestStreamIsRepeatableAndKeepsHalfTheGPUsFree(t *testing.T) {
	const nodes = 50
	steps := stream(500, nodes)
	if !cmp.Equal(steps, stream(500, nodes), cmp.AllowUnexported(step{})) {
		t.Error("two streams differ")
	}
	running, shapes := map[int]int{}, map[int]bool{}
	for i, s := range steps {
		for _, ending := range s.ending {
			if running[ending] == 0 {
				t.Fatalf("step %d ends gang %d, which does not run", i, ending)
			}
			delete(running, ending)
		}
		running[i], shapes[s.gpus] = s.members*s.gpus, true
		used := 0
		for _, gpus := range running {
			used += gpus
		}
		if used > nodes*gpusPerNode/2 {
			t.Fatalf("step %d uses %d GPUs", i, used)
		}
	}
	if !shapes[1] || !shapes[8] {
		t.Errorf("GPUs a pod: got %v, want 1 and 8", shapes)
	}
}
