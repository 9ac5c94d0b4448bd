package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func of(user string) blueprintOption { return annotation(v1alpha1.UserAnnotation, user) }

func fairShare() queueOption { return func(q *v1alpha1.QueueSpec) { q.Order = v1alpha1.FairShare } }

func userLimit(amounts ...amount) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.UserLimit = resourceList(amounts...) }
}

func usageHalfLife(d time.Duration) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.UsageHalfLife = &metav1.Duration{Duration: d} }
}

func TestFairShareServesATeammateBeforeASweep(t *testing.T) {
	c := cluster(t, nodes(1, gpus(4)), queue("team", fairShare()))
	sweep := c.Job("sweep", replicas(8), gpus(1), in("team"), of("ann@example.com"))
	running := c.Runs(sweep, 4)
	next := c.Job("next", gpus(1), in("team"), of("ann@example.com"))
	c.NextSecond()
	one := c.Job("one", gpus(1), in("team"), of("bob"))
	c.Waits(next, WaitingForNodes, `user "ann@example.com" has 4 nvidia.com/gpu, and another who waits has 0`)
	if status := c.Gang(one, atPosition(1)); status.User != "bob" {
		t.Errorf("the gang's user is %q", status.User)
	}

	c.Finish(running[0])
	c.Runs(one, 1)
	c.NeverBound(next)
}

func TestUserLimitHoldsUntilADeletedJobsPodsAreGone(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)), queue("team", userLimit(gpus(4))))
	first := c.Job("first", gpus(4), in("team"), of("ann"), neverExits())
	pods := c.Runs(first, 1)
	second := c.Job("second", gpus(4), in("team"), of("ann"))
	c.Waits(second, WaitingForQuota, `user "ann" in queue "team"`, "userLimit of 4")
	c.Runs(c.Job("other", gpus(4), in("team"), of("bob")), 1)
	c.Waits(c.Job("nobody", gpus(1), in("team"), of(" ")), InvalidSpec, "muster.dev/user", "must be a user's name")
	admin := c.AdminShell()
	admin.Shows("muster why job/second", "User: ann", "4 nvidia.com/gpu under the userLimit of queue team", "Only the gangs of user ann count")
	admin.Shows("muster queues team", "for each user - - - 4")

	c.Delete(first)
	c.Has(first, 1, isTerminating)
	c.NothingHappens()
	c.LetExit(pods...)
	c.Runs(second, 1)
}

func TestUsageOverTimePutsAQueueThatHasHadMuchBehind(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("org", usageHalfLife(time.Hour)), queue("a", parent("org")), queue("b", parent("org")))
	running := c.Runs(c.Job("early", gpus(8), in("a")), 1)
	again := c.Job("again", gpus(8), in("a"))
	c.NextSecond()
	other := c.Job("other", gpus(8), in("b"))
	c.Waits(again, WaitingForNodes, `queue "a" has had an average of`, `queue "b", which waits too`)

	c.Finish(running...)
	c.Runs(other, 1)
	c.NeverBound(again)
}

func TestKubectlExpediteMovesAGangToTheFrontAndLeavesATrace(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)), queue("q"))
	running := c.Runs(c.Job("running", gpus(8), in("q")), 1)
	old := c.Job("old", gpus(8), in("q"))
	c.NextSecond()
	paper := c.Job("paper", gpus(8), in("q"))
	c.Gang(paper, atPosition(2))
	c.TenantShell(gangsResource).Fails("muster expedite job/paper", `edits queue "q"`)

	admin := c.AdminShell()
	admin.Shows("muster expedite job/paper", "job-paper is expedited in queue q")
	c.Waits(paper, WaitingForNodes, "it is expedited")
	c.Gang(paper, atPosition(1))
	if event := c.HasEvent(paper, v1alpha1.ExpeditedEvent, `queue "q"`); event.Type != corev1.EventTypeNormal {
		t.Errorf("the event is %+v", event)
	}
	c.Finish(running...)
	c.Runs(paper, 1)
	c.NeverBound(old)

	admin.Shows("muster expedite job/paper --undo", "no longer expedited")
	if list := c.Queue("q").Spec.Expedite; len(list) > 0 {
		t.Errorf("the queue still expedites %v", list)
	}
}
