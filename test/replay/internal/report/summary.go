// Package report turns the results of a replay into tables, a plot and a list of jobs.
package report

import (
	"math"
	"slices"
	"time"

	"muster.dev/muster/test/replay/internal/play"
)

// sample is a sorted set of times.
type sample []time.Duration

func sampleOf(times []time.Duration) sample { return slices.Sorted(slices.Values(times)) }

// percentile takes the nearest rank, so it is always a time that was measured. The sample must not be empty.
func (s sample) percentile(p float64) time.Duration {
	return s[max(0, int(math.Ceil(p*float64(len(s))/100))-1)]
}

// size is a class of gangs, by their GPUs.
type size struct {
	name        string
	least, most int
}

var (
	anySize = size{"all", 1, math.MaxInt}
	sizes   = []size{{"1", 1, 1}, {"2-8", 2, 8}, {"9-16", 9, 16}, {"17+", 17, math.MaxInt}}
)

func waits(result play.Result, of size) sample {
	var times []time.Duration
	for _, o := range result.Outcomes {
		if of.least <= o.GPUs && o.GPUs <= of.most {
			times = append(times, o.Wait())
		}
	}
	return sampleOf(times)
}

func overlap(a, b play.Interval) time.Duration { return max(0, min(a.To, b.To)-max(a.From, b.From)) }

// usedGPUs is the mean over a window. It counts the trace's run times only: neither work that was
// evicted nor the sandbox's delays.
func usedGPUs(result play.Result, window play.Interval) float64 {
	var seconds float64
	for _, o := range result.Outcomes {
		seconds += float64(o.GPUs) * overlap(play.Interval{From: o.Started, To: o.Started + o.Runtime}, window).Seconds()
	}
	return seconds / (window.To - window.From).Seconds()
}

// backlog is the mean number of waiting jobs over a window.
func backlog(result play.Result, window play.Interval) float64 {
	var seconds float64
	for _, o := range result.Outcomes {
		seconds += overlap(play.Interval{From: o.Submitted, To: o.Started}, window).Seconds()
		for _, ran := range o.Evicted {
			seconds -= overlap(ran, window).Seconds()
		}
	}
	return seconds / (window.To - window.From).Seconds()
}

func lastStart(result play.Result) (last time.Duration) {
	for _, o := range result.Outcomes {
		last = max(last, o.Started)
	}
	return last
}

func evictions(result play.Result) (count int, lostGPUHours float64) {
	for _, o := range result.Outcomes {
		for _, ran := range o.Evicted {
			count++
			lostGPUHours += float64(o.GPUs) * (ran.To - ran.From).Hours()
		}
	}
	return count, lostGPUHours
}

// estimates compares the first estimate of each job with its start.
type estimates struct {
	// polled counts the jobs that could have had one.
	polled int
	// late is the start minus the estimate, and off is its size.
	late, off sample
}

func estimatesOf(result play.Result) estimates {
	var e estimates
	for _, o := range result.Outcomes {
		if o.Polled {
			e.polled++
		}
		if o.Estimate != nil {
			late := o.FirstStart() - *o.Estimate
			e.late, e.off = append(e.late, late), append(e.off, late.Abs())
		}
	}
	slices.Sort(e.late)
	slices.Sort(e.off)
	return e
}
