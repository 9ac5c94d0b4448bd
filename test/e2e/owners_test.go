package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

// kindWithReplicas installs a CRD in example.com, with the subresources in YAML.
func kindWithReplicas(kind, subresources string) fixture {
	return manifest(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: %[3]s
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`, kind, strings.ToLower(kind), subresources))
}

func cloneSets() fixture {
	return kindWithReplicas("CloneSet", "{scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}")
}

// ownerOfAll creates an owner that wants three pods, all or none, and returns a way to add one.
func (c *testCluster) ownerOfAll(kind string) (owner custom, gang *workload, addPod func(name string) *workload) {
	c.t.Helper()
	owner = c.Custom("{apiVersion: example.com/v1, kind: " + kind + ", metadata: {name: x}, spec: {replicas: 3}}")
	ofOwner := label("owner", "x")
	return owner, c.gangWith(strings.ToLower(kind), "x", ofOwner), func(name string) *workload {
		return c.Pod(name, gpus(8), ofOwner, podOwners(owner.owner), podAnnotation(v1alpha1.MinMemberAnnotation, "all"))
	}
}

func TestAllOfAnUnknownOwnerIsItsScale(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)), cloneSets())
	owner, gang, addPod := c.ownerOfAll("CloneSet")
	addPod("a")
	addPod("b")
	c.Waits(gang, WaitingForMembers, "2 of the 3")
	last := addPod("c")
	c.Waits(gang, WaitingForNodes, "3 pods")
	c.AdminShell().Shows("muster why pod/a", "cloneset-x", "WaitingForNodes")
	c.Delete(last)
	c.Waits(gang, WaitingForMembers, "2 of the 3")
	c.NeverBound(gang)

	c.Patch(owner, `{"spec": {"replicas": 2}}`)
	c.Runs(gang, 2)
}

func TestAllOfAnOwnerWhoseScaleCannotBeReadSaysWhy(t *testing.T) {
	for cause, settings := range map[string][]setting{
		"it has no scale subresource":             {kindWithReplicas("CloneSet", "{}")},
		"may not get clonesets.example.com/scale": {cloneSets(), unreadOperators()},
	} {
		t.Run(cause, func(t *testing.T) {
			c := cluster(t, append(settings, nodes(1, gpus(8)))...)
			_, gang, addPod := c.ownerOfAll("CloneSet")
			addPod("a")
			c.Waits(gang, WaitingForMembers, `how many pods CloneSet "x" wants`, cause, "give a number")
		})
	}
}

func TestAKindIsReadPastABadObjectAndAfterItsCRDHasComeBack(t *testing.T) {
	flocks := kindWithReplicas("Flock", "{}")
	c := cluster(t, flocks, nodes(1, gpus(8)),
		pluginArgs("workloadKinds: [{apiVersion: example.com/v1, kind: Flock, resource: flocks, roles: [{replicas: spec.replicas}]}]"))
	flock := func(name, replicas string) *workload {
		owner := c.Custom("{apiVersion: example.com/v1, kind: Flock, metadata: {name: " + name + "}, spec: {replicas: " + replicas + "}}")
		c.Pod(name, podOwners(owner.owner))
		return c.gangWith("flock", name, label(workloadLabel, name))
	}
	c.Waits(flock("bad", "many"), InvalidSpec, `Flock "bad" cannot be read`, "spec.replicas")
	c.Waits(flock("good", "2"), WaitingForMembers, "1 of the 2")

	c.Must(c.Client.CoreV1().Pods(c.Namespace).DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	crds := c.Dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	c.Must(crds.Delete(c.ctx, "flocks.example.com", metav1.DeleteOptions{}))
	c.Eventually(func() error { return mentions(c.Scheduler.Log(), "Not reading a kind of workload") })
	c.Add(flocks)
	c.Waits(flock("again", "3"), WaitingForMembers, "1 of the 3")
}

// RolloutRevision creates a ReplicaSet as Argo's controller would, for a Rollout of four pods that all have to start.
func (c *testCluster) RolloutRevision(revision int, pods int32) {
	c.t.Helper()
	name := fmt.Sprint("web-", revision)
	_, b := c.draft("ReplicaSet", name, []workloadOption{gpus(8), label("rollout", "web")})
	_, err := c.Client.AppsV1().ReplicaSets(c.Namespace).Create(c.ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: controlledBy("argoproj.io/v1alpha1", "Rollout", "web"), Annotations: map[string]string{
			v1alpha1.MinMemberAnnotation: "4", "rollout.argoproj.io/revision": fmt.Sprint(revision), "rollout.argoproj.io/desired-replicas": "4",
		}},
		Spec: appsv1.ReplicaSetSpec{Replicas: &pods, Selector: selectorOf(name), Template: b.template},
	}, metav1.CreateOptions{})
	c.Must(err)
}

func TestARolloutsCanaryNeedsNoMinimumOfItsOwn(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	web := c.gangWith("rollout", "web", label("rollout", "web"))
	c.RolloutRevision(1, 4)
	c.StartsOnlyWith(web, 4, nodes(2, gpus(8)))
	c.RolloutRevision(2, 1)
	c.Runs(web, 5)
}

func TestKueuesLabelNamesAQueueIfThereIsOne(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	blocker := c.Pod("blocker", gpus(8))
	c.Runs(blocker, 1)
	job := c.Job("train", gpus(8), withJob(func(j *batchv1.Job) { j.Labels = map[string]string{"kueue.x-k8s.io/queue-name": "team"} }))
	warning := c.HasEvent(job, string(QueueNotFound), `kueue.x-k8s.io/queue-name: "team"`, `is in queue "default"`)
	if warning.Type != corev1.EventTypeWarning {
		t.Errorf("the event is of the type %s", warning.Type)
	}
	c.Waits(job, WaitingForNodes)

	c.Add(queue("team", limit(gpus(4))))
	c.Waits(job, ExceedsQueueLimit, `"team"`)
	c.Update(queue("team"))
	c.Delete(blocker)
	c.Runs(job, 1)
	c.Uses("team", gpus(8))
}

func withGates(gates string, apiServerArgs ...string) setupOption {
	flag := "--feature-gates=" + gates
	return ownControlPlane(harness.Options{NativePodGroups: true, APIServerArgs: append(apiServerArgs, flag), ControllerManagerArgs: []string{flag}})
}

func TestAJobsAutomaticPodGroupLeavesItsMinimumAlone(t *testing.T) {
	c := cluster(t, withGates("WorkloadWithJob=true"), withAPIService(), nodes(1, gpus(8)))
	job := c.Job("train", gangOf(2), gpus(8))
	c.Has(job, 2, func(p *corev1.Pod) bool { return p.Spec.SchedulingGroup != nil })
	c.AdminShell().Shows("muster why job/train", "job-train", "WaitingForNodes")
	c.StartsOnlyWith(job, 2, nodes(1, gpus(8)))
}

func TestACompositePodGroupIsOneGang(t *testing.T) {
	c := cluster(t, withGates("CompositePodGroup=true,TopologyAwareWorkloadScheduling=true", "--runtime-config=scheduling.k8s.io/v1alpha3=true"),
		rack("a", 1), rack("b", 1), rack("c", 2))
	ofTree := label("tree", "serve")
	gang := c.gangWith("compositepodgroup", "serve", ofTree)
	const object = "{apiVersion: scheduling.k8s.io/%s, kind: %s, metadata: {name: %s}, spec: {workloadRef: {workloadName: w, templateName: %[3]s}, %s}}"
	child := func(name, parent string, pods int, more string, request amount) {
		c.Add(manifest(fmt.Sprintf(object, "v1beta1", "PodGroup", name,
			fmt.Sprintf("%s parentCompositePodGroupName: %s, schedulingPolicy: {gang: {minCount: %d}}", more, parent, pods))))
		for i := range pods {
			c.Pod(fmt.Sprint(name, "-", i), request, ofTree, withPod(func(p *corev1.PodSpec) { p.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name} }))
		}
	}
	for _, name := range []string{"one", "two", "three"} {
		child(name, "decode", 2, "schedulingConstraints: {topology: [{key: "+rackLabel+"}]},", gpus(8))
	}
	c.Waits(c.gangWith("podgroup", "one", label(workloadLabel, "one-0")), WaitingForMembers, `CompositePodGroup "decode"`, "does not exist")
	c.Add(manifest(fmt.Sprintf(object, "v1alpha3", "CompositePodGroup", "decode", "parentCompositePodGroupName: serve, schedulingPolicy: {gang: {minGroupCount: 2}}")),
		manifest(fmt.Sprintf(object, "v1alpha3", "CompositePodGroup", "serve", "schedulingPolicy: {gang: {minGroupCount: 2}}")))
	c.Waits(gang, WaitingForMembers, "1 of the 2 groups")
	child("router", "serve", 1, "", cpus("1"))
	c.Waits(gang, WaitingForNodes)
	c.NeverBound(gang)

	c.Add(rack("a", 1))
	c.Has(gang, 5, isBound)
	c.Has(gang, 1, isBound, namedLike("router"))
	c.NothingHappens()
	c.Has(gang, 2, isPending)
}
