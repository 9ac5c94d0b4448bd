// Package preempt finds what a batch may clear out of its way, and the least of that which will do. It changes nothing.
package preempt

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Cause is why pods are evicted.
type Cause string

// The causes, as the metrics name them.
const (
	Priority        Cause = "priority"
	Reclaim         Cause = "reclaim"
	QueuePriority   Cause = "queue_priority"
	MaxRuntime      Cause = "max_runtime"
	BackfillOverrun Cause = "backfill_overrun"
	RepairTimeout   Cause = "repair_timeout"
	// Move takes a gang whole to another domain of its required topology, or to another pool.
	Move Cause = "move"
	// Recovery finishes an eviction that an earlier leader began.
	Recovery Cause = "recovery"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Allowed int
	Covers  func(*corev1.Pod) bool
}

// Policy is what a preemption takes from the scheduler's profile, and from objects that the core does not keep.
type Policy struct {
	// MaxGracePeriod is the longest that a victim gets to exit.
	MaxGracePeriod time.Duration
	// Budgets returns those of a namespace. It may be nil.
	Budgets func(namespace string) []Budget
}

// Preemptor is a batch that does not fit as things are.
type Preemptor struct {
	fit.View
	Policy
	Batch *batch.Batch
	// Provided has the gang's slots that are for others of its pods.
	Provided sets.Set[*hold.Slot]
	// Displaced means that the gang has lost room to another, and has not been whole since. See rank.
	Displaced bool
	// MadeWay is when the gang was evicted at its maxRuntime, while the turn that it gave lasts.
	MadeWay time.Time
	// Ahead reports whether the gang is owed room before another.
	Ahead func(*cluster.Gang) bool

	// lacked is found when first needed.
	lacked *[]corev1.ResourceName
}

// Victim is pods of one gang that have to go.
type Victim struct {
	Gang  *cluster.Gang
	Pods  []*cluster.Pod
	Cause Cause
	// Whole means that the gang keeps no pod and no hold.
	Whole bool
}

func (v Victim) request() (sum resource.Amounts) {
	for _, p := range v.Pods {
		sum = sum.Plus(p.Request)
	}
	return sum
}

// Plan is a placement and all that has to make way for it.
type Plan struct {
	*fit.Placement
	Victims []Victim
	// Yielding has the other gangs' holds that end.
	Yielding []*hold.Hold
	// Awaited has the victims, and the pods that are counted on because they are leaving anyway.
	Awaited  []*cluster.Pod
	Standing cluster.Standing
}

// unit is a fit.Unit and the right to it.
type unit struct {
	fit.Unit
	// gang is set if the pods have to be evicted or the holds have to yield.
	gang *cluster.Gang
	// cause is empty where no right is needed.
	cause Cause
	// whole means that the unit is all that the gang has.
	whole      bool
	protection protection
	// joinedLate is set of a surplus pod that goes at its gang's maxRuntime, but has not run that long itself.
	joinedLate bool
	// work is what its eviction would lose.
	work float64
	// breaksBudget means that its eviction would break a PodDisruptionBudget.
	breaksBudget bool
}

// part is some members of one gang.
func part(pods ...*cluster.Pod) *unit { return &unit{Unit: fit.Unit{Pods: pods}, gang: pods[0].Gang()} }

func holding(h *hold.Hold) *unit {
	return &unit{Unit: fit.Unit{Holds: []*hold.Hold{h}}, gang: h.Gang()}
}

// uses reports whether the unit has room in the pool, or is charged to it.
func (u *unit) uses(pool string) bool {
	kept := func(slot *hold.Slot) bool { return slot.Pool != nil && slot.Pool.Name == pool }
	return slices.ContainsFunc(u.Pods, func(p *cluster.Pod) bool { return p.Pool().Name == pool || p.Node().Pool().Name == pool }) ||
		slices.ContainsFunc(u.Holds, func(h *hold.Hold) bool { return slices.ContainsFunc(h.Slots(), kept) })
}

// evicts is false for a unit that only yields a hold, or awaits pods that are leaving anyway.
func (u *unit) evicts() bool { return u.gang != nil && len(u.Pods) > 0 }

// maxSearches bounds how often a search is repeated without the units that turned out to be beyond the gang's rights.
const maxSearches = 16

// Plan returns nil if the batch would not fit even with all gone that it may clear, or if nothing needs clearing.
func (p *Preemptor) Plan(placer fit.Placer) (*Plan, Obstacle) {
	plan, obstacle := p.planFor(p.Batch, placer)
	if plan == nil {
		return nil, obstacle
	}
	// A gang runs at the pace of its slowest model, so it keeps to one pool where that costs others no more.
	for _, variant := range plan.Unmixed(p.View, p.Batch) {
		if unmixed, _ := p.planFor(p.As(p.Batch, variant), placer); unmixed != nil && unmixed.costsNoMoreThan(plan) {
			return unmixed, Obstacle{}
		}
	}
	return plan, obstacle
}

