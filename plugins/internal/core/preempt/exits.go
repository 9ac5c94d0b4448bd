package preempt

import (
	"cmp"
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// exitSlack is how much later than a new victim a terminating pod may be gone, and still be waited for in its place.
const exitSlack = 10 * time.Second

// Overlong reports whether a terminating pod takes longer than any victim would.
func (p Policy) Overlong(pod *cluster.Pod, now time.Time) bool {
	return pod.GoneBy().After(now.Add(p.MaxGracePeriod + exitSlack))
}

func (u *unit) gracePeriod() (longest time.Duration) {
	for _, p := range u.Pods {
		longest = max(longest, p.GracePeriod())
	}
	return longest
}

// slowLast moves the victims whose grace period has to be cut short to the end.
func (r *rights) slowLast(units []*unit) []*unit {
	var quick, slow []*unit
	for _, u := range units {
		if u.gracePeriod() > r.MaxGracePeriod {
			slow = append(slow, u)
		} else {
			quick = append(quick, u)
		}
	}
	return append(quick, slow...)
}

// withExits puts the pods that are leaving anyway before the units if they go about as soon as a victim that takes
// so long, and else behind. An overlong one counts only where there is a right to give it less time.
func (r *rights) withExits(units []*unit, victim time.Duration) []*unit {
	counted := func(p *cluster.Pod) bool {
		return slices.ContainsFunc(r.Holds.Awaiting(p), func(h *hold.Hold) bool { return h.Gang() == r.Batch.Gang && h.Kind() == hold.Preemption })
	}
	pods := slices.DeleteFunc(slices.Collect(r.Exiting()), r.Stuck)
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(ordering.TrueFirst(counted(a), counted(b)), cmp.Compare(len(r.Holds.Awaiting(a)), len(r.Holds.Awaiting(b))),
			a.GoneBy().Compare(b.GoneBy()), cluster.OlderFirst(a, b))
	})
	var prompt, late, overlong []*unit
	for i, p := range pods {
		switch u := (&unit{Unit: fit.Unit{Pods: pods[i : i+1 : i+1]}}); {
		case !p.GoneBy().After(r.Now().Add(victim+exitSlack)) || counted(p):
			prompt = append(prompt, u)
		case !r.Overlong(p, r.Now()):
			late = append(late, u)
		case p.Gang() != nil && p.Gang() != r.Batch.Gang:
			if u.gang, u.cause = p.Gang(), r.causeForLeaving(p); u.cause != "" {
				overlong = append(overlong, u)
			}
		}
	}
	if victim == r.MaxGracePeriod {
		return slices.Concat(prompt, overlong, units)
	}
	return slices.Concat(prompt, units, late, overlong)
}

// patiently plans again if the victims turn out to be slower than the quickest that there are. Pods that seemed to
// leave too late may then take their place.
func (r *rights) patiently(c clearing, found candidates, placer fit.Placer) clearing {
	var slowest time.Duration
	for _, u := range c.units {
		if u.evicts() {
			slowest = max(slowest, min(u.gracePeriod(), r.MaxGracePeriod))
		}
	}
	late := func(p *cluster.Pod) bool { return p.GoneBy().After(r.Now().Add(found.patience + exitSlack)) }
	if slowest <= found.patience || !slices.ContainsFunc(slices.Collect(r.Exiting()), late) {
		return c
	}
	if again, _ := r.clear(r.withExits(found.taken, slowest), placer); again.placement != nil {
		return again
	}
	return c
}

// causeForLeaving judges a terminating pod as if it ran.
func (r *rights) causeForLeaving(p *cluster.Pod) Cause {
	if p.Critical {
		return ""
	}
	back := byShare{}
	for _, sh := range p.Queue().Shares() {
		back[sh] = sh.Usage().Leaving.Times(-1)
	}
	return r.cause(part(p), p.Queue(), p.Stake(), hold.Running, back)
}
