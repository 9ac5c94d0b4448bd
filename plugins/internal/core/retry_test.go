package core_test

import (
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

// Random runs have found each of these ways for a gang to miss its moment.

func TestAHeadThatItsUsersReservationHoldsBackBlocksNobody(t *testing.T) {
	w := nodesOf(t, 4, 1)
	w.queue("lab", func(q *queue) { q.userLimit = gpus(4) })
	w.queue("strict", below("lab"), strictFIFO, neverStarves)
	w.queue("starving", below("lab"), starvesSoon)
	w.foreignPod(w.nodes[0].Name, gpus(4), true)
	by := func(user string) func(*job) { return func(j *job) { j.user = user } }
	w.gang("head", 1, 4, in("strict"), by("one"))
	small := w.gang("small", 1, 1, in("strict"), by("other"))
	w.gang("large", 1, 4, in("starving"), by("one"))
	w.waits(small, v1alpha1.BehindQueueHead)
	w.wait(2 * time.Minute)
	w.runs(small, 1)
}

func TestAReservationThatCountedOnARepairStartsWhenThatIsGivenUp(t *testing.T) {
	w := nodesOf(t, 2, 1)
	w.queue("broken", func(q *queue) { q.repairTimeout = 5 * time.Minute })
	w.queue("starving", starvesSoon)
	broken := w.gang("broken", 2, 2, in("broken"), sized(gpus(2), gpus(1)))
	broken.selector = rack("none")
	w.remove(w.runs(broken, 2)[0])
	starved := w.gang("starved", 1, 2, in("starving"))
	w.wait(2 * time.Minute)
	w.waits(starved, v1alpha1.WaitingForNodes, "room is reserved for it")
	w.wait(5 * time.Minute)
	w.runs(starved, 1)
}

func TestAVictimIsToldTheRightToItsPodsAndNotThatToItsMinResources(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("own", guaranteed(gpus(8)))
	w.queue("other")
	moved := w.gang("moved", 1, 1, in("own"), minResources(gpus(2)))
	moved.queue = "other"
	w.sched.redescribe(moved)
	w.rest()
	w.gang("urgent", 1, 4, in("own"), priority(1))
	w.evicted(1)
}

func TestAGangWhoseOwnRoomIsSlowToComeFreeTakesANodeThatHasRefusedIt(t *testing.T) {
	w := nodesOf(t, 1)
	slow := w.gang("slow", 1, 1, graceOf(365*24*time.Hour))
	other := w.addGPUs(1)
	w.sched.refused(refusal{job: slow, node: other, at: w.now})
	w.terminate(w.runs(slow, 1)[0])
	w.rest()
	w.runs(slow, 1)
}

func TestAReservationStartsWhenAnotherPodThanTheOneItAwaitsMakesTheRoom(t *testing.T) {
	w := nodesOf(t, 6)
	w.queue(v1alpha1.DefaultQueue, starvesSoon)
	w.gang("soon", 1, 1, runsFor(time.Hour))
	late := w.gang("late", 1, 2, runsFor(2*time.Hour))
	starved := w.gang("starved", 1, 4)
	w.wait(2 * time.Minute)
	w.waits(starved, v1alpha1.WaitingForNodes, "room is reserved for it")
	w.end(w.runs(late, 1))
	w.runs(starved, 1)
}
