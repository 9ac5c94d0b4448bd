package quota

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Past is a share's usage over time up to a moment: an average in which each half-life further back weighs half.
type Past struct {
	Queue   string
	Own     bool
	User    string
	At      time.Time
	Average map[corev1.ResourceName]float64
}

// until returns the average in one resource at a later time, if that much was used all the while.
func (p *Past) until(at time.Time, halfLife time.Duration, name corev1.ResourceName, used int64) float64 {
	return p.Average[name] + weightOf(max(0, at.Sub(p.At)), halfLife)*(float64(used)-p.Average[name])
}

// weightOf is the part of an average that its latest span makes up.
func weightOf(span, halfLife time.Duration) float64 {
	return -math.Expm1(-math.Ln2 * float64(span) / float64(halfLife))
}

// negligible is an average that is forgotten.
const negligible = 1e-9

// accrue comes before each change to a share's usage.
func (t *Tree) accrue(sh Share) {
	halfLife := sh.HalfLife()
	if halfLife == 0 || t.supposing {
		return
	}
	past, used := t.pasts[sh], sh.Usage().Used
	if past == nil {
		if len(t.pasts) >= max(t.thinned, keptIdleUsers)+thinningStep {
			t.thin()
		}
		past = &Past{Queue: sh.Queue.Name, Own: sh.Own, User: sh.User, At: t.now, Average: map[corev1.ResourceName]float64{}}
		t.pasts[sh] = past
	}
	past.advance(t.now, halfLife, used)
}

// An average takes dozens of half-lives to become negligible, and a tenant may name a new user for each job. So only
// keptIdleUsers are remembered of those who use nothing, and the rest are forgotten in steps.
const keptIdleUsers, thinningStep = 4000, 1000

// thin forgets the idle users who have had the least, whose place in line that changes the least.
func (t *Tree) thin() {
	type idleUser struct {
		Share
		accelerators, cpu float64
	}
	var idle []idleUser
	for sh, past := range t.pasts {
		if sh.User == "" || sh.HalfLife() == 0 || len(sh.Usage().Used) > 0 {
			continue
		}
		user := idleUser{Share: sh, cpu: past.until(t.now, sh.HalfLife(), corev1.ResourceCPU, 0)}
		for name := range past.Average {
			if resource.IsAccelerator(name) {
				user.accelerators = max(user.accelerators, past.until(t.now, sh.HalfLife(), name, 0))
			}
		}
		idle = append(idle, user)
	}
	slices.SortFunc(idle, func(a, b idleUser) int {
		return cmp.Or(cmp.Compare(b.accelerators, a.accelerators), cmp.Compare(b.cpu, a.cpu), cmp.Compare(a.Queue.Name, b.Queue.Name), cmp.Compare(a.User, b.User))
	})
	for _, user := range idle[min(len(idle), keptIdleUsers):] {
		delete(t.pasts, user.Share)
	}
	t.thinned = len(t.pasts)
}

func (p *Past) advance(to time.Time, halfLife time.Duration, used resource.Amounts) {
	if !to.After(p.At) {
		return
	}
	for _, a := range used {
		p.Average[a.Name] += 0
	}
	for name := range p.Average {
		if p.Average[name] = p.until(to, halfLife, name, used.Get(name)); p.Average[name] < negligible && !used.Names(name) {
			delete(p.Average, name)
		}
	}
	p.At = to
}

// accrueAll also starts the pasts of the shares that have just got a half-life, and forgets those that no longer matter.
func (t *Tree) accrueAll() {
	for _, q := range t.queues {
		t.accrue(q.Own())
		t.accrue(q.Total())
		for user := range q.ownByUser {
			t.accrue(q.Own().Of(user))
		}
	}
	for sh, past := range t.pasts {
		t.accrue(sh)
		if t.queues[sh.Queue.Name] != sh.Queue || sh.HalfLife() == 0 || len(past.Average)+len(sh.Usage().Used) == 0 {
			delete(t.pasts, sh)
		}
	}
}

// lookAhead lets a start count at once, so that shares with the same past take turns.
const lookAhead = time.Second

// Average is for a share that has a HalfLife, and takes that much more now. It stands still until any usage changes or
// the tree is told to Age, so that the order does too.
func (t *Tree) Average(sh Share, name corev1.ResourceName, more int64) float64 {
	past := cmp.Or(t.pasts[sh], &Past{At: t.charged})
	return past.until(t.charged.Add(lookAhead), sh.HalfLife(), name, sh.Usage().Used.Get(name)) + weightOf(lookAhead, sh.HalfLife())*float64(more)
}

// Age brings each Average up to the present.
func (t *Tree) Age() {
	if !t.supposing {
		t.charged = t.now
	}
}

// Suppose is for a linked tree, and for charges that are undone before end is called.
func (t *Tree) Suppose() (end func()) {
	t.supposing = true
	return func() { t.supposing, t.stale = false, false }
}

// Advance sets the time.
func (t *Tree) Advance(now time.Time) { t.now = now }

// Pasts returns a copy of each as it is now, in a fixed order.
func (t *Tree) Pasts() (pasts []Past) {
	for sh, past := range t.pasts {
		if sh.HalfLife() == 0 {
			continue
		}
		copied := *past
		copied.Average = maps.Clone(past.Average)
		if copied.advance(t.now, sh.HalfLife(), sh.Usage().Used); len(copied.Average) > 0 {
			pasts = append(pasts, copied)
		} else if len(sh.Usage().Used) == 0 {
			delete(t.pasts, sh)
		}
	}
	slices.SortFunc(pasts, func(a, b Past) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), ordering.TrueFirst(a.Own, b.Own), cmp.Compare(a.User, b.User))
	})
	return pasts
}

// Restore is for a tree that is linked. What each share uses now counts for all the time since its past ends.
func (t *Tree) Restore(pasts []Past) {
	for _, past := range pasts {
		if q := t.queues[past.Queue]; q != nil && len(past.Average) > 0 {
			if past.Average = maps.Clone(past.Average); past.At.After(t.now) {
				past.At = t.now
			}
			t.pasts[Share{q, past.Own, past.User}] = &past
		}
	}
	t.accrueAll()
	t.charged = t.now
}
