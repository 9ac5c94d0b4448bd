package decide

import (
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Trigger is what has to change, and where, before another try is worth it. A change to the gang itself always is.
type Trigger struct {
	// Now means that the decision is only a step, and the next can follow at once.
	Now bool
	// On has the changes that count wherever they are.
	On news.Change
	// Limits has the queues whose quota is in the way.
	Limits []*quota.Queue
	// Members has one pod of each shape that nodes are short for.
	Members []*cluster.Pod
	// Holder means that all the gang needs is kept for it. What helps is then a change to its holds, of which the engine
	// hears, or room beyond them.
	Holder bool
	// KeptFromIt means that the wait speaks of room that is kept for others.
	KeptFromIt bool
	// OnlyItsUser means that it waits for its own user's pods, and so holds up no other user.
	OnlyItsUser bool
}

// Due reports whether the news could change the decision that set the trigger.
func (c *Case) Due(t *Trigger, recent news.Recent) bool {
	if t.Now || recent.Has(t.On) {
		return true
	}
	roomFor, hasMeans := c.roomFor, c.hasMeans
	if t.Holder {
		roomFor, hasMeans = c.roomBeyondHolds, c.holderHasMeans
	}
	if slices.ContainsFunc(t.Limits, recent.FreedUnder) || roomFor(t.Members, recent) {
		return true
	}
	if !recent.Any() || c.Hopeless {
		return false
	}
	// Variants differ only in the guarantees that cover them.
	return hasMeans(c.First) || c.preemptor(c.First).MayBeGuaranteedSomewhere() &&
		slices.ContainsFunc(c.Variants(c.First), func(variant batch.Variant) bool { return hasMeans(c.As(c.First, variant)) })
}

// roomBeyondHolds reports whether some freed room could stand in for the room that the gang awaits.
func (c *Case) roomBeyondHolds(members []*cluster.Pod, recent news.Recent) bool {
	for n := range recent.FreedOn() {
		if n.Object() == nil {
			continue
		}
		taken := n.Used().Plus(c.Holds.KeptOn(n))
		if slices.ContainsFunc(members, func(p *cluster.Pod) bool { return c.fitsBeside(p, n, taken) }) || c.nearerOn(n, taken, len(members) > 1) {
			return true
		}
	}
	return false
}

// nearerOn reports whether less than a member's room may help the gang's slots on the node, of which that much is taken.
func (c *Case) nearerOn(n *cluster.Node, taken resource.Amounts, unlike bool) bool {
	var own resource.Amounts
	var h *hold.Hold
	for _, slot := range c.Holds.On(n) {
		if slot.Hold().Gang() == c.gang() {
			own, h = own.Plus(slot.Request), slot.Hold()
		} else {
			unlike = true
		}
	}
	// Unlike members, or several holds, may change places.
	if h == nil || unlike {
		return h != nil
	}
	lacking := own.Beyond(n.Capacity().Beyond(n.Used()))
	spare := func(a resource.Amount) bool { return n.Capacity().Get(a.Name) > taken.Get(a.Name) }
	return slices.ContainsFunc(n.Pods(), h.Awaits) && (len(c.OnNodes(lacking)) == 0 || slices.ContainsFunc(lacking, spare))
}

func (c *Case) roomFor(members []*cluster.Pod, recent news.Recent) bool {
	if len(members) == 0 {
		return false
	}
	for n := range recent.FreedOn() {
		if n.Object() == nil {
			continue
		}
		// Room that a lasting hold or a stuck pod has is no use to the gang, but it changes why the gang waits.
		taken := n.Used()
		for _, p := range n.Pods() {
			if p.Exiting() && c.Stuck(p) {
				taken = taken.Minus(p.Request)
			}
		}
		if slots := c.Holds.On(n); len(slots) > 0 {
			var onlyBrief hold.WhatIf
			for _, slot := range slots {
				if !c.brief(slot.Hold()) {
					onlyBrief.Lifted.Add(slot.Hold(), 1)
				}
			}
			taken = taken.Plus(hold.Total(c.Holds.KeepingOn(n, n.Used(), &onlyBrief)))
		}
		if slices.ContainsFunc(members, func(p *cluster.Pod) bool { return c.fitsBeside(p, n, taken) }) {
			return true
		}
	}
	return false
}

func (c *Case) fitsBeside(p *cluster.Pod, n *cluster.Node, taken resource.Amounts) bool {
	// A resource that the node does not list may come with a shared device.
	short := func(a resource.Amount) bool {
		return n.Capacity().Names(a.Name) && n.Capacity().Get(a.Name)-taken.Get(a.Name) < a.Value
	}
	return !slices.ContainsFunc(p.Request, short) && c.Admitting(p).Has(n)
}

// BriefHold is how long a firm hold lasts before those who wait are told of it. Most are over sooner, and each change
// to a message is a write to every pod that has it.
const BriefHold = 5 * time.Second

func (c *Case) brief(h *hold.Hold) bool { return h.Kind().Firm() && !c.Passed(h.Made().Add(BriefHold)) }

// hasMeans is false if only free room can help the batch, and no right, reservation or backfill.
func (c *Case) hasMeans(b *batch.Batch) bool {
	if c.Hopeless {
		return false
	}
	return len(c.Holds.Of(b.Gang)) > 0 || c.mayReserve(b) || len(c.backfillable()) > 0 || !c.Restrained && c.preemptor(b).HasRights()
}

// holderHasMeans leaves out the rights of a gang whose victims are on their way already.
func (c *Case) holderHasMeans(b *batch.Batch) bool {
	return len(c.backfillable()) > 0 || c.Holds.Find(b.Gang, hold.Preemption) == nil && !c.Restrained && c.preemptor(b).HasRights()
}

// holding is the trigger of a gang that has one hold for its minimum, which the decision leaves as it is.
func (c *Case) holding(t Trigger) Trigger {
	g, holds := c.gang(), c.Holds.Of(c.gang())
	t.Holder = len(holds) == 1 && g.Live() == 0 && !c.Holds.UnderRepair(g) && len(c.Exits(holds...).Pods) > 0 &&
		(!holds[0].Kind().Firm() || c.Housed(c.First)) && len(c.Holds.Unkept(g)) == 0 && !slices.ContainsFunc(holds[0].Slots(), c.Homeless)
	if !t.Holder {
		t.On |= news.Freed | news.Shifted
	}
	return t
}

// trigger is for a gang whose tries have all failed.
func (c *Case) trigger(outlook Outlook) (t Trigger) {
	if outlook.Hopeless || outlook.Unreservable || c.Blocks {
		t.On |= news.Lasting
	}
	// It blocks nobody once its own user's limit is in its way, as after that user's next start or reservation.
	if c.Blocks && c.Quota(c.gang()).LimitsUser() {
		t.On |= news.Shifted
	}
	// These can use any room at all, or have choices with other rights than the first.
	if c.more || len(c.gang().Spec().MinResources) > 0 {
		t.On |= news.Freed
	}
	if c.tries[len(c.tries)-1].choice > 0 && !outlook.Hopeless || c.First.Shares {
		t.On |= news.Freed | news.Shifted
	}
	for _, failed := range c.tries {
		switch {
		case failed.short.Exceeds():
		case failed.short.Avoidable:
			t.On |= news.Freed | news.Shifted
		case failed.short.Level != nil:
			t.Limits = append(t.Limits, failed.short.Level)
		case failed.miss == nil && !failed.implausible || failed.miss != nil && failed.miss.Entangled || len(failed.batch.Shapes()) > maxChoices:
			t.On |= news.Freed | news.Shifted
		default:
			t.Members = append(t.Members, failed.batch.Shapes()...)
		}
	}
	return t
}
