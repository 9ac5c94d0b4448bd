// Package quota is the tree of queues: their limits, their guarantees and what pods use of them.
package quota

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/core/resource"
)

// Bounds is what a queue is guaranteed, and the most that it may have.
type Bounds struct{ Guaranteed, Limit resource.Amounts }

// Spec is a Queue with its defaults filled in.
type Spec struct {
	Name, Parent string
	Created      time.Time
	Overall      Bounds
	// Pools is in order of preference, and has each name once.
	Pools            []PoolSpec
	Weight, Priority int32
	// Runtime is as this queue states it. See Tenure.
	Runtime                      Tenure
	Strict, FairShare, Suspended bool
	UserLimit                    resource.Amounts
	// HalfLife is zero if only present usage counts, among the queue's children and its users.
	HalfLife time.Duration
	// Expedite has namespace/gang.
	Expedite []string
	// A timeout of zero is never.
	StarvationTimeout, RepairTimeout, ReservationTimeout time.Duration
	// Selector is nil if the queue is open to every namespace.
	Selector labels.Selector
	// Invalid says what is wrong with the spec.
	Invalid string
}

// Tenure is how long gangs are safe from eviction, and after how long they make way. Zero is for neither.
type Tenure struct{ Min, Max time.Duration }

// DefaultSpec is a Queue with no field set.
func DefaultSpec(name string) Spec {
	return Spec{Name: name, Weight: 1, StarvationTimeout: 10 * time.Minute, RepairTimeout: 30 * time.Minute, ReservationTimeout: time.Hour}
}

// Usage is what pods are charged.
type Usage struct {
	// Leaving is the part of Used that is on its way out.
	Used, Leaving resource.Amounts
}

func (u Usage) plus(other Usage) Usage {
	if len(other.Leaving) > 0 {
		u.Leaving = u.Leaving.Plus(other.Leaving)
	}
	u.Used = u.Used.Plus(other.Used)
	return u
}

// Queue is a queue that exists, or a name that gangs or pods use. Only its Tree changes it.
type Queue struct {
	Spec
	// Bounds has those of the spec and of its pools, under the keys that charges have.
	Bounds
	exists bool

	children []*Queue
	// shares is the queue's own share, then that of each level of chain.
	chain  []*Queue
	shares []Share
	tenure Tenure
	// fault is set if the chain does not end in a proper root. The queue then starts nothing.
	fault *Fault

	// total is always the sum of own over the queue and its descendants, with each shared device once.
	own, total             Usage
	ownByPool, totalByPool ByPool
	// totalByUser is only kept where there is a UserLimit.
	ownByUser, totalByUser byUser
	// priorities divides own.Used by the pods' priority.
	priorities map[int32]resource.Amounts
	gangs      int
}

// Fault is a mistake in the tree.
type Fault struct{ Reason, Message string }

// Exists is false for a name that only gangs or pods use.
func (q *Queue) Exists() bool { return q.exists }

// Children returns the oldest first.
func (q *Queue) Children() []*Queue { return q.children }

// Chain is the queue and those above it, upwards.
func (q *Queue) Chain() []*Queue { return q.chain }

// Shares returns all that the queue's own gangs are part of, upwards.
func (q *Queue) Shares() []Share { return q.shares }

// Tenure is the longest minRuntime and the shortest maxRuntime of the chain. Where they cross, the protection wins.
func (q *Queue) Tenure() Tenure { return q.tenure }

// ComparePriority orders the borrowed work of any two queues, by the priorities of their levels below the common
// ancestor. A queue's own gangs have the priority 0 among its children. A higher one compares as greater.
func (q *Queue) ComparePriority(other *Queue) int {
	at := func(chain []*Queue, depth int) int32 {
		if depth > len(chain) {
			return 0
		}
		return chain[len(chain)-depth].Priority
	}
	for depth := 1; depth <= max(len(q.chain), len(other.chain)); depth++ {
		if c := cmp.Compare(at(q.chain, depth), at(other.chain, depth)); c != 0 {
			return c
		}
	}
	return 0
}

// Branch returns the highest of the queue's shares that the other queue is not part of. It is for another queue.
func (q *Queue) Branch(other *Queue) Share {
	i := slices.IndexFunc(q.shares, func(sh Share) bool { return sh.Has(other) })
	if i < 0 {
		i = len(q.shares)
	}
	return q.shares[i-1]
}

// ShortestHalfLife is that of the chain. It is zero if no level has one.
func (q *Queue) ShortestHalfLife() (shortest time.Duration) {
	for _, level := range q.chain {
		if level.HalfLife > 0 {
			shortest = min(level.HalfLife, cmp.Or(shortest, level.HalfLife))
		}
	}
	return shortest
}

// Total is the share of the queue with its descendants.
func (q *Queue) Total() Share { return Share{Queue: q} }

// Own is the share of the queue's own gangs.
func (q *Queue) Own() Share { return Share{Queue: q, Own: true} }

// Users yields, in no order, those whose pods are charged to this very queue.
func (q *Queue) Users() iter.Seq[string] { return maps.Keys(q.ownByUser) }

// Expedited returns the highest level of the chain that lists the gang, and its place in that list from 1. It returns nil for none.
func (q *Queue) Expedited(namespace string, gang func() string) (by *Queue, place int) {
	for _, level := range slices.Backward(q.chain) {
		if len(level.Expedite) == 0 {
			continue
		}
		if i := slices.Index(level.Expedite, namespace+"/"+gang()); i >= 0 {
			return level, place + i + 1
		}
		place += len(level.Expedite)
	}
	return nil, 0
}

// Under is true of the level itself too. A nil queue, which other schedulers' pods have, is under none.
func (q *Queue) Under(level *Queue) bool {
	if q == nil {
		return false
	}
	depth := len(q.chain) - len(level.chain)
	return depth >= 0 && q.chain[depth] == level
}

// UsedBelow is what the pods of a lower priority are charged in this very queue.
func (q *Queue) UsedBelow(priority int32) (sum resource.Amounts) {
	for other, used := range q.priorities {
		if other < priority {
			sum = sum.Plus(used)
		}
	}
	return sum
}

// Flaw returns what keeps the queue from starting anything, or else what is wrong with it and does not.
func (q *Queue) Flaw() *Fault {
	if q.fault != nil {
		return q.fault
	}
	// A resource that a parent leaves out of its guarantee is not divided among its children, but its limit still binds.
	for _, a := range slices.Concat(q.Guaranteed, q.Limit) {
		if sum := guaranteedTo(q.children, a.Name); sum > a.Value {
			return &Fault{"Overcommitted", fmt.Sprintf("the children of queue %q are guaranteed %s together, more than its own %s",
				q.Name, resource.Of(a.Name, sum), a.Number())}
		}
	}
	for _, a := range q.Limit {
		if sum := guaranteedTo([]*Queue{q}, a.Name); sum > a.Value {
			return &Fault{"Overcommitted", fmt.Sprintf("queue %q is guaranteed %s in all pools together, more than its limit of %s",
				q.Name, resource.Of(a.Name, sum), a.Number())}
		}
	}
	return nil
}

// guaranteedTo is what the queues are guaranteed together of all that counts under a key.
func guaranteedTo(queues []*Queue, key corev1.ResourceName) (sum int64) {
	for _, q := range queues {
		for _, a := range q.Guaranteed {
			if a.Name == key || resource.NameOf(a.Name) == key {
				sum += min(a.Value, resource.MaxQuota-sum)
			}
		}
	}
	return sum
}

func (q *Queue) unused() bool { return !q.exists && q.gangs == 0 && len(q.priorities) == 0 }
