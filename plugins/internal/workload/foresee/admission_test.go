package foresee

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"muster.dev/muster/plugins/internal/workload"
)

const policies = `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 7, globalDefault: true, preemptionPolicy: Never}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: sizes, namespace: team}, spec: {limits: [{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 2}, max: {cpu: 4}}]}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm, overhead: {podFixed: {cpu: 1}},
 scheduling: {nodeSelector: {vm: "true"}, tolerations: [{key: vm, operator: Exists}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: few, namespace: team}, status: {hard: {pods: 10}, used: {pods: 8}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-x-1, namespace: team}}`

func podWith(fields string) string {
	return "{" + aPod + ", metadata: {name: x}, spec: {" + fields + ", $RUNS}}"
}

func asking(cpu string) string {
	return "{" + aPod + ", metadata: {name: x}, spec: {containers: [{name: c, image: i, resources: {limits: {cpu: " + cpu + "}}}]}}"
}

func TestPodsGetWhatAdmissionAdds(t *testing.T) {
	w := newWorld(t, policies)
	gangs, warnings := w.try(podWith("runtimeClassName: vm"))
	p := gangs[0].Pods[0]
	requests, spec := workload.Requests(p.Object), &p.Object.Spec
	if got := fmt.Sprint(p.Priority, p.NeverPreempts, requests.Cpu(), spec.NodeSelector, len(spec.Tolerations), warnings); got != "7 true 3 map[vm:true] 1 []" {
		t.Errorf("its priority, policy, CPU, selector, tolerations and the warnings are %s", got)
	}
	gangs, _ = w.try(podWith("priorityClassName: new") + "\n---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: new}, value: 9}")
	if p := gangs[0].Pods[0]; p.Priority != 9 || p.NeverPreempts {
		t.Errorf("with a class from the manifests it has the priority %d, and NeverPreempts is %t", p.Priority, p.NeverPreempts)
	}
}

func TestLaterPodsThatRelyOnALimitRangeGetAWarning(t *testing.T) {
	_, warnings := newWorld(t, policies).try(examples["workers first"].manifests)
	wantAll(t, strings.Join(warnings, "\n"), `MPIJob "x" has pods that come later`, "without a LimitRange's defaults")
}

