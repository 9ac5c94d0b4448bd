package decide

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// MakeRoom follows an Admit that placed nothing. It evicts or reserves if the gang may, and explains the wait.
func (c *Case) MakeRoom(placer fit.Placer, policy preempt.Policy) Decision {
	if c.obstacle = (preempt.Obstacle{}); c.gang().Need() == 0 && !c.gang().Spec().Grouped() {
		return c.makeRoomForSurplus(placer, policy)
	}
	covered := slices.ContainsFunc(c.tries, func(t try) bool { return c.covered(t.batch, c.AsItIs(t.batch), placer) })
	if covered && (!c.repairsSlowly() || slices.ContainsFunc(c.own(hold.Preemption), c.promising)) {
		d := c.awaiting()
		d.RetryOn = c.holding(c.trigger(d.Outlook))
		return d
	}
	exact := func(t try) (*batch.Batch, sets.Set[*hold.Slot]) {
		if c.gang().Need() > 0 {
			return c.Exact(t.batch), nil
		}
		// Room that the group could not start in would be kept for it anew at every turn.
		return t.batch, c.ProvidedForOthers(t.batch)
	}
	if d, found := c.preemptFor(c.tries, exact, placer, policy); found {
		d.Release = c.own(hold.Preemption, hold.Reservation)
		return d
	}
	if covered {
		return c.awaiting()
	}
	if dead := c.own(hold.Preemption); len(dead) > 0 {
		return Decision{Gang: c.gang(), Release: dead, RetryOn: Trigger{Now: true}}
	}
	if d, found := c.move(placer); found {
		return d
	}
	d := c.reserve(placer)
	if c.Blocks && !d.Outlook.Judged {
		d.Outlook.Judged = true
		d.Outlook.Hopeless = !slices.ContainsFunc(c.tries, func(t try) bool { return c.couldEverFit(t.batch, placer) })
	}
	if d = c.waiting(d, c.telling(), placer); d.Keep == nil && len(d.Release) == 0 && len(c.own(hold.Reservation)) > 0 {
		d.RetryOn = c.holding(d.RetryOn)
	}
	return d
}

// covered reports whether the batch fits once the pods in the gang's own room have gone.
func (c *Case) covered(b *batch.Batch, sc *fit.Scenario, placer fit.Placer) bool {
	exits := c.ownExits()
	if len(exits.Pods) == 0 {
		return false
	}
	sc.Take(exits)
	// Upkeep has checked the slots, and a trial at each of a thousand exits would take long.
	keepsAll := !b.BringsMinResources() || len(c.Holds.Unkept(b.Gang)) == 0
	if keepsAll && c.awaitsOwnRoom(b) && !slices.ContainsFunc(c.own(hold.Preemption), func(h *hold.Hold) bool { return slices.ContainsFunc(h.Slots(), c.Homeless) }) {
		return sc.Shortage(b.Charge).Level == nil
	}
	return sc.Plausible() && sc.Attempt(placer) != nil
}

// makeRoomForSurplus gives each pending pod room of its own, one in a turn.
func (c *Case) makeRoomForSurplus(placer fit.Placer, policy preempt.Policy) Decision {
	g := c.gang()
	if dead := slices.DeleteFunc(c.own(hold.Preemption), c.promising); len(dead) > 0 {
		return Decision{Gang: g, Release: dead, RetryOn: Trigger{Now: true}}
	}
	provided, unprovided := c.provision()
	next := func(t try) (*batch.Batch, sets.Set[*hold.Slot]) {
		return c.As(c.NewBatch(g, []*cluster.Pod{unprovided[t.batch.Members[0].Likeness()]}, 1), t.batch.Variant), provided
	}
	// In a rollout, the slots that old pods have left are for new ones of another shape.
	open, covered := slices.DeleteFunc(slices.Clone(c.tries), func(t try) bool { return unprovided[t.batch.Members[0].Likeness()] == nil }), sets.New[int]()
	for _, t := range open {
		sc := c.Scenario(next(t))
		if sc.LiftForRepair(); !covered.Has(t.choice) && c.covered(sc.Batch, sc, placer) {
			covered.Insert(t.choice)
		}
	}
	slotless := slices.DeleteFunc(slices.Clone(open), func(t try) bool { return covered.Has(t.choice) && len(c.Holds.PodSlots(g)) >= len(g.Pending()) })
	if d, found := c.preemptFor(slotless, next, placer, policy); found {
		d.Release, d.RetryOn.Now = c.own(hold.Reservation), true
		return d
	}
	uncovered := slices.DeleteFunc(open, func(t try) bool { return covered.Has(t.choice) })
	if len(uncovered) == 0 || len(c.own(hold.Preemption)) > 0 {
		return c.awaiting()
	}
	d, found := c.awaitMinRuntime(provided)
	if !found {
		d = Decision{Gang: g, Release: c.own(hold.Reservation)}
	}
	return c.waiting(d, telling(uncovered), placer)
}

