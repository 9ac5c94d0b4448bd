package core

import (
	"slices"
)

const (
	// maxExact is the number of units up to which only trials decide what is spared. Above it, arithmetic goes first.
	maxExact = 32
	// sparingBudget bounds the members that are placed, all trials together, to see what can be spared.
	sparingBudget = 8192
)

// clearing is a placement and the units that stand in its way.
type clearing struct {
	spots []spot
	units []*unit
}

// cheapest clears as little as it can, and prefers the units that come first. It leaves those taken in the scenario.
func (sc *scenario) cheapest(units []*unit, placer Placer) (clearing, bool) {
	c, found := sc.somePrefix(units, placer, true)
	if !found {
		return clearing{}, false
	}
	if len(c.units) > maxExact {
		c = sc.reprieve(c, placer)
	}
	return sc.spare(c, 0, placer), true
}

// somePrefix takes units from the front until the batch fits. If it never does, none is left taken.
func (sc *scenario) somePrefix(units []*unit, placer Placer, shortest bool) (clearing, bool) {
	taken := 0
	takeUpTo := func(n int) {
		for ; taken < n; taken++ {
			sc.take(units[taken])
		}
		for ; taken > n; taken-- {
			sc.restore(units[taken-1])
		}
	}
	for taken < len(units) && !sc.plausible() {
		takeUpTo(taken + 1)
	}
	var spots []spot
	tooFew := taken - 1
	for step := 1; sc.plausible(); step *= 4 {
		if spots = sc.attempt(placer); spots != nil || taken == len(units) {
			break
		}
		tooFew = taken
		takeUpTo(min(len(units), taken+step))
	}
	if spots == nil {
		takeUpTo(0)
		return clearing{}, false
	}
	enough := taken
	for shortest && enough-tooFew > 1 {
		takeUpTo((tooFew + enough) / 2)
		if found := sc.attempt(placer); found != nil {
			enough, spots = taken, found
		} else {
			tooFew = taken
		}
	}
	takeUpTo(enough)
	return clearing{spots, slices.Clone(units[:enough])}, true
}

// reprieve gives back the units that the placement leaves room for, and checks the outcome with one trial.
func (sc *scenario) reprieve(c clearing, placer Placer) clearing {
	planned := map[*Node]Amounts{}
	for _, at := range c.spots {
		planned[at.node] = planned[at.node].Plus(sc.onNodes(at.member.Request))
	}
	overfull := func(n *Node) bool {
		return len(planned[n]) > 0 && slices.ContainsFunc(planned[n], func(a Amount) bool {
			return sc.taken(n).Get(a.Name)+a.Value > n.capacity.Get(a.Name)
		})
	}
	var needed, spared []*unit
	for _, u := range slices.Backward(c.units) {
		sc.restore(u)
		if slices.ContainsFunc(u.pods, func(p *Pod) bool { return overfull(p.node) }) ||
			slices.ContainsFunc(u.hold.nodes(), overfull) || !sc.plausible() {
			sc.take(u)
			needed = append(needed, u)
		} else {
			spared = append(spared, u)
		}
	}
	slices.Reverse(needed)
	if spots := sc.attempt(placer); spots != nil {
		return clearing{spots, needed}
	}

	// Ports or anti-affinity are in the way too. Those mostly reach no further than the node.
	onPlanned := func(p *Pod) bool { return planned[p.node] != nil }
	for _, u := range spared {
		if slices.ContainsFunc(u.pods, onPlanned) {
			sc.take(u)
			needed = append(needed, u)
		}
	}
	if spots := sc.attempt(placer); spots != nil {
		return clearing{spots, needed}
	}
	for _, u := range spared {
		if !slices.ContainsFunc(u.pods, onPlanned) {
			sc.take(u)
		}
	}
	return c
}

// spare gives back each unit, from the last down to the one at first, without which the batch still fits.
func (sc *scenario) spare(c clearing, first int, placer Placer) clearing {
	trials := max(2*maxExact, sparingBudget/sc.batch.need)
	for i := len(c.units) - 1; i >= first && trials > 0; i-- {
		sc.restore(c.units[i])
		if sc.plausible() {
			trials--
			if spots := sc.attempt(placer); spots != nil {
				c = clearing{spots, slices.Delete(c.units, i, i+1)}
				continue
			}
		}
		sc.take(c.units[i])
	}
	return c
}
