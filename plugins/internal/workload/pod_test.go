package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func TestARecordCountsOnlyOnABoundPod(t *testing.T) {
	pod := aPod(v1alpha1.AdmittedQueueAnnotation+": q", v1alpha1.BackfillUntilAnnotation+": 2030-01-01T00:00:00Z")
	if spec := Pod(pod, Place{}); spec.Admitted != "" || !spec.BackfillUntil.IsZero() {
		t.Errorf("a pending pod is admitted to %q and backfills until %s", spec.Admitted, spec.BackfillUntil)
	}
	pod.Spec.NodeName = "node"
	if spec := Pod(pod, Place{}); spec.Admitted != "q" || !spec.BackfillUntil.Equal(dawn) {
		t.Errorf("a bound pod is admitted to %q and backfills until %s", spec.Admitted, spec.BackfillUntil)
	}
}

func TestOnlyMustersOwnMarkMakesAVictim(t *testing.T) {
	for message, want := range map[string]bool{EvictionPrefix + "preempted": true, "Eviction API: evicting": false} {
		pod := aPod()
		pod.Spec.NodeName = "node"
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Message: message, LastTransitionTime: metav1.NewTime(dawn),
		}}
		if got := !Pod(pod, Place{}).Evicted.IsZero(); got != want {
			t.Errorf("with %q, evicted is %t", message, got)
		}
	}
}
