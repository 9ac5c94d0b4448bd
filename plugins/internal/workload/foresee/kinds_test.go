package foresee

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"muster.dev/muster/plugins/internal/workload"
)

const (
	job        = "apiVersion: batch/v1, kind: Job"
	aPod       = "apiVersion: v1, kind: Pod"
	lws        = "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet"
	jobSet     = "apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet"
	mpi        = "apiVersion: kubeflow.org/v2beta1, kind: MPIJob, metadata: {name: x}"
	mpiSpecs   = "mpiReplicaSpecs: {Launcher: {template: $TASK}, Worker: {replicas: 3, template: $TASK}}"
	twoByThree = "replicas: 2, template: {spec: {parallelism: 3, completions: 3, template: $TASK}}"
	rayGroups  = "headGroupSpec: {template: $POD}, workerGroupSpecs: [{groupName: g, replicas: 2, minReplicas: 1, numOfHosts: 2, template: $POD}]"
	spark      = "apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: x}"
	trainJob   = "apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: x}"
	torch      = `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, metadata: {name: torch}, spec: {mlPolicy: {numNodes: 1},
		template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},
		spec: {template: {spec: {schedulerName: muster, containers: [{name: node, image: i}]}}}}}]}}}}`
	twoNodes = "{apiVersion: v1, kind: Node, metadata: {name: a}}\n---\n{apiVersion: v1, kind: Node, metadata: {name: b}}\n---\n" +
		"{apiVersion: v1, kind: Node, metadata: {name: c}, spec: {taints: [{key: k, effect: NoSchedule}]}}"
)

