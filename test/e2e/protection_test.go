package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func notPreemptible() blueprintOption { return annotation(v1alpha1.PreemptibleAnnotation, "false") }

func TestAGuaranteeOfGPUsTakesWhatElseIsInItsWay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		node           nodeOption
		borrower, owed workloadOption
	}{
		"CPUs":              {cpus("96"), cpus("64"), cpus("64")},
		"a host port":       {gpus(16), hostPort(29500), hostPort(29500)},
		"the last pod slot": {withNode(func(n *corev1.Node) { gpus(16).applyToNode(n); amountOf(corev1.ResourcePods, "1").applyToNode(n) }), cpus("1"), cpus("1")},
	} {
		t.Run(name, func(t *testing.T) {
			k := cluster(t, nodes(1, gpus(8), c.node), queue("owner", guaranteed(gpus(8))))
			borrower := k.Pod("borrower", gpus(8), c.borrower)
			k.Runs(borrower, 1)

			k.Runs(k.Pod("owed", gpus(8), c.owed, in("owner")), 1)
			k.Evicted(1, borrower)
		})
	}
}

func TestOnlyASystemNamespaceCanMakeAPodCritical(t *testing.T) {
	c := cluster(t, noScheduler(), nodes(3, gpus(1)), queue("owner", guaranteed(gpus(3))))
	operators := c.NewNamespace("operators")
	pluginArgs("systemNamespaces: [" + operators + "]")(&c.setup)
	c.StartScheduler()
	critical := withPod(func(p *corev1.PodSpec) { p.PriorityClassName = "system-node-critical" })
	system, listed := c.Pod("system", gpus(1), critical, inNamespace(metav1.NamespaceSystem)), c.Pod("listed", gpus(1), critical, inNamespace(operators))
	defer c.Delete(system)
	tenant := c.Pod("tenant", gpus(1), critical)
	for _, w := range []*workload{system, listed, tenant} {
		c.Runs(w, 1)
	}

	owed := c.Deploy("owed", replicas(2), gpus(1), in("owner"))
	c.Runs(owed, 1)
	c.RestWaits(owed, WaitingForNodes, `within the guarantee of queue "owner"`, "critical to the system")
	c.Evicted(1, tenant)
	c.Evicted(0, system, listed)
}

func TestAGangThatIsNotPreemptibleStaysWithinItsGuarantee(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", guaranteed(gpus(8))))
	first := c.Deploy("first", gpus(8), in("q"), notPreemptible())
	c.Has(first, 1, isBound, func(p *corev1.Pod) bool { return p.Annotations[v1alpha1.AdmittedProtectedAnnotation] == "true" })
	second := c.Deploy("second", gpus(8), in("q"), notPreemptible())
	c.Waits(second, WaitingForQuota, "guarantee of 8", "not preemptible")
	urgent := c.Deploy("urgent", gangOf(2), gpus(8), in("q"), priority(100))
	c.Waits(urgent, WaitingForNodes, "not preemptible")
	c.Waits(c.Deploy("typo", annotation(v1alpha1.PreemptibleAnnotation, "flase")), InvalidSpec, v1alpha1.PreemptibleAnnotation, `"flase"`)
	c.Evicted(0, first)

	c.Delete(urgent)
	c.Delete(first)
	c.Runs(second, 1)
}

func TestAPreemptorGoesAheadByItselfAfterTheMinRuntime(t *testing.T) {
	const protected = 8 * time.Second
	c := cluster(t, nodes(1, gpus(8)), queue("q", minRuntime(time.Hour)))
	young := c.Pod("young", gpus(8), in("q"))
	c.Runs(young, 1)
	urgent := c.Pod("urgent", gpus(8), in("q"), priority(100))
	c.Waits(urgent, WaitingForNodes, "protected by their queue's minRuntime until")

	c.Update(queue("q", minRuntime(protected)))
	c.Runs(urgent, 1)
	if created, evicted := c.Evicted(1, young)[0].CreationTimestamp, c.Steps(podEvicted, young)[0]; evicted.At.Before(created.Add(protected)) {
		t.Errorf("a pod from %s is protected for %s, but: %s", created, protected, evicted)
	}
}

