package preempt

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

const (
	// maxExact is the number of units up to which only trials decide what is spared. Above it, arithmetic goes first.
	maxExact = 32
	// sparingBudget bounds the members that are placed, all trials together, to see what can be spared.
	sparingBudget = 8192
)

// search takes units out of a scenario and puts them back, until as few are out as will do.
type search struct {
	*fit.Scenario
	placer fit.Placer
}

func (s search) take(u *unit)            { s.Take(&u.Unit) }
func (s search) restore(u *unit)         { s.Restore(&u.Unit) }
func (s search) attempt() *fit.Placement { return s.Attempt(s.placer) }

// Fewest places the scenario's batch in the room of as few of the pods as it can, and prefers those that come first.
// It returns those pods, or no placement.
func Fewest(sc *fit.Scenario, pods []*cluster.Pod, placer fit.Placer) (*fit.Placement, []*cluster.Pod) {
	return fewest(sc, pods, false, placer)
}

func fewest(sc *fit.Scenario, pods []*cluster.Pod, evenStuck bool, placer fit.Placer) (_ *fit.Placement, needed []*cluster.Pod) {
	units := make([]*unit, len(pods))
	for i := range pods {
		units[i] = &unit{Unit: fit.Unit{Pods: pods[i : i+1 : i+1], EvenStuck: evenStuck}}
	}
	c, _ := search{sc, placer}.cheapest(units)
	for _, u := range c.units {
		needed = append(needed, u.Pods...)
	}
	return c.placement, needed
}

// InTheWay returns as few of the stuck pods as keep the scenario's batch from fitting, or none if others do too.
func InTheWay(sc *fit.Scenario, stuck []*cluster.Pod, placer fit.Placer) []*cluster.Pod {
	_, needed := fewest(sc, stuck, true, placer)
	return needed
}

// FitsWithout reports whether the scenario's batch fits once the units are gone. It clears no more than it has to.
func FitsWithout(sc *fit.Scenario, cleared []fit.Unit, placer fit.Placer) bool {
	units := make([]*unit, len(cleared))
	for i, u := range cleared {
		units[i] = &unit{Unit: u}
	}
	_, fits := search{sc, placer}.somePrefix(units, false)
	return fits
}

// clearing is a placement and the units that stand in its way.
type clearing struct {
	placement *fit.Placement
	units     []*unit
}

// cheapest clears as little as it can, and prefers the units that come first. It leaves those taken in the scenario.
func (s search) cheapest(units []*unit) (clearing, bool) {
	c, found := s.somePrefix(s.useful(units), true)
	if !found {
		return clearing{}, false
	}
	if len(c.units) > maxExact {
		c = s.reprieve(c)
	}
	return s.spare(c, 0), true
}

// useful leaves out the pods that are leaving for other gangs. Those come first, and each trial would clear them all away.
func (s search) useful(units []*unit) []*unit {
	liftable := sets.New[*hold.Hold]()
	for _, u := range units {
		liftable.Insert(u.Holds...)
	}
	futile := s.Futile(liftable, s.placer)
	return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return len(u.Pods) == 1 && len(u.Holds) == 0 && futile(u.Pods[0]) })
}

// somePrefix takes units from the front until the batch fits. If it never does, none is left taken.
func (s search) somePrefix(units []*unit, shortest bool) (clearing, bool) {
	taken := 0
	takeUpTo := func(n int) {
		for ; taken < n; taken++ {
			s.take(units[taken])
		}
		for ; taken > n; taken-- {
			s.restore(units[taken-1])
		}
	}
	for taken < len(units) && !s.Plausible() {
		takeUpTo(taken + 1)
	}
	var placement *fit.Placement
	tooFew := taken - 1
	for step := 1; s.Plausible(); step *= 4 {
		if placement = s.attempt(); placement != nil || taken == len(units) {
			break
		}
		tooFew = taken
		takeUpTo(min(len(units), taken+step))
	}
	if placement == nil {
		takeUpTo(0)
		return clearing{}, false
	}
	enough := taken
	for shortest && enough-tooFew > 1 {
		takeUpTo((tooFew + enough) / 2)
		if found := s.attempt(); found != nil {
			enough, placement = taken, found
		} else {
			tooFew = taken
		}
	}
	takeUpTo(enough)
	return clearing{placement, slices.Clone(units[:enough])}, true
}

// reprieve gives back the units that the placement leaves room for, and checks the outcome with one trial.
func (s search) reprieve(c clearing) clearing {
	planned := c.placement.Requests()
	overfull := func(n *cluster.Node) bool {
		return len(planned[n]) > 0 && slices.ContainsFunc(s.OnNodes(planned[n]), func(a resource.Amount) bool {
			return s.Taken(n).Get(a.Name)+a.Value > n.Capacity().Get(a.Name)
		})
	}
	inTheWay := func(u *unit) bool {
		return slices.ContainsFunc(u.Pods, func(p *cluster.Pod) bool { return overfull(p.Node()) }) ||
			slices.ContainsFunc(u.Holds, func(h *hold.Hold) bool { return slices.ContainsFunc(h.Nodes(), overfull) })
	}
	var needed, spared []*unit
	for _, u := range slices.Backward(c.units) {
		s.restore(u)
		if inTheWay(u) || !s.Plausible() {
			s.take(u)
			needed = append(needed, u)
		} else {
			spared = append(spared, u)
		}
	}
	slices.Reverse(needed)
	if placement := s.attempt(); placement != nil {
		return clearing{placement, needed}
	}

	// Ports or anti-affinity are in the way too. Those mostly reach no further than the node.
	onPlanned := func(p *cluster.Pod) bool { return planned[p.Node()] != nil }
	for _, u := range spared {
		if slices.ContainsFunc(u.Pods, onPlanned) {
			s.take(u)
			needed = append(needed, u)
		}
	}
	if placement := s.attempt(); placement != nil {
		return clearing{placement, needed}
	}
	for _, u := range spared {
		if !slices.ContainsFunc(u.Pods, onPlanned) {
			s.take(u)
		}
	}
	return c
}

// spare gives back each unit, from the last down to the one at first, without which the batch still fits.
func (s search) spare(c clearing, first int) clearing {
	trials := max(2*maxExact, sparingBudget/s.Batch.Need)
	for i := len(c.units) - 1; i >= first && trials > 0; i-- {
		s.restore(c.units[i])
		if s.Plausible() {
			trials--
			if placement := s.attempt(); placement != nil {
				c = clearing{placement, slices.Delete(c.units, i, i+1)}
				continue
			}
		}
		s.take(c.units[i])
	}
	return c
}
