package twin

import (
	"reflect"
	"runtime"
	"testing"
	"weak"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPodsShareWhatIsEqualAndKeepTheRest(t *testing.T) {
	newPod := func(token, cpu string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"token": token}}, Spec: corev1.PodSpec{
			Volumes: []corev1.Volume{{Name: token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}}},
			Containers: []corev1.Container{{
				VolumeMounts: []corev1.VolumeMount{{Name: token}},
				Resources:    corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
			}},
		}}
	}
	transform, pods := Transform(), []*corev1.Pod{newPod("a", "1"), newPod("b", "1"), newPod("b", "2"), newPod("b", "2"), {}}
	var want []*corev1.Pod
	for _, pod := range pods {
		want, pod.ManagedFields = append(want, pod.DeepCopy()), []metav1.ManagedFieldsEntry{{}}
		if _, err := transform(pod); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, pods); diff != "" {
		t.Error(diff)
	}
	requests := func(i int) uintptr { return reflect.ValueOf(pods[i].Spec.Containers[0].Resources.Requests).Pointer() }
	if requests(0) != requests(1) || pods[0].Spec.Volumes[0].Projected != pods[1].Spec.Volumes[0].Projected {
		t.Error("pods that differ in their token's name share neither their requests nor its source")
	}
	if &pods[2].Spec.Containers[0] != &pods[3].Spec.Containers[0] {
		t.Error("equal pods do not share their containers")
	}
}

func TestOwnersShareWhatIsEqualInTheirTemplates(t *testing.T) {
	transform := TransformOwners()
	var sets []*appsv1.ReplicaSet
	for _, image := range []string{"a", "b", "b"} {
		set := &appsv1.ReplicaSet{}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Image: image, Args: []string{"train"}}}
		want := set.DeepCopy()
		set.ManagedFields = []metav1.ManagedFieldsEntry{{}}
		if _, err := transform(set); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, set); diff != "" {
			t.Error(diff)
		}
		sets = append(sets, set)
	}
	container := func(i int) *corev1.Container { return &sets[i].Spec.Template.Spec.Containers[0] }
	if &container(0).Args[0] != &container(1).Args[0] || container(1) != container(2) {
		t.Error("the templates do not share their equal parts")
	}
}

func TestAPodThatNobodyElseHasIsNotKept(t *testing.T) {
	transform, pod := Transform(), &corev1.Pod{}
	if _, err := transform(pod); err != nil {
		t.Fatal(err)
	}
	gone := weak.Make(pod)
	if runtime.GC(); gone.Value() != nil {
		t.Error("the pod is still in memory")
	}
	if _, err := transform(&corev1.Pod{}); err != nil {
		t.Error(err)
	}
}
