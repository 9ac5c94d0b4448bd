package e2e

import (
	"fmt"
	"maps"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	lwsKeys    = "leaderworkerset.sigs.k8s.io/"
	jobSetKeys = "jobset.sigs.k8s.io/"
)

// leaderWorkerSet plays the controller and the webhook of a LeaderWorkerSet.
type leaderWorkerSet struct {
	c       *testCluster
	name    string
	size    int32
	leaders *workload
	options []workloadOption
}

// LeaderWorkerSet creates the StatefulSet of the leaders. Their pods are gated until Group has labelled them, in place of the webhook.
func (c *testCluster) LeaderWorkerSet(name string, groups, size int32, options ...workloadOption) *leaderWorkerSet {
	c.t.Helper()
	options = append([]workloadOption{inParallel(), label(lwsKeys+"name", name), podAnnotation(lwsKeys+"size", fmt.Sprint(size))}, options...)
	leaders := c.StatefulSet(name, append([]workloadOption{
		replicas(groups),
		withPod(func(p *corev1.PodSpec) { p.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/webhook"}} }),
		withStatefulSet(func(s *appsv1.StatefulSet) {
			s.OwnerReferences = controlledBy("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name)
		}),
	}, options...)...)
	return &leaderWorkerSet{c, name, size, leaders, options}
}

// Leader waits for a group's leader, lets it be scheduled, and returns the group.
func (s *leaderWorkerSet) Leader(index int) *workload {
	c, name := s.c, fmt.Sprintf("%s-%d", s.name, index)
	c.t.Helper()
	c.Has(s.leaders, 1, func(p *corev1.Pod) bool { return p.Name == name && len(p.Spec.SchedulingGates) > 0 })
	editObject(c, c.Client.CoreV1().Pods(c.Namespace), name, func(p *corev1.Pod) {
		p.Labels[lwsKeys+"group-index"], p.Spec.SchedulingGates = strconv.Itoa(index), nil
	})
	return &workload{
		Kind: "StatefulSet", Namespace: c.Namespace, Name: name, Gang: "leaderworkerset-" + name,
		Selector: fmt.Sprintf("%[1]sname=%[2]s,%[1]sgroup-index=%[3]d", lwsKeys, s.name, index),
	}
}

// Workers creates the StatefulSet of a group's workers, which its leader owns.
func (s *leaderWorkerSet) Workers(index int) {
	c, name := s.c, fmt.Sprintf("%s-%d", s.name, index)
	c.t.Helper()
	leader, err := c.Client.CoreV1().Pods(c.Namespace).Get(c.ctx, name, metav1.GetOptions{})
	c.Must(err)
	c.StatefulSet(name, append([]workloadOption{
		replicas(s.size - 1), label(lwsKeys+"group-index", strconv.Itoa(index)),
		withStatefulSet(func(set *appsv1.StatefulSet) {
			set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(leader, corev1.SchemeGroupVersion.WithKind("Pod"))}
			set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1}
		}),
	}, s.options...)...)
}

// Group is Leader and Workers.
func (s *leaderWorkerSet) Group(index int) *workload {
	s.c.t.Helper()
	group := s.Leader(index)
	s.Workers(index)
	return group
}

func TestEachLeaderWorkerSetGroupIsAGang(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	model := c.LeaderWorkerSet("model", 2, 2, gpus(8))
	first := model.Group(0)
	c.Runs(first, 2)
	second := model.Group(1)
	c.Has(second, 2)
	c.Waits(second, WaitingForNodes, "2 pods")

	// A group restart deletes the leader, and the workers with it.
	c.Delete(first)
	c.Must(c.Client.CoreV1().Pods(c.Namespace).Delete(c.ctx, "model-0", metav1.DeleteOptions{}))
	c.Has(first, 0)
	c.NothingHappens()
	c.Runs(model.Group(0), 2)
	c.NeverBound(second)

	c.Add(nodes(1, gpus(8)))
	c.Runs(second, 2)
}

func TestALeaderThatStartsFirstReservesRoomForItsWorkers(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	model := c.LeaderWorkerSet("model", 1, 3, gpus(8))
	group := model.Leader(0)
	c.Waits(group, WaitingForNodes, "3 pods")

	c.Add(nodes(1, gpus(8)))
	c.Runs(group, 1)
	rival := c.Pod("rival", gpus(8))
	c.Waits(rival, WaitingForNodes)
	model.Workers(0)
	c.Runs(group, 3)
	c.NeverBound(rival)
}

// JobOfSet creates one of a JobSet's Jobs as its controller would, and returns the Job.
func (c *testCluster) JobOfSet(set, name string, jobs, attempt int, options ...workloadOption) *workload {
	c.t.Helper()
	labels := map[string]string{
		jobSetKeys + "jobset-name": set, jobSetKeys + "jobset-uid": "00000000-0000-0000-0000-000000000001",
		jobSetKeys + "global-replicas": strconv.Itoa(jobs), jobSetKeys + "restart-attempt": strconv.Itoa(attempt),
	}
	return c.Job(set+"-"+name, append(options, indexedJob(), withJob(func(j *batchv1.Job) {
		j.Labels, j.OwnerReferences = labels, controlledBy("jobset.x-k8s.io/v1alpha2", "JobSet", set)
		maps.Copy(j.Spec.Template.Labels, labels)
	}))...)
}

func (c *testCluster) jobSetWorkload(name string) *workload {
	return &workload{Namespace: c.Namespace, Name: name, Gang: "jobset-" + name, Selector: jobSetKeys + "jobset-name=" + name}
}

func TestAJobSetIsOneGang(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	set := c.jobSetWorkload("set")
	driver := c.JobOfSet("set", "driver", 2, 0, cpus("1"))
	c.Waits(set, WaitingForMembers, "1 of the JobSet's 2 Jobs")
	workers := c.JobOfSet("set", "workers", 2, 0, replicas(2), gpus(8))
	c.Waits(set, WaitingForNodes, "3 pods")

	c.Add(nodes(1, gpus(8)))
	c.Runs(set, 3)
	rival := c.Pod("rival", gpus(8))
	c.Waits(rival, WaitingForNodes)

	// A restart deletes all Jobs, and makes them again.
	c.Delete(driver)
	c.Delete(workers)
	c.Has(set, 0)
	c.NothingHappens()
	c.JobOfSet("set", "driver", 2, 1, cpus("1"))
	c.JobOfSet("set", "workers", 2, 1, replicas(2), gpus(8))
	pods := c.Runs(set, 3)
	c.NeverBound(rival)

	c.Finish(pods...)
	c.Runs(rival, 1)
}

func TestAGroupThatIsScaledAwayKeepsNothing(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	model := c.LeaderWorkerSet("model", 1, 2, gpus(8))
	c.Runs(model.Group(0), 2)
	rival := c.Job("rival", gangOf(2), gpus(8))
	c.Waits(rival, WaitingForNodes)

	c.Scale(model.leaders, 0)
	c.Runs(rival, 2)
}

func TestAJobSetThatStartsItsJobsInOrder(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	set := c.jobSetWorkload("set")
	c.JobOfSet("set", "prepare", 2, 0, minMember(1))
	c.Finish(c.Runs(set, 1)...)
	c.JobOfSet("set", "workers", 2, 0, replicas(3), minMember(3), gpus(8))
	c.Waits(set, WaitingForNodes, "3 pods")

	c.Add(nodes(1, gpus(8)))
	c.Runs(set, 3)
}
