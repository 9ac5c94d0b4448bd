package foresee

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

func (r *reader) coschedulingGroup(d *document) error {
	stated, err := manifest.Decode[coscheduling.PodGroup](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	stated.ObjectMeta = r.fresh(&stated.ObjectMeta, nil)
	r.objects = append(r.objects, &workload.OperatorGroup{PodGroup: *stated})
	return nil
}

func (r *reader) nativeGroup(d *document) error {
	stated, err := manifest.Decode[schedulingv1beta1.PodGroup](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	if policy := stated.Spec.SchedulingPolicy; (policy.Gang == nil) == (policy.Basic == nil) {
		return errors.New("spec.schedulingPolicy must have either gang or basic")
	} else if policy.Gang != nil && policy.Gang.MinCount < 1 {
		return notPositive("spec.schedulingPolicy.gang.minCount", policy.Gang.MinCount)
	}
	stated.ObjectMeta = r.fresh(&stated.ObjectMeta, nil)
	r.objects = append(r.objects, stated)
	return r.server.CheckPriorityClass(stated.Spec.PriorityClassName)
}

func (r *reader) compositeGroup(d *document) error {
	stated, err := manifest.Decode[schedulingv1alpha3.CompositePodGroup](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	if gang := stated.Spec.SchedulingPolicy.Gang; gang != nil && gang.MinGroupCount < 1 {
		return notPositive("spec.schedulingPolicy.gang.minGroupCount", gang.MinGroupCount)
	}
	stated.ObjectMeta = r.fresh(&stated.ObjectMeta, nil)
	r.objects = append(r.objects, stated)
	return nil
}

func notPositive(field string, value int32) error {
	return fmt.Errorf("%s is %d, which must be positive", field, value)
}

// ownNamespace is for the trial's namespace, in case that does not exist yet.
func (r *reader) ownNamespace(d *document) error {
	if d.GetName() != r.namespace {
		r.warnings.Add("%s is left out of the trial, which is in the namespace %q", d, r.namespace)
		return nil
	}
	stated, err := manifest.Decode[corev1.Namespace](d.Document, &r.warnings)
	if err == nil {
		stated.Namespace, stated.Labels = "", labels.Merge(stated.Labels, labels.Set{corev1.LabelMetadataName: r.namespace})
		r.objects = append(r.objects, stated)
	}
	return err
}
