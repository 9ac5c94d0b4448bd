package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/apis/v1alpha1"
)

func nodesOf(t *testing.T, sizes ...int) *world {
	w := newWorld(t)
	for _, size := range sizes {
		w.addNode(size, nil)
	}
	return w
}

func (w *world) queue(name string, edit func(*QueueSpec)) {
	spec := DefaultQueueSpec(name)
	edit(&spec)
	w.setQueue(spec)
}

// gang submits n pods of that many GPUs that start together, and lets the world come to rest.
func (w *world) gang(name string, n, each int, edits ...func(*job)) *job {
	w.t.Helper()
	j := &job{name: name, replicas: n, each: each, GangSpec: GangSpec{Minimum: n, Queue: v1alpha1.DefaultQueue}}
	for _, edit := range edits {
		edit(j)
	}
	w.submit(j)
	w.rest()
	return j
}

func in(queue string) func(*job)         { return func(j *job) { j.Queue = queue } }
func priority(p int32) func(*job)        { return func(j *job) { j.priority = p } }
func minimum(n int) func(*job)           { return func(j *job) { j.Minimum = n } }
func runsFor(d time.Duration) func(*job) { return func(j *job) { j.Runtime = d } }

func (w *world) runs(j *job, want int) []*PodSpec {
	w.t.Helper()
	pods := w.podsOf(j, isRunning)
	if len(pods) != want {
		w.t.Fatalf("gang %s has %d pods running, not %d:\n%s", j.name, len(pods), want, w)
	}
	return pods
}

func (w *world) waits(j *job, reason v1alpha1.Reason, phrases ...string) {
	w.t.Helper()
	_, wait, _ := w.state.Notices(j.key())
	if wait.Reason != reason || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(wait.Message, phrase) }) {
		w.t.Fatalf("gang %s should wait with %s %q:\n%s", j.name, reason, phrases, w)
	}
}

func (w *world) end(pods []*PodSpec) {
	for _, p := range pods {
		if isTerminating(p) {
			w.remove(p)
		} else {
			w.finish(p)
		}
	}
	w.rest()
}

func TestUnlikeMembersFindTheOnlyPacking(t *testing.T) {
	for _, c := range []struct{ nodes, members []int }{
		{[]int{5, 3}, []int{3, 5}},
		{[]int{3, 5}, []int{5, 3}},
		{[]int{7, 7}, []int{2, 3, 2, 3, 2, 2}},
		{[]int{10, 10}, []int{5, 4, 4, 3, 2, 2}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := nodesOf(t, c.nodes...)
			j := w.submit(&job{name: "mixed", GangSpec: GangSpec{Minimum: len(c.members), Queue: v1alpha1.DefaultQueue}})
			for _, size := range c.members {
				j.replicas++
				w.createPod(j, size)
			}
			w.rest()
			w.runs(j, len(c.members))
		})
	}
}

func TestWeightsDivideTheSpareCapacity(t *testing.T) {
	w := nodesOf(t)
	w.queue("light", func(*QueueSpec) {})
	w.queue("heavy", func(q *QueueSpec) { q.Weight = 3 })
	w.queue("owed", func(q *QueueSpec) { q.Weight, q.Guaranteed = 0, gpus(4) })
	light, heavy := w.gang("light", 20, 1, minimum(1), in("light")), w.gang("heavy", 20, 1, minimum(1), in("heavy"))
	owed := w.gang("owed", 20, 1, minimum(1), in("owed"))
	w.addNode(20, nil)
	w.rest()
	w.runs(owed, 4)
	w.runs(light, 4)
	w.runs(heavy, 12)
}

func TestSurplusPodsShareAVictim(t *testing.T) {
	w := nodesOf(t, 3, 3)
	w.gang("a", 1, 2)
	w.gang("b", 1, 2)
	urgent := w.gang("urgent", 4, 1, minimum(2), priority(1))
	if w.evictions != 1 {
		t.Fatalf("%d pods were evicted for the two surplus pods that fit in the place of one", w.evictions)
	}
	w.end(w.podsThat(isTerminating))
	w.runs(urgent, 4)
}

func TestASurplusPodOnAnyNodeGoesBeforeItsWholeGang(t *testing.T) {
	for _, fullNodes := range []int{1, 200} {
		w := nodesOf(t, 4)
		wide := w.gang("wide", 1, 3, minimum(1))
		for range fullNodes {
			w.addNode(6, nil)
		}
		// Only its oldest pod is alone on a node, and it can do without one.
		wide.replicas, wide.Minimum = 2*fullNodes+1, 2*fullNodes
		w.state.Redescribe(wide.key())
		w.rest()

		urgent := w.gang("urgent", 1, 4, priority(1))
		if w.evictions != 1 {
			t.Fatalf("%d pods were evicted, want 1", w.evictions)
		}
		w.end(w.podsThat(isTerminating))
		w.runs(urgent, 1)
	}
}

