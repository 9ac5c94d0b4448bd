package play

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/trace"
)

func setupOf(jobs ...trace.Job) Setup {
	return Setup{Trace: trace.Trace{Jobs: jobs}, Nodes: 4, GPUsPerNode: 8, Speed: 60, StarvationTimeout: time.Hour, Seed: 1}
}

func TestJobIsSplitEvenlyOverTheFewestNodes(t *testing.T) {
	for gpus, want := range map[int][]int64{1: {1}, 8: {8}, 12: {6, 6}, 17: {5, 6, 6}, 32: {8, 8, 8, 8}} {
		var got []int64
		for _, pod := range newObjects(setupOf(trace.Job{GPUs: gpus}), Variant{}).pods(0, "g") {
			request := pod.Spec.Containers[0].Resources.Requests[harness.GPU]
			got = append(got, request.Value())
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%d GPUs: %s", gpus, diff)
		}
	}
}

func TestPoliciesReachQueuesAndPods(t *testing.T) {
	setup := setupOf(trace.Job{GPUs: 1, Runtime: 90 * time.Second, Tenant: "Team B"}, trace.Job{GPUs: 1, Tenant: "Team A"})
	got := map[string][]string{}
	for _, policy := range Policies {
		if policy.OneQueue {
			continue
		}
		o := newObjects(setup, Variant{Policy: policy, Overstate: 1})
		queue, annotations := o.queues()[1], o.pods(0, "g")[0].Annotations
		if name := annotations[v1alpha1.QueueAnnotation]; name != queue.Name {
			t.Errorf("the second tenant's job is in queue %s, want %s", name, queue.Name)
		}
		got[policy.Name] = []string{
			string(queue.Spec.Order), queue.Spec.StarvationTimeout.Duration.String(), annotations[v1alpha1.ExpectedRuntimeAnnotation],
		}
	}
	if diff := cmp.Diff(map[string][]string{
		"strict":          {"StrictFIFO", "1m0s", "1.5s"},
		"no-reservations": {"BestEffortFIFO", "0s", "1.5s"},
		"no-backfill":     {"BestEffortFIFO", "1m0s", ""},
		"backfill":        {"BestEffortFIFO", "1m0s", "1.5s"},
		"queue-median":    {"BestEffortFIFO", "0s", "1.5s"},
		"learned":         {"BestEffortFIFO", "0s", ""},
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTenantsAreTheUsersOfOneQueue(t *testing.T) {
	setup := setupOf(trace.Job{GPUs: 1, Tenant: "Team B"}, trace.Job{GPUs: 1, Tenant: "Team A"})
	got := map[string][]string{}
	for _, policy := range Policies {
		if o := newObjects(setup, Variant{Policy: policy, Overstate: 1}); policy.OneQueue {
			for _, queue := range o.queues() {
				got[policy.Name] = append(got[policy.Name], queue.Name, string(queue.Spec.Order), ptr.Deref(queue.Spec.UsageHalfLife, metav1.Duration{}).Duration.String())
			}
			for i, user := range []string{"tenant-001", "tenant-000"} {
				if said := o.pods(i, "g")[0].Annotations; said[v1alpha1.QueueAnnotation] != "shared" || said[v1alpha1.UserAnnotation] != user {
					t.Errorf("%s: job %d has %v", policy.Name, i, said)
				}
			}
		}
	}
	if diff := cmp.Diff(map[string][]string{
		"fifo": {"shared", "BestEffortFIFO", "0s"}, "fair-share": {"shared", "FairShare", "0s"}, "fair-share-6h": {"shared", "FairShare", "6m0s"},
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestOverstatementIsBoundedAndSeeded(t *testing.T) {
	jobs := make([]trace.Job, 100)
	for i := range jobs {
		jobs[i].Runtime = time.Hour
	}
	setup := setupOf(jobs...)
	stated := setup.stated(3)
	for _, d := range stated {
		if d <= time.Hour || d > 3*time.Hour {
			t.Errorf("an hour was stated as %s", d)
		}
	}
	if !cmp.Equal(stated, setup.stated(3)) {
		t.Error("one seed gave two sets of run times")
	}
	setup.Seed++
	if cmp.Equal(stated, setup.stated(3)) {
		t.Error("two seeds gave the same run times")
	}
}

func TestEvictedJobWaitsForItsNextAttempt(t *testing.T) {
	job := trace.Job{GPUs: 16, Runtime: 10}
	o, r := newObjects(setupOf(job), Variant{}), newRecord([]trace.Job{job})
	var evictions int
	change := func(pods []*corev1.Pod, now time.Duration, edit func(*corev1.Pod)) {
		for _, pod := range pods {
			edit(pod)
			if _, evicted := r.observe(pod, now); evicted {
				evictions++
			}
		}
	}
	bind := func(pod *corev1.Pod) { pod.Spec.NodeName = "node" }
	wantProgress := func(want Progress) {
		t.Helper()
		if got := r.progress(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}

	gang := r.submit(0, 2, 0)
	first := o.pods(0, gang)
	r.polled(gang, nil)
	r.polled(gang, new(time.Duration(4)))
	r.polled(gang, new(time.Duration(5)))
	change(first[:1], 2, bind)
	wantProgress(Progress{Waiting: 1})
	change(first[1:], 3, bind)
	wantProgress(Progress{Started: 1})
	change(first, 7, func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} })

	second := o.pods(0, r.submit(0, 2, 8))
	wantProgress(Progress{Waiting: 1})
	if idle := r.idle(15); idle != 7 {
		t.Errorf("idle for %d, want 7", idle)
	}
	change(second, 20, bind)
	change(second, 31, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })

	want := Outcome{Job: job, Started: 20, Evicted: []Interval{{From: 3, To: 7}}, Polled: true, Estimate: new(time.Duration(4))}
	if diff := cmp.Diff(want, r.outcomes[0]); diff != "" {
		t.Error(diff)
	}
	if evictions != 1 || !cmp.Equal(r.stretches, []time.Duration{1}) {
		t.Errorf("got %d evictions and exit delays %v, want one of each", evictions, r.stretches)
	}
}
