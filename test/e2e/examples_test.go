package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

const examplesDir = "../../manifests/examples"

func exampleManifest(name string) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		c.Must(c.ApplyFile(c.ctx, c.Namespace, filepath.Join(examplesDir, name)))
	}
}

// startsWhole applies an example to nodes that have room for all but one of its pods, and then adds one.
func startsWhole(file, gang string, pods int, tooFew, oneMore fixture, others ...setting) func(*testing.T) {
	return func(t *testing.T) {
		c := cluster(t, append(others, tooFew, exampleManifest(file))...)
		c.StartsOnlyWith(&workload{Namespace: c.Namespace, Gang: gang}, pods, oneMore)
	}
}

// StartsOnlyWith checks that none of the gang binds until the fixture is added, and then all of it.
func (c *testCluster) StartsOnlyWith(w *workload, pods int, oneMore fixture) {
	c.t.Helper()
	c.Waits(w, WaitingForNodes)
	c.NeverBound(w)
	c.Add(oneMore)
	c.Runs(w, pods)
}

var exampleTests = map[string]func(*testing.T){
	"backfill.yaml":        backfillExample,
	"deployment.yaml":      startsWhole("deployment.yaml", "deployment-inference", 4, nodes(3, gpus(4)), nodes(1, gpus(4))),
	"dra.yaml":             startsWhole("dra.yaml", "job-render", 2, devicesOn("node-1", 1), devicesOn("node-2", 1), nodes(2)),
	"job.yaml":             startsWhole("job.yaml", "job-train", 4, nodes(3, gpus(4)), nodes(1, gpus(4))),
	"jobset.yaml":          jobSetExample,
	"leaderworkerset.yaml": leaderWorkerSetExample,
	"podgroup.yaml":        startsWhole("podgroup.yaml", "podgroup-allreduce", 3, nodes(1, gpus(8)), nodes(1, gpus(8)), operatorCRD()),
	"pods.yaml":            startsWhole("pods.yaml", "gang-agent", 2, nodes(1, gpus(8)), nodes(1, gpus(1))),
	"statefulset.yaml":     startsWhole("statefulset.yaml", "statefulset-shards", 3, nodes(2, gpus(4)), nodes(1, gpus(4))),
	"topology.yaml":        startsWhole("topology.yaml", "job-ring", 2, rack("a", 1), rack("a", 1), rack("b", 1)),
}

// appliedElsewhere are the examples that the test of their kind applies.
var appliedElsewhere = []string{"cronjob.yaml", "daemonset.yaml", "native-podgroup.yaml"}

func TestTheExampleManifests(t *testing.T) {
	t.Parallel()
	files, err := os.ReadDir(examplesDir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if test, has := exampleTests[file.Name()]; has {
			t.Run(file.Name(), test)
		} else if !slices.Contains(appliedElsewhere, file.Name()) && !strings.HasPrefix(file.Name(), "demo") {
			t.Errorf("no test applies %s", file.Name())
		}
	}
}

func backfillExample(t *testing.T) {
	c := cluster(t)
	big, _ := c.StarvesBehind(time.Hour)
	c.Add(exampleManifest("backfill.yaml"))
	c.Runs(&workload{Namespace: c.Namespace, Selector: "job-name=evaluate"}, 1)
	c.NeverBound(big)
}

// readExample is for the kinds whose controllers are not in the control plane. It refuses fields that T lacks.
func readExample[T any](c *testCluster, file string) (name string, spec T) {
	c.t.Helper()
	var object struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              T `json:"spec"`
	}
	text, err := os.ReadFile(filepath.Join(examplesDir, file))
	c.Must(err)
	c.Must(yaml.UnmarshalStrict(text, &object))
	return object.Name, object.Spec
}

func fromTemplate(template corev1.PodTemplateSpec) withPod {
	return func(p *corev1.PodSpec) {
		p.SchedulerName, p.RestartPolicy, p.Containers = template.Spec.SchedulerName, template.Spec.RestartPolicy, template.Spec.Containers
	}
}

func jobSetExample(t *testing.T) {
	c := cluster(t, nodes(3, gpus(4)))
	name, spec := readExample[struct {
		ReplicatedJobs []struct {
			Name     string
			Replicas int
			Template batchv1.JobTemplateSpec
		}
	}](c, "jobset.yaml")
	jobs := 0
	for _, replicated := range spec.ReplicatedJobs {
		jobs += replicated.Replicas
	}
	for _, replicated := range spec.ReplicatedJobs {
		for i := range replicated.Replicas {
			job := replicated.Template.Spec
			c.JobOfSet(name, fmt.Sprintf("%s-%d", replicated.Name, i), jobs, 0, replicas(ptr.Deref(job.Parallelism, 1)), fromTemplate(job.Template))
		}
	}
	c.StartsOnlyWith(c.jobSetWorkload(name), 5, nodes(1, gpus(4)))
}

func leaderWorkerSetExample(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	name, spec := readExample[struct {
		Replicas             int32
		LeaderWorkerTemplate struct {
			Size           int32
			WorkerTemplate corev1.PodTemplateSpec
		}
	}](c, "leaderworkerset.yaml")
	model := c.LeaderWorkerSet(name, spec.Replicas, spec.LeaderWorkerTemplate.Size, fromTemplate(spec.LeaderWorkerTemplate.WorkerTemplate))
	c.Runs(model.Group(0), 2)
	c.StartsOnlyWith(model.Group(1), 2, nodes(1, gpus(8)))
}
