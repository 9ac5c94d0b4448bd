package install

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/test/harness"
)

const (
	chart           = "manifests/chart"
	musterNamespace = "muster-system"
	// schedulerName is that of the Deployment, its Service and its ServiceAccount.
	schedulerName = "muster-scheduler"
)

// TestChart follows one installation from `helm install` to `helm uninstall`.
func TestChart(t *testing.T) {
	audit := newAudit(t)
	c := start(t, harness.Options{NoCRDs: true, APIServerArgs: audit.flags()})
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: muster-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	c.installPodGroups()
	c.helm("install", "muster", chart, "--values", "test/install/testdata/values.yaml")

	replicas := c.runReplicas()
	leader, follower := replicas[0], replicas[1]
	check(t, c.RegisterVisibility(t.Context(), follower.VisibilityPort))

	c.step("gangs start, wait and preempt", cluster.runMainJob)
	c.step("a follower lists gangs for those who may see them", cluster.checkVisibility)
	c.step("a scraper needs the metrics role", func(c cluster) { c.checkMetricsRole(leader) })
	c.step("volumes, devices, PodGroups and placed pods", cluster.runOtherWorkloads)
	c.step("the follower takes over", func(c cluster) {
		check(c.t, leader.Terminate(c.t.Context()))
		c.kubectl("delete", "deployment", "urgent")
		c.runs("first", 2)
		c.waits("second", 2, "WaitingForQuota")
	})
	upgraded := c.upgrade(follower)
	c.step("an upgraded replica keeps the charges", func(c cluster) {
		c.deploy("third", "")
		c.waits("third", 2, "WaitingForQuota")
		c.kubectl("delete", "deployment", "first")
		c.runs("second", 2)
	})
	c.step("no request was forbidden", func(c cluster) { audit.checkAllAllowed(c.t) })

	upgraded.Kill()
	c.step("a dead APIService holds up namespace deletion until it is turned off", cluster.checkDeadAPIService)
	c.step("uninstalling leaves Queues and pods", func(c cluster) {
		c.checkUninstall(func() { c.helm("uninstall", "muster") })
	})
}

func TestPlainManifest(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true})
	c.kubectl("apply", "--filename", "manifests/install.yaml")
	c.runReplicas()
	c.runMainJob()
	c.checkUninstall(func() {
		c.kubectl("delete", "--filename", "manifests/install.yaml", "--selector", "app.kubernetes.io/name=muster")
	})
}

// GKE configures its API server like this.
func TestChartWhereSystemPrioritiesNeedAQuota(t *testing.T) {
	config := filepath.Join(root(t), "test/install/testdata/limited-priorities.yaml")
	c := start(t, harness.Options{NoCRDs: true, APIServerArgs: []string{"--admission-control-config-file=" + config}})
	c.helm("install", "muster", chart, "--create-namespace")
	c.replicaPods()

	critical := plain("critical")
	critical.Spec.PriorityClassName = "system-cluster-critical"
	check(t, refused(c.try(critical), "insufficient quota"))
}

func TestChartRefusesBadValues(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "none")
	for value, phrase := range map[string]string{
		"replica=3":                                         "'replica'",
		"visibility.port=443":                               "visibility/port",
		"visibility.port=10259":                             "visibility.port and scheduler.securePort",
		"flowControl.shares=0":                              "flowControl/shares",
		"scheduler.extraNames={A B}":                        "extraNames",
		"image.digest=latest":                               "image/digest",
		"scheduler.profile.plugin.a=b":                      "'plugin'",
		"scheduler.config.leaderElection.leaderElect=false": "must stay true",
	} {
		_, err := output(helmCommand(t, kubeconfig, "template", "muster", chart, "--set", value))
		if err := refused(err, phrase); err != nil {
			t.Errorf("--set %s: %v", value, err)
		}
	}
}

func TestChartWarnsOfValuesThatWouldBreakARollout(t *testing.T) {
	install := helmCommand(t, filepath.Join(t.TempDir(), "none"), "install", "muster", chart, "--dry-run=client",
		"--set", "scheduler.extraFlags={--leader-elect=False,--v=3}", "--set", "scheduler.config.delayCacheUntilActive=true")
	objects, notes, _ := strings.Cut(run(t, install), "NOTES:")
	check(t, says(notes, "--leader-elect=False in scheduler.extraFlags is ignored", "delayCacheUntilActive is ignored"))
	check(t, says(objects, "--v=3"))
	if strings.Contains(objects, "--leader-elect") || strings.Contains(objects, "delayCacheUntilActive") {
		t.Errorf("one of the values took effect:\n%s", objects)
	}
}

func TestChartGrantsTheRightsToDescribedKinds(t *testing.T) {
	template := helmCommand(t, filepath.Join(t.TempDir(), "none"), "template", "muster", chart, "--show-only", "templates/scheduler-rbac.yaml",
		"--set-json", `scheduler.args.workloadKinds=[{"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "resource": "tfjobs"}]`)
	check(t, says(run(t, template), "  - apiGroups: [\"kubeflow.org\"]\n    resources: [\"tfjobs\"]\n    verbs: [list, watch]\n"))
}

