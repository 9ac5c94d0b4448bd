package core_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func pool(name string) map[string]string { return map[string]string{v1alpha1.PoolLabel: name} }
func onPool(name string) func(*job)      { return func(j *job) { j.selector = pool(name) } }

// poolsOf has a node of 8 GPUs in each of these pools.
func poolsOf(t *testing.T, names ...string) *world {
	w := newWorld(t)
	for _, name := range names {
		w.addNode(cpusAndGPUs(96, 8), pool(name))
	}
	return w
}

// listing takes the options guaranteed and limited.
func listing(name string, edits ...func(*queue)) func(*queue) {
	var bounds queue
	for _, edit := range edits {
		edit(&bounds)
	}
	return func(q *queue) { q.pools = append(q.pools, poolQuota{name, bounds.guaranteed, bounds.limit}) }
}

func (w *world) runsIn(pool string, j *job, n int) []*pod {
	w.t.Helper()
	pods := w.runs(j, n)
	if len(those(pods, func(p *pod) bool { return p.admittedPool == pool })) != n {
		w.t.Fatalf("gang %s is not all in pool %s:\n%s", j.name, pool, w)
	}
	return pods
}

func TestFreeRoomInAnyPoolGoesBeforeAnEvictionAndThenTheFirstPoolWins(t *testing.T) {
	w := poolsOf(t, "x", "y", "z")
	w.queue("q", listing("y", guaranteed(gpus(8))), listing("x", guaranteed(gpus(8))))
	inX, inY := w.gang("in-x", 1, 8, onPool("x")), w.gang("in-y", 1, 8, onPool("y"))
	w.runsIn("z", w.gang("first", 1, 8, in("q")), 1)
	second := w.gang("second", 1, 8, in("q"))
	w.drain()
	w.runsIn("y", second, 1)
	w.runs(inX, 1)
	w.runs(inY, 0)
}

func TestTheOverallGuaranteeCoversOnlyThePoolsThatNobodyIsGuaranteed(t *testing.T) {
	w := poolsOf(t, "x", "y")
	w.queue("plain", guaranteed(gpus(16)))
	w.queue("owner", listing("x", guaranteed(gpus(8))))
	w.runsIn("y", w.gang("safe", 1, 8, in("plain")), 1)
	borrower := w.gang("borrower", 1, 8, in("plain"))
	w.runsIn("x", borrower, 1)
	owner := w.gang("owner", 1, 8, in("owner"))
	w.drain()
	w.runsIn("x", owner, 1)
	w.waits(borrower, v1alpha1.WaitingForNodes)
	w.evicted(1)
}

func TestAGangMixesPoolsOnlyIfItsQueueListsNoneAndNoneHasRoom(t *testing.T) {
	for name, another := range map[string][]func(*queue){"no queue lists pools": nil, "another does": {listing("x", guaranteed(gpus(1)))}} {
		t.Run(name, func(t *testing.T) {
			w := poolsOf(t, "x", "y", "y", "z")
			w.queue("another", another...)
			w.runsIn("y", w.gang("fits", 2, 8), 2)
			w.runs(w.gang("mixes", 2, 8), 2)
		})
	}
}

func TestLaterMembersJoinTheirGangsPool(t *testing.T) {
	w := poolsOf(t, "x", "y", "y")
	w.queue("q", listing("x"), listing("y"))
	blocker := w.gang("blocker", 1, 8, onPool("x"))
	web := w.gang("web", 1, 8, in("q"), service)
	w.end(blocker.pods[:1])
	w.edit(web, replicas(3))
	w.rest()
	w.runsIn("y", web, 2)
	w.waits(web, v1alpha1.WaitingForNodes, `in pool "y"`)
}

func TestALauncherRunsOutsideItsWorkersPoolButWithinEachLimit(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(4, 8), pool("x"))
	w.addNode(cpus(8), pool("capped"))
	spare := w.addNode(cpus(96), nil)
	w.queue("q", listing("x"), listing("capped", limited(cpus(4))))
	mpi := w.gang("mpi", 2, 0, in("q"), sized(cpus(8), cpusAndGPUs(4, 8)))
	if launcher := w.runs(mpi, 2)[0]; launcher.node != spare {
		t.Errorf("the launcher is on %s, not %s", launcher.node, spare)
	}
}

func TestAJobMovesWholeWhenItsPoolLosesANode(t *testing.T) {
	w := poolsOf(t, "x", "x", "y", "y")
	w.queue("q", listing("x"), listing("y"))
	train := w.gang("train", 2, 8, in("q"))
	w.loseNode(w.runsIn("x", train, 2)[0].node)
	w.drain()
	w.runsIn("y", train, 2)
}

