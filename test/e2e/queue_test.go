package e2e

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"muster.dev/muster/apis/v1alpha1"
)

// QueueIs waits until the queue's condition Valid has that reason, and a message with each of the phrases.
func (c *testCluster) QueueIs(name, reason string, phrases ...string) {
	c.t.Helper()
	c.Eventually(func() error {
		conditions := c.Queue(name).Status.Conditions
		got := meta.FindStatusCondition(conditions, v1alpha1.QueueValid)
		if got == nil || got.Reason != reason || meta.IsStatusConditionTrue(conditions, v1alpha1.QueueValid) != (reason == "Valid") {
			return fmt.Errorf("queue %s has the condition %v, want %s", name, got, reason)
		}
		return mentions(got.Message, phrases...)
	})
}

func TestQueueLimitBindsItsChildrenTogether(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("org", limit(gpus(4))),
		queue("a", parent("org"), limit(gpus(4))), queue("team", parent("org")), queue("b", parent("team")))
	first := c.Deploy("first", gangOf(3), gpus(1), in("a"))
	c.Runs(first, 3)
	second := c.Deploy("second", gangOf(2), gpus(1), in("b"))
	c.Waits(second, WaitingForQuota, `queue "org"`, "limit of 4")
	c.Uses("org", gpus(3))

	c.Delete(first)
	c.Runs(second, 2)
	c.Uses("team", gpus(2))
	c.Uses("org", gpus(2))
}

func TestQueueLimitOfZeroIsNoneAndOneLeftOutIsUnlimited(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("q", limit(gpus(0))))
	c.Waits(c.Pod("gpu", gpus(1), in("q")), ExceedsQueueLimit, "limit of 0")
	c.Runs(c.Pod("cpu", cpus("90"), in("q")), 1)
}

func TestQueueRefusesNamespacesThatItDoesNotSelect(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("private", forNamespaces("team", "research")), queue("below", parent("private")))
	research := c.NewNamespace("research", func(n *corev1.Namespace) { n.Labels["team"] = "research" })
	insider := c.Pods("shared", replicas(1), minMember(2), gpus(1), in("private"), inNamespace(research))
	c.Waits(insider, WaitingForMembers)

	outsiders := []*workload{
		c.Pod("direct", gpus(1), in("private")),
		c.Pod("child", gpus(1), in("below")),
		c.Pod("alias", gpus(1), annotation("scheduling.volcano.sh/queue-name", "private")),
		c.Pods("shared", gangOf(2), gpus(1), in("private")),
	}
	for _, w := range outsiders {
		c.Waits(w, QueueNotAllowed, c.Namespace, `the namespaceSelector of queue "private"`)
	}
	c.Waits(insider, WaitingForMembers, "1 of the 2")
	c.AddMember(insider)
	c.Runs(insider, 2)
	c.Runs(c.Pod("forged", gpus(1), annotation(v1alpha1.AdmittedQueueAnnotation, "private")), 1)
	c.Uses("private", gpus(2))
	c.NeverBound(outsiders...)

	editObject(c, c.Client.CoreV1().Namespaces(), c.Namespace, func(n *corev1.Namespace) { n.Labels["team"] = "research" })
	c.Uses("private", gpus(7))
}

func TestQueueOfANamespaceIsItsDefaultAndItsFence(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("own"), queue("open"), queue("inviting", forNamespaces("team", "research")))
	here := inNamespace(c.NewNamespace("research", func(n *corev1.Namespace) {
		n.Labels["team"], n.Annotations[v1alpha1.QueueAnnotation] = "research", "own"
	}))
	c.Pod("plain", gpus(1), here)
	c.Pod("invited", gpus(2), here, in("inviting"))
	c.Waits(c.Pod("stray", gpus(1), here, in("open")), QueueNotAllowed, `belongs to queue "own"`)
	c.Uses("own", gpus(1))
	c.Uses("inviting", gpus(2))
}

func TestQueueChangesLeaveRunningPodsAndUsageAlone(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("left"), queue("right", limit(gpus(3))), queue("q", parent("left")))
	running := c.Deploy("running", gangOf(2), gpus(1), in("q"))
	c.Runs(running, 2)

	c.Update(queue("left", suspended()))
	next := c.Deploy("next", gangOf(2), gpus(1), in("q"))
	c.Waits(next, QueueSuspended, `queue "left"`)
	c.Update(queue("q", parent("left"), suspended()), queue("left"))
	c.Waits(next, QueueSuspended, `queue "q" is suspended`)

	c.DeleteQueue("q")
	c.Waits(next, QueueNotFound)
	c.Uses("left", gpus(0))

	c.Add(queue("q", parent("left"), limit(gpus(1))))
	c.Waits(next, ExceedsQueueLimit)
	c.Uses("q", gpus(2))
	c.Uses("left", gpus(2))

	c.Update(queue("q", parent("right")))
	c.Waits(next, WaitingForQuota, `queue "right"`)
	c.Uses("right", gpus(2))
	c.Uses("left", gpus(0))

	c.Update(queue("q", parent("left")))
	c.Runs(next, 2)
	c.Uses("left", gpus(4))
	if ends := c.Steps(podEnded, running); len(ends) > 0 {
		t.Errorf("want running pods to stay, but: %v", ends)
	}
	c.Evicted(0)
}

func TestQueueKeepsTheChargeOfThePodsThatItAdmitted(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("before"), queue("after"))
	mover := c.Deploy("mover", replicas(2), gpus(1), in("before"))
	c.Runs(mover, 2)

	c.EditDeployment(mover, func(d *appsv1.Deployment) { d.Annotations[v1alpha1.QueueAnnotation] = "after" })
	c.KillScheduler()
	c.Scale(mover, 3)
	c.StartScheduler()
	c.Runs(mover, 3)
	c.Uses("after", gpus(1))
	c.Uses("before", gpus(2))
}

func TestQueueConditionShowsWhatIsWrongWithTheTree(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("orphan", parent("missing")),
		queue("hen", parent("egg")), queue("egg", parent("hen")),
		queue("org", guaranteed(gpus(4))), queue("a", parent("org"), guaranteed(gpus(3))), queue("b", parent("org"), guaranteed(gpus(3))))
	c.QueueIs("orphan", "ParentNotFound", `"missing"`)
	c.QueueIs("hen", "Cycle")
	c.QueueIs("egg", "Cycle")
	c.QueueIs("org", "Overcommitted", "6 nvidia.com/gpu", "its own 4")
	orphaned, circling := c.Pod("orphaned", in("orphan")), c.Pod("circling", in("hen"))
	c.Waits(orphaned, QueueNotFound, `"missing"`)
	c.Waits(circling, QueueNotFound, "cycle")
	c.Runs(c.Pod("overcommitted", gpus(1), in("a")), 1)

	c.Update(queue("missing"), queue("egg"), queue("org", guaranteed(gpus(6))))
	for _, name := range []string{"orphan", "hen", "egg", "org"} {
		c.QueueIs(name, "Valid")
	}
	c.Runs(orphaned, 1)
	c.Runs(circling, 1)
}
