package scheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/plugins/internal/devices"
)

// profile is one of Muster's, as kube-scheduler's cycle sees it.
type profile struct {
	framework.Framework
	driver *Driver
	// known means that it has no plugin of a third party's that could refuse a pod.
	known bool
}

// RunPreFilterPlugins gives a member just the devices of its plan.
func (p *profile) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	if p.driver.devices == nil {
		return p.Framework.RunPreFilterPlugins(ctx, state, pod)
	}
	result, status, refusing := p.Framework.RunPreFilterPlugins(ctx, state, devices.WithoutClaims(pod))
	if a := assignmentIn(state); status.IsSuccess() && a.Devices != nil {
		a.claims, status = p.driver.devices.Cycle.PreFilter(ctx, state, pod, a.Devices)
	}
	return result, status, refusing
}

// RunReservePluginsUnreserve frees a member's devices too. kube-scheduler leaves them allocated until a later try fails.
func (p *profile) RunReservePluginsUnreserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	if proven(state) {
		return
	}
	p.Framework.RunReservePluginsUnreserve(ctx, state, pod, node)
	if a := assignmentIn(state); a != nil && a.preBinding && a.Devices != nil {
		p.driver.devices.Leave(ctx, pod)
	}
}

// RunPreBindPlugins stops waiting for a member's volumes or devices as soon as its plan has failed.
func (p *profile) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if proven(state) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := assignmentIn(state)
	plan := a.Plan
	go func() {
		select {
		case <-plan.Decided():
			if !plan.Open() {
				cancel()
			}
		case <-ctx.Done():
		}
	}()
	a.preBinding = true
	if a.Devices != nil {
		if err := a.claims.Prepare(ctx, p.driver.devices.Claims, pod); err != nil {
			return fwk.AsStatus(err)
		}
	}
	return p.Framework.RunPreBindPlugins(ctx, state, pod, node)
}

// EventRecorder drops the cycle's event for each pod, since each gang has one. Plugins keep the real recorder.
func (p *profile) EventRecorder() events.EventRecorderLogger { return silence{} }

type silence struct{}

func (silence) Eventf(_, _ runtime.Object, _, _, _, _ string, _ ...any) {}

func (silence) WithLogger(klog.Logger) events.EventRecorderLogger { return silence{} }
