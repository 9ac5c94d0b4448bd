package decide

import (
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
)

// endIfStarted is when the gang is expected to end, or can be made to, if it starts now. It is zero if that is not known.
func (c *Case) endIfStarted() (end time.Time) {
	spec, tenure := c.gang().Spec(), c.gang().Queue().Tenure()
	if spec.Runtime > 0 {
		end = moment.Earliest(c.Now().Add(spec.Runtime), spec.Deadline)
	}
	if tenure.Max > 0 {
		end = moment.Earliest(end, c.Now().Add(tenure.Max))
	}
	return end
}

// backfillable returns the reservations that start only after the gang is expected to end, and could be evicted.
func (c *Case) backfillable() (holds []*hold.Hold) {
	g := c.gang()
	// Evicting an overrun must not cost a gang that was running anyway.
	if len(c.Holds.Reservations()) == 0 || g.Live() > 0 || g.Spec().NotPreemptible {
		return nil
	}
	end := c.endIfStarted()
	if end.IsZero() || slices.ContainsFunc(g.Pending(), func(p *cluster.Pod) bool { return p.Critical }) {
		return nil
	}
	end = moment.Latest(end, c.Now().Add(g.Queue().Tenure().Min))
	for _, h := range c.Holds.Reservations() {
		if h.Gang() == g || h.Slots()[0].Like.NeverPreempts {
			continue
		}
		if start := ReservedStart(c.View, h); !start.IsZero() && !end.After(start) {
			holds = append(holds, h)
		}
	}
	return holds
}

// ReservedStart is when the last of a hold's awaited pods ends. It is zero if that is unknown, or if one is overdue.
func ReservedStart(v fit.View, h *hold.Hold) time.Time {
	span := v.Holds.Span(h)
	if v.Passed(moment.After(span.First, cluster.OverdueAfter)) {
		return time.Time{}
	}
	return span.Last
}

// backfill starts the batch in reserved room. The reservations then await its pods too.
func (c *Case) backfill(t try, placer fit.Placer) (_ Decision, found bool) {
	hosts := c.backfillable()
	if len(hosts) == 0 || t.short.Exceeds() || slices.ContainsFunc(t.batch.Members, func(p *cluster.Pod) bool { return p.Phantom }) {
		return Decision{}, false
	}
	sc, placement := c.placeOver(t.batch, hosts, placer)
	if placement == nil {
		return Decision{}, false
	}
	// A gang that would get the room without a run time must not be evicted for having stated one.
	if owed := c.preemptor(t.batch).Owed(hosts); len(owed) > 0 {
		if sc, placement := c.placeOver(t.batch, owed, placer); placement != nil {
			return c.starting(sc, placement, time.Time{}), true
		}
	}
	d := c.starting(sc, placement, c.endIfStarted())
	d.Start.Reason, d.Start.Hosts = "backfill", map[*cluster.Pod][]*hold.Hold{}
	for _, at := range placement.Spots {
		d.Start.Hosts[at.Pod] = slices.DeleteFunc(slices.Clone(hosts), func(h *hold.Hold) bool { return !c.borrowsFrom(h, at.Node) })
	}
	return d, true
}

// borrowsFrom reports whether a pod of the gang on the node may take room or quota that the hold keeps.
func (c *Case) borrowsFrom(h *hold.Hold, n *cluster.Node) bool {
	return slices.ContainsFunc(c.Holds.On(n), func(slot *hold.Slot) bool { return slot.Hold() == h }) ||
		slices.ContainsFunc(c.gang().Queue().Chain(), func(level *quota.Queue) bool { return level.Limited() && h.Gang().Queue().Under(level) })
}

// placeOver places the batch as if the holds were not there.
func (c *Case) placeOver(b *batch.Batch, holds []*hold.Hold, placer fit.Placer) (*fit.Scenario, *fit.Placement) {
	sc := c.AsItIs(b)
	if sc.Take(&fit.Unit{Holds: holds}); !sc.Plausible() {
		return sc, nil
	}
	return sc, sc.Attempt(placer)
}

// inheritedLoan is the time that a gang's replacements get. A loan that has run out is forgotten once nobody waits for it.
func (c *Case) inheritedLoan() time.Time {
	until := c.Holds.Find(c.gang(), hold.Repair).LentUntil()
	if c.Passed(until) && len(c.Holds.Reservations()) == 0 {
		return time.Time{}
	}
	return until
}
