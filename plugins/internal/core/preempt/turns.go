package preempt

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// overtime returns what makes way for the batch of the gangs that have had their maxRuntime: the one that has run the
// longest first.
func (r *rights) overtime() (units []*unit) {
	if !r.TakesTurns() {
		return nil
	}
	for g := range r.Overtime() {
		// A gang that has just made way waits for a turn to end. Otherwise each victim would evict the next.
		waitsFor := !r.MadeWay.IsZero() && !r.gaveTurnTo(g)
		if g != r.Batch.Gang && g.Live() > 0 && g.Count(cluster.Binding) == 0 && !waitsFor {
			units = append(units, r.makingWay(g)...)
		}
	}
	slices.SortStableFunc(units, func(a, b *unit) int {
		return cmp.Or(a.gang.RunsSince().Compare(b.gang.RunsSince()), a.gang.Key().Compare(b.gang.Key()))
	})
	return units
}

// makingWay is the whole gang, or only its surplus if its minimum is guaranteed and would reclaim the room at once.
func (r *rights) makingWay(g *cluster.Gang) (units []*unit) {
	pods := g.LivePods()
	surplus := surplusGroups(g, pods)
	beside, taken := chargesOf(slices.Concat(surplus...)), byShare{}
	taken.addAll(beside)
	for q, charge := range chargesOf(pods) {
		if rest := charge.Minus(beside[q]); len(rest) > 0 && r.makesWay(q, rest, taken) {
			return []*unit{r.all(g, MaxRuntime)}
		}
	}
	stays := func(p *cluster.Pod) bool { return r.Stuck(p) || !r.makesWay(p.Queue(), p.Stake(), nil) }
	joinedLate := func(p *cluster.Pod) bool { return !r.Passed(p.OwnOvertimeAt()) }
	for _, group := range surplus {
		if u := part(group...); !slices.ContainsFunc(group, stays) {
			u.cause, u.joinedLate, units = MaxRuntime, slices.ContainsFunc(group, joinedLate), append(units, u)
		}
	}
	return units
}

// gaveTurnTo reports whether the other gang has got its room since this one made way. No priority takes that back.
func (p *Preemptor) gaveTurnTo(other *cluster.Gang) bool {
	return !p.MadeWay.IsZero() && (other.RunsSince().IsZero() || !other.RunsSince().Before(p.MadeWay))
}

// TakesTurns reports whether a gang past its maxRuntime makes way for the batch. None does for a surplus pod.
func (p *Preemptor) TakesTurns() bool { return p.Batch.Gang.Need() > 0 && !p.Batch.NeverPreempts }

// makesWay reports whether a charge past its maxRuntime is in the batch's own queue, or borrowed.
func (p *Preemptor) makesWay(from *quota.Queue, charge resource.Amounts, taken byShare) bool {
	return from == p.Batch.Gang.Queue() || p.borrowed(from, charge, nil, hold.Running, taken)
}

// WillMakeWay reports whether the pod, as things are, goes for the batch once its gang has had its maxRuntime.
func (p *Preemptor) WillMakeWay(pod *cluster.Pod) bool {
	return !pod.OvertimeAt().IsZero() && p.TakesTurns() && !pod.Gang().Critical() && p.makesWay(pod.Queue(), pod.Gang().Charged(), nil)
}
