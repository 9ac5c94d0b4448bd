package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func read(t *testing.T, kind *Kind, text string) *Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return kind.Read(&metav1.ObjectMeta{Name: "x"}, data)
}

func TestWhatSparkAsksForAnExecutor(t *testing.T) {
	for spec, want := range map[string]string{
		`{}`: "1 of 1 CPU and 1408Mi",
		`{executor: {instances: 3, cores: 4, memory: 10G}}`:                   "3 of 4 CPU and 11264Mi",
		`{type: Python, executor: {cores: 4, coreRequest: 500m, memory: 5g}}`: "1 of 500m CPU and 7168Mi",
		`{memoryOverheadFactor: "0.5", executor: {memory: "2048"}}`:           "1 of 1 CPU and 3072Mi",
		`{executor: {memory: 1048576k, memoryOverhead: 100m}}`:                "1 of 1 CPU and 1124Mi",

		`{sparkConf: {spark.executor.instances: "5", spark.executor.cores: "2", spark.executor.memory: 512mb}}`: "5 of 2 CPU and 896Mi",
		`{sparkConf: {spark.memory.offHeap.enabled: "true", spark.memory.offHeap.size: "2097152"}}`:             "1 of 1 CPU and 1410Mi",
		`{type: Python, sparkConf: {spark.executor.pyspark.memory: 1g}}`:                                        "1 of 1 CPU and 2457Mi",

		`{executor: {memory: 4Gi}}`:               `the executors' memory is "4Gi", which must be a size such as 512m or 4g`,
		`{executor: {coreRequest: "1e99999999"}}`: `spec.executor.coreRequest is "1e99999999", which must be a quantity such as 500m or 2Gi`,
	} {
		object := read(t, SparkApplication, "spec: "+spec)
		got := object.Unreadable
		if part := object.Part(executor); part != nil {
			requests := part.Template.Spec.Containers[0].Resources.Requests
			got = fmt.Sprintf("%d of %s CPU and %dMi", part.Size, requests.Cpu(), requests.Memory().Value()>>20)
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", spec, got, want)
		}
	}
}

func FuzzObjects(f *testing.F) {
	for _, seed := range []string{
		`{}`, `null`, `{"spec": 3}`, `{"spec": {"leaderWorkerTemplate": {"size": -5}}}`,
		`{"spec": {"workerGroupSpecs": [{"replicas": 9000000000000000000, "numOfHosts": 9000000000000000000}]}}`,
		`{"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}, "replicatedJobs": [{}, {"replicas": 2147483647, "template": {"spec": {"parallelism": 2147483647}}}]}}`,
		`{"spec": {"runLauncherAsWorker": true, "runPolicy": {"schedulingPolicy": {"minAvailable": 1}}, "mpiReplicaSpecs": {"Worker": null}}}`,
		`{"spec": {"executor": {"memory": "999999999999999t", "template": {"spec": {"containers": [{"resources": {"limits": {"cpu": null}}}]}}}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, kind := range builtIn {
			for _, part := range kind.Read(&metav1.ObjectMeta{}, data).Parts {
				if part.Minimum < 0 || part.Minimum > part.Size || part.Size > mostPods || part.Template == nil {
					t.Errorf("%s has the part %+v", kind.Name, part)
				}
			}
		}
	})
}

func TestAnExpectedPodHasWhatAdmissionWillAdd(t *testing.T) {
	parts := read(t, LeaderWorkerSet, `spec: {leaderWorkerTemplate: {
  leaderTemplate: {spec: {tolerations: [{key: leaders}]}},
  workerTemplate: {spec: {hostNetwork: true, containers: [{ports: [{containerPort: 80}], resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`).Parts
	leader := &corev1.Pod{Spec: corev1.PodSpec{SchedulerName: "muster", Tolerations: []corev1.Toleration{{Key: "leaders"}, {Key: "injected"}}}}
	spec := Expected(parts[1].Template, leader, parts[0].Template).Spec
	var tolerated []string
	for _, toleration := range spec.Tolerations {
		tolerated = append(tolerated, toleration.Key)
	}
	container := spec.Containers[0]
	if gpus := container.Resources.Requests["nvidia.com/gpu"]; gpus.Value() != 8 || container.Ports[0].HostPort != 80 || spec.SchedulerName != "muster" {
		t.Errorf("the pod lacks a default: %+v", spec)
	}
	if want := []string{"injected", "nvidia.com/gpu"}; !slices.Equal(tolerated, want) {
		t.Errorf("it tolerates %q, want %q", tolerated, want)
	}
}

func TestWrongDescriptionsAreRefusedByFieldAndValue(t *testing.T) {
	const flock = "apiVersion: example.com/v1, kind: Flock, resource: flocks, "
	for text, want := range map[string]string{
		"kind: Flock": `[0].apiVersion is ""`,
		"apiVersion: example.com/v1, kind: flock":                          `[0].kind is "flock"`,
		"apiVersion: example.com/v1, kind: Flock, resource: Flocks":        `[0].resource is "Flocks"`,
		"apiVersion: example.com/v1, kind: MPIJob, resource: mpijobs":      "which Muster reads already",
		flock + "nameLabel: a b":                                           `[0].nameLabel is "a b"`,
		flock + "roles: [{name: a, replicas: x}, {name: b}]":               "[0].roleLabel is missing",
		flock + "roles: [{replicas: 'spec.tasks[0].replicas'}]":            `[0].roles[0].replicas is "spec.tasks[0].replicas"`,
		flock + "roles: [{replicas: x, later: true}]":                      "[0].roles[0].template is missing",
		flock + "roleLabel: r, roles: [{name: a, replicas: x}, {name: A}]": `[0].roles[1].name is "A", which an earlier role has`,
	} {
		var description Description
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &description); err != nil {
			t.Fatal(err)
		}
		if _, err := NewKinds([]Description{description}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives the error %v, want %q", text, err, want)
		}
	}
}
