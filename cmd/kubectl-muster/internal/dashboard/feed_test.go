package dashboard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const interval = 2 * time.Second

// counter is a feed whose value is the number of reads so far.
type counter struct {
	feed[int]
	t     *testing.T
	reads int
	takes time.Duration
	err   error
}

func withCounter(t *testing.T, test func(*counter)) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{t: t}
		c.ctx, c.interval = t.Context(), interval
		c.read = func(ctx context.Context) (*int, error) {
			c.reads++
			select {
			case <-time.After(c.takes):
				return new(c.reads), c.err
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		test(c)
	})
}

func (c *counter) shows(after time.Duration, want string) {
	c.t.Helper()
	time.Sleep(after)
	a := answerFrom(c.get(), func(n *int) int { return *n })
	got := string(a.State)
	if a.Data != nil {
		got += fmt.Sprintf(" %d, %s old", *a.Data, time.Since(a.AsOf))
	}
	if a.Problem != "" {
		got += ": " + a.Problem
	}
	if got != want {
		c.t.Errorf("got %q, want %q", got, want)
	}
}

func TestTabsShareOneReadAndNobodyCausesNone(t *testing.T) {
	withCounter(t, func(c *counter) {
		c.takes = 100 * time.Millisecond
		var tabs sync.WaitGroup
		for range 20 {
			tabs.Go(func() { c.shows(0, "ok 1, 100ms old") })
		}
		tabs.Wait()
		c.shows(time.Second, "ok 1, 1.1s old")
		c.shows(time.Second, "ok 2, 100ms old")
		c.shows(time.Hour, "ok 3, 100ms old")
	})
}

func TestAFailureKeepsTheLastAnswerAndARefusalDropsIt(t *testing.T) {
	withCounter(t, func(c *counter) {
		c.err = errors.New("down")
		c.shows(0, "error: down")
		c.err = nil
		c.shows(interval, "ok 2, 0s old")
		c.err = errors.New("down")
		c.shows(interval, "stale 2, 2s old: down")
		c.err = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
		c.shows(interval, "forbidden: forbidden: no role")
		c.err = nil
		c.shows(interval, "ok 5, 0s old")
	})
}

func TestAReadThatHangsHoldsUpNoRequestAndIsNotPassedOffAsLive(t *testing.T) {
	withCounter(t, func(c *counter) {
		c.shows(0, "ok 1, 0s old")
		c.takes = time.Hour
		c.shows(interval, "ok 1, 3s old")
		c.shows(overdue, "stale 1, 13s old: "+errSlow.Error())
	})
}

func TestACostlyReadIsRepeatedLessOften(t *testing.T) {
	withCounter(t, func(c *counter) {
		c.takes = 2 * time.Second
		c.shows(0, "loading")
		c.shows(8*time.Second, "ok 1, 9s old")
		c.takes = 0
		c.shows(time.Second, "ok 2, 0s old")
	})
}

func TestAnAnswerIsNoBetterThanWhatItNeeds(t *testing.T) {
	now, down := time.Now(), errors.New("down")
	good := reading[int]{value: new(1), at: now}
	for want, other := range map[state]reading[int]{
		stateOK: good, stateLoading: {}, stateError: {err: down}, stateForbidden: {err: errOutOfScope},
		stateStale: {value: new(1), at: now.Add(-time.Minute), err: down},
	} {
		if got := answerFrom(needing(good, other), func(n *int) int { return *n }); got.State != want || !got.AsOf.Equal(other.at) {
			t.Errorf("got %+v, want %s as of %s", got, want, other.at)
		}
	}
}
