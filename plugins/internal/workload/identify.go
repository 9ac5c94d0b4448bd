package workload

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// The first part of a gang's name.
const (
	KindPodGroup        = "podgroup"
	KindLabelled        = "gang"
	KindLeaderWorkerSet = "leaderworkerset"
	KindComposite       = "compositepodgroup"
	KindRollout         = "rollout"
	KindJobSet          = "jobset"
	KindDeployment      = "deployment"
	KindReplicaSet      = "replicaset"
	KindStatefulSet     = "statefulset"
	KindDaemonSet       = "daemonset"
	KindJob             = "job"
	KindPod             = "pod"
)

// Pods name their PodGroup, which may not exist yet. So its key has the API group in place of a UID.
const (
	coschedulingUID types.UID = "scheduling.x-k8s.io"
	nativeUID       types.UID = "scheduling.k8s.io"
)

// ownKinds are those that no other kind of owner may be taken for.
var ownKinds = sets.New(KindPodGroup, KindLabelled, KindLeaderWorkerSet, KindComposite, KindRollout, KindJobSet,
	KindDeployment, KindReplicaSet, KindStatefulSet, KindDaemonSet, KindJob, KindPod)

// CoschedulingKey is the gang of a scheduler-plugins PodGroup.
func CoschedulingKey(namespace, name string) cluster.GangKey {
	return cluster.GangKey{Kind: KindPodGroup, Namespace: namespace, Name: name, UID: coschedulingUID}
}

// IsCoscheduling reports whether the gang is a scheduler-plugins PodGroup's.
func IsCoscheduling(key cluster.GangKey) bool { return key.UID == coschedulingUID }

// WorkersKey is the LeaderWorkerSet group whose workers the StatefulSet would have.
func WorkersKey(set *appsv1.StatefulSet) cluster.GangKey {
	return cluster.GangKey{Kind: KindLeaderWorkerSet, Namespace: set.Namespace, Name: set.Name}
}

// NativeKey is the gang of a Kubernetes PodGroup.
func NativeKey(namespace, name string) cluster.GangKey {
	return cluster.GangKey{Kind: KindPodGroup, Namespace: namespace, Name: name, UID: nativeUID}
}

// JobSetKey returns false for an object that is not part of a JobSet.
func JobSetKey(object metav1.Object) (cluster.GangKey, bool) {
	labels := object.GetLabels()
	key := cluster.GangKey{Kind: KindJobSet, Namespace: object.GetNamespace(), Name: labels[operator.JobSetName], UID: types.UID(labels[operator.JobSetUID])}
	return key, key.Name != ""
}

// namedKey returns false for a pod that names no gang itself. An automatic PodGroup is none.
func namedKey(pod *corev1.Pod, automatic bool) (cluster.GangKey, bool) {
	if name := pod.Labels[coscheduling.PodGroupLabel]; name != "" {
		return CoschedulingKey(pod.Namespace, name), true
	}
	if name := NativeGroupName(pod); name != "" && !automatic {
		return NativeKey(pod.Namespace, name), true
	}
	name := pod.Labels[v1alpha1.GangLabel]
	return cluster.GangKey{Kind: KindLabelled, Namespace: pod.Namespace, Name: name}, name != ""
}

// NativeGroupName is empty for a pod that is in no Kubernetes PodGroup.
func NativeGroupName(pod *corev1.Pod) string {
	if group := pod.Spec.SchedulingGroup; group != nil {
		return ptr.Deref(group.PodGroupName, "")
	}
	return ""
}

// mayHaveAutomaticGroup leaves out a JobSet's pods, whose Jobs get a PodGroup only if the JobSet asks for it.
func mayHaveAutomaticGroup(pod *corev1.Pod) bool {
	if NativeGroupName(pod) == "" {
		return false
	}
	owner, _ := ControllerKey(pod)
	return owner.Kind == KindJob && pod.Labels[operator.JobSetName] == ""
}

// AutomaticGroup reports whether the Job controller made the pod's PodGroup, for that Job alone.
func (o *Owners) AutomaticGroup(pod *corev1.Pod) bool {
	if !mayHaveAutomaticGroup(pod) {
		return false
	}
	group, cached := Named[metav1.Object](o.NativeGroups, pod.Namespace, NativeGroupName(pod))
	return cached && ControllerUID(group) == ControllerUID(pod)
}

// operatedKey has no UID, since not all pods know their object's. A LeaderWorkerSet and a JobSet are gangs even where
// their objects cannot be read.
func operatedKey(pod *corev1.Pod, member *operator.Member) (key cluster.GangKey, needsObject bool) {
	switch member.Kind {
	case operator.LeaderWorkerSet:
		return cluster.GangKey{Kind: KindLeaderWorkerSet, Namespace: pod.Namespace, Name: member.Object + "-" + pod.Labels[operator.LWSGroupIndex]}, false
	case operator.JobSet:
		key, _ = JobSetKey(pod)
		return key, false
	}
	return cluster.GangKey{Kind: otherKind(member.Kind.Name, member.Kind.Resource.Group), Namespace: pod.Namespace, Name: member.Object}, true
}

func otherKind(name, group string) string {
	kind := strings.ToLower(name)
	if ownKinds.Has(kind) {
		return kind + "." + cmp.Or(group, "core")
	}
	return kind
}

