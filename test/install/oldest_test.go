//go:build oldest

package install

import (
	"strings"
	"testing"

	"muster.dev/muster/test/harness"
)

// useOldest has every control plane of the test run the oldest Kubernetes that is supported.
func useOldest(t *testing.T) {
	t.Helper()
	t.Setenv("MUSTER_KUBERNETES_BIN", strings.TrimSpace(run(t, tool(t, "kubernetes-1.34", "printenv", "MUSTER_OLDEST_KUBERNETES_BIN"))))
}

func TestOldestKubernetes(t *testing.T) {
	useOldest(t)
	t.Run("chart", TestChart)
	t.Run("admission policies", TestAdmissionPolicies)
	t.Run("flow control", TestTheSchedulersRequestsDoNotQueueWithOtherWorkloads)
	t.Run("first release's CRD and roles", TestANewSchedulerRunsOnTheFirstReleasesCRDAndRoles)
}

func TestOldestKubernetesIsRefusedAsTheReleaseBefore(t *testing.T) {
	useOldest(t)
	c := start(t, harness.Options{APIServerArgs: []string{"--emulated-version=1.33"}, NoControllers: true, NoKubelet: true})
	c.failsToStart(harness.SchedulerOptions{}, "is Kubernetes 1.33", "supports 1.34 to 1.37: upgrade the cluster")
}
