package core_test

import (
	"fmt"
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

// These are the rights and protections where they meet each other, an edit or a failover.

// unrelated has changes that give no gang any room or right.
var unrelated = map[string]func(*world){
	"nothing":                   func(*world) {},
	"a node without GPUs joins": func(w *world) { w.addGPUs(0) },
	"another queue is created":  func(w *world) { w.queue("unrelated") },
	"a failover":                (*world).restart,
}

func TestATurnThatWasGivenAtTheMaxRuntimeIsNotTakenBack(t *testing.T) {
	for name, change := range unrelated {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8)
			w.queue("default", maxRuntime(time.Hour))
			w.gang("long", 1, 8, priority(1))
			next := w.gang("next", 1, 8)
			w.pass(time.Hour + 2*time.Minute)
			w.runs(next, 1)
			change(w)
			w.pass(time.Minute)
			w.runs(next, 1)
		})
	}
}

func TestTwoGangsPastTheirMaxRuntimeLeaveTheWaitingOneItsTurn(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("default", maxRuntime(time.Hour))
	w.gang("first", 1, 8, priority(1))
	w.gang("second", 1, 8, priority(1))
	w.pass(2 * time.Hour)
	next := w.gang("next", 1, 8)
	w.pass(5*time.Hour + 30*time.Minute)
	if !next.ran {
		t.Fatalf("%d pods were evicted, and the gang that waited never ran:\n%s", w.evictions, w)
	}
}

func TestOneWaitingGangCostsOneGangPastItsMaxRuntime(t *testing.T) {
	w := nodesOf(t, 8, 8, 8, 8, 8, 8)
	w.queue("default", maxRuntime(time.Hour))
	for i := range 6 {
		w.gang(fmt.Sprint("long-", i), 1, 8)
	}
	w.pass(2 * time.Hour)
	w.gang("next", 1, 8)
	w.pass(5 * time.Minute)
	w.evicted(1)
}

func TestAGangMakesWayAtItsMaxRuntimeOnlyIfItsGuaranteeDoesNotTakeTheRoomBack(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("default", maxRuntime(time.Hour), guaranteed(gpus(8)))
	w.queue("other")
	w.gang("elastic", 2, 8, minimum(1))
	stranger := w.gang("stranger", 2, 8, in("other"))
	w.pass(5*time.Hour + 30*time.Minute)
	if !stranger.ran && w.evictions > 0 {
		t.Fatalf("%d pods were evicted for a gang that never ran:\n%s", w.evictions, w)
	}
}

func TestABorrowerEvictsNoTwoGangsOfWhichAGuaranteeWouldTakeOneBack(t *testing.T) {
	for name, c := range map[string]struct{ theirs, own func(*queue) }{
		"at their maxRuntime":     {maxRuntime(time.Hour), ranked(0)},
		"by its queue's priority": {ranked(0), ranked(1)},
	} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8, 8)
			w.queue("default", c.theirs, guaranteed(gpus(4)))
			w.queue("other", c.own)
			w.gang("small", 1, 4)
			w.gang("large", 1, 8)
			w.gang("stranger", 2, 8, in("other"))
			w.pass(5*time.Hour + 30*time.Minute)
			w.evicted(0)
		})
	}
}

func TestAQueueOfAHigherPriorityEvictsNothingThatAGuaranteeTakesBack(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("low", guaranteed(cpusAndGPUs(32, 8)))
	w.queue("high", ranked(1))
	w.gang("low", 1, 0, sized(cpusAndGPUs(40, 8)), in("low"))
	high := w.gang("high", 1, 8, in("high"))
	for range 5 {
		w.pass(10 * time.Minute)
		w.addGPUs(0)
	}
	if !high.ran && w.evictions > 0 {
		t.Fatalf("%d pods were evicted for a gang that never ran:\n%s", w.evictions, w)
	}
}

func TestAGangThatMadeWayStaysAtTheBackAcrossAFailover(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour))
	w.gang("first", 1, 8)
	w.gang("second", 1, 8)
	third := w.gang("third", 1, 8)
	w.pass(90 * time.Minute)
	w.restart()
	w.pass(time.Hour)
	w.runs(third, 1)
}

func TestReplacedPodsDoNotResetTheMaxRuntimeAcrossAFailover(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour))
	long := w.gang("long", 1, 8)
	next := w.gang("next", 1, 8)
	w.pass(50 * time.Minute)
	w.remove(long.pods[0])
	w.rest()
	w.restart()
	w.pass(15 * time.Minute)
	w.runs(next, 1)
}

func TestAGangThatIsNotPreemptibleGetsItsLauncherBack(t *testing.T) {
	for name, change := range unrelated {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8)
			w.queue("default", guaranteed(gpus(8)))
			mpi := w.gang("mpi", 2, 0, sized(cpus(1), gpus(8)), notPreemptible)
			w.remove(w.runs(mpi, 2)[0])
			change(w)
			w.pass(time.Minute)
			w.runs(mpi, 2)
		})
	}
}

func TestAGangThatIsNotPreemptibleStartsASurplusPodWithoutGPUs(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", guaranteed(gpus(8)))
	w.runs(w.gang("ray", 2, 0, minimum(1), sized(gpus(8), cpus(1)), notPreemptible), 2)
}

func TestAnotherQueuesGuaranteeCostsAGangThatIsNotPreemptibleNoProtection(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", guaranteed(gpus(8)))
	precious := w.gang("precious", 1, 0, sized(cpusAndGPUs(8, 8)), notPreemptible)
	w.gang("urgent", 1, 8, priority(1))
	w.runs(precious, 1)
	w.queue("web", guaranteed(cpus(4)))
	w.pass(time.Minute)
	w.runs(precious, 1)
}

