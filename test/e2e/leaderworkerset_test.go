package e2e

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// leaderFirst has the workers created only once their leader is ready.
func leaderFirst() withLeaderWorkerSet {
	return func(s *lwsv1.LeaderWorkerSetSpec) { s.StartupPolicy = lwsv1.LeaderReadyStartupPolicy }
}

func rackForEachGroup() blueprintOption {
	return annotation(lwsv1.ExclusiveKeyAnnotationKey, rackLabel)
}

// slowToExit keeps a group's room in use while its operator replaces it.
func slowToExit() blueprintOption { return exitsAfter(3 * time.Second) }

func TestLeaderWorkerSetGroupsAreGangsOfTheirOwn(t *testing.T) {
	c := cluster(t, realOperators(), nodes(3, gpus(8)))
	first := c.LeaderWorkerSet("model", 2, workerPart(gpus(8)))
	pods := c.Runs(first, 2)
	c.LeaderWorkerSet("model", 2, replicas(2), workerPart(gpus(8)))
	second := c.leaderWorkerGroup("model", 1)
	c.Waits(second, WaitingForNodes, "2 pods")

	c.DeletePod(pods[1])
	c.RunsAnew(first, pods, 2)
	c.NeverBound(second)

	c.Add(nodes(1, gpus(8)))
	c.Runs(second, 2)
}

func TestLeaderWorkerSetLeaderStartsFirstWithRoomForItsWorkers(t *testing.T) {
	for name, rights := range map[string][]setting{"read": nil, "unread": {unreadOperators()}} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, append(rights, realOperators(), nodes(2, gpus(8)))...)
			group := c.LeaderWorkerSet("model", 3, leaderFirst(), gpus(8), leaderPart(neverReady()), workerPart())
			c.Waits(group, WaitingForNodes, "3 pods")

			c.Add(nodes(1, gpus(8)))
			leader := c.Runs(group, 1)[0]
			rival := c.Rival()
			c.LetBeReady(leader)
			c.Runs(group, 3)
			c.NeverBound(rival)
		})
	}
}

func TestLeaderWorkerSetThatIsScaledAwayKeepsNothing(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	c.Runs(c.LeaderWorkerSet("model", 2, workerPart(gpus(8))), 2)
	rival := c.Job("rival", gangOf(2), gpus(8))
	c.Waits(rival, WaitingForNodes)

	c.LeaderWorkerSet("model", 2, replicas(0), workerPart(gpus(8)))
	c.Runs(rival, 2)
}

func TestLeaderWorkerSetThatIsDeletedKeepsNothing(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)), queue("q"))
	group := c.LeaderWorkerSet("model", 2, workerPart(gpus(8), in("q")))
	c.Runs(group, 2)
	rival := c.Rival()

	c.Delete(group)
	c.Runs(rival, 1)
	c.Reserves("q", gpus(0))
}

func TestLeaderWorkerSetNamesItsQueue(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)), queue("q", limit(gpus(8))))
	group := c.LeaderWorkerSet("model", 2, in("q"), workerPart(gpus(5)))
	c.Waits(group, ExceedsQueueLimit, "limit of 8")
	c.NeverBound(group)

	c.Update(queue("q", limit(gpus(10))))
	c.Runs(group, 2)
	c.Uses("q", gpus(10))
}

func TestLeaderWorkerSetNamesItsQueueOnlyOnWorkersThatComeLater(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)), queue("q", limit(gpus(8))))
	group := c.LeaderWorkerSet("model", 2, leaderFirst(), gpus(8), leaderPart(), workerPart(in("q")))
	c.Waits(group, ExceedsQueueLimit, "limit of 8")
	c.NeverBound(group)

	c.Update(queue("q", limit(gpus(16))))
	c.Runs(group, 2)
	c.Uses("q", gpus(16))
}

func TestLeaderWorkerSetLeaderWithoutGPUsWaitsForItsWorkersGPUs(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	group := c.LeaderWorkerSet("model", 3, leaderFirst(), leaderPart(cpus("1"), neverReady()), workerPart(gpus(8)))
	c.StartsOnlyWith(group, 1, nodes(1, gpus(8)))

	c.RestartScheduler()
	rival := c.Rival()
	c.LetBeReady(c.Runs(group, 1)[0])
	c.Runs(group, 3)
	c.NeverBound(rival)
}

func TestLeaderWorkerSetLeaderWithoutGPUsLeavesItsWorkersTheirRoomInARestart(t *testing.T) {
	c := cluster(t, realOperators(), nodes(4, gpus(8)))
	group := c.LeaderWorkerSet("model", 5, leaderFirst(), slowToExit(), leaderPart(cpus("1")), workerPart(gpus(8)))
	pods := c.Runs(group, 5)
	rival := c.Rival()

	c.DeletePod(pods[2])
	c.RunsAnew(group, pods, 5)
	c.NeverBound(rival)
}

