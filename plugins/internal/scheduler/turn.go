package scheduler

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/metrics"
	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/writeback"
)

const (
	// A gang whose turn fails after slowTurn rests for restFactor times as long, so that it cannot crowd out the others.
	slowTurn, restFactor = 500 * time.Millisecond, 4
	// After a failed turn that held the lock for longer than briefTurn, the events get as long to catch up, up to longestBreather.
	briefTurn, longestBreather = 2 * time.Millisecond, 50 * time.Millisecond
	// maxCause is how much of a plugin's or the API server's error a message repeats.
	maxCause = 500
)

// turn is a engine.Turn on its way through a scheduling cycle.
type turn struct {
	*engine.Turn
	admitted, placed, over bool
	took                   time.Duration
}

// nextTurn starts a turn, if one is due. Otherwise it returns when to look again.
func (d *Driver) nextTurn() (scout *corev1.Pod, busy bool, due time.Time) {
	d.lock()
	defer d.unlock()
	if d.othersChanged.Swap(false) {
		d.state.Reconsider()
	}
	if d.writes.Backlogged() {
		d.state.Settle()
	} else if next := d.state.Next(); next != nil {
		d.turn = &turn{Turn: next}
		return next.Scout, true, time.Time{}
	}
	return nil, false, d.state.Due()
}

// nextMember returns the next pod that has a plan.
func (d *Driver) nextMember() *corev1.Pod {
	d.lock()
	defer d.unlock()
	for len(d.dispatch) > 0 {
		uid := d.dispatch[0]
		d.dispatch = d.dispatch[1:]
		if a, planned := d.state.Assignment(uid); planned {
			d.underway.Insert(uid)
			return a.Pod
		}
		d.giveBack(uid, noPlan)
	}
	return nil
}

// ask puts a question to the core that may change it.
func (d *Driver) ask(question func(types.UID) explain.Wait, uid types.UID) explain.Wait {
	d.lock()
	defer d.unlock()
	return question(uid)
}

func (d *Driver) assigned(uid types.UID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, planned := d.state.Assignment(uid)
	return planned
}

// admit returns the pod's part in a plan. A scout that is not the first of its plan comes again in its place.
func (d *Driver) admit(ctx context.Context, uid types.UID) (engine.Assignment, bool) {
	d.lock()
	defer d.unlock()
	if t := d.turn; t != nil && !t.admitted {
		d.runAdmit(ctx, t)
		if len(d.dispatch) > 0 && d.dispatch[0] == uid {
			d.dispatch = d.dispatch[1:]
			d.underway.Insert(uid)
		}
	}
	if !d.underway.Has(uid) {
		return engine.Assignment{}, false
	}
	return d.state.Assignment(uid)
}

func (d *Driver) makeRoom(ctx context.Context) {
	d.lock()
	defer d.unlock()
	if t := d.turn; t != nil && !t.over {
		d.runMakeRoom(ctx, t)
	}
}

// finishTurn does what the cycle has not: it has no scout to look after a hold with, and it stops early without nodes.
func (d *Driver) finishTurn(ctx context.Context) {
	d.lock()
	t := d.turn
	if d.turn = nil; t == nil {
		d.unlock()
		return
	}
	if !t.admitted {
		d.runAdmit(ctx, t)
	}
	if !t.over {
		d.runMakeRoom(ctx, t)
	}
	if !t.placed && t.took > slowTurn {
		d.state.Rest(t.Turn, time.Now().Add(restFactor*t.took))
	}
	d.unlock()

	if t.Scout != nil {
		metrics.ObservePlacement(t.took)
	}
	if !t.placed && t.took > briefTurn {
		time.Sleep(min(t.took, longestBreather))
	}
}

func (d *Driver) runAdmit(ctx context.Context, t *turn) {
	d.surprised.Store(false)
	d.inTrial(ctx, t, func(trial *placement.Trial) {
		d.dispatch = d.state.Admit(t.Turn, trial, d.args[t.Example.Spec.SchedulerName].StartTimeout.Duration)
	})
	t.admitted, t.placed = true, len(d.dispatch) > 0
	t.over = t.placed
}

func (d *Driver) runMakeRoom(ctx context.Context, t *turn) {
	d.inTrial(ctx, t, func(trial *placement.Trial) { d.state.MakeRoom(t.Turn, trial, d.budgetsOf) })
	t.over = true
}

func (d *Driver) inTrial(ctx context.Context, t *turn, decide func(*placement.Trial)) {
	start := time.Now()
	trial := d.beginTrial(ctx, t.Example)
	decide(trial)
	trial.Undo(0)
	t.took += time.Since(start)
}

// beginTrial updates the snapshot again, now under the lock, so that it has every event that the core has.
func (d *Driver) beginTrial(ctx context.Context, example *corev1.Pod) *placement.Trial {
	if err := d.cache.UpdateSnapshot(klog.FromContext(ctx), d.snapshot); err != nil {
		// It has repaired itself by then.
		utilruntime.HandleErrorWithContext(ctx, err, "The snapshot of the nodes was inconsistent")
		d.nodes.Reset()
	}
	var aids placement.Aids
	if d.devices != nil {
		aids.Devices = d.devices.Trial(ctx)
	}
	profile := example.Spec.SchedulerName
	if d.Packs.Has(profile) {
		aids.Demand = d.demand
	}
	trial := d.nodes.Trial(ctx, d.frameworks[profile], aids)
	d.occupyRivals(trial, example)
	return trial
}

func (d *Driver) budgetsOf(namespace string) (budgets []preempt.Budget) {
	list, _ := d.budgets.PodDisruptionBudgets(namespace).List(labels.Everything()) // A lister never fails.
	for _, budget := range list {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
			budgets = append(budgets, preempt.Budget{
				Allowed: int(budget.Status.DisruptionsAllowed),
				Covers:  func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) },
			})
		}
	}
	return budgets
}

func (d *Driver) bind(ctx context.Context, a engine.Assignment) error {
	if err := d.writes.Bind(ctx, d.frameworks[a.Pod.Spec.SchedulerName].ClientSet(), a); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.underway.Delete(a.Pod.UID)
	return nil
}

// turnBack is for a cycle that has failed. A scout's is no news, since its turn explains the wait.
func (d *Driver) turnBack(pod *corev1.Pod, status *fwk.Status) {
	d.update(func() {
		if d.underway.Has(pod.UID) {
			d.underway.Delete(pod.UID)
			d.giveBack(pod.UID, status.Message())
		}
	})
}

func (d *Driver) giveBack(uid types.UID, why string) {
	known := d.state.Pod(uid)
	if known == nil {
		return
	}
	pod := known.Object
	d.state.Return(uid, barrier.Setback{Message: fmt.Sprintf("pod %q could not be started, and will be tried again: %s", pod.Name, writeback.Clip(why, maxCause))})
	// The changes to a pod are not passed on while it has a plan.
	if latest := d.stillUnbound(pod); latest != nil {
		d.setPod(latest)
	}
	if d.devices != nil {
		d.devices.Returned(known)
	}
}
