package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

func noRetries() withJob { return func(j *batchv1.Job) { j.Spec.BackoffLimit = new(int32(0)) } }

func isTracked(p *corev1.Pod) bool {
	return slices.Contains(p.Finalizers, batchv1.JobTrackingFinalizer)
}

func isUntracked(p *corev1.Pod) bool { return !isTracked(p) }

// JobCounts waits until the Job has counted just these pods, and has the conditions.
func (c *testCluster) JobCounts(w *workload, succeeded, failed int32, conditions ...batchv1.JobConditionType) {
	c.t.Helper()
	c.Eventually(func() error {
		job, err := c.Client.BatchV1().Jobs(w.Namespace).Get(c.ctx, w.Name, metav1.GetOptions{})
		c.Must(err)
		lacks := func(want batchv1.JobConditionType) bool {
			return !slices.ContainsFunc(job.Status.Conditions, func(got batchv1.JobCondition) bool { return got.Type == want })
		}
		if job.Status.Succeeded != succeeded || job.Status.Failed != failed || slices.ContainsFunc(conditions, lacks) {
			return fmt.Errorf("%s has %+v, want %d succeeded, %d failed and %v", w, job.Status, succeeded, failed, conditions)
		}
		return nil
	})
}

// Forbid makes a policy refuse the requests about the namespace's pods that match, until allow is called.
// probe is a dry run of such a request.
func (c *testCluster) Forbid(name, operation, match string, probe func() error) (allow func()) {
	c.t.Helper()
	c.Add(manifest(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [%[2]s], resources: [pods]}]
  validations: [{expression: "request.namespace != '%[4]s' || !(%[3]s)", message: not today}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, name, operation, match, c.Namespace)))
	c.Eventually(func() error { return mentions(fmt.Sprint(probe()), "not today") })
	return func() {
		c.t.Helper()
		c.Must(c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(c.ctx, name, metav1.DeleteOptions{}))
		c.Eventually(probe)
	}
}

var dryRun = []string{metav1.DryRunAll}

// ForbidDeletions stops an eviction before its last step.
func (c *testCluster) ForbidDeletions(probe *corev1.Pod) (allow func()) {
	c.t.Helper()
	return c.Forbid("no-deletions", "DELETE", "true", func() error {
		return ignoreNotFound(c.Client.CoreV1().Pods(c.Namespace).Delete(c.ctx, probe.Name, metav1.DeleteOptions{DryRun: dryRun}))
	})
}

// ForbidUntracking keeps the finalizer on pods that are not being deleted.
func (c *testCluster) ForbidUntracking(probe *corev1.Pod) (allow func()) {
	c.t.Helper()
	match := "has(oldObject.metadata.finalizers) && !has(object.metadata.finalizers) && !has(object.metadata.deletionTimestamp)"
	return c.Forbid("no-untracking", "UPDATE", match, func() error {
		_, err := c.Client.CoreV1().Pods(c.Namespace).Patch(c.ctx, probe.Name, types.MergePatchType,
			[]byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{DryRun: dryRun})
		return ignoreNotFound(err)
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// ForbidPods keeps an owner from creating its pods again.
func (c *testCluster) ForbidPods() (allow func()) {
	c.t.Helper()
	_, b := c.draft("Pod", "probe", nil)
	return c.Forbid("no-pods", "CREATE", "true", func() error {
		_, err := c.Client.CoreV1().Pods(c.Namespace).Create(c.ctx, b.pod("probe"), metav1.CreateOptions{DryRun: dryRun})
		return err
	})
}

// Unlisted waits until the visibility API has none of the workloads' gangs.
func (c *testCluster) Unlisted(workloads ...*workload) {
	c.t.Helper()
	c.Eventually(func() error {
		for _, gang := range c.Gangs() {
			if slices.ContainsFunc(workloads, func(w *workload) bool { return w.Namespace == gang.Namespace && w.Gang == gang.Name }) {
				return fmt.Errorf("%s is listed: %+v", gang.Name, gang.Status)
			}
		}
		return nil
	})
}

func TestPreemptionCostsAJobNoRetry(t *testing.T) {
	for name, options := range map[string][]workloadOption{
		"plain":              {noRetries()},
		"a failure policy":   {noRetries(), survivesEviction()},
		"limits for indexes": {indexedJob(), withJob(func(j *batchv1.Job) { j.Spec.BackoffLimitPerIndex = new(int32(0)) })},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, nodes(1, gpus(8)))
			train := c.Job("train", append(options, gangOf(8), gpus(1))...)
			c.Runs(train, 8)

			urgent := c.Pod("urgent", gpus(8), priority(100))
			c.Runs(urgent, 1)
			// After eight counted failures the Job would back off for ten minutes.
			c.Has(train, 8, isPending)
			c.Waits(train, WaitingForNodes)
			c.JobCounts(train, 0, 0)
			event := c.HasEvent(train, "Preempted", `gang "job-train" was preempted by gang "pod-urgent"`, "higher priority")
			if event.InvolvedObject.Kind != "Job" || strings.Contains(event.Message, "backoffLimit") {
				t.Errorf("the event is on a %s and says %q", event.InvolvedObject.Kind, event.Message)
			}

			c.Finish(c.PodsOf(urgent)...)
			c.Finish(c.Runs(train, 8)...)
			c.JobCounts(train, 8, 0, batchv1.JobComplete)
		})
	}
}

