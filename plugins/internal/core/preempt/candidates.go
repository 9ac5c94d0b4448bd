package preempt

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// candidates is all that the batch has a right to, each list with the cheapest first.
type candidates struct {
	// taken may be cleared now, young once it has had its minRuntime, and exempt never.
	taken, young, exempt []*unit
	// ready is taken with the pods that are leaving anyway, for victims that take as long as patience.
	ready    []*unit
	patience time.Duration
}

func (r *rights) candidates() (c candidates) {
	unprotected := func(u *unit) bool {
		switch u.protection = r.protectionOf(u); {
		case u.protection.lasting():
			c.exempt = append(c.exempt, u)
		case !u.protection.until.IsZero():
			c.young = append(c.young, u)
		}
		return u.protection == protection{}
	}
	var own, borrowed []*unit
	for g := range r.Gangs() {
		for _, u := range r.victimsIn(g) {
			for _, p := range u.Pods {
				u.work += p.WorkAtStake(r.Now())
			}
			switch {
			case !unprotected(u):
			case u.cause == Priority:
				own = append(own, u)
			default:
				borrowed = append(borrowed, u)
			}
		}
	}
	timeUp := slices.DeleteFunc(slices.Concat(r.overruns(), r.overtime()), func(u *unit) bool { return u.evicts() && !unprotected(u) })
	slices.SortFunc(c.young, func(a, b *unit) int {
		return cmp.Or(a.protection.until.Compare(b.protection.until), cheaperFirst(a, b))
	})
	slices.SortFunc(c.exempt, cheaperFirst)
	slices.SortFunc(own, cheaperFirst)
	slices.SortFunc(borrowed, cheaperFirst)
	byPrecedence(own)
	byPrecedence(borrowed)
	owed, doubtful := r.byExcess(borrowed)
	c.taken = slices.Concat(r.yielding(), timeUp, r.budgetsLast(slices.Concat(r.slowLast(owed), r.slowLast(slices.Concat(own, doubtful)))))
	c.patience = r.MaxGracePeriod
	for _, u := range c.taken {
		if u.evicts() {
			c.patience = min(c.patience, u.gracePeriod())
		}
	}
	c.ready = r.withExits(c.taken, c.patience)
	return c
}

// yielding returns the holds that the batch has a right to, the last in the list first. A gang's minResources go only
// with all of it, unless an edit has moved them to a queue that some of its pods are not judged in.
func (r *rights) yielding() (units []*unit) {
	for _, h := range slices.Backward(r.Holds.All()) {
		g := h.Gang()
		if g == r.Batch.Gang || h.Kind() == hold.MinResources && !straddles(g) {
			continue
		}
		u := holding(h)
		if !r.Precedes(h) {
			if u.cause = r.causeForHold(h); u.cause == "" || r.guardsRepair(h, u.cause) {
				continue
			}
		}
		if bulk := r.Holds.Find(g, hold.MinResources); bulk != nil && h.Kind() == hold.Repair && g.Live() == 0 {
			u.Holds = append(u.Holds, bulk)
		}
		units = append(units, u)
	}
	return units
}

func straddles(g *cluster.Gang) bool {
	return len(g.PodsThat(func(p *cluster.Pod) bool { return p.Live() && p.Queue() != g.Queue() })) > 0
}

// overruns returns the gangs that backfill in the way of the gang's reservation, and should have ended.
func (p *Preemptor) overruns() (units []*unit) {
	reservation := p.Holds.Find(p.Batch.Gang, hold.Reservation)
	if reservation == nil || p.Batch.NeverPreempts {
		return nil
	}
	seen := sets.New(p.Batch.Gang)
	add := func(late *cluster.Gang) {
		if late != nil && !seen.Has(late) && late.Count(cluster.Binding) == 0 {
			seen.Insert(late)
			units = append(units, p.all(late, BackfillOverrun))
		}
	}
	for _, pod := range p.Holds.Lent(reservation) {
		if p.Passed(pod.OverrunsAt()) {
			add(pod.Gang())
		}
	}
	for _, h := range p.Holds.All() {
		if h.Kind() == hold.Repair && p.Passed(moment.After(h.LentUntil(), cluster.OverdueAfter)) {
			add(h.Gang())
		}
	}
	return units
}

func (p *Preemptor) all(g *cluster.Gang, cause Cause) *unit {
	return &unit{Unit: fit.Unit{Pods: g.LivePods(), Holds: slices.Clone(p.Holds.Of(g))}, gang: g, cause: cause, whole: true}
}

