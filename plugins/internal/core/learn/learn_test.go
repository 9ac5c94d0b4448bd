package learn

import (
	"testing"
	"time"
)

func TestAGuessComesFromTheMostAlikeGangsThatRanLonger(t *testing.T) {
	of := func(user, name string, gpus int64) Traits {
		return Traits{Namespace: "a", Queue: "q", User: user, Name: name, Accelerators: gpus}
	}
	var runs Runs
	for range fewest {
		runs.Add(of("ann", "job-eval-17", 1), time.Minute)
		runs.Add(of("ann", "job-train-v2", 1), time.Hour)
		runs.Add(of("ann", "job-big", 8), 10*time.Hour)
	}
	runs.Add(of("bob", "job-once", 1), time.Second)
	for _, test := range []struct {
		of          Traits
		soFar, want time.Duration
	}{
		{of("ann", "job-eval-18", 1), 0, time.Minute},
		{of("ann", "job-eval-18", 1), 5 * time.Minute, time.Hour},
		{of("ann", "job-eval-18", 1), 2 * time.Hour, 10 * time.Hour},
		{of("ann", "job-eval-18", 1), 11 * time.Hour, 22 * time.Hour},
		{of("ann", "job-new", 8), 0, 10 * time.Hour},
		{of("bob", "job-once", 1), 0, time.Hour},
		{Traits{Namespace: "b", Queue: "other", User: "ann"}, time.Hour, 0},
		{Traits{Namespace: "b", Queue: "other", User: "ann"}, 0, 0},
	} {
		if got := runs.Guess(test.of, test.soFar); got != test.want {
			t.Errorf("Guess(%+v, %s) = %s, want %s", test.of, test.soFar, got, test.want)
		}
	}
	for range remembered {
		runs.Add(of("ann", "job-big", 8), time.Second)
	}
	if got := runs.Guess(of("ann", "job-big", 8), 0); got != time.Second {
		t.Errorf("old runs still make the guess %s", got)
	}
}

func TestABurstOfShortRunsMovesTheGuessOnlyOnceItLasts(t *testing.T) {
	var runs Runs
	add := func(n int, ran time.Duration) time.Duration {
		for range n {
			runs.Add(Traits{}, ran)
		}
		return runs.Guess(Traits{}, time.Second)
	}
	add(remembered, time.Hour)
	if got := add(32, time.Minute); got != time.Hour {
		t.Errorf("after 32 early failures the guess is %s", got)
	}
	if got := add(64, time.Minute); got != time.Minute {
		t.Errorf("after 96 short runs the guess is %s", got)
	}
}
