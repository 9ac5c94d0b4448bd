package core_test

// Each of these comes up once in thousands of random runs. Much of what they assert is in the checks of every turn.

import (
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

func starvesAtOnce(q *queue) { q.starvationTimeout = time.Second }

func TestAReservationDoesNotOverbookAPreemptorsNode(t *testing.T) {
	w := nodesOf(t, 3)
	w.queue("other", starvesAtOnce)
	w.gang("victim", 1, 2, service)
	repaired := w.gang("repaired", 1, 1, in("other"))
	w.gang("starved", 1, 1, in("other"))
	w.wait(time.Second)
	urgent := w.gang("urgent", 1, 2, priority(1), service)

	// Only rest creates pods, so the repair and the reservation both count on this pod's room.
	w.remove(w.runs(repaired, 1)[0])
	w.remove(w.terminating()[0])
	w.decide()
	w.bind(len(w.placed))
	w.runs(urgent, 1)
}

func TestAReservationDoesNotOverbookAPreemptorsQuota(t *testing.T) {
	w := nodesOf(t, 6, 2)
	w.queue("org", guaranteed(gpus(4)), limited(gpus(6)), neverStarves)
	w.queue("team", below("org"), starvesAtOnce)
	w.editNode(w.nodes[0].Name, moveToRack("a"))
	w.gang("borrower", 2, 2, minimum(1), inOneRack)
	w.gang("running", 1, 1, in("org"))
	w.gang("large", 1, 3, in("team"), priority(1))
	repaired := w.gang("repaired", 1, 2, in("team"))
	w.tick(20 * time.Second)
	w.loseNode(w.runs(repaired, 1)[0].node)
	w.gang("small", 1, 1, in("org"))
	w.checkEvictionsStop()
}

func TestARepairThatIsReservedOverGoesOnToPreempt(t *testing.T) {
	w := nodesOf(t, 6, 3)
	w.queue("default", starvesAtOnce)
	w.gang("small", 1, 1)
	elastic := w.submit(newJob("elastic", 3, 3, minimum(1), priority(1)))
	w.gang("starved", 1, 2)
	w.wait(2 * time.Minute)
	w.terminate(w.runs(elastic, 2)[0])
	w.checkEvictionsStop()
	w.runs(elastic, 3)
}

func TestAHoldDoesNotGoRoundTwoQueuesByPriority(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("a", guaranteed(gpus(1)), neverStarves)
	w.submit(newJob("b-high", 1, 2, in("b"), priority(2)))
	w.submit(newJob("b-low", 1, 1, in("b")))
	w.submit(newJob("a-low", 1, 1, in("a")))
	w.runs(w.gang("a-high", 1, 4, in("a"), priority(2)), 1)
	w.submit(newJob("a-middle", 1, 4, in("a"), priority(1)))
	w.submit(newJob("b-middle", 1, 2, in("b"), priority(1)))
	w.queue("b", guaranteed(gpus(1)), neverStarves)
	w.checkEvictionsStop()
}

func TestASurplusPodEvictsAnotherOnceThePodThatItAwaitsIsStuck(t *testing.T) {
	w := nodesOf(t, 1, 3)
	w.queue("owed", guaranteed(gpus(3)))
	stuck := w.gang("stuck", 1, 1)
	w.gang("a", 1, 1)
	w.gang("b", 1, 1)
	w.delete(stuck)
	w.tick(20 * time.Second)
	owed := w.gang("owed", 3, 1, minimum(1), in("owed"))
	w.evicted(1)
	w.wait(20 * time.Second)
	w.evicted(2)
	w.end(those(w.terminating(), func(p *pod) bool { return p.job != stuck }))
	w.runs(owed, 3)
}

func TestASurplusPodDoesNotEvictBesideASlotWhoseVictimIsStuck(t *testing.T) {
	w := nodesOf(t, 6)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		w.gang(name, 1, 1)
	}
	elastic := w.gang("elastic", 2, 1, minimum(1), priority(1))
	stuck := w.terminating()[0]
	for _, n := range []int{3, 4} {
		w.tick(20 * time.Second)
		w.edit(elastic, replicas(n))
		w.rest()
	}
	w.end(those(w.terminating(), func(p *pod) bool { return p != stuck }))
	w.runs(elastic, 4)
	w.evicted(4)
}

func TestASecondSurplusPodUsesWhatTheFirstsVictimFreesOnItsNode(t *testing.T) {
	w := nodesOf(t, 4)
	small := w.gang("small", 1, 1)
	w.gang("large", 1, 2, priority(-1))
	elastic := w.gang("elastic", 3, 1, minimum(1), priority(1))
	w.end(w.terminating())
	w.runs(elastic, 3)
	w.runs(small, 1)
	w.evicted(1)
}

