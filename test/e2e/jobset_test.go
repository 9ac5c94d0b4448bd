package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

func restartsOnFailure() withJobSet {
	return func(s *jobsetv1alpha2.JobSetSpec) { s.FailurePolicy = &jobsetv1alpha2.FailurePolicy{MaxRestarts: 3} }
}

func rackForEachJob() blueprintOption { return annotation(jobsetv1alpha2.ExclusiveKey, rackLabel) }

// secondAfterFirstIs has the second replicated Job depend on the first.
func secondAfterFirstIs(status jobsetv1alpha2.DependsOnStatus) withJobSet {
	return func(s *jobsetv1alpha2.JobSetSpec) {
		s.ReplicatedJobs[1].DependsOn = []jobsetv1alpha2.DependsOn{{Name: s.ReplicatedJobs[0].Name, Status: status}}
	}
}

// RunsOnly waits until n pods of the workload are bound, all of them with names that start so.
func (c *testCluster) RunsOnly(w *workload, prefix string, n int) []*corev1.Pod {
	c.t.Helper()
	c.Has(w, n, isBound, namedLike(prefix))
	return c.Runs(w, n)
}

func TestJobSetIsOneGangThatKeepsItsRoomInARestart(t *testing.T) {
	for name, rights := range map[string][]setting{"read": nil, "unread": {unreadOperators()}} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, append(rights, realOperators(), nodes(1, gpus(8)))...)
			set := c.JobSet("set", restartsOnFailure(), jobsPart("driver", 1, cpus("1")), jobsPart("workers", 1, replicas(2), gpus(8)))
			c.StartsOnlyWith(set, 3, nodes(1, gpus(8)))
			pods, rival := c.Runs(set, 3), c.Rival()

			c.Fail(pods[1])
			pods = c.RunsAnew(set, pods, 3)
			c.NeverBound(rival)
			c.Finish(pods...)
			c.Runs(rival, 1)
			c.JobSetCompletes(set, 1)
		})
	}
}

func TestJobSetNamesItsQueue(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)), queue("q", limit(gpus(8))))
	set := c.JobSet("set", in("q"), jobsPart("workers", 1, replicas(2), gpus(5)))
	c.Waits(set, ExceedsQueueLimit, "limit of 8")
	c.NeverBound(set)

	c.Update(queue("q", limit(gpus(10))))
	c.Runs(set, 2)
	c.Uses("q", gpus(10))
}

func TestJobSetWithExclusivePlacementStartsOnAnEmptyCluster(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2), rack("b", 2))
	set := c.JobSet("set", rackForEachJob(), jobsPart("workers", 2, replicas(2), gpus(8)))
	c.RunsInRacks(set, podsByRack{"a": 2, "b": 2})
}

func TestJobSetWithExclusivePlacementWaitsUntilEachJobFitsARack(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 1), rack("b", 4), rack("c", 1))
	set := c.JobSet("set", rackForEachJob(), jobsPart("workers", 2, replicas(2), gpus(8)))
	c.StartsOnlyWith(set, 4, rack("c", 1))
	c.RunsInRacks(set, podsByRack{"b": 2, "c": 2})
}

func TestJobSetWithAMinimumForEachStepStartsThemInOrder(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	set := c.JobSet("set", secondAfterFirstIs(jobsetv1alpha2.DependencyComplete),
		jobsPart("prepare", 1, minMember(1)), jobsPart("workers", 1, replicas(3), minMember(3), gpus(8)))
	c.Finish(c.Runs(set, 1)...)
	c.Waits(set, WaitingForNodes, "3 pods")

	c.Add(nodes(1, gpus(8)))
	c.Runs(set, 3)
}

func TestJobSetStartsItsStepsInOrderWithNoAnnotation(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	set := c.JobSet("set", secondAfterFirstIs(jobsetv1alpha2.DependencyComplete),
		jobsPart("prepare", 1, gpus(8)), jobsPart("workers", 1, replicas(2), gpus(8)))
	c.Finish(c.Runs(set, 1)...)
	c.Finish(c.RunsOnly(set, "set-workers", 2)...)
	c.JobSetCompletes(set, 0)
}

func TestJobSetDriverStartsFirstWithRoomForItsWorkers(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	set := c.JobSet("set", secondAfterFirstIs(jobsetv1alpha2.DependencyReady),
		jobsPart("driver", 1, cpus("1"), neverReady()), jobsPart("workers", 1, replicas(2), gpus(8)))
	c.StartsOnlyWith(set, 1, nodes(1, gpus(8)))
	rival := c.Rival()

	c.LetBeReady(c.Runs(set, 1)[0])
	c.Runs(set, 3)
	c.NeverBound(rival)
}

func TestJobSetFirstStepWithoutGPUsLeavesTheWorkersTheirRoomInARestart(t *testing.T) {
	c := cluster(t, realOperators(), nodes(4, gpus(8)))
	set := c.JobSet("set", restartsOnFailure(), secondAfterFirstIs(jobsetv1alpha2.DependencyComplete),
		jobsPart("prepare", 1, minMember(1), cpus("1")), jobsPart("workers", 2, replicas(2), minMember(4), gpus(8)))
	c.Finish(c.Runs(set, 1)...)
	workers, rival := c.RunsOnly(set, "set-workers", 4), c.Rival()

	c.Fail(workers[0])
	prepare := c.RunsOnly(set, "set-prepare", 1)
	c.NothingHappens()
	c.Finish(prepare...)
	c.RunsOnly(set, "set-workers", 4)
	c.NeverBound(rival)
}

