package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	coschedulingclient "sigs.k8s.io/scheduler-plugins/pkg/generated/clientset/versioned/typed/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
)

// operatorCRD installs the PodGroup of scheduler-plugins, which is the one that operators create.
func operatorCRD() fixture {
	return func(c *testCluster) {
		c.t.Helper()
		module, err := exec.CommandContext(c.ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins").Output()
		c.Must(err)
		c.Must(c.ApplyFile(c.ctx, "", filepath.Join(strings.TrimSpace(string(module)), "config/crd/bases/scheduling.x-k8s.io_podgroups.yaml")))
	}
}

func (c *testCluster) operatorGroups() coschedulingclient.PodGroupInterface {
	config := rest.CopyConfig(c.Config)
	config.ContentType, config.AcceptContentTypes = "application/json", ""
	return coschedulingclient.NewForConfigOrDie(config).PodGroups(c.Namespace)
}

func memberOfGroup(name string) labelPair { return label(coscheduling.PodGroupLabel, name) }

func (c *testCluster) groupWorkload(name string) *workload {
	return &workload{Kind: "Pod", Namespace: c.Namespace, Name: name, Gang: "podgroup-" + name, Selector: coscheduling.PodGroupLabel + "=" + name}
}

// OperatorGroup creates a PodGroup, and returns the pods that name it.
func (c *testCluster) OperatorGroup(name, queue string, minMember int32, minResources ...amount) *workload {
	c.t.Helper()
	_, err := c.operatorGroups().Create(c.ctx, &coscheduling.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.QueueAnnotation: queue}},
		Spec:       coscheduling.PodGroupSpec{MinMember: minMember, MinResources: resourceList(minResources...)},
	}, metav1.CreateOptions{})
	c.Must(err)
	return c.groupWorkload(name)
}

// GroupReports waits until the PodGroup's status has that phase and those counts.
func (c *testCluster) GroupReports(w *workload, want coscheduling.PodGroupStatus) {
	c.t.Helper()
	c.Eventually(func() error {
		group, err := c.operatorGroups().Get(c.ctx, w.Name, metav1.GetOptions{})
		if err == nil && group.Status != want {
			err = fmt.Errorf("PodGroup %s has the status %+v, want %+v", w.Name, group.Status, want)
		}
		return err
	})
}

// controlledBy names a controller of a kind that the cluster does not serve, so the garbage collector leaves its objects alone.
func controlledBy(apiVersion, kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: "00000000-0000-0000-0000-000000000001", Controller: ptr.To(true)}}
}

func podOwners(owners []metav1.OwnerReference) blueprintOption {
	return func(b *blueprint) { b.template.OwnerReferences = owners }
}

func TestAKubeflowTrainJob(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)), queue("q"), operatorCRD())
	// The Trainer makes a JobSet. The PodGroup's label wins over the JobSet's.
	train := c.OperatorGroup("train", "q", 2, gpus(16))
	c.JobSet("train", jobsPart("node", 1, replicas(2), gpus(8), memberOfGroup("train")))
	c.Waits(train, WaitingForNodes, "2 pods")
	c.GroupReports(train, coscheduling.PodGroupStatus{Phase: coscheduling.PodGroupPending})

	c.Add(nodes(1, gpus(8)))
	pods := c.Runs(train, 2)
	c.GroupReports(train, coscheduling.PodGroupStatus{Phase: coscheduling.PodGroupRunning, Running: 2})
	c.Finish(pods...)
	c.GroupReports(train, coscheduling.PodGroupStatus{Phase: coscheduling.PodGroupFinished, Succeeded: 2})
	c.Uses("q", gpus(0))
	c.Reserves("q", gpus(0))
}

func TestARayCluster(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q"), operatorCRD())
	ray := c.OperatorGroup("ray", "q", 3, gpus(16))
	rayPod := func(name string, request amount) *workload {
		return c.Pod(name, request, memberOfGroup("ray"), podOwners(controlledBy("ray.io/v1", "RayCluster", "ray")),
			withPod(func(p *corev1.PodSpec) { p.RestartPolicy = corev1.RestartPolicyAlways }))
	}
	rayPod("head", cpus("2"))
	rayPod("worker-a", gpus(8))
	lost := rayPod("worker-b", gpus(8))
	c.Runs(ray, 3)
	rival := c.Pod("rival", gpus(8))
	c.Waits(rival, WaitingForNodes)

	c.Delete(lost)
	c.Has(lost, 0)
	c.NothingHappens()
	rayPod("worker-c", gpus(8))
	c.Runs(ray, 3)
	c.NeverBound(rival)

	c.Must(c.operatorGroups().Delete(c.ctx, "ray", metav1.DeleteOptions{}))
	c.Delete(ray)
	c.Runs(rival, 1)
	c.Reserves("q", gpus(0))
}

