package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/yaml"
)

// The modules of the operators that the tests do not run. Their controllers are played here.
const (
	trainingOperator = "github.com/kubeflow/training-operator@v1.9.3"
	trainer          = "github.com/kubeflow/trainer/v2@v2.1.0"
	kubeRay          = "github.com/ray-project/kuberay/ray-operator@v1.8.0"
	sparkOperator    = "github.com/kubeflow/spark-operator/v2@v2.6.1"
)

// publishedCRD installs one from its operator's module.
func publishedCRD(module, file string) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		download := exec.CommandContext(c.ctx, "go", "mod", "download", "-json", module)
		// Outside our module, so that go.sum stays as it is.
		download.Dir = c.t.TempDir()
		out, err := download.Output()
		if err != nil {
			c.t.Fatalf("downloading %s: %v: %s", module, err, out)
		}
		var found struct{ Dir string }
		c.Must(json.Unmarshal(out, &found))
		c.Must(c.ApplyFile(c.ctx, "", filepath.Join(found.Dir, file)))
	}
}

// yamlOnPage returns one of the YAML blocks of a page in docs/operators.
func yamlOnPage(t *testing.T, page string, block int) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../docs/operators", page))
	blocks := strings.Split(string(text), "```yaml\n")[1:]
	if err != nil || block >= len(blocks) {
		t.Fatalf("%s has %d YAML blocks: %v", page, len(blocks), err)
	}
	content, _, _ := strings.Cut(blocks[block], "```")
	return content
}

// custom is an object of a kind that no controller runs for.
type custom struct {
	resource schema.GroupVersionResource
	name     string
	// owner is for what it controls.
	owner []metav1.OwnerReference
}

// Custom applies a manifest of one object.
func (c *testCluster) Custom(text string) custom {
	c.t.Helper()
	c.Add(manifest(text))
	var head metav1.PartialObjectMetadata
	c.Must(yaml.Unmarshal([]byte(text), &head))
	kind := head.GroupVersionKind()
	plural := kind.GroupVersion().WithResource(strings.ToLower(kind.Kind) + "s")
	stored, err := c.Dynamic.Resource(plural).Namespace(c.Namespace).Get(c.ctx, head.Name, metav1.GetOptions{})
	c.Must(err)
	return custom{plural, head.Name, []metav1.OwnerReference{*metav1.NewControllerRef(stored, kind)}}
}

// Patch takes a merge patch in JSON.
func (c *testCluster) Patch(object custom, patch string) {
	c.t.Helper()
	_, err := c.Dynamic.Resource(object.resource).Namespace(c.Namespace).Patch(c.ctx, object.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	c.Must(err)
}

// gangWith is the gang of the pods that have the label.
func (c *testCluster) gangWith(kind, name string, l labelPair) *workload {
	return &workload{Namespace: c.Namespace, Name: name, Gang: kind + "-" + name, Selector: l.key + "=" + l.value}
}

func (c *testCluster) kubeflowReplica(job custom, operator, replicaType string, index int, request amount) {
	c.t.Helper()
	const keys = "training.kubeflow.org/"
	c.Pod(fmt.Sprintf("%s-%s-%d", job.name, replicaType, index), request, podOwners(job.owner), label(keys+"operator-name", operator),
		label(keys+"job-name", job.name), label(keys+"replica-type", replicaType), label(keys+"replica-index", fmt.Sprint(index)))
}

func TestAPyTorchJobWhoseCRDComesLater(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)), queue("research"))
	c.Add(publishedCRD(trainingOperator, "manifests/base/crds/kubeflow.org_pytorchjobs.yaml"))
	job := c.Custom(yamlOnPage(t, "pytorchjob.md", 0))
	gang := c.gangWith("pytorchjob", job.name, label("training.kubeflow.org/job-name", job.name))
	for i := range 3 {
		c.kubeflowReplica(job, "pytorchjob-controller", "worker", i, gpus(8))
	}
	c.Waits(gang, WaitingForMembers, "master")
	c.kubeflowReplica(job, "pytorchjob-controller", "master", 0, gpus(8))
	c.Waits(gang, WaitingForNodes)
	c.AdminShell().Shows("muster why pytorchjob/finetune", "pytorchjob-finetune", "WaitingForNodes")
	c.NeverBound(gang)

	c.Add(nodes(1, gpus(8)))
	c.Has(gang, 3, isBound)
	c.Has(gang, 1, isPending, namedLike("finetune-worker-2"))
	c.Uses("research", gpus(24))
}

func TestAKindThatAPluginArgDescribes(t *testing.T) {
	var values struct {
		Scheduler struct{ Args json.RawMessage }
	}
	if err := yaml.Unmarshal([]byte(yamlOnPage(t, "other-kinds.md", 0)), &values); err != nil {
		t.Fatal(err)
	}
	args := string(values.Scheduler.Args)
	c := cluster(t, pluginArgs(args[1:len(args)-1]), nodes(2, gpus(8)), publishedCRD(trainingOperator, "manifests/base/crds/kubeflow.org_tfjobs.yaml"))
	job := c.Custom(`{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: tf}, spec: {tfReplicaSpecs: {
  Worker: {replicas: 2, template: {spec: {schedulerName: muster, containers: [{name: tensorflow}]}}}}}}`)
	gang := c.gangWith("tfjob", job.name, label("training.kubeflow.org/job-name", job.name))
	c.kubeflowReplica(job, "tfjob-controller", "worker", 0, gpus(8))
	c.Waits(gang, WaitingForMembers, "1 of the 2")
	c.kubeflowReplica(job, "tfjob-controller", "worker", 1, gpus(8))
	c.Runs(gang, 2)
}

