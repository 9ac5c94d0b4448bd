package whatif

import (
	"fmt"
	"slices"
	"sort"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// edit is a change that a user could make to a gang which runs nothing.
type edit struct {
	change visibilityv1alpha1.Change
	value  string
	// words goes before ", it would start now".
	words string
	spec  func(*cluster.GangSpec)
	// pod is nil unless the pods have to be made anew, which also costs the gang its place in line.
	pod func(*cluster.PodSpec)
}

// adviser tries edits to one gang, and keeps those that help.
type adviser struct {
	*stage
	gang   *cluster.Gang
	now    *fate
	advice []visibilityv1alpha1.Advice
}

// maxAlternatives is how many pools, queues, priorities or run times are tried.
const maxAlternatives = 4

func (s *stage) advise(f *fate, classes []PriorityClass) []visibilityv1alpha1.Advice {
	if f.gang.Spec().Problem.Reason != "" || len(f.gang.Pending()) == 0 {
		return nil
	}
	a := &adviser{stage: s, gang: f.gang, now: f}
	a.offerLargest(a.smallerPods())
	a.offerLargest(a.fewerMembers())
	for _, e := range slices.Concat(a.otherPools(), a.otherQueues(), a.looserTerms()) {
		a.offer(e)
	}
	a.offerFirst(a.shorterRuntimes())
	a.offerFirst(a.higherPriorities(classes))
	slices.SortStableFunc(a.advice, func(x, y visibilityv1alpha1.Advice) int {
		return ordering.TrueFirst(better(x.Outcome, y.Outcome), better(y.Outcome, x.Outcome))
	})
	return a.advice
}

// suppose returns what would become of the minimum. Once the time is up, that is what does without the edit.
func (a *adviser) suppose(e edit) *fate {
	if !a.More() {
		return a.now
	}
	defer a.aside()()
	g, spec := a.gang, *a.gang.Spec()
	if e.spec != nil {
		e.spec(&spec)
	}
	if e.pod != nil || spec.Queue != g.Queue().Name {
		a.holds.ReleaseAll(g)
	}
	// Describe comes first too, so that it is undone last, when the pods are back.
	a.Describe(g, spec)
	if e.pod != nil {
		for _, p := range slices.Clone(g.Pending()) {
			edited := p.PodSpec
			a.Remove(p)
			e.pod(&edited)
			a.AddPod(edited)
		}
		spec.Created = a.view.Now()
		a.Describe(g, spec)
	}
	f := &fate{gang: g, proposed: a.now.proposed}
	for !f.over && f.pods == 0 && a.inLine(f) {
		a.turn(f)
	}
	return f
}

func (a *adviser) offer(e edit) (helps bool) {
	f := a.suppose(e)
	if helps = better(f.outcome(), a.now.outcome()); helps {
		a.advice = append(a.advice, visibilityv1alpha1.Advice{Change: e.change, Value: e.value, Outcome: f.outcome(), Message: e.words + ", " + f.prospect()})
	}
	return helps
}

func (a *adviser) offerFirst(edits []edit) {
	for _, e := range edits {
		if a.offer(e) {
			return
		}
	}
}

// offerLargest takes edits for the sizes from 1 to most. It offers the largest that could ever start, to a gang that
// cannot, and the largest that would start now.
func (a *adviser) offerLargest(most int, sized func(int) edit) {
	for _, outcome := range []visibilityv1alpha1.Outcome{visibilityv1alpha1.Waits, visibilityv1alpha1.Preempts} {
		if !better(outcome, a.now.outcome()) {
			continue
		}
		most = sort.Search(most, func(i int) bool { return better(outcome, a.suppose(sized(i+1)).outcome()) })
		if most == 0 || a.offer(sized(most)) && a.advice[len(a.advice)-1].Outcome != visibilityv1alpha1.Waits {
			return
		}
	}
}

func (f *fate) prospect() string {
	switch f.outcome() {
	case visibilityv1alpha1.Starts:
		return "it would start now."
	case visibilityv1alpha1.Preempts:
		evicted := 0
		for _, v := range f.victims {
			evicted += int(v.Pods)
		}
		return fmt.Sprintf("it would start after evicting %s.", explain.Pods(evicted))
	default:
		return "it could start, but would have to wait its turn."
	}
}
