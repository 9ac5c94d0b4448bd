package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	kueue            = "sigs.k8s.io/kueue@v0.17.0"
	schedulerPlugins = "sigs.k8s.io/scheduler-plugins@v0.34.7"
	importSamples    = "../../cmd/kubectl-muster/internal/migrate/testdata"
)

// foreignCRDs keeps another project's objects, which are cluster-scoped, from the tests that would get the control plane next.
func foreignCRDs() setupOption { return ownControlPlane(harness.Options{}) }

// kueueCRDs has one version each as if it were the only one, since the webhook that converts them does not run here.
func kueueCRDs(version string) fixture {
	return func(c *testCluster) {
		for _, plural := range []string{"clusterqueues", "cohorts", "resourceflavors", "localqueues"} {
			c.Add(publishedCRD(kueue, "config/components/crd/bases/kueue.x-k8s.io_"+plural+".yaml"))
			isOld := version == "v1beta1"
			c.AdminShell().Shows(fmt.Sprintf(`patch crd %s.kueue.x-k8s.io --type json -p `+
				`[{"op":"add","path":"/spec/versions/0/storage","value":%t},{"op":"add","path":"/spec/versions/1/storage","value":%t},`+
				`{"op":"add","path":"/spec/versions/1/served","value":%[3]t}]`, plural, isOld, !isOld))
		}
		c.AdminShell().Shows("get --raw /apis/kueue.x-k8s.io", `"preferredVersion":{"groupVersion":"kueue.x-k8s.io/`+version)
	}
}

// volcanoCRD is generated from Volcano's types, as Volcano does it: their module has no manifest of it.
func volcanoCRD() fixture {
	return func(c *testCluster) {
		dir := c.t.TempDir()
		generate := exec.CommandContext(c.ctx, "../../hack/tools.sh", "controller-gen", "--",
			"controller-gen", "crd", "paths=volcano.sh/apis/pkg/apis/scheduling/v1beta1", "output:crd:dir="+dir)
		if out, err := generate.CombinedOutput(); err != nil {
			c.t.Fatalf("generating Volcano's CRD: %v: %s", err, out)
		}
		c.Must(c.ApplyFile(c.ctx, "", filepath.Join(dir, "scheduling.volcano.sh_queues.yaml")))
	}
}

// Imports has the API server validate and store a sample, and then runs
//
//	kubectl get RESOURCES -A -o yaml | kubectl muster import -f - | kubectl apply -f -
//
// It returns the warnings, once all Queues are valid.
func (c *testCluster) Imports(sample, resources string) (warnings string) {
	c.t.Helper()
	c.Must(c.ApplyFile(c.ctx, c.Namespace, filepath.Join(importSamples, sample)))
	var text string
	for _, line := range []string{"get " + resources + " -A -o yaml --show-managed-fields", "muster import -f -", "apply -f -"} {
		var stdout, stderr strings.Builder
		command := c.AdminShell().command(line)
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(text), &stdout, &stderr
		if err := command.Run(); err != nil {
			c.t.Fatalf("kubectl %s: %v: %s", line, err, &stderr)
		}
		text, warnings = stdout.String(), warnings+stderr.String()
	}
	if strings.Contains(warnings, "not know") {
		c.t.Errorf("import does not know all that the CRD has:\n%s", warnings)
	}
	c.Eventually(func() error {
		queues, err := c.Queues.List(c.ctx, metav1.ListOptions{})
		c.Must(err)
		for _, queue := range queues.Items {
			if !meta.IsStatusConditionTrue(queue.Status.Conditions, v1alpha1.QueueValid) {
				return fmt.Errorf("queue %s has the conditions %v", queue.Name, queue.Status.Conditions)
			}
		}
		return nil
	})
	return warnings
}

// Follows runs the first kubectl command with that verb that the warnings advise.
func (c *testCluster) Follows(warnings, verb string) {
	c.t.Helper()
	c.Must(mentions(warnings, "kubectl "+verb))
	_, rest, _ := strings.Cut(warnings, "kubectl "+verb)
	arguments, _, _ := strings.Cut(rest, "\n")
	c.AdminShell().Shows(verb + arguments)
}

const kueueResources = "clusterqueues,cohorts,resourceflavors,localqueues"

func kueueLabel(localQueue string) labelPair { return label("kueue.x-k8s.io/queue-name", localQueue) }