var examples = map[string]struct{ manifests, want, warning string }{
	"pod":         {"{" + aPod + ", metadata: {name: x}, spec: {$RUNS}}", "pod-x has 1, needs 1", ""},
	"job":         {"{" + job + ", metadata: $ALL, spec: {parallelism: 4, completions: 3, template: $TASK}}", "job-x has 3, needs 3", ""},
	"suspended":   {"{" + job + ", metadata: $ALL, spec: {suspend: true, template: $TASK}}", "job-x has 1, needs 1", `Job "x" is suspended`},
	"job's group": {"{" + job + ", metadata: {name: x}, spec: {parallelism: 2, scheduling: {schedulingPolicy: {gang: {}}}, template: $TASK}}", "job-x has 2, needs 2", ""},
	"saved job": {"{" + job + `, metadata: {name: x, uid: u}, status: {succeeded: 1}, spec: {selector: {matchLabels: {controller-uid: u}},
			template: {metadata: {labels: {controller-uid: u}}, spec: {restartPolicy: Never, $RUNS}}}}`, "job-x has 1, needs 1", ""},
	"cronjob": {`{apiVersion: batch/v1, kind: CronJob, metadata: {name: x}, spec: {schedule: "@daily",
			jobTemplate: {metadata: $ALL, spec: {parallelism: 2, template: $TASK}}}}`, "job-x has 2, needs 2", ""},
	"deployment": {"{apiVersion: apps/v1, kind: Deployment, metadata: $ALL, spec: {replicas: 3, $SELECTOR, template: $POD}}", "deployment-x has 3, needs 3", ""},
	"replicaset": {"{apiVersion: apps/v1, kind: ReplicaSet, metadata: $ALL, spec: {replicas: 3, $SELECTOR, template: $POD}}", "replicaset-x has 3, needs 3", ""},
	"daemonset":  {"{apiVersion: apps/v1, kind: DaemonSet, metadata: $ALL, spec: {$SELECTOR, template: $POD}}", "daemonset-x has 2, needs 2", ""},
	"statefulset": {"{apiVersion: apps/v1, kind: StatefulSet, metadata: $ALL, spec: {replicas: 3, $SELECTOR, template: $POD}}",
		"statefulset-x has 1, needs 3", "places only its minimum"},
	"rollout": {"{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: $ALL, spec: {replicas: 3, template: $POD}}", "rollout-x has 3, needs 3", ""},
	"cloneset": {"{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, metadata: {name: x}, spec: {replicas: 3, template: {metadata: $ALL, spec: {$RUNS}}}}",
		"cloneset-x has 3, needs 3", "does not know the kind"},
	"podgroup": {"{" + aPod + ", metadata: {name: x, labels: {scheduling.x-k8s.io/pod-group: g}}, spec: {$RUNS}}\n---\n" +
		"{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: g}, spec: {minMember: 2}}", "podgroup-g has 1, needs 2", ""},
	"composite": {"{" + aPod + ", metadata: {name: x}, spec: {schedulingGroup: {podGroupName: g}, $RUNS}}\n---\n" +
		"{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: g}, spec: {parentCompositePodGroupName: c, schedulingPolicy: {gang: {minCount: 2}}}}\n---\n" +
		"{apiVersion: scheduling.k8s.io/v1alpha3, kind: CompositePodGroup, metadata: {name: c}, spec: {schedulingPolicy: {gang: {minGroupCount: 1}}}}",
		"compositepodgroup-c has 1, needs 2", ""},
	"groups": {"{" + lws + ", metadata: {name: x}, spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: $POD}}}",
		"leaderworkerset-x-0 has 3, needs 3; leaderworkerset-x-1 has 3, needs 3", ""},
	"leader first": {"{" + lws + ", metadata: {name: x}, spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 3, workerTemplate: $POD}}}",
		"leaderworkerset-x-0 has 1, needs 3, later worker", ""},
	"jobset": {"{" + jobSet + ", metadata: {name: x}, spec: {replicatedJobs: [{name: a, " + twoByThree + "}]}}", "jobset-x has 6, needs 6", ""},
	"jobs in order": {"{" + jobSet + ", metadata: {name: x}, spec: {replicatedJobs: [{name: a, " + twoByThree + "}, {name: b, dependsOn: [{name: a, status: Ready}], " +
		twoByThree + "}, {name: c, dependsOn: [{name: a, status: Complete}], " + twoByThree + "}]}}", "jobset-x has 6, needs 12, later b", `starts "c" once other Jobs have completed`},
	"exclusive jobs": {"{" + jobSet + ", metadata: {name: x, annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {replicatedJobs: [{name: a, " +
		twoByThree + "}]}}", "jobset-x has 2, needs 6, later a", ""},
	"mpijob":        {"{" + mpi + ", spec: {" + mpiSpecs + "}}", "mpijob-x has 4, needs 4", ""},
	"workers first": {"{" + mpi + ", spec: {launcherCreationPolicy: WaitForWorkersReady, " + mpiSpecs + "}}", "mpijob-x has 3, needs 4, later launcher", ""},
	"foreign launcher": {"{" + mpi + ", spec: {mpiReplicaSpecs: {Launcher: {template: {spec: {containers: [{name: c, image: i}]}}}, Worker: {replicas: 3, template: $TASK}}}}",
		"mpijob-x has 3, needs 3", "schedulerName: default-scheduler are left out"},
	"pytorchjob": {`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: x}, spec: {elasticPolicy: {minReplicas: 3},
			pytorchReplicaSpecs: {Master: {restartPolicy: ExitCode, template: $POD}, Worker: {replicas: 3, template: $POD}}}}`, "pytorchjob-x has 4, needs 3", ""},
	"raycluster": {"{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: x}, spec: {enableInTreeAutoscaling: true, " + rayGroups + "}}", "raycluster-x has 5, needs 3", ""},
	"rayjob":     {"{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: x}, spec: {rayClusterSpec: {" + rayGroups + "}}}", "raycluster-x has 5, needs 5", ""},
	"spark": {"{" + spark + ", spec: {driver: {}, executor: {instances: 2, gpu: {name: nvidia.com/gpu, quantity: 1}}}}",
		"sparkapplication-x has 1, needs 3, later executor", "it is tried with schedulerName: muster"},
	"trainjob":  {"{" + trainJob + ", spec: {runtimeRef: {name: torch}, trainer: {numNodes: 4}}}\n---\n" + torch, "jobset-x has 4, needs 4", ""},
	"described": {"{apiVersion: example.com/v1, kind: Sim, metadata: {name: x}, spec: {main: $TASK, aids: 2, aid: $TASK}}", "sim-x has 1, needs 3, later aid", ""},
	"list": {"\n---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Service, metadata: {name: s}}, {" + aPod + ", metadata: {name: x}, spec: {$RUNS}}]}",
		"pod-x has 1, needs 1", `Service "s" is left out`},
	"gated": {"{" + aPod + ", metadata: {name: x}, spec: {schedulingGates: [{name: g}], $RUNS}}", "pod-x has 1, needs 1", `scheduling gate "g"`},
	"typo":  {"{" + aPod + ", metadata: {name: x}, spec: {nodeselector: {}, $RUNS}}", "pod-x has 1, needs 1", `unknown field "spec.nodeselector"`},
}

