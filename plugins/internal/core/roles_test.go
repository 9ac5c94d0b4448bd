package core_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

// crew submits a gang of these roles, and lets the world come to rest.
func (w *world) crew(name string, roles []*role, edits ...func(*job)) *job {
	w.t.Helper()
	return w.gang(name, 0, 0, append(edits, withRoles(roles...))...)
}

func (w *world) runsAs(j *job, r *role, want int) []*pod {
	w.t.Helper()
	pods := those(j.pods, r.has(isRunning))
	if len(pods) != want {
		w.t.Fatalf("gang %s has %d pods of role %s running, not %d:\n%s", j.name, len(pods), r.name, want, w)
	}
	return pods
}

func (w *world) domainsOf(key string, pods []*pod) []string {
	values := sets.New[string]()
	for _, p := range pods {
		values.Insert(w.node(p.on()).Labels[key])
	}
	return sets.List(values)
}

// blocksOf has a rack with each of these numbers of 8-GPU nodes, in a block for each list.
func blocksOf(t *testing.T, blocks ...[]int) *world {
	w := newWorld(t)
	for b, racks := range blocks {
		for r, nodes := range racks {
			for range nodes {
				w.addNode(cpusAndGPUs(96, 8), map[string]string{"block": fmt.Sprint(b), "rack": fmt.Sprint(b, ".", r)})
			}
		}
	}
	return w
}

func disaggregated() (prefill, decode *role) {
	return &role{name: "prefill", replicas: 4, minimum: 1, size: gpus(2)}, &role{name: "decode", replicas: 3, minimum: 3, size: gpus(4)}
}

func TestOneRoleDoesNotMakeUpForAnother(t *testing.T) {
	w := nodesOf(t, 4, 4, 2, 2, 2)
	prefill, decode := disaggregated()
	llm := w.crew("llm", []*role{prefill, decode}, service)
	w.waits(llm, v1alpha1.WaitingForNodes, "decode: 2 of 3 fit")

	lost := w.addGPUs(4)
	w.rest()
	w.runsAs(llm, decode, 3)
	w.runsAs(llm, prefill, 3)

	w.loseNode(lost)
	w.addGPUs(2)
	w.rest()
	w.waits(llm, v1alpha1.WaitingForNodes, "decode: 0 of 1 fit")
	w.runsAs(llm, prefill, 3)
}

func TestARoleIsNotEvictedBelowItsMinimum(t *testing.T) {
	w := nodesOf(t, 4, 4, 4, 2, 2, 2, 2)
	prefill, decode := disaggregated()
	llm := w.crew("llm", []*role{prefill, decode}, service)
	w.gang("small", 1, 2, priority(1))
	w.drain()
	w.runsAs(llm, prefill, 3)
	w.gang("large", 1, 4, priority(1))
	w.drain()
	w.runs(llm, 0)
}

func TestAGangIsToldWhichRoleLacksMembers(t *testing.T) {
	w := nodesOf(t, 8, 8, 8)
	prefill, decode := disaggregated()
	llm := w.register(newJob("llm", 0, 0, withRoles(prefill, decode), func(j *job) { j.bare = true }))
	for _, r := range []*role{prefill, prefill, prefill, prefill, decode, decode} {
		w.createMember(llm, r)
	}
	w.decide()
	w.waits(llm, v1alpha1.WaitingForMembers, "decode: 2 of 3 exist")
}

func TestAServiceGrowsAndShrinksInWholeGroups(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		w := nodesOf(t, 11)
		workers := &role{replicas: 14, minimum: 4, groupSize: 4, size: gpus(1), indexed: indexed}
		web := w.crew("web", []*role{workers}, service)
		w.runs(web, 8)
		w.waits(web, v1alpha1.WaitingForNodes, "4 more pods together, beyond its minimum")

		w.addGPUs(8)
		w.rest()
		w.runs(web, 12)
		w.waits(web, v1alpha1.WaitingForMembers, "whole groups of 4", "asks for 14")

		w.gang("urgent", 1, 8, priority(1))
		w.drain()
		w.runs(web, 8)
		w.evicted(4)
	}
}