func TestASparkDriverIsAdmittedWithItsExecutors(t *testing.T) {
	c := cluster(t, nodes(1), queue("q", limit(cpus("10"))), operatorCRD())
	earlier := c.Pod("earlier", cpus("4"), in("q"))
	c.Runs(earlier, 1)
	spark := c.OperatorGroup("spark", "q", 1, cpus("9"))
	c.Pod("driver", cpus("1"), memberOfGroup("spark"))
	c.Waits(spark, WaitingForQuota, "9", "cpu")

	c.Delete(earlier)
	driver := c.Runs(spark, 1)[0]
	c.Reserves("q", cpus("8"))
	rival := c.Pod("rival", cpus("4"), in("q"))
	c.Waits(rival, WaitingForQuota)

	for _, name := range []string{"executor-1", "executor-2"} {
		c.Pod(name, cpus("4"), memberOfGroup("spark"), podOwners([]metav1.OwnerReference{*metav1.NewControllerRef(driver, corev1.SchemeGroupVersion.WithKind("Pod"))}))
	}
	pods := c.Runs(spark, 3)
	c.NeverBound(rival)
	c.Finish(pods...)
	c.Runs(rival, 1)
	c.Reserves("q", cpus("0"))
}

func TestMinResourcesNeedRoomOnNodesToo(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), operatorCRD())
	spark := c.OperatorGroup("spark", v1alpha1.DefaultQueue, 1, gpus(16))
	c.Pod("driver", cpus("1"), memberOfGroup("spark"))
	c.Waits(spark, WaitingForNodes, "16")

	c.Add(nodes(1, gpus(8)))
	c.Runs(spark, 1)
	c.Waits(c.Pod("rival", gpus(8)), WaitingForNodes)
}

func TestSuccessesInAPodGroupCountForARetryOnly(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), operatorCRD())
	group := c.OperatorGroup("bare", v1alpha1.DefaultQueue, 2)
	member := func(name string) { c.Pod(name, gpus(8), memberOfGroup("bare")) }
	member("a")
	member("b")
	pods := c.Runs(group, 2)
	c.KillScheduler()
	c.Finish(pods[0])
	c.Fail(pods[1])
	member("b-retry")
	c.StartScheduler()
	c.Finish(c.Runs(group, 1)...)
	c.GroupReports(group, coscheduling.PodGroupStatus{Phase: coscheduling.PodGroupFinished, Succeeded: 2, Failed: 1})

	c.NextSecond()
	member("fresh-a")
	c.Waits(group, WaitingForMembers, "1 of the 2")
	member("fresh-b")
	c.Runs(group, 2)
}

func TestAPodGroupCRDThatComesLaterIsNoticed(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	c.Job("early", replicas(2), gpus(4), memberOfGroup("early"))
	c.Waits(c.groupWorkload("early"), WaitingForMembers, `PodGroup "early"`, "lacks the CustomResourceDefinition")
	c.Runs(c.Pod("plain"), 1)

	c.Add(operatorCRD())
	c.Eventually(func() error {
		if message := c.Waits(c.groupWorkload("early"), WaitingForMembers); !strings.HasSuffix(message, "does not exist") {
			return fmt.Errorf("with the CRD installed, the gang waits with %q", message)
		}
		return nil
	})
	c.Runs(c.OperatorGroup("early", v1alpha1.DefaultQueue, 2), 2)
}

func TestKubectlWhyTakesAnOperatorsObject(t *testing.T) {
	c := cluster(t, realOperators(), withAPIService(), nodes(1, gpus(4)))
	c.MPIJob("mpi", workersFirst(), launcherPart(cpus("1")), workerPart(replicas(2), gpus(8)))
	c.JobSet("set", jobsPart("driver", 1, cpus("1")), jobsPart("worker", 2, gpus(8)))
	c.LeaderWorkerSet("model", 3, leaderFirst(), leaderPart(cpus("1")), workerPart(gpus(8)))

	admin := c.AdminShell()
	for _, object := range []string{"mpijob/mpi", "jobset/set", "lws/model"} {
		admin.Shows("muster why "+object, "worker: 0 of 2 fit")
	}
}
