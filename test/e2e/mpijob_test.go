package e2e

import (
	"testing"

	mpiv2beta1 "github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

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

func TestMPIJobWithAPodGroup(t *testing.T) {
	c := cluster(t, mpiPodGroups(), nodes(1, gpus(8)), queue("q"))
	c.MPIJob("mpi", launcherPart(cpus("1"), in("q")), workerPart(replicas(2), gpus(8), in("q")))
	mpi := c.groupWorkload("mpi")
	c.StartsOnlyWith(mpi, 3, nodes(1, gpus(8)))
	c.Uses("q", gpus(16), cpus("1"))
	c.GroupReports(mpi, coscheduling.PodGroupStatus{Phase: coscheduling.PodGroupRunning, Running: 3})
}
