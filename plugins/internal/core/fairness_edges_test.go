package core_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

const lowerShare = "a lower share goes first"

func (w *world) told(j *job) string {
	wait, _ := w.sched.notices(j)
	return wait.message
}

func TestWaitingWorkOnCPUsCostsNobodyTheirShareOfGPUs(t *testing.T) {
	for name, c := range map[string]struct{ busy, waiting, gpus, rival string }{
		"a department": {"cpu-1", "cpu-2", "gpu", "other"},
		"a queue":      {"gpu", "gpu", "gpu", "other"},
		"a user":       {"other", "other", "other", "other"},
	} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t)
			w.addNode(cpus(900), nil)
			w.queue("other", fairShare)
			w.queue("mixed")
			for _, team := range []string{"cpu-1", "cpu-2", "gpu"} {
				w.queue(team, below("mixed"))
			}
			w.gang("busy", 1, 0, in(c.busy), of("ann"), sized(cpus(900)))
			w.gang("next", 1, 0, in(c.waiting), of("ann"), sized(cpus(900)))
			own, rival := w.many("own", 8, 1, in(c.gpus), of("ann")), w.many("rival", 8, 1, in(c.rival), of("bob"))
			w.rest()
			w.addGPUs(8)
			if w.rest(); len(running(own)) != 4 || len(running(rival)) != 4 {
				t.Errorf("they do not have 4 GPUs each:\n%s", w)
			}
		})
	}
}

func TestAUsersShareGoesBeforeWhetherAPodIsSurplus(t *testing.T) {
	w := nodesOf(t)
	w.queue("q", fairShare)
	w.many("ann", 8, 1, in("q"), of("ann"))
	sweep := w.gang("sweep", 8, 1, minimum(1), in("q"), of("bob"))
	w.addGPUs(8)
	w.rest()
	w.runs(sweep, 4)
}

func TestUsersDivideTheRoomOfGangsPastTheirMaxRuntime(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("q", fairShare, maxRuntime(time.Hour), neverStarves)
	w.many("ann", 4, 1, in("q"), of("ann"))
	w.rest()
	bob, cy := w.many("bob", 4, 1, in("q"), of("bob")), w.many("cy", 4, 1, in("q"), of("cy"))
	w.rest()
	w.wait(61 * time.Minute)
	if w.drain(); len(running(bob)) != 2 || len(running(cy)) != 2 {
		t.Errorf("the users who waited do not have half each:\n%s", w)
	}
}

func TestAGangAtItsUsersLimitKeepsNoReservationFromOtherUsers(t *testing.T) {
	w := nodesOf(t, 2, 4)
	w.queue("q", perUser(gpus(4)))
	first := w.gang("first", 1, 2, in("q"), of("ann"))
	small := w.many("small", 4, 1, in("q"), of("cy"))
	w.rest()
	w.waits(w.gang("second", 1, 3, in("q"), of("ann")), v1alpha1.WaitingForQuota, "userLimit")
	large := w.gang("large", 1, 4, in("q"), of("bob"))
	w.many("late", 4, 1, in("q"), of("cy"))
	w.wait(time.Hour)
	for _, p := range running(small) {
		w.end([]*pod{p})
	}
	w.runs(large, 1)
	w.runs(first, 1)
}

func TestAUsersSmallGangsDoNotStarveTheirLargeOneOfTheLimit(t *testing.T) {
	w := nodesOf(t, 16)
	w.queue("q", perUser(gpus(4)))
	early := w.many("early", 4, 1, in("q"), of("ann"))
	w.rest()
	large := w.gang("large", 1, 4, in("q"), of("ann"))
	w.many("late", 4, 1, in("q"), of("ann"))
	w.wait(time.Hour)
	for _, p := range running(early) {
		w.end([]*pod{p})
	}
	w.runs(large, 1)
}

func TestAUsersLimitCountsMinResourcesAndFollowsEdits(t *testing.T) {
	w := nodesOf(t, 16)
	w.queue("q", perUser(gpus(4)))
	w.queue("other")
	spark := w.gang("spark", 1, 1, in("q"), of("ann"), minResources(gpus(4)))
	small, next := w.gang("small", 1, 2, in("q"), of("ann")), w.gang("next", 1, 4, in("q"), of("ann"))
	w.waits(small, v1alpha1.WaitingForQuota, "userLimit of 4", "minResources")
	w.delete(small)
	w.edit(spark, in("other"))
	w.rest()
	w.waits(next, v1alpha1.WaitingForQuota, "userLimit of 4")
	w.edit(spark, of("bob"))
	w.rest()
	w.runs(next, 1)
}