func (c *testCluster) rayPod(ray custom, name, nodeType, group string, options ...workloadOption) *workload {
	c.t.Helper()
	return c.Pod(name, slices.Concat(options, []workloadOption{
		podOwners(ray.owner), label("ray.io/cluster", ray.name), label("ray.io/node-type", nodeType), label("ray.io/group", group),
		withPod(func(p *corev1.PodSpec) { p.RestartPolicy = corev1.RestartPolicyAlways }),
	})...)
}

func TestARayClusterGrowsByWholeWorkersAndKeepsItsHead(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)), queue("research"), publishedCRD(kubeRay, "config/crd/bases/ray.io_rayclusters.yaml"))
	ray := c.Custom(yamlOnPage(t, "ray.md", 0))
	gang := c.gangWith("raycluster", ray.name, label("ray.io/cluster", ray.name))
	for i := range 4 {
		c.rayPod(ray, fmt.Sprint("worker-", i), "worker", "gpu", gpus(8),
			label("ray.io/worker-group-replica-index", fmt.Sprint(i/2)), label("ray.io/replica-host-index", fmt.Sprint(i%2)))
	}
	c.Waits(gang, WaitingForMembers, "headgroup")
	head := c.rayPod(ray, "head", "head", "headgroup", cpus("2"))
	c.Has(gang, 3, isBound)
	c.NothingHappens()
	c.Uses("research", gpus(16), cpus("2"))

	c.Add(nodes(1, gpus(8)))
	c.Runs(gang, 5)
	c.Runs(c.Pod("urgent", gpus(8), priority(10), in("research")), 1)
	c.Has(gang, 2, isBound, namedLike("worker-"))
	c.Runs(head, 1)
}

func TestARayJobsAnnotationsComeBeforeItsClusters(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("other"),
		publishedCRD(kubeRay, "config/crd/bases/ray.io_rayclusters.yaml"), publishedCRD(kubeRay, "config/crd/bases/ray.io_rayjobs.yaml"))
	job := c.Custom(yamlOnPage(t, "ray.md", 1))
	owner, err := json.Marshal(job.owner)
	c.Must(err)
	ray := c.Custom(fmt.Sprintf(`{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: score-abcde, annotations: {muster.dev/queue: research},
  ownerReferences: %s}, spec: {headGroupSpec: {template: {spec: {schedulerName: muster, containers: [{name: head}]}}}}}`, owner))
	gang := c.gangWith("raycluster", ray.name, label("ray.io/cluster", ray.name))
	c.rayPod(ray, "head", "head", "headgroup", gpus(1))
	c.Waits(gang, QueueNotFound, "research")

	c.Patch(job, `{"metadata": {"annotations": {"muster.dev/queue": "other"}}}`)
	c.Runs(gang, 1)
	c.Uses("other", gpus(1))
}

func TestASparkDriverStartsWithRoomForItsExecutors(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("research"), publishedCRD(sparkOperator, "config/crd/bases/sparkoperator.k8s.io_sparkapplications.yaml"))
	app := c.Custom(yamlOnPage(t, "spark.md", 0))
	ofApp := label("sparkoperator.k8s.io/app-name", app.name)
	gang := c.gangWith("sparkapplication", app.name, ofApp)
	c.Pod("etl-driver", cpus("1"), ofApp, label("spark-role", "driver"), podOwners(app.owner))
	c.Waits(gang, WaitingForNodes)

	c.Add(nodes(1, gpus(8)))
	driver := c.Runs(gang, 1)[0]
	c.Reserves("research", gpus(16), cpus("8"))
	rival := c.Rival()
	for i := range 2 {
		c.Pod(fmt.Sprint("etl-exec-", i+1), gpus(8), cpus("4"), ofApp, label("spark-role", "executor"),
			withPod(func(p *corev1.PodSpec) {
				p.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("11Gi")
			}),
			podOwners([]metav1.OwnerReference{*metav1.NewControllerRef(driver, corev1.SchemeGroupVersion.WithKind("Pod"))}))
		c.Runs(gang, i+2)
	}
	c.NeverBound(rival)
}

func TestATrainJobNamesTheQueueOfItsJobSet(t *testing.T) {
	c := cluster(t, realOperators(), nodes(2, gpus(8)), queue("research"), publishedCRD(trainer, "manifests/base/crds/trainer.kubeflow.org_trainjobs.yaml"))
	job := c.Custom(yamlOnPage(t, "trainjob.md", 0))
	owner, err := json.Marshal(job.owner)
	c.Must(err)
	c.Add(manifest(fmt.Sprintf(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: pretrain, ownerReferences: %s}, spec: {replicatedJobs: [
  {name: node, template: {spec: {parallelism: 2, completions: 2, template: {spec: {schedulerName: muster,
    containers: [{name: node, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}}]}}`, owner)))
	set := c.gangWith("jobset", job.name, label(jobsetv1alpha2.JobSetNameKey, job.name))
	c.Runs(set, 2)
	c.Uses("research", gpus(16))
	if about := c.HasEvent(set, "Scheduled", "research").InvolvedObject; about.Kind != "TrainJob" {
		t.Errorf("the event is about a %s", about.Kind)
	}
}