func TestAVictimThatBreaksABudgetIsTheLastResort(t *testing.T) {
	w := nodesOf(t, 1, 1)
	w.budgets = func(string) []Budget {
		return []Budget{{Covers: func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "guarded") }}}
	}
	guarded := w.gang("guarded", 1, 1)
	other := w.gang("other", 1, 1, priority(1), func(j *job) { j.polite = true })
	w.gang("urgent", 1, 1, priority(2))
	w.runs(guarded, 1)
	w.runs(other, 0)
}

func TestAStuckVictimIsGivenUpOnlyAfterItsGracePeriod(t *testing.T) {
	w := nodesOf(t, 1, 1)
	w.gang("a", 1, 1)
	w.gang("b", 1, 1)
	w.gang("urgent", 1, 1, priority(1))
	for _, step := range []struct {
		wait      time.Duration
		evictions int
	}{{grace, 1}, {stuckAfter, 2}} {
		w.tick(step.wait)
		if w.rest(); w.evictions != step.evictions {
			t.Fatalf("%d evictions after another %s, not %d", w.evictions, step.wait, step.evictions)
		}
	}
}

func TestQueuesThatEachReclaimAndThenBorrowComeToRest(t *testing.T) {
	w := nodesOf(t, 4)
	for _, name := range []string{"a", "b"} {
		w.queue(name, func(q *QueueSpec) { q.Guaranteed = gpus(2) })
		w.gang("small-"+name, 1, 2, in(name))
		w.gang("large-"+name, 1, 3, in(name), priority(1))
	}
	w.checkEvictionsStop()
}

func TestSurplusPodsOfTwoQueuesDoNotTakeAHoldFromEachOtherForEver(t *testing.T) {
	w := nodesOf(t, 5)
	w.queue("a", func(q *QueueSpec) { q.Guaranteed = gpus(2) })
	w.queue("b", func(q *QueueSpec) { q.Guaranteed = gpus(2) })
	w.gang("borrower", 3, 1)
	a, b := w.gang("a", 1, 1, minimum(1), in("a")), w.gang("b", 1, 1, minimum(1), in("b"))
	a.replicas, b.replicas = 4, 4
	w.rest()
	w.end(w.podsThat(isTerminating))
	if got := []int{len(w.podsOf(a, isRunning)), len(w.podsOf(b, isRunning))}; min(got[0], got[1]) != 2 || got[0]+got[1] != 5 {
		t.Errorf("the gangs run %v pods:\n%s", got, w)
	}
}

func TestAMinimumWithinItsGuaranteeIsNotReclaimedForItsSurplus(t *testing.T) {
	w := nodesOf(t, 3)
	w.queue("a", func(q *QueueSpec) { q.Guaranteed = gpus(2) })
	w.queue("b", func(q *QueueSpec) { q.Guaranteed = gpus(2) })
	a := w.gang("a", 3, 1, minimum(2), in("a"))
	w.waits(w.gang("b", 3, 1, minimum(2), in("b")), v1alpha1.WaitingForNodes)
	w.runs(a, 3)
}

func TestAMemberOnALostNodeIsOwedTheNextOneDuringItsBind(t *testing.T) {
	w := nodesOf(t, 1, 1)
	pair := w.submit(&job{name: "pair", replicas: 2, each: 1, GangSpec: GangSpec{Minimum: 2, Queue: v1alpha1.DefaultQueue}})
	rival := w.submit(&job{name: "rival", replicas: 1, each: 1, GangSpec: GangSpec{Minimum: 1, Queue: v1alpha1.DefaultQueue}})
	w.decide()
	w.bind(1)
	w.loseNode(w.state.pods[w.placed[0]].node.Name)
	w.addNode(1, nil)
	w.rest()
	w.runs(pair, 2)
	w.runs(rival, 0)
}

func TestAFloorStaysReservedAndItsPodsAreNotSurplus(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", func(q *QueueSpec) { q.Limit = gpus(5) })
	spark := w.gang("spark", 1, 1, in("q"), func(j *job) { j.Floor = gpus(4) })
	w.waits(w.gang("rival", 1, 2, in("q")), v1alpha1.WaitingForQuota, "2 nvidia.com/gpu", "limit of 5")
	w.waits(w.gang("outsider", 1, 5), v1alpha1.WaitingForNodes, "minResources")
	spark.replicas = 4
	w.rest()
	w.runs(spark, 4)
}