func TestEachGroupGetsOneRackOfOneBlock(t *testing.T) {
	w := blocksOf(t, []int{3, 3, 3}, []int{2, 5, 2, 1})
	workers := &role{replicas: 64, minimum: 64, groupSize: 16, groupKey: "rack", size: gpus(1), indexed: true}
	pods := w.runs(w.crew("train", []*role{workers}, func(j *job) { j.requiredTopology = "block" }), 64)
	if blocks := w.domainsOf("block", pods); !slices.Equal(blocks, []string{"1"}) {
		t.Errorf("the gang is in the blocks %v", blocks)
	}
	for group := range slices.Chunk(pods, 16) {
		if racks := w.domainsOf("rack", group); len(racks) != 1 {
			t.Errorf("the group of %s is in the racks %v", group[0], racks)
		}
	}
	pair := &role{replicas: 64, minimum: 64, groupSize: 16, groupKey: "rack", size: gpus(1), indexed: true}
	w.waits(w.crew("next", []*role{pair}), v1alpha1.WaitingForNodes, `each group of 16 in one domain of "rack"`)
}

func TestAGroupIsRepairedInItsRackAndElseFormsAnew(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		w := blocksOf(t, []int{2, 2, 3})
		web := w.crew("web", []*role{{replicas: 4, minimum: 2, groupSize: 2, groupKey: "rack", size: gpus(8), indexed: indexed}}, service)
		w.loseNode(w.runs(web, 4)[3].node)
		w.rest()
		w.runs(web, 3)
		w.waits(web, v1alpha1.WaitingForNodes, "where the rest of their group runs")

		w.wait(30 * time.Minute)
		w.drain()
		w.evicted(1)
		if racks := w.domainsOf("rack", w.runs(web, 4)); !slices.Equal(racks, []string{"0.0", "0.2"}) {
			t.Errorf("the service is in the racks %v", racks)
		}
	}
}

func TestSeveralPreferredLevelsGoFromTheWidest(t *testing.T) {
	w := blocksOf(t, []int{3}, []int{1, 1, 2, 2})
	pods := w.runs(w.gang("train", 4, 8, func(j *job) { j.preferredTopology = "block rack" }), 4)
	if racks := w.domainsOf("rack", pods); !slices.Equal(racks, []string{"1.2", "1.3"}) {
		t.Errorf("the gang is in the racks %v", racks)
	}
}

func TestARoleThatTopologyLeavesOutRunsAnywhere(t *testing.T) {
	w := newWorld(t)
	w.addNode(cpus(4), nil)
	w.addNode(gpus(16), rack("a"))
	launcher, workers := &role{name: "launcher", replicas: 1, minimum: 1, size: cpus(4)}, &role{name: "worker", replicas: 2, minimum: 2, size: gpus(8)}
	mpi := w.crew("mpi", []*role{launcher, workers}, inOneRack)
	w.runs(mpi, 0)
	w.edit(mpi, func(*job) { launcher.anywhere = true })
	w.rest()
	w.runs(mpi, 3)
}

func TestTheLeaderAndTheLowestIndexesStartFirstAndGoLast(t *testing.T) {
	w := nodesOf(t, 4)
	workers, head := &role{name: "worker", replicas: 6, size: gpus(1), indexed: true}, &role{name: "head", replicas: 1, size: gpus(1), leads: true}
	ray := w.gang("ray", 0, 0, service, withRoles(workers, head), minimum(1))
	// The lowest index is now the youngest pod.
	w.terminate(w.runsAs(ray, workers, 3)[0])
	w.drain()
	w.gang("urgent", 1, 2, priority(1))
	w.drain()
	if w.runsAs(ray, head, 1); w.runsAs(ray, workers, 1)[0].index != 0 {
		t.Errorf("another worker than the first has stayed:\n%s", w)
	}
}

func TestASurplusPodPreemptsWithItsOwnPriority(t *testing.T) {
	w := nodesOf(t, 8)
	middle := w.gang("middle", 1, 7, priority(1))
	head, workers := &role{name: "head", replicas: 1, minimum: 1, size: gpus(1)}, &role{name: "worker", replicas: 1, size: gpus(1), priority: -2}
	w.runs(w.crew("ray", []*role{head, workers}, priority(2)), 1)
	w.drain()
	w.runs(middle, 1)
}

func TestPodsThatComeLaterArePlannedByTheirOwnTemplate(t *testing.T) {
	w := nodesOf(t, 8)
	leader, workers := &role{name: "leader", replicas: 1, minimum: 1, size: cpus(1)}, &role{name: "worker", replicas: 2, minimum: 2, size: gpus(8), later: true}
	lws := w.crew("lws", []*role{leader, workers}, service)
	w.waits(lws, v1alpha1.WaitingForNodes, "worker: 1 of 2 fit")
	w.addGPUs(8)
	w.rest()
	w.runs(lws, 3)
}

