package quota

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/resource"
)

// The largest queue tree.
const (
	MaxDepth    = 16
	MaxChildren = 4096
)

// Tree is all queues.
type Tree struct {
	queues map[string]*Queue
	roots  []*Queue
	stale  bool
	// guaranteed has the most that any queue is guaranteed of each resource.
	guaranteed resource.Amounts
	// timed and ranked mean that some queue has a Tenure, or a priority.
	timed, ranked bool

	pools  map[string]*Pool
	tariff tariff
	pooled bool
	// payments has the devices that several queues pay for.
	payments map[string][]Payment

	// pasts has the shares that have a HalfLife. charged is when any usage last changed, or the last Age.
	pasts        map[Share]*Past
	now, charged time.Time
	// thinned is how many pasts were left when idle users were last forgotten.
	thinned int
	// supposing means that the charges will be undone before any time passes, and so are no part of a past.
	supposing bool
}

// NewTree has only the default queue.
func NewTree() *Tree {
	t := &Tree{queues: map[string]*Queue{}, pools: map[string]*Pool{}, payments: map[string][]Payment{}, pasts: map[Share]*Past{}}
	t.Named(v1alpha1.DefaultQueue)
	return t
}

// Named returns the queue of that name, whether or not it exists.
func (t *Tree) Named(name string) *Queue {
	q := t.queues[name]
	if q == nil {
		q = newQueue(name)
		t.queues[name], t.stale = q, true
	}
	return q
}

// Find is Named for a tree that must not change. A name that it lacks gets a queue outside it, which starts nothing.
func (t *Tree) Find(name string) *Queue {
	q := t.queues[name]
	if q == nil {
		q = newQueue(name)
		q.fault = notFound(name)
	}
	return q
}

func newQueue(name string) *Queue {
	q := &Queue{Spec: DefaultSpec(name), exists: name == v1alpha1.DefaultQueue, priorities: map[int32]resource.Amounts{}}
	q.setChain(nil)
	return q
}

func notFound(name string) *Fault {
	return &Fault{"NotFound", fmt.Sprintf("queue %q does not exist", name)}
}

// All yields in no order.
func (t *Tree) All() iter.Seq[*Queue] { return maps.Values(t.queues) }

// Roots includes the queues whose parents are missing.
func (t *Tree) Roots() []*Queue { return t.roots }

// Guaranteed names each resource that some queue is guaranteed.
func (t *Tree) Guaranteed() resource.Amounts { return t.guaranteed }

// Timed means that some queue has a minRuntime or a maxRuntime.
func (t *Tree) Timed() bool { return t.timed }

// Ranked means that some queue has a priority.
func (t *Tree) Ranked() bool { return t.ranked }

// Set adds or updates a queue.
func (t *Tree) Set(spec Spec) {
	q := t.Named(spec.Name)
	if q.HalfLife > 0 && q.HalfLife != spec.HalfLife {
		// The time so far counts by the half-life that it had.
		t.accrueAll()
	}
	q.Spec, q.exists, t.stale = spec, true, true
}

// Remove leaves the queue's pods charged to its name.
func (t *Tree) Remove(name string) {
	if q := t.queues[name]; q != nil {
		q.Spec, q.exists, t.stale = DefaultSpec(name), name == v1alpha1.DefaultQueue, true
	}
}

// CountGangs keeps a name in the tree while gangs use it.
func (t *Tree) CountGangs(q *Queue, n int) {
	q.gangs += n
	t.stale = t.stale || q.unused()
}

// Charge adds a pod to the queue, or with a sign of -1 takes it out.
func (t *Tree) Charge(q *Queue, user string, in *Pool, charge resource.Amounts, priority int32, leaving bool, sign int) {
	change := usageOf(charge, leaving, sign)
	if q.priorities[priority] = q.priorities[priority].Plus(change.Used); len(q.priorities[priority]) == 0 {
		delete(q.priorities, priority)
	}
	t.Age()
	t.accrue(q.Own())
	t.accrue(q.Own().Of(user))
	q.own = q.own.plus(change)
	q.ownByUser.add(user, change.Used)
	q.ownByPool.Add(in.Name, change.Used)
	for _, level := range q.chain {
		if t.count(level, in, change); len(level.UserLimit) > 0 {
			level.totalByUser.add(user, change.Used)
		}
	}
	t.stale = t.stale || q.unused()
}

