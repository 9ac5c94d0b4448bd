package scheduler

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

func (f *fixture) preEnqueue(pod *corev1.Pod) *fwk.Status { return f.hooks.PreEnqueue(f.ctx, pod) }

func (f *fixture) permit(pod *corev1.Pod) *fwk.Status {
	f.t.Helper()
	status, wait := f.hooks.Permit(f.ctx, nil, pod, "node")
	if wait != time.Duration(0) || status.IsWait() {
		f.t.Errorf("pod %s waits in Permit, which costs a write", pod.Name)
	}
	return status
}

func (f *fixture) passes(status *fwk.Status) {
	f.t.Helper()
	if !status.IsSuccess() {
		f.t.Errorf("the pod is refused: %v", status)
	}
}

func (f *fixture) refuses(status *fwk.Status, phrases ...string) {
	f.t.Helper()
	if !status.IsRejected() {
		f.t.Fatalf("the pod is not refused: %v", status)
	}
	mentions(f.t, status.Message(), phrases...)
}

func mentions(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q lacks %q", text, phrase)
		}
	}
}

func TestPreEnqueueRefusesAGangUntilItHasItsMinimum(t *testing.T) {
	f := newFixture(t)
	pods := f.gang("trio", 2, 3)
	f.refuses(f.preEnqueue(pods[0]), "2 of the 3")
	f.gang("trio", 1, 3)
	f.passes(f.preEnqueue(pods[0]))
}

func TestPreEnqueueDoesNotCountAGatedMember(t *testing.T) {
	f := newFixture(t)
	free := f.gang("pair", 1, 2)
	gated := f.gang("pair", 1, 2, func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/data"}} })
	f.refuses(f.preEnqueue(free[0]), "1 of the 2", "gates")
	f.refuses(f.preEnqueue(gated[0]))
}

func TestPreEnqueueRefusesAGangUntilItsQueueHasQuotaForAllOfIt(t *testing.T) {
	f := newFixture(t)
	f.limitCPUs(3)
	others := f.gang("others", 2, 1, running)
	pods := f.gang("pair", 2, 2)
	f.refuses(f.preEnqueue(pods[0]), "2 cpu", "limit of 3")
	f.remove(others[0])
	f.passes(f.preEnqueue(pods[0]))
}

func TestPreEnqueuePassesAGangThatMayPreemptForItsQuota(t *testing.T) {
	f := newFixture(t)
	f.limitCPUs(2)
	f.gang("others", 2, 1, running)
	urgent := func(p *corev1.Pod) { p.Spec.Priority = new(int32(1)) }
	f.passes(f.preEnqueue(f.gang("urgent", 2, 2, urgent)[0]))
	f.refuses(f.preEnqueue(f.gang("too-large", 3, 3, urgent)[0]), "3 cpu", "limit of 2")
}

func TestBothHooksPassAPlacedGangThatFillsItsLimit(t *testing.T) {
	f := newFixture(t)
	f.limitCPUs(2)
	pods := f.gang("pair", 2, 2)
	f.place(2)
	for _, pod := range pods {
		f.passes(f.preEnqueue(pod))
		f.passes(f.permit(pod))
	}
}

func TestBothHooksRefuseAPodThatIsNotKnown(t *testing.T) {
	f := newFixture(t)
	f.refuses(f.preEnqueue(podOfOneCPU("stranger")))
	f.refuses(f.permit(podOfOneCPU("stranger")))
}

func TestPermitRefusesAPodThatIsNotPlaced(t *testing.T) {
	f := newFixture(t)
	f.refuses(f.permit(f.gang("pair", 2, 2)[0]))
}

func TestPermitRefusesAGangThatLostAPlacedMember(t *testing.T) {
	f := newFixture(t)
	pods := f.gang("pair", 2, 2)
	f.place(2)
	f.remove(pods[1])
	f.refuses(f.permit(pods[0]))
}

func TestPermitCallsOffThePlanOfAGangThatLostABoundMember(t *testing.T) {
	f := newFixture(t)
	bound := f.gang("trio", 1, 3, running)
	pods := f.gang("trio", 2, 3)
	f.place(2)
	f.passes(f.permit(pods[0]))
	f.remove(bound[0])
	f.refuses(f.permit(pods[1]), "2 of the 3")
	if f.assigned(pods[0].UID) {
		t.Error("the member that had passed can still bind")
	}
}

func TestPermitCallsOffAPlanWhoseLimitWasLowered(t *testing.T) {
	f := newFixture(t)
	f.limitCPUs(2)
	pods := f.gang("pair", 2, 2)
	f.place(2)
	f.passes(f.permit(pods[0]))
	f.limitCPUs(1)
	f.refuses(f.permit(pods[1]), "2 cpu", "limit of 1")
	if f.assigned(pods[0].UID) {
		t.Error("the member that had passed can still bind")
	}
}
