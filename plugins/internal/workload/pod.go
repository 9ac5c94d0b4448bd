// Package workload reads Kubernetes' objects as the core's gangs, pods and queues.
package workload

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/features"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core"
	"muster.dev/muster/plugins/internal/placement"
)

// EvictionPrefix starts the message of the DisruptionTarget condition on Muster's victims, and tells them from other schedulers'.
const EvictionPrefix = "Muster: "

var onePod = *resource.NewQuantity(1, resource.DecimalSI)

// requests is the pod's effective request, as kube-scheduler computes it.
func requests(pod *corev1.Pod) corev1.ResourceList {
	gates := utilfeature.DefaultFeatureGate
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: gates.Enabled(features.InPlacePodVerticalScaling),
		InPlacePodLevelResourcesVerticalScalingEnabled: gates.Enabled(features.InPlacePodLevelResourcesVerticalScaling),
		SkipPodLevelResources:                          !gates.Enabled(features.PodLevelResources),
		UseDRANodeAllocatableResourceClaimStatus:       gates.Enabled(features.DRANodeAllocatableResources),
	})
	list[corev1.ResourcePods] = onePod
	return list
}

// ForeignPod reads another scheduler's pod.
func ForeignPod(pod *corev1.Pod) core.PodSpec {
	spec := core.PodSpec{
		Object:  pod,
		Request: core.AmountsOf(requests(pod), core.MaxRequest).Plus(nil),
		Node:    pod.Spec.NodeName,
		Finite:  pod.Spec.RestartPolicy != "" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways,
	}
	if pod.DeletionTimestamp != nil {
		spec.Deadline = pod.DeletionTimestamp.Time
	}
	return spec
}

// Pod reads a member of a gang.
func Pod(pod *corev1.Pod, gang core.GangKey) core.PodSpec {
	spec := ForeignPod(pod)
	spec.Gang, spec.Shape = gang, placement.Shape(pod)
	spec.Priority = schedulinghelpers.PodPriority(pod)
	spec.Nominated = pod.Status.NominatedNodeName
	spec.Gated = len(pod.Spec.SchedulingGates) > 0
	spec.NeverPreempts = pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == corev1.PreemptNever
	spec.Claims = placement.HasClaims(pod)
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		spec.Clings = len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	}
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		spec.Replaced = gang.Kind != kindPod
		if gang.Kind == kindDeployment {
			spec.Revision = string(controller.UID)
		}
	}
	if pod.Spec.NodeName != "" {
		readRecord(pod, &spec)
	}
	return spec
}

// readRecord reads what was written when the pod was bound, and since. Before the bind, anybody could have written it.
func readRecord(pod *corev1.Pod, spec *core.PodSpec) {
	if queue := pod.Annotations[v1alpha1.AdmittedQueueAnnotation]; validQueueName(queue) {
		spec.Admitted = queue
	}
	if until, set := pod.Annotations[v1alpha1.BackfillUntilAnnotation]; set {
		spec.BackfillUntil, _ = time.Parse(time.RFC3339, until) // Anything else is no backfill.
	}
	spec.Started = pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == corev1.PodScheduled && !c.LastTransitionTime.IsZero():
			spec.Started = c.LastTransitionTime.Time
		case c.Type == corev1.DisruptionTarget && strings.HasPrefix(c.Message, EvictionPrefix):
			spec.Evicted = c.LastTransitionTime.Time
		}
	}
	if pod.Status.StartTime != nil {
		spec.Started = pod.Status.StartTime.Time
	}
}
