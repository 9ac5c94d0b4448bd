package workload

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/composite"
)

// Place is a pod's gang, and what it is in there. It can change when an owner is cached.
type Place struct {
	Gang           cluster.GangKey
	Role           string
	Index          int
	Indexed, Leads bool
}

// PlaceOf is the Place that a pod was read with.
func PlaceOf(p *cluster.PodSpec) Place { return Place{p.GangKey, p.Role, p.Index, p.Indexed, p.Leads} }

// Locate takes the pod's gang so far, if it had one.
func (o *Owners) Locate(pod *corev1.Pod, was cluster.GangKey) Place {
	member := o.Kinds.MemberOf(pod)
	place := Place{Gang: o.identify(pod, &member, was), Role: cmp.Or(annotation.Role(&pod.ObjectMeta), member.Role), Leads: member.Leads}
	index := o.index(pod, &member, &place)
	if pod.Spec.SchedulingGroup != nil && !IsCoscheduling(place.Gang) {
		index = o.placeInTree(pod, &place, index)
	}
	place.Index, place.Indexed = max(0, index), index >= 0
	return place
}

// index is negative for a pod that has none.
func (o *Owners) index(pod *corev1.Pod, member *operator.Member, place *Place) int {
	switch {
	case member.Kind == operator.LeaderWorkerSet:
		return o.indexInGroups(pod, member, place)
	case member.Kind == operator.JobSet:
		return o.indexInJobs(pod, member)
	case member.Index >= 0 && member.Replica >= 0:
		if member.Kind != nil {
			if object, cached := o.object(member.Kind, pod.Namespace, member.Object); cached && object.Part(member.Role) != nil {
				part := object.Part(member.Role)
				return member.Replica*part.Replica + member.Index - part.FirstIndex
			}
		}
		return member.Index
	}
	switch owner, _ := ControllerKey(pod); owner.Kind {
	case KindJob:
		return operator.ParseIndex(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	case KindStatefulSet:
		if set, cached := LookUp[*appsv1.StatefulSet](o.StatefulSets, owner); cached && set.Spec.Ordinals != nil {
			return operator.Ordinal(pod.Name) - int(set.Spec.Ordinals.Start)
		}
		return operator.Ordinal(pod.Name)
	case "":
		return operator.ParseIndex(pod.Labels[appsv1.PodIndexLabel])
	}
	return operator.NoIndex
}

// indexInGroups counts on through a LeaderWorkerSet's groups, where a label makes them one gang.
func (o *Owners) indexInGroups(pod *corev1.Pod, member *operator.Member, place *Place) int {
	size := operator.ParseIndex(pod.Annotations[operator.LWSSize])
	if member.Index < 0 || member.Replica < 0 || size < 1 {
		return operator.NoIndex
	}
	index, each := member.Index, size-1
	if member.Leads {
		each = 1
	}
	if leaders, cached := Named[*appsv1.StatefulSet](o.StatefulSets, pod.Namespace, member.Object); cached && o.sharesRole(leaders, place) {
		if each = size; !member.Leads {
			index++
		}
	}
	if place.Gang.Kind == KindLeaderWorkerSet {
		return index
	}
	return member.Replica*each + index
}

// sharesRole reports whether leaders and workers were given the same role.
func (o *Owners) sharesRole(leaders *appsv1.StatefulSet, place *Place) bool {
	if !place.Leads {
		return annotation.Role(&leaders.Spec.Template.ObjectMeta) == place.Role
	}
	if object, cached := o.object(operator.LeaderWorkerSet, leaders.Namespace, leaders.Name); cached && object.Part(operator.Worker) != nil {
		return RoleOf(object.Part(operator.Worker)) == place.Role
	}
	return place.Role != operator.Leader
}

// indexInJobs keeps the pods of one Job together, even if it has more completions than it runs at once.
func (o *Owners) indexInJobs(pod *corev1.Pod, member *operator.Member) int {
	owner, _ := ControllerKey(pod)
	j, cached := LookUp[*batchv1.Job](o.Jobs, owner)
	if !cached || member.Index < 0 || member.Replica < 0 {
		return operator.NoIndex
	}
	each := max(1, PodsAtOnce(j))
	return member.Replica*each + member.Index%each
}

// PodsAtOnce is how many pods a Job runs before any has succeeded.
func PodsAtOnce(j *batchv1.Job) int {
	parallelism := ptr.Deref(j.Spec.Parallelism, 1)
	return int(min(parallelism, ptr.Deref(j.Spec.Completions, parallelism)))
}

// ControllerUID is empty for an object that has none.
func ControllerUID(object metav1.Object) types.UID {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return ref.UID
	}
	return ""
}

// Trees has the CompositePodGroups and their children.
func (o *Owners) Trees() composite.Trees {
	return composite.Trees{Groups: o.NativeGroups, Composites: o.CacheOf(composite.Resource)}
}

// placeInTree moves a pod to the gang of the CompositePodGroup above its PodGroup, if there is one, and returns its index there.
func (o *Owners) placeInTree(pod *corev1.Pod, place *Place, index int) int {
	group, cached := Named[*schedulingv1beta1.PodGroup](o.NativeGroups, pod.Namespace, NativeGroupName(pod))
	if !cached || composite.ParentOf(group) == "" {
		return index
	}
	root, _ := o.Trees().Root(group) // Describing the PodGroup's own gang reports it.
	if root == nil {
		return index
	}
	place.Gang = cluster.GangKey{Kind: KindComposite, Namespace: root.Namespace, Name: root.Name, UID: root.UID}
	var ordinal int
	if place.Role, ordinal = o.Trees().Place(group); ordinal < 0 {
		return index
	}
	size := max(1, composite.MinCount(group))
	return ordinal*size + max(0, index)%size
}

// RoleOf is the role of a part's pods.
func RoleOf(part *operator.Part) string {
	if part.Template == nil {
		return part.Role
	}
	return cmp.Or(annotation.Role(&part.Template.ObjectMeta), part.Role)
}
