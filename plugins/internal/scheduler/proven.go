package scheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/plugins/internal/placement"
)

// A member's cycle would only repeat its trial if nothing has changed since, but for its siblings' being assumed, and if
// no plugin has anything to reserve or bind for it. Such a member is proven, and passes only Muster's own hooks.

type schedulePodFunc = func(context.Context, framework.Framework, fwk.CycleState, *framework.QueuedPodInfo) (kubescheduler.ScheduleResult, error)

// sparingProven stands in for kube-scheduler's search for a node.
func (d *Driver) sparingProven(search schedulePodFunc) schedulePodFunc {
	return func(ctx context.Context, plugins framework.Framework, state fwk.CycleState, info *framework.QueuedPodInfo) (kubescheduler.ScheduleResult, error) {
		if own, is := plugins.(*profile); is && own.known && !placement.HasClaims(info.Pod) {
			if a, planned := d.admit(ctx, info.Pod.UID); planned && a.Devices == nil && !d.surprised.Load() {
				state.Write(assignmentKey, &assignment{Assignment: a, proven: true})
				return kubescheduler.ScheduleResult{SuggestedHost: a.Node, EvaluatedNodes: 1, FeasibleNodes: 1}, nil
			}
		}
		return search(ctx, plugins, state, info)
	}
}

func proven(state fwk.CycleState) bool {
	a := assignmentIn(state)
	return a != nil && a.proven
}

func (p *profile) RunReservePluginsReserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if proven(state) {
		return plugin{p.driver}.Reserve(ctx, state, pod, node)
	}
	return p.Framework.RunReservePluginsReserve(ctx, state, pod, node)
}

func (p *profile) RunPreBindPreFlights(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if proven(state) {
		return fwk.NewStatus(fwk.Skip)
	}
	return p.Framework.RunPreBindPreFlights(ctx, state, pod, node)
}