func usageOf(charge resource.Amounts, leaving bool, sign int) Usage {
	change := Usage{Used: charge}
	if sign < 0 {
		change.Used = charge.Times(sign)
	}
	if leaving {
		change.Leaving = change.Used
	}
	return change
}

func (t *Tree) count(q *Queue, in *Pool, change Usage) {
	t.accrue(q.Total())
	q.total = q.total.plus(change)
	q.totalByPool.Add(in.Name, change.Used)
}

// Stale means that Link has work to do.
func (t *Tree) Stale() bool { return t.stale }

// Link joins the queues to their parents, and adds up their usage along the new chains. If it reports that
// the pools charge under other keys now, all that is charged has to be priced again.
func (t *Tree) Link() (repriced bool) {
	t.stale, t.roots, t.guaranteed, t.timed, t.ranked = false, nil, nil, false, false
	maps.DeleteFunc(t.queues, func(_ string, q *Queue) bool { return q.unused() })
	t.accrueAll()
	defer t.accrueAll()
	// The oldest keep their place when there are too many.
	queues := slices.SortedFunc(t.All(), func(a, b *Queue) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	for _, q := range queues {
		q.children, q.chain, q.fault, q.total, q.totalByPool, q.totalByUser = nil, nil, nil, Usage{}, nil, nil
	}
	repriced = t.linkPools(queues)
	for _, q := range queues {
		t.link(q)
		t.guaranteed, t.timed, t.ranked = t.guaranteed.AtLeast(q.Guaranteed), t.timed || q.Runtime != Tenure{}, t.ranked || q.Priority != 0
		for _, level := range q.chain {
			level.total = level.total.plus(q.own)
			for pool, used := range q.ownByPool {
				level.totalByPool.Add(pool, used)
			}
			for user, used := range q.ownByUser {
				if len(level.UserLimit) > 0 {
					level.totalByUser.add(user, used)
				}
			}
		}
	}
	for _, payments := range t.payments {
		t.countRepeats(payments, -1)
	}
	return repriced
}

func (q *Queue) setChain(above []*Queue) {
	q.chain, q.shares = append([]*Queue{q}, above...), []Share{q.Own()}
	q.tenure = Tenure{}
	for _, level := range q.chain {
		q.shares, q.tenure.Min = append(q.shares, level.Total()), max(q.tenure.Min, level.Runtime.Min)
		if most := level.Runtime.Max; most > 0 {
			q.tenure.Max = min(most, cmp.Or(q.tenure.Max, most))
		}
	}
	if q.tenure.Max > 0 {
		q.tenure.Max = max(q.tenure.Max, q.tenure.Min)
	}
}

func (t *Tree) link(q *Queue) {
	if q.chain != nil {
		return
	}
	q.setChain(nil)
	siblings, parent := &t.roots, t.queues[q.Parent]
	switch {
	case !q.exists:
		q.fault = notFound(q.Name)
	case q.Parent == "":
	case parent == nil || !parent.exists:
		q.fault = &Fault{"ParentNotFound", fmt.Sprintf("queue %q has the parent %q, which does not exist", q.Name, q.Parent)}
	case t.inCycle(q):
		q.fault = &Fault{"Cycle", fmt.Sprintf("queue %q is in a cycle: its parent %q leads back to it", q.Name, q.Parent)}
	default:
		t.link(parent)
		q.fault = parent.fault
		if len(parent.chain) < MaxDepth {
			q.setChain(parent.chain)
			siblings = &parent.children
		} else {
			q.fault = &Fault{"TooDeep", fmt.Sprintf("queue %q is deeper than the %d levels that a tree may have", q.Name, MaxDepth)}
		}
	}
	if q.fault == nil && len(*siblings) >= MaxChildren {
		q.fault = &Fault{"TooWide", fmt.Sprintf("queue %q is past the %d queues that may have the same parent", q.Name, MaxChildren)}
	}
	if q.fault == nil && q.Invalid != "" {
		q.fault = &Fault{"InvalidSpec", q.Invalid}
	}
	*siblings = append(*siblings, q)
}

func (t *Tree) inCycle(q *Queue) bool {
	above := t.queues[q.Parent]
	for range len(t.queues) {
		if above == nil || above == q {
			break
		}
		above = t.queues[above.Parent]
	}
	return above == q
}
