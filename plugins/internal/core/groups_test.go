package core_test

import (
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

func TestAGroupFindsADomainForAllOfItAfterASuccess(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		w := blocksOf(t, []int{1, 2})
		train := w.crew("train", []*role{{replicas: 4, minimum: 2, groupSize: 2, groupKey: "rack", size: gpus(8), indexed: indexed}})
		for _, p := range w.runs(train, 2) {
			w.finish(p)
		}
		w.rest()
		w.runs(train, 2)
	}
}

func TestSurplusDoesNotCountOnTheRoomOfAnotherRole(t *testing.T) {
	w := nodesOf(t, 1, 1, 1, 1)
	pairs, extra := &role{name: "pairs", replicas: 4, minimum: 2, groupSize: 2, size: gpus(1), indexed: true}, &role{name: "extra", size: gpus(1)}
	w.queue(v1alpha1.DefaultQueue, guaranteed(gpus(8)))
	web := w.crew("web", []*role{pairs, extra}, service)
	pods := w.runs(web, 4)
	w.loseNode(pods[2].node)
	w.terminate(pods[3])
	w.edit(web, scaled(extra, 1))
	w.rest()
	if kept := holdsThat(w.sched.holds(), ofKind(forPreemption)); len(kept) > 0 {
		t.Fatalf("the room of one pod is kept for two:\n%s", w)
	}
	w.addGPUs(1)
	w.drain()
	w.runsAs(web, pairs, 4)
}

func TestHalfGroupsThatAScaleDownLeavesBecomeOne(t *testing.T) {
	w := blocksOf(t, []int{2, 2})
	workers := &role{replicas: 4, minimum: 2, groupSize: 2, groupKey: "rack", size: gpus(8)}
	web := w.crew("web", []*role{workers}, service)
	pods := w.runs(web, 4)
	w.edit(web, scaled(workers, 2))
	w.terminate(pods[0])
	w.terminate(pods[3])
	w.drain()
	w.waits(web, v1alpha1.WaitingForMembers, "do not make up whole groups")

	w.wait(30 * time.Minute)
	w.drain()
	w.evicted(1)
	if racks := w.domainsOf("rack", w.runs(web, 2)); len(racks) != 1 {
		t.Errorf("the group is in the racks %v", racks)
	}
}

func TestARolloutThatSurgesByLessThanAGroupIsToldSo(t *testing.T) {
	w := nodesOf(t, 8)
	workers := &role{replicas: 2, minimum: 2, groupSize: 2, size: gpus(1)}
	web := w.crew("web", []*role{workers}, service, func(j *job) { j.revision = 1 })
	w.edit(web, func(j *job) { j.revision++ })
	w.createMember(web, workers)
	w.decide()
	w.waits(web, v1alpha1.WaitingForMembers, "whole groups of 2", "maxSurge")
}

func TestTheRoomOfALostGroupIsKeptInADomainThatTakesAllOfIt(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		w := blocksOf(t, []int{2, 1, 3})
		web := w.crew("web", []*role{{replicas: 2, minimum: 2, groupSize: 2, groupKey: "rack", size: gpus(8), indexed: indexed}}, service)
		for _, p := range w.runs(web, 2) {
			w.loseNode(p.node)
		}
		w.decide()
		if kept := housed(w.sched.holds(), web); kept != 2 {
			t.Errorf("room is kept for %d of the group's 2 pods:\n%s", kept, w)
		}
	}
}

func TestAGangScaledBelowOneGroupIsToldSo(t *testing.T) {
	w := nodesOf(t, 8)
	workers := &role{replicas: 4, minimum: 4, groupSize: 4, size: gpus(1)}
	web := w.crew("web", []*role{workers}, service)
	w.edit(web, scaled(workers, 3))
	w.drain()
	w.waits(web, v1alpha1.WaitingForMembers, "whole groups of 4", "asks for 3")
}

func TestANewLeaderKeepsTheRoomOfAGroupThatLacksAMember(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		w := nodesOf(t, 4)
		web := w.crew("web", []*role{{replicas: 4, minimum: 2, groupSize: 2, size: gpus(1), indexed: indexed}}, service)
		rival := w.gang("rival", 1, 1)
		w.remove(w.runs(web, 4)[3])
		w.restart()
		w.decide()
		w.rest()
		w.runs(web, 4)
		w.runs(rival, 0)
	}
}