// costsNoMoreThan reports whether each victim has its own counterpart in the other plan.
func (p *Plan) costsNoMoreThan(other *Plan) bool {
	left := slices.Clone(other.Victims)
	for _, v := range p.Victims {
		i := slices.IndexFunc(left, func(w Victim) bool {
			return w.Cause == v.Cause && w.Gang.Queue() == v.Gang.Queue() && w.Gang.Priority() == v.Gang.Priority() && w.Whole == v.Whole &&
				w.request().Covers(v.request())
		})
		if i < 0 {
			return false
		}
		left = slices.Delete(left, i, i+1)
	}
	return len(p.Yielding) <= len(other.Yielding)
}

func (p *Preemptor) planFor(b *batch.Batch, placer fit.Placer) (*Plan, Obstacle) {
	// What some devices cost shows only in a placement, and a guarantee has to cover that.
	priced := *p
	priced.Batch, priced.lacked = b, nil
	for range maxRepricings {
		plan, obstacle := priced.planAsPriced(placer)
		if plan == nil || !plan.reclaims() {
			return plan, obstacle
		}
		if priced.Batch, priced.lacked = p.Repriced(priced.Batch, plan.Placement), nil; priced.Batch == nil {
			return plan, obstacle
		}
	}
	return nil, Obstacle{}
}

const maxRepricings = 3

func (p *Plan) reclaims() bool {
	return p.Standing > 0 || slices.ContainsFunc(p.Victims, func(v Victim) bool { return v.Cause == Reclaim })
}

func (p *Preemptor) planAsPriced(placer fit.Placer) (*Plan, Obstacle) {
	r := p.rights()
	found := r.candidates()
	c, overreached := r.clear(slices.Clone(found.ready), placer)
	if c.placement == nil {
		return nil, r.obstacle(found, overreached, placer)
	}
	return r.plan(r.patiently(r.thriftily(c, found, placer), found, placer)), Obstacle{}
}

// clear returns no placement if there is none within the batch's rights. overreached means that there is one beyond them.
func (r *rights) clear(units []*unit, placer fit.Placer) (_ clearing, overreached bool) {
	for range maxSearches {
		if len(units) == 0 {
			break
		}
		s := search{r.scenario(), placer}
		c, found := s.cheapest(units)
		if !found || len(c.units) == 0 {
			break
		}
		wide := slices.Clone(c.units)
		c = s.narrow(c, r)
		gained := r.gains(c.units)
		forbidden := func(u *unit) bool { return r.Displaced && !gained.displaces(u) }
		if !slices.ContainsFunc(c.units, forbidden) {
			// A right to a whole gang is one to any part of it.
			excess := r.overreach(c.units)
			if excess == nil || r.overreach(wide) == nil {
				return c, false
			}
			// A gang of which even one pod is too much cannot go whole either.
			forbidden = func(u *unit) bool {
				return u == excess || u.whole && u.gang == excess.gang && u.cause == excess.cause && !slices.Contains(c.units, u)
			}
		}
		units, overreached = slices.DeleteFunc(units, forbidden), true
	}
	return clearing{}, overreached
}

func (p *Preemptor) scenario() *fit.Scenario {
	sc := p.Scenario(p.Batch, p.Provided)
	sc.LiftForRepair()
	return sc
}

func (r *rights) plan(c clearing) *Plan {
	plan := &Plan{Placement: c.placement, Standing: r.gains(c.units).standing}
	byGang, seen := map[*cluster.Gang]int{}, sets.New[*cluster.Pod]()
	for _, u := range c.units {
		plan.Yielding = append(plan.Yielding, u.Holds...)
		pods := slices.DeleteFunc(slices.Clone(u.Pods), r.Stuck)
		plan.Awaited = append(plan.Awaited, pods...)
		if !u.evicts() {
			continue
		}
		i, known := byGang[u.gang]
		if !known {
			i, byGang[u.gang] = len(plan.Victims), len(plan.Victims)
			plan.Victims = append(plan.Victims, Victim{Gang: u.gang, Cause: u.cause})
		}
		victim := &plan.Victims[i]
		if u.whole {
			victim.Whole, victim.Cause = true, u.cause
		}
		for _, pod := range u.Pods {
			if !seen.Has(pod) {
				seen.Insert(pod)
				victim.Pods = append(victim.Pods, pod)
			}
		}
	}
	return plan
}
