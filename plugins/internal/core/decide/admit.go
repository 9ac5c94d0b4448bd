package decide

import (
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// Screen decides for a gang that the quota keeps waiting whatever the nodes have. It returns false for any other.
func (c *Case) Screen() (_ Decision, decided bool) {
	c.tries, c.more = nil, false
	exceeds := true
	for choice, b := range c.choices() {
		short := c.AsItIs(b).Shortage(b.Charge)
		if short.Level == nil || !short.Exceeds() && (c.hasMeans(b) || c.needsJudging()) {
			return Decision{}, false
		}
		exceeds = exceeds && short.Exceeds()
		c.note(try{batch: b, choice: choice, short: short})
	}
	d := Decision{Gang: c.gang(), Release: c.own(hold.Preemption, hold.Reservation), Outlook: c.Outlook}
	if exceeds {
		d.Outlook.Judged, d.Outlook.Hopeless = true, true
	}
	return c.waiting(d, c.telling(), nil), true
}

func (c *Case) needsJudging() bool { return c.Blocks && !c.Judged }

// Admit starts the first of the gang's choices that fits as things are. If none does, MakeRoom follows.
func (c *Case) Admit(placer fit.Placer) (_ Decision, decided bool) {
	c.tries, c.more = nil, false
	for choice, b := range c.choices() {
		sc := c.AsItIs(b)
		t := try{batch: b, choice: choice, short: sc.Shortage(b.Charge)}
		var placement *fit.Placement
		switch {
		case t.short.Level != nil:
		case c.Unwatched && !sc.Plausible():
			t.implausible = true
		case choice >= maxChoices || c.awaitsOwnRoom(b):
			// A holder is tried at the exit of every pod that it awaits, and mostly in vain.
			if t.implausible = !sc.Plausible(); !t.implausible {
				placement = sc.Attempt(placer)
			}
		default:
			if placement, t.miss = sc.Diagnose(placer); t.miss != nil {
				t.short = t.miss.Short
			}
		}
		if placement != nil && !c.avoidable(b, placement) {
			return c.starting(sc, placement, c.inheritedLoan()), true
		}
		c.note(t)
	}
	for _, t := range c.tries {
		if d, found := c.backfill(t, placer); found {
			return d, true
		}
	}
	return Decision{}, false
}

func (c *Case) starting(sc *fit.Scenario, placement *fit.Placement, until time.Time) Decision {
	g := c.gang()
	d := Decision{
		Gang: g, Bulk: placement.Bulk, Release: c.own(hold.Reservation), RetryOn: Trigger{Now: true},
		Start: &Start{Spots: placement.Spots, Reason: "free room", Provided: sc.Provided(), BackfillUntil: until},
	}
	for _, h := range c.Holds.Of(g) {
		d.Start.Standing, d.Start.Reason = max(d.Start.Standing, h.Standing()), h.Kind().String()
		// The placement has found all of the minResources anew.
		if g.Live() == 0 {
			d.Drop = append(d.Drop, slices.DeleteFunc(slices.Clone(h.Slots()), func(slot *hold.Slot) bool { return !slot.Bulk })...)
		}
	}
	// A reservation may have counted on the room of a repair, and has to await the pods that fill it.
	repairs := c.Holds.UnderRepair(g)
	for _, h := range c.Holds.Reservations() {
		if h.Gang() != g && (repairs || sc.Lifted(h)) {
			d.Recheck = append(d.Recheck, h)
		}
	}
	return d
}

// awaitsOwnRoom reports whether each member has a slot, and pods have yet to leave those.
func (c *Case) awaitsOwnRoom(b *batch.Batch) bool {
	return b.Gang.Need() > 0 && len(c.Holds.Of(b.Gang)) > 0 && !b.Loose() && c.Housed(b) && len(c.ownExits().Pods) > 0
}

// avoidable reports whether the placement has a node that has refused the gang, while its own room elsewhere is
// being vacated, and so soon that it would not rather evict.
func (c *Case) avoidable(b *batch.Batch, placement *fit.Placement) bool {
	avoided := c.Avoided(b.Gang)
	return slices.ContainsFunc(placement.Spots, func(at fit.Spot) bool { return avoided.Has(at.Node.Name) }) && c.awaitsOwnRoom(b) && !c.repairsSlowly() &&
		!slices.ContainsFunc(c.Holds.PodSlots(b.Gang), func(slot *hold.Slot) bool { return slot.Housed() && avoided.Has(slot.Node.Name) })
}

// repairsSlowly means that a pod which the gang replaces takes longer to exit than any victim would.
func (c *Case) repairsSlowly() bool {
	policy := preempt.Policy{MaxGracePeriod: c.MaxGracePeriod}
	return slices.ContainsFunc(c.Exits(c.own(hold.Repair)...).Pods, func(p *cluster.Pod) bool { return policy.Overlong(p, c.Now()) })
}

func (c *Case) ownExits() *fit.Unit { return c.Exits(c.own(hold.Repair, hold.Preemption)...) }

// Upkeep moves the slots of a firm hold that no longer fit their nodes, and drops those that pass a limit.
func Upkeep(v fit.View, h *hold.Hold, placer fit.Placer) Decision {
	if beyond := v.BeyondLimits(h, nil); len(beyond) > 0 {
		return Decision{Gang: h.Gang(), Drop: beyond, Recheck: []*hold.Hold{h}}
	}
	d := Decision{Gang: h.Gang(), Move: v.RelocateSlots(h, placer)}
	if h.Kind() == hold.MinResources {
		// No pod waits for that room, so it keeps no quota without a node. Raise seeks it anew.
		for _, move := range d.Move {
			d.Drop = append(d.Drop, move.Slot)
		}
		d.Move = nil
	}
	if slices.ContainsFunc(d.Move, func(move fit.Move) bool { return !move.Slot.Charge().Covers(move.To.Charge()) }) {
		d.Drop, d.Recheck = v.BeyondLimits(h, d.Move), []*hold.Hold{h}
		d.Move = slices.DeleteFunc(d.Move, func(move fit.Move) bool { return slices.Contains(d.Drop, move.Slot) })
	}
	return d
}

// Raise finds room for what a running gang lacks of its minResources, as after an edit or a restart: for all of that
// or none, under the same limits and on the same nodes as a start.
func Raise(v fit.View, g *cluster.Gang) Decision {
	return Decision{Gang: g, Bulk: v.Spread(g, v.Holds.Unkept(g))}
}
