// Package workload reads Kubernetes' objects as the core's pods and queues, and finds each pod's gang.
package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/kubernetes/pkg/features"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// EvictionPrefix starts the message of the DisruptionTarget condition on Muster's victims, and tells them from other schedulers'.
const EvictionPrefix = "Muster: "

// SurplusSuffix ends that message on a victim that goes without the rest of its gang.
const SurplusSuffix = "; its gang can do without it"

var onePod = *apiresource.NewQuantity(1, apiresource.DecimalSI)

// Requests is the pod's effective request, as kube-scheduler computes it.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	gates := utilfeature.DefaultFeatureGate
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: statesResources(&pod.Status) && gates.Enabled(features.InPlacePodVerticalScaling),
		InPlacePodLevelResourcesVerticalScalingEnabled: gates.Enabled(features.InPlacePodLevelResourcesVerticalScaling),
		SkipPodLevelResources:                          !gates.Enabled(features.PodLevelResources),
		UseDRANodeAllocatableResourceClaimStatus:       gates.Enabled(features.DRANodeAllocatableResources),
	})
	list[corev1.ResourcePods] = onePod
	return list
}

// ForeignPod reads another scheduler's pod.
func ForeignPod(pod *corev1.Pod) cluster.PodSpec { return anyPod(pod, requestOf(pod)) }

func requestOf(pod *corev1.Pod) resource.Amounts {
	return resource.AmountsOf(Requests(pod), resource.MaxRequest).Plus(nil)
}

func anyPod(pod *corev1.Pod, request resource.Amounts) cluster.PodSpec {
	spec := cluster.PodSpec{
		Object:   pod,
		Request:  request,
		NodeName: pod.Spec.NodeName,
		Finite:   pod.Spec.RestartPolicy != "" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways,
	}
	if pod.DeletionTimestamp != nil {
		spec.GraceEnds = pod.DeletionTimestamp.Time
	}
	return spec
}

// Pod reads a member of a gang.
func Pod(pod *corev1.Pod, place Place) cluster.PodSpec {
	return readMember(pod, place, requestOf(pod), placement.Shape(pod))
}

// PodAgain is Pod for one that may be known already. Its request and its shape are most of the work, and a bind changes neither.
func PodAgain(pod *corev1.Pod, place Place, known *cluster.Pod) cluster.PodSpec {
	// The generation counts every edit of the spec but the bind. Pods from before Kubernetes 1.33 have none.
	if known == nil || pod.Generation == 0 || pod.Generation != known.Object.Generation {
		return Pod(pod, place)
	}
	request := known.Request
	if known.Devices != nil || statesResources(&known.Object.Status) || statesResources(&pod.Status) {
		request = requestOf(pod)
	}
	return readMember(pod, place, request, known.Shape)
}

// statesResources reports whether the status has anything that Requests reads.
func statesResources(status *corev1.PodStatus) bool {
	return status.Resources != nil ||
		len(status.ContainerStatuses)+len(status.InitContainerStatuses)+len(status.AllocatedResources)+len(status.NodeAllocatableResourceClaimStatuses) > 0
}

func readMember(pod *corev1.Pod, place Place, request resource.Amounts, shape uint64) cluster.PodSpec {
	spec, gang := anyPod(pod, request), place.Gang
	spec.GangKey, spec.Shape = gang, shape
	spec.Role, spec.Index, spec.Indexed, spec.Leads = place.Role, place.Index, place.Indexed, place.Leads
	spec.Priority = schedulinghelpers.PodPriority(pod)
	spec.Nominated = pod.Status.NominatedNodeName
	spec.Repairs = spec.Nominated != "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && strings.HasSuffix(c.Message, explain.RepairNote)
	})
	spec.Gated = len(pod.Spec.SchedulingGates) > 0
	spec.NeverPreempts = pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == corev1.PreemptNever
	spec.HasClaims = placement.HasClaims(pod)
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		spec.HasRequiredPodAffinity = len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	}
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		spec.Replaced = gang.Kind != KindPod
		if rollsOut(gang) {
			spec.Revision = string(controller.UID)
		}
	}
	if pod.Spec.NodeName != "" {
		readRecord(pod, &spec)
	}
	return spec
}

// Critical reports whether the pod is never a victim. Anyone can name a system priority class, so the namespace counts too.
func Critical(pod *corev1.Pod, systemNamespaces []string) bool {
	return strings.HasPrefix(pod.Spec.PriorityClassName, scheduling.SystemPriorityClassPrefix) &&
		(pod.Namespace == metav1.NamespaceSystem || slices.Contains(systemNamespaces, pod.Namespace))
}

// Checkpoint returns the zero time if the pod states none.
func Checkpoint(pod *corev1.Pod) (time.Time, error) {
	text, stated := pod.Annotations[v1alpha1.LastCheckpointAnnotation]
	if !stated {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(text)))
	if err != nil {
		return time.Time{}, fmt.Errorf("pod %q has %s: %s, which must be an RFC 3339 time such as 2026-01-31T12:00:00Z",
			pod.Name, v1alpha1.LastCheckpointAnnotation, annotation.Quoted(text))
	}
	return at, nil
}

// readRecord reads what was written when the pod was bound, and since. Before the bind, anybody could have written it.
func readRecord(pod *corev1.Pod, spec *cluster.PodSpec) {
	if queue := pod.Annotations[v1alpha1.AdmittedQueueAnnotation]; annotation.ValidQueueName(queue) {
		spec.Admitted = queue
	}
	if pool := pod.Annotations[v1alpha1.AdmittedPoolAnnotation]; len(validation.IsValidLabelValue(pool)) == 0 {
		spec.AdmittedPool = pool
	}
	spec.AdmittedProtected = pod.Annotations[v1alpha1.AdmittedProtectedAnnotation] == "true"
	if until, set := pod.Annotations[v1alpha1.BackfillUntilAnnotation]; set {
		spec.BackfillUntil, _ = time.Parse(time.RFC3339, until) // Anything else is no backfill.
	}
	if since, set := pod.Annotations[v1alpha1.GangStartedAnnotation]; set {
		spec.GangStarted, _ = time.Parse(time.RFC3339, since) // The pod's own start counts if this is not earlier.
	}
	spec.Checkpoint, _ = Checkpoint(pod) // The scheduler warns of it, and the pod runs on as if it had none.
	spec.Started = pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == corev1.PodScheduled && !c.LastTransitionTime.IsZero():
			spec.Started = c.LastTransitionTime.Time
		case c.Type == corev1.DisruptionTarget && strings.HasPrefix(c.Message, EvictionPrefix):
			spec.Evicted, spec.EvictedAlone = c.LastTransitionTime.Time, strings.HasSuffix(c.Message, SurplusSuffix)
		}
	}
	if pod.Status.StartTime != nil {
		spec.Started = pod.Status.StartTime.Time
	}
}
