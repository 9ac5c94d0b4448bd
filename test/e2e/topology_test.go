package e2e

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const rackLabel = "sandbox.muster.dev/rack"

// rack adds that many nodes of eight GPUs to a rack.
func rack(name string, count int) fixture { return nodes(count, gpus(8), label(rackLabel, name)) }

func inOneRack() blueprintOption { return annotation(v1alpha1.TopologyRequiredAnnotation, rackLabel) }

func inFewRacks() blueprintOption { return annotation(v1alpha1.TopologyPreferredAnnotation, rackLabel) }

type podsByRack map[string]int

// RunsInRacks is Runs, with so many pods in each rack.
func (c *testCluster) RunsInRacks(w *workload, want podsByRack) []*corev1.Pod {
	c.t.Helper()
	total, got := 0, podsByRack{}
	for _, n := range want {
		total += n
	}
	pods := c.Runs(w, total)
	for _, pod := range pods {
		node, err := c.Client.CoreV1().Nodes().Get(c.ctx, pod.Spec.NodeName, metav1.GetOptions{})
		c.Must(err)
		got[node.Labels[rackLabel]]++
	}
	if !maps.Equal(got, want) {
		c.t.Fatalf("%s runs in the racks %v, want %v", w, got, want)
	}
	return pods
}

func TestAGangTakesTheTightestRackThatFits(t *testing.T) {
	c := cluster(t, rack("large", 4), rack("small", 1), rack("tight", 2), nodes(2, gpus(8)))
	c.RunsInRacks(c.Job("pair", gangOf(2), gpus(8), inOneRack()), podsByRack{"tight": 2})
	c.RunsInRacks(c.StatefulSet("four", gangOf(4), gpus(8), inOneRack()), podsByRack{"large": 4})
}

func TestWhenNoRackFitsTheBestIsNamed(t *testing.T) {
	c := cluster(t, rack("a", 1), rack("b", 3), rack("c", 2))
	c.Waits(c.Job("typo", gangOf(2), annotation(v1alpha1.TopologyRequiredAnnotation, "example.com/rak")),
		WaitingForNodes, `"example.com/rak"`, "no node has that label")
	ring := c.Job("ring", gangOf(4), gpus(8), inOneRack())
	c.Waits(ring, WaitingForNodes, rackLabel, `the best, "b"`, "3 of 4 pods fit")

	c.EditNode("node-1", func(n *corev1.Node) { n.Labels[rackLabel] = "b" })
	c.RunsInRacks(ring, podsByRack{"b": 4})
}

func TestAPreferredTopologyUsesTheFewestRacks(t *testing.T) {
	c := cluster(t, rack("a", 1), rack("b", 4), rack("c", 2), rack("d", 3), rack("e", 1))
	six := c.Job("six", gangOf(6), gpus(8), inFewRacks())
	c.RunsInRacks(six, podsByRack{"b": 4, "c": 2})
	c.RunsInRacks(c.Job("three", gangOf(3), gpus(8), inFewRacks()), podsByRack{"d": 3})
	c.RunsInRacks(c.Job("rest", gangOf(2), gpus(8), inFewRacks()), podsByRack{"a": 1, "e": 1})
}

func TestReplacementsAndSurplusFollowTheRunningMembers(t *testing.T) {
	c := cluster(t, rack("home", 3))
	llm := c.Deploy("llm", gangOf(2), gpus(8), inOneRack())
	pods := c.Runs(llm, 2)
	c.Add(rack("away", 1), rack("far", 4))

	c.Drain(pods[0].Spec.NodeName, llm)
	c.RunsInRacks(llm, podsByRack{"home": 2})
	c.Scale(llm, 3)
	c.RestWaits(llm, WaitingForNodes, "where its other members run")

	c.EditNode(pods[0].Spec.NodeName, func(n *corev1.Node) { n.Spec.Unschedulable = false })
	c.RunsInRacks(llm, podsByRack{"home": 3})
}

func TestSurplusPrefersTheRackOfTheRunningMembers(t *testing.T) {
	c := cluster(t, rack("home", 4))
	llm := c.Deploy("llm", gangOf(2), gpus(8), inFewRacks())
	c.Runs(llm, 2)
	c.Add(rack("away", 1))

	c.Scale(llm, 4)
	c.RunsInRacks(llm, podsByRack{"home": 4})
	c.Scale(llm, 5)
	c.RunsInRacks(llm, podsByRack{"home": 4, "away": 1})
}

func TestPreemptionFreesRoomInOneRack(t *testing.T) {
	c := cluster(t, rack("a", 2), rack("b", 2))
	// The two cheapest victims are in different racks.
	var all []*workload
	for node, level := range map[string]int32{"node-1": 1, "node-2": 200, "node-3": 1, "node-4": 2} {
		all = append(all, c.Pod("on-"+node, gpus(8), onNode(node), priority(level)))
	}
	for _, w := range all {
		c.Runs(w, 1)
	}

	c.RunsInRacks(c.Job("ring", gangOf(2), gpus(8), inOneRack(), priority(100)), podsByRack{"b": 2})
	c.Evicted(2, all...)
}

func TestARolloutStaysInItsRack(t *testing.T) {
	c := cluster(t, rack("home", 4))
	llm := c.Deploy("llm", gangOf(4), gpus(8), inOneRack())
	c.Runs(llm, 4)
	c.Add(rack("away", 4))

	c.RollOut(llm, "b")
	c.RunsRevision(llm, "b", 4)
	c.RunsInRacks(llm, podsByRack{"home": 4})
}

func TestAStarvedGangHasOneRackReserved(t *testing.T) {
	c := cluster(t, rack("a", 2), rack("b", 2), queue(v1alpha1.DefaultQueue, starvationTimeout(time.Second)))
	c.Runs(c.Job("late", gpus(8), onNode("node-1"), expectedToRun(2*time.Hour)), 1)
	soon := c.Runs(c.Job("soon", gpus(8), onNode("node-3"), expectedToRun(time.Hour)), 1)
	ring := c.Job("ring", gangOf(2), gpus(8), inOneRack())
	c.Waits(ring, WaitingForNodes, "room is reserved for it")
	c.IsDue(ring, time.Hour, soon[0])

	c.RunsInRacks(c.Deploy("filler", replicas(2), gpus(8)), podsByRack{"a": 1})
	c.Finish(soon...)
	c.RunsInRacks(ring, podsByRack{"b": 2})
}
