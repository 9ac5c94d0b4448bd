package e2e

import (
	"fmt"
	"testing"
)

func TestLimitsRefuseTheAbsurdWhileAHealthyGangStarts(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("level-1", strictFIFO(), limit(gpus(16))))
	for depth := 2; depth <= 17; depth++ {
		c.Add(queue(fmt.Sprint("level-", depth), parent(fmt.Sprint("level-", depth-1))))
	}
	countless := c.StatefulSet("countless", replicas(2), minMember(2_000_000_000), gpus(1), in("level-1"))
	// Ten of these overflow a sum of 64 bits.
	boundless := c.Deploy("boundless", gangOf(10), gpus(1e18), in("level-1"))
	bottomless := c.Pod("bottomless", gpus(1), in("level-17"))

	c.Waits(countless, InvalidSpec, `"2000000000"`, "must not be above 100000")
	c.Waits(boundless, InvalidSpec, "nvidia.com/gpu")
	c.Waits(bottomless, QueueNotFound, "16 levels")
	c.QueueIs("level-17", "TooDeep")

	c.Runs(c.Deploy("healthy", gangOf(2), gpus(4), in("level-1")), 2)
	c.Runs(c.Deploy("deep", gangOf(2), gpus(4), in("level-16")), 2)
	c.Uses("level-1", gpus(16))
	c.NeverBound(countless, boundless, bottomless)
}

func TestAnUnreadablePodGroupHoldsOnlyItsOwnGang(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), operatorCRD())
	group := func(name, spec string) *workload {
		c.Add(manifest(fmt.Sprintf("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s}, spec: {%s}}", name, spec)))
		c.Pod(name, gpus(1), memberOfGroup(name))
		return c.groupWorkload(name)
	}
	fraction, tiny := group("fraction", `minResources: {cpu: "1e1.5"}`), group("tiny", `minResources: {cpu: "1e-999999999"}`)
	c.Waits(fraction, InvalidSpec, `PodGroup "fraction"`, `spec.minResources["cpu"]: "1e1.5"`)
	c.Waits(tiny, InvalidSpec, `"1e-999999999"`)
	c.Runs(group("after-a-watch", "minMember: 1"), 1)

	c.RestartScheduler()
	c.Runs(group("after-a-list", "minMember: 1"), 1)
	c.NeverBound(fraction, tiny)

	c.Add(manifest("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: tiny}, spec: {minResources: {cpu: 1m}}}"))
	c.Runs(tiny, 1)
}
