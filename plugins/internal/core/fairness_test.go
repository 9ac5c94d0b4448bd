package core_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

func fairShare(q *queue)                    { q.fairShare = true }
func perUser(a amounts) func(*queue)        { return func(q *queue) { q.userLimit = a } }
func halfLife(d time.Duration) func(*queue) { return func(q *queue) { q.halfLife = d } }
func weighs(weight int32) func(*queue)      { return func(q *queue) { q.weight = weight } }

// many submits n jobs of one pod, and does not let the scheduler run.
func (w *world) many(prefix string, n, each int, edits ...func(*job)) (jobs []*job) {
	for range n {
		jobs = append(jobs, w.submit(newJob(fmt.Sprint(prefix, "-", len(w.jobs)), 1, each, edits...)))
	}
	return jobs
}

func running(jobs []*job) (pods []*pod) {
	for _, j := range jobs {
		pods = append(pods, those(j.pods, isRunning)...)
	}
	return pods
}

func (w *world) positions(queue string) (names []string) {
	for _, q := range w.sched.report().Queues {
		for _, g := range q.Gangs {
			if q.Name == queue && g.Status.Position > 0 {
				names = append(names, g.Name[len("job-"):])
			}
		}
	}
	return names
}

func TestOneUsersManyJobsDoNotStarveATeammate(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("q", fairShare)
	ann := w.many("ann", 8, 1, in("q"), of("ann"), runsFor(time.Hour))
	w.rest()
	bob := w.many("bob", 3, 1, in("q"), of("bob"), runsFor(time.Hour))
	w.wait(time.Second)
	w.waits(ann[4], v1alpha1.WaitingForNodes, `user "ann" has 4 nvidia.com/gpu, and another who waits has 0`)
	if first := w.positions("q")[:4]; !slices.Equal(first, []string{bob[0].name, bob[1].name, bob[2].name, ann[4].name}) {
		t.Errorf("the line begins with %v", first)
	}
	if starts := w.sched.forecast(func() bool { return true }); !starts[bob[1].name].Before(starts[ann[7].name]) {
		t.Errorf("the estimates are %v", starts)
	}

	w.end(running(ann))
	if len(running(ann)) != 2 || len(running(bob)) != 2 {
		t.Errorf("the users do not have half each:\n%s", w)
	}
	urgent := w.gang("urgent", 1, 1, in("q"), of("ann"), priority(1), polite)
	w.end(running(bob)[:1])
	w.runs(urgent, 1)
}

func TestAUsersLimitSpansTheTreeAndHoldsUpNobodyElse(t *testing.T) {
	w := nodesOf(t, 16)
	w.queue("org", perUser(gpus(4)))
	w.queue("a", below("org"), strictFIFO)
	w.queue("b", below("org"))
	first := w.gang("first", 1, 3, in("b"), of("ann"))
	second := w.gang("second", 1, 2, in("a"), of("ann"))
	w.waits(second, v1alpha1.WaitingForQuota, `user "ann" in queue "org"`, "userLimit of 4")
	w.waits(w.gang("large", 1, 5, in("a"), of("bob")), v1alpha1.ExceedsQueueLimit, "userLimit of 4")
	w.runs(w.gang("other", 1, 4, in("a"), of("bob")), 1)
	w.end(first.pods)
	w.runs(second, 1)
}

func TestAUsersLimitIsFreedOnlyByThatUsersPods(t *testing.T) {
	w := nodesOf(t, 16)
	w.queue("q", perUser(gpus(4)))
	own, others := w.gang("own", 1, 4, in("q"), of("ann")), w.gang("others", 1, 4, in("q"), of("bob"))
	urgent := w.gang("urgent", 1, 4, in("q"), of("ann"), priority(1))
	w.drain()
	w.runs(urgent, 1)
	w.runs(own, 0)
	w.runs(others, 1)
}

func TestQueuesAreComparedOnlyInWhatTheyCompeteFor(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("mixed")
	w.queue("cpu-team", below("mixed"))
	w.queue("gpu-team", below("mixed"))
	w.queue("other")
	w.gang("busy", 1, 0, in("cpu-team"), sized(cpus(80)))
	mixed, other := w.many("mixed", 8, 0, in("gpu-team"), sized(cpusAndGPUs(1, 1))), w.many("other", 8, 0, in("other"), sized(cpusAndGPUs(1, 1)))
	if w.rest(); len(running(mixed)) != 4 || len(running(other)) != 4 {
		t.Errorf("the departments do not have 4 GPUs each:\n%s", w)
	}
}

