package core_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

// These are the rights between queues, and what protects work from them.

func TestAGuaranteeOfGPUsReclaimsTheCPUsBesideThem(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("owed", guaranteed(gpus(8)))
	w.gang("borrower", 1, 0, sized(cpusAndGPUs(64, 8)))
	owed := w.gang("owed", 1, 0, sized(cpusAndGPUs(64, 8)), in("owed"))
	w.pass(time.Minute)
	w.runs(owed, 1)
}

func TestAWaitWithinAGuaranteeSaysWhyNothingIsReclaimed(t *testing.T) {
	for why, fill := range map[string]func(*world){
		"no other queue borrows any nvidia.com/gpu": func(w *world) { w.gang("other", 1, 8, in("other")) },
		"critical to the system":                    func(w *world) { w.gang("system", 1, 8, critical) },
		"protected by their queue's minRuntime until 2030-01-01T01:00:00Z": func(w *world) {
			w.queue("default", minRuntime(time.Hour))
			w.gang("young", 1, 8)
		},
		"it would not fit even if all that other queues borrow were reclaimed": func(w *world) {
			w.gang("other", 1, 4, in("other"))
			w.gang("borrower", 1, 4)
		},
	} {
		t.Run(why, func(t *testing.T) {
			w := nodesOf(t, 8)
			w.queue("owed", guaranteed(gpus(8)))
			w.queue("other", guaranteed(gpus(8)))
			fill(w)
			w.waits(w.gang("owed", 1, 8, in("owed")), v1alpha1.WaitingForNodes, `it is within the guarantee of queue "owed", but`, why)
			w.evicted(0)
		})
	}
}

func TestAGangIsNotToldOfAGuaranteeThatCannotHelpAgainstItsLimit(t *testing.T) {
	for name, team := range map[string][]func(*queue){
		"its pool's limit": {listing("x", limited(gpus(8)))},
		"its limit":        {limited(gpus(8))},
		"its user's limit, within its own guarantee": {perUser(gpus(8)), guaranteed(gpus(16))},
	} {
		t.Run(name, func(t *testing.T) {
			w := poolsOf(t, "x", "x")
			w.queue("lab", guaranteed(gpus(16)))
			w.queue("team", append(team, below("lab"))...)
			web := w.gang("web", 2, 8, in("team"), minimum(1), service)
			w.runs(web, 1)
			for _, j := range []*job{web, w.gang("next", 1, 8, in("team"))} {
				w.waits(j, v1alpha1.WaitingForQuota, `queue "team"`)
				w.isNotTold(j, "guarantee")
			}
		})
	}
}

func TestAGangIsToldOfItsGuaranteeUnderALimitThatItShares(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("lab", limited(gpus(8)), guaranteed(gpus(8)))
	w.queue("team", below("lab"), guaranteed(gpus(8)))
	w.queue("other", below("lab"), minRuntime(time.Hour))
	w.gang("young", 1, 8, in("other"))
	w.waits(w.gang("owed", 1, 8, in("team")), v1alpha1.WaitingForQuota, `it is within the guarantee of queue "team", but`, "minRuntime")
}

func TestAGangThatIsNotPreemptibleStartsOnlyWithinTheGuaranteeAndThenStays(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("default", guaranteed(gpus(8)))
	first := w.gang("first", 1, 8, notPreemptible)
	w.waits(w.gang("second", 1, 8, notPreemptible), v1alpha1.WaitingForQuota, "guarantee of 8", "not preemptible")
	w.waits(w.gang("large", 2, 8, notPreemptible), v1alpha1.ExceedsQueueLimit, "has a guarantee of 8")
	w.waits(w.gang("urgent", 2, 8, priority(1)), v1alpha1.WaitingForNodes, "not preemptible")
	w.runs(first, 1)
}

func TestWhatItsQueueBorrowsLaterCostsAGangThatIsNotPreemptibleNoRoom(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("default", guaranteed(gpus(4)))
	low := w.gang("low", 1, 4, service)
	pair := w.gang("pair", 2, 2, notPreemptible, priority(1))
	w.pass(time.Minute)
	w.runs(low, 1)
	w.remove(w.runs(pair, 2)[0])
	w.rest()
	w.runs(pair, 2)
	w.evicted(1)
}

func TestABorrowerGainsNothingByCallingItselfNotPreemptible(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("owed", guaranteed(gpus(8)))
	w.edit(w.gang("borrower", 1, 8), notPreemptible)
	owed := w.gang("owed", 1, 8, in("owed"))
	w.pass(time.Minute)
	w.runs(owed, 1)
}

func TestAPreemptorGoesAheadWhenTheMinRuntimeRunsOut(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("parent", minRuntime(time.Hour))
	w.queue("default", below("parent"))
	w.gang("young", 1, 4)
	urgent := w.gang("urgent", 1, 8, priority(1))
	w.pass(59 * time.Minute)
	// It would be protected in its turn, and so would the next.
	w.runs(w.gang("younger", 1, 4), 0)
	w.evicted(0)
	w.pass(time.Minute + time.Second + grace)
	w.runs(urgent, 1)
}

func TestAGangPastItsMaxRuntimeMakesWayOnlyForOneThatCouldStart(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour), guaranteed(gpus(8)))
	w.queue("other")
	long := w.gang("long", 2, 4, priority(1), notPreemptible)
	w.gang("too-large", 2, 8)
	w.gang("stranger", 1, 8, in("other"))
	w.pass(2 * time.Hour)
	w.evicted(0)

	next := w.gang("next", 1, 4)
	w.pass(59 * time.Minute)
	w.runs(next, 1)
	w.runs(long, 0)
	w.evicted(2)
}