func TestManySmallVictimsDoNotGoForOneThatLosesLessWork(t *testing.T) {
	w := nodesOf(t, 8)
	for i := range 8 {
		w.gang(fmt.Sprint("small-", i), 1, 1)
	}
	w.pass(6 * time.Hour)
	w.addGPUs(8)
	large := w.gang("large", 1, 8)
	w.pass(time.Hour)
	// The small ones have 56 GPU hours at stake, and the large one has 8.
	w.gang("urgent", 1, 8, priority(1))
	w.runs(large, 0)
}

func TestACheckpointInTheFutureCountsAsNone(t *testing.T) {
	w := nodesOf(t, 8, 8)
	old := w.gang("old", 1, 8)
	old.pods[0].checkpoint = w.now.Add(24 * time.Hour)
	w.sched.setPod(old.pods[0])
	w.pass(10 * time.Hour)
	w.gang("young", 1, 8)
	w.pass(time.Minute)
	w.gang("urgent", 1, 8, priority(1))
	w.runs(old, 1)
}

func TestEachGangWithinAGuaranteeWaitsOneMinRuntimeAtMost(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("default", minRuntime(time.Hour))
	w.queue("owed", guaranteed(gpus(16)))
	w.gang("borrower-1", 1, 6)
	w.gang("borrower-2", 1, 6)
	first, second := w.gang("first", 1, 8, in("owed")), w.gang("second", 1, 8, in("owed"))
	w.pass(55 * time.Minute)
	w.gang("latecomer", 1, 2)
	w.pass(10 * time.Minute)
	w.runs(first, 1)
	w.runs(second, 1)
}

func TestAWaitForAParentsQuotaWithinAGuaranteeSaysThatTheGangNeverPreempts(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("org", limited(gpus(8)))
	w.queue("default", below("org"))
	w.queue("owed", below("org"), guaranteed(gpus(8)))
	w.gang("borrower", 1, 8, service)
	w.waits(w.gang("owed", 1, 8, in("owed"), polite), v1alpha1.WaitingForQuota, "its preemptionPolicy is Never")
}

func TestASurplusPodWithinAGuaranteeWaitsOneMinRuntimeAtMost(t *testing.T) {
	w := nodesOf(t, 8, 8)
	w.queue("default", minRuntime(time.Hour))
	w.queue("owed", guaranteed(gpus(16)))
	last := w.gang("borrower", 1, 4)
	owed := w.gang("owed", 2, 8, minimum(1), in("owed"), service)
	for i := range 10 {
		w.pass(40 * time.Minute)
		next := w.gang(fmt.Sprint("borrower-", i), 1, 4)
		w.delete(last)
		last = next
	}
	w.runs(owed, 2)
}

func TestAProtectedGangKeepsTheRoomOfAPodThatIsReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		queue func(*queue)
		gang  func(*job)
	}{
		"not preemptible": {guaranteed(gpus(16)), notPreemptible},
		"minRuntime":      {minRuntime(3 * time.Hour), func(*job) {}},
		"critical":        {func(*queue) {}, critical},
	} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8, 8)
			w.queue("default", c.queue)
			pair := w.gang("pair", 2, 8, c.gang)
			w.gang("urgent", 1, 8, priority(1))
			w.remove(w.runs(pair, 2)[0])
			w.pass(time.Hour)
			w.runs(pair, 2)
		})
	}
}

func TestAnOlderGangTakesNoProtectionFromAnotherByAnEdit(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){"under one leader": (*world).rest, "through a restart": (*world).restart} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8, 8)
			w.queue("default", guaranteed(gpus(8)))
			older := w.gang("older", 1, 4)
			w.pass(time.Minute)
			precious := w.gang("precious", 1, 4, notPreemptible)
			w.edit(older, replicas(2))
			w.rest()
			w.edit(older, notPreemptible)
			meanwhile(w)
			w.gang("urgent", 3, 4, priority(1))
			w.pass(time.Minute)
			w.runs(precious, 1)
			w.evicted(2)
		})
	}
}

func TestAGangWhoseGuaranteeIsGoneStillReplacesALostMember(t *testing.T) {
	w := nodesOf(t, 8, 8, 8)
	w.queue("default", guaranteed(gpus(16)))
	w.queue("other")
	pair := w.gang("pair", 2, 8, notPreemptible)
	leaving := w.gang("leaving", 1, 8, in("other"), graceOf(time.Minute))
	w.queue("default", guaranteed(gpus(0)))
	w.terminate(leaving.pods[0])
	w.edit(leaving, replicas(0))
	w.loseNode(w.runs(pair, 2)[0].node)
	w.pass(5 * time.Minute)
	w.runs(pair, 2)
}

func TestAGangThatStartsAgainAfterAFailedRepairHasAWholeTurn(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", maxRuntime(time.Hour))
	again := w.gang("again", 1, 8)
	node := w.runs(again, 1)[0].node
	w.loseNode(node)
	w.pass(2 * time.Hour)
	w.addNode(gpus(8), nil)
	w.rest()
	first := w.runs(again, 1)[0]
	w.gang("next", 1, 8)
	if w.pass(time.Minute); w.runs(again, 1)[0] != first {
		t.Errorf("it has made way after a minute:\n%s", w)
	}
}

func TestANewLeaderKeepsTheRoomOfAPreemptorWhoseGuaranteeHasGone(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("owed", guaranteed(gpus(8)))
	w.gang("borrower", 1, 1, service)
	owed := w.submit(newJob("owed", 1, 8, in("owed")))
	w.decide()
	w.queue("owed", guaranteed(gpus(0)))
	w.rest()
	w.restart()
	w.pass(time.Minute)
	w.runs(owed, 1)
}