func TestImportedKueueQuotaHoldsInEachFlavor(t *testing.T) {
	page, err := os.ReadFile("../../docs/migrating.md")
	c := cluster(t, foreignCRDs(), kueueCRDs("v1beta2"),
		nodes(3, gpus(8), model("h100")), nodes(1, gpus(8), model("a100"), label("example.com/capacity", "spot")))
	c.Must(err)
	c.Must(mentions(string(page), "kubectl get "+kueueResources+" -A -o yaml"))
	warnings := c.Imports("kueue-v1beta2.yaml", kueueResources)
	c.Must(mentions(warnings, "ResourceFlavor spot: spec.tolerations", "lendingLimit is 4", "spec.preemption.reclaimWithinCohort"))
	c.Follows(warnings, "label")

	// 8 H100s and 4 more to borrow; 4 spot GPUs and the cohort's 2.
	vision := c.Deploy("vision", replicas(7), gpus(2), in("vision"))
	c.UsesIn("h100", "vision", gpus(12))
	c.RestWaits(c.Deploy("overflow", replicas(4), gpus(2), in("vision")), WaitingForQuota)
	c.UsesIn("spot", "vision", gpus(6))
	c.RestWaits(vision, WaitingForQuota)

	// The LocalQueue's name leads to the nominal quota, which is taken back although a node is free.
	c.RunsIn("h100", c.Deploy("speech", gangOf(2), gpus(4), kueueLabel("transcribe")), 2)
	c.Uses("speech", gpus(8))
	c.UsesIn("h100", "vision", gpus(8))
	c.Waits(c.Pod("unlent", cpus("45"), in("vision")), ExceedsQueueLimit, "44")
	c.Waits(c.Pod("stranger", kueueLabel("transcribe"), inNamespace(c.NewNamespace("other"))), QueueNotAllowed)
}

func TestImportedKueueV1beta1KeepsItsStopsAndSelectors(t *testing.T) {
	c := cluster(t, foreignCRDs(), kueueCRDs("v1beta1"), nodes(1, gpus(8)))
	c.Must(mentions(c.Imports("kueue-v1beta1.yaml", kueueResources), "spec.admissionChecks", "the Queue batch-cohort", "whenCanPreempt"))
	c.Waits(c.Pod("nobody", gpus(1), in("alone")), QueueNotAllowed)

	team := inNamespace(c.NewNamespace("batch", func(n *corev1.Namespace) { n.Labels = map[string]string{"team": "batch"} }))
	job := c.Deploy("job", replicas(4), cpus("500m"), in("batch"), team)
	c.Waits(job, QueueSuspended)
	c.AdminShell().Shows("muster resume batch")
	c.RestWaits(job, WaitingForQuota, "company")
	c.Uses("batch", cpus("1500m"))
}

func TestImportedVolcanoQueuesKeepTheirCapabilityAndGuarantee(t *testing.T) {
	c := cluster(t, foreignCRDs(), volcanoCRD(), nodes(3, gpus(8)))
	c.Must(mentions(c.Imports("volcano.yaml", "queues.scheduling.volcano.sh"), "spec.reclaimable is false", "spec.affinity", "spec.guarantee.resource"))
	inVolcano := func(queue string) blueprintOption { return annotation("scheduling.volcano.sh/queue-name", queue) }

	biology := c.Deploy("biology", replicas(5), gpus(4), inVolcano("biology"))
	c.Uses("science", gpus(16))
	c.RestWaits(biology, WaitingForQuota)
	c.Runs(c.Deploy("physics", gangOf(2), gpus(4), cpus("1"), inVolcano("physics")), 2)
	c.Uses("biology", gpus(8))
	c.Waits(c.Deploy("large", gangOf(4), gpus(4), inVolcano("physics")), ExceedsQueueLimit, "limit of 12")
}

func TestImportedElasticQuotaHoldsItsNamespace(t *testing.T) {
	c := cluster(t, foreignCRDs(), publishedCRD(schedulerPlugins, "config/crd/bases/scheduling.x-k8s.io_elasticquotas.yaml"), nodes(1, gpus(8)))
	c.Follows(c.Imports("elasticquota.yaml", "elasticquotas"), "annotate")
	c.Runs(c.Deploy("borrower", replicas(8), gpus(1), inNamespace(c.NewNamespace("other"))), 8)

	tenant := c.Deploy("tenant", replicas(7), gpus(1))
	c.Uses(c.Namespace, gpus(4))
	c.Add(nodes(1, gpus(8)))
	c.Uses(c.Namespace, gpus(6))
	c.RestWaits(tenant, WaitingForQuota)
}
