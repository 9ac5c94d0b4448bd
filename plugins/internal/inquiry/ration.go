package inquiry

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"muster.dev/muster/plugins/internal/core/moment"
)

const (
	// Questions get one part in timeShare of the time, of which they can save up savedTime.
	timeShare, savedTime = 25, 2 * time.Second
	// maxWaiting is how many may wait for the one that is being answered.
	maxWaiting = 8
)

// ration has one question answered at a time, and refuses the others at once when they have had their share.
type ration struct {
	clock clock.PassiveClock
	// present has a token for each question that waits or is answered, and serving one for the latter.
	present, serving chan struct{}

	mu sync.Mutex
	// repaid is when the time that was spent will have been earned again.
	repaid time.Time
}

func newRation(clock clock.PassiveClock) *ration {
	return &ration{clock: clock, present: make(chan struct{}, maxWaiting+1), serving: make(chan struct{}, 1)}
}

// take returns where to add up the time that the question takes. release charges that.
func (r *ration) take(ctx context.Context) (spent *time.Duration, release func(), _ error) {
	if err := r.overdrawn(); err != nil {
		return nil, nil, err
	}
	select {
	case r.present <- struct{}{}:
	default:
		return nil, nil, apierrors.NewTooManyRequests(fmt.Sprintf("%d trials are waiting already, which is the most: try again in a moment", maxWaiting), 1)
	}
	select {
	case r.serving <- struct{}{}:
	case <-ctx.Done():
		<-r.present
		return nil, nil, apierrors.NewTimeoutError("the trials before this one have taken too long", 1)
	}
	spent = new(time.Duration)
	release = func() {
		r.charge(*spent)
		<-r.serving
		<-r.present
	}
	if err := r.overdrawn(); err != nil {
		release()
		return nil, nil, err
	}
	return spent, release, nil
}

func (r *ration) charge(spent time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repaid = moment.Latest(r.repaid, r.clock.Now()).Add(spent * timeShare)
}

func (r *ration) overdrawn() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ahead := r.repaid.Add(-savedTime * timeShare); ahead.After(r.clock.Now()) {
		seconds := int(math.Ceil(ahead.Sub(r.clock.Now()).Seconds()))
		return apierrors.NewTooManyRequests(fmt.Sprintf("trials have had their %d%% of the scheduler's time: try again in %ds", 100/timeShare, seconds), seconds)
	}
	return nil
}
