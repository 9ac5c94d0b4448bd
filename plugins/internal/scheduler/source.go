package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/workload"
)

// source is the Driver as its writer sees it.
type source struct{ *Driver }

func (s source) Notices(key cluster.GangKey) (subject effect.Subject, wait explain.Wait, notices []effect.Notice) {
	s.read(func() { subject, wait, notices = s.state.Notices(key) })
	for i := range notices {
		// The core knows a member that has a plan only as it was placed, and kube-scheduler has nominated it since.
		if notice := &notices[i]; notice.Placed {
			if latest := s.stillUnbound(notice.Pod); latest != nil {
				notice.Pod, notice.Nominated = latest, latest.Status.NominatedNodeName
			}
		}
	}
	return subject, wait, notices
}

// stillUnbound returns the pod as the informer has it, or nil if it is bound or gone.
func (d *Driver) stillUnbound(pod *corev1.Pod) *corev1.Pod {
	latest, err := d.pods.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || latest.UID != pod.UID || latest.Spec.NodeName != "" {
		return nil
	}
	return latest
}

func (s source) Assigned(uid types.UID) bool { return s.assigned(uid) }

func (s source) CountsEvictions(pod *corev1.Pod) bool {
	return s.args[pod.Spec.SchedulerName].CountEvictions
}

func (s source) Queue(name string) *v1alpha1.Queue {
	item, _, _ := s.queueStore.GetByKey(name) // An informer's store never fails.
	queue, _ := item.(*v1alpha1.Queue)
	return queue
}

func (s source) PodGroup(key cluster.GangKey) (group *workload.OperatorGroup, pods []*corev1.Pod) {
	s.update(func() {
		group, pods = s.owners.CoschedulingGroup(key), s.owners.Finished(key)
		for _, p := range s.state.Members(key) {
			pods = append(pods, p.Object)
		}
	})
	return group, pods
}

func (s source) PodGroups() (keys []cluster.GangKey) {
	s.update(func() {
		if s.owners.CoschedulingGroups == nil {
			return
		}
		for _, item := range s.owners.CoschedulingGroups.List() {
			group := item.(*workload.OperatorGroup)
			keys = append(keys, workload.CoschedulingKey(group.Namespace, group.Name))
		}
	})
	return keys
}