// promising reports whether a preemption still has its nodes, and pods that will leave them.
func (c *Case) promising(h *hold.Hold) bool {
	return len(c.Exits(h).Pods) > 0 && !slices.ContainsFunc(h.Slots(), c.Homeless)
}

// provision returns the slots that pending pods wait for, and the first pod of each kind that has none.
func (c *Case) provision() (provided sets.Set[*hold.Slot], unprovided map[cluster.Likeness]*cluster.Pod) {
	g := c.gang()
	provided, unprovided = sets.New[*hold.Slot](), map[cluster.Likeness]*cluster.Pod{}
	pairs, awaiting := c.Pairs(g), sets.New[*hold.Hold]()
	for _, h := range c.Holds.Of(g) {
		if h.Kind().Firm() && len(c.Exits(h).Pods) > 0 {
			awaiting.Insert(h)
		}
	}
	for _, p := range g.Pending() {
		if slot := pairs[p]; slot != nil && awaiting.Has(slot.Hold()) {
			provided.Insert(slot)
		} else if g.MayBind(p) && unprovided[p.Likeness()] == nil {
			unprovided[p.Likeness()] = p
		}
	}
	for _, slot := range c.Holds.PodSlots(g) {
		mayFill := func(p *cluster.Pod) bool { return !batch.KeptFrom(slot, p) }
		if slot.Hold().Kind().Firm() && !slices.ContainsFunc(g.Pending(), mayFill) {
			provided.Insert(slot)
		}
	}
	return provided, unprovided
}

// preemptFor takes the first try that room can be made for. If that evicts, another of its variants goes first whose
// room is coming free anyway.
func (c *Case) preemptFor(tries []try, asks func(try) (*batch.Batch, sets.Set[*hold.Slot]), placer fit.Placer, policy preempt.Policy) (first Decision, found bool) {
	overlong := func(p *cluster.Pod) bool { return policy.Overlong(p, c.Now()) }
	for i, t := range tries {
		if found && (t.choice != tries[i-1].choice || !c.AnyExiting()) {
			break
		}
		b, provided := asks(t)
		switch d, possible := c.preempt(b, provided, placer, policy); {
		case !possible:
		case len(d.Evict) == 0 && (!found || len(d.Displace) == 0 && !slices.ContainsFunc(d.Keep.Awaited, overlong)):
			return d, true
		case !found:
			first, found = d, true
		}
	}
	return first, found
}

// preempt keeps room for the batch and evicts what is in it, if the whole batch then fits.
func (c *Case) preempt(b *batch.Batch, provided sets.Set[*hold.Slot], placer fit.Placer, policy preempt.Policy) (_ Decision, found bool) {
	p := c.preemptor(b)
	p.Provided, p.Policy = provided, policy
	if c.Restrained || !p.HasRights() && !p.MayBeGuaranteed() || c.Scenario(b, provided).Shortage(b.Charge).Exceeds() {
		return Decision{}, false
	}
	plan, obstacle := p.Plan(placer)
	if plan == nil {
		if c.obstacle.Later == nil && (obstacle.Later != nil || c.obstacle.Note == "") {
			c.obstacle = obstacle
		}
		return Decision{}, false
	}
	d := Decision{
		Gang: b.Gang, Displace: plan.Yielding, Evict: plan.Victims, Outlook: Outlook{Judged: true},
		Keep:    &hold.Draft{Kind: hold.Preemption, Rooms: plan.Rooms(), Awaited: plan.Awaited, Standing: plan.Standing, Provided: provided},
		RetryOn: Trigger{On: news.Freed | news.Shifted, Now: len(plan.Awaited) == 0},
	}
	// Victims that were evicted for an earlier plan have not become anyone else's.
	for _, h := range c.own(hold.Preemption) {
		d.Keep.Standing = max(d.Keep.Standing, h.Standing())
	}
	if len(plan.Awaited) > 0 {
		d.Wait = c.forExits(len(provided)+b.Need, plan.Awaited)
	}
	return d, true
}

func (c *Case) awaiting() Decision {
	g := c.gang()
	d := Decision{
		Gang: g, Wait: c.forExits(len(c.Holds.PodSlots(g)), c.ownExits().Pods),
		Outlook: Outlook{Judged: true}, RetryOn: Trigger{On: news.Freed | news.Shifted},
	}
	// Its room may be enough only with the reservation, which it would then make again.
	if !c.Wavered {
		d.Release = c.own(hold.Reservation)
	}
	return d
}
