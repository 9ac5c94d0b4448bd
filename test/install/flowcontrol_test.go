package install

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/test/harness"
)

const (
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/muster-system/leases/muster"
	podsPath  = "/api/v1/namespaces/default/pods"
)

func TestTheSchedulersRequestsDoNotQueueWithOtherWorkloads(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true})
	c.helm("install", "muster", chart, "--create-namespace")
	c.queuesIn("muster-scheduler", schedulerName, podsPath)
	c.queuesIn("leader-election", schedulerName, leasePath)

	c.step("a scheduler at work", func(c cluster) {
		before := c.dispatched("service-accounts")
		s := c.schedule(c.optionsOf(c.replicaPods()[0]))
		c.runMainJob()
		s.Kill()
		if after := c.dispatched("service-accounts"); after != before {
			c.t.Errorf("the count of ordinary ServiceAccounts' requests went from %s to %s", before, after)
		}
	})
	c.step("another ServiceAccount of its namespace", func(c cluster) {
		c.queuesIn("workload-low", "default", podsPath)
		c.queuesIn("workload-low", "default", leasePath)
		if c.dispatched("service-accounts") == "0" {
			c.t.Error("the API server does not count these requests, so the step before says nothing")
		}
	})
	c.step("a Lease in another namespace", func(c cluster) {
		c.helm("upgrade", "muster", chart, "--set", "scheduler.config.leaderElection.resourceNamespace=default")
		c.queuesIn("leader-election", schedulerName, "/apis/coordination.k8s.io/v1/namespaces/default/leases/muster")
	})
	c.step("turned off", func(c cluster) {
		c.helm("upgrade", "muster", chart, "--set", "flowControl.enabled=false")
		c.queuesIn("workload-low", schedulerName, podsPath)
		c.queuesIn("workload-low", schedulerName, leasePath)
	})
}

// queuesIn waits until the API server gives a ServiceAccount's request that priority level. It does so before it authorizes.
func (c cluster) queuesIn(level, serviceAccount, path string) {
	c.t.Helper()
	want, err := c.Client.FlowcontrolV1().PriorityLevelConfigurations().Get(c.t.Context(), level, metav1.GetOptions{})
	check(c.t, err)
	kubeconfig, err := c.KubeconfigForServiceAccount(c.t.Context(), musterNamespace, serviceAccount)
	check(c.t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(c.t, err)
	client, err := rest.HTTPClientFor(config)
	check(c.t, err)
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, config.Host+path, nil)
	check(c.t, err)
	eventually(c.t, func() error {
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if got := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID); got != string(want.UID) {
			return fmt.Errorf("%s's request for %s has the priority level %q, want %s (%s)", serviceAccount, path, got, level, want.UID)
		}
		return nil
	})
}

// dispatched is the API server's count of the requests that matched a FlowSchema.
func (c cluster) dispatched(flowSchema string) string {
	c.t.Helper()
	series := regexp.MustCompile(`\napiserver_flowcontrol_dispatched_requests_total\{flow_schema="` + flowSchema + `".*\} (\S+)`)
	if match := series.FindStringSubmatch(c.kubectl("get", "--raw", "/metrics")); match != nil {
		return match[1]
	}
	return "0"
}
