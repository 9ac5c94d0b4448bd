package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

// gangKinds are the custom kinds that make one gang of all their pods, where the scheduler's roles are current.
var gangKinds = []string{"MPIJob", "PyTorchJob", "RayCluster", "SparkApplication", "Rollout"}

// gangOf names the gang that a pod is most likely in.
func (o *owners) gangOf(ctx context.Context, pod *corev1.Pod) string { return o.gangsOf(ctx, pod)[0] }

// gangsOf names the gangs that a pod may be in, the likeliest first. Which it is depends on the kinds that the scheduler reads.
func (o *owners) gangsOf(ctx context.Context, pod *corev1.Pod) []string {
	spec := pod.Spec
	if spec.SchedulingGroup != nil && pod.Labels[PodGroupLabel] == "" {
		group := o.nativeGroup(ctx, pod.Namespace, ptr.Deref(spec.SchedulingGroup.PodGroupName, ""))
		controller := metav1.GetControllerOf(pod)
		switch own := groupOf(pod.Labels, &spec); {
		case group.root != "":
			// Until its whole tree exists, the PodGroup waits as a gang of its own.
			return []string{group.root, own}
		case controller == nil || controller.Kind != "Job" || pod.Labels[jobSetLabel] != "":
		case group.controller == controller.UID:
			// The Job controller made it, which leaves the pod in its Job's gang.
			spec.SchedulingGroup = nil
		case group.unread:
			return []string{own, "job-" + controller.Name}
		}
	}
	if name := groupOf(pod.Labels, &spec); name != "" {
		return []string{name}
	}
	names := []string{"pod-" + pod.Name}
	if workload := o.workloadOf(ctx, pod); workload != nil {
		names[0] = strings.ToLower(workload.Kind) + "-" + workload.Name
	}
	for i, owner := range o.above(ctx, pod) {
		if !isCustom(owner) {
			continue
		}
		kind := strings.ToLower(owner.Kind)
		if _, taken := KindNamed(kind); taken {
			kind += "." + owner.GroupVersionKind().Group
		}
		name := kind + "-" + owner.Name
		if slices.Contains(gangKinds, owner.Kind) || i == 0 && pod.Annotations[musterv1alpha1.MinMemberAnnotation] != "" {
			return append([]string{name}, names...)
		}
		names = append(names, name)
	}
	return names
}

func isCustom(owner *metav1.PartialObjectMetadata) bool {
	return strings.Contains(owner.GroupVersionKind().Group, ".")
}

// nativeGroup is what a Kubernetes PodGroup says about its pods' gang.
type nativeGroup struct {
	unread     bool
	controller types.UID
	// root is the gang of the highest CompositePodGroup that asks anything of it and its siblings together.
	root string
}

func (o *owners) nativeGroup(ctx context.Context, namespace, name string) nativeGroup {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	found, known := o.groups[key]
	if known {
		return found
	}
	group, err := o.core.SchedulingV1beta1().PodGroups(namespace).Get(ctx, name, metav1.GetOptions{})
	if found.unread = err != nil; err == nil {
		found.controller = ptr.Deref(metav1.GetControllerOf(group), metav1.OwnerReference{}).UID
		found.root = o.rootAbove(ctx, namespace, group.Spec.ParentCompositePodGroupName)
	}
	o.groups[key] = found
	return found
}

func (o *owners) rootAbove(ctx context.Context, namespace string, parent *string) (root string) {
	for depth := 0; parent != nil && depth < deepestOwner; depth++ {
		composite, err := o.core.SchedulingV1alpha3().CompositePodGroups(namespace).Get(ctx, *parent, metav1.GetOptions{})
		if err != nil {
			// It is the likeliest, for a user who may not read it.
			return "compositepodgroup-" + *parent
		}
		spec := &composite.Spec
		indivisible := spec.DisruptionMode != nil && spec.DisruptionMode.All != nil
		if spec.SchedulingPolicy.Gang != nil || spec.SchedulingConstraints != nil || indivisible {
			root = "compositepodgroup-" + composite.Name
		}
		parent = spec.ParentCompositePodGroupName
	}
	return root
}

// groupOf names the gang that a pod joins whoever owns it, if there is one.
func groupOf(labels map[string]string, spec *corev1.PodSpec) string {
	switch {
	case labels[PodGroupLabel] != "":
		return "podgroup-" + labels[PodGroupLabel]
	case spec.SchedulingGroup != nil && spec.SchedulingGroup.PodGroupName != nil:
		return "podgroup-" + *spec.SchedulingGroup.PodGroupName
	case labels[musterv1alpha1.GangLabel] != "":
		return "gang-" + labels[musterv1alpha1.GangLabel]
	case labels[leaderWorkerSetLabel] != "":
		return "leaderworkerset-" + labels[leaderWorkerSetLabel] + "-" + labels[groupIndexLabel]
	case labels[jobSetLabel] != "":
		return "jobset-" + labels[jobSetLabel]
	}
	return ""
}
