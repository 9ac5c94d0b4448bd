package e2e

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

func expectedToRun(d time.Duration) blueprintOption {
	return annotation(v1alpha1.ExpectedRuntimeAnnotation, d.String())
}

// estimateSlack covers the time between a pod's placement, which estimates count from, and its startTime.
const estimateSlack = 30 * time.Second

// IsDue waits until the gang's estimated start is that long after the pod's start.
func (c *testCluster) IsDue(w *workload, after time.Duration, pod *corev1.Pod) {
	c.t.Helper()
	c.Eventually(func() error {
		want, got := pod.Status.StartTime.Add(after), c.Gang(w).EstimatedStart
		if got == nil || got.Sub(want).Abs() > estimateSlack {
			return fmt.Errorf("%s is estimated to start at %v, want %v", w, got, want)
		}
		return nil
	})
}

func hasNoEstimate(s visibilityv1alpha1.GangStatus) bool { return s.EstimatedStart == nil }

func TestTheNextGangIsDueWhenTheRunningOneEnds(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), withAPIService())
	running := c.Runs(c.Job("hour", gangOf(2), gpus(8), expectedToRun(time.Hour)), 2)
	next := c.Job("next", gangOf(2), gpus(8), withJob(func(j *batchv1.Job) { j.Spec.ActiveDeadlineSeconds = ptr.To[int64](1800) }))
	c.IsDue(next, time.Hour, running[0])
	// "in 59m", or a little less on a slow machine.
	c.AdminShell().Shows("muster gangs", "job-next", "in 5")
	c.AdminShell().Shows("muster why job/next", "estimated in 5")

	c.RestartScheduler()
	c.IsDue(next, time.Hour, running[0])
	c.Finish(running...)
	started := c.Runs(next, 2)
	c.Gang(next, hasNoEstimate)
	c.IsDue(c.Pod("last", gpus(8)), 30*time.Minute, started[0])
}

func TestEstimatesFollowOrderAndEndAtAnUnknownRunTime(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	running := c.Runs(c.Job("hour", gpus(8), expectedToRun(time.Hour)), 1)[0]
	open := c.Job("open", gpus(8))
	c.IsDue(open, time.Hour, running)
	c.NextSecond()
	last := c.Job("last", gpus(8), expectedToRun(time.Hour))
	urgent := c.Job("urgent", gpus(8), expectedToRun(2*time.Hour), politePriority(10))

	c.IsDue(urgent, time.Hour, running)
	c.IsDue(open, 3*time.Hour, running)
	c.Gang(last, atPosition(3), hasNoEstimate)
	c.Delete(open)
	c.IsDue(last, 3*time.Hour, running)
}

func TestEstimatesKnowQuotaAndHowPodsFit(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", limit(gpus(4))))
	running := c.Runs(c.Job("short", gpus(4), onNode("node-1"), expectedToRun(time.Hour)), 1)[0]
	c.Runs(c.Job("middling", gpus(2), onNode("node-1"), expectedToRun(2*time.Hour)), 1)
	c.Runs(c.Job("long", gpus(4), onNode("node-2"), expectedToRun(3*time.Hour), in("q")), 1)

	// Ten GPUs are free after an hour, but no whole node.
	c.IsDue(c.Job("whole-node", gpus(8), expectedToRun(time.Minute)), 2*time.Hour, running)
	c.IsDue(c.Job("over-quota", gpus(1), in("q")), 3*time.Hour, running)
}

// StarvesBehind adds two nodes, a Job that takes one for that long, and a gang that needs both and has them reserved.
func (c *testCluster) StarvesBehind(runtime time.Duration, options ...queueOption) (starved *workload, running *corev1.Pod) {
	c.t.Helper()
	c.Add(nodes(2, gpus(8)), queue(v1alpha1.DefaultQueue, append(options, starvationTimeout(time.Second))...))
	running = c.Runs(c.Job("running", gpus(8), expectedToRun(runtime)), 1)[0]
	starved = c.Job("starved", gangOf(2), gpus(8))
	c.Waits(starved, WaitingForNodes, "room is reserved for it")
	return starved, running
}

func TestOnlyAGangThatEndsInTimeBackfills(t *testing.T) {
	c := cluster(t)
	starved, running := c.StarvesBehind(time.Hour)
	unknown := c.Job("unknown", gpus(8))
	long := c.Job("long", gpus(8), expectedToRun(2*time.Hour))
	c.Waits(unknown, WaitingForNodes)
	c.Waits(long, WaitingForNodes)

	short := c.Job("short", gangOf(2), gpus(4), expectedToRun(30*time.Minute))
	guests := c.Runs(short, 2)
	if guests[0].Annotations[v1alpha1.BackfillUntilAnnotation] == "" {
		t.Errorf("pod %s has no %s", guests[0].Name, v1alpha1.BackfillUntilAnnotation)
	}
	c.IsDue(starved, time.Hour, running)

	// It is within its time, so it stays even though it is now all that is in the way.
	c.Finish(running)
	c.NothingHappens()
	c.Finish(guests...)
	c.Runs(starved, 2)
	c.NeverBound(unknown, long)
}

func TestAnOverrunIsEvictedOnceItIsAllThatIsInTheWay(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*testCluster){
		"at once":         func(*testCluster) {},
		"after a restart": (*testCluster).RestartScheduler,
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t)
			starved, running := c.StarvesBehind(time.Hour)
			guest := c.Job("guest", gangOf(2), gpus(4), expectedToRun(time.Second))
			c.Runs(guest, 2)
			meanwhile(c)
			c.NothingHappensFor(4 * time.Second)

			c.Finish(running)
			c.Runs(starved, 2)
			c.Evicted(2, guest)
			c.HasEvent(guest, "Preempted", "job-starved", "past its expected run time")
		})
	}
}

func TestAStrictQueueDoesNotBackfill(t *testing.T) {
	c := cluster(t)
	starved, running := c.StarvesBehind(time.Hour, strictFIFO())
	short := c.Job("short", gpus(8), expectedToRun(time.Minute))
	c.Waits(short, BehindQueueHead)
	c.NothingHappens()

	c.Finish(running)
	c.Runs(starved, 2)
	c.NeverBound(short)
}

func TestBackfillUsesReservedQuotaToo(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	starved, running := c.Job("starved", gangOf(2), gpus(8), in("q")), c.Job("running", gpus(8), in("q"), expectedToRun(time.Hour), politePriority(10))
	c.Waits(running, QueueNotFound)
	c.Add(queue("q", limit(gpus(16)), starvationTimeout(time.Second)), nodes(2, gpus(8)))
	c.Waits(starved, WaitingForQuota, "room is reserved for it")
	unknown := c.Job("unknown", gpus(8), in("q"))
	c.Waits(unknown, WaitingForQuota)

	guest := c.Job("guest", gpus(8), in("q"), expectedToRun(time.Second))
	c.Runs(guest, 1)
	c.Finish(c.Runs(running, 1)...)
	c.Runs(starved, 2)
	c.Evicted(1, guest)
	c.NeverBound(unknown)
}
