package e2e

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func indexedJob() withJob {
	return func(j *batchv1.Job) { j.Spec.CompletionMode = ptr.To(batchv1.IndexedCompletion) }
}

func TestTheLastPodOfAJobRunsAlone(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	first := c.Job("first", gangOf(4), completions(5), gpus(4))
	c.Finish(c.Runs(first, 4)...)
	c.Finish(c.Runs(first, 1)...)

	second := c.Job("second", gangOf(4), completions(5), gpus(4))
	pods := c.Runs(second, 4)
	c.KillScheduler()
	c.Finish(pods...)
	c.Has(second, 1, isPending)
	c.StartScheduler()
	c.Runs(second, 1)
}

func TestTheRetryOfOneIndexRuns(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	train := c.Job("train", gangOf(2), indexedJob(), gpus(8))
	pods := c.Runs(train, 2)
	c.Finish(pods[0])
	c.Fail(pods[1])

	if retry := c.Runs(train, 1)[0]; retry.Annotations[batchv1.JobCompletionIndexAnnotation] != "1" {
		t.Errorf("pod %s runs, want index 1", retry.Name)
	}
}

func TestASuspendedJobReturnsItsQuotaAndQueuesAgain(t *testing.T) {
	c := cluster(t, nodes(4, gpus(8)), queue("q", limit(gpus(16))))
	train := c.Job("train", gangOf(2), gpus(8), in("q"), neverExits())
	pods := c.Runs(train, 2)
	next := c.Pod("next", gpus(8), in("q"))
	c.Waits(next, WaitingForQuota)

	c.EditJob(train, func(j *batchv1.Job) { j.Spec.Suspend = ptr.To(true) })
	c.Has(train, 2, isTerminating)
	c.NothingHappens()
	c.LetExit(pods[0])
	c.Runs(next, 1)
	c.LetExit(pods[1])
	c.Uses("q", gpus(8))
	c.Reserves("q", gpus(0))

	c.EditJob(train, func(j *batchv1.Job) { j.Spec.Suspend = ptr.To(false) })
	c.Waits(train, WaitingForQuota)
	c.Delete(next)
	c.Runs(train, 2)
}

// TriggerCronJob makes the controller find that it has missed a run, and returns the Job that it creates.
func (c *testCluster) TriggerCronJob(name string, missed time.Time) *workload {
	c.t.Helper()
	cronJobs := c.Client.BatchV1().CronJobs(c.Namespace)
	editObject(c, cronJobs, name, func(j *batchv1.CronJob) {
		j.Spec.Schedule, j.Spec.TimeZone = missed.UTC().Format("4 15 2 1 *"), ptr.To("UTC")
	})
	job := fmt.Sprintf("%s-%d", name, missed.Unix()/60)
	c.Eventually(func() error {
		if _, err := c.Client.BatchV1().Jobs(c.Namespace).Get(c.ctx, job, metav1.GetOptions{}); err == nil {
			return nil
		}
		cronJob, err := cronJobs.Get(c.ctx, name, metav1.GetOptions{})
		c.Must(err)
		cronJob.Status.LastScheduleTime = &metav1.Time{Time: missed.Add(-time.Hour)}
		_, err = cronJobs.UpdateStatus(c.ctx, cronJob, metav1.UpdateOptions{})
		return fmt.Errorf("there is no Job %s yet (%w)", job, err)
	})
	return &workload{Kind: "Job", Namespace: c.Namespace, Name: job, Gang: "job-" + job, Selector: batchv1.JobNameLabel + "=" + job}
}

func TestEachRunOfACronJobIsAGang(t *testing.T) {
	c := cluster(t, nodes(3, gpus(4)), exampleManifest("cronjob.yaml"))
	first := c.TriggerCronJob("nightly", time.Now().Add(-20*time.Minute))
	pods := c.Runs(first, 2)
	second := c.TriggerCronJob("nightly", time.Now().Add(-10*time.Minute))
	c.Waits(second, WaitingForNodes, "2 pods")

	c.Finish(pods...)
	c.Runs(second, 2)
}

func TestAGangThatCannotBeCompleteBlocksNobody(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)), queue("q", strictFIFO(), starvationTimeout(time.Second)))
	narrow := c.Job("narrow", replicas(2), completions(6), minMember(3), gpus(8), in("q"))
	c.Waits(narrow, WaitingForMembers, "minimum is 3", "only 2 pods", "parallelism")

	capped := c.NewNamespace("capped")
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "two-pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: resourceList(amountOf(corev1.ResourcePods, "2"))},
	}
	_, err := c.Client.CoreV1().ResourceQuotas(capped).Create(c.ctx, quota, metav1.CreateOptions{})
	c.Must(err)
	c.Eventually(func() error {
		quota, err := c.Client.CoreV1().ResourceQuotas(capped).Get(c.ctx, quota.Name, metav1.GetOptions{})
		c.Must(err)
		return hasAmounts("the quota's status", quota.Status.Hard, []amount{amount(quota.Spec.Hard)})
	})
	service := c.Deploy("service", gangOf(3), gpus(8), in("q"), inNamespace(capped))
	c.Waits(service, WaitingForMembers, "2 of the 3", "exceeded quota: two-pods")
	c.Delete(service)
	job := c.Job("job", gangOf(3), gpus(8), in("q"), inNamespace(capped))
	c.Waits(job, WaitingForMembers, "2 of the 3", "ResourceQuota")

	c.NextSecond()
	c.Runs(c.Job("whole", gangOf(3), gpus(8), in("q")), 3)
	c.Reserves("q", gpus(0))
	c.NeverBound(narrow, service, job)
}
