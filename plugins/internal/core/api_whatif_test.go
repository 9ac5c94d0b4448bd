package core_test

import (
	"reflect"
	"time"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/occupancy"
	"muster.dev/muster/plugins/internal/core/whatif"
)

// This file is to the what-if questions what api_test.go is to the rest.

func (s scheduler) ask(question func(whatif.Setting) error) {
	s.w.t.Helper()
	before, snapshot, pasts, placer := s.w.String(), s.report(), s.state.Pasts(), s.w.newPlacer()
	if err := question(whatif.Setting{State: s.state, Placer: corePlacer{placer}, Budgets: s.budgets, More: func() bool { return true }}); err != nil {
		s.w.t.Fatalf("a question has no answer: %v", err)
	}
	if after := s.w.String(); after != before || s.report() != snapshot || len(placer.log) > 0 || !reflect.DeepEqual(pasts, s.state.Pasts()) {
		s.w.t.Fatalf("a question has changed\n%s\nto\n%s", before, after)
	}
	s.w.checkLedger()
}

var priorityClasses = []whatif.PriorityClass{{Name: "high", Value: 2}, {Name: "medium", Value: 1}}

// try is for jobs that the scheduler has not heard of.
func (s scheduler) try(jobs ...*job) (status visibilityv1alpha1.TrialStatus) {
	s.w.t.Helper()
	proposals := make([]whatif.Proposal, len(jobs))
	for i, j := range jobs {
		proposals[i] = whatif.Proposal{Key: keyOf(j), Spec: gangSpec(j)}
		for _, p := range j.pods {
			proposals[i].Pods = append(proposals[i].Pods, podSpec(p))
		}
	}
	s.ask(func(setting whatif.Setting) (err error) {
		status, err = whatif.Try(setting, proposals, priorityClasses)
		return err
	})
	return status
}

func (s scheduler) advise(j *job) (gang visibilityv1alpha1.TrialGang) {
	s.w.t.Helper()
	s.ask(func(setting whatif.Setting) error {
		status, err := whatif.Advise(setting, s.state.View().Gang(keyOf(j)), priorityClasses)
		if err == nil {
			gang = status.Gangs[0]
		}
		return err
	})
	return gang
}

func (s scheduler) tryDrain(nodes ...string) (status visibilityv1alpha1.DrainTrialStatus) {
	s.w.t.Helper()
	s.ask(func(setting whatif.Setting) (err error) {
		status, err = whatif.Drain(setting, nodes)
		return err
	})
	return status
}

// estimateOf is for a job that the scheduler has not heard of.
func (s scheduler) estimateOf(j *job) time.Time {
	arrival := forecast.Arrival{Key: keyOf(j), Spec: gangSpec(j)}
	for _, p := range j.pods {
		arrival.Pods = append(arrival.Pods, podSpec(p))
	}
	return forecast.Guessing(s.state, nil, arrival).Estimates(func() bool { return true })[keyOf(j)].Start
}

func (s scheduler) nodeUsages(scope, by string) []visibilityv1alpha1.NodeUsage {
	s.state.Settle()
	return occupancy.Take(s.state.View()).List(occupancy.Query{Scope: scope, By: by})
}
