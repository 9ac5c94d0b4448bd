// Package inquiry answers the visibility API's questions that take the scheduler's own time, and rations that.
package inquiry

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/occupancy"
	"muster.dev/muster/plugins/internal/core/whatif"
	"muster.dev/muster/plugins/internal/scheduler"
	"muster.dev/muster/plugins/internal/workload/foresee"
)

const (
	// longestTrial is how long a question may hold up the scheduler, apart from the turn that is under way by then.
	longestTrial = time.Second
	// longestEstimate is how long the queues are played forward, beside the scheduler.
	longestEstimate = 500 * time.Millisecond
)

// Desk is the one of a process.
type Desk struct {
	driver *scheduler.Driver
	client kubernetes.Interface
	guess  func() forecast.Guess
	ration *ration
	survey survey
}

// New makes a client of its own, whose rate limit holds up no bind.
func New(driver *scheduler.Driver, config *rest.Config, guess func() forecast.Guess) (*Desk, error) {
	client, err := kubernetes.NewForConfig(rest.AddUserAgent(rest.CopyConfig(config), "muster"))
	if err != nil {
		return nil, fmt.Errorf("making a client for trials: %w", err)
	}
	return &Desk{driver: driver, client: client, guess: guess, ration: newRation(clock.RealClock{})}, nil
}

// Resources returns what a caller has to be allowed to create, to try the objects.
func (d *Desk) Resources(objects []runtime.RawExtension) ([]schema.GroupResource, error) {
	return foresee.Resources(d.driver.Kinds(), objects)
}

const busyWarning = "the scheduler is busy: gangs that have yet to have their turns may take some of the room"

// ask runs a question in the scheduler, and returns the warnings that this gives cause for.
func (d *Desk) ask(ctx context.Context, spent *time.Duration, question func(scheduler.Stage) error) (warnings []string, err error) {
	if waited := d.driver.Ask(ctx, func(stage scheduler.Stage) {
		defer timed(spent)()
		end, setting := time.Now().Add(longestTrial), stage.Setting
		stage.Setting = func(example *corev1.Pod) whatif.Setting {
			s := setting(example)
			s.More = func() bool { return time.Now().Before(end) }
			return s
		}
		if err = question(stage); stage.Busy {
			warnings = []string{busyWarning}
		}
	}); waited != nil {
		return nil, apierrors.NewTimeoutError("the scheduler has had no time for the trial", 1)
	}
	return warnings, err
}

func timed(spent *time.Duration) (stop func()) {
	start := time.Now()
	return func() { *spent += time.Since(start) }
}

// Drain answers a DrainTrial.
func (d *Desk) Drain(ctx context.Context, nodes []string) (status visibilityv1alpha1.DrainTrialStatus, _ error) {
	spent, release, err := d.ration.take(ctx)
	if err != nil {
		return status, err
	}
	defer release()
	warnings, err := d.ask(ctx, spent, func(stage scheduler.Stage) (err error) {
		status, err = whatif.Drain(stage.Setting(nil), nodes)
		return err
	})
	status.Warnings = append(status.Warnings, warnings...)
	return status, err
}

// survey is the last one, which serves until it has cost the scheduler no more than its share.
type survey struct {
	mu    sync.Mutex
	last  *occupancy.Survey
	until time.Time
}

// Nodes answers for the NodeUsages.
func (d *Desk) Nodes(query occupancy.Query) []visibilityv1alpha1.NodeUsage {
	// Lists are made one at a time, so that many readers take no more than one core.
	d.survey.mu.Lock()
	defer d.survey.mu.Unlock()
	if start := time.Now(); !start.Before(d.survey.until) {
		d.survey.last = d.driver.Survey()
		d.survey.until = start.Add(min(longestSurveyLife, time.Since(start)*timeShare))
	}
	return d.survey.last.List(query)
}

const longestSurveyLife = 5 * time.Second
