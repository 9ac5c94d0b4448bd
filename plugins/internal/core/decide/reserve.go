package decide

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/preempt"
)

func (c *Case) mayReserve(b *batch.Batch) bool {
	return c.Starved && !c.Unreservable && c.firstToReserve(b)
}

// firstToReserve allows each queue one reservation, for the first gang that one can be made for.
func (c *Case) firstToReserve(b *batch.Batch) bool {
	g := b.Gang
	return g.Need() > 0 && !slices.ContainsFunc(c.Holds.Reservations(), func(h *hold.Hold) bool {
		return h.Gang() != g && h.Gang().Queue() == g.Queue() && !c.mayDisplace(b, h)
	})
}

func (c *Case) reservationsBehind(b *batch.Batch) []*hold.Hold {
	return slices.DeleteFunc(slices.Clone(c.Holds.Reservations()), func(h *hold.Hold) bool { return !c.mayDisplace(b, h) })
}

func (c *Case) mayDisplace(b *batch.Batch, h *hold.Hold) bool {
	return !c.Ousted && c.preemptor(b).Precedes(h)
}

// reserve keeps one complete placement for a starved gang, out of what is free and what will be when pods end by themselves.
func (c *Case) reserve(placer fit.Placer) Decision {
	if c.Wavered && !c.Spoilt {
		return Decision{Gang: c.gang(), Outlook: Outlook{Judged: true}}
	}
	if d, found := c.awaitMinRuntime(nil); found {
		return d
	}
	d := Decision{Gang: c.gang(), Release: c.own(hold.Reservation), Outlook: c.Outlook}
	if !c.mayReserve(c.First) {
		return d
	}
	open := slices.DeleteFunc(slices.Clone(c.tries), func(t try) bool { return t.short.Exceeds() })
	for _, t := range open {
		if kept, found := c.refine(c.Exact(t.batch), placer); found {
			return kept
		}
	}
	if reserved, found := c.reserveSoonest(open, placer); found {
		return reserved
	}
	d.Outlook.Unreservable = true
	return d
}

// reserveSoonest takes the first choice that can be reserved for, in the variant whose room comes free first.
func (c *Case) reserveSoonest(tries []try, placer fit.Placer) (best Decision, found bool) {
	var soonest time.Time
	for i, t := range tries {
		if found && t.choice != tries[i-1].choice {
			break
		}
		b := c.Exact(t.batch)
		if d, possible := c.reserveAnew(b, placer); possible {
			if at := c.lastEnd(d.Keep.Awaited, b); !found || !moment.Earliest(at, soonest).Equal(soonest) {
				best, soonest, found = d, at, true
			}
		}
	}
	return best, found
}

// awaitMinRuntime reserves at once the room that the gang may take when its victims have had their minRuntime.
// New pods, each protected in its turn, would otherwise keep it out for ever. A guarantee does so for all that it covers.
func (c *Case) awaitMinRuntime(provided sets.Set[*hold.Slot]) (_ Decision, found bool) {
	plan, d := c.obstacle.Later, Decision{Gang: c.gang(), Outlook: Outlook{Judged: true}}
	if plan == nil || !c.obstacle.Owed && !c.firstToReserve(c.First) {
		return Decision{}, false
	}
	if h := c.Holds.Find(d.Gang, hold.Reservation); h.Evicts().Equal(c.obstacle.From) && c.stands(h, plan.Placement, plan.Awaited) {
		return d, true
	}
	if !c.obstacle.Owed {
		d.Displace = c.displacedBy(plan.Placement, c.reservationsBehind(c.First))
	}
	d.Release = c.own(hold.Reservation)
	d.Keep = &hold.Draft{
		Kind: hold.Reservation, Rooms: plan.Rooms(), Awaited: plan.Awaited, Evicts: c.obstacle.From, Provided: provided,
		ForMinResources: d.Gang.Need() == 0 && !c.First.Surplus,
	}
	if len(d.Release) > 0 {
		d.Keep.Progressed = d.Release[0].Progressed()
	}
	return d, !c.Holds.InRepair(d.Gang, *d.Keep)
}

// stands reports whether the gang's reservation need not be made anew. To make the same one again would send the slots of
// a repair back and forth, and each of their moves spoils it.
func (c *Case) stands(h *hold.Hold, placement *fit.Placement, awaited []*cluster.Pod) bool {
	return !c.Spoilt || c.Holds.Keeps(h, placement.Rooms()) && sets.New(awaited...).Equal(sets.New(h.Awaited()...))
}

// refine keeps the gang's reservation. Room that has come free elsewhere replaces the room that would come last.
func (c *Case) refine(b *batch.Batch, placer fit.Placer) (_ Decision, found bool) {
	h := c.Holds.Find(b.Gang, hold.Reservation)
	if h == nil || !h.Evicts().IsZero() {
		return Decision{}, false
	}
	placement, awaited := preempt.Fewest(c.afterRepairs(b), c.bySoonestEnd(c.Exits(h).Pods, b), placer)
	switch {
	case placement == nil:
		return Decision{}, false
	case len(awaited) == h.Awaiting() && c.stands(h, placement, awaited):
		return Decision{Gang: b.Gang, Outlook: Outlook{Judged: true}}, true
	default:
		return c.reserving(placement, awaited, nil)
	}
}