func TestEachKindMakesItsGangs(t *testing.T) {
	for name, c := range examples {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, twoNodes)
			gangs, warnings := w.try(c.manifests)
			if got := summary(gangs); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if len(warnings) != min(1, len(c.warning)) || !strings.Contains(strings.Join(warnings, ""), c.warning) {
				t.Errorf("the warnings are %q, want %q", warnings, c.warning)
			}
			again, _ := w.try(c.manifests)
			for i, g := range gangs {
				if g.Key == again[i].Key || !g.Spec.Created.Equal(now) {
					t.Errorf("%v was created at %v, and has the key of another gang or an age", g.Key, g.Spec.Created)
				}
				for _, p := range g.Pods {
					if p.GangKey != g.Key || p.Gated || p.Object.Spec.SchedulerName != "muster" {
						t.Errorf("pod %s is not a member of %v that Muster would place", p.Object.Name, g.Key)
					}
				}
			}
			if n := len(w.empty.List()) + len(w.owners.NativeGroups.List()) + len(w.owners.CoschedulingGroups.List()); n > 0 {
				t.Errorf("the trial has left %d objects in the scheduler's caches", n)
			}
		})
	}
}

func TestPodsHaveTheirOperatorsRolesAndIndexes(t *testing.T) {
	for manifests, want := range map[string]string{
		"{" + mpi + ", spec: {runLauncherAsWorker: true, " + mpiSpecs + "}}":                                              "launcher0 worker0 worker1 worker2",
		"{" + lws + ", metadata: {name: x}, spec: {leaderWorkerTemplate: {size: 3, workerTemplate: $POD}}}":               "leader0 worker0 worker1",
		"{" + jobSet + ", metadata: {name: x}, spec: {replicatedJobs: [{name: a, " + twoByThree + "}]}}":                  "a0 a1 a2 a3 a4 a5",
		"{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: x}, spec: {" + rayGroups + "}}":                       "headgroup0 g0 g1 g2 g3",
		"{" + job + ", metadata: $ALL, spec: {completionMode: Indexed, parallelism: 2, completions: 9, template: $TASK}}": "0 1",
	} {
		gangs, _ := newWorld(t, "").try(manifests)
		var got []string
		for _, p := range gangs[0].Pods {
			got = append(got, fmt.Sprint(p.Role, p.Index))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s\nmakes %v, want %s", manifests, got, want)
		}
	}
}

func TestPodsAskForWhatTheirOperatorsWouldMakeThem(t *testing.T) {
	for manifests, want := range map[string]string{
		"{" + spark + ", spec: {type: Python, driver: {cores: 2, memory: 10g}}}":                                                             "2 14Gi",
		"{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: x}, spec: {enableInTreeAutoscaling: true, " + rayGroups + "}}":           "500m 512Mi",
		"{" + trainJob + ", spec: {runtimeRef: {name: torch}, trainer: {resourcesPerNode: {limits: {cpu: 3, memory: 1Gi}}}}}\n---\n" + torch: "3 1Gi",
	} {
		gangs, _ := newWorld(t, "").try(manifests)
		requests := workload.Requests(gangs[0].Pods[0].Object)
		if got := fmt.Sprint(requests.Cpu(), requests.Memory()); got != want {
			t.Errorf("%s\nasks for %s, want %s", manifests, got, want)
		}
	}
}

