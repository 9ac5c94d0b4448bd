package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

func TestGangAboveItsLimitStartsWhenThatIsRaised(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", limit(gpus(8))))
	llm := c.Deploy("llm", gangOf(2), gpus(8), in("q"))
	c.Waits(llm, ExceedsQueueLimit, "16 nvidia.com/gpu", `queue "q"`, "limit of 8")
	c.NeverBound(llm)

	c.Update(queue("q", limit(gpus(16))))
	c.Runs(llm, 2)
	c.Uses("q", gpus(16))
}

func TestGangStartsOnTheQuotaOfPodsThatHaveFinished(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("q", limit(gpus(4))))
	job := c.Job("job", gangOf(4), gpus(1), in("q"))
	pods := c.Runs(job, 4)
	next := c.Deploy("next", gangOf(2), gpus(1), in("q"))
	c.Waits(next, WaitingForQuota)

	c.Finish(pods[0])
	c.Uses("q", gpus(3))
	c.NeverBound(next)

	c.Finish(pods[1])
	c.Runs(next, 2)
	c.Runs(job, 2)
	c.Uses("q", gpus(4))
}

func TestGangsWithInterleavedPodsDoNotDeadlock(t *testing.T) {
	c := cluster(t, nodes(6, gpus(1)), queue("q"))
	options := []workloadOption{replicas(0), minMember(4), gpus(1), in("q")}
	first, second := c.Pods("first", options...), c.Pods("second", options...)
	for range 4 {
		c.AddMember(first)
		c.AddMember(second)
	}
	c.Runs(first, 4)
	c.Waits(second, WaitingForNodes, "2 of 4 pods fit")
	c.Uses("q", gpus(4))
	c.Reserves("q", gpus(0))

	c.Runs(c.Deploy("rest", gangOf(2), gpus(1), in("q")), 2)
	c.NeverBound(second)
}

func TestGangThatFitsOnlyInTotalHoldsNothing(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	awkward := c.Deploy("awkward", gangOf(3), gpus(5))
	c.Waits(awkward, WaitingForNodes, "2 of 3 pods fit", "Insufficient nvidia.com/gpu")

	c.Runs(c.Deploy("later", gangOf(2), gpus(8)), 2)
	c.NeverBound(awkward)
}

func TestGangOfUnequalMembersStartsInAnyOrder(t *testing.T) {
	t.Parallel()
	// Spreading would put the small member on the large node.
	for name, config := range map[string]string{"packing": "", "spreading": spreadingProfile} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, configured(config), node("a", gpus(5)), node("b", gpus(3)))
			for round, sizes := range [][]int64{{3, 5}, {5, 3}} {
				w := c.Pods(fmt.Sprint("mixed-", round), replicas(0), minMember(2))
				for _, size := range sizes {
					c.AddMember(w, gpus(size))
				}
				c.Finish(c.Runs(w, 2)...)
			}
		})
	}
}

func TestGangRunsAsManyAsFitOnlyIfItsMinimumDoes(t *testing.T) {
	c := cluster(t, nodes(3, gpus(1)))
	four := c.Deploy("four", replicas(6), minMember(4), gpus(1))
	c.Waits(four, WaitingForNodes, "4 pods")

	three := c.Deploy("three", replicas(6), minMember(3), gpus(1))
	c.Runs(three, 3)
	c.RestWaits(three, WaitingForNodes, "beyond its minimum")
	c.NeverBound(four)
}