func (c *Case) reserveAnew(b *batch.Batch, placer fit.Placer) (_ Decision, found bool) {
	behind, ending := c.reservationsBehind(b), c.bySoonestEnd(c.ending(b), b)
	without := func(lifted []*hold.Hold) (*fit.Placement, []*cluster.Pod) {
		sc := c.afterRepairs(b)
		sc.Take(&fit.Unit{Holds: lifted})
		return preempt.Fewest(sc, slices.Clone(ending), placer)
	}
	// Other queues keep theirs where there is room beside them. Each would else displace the next in turn.
	lifted := c.displacedBy(nil, behind)
	placement, awaited := without(lifted)
	if placement == nil && len(lifted) < len(behind) {
		placement, awaited = without(behind)
		lifted = c.displacedBy(placement, behind)
	}
	if placement == nil {
		return Decision{}, false
	}
	return c.reserving(placement, awaited, lifted)
}

// displacedBy returns those of the reservations that are in the gang's own queue, or in the way of a placement, if there is one.
func (c *Case) displacedBy(placement *fit.Placement, behind []*hold.Hold) []*hold.Hold {
	var rooms []hold.Room
	if placement != nil {
		rooms = placement.Rooms()
	}
	return slices.DeleteFunc(slices.Clone(behind), func(h *hold.Hold) bool {
		return h.Gang().Queue() != c.gang().Queue() && !slices.ContainsFunc(rooms, func(room hold.Room) bool { return c.borrowsFrom(h, room.Node) })
	})
}

func (c *Case) reserving(placement *fit.Placement, awaited []*cluster.Pod, displaced []*hold.Hold) (_ Decision, possible bool) {
	d := Decision{
		Gang: c.gang(), Displace: displaced, Release: c.own(hold.Reservation), Outlook: Outlook{Judged: true},
		Keep: &hold.Draft{Kind: hold.Reservation, Rooms: placement.Rooms(), Awaited: awaited},
	}
	if len(d.Release) > 0 && d.Release[0].Evicts().IsZero() {
		d.Keep.Progressed = d.Release[0].Progressed()
	}
	return d, !c.Holds.InRepair(d.Gang, *d.Keep)
}

// ending returns the pods that will leave their nodes with nobody's help, or make way for the batch at their maxRuntime.
func (c *Case) ending(b *batch.Batch) (pods []*cluster.Pod) {
	turn, endless := c.preemptor(b), c.Line.Endless()
	ends := func(p *cluster.Pod) bool { return p.Temporary() && !endless.Has(p) || turn.WillMakeWay(p) }
	for p := range c.Pods() {
		if p.Node() != nil && !c.Stuck(p) && (p.Exiting() || p.Gang() != c.gang() && ends(p)) {
			pods = append(pods, p)
		}
	}
	return pods
}

// afterRepairs is the scenario in which other finite gangs have replaced their pods, and those have ended too.
func (c *Case) afterRepairs(b *batch.Batch) *fit.Scenario {
	sc := c.Scenario(b, nil)
	for _, h := range c.Holds.All() {
		if h.Kind() == hold.Repair && h.Gang() != b.Gang && h.Temporary() {
			sc.Take(&fit.Unit{Holds: []*hold.Hold{h}, Pods: c.Exits(h).Pods})
		}
	}
	return sc
}

// ends has when each of the pods will be out of the batch's way. It has zero where that is unknown.
func (c *Case) ends(pods []*cluster.Pod, b *batch.Batch) map[*cluster.Pod]time.Time {
	ends, evicts := make(map[*cluster.Pod]time.Time, len(pods)), !b.NeverPreempts
	turn := c.preemptor(b)
	for _, p := range pods {
		switch at := p.Vacates(); {
		case p.Exiting():
			ends[p] = moment.Latest(at, c.Now())
		case evicts && c.Passed(p.OverrunsAt()):
			ends[p] = c.Now()
		case at.Add(cluster.OverdueAfter).After(c.Now()):
			ends[p] = at
		}
		if turn.WillMakeWay(p) {
			ends[p] = moment.Earliest(ends[p], moment.Latest(p.OvertimeAt(), c.Now()))
		}
	}
	return ends
}

// lastEnd is zero if the end of any of the pods is unknown.
func (c *Case) lastEnd(pods []*cluster.Pod, b *batch.Batch) time.Time {
	ends, last := c.ends(pods, b), c.Now()
	for _, p := range pods {
		if ends[p].IsZero() {
			return time.Time{}
		}
		last = moment.Latest(last, ends[p])
	}
	return last
}

// bySoonestEnd puts the pods whose end is unknown last, node by node and the emptiest node first.
func (c *Case) bySoonestEnd(pods []*cluster.Pod, b *batch.Batch) []*cluster.Pod {
	ends := c.ends(pods, b)
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		if c := cmp.Or(ordering.TrueFirst(!ends[a].IsZero(), !ends[b].IsZero()), ends[a].Compare(ends[b]),
			cmp.Compare(len(a.Node().Pods()), len(b.Node().Pods())), cmp.Compare(a.Node().Name, b.Node().Name)); c != 0 {
			return c
		}
		return cluster.OlderFirst(a, b)
	})
	return pods
}

// couldEverFit reports whether the batch would fit if Muster ran nothing else. Other schedulers' services stay.
func (c *Case) couldEverFit(b *batch.Batch, placer fit.Placer) bool {
	sc := c.Scenario(b, nil)
	sc.Take(&fit.Unit{Holds: c.Holds.All()})
	stays := func(p *cluster.Pod) bool { return p.Live() && (p.Gang() == b.Gang || p.Gang() == nil && !p.Finite) }
	var units []fit.Unit
	for _, n := range c.Nodes() {
		units = append(units, fit.Unit{Pods: slices.DeleteFunc(slices.Clone(n.Pods()), stays), EvenStuck: true})
	}
	return preempt.FitsWithout(sc, units, placer)
}