func TestJobSetIsEvictedWholeAndCountsNoRestart(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	set := c.JobSet("set", jobsPart("driver", 1, cpus("1")), jobsPart("workers", 1, replicas(2), gpus(4)))
	c.Runs(set, 3)

	urgent := c.Runs(c.Pod("urgent", gpus(8), priority(100)), 1)
	c.Has(set, 3, isPending)
	if event := c.HasEvent(set, "Preempted", `gang "jobset-set" was preempted`); event.InvolvedObject.Kind != "JobSet" {
		t.Errorf("the event is on a %s", event.InvolvedObject.Kind)
	}
	c.Finish(urgent...)
	c.Finish(c.Runs(set, 3)...)
	c.JobSetCompletes(set, 0)
}

func TestJobSetThatIsSuspendedKeepsNothing(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	set := c.JobSet("set", jobsPart("workers", 2, gpus(8)))
	c.Runs(set, 2)
	rival := c.Rival()

	c.EditJobSet(set, func(s *jobsetv1alpha2.JobSetSpec) { s.Suspend = new(true) })
	c.Runs(rival, 1)
	c.EditJobSet(set, func(s *jobsetv1alpha2.JobSetSpec) { s.Suspend = new(false) })
	c.Waits(set, WaitingForNodes)
	c.Delete(rival)
	c.Runs(set, 2)
}

func TestJobSetWithExclusivePlacementKeepsItsRacksInARestart(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2), rack("b", 2))
	set := c.JobSet("set", rackForEachJob(), restartsOnFailure(), jobsPart("workers", 2, replicas(2), gpus(8)))
	pods, rival := c.Runs(set, 4), c.Rival()

	c.Fail(pods[1])
	c.RunsAnew(set, pods, 4)
	c.NeverBound(rival)
}

func TestJobSetWithExclusivePlacementSharesNoRackThatHasRoomForTwoJobs(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 4), node("cpu"))
	set := c.JobSet("set", jobsPart("driver", 1, onNode("cpu")), jobsPart("workers", 2, rackForEachJob(), replicas(2), gpus(8)))
	c.StartsOnlyWith(set, 5, rack("b", 2))
	c.RunsInRacks(set, podsByRack{"": 1, "a": 2, "b": 2})
}

func TestJobSetThatStartsInOrderIsOneGang(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	set := c.JobSet("set", jobsPart("store", 1, cpus("1")), jobsPart("driver", 1, gpus(8)), jobsPart("workers", 2, gpus(8)),
		withJobSet(func(s *jobsetv1alpha2.JobSetSpec) {
			s.StartupPolicy = &jobsetv1alpha2.StartupPolicy{StartupPolicyOrder: jobsetv1alpha2.InOrder}
		}))
	c.StartsOnlyWith(set, 4, nodes(1, gpus(8)))
}

func TestJobSetHasAMinimumForEachReplicatedJob(t *testing.T) {
	c := cluster(t, realOperators(), nodes(3, gpus(8)))
	set := c.JobSet("set", minMember("prefill=1,decode=3"), gpus(8), jobsPart("prefill", 4), jobsPart("decode", 1, replicas(3)))
	c.StartsOnlyWith(set, 4, nodes(1, gpus(8)))
	c.Has(set, 3, isBound, namedLike("set-decode"))
}

func TestJobSetWithExclusivePlacementIsEvictedAndComesBack(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2), rack("b", 2))
	set := c.JobSet("set", rackForEachJob(), jobsPart("workers", 2, replicas(2), gpus(8)))
	c.Runs(set, 4)

	urgent := c.Runs(c.Pod("urgent", gpus(8), priority(100)), 1)
	c.Waits(set, WaitingForNodes)
	c.Finish(urgent...)
	c.Finish(c.RunsInRacks(set, podsByRack{"a": 2, "b": 2})...)
	c.JobSetCompletes(set, 0)
}

func TestJobSetWithExclusivePlacementPreemptsForPodsThatComeLater(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2), rack("b", 2))
	filler := c.Deploy("filler", replicas(4), gpus(8))
	c.Runs(filler, 4)

	set := c.JobSet("set", rackForEachJob(), priority(100), jobsPart("workers", 2, replicas(2), gpus(8)))
	c.RunsInRacks(set, podsByRack{"a": 2, "b": 2})
	c.Evicted(4, filler)
}

func TestJobSetsWithExclusivePlacementDoNotSplitTheRacks(t *testing.T) {
	c := cluster(t, realOperators(), noScheduler(), rack("a", 2), rack("b", 2), rack("c", 2))
	first := c.JobSet("first", rackForEachJob(), jobsPart("workers", 2, replicas(2), gpus(4)))
	c.NextSecond()
	second := c.JobSet("second", rackForEachJob(), jobsPart("workers", 2, replicas(2), gpus(4)))
	c.Has(second, 2)
	c.StartScheduler()
	pods := c.Runs(first, 4)
	c.Waits(second, WaitingForNodes)
	c.NeverBound(second)

	c.Finish(pods...)
	c.Runs(second, 4)
}

func TestJobSetKeepsItsRoomInABlockingRestart(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	set := c.JobSet("set", slowToExit(), jobsPart("workers", 2, gpus(8)), withJobSet(func(s *jobsetv1alpha2.JobSetSpec) {
		s.FailurePolicy = &jobsetv1alpha2.FailurePolicy{MaxRestarts: 1, RestartStrategy: jobsetv1alpha2.BlockingRecreate}
	}))
	pods, rival := c.Runs(set, 2), c.Rival()

	c.Fail(pods[0])
	pods = c.RunsAnew(set, pods, 2)
	c.NeverBound(rival)
	c.Fail(pods[0])
	c.Runs(rival, 1)
}
