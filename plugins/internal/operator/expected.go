package operator

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	defaults "k8s.io/kubernetes/pkg/apis/core/v1"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/utils/ptr"
)

// Expected returns a pod as the API server would have it, if it were created from the template. What admission would
// add is guessed from a sibling that exists, and from that one's own template, which may be nil.
func Expected(template *corev1.PodTemplateSpec, sibling *corev1.Pod, its *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: sibling.Namespace, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	spec := &pod.Spec
	spec.NodeName, spec.SchedulingGates, spec.SchedulerName = "", nil, sibling.Spec.SchedulerName
	spec.Priority, spec.PreemptionPolicy = sibling.Spec.Priority, sibling.Spec.PreemptionPolicy
	if ptr.Equal(spec.RuntimeClassName, sibling.Spec.RuntimeClassName) {
		spec.Overhead = sibling.Spec.Overhead.DeepCopy()
	}
	defaults.SetObjectDefaults_Pod(pod)
	if its != nil {
		for _, toleration := range sibling.Spec.Tolerations {
			if !has(its.Spec.Tolerations, toleration) {
				tolerate(spec, toleration)
			}
		}
	}
	// Clusters that taint their accelerator nodes have an admission plugin for these.
	extended := sets.New[corev1.ResourceName]()
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		extended.Insert(slices.Collect(maps.Keys(c.Resources.Requests))...)
	}
	for _, name := range sets.List(extended) {
		if corehelper.IsExtendedResourceName(name) {
			tolerate(spec, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	return pod
}

func has(tolerations []corev1.Toleration, wanted corev1.Toleration) bool {
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return equality.Semantic.DeepEqual(t, wanted) })
}

func tolerate(spec *corev1.PodSpec, toleration corev1.Toleration) {
	if !has(spec.Tolerations, toleration) {
		spec.Tolerations = append(spec.Tolerations, toleration)
	}
}