func TestNoRoomIsKeptForAGangWhoseOnlyMemberGoesDuringItsBind(t *testing.T) {
	for name, then := range map[string]func(*world){
		"and its quota": func(w *world) { w.queue("default", limited(gpus(forbidden))) },
		"and its node":  func(w *world) { w.loseNode(w.nodes[0].Name) },
	} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 1)
			single := w.submit(newJob("single", 1, 1))
			w.decide()
			w.bind(0)
			w.terminate(single.pods[0])
			then(w)
			if w.rest(); len(w.sched.holds()) > 0 {
				t.Errorf("room is kept:\n%s", w)
			}
		})
	}
}

func TestAnEstimateEndsWhenTheGuaranteesExceedTheCluster(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("a", guaranteed(gpus(6)))
	w.queue("b", guaranteed(gpus(6)))
	w.queue("default", guaranteed(gpus(8)))
	running := w.gang("running", 1, 8, runsFor(time.Hour))
	w.gang("elastic-a", 5, 2, minimum(3), in("a"), service)
	w.gang("elastic-b", 4, 2, minimum(3), in("b"), service)
	w.checkEstimates()
	w.end(w.runs(running, 1))
	w.checkEvictionsStop()
}

func TestAGangUnderRepairInASuspendedQueueDoesNotEvictInVain(t *testing.T) {
	w := nodesOf(t, 1, 1)
	urgent := w.gang("urgent", 1, 1, priority(1))
	w.gang("victim", 1, 1)
	w.queue("default", func(q *queue) { q.suspended = true })
	w.loseNode(w.runs(urgent, 1)[0].node)
	w.pass(time.Minute)
	w.runs(urgent, w.evictions)
}

func TestARepairStaysAheadOfAnOlderReservationWhenItReservesToo(t *testing.T) {
	w := nodesOf(t, 2, 2, 2)
	w.queue("org", limited(gpus(4)), func(q *queue) { q.starvationTimeout = 3 * time.Minute })
	w.queue("team", below("org"), starvesAtOnce)
	repaired := w.gang("repaired", 1, 2, in("org"))
	running := w.gang("running", 2, 2)
	w.terminate(w.runs(repaired, 1)[0])
	w.gang("starved", 1, 2, in("team"))
	w.wait(2 * time.Minute)
	w.wait(time.Minute)
	w.end(w.runs(running, 2))
	w.runs(repaired, 1)
}

func TestANewLeaderKnowsThePriorityOfAGangThatIsOnlyLeaving(t *testing.T) {
	w := nodesOf(t, 8)
	w.delete(w.gang("leaving", 1, 8, priority(2), graceOf(time.Hour)))
	w.restart()
	waiting := w.gang("waiting", 1, 8, priority(1))
	w.pass(30 * time.Minute)
	w.runs(waiting, 0)
	w.evicted(0)
}

func TestAGangIsNoLongerHopelessOnceAnotherSchedulersServiceBeginsToLeave(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", strictFIFO, neverStarves)
	foreign := w.foreignPod(w.nodes[0].Name, gpus(4), false)
	w.gang("victim", 1, 4)
	w.gang("urgent", 1, 8, priority(1))
	w.evicted(0)
	w.terminate(foreign)
	w.rest()
	w.evicted(1)
}

func TestAStrictLineMovesOnOnceAnotherSchedulersServiceMakesItsHeadHopeless(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("default", strictFIFO, neverStarves)
	w.gang("running", 1, 2)
	w.gang("head", 1, 8)
	behind := w.gang("behind", 1, 1)
	w.runs(behind, 0)
	w.foreignPod(w.nodes[0].Name, gpus(1), false)
	w.rest()
	w.runs(behind, 1)
}

func TestAGangThatPreemptsForItsMinResourcesDoesNotKeepItsRepairBesideThem(t *testing.T) {
	w := nodesOf(t, 5)
	w.checksKeptRoom = true
	w.queue("q", limited(gpus(5)))
	spark := w.gang("spark", 2, 1, minimum(1), minResources(gpus(5)), in("q"), priority(1))
	w.queue("q", guaranteed(gpus(5)))
	w.addGPUs(5)
	w.gang("borrower", 1, 5)
	w.loseNode(w.runs(spark, 2)[0].node)
	w.rest()
	w.end(w.terminating())
	w.runs(spark, 2)
}

