package writeback

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
)

// podGroupRetry is the pause after a write to a PodGroup has failed.
const podGroupRetry = 3 * time.Second

// GangChanged is for a change to a gang or one of its pods.
func (w *Writer) GangChanged(key cluster.GangKey) {
	if workload.IsCoscheduling(key) && w.started.Load() {
		w.podGroups.AddAfter(key, statusPeriod)
	}
}

func (w *Writer) writePodGroups(ctx context.Context) {
	context.AfterFunc(ctx, w.podGroups.ShutDown)
	for _, key := range w.config.Source.PodGroups() {
		w.GangChanged(key)
	}
	for key, done := w.podGroups.Get(); !done; key, done = w.podGroups.Get() {
		if err := w.writePodGroup(ctx, key); err != nil && !apiclient.Moot(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot write a PodGroup's status", "namespace", key.Namespace, "name", key.Name)
			w.podGroups.AddAfter(key, podGroupRetry)
		}
		w.podGroups.Done(key)
	}
}

// groupStatus is the fields that Muster writes, with their zeros.
type groupStatus struct {
	Phase     coscheduling.PodGroupPhase `json:"phase"`
	Running   int32                      `json:"running"`
	Succeeded int32                      `json:"succeeded"`
	Failed    int32                      `json:"failed"`
}

// writePodGroup leaves alone a PodGroup that has none of Muster's pods, since it may be another scheduler's.
func (w *Writer) writePodGroup(ctx context.Context, key cluster.GangKey) error {
	group, pods := w.config.Source.PodGroup(key)
	if group == nil {
		return nil
	}
	was, status := group.Status, statusOf(group, pods)
	if len(pods) == 0 && !wrote(group) || status == (groupStatus{was.Phase, was.Running, was.Succeeded, was.Failed}) {
		return nil
	}
	patch, err := json.Marshal(map[string]groupStatus{"status": status})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	_, err = w.config.PodGroups.In(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	return err
}

const fieldManager = "muster"

// wrote reports whether the status is Muster's, and says that pods are active.
func wrote(group *workload.OperatorGroup) bool {
	active := group.Status.Phase == coscheduling.PodGroupRunning || group.Status.Phase == coscheduling.PodGroupScheduling
	for _, entry := range group.ManagedFields {
		if entry.Manager == fieldManager {
			return active
		}
	}
	return false
}

func statusOf(group *workload.OperatorGroup, pods []*corev1.Pod) (status groupStatus) {
	var active, bound int32
	for _, pod := range pods {
		switch phase := pod.Status.Phase; {
		case phase == corev1.PodSucceeded && !workload.Interrupted(pod):
			status.Succeeded++
			continue
		case phase == corev1.PodSucceeded, phase == corev1.PodFailed:
			status.Failed++
			continue
		case phase == corev1.PodRunning:
			status.Running++
		}
		if active++; pod.Spec.NodeName != "" {
			bound++
		}
	}
	switch minimum := max(1, group.Spec.MinMember); {
	case active == 0 && status.Succeeded >= minimum:
		status.Phase = coscheduling.PodGroupFinished
	case active == 0 && status.Failed > 0:
		status.Phase = coscheduling.PodGroupFailed
	case status.Running > 0 && status.Running+status.Succeeded >= minimum:
		status.Phase = coscheduling.PodGroupRunning
	case bound > 0:
		status.Phase = coscheduling.PodGroupScheduling
	default:
		status.Phase = coscheduling.PodGroupPending
	}
	return status
}
