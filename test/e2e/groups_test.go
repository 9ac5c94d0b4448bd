package e2e

import (
	"testing"
	"time"

	"muster.dev/muster/apis/v1alpha1"
)

func TestAServiceGrowsAndShrinksInWholeGroups(t *testing.T) {
	c := cluster(t, nodes(1, gpus(11)))
	web := c.Deploy("web", gangOf(4), inGroupsOf(4), gpus(1))
	c.Runs(web, 4)
	c.Scale(web, 14)
	c.Runs(web, 8)
	c.Has(web, 4, isPending, toldThat("4 more pods together, beyond its minimum"))

	c.Add(nodes(1, gpus(8)))
	c.Runs(web, 12)
	c.RestWaits(web, WaitingForMembers, "whole groups of 4", "asks for 14", "does not divide")
	c.Runs(c.Pod("urgent", gpus(8), priority(1)), 1)
	c.Evicted(4, web)
}

func TestALostGroupIsReplacedOnlyAsAWhole(t *testing.T) {
	c := cluster(t, nodes(2, gpus(2)))
	web := c.StatefulSet("web", inParallel(), replicas(4), minMember(2), inGroupsOf(2), gpus(1))
	pods := c.RunsIndexes(web, 4)
	c.Drain(pods[3].Spec.NodeName, web)
	c.RestWaits(web, WaitingForNodes)
	c.Add(nodes(1, gpus(1)))
	c.NothingHappens()
	c.RestartScheduler()
	c.NothingHappens()

	c.Add(nodes(1, gpus(1)))
	c.Runs(web, 4)
	c.Evicted(0)
}

func TestALostMemberOfASurplusGroupKeepsItsRoom(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	web := c.Deploy("web", replicas(8), minMember(4), inGroupsOf(4), gpus(1))
	lost := c.Runs(web, 8)[0]
	rival := c.Pod("rival", gpus(1))
	c.Waits(rival, WaitingForNodes)
	c.DeletePod(lost)
	c.Has(web, 8, isBound, isNot(lost))
	c.NeverBound(rival)
}

func TestEachGroupOfAnIndexedJobGetsOneRackOfOneBlock(t *testing.T) {
	c := cluster(t, block("a", 3, 3, 3), block("b", 2, 5, 1, 1))
	train := c.Job("train", indexedJob(), gangOf(64), gpus(1), inGroupsOf(16), eachGroupInOneRack(), inOneBlock())
	c.Waits(train, WaitingForNodes, `each group of 16 in one domain of "`+rackLabel, blockLabel)
	c.NeverBound(train)

	c.Add(block("b", 0, 0, 1))
	c.GroupsRunIn(train, 16, "b1 b2 b2 b3")
}

func TestAGroupIsRepairedInItsRackAndElseFormsAnew(t *testing.T) {
	c := cluster(t, block("a", 2, 2), queue(v1alpha1.DefaultQueue))
	web := c.StatefulSet("web", inParallel(), replicas(4), minMember(2), gpus(8), inGroupsOf(2), eachGroupInOneRack())
	c.GroupsRunIn(web, 2, "a1 a2")
	c.Add(block("b", 2))
	c.Drain("node-4", web)
	c.RestWaits(web, WaitingForNodes, "where the rest of their group runs")
	c.Add(block("a", 0, 1))
	c.GroupsRunIn(web, 2, "a1 a2")

	c.Update(queue(v1alpha1.DefaultQueue, repairTimeout(time.Second)))
	c.Drain("node-3", web)
	c.Evicted(1, web)
	c.GroupsRunIn(web, 2, "a1 b1")
}

func TestOnlyOneRoleMayHaveGroups(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	llm, pairs := partOf("llm", "prefill=1,decode=2"), inGroupsOf("decode=2")
	prefill := c.Deploy("prefill", llm, pairs, playing("prefill"), replicas(3))
	decode := c.Deploy("decode", llm, pairs, playing("decode"), replicas(6), gpus(1), cpus("18"))
	c.Runs(prefill, 3)
	c.Runs(decode, 4)
	c.RestWaits(decode, WaitingForNodes)
}

func TestAGroupSizeThatDoesNotDivideIsNamed(t *testing.T) {
	c := cluster(t, nodes(1))
	c.Waits(c.Job("minimum", replicas(8), minMember(6), inGroupsOf(4)), InvalidSpec, v1alpha1.GroupSizeAnnotation, "minimum of 6", "does not divide into groups of 4")
	c.Waits(c.Job("sizeless", gangOf(2), eachGroupInOneRack()), InvalidSpec, v1alpha1.GroupTopologyAnnotation, "add "+v1alpha1.GroupSizeAnnotation)
	web := c.Deploy("web", replicas(6), minMember("all"), inGroupsOf(4))
	c.Waits(web, InvalidSpec, `Deployment "web"`, "6 pods", "do not divide into groups of 4")
	c.Scale(web, 8)
	c.Runs(web, 8)
}
