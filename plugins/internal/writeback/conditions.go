package writeback

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
)

const (
	conditionWorkers = 4
	// A wait is written once it has stood for steady, so that a gang that starts at once costs no write.
	// One that keeps changing is written every restless.
	steady, restless = 400 * time.Millisecond, 5 * time.Second
	// longestWrite is how long one gang may keep a worker. Its pods are then looked at afresh.
	longestWrite = time.Second
)

// conditionWriter keeps the PodScheduled condition and the nomination of unbound pods up to date.
type conditionWriter struct {
	writer *Writer
	work   workqueue.TypedDelayingInterface[cluster.GangKey]

	mu    sync.Mutex
	gangs map[cluster.GangKey]*explained
	// running is false on a replica that does not lead, where work would keep every gang that ever was.
	running bool
}

// explained is what the writer remembers of a gang. But for queued, only the worker that has the gang uses it.
type explained struct {
	queued          bool
	seen, announced explain.Wait
	// unsteadySince is set while seen has not been written.
	unsteadySince time.Time
}

func newConditionWriter(w *Writer) *conditionWriter {
	return &conditionWriter{writer: w, work: workqueue.NewTypedDelayingQueue[cluster.GangKey](), gangs: map[cluster.GangKey]*explained{}}
}

func (w *conditionWriter) enqueue(key cluster.GangKey) {
	w.mu.Lock()
	gang := w.gangs[key]
	if gang == nil {
		gang = &explained{}
		w.gangs[key] = gang
	}
	add := w.running && !gang.queued
	gang.queued = true
	w.mu.Unlock()
	if add {
		w.work.AddAfter(key, steady)
	}
}

func (w *conditionWriter) forget(key cluster.GangKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.gangs, key)
}

func (w *conditionWriter) run(ctx context.Context) {
	context.AfterFunc(ctx, w.work.ShutDown)
	w.mu.Lock()
	w.running = true
	for key := range w.gangs {
		w.work.Add(key)
	}
	w.mu.Unlock()
	for range conditionWorkers {
		go func() {
			for key, done := w.work.Get(); !done; key, done = w.work.Get() {
				if !w.sync(ctx, key) {
					w.enqueue(key)
				}
				w.work.Done(key)
			}
		}()
	}
}

// sync returns false if the gang has to be looked at again.
func (w *conditionWriter) sync(ctx context.Context, key cluster.GangKey) bool {
	w.mu.Lock()
	gang := w.gangs[key]
	if gang != nil {
		gang.queued = false
	}
	w.mu.Unlock()
	if gang == nil {
		return true
	}

	subject, wait, notices := w.writer.config.Source.Notices(key)
	if len(notices) == 0 {
		w.forgetIfIdle(key)
		return true
	}
	if notices = slices.DeleteFunc(notices, func(n effect.Notice) bool { return noticePatch(n) == nil }); len(notices) == 0 {
		return true
	}
	if !gang.settled(wait) {
		return false
	}
	if wait.Reason != "" && wait != gang.announced {
		gang.announced = wait
		w.writer.announce(subject, corev1.EventTypeWarning, string(wait.Reason), wait.Message)
	}
	return w.write(ctx, key, notices)
}

func (w *conditionWriter) forgetIfIdle(key cluster.GangKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if gang := w.gangs[key]; gang != nil && !gang.queued {
		delete(w.gangs, key)
	}
}

func (gang *explained) settled(wait explain.Wait) bool {
	if gang.unsteadySince.IsZero() {
		gang.unsteadySince = time.Now()
	}
	changed := wait != gang.seen
	if gang.seen = wait; changed && time.Since(gang.unsteadySince) < restless {
		return false
	}
	gang.unsteadySince = time.Time{}
	return true
}

// write leaves alone a pod that has changed meanwhile, since it may be bound. Its update brings the gang back.
func (w *conditionWriter) write(ctx context.Context, key cluster.GangKey, notices []effect.Notice) (done bool) {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	start := time.Now()
	for _, notice := range notices {
		if time.Since(start) > longestWrite {
			return false
		}
		patch := podPatch{Metadata: patchMetadata{ResourceVersion: notice.Pod.ResourceVersion}, Status: noticePatch(notice)}
		if err := w.writer.patch(ctx, notice.Pod, patch); err != nil && !apiclient.Moot(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot write why a pod waits", "pod", klog.KObj(notice.Pod))
			if apiclient.Transient(err) {
				return false
			}
			// A refusal lasts until somebody repairs a policy, and may spare the other members.
			w.work.AddAfter(key, apiclient.RequestTimeout)
		}
	}
	return true
}

// noticePatch returns nil if the pod says all that it should.
func noticePatch(notice effect.Notice) *statusPatch {
	pod, patch := notice.Pod, statusPatch{}
	if notice.Reason == "" {
		return nil
	}
	if notice.Nominated != pod.Status.NominatedNodeName {
		patch.NominatedNodeName = &notice.Nominated
	}
	wanted := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: string(notice.Reason), Message: notice.Message,
		LastTransitionTime: metav1.Now(), ObservedGeneration: pod.Generation,
	}
	// This is the reason that autoscalers add nodes for.
	if notice.Reason == v1alpha1.WaitingForNodes {
		wanted.Reason = corev1.PodReasonUnschedulable
	}
	_, has := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	if has != nil && has.Status == wanted.Status {
		wanted.LastTransitionTime = has.LastTransitionTime
	}
	if has == nil || has.Status != wanted.Status || has.Reason != wanted.Reason || has.Message != wanted.Message {
		patch.Conditions = []corev1.PodCondition{wanted}
	}
	if patch.NominatedNodeName == nil && patch.Conditions == nil {
		return nil
	}
	return &patch
}