func TestLeaderWorkerSetLeaderWaitsForTheDevicesThatItsWorkersWillClaim(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2), devicesOn("node-1", 1), queue("q", limit(devices(1))))
	group := c.LeaderWorkerSet("model", 3, in("q"), leaderFirst(), leaderPart(cpus("1"), neverReady()), workerPart(claimingADevice()))
	c.Waits(group, WaitingForMembers, `ResourceClaimTemplate "device" does not exist`)
	c.Add(oneDeviceTemplate())
	c.Waits(group, ExceedsQueueLimit, "limit of 1")
	c.Update(queue("q"))
	c.StartsOnlyWith(group, 1, devicesOn("node-2", 1))
	c.Reserves("q", devices(2))

	c.RestartScheduler()
	rival := c.Pod("rival", claimingADevice())
	c.Waits(rival, WaitingForNodes)
	c.LetBeReady(c.Runs(group, 1)[0])
	c.Runs(group, 3)
	c.HoldsDevices(2)
	c.NeverBound(rival)
}

func TestLeaderWorkerSetLeaderWaitsForTheClaimThatItsWorkersWillShare(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1), devicesOn("node-1", 1))
	group := c.LeaderWorkerSet("model", 3, leaderFirst(), leaderPart(cpus("1")), workerPart(sharing("s")))
	c.Waits(group, WaitingForMembers, `ResourceClaim "s" does not exist`)
	c.Add(sharedClaim("s", exactly("count: 1")))
	c.Runs(group, 3)
}

func TestLeaderWorkerSetThatIsNotReadPlansItsWorkersWithTheLeadersClaims(t *testing.T) {
	c := cluster(t, unreadOperators(), realOperators(), nodes(2), devicesOn("node-1", 1), oneDeviceTemplate())
	group := c.LeaderWorkerSet("model", 2, leaderFirst(), workerPart(claimingADevice()))
	c.StartsOnlyWith(group, 2, devicesOn("node-2", 1))
}

func TestLeaderWorkerSetGroupThatAPartitionHoldsBackIsPlannedFromItsOwnRevision(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	group := c.LeaderWorkerSet("model", 3, leaderFirst(), leaderPart(cpus("1")), workerPart(gpus(4)))
	pods := c.Runs(group, 3)
	c.LeaderWorkerSet("model", 3, leaderFirst(), leaderPart(cpus("1")), workerPart(gpus(8)), withLeaderWorkerSet(func(s *lwsv1.LeaderWorkerSetSpec) {
		s.RolloutStrategy = lwsv1.RolloutStrategy{Type: lwsv1.RollingUpdateStrategyType, RollingUpdateConfiguration: &lwsv1.RollingUpdateConfiguration{
			Partition: new(int32(1)), MaxUnavailable: intstr.FromInt32(1),
		}}
	}))
	c.NothingHappens()

	c.DeletePod(pods[0])
	c.RunsAnew(group, pods, 3)
}

func TestLeaderWorkerSetKeepsItsRoomInARollout(t *testing.T) {
	c := cluster(t, realOperators(), nodes(4, gpus(8)))
	group := c.LeaderWorkerSet("model", 4, workerPart(gpus(8), slowToExit(), annotation(v1alpha1.ExpectedRuntimeAnnotation, "1h")))
	pods := c.Runs(group, 4)
	rival := c.Rival()

	c.LeaderWorkerSet("model", 4, workerPart(gpus(8), slowToExit(), annotation(v1alpha1.ExpectedRuntimeAnnotation, "2h")))
	c.RunsAnew(group, pods, 4)
	c.NeverBound(rival)
}

func TestLeaderWorkerSetRolloutToLargerWorkersStartsWholeOrNotAtAll(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	group := c.LeaderWorkerSet("model", 3, slowToExit(), leaderPart(gpus(8)), workerPart(gpus(4)))
	c.Runs(group, 3)

	c.LeaderWorkerSet("model", 3, slowToExit(), leaderPart(gpus(8)), workerPart(gpus(8)))
	c.Has(group, 3, isPending)
	c.Waits(group, WaitingForNodes)
	if binds := c.Steps(podBound, group); len(binds) != 3 {
		t.Fatalf("want only the old group ever bound, but: %v", binds)
	}
	c.Add(nodes(1, gpus(8)))
	c.Runs(group, 3)
}

func TestLeaderWorkerSetLeaderWithoutGPUsPicksARackThatFitsItsWorkers(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2), rack("b", 2))
	c.Runs(c.Pod("busy", gpus(8), onNode("node-1")), 1)
	group := c.LeaderWorkerSet("model", 3, rackForEachGroup(), leaderPart(cpus("1")), workerPart(gpus(8)))
	c.RunsInRacks(group, podsByRack{"b": 3})
}

