package e2e

import (
	"testing"

	"muster.dev/muster/apis/v1alpha1"
)

func TestOneRoleDoesNotMakeUpForAnotherAtTheStart(t *testing.T) {
	c := cluster(t, nodes(2, gpus(4)), nodes(4, gpus(2)))
	prefill, decode := c.Disaggregated()
	c.Waits(c.WholeGang("llm"), WaitingForNodes, "decode: 2 of 3 fit")
	c.NeverBound(prefill, decode)

	c.Add(nodes(1, gpus(4)))
	c.Runs(decode, 3)
	c.Runs(prefill, 4)
}

func TestOneRoleDoesNotMakeUpForAnotherInRepair(t *testing.T) {
	c := cluster(t, nodes(3, gpus(4)), nodes(3, gpus(2)))
	prefill, decode := c.Disaggregated()
	c.Runs(prefill, 3)
	c.Drain(c.Runs(decode, 3)[0].Spec.NodeName, decode)
	c.RestWaits(decode, WaitingForNodes, "decode: 0 of 1 fit")
	c.Add(nodes(1, gpus(2)))
	c.NothingHappens()
	c.RestartScheduler()
	c.NothingHappens()

	c.Add(nodes(1, gpus(4)))
	c.Runs(decode, 3)
	c.Runs(prefill, 4)
}

func TestOneRoleDoesNotMakeUpForAnotherUnderEviction(t *testing.T) {
	c := cluster(t, nodes(3, gpus(4)), nodes(4, gpus(2)))
	prefill, decode := c.Disaggregated()
	c.Runs(c.WholeGang("llm"), 7)
	c.Runs(c.Pod("small", gpus(2), priority(1)), 1)
	c.Evicted(1, prefill)
	c.Evicted(0, decode)

	c.Runs(c.Pod("large", gpus(4), priority(1)), 1)
	c.Evicted(7, prefill, decode)
	c.Waits(c.WholeGang("llm"), WaitingForNodes, "decode: 2 of 3 fit")
}

func TestARolesMinimumMayBeAShareOfItsOwnersPods(t *testing.T) {
	c := cluster(t, nodes(1, gpus(4)))
	llm := partOf("llm", " Prefill = 50%, decode=ALL, ")
	prefill := c.Deploy("prefill", llm, podAnnotation(v1alpha1.RoleKey, "prefill"), replicas(4), gpus(1))
	decode := c.Deploy("decode", llm, playing("decode"), replicas(3), gpus(1))
	c.Waits(c.WholeGang("llm"), WaitingForNodes, "5 pods together")

	c.Add(nodes(1, gpus(1)))
	c.Runs(decode, 3)
	c.Runs(prefill, 2)
}

func TestARoleThatNoPodHasIsNamed(t *testing.T) {
	c := cluster(t, nodes(1))
	typo := c.Deploy("typo", replicas(2), playing("decode"), minMember("decoder=2"))
	c.Waits(typo, InvalidSpec, v1alpha1.MinMemberAnnotation, `no pod has the role "decoder"`, `roles are "decode"`)
	// Under a gang label, its pods may be on their way.
	llm := c.Pods("llm", replicas(4), playing("prefill"), minMember("prefill=1,decode=2"))
	c.Waits(llm, WaitingForMembers, `no pod has the role "decode"`)
	c.AddMember(llm, playing("decode"))
	c.Waits(llm, WaitingForMembers, "decode: 1 of 2 exist")
	c.AddMember(llm, playing("decode"))
	c.Runs(llm, 6)
}

func TestALauncherNeedNotSitInTheWorkersRack(t *testing.T) {
	c := cluster(t, rack("a", 1), rack("b", 2), node("cpu"))
	submit := func(name string, options ...workloadOption) *workload {
		job := c.Pods(name, append(options, replicas(0), minMember("launcher=1,worker=2"), inOneRack())...)
		c.AddMember(job, playing("launcher"), onNode("cpu"))
		c.AddMember(job, playing("worker"), gpus(8))
		c.AddMember(job, playing("worker"), gpus(8))
		return job
	}
	c.Waits(submit("confined"), WaitingForNodes, "launcher: 0 of 1 fit", rackLabel)
	c.RunsInRacks(submit("free", annotation(v1alpha1.TopologyRolesAnnotation, "worker")), podsByRack{"b": 2, "": 1})
}

func TestSeveralPreferredLevelsGoFromTheWidest(t *testing.T) {
	c := cluster(t, block("a", 3), block("b", 1, 1, 2, 2))
	nearby := annotation(v1alpha1.TopologyPreferredAnnotation, blockLabel+", "+rackLabel)
	c.RunsInRacks(c.Job("train", gangOf(4), gpus(8), nearby), podsByRack{"b3": 2, "b4": 2})
	c.RunsInRacks(c.Job("rest", gangOf(5), gpus(8), nearby), podsByRack{"a1": 3, "b1": 1, "b2": 1})
}

func TestTheLowestIndexStartsFirstAndGoesLast(t *testing.T) {
	c := cluster(t, noScheduler(), nodes(1, gpus(4)))
	shards := c.StatefulSet("shards", inParallel(), replicas(12), minMember(2), gpus(1))
	c.Has(shards, 12)
	c.StartScheduler()
	first := c.RunsIndexes(shards, 4)[0]
	c.Scale(shards, 4)
	c.Has(shards, 4)
	// The lowest index becomes the youngest pod.
	c.NextSecond()
	c.DeletePod(first)
	c.Has(shards, 4, isBound, isNot(first))
	c.Runs(c.Pod("urgent", gpus(2), priority(1)), 1)
	c.RunsIndexes(shards, 2)
	c.Evicted(2)
}

func TestMembersOfAHigherPriorityStartFirstAndGoLast(t *testing.T) {
	c := cluster(t, nodes(1))
	spot := c.Deploy("spot", partOf("llm", "1"), replicas(3), gpus(1), priority(1))
	c.Has(spot, 3)
	c.NextSecond()
	steady := c.Deploy("steady", partOf("llm", "1"), replicas(2), gpus(1), priority(2))
	c.Waits(steady, WaitingForNodes)
	c.Add(nodes(1, gpus(4)))
	c.Runs(steady, 2)
	c.Runs(spot, 2)

	c.Runs(c.Pod("urgent", gpus(2), priority(3)), 1)
	c.Evicted(2, spot)
	c.Evicted(0, steady)
}
