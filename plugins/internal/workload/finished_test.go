package workload

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func disruptedBy(reason string) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
}

func TestHowAPodEnded(t *testing.T) {
	const clean, failed = corev1.PodSucceeded, corev1.PodFailed
	for name, test := range map[string]struct {
		status             corev1.PodStatus
		succeeded, refused bool
	}{
		"a success":                      {status: corev1.PodStatus{Phase: clean}, succeeded: true},
		"a victim that finishes in time": {status: corev1.PodStatus{Phase: clean, Conditions: disruptedBy(corev1.PodReasonPreemptionByScheduler)}, succeeded: true},
		"a shutdown, by its condition":   {status: corev1.PodStatus{Phase: clean, Conditions: disruptedBy(corev1.PodReasonTerminationByKubelet)}},
		"a shutdown, by its reason":      {status: corev1.PodStatus{Phase: clean, Reason: "Terminated"}},
		"a failure":                      {status: corev1.PodStatus{Phase: failed}},
		"a deadline":                     {status: corev1.PodStatus{Phase: failed, Reason: "DeadlineExceeded"}},
		"an eviction under pressure":     {status: corev1.PodStatus{Phase: failed, Reason: "Evicted", Message: "The node was low on resource: memory."}},
		"a refusal under pressure":       {status: corev1.PodStatus{Phase: failed, Reason: "Evicted", Message: "Pod was rejected: The node had condition: [DiskPressure]."}, refused: true},
		"a device plugin that fails":     {status: corev1.PodStatus{Phase: failed, Reason: "UnexpectedAdmissionError"}, refused: true},
		"a shortage":                     {status: corev1.PodStatus{Phase: failed, Reason: "OutOfnvidia.com/gpu"}, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			pod, started := aPod(), metav1.NewTime(dawn.Add(time.Hour))
			pod.Spec.NodeName, pod.Status = "node", test.status
			pod.Status.StartTime = &started
			// An informer may transform an object again.
			for trims := range 3 {
				at, refused := Refusal(pod)
				if Succeeded(pod) != test.succeeded || refused != test.refused || refused && !at.Equal(started.Time) {
					t.Errorf("after %d trims: succeeded is %t, refused is %t at %s", trims, Succeeded(pod), refused, at)
				}
				if _, err := TrimFinished(pod); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
