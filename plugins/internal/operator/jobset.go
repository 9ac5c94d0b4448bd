package operator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

// The keys on a JobSet's Jobs and pods.
const (
	jobSetPrefix         = "jobset.sigs.k8s.io/"
	JobSetName           = jobSetPrefix + "jobset-name"
	JobSetUID            = jobSetPrefix + "jobset-uid"
	JobSetAttempt        = jobSetPrefix + "restart-attempt"
	JobSetGlobalReplicas = jobSetPrefix + "global-replicas"
	JobSetReplicatedJob  = jobSetPrefix + "replicatedjob-name"
	JobSetJobKey         = jobSetPrefix + "job-key"
	JobSetExclusive      = "alpha." + jobSetPrefix + "exclusive-topology"
	// JobSetNodeSelector makes exclusive placement a matter of labels on nodes, so that all pods come at once.
	JobSetNodeSelector = "alpha." + jobSetPrefix + "node-selector"
	JobSetJobIndex     = jobSetPrefix + "job-index"
)

// Jobs is one of a JobSet's replicated Jobs.
type Jobs struct {
	// ObjectMeta is that of their template.
	metav1.ObjectMeta
	Replicas int
	// Attempt is how often the JobSet has restarted.
	Attempt int
	// They are created once the roles in AfterReady run, and those in AfterComplete have completed.
	AfterReady, AfterComplete []string
}

type storedJobSet struct {
	Spec struct {
		Suspend       bool `json:"suspend"`
		StartupPolicy struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
		ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
	} `json:"spec"`
	Status struct {
		Restarts   int         `json:"restarts"`
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type replicatedJob struct {
	Name      string `json:"name"`
	Replicas  *int64 `json:"replicas"`
	DependsOn []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"dependsOn"`
	Template struct {
		Metadata metadata `json:"metadata"`
		Spec     struct {
			Parallelism *int64   `json:"parallelism"`
			Completions *int64   `json:"completions"`
			Template    template `json:"template"`
		} `json:"spec"`
	} `json:"template"`
}

func readJobSet(o *Object, stored *storedJobSet) error {
	o.Stopped = stored.Spec.Suspend || holds(stored.Status.Conditions, "Completed", "Failed")
	for i := range stored.Spec.ReplicatedJobs {
		replicated := &stored.Spec.ReplicatedJobs[i]
		meta, spec := replicated.Template.Metadata, &replicated.Template.Spec
		jobs := &Jobs{
			ObjectMeta: metav1.ObjectMeta{Name: replicated.Name, Labels: meta.Labels, Annotations: meta.Annotations},
			Replicas:   count(replicated.Replicas, 1), Attempt: stored.Status.Restarts,
		}
		for _, dependency := range replicated.DependsOn {
			if name := annotation.RoleName(dependency.Name); dependency.Status == "Complete" {
				jobs.AfterComplete = append(jobs.AfterComplete, name)
			} else {
				jobs.AfterReady = append(jobs.AfterReady, name)
			}
		}
		if stored.Spec.StartupPolicy.Order == "InOrder" && i > 0 {
			jobs.AfterReady = append(jobs.AfterReady, o.Parts[i-1].Role)
		}
		each := min(count(spec.Parallelism, 1), count(spec.Completions, mostPods))
		size := min(each*jobs.Replicas, mostPods)
		o.Parts = append(o.Parts, Part{
			Role: annotation.RoleName(replicated.Name), Size: size, Minimum: size, Replica: each, Jobs: jobs,
			Template: spec.Template.read(labels.Set{JobSetName: o.Name, JobSetUID: string(o.UID), JobSetReplicatedJob: replicated.Name}),
		})
	}
	return nil
}