func TestLeaderWorkerSetGroupsTakeARackEach(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2))
	first := c.LeaderWorkerSet("model", 2, rackForEachGroup(), workerPart(gpus(4)))
	c.RunsInRacks(first, podsByRack{"a": 2})
	c.LeaderWorkerSet("model", 2, replicas(2), rackForEachGroup(), workerPart(gpus(4)))
	second := c.leaderWorkerGroup("model", 1)
	c.StartsOnlyWith(second, 2, rack("b", 1))
	c.RunsInRacks(second, podsByRack{"b": 2})
}

func TestLeaderWorkerSetGroupIsEvictedWholeAndComesBack(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	group := c.LeaderWorkerSet("model", 3, leaderPart(cpus("1")), workerPart(gpus(8)))
	c.Runs(group, 3)

	urgent := c.Runs(c.Pod("urgent", gpus(8), priority(100)), 1)
	c.Waits(group, WaitingForNodes)
	c.Finish(urgent...)
	c.Runs(group, 3)
}

func TestLeaderWorkerSetLeaderPreemptsForWorkersThatComeLater(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	filler := c.Deploy("filler", replicas(2), gpus(8))
	c.Runs(filler, 2)

	c.Runs(c.LeaderWorkerSet("model", 3, leaderFirst(), priority(100), leaderPart(cpus("1")), workerPart(gpus(8))), 3)
	c.Evicted(2, filler)
}

func TestLeaderWorkerSetLeaderStaysOutsideItsWorkersRack(t *testing.T) {
	c := cluster(t, realOperators(), node("cpu"), rack("a", 1), rack("b", 2))
	group := c.LeaderWorkerSet("model", 3, leaderFirst(), inOneRack(), annotation(v1alpha1.TopologyRolesAnnotation, "worker"),
		leaderPart(onNode("cpu")), workerPart(gpus(8)))
	c.RunsInRacks(group, podsByRack{"": 1, "b": 2})
}

func TestLeaderWorkerSetKeepsItsRackInARestart(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2))
	group := c.LeaderWorkerSet("model", 3, rackForEachGroup(), slowToExit(), leaderPart(cpus("1")), workerPart(gpus(8)))
	pods, rival := c.Runs(group, 3), c.Rival()

	c.DeletePod(pods[0])
	c.RunsAnew(group, pods, 3)
	c.NeverBound(rival)
}

func TestLeaderWorkerSetSubgroupsTakeARackEach(t *testing.T) {
	c := cluster(t, realOperators(), rack("a", 2), rack("b", 1), rack("c", 1))
	group := c.LeaderWorkerSet("model", 4, annotation(lwsv1.SubGroupExclusiveKeyAnnotationKey, rackLabel), workerPart(gpus(8)),
		withLeaderWorkerSet(func(s *lwsv1.LeaderWorkerSetSpec) {
			s.LeaderWorkerTemplate.SubGroupPolicy = &lwsv1.SubGroupPolicy{SubGroupSize: new(int32(2))}
		}))
	c.StartsOnlyWith(group, 4, rack("c", 1))
	c.RunsInRacks(group, podsByRack{"a": 2, "c": 2})
}

func TestLeaderWorkerSetRollsOutWithASurgeGroup(t *testing.T) {
	c := cluster(t, realOperators(), nodes(4, gpus(8)), queue("q"))
	surge := withLeaderWorkerSet(func(s *lwsv1.LeaderWorkerSetSpec) {
		s.RolloutStrategy.RollingUpdateConfiguration = &lwsv1.RollingUpdateConfiguration{MaxSurge: intstr.FromInt32(1)}
	})
	group := c.LeaderWorkerSet("model", 2, in("q"), surge, workerPart(gpus(8)))
	pods := c.Runs(group, 2)

	c.LeaderWorkerSet("model", 2, in("q"), surge, workerPart(gpus(8), cpus("1")))
	c.RunsAnew(group, pods, 2)
	c.Uses("q", gpus(16), cpus("2"))
	c.Reserves("q", gpus(0))
}

func TestLeaderWorkerSetGroupsGrowWhole(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	group := c.LeaderWorkerSet("model", 2, workerPart(gpus(8)))
	c.Runs(group, 2)

	c.LeaderWorkerSet("model", 3, workerPart(gpus(8)))
	c.Has(group, 3, isPending)
	c.Waits(group, WaitingForNodes)
	c.Add(nodes(1, gpus(8)))
	c.Runs(group, 3)
}

func TestLeaderWorkerSetLeaderThatStartsFirstWaitsForTheLargerWorkersOfARollout(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	group := c.LeaderWorkerSet("model", 3, leaderFirst(), slowToExit(), leaderPart(cpus("1")), workerPart(gpus(4)))
	c.Runs(group, 3)

	c.LeaderWorkerSet("model", 3, leaderFirst(), slowToExit(), leaderPart(cpus("1")), workerPart(gpus(8)))
	c.Waits(group, WaitingForNodes)
	if binds := c.Steps(podBound, group); len(binds) != 3 {
		t.Fatalf("want only the old group ever bound, but: %v", binds)
	}
	c.Add(nodes(1, gpus(8)))
	c.Runs(group, 3)
}