func TestOnlyTheVolumesThatWouldBeCreatedAreLeftOut(t *testing.T) {
	gangs, warnings := newWorld(t, policies).try(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: new}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: x}, spec: {replicas: 3, podManagementPolicy: Parallel, $SELECTOR,
 volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],
 template: {metadata: {labels: {app: x}}, spec: {$RUNS,
  volumes: [{name: a, persistentVolumeClaim: {claimName: new}}, {name: b, persistentVolumeClaim: {claimName: missing}}]}}}}`)
	var got []string
	for _, p := range gangs[0].Pods {
		for _, v := range p.Object.Spec.Volumes {
			got = append(got, v.PersistentVolumeClaim.ClaimName)
		}
	}
	if want := []string{"missing", "data-x-1", "missing", "missing"}; !slices.Equal(got, want) {
		t.Errorf("the pods claim %v, want %v", got, want)
	}
	wantAll(t, strings.Join(warnings, "\n"), `without its volume "data"`, `without its volume "a"`, `"few" would refuse`, "need 3 of pods, and 8 of its 10 are used")
}

func TestANamespaceThatExistsIsNotTakenFromTheManifests(t *testing.T) {
	w := newWorld(t, "")
	manifests := podWith("priority: 0") + "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: team, annotations: {muster.dev/queue: q}}}"
	if gangs, _ := w.try(manifests); gangs[0].Spec.Queue != "default" {
		t.Errorf("the queue is %q", gangs[0].Spec.Queue)
	}
	w.owners.Namespaces = newCache(nil)
	if gangs, _ := w.try(manifests); gangs[0].Spec.Queue != "q" || gangs[0].Spec.NamespaceLabels[corev1.LabelMetadataName] != namespace {
		t.Errorf("in a new namespace the queue is %q, and the labels are %v", gangs[0].Spec.Queue, gangs[0].Spec.NamespaceLabels)
	}
}

func TestAFailureOfTheAPIServerIsNotBlamedOnTheManifests(t *testing.T) {
	for _, resource := range []string{"priorityclasses", "resourceclaimtemplates"} {
		w := newWorld(t, policies)
		w.client.PrependReactor("*", resource, func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("connection reset")
		})
		if _, err := w.read(podWith("resourceClaims: [{name: c, resourceClaimTemplateName: t}]")); !apierrors.IsServiceUnavailable(err) {
			t.Errorf("with no answer for %s the error is %v, want a 503", resource, err)
		}
	}
}

func TestOldRolesGiveAWarningOrAnError(t *testing.T) {
	w := newWorld(t, policies)
	w.client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
	})
	_, warnings := w.try(podWith("priority: 0"))
	wantAll(t, strings.Join(warnings, "\n"), "may not list PriorityClasses", "may not list LimitRanges", "may not list ResourceQuotas")
	for _, field := range []string{"priorityClassName: usual", "runtimeClassName: vm", "resourceClaims: [{name: c, resourceClaimTemplateName: t}]"} {
		_, err := w.read(podWith(field))
		wantAll(t, fmt.Sprint(err), "may not", "update the scheduler's roles")
	}
}

func wantAll(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing in: %s", phrase, text)
		}
	}
}

func TestErrorsNameTheObjectTheFieldAndTheValue(t *testing.T) {
	const cpu = `Pod "x": spec.containers[0].resources.limits[cpu] is `
	long := "{" + job + ", metadata: {name: x}, spec: {parallelism: 5000, template: {spec: {restartPolicy: Never, containers: [{name: c, image: " + strings.Repeat("i", 1<<16) + "}]}}}}"
	for _, c := range [][2]string{
		{asking(`"1e999999999"`), cpu + `"1e999999999", which must be a quantity`},
		{asking("8GB"), cpu + `"8GB"`},
		{asking("5"), `Pod "x": LimitRange "sizes" refuses it: maximum cpu usage per Container is 4, but limit is 5`},
		{podWith(`volumes: [{name: v, emptyDir: {sizeLimit: "1e-999999999"}}]`), `spec.volumes[0].emptyDir.sizeLimit is "1e-999999999"`},
		{podWith("priorityClassName: high"), `Pod "x": spec.priorityClassName is "high", but there is no such PriorityClass`},
		{podWith("runtimeClassName: gvisor"), `spec.runtimeClassName is "gvisor", but there is no such RuntimeClass`},
		{podWith("resourceClaims: [{name: c, resourceClaimTemplateName: t}]"), `the ResourceClaimTemplate "t", which is neither in the manifests nor`},
		{podWith("resourceClaims: [{name: c, resourceClaimName: t}]") + "\n---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: t}, " +
			"spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu, count: -1}}]}}}", `ResourceClaim "t": spec.devices.requests[0].exactly.count`},
		{podWith("tolerations: [" + strings.Repeat("{operator: Exists},", 300) + "]"), "spec.tolerations has 300 entries"},
		{podWith("priority: 7") + "\n---\n" + podWith("priority: 7"), `Pod "x" is in the manifests twice`},
		{"{" + aPod + ", metadata: {name: x, annotations: {muster.dev/min-member: 4}}}", `metadata.annotations[muster.dev/min-member] is 4, which must be a string`},
		{"{" + aPod + ", metadata: {name: x, namespace: other}}", `metadata.namespace is "other", but the trial is in the namespace "team"`},
		{"{" + aPod + "}", "a Pod has no metadata.name"},
		{"{" + job + ", metadata: {name: x}, spec: {parallelism: four}}", `Job "x": spec.parallelism is "four", which must be a whole number`},
		{"{" + job + ", metadata: {name: x}, spec: {parallelism: -1, template: $TASK}}", `spec.parallelism: Invalid value: -1`},
		{"{" + job + ", metadata: {name: x}, spec: {template: $POD}}", `spec.template.spec.restartPolicy: Required value`},
		{"{" + job + ", metadata: {name: x}, spec: {parallelism: 2000000000, template: $TASK}}", "2000000000 pods, but a trial takes at most 5000"},
		{"{" + job + ", metadata: {name: x}, spec: {parallelism: 0, template: $TASK}}", `no workload with pods, such as a Job or a Deployment: Job "x" would have no pods`},
		{long, "more than 64 MiB"},
		{"{" + lws + ", metadata: {name: x}, spec: {replicas: 65, leaderWorkerTemplate: {workerTemplate: $POD}}}", "make 65 gangs, but a trial takes at most 64"},
		{"{" + lws + ", metadata: {name: x}}", `LeaderWorkerSet "x": its pod "x": spec.containers: Required value`},
		{"{" + jobSet + ", metadata: {name: x}, spec: {replicatedJobs: [{name: a, replicas: 2000000000, template: {spec: {template: $TASK}}}]}}", "at most 5000"},
		{"{" + jobSet + ", metadata: {name: x}, spec: {replicatedJobs: [{name: a, " + twoByThree + "}, {name: a}]}}", `spec.replicatedJobs[1]: name is "a", which an earlier one has`},
		{"{" + spark + ", spec: {mode: client}}", `spec.mode is "client"`},
		{"{" + spark + ", spec: {driver: {memory: 1Gi}}}", `the driver's memory is "1Gi"`},
		{"{" + trainJob + ", spec: {runtimeRef: {name: ../x}}}", `spec.runtimeRef.name is "../x", but there is no such ClusterTrainingRuntime`},
		{"{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: x}}", "spec.rayClusterSpec is missing"},
		{"{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: x}}", `apiVersion is "batch/v1beta1", but Muster reads only the kind CronJob of batch/v1`},
		{"{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: x}, spec: {tasks: [{template: $TASK}]}}", "workloadKinds"},
		{"{apiVersion: v1, kind: List, items: [{apiVersion: v1}]}", "manifest 1: items[0]: kind is missing"},
		{"[1]", "manifest 1: it is a list, but must be an object"},
		{"", "no workload"},
	} {
		_, err := newWorld(t, policies).read(c[0])
		wantAll(t, fmt.Sprint(err), c[1])
	}
}