func TestAGangInASuspendedQueueKeepsNoRoomOnceItsRepairIsOver(t *testing.T) {
	w := nodesOf(t, 8)
	lost := w.gang("lost", 1, 8)
	w.addGPUs(8)
	w.gang("other", 1, 8)
	w.queue("default", starvesAtOnce, func(q *queue) { q.suspended, q.repairTimeout = true, 3*time.Minute })
	w.loseNode(w.runs(lost, 1)[0].node)
	w.pass(4 * time.Minute)
	if holds := w.holdLines(); len(holds) > 0 {
		t.Fatalf("room is kept in a suspended queue: %v", holds)
	}
}

func TestAReservationForMinResourcesTakesThePlaceOfARepairsSurplus(t *testing.T) {
	w := nodesOf(t, 3, 3)
	w.checksKeptRoom = true
	w.queue("q", limited(gpus(5)), starvesAtOnce)
	spark := w.gang("spark", 2, 2, minimum(1), minResources(gpus(5)), in("q"))
	w.addGPUs(3)
	other := w.gang("other", 1, 3)
	pods := w.runs(spark, 2)
	w.loseNode(pods[0].node)
	w.refuse(pods[1])
	w.pass(time.Minute)
	w.end(w.runs(other, 1))
	w.runs(spark, 2)
}

func TestALargerReplacementTakesItsGrowthOutOfTheMinResources(t *testing.T) {
	w := nodesOf(t, 3)
	w.queue("q", guaranteed(gpus(4)), limited(gpus(4)))
	spark := w.gang("spark", 2, 1, minResources(gpus(3)), in("q"))
	w.addGPUs(3)
	w.gang("borrower", 1, 3)
	w.edit(spark, minResources(gpus(8)), sized(gpus(3)))
	w.remove(w.runs(spark, 2)[0])
	w.rest()
	w.evicted(1)
	w.end(w.terminating())
	w.runs(spark, 2)
}

func TestAReservationKeepsTheRepairSlotThatItCountsOn(t *testing.T) {
	w := nodesOf(t, 4)
	w.addNode(cpusAndGPUs(1, 4), nil)
	w.queue("q", limited(gpus(8)), starvesAtOnce)
	spark := w.gang("spark", 2, 0, sized(gpus(3), cpusAndGPUs(8, 4)), minResources(gpus(8)), in("q"))
	w.addGPUs(4)
	other := w.gang("other", 1, 4)
	pods := w.runs(spark, 2)
	w.loseNode(pods[1].node)
	w.remove(pods[0])
	w.pass(time.Minute)
	w.end(w.runs(other, 1))
	w.runs(spark, 2)
}

func TestALostMembersQuotaCoversItsSmallerReplacementsWhileTheyReserve(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("q", guaranteed(gpus(4)), starvesAtOnce)
	protected := w.gang("protected", 1, 4, notPreemptible, polite, in("q"))
	w.addGPUs(4)
	other := w.gang("other", 1, 4)
	w.queue("q", guaranteed(gpus(2)), starvesAtOnce)
	w.edit(protected, sized(gpus(2)), replicas(2), minimum(2))
	w.loseNode(those(protected.pods, isLive)[0].node)
	w.pass(time.Minute)
	w.end(w.runs(other, 1))
	w.runs(protected, 2)
}

func TestAGangThatMayLeaveMembersOutTriesOtherNodesThanTheBest(t *testing.T) {
	w := nodesOf(t)
	w.addNode(cpusAndGPUs(8, 2), nil)
	w.addNode(cpusAndGPUs(3, 3), nil)
	w.runs(w.gang("unlike", 4, 0, minimum(3), sized(gpus(1), cpusAndGPUs(1, 2), cpusAndGPUs(2, 4), cpus(3))), 3)
}

func TestAPodThatReservesInPlaceOfMinResourcesStillPassesTheHeadOfItsQueue(t *testing.T) {
	w := nodesOf(t, 4, 4, 2)
	w.queue("q", guaranteed(gpus(8)), strictFIFO)
	w.queue("other", minRuntime(time.Hour))
	w.editNode(w.nodes[1].Name, moveToRack("a"))
	w.gang("protected", 1, 2, in("other"), onRack("a"), service)
	group := w.gang("group", 1, 4, in("q"), minResources(gpus(8)), service)
	w.gang("head", 1, 4, in("q"), priority(1), polite)
	w.edit(group, replicas(2))
	w.rest()
	w.waits(group, v1alpha1.WaitingForNodes, "room is reserved for it until then")
	w.pass(2 * time.Hour)
	w.runs(group, 2)
}

