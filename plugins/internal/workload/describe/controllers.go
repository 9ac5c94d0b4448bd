package describe

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

var appsVersion, batchVersion = appsv1.SchemeGroupVersion.String(), batchv1.SchemeGroupVersion.String()

// controller is what a Deployment, ReplicaSet, StatefulSet, DaemonSet or Job wants.
type controller struct {
	annotation.Source
	apiVersion string
	// size is what a percentage is taken of, desired how many pods it wants now, and remaining how many can still succeed.
	size, desired, remaining int
	// stopped means that it will replace no pod.
	stopped   bool
	successes int
	// successors is how many of the remaining pods it creates only as others succeed.
	successors int
	ahead      bool
	revision   string
	runtime    time.Duration
	deadline   time.Time

	membersNote, roomNote string
}

func (c *controller) keep() int {
	if c.stopped || c.Meta.DeletionTimestamp != nil {
		return 0
	}
	return c.desired
}

func newController(kind string, meta *metav1.ObjectMeta, replicas int32) *controller {
	return &controller{Source: annotation.On(kind, meta), apiVersion: appsVersion, size: int(replicas), desired: int(replicas), remaining: math.MaxInt32}
}

// controller returns nil for one that is not cached.
func (d *description) controller(key cluster.GangKey) *controller {
	switch key.Kind {
	case workload.KindDeployment:
		if found, cached := workload.LookUp[*appsv1.Deployment](d.Deployments, key); cached {
			return deployment(found, workload.OfGang[*appsv1.ReplicaSet](d.ReplicaSets, key))
		}
	case workload.KindRollout:
		return rollout(workload.OfGang[*appsv1.ReplicaSet](d.ReplicaSets, key))
	case workload.KindReplicaSet:
		if set, cached := workload.LookUp[*appsv1.ReplicaSet](d.ReplicaSets, key); cached {
			c := newController("ReplicaSet", &set.ObjectMeta, ptr.Deref(set.Spec.Replicas, 1))
			c.membersNote = creationFailure(set)
			return c
		}
	case workload.KindStatefulSet:
		if set, cached := workload.LookUp[*appsv1.StatefulSet](d.StatefulSets, key); cached {
			c := newController("StatefulSet", &set.ObjectMeta, ptr.Deref(set.Spec.Replicas, 1))
			c.ahead = set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
			return c
		}
	case workload.KindDaemonSet:
		if set, cached := workload.LookUp[*appsv1.DaemonSet](d.DaemonSets, key); cached {
			// Its pods are created before its status says how many there will be.
			if set.Status.ObservedGeneration > 0 {
				return newController("DaemonSet", &set.ObjectMeta, set.Status.DesiredNumberScheduled)
			}
		}
	case workload.KindJob:
		if j, cached := workload.LookUp[*batchv1.Job](d.Jobs, key); cached {
			return job(j, d.Finished(key))
		}
	}
	return nil
}