func TestGangStartsOnceItHasWhatItLacked(t *testing.T) {
	// Each gang has nodes of its own, so that only the event under test can start it.
	c := cluster(t, node("members", gpus(2)), node("queue", gpus(2)), node("room", gpus(2)), node("cordon", gpus(2), cordoned()))

	short := c.Pods("short", replicas(1), minMember(2), gpus(1), onNode("members"))
	c.Waits(short, WaitingForMembers, "1 of the 2")
	c.AddMember(short)
	c.Runs(short, 2)

	homeless := c.Deploy("homeless", gangOf(2), gpus(1), onNode("new"))
	c.Waits(homeless, WaitingForNodes)
	c.Add(node("new", gpus(2)))
	c.Runs(homeless, 2)

	early := c.Deploy("early", gangOf(2), gpus(1), onNode("queue"), in("late"))
	c.Waits(early, QueueNotFound)
	c.Add(queue("late"))
	c.Runs(early, 2)

	foreign := c.Pod("foreign", gpus(1), boundTo("room"), scheduledBy("other"))
	c.Runs(foreign, 1)
	crowded := c.Deploy("crowded", gangOf(2), gpus(1), onNode("room"))
	c.Waits(crowded, WaitingForNodes)
	c.Delete(foreign)
	c.Runs(crowded, 2)

	barred := c.Deploy("barred", gangOf(2), gpus(1), onNode("cordon"))
	c.Waits(barred, WaitingForNodes, "unschedulable")
	c.EditNode("cordon", func(n *corev1.Node) { n.Spec.Unschedulable = false })
	c.Runs(barred, 2)
}

func TestGangWaitsHaveTheirOwnReasonsAndMessages(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("small", limit(gpus(2))))
	c.Runs(c.Pod("filler", gpus(1), in("small")), 1)
	members := c.Deploy("members", replicas(2), minMember(3))
	quota := c.Deploy("quota", gangOf(2), gpus(1), in("small"))
	room := c.Deploy("room", gangOf(2), gpus(6))
	unknown := c.Deploy("unknown", gangOf(2), in("nowhere"))
	invalid := c.Deploy("invalid", replicas(2), minMember("two"))

	// Waits also checks that the pods' reason is Unschedulable for a lack of nodes, and for nothing else.
	c.Waits(members, WaitingForMembers, "minimum is 3", "only 2 pods")
	c.Waits(quota, WaitingForQuota, "2 nvidia.com/gpu", `queue "small"`, "limit of 2")
	c.Waits(room, WaitingForNodes, "12 nvidia.com/gpu", "1 of 2 pods fit")
	c.Waits(unknown, QueueNotFound, `queue "nowhere" does not exist`)
	c.Waits(invalid, InvalidSpec, v1alpha1.MinMemberAnnotation, `"two"`)
	c.NeverBound(members, quota, room, unknown, invalid)
}

func TestGangHasOneEventOnItsOwnerAndKeepsItsMessage(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	wide := c.Deploy("wide", gangOf(6), gpus(4))
	c.Waits(wide, WaitingForNodes)
	c.HasEvent(wide, string(WaitingForNodes), "6 pods")
	before := c.Has(wide, 6, isPending)

	passer := c.Pod("passer", gpus(4))
	c.Finish(c.Runs(passer, 1)...)
	c.NothingHappens()

	events := c.Events(wide, string(WaitingForNodes))
	if len(events) != 1 || events[0].InvolvedObject.Kind != "Deployment" || events[0].Series != nil {
		t.Errorf("want one event, once, on the Deployment, but got %v", events)
	}
	if events := c.Events(wide, "FailedScheduling"); len(events) > 0 {
		t.Errorf("want no events for single pods, but got %v", events)
	}
	if !slices.EqualFunc(before, c.PodsOf(wide), func(a, b *corev1.Pod) bool { return a.ResourceVersion == b.ResourceVersion }) {
		t.Error("pods were rewritten, though the cause of their wait is the same")
	}

	c.Add(nodes(1, gpus(8)))
	c.Runs(wide, 6)
	c.HasEvent(wide, "Scheduled", "minimum of 6")
}

func TestGangUsageSurvivesACrash(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", limit(gpus(6))))
	running := c.Deploy("running", gangOf(2), gpus(2), in("q"))
	c.Runs(running, 2)
	large := c.Deploy("large", gangOf(3), gpus(1), in("q"))
	c.Waits(large, WaitingForQuota)
	c.Uses("q", gpus(4))

	c.KillScheduler()
	unseen := c.Deploy("unseen", gangOf(4), gpus(1), in("q"))
	c.Has(unseen, 4, isPending)
	c.StartScheduler()
	c.Waits(unseen, WaitingForQuota)
	c.Uses("q", gpus(4))

	c.Runs(c.Deploy("fits", gangOf(2), gpus(1), in("q")), 2)
	c.Uses("q", gpus(6))
	c.NeverBound(large, unseen)
}

