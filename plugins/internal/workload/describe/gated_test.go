package describe

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func TestAnOldGatedPodGivesItsGangNoPlaceInLine(t *testing.T) {
	label := v1alpha1.GangLabel + "=g"
	old := with(aPod("old", label), func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/data"}} })
	_, spec, err := objects{old, with(aPod("new", label), later)}.describe()
	if want := dawn.Add(time.Hour); err != nil || !spec.Created.Equal(want) {
		t.Errorf("the gang stands in line since %s, not %s; the error is %v", spec.Created, want, err)
	}
}