func TestMinResourcesAreKeptInOnePoolWithinItsLimit(t *testing.T) {
	w := poolsOf(t, "x", "y", "y")
	w.queue("q", listing("x", limited(gpus(4))), listing("y"))
	spark := w.gang("spark", 1, 0, in("q"), sized(cpus(1), gpus(4), gpus(4)), minResources(gpus(8)))
	w.edit(spark, replicas(3))
	w.rest()
	for _, executor := range w.runs(spark, 3)[1:] {
		if executor.admittedPool != "y" {
			t.Errorf("%s is in pool %q", executor, executor.admittedPool)
		}
	}
}

func TestEstimatesAndBackfillKeepToAPoolsLimit(t *testing.T) {
	w := poolsOf(t, "x", "x", "x")
	w.queue("q", listing("x", limited(gpus(16))), starvesSoon)
	w.gang("running", 1, 8, in("q"), runsFor(time.Hour))
	due, big := w.now.Add(time.Hour), w.gang("big", 2, 8, in("q"))
	w.wait(time.Minute)
	if start := w.sched.forecast(func() bool { return true })["big"]; start.Sub(due).Abs() > time.Second {
		t.Errorf("big is estimated to start at %s, not at %s", start, due)
	}
	w.waits(w.gang("long", 1, 8, in("q"), runsFor(2*time.Hour)), v1alpha1.WaitingForQuota, `nvidia.com/gpu in pool "x" is reserved for a long-waiting gang`)
	w.runs(w.gang("short", 1, 8, in("q"), runsFor(time.Minute)), 1)
	w.runs(big, 0)
}

func TestAutoscalersHearOfAsManyPodsAsThePoolsLimitsAdmit(t *testing.T) {
	w := newWorld(t)
	w.queue("q", listing("x", limited(gpus(2))), listing("y", limited(gpus(3))))
	for i := range 8 {
		w.gang(fmt.Sprint("pod-", i), 1, 1, in("q"))
	}
	for i, j := range w.jobs {
		w.waits(j, map[bool]v1alpha1.Reason{true: v1alpha1.WaitingForNodes, false: v1alpha1.WaitingForQuota}[i < 5])
	}
}

func TestAReservationFollowsItsNodeIntoAnotherPool(t *testing.T) {
	w := poolsOf(t, "x")
	w.queue("q", listing("y", limited(amounts{gpu: forbidden})), starvesSoon)
	w.gang("running", 1, 4)
	big := w.gang("big", 1, 8, in("q"))
	w.wait(time.Minute)
	w.editNode(w.nodes[0].Name, func(n *corev1.Node) { n.Labels = pool("y") })
	w.runs(w.gang("small", 1, 4), 1)
	w.waits(big, v1alpha1.ExceedsQueueLimit, `in pool "y"`)
}

func TestGuaranteesInPoolsAreFlawedPastALimit(t *testing.T) {
	w := newWorld(t)
	w.queue("greedy", limited(gpus(8)), guaranteed(gpus(4)), listing("x", guaranteed(gpus(6))))
	w.queue("modest", listing("x", limited(gpus(4))))
	w.queue("child", below("modest"), listing("x", guaranteed(gpus(6))))
	want := map[string]string{
		"greedy": `queue "greedy" is guaranteed 10 nvidia.com/gpu in all pools together, more than its limit of 8`,
		"modest": `the children of queue "modest" are guaranteed 6 nvidia.com/gpu in pool "x" together, more than its own 4`,
	}
	for _, q := range w.sched.report().Queues {
		if got := q.Status.Conditions[0].Message; got != want[q.Name] {
			t.Errorf("queue %s says %q, want %q", q.Name, got, want[q.Name])
		}
	}
}

func shares(device string) func(*job) { return func(j *job) { j.shares = device } }

func TestAVictimsReplacementDoesNotKeepItsSharedDeviceCharged(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", limited(gpus(1)))
	w.gang("sharer", 1, 0, in("q"), sized(cpus(1)), shares("d"), service)
	urgent := w.gang("urgent", 1, 1, in("q"), priority(1))
	w.drain()
	w.runs(urgent, 1)
	w.evicted(1)
}

func TestASharedDeviceIsWithinTheGuaranteeOfEveryGangThatUsesIt(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(2, 8), nil)
	w.queue("a", guaranteed(gpus(1)))
	w.queue("b", guaranteed(gpus(1)))
	w.gang("pays", 1, 0, in("a"), sized(cpus(1)), shares("d"))
	w.gang("joins", 1, 0, in("a"), sized(cpus(1)), shares("d"))
	w.waits(w.gang("b", 1, 0, in("b"), sized(cpusAndGPUs(1, 1))), v1alpha1.WaitingForNodes)
	w.evicted(0)
}