func deployment(d *appsv1.Deployment, replicaSets []*appsv1.ReplicaSet) *controller {
	c := newController("Deployment", &d.ObjectMeta, ptr.Deref(d.Spec.Replicas, 1))
	if len(replicaSets) == 0 {
		return c
	}
	// By revision, not by template: a paused Deployment's template has no ReplicaSet.
	newest := slices.MaxFunc(replicaSets, func(a, b *appsv1.ReplicaSet) int {
		revisionA, _ := deploymentutil.Revision(a) // One that cannot be read is the oldest.
		revisionB, _ := deploymentutil.Revision(b)
		return cmp.Or(cmp.Compare(revisionA, revisionB), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	c.revision, c.membersNote = string(newest.UID), creationFailure(newest)
	rolling := d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
	c.ahead = rolling && slices.ContainsFunc(replicaSets, func(set *appsv1.ReplicaSet) bool { return set != newest && ptr.Deref(set.Spec.Replicas, 1) > 0 })
	if c.ahead && d.Spec.Strategy.RollingUpdate != nil && deploymentutil.MaxUnavailable(*d) == 0 && d.Status.AvailableReplicas > 0 {
		c.roomNote = "the rollout cannot go on without spare room, because with maxUnavailable: 0 no old pod stops before a new one runs"
	}
	return c
}

const (
	rolloutRevision = "rollout.argoproj.io/revision"
	rolloutReplicas = "rollout.argoproj.io/desired-replicas"
)

// rollout reads an Argo Rollout from its ReplicaSets, to which it copies its annotations and its size.
// It returns nil if there are none.
func rollout(replicaSets []*appsv1.ReplicaSet) *controller {
	if len(replicaSets) == 0 {
		return nil
	}
	replicas := func(set *appsv1.ReplicaSet) int32 { return ptr.Deref(set.Spec.Replicas, 1) }
	revision := func(set *appsv1.ReplicaSet) int { return operator.ParseIndex(set.Annotations[rolloutRevision]) }
	// A rollout that was aborted has scaled its newest ReplicaSet to zero.
	newest := slices.MaxFunc(replicaSets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(cmp.Compare(min(1, replicas(a)), min(1, replicas(b))), cmp.Compare(revision(a), revision(b)), olderObject(&a.ObjectMeta, &b.ObjectMeta))
	})
	ref := metav1.GetControllerOfNoCopy(newest)
	meta := &metav1.ObjectMeta{
		Namespace: newest.Namespace, Name: ref.Name, UID: ref.UID, Labels: newest.Labels, Annotations: newest.Annotations,
		CreationTimestamp: newest.CreationTimestamp,
	}
	var all int32
	for _, set := range replicaSets {
		if all += replicas(set); set.CreationTimestamp.Before(&meta.CreationTimestamp) {
			meta.CreationTimestamp = set.CreationTimestamp
		}
	}
	size := all
	if desired := operator.ParseIndex(newest.Annotations[rolloutReplicas]); desired >= 0 && all > 0 {
		size = int32(desired)
	}
	c := newController(ref.Kind, meta, size)
	c.apiVersion, c.revision, c.membersNote, c.ahead = ref.APIVersion, string(newest.UID), creationFailure(newest), all > replicas(newest)
	return c
}

func seconds(n *int64) time.Duration {
	if n == nil || *n <= 0 || *n > int64(annotation.MaxRuntime/time.Second) {
		return 0
	}
	return time.Duration(*n) * time.Second
}

// maxNote is how much of a controller's message is repeated.
const maxNote = 300

func creationFailure(set *appsv1.ReplicaSet) string {
	for _, c := range set.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			// What comes before names the pod, and what comes after has the usage. Both change with every try.
			message := c.Message
			if _, cause, found := strings.Cut(message, " is forbidden: "); found {
				message, _, _ = strings.Cut(cause, ", used: ")
			}
			return "its ReplicaSet cannot create pods: " + strings.ToValidUTF8(message[:min(len(message), maxNote)], "")
		}
	}
	return ""
}

func job(j *batchv1.Job, finished []*corev1.Pod) *controller {
	parallelism := ptr.Deref(j.Spec.Parallelism, 1)
	c := newController("Job", &j.ObjectMeta, int32(workload.PodsAtOnce(j)))
	c.apiVersion, c.runtime = batchVersion, seconds(j.Spec.ActiveDeadlineSeconds)
	if c.runtime > 0 && j.Status.StartTime != nil {
		c.deadline = j.Status.StartTime.Add(c.runtime)
	}

	succeeded := successes(j, finished)
	if c.successes = succeeded; j.Spec.Completions != nil {
		done := succeeded + countIndexes(ptr.Deref(j.Status.FailedIndexes, ""))
		c.successors = max(0, int(*j.Spec.Completions)-done-c.desired)
		// A minimum above the completions is a mistake to report, until the Job is under way.
		if done > 0 {
			c.remaining = max(0, int(*j.Spec.Completions)-done)
		}
	} else if succeeded > 0 {
		// A work queue creates no pod after its first success, not even for one that fails.
		c.remaining, c.stopped = max(0, min(int(parallelism)-succeeded, int(j.Status.Active))), true
	}
	c.desired = min(c.desired, c.remaining)
	c.stopped = c.stopped || ptr.Deref(j.Spec.Suspend, false) || jobComplete(j) || jobFailed(j)
	return c
}

// successes counts those that the Job's status does not have yet too.
func successes(j *batchv1.Job, finished []*corev1.Pod) int {
	counted, seen, untracked := int(j.Status.Succeeded), sets.New[string](), sets.New[string]()
	indexed := ptr.Deref(j.Spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.IndexedCompletion
	if uncounted := j.Status.UncountedTerminatedPods; uncounted != nil && !indexed {
		counted += len(uncounted.Succeeded)
	}
	for _, pod := range finished {
		if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.UID == j.UID && workload.Completes(pod) {
			work := cmp.Or(pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Name)
			if seen.Insert(work); !workload.Tracked(pod) {
				untracked.Insert(work)
			}
		}
	}
	// A victim that succeeds after it has lost its finalizer is never counted, and the Job runs it again.
	lost := max(0, len(untracked)-counted)
	return max(counted, len(seen)-lost)
}

// countIndexes reads a list such as "1,3-5".
func countIndexes(list string) (n int) {
	for interval := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(interval, "-")
		first, err := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if err == nil && lastErr == nil && last >= first {
			n += last - first + 1
		}
	}
	return n
}

// shortNote says why a controller may have created too few pods.
func (c *controller) shortNote() string {
	return cmp.Or(c.membersNote, fmt.Sprintf("if %s %q creates no more, its FailedCreate events say why, such as a ResourceQuota", c.Kind, c.Meta.Name))
}