func TestGangMinimumComesFromEveryKindOfOwner(t *testing.T) {
	c := cluster(t, noScheduler(), nodes(1, gpus(1)), operatorCRD(), manifest(`
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: group}
spec: {minMember: 2}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: set, annotations: {muster.dev/min-member: "2"}}
spec:
  replicas: 2
  selector: {matchLabels: {app: set}}
  template:
    metadata: {labels: {app: set}}
    spec:
      schedulerName: muster
      containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]
`))
	c.StartScheduler()
	all := []*workload{
		{Namespace: c.Namespace, Name: "set", Gang: "replicaset-set", Selector: "app=set"},
		c.Deploy("deployment", replicas(2), minMember(" ALL "), gpus(1)),
		c.Deploy("percentage", replicas(2), minMember("51%"), gpus(1)),
		c.Deploy("template", replicas(2), podAnnotation(v1alpha1.MinMemberAnnotation, "2"), gpus(1)),
		c.Deploy("volcano", replicas(2), annotation("scheduling.volcano.sh/group-min-member", "2"), gpus(1)),
		c.StatefulSet("stateful", gangOf(2), gpus(1)),
		c.Job("job", gangOf(2), gpus(1)),
		c.Pods("labelled", gangOf(2), gpus(1)),
		c.Pods("grouped", replicas(2), label("scheduling.x-k8s.io/pod-group", "group"), gpus(1)),
	}
	for _, w := range all {
		c.Waits(w, WaitingForNodes, "2 pods together")
	}
	c.NeverBound(all...)

	c.Add(nodes(1, gpus(int64(2*len(all)-1))))
	for _, w := range all {
		c.Runs(w, 2)
	}
}

func TestGangIsChargedForPodsCreatedBound(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("q", limit(gpus(4))))
	prebound := c.Pod("prebound", gpus(3), in("q"), boundTo("node-1"))
	c.Pod("foreign", gpus(1), in("q"), boundTo("node-1"), scheduledBy("other"))
	c.Uses("q", gpus(3))
	pair := c.Deploy("pair", gangOf(2), gpus(1), in("q"))
	c.Waits(pair, WaitingForQuota)

	c.Finish(c.Runs(prebound, 1)...)
	c.Runs(pair, 2)
	c.Uses("q", gpus(2))
}

func TestGangIsChargedItsEffectiveRequests(t *testing.T) {
	c := cluster(t, nodes(1), queue("q", limit(cpus("13"))), manifest(`
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: heavy
overhead: {podFixed: {cpu: 500m}}
`))
	needing := func(quantity string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: resourceList(cpus(quantity))}
	}
	// The peak is the sidecar beside the init container, plus the overhead: 6.5.
	staged := withPod(func(p *corev1.PodSpec) {
		p.RuntimeClassName = new("heavy")
		p.InitContainers = []corev1.Container{
			{Name: "sidecar", Image: "none", Resources: needing("2"), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
			{Name: "download", Image: "none", Resources: needing("4")},
		}
	})
	c.Admits(staged)
	c.Runs(c.Deploy("staged", gangOf(2), cpus("1"), staged, in("q")), 2)
	c.Uses("q", cpus("13"))

	pooled := c.Pod("pooled", in("q"), withPod(func(p *corev1.PodSpec) { p.Resources = new(needing("3")) }))
	c.Waits(pooled, WaitingForQuota, "3 cpu")
}