// victimsIn returns a gang's surplus pod by pod or group by group, and then all of it.
func (r *rights) victimsIn(g *cluster.Gang) (units []*unit) {
	if g == r.Batch.Gang || g.Live() == 0 || !r.anyRightTo(g) {
		return nil
	}
	pods := g.LivePods()
	alone := slices.DeleteFunc(slices.Clone(pods), func(p *cluster.Pod) bool { return r.causeForSingle(p) == "" })
	// Those that are protected are the last to count as surplus, and those with the latest checkpoint the first.
	protected := func(p *cluster.Pod) bool { return p.Critical || r.Now().Before(p.ProtectedUntil()) }
	slices.SortStableFunc(alone, func(a, b *cluster.Pod) int {
		return cmp.Or(ordering.TrueFirst(protected(a), protected(b)), cluster.Precedence(a, b), a.LastSaved(r.Now()).Compare(b.LastSaved(r.Now())))
	})
	for _, group := range surplusGroups(g, alone) {
		units = append(units, r.some(group))
	}
	// A bind that is under way can be neither called off nor evicted. Its end has the preemptor tried again.
	if g.Count(cluster.Binding) > 0 {
		return units
	}
	// A minimum that is borrowed in part goes whole.
	if rightful, cause := r.rightful(g, pods); len(rightful) > len(surplusOf(g, rightful)) {
		units = append(units, r.all(g, cause))
	}
	return units
}

// anyRightTo saves looking at the pods of most gangs where there are only priorities.
func (r *rights) anyRightTo(g *cluster.Gang) bool {
	return len(r.guarantees) > 0 || g.Priority() < r.Batch.Priority() || r.Tree().Ranked()
}

// some is a pod or a group that goes without the rest of its gang.
func (r *rights) some(pods []*cluster.Pod) *unit {
	u := part(pods...)
	u.cause = r.causeForSingle(pods[0])
	return u
}

// causeForSingle is empty for a pod that cannot go alone, or whose eviction would free nothing.
func (r *rights) causeForSingle(p *cluster.Pod) Cause {
	if p.Phase() == cluster.Binding || r.Stuck(p) {
		return ""
	}
	return r.cause(part(p), p.Queue(), p.Stake(), hold.Running, nil)
}

// rightful returns those of a gang's live pods that the batch has a right to. Each is judged in the queue that it is
// charged to, with all that the gang has there: a launcher is no more borrowed than its workers.
func (r *rights) rightful(g *cluster.Gang, pods []*cluster.Pod) (_ []*cluster.Pod, strongest Cause) {
	all := &unit{Unit: fit.Unit{Pods: pods, Holds: r.Holds.Of(g)}, gang: g}
	charges := stakesOf(pods).withHolds(all.Holds, hold.Running)
	for q, charge := range charges {
		cause := r.cause(all, q, charge, hold.Running, nil)
		if cause == "" {
			delete(charges, q)
		}
		// The right to a hold in another queue is not what the pods go by.
		byStrength, hasPods := []Cause{Priority, QueuePriority, Reclaim}, slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return p.Queue() == q })
		if hasPods && slices.Index(byStrength, cause) > slices.Index(byStrength, strongest) {
			strongest = cause
		}
	}
	return slices.DeleteFunc(slices.Clone(pods), func(p *cluster.Pod) bool { return charges[p.Queue()] == nil }), strongest
}

// cheaperFirst goes by the work that is lost and, where there are no accelerators, by size and age.
func cheaperFirst(a, b *unit) int {
	if c := cmp.Or(cmp.Compare(a.gang.Priority(), b.gang.Priority()), ordering.TrueFirst(b.whole, a.whole),
		cmp.Compare(a.work, b.work), cmp.Compare(len(a.Pods), len(b.Pods))); c != 0 {
		return c
	}
	x, y := a.Pods[0], b.Pods[0]
	return cmp.Or(ordering.TrueFirst(x.Phase() == cluster.Placed, y.Phase() == cluster.Placed), y.Started.Compare(x.Started), cluster.OlderFirst(y, x), cmp.Compare(a.cause, b.cause))
}

// budgetsLast moves the units that would break a PodDisruptionBudget to the end.
func (r *rights) budgetsLast(units []*unit) []*unit {
	if r.Budgets == nil {
		return units
	}
	left, counted, breaks := map[string][]Budget{}, sets.New[*cluster.Pod](), sets.New[*cluster.Pod]()
	for _, u := range units {
		namespace := u.gang.Key().Namespace
		if _, known := left[namespace]; !known {
			left[namespace] = r.Budgets(namespace)
		}
		for _, p := range u.Pods {
			if !counted.Has(p) && spend(left[namespace], p) {
				breaks.Insert(p)
			}
			counted.Insert(p)
		}
	}
	if len(breaks) > 0 {
		for _, u := range units {
			u.breaksBudget = slices.ContainsFunc(u.Pods, breaks.Has)
		}
		slices.SortStableFunc(units, func(a, b *unit) int { return ordering.TrueFirst(b.breaksBudget, a.breaksBudget) })
	}
	return units
}

// spend takes the pod out of the budgets that cover it, and reports whether that breaks one.
func spend(budgets []Budget, p *cluster.Pod) (breaks bool) {
	for i := range budgets {
		if budgets[i].Covers(p.Object) {
			budgets[i].Allowed--
			breaks = breaks || budgets[i].Allowed < 0
		}
	}
	return breaks
}