func TestPreemptionCountsNoVictimsExitButARealFailure(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	train := c.Job("train", gangOf(2), gpus(4), noRetries(), neverExits())
	c.Runs(train, 2)
	urgent := c.Pod("urgent", gpus(8), priority(100))
	victims := c.Has(train, 2, isTerminating)
	// One saves a checkpoint and exits with 0.
	c.Finish(victims[0])
	c.Fail(victims[1])
	c.Finish(c.Runs(urgent, 1)...)

	pods := c.Runs(train, 2)
	c.JobCounts(train, 0, 0)
	c.Finish(pods[0])
	c.Fail(pods[1])
	c.JobCounts(train, 1, 1, batchv1.JobFailed)
}

func TestPreemptionLeavesAJobThePodThatAnotherDeleted(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	train := c.Job("train", gpus(8), neverExits(), gracePeriod(3600), withJob(func(j *batchv1.Job) { j.Spec.PodReplacementPolicy = new(batchv1.Failed) }))
	pods := c.Runs(train, 1)
	c.DeletePod(pods...)
	urgent := c.Pod("urgent", gpus(8), priority(100))
	c.Has(train, 1, isTracked, func(p *corev1.Pod) bool { return *p.DeletionGracePeriodSeconds < 3600 })

	c.LetExit(pods...)
	c.Runs(urgent, 1)
	c.JobCounts(train, 0, 1)
}

