package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// OperatorGroup is a scheduler-plugins PodGroup that always decodes. Its CRD admits values that its Go type refuses,
// or takes hours to read, and one such object would stop the watch of all the others.
type OperatorGroup struct {
	coscheduling.PodGroup
	unreadable string
}

// Unreadable names the field and the value that were left out, if any.
func (g *OperatorGroup) Unreadable() string { return g.unreadable }

// OperatorGroupList is a list of OperatorGroups.
type OperatorGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []OperatorGroup `json:"items"`
}

// AddOperatorGroups registers the two types in place of scheduler-plugins' own.
func AddOperatorGroups(scheme *runtime.Scheme) error {
	version := coscheduling.SchemeGroupVersion
	scheme.AddKnownTypeWithName(version.WithKind("PodGroup"), &OperatorGroup{})
	scheme.AddKnownTypeWithName(version.WithKind("PodGroupList"), &OperatorGroupList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}

// DeepCopyObject implements runtime.Object.
func (g *OperatorGroup) DeepCopyObject() runtime.Object {
	return &OperatorGroup{*g.DeepCopy(), g.unreadable}
}

// DeepCopyObject implements runtime.Object.
func (l *OperatorGroupList) DeepCopyObject() runtime.Object {
	copied := &OperatorGroupList{l.TypeMeta, *l.DeepCopy(), slices.Clone(l.Items)}
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&copied.Items[i].PodGroup)
	}
	return copied
}

// UnmarshalJSON reads the fields that Muster uses.
func (g *OperatorGroup) UnmarshalJSON(data []byte) error {
	var stored struct {
		metav1.TypeMeta `json:",inline"`

		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			MinMember    json.RawMessage                         `json:"minMember"`
			MinResources map[corev1.ResourceName]json.RawMessage `json:"minResources"`
		} `json:"spec"`
		Status json.RawMessage `json:"status"`
	}
	if err := utiljson.Unmarshal(data, &stored); err != nil {
		return err
	}
	*g = OperatorGroup{PodGroup: coscheduling.PodGroup{TypeMeta: stored.TypeMeta, ObjectMeta: stored.Metadata}}
	_ = utiljson.Unmarshal(stored.Status, &g.Status) // What cannot be read is written anew.
	g.readMinResources(stored.Spec.MinResources)
	if text := string(stored.Spec.MinMember); text != "" {
		if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n <= math.MaxInt32 {
			g.Spec.MinMember = int32(n)
		} else {
			g.unreadable = fmt.Sprintf("spec.minMember: %s, which must be between 0 and %d", text, cluster.MaxMinimum)
		}
	}
	return nil
}

func (g *OperatorGroup) readMinResources(stored map[corev1.ResourceName]json.RawMessage) {
	g.Spec.MinResources = corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		quantity, err := operator.ParseQuantity(strings.Trim(string(stored[name]), `"`))
		if err != nil {
			g.unreadable = fmt.Sprintf("spec.minResources[%s]: %v", annotation.Quoted(string(name)), err)
			continue
		}
		g.Spec.MinResources[name] = quantity
	}
}