func TestSurplusStartsWhileTheRestOfTheMinimumIsYetToCome(t *testing.T) {
	w := nodesOf(t, 8, 8, 8)
	workers, launcher := &role{name: "worker", replicas: 3, minimum: 2, size: gpus(8)}, &role{name: "launcher", replicas: 1, minimum: 1, size: cpus(1), later: true}
	mpi := w.submit(newJob("mpi", 0, 0, withRoles(workers, launcher)))
	for range 2 {
		w.decide()
		w.bind(len(w.placed))
	}
	w.runsAs(mpi, workers, 3)
}

func TestAKeptSlotIsOnlyForItsOwnRole(t *testing.T) {
	w := nodesOf(t, 8)
	workers, helpers := &role{name: "worker", replicas: 1, size: gpus(8)}, &role{name: "helper", replicas: 1, minimum: 1, size: cpus(1)}
	set := w.crew("set", []*role{helpers, workers}, service)
	rival := w.gang("rival", 1, 8)
	w.remove(w.runsAs(set, workers, 1)[0])
	w.createMember(set, helpers)
	w.edit(set, scaled(helpers, 2))
	w.decide()
	w.rest()
	w.runs(set, 3)
	w.runs(rival, 0)
}

func TestEachRoleKeepsToAPoolOfItsOwnWithinItsGuarantee(t *testing.T) {
	w := poolsOf(t, "x", "x", "y", "y")
	w.queue("q", listing("x", guaranteed(gpus(16))), listing("y", guaranteed(gpus(16))))
	w.gang("borrower", 4, 8, minimum(1))
	prefill, decode := &role{name: "prefill", replicas: 2, minimum: 2, size: gpus(8)}, &role{name: "decode", replicas: 2, minimum: 2, size: gpus(8)}
	llm := w.crew("llm", []*role{prefill, decode}, in("q"))
	w.drain()
	for r, want := range map[*role]string{prefill: "x", decode: "y"} {
		if pools := w.domainsOf(v1alpha1.PoolLabel, w.runsAs(llm, r, 2)); !slices.Equal(pools, []string{want}) {
			t.Errorf("role %s is in the pools %v", r.name, pools)
		}
	}
}

func TestAJobsLaterGroupsStayWholeAfterASuccess(t *testing.T) {
	w := nodesOf(t, 4)
	workers := &role{replicas: 12, minimum: 4, groupSize: 4, size: gpus(1), indexed: true}
	batch := w.register(newJob("batch", 0, 0, withRoles(workers)))
	w.rest()
	w.end(w.runs(batch, 4)[:3])
	w.end(w.runs(batch, 1))
	w.addGPUs(5)
	w.rest()
	w.runs(batch, 8)
	w.gang("urgent", 1, 2, priority(1))
	w.drain()
	w.runs(batch, 4)
}

func TestASuccessThatTheOwnerHearsOfFirstCostsNoSlot(t *testing.T) {
	w := nodesOf(t, 4, 4)
	train := w.gang("train", 2, 4)
	pods := w.runs(train, 2)
	w.remove(pods[0])
	train.succeeded++
	w.sched.succeeded(pods[1])
	if holds := w.sched.holds(); housed(holds, train) != 1 {
		t.Errorf("the lost pod has no slot:\n%s", w)
	}
}

func TestAServicesLostIndexGetsItsRoomBack(t *testing.T) {
	w := nodesOf(t, 4)
	shards := w.crew("shards", []*role{{replicas: 6, minimum: 2, size: gpus(1), indexed: true}}, service)
	w.remove(w.runs(shards, 4)[0])
	w.decide()
	w.rest()
	if slices.ContainsFunc(w.runs(shards, 4), func(p *pod) bool { return p.index > 3 }) {
		t.Errorf("a higher index has taken the room:\n%s", w)
	}
}

func TestAPreemptionForOneRoleDoesNotShareItsRoomWithAnothersSlot(t *testing.T) {
	w := nodesOf(t, 4, 8)
	victim := w.gang("victim", 1, 4)
	extra, core := &role{name: "extra", replicas: 1, size: gpus(4)}, &role{name: "core", replicas: 1, minimum: 1, size: gpus(4)}
	set := w.crew("set", []*role{core, extra}, service, priority(1))
	w.edit(set, scaled(core, 3), func(j *job) { core.minimum, j.minimum, extra.later = 3, 3, true })
	w.remove(w.runsAs(set, extra, 1)[0])
	w.drain()
	w.runsAs(set, core, 3)
	w.runs(victim, 0)
}

func TestASharedDeviceIsNotKeptAgainForAPodThatComesLater(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", limited(gpus(1)))
	leader, workers := &role{name: "leader", replicas: 1, minimum: 1, size: cpus(1)}, &role{name: "worker", replicas: 1, minimum: 1, size: cpus(2), later: true}
	w.runs(w.crew("lws", []*role{leader, workers}, in("q"), shares("d")), 2)
}
