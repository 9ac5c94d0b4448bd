package describe

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const kubeflowKeys = "training.kubeflow.org/"

func anMPIJob(spec, status string, traits ...string) objects {
	const replicas = "mpiReplicaSpecs: {Launcher: {template: CPU}, Worker: {replicas: 4, template: GPU}}"
	return objects{anObject("MPIJob", "x", fmt.Sprintf("{spec: {%s %s}, status: {%s}}", spec, replicas, status), traits...)}
}

func mpiWorker(index int, traits ...string) *corev1.Pod {
	return aPod(fmt.Sprint("x-worker-", index), slices.Concat([]string{
		"MPIJob/x", kubeflowKeys + "operator-name=mpi-operator", kubeflowKeys + "job-name=x", kubeflowKeys + "job-role=worker",
		fmt.Sprint(kubeflowKeys, "replica-index=", index),
	}, traits)...)
}

func TestMPIJobs(t *testing.T) {
	const waits, launched = "launcherCreationPolicy: WaitForWorkersReady,", "replicaStatuses: {Launcher: {active: 1}}"
	available := func(n int) string {
		return fmt.Sprintf("runPolicy: {schedulingPolicy: {minAvailable: %d, queue: q}},", n)
	}
	one := func(job objects, more ...objects) objects {
		return slices.Concat(append(more, job, objects{mpiWorker(0)})...)
	}
	gangTests{
		"a kind that is not read":     {objects{mpiWorker(0)}, "pod-x-worker-0 min=1 keep=0"},
		"all pods":                    {one(anMPIJob("", "", inQueue+"r")), "mpijob-x min=5 keep=5 queue=r launcher:1/1 worker:4/4"},
		"a launcher that waits":       {one(anMPIJob(waits, "")), "mpijob-x min=5 keep=5 ahead launcher:1/1,later(0 GPUs) worker:4/4"},
		"minAvailable counts workers": {one(anMPIJob(available(3), ""), objects{aQueue("q")}), "mpijob-x min=4 keep=5 queue=q launcher:1/1 worker:3/4"},
		"or all pods":                 {one(anMPIJob(available(5), "")), "mpijob-x min=5 keep=5 launcher:1/1 worker:4/4"},
		"a launcher that works":       {one(anMPIJob(available(3)+"runLauncherAsWorker: true,", "")), "mpijob-x min=3 keep=5 launcher:1/1 worker:2/4"},
		"the launcher waits for all":  {one(anMPIJob(waits+available(2), "")), "mpijob-x min=5 keep=5 ahead launcher:1/1,later(0 GPUs) worker:4/4"},
		"until it has been created":   {one(anMPIJob(waits+available(2), launched)), "mpijob-x min=3 keep=5 ahead launcher:1/1,later(0 GPUs) worker:2/4"},
		"a launcher anywhere":         {one(anMPIJob("", "", topologyOnly+"Worker")), "mpijob-x min=5 keep=5 launcher:1/1,anywhere worker:4/4"},
		"a suspended one":             {one(anMPIJob("runPolicy: {suspend: true},", "")), "mpijob-x min=5 keep=0 launcher:1/0 worker:4/0"},
		"a worker of its namesake":    {append(anMPIJob("", ""), with(mpiWorker(0), func(p *corev1.Pod) { p.OwnerReferences[0].UID = "old" })), "mpijob-x min=6 keep=5 launcher:1/1 worker:5/4"},
		"the operator's PodGroup": {
			append(anMPIJob(available(4), "", inQueue+"r"), aPodGroup("g", 4, "MPIJob/x"), mpiWorker(0, inGroup, atLeast+"1")),
			"podgroup-g min=5 keep=5 queue=r launcher:1/1 worker:4/4",
		},
		"a PodGroup of the user's own": {append(anMPIJob("", "", inQueue+"r"), aPodGroup("g", 2), mpiWorker(0, inGroup)), "podgroup-g min=2 keep=1 queue=r"},
	}.run(t)
	if got := append(anMPIJob("runLauncherAsWorker: true,", ""), mpiWorker(1)).places(t); got != "worker#0" {
		t.Errorf("beside a launcher that works, the first worker is %s", got)
	}
}

func replica(operator, kind, role string, index int) []string {
	return []string{
		kind + "/x", kubeflowKeys + "operator-name=" + operator, kubeflowKeys + "job-name=x",
		kubeflowKeys + "replica-type=" + role, fmt.Sprint(kubeflowKeys, "replica-index=", index),
	}
}