func TestALowerShareTakesNothingThatIsReservedWithinAGuarantee(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("org", halfLife(24*time.Hour))
	w.queue("owner", below("org"), guaranteed(gpus(4)))
	w.queue("borrower", below("org"), minRuntime(time.Hour))
	early := w.gang("early", 1, 8, in("owner"))
	w.wait(240 * time.Hour)
	w.end(early.pods)
	borrowed := w.many("borrowed", 16, 1, in("borrower"))
	w.rest()
	owed := w.gang("owed", 1, 4, in("owner"))
	for _, p := range running(borrowed) {
		w.wait(time.Minute)
		w.end([]*pod{p})
	}
	w.runs(owed, 1)
}

func TestOnlyAListAboveBothMovesAGangPastAnotherQueuesReservation(t *testing.T) {
	for lister, starts := range map[string]int{"org": 1, "b": 0} {
		w := nodesOf(t, 8)
		w.queue("org")
		w.queue("a", below("org"))
		w.queue("b", below("org"))
		holder := w.gang("holder", 1, 8)
		w.gang("starved", 1, 8, in("a"))
		w.wait(20 * time.Minute)
		paper := w.gang("paper", 1, 8, in("b"))
		w.queue(lister, expediting(paper))
		w.rest()
		w.end(holder.pods)
		w.runs(paper, starts)
	}
}

func TestAQueuesOwnListGainsItNoShareOfItsSiblings(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("org", halfLife(time.Hour))
	w.queue("a", below("org"))
	w.queue("b", below("org"))
	early, again := w.gang("early", 1, 8, in("a")), w.gang("again", 1, 8, in("a"))
	w.queue("a", expediting(again))
	w.wait(20 * time.Minute)
	other := w.gang("other", 1, 8, in("b"))
	w.end(early.pods)
	w.runs(other, 1)
}

func TestPositionsFollowTheSharesWhileNothingStartsOrEnds(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", fairShare, halfLife(time.Hour), neverStarves)
	early := w.gang("early", 1, 8, in("q"), of("bob"))
	w.wait(10 * time.Hour)
	w.end(early.pods)
	long := w.gang("long", 1, 8, in("q"), of("ann"))
	ann, bob := w.gang("ann", 1, 8, in("q"), of("ann")), w.gang("bob", 1, 8, in("q"), of("bob"))
	for _, first := range []string{"ann", "bob"} {
		if line := w.positions("q"); line[0] != first {
			t.Errorf("the line is %v, want %s first", line, first)
		}
		w.pass(2 * time.Hour)
	}
	w.waits(ann, v1alpha1.WaitingForNodes, `user "ann" has had an average of`)
	w.end(long.pods)
	w.runs(bob, 1)
}

func TestPositionsAndEstimatesAreInTheOrderOfTheStarts(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", fairShare)
	w.gang("own", 1, 2, in("q"), of("ann"), service)
	blocker := w.gang("blocker", 1, 6, runsFor(time.Hour))
	// It never starts, so it adds nothing to its user's share.
	w.gang("huge", 1, 9, in("q"), of("bob"))
	var jobs []*job
	for _, user := range []string{"ann", "ann", "ann", "bob", "bob", "bob", "bob", "cy", "cy"} {
		jobs = append(jobs, w.many(user, 1, 1, in("q"), of(user), runsFor(time.Hour))...)
	}
	w.rest()
	line, starts := slices.DeleteFunc(w.positions("q"), func(name string) bool { return name == "huge" }), w.sched.forecast(func() bool { return true })
	w.wait(time.Hour)
	w.end(blocker.pods)
	for _, j := range jobs {
		started, first, soon := j.count(isRunning) > 0, slices.Index(line, j.name) < 6, starts[j.name].Before(w.now.Add(time.Minute))
		if first != started || soon != started {
			t.Fatalf("gang %s was in the line %v and estimated at %s, and then:\n%s", j.name, line, starts[j.name], w)
		}
	}
}

