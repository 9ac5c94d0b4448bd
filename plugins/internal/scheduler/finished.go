package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/describe"
)

// finishedPods is for a new leader, under the lock. Some of them may have ended while nobody kept the record.
func (d *Driver) finishedPods() (finished []journal.Finished) {
	users := map[cluster.GangKey]string{}
	for _, store := range d.owners.FinishedPods {
		for _, object := range store.List() {
			pod := object.(*corev1.Pod)
			// The core meters a pod until its own watch tells of the end.
			if pod.Spec.NodeName == "" || pod.Status.StartTime == nil || d.state.Pod(pod.UID) != nil {
				continue
			}
			spec := workload.FinishedPod(pod, d.owners.Locate(pod, cluster.GangKey{}))
			if _, known := users[spec.GangKey]; !known {
				users[spec.GangKey] = describe.Gang(&d.owners, spec.GangKey, slices.Values([]*cluster.Pod{{PodSpec: spec}}), time.Now()).User
			}
			if spec.Admitted != "" {
				finished = append(finished, journal.FinishedAt(spec, users[spec.GangKey], workload.FinishedAt(pod)))
			}
		}
	}
	return finished
}
