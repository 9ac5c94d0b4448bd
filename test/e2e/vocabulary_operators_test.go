package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	mpiv2beta1 "github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"
)

// realOperators runs the LeaderWorkerSet, JobSet and MPI operators.
func realOperators() setupOption { return func(s *setup) { s.operators = true } }

// unreadOperators takes from the scheduler the right to read the operators' objects and claim templates, as an older chart does.
func unreadOperators() fixture {
	return func(c *testCluster) {
		c.t.Helper()
		c.Add(manifest(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: all-but-operators}
rules:
  - apiGroups: ["", apps, batch, policy, muster.dev, scheduling.x-k8s.io, apiextensions.k8s.io, authentication.k8s.io, authorization.k8s.io,
      coordination.k8s.io, events.k8s.io, scheduling.k8s.io, storage.k8s.io]
    resources: ["*"]
    verbs: ["*"]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules, resourceclaims, resourceclaims/status, resourceclaims/binding]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: all-but-operators}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: all-but-operators}
subjects: [{kind: User, name: all-but-operators}]`))
		var err error
		c.scheduler.Kubeconfig, err = c.KubeconfigForUser("all-but-operators")
		c.Must(err)
	}
}

// A part is one pod template of an operator's object. Its options come on top of those of the whole.
type part struct {
	name    string
	jobs    int32
	options []workloadOption
}

func leaderPart(options ...workloadOption) part   { return part{name: "Leader", options: options} }
func launcherPart(options ...workloadOption) part { return part{name: "Launcher", options: options} }
func workerPart(options ...workloadOption) part   { return part{name: "Worker", options: options} }

// jobsPart is a JobSet's replicated Job. Among its options, replicas is the pods of each Job.
func jobsPart(name string, jobs int32, options ...workloadOption) part {
	return part{name, jobs, options}
}

// These are any other change to an operator's object. They come last.
type (
	withLeaderWorkerSet func(*lwsv1.LeaderWorkerSetSpec)
	withJobSet          func(*jobsetv1alpha2.JobSetSpec)
	withMPIJob          func(*mpiv2beta1.MPIJobSpec)
)

func (part) applyToWorkload(*blueprint)                {}
func (withLeaderWorkerSet) applyToWorkload(*blueprint) {}
func (withJobSet) applyToWorkload(*blueprint)          {}
func (withMPIJob) applyToWorkload(*blueprint)          {}

func optionsOfType[T workloadOption](options []workloadOption) (found []T) {
	for _, o := range options {
		if o, ok := o.(T); ok {
			found = append(found, o)
		}
	}
	return found
}

// draftPart leaves out the annotations and the replicas of the whole, which belong to the operator's object.
func (c *testCluster) draftPart(kind, name string, whole []workloadOption, p part) *blueprint {
	c.t.Helper()
	reset := blueprintOption(func(b *blueprint) { b.annotations, b.replicas = map[string]string{}, 1 })
	_, b := c.draft(kind, name, slices.Concat(whole, []workloadOption{reset}, p.options))
	if kind != "Job" {
		maps.Copy(b.template.Annotations, b.annotations)
	}
	return b
}

// LeaderWorkerSet creates or updates one whose groups have that size, and returns its first group.
// It needs a workerPart, and replicas is its number of groups.
func (c *testCluster) LeaderWorkerSet(name string, size int32, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("LeaderWorkerSet", name, options)
	spec := lwsv1.LeaderWorkerSetSpec{
		Replicas: &b.replicas, StartupPolicy: lwsv1.LeaderCreatedStartupPolicy, LeaderWorkerTemplate: lwsv1.LeaderWorkerTemplate{Size: &size},
	}
	for _, p := range optionsOfType[part](options) {
		if template := c.draftPart(w.Kind, name, options, p).template; p.name == "Leader" {
			spec.LeaderWorkerTemplate.LeaderTemplate = &template
		} else {
			spec.LeaderWorkerTemplate.WorkerTemplate = template
		}
	}
	for _, edit := range optionsOfType[withLeaderWorkerSet](options) {
		edit(&spec)
	}
	set := &lwsv1.LeaderWorkerSet{ObjectMeta: b.meta(name)}
	c.putOperated(set, func() { set.Spec = spec })
	return c.leaderWorkerGroup(name, 0)
}

func (c *testCluster) leaderWorkerGroup(name string, index int) *workload {
	return &workload{
		Kind: "LeaderWorkerSet", Namespace: c.Namespace, Name: name, Gang: fmt.Sprintf("leaderworkerset-%s-%d", name, index),
		Selector: fmt.Sprintf("%s=%s,%s=%d", lwsv1.SetNameLabelKey, name, lwsv1.GroupIndexLabelKey, index),
	}
}

// JobSet creates one from its jobsParts. A pod that fails has its Job fail.
func (c *testCluster) JobSet(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("JobSet", name, options)
	set := &jobsetv1alpha2.JobSet{ObjectMeta: b.meta(name)}
	for _, p := range optionsOfType[part](options) {
		b := c.draftPart("Job", name, options, p)
		job := edited(&batchv1.Job{Spec: batchv1.JobSpec{
			Parallelism: &b.replicas, Completions: &b.replicas, BackoffLimit: new(int32(0)), Template: b.template,
		}}, b.job)
		replicated := jobsetv1alpha2.ReplicatedJob{Name: p.name, Replicas: p.jobs, Template: batchv1.JobTemplateSpec{Spec: job.Spec}}
		replicated.Template.Annotations = b.annotations
		set.Spec.ReplicatedJobs = append(set.Spec.ReplicatedJobs, replicated)
	}
	for _, edit := range optionsOfType[withJobSet](options) {
		edit(&set.Spec)
	}
	c.Must(c.operated().Create(c.ctx, set))
	return w
}

// EditJobSet changes a JobSet.
func (c *testCluster) EditJobSet(w *workload, change withJobSet) {
	c.t.Helper()
	set := &jobsetv1alpha2.JobSet{}
	set.Namespace, set.Name = w.Namespace, w.Name
	c.putOperated(set, func() { change(&set.Spec) })
}

// JobSetCompletes waits until the JobSet has completed, and checks how often it restarted.
func (c *testCluster) JobSetCompletes(w *workload, restarts int32) {
	c.t.Helper()
	c.Eventually(func() error {
		var set jobsetv1alpha2.JobSet
		c.Must(c.operated().Get(c.ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Name}, &set))
		if s := set.Status; s.TerminalState != string(jobsetv1alpha2.JobSetCompleted) || s.Restarts != restarts {
			return fmt.Errorf("%s is %q after %d restarts, want it completed after %d", w, s.TerminalState, s.Restarts, restarts)
		}
		return nil
	})
}

// MPIJob creates or updates one from its launcherPart and its workerPart. Its workers go when it ends.
func (c *testCluster) MPIJob(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("MPIJob", name, options)
	spec := mpiv2beta1.MPIJobSpec{
		RunPolicy:       mpiv2beta1.RunPolicy{CleanPodPolicy: new(mpiv2beta1.CleanPodPolicyRunning)},
		MPIReplicaSpecs: map[mpiv2beta1.MPIReplicaType]*mpiv2beta1.ReplicaSpec{},
	}
	for _, p := range optionsOfType[part](options) {
		b := c.draftPart(w.Kind, name, options, p)
		spec.MPIReplicaSpecs[mpiv2beta1.MPIReplicaType(p.name)] = &mpiv2beta1.ReplicaSpec{Replicas: &b.replicas, Template: b.template}
	}
	for _, edit := range optionsOfType[withMPIJob](options) {
		edit(&spec)
	}
	job := &mpiv2beta1.MPIJob{ObjectMeta: b.meta(name)}
	c.putOperated(job, func() { job.Spec = spec })
	return w
}

// namedLike picks the pods whose names start so.
func namedLike(prefix string) func(*corev1.Pod) bool {
	return func(p *corev1.Pod) bool { return strings.HasPrefix(p.Name, prefix) }
}

// RunsAnew is Runs, once none of the old pods is left.
func (c *testCluster) RunsAnew(w *workload, old []*corev1.Pod, n int) []*corev1.Pod {
	c.t.Helper()
	c.Has(w, 0, func(p *corev1.Pod) bool {
		return slices.ContainsFunc(old, func(o *corev1.Pod) bool { return o.UID == p.UID })
	})
	return c.Runs(w, n)
}

// Rival creates a pod that waits for any 8 GPUs to come free.
func (c *testCluster) Rival() *workload {
	c.t.Helper()
	rival := c.Pod("rival", gpus(8))
	c.Waits(rival, WaitingForNodes)
	return rival
}

func (c *testCluster) operated() client.Client {
	c.t.Helper()
	scheme := runtime.NewScheme()
	c.Must(errors.Join(lwsv1.AddToScheme(scheme), jobsetv1alpha2.AddToScheme(scheme), mpiv2beta1.AddToScheme(scheme)))
	objects, err := client.New(c.Config, client.Options{Scheme: scheme})
	c.Must(err)
	return objects
}

func (c *testCluster) putOperated(object client.Object, change func()) {
	c.t.Helper()
	c.Must(retry.RetryOnConflict(untilNoConflict, func() error {
		_, err := controllerutil.CreateOrUpdate(c.ctx, c.operated(), object, func() error {
			change()
			return nil
		})
		return err
	}))
}

func (c *testCluster) deleteOperated(w *workload) {
	c.t.Helper()
	object := map[string]client.Object{
		"LeaderWorkerSet": &lwsv1.LeaderWorkerSet{}, "JobSet": &jobsetv1alpha2.JobSet{}, "MPIJob": &mpiv2beta1.MPIJob{},
	}[w.Kind]
	object.SetNamespace(w.Namespace)
	object.SetName(w.Name)
	c.Must(c.operated().Delete(c.ctx, object))
}
