package writeback

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
)

var longAgo = metav1.NewTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))

// writtenNotice is one whose pod says it already.
func writtenNotice() effect.Notice {
	notice := effect.Notice{Pod: podNamed("p"), Wait: explain.Waitf(v1alpha1.WaitingForVictims, "room is reserved"), Nominated: "node"}
	notice.Pod.Status = corev1.PodStatus{NominatedNodeName: "node", Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: string(notice.Reason), Message: notice.Message, LastTransitionTime: longAgo,
	}}}
	return notice
}

func onlyCondition(t *testing.T, patch *statusPatch) corev1.PodCondition {
	t.Helper()
	if patch == nil || len(patch.Conditions) != 1 || patch.NominatedNodeName != nil {
		t.Fatalf("the patch is %+v, not one condition", patch)
	}
	return patch.Conditions[0]
}

func TestANoticeWithNothingNewCostsNoWrite(t *testing.T) {
	for _, notice := range []effect.Notice{writtenNotice(), {Pod: writtenNotice().Pod}} {
		if patch := noticePatch(notice); patch != nil {
			t.Errorf("%+v is written as %+v", notice.Wait, patch)
		}
	}
}

func TestOnlyAWaitForNodesAsksAutoscalersForMore(t *testing.T) {
	for reason, want := range map[v1alpha1.Reason]string{
		v1alpha1.WaitingForNodes: corev1.PodReasonUnschedulable,
		v1alpha1.WaitingForQuota: string(v1alpha1.WaitingForQuota),
	} {
		got := onlyCondition(t, noticePatch(effect.Notice{Pod: podNamed("p"), Wait: explain.Waitf(reason, "why")}))
		if got.Type != corev1.PodScheduled || got.Status != corev1.ConditionFalse || got.Reason != want || got.Message != "why" {
			t.Errorf("%s is written as %+v", reason, got)
		}
	}
}

func TestAnotherMessageKeepsTheTimeSinceWhichThePodWaits(t *testing.T) {
	notice := writtenNotice()
	notice.Message = "something else"
	if got := onlyCondition(t, noticePatch(notice)); got.Message != notice.Message || !got.LastTransitionTime.Equal(&longAgo) {
		t.Errorf("the condition is %+v", got)
	}
}

func TestANominationIsWithdrawnWithoutTouchingTheCondition(t *testing.T) {
	notice := writtenNotice()
	notice.Nominated = ""
	if patch := noticePatch(notice); patch == nil || patch.NominatedNodeName == nil || *patch.NominatedNodeName != "" || patch.Conditions != nil {
		t.Errorf("the patch is %+v", patch)
	}
}