// ownerKey is the gang of all pods of the controller, whatever its kind.
func ownerKey(pod *corev1.Pod) (key cluster.GangKey, known bool) {
	if key, known = ControllerKey(pod); !known && key.UID != "" {
		ref := metav1.GetControllerOfNoCopy(pod)
		key.Kind = otherKind(ref.Kind, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group)
	}
	return key, known
}

// possibleKeys returns every gang that a pod may be in, from the pod alone. A ReplicaSet's may really be its
// Deployment's, and a PodGroup's that of a CompositePodGroup.
func (o *Owners) possibleKeys(pod *corev1.Pod) (keys []cluster.GangKey) {
	automatic := mayHaveAutomaticGroup(pod)
	if automatic {
		keys = append(keys, NativeKey(pod.Namespace, NativeGroupName(pod)))
	}
	if key, named := namedKey(pod, automatic); named {
		return append(keys, key)
	}
	if member := o.Kinds.MemberOf(pod); member.Kind != nil {
		key, needsObject := operatedKey(pod, &member)
		if keys = append(keys, key); !needsObject {
			return keys
		}
	}
	key, known := ownerKey(pod)
	if key.UID != "" {
		keys = append(keys, key)
	}
	if !known {
		keys = append(keys, podKey(pod))
	}
	return keys
}

// GangsOfFinished returns every gang that a pod which has ended may have been in.
func (o *Owners) GangsOfFinished(pod *corev1.Pod) []cluster.GangKey {
	keys := o.possibleKeys(pod)
	if pod.Spec.SchedulingGroup != nil {
		if key := o.Locate(pod, cluster.GangKey{}).Gang; key.Kind == KindComposite {
			keys = append(keys, key)
		}
	}
	return keys
}

func podKey(pod *corev1.Pod) cluster.GangKey {
	return cluster.GangKey{Kind: KindPod, Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// ControllerKey returns false unless the object's controller is of a kind that Muster watches.
func ControllerKey(object metav1.Object) (cluster.GangKey, bool) {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		return cluster.GangKey{}, false
	}
	key := cluster.GangKey{Namespace: object.GetNamespace(), Name: ref.Name, UID: ref.UID}
	switch ref.APIVersion {
	case appsVersion:
		key.Kind = appsKinds[ref.Kind]
	case batchVersion:
		if ref.Kind == "Job" {
			key.Kind = KindJob
		}
	}
	return key, key.Kind != ""
}

var (
	appsVersion  = appsv1.SchemeGroupVersion.String()
	batchVersion = batchv1.SchemeGroupVersion.String()
	appsKinds    = map[string]string{
		"Deployment": KindDeployment, "ReplicaSet": KindReplicaSet, "StatefulSet": KindStatefulSet, "DaemonSet": KindDaemonSet,
	}
)

// identify names a pod's gang. was is its gang so far, if it had one: a pod does not leave it because its ReplicaSet is gone.
func (o *Owners) identify(pod *corev1.Pod, member *operator.Member, was cluster.GangKey) cluster.GangKey {
	if key, named := namedKey(pod, o.AutomaticGroup(pod)); named {
		return key
	}
	if member.Kind != nil {
		if key, needsObject := operatedKey(pod, member); !needsObject || o.CacheOf(member.Kind.Resource) != nil {
			return key
		}
	}
	key, known := ownerKey(pod)
	switch {
	case !known && (key.UID == "" || !annotation.AsksForGang(pod.Annotations)):
		return podKey(pod)
	case key.Kind != KindReplicaSet:
		return key
	}
	if _, cached := o.replicaSet(key); !cached && rollsOut(was) {
		return was
	}
	return o.Top(key)
}

// rollsOut reports whether the gang has ReplicaSets for its revisions.
func rollsOut(key cluster.GangKey) bool { return key.Kind == KindDeployment || key.Kind == KindRollout }

// Top returns a ReplicaSet's Deployment or Rollout, and any other owner itself.
func (o *Owners) Top(key cluster.GangKey) cluster.GangKey {
	if set, cached := o.replicaSet(key); cached {
		if above, has := aboveReplicaSet(set); has {
			return above
		}
	}
	return key
}

func aboveReplicaSet(set *appsv1.ReplicaSet) (cluster.GangKey, bool) {
	key, _ := ControllerKey(set)
	if ref := metav1.GetControllerOfNoCopy(set); ref != nil && ref.Kind == "Rollout" && strings.HasPrefix(ref.APIVersion, "argoproj.io/") {
		key.Kind = KindRollout
	}
	return key, rollsOut(key)
}

// Dependencies returns the UIDs and Names of the objects whose changes concern the pod's gang, or its Place.
func (o *Owners) Dependencies(pod *corev1.Pod) (all []types.UID) {
	if key, known := ControllerKey(pod); known {
		all = append(all, key.UID)
		if top := o.Top(key); top != key {
			all = append(all, top.UID)
		}
	}
	if member := o.Kinds.MemberOf(pod); member.Kind != nil {
		all = append(all, Name(member.Kind.Name, pod.Namespace, member.Object))
	}
	if name := NativeGroupName(pod); name != "" {
		all = append(all, GroupName(pod.Namespace, name), TreesName(pod.Namespace))
	}
	return all
}
