package decide

import (
	"cmp"
	"fmt"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/order"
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

// WithinMinResources reports whether the gang's minResources keep room for its next pending pod.
func WithinMinResources(v fit.View, g *cluster.Gang) bool {
	return v.Holds.WithinMinResources(g, g.Pending()[0].Charge())
}

// Entitled means that a gang with pending pods asks for what is already its own.
func Entitled(v fit.View, g *cluster.Gang) bool {
	return v.Holds.UnderRepair(g) || v.Holds.Find(g, hold.Preemption) != nil || WithinMinResources(v, g)
}

// Blocks reports whether a gang that was left waiting keeps those behind it from their turns, unless they are Entitled.
func Blocks(place order.Place, outlook Outlook, trigger Trigger) bool {
	return place.Gang.Queue().Strict && !place.Surplus && !outlook.Hopeless && !trigger.OnlyItsUser
}

// BehindHead is the wait of a gang that another Blocks.
func BehindHead(g *cluster.Gang) explain.Wait {
	return explain.Waitf(v1alpha1.BehindQueueHead, "queue %q starts gangs strictly in order (StrictFIFO), and one ahead of this one is waiting", g.Queue().Name)
}
