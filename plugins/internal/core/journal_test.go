package core_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/learn"
)

// checkMeter compares the journal's running sums with a count of every pod. No pod has changed since the last check.
func (s scheduler) checkMeter(span time.Duration) {
	var got, want float64
	for _, use := range s.state.TakeJournal().Uses {
		got += use.AcceleratorSeconds
	}
	for p := range s.state.View().Pods() {
		if p.Gang() != nil && p.NodeName != "" {
			want += float64(p.Charge().Accelerators()) * span.Seconds()
		}
	}
	if math.Abs(got-want) > want*1e-9 {
		s.w.t.Fatalf("the journal has %v GPU-seconds in %s, want %v\n%s", got, span, want, s.w)
	}
}

// learns checks the estimates if every gang is guessed to run for an hour.
func (w *world) learns(want map[string]string) {
	w.t.Helper()
	got := map[string]string{}
	if copied := forecast.Guessing(w.sched.state, func(learn.Traits, time.Duration) time.Duration { return time.Hour }); copied != nil {
		for key, estimate := range copied.Estimates(func() bool { return true }) {
			got[key.Name] = fmt.Sprint(estimate.Start.Sub(w.now).Round(time.Hour).Hours(), "h learned=", estimate.Learned)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Fatalf("%s\n%s", diff, w)
	}
}

func TestOnlyEstimatesThatNeedAGuessAreLearned(t *testing.T) {
	w := nodesOf(t, 8)
	w.gang("stated", 1, 8, runsFor(3*time.Hour))
	w.gang("unstated", 1, 8)
	w.gang("last", 1, 8)
	w.learns(map[string]string{"unstated": "3h learned=false", "last": "4h learned=true"})
}

func TestAServiceIsNeverGuessedToEnd(t *testing.T) {
	w := nodesOf(t, 8)
	w.gang("serves", 1, 8, service)
	w.gang("next", 1, 8)
	w.learns(map[string]string{})
}

func TestALearnedEstimateCountsOnNoBackfillByGuesses(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", starvesSoon)
	w.gang("half", 1, 4, in("q"), runsFor(5*time.Hour))
	w.gang("head", 1, 8, in("q"))
	w.tick(2 * time.Minute)
	w.gang("small", 1, 4, in("q"))
	w.learns(map[string]string{"head": "5h learned=false", "small": "6h learned=true"})
}
