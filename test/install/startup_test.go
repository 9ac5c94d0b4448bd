package install

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"muster.dev/muster/test/harness"
)

const configWithArgs = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: muster
    plugins: {multiPoint: {enabled: [{name: Muster}]}}
    pluginConfig: [{name: Muster, args: %s}]
`

func TestStartUpNamesWhatIsWrong(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true, NoControllers: true, NoKubelet: true})
	c.step("a missing CRD", func(c cluster) {
		c.failsToStart(harness.SchedulerOptions{}, "queues.muster.dev", "kubectl apply -f manifests/crds/")
	})
	c.kubectl("apply", "--filename", "manifests/crds/")
	c.step("a misspelt arg", func(c cluster) {
		c.failsToStart(harness.SchedulerOptions{Config: fmt.Sprintf(configWithArgs, "{startTimeOut: 5s}")}, "startTimeOut")
	})
	c.step("a missing right", func(c cluster) {
		c.apply(strings.Replace(read(c.t, root(c.t), "manifests/install.yaml"), "[deployments, replicasets,", "[replicasets,", 1))
		kubeconfig, err := c.KubeconfigForServiceAccount(c.t.Context(), musterNamespace, schedulerName)
		check(c.t, err)
		c.failsToStart(harness.SchedulerOptions{Kubeconfig: kubeconfig},
			"system:serviceaccount:muster-system:muster-scheduler", "may not list, watch deployments.apps: grant that")
	})
	c.step("no API server", func(c cluster) {
		c.APIServer.Kill()
		c.failsToStart(harness.SchedulerOptions{}, "cannot reach the API server at "+c.Config.Host)
	})
}

func TestStartUpNeedsToKnowWhoSignsTheAPIServersRequests(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true})
	c.kubectl("apply", "--filename", "manifests/install.yaml")
	c.kubectl("delete", "rolebinding", "muster-scheduler-authentication-reader", "--namespace", "kube-system")
	c.failsToStart(c.optionsOf(c.replicaPods()[0]), "is forbidden", "configmap/extension-apiserver-authentication", "kubectl create rolebinding")
}

// TestReleasesInBetween has the built-in control plane serve the APIs and features of earlier releases.
func TestReleasesInBetween(t *testing.T) {
	for _, release := range []string{"1.35", "1.36"} {
		t.Run(release, func(t *testing.T) {
			emulate := []string{"--emulated-version=" + release}
			c := start(t, harness.Options{APIServerArgs: emulate, ControllerManagerArgs: emulate})
			s := c.schedule(harness.SchedulerOptions{})
			check(t, says(s.Log(), fmt.Sprintf("emulatedVersion=%q", release)))
			c.runMainJob()
		})
	}
}

// failsToStart wants the phrases in the scheduler's last words, which are what `kubectl describe pod` shows.
func (c cluster) failsToStart(options harness.SchedulerOptions, phrases ...string) {
	c.t.Helper()
	s, err := c.LaunchScheduler(options)
	check(c.t, err)
	select {
	case <-s.Exited():
	case <-time.After(patience):
		c.t.Fatalf("the scheduler still runs:\n%s", s.LogTail(20))
	}
	if s.State().Success() {
		c.t.Error("the scheduler exited with status 0")
	}
	check(c.t, says(s.LogTail(3), phrases...))
}