func TestAStarvedGangReservesInThePoolThatFreesFirst(t *testing.T) {
	w := poolsOf(t, "x", "y")
	w.queue("q", listing("x"), listing("y"), starvesSoon)
	w.gang("long", 1, 8, onPool("x"), runsFor(1000*time.Hour))
	first, second := w.gang("first", 1, 4, onPool("y"), runsFor(time.Hour)), w.gang("second", 1, 4, onPool("y"), runsFor(time.Hour))
	big := w.gang("big", 1, 8, in("q"))
	w.wait(2 * time.Minute)
	w.end(first.pods)
	w.runs(w.gang("late", 1, 4, in("q"), runsFor(5*time.Hour)), 0)
	w.end(second.pods)
	w.runsIn("y", big, 1)
}

func TestAnUnusedGuaranteeWinsNoTurnsInOtherPools(t *testing.T) {
	for name, unused := range map[string]func(*queue){"in a pool": listing("x", guaranteed(gpus(8))), "overall": guaranteed(gpus(8))} {
		t.Run(name, func(t *testing.T) {
			w := poolsOf(t, "x", "y", "y")
			w.queue("idle", listing("y", guaranteed(gpus(1))))
			w.queue("a", unused)
			w.queue("b")
			filler := w.gang("filler", 2, 8, onPool("y"))
			a, b := w.gang("a", 2, 8, minimum(1), in("a"), onPool("y")), w.gang("b", 2, 8, minimum(1), in("b"), onPool("y"))
			w.end(those(filler.pods, anyPod))
			w.runs(a, 1)
			w.runs(b, 1)
		})
	}
}

func TestAReplacementJoinsItsGangOnRelabelledNodes(t *testing.T) {
	w := poolsOf(t, "h100", "h100", "t4")
	w.queue("q", listing("h100"), listing("t4"))
	train := w.gang("train", 2, 8, in("q"))
	pods := w.runsIn("h100", train, 2)
	for _, p := range pods {
		w.editNode(p.node, func(n *corev1.Node) { n.Labels = pool("spot") })
	}
	w.rest()
	node := pods[0].node
	w.terminate(pods[0])
	w.drain()
	if !slices.ContainsFunc(w.runs(train, 2), func(p *pod) bool { return p.node == node }) || w.evictions > 0 {
		t.Errorf("the replacement is not on %s, or the survivor was evicted:\n%s", node, w)
	}
}

func TestAPoolWithoutNodesMayGetAnyLabelButThoseOfOtherPools(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(96, 8), map[string]string{v1alpha1.PoolLabel: "x", corev1.LabelOSStable: "linux"})
	w.queue("q", listing("x", limited(gpus(4))), listing("spot"))
	w.waits(w.gang("linux", 1, 8, in("q"), func(j *job) { j.selector = map[string]string{corev1.LabelOSStable: "linux"} }), v1alpha1.WaitingForNodes)
	w.waits(w.gang("pinned", 1, 8, in("q"), onPool("x")), v1alpha1.ExceedsQueueLimit)
}

func TestAPoolWithoutNodesDoesNotHoldUpMembersThatShareNoOther(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(8, 8), pool("x"))
	w.addNode(cpusAndGPUs(96, 1), pool("y"))
	w.queue("q", listing("x"), listing("y"), listing("spot"))
	w.runs(w.gang("g", 2, 0, in("q"), sized(cpusAndGPUs(64, 1), cpusAndGPUs(4, 8))), 2)
}

func TestAnOverallGuaranteeCoversAMixOfPoolsThatAParentLimits(t *testing.T) {
	w := poolsOf(t, "x", "y", "z")
	w.queue("org", guaranteed(gpus(16)), listing("x", limited(gpus(8))))
	w.queue("team", below("org"), guaranteed(gpus(16)))
	w.queue("owner", listing("z", guaranteed(gpus(8))))
	w.gang("own", 1, 8, in("owner"))
	w.gang("borrower", 2, 8)
	g := w.gang("g", 2, 8, in("team"), notPreemptible)
	w.drain()
	w.runs(g, 2)
}

func TestAGuaranteeReclaimsInTheLastOfManyPools(t *testing.T) {
	w := newWorld(t)
	for i := range 31 {
		w.addNode(cpusAndGPUs(96, 8), pool(fmt.Sprint("p", i)))
		w.queue("q", listing(fmt.Sprint("p", i), limited(gpus(1))))
	}
	w.addNode(cpusAndGPUs(96, 8), pool("last"))
	w.queue("q", listing("last", guaranteed(gpus(8))))
	w.gang("borrower", 1, 8, onPool("last"))
	owner := w.gang("owner", 1, 8, in("q"))
	w.drain()
	w.runsIn("last", owner, 1)
}

