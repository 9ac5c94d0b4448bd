package forecast

import (
	"iter"
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/plugins/internal/core/report"
)

// Guess returns the whole run time of a pod that has run so far, or zero if it cannot tell.
type Guess func(of learn.Traits, soFar time.Duration) time.Duration

func traitsOf(g *cluster.Gang) learn.Traits {
	return learn.Traits{Namespace: g.Key().Namespace, User: g.User(), Queue: g.Queue().Name, Name: g.Key().GangName(), Accelerators: g.Accelerators()}
}

// anyEndUnknown means that some pod runs to completion, and its gang does not say for how long.
func anyEndUnknown(gangs iter.Seq[*cluster.Gang]) bool {
	for g := range gangs {
		if g.Spec().Runtime > 0 || g.Live() == 0 {
			continue
		}
		for p := range g.Members() {
			if p.Finite {
				return true
			}
		}
	}
	return false
}

// Estimates plays with the stated run times. For the gangs that those do not start, it plays again with guesses too.
func (f *Forecast) Estimates(more func() bool) map[cluster.GangKey]report.Estimate {
	estimates := map[cluster.GangKey]report.Estimate{}
	if f.timed {
		for key, start := range f.Play(more) {
			estimates[key] = report.Estimate{Start: start}
		}
	}
	unknown := false
	for key, g := range f.gangs {
		unknown = unknown || g.InLine && (f.arrivals == nil || slices.Contains(f.arrivals, key)) && estimates[key].Start.IsZero()
	}
	if !unknown || f.guess == nil || !more() {
		return estimates
	}
	for key, start := range f.simulation(f.guess).play(more) {
		if estimates[key].Start.IsZero() {
			estimates[key] = report.Estimate{Start: start, Learned: true}
		}
	}
	return estimates
}

// guessedExit only has the pod exit. Its gang's spec stays without a run time, so that the simulated scheduler knows no
// more than the real one, and backfills no more.
func (sim *simulation) guessedExit(pod cluster.PodSpec) (exit event, guessed bool) {
	if sim.guess == nil || !pod.Finite || pod.Started.IsZero() || !pod.GraceEnds.IsZero() {
		return event{}, false
	}
	g, known := sim.forecast.gangs[pod.GangKey]
	if !known || g.spec.Runtime > 0 {
		return event{}, false
	}
	runtime := sim.guess(g.traits, sim.View().Now().Sub(pod.Started))
	return event{at: pod.Started.Add(runtime), uid: pod.Object.UID}, runtime > 0
}
