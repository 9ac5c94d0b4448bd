package scheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// profile is one of Muster's, as kube-scheduler's cycle sees it.
type profile struct{ framework.Framework }

// RunPreBindPlugins stops waiting for a member's volumes or devices as soon as its plan has failed.
func (p *profile) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	plan := assignmentIn(state).Plan
	go func() {
		select {
		case <-plan.Decided():
			if !plan.Open() {
				cancel()
			}
		case <-ctx.Done():
		}
	}()
	return p.Framework.RunPreBindPlugins(ctx, state, pod, node)
}

// EventRecorder drops the cycle's event for each pod, since each gang has one. Plugins keep the real recorder.
func (p *profile) EventRecorder() events.EventRecorderLogger { return silence{} }

type silence struct{}

func (silence) Eventf(_, _ runtime.Object, _, _, _, _ string, _ ...any) {}

func (silence) WithLogger(klog.Logger) events.EventRecorderLogger { return silence{} }
