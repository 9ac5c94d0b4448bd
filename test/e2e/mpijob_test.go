package e2e

import (
	"testing"

	mpiv2beta1 "github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

// workersFirst has the launcher created only once all workers are ready.
func workersFirst() withMPIJob {
	return func(s *mpiv2beta1.MPIJobSpec) {
		s.LauncherCreationPolicy = mpiv2beta1.LauncherCreationPolicyWaitForWorkersReady
	}
}

func mpiPolicy(policy mpiv2beta1.SchedulingPolicy) withMPIJob {
	return func(s *mpiv2beta1.MPIJobSpec) { s.RunPolicy.SchedulingPolicy = &policy }
}

func mpiPodGroups() setupOption {
	return ownControlPlane(harness.Options{Operators: true, MPIPodGroups: true})
}

func TestMPIJobIsOneGangThatEndsWithItsLauncher(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	mpi := c.MPIJob("mpi", launcherPart(cpus("1")), workerPart(replicas(2), gpus(8)))
	c.StartsOnlyWith(mpi, 3, nodes(1, gpus(8)))
	rival := c.Rival()

	c.Finish(c.Has(mpi, 1, namedLike("mpi-launcher"))...)
	c.Runs(rival, 1)
}

func TestMPIJobWorkersStartFirstWithRoomForTheirLauncher(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	mpi := c.MPIJob("mpi", workersFirst(), launcherPart(gpus(8)), workerPart(replicas(2), gpus(8), neverReady()))
	c.StartsOnlyWith(mpi, 2, nodes(1, gpus(8)))
	rival := c.Rival()

	for _, worker := range c.Runs(mpi, 2) {
		c.LetBeReady(worker)
	}
	c.Runs(mpi, 3)
	c.NeverBound(rival)
}

func TestMPIJobLauncherDoesNotCountAsAWorkerTowardsMinAvailable(t *testing.T) {
	c := cluster(t, realOperators(), nodes(4, gpus(8)))
	mpi := c.MPIJob("mpi", workersFirst(), mpiPolicy(mpiv2beta1.SchedulingPolicy{MinAvailable: new(int32(4))}),
		launcherPart(cpus("1")), workerPart(replicas(4), gpus(8)))
	c.Runs(mpi, 5)

	urgent := c.Runs(c.Pod("urgent", gpus(8), priority(100)), 1)
	c.Has(mpi, 4, isPending, namedLike("mpi-worker"))
	c.NothingHappens()
	c.Waits(mpi, WaitingForNodes)
	c.Finish(urgent...)
	c.Runs(mpi, 5)
}

func TestMPIJobNamesItsQueue(t *testing.T) {
	for name, inQueue := range map[string]workloadOption{"annotation": in("q"), "schedulingPolicy": mpiPolicy(mpiv2beta1.SchedulingPolicy{Queue: "q"})} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, realOperators(), nodes(2, gpus(8)), queue("q", limit(gpus(8))))
			mpi := c.MPIJob("mpi", inQueue, launcherPart(cpus("1")), workerPart(replicas(3), gpus(3)))
			c.Waits(mpi, ExceedsQueueLimit, "limit of 8")
			c.NeverBound(mpi)

			c.Update(queue("q", limit(gpus(9))))
			c.Runs(mpi, 4)
			c.Uses("q", gpus(9), cpus("1"))
		})
	}
}

func TestMPIJobKeepsTheRoomOfALostWorker(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	mpi := c.MPIJob("mpi", launcherPart(cpus("1")), workerPart(replicas(2), gpus(8)))
	lost, rival := c.Runs(mpi, 3)[2:], c.Rival()

	c.DeletePod(lost...)
	c.RunsAnew(mpi, lost, 3)
	c.NeverBound(rival)

	c.Delete(mpi)
	c.Runs(rival, 1)
}

