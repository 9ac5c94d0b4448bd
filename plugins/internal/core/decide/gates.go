package decide

import (
	"fmt"

	"cmp"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Permit says why a placed pod must not go on to bind. The reason is empty if its gang's whole minimum and its own
// group are bound or have a place, and its queues are within their limits.
func Permit(v fit.View, p *cluster.Pod) explain.Wait {
	return cmp.Or(shortOfMembers(v, p), pastLimit(p))
}

func shortOfMembers(v fit.View, p *cluster.Pod) explain.Wait {
	g := p.Gang()
	if g.Need() == 0 && !g.Broken() {
		return explain.Wait{}
	}
	placed := g.LiveTally()
	for _, slot := range v.Holds.PodSlots(g) {
		if slot.Housed() && slot.Hold().Kind().Firm() {
			placed.Add(g.CellOf(slot.Like, slot.Node), 1)
		}
	}
	if missing := placed.Need(); missing > 0 {
		return explain.Waitf(v1alpha1.WaitingForMembers, "only %d of the %d members that must start together have a place", max(0, g.Minimum()-missing), g.Minimum())
	}
	if size := g.Spec().Role(p.Role).Together(); size > 1 && placed.In(p.Cell()) < size {
		return explain.Waitf(v1alpha1.WaitingForMembers, "only %d of the %d pods of its group have a place", placed.In(p.Cell()), size)
	}
	return explain.Wait{}
}

func pastLimit(p *cluster.Pod) explain.Wait {
	for sh := range (quota.Quota{Queue: p.Queue(), User: p.User()}).Capped() {
		for _, limit := range sh.Cap() {
			if used := sh.Usage().Used.Get(limit.Name); p.Charge().Get(limit.Name) > 0 && used > limit.Value {
				who := fmt.Sprintf("queue %q", sh.Queue.Name)
				if sh.User != "" {
					who = fmt.Sprintf("user %q in %s", sh.User, who)
				}
				return explain.Waitf(v1alpha1.WaitingForQuota, "%s would use %s, past its %s of %s",
					who, resource.Of(limit.Name, used), quota.Shortage{User: sh.User}.Kind(), limit.Number())
			}
		}
	}
	return explain.Wait{}
}

// Refusal says why the gang may start nothing, whatever room there is.
func Refusal(v fit.View, g *cluster.Gang) explain.Wait {
	if problem := g.Spec().Problem; problem.Reason != "" {
		return problem
	}
	if barred := g.Barred(); barred.Reason != "" || g.Live() > 0 || v.Holds.UnderRepair(g) {
		return barred
	}
	return g.Queue().Suspension()
}
