package inquiry

import (
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestAFloodGetsOnlyItsShareOfTheTime(t *testing.T) {
	const each, flood = 100 * time.Millisecond, time.Hour
	clock := clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	r, total := newRation(clock), time.Duration(0)
	for range flood / each {
		spent, release, err := r.take(t.Context())
		if err == nil {
			*spent, total = each, total+each
			release()
		} else if seconds, told := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || !told || seconds < 1 {
			t.Fatalf("a refusal does not say when to try again: %v", err)
		}
		clock.SetTime(clock.Now().Add(each))
	}
	if want := flood/timeShare + savedTime; (total - want).Abs() > each {
		t.Errorf("trials had %s of an hour, want %s", total, want)
	}
}

func TestALongLineOfQuestionsIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, served := newRation(clock.RealClock{}), 0
		_, release, err := r.take(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for range maxWaiting {
			go func() {
				if _, release, err := r.take(t.Context()); err == nil {
					served++
					release()
				}
			}()
		}
		synctest.Wait()
		if _, _, err := r.take(t.Context()); !apierrors.IsTooManyRequests(err) {
			t.Errorf("one more than may wait got %v", err)
		}
		release()
		if synctest.Wait(); served != maxWaiting {
			t.Errorf("%d of the %d that waited were served", served, maxWaiting)
		}
	})
}