func TestMPIJobThatRanPodByPodBecomesAGangWhileItRuns(t *testing.T) {
	c := cluster(t, unreadOperators(), realOperators(), nodes(2, gpus(8)))
	mpi := c.MPIJob("mpi", launcherPart(cpus("1")), workerPart(replicas(2), gpus(8), slowToExit()))
	c.Runs(mpi, 3)
	rival := c.Rival()

	c.Add(manifest(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: upgraded},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: all-but-operators}]}`))
	c.Eventually(func() error {
		return mentions(c.Scheduler.Log(), `"Reading a kind of workload" resource="mpijobs.kubeflow.org"`)
	})
	lost := c.Has(mpi, 1, namedLike("mpi-worker-1"))
	c.DeletePod(lost[0])
	c.RunsAnew(mpi, lost, 3)
	c.NeverBound(rival)
	c.Evicted(0)
}

func TestMPIJobWithAPodGroup(t *testing.T) {
	c := cluster(t, mpiPodGroups(), nodes(1, gpus(8)), queue("q"))
	c.MPIJob("mpi", launcherPart(cpus("1"), in("q")), workerPart(replicas(2), gpus(8), in("q")))
	mpi := c.groupWorkload("mpi")
	c.StartsOnlyWith(mpi, 3, nodes(1, gpus(8)))
	c.Uses("q", gpus(16), cpus("1"))
	c.GroupReports(mpi, coscheduling.PodGroupStatus{Phase: coscheduling.PodGroupRunning, Running: 3})
}

func TestMPIJobWithAPodGroupStartsItsWorkersFirst(t *testing.T) {
	c := cluster(t, mpiPodGroups(), nodes(1, gpus(8)), queue("q"))
	c.MPIJob("mpi", in("q"), workersFirst(), launcherPart(cpus("1")), workerPart(replicas(2), gpus(8)))
	c.StartsOnlyWith(c.groupWorkload("mpi"), 3, nodes(1, gpus(8)))
	c.Uses("q", gpus(16), cpus("1"))
}

func TestMPIJobStartsWithMinAvailableWorkersAndGrows(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	mpi := c.MPIJob("mpi", mpiPolicy(mpiv2beta1.SchedulingPolicy{MinAvailable: new(int32(2))}),
		launcherPart(cpus("1")), workerPart(replicas(3), gpus(8)))
	c.StartsOnlyWith(mpi, 3, nodes(1, gpus(8)))
	c.Has(mpi, 1, isPending, namedLike("mpi-worker-2"))

	c.Add(nodes(1, gpus(8)))
	c.Runs(mpi, 4)
}

func TestMPIJobWhoseLauncherWaitsForAllWorkersDoesNotStartWithFewer(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	mpi := c.MPIJob("mpi", workersFirst(), mpiPolicy(mpiv2beta1.SchedulingPolicy{MinAvailable: new(int32(2))}),
		launcherPart(cpus("1")), workerPart(replicas(3), gpus(8)))
	c.StartsOnlyWith(mpi, 4, nodes(1, gpus(8)))
}

func TestMPIJobLauncherStaysOutsideItsWorkersRack(t *testing.T) {
	c := cluster(t, realOperators(), node("cpu"), rack("a", 1), rack("b", 2))
	mpi := c.MPIJob("mpi", inOneRack(), annotation(v1alpha1.TopologyRolesAnnotation, "worker"),
		launcherPart(onNode("cpu")), workerPart(replicas(2), gpus(8)))
	c.RunsInRacks(mpi, podsByRack{"": 1, "b": 2})
}

func TestMPIJobIsEvictedWholeAndComesBack(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	mpi := c.MPIJob("mpi", launcherPart(cpus("1")), workerPart(replicas(2), gpus(8)),
		withMPIJob(func(s *mpiv2beta1.MPIJobSpec) { s.RunPolicy.BackoffLimit = new(int32(0)) }))
	c.Runs(mpi, 3)

	urgent := c.Runs(c.Pod("urgent", gpus(8), priority(100)), 1)
	c.Evicted(3, mpi)
	c.Waits(mpi, WaitingForNodes)
	c.Finish(urgent...)
	c.Runs(mpi, 3)
}

func TestMPIJobThatIsSuspendedKeepsNothing(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)))
	launcher, workers := launcherPart(cpus("1")), workerPart(replicas(2), gpus(8))
	mpi := c.MPIJob("mpi", workersFirst(), launcher, workers)
	c.Runs(mpi, 3)
	rival := c.Rival()

	c.MPIJob("mpi", workersFirst(), launcher, workers, withMPIJob(func(s *mpiv2beta1.MPIJobSpec) { s.RunPolicy.Suspend = new(true) }))
	c.Runs(rival, 1)
	c.MPIJob("mpi", workersFirst(), launcher, workers)
	c.Waits(mpi, WaitingForNodes)
	c.Delete(rival)
	c.Runs(mpi, 3)
}

func TestMPIJobLauncherThatIsAWorkerCountsTowardsMinAvailable(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)))
	mpi := c.MPIJob("mpi", mpiPolicy(mpiv2beta1.SchedulingPolicy{MinAvailable: new(int32(2))}), gpus(8), launcherPart(), workerPart(replicas(3)),
		withMPIJob(func(s *mpiv2beta1.MPIJobSpec) { s.RunLauncherAsWorker = new(true) }))
	c.StartsOnlyWith(mpi, 2, nodes(1, gpus(8)))
	c.Has(mpi, 1, isBound, namedLike("mpi-launcher"))
}

func TestMPIJobGrowsInWholeGroups(t *testing.T) {
	c := cluster(t, realOperators(), nodes(3, gpus(8)))
	mpi := c.MPIJob("mpi", minMember("launcher=1,worker=2"), annotation(v1alpha1.GroupSizeAnnotation, "worker=2"),
		launcherPart(cpus("1")), workerPart(replicas(4), gpus(8)))
	c.Runs(mpi, 3)
	c.RestWaits(mpi, WaitingForNodes)
	c.Add(nodes(1, gpus(8)))
	c.Runs(mpi, 5)
}