func TestResourcesHasWhatTheCallerWouldCreate(t *testing.T) {
	resources, err := Resources(kinds(t), objects(t, `{apiVersion: v1, kind: List, items: [{`+job+`}, {`+job+`}, {apiVersion: v1, kind: Service},
		{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup}, {apiVersion: example.com/v1, kind: Sim},
		{apiVersion: v1, kind: ConfigMap, spec: {replicas: 1, template: $POD}}]}`))
	var got []string
	for _, resource := range resources {
		got = append(got, resource.String())
	}
	if want := []string{"jobs.batch", "podgroups.scheduling.x-k8s.io", "sims.example.com", "pods"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

// spoil calls try with each value in the tree replaced by each of some that do not belong there.
func spoil(tree any, try func()) {
	each := func(value any, set func(any)) {
		for _, wrong := range []any{nil, -1, 0, 1 << 31, "", "1e999999999", map[string]any{}, []any{nil}} {
			set(wrong)
			try()
		}
		set(value)
		spoil(value, try)
	}
	switch tree := tree.(type) {
	case map[string]any:
		for key, value := range tree {
			each(value, func(v any) { tree[key] = v })
		}
	case []any:
		for i, value := range tree {
			each(value, func(v any) { tree[i] = v })
		}
	}
}

func TestASpoiltManifestGivesGangsOrAnError(t *testing.T) {
	w, known := newWorld(t, twoNodes), kinds(t)
	for _, c := range examples {
		all := objects(t, c.manifests)
		for i, whole := range all {
			var tree any
			if err := json.Unmarshal(whole.Raw, &tree); err != nil {
				t.Fatal(err)
			}
			spoil(tree, func() {
				all[i].Raw, _ = json.Marshal(tree) // It came from JSON.
				w.client.ClearActions()
				if m, err := Read(t.Context(), w.api(), known, namespace, all); err == nil {
					if gangs, _, err := m.Gangs(w.owners, now); len(gangs) == 0 && err == nil {
						t.Errorf("%s makes neither a gang nor an error", all[i].Raw)
					}
				}
			})
			all[i] = whole
		}
	}
}

func TestTwoProfilesMakeNoMoreGangsThanATrialTakes(t *testing.T) {
	w := newWorld(t, "")
	m, err := w.read(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: x}, spec: {pytorchReplicaSpecs: {
		Master: {template: {spec: {schedulerName: zeta, containers: [{name: c, image: i}]}}}, Worker: {replicas: 64, template: $TASK}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = m.Gangs(w.owners, now)
	wantAll(t, fmt.Sprint(err), "make 65 gangs, but a trial takes at most 64")
}

func TestATrainJobsRuntimeIsReadFromTheCluster(t *testing.T) {
	w := newWorld(t, "")
	w.served = map[string][]byte{"/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes/torch": objects(t, torch)[0].Raw}
	gangs, _ := w.try("{" + trainJob + `, spec: {runtimeRef: {name: torch}, trainer: {numNodes: 2},
		podTemplateOverrides: [{targetJobs: [{name: node}], spec: {nodeSelector: {a: b}}}],
		runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {nodeSelector: {c: d}}}}}}]}}}}]}}`)
	if got := fmt.Sprint(summary(gangs), " ", gangs[0].Pods[0].Object.Spec.NodeSelector); got != "jobset-x has 2, needs 2 map[a:b c:d]" {
		t.Errorf("got %s", got)
	}
	_, err := w.read("{" + trainJob + ", spec: {runtimeRef: {name: torch, kind: TrainingRuntime}}}")
	wantAll(t, fmt.Sprint(err), `"torch", but there is no such TrainingRuntime`)
}
