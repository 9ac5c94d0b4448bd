package inquiry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/clock"

	"muster.dev/muster/plugins/internal/core/resource"
)

const (
	// Questions get one part in timeShare of the time. Those who ask can owe savedTime, which they divide equally.
	timeShare, savedTime = 25, 2 * time.Second
	// mostOwed bounds all debts together, since each asker may overdraw by one question.
	mostOwed = 8 * time.Second
	// maxWaiting is how many may wait for the one that is being answered. As many more may, if each is its asker's only one.
	maxWaiting = 8
)

// ration has one question answered at a time, and refuses at once an asker who has had their share.
type ration struct {
	clock clock.PassiveClock
	// serving has a token for the question that is being answered.
	serving chan struct{}

	mu sync.Mutex
	// present counts each asker's questions that wait or are being answered, and all is their sum.
	present resource.Counter[string]
	all     int
	// debts has the time that each asker had spent and not yet earned again, as of settled. None is zero.
	debts   map[string]time.Duration
	settled time.Time
}

func newRation(clock clock.PassiveClock) *ration {
	return &ration{clock: clock, serving: make(chan struct{}, 1), debts: map[string]time.Duration{}}
}

// askerOf takes a namespace's service accounts for one, since a tenant can make any number of them.
func askerOf(ctx context.Context) string {
	caller, _ := request.UserFrom(ctx) // No request comes this far without one.
	if namespace, _, err := serviceaccount.SplitUsername(caller.GetName()); err == nil {
		return serviceaccount.MakeNamespaceGroupName(namespace)
	}
	return caller.GetName()
}

// take returns where to add up the time that the question takes. release charges that.
func (r *ration) take(ctx context.Context) (spent *time.Duration, release func(), _ error) {
	asker := askerOf(ctx)
	if err := r.overdrawn(asker); err != nil {
		return nil, nil, err
	}
	if err := r.enter(asker); err != nil {
		return nil, nil, err
	}
	select {
	case r.serving <- struct{}{}:
	case <-ctx.Done():
		r.leave(asker, 0)
		return nil, nil, apierrors.NewTimeoutError("the trials before this one have taken too long", 1)
	}
	spent = new(time.Duration)
	release = func() {
		r.leave(asker, *spent)
		<-r.serving
	}
	if err := r.overdrawn(asker); err != nil {
		release()
		return nil, nil, err
	}
	return spent, release, nil
}

func (r *ration) enter(asker string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if waiting := r.all - 1; waiting >= 2*maxWaiting || waiting >= maxWaiting && r.present[asker] > 0 {
		return apierrors.NewTooManyRequests(fmt.Sprintf("%d trials are waiting already: try again in a moment", waiting), 1)
	}
	r.present.Add(asker, 1)
	r.all++
	return nil
}

func (r *ration) leave(asker string, spent time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.present.Add(asker, -1)
	r.all--
	if r.settle(); spent > 0 {
		r.debts[asker] += spent
	}
}

// settle divides what has been earned equally among the debtors. What one does not need goes to the others.
func (r *ration) settle() {
	now := r.clock.Now()
	earned := now.Sub(r.settled) / timeShare
	r.settled = now
	debtors := slices.SortedFunc(maps.Keys(r.debts), func(a, b string) int { return cmp.Compare(r.debts[a], r.debts[b]) })
	for i, asker := range debtors {
		repaid := min(r.debts[asker], earned/time.Duration(len(debtors)-i))
		earned -= repaid
		if r.debts[asker] -= repaid; r.debts[asker] == 0 {
			delete(r.debts, asker)
		}
	}
}

func (r *ration) overdrawn(asker string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle()
	var owed time.Duration
	for _, debt := range r.debts {
		owed += debt
	}
	if excess := r.debts[asker]*time.Duration(len(r.debts)) - savedTime; excess > 0 {
		return refusal("you have had your part of", max(excess, owed-mostOwed))
	} else if owed > mostOwed {
		return refusal("all users together have had", owed-mostOwed)
	}
	return nil
}

func refusal(who string, excess time.Duration) error {
	seconds := int(math.Ceil((excess * timeShare).Seconds()))
	return apierrors.NewTooManyRequests(fmt.Sprintf("%s the %d%% of the scheduler's time that trials get: try again in %ds", who, 100/timeShare, seconds), seconds)
}
