package workload

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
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

func TestAPodThatIsReadAgainIsAsIfNew(t *testing.T) {
	cpus := func(n string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(n)}
	}
	resize := func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = cpus("2") }
	for name, test := range map[string]struct {
		before, after int64
		change        func(*corev1.Pod)
	}{
		"a bind":                      {1, 1, func(p *corev1.Pod) { p.Spec.NodeName = "node" }},
		"a resize":                    {1, 2, resize},
		"a resize with no generation": {0, 0, resize},
		"what the kubelet allocated": {1, 1, func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", AllocatedResources: cpus("3"), Resources: &corev1.ResourceRequirements{Requests: cpus("3")}}}
		}},
	} {
		pod := aPod()
		pod.Generation, pod.Spec.Containers = test.before, []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Requests: cpus("1")}}}
		changed := pod.DeepCopy()
		changed.Generation = test.after
		test.change(changed)
		for _, step := range [][2]*corev1.Pod{{pod, changed}, {changed, pod}} {
			known := &cluster.Pod{PodSpec: Pod(step[0], Place{})}
			if got, want := PodAgain(step[1], Place{}, known), Pod(step[1], Place{}); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: the request is %v and the shape %d, want %v and %d", name, got.Request, got.Shape, want.Request, want.Shape)
			}
		}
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
