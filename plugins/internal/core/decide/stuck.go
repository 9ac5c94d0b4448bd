package decide

import (
	"fmt"
	"slices"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// stuckPods names the pods that are stuck terminating, if the batch would fit once those and the other exits are gone.
// placer is nil where only the quota is known to be short.
func (c *Case) stuckPods(b *batch.Batch, placer fit.Placer) string {
	var stuck, exiting []*cluster.Pod
	for p := range c.Exiting() {
		if c.Stuck(p) {
			stuck = append(stuck, p)
		} else {
			exiting = append(exiting, p)
		}
	}
	if len(stuck) == 0 {
		return ""
	}
	sc := c.AsItIs(b)
	sc.Take(&fit.Unit{Pods: exiting})
	slices.SortFunc(stuck, cluster.OlderFirst)
	if placer != nil {
		return c.wordStuck(preempt.InTheWay(sc, stuck, placer))
	}
	short := sc.Shortage(b.Charge)
	if sc.Take(&fit.Unit{Pods: stuck, EvenStuck: true}); short.Level == nil || sc.Shortage(b.Charge).Level != nil {
		return ""
	}
	return c.wordStuck(slices.DeleteFunc(stuck, func(p *cluster.Pod) bool {
		return !p.Queue().Under(short.Level) || short.User != "" && p.User() != short.User || p.Charge().Get(short.Resource) == 0
	}))
}

func (c *Case) wordStuck(pods []*cluster.Pod) string {
	if len(pods) == 0 {
		return ""
	}
	own := func(p *cluster.Pod) bool { return p.Object.Namespace == c.gang().Key().Namespace }
	first := slices.MinFunc(pods, func(a, b *cluster.Pod) int { return ordering.TrueFirst(own(a), own(b)) })
	name := "a pod of another namespace"
	if own(first) {
		name = fmt.Sprintf("pod %q", first.Object.Name)
	}
	note := fmt.Sprintf("%s is stuck terminating on node %q", name, first.Node().Name)
	if len(pods) > 1 {
		note += fmt.Sprintf(", and so are %d more", len(pods)-1)
	}
	return note
}
