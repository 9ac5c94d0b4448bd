package operator

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

const (
	rayClusterName  = "ray.io/cluster"
	rayNodeType     = "ray.io/node-type"
	rayGroup        = "ray.io/group"
	rayReplicaIndex = "ray.io/worker-group-replica-index"
	rayHostIndex    = "ray.io/replica-host-index"

	rayHead, rayHeadGroup = "head", "headgroup"
)

type storedRayCluster struct {
	Spec struct {
		Suspend     bool `json:"suspend"`
		Autoscaling bool `json:"enableInTreeAutoscaling"`
		Head        struct {
			Template template `json:"template"`
		} `json:"headGroupSpec"`
		Workers []rayWorkerGroup `json:"workerGroupSpecs"`
	} `json:"spec"`
}

type rayWorkerGroup struct {
	Name        string   `json:"groupName"`
	Suspend     bool     `json:"suspend"`
	Replicas    *int64   `json:"replicas"`
	MinReplicas *int64   `json:"minReplicas"`
	MaxReplicas *int64   `json:"maxReplicas"`
	Hosts       *int64   `json:"numOfHosts"`
	Template    template `json:"template"`
}

func readRayCluster(o *Object, stored *storedRayCluster) error {
	spec := &stored.Spec
	o.Stopped = spec.Suspend
	o.Parts = []Part{{
		Role: rayHeadGroup, Size: 1, Minimum: 1, Leads: true, Path: []string{"spec", "headGroupSpec", "template"},
		Template: spec.Head.Template.read(labels.Set{rayClusterName: o.Name, rayNodeType: rayHead, rayGroup: rayHeadGroup}),
	}}
	for i := range spec.Workers {
		group := &spec.Workers[i]
		least, hosts := count(group.MinReplicas, 0), max(1, count(group.Hosts, 1))
		replicas := max(least, min(count(group.Replicas, 0), count(group.MaxReplicas, mostPods)))
		if group.Suspend {
			least, replicas = 0, 0
		} else if !spec.Autoscaling {
			least = replicas
		}
		o.Parts = append(o.Parts, Part{
			Role: annotation.RoleName(group.Name), Size: min(replicas*hosts, mostPods), Minimum: min(least*hosts, mostPods), Replica: hosts,
			Template: group.Template.read(labels.Set{rayClusterName: o.Name, rayNodeType: Worker, rayGroup: group.Name}),
			Path:     []string{"spec", "workerGroupSpecs", strconv.Itoa(i), "template"},
		})
	}
	return nil
}

type storedRayJob struct {
	Spec struct {
		Suspend               bool   `json:"suspend"`
		ShutsDown             bool   `json:"shutdownAfterJobFinishes"`
		ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds"`
	} `json:"spec"`
}

func readRayJob(o *Object, stored *storedRayJob) error {
	o.Stopped = stored.Spec.Suspend
	// Otherwise the cluster outlives the job.
	if stored.Spec.ShutsDown {
		o.ActiveDeadlineSeconds = stored.Spec.ActiveDeadlineSeconds
	}
	return nil
}

func rayMember(pod *corev1.Pod) Member {
	nodeType := pod.Labels[rayNodeType]
	// The Job that cleans up Redis has a node type too.
	if !slices.Contains([]string{rayHead, Worker}, nodeType) {
		return Member{Index: NoIndex}
	}
	return Member{
		Kind: RayCluster, Object: pod.Labels[rayClusterName], Role: annotation.RoleName(pod.Labels[rayGroup]), Leads: nodeType == rayHead,
		Replica: ParseIndex(pod.Labels[rayReplicaIndex]), Index: max(0, ParseIndex(pod.Labels[rayHostIndex])),
	}
}
