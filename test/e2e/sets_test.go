package e2e

import (
	"maps"
	"strconv"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
)

const jobSetKeys = "jobset.sigs.k8s.io/"

// JobOfSet creates a Job of a JobSet that the scheduler cannot read, and returns the Job. It is for the states that
// the real operator passes through too quickly.
func (c *testCluster) JobOfSet(set, name string, jobs, attempt int, options ...workloadOption) *workload {
	c.t.Helper()
	labels := map[string]string{
		jobSetKeys + "jobset-name": set, jobSetKeys + "jobset-uid": "00000000-0000-0000-0000-000000000001",
		jobSetKeys + "global-replicas": strconv.Itoa(jobs), jobSetKeys + "restart-attempt": strconv.Itoa(attempt),
	}
	return c.Job(set+"-"+name, append(options, indexedJob(), withJob(func(j *batchv1.Job) {
		j.Labels, j.OwnerReferences = labels, controlledBy("jobset.x-k8s.io/v1alpha2", "JobSet", set)
		maps.Copy(j.Spec.Template.Labels, labels)
	}))...)
}

func (c *testCluster) jobSetWorkload(name string) *workload {
	return &workload{Namespace: c.Namespace, Name: name, Gang: "jobset-" + name, Selector: jobSetKeys + "jobset-name=" + name}
}

func TestAJobSetThatCannotBeReadWaitsForAllItsJobs(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	set := c.jobSetWorkload("set")
	c.JobOfSet("set", "driver", 2, 0, cpus("1"))
	c.Waits(set, WaitingForMembers, "1 of the JobSet's 2 Jobs")

	c.JobOfSet("set", "workers", 2, 0, replicas(2), gpus(8))
	c.Runs(set, 3)
}