func TestGangProfileRunsBesideTheDefaultScheduler(t *testing.T) {
	c := cluster(t, configured(musterProfile+"\n  - schedulerName: default-scheduler"), nodes(2, gpus(8)), queue("default", limit(gpus(8))))
	plain := c.Deploy("plain", replicas(1), minMember(5), gpus(8), scheduledBy(corev1.DefaultSchedulerName))
	pod := c.Runs(plain, 1)[0]
	if metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.AdmittedQueueAnnotation) {
		t.Errorf("the default profile's pod was admitted to a queue: %v", pod.Annotations)
	}

	c.Update(queue("default", limit(gpus(16))))
	llm := c.Deploy("llm", gangOf(2), gpus(8))
	c.Waits(llm, WaitingForNodes)
	c.Uses("default", gpus(0))

	c.Delete(plain)
	c.Runs(llm, 2)
	late := c.Pod("late", gpus(1), scheduledBy(corev1.DefaultSchedulerName))
	c.HasEvent(late, "FailedScheduling", "Insufficient nvidia.com/gpu")
	c.Delete(llm)
	c.Runs(late, 1)
}

func TestGangIsChargedForAResize(t *testing.T) {
	c := cluster(t, nodes(1), queue("q", limit(cpus("4"))))
	pod := c.Runs(c.Pod("elastic", cpus("4"), in("q")), 1)[0]
	pods := c.Client.CoreV1().Pods(pod.Namespace)
	next := c.Deploy("next", gangOf(2), cpus("1"), in("q"))
	c.Waits(next, WaitingForQuota)

	// The simulated kubelet does not resize, so the test reports what the container has.
	actuate := func(quantity string) {
		t.Helper()
		current, err := pods.Get(c.ctx, pod.Name, metav1.GetOptions{})
		c.Must(err)
		current.Status.ContainerStatuses[0].Resources = &corev1.ResourceRequirements{Requests: resourceList(cpus(quantity))}
		_, err = pods.UpdateStatus(c.ctx, current, metav1.UpdateOptions{})
		c.Must(err)
	}
	actuate("4")
	smaller := `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1500m"}, "limits": {"cpu": "1500m"}}}]}}`
	_, err := pods.Patch(c.ctx, pod.Name, types.StrategicMergePatchType, []byte(smaller), metav1.PatchOptions{}, "resize")
	c.Must(err)
	c.NothingHappens()
	c.NeverBound(next)

	actuate("1500m")
	c.Runs(next, 2)
	c.Uses("q", cpus("3500m"))
}

func TestGangWaitsForTheQuotaOfATerminatingPod(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("q", limit(gpus(2))))
	leaving := c.Pod("leaving", gpus(1), in("q"), neverExits())
	pods := c.Runs(leaving, 1)
	next := c.Deploy("next", gangOf(2), gpus(1), in("q"))
	c.Waits(next, WaitingForQuota)

	c.Delete(leaving)
	c.NothingHappens()
	c.Uses("q", gpus(1))
	c.LetExit(pods...)
	c.Runs(next, 2)
}

func TestGangsOfTwoProfilesTakeTurnsUnderOneLimit(t *testing.T) {
	config := musterProfile + `
  - schedulerName: batch
    plugins: {multiPoint: {enabled: [{name: Muster}]}}`
	c := cluster(t, configured(config), profiles("muster", "batch"), nodes(1, gpus(8)), queue("q", limit(gpus(3))))
	first := c.Job("first", gangOf(2), gpus(1), in("q"))
	pods := c.Runs(first, 2)
	second := c.Job("second", gangOf(2), gpus(1), in("q"), scheduledBy("batch"), runsFor(time.Second))
	c.Waits(second, WaitingForQuota)

	c.Finish(pods...)
	c.Has(second, 2, func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodSucceeded })
	c.Uses("q", gpus(0))
}

func TestGangExplainsTheMemberThatItsMinimumLeftOut(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	mixed := c.Pods("mixed", minMember(2), gpus(6))
	c.AddMember(mixed, gpus(4))
	c.AddMember(mixed, gpus(4))
	c.Runs(mixed, 2)
	c.RestWaits(mixed, WaitingForNodes, "6 nvidia.com/gpu")

	c.Add(nodes(1, gpus(8)))
	c.Runs(mixed, 3)
}
