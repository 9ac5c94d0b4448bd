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
