package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const (
	// SchedulerName is the name of Muster's profile, unless an administrator chose others.
	SchedulerName = "muster"

	volcanoQueueAnnotation = "scheduling.volcano.sh/queue-name"
)

// ownReasons are those that only Muster puts on a pod.
var ownReasons = sets.New(
	musterv1alpha1.WaitingForMembers, musterv1alpha1.InvalidSpec, musterv1alpha1.QueueNotFound,
	musterv1alpha1.QueueNotAllowed, musterv1alpha1.QueueSuspended, musterv1alpha1.ExceedsQueueLimit,
	musterv1alpha1.WaitingForQuota, musterv1alpha1.BehindQueueHead, musterv1alpha1.WaitingForVictims, musterv1alpha1.Starting,
)

// gangsFromPods tells what it can without the scheduler.
func (c *Client) gangsFromPods(ctx context.Context, namespace string) ([]visibilityv1alpha1.Gang, error) {
	pods, err := c.pods(ctx, namespace, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return nil, err
	}
	census := census{client: c, owners: c.owners(namespace), namespaces: map[string]*corev1.Namespace{}}
	profiles := profilesIn(pods)
	members := map[types.NamespacedName][]*corev1.Pod{}
	for _, pod := range pods {
		if profiles.Has(pod.Spec.SchedulerName) && pod.DeletionTimestamp == nil {
			key := types.NamespacedName{Namespace: pod.Namespace, Name: census.owners.gangOf(ctx, pod)}
			members[key] = append(members[key], pod)
		}
	}
	gangs := make([]visibilityv1alpha1.Gang, 0, len(members))
	for key, pods := range members {
		gang := gangOfPods(key, pods)
		gang.Labels, gang.Status.Queue = census.labelsOf(ctx, key.Name, pods[0]), census.queueOf(ctx, key.Name, pods)
		gangs = append(gangs, gang)
	}
	slices.SortFunc(gangs, likelyOrder)
	return gangs, nil
}

// profilesIn returns the scheduler names that are Muster's, going by the marks it has left on pods.
func profilesIn(pods []*corev1.Pod) sets.Set[string] {
	profiles := sets.New(SchedulerName)
	for _, pod := range pods {
		if pod.Annotations[musterv1alpha1.AdmittedQueueAnnotation] != "" || ownReasons.Has(musterv1alpha1.Reason(waitOf(pod).Reason)) {
			profiles.Insert(pod.Spec.SchedulerName)
		}
	}
	return profiles
}

// waitOf is empty for a pod that no scheduler has turned down.
func waitOf(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func gangOfPods(key types.NamespacedName, pods []*corev1.Pod) visibilityv1alpha1.Gang {
	oldest := slices.MinFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	gang := visibilityv1alpha1.Gang{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, CreationTimestamp: oldest.CreationTimestamp},
		Status:     visibilityv1alpha1.GangStatus{Phase: visibilityv1alpha1.Pending},
	}
	status := &gang.Status
	for _, pod := range pods {
		if len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		status.Members++
		if priority := pod.Spec.Priority; priority != nil && (status.Members == 1 || *priority > status.Priority) {
			status.Priority = *priority
		}
		if pod.Spec.NodeName != "" {
			// No pod binds without its gang's minimum.
			status.Bound, status.Phase = status.Bound+1, visibilityv1alpha1.Running
		} else if wait := waitOf(pod); status.Reason == "" {
			status.Reason, status.Message = musterv1alpha1.Reason(wait.Reason), wait.Message
		}
	}
	if status.Reason == corev1.PodReasonUnschedulable {
		status.Reason = musterv1alpha1.WaitingForNodes
	}
	return gang
}

// census remembers the owners and namespaces that it has read.
type census struct {
	client     *Client
	owners     *owners
	namespaces map[string]*corev1.Namespace
}

// labelsOf returns those of the owner that the gang is named after, or else the pod's.
func (c census) labelsOf(ctx context.Context, gang string, pod *corev1.Pod) map[string]string {
	for _, owner := range c.owners.above(ctx, pod) {
		if strings.ToLower(owner.Kind)+"-"+owner.Name == gang && owner.ResourceVersion != "" {
			return owner.Labels
		}
	}
	return pod.Labels
}

// queueOf is empty if the queue may be named by an object that was not read.
func (c census) queueOf(ctx context.Context, gang string, pods []*corev1.Pod) string {
	for _, pod := range pods {
		if queue := pod.Annotations[musterv1alpha1.AdmittedQueueAnnotation]; queue != "" {
			return queue
		}
	}
	pod := pods[0]
	above := c.owners.above(ctx, pod)
	for _, owner := range slices.Backward(above) {
		if isCustom(owner) && queueIn(owner) != "" {
			return queueIn(owner)
		}
	}
	workload := c.owners.workloadOf(ctx, pod)
	if workload != nil && queueIn(workload) != "" {
		return queueIn(workload)
	}
	// An operator's object may name it in its spec, and Kueue's label counts only if there is such a Queue.
	mayName := func(owner *metav1.PartialObjectMetadata) bool {
		return isCustom(owner) || owner.Labels[kueueLabel] != ""
	}
	inGroup := strings.HasPrefix(gang, "podgroup-") || strings.HasPrefix(gang, "compositepodgroup-")
	unread := workload != nil && workload.ResourceVersion == ""
	if queueIn(pod) != "" || inGroup || unread || pod.Labels[kueueLabel] != "" || slices.ContainsFunc(above, mayName) {
		return queueIn(pod)
	}
	namespace, read := c.namespaces[pod.Namespace]
	if !read {
		namespace = c.client.Namespace(ctx, pod.Namespace)
		c.namespaces[pod.Namespace] = namespace
	}
	if namespace == nil {
		return ""
	}
	return cmp.Or(queueIn(namespace), musterv1alpha1.DefaultQueue)
}

func queueIn(object metav1.Object) string {
	annotations := object.GetAnnotations()
	return strings.TrimSpace(cmp.Or(annotations[musterv1alpha1.QueueAnnotation], annotations[volcanoQueueAnnotation]))
}

func likelyOrder(a, b visibilityv1alpha1.Gang) int {
	return cmp.Or(
		cmp.Compare(a.Status.Queue, b.Status.Queue),
		cmp.Compare(a.Status.Phase, b.Status.Phase), // Pending sorts before Running.
		cmp.Compare(b.Status.Priority, a.Status.Priority),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}
