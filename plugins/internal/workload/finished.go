package workload

import (
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
)

// The kubelet's words. Its packages are too large to import for them.
const (
	shutdownReason = "Terminated"
	// refusalPrefix starts the message of every pod that fails admission, also with a reason such as Evicted.
	refusalPrefix = "Pod was rejected"
	// shortagePrefix is followed by a resource's name.
	shortagePrefix = "OutOf"
)

var refusalReasons = sets.New("UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError", "NodeAffinity", "NodePorts", "NodeShutdown")

// Succeeded is false for a pod that exited cleanly when it was told to stop.
func Succeeded(pod *corev1.Pod) bool { return exitedCleanly(pod) && !Interrupted(pod) }

func exitedCleanly(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil
}

// Interrupted reports whether the pod's own kubelet stopped it, as in the node's shutdown. Its phase then
// tells only its exit code.
func Interrupted(pod *corev1.Pod) bool {
	return pod.Status.Reason == shutdownReason || slices.ContainsFunc(pod.Status.Conditions, stoppedByKubelet)
}

func stoppedByKubelet(c corev1.PodCondition) bool {
	return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonTerminationByKubelet
}

// Completes reports whether the pod counts towards its gang's minimum. The Job controller takes an interrupted
// pod's clean exit for a completion and never runs it again, so a minimum that waited for it would wait for ever.
func Completes(pod *corev1.Pod) bool {
	owner, _ := ControllerKey(pod)
	return Succeeded(pod) || owner.Kind == KindJob && exitedCleanly(pod)
}

// Refusal reports whether the kubelet of the pod's node refused to run it, and when.
func Refusal(pod *corev1.Pod) (at time.Time, refused bool) {
	status := &pod.Status
	if status.Phase != corev1.PodFailed || pod.Spec.NodeName == "" {
		return time.Time{}, false
	}
	knownReason := refusalReasons.Has(status.Reason) || strings.HasPrefix(status.Reason, shortagePrefix)
	return FinishedAt(pod), knownReason || strings.HasPrefix(status.Message, refusalPrefix)
}

// FinishedAt is the last time that the pod's status tells of. A pod that was refused has only a start time.
func FinishedAt(pod *corev1.Pod) time.Time {
	at := pod.CreationTimestamp.Time
	if start := pod.Status.StartTime; start != nil && start.After(at) {
		at = start.Time
	}
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil && ended.FinishedAt.After(at) {
			at = ended.FinishedAt.Time
		}
	}
	return at
}

// FinishedPod reads a trimmed one for what it has used. The devices of its claims are no longer known.
func FinishedPod(pod *corev1.Pod, place Place) cluster.PodSpec {
	return readMember(pod, place, requestOf(pod), 0)
}

var readOfFinished = []string{
	batchv1.JobCompletionIndexAnnotation, v1alpha1.RoleKey, v1alpha1.UserAnnotation, v1alpha1.AdmittedQueueAnnotation, v1alpha1.AdmittedPoolAnnotation,
}

// TrimFinished is the transform for FinishedPods. Clusters keep many of them, and little is read.
func TrimFinished(object any) (any, error) {
	pod, is := object.(*corev1.Pod)
	if !is {
		return object, nil
	}
	var kept map[string]string
	for _, key := range readOfFinished {
		if value, has := pod.Annotations[key]; has {
			kept = labels.Merge(kept, labels.Set{key: value})
		}
	}
	pod.Annotations, pod.ManagedFields = kept, nil
	// The overhead is the smallest field that counts as a request.
	pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName, SchedulingGroup: pod.Spec.SchedulingGroup, Overhead: Requests(pod)}
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(FinishedAt(pod))}}
	status := corev1.PodStatus{
		Phase: pod.Status.Phase, Reason: pod.Status.Reason, StartTime: pod.Status.StartTime, ContainerStatuses: []corev1.ContainerStatus{{State: ended}},
	}
	if strings.HasPrefix(pod.Status.Message, refusalPrefix) {
		status.Message = refusalPrefix
	}
	if i := slices.IndexFunc(pod.Status.Conditions, stoppedByKubelet); i >= 0 {
		status.Conditions = []corev1.PodCondition{pod.Status.Conditions[i]}
	}
	pod.Status = status
	return pod, nil
}

// Tracked reports whether a Job has yet to count the pod, and will.
func Tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}
