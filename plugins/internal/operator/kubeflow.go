package operator

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

type runPolicy struct {
	Suspend               bool   `json:"suspend"`
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds"`
	SchedulingPolicy      struct {
		MinAvailable *int64 `json:"minAvailable"`
		Queue        string `json:"queue"`
	} `json:"schedulingPolicy"`
}

type replicaSpec struct {
	Replicas      *int64               `json:"replicas"`
	RestartPolicy corev1.RestartPolicy `json:"restartPolicy"`
	Template      template             `json:"template"`
}

type jobStatus struct {
	Conditions []condition `json:"conditions"`
	// Replicas has the replica types that have been created.
	Replicas map[string]struct{} `json:"replicaStatuses"`
}

func (p *runPolicy) read(o *Object, status jobStatus) {
	o.Stopped, o.Completes = p.Suspend || holds(status.Conditions, "Succeeded", "Failed"), true
	o.Queue, o.QueueField = p.SchedulingPolicy.Queue, "spec.runPolicy.schedulingPolicy.queue"
	o.Minimum = count(p.SchedulingPolicy.MinAvailable, 0)
}

// readReplicas takes the default number of workers, in which the operators differ.
func readReplicas(o *Object, specs map[string]replicaSpec, field, operator, roleLabel string, workers int) {
	for _, replicaType := range slices.Sorted(maps.Keys(specs)) {
		spec, role := specs[replicaType], annotation.RoleName(replicaType)
		part := Part{Role: role, Size: count(spec.Replicas, 1), Leads: role == launcher || role == master}
		if role == Worker {
			part.Size = count(spec.Replicas, workers)
		}
		part.Template = spec.Template.read(labels.Set{kubeflowOperator: operator, kubeflowJobName: o.Name, roleLabel: role})
		part.Minimum, part.Template.Spec.RestartPolicy = part.Size, cmp.Or(spec.RestartPolicy, corev1.RestartPolicyNever)
		part.Path = []string{"spec", field, replicaType, "template"}
		o.Parts = append(o.Parts, part)
	}
}

type storedMPIJob struct {
	Spec struct {
		RunPolicy              runPolicy              `json:"runPolicy"`
		Replicas               map[string]replicaSpec `json:"mpiReplicaSpecs"`
		LauncherCreationPolicy string                 `json:"launcherCreationPolicy"`
		RunLauncherAsWorker    bool                   `json:"runLauncherAsWorker"`
	} `json:"spec"`
	Status jobStatus `json:"status"`
}

func readMPIJob(o *Object, stored *storedMPIJob) error {
	spec := &stored.Spec
	spec.RunPolicy.read(o, stored.Status)
	readReplicas(o, spec.Replicas, "mpiReplicaSpecs", mpiOperator, kubeflowJobRole, 0)
	// The operator waits for all workers to be ready under every policy but this one, which is the default.
	waits := cmp.Or(spec.LauncherCreationPolicy, "AtStartup") != "AtStartup"
	if part := o.Part(launcher); part != nil {
		part.Later = waits
	}
	_, launched := stored.Status.Replicas["Launcher"]
	if workers := o.Part(Worker); workers != nil {
		if spec.RunLauncherAsWorker {
			workers.FirstIndex = 1
		}
		if workers.Awaited = waits && !launched; o.Minimum > 0 {
			workers.Minimum = min(workers.Size, o.Minimum-workers.FirstIndex)
		}
	}
	return nil
}

type storedPyTorchJob struct {
	Spec struct {
		RunPolicy     runPolicy              `json:"runPolicy"`
		Replicas      map[string]replicaSpec `json:"pytorchReplicaSpecs"`
		ElasticPolicy struct {
			MinReplicas *int64 `json:"minReplicas"`
		} `json:"elasticPolicy"`
	} `json:"spec"`
	Status jobStatus `json:"status"`
}

func readPyTorchJob(o *Object, stored *storedPyTorchJob) error {
	spec := &stored.Spec
	spec.RunPolicy.read(o, stored.Status)
	o.ActiveDeadlineSeconds = spec.RunPolicy.ActiveDeadlineSeconds
	readReplicas(o, spec.Replicas, "pytorchReplicaSpecs", pyTorchOperator, kubeflowReplicaType, 1)
	// Both numbers count the master, which trains like any worker.
	if nodes, workers := cmp.Or(o.Minimum, count(spec.ElasticPolicy.MinReplicas, 0)), o.Part(Worker); nodes > 0 && workers != nil {
		if part := o.Part(master); part != nil {
			nodes -= part.Size
		}
		workers.Minimum = max(0, min(workers.Size, nodes))
	}
	return nil
}

type storedTrainJob struct {
	Spec struct {
		Suspend bool `json:"suspend"`
	} `json:"spec"`
}

// readTrainJob leaves sizes and templates to the JobSet, in which the Trainer has merged them with its runtime's.
func readTrainJob(o *Object, stored *storedTrainJob) error {
	o.Stopped = stored.Spec.Suspend
	return nil
}
