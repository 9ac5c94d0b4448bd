package inquiry

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
)

func as(t *testing.T, name string) context.Context {
	return request.WithUser(t.Context(), &user.DefaultInfo{Name: name})
}

// asks reports whether a question that takes so long is answered.
func asks(t *testing.T, r *ration, name string, takes time.Duration) bool {
	spent, release, err := r.take(as(t, name))
	if err == nil {
		*spent = takes
		release()
	}
	return err == nil
}

func TestFloodsLeaveAnotherUserTheirAnswers(t *testing.T) {
	const longest, seconds = 1500 * time.Millisecond, 3600
	clock := clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	r, had := newRation(clock), map[string]time.Duration{}
	for second := range seconds {
		for flooder, name := range map[string]string{"eve": "eve", "mallory": "mallory", "bots": fmt.Sprint("system:serviceaccount:bots:bot-", second)} {
			if asks(t, r, name, longest) {
				had[flooder] += longest
			}
		}
		if second%10 == 0 && !asks(t, r, "ann", 50*time.Millisecond) {
			t.Fatalf("after %d seconds of others' floods, a user is refused", second)
		}
		clock.SetTime(clock.Now().Add(time.Second))
	}
	part := (seconds*time.Second/timeShare - seconds/10*50*time.Millisecond) / 3
	for _, flooder := range []string{"eve", "mallory", "bots"} {
		if (had[flooder] - part).Abs() > savedTime+longest {
			t.Errorf("%s had %s, want about %s", flooder, had[flooder], part)
		}
	}
}

func TestManyUsersTogetherGetOnlyTheSameShare(t *testing.T) {
	const seconds = 3600
	clock := clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	r, total := newRation(clock), time.Duration(0)
	for second := range seconds {
		if asks(t, r, fmt.Sprint("user-", second), time.Second) {
			total += time.Second
		}
		clock.SetTime(clock.Now().Add(time.Second))
	}
	if want := seconds*time.Second/timeShare + mostOwed; (total - want).Abs() > time.Second {
		t.Errorf("trials had %s of an hour, want %s", total, want)
	}
}

func TestAFloodGetsOnlyItsShareOfTheTime(t *testing.T) {
	const each, flood = 100 * time.Millisecond, time.Hour
	clock := clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	r, total := newRation(clock), time.Duration(0)
	for range flood / each {
		spent, release, err := r.take(as(t, "eve"))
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
		_, release, err := r.take(as(t, "eve"))
		if err != nil {
			t.Fatal(err)
		}
		for range maxWaiting {
			go func() {
				if _, release, err := r.take(as(t, "eve")); err == nil {
					served++
					release()
				}
			}()
		}
		synctest.Wait()
		if _, _, err := r.take(as(t, "eve")); !apierrors.IsTooManyRequests(err) {
			t.Errorf("one more than may wait got %v", err)
		}
		for i := range maxWaiting {
			go func() {
				if _, release, err := r.take(as(t, fmt.Sprint("user-", i))); err == nil {
					served++
					release()
				}
			}()
		}
		if synctest.Wait(); asks(t, r, "ann", 0) {
			t.Error("the line has no end for users who are not in it yet")
		}
		release()
		if synctest.Wait(); served != 2*maxWaiting {
			t.Errorf("%d of the %d that waited were served", served, 2*maxWaiting)
		}
	})
}