func TestAGangPastItsMaxRuntimeMakesWayOnceSomeoneCouldStart(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("q", maxRuntime(time.Second)))
	long := c.Pods("long", gangOf(2), gpus(4), in("q"))
	c.Runs(long, 2)
	c.Waits(c.Pod("too-large", gpus(16), in("q")), WaitingForNodes)
	c.NothingHappensFor(2 * time.Second)

	c.Runs(c.Pod("next", gpus(4), in("q")), 1)
	c.Evicted(2, long)
	c.HasEvent(long, "Preempted", `the maxRuntime of queue "q"`)
}

func TestAQueueOfAHigherPriorityEvictsTheBorrowerThatLosesTheLeast(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)), queue("low", guaranteed(gpus(8))), queue("high", queuePriority(1)))
	saved := c.Pod("saved", gpus(8), in("low"))
	c.Runs(saved, 1)
	c.NextSecond()
	unsaved := c.Deploy("unsaved", gangOf(1), gpus(8), in("low"))
	kept := c.Pod("kept", gpus(8), in("low"), priority(1))
	c.Runs(unsaved, 1)
	c.Runs(kept, 1)
	c.NextSecond()
	c.NextSecond()
	editObject(c, c.Client.CoreV1().Pods(saved.Namespace), "saved", func(p *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, v1alpha1.LastCheckpointAnnotation, time.Now().Format(time.RFC3339))
	})

	high := c.Deploy("high", gpus(8), in("high"))
	c.Runs(high, 1)
	c.Evicted(1, saved)
	c.HasEvent(saved, "Preempted", "whose queue has a higher priority")
	c.Scale(high, 3)
	c.Evicted(1, unsaved)
	c.Runs(high, 2)
	c.RestWaits(high, WaitingForNodes)
	c.Evicted(0, kept)
}

func TestACheckpointThatCannotBeRightIsWarnedOf(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	for value, phrase := range map[string]string{"yesterday": `"yesterday"`, "2999-01-01T00:00:00Z": "in the future"} {
		w := c.Pod("at-"+value[:4], gpus(1), annotation(v1alpha1.LastCheckpointAnnotation, value))
		c.Runs(w, 1)
		c.HasEvent(w, string(InvalidSpec), v1alpha1.LastCheckpointAnnotation, phrase)
	}
}

func TestAReplacementCarriesItsGangsStartToTheNextLeader(t *testing.T) {
	const turn = 6 * time.Second
	c := cluster(t, nodes(1, gpus(8)), queue("q", maxRuntime(time.Hour)))
	long := c.Deploy("long", gangOf(1), gpus(8), in("q"))
	first := c.Runs(long, 1)[0]
	c.NothingHappensFor(turn)
	c.DeletePod(first)
	second := c.Has(long, 1, isBound, func(p *corev1.Pod) bool { return p.UID != first.UID })[0]
	since, err := time.Parse(time.RFC3339, second.Annotations[v1alpha1.GangStartedAnnotation])
	if c.Must(err); second.CreationTimestamp.Sub(since) < turn-2*time.Second {
		t.Errorf("the gang has run since %s, but its replacement says %s", first.CreationTimestamp, since)
	}

	c.RestartScheduler()
	// Once the new leader has decided on a pod, it has seen the gang run.
	c.Runs(c.Pod("small", in("q")), 1)
	c.DeletePod(second)
	third := c.Has(long, 1, isBound, func(p *corev1.Pod) bool { return p.UID != second.UID })[0]
	if got, want := third.Annotations[v1alpha1.GangStartedAnnotation], since.Format(time.RFC3339); got != want {
		t.Errorf("the next leader has the gang run since %q, want %q", got, want)
	}
}