func TestFlawsInTheTree(t *testing.T) {
	w := nodesOf(t, 8)
	for name, parent := range map[string]string{"orphan": "nobody", "a": "b", "b": "a", "below": "a", "greedy": "modest", "modest": ""} {
		w.queue(name, func(q *QueueSpec) { q.Parent, q.Guaranteed = parent, gpus(len(parent)+1) })
	}
	for depth := 1; depth <= MaxDepth+1; depth++ {
		w.queue(fmt.Sprint("deep-", depth), func(q *QueueSpec) {
			if depth > 1 {
				q.Parent = fmt.Sprint("deep-", depth-1)
			}
		})
	}
	for i := range MaxChildren + 1 {
		w.queue(fmt.Sprintf("wide-%04d", i), func(q *QueueSpec) { q.Parent = "default" })
	}
	got := map[string]string{}
	for _, q := range w.state.Report().Queues {
		got[q.Name] = q.Status.Conditions[0].Reason
	}
	maps.DeleteFunc(got, func(_, reason string) bool { return reason == "Valid" })
	want := map[string]string{
		"orphan": "ParentNotFound", "a": "Cycle", "b": "Cycle", "below": "Cycle", "modest": "Overcommitted", "deep-17": "TooDeep", "wide-4096": "TooWide",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	w.waits(w.gang("lost", 1, 1, in("below")), v1alpha1.QueueNotFound, `"below"`, "cycle")
	w.runs(w.gang("fine", 1, 1, in("greedy")), 1)
}

func TestHugeQuantitiesOverflowNothing(t *testing.T) {
	list := corev1.ResourceList{
		"a": resource.MustParse("1e18"), "b": resource.MustParse("1e300"), "c": resource.MustParse("-1"), "cpu": resource.MustParse("1e18"), "d": resource.MustParse("1500m"),
	}
	want := Amounts{{"a", MaxRequest}, {"b", MaxRequest}, {"c", 0}, {"cpu", MaxRequest}, {"d", 2}}
	if diff := cmp.Diff(want, AmountsOf(list, MaxRequest)); diff != "" {
		t.Error(diff)
	}
	if sum := want.times(MaxMinimum).Get("a"); sum/MaxMinimum != MaxRequest {
		t.Errorf("the largest gang of the largest pods asks for %d", sum)
	}
}

func TestASecondPreemptorCountsOnWhatTheFirstsVictimsFree(t *testing.T) {
	for name, each := range map[string]int{"on other nodes": 4, "on the same node": 1} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 4, 4, 4, 4)
			members := map[int]int{4: 2, 1: 1}[each]
			for i := range 4 / members {
				w.gang(fmt.Sprint("low", i), members, 4)
			}
			first, second := w.gang("first", 1, each, priority(1)), w.gang("second", 1, each, priority(1))
			if w.evictions != members {
				t.Fatalf("%d pods were evicted, although one gang of %d frees enough for both", w.evictions, members)
			}
			w.end(w.podsThat(isTerminating))
			w.runs(first, 1)
			w.runs(second, 1)
		})
	}
}

func TestARolloutThatPreemptsUsesTheOldPodsRoomFirst(t *testing.T) {
	w := nodesOf(t, 2, 2, 2, 2)
	web := w.gang("web", 2, 2, minimum(1), priority(1), func(j *job) { j.service = true })
	w.gang("a", 1, 2)
	w.gang("b", 1, 2)
	w.terminate(w.runs(web, 2)[0])
	for range 2 {
		w.createPod(web, 2)
	}
	for _, p := range w.podsOf(web, isPending) {
		p.Shape++
		w.state.SetPod(*p)
	}
	if w.decide(); w.evictions != 1 {
		t.Fatalf("%d pods were evicted for two new pods, one of which replaces an old one", w.evictions)
	}
}

func TestAStarvedGangKeepsItsReservationWhileAJobReplacesAPod(t *testing.T) {
	w := nodesOf(t, 1, 1, 1)
	w.queue("default", func(q *QueueSpec) { q.Limit, q.StarvationTimeout = gpus(3), time.Minute })
	pair := w.gang("pair", 2, 1)
	wide := w.gang("wide", 3, 1)
	w.tick(time.Minute)
	small := w.gang("small", 1, 1)
	w.remove(w.runs(pair, 2)[0])
	w.decide()
	w.rest()
	w.runs(small, 0)
	w.end(w.runs(pair, 2))
	w.runs(wide, 3)
}

func TestAJobThatIsShortBySuccessIsNotEvictedAfterARestart(t *testing.T) {
	w := nodesOf(t, 1, 1)
	long := w.gang("long", 3, 1, minimum(2))
	rival := w.gang("rival", 1, 1, priority(1), func(j *job) { j.polite = true })
	w.end(w.runs(long, 2)[:1])
	w.runs(rival, 1)
	w.restart()
	w.rest()
	w.tick(time.Hour)
	w.rest()
	w.runs(long, 1)
}

func TestAGangWhosePlansKeepFailingStopsEvicting(t *testing.T) {
	w := nodesOf(t, 1)
	low := w.gang("low", 1, 1)
	w.gang("broken", 1, 1, priority(1))
	for range 5 {
		for _, p := range w.podsThat(isTerminating) {
			w.remove(p)
		}
		w.decide()
		for _, uid := range w.placed {
			w.state.Return(uid, Setback{Message: "no volume"})
		}
		w.placed = nil
		w.rest()
		w.tick(time.Minute)
		w.rest()
	}
	if w.runs(low, 1); w.evictions != vainSetbacks {
		t.Errorf("%d evictions for a gang that never starts", w.evictions)
	}
}
