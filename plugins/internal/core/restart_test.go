package core_test

import (
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

// Random runs have found each of these ways to lose something at a restart.

func TestAGangThatNeverPreemptsKeepsTheRoomThatItAwaitsThroughARestart(t *testing.T) {
	w := nodesOf(t, 2)
	w.queue("q", guaranteed(gpus(2)))
	w.terminate(w.foreignPod(w.nodes[0].Name, gpus(2), true))
	patient := w.gang("patient", 1, 2, in("q"), polite)
	w.addGPUs(1)
	w.gang("sibling", 1, 1, in("q"))
	w.writeNominations()
	w.restart()
	w.rest()
	w.waits(patient, v1alpha1.WaitingForVictims)
}

func TestAGangThatHasLostAllItsPodsKeepsWhatItHasEvictedForThroughARestart(t *testing.T) {
	for name, edit := range map[string]func(*queue){"suspended": func(q *queue) { q.suspended = true }, "no longer guaranteed": guaranteed(gpus(1))} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 2)
			w.queue("q", guaranteed(gpus(2)))
			fixed := w.gang("fixed", 1, 2, in("q"), priority(1), notPreemptible)
			w.addGPUs(2)
			w.terminate(w.foreignPod(w.nodes[1].Name, gpus(2), true))
			w.loseNode(w.nodes[0].Name)
			w.rest()
			w.queue("q", edit)
			w.rest()
			w.waits(fixed, v1alpha1.WaitingForVictims)
			w.writeNominations()
			w.restart()
			w.rest()
			w.end(w.terminating())
			w.runs(fixed, 1)
		})
	}
}

func TestAGangThatWasSentToTheBackStaysThereThroughARestart(t *testing.T) {
	w := nodesOf(t, 2, 2, 2)
	w.queue(v1alpha1.DefaultQueue, strictFIFO, neverStarves, func(q *queue) { q.repairTimeout = time.Minute })
	broken := w.gang("broken", 2, 2)
	w.gang("other", 1, 2)
	w.gang("large", 3, 2)
	lost := w.runs(broken, 2)[0]
	intruder := w.foreignPod(lost.node, gpus(2), true)
	w.remove(lost)
	w.rest()
	w.wait(2 * time.Minute)
	w.end(w.terminating())
	w.remove(intruder)
	w.wait(time.Hour)
	w.waits(broken, v1alpha1.BehindQueueHead)
	w.restart()
	w.rest()
	w.waits(broken, v1alpha1.BehindQueueHead)
}

func TestAGangThatIsNotPreemptibleKeepsWhatItHasEvictedForThoughItsQueueHasBorrowedSince(t *testing.T) {
	w := nodesOf(t, 2)
	w.queue("q", guaranteed(gpus(2)))
	w.gang("borrower", 1, 2)
	fixed := w.gang("fixed", 1, 2, in("q"), notPreemptible)
	w.addGPUs(1)
	w.gang("sibling", 1, 1, in("q"))
	w.writeNominations()
	w.restart()
	w.rest()
	w.waits(fixed, v1alpha1.WaitingForVictims)
	w.end(w.terminating())
	w.runs(fixed, 1)
}