func TestAMemberThatGrowsIntoASiblingsSlotCostsNoPreemptorItsRoom(t *testing.T) {
	w := nodesOf(t, 5)
	w.queue("other")
	web := w.gang("web", 2, 1, minimum(1), service, in("other"))
	w.gang("victim", 1, 2)
	urgent := w.gang("urgent", 1, 3, priority(1))
	w.edit(web, sized(gpus(2), cpusAndGPUs(1, 1)))
	for _, p := range w.runs(web, 2) {
		w.remove(p)
	}
	w.drain()
	w.runs(web, 1)
	w.runs(urgent, 1)
}

func TestASlotThatComesToPayForASharedDeviceKeepsToTheLimit(t *testing.T) {
	w := nodesOf(t, 0)
	w.queue("q")
	payer := w.gang("payer", 1, 0, in("q"), sized(cpus(1)), shares("d"), priority(1))
	w.gang("victim", 1, 0, in("q"), sized(cpus(95)))
	urgent := w.gang("urgent", 1, 0, in("q"), sized(cpus(95)), shares("d"), priority(1))
	w.waits(urgent, v1alpha1.WaitingForVictims)
	w.finish(payer.pods[0])
	w.queue("q", limited(amounts{gpu: forbidden}))
	w.rest()
	w.waits(urgent, v1alpha1.ExceedsQueueLimit)
}

func TestTheLabelsThatABindAddsHaveNobodyTriedAgain(t *testing.T) {
	w := nodesOf(t, 8)
	w.gang("large", 1, 16)
	small := w.submit(newJob("small", 1, 1))
	w.decide()
	turns, p := w.turns, small.pods[0]
	p.object = p.object.DeepCopy()
	p.object.Labels = map[string]string{"topology.kubernetes.io/zone": "a"}
	w.rest()
	if w.runs(small, 1); w.turns != turns {
		t.Errorf("the bind was followed by %d turns", w.turns-turns)
	}
}

func TestAPreemptorWhoseMinResourcesOutgrowTheClusterGivesUpItsRoom(t *testing.T) {
	w := nodesOf(t, 4)
	w.gang("victim", 1, 4)
	urgent := w.gang("urgent", 2, 1, priority(1))
	w.edit(urgent, minResources(gpus(1000)))
	w.rest()
	w.waits(urgent, v1alpha1.WaitingForNodes)
}

func TestAGangIsToldOfAnOldHoldThatSharesAVictimWithANewOne(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(5, 6), nil)
	w.queue("other", weighs(0))
	w.gang("victim", 1, 0, sized(cpusAndGPUs(5, 4)))
	filler := w.gang("filler", 1, 2, in("other"))
	w.gang("old", 1, 0, sized(cpusAndGPUs(1, 1)), priority(1))
	w.wait(2 * briefHold)
	waiting := w.gang("waiting", 1, 2, in("other"))
	w.finish(filler.pods[0])
	w.gang("new", 1, 0, sized(cpusAndGPUs(4, 4)), priority(1))
	w.waits(waiting, v1alpha1.WaitingForNodes, "is reserved for")
}

func TestAGangWhoseOwnRoomFallsShortOfItsMinResourcesIsToldSo(t *testing.T) {
	w := nodesOf(t, 4)
	group := w.gang("group", 1, 1, minResources(gpus(1)))
	w.edit(group, minResources(gpus(8)))
	w.terminate(w.runs(group, 1)[0])
	w.rest()
	w.waits(group, v1alpha1.WaitingForNodes, "minResources")
}

func TestAQueueThatComesToBorrowByItsMinResourcesIsReclaimedFrom(t *testing.T) {
	w := nodesOf(t, 3)
	w.queue("q", guaranteed(gpus(4)))
	w.queue("owed", guaranteed(gpus(5)))
	spark := w.gang("spark", 1, 3, in("q"), minResources(gpus(3)))
	w.addGPUs(2)
	filler := w.gang("filler", 1, 2, in("owed"))
	w.edit(spark, minResources(gpus(5)))
	owed := w.gang("owed", 1, 3, in("owed"))
	w.wait(time.Minute)
	w.evicted(0)
	w.end(w.runs(filler, 1))
	w.waits(owed, v1alpha1.WaitingForVictims)
}

func TestAUserGetsASharedDeviceBackWhenAnotherUserComesToPayForIt(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("q", perUser(gpus(3)))
	w.gang("payer", 1, 1, in("q"), of("bob"), shares("d"))
	spared := w.gang("spared", 1, 1, in("q"), of("bob"), priority(1))
	w.gang("sharer", 1, 1, in("q"), of("ann"), shares("d"), priority(2))
	w.waits(w.gang("urgent", 1, 2, in("q"), of("bob"), priority(2)), v1alpha1.WaitingForVictims)
	w.evicted(1)
	w.runs(spared, 1)
}