func TestAQueueIsToldOfALowerShare(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("a")
	w.queue("b", weighs(3))
	a := w.many("a", 9, 1, in("a"))
	w.rest()
	b := w.gang("b", 1, 1, in("b"))
	w.wait(time.Second)
	w.waits(a[8], v1alpha1.WaitingForNodes, `queue "a" has 8 nvidia.com/gpu at weight 1, and queue "b", which waits too, 0 at weight 3`)
	w.delete(b)
	w.wait(time.Minute)
	if wait, _ := w.sched.notices(a[8]); wait.message != "needs room for 1 pod (1 nvidia.com/gpu), but no node can take it: Insufficient nvidia.com/gpu on 1 node" {
		t.Errorf("with nobody else waiting, the gang is told %q", wait.message)
	}
}

func TestUsageOverTimeFollowsTheWeightsEvenIfEachJobTakesAll(t *testing.T) {
	for backlog, size := range map[int]int{1: 8, 3: 8, 4: 2} {
		w := nodesOf(t, 8)
		w.queue("org", halfLife(24*time.Hour))
		w.queue("a", below("org"))
		w.queue("b", below("org"), weighs(3))
		hours := map[string]float64{}
		for hour := range 100 {
			for _, q := range []string{"a", "b"} {
				w.many(q, backlog-len(those(w.pods, func(p *pod) bool { return isPending(p) && p.job.queue == q })), size, in(q))
			}
			if w.rest(); hour%7 == 0 {
				w.restart()
			}
			w.pass(time.Hour)
			ran := those(w.pods, isRunning)
			for _, p := range ran {
				hours[p.job.queue] += float64(size) / 8
			}
			w.end(ran)
		}
		if math.Abs(hours["a"]-25) > 2.5 {
			t.Errorf("with %d jobs of %d GPUs waiting in each, the queues have had %v hours", backlog, size, hours)
		}
	}
}

func TestAUserWhoHasHadMuchWaitsUntilThatHasFaded(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", fairShare, halfLife(time.Hour))
	early := w.gang("early", 1, 8, in("q"), of("ann"))
	w.wait(10 * time.Hour)
	ann, bob := w.many("ann", 1, 8, in("q"), of("ann")), w.many("bob", 3, 8, in("q"), of("bob"))
	w.end(early.pods)
	for range 2 {
		w.wait(40 * time.Minute)
		w.runs(ann[0], 0)
		w.end(running(bob))
	}
	w.runs(ann[0], 1)
}

func TestAnExpeditedGangGoesFirstAndEvictsNobody(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q")
	holder := w.gang("holder", 1, 8, in("q"))
	w.gang("old", 1, 8, in("q"))
	paper := w.gang("paper", 1, 8, in("q"))
	w.queue("q", expediting(paper))
	w.rest()
	w.waits(paper, v1alpha1.WaitingForNodes, "it is expedited")
	if line := w.positions("q"); !slices.Equal(line, []string{"paper", "old"}) {
		t.Errorf("the line is %v", line)
	}
	w.end(holder.pods)
	w.runs(paper, 1)
	w.evicted(0)
}

func TestAParentExpeditesAmongItsChildren(t *testing.T) {
	w := nodesOf(t, 8)
	for _, name := range []string{"org", "a", "b"} {
		w.queue(name)
	}
	w.queue("a", below("org"))
	w.queue("b", below("org"))
	holder := w.gang("holder", 1, 8)
	w.gang("old", 1, 8, in("a"))
	paper := w.gang("paper", 1, 8, in("b"))
	w.queue("org", expediting(paper))
	w.end(holder.pods)
	w.runs(paper, 1)
}

func TestAnOlderPodThatJoinsASharedDeviceDoesNotTakeItsUserPastTheLimit(t *testing.T) {
	w := nodesOf(t, 1)
	w.queue("q", perUser(gpus(2)))
	older := w.gang("older", 1, 2, in("q"), of("ann"), shares("d"))
	w.waits(older, v1alpha1.ExceedsQueueLimit)
	w.gang("first", 1, 0, in("q"), of("bob"), sized(cpus(1)), shares("d"))
	w.addGPUs(2)
	w.rest()
	w.runs(older, 1)
	w.runs(w.gang("more", 1, 1, in("q"), of("bob")), 1)
	w.waits(w.gang("last", 1, 1, in("q"), of("bob")), v1alpha1.WaitingForQuota, "userLimit")
}