func TestAPreemptorKeepsToOnePoolWhereThatCostsNoMore(t *testing.T) {
	w := poolsOf(t, "x", "x", "y", "y")
	w.queue("q", guaranteed(gpus(16)))
	for _, age := range []string{"old", "young"} {
		w.gang(age+"-x", 1, 8, onPool("x"))
		w.gang(age+"-y", 1, 8, onPool("y"))
		w.wait(time.Hour)
	}
	g := w.gang("g", 2, 8, in("q"))
	w.drain()
	if pods := w.runs(g, 2); pods[0].chargedIn() != pods[1].chargedIn() {
		t.Errorf("the gang is split over two pools:\n%s", w)
	}
}

func TestAGangThatMayMixIsToldWhatAllPoolsTogetherLack(t *testing.T) {
	w := poolsOf(t, "x", "y", "z")
	w.queue("other", listing("x", guaranteed(gpus(4))))
	w.waits(w.gang("wide", 4, 8), v1alpha1.WaitingForNodes, "3 of 4 pods fit")
}

func TestRoomThatIsComingFreeInAnyPoolGoesBeforeAnEviction(t *testing.T) {
	w := poolsOf(t, "x", "y")
	w.queue("q", listing("x"), listing("y"))
	low, done := w.gang("low", 1, 8, in("q")), w.gang("done", 1, 8, in("q"))
	w.runsIn("y", done, 1)
	w.delete(done)
	urgent := w.gang("urgent", 1, 8, in("q"), priority(1))
	w.drain()
	w.runsIn("y", urgent, 1)
	if w.runsIn("x", low, 1); w.evictions > 0 {
		t.Errorf("a pod was evicted:\n%s", w)
	}
}

func TestAHoldKeepsTheChoiceOfDevicesThatALimitHasMade(t *testing.T) {
	w := newWorld(t)
	w.addNodeWithDevices(cpus(96), gpus(8), nil)
	w.queue("q", guaranteed(gpus(4)), limited(gpus(4)))
	w.gang("borrower", 1, 8)
	g := w.gang("g", 1, 4, in("q"), func(j *job) { j.wishes = 2 })
	before := w.holdLines()
	w.queue("unrelated")
	if w.rest(); len(before) != 1 || !slices.Equal(before, w.holdLines()) {
		t.Errorf("the holds %q have changed:\n%s", before, w)
	}
	w.drain()
	w.runs(g, 1)
}

func TestAPoolsGuaranteeClearsNoRoomElsewhereForALauncher(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpusAndGPUs(4, 8), pool("x"))
	w.addNode(cpusAndGPUs(16, 8), pool("y"))
	w.queue("q", listing("x", guaranteed(gpus(8))))
	borrower := w.gang("borrower", 1, 0, sized(cpusAndGPUs(16, 8)))
	mpi := w.gang("mpi", 2, 0, in("q"), sized(cpus(8), cpusAndGPUs(4, 8)))
	w.waits(mpi, v1alpha1.WaitingForNodes, "cpu")
	w.evicted(0)
	w.end(borrower.pods)
	w.runs(mpi, 2)
}

func TestAPoolsGuaranteeTakesBackItsPartOfAParentsLimit(t *testing.T) {
	w := poolsOf(t, "x", "y")
	w.queue("org", limited(gpus(8)))
	w.queue("a", below("org"), listing("x", guaranteed(gpus(8))))
	w.queue("b", below("org"))
	w.runsIn("y", w.gang("borrower", 1, 8, in("b")), 1)
	owner := w.gang("owner", 1, 8, in("a"))
	w.drain()
	w.runsIn("x", owner, 1)
}

func TestADeviceThatTwoQueuesShareCountsOnceInTheirParent(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("org", limited(gpus(1)))
	w.queue("a", below("org"))
	w.queue("b", below("org"))
	first, second := w.gang("first", 1, 0, in("a"), sized(cpus(1)), shares("d")), w.gang("second", 1, 0, in("b"), sized(cpus(1)), shares("d"))
	w.runs(second, 1)
	w.checkLedger()

	urgent := w.gang("urgent", 1, 1, in("a"), priority(1))
	w.waits(urgent, v1alpha1.WaitingForQuota)
	w.evicted(0)
	w.end(first.pods)
	w.runs(urgent, 0)
	w.end(second.pods)
	w.runs(urgent, 1)
}