func TestPreemptionCostsAJobNoRetryAcrossAFailover(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	train := c.Job("train", gangOf(2), gpus(4), noRetries())
	pods := c.Runs(train, 2)
	allowUntracking, allowDeletions := c.ForbidUntracking(pods[0]), c.ForbidDeletions(pods[0])
	urgent := c.Pod("urgent", gpus(8), priority(100))
	c.HasEvent(train, "Preempted", `gang "job-train" was preempted`, "counts against the Job's backoffLimit")

	c.KillScheduler()
	c.Has(train, 2, isBound, isTracked)
	allowUntracking()
	allowDeletions()
	c.Must(c.Client.CoreV1().Events(c.Namespace).DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.StartScheduler()
	c.HasEvent(train, "Preempted", `gang "job-train" was preempted by gang "pod-urgent"`, "higher priority")
	c.Finish(c.Runs(urgent, 1)...)
	c.Finish(c.Runs(train, 2)...)
	c.JobCounts(train, 2, 0, batchv1.JobComplete)
}

func TestPreemptionRunsAgainAVictimThatSucceedsDuringAFailover(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	train := c.Job("train", gpus(8), noRetries())
	pods := c.Runs(train, 1)
	allowDeletions := c.ForbidDeletions(pods[0])
	urgent := c.Pod("urgent", gpus(8), priority(100))
	c.Has(train, 1, isBound, isUntracked)

	c.KillScheduler()
	c.Finish(pods...)
	allowDeletions()
	c.StartScheduler()
	c.Finish(c.Runs(urgent, 1)...)
	c.Finish(c.Runs(train, 1)...)
	c.JobCounts(train, 1, 0, batchv1.JobComplete)
}

func TestPreemptionIsCountedWhereTheVictimsProfileSaysSo(t *testing.T) {
	c := cluster(t, profiles("muster", "counting"), nodes(3, gpus(1)), configured(musterProfile+`
  - schedulerName: counting
    plugins: {multiPoint: {enabled: [{name: Muster}]}}
    pluginConfig: [{name: Muster, args: {countEvictions: true}}]`))
	spared := c.Job("spared", gpus(1), noRetries())
	prepared := c.Job("prepared", gpus(1), noRetries(), scheduledBy("counting"), survivesEviction())
	unprepared := c.Job("unprepared", gpus(1), noRetries(), scheduledBy("counting"))
	for _, job := range []*workload{spared, prepared, unprepared} {
		c.Runs(job, 1)
	}

	c.Finish(c.Runs(c.Pods("urgent", gangOf(3), gpus(1), priority(100)), 3)...)
	c.HasEvent(unprepared, "Preempted", "backoffLimit", "podFailurePolicy", "Ignore", "DisruptionTarget")
	c.JobCounts(unprepared, 0, 1, batchv1.JobFailed)
	c.Unlisted(unprepared)
	for _, job := range []*workload{spared, prepared} {
		c.Finish(c.Runs(job, 1)...)
		c.JobCounts(job, 1, 0, batchv1.JobComplete)
	}
}

func TestPreemptionLeavesAGangListedWhileItsOwnerWantsPods(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	train, paused := c.Job("train", gangOf(2), gpus(1)), c.Job("paused", gpus(1))
	labelled := c.Job("labelled", label(v1alpha1.GangLabel, "crew"), podAnnotation(v1alpha1.MinMemberAnnotation, "1"), gpus(1))
	service, bare := c.Deploy("service", gpus(1)), c.Pod("bare", gpus(1))
	set, member := c.jobSetWorkload("set"), c.JobOfSet("set", "workers", 1, 0, gpus(1))
	c.Runs(train, 2)
	for _, w := range []*workload{paused, labelled, service, bare, set} {
		c.Runs(w, 1)
	}
	allowPods := c.ForbidPods()
	urgent := c.Pod("urgent", gpus(8), priority(100), inNamespace(c.NewNamespace("other")))
	c.Finish(c.Runs(urgent, 1)...)
	c.Unlisted(urgent, bare)

	for _, w := range []*workload{train, paused, labelled, service, set} {
		c.Gang(w, func(s visibilityv1alpha1.GangStatus) bool {
			return s.Phase == visibilityv1alpha1.Pending && s.Members == 0 && s.Reason == WaitingForMembers && strings.Contains(s.Message, "was evicted")
		})
	}
	c.Must(hasAmounts("the requests", c.Gang(train).Requests, []amount{gpus(2)}))

	c.EditJob(paused, func(j *batchv1.Job) { j.Spec.Suspend = new(true) })
	c.Scale(service, 0)
	c.Delete(labelled)
	c.Delete(member)
	c.Unlisted(paused, service, labelled, set)
	allowPods()
	// An edit ends the controller's own back-off.
	c.EditJob(train, func(j *batchv1.Job) { j.Spec.BackoffLimit = new(int32(1)) })
	c.Runs(train, 2)
}

func TestKubectlWhyTellsWhoEvictedAJob(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)), queue("owner", guaranteed(gpus(8))))
	admin, other := c.AdminShell(), c.NewNamespace("secret")
	train := c.Job("train", replicas(2), minMember(1), gpus(4))
	c.Runs(train, 2)
	c.Runs(c.Pod("urgent", gpus(4), priority(100)), 1)
	admin.Shows("muster why job/train", "Evictions:", `ago: gang "job-train" lost 1 pod above its minimum, preempted by gang "pod-urgent"`)

	c.Runs(c.Pod("hidden", gpus(8), in("owner"), inNamespace(other)), 1)
	got := admin.Shows("muster why job/train", `gang "job-train" was preempted by a gang of queue "owner" in another namespace`, "takes back its guarantee")
	admin.Omits(got, other, "hidden")
	if evictions := printedJSON[struct{ Evictions []any }](admin, "muster why gang/job-train -o json").Evictions; len(evictions) != 2 {
		t.Errorf("evictions = %v, want two", evictions)
	}

	c.Delete(train)
	c.Has(train, 0)
	c.Job("train", gpus(4))
	admin.Omits(admin.Shows("muster why job/train", "is waiting"), "Evictions:")
}
