package core_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

func (w *world) tries(want visibilityv1alpha1.Outcome, jobs ...*job) []visibilityv1alpha1.TrialGang {
	w.t.Helper()
	w.draft(jobs...)
	status := w.sched.try(jobs...)
	if status.Outcome != want {
		w.t.Fatalf("the outcome is %s, not %s: %+v", status.Outcome, want, status.Gangs)
	}
	return status.Gangs
}

func advises(t *testing.T, gang visibilityv1alpha1.TrialGang, want ...string) {
	t.Helper()
	var got []string
	for _, advice := range gang.Advice {
		got = append(got, fmt.Sprintf("%s %s: %s", advice.Change, advice.Value, advice.Outcome))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the advice is %q, want %q", got, want)
	}
}

func TestEachGangOfATrialIsTriedBesideThoseBeforeIt(t *testing.T) {
	w := nodesOf(t, 8, 8, 8)
	gangs := w.tries(visibilityv1alpha1.Waits, newJob("a", 2, 8), newJob("b", 2, 8), newJob("c", 4, 4, minimum(1)))
	for i, want := range []struct{ bound, position int32 }{{2, 0}, {0, 1}, {2, 0}} {
		if got := gangs[i].Status; got.Bound != want.bound || got.Position != want.position {
			t.Errorf("gang %s would have %d pods bound at position %d, want %+v", gangs[i].Name, got.Bound, got.Position, want)
		}
	}
}

func TestATrialNamesItsVictimsAndTheirCause(t *testing.T) {
	w := nodesOf(t, 4, 4)
	w.queue("owed", guaranteed(gpus(4)))
	w.gang("borrower", 2, 4, minimum(1))
	victims := w.tries(visibilityv1alpha1.Preempts, newJob("owed", 1, 4, in("owed")))[0].Victims
	if len(victims) != 1 || victims[0].Gang != "job-borrower" || victims[0].Cause != byReclaim || victims[0].Pods != 1 || victims[0].Whole {
		t.Errorf("the victims are %+v, want one surplus pod, by reclaim", victims)
	}
	w.evicted(0)
}

func TestATrialThatWaitsHasAnEstimateBehindThoseInLine(t *testing.T) {
	w := nodesOf(t, 4)
	running := w.gang("running", 1, 4, runsFor(time.Hour))
	w.gang("next", 1, 4, runsFor(2*time.Hour))
	if got, want := w.sched.estimateOf(w.draft(newJob("mine", 1, 4))), running.pods[0].started.Add(3*time.Hour); got.Sub(want).Abs() > time.Minute {
		t.Errorf("the estimate is %s, want %s", got, want)
	}
}

func TestAPodLargerThanAnyNodeIsNotToldToWait(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.gang("filler", 2, 3)
	w.gang("more", 1, 5)
	gang := w.tries(visibilityv1alpha1.Never, newJob("large", 1, 16))[0]
	advises(t, gang, "SmallerPods nvidia.com/gpu=3: Starts", "SmallerPods nvidia.com/gpu=8: Waits")
}

func TestAdviceIsOnlyWhatWouldHelp(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "a", "b", "b"} {
		w.addNode(gpus(4), map[string]string{"rack": name, v1alpha1.PoolLabel: name})
	}
	w.gang("low", 1, 4, onRack("a"))
	w.queue("default", limited(gpus(64)))
	inPoolA := func(j *job) { j.selector = map[string]string{v1alpha1.PoolLabel: "a"} }
	advises(t, w.sched.advise(w.gang("pair", 2, 4, inPoolA)), "FewerMembers 1: Starts", "OtherPool b: Starts", "HigherPriority medium: Preempts")
	advises(t, w.sched.advise(w.gang("three", 3, 4, inOneRack)), "FewerMembers 2: Starts", "NoRequiredTopology rack: Starts")
	advises(t, w.sched.advise(w.gang("fixed", 1, 4, notPreemptible)), "Preemptible : Starts")
}

func TestAGangThatCouldBackfillIsToldForHowLong(t *testing.T) {
	w := nodesOf(t, 2)
	w.queue("default", starvesSoon)
	w.gang("running", 1, 1, runsFor(time.Hour), priority(2))
	w.gang("wide", 1, 2, priority(2))
	w.wait(time.Minute)
	advises(t, w.sched.advise(w.gang("small", 1, 1)), "ShorterRuntime 57m: Starts")
}

func TestADrainSaysWhoWouldFindRoom(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", limited(gpus(8)))
	w.gang("high", 1, 4, priority(1))
	w.gang("low", 1, 3)
	w.gang("bare", 1, 1, func(j *job) { j.bare = true })
	spare := w.addGPUs(5)
	gangs := w.sched.tryDrain(w.nodes[0].Name).Gangs
	got := fmt.Sprintln(gangs[0].Name, gangs[0].Outcome, gangs[0].Nodes, gangs[1].Outcome, gangs[1].Reason, gangs[2].Outcome)
	if want := fmt.Sprintf("job-high Starts [{%s  1}] Waits WaitingForNodes Never\n", spare); got != want {
		t.Errorf("got %s want %s", got, want)
	}
}

func TestADrainMovesAJobThatHasToStayInOneRack(t *testing.T) {
	w := newWorld(t)
	first := w.addNode(gpus(4), rack("a"))
	w.addNode(gpus(4), rack("a"))
	w.gang("pair", 2, 4, inOneRack)
	w.addNode(gpus(8), rack("b"))
	gang := w.sched.tryDrain(first).Gangs[0]
	if gang.Outcome != visibilityv1alpha1.Preempts || gang.Placed != 1 || len(gang.Victims) != 1 || gang.Victims[0].Cause != "move" {
		t.Errorf("the gang would not move whole: %+v", gang)
	}
}

func TestGPUsWithNoCPUBesideThemAreStranded(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(8, 8), rack("a"))
	w.editNode(w.addNode(cpusAndGPUs(8, 8), rack("b")), cordon)
	w.gang("hungry", 3, 0, sized(cpusAndGPUs(2, 1)))
	var got []string
	for _, n := range w.sched.nodeUsages("elsewhere", "rack") {
		got = append(got, fmt.Sprint(n.Group, " ", amountsOf(n.Free)[gpu], " ", amountsOf(n.Stranded)[gpu], " ", n.StrandedBy, n.Closed))
		if slices.ContainsFunc(n.Occupants, func(o visibilityv1alpha1.Occupant) bool { return o.Gang+o.Namespace != "" || o.Pods != 3 }) {
			t.Errorf("another namespace sees %+v", n.Occupants)
		}
	}
	if want := []string{"a 1 4 cpu", "b 0 8 Cordoned"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
