package scheduler

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// line stands in for kube-scheduler's queue. Muster's pods wait in the core, and other profiles' pass through.
type line struct {
	queue.SchedulingQueue
	driver       *Driver
	profiles     map[string]framework.Framework
	stockFailure kubescheduler.FailureHandlerFn
	// stock has the other profiles' next pod. It is nil if there are none.
	stock chan framework.QueuedEntityInfo
	// stockLast makes the two take turns.
	stockLast bool
}

func (l *line) Add(ctx context.Context, pod *corev1.Pod) {
	if !l.driver.schedules(pod) {
		l.SchedulingQueue.Add(ctx, pod)
	} else if pod.Spec.NodeName == "" {
		l.driver.update(func() { l.driver.setPod(pod) })
	}
}

func (l *line) Update(ctx context.Context, before, pod *corev1.Pod) {
	switch {
	case !l.driver.schedules(pod) && !l.driver.schedules(before):
		l.SchedulingQueue.Update(ctx, before, pod)
	case before.UID != pod.UID:
		l.Delete(klog.FromContext(ctx), before)
		l.Add(ctx, pod)
	default:
		l.Add(ctx, pod)
	}
}

// Delete also comes for a pod that has just been bound, with the pod as it was before.
func (l *line) Delete(logger klog.Logger, pod *corev1.Pod) {
	if !l.driver.schedules(pod) {
		l.SchedulingQueue.Delete(logger, pod)
		return
	}
	l.driver.update(func() {
		if known := l.driver.state.Pod(pod.UID); known != nil && known.NodeName == "" {
			l.driver.removePod(pod)
		}
	})
}

// MoveAllToActiveOrBackoffQueue is how the core hears of volumes, devices, and whatever else the plugins watch.
func (l *line) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, before, after any, check queue.PreEnqueueCheck) {
	if l.stock != nil {
		l.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, check)
	}
	if strings.HasSuffix(string(event.Resource), string(fwk.Pod)) {
		return
	}
	// This must not wait for the lock: a trial that gives a claim back waits, under the lock, for these events to be delivered.
	if event.Resource == fwk.ResourceClaim && l.driver.devices != nil {
		if name, err := cache.DeletionHandlingObjectToName(cmp.Or(after, before)); err == nil {
			l.driver.devices.NoteClaim(name.AsNamespacedName())
		}
	}
	l.driver.othersChanged.Store(true)
	l.driver.signal()
}

// Run is the only sign that this replica leads.
func (l *line) Run(logger klog.Logger) {
	l.SchedulingQueue.Run(logger)
	go l.driver.lead(l.driver.term)
	if l.stock != nil {
		go l.pump(logger)
	}
}

// Close is the only sign that it leads no more.
func (l *line) Close() {
	l.driver.resign()
	l.SchedulingQueue.Close()
}

func (l *line) pump(logger klog.Logger) {
	for done := l.driver.term.Done(); ; {
		entity, err := l.Pop(logger)
		if err != nil {
			utilruntime.HandleErrorWithLogger(logger, err, "Cannot take a pod from the scheduling queue")
			continue
		}
		select {
		case l.stock <- entity:
		case <-done:
			return
		}
	}
}

// next returns the pod for the next scheduling cycle. A plan's members come in one go, so that nothing gets between them.
func (l *line) next(klog.Logger) (framework.QueuedEntityInfo, error) {
	d := l.driver
	for d.term.Err() == nil {
		d.finishTurn(d.ctx)
		if pod := d.nextMember(); pod != nil {
			if l.passes(pod) {
				return queued(pod), nil
			}
			continue
		}
		if entity := l.stocksTurn(); entity != nil {
			return entity, nil
		}
		d.answerImpatient()
		scout, busy, due := d.nextTurn()
		if scout != nil && l.passes(scout) {
			return queued(scout), nil
		}
		if !busy {
			if entity := l.idle(due); entity != nil {
				return entity, nil
			}
		}
	}
	return nil, nil
}

func (l *line) stocksTurn() framework.QueuedEntityInfo {
	if l.stockLast = !l.stockLast; l.stockLast {
		select {
		case entity := <-l.stock:
			return entity
		default:
		}
	}
	return nil
}

func (l *line) idle(until time.Time) framework.QueuedEntityInfo {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case entity := <-l.stock:
		return entity
	case run := <-l.driver.questions.whenIdle:
		run(false)
	case <-l.driver.poke:
	case <-alarm:
	case <-l.driver.term.Done():
	}
	return nil
}

// passes runs the profile's PreEnqueue plugins. A member that one of them holds back fails its gang's plan.
func (l *line) passes(pod *corev1.Pod) bool {
	for _, gate := range l.driver.frameworks[pod.Spec.SchedulerName].PreEnqueuePlugins() {
		if status := gate.PreEnqueue(l.driver.ctx, pod); !status.IsSuccess() {
			l.driver.turnBack(pod, status)
			return false
		}
	}
	return true
}

func queued(pod *corev1.Pod) *framework.QueuedPodInfo {
	info, _ := framework.NewPodInfo(pod) // An affinity term that cannot be parsed fails PreFilter.
	now := time.Now()
	return &framework.QueuedPodInfo{PodInfo: info, QueueingParams: framework.QueueingParams{Timestamp: now, Attempts: 1, InitialAttemptTimestamp: &now}}
}

// failed writes nothing for Muster's pods: their conditions are written for the whole gang, in the background.
func (l *line) failed(ctx context.Context, plugins framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominated *fwk.NominatingInfo, start time.Time) {
	if l.driver.schedules(info.Pod) {
		l.driver.turnBack(info.Pod, status)
	} else {
		l.stockFailure(ctx, plugins, info, status, nominated, start)
	}
}
