package promises

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coschedulingv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// podGroup is a scheduler-plugins PodGroup. That project's own type cannot decode all that its CRD admits.
type podGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec podGroupSpec `json:"spec"`
}

type podGroupSpec struct {
	MinMember json.Number `json:"minMember"`
}

type podGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []podGroup `json:"items"`
}

func (g *podGroup) DeepCopyObject() runtime.Object {
	return &podGroup{g.TypeMeta, *g.DeepCopy(), g.Spec}
}

func (l *podGroupList) DeepCopyObject() runtime.Object {
	copied := &podGroupList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*podGroup))
	}
	return copied
}

func addPodGroups(scheme *runtime.Scheme) error {
	version := coschedulingv1alpha1.SchemeGroupVersion
	scheme.AddKnownTypeWithName(version.WithKind("PodGroup"), &podGroup{})
	scheme.AddKnownTypeWithName(version.WithKind("PodGroupList"), &podGroupList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
