package writeback

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/metrics"
	"muster.dev/muster/plugins/internal/workload"
)

// parallelEvictions is how many gangs are evicted at once, and how many pods of each.
const parallelEvictions = 8

// podPatch is a strategic merge patch. A UID or a resourceVersion in it is a precondition.
type podPatch struct {
	Metadata patchMetadata `json:"metadata"`
	Status   *statusPatch  `json:"status,omitempty"`
}

type patchMetadata struct {
	UID             types.UID         `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	DropFinalizers  []string          `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
}

type statusPatch struct {
	Conditions        []corev1.PodCondition `json:"conditions,omitempty"`
	NominatedNodeName *string               `json:"nominatedNodeName,omitempty"`
}

func (w *Writer) patch(ctx context.Context, pod *corev1.Pod, patch podPatch) error {
	result, err := w.sendPatch(ctx, pod, patch)
	return cmp.Or(err, result.Error())
}

func (w *Writer) sendPatch(ctx context.Context, pod *corev1.Pod, patch podPatch) (rest.Result, error) {
	patch.Metadata.UID = pod.UID
	data, err := json.Marshal(patch)
	if err != nil {
		return rest.Result{}, err
	}
	var subresources []string
	if patch.Status != nil {
		subresources = []string{"status"}
	}
	return w.config.Client.CoreV1().RESTClient().Patch(types.StrategicMergePatchType).
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(subresources...).Body(data).Do(ctx), nil
}

// attempt makes a write that an eviction can do without, if a policy refuses it.
func attempt(ctx context.Context, what string, pod *corev1.Pod, write func(context.Context) error) {
	if err := apiclient.Insist(ctx, write); err != nil && !apiclient.Moot(err) && ctx.Err() == nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Cannot "+what, "pod", klog.KObj(pod))
	}
}

// persist repeats a write until it is done or moot. Even a refusal may end, when somebody repairs a policy.
func persist(ctx context.Context, what string, pod *corev1.Pod, write func(context.Context) error) {
	for pause := time.Second; ; pause = min(2*pause, apiclient.RequestTimeout) {
		err := apiclient.Insist(ctx, write)
		if err == nil || apiclient.Moot(err) || ctx.Err() != nil {
			return
		}
		utilruntime.HandleErrorWithContext(ctx, err, "Cannot "+what, "pod", klog.KObj(pod))
		apiclient.Sleep(ctx, pause)
	}
}

// evict writes in the order that lets the next leader finish the work: whom the room is for, then for each gang
// which pods go, and only then the deletions.
func (w *Writer) evict(ctx context.Context, eviction effect.Eviction) {
	if nominee := eviction.Nominee; nominee.Pod != nil {
		attempt(ctx, "nominate a preemptor", nominee.Pod, func(ctx context.Context) error {
			return w.patch(ctx, nominee.Pod, podPatch{Status: &statusPatch{NominatedNodeName: &nominee.Nominated}})
		})
	}
	workqueue.ParallelizeUntil(ctx, parallelEvictions, len(eviction.Victims), func(i int) {
		w.evictGang(ctx, eviction, eviction.Victims[i])
	})
}

// evictGang takes each step for all pods before the next. Once one pod is deleted its peers may crash, and by then
// their Job must have stopped counting them.
func (w *Writer) evictGang(ctx context.Context, eviction effect.Eviction, victims effect.Victims) {
	pods := slices.Clone(victims.Pods)
	each := func(step func(*corev1.Pod) *corev1.Pod) {
		workqueue.ParallelizeUntil(ctx, parallelEvictions, len(pods), func(i int) { pods[i] = step(pods[i]) })
	}
	why := cmp.Or(recordedMessage(victims), victims.Why(eviction.Preemptor))
	marking := why
	if !victims.Whole {
		marking += workload.SurplusSuffix
	}
	each(func(pod *corev1.Pod) *corev1.Pod { return w.mark(ctx, pod, marking) })
	each(func(pod *corev1.Pod) *corev1.Pod { return w.untrack(ctx, pod) })
	// Before the deletions, since no later leader hears of a gang whose pods are all deleted.
	w.announceEviction(victims, pods, why, marking)
	each(func(pod *corev1.Pod) *corev1.Pod {
		persist(ctx, "delete a victim", pod, func(ctx context.Context) error {
			return w.config.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, deletion(pod, eviction.MaxGracePeriod))
		})
		return pod
	})
	metrics.CountEvictions(victims.Queue, string(victims.Cause), len(pods))
}

// mark returns the pod as it was last seen.
func (w *Writer) mark(ctx context.Context, pod *corev1.Pod, why string) *corev1.Pod {
	attempt(ctx, "mark a victim", pod, func(ctx context.Context) (err error) {
		pod, err = w.patched(ctx, pod, podPatch{Status: &statusPatch{Conditions: []corev1.PodCondition{{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
			Message: workload.EvictionPrefix + why, LastTransitionTime: metav1.Now(), ObservedGeneration: pod.Generation,
		}}}})
		return err
	})
	return pod
}

// patched returns the pod as it was if the patch fails.
func (w *Writer) patched(ctx context.Context, pod *corev1.Pod, patch podPatch) (*corev1.Pod, error) {
	after := &corev1.Pod{}
	result, err := w.sendPatch(ctx, pod, patch)
	if err == nil {
		err = result.Into(after)
	}
	if err != nil {
		return pod, err
	}
	return after, nil
}

// untrack keeps a Job from counting a victim, as a failure or as a completion, in the way that its controller does for
// the pods that it deletes itself. It returns the pod as it was last seen.
func (w *Writer) untrack(ctx context.Context, pod *corev1.Pod) *corev1.Pod {
	if w.config.Source.CountsEvictions(pod) {
		return pod
	}
	attempt(ctx, "keep a Job from counting a victim", pod, func(ctx context.Context) (err error) {
		for evictionWouldCount(pod) {
			// With the resourceVersion, a pod that has just ended by itself keeps its finalizer.
			drop := patchMetadata{ResourceVersion: pod.ResourceVersion, DropFinalizers: []string{batchv1.JobTrackingFinalizer}}
			if pod, err = w.patched(ctx, pod, podPatch{Metadata: drop}); !apierrors.IsConflict(err) {
				return err
			}
			latest, err := w.config.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
			if err != nil || latest.UID != pod.UID {
				return err
			}
			pod = latest
		}
		return nil
	})
	return pod
}

// evictionWouldCount is false for a pod that has ended or that somebody has deleted: its end is not the eviction's doing.
func evictionWouldCount(pod *corev1.Pod) bool {
	return workload.Tracked(pod) && pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod)
}

// recordedMessage is what an earlier leader wrote on the victims, which only that one knew. It is empty if none did.
func recordedMessage(victims effect.Victims) string {
	if victims.Cause != preempt.Recovery {
		return ""
	}
	for _, pod := range victims.Pods {
		if _, mark := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget); mark != nil && mark.Status == corev1.ConditionTrue {
			if why, ours := strings.CutPrefix(mark.Message, workload.EvictionPrefix); ours {
				return strings.TrimSuffix(why, workload.SurplusSuffix)
			}
		}
	}
	return ""
}

// deletion also cuts short the grace period of a pod that is terminating already. The API server never extends one.
func deletion(pod *corev1.Pod, maxGrace time.Duration) metav1.DeleteOptions {
	options, most := *metav1.NewPreconditionDeleteOptions(string(pod.UID)), int64(maxGrace/time.Second)
	own := cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	if *own > most {
		options.GracePeriodSeconds = &most
	}
	return options
}