func (c cluster) installPodGroups() {
	module := run(c.t, command(c.t, root(c.t), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins"))
	c.apply(read(c.t, strings.TrimSpace(module), "config/crd/bases/scheduling.x-k8s.io_podgroups.yaml"))
}

func (c cluster) checkVisibility() {
	c.kubectl("create", "rolebinding", "tenant", "--clusterrole", "view", "--user", "tenant", "--namespace", "default")
	c.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole", "muster-viewer", "--user", "viewer")
	c.kubectl("create", "clusterrolebinding", "admin", "--clusterrole", "muster-admin", "--user", "quota-admin")
	sees := func(user string, args []string, phrases ...string) {
		eventually(c.t, func() error {
			out, err := c.kubectlAs(user, args...)
			return errors.Join(err, says(out, phrases...))
		})
	}
	allGangs := []string{"get", "gangs", "--all-namespaces"}
	edit := []string{"label", "queues.muster.dev", "research", "edited=true"}

	sees("tenant", []string{"get", "gangs"}, "deployment-urgent", "deployment-second", "WaitingForQuota")
	sees("viewer", allGangs, "deployment-first")
	sees("viewer", []string{"get", "mq"}, "research")
	sees("quota-admin", edit, "labeled")
	_, err := c.kubectlAs("tenant", allGangs...)
	check(c.t, refused(err, "Forbidden"))
	_, err = c.kubectlAs("viewer", "delete", "queues.muster.dev", "research")
	check(c.t, refused(err, "Forbidden"))
}

func (c cluster) checkMetricsRole(s *harness.Scheduler) {
	c.kubectl("create", "clusterrolebinding", "scraper", "--clusterrole", "muster-metrics-reader", "--user", "scraper")
	scrape := func(user string) (string, error) {
		return c.kubectlAs(user, "--server", s.URL(), "--insecure-skip-tls-verify", "get", "--raw", "/metrics")
	}
	eventually(c.t, func() error {
		metrics, err := scrape("scraper")
		return errors.Join(err, says(metrics, "\nmuster_", "\nrest_client_requests_total", "\nkubernetes_build_info"))
	})
	_, err := scrape("tenant")
	check(c.t, refused(err, "Forbidden"))
}

// runOtherWorkloads has the scheduler use the rights that plain gangs do not need.
func (c cluster) runOtherWorkloads() {
	c.apply(read(c.t, "testdata/workloads.yaml"))
	for _, app := range []string{"volume", "device", "podgroup", "placed"} {
		c.runs(app, 1)
	}
}

func (c cluster) checkDeadAPIService() {
	eventually(c.t, func() error {
		return says(c.kubectl("get", "apiservice", apiService), "False")
	})
	eventually(c.t, func() error {
		_, _, err := c.Client.Discovery().ServerGroupsAndResources()
		return refused(err, "visibility.muster.dev")
	})
	c.kubectl("create", "namespace", "doomed")
	c.kubectl("delete", "namespace", "doomed", "--wait=false")
	eventually(c.t, func() error {
		return says(c.kubectl("get", "namespace", "doomed", "--output", "yaml"), "DiscoveryFailed", "visibility.muster.dev/v1alpha1")
	})

	c.kubectl("apply", "--server-side", "--force-conflicts", "--filename", "manifests/crds/")
	c.helm("upgrade", "muster", chart, "--reset-then-reuse-values", "--set", "visibility.apiService=false")
	eventually(c.t, func() error {
		namespace, err := c.Client.CoreV1().Namespaces().Get(c.t.Context(), "doomed", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("the namespace is still there: %+v", namespace.Status)
	})
}

func (c cluster) checkUninstall(uninstall func()) {
	running := func() map[types.UID]string {
		names := map[types.UID]string{}
		for _, pod := range c.pods(metav1.NamespaceDefault, "") {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				names[pod.UID] = pod.Name
			}
		}
		return names
	}
	before := running()
	if len(before) == 0 {
		c.t.Fatal("no pod runs before the uninstall")
	}
	uninstall()

	const kinds = "deployments,pods,services,configmaps,serviceaccounts,poddisruptionbudgets,resourcequotas,roles,rolebindings," +
		"clusterroles,clusterrolebindings,apiservices,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"flowschemas,prioritylevelconfigurations"
	eventually(c.t, func() error {
		if left := c.kubectl("get", kinds, "--all-namespaces", "--selector", "app.kubernetes.io/name=muster", "--output", "name"); left != "" {
			return fmt.Errorf("left behind:\n%s", left)
		}
		return nil
	})
	if diff := cmp.Diff(before, running()); diff != "" {
		c.t.Errorf("running pods (-before +after):\n%s", diff)
	}
	queue, err := c.Queues.Get(c.t.Context(), "research", metav1.GetOptions{})
	if err != nil || queue.DeletionTimestamp != nil {
		c.t.Errorf("the Queue is gone or going: %v", err)
	}
}