func TestTheTimeBeforeAnEditCountsByTheHalfLifeThatItHad(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", fairShare, halfLife(time.Hour))
	for _, user := range []string{"bob", "ann"} {
		early := w.gang("early-"+user, 1, 8, in("q"), of(user))
		if w.wait(10 * time.Hour); user == "bob" {
			w.end(early.pods)
		}
	}
	w.queue("q", halfLife(1000*time.Hour))
	w.gang("ann", 1, 8, in("q"), of("ann"))
	bob := w.gang("bob", 1, 8, in("q"), of("bob"))
	w.end(those(w.pods, isRunning))
	w.runs(bob, 1)
}

func TestAQueueTakesItsPastToAnotherParent(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("old", halfLife(time.Hour))
	w.queue("new", halfLife(time.Hour))
	w.queue("a", below("old"))
	w.queue("b", below("new"))
	early := w.gang("early", 1, 8, in("a"))
	w.wait(time.Hour)
	w.queue("a", below("new"))
	w.gang("again", 1, 8, in("a"))
	other := w.gang("other", 1, 8, in("b"))
	w.end(early.pods)
	w.runs(other, 1)
}

func TestOnlyThoseWhoCompeteForALimitAreToldOfEachOther(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("org", limited(gpus(6)))
	w.queue("a", below("org"))
	w.queue("b", below("org"))
	w.queue("capped", fairShare, limited(gpus(1)))
	a, capped := w.many("a", 7, 1, in("a")), w.many("capped", 2, 1, in("capped"))
	w.rest()
	outside := w.many("outside", 2, 1)
	w.gang("b", 1, 1, in("b"))
	w.wait(time.Minute)
	w.waits(a[6], v1alpha1.WaitingForQuota, `queue "a" has 6 nvidia.com/gpu at weight 1, and queue "b"`)
	w.queue("default", weighs(0))
	w.wait(time.Minute)
	for _, j := range []*job{capped[1], outside[1]} {
		if strings.Contains(w.told(j), lowerShare) {
			t.Errorf("gang %s is told %q", j.name, w.told(j))
		}
	}
}

func TestANoteOfALowerShareStaysWhileItIsRoughlyTrue(t *testing.T) {
	w := nodesOf(t, 16)
	w.queue("q", fairShare, neverStarves)
	ann := w.many("ann", 17, 1, in("q"), of("ann"))
	w.rest()
	w.many("bob", 9, 1, in("q"), of("bob"))
	w.rest()
	told := map[string]bool{}
	for range 7 {
		w.wait(time.Minute)
		told[w.told(ann[16])] = true
		w.end(running(ann)[:1])
	}
	if len(told) != 2 {
		t.Errorf("as 6 of her 16 GPUs went to another user, she was told %v", told)
	}
	w.end(running(ann)[:1])
	if w.wait(time.Minute); strings.Contains(w.told(ann[16]), lowerShare) {
		t.Errorf("at equal shares she is told %q", w.told(ann[16]))
	}
}

func TestUsersAtTheirLimitDoNotPassAReservationRoundForEver(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", perUser(gpus(6)))
	w.gang("ann-first", 1, 4, in("q"), of("ann"))
	w.gang("bob-first", 1, 4, in("q"), of("bob"))
	w.gang("bob-large", 1, 4, in("q"), of("bob"))
	w.gang("ann-large", 1, 4, in("q"), of("ann"))
	small := w.gang("ann-small", 1, 1, in("q"), of("ann"))
	before := w.turns
	if w.wait(20 * time.Minute); w.turns-before > 10 {
		t.Errorf("it took %d turns to reserve", w.turns-before)
	}
	w.waits(small, v1alpha1.WaitingForNodes, "room is reserved for it")
}

func TestALowerShareReservesBesideOtherQueuesWhereItCan(t *testing.T) {
	w := nodesOf(t, 4, 4)
	w.queue("org", halfLife(time.Hour))
	w.queue("a", below("org"))
	w.queue("b", below("org"))
	w.gang("early", 2, 4, in("a"))
	w.gang("next", 1, 4, in("a"))
	w.wait(15 * time.Minute)
	made := w.sched.holds()[0].made
	w.gang("other", 1, 4, in("b"))
	w.wait(15 * time.Minute)
	if holds := w.sched.holds(); len(holds) != 2 || !holds[0].made.Equal(made) {
		t.Errorf("the first reservation does not stand beside the second:\n%s", w)
	}
}
