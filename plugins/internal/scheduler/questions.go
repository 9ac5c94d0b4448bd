package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/occupancy"
	"muster.dev/muster/plugins/internal/core/whatif"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/workload"
)

// questionPatience is how long a question waits for a moment at which no gang is due a turn.
const questionPatience = time.Second

// Stage is what a question may use while it has the scheduler to itself.
type Stage struct {
	State  *engine.State
	Owners *workload.Owners
	// Setting is for one call, with a pod of the gang that the question is about, or nil.
	Setting func(example *corev1.Pod) whatif.Setting
	// Busy means that some gangs in line have yet to have their turns.
	Busy bool
}

// questions carries them to the scheduling goroutine, which alone may touch kube-scheduler's snapshot.
type questions struct{ whenIdle, betweenTurns chan func(busy bool) }

// Ask runs the question under the lock, unless the context ends before its time has come.
func (d *Driver) Ask(ctx context.Context, question func(Stage)) error {
	done := make(chan struct{})
	run := func(busy bool) {
		defer close(done)
		d.answer(question, busy)
	}
	var betweenTurns chan func(bool)
	for impatient := time.After(questionPatience); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-impatient:
			betweenTurns = d.questions.betweenTurns
			continue
		case d.questions.whenIdle <- run:
		case betweenTurns <- run:
		}
		<-done
		return nil
	}
}

func (d *Driver) answer(question func(Stage), busy bool) {
	d.read(func() {
		var trial *placement.Trial
		question(Stage{State: d.state, Owners: &d.owners, Busy: busy, Setting: func(example *corev1.Pod) whatif.Setting {
			if example == nil {
				example = &corev1.Pod{Spec: corev1.PodSpec{SchedulerName: sets.List(d.owners.Profiles)[0]}}
			}
			trial = d.beginTrial(d.ctx, example)
			return whatif.Setting{State: d.state, Placer: trial, Budgets: d.budgetsOf}
		}})
		if trial != nil {
			trial.Undo(0)
		}
	})
}

func (d *Driver) answerImpatient() {
	select {
	case run := <-d.questions.betweenTurns:
		run(true)
	default:
	}
}

// Survey needs no turn.
func (d *Driver) Survey() (survey *occupancy.Survey) {
	d.read(func() { survey = occupancy.Take(d.state.View()) })
	return survey
}

// Kinds is good once Attach has returned.
func (d *Driver) Kinds() operator.Kinds { return d.owners.Kinds }

// Critical reports whether a pod of one of Muster's profiles is never a victim.
func (d *Driver) Critical(pod *corev1.Pod) bool {
	return workload.Critical(pod, d.args[pod.Spec.SchedulerName].SystemNamespaces)
}
