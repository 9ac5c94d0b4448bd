package install

import (
	"fmt"
	"net"
	"testing"

	"muster.dev/muster/test/harness"
)

const apiService = "v1alpha1.visibility.muster.dev"

func TestAnUnavailableAPIServiceIsReportedWithItsCause(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true})
	c.kubectl("apply", "--filename", "manifests/install.yaml")
	c.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole", "view", "--user", "viewer")
	c.kubectl("create", "rolebinding", "tenant", "--clusterrole", "view", "--user", "tenant", "--namespace", "default")
	s := c.schedule(c.optionsOf(c.replicaPods()[0]))

	c.step("the Service has no endpoints", func(c cluster) {
		c.reportsOutage(s, "no replica of the scheduler is ready, or its Service selects none")
		c.pluginSays("viewer", "the visibility API is down", "its Service selects none")
	})
	c.step("gangs start meanwhile", cluster.runMainJob)
	c.step("the API server gets no answer", func(c cluster) {
		check(c.t, c.RegisterVisibility(c.t.Context(), s.VisibilityPort))
		c.kubectl("patch", "apiservice", apiService, "--type", "merge", "--patch", fmt.Sprintf(`{"spec": {"service": {"port": %d}}}`, silentPort(c.t)))
		c.reportsOutage(s, fmt.Sprintf("a firewall or NetworkPolicy keeps the API server from port %d", s.VisibilityPort))
		c.pluginSays("viewer", "deployment-second", "a firewall or NetworkPolicy", "visibility.port=10250")
		c.pluginSays("tenant", "deployment-second", "or a firewall", "kubectl describe apiservice "+apiService)
	})
	c.step("it is back", func(c cluster) {
		check(c.t, c.RegisterVisibility(c.t.Context(), s.VisibilityPort))
		c.hasAvailability(s, 1)
		eventually(c.t, func() error { return says(s.Log(), "The APIService is no longer unavailable") })
	})
}

func TestOnTheFirstReleasesRolesTheCauseOfAnOutageWaitsForNewerOnes(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true})
	c.kubectl("apply", "--filename", firstRelease)
	s := c.schedule(c.optionsOf(c.replicaPods()[0]))
	eventually(t, func() error {
		return says(s.Log(), "roles are older than this Muster", "naming the cause of an unavailable APIService",
			"get apiservices.apiregistration.k8s.io named "+apiService, "an owner of another kind", "/scale")
	})
	c.reportsOutage(s, "tells an administrator which")

	c.kubectl("apply", "--filename", "manifests/install.yaml")
	c.reportsOutage(s, "its Service selects none")
}

// silentPort stands in for a firewall that drops packets: whoever calls it gets no answer.
func silentPort(t *testing.T) int {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	address, ok := listener.Addr().(*net.TCPAddr)
	if !ok {
		t.Fatalf("%v is not a TCP address", listener.Addr())
	}
	return address.Port
}

// reportsOutage waits for the cause in the scheduler's log and in an event, and for the metric.
func (c cluster) reportsOutage(s *harness.Scheduler, cause string) {
	c.t.Helper()
	eventually(c.t, func() error { return says(s.Log(), "The APIService is unavailable", cause) })
	eventually(c.t, func() error {
		return says(c.kubectl("get", "events", "--field-selector", "reason=APIServiceUnavailable,involvedObject.name="+apiService), cause)
	})
	c.hasAvailability(s, 0)
}

func (c cluster) hasAvailability(s *harness.Scheduler, value int) {
	c.t.Helper()
	eventually(c.t, func() error {
		metrics := c.kubectl("--server", s.URL(), "--insecure-skip-tls-verify", "get", "--raw", "/metrics")
		return says(metrics, fmt.Sprintf("\nmuster_apiservice_available{name=%q} %d\n", apiService, value))
	})
}

// pluginSays waits until `kubectl muster gangs` prints the phrases for a user.
func (c cluster) pluginSays(user string, phrases ...string) {
	c.t.Helper()
	plugin, err := harness.Binary("kubectl-muster")
	check(c.t, err)
	kubeconfig, err := c.KubeconfigForUser(user)
	check(c.t, err)
	eventually(c.t, func() error {
		out, err := command(c.t, root(c.t), plugin, "gangs", "--kubeconfig", kubeconfig, "--cache-dir", c.t.TempDir()).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return says(string(out), phrases...)
	})
}