func TestTheMaxRuntimeCountsFromTheStartAndSendsAGangToTheBack(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour))
	gangs := []*job{w.gang("first", 1, 8), w.gang("second", 1, 8), w.gang("third", 1, 8)}
	w.pass(30 * time.Minute)
	for turn := range 7 {
		w.runs(gangs[turn%3], 1)
		w.evicted(turn)
		w.pass(time.Hour)
	}
}

func TestABorrowerPastItsMaxRuntimeMakesWayForAnyQueue(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour))
	w.queue("other")
	w.gang("borrower", 1, 8, service)
	stranger := w.gang("stranger", 1, 8, in("other"))
	w.pass(time.Hour + time.Minute)
	w.runs(stranger, 1)
}

func TestBackfillAndEstimatesCountOnTheMaxRuntime(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour), starvesSoon)
	w.gang("endless", 1, 4, service)
	ends := w.now.Add(time.Hour)
	w.gang("starved", 1, 8)
	w.pass(2 * time.Minute)
	if at := w.sched.forecast(func() bool { return true })["starved"]; at.Sub(ends).Abs() > time.Minute {
		t.Errorf("the start is estimated at %s, not about %s", at, ends)
	}
	w.runs(w.gang("long", 1, 4, runsFor(59*time.Minute)), 0)
	w.runs(w.gang("short", 1, 4, runsFor(30*time.Minute)), 1)
}

func TestAQueueOfAHigherPriorityTakesOnlyWhatItsSiblingBorrows(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("low", guaranteed(gpus(8)))
	w.queue("high", ranked(1))
	low := w.gang("low", 2, 8, minimum(1), in("low"), priority(9))
	high := w.gang("high", 2, 8, minimum(1), in("high"))
	w.checkEvictionsStop()
	w.runs(low, 1)
	w.runs(high, 1)
	w.evicted(1)
}

func TestAQueueOfAHigherPriorityBorrowsFirst(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("high", ranked(1))
	w.submit(newJob("older", 1, 8))
	w.runs(w.gang("newer", 1, 8, in("high")), 1)
	w.evicted(0)
}

func TestTheVictimIsTheOneThatLosesTheLeastWork(t *testing.T) {
	for _, saved := range []bool{false, true} {
		w := nodesOf(t, 8, 8)
		old := w.gang("old", 1, 8)
		w.pass(10 * time.Hour)
		young := w.gang("young", 1, 8)
		w.pass(time.Hour)
		victim := young
		if saved {
			victim = old
			w.saveCheckpoint(old.pods[0])
		}
		w.gang("urgent", 1, 8, priority(1))
		w.runs(victim, 0)
		w.evicted(1)
	}
}

func TestAMemberAvoidsTheNodeThatRefusedItWhileAnotherHasRoom(t *testing.T) {
	w := nodesOf(t, 8, 8)
	single := w.gang("single", 1, 8)
	first := single.pods[0].node
	w.refuse(single.pods[0])
	if w.rest(); w.runs(single, 1)[0].node == first {
		t.Fatalf("the replacement is on the node that refused:\n%s", w)
	}
	w.refuse(single.pods[0])
	w.rest()
	w.runs(single, 1)
}

func TestAReplacementAwaitsItsOwnRoomRatherThanTakeANodeThatRefused(t *testing.T) {
	w := nodesOf(t, 8, 8)
	single := w.gang("single", 1, 8, service)
	w.refuse(single.pods[0])
	w.rest()
	old := w.runs(single, 1)[0]
	w.terminate(old)
	w.reconcile()
	w.decide()
	w.remove(old)
	if w.rest(); w.runs(single, 1)[0].node != old.node {
		t.Fatalf("the replacement is on the node that refused:\n%s", w)
	}
}

func TestEstimatesFollowAMinRuntime(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", minRuntime(time.Hour))
	w.gang("young", 1, 8, graceOf(0))
	w.gang("urgent", 1, 8, priority(1))
	w.estimates(starts{"urgent": time.Hour})
}

func TestAGangWhoseRackHasNoRoomMovesWhole(t *testing.T) {
	for name, c := range map[string]struct {
		kind  func(*job)
		stays time.Duration
	}{"a job at once": {func(*job) {}, 0}, "a service after the repairTimeout": {service, 29 * time.Minute}} {
		t.Run(name, func(t *testing.T) {
			w := racks(t, 2, 3)
			pair := w.gang("pair", 2, 1, inOneRack, c.kind)
			w.editNode(pair.pods[0].node, cordon)
			w.remove(pair.pods[0])
			if c.stays > 0 {
				w.pass(c.stays)
				w.evicted(0)
			}
			w.pass(2 * time.Minute)
			if got := w.racksOf(w.runs(pair, 2)); got != "1" {
				t.Errorf("the gang is in the racks %s", got)
			}
		})
	}
}

func TestOnlyThePodsThatTheQuotaWouldAdmitWaitForNodes(t *testing.T) {
	w := nodesOf(t)
	w.queue("default", limited(gpus(8)))
	for i := range 20 {
		w.gang(fmt.Sprint("single-", i), 1, 1)
	}
	w.gang("elastic", 20, 1, minimum(2), priority(1))
	reasons := map[v1alpha1.Reason]int{}
	for _, j := range w.jobs {
		_, notices := w.sched.notices(j)
		for _, n := range notices {
			reasons[n.reason]++
		}
	}
	if want := (map[v1alpha1.Reason]int{v1alpha1.WaitingForNodes: 8, v1alpha1.WaitingForQuota: 32}); !maps.Equal(reasons, want) {
		t.Errorf("the pods wait with %v, not %v", reasons, want)
	}
}