func TestPyTorchJobs(t *testing.T) {
	job := func(spec string) objects {
		return objects{
			anObject("PyTorchJob", "x", "spec: {"+spec+" pytorchReplicaSpecs: {Master: {template: GPU}, Worker: {replicas: 3, template: GPU}}}"),
			aPod("x-master-0", append(replica("pytorchjob-controller", "PyTorchJob", "master", 0), kubeflowKeys+"job-role=master")...),
			aPod("x-worker-2", replica("pytorchjob-controller", "PyTorchJob", "worker", 2)...),
		}
	}
	gangTests{
		"all pods":       {job("runPolicy: {activeDeadlineSeconds: 60},"), "pytorchjob-x min=4 keep=4 runtime=1m0s master:1/1 worker:3/3"},
		"an elastic one": {job("elasticPolicy: {minReplicas: 2},"), "pytorchjob-x min=2 keep=4 master:1/1 worker:1/3"},
		"a worker that has succeeded": {
			append(job(""), aSuccess("x-worker-0", replica("pytorchjob-controller", "PyTorchJob", "worker", 0)...)), "pytorchjob-x min=3 keep=3 master:1/1 worker:2/2",
		},
	}.run(t)
	if got, want := job("").places(t), "master#0* worker#2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRay(t *testing.T) {
	ray := func(spec, group string, traits ...string) objects {
		const own = "RayCluster/x"
		return objects{
			anObject("RayCluster", "x", "spec: {"+spec+" headGroupSpec: {template: CPU}, workerGroupSpecs: [{"+group+
				" groupName: gpu, replicas: 3, minReplicas: 1, maxReplicas: 2, template: GPU}]}", traits...),
			aPod("head", own, "ray.io/cluster=x", "ray.io/node-type=head", "ray.io/group=headgroup"),
			aPod("w", own, "ray.io/cluster=x", "ray.io/node-type=worker", "ray.io/group=gpu", "ray.io/worker-group-replica-index=1", "ray.io/replica-host-index=2"),
		}
	}
	job := anObject("RayJob", "j", "spec: {shutdownAfterJobFinishes: true, activeDeadlineSeconds: 60}", inQueue+"q")
	edited := ray("", "")
	with(edited[1].(*corev1.Pod), bound).Annotations[v1alpha1.ExpectedRuntimeAnnotation] = "1h"
	with(edited[2].(*corev1.Pod), later).Annotations[v1alpha1.ExpectedRuntimeAnnotation] = "2h"
	gangTests{
		"a template that was edited":   {edited, "raycluster-x min=3 keep=3 runtime=2h0m0s gpu:2/2 headgroup:1/1"},
		"replicas within their bounds": {ray("", ""), "raycluster-x min=3 keep=3 gpu:2/2 headgroup:1/1"},
		"autoscaling over hosts":       {ray("enableInTreeAutoscaling: true,", "numOfHosts: 4,"), "raycluster-x min=5 keep=9 gpu:4/8,by4 headgroup:1/1"},
		"a suspended group":            {ray("", "suspend: true,"), "raycluster-x min=1 keep=1 gpu:0/0 headgroup:1/1"},
		"the head is always needed":    {ray("", "", atLeast+"gpu=1"), "raycluster-x min=2 keep=3 gpu:1/2 headgroup:1/1"},
		"a RayJob before its copy":     {append(ray("", "", "RayJob/j", inQueue+"old"), job), "raycluster-x min=3 keep=3 queue=q runtime=1m0s gpu:2/2 headgroup:1/1"},
		"its submitter":                {objects{job, aJob("s", 1, 1, "RayJob/j"), aPod("p", "Job/s")}, "job-s min=1 keep=1 queue=q"},
	}.run(t)
	if got, want := ray("", "numOfHosts: 4,").places(t), "headgroup* gpu#6"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSparkApplications(t *testing.T) {
	spark := func(spec, status string) objects {
		return objects{
			anObject("SparkApplication", "x", "{spec: {"+spec+" executor: {instances: 3, gpu: {name: nvidia.com/gpu, quantity: 1}}}, status: {"+status+"}}"),
			aPod("x-driver", "SparkApplication/x", "sparkoperator.k8s.io/app-name=x", "spark-role=driver"),
		}
	}
	const gang = "sparkapplication-x "
	gangTests{
		"a driver": {spark("", "executorState: {a: PENDING}"), gang + "min=4 keep=4 ahead driver:1/1 executor:3/3,later(1 GPUs)"},
		"dynamic allocation": {
			spark("dynamicAllocation: {enabled: true, minExecutors: 2},", ""), gang + "min=3 keep=4 ahead driver:1/1 executor:2/3,later(1 GPUs)",
		},
		"no driver in client mode": {
			append(spark("mode: client,", "")[:1], aPod("x-exec-1", "sparkoperator.k8s.io/app-name=x", "spark-role=executor")), gang + "min=3 keep=3 ahead executor:3/3,later(1 GPUs)",
		},
		"executors that run are surplus": {spark("", "executorState: {a: RUNNING}"), gang + "min=1 keep=4 driver:1/1 executor:0/3"},
		"one that has ended":             {spark("", "applicationState: {state: COMPLETED}, executorState: {a: COMPLETED}"), gang + "min=1 keep=0 driver:1/0 executor:0/0"},
	}.run(t)
}

func TestDescribedKinds(t *testing.T) {
	chief := aPod("x-chief-0", replica("tfjob-controller", "TFJob", "chief", 0)...)
	tfJob := func(workers string) objects {
		return objects{anObject("TFJob", "x", "spec: {tfReplicaSpecs: {Chief: {template: CPU}, "+workers+"}}"), chief}
	}
	flock := func(minimum string) objects {
		return objects{anObject("Flock", "f", "{}", atLeast+minimum), aPod("p", "Flock/f")}
	}
	gangTests{
		"roles by their paths":  {tfJob("Worker: {replicas: 2, template: GPU}"), "tfjob-x min=3 keep=3 ahead chief:1/1 worker:2/2,later(8 GPUs)"},
		"a role that is absent": {tfJob(""), "tfjob-x min=1 keep=1 chief:1/1 worker:0/0"},
		"annotations alone":     {flock("3"), "flock-f min=3 keep=1"},
	}.run(t)
	refusals(t, v1alpha1.InvalidSpec, map[string]objects{
		`TFJob "x" cannot be read: spec.tfReplicaSpecs.Worker.replicas`: tfJob("Worker: {replicas: many}"),
		"describe the roles of a Flock in workloadKinds":                flock("all"),
	})
}
