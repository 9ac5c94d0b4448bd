package main

import (
	"cmp"
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/test/trace"
)

// recordSize is how many stories the scheduler's record keeps.
const recordSize = 10_000

// endedBefore returns what a record would have at that time, had no job waited. The latest is last.
func endedBefore(jobs []trace.Job, at time.Duration) []trace.Job {
	ended := slices.DeleteFunc(slices.Clone(jobs), func(j trace.Job) bool { return j.Submitted+j.Runtime >= at })
	slices.SortStableFunc(ended, func(a, b trace.Job) int { return cmp.Compare(a.Submitted+a.Runtime, b.Submitted+b.Runtime) })
	return ended[max(0, len(ended)-recordSize):]
}

var predictorNames = [...]string{"Learned", "Learned, new record", "Median", "Median, renewed", "True run times"}

// predictors know a run only once it has ended, but for the last.
type predictors struct {
	all, today learn.Runs
	// byQueue is sorted.
	byQueue map[string][]time.Duration
	truth   map[string]time.Duration
}

func newPredictors(earlier []trace.Job) *predictors {
	p := &predictors{byQueue: map[string][]time.Duration{}, truth: map[string]time.Duration{}}
	for _, job := range earlier {
		p.learn(job)
	}
	p.today = learn.Runs{}
	return p
}

func (p *predictors) learn(job trace.Job) {
	of := learn.Traits{Namespace: namespace, User: queueOf(job), Queue: queueOf(job), Name: keyOf(job).GangName(), Accelerators: int64(job.GPUs)}
	p.all.Add(of, job.Runtime)
	p.today.Add(of, job.Runtime)
	i, _ := slices.BinarySearch(p.byQueue[of.Queue], job.Runtime)
	p.byQueue[of.Queue] = slices.Insert(p.byQueue[of.Queue], i, job.Runtime)
}

func (p *predictors) median(queue string) time.Duration {
	if runs := p.byQueue[queue]; len(runs) > 0 {
		return runs[len(runs)/2]
	}
	return 0
}

func (p *predictors) guesses() [len(predictorNames)]forecast.Guess {
	return [...]forecast.Guess{
		p.all.Guess,
		p.today.Guess,
		// As with a stated run time, a pod that is past it never ends.
		func(of learn.Traits, soFar time.Duration) time.Duration {
			if median := p.median(of.Queue); median > soFar {
				return median
			}
			return 0
		},
		// Here such a pod runs for another.
		func(of learn.Traits, soFar time.Duration) time.Duration {
			median := p.median(of.Queue)
			if median > soFar || median == 0 {
				return median
			}
			return soFar + median
		},
		func(of learn.Traits, _ time.Duration) time.Duration { return p.truth[of.Name] },
	}
}
