package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/apis/v1alpha1"
)

// The largest queue tree.
const (
	MaxDepth    = 16
	MaxChildren = 4096
)

// QueueSpec is a Queue with its defaults filled in.
type QueueSpec struct {
	Name, Parent      string
	Created           time.Time
	Guaranteed, Limit Amounts
	Weight            int32
	Strict, Suspended bool
	// A timeout of zero is never.
	StarvationTimeout, RepairTimeout time.Duration
	// Selector is nil if the queue is open to every namespace.
	Selector labels.Selector
	// Invalid says what is wrong with the spec.
	Invalid string
}

// DefaultQueueSpec is a Queue with no field set.
func DefaultQueueSpec(name string) QueueSpec {
	return QueueSpec{Name: name, Weight: 1, StarvationTimeout: 10 * time.Minute, RepairTimeout: 30 * time.Minute}
}

// ledger is the usage of a queue.
type ledger struct {
	// used is the charge of the pods, and leaving is the part of it that is on its way out.
	used, leaving Amounts
	// reserved is all that holds and floors keep. held is the part of it that the pods they await do not already take up.
	reserved, held Amounts
	// floors and starved are the parts of reserved that are for running gangs' floors, and for starved gangs.
	floors, starved Amounts
}

// running is the usage that only an eviction would end.
func (l *ledger) running(name corev1.ResourceName) int64 {
	return l.used.Get(name) - l.leaving.Get(name) + l.floors.Get(name)
}

// committed leaves out what is only reserved for starved gangs.
func (l *ledger) committed(name corev1.ResourceName) int64 {
	return l.standing(name) - l.starved.Get(name)
}

// standing is what the usage comes to once the leaving pods are gone and the reserved ones have come.
func (l *ledger) standing(name corev1.ResourceName) int64 {
	return l.used.Get(name) - l.leaving.Get(name) + l.reserved.Get(name)
}

// Queue is a queue that exists, or a name that gangs or pods use.
type Queue struct {
	QueueSpec
	exists bool

	children []*Queue
	// chain is the queue and those above it, upwards.
	chain []*Queue
	// fault is set if the chain does not end in a proper root. The queue then starts nothing.
	fault *fault

	// own leaves the descendants out, and total has them.
	own, total ledger
	// priorities counts the pods that are charged to this very queue.
	priorities counter[int32]
	gangs      map[*Gang]struct{}

	line line
	// unreported means that the last report is out of date.
	unreported bool
}

type fault struct{ reason, message string }

func (s *State) queue(name string) *Queue {
	q := s.queues[name]
	if q == nil {
		q = &Queue{QueueSpec: DefaultQueueSpec(name), exists: name == v1alpha1.DefaultQueue, gangs: map[*Gang]struct{}{}}
		q.chain = []*Queue{q}
		s.queues[name] = q
		s.treeStale = true
	}
	return q
}

// SetQueue adds or updates a queue.
func (s *State) SetQueue(spec QueueSpec) {
	q := s.queue(spec.Name)
	q.QueueSpec, q.exists = spec, true
	s.queueChanged()
}

// RemoveQueue leaves the queue's pods charged to its name.
func (s *State) RemoveQueue(name string) {
	if q := s.queues[name]; q != nil {
		q.QueueSpec, q.exists = DefaultQueueSpec(name), name == v1alpha1.DefaultQueue
		s.effects.DroppedQueues = append(s.effects.DroppedQueues, name)
		s.queueChanged()
	}
}

func (s *State) queueChanged() {
	s.treeStale = true
	s.era++
	s.widenHorizon()
}

func (q *Queue) charge(p *Pod, apply func(a, b Amounts) Amounts, sign int) {
	q.priorities.add(p.Priority, sign)
	q.post(func(l *ledger) {
		l.used = apply(l.used, p.Request)
		if p.state == leaving {
			l.leaving = apply(l.leaving, p.Request)
		}
	})
}

// post changes the queue's own ledger, and the totals up its chain.
func (q *Queue) post(change func(*ledger)) {
	change(&q.own)
	for _, level := range q.chain {
		change(&level.total)
		level.unreported = true
	}
}

func (q *Queue) under(level *Queue) bool {
	depth := len(q.chain) - len(level.chain)
	return depth >= 0 && q.chain[depth] == level
}

func (q *Queue) unused() bool { return !q.exists && len(q.gangs) == 0 && len(q.priorities) == 0 }

// buildTree links the queues, and adds up their usage along the new chains.
func (s *State) buildTree() {
	if !s.treeStale {
		return
	}
	s.treeStale, s.heldStale, s.roots = false, true, nil
	maps.DeleteFunc(s.queues, func(_ string, q *Queue) bool { return q.unused() })
	// The oldest keep their place when there are too many.
	queues := slices.SortedFunc(maps.Values(s.queues), func(a, b *Queue) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	for _, q := range queues {
		q.children, q.chain, q.fault, q.total, q.unreported = nil, nil, nil, ledger{}, true
	}
	for _, q := range queues {
		s.link(q)
	}
	for _, q := range queues {
		for _, level := range q.chain {
			level.total.used, level.total.leaving = level.total.used.Plus(q.own.used), level.total.leaving.Plus(q.own.leaving)
		}
		for g := range q.gangs {
			s.unsettle(g)
		}
	}
	slices.SortFunc(s.unsettled, func(a, b *Gang) int { return a.key.compare(b.key) })
	for _, h := range s.holds {
		s.recheck(h)
	}
}

func (s *State) link(q *Queue) {
	if q.chain != nil {
		return
	}
	q.chain = []*Queue{q}
	siblings, parent := &s.roots, s.queues[q.Parent]
	switch {
	case !q.exists:
		q.fault = &fault{"NotFound", fmt.Sprintf("queue %q does not exist", q.Name)}
	case q.Parent == "":
	case parent == nil || !parent.exists:
		q.fault = &fault{"ParentNotFound", fmt.Sprintf("queue %q has the parent %q, which does not exist", q.Name, q.Parent)}
	case s.inCycle(q):
		q.fault = &fault{"Cycle", fmt.Sprintf("queue %q is in a cycle: its parent %q leads back to it", q.Name, q.Parent)}
	default:
		s.link(parent)
		q.fault = parent.fault
		if len(parent.chain) < MaxDepth {
			q.chain, siblings = append(q.chain, parent.chain...), &parent.children
		} else {
			q.fault = &fault{"TooDeep", fmt.Sprintf("queue %q is deeper than the %d levels that a tree may have", q.Name, MaxDepth)}
		}
	}
	if q.fault == nil && len(*siblings) >= MaxChildren {
		q.fault = &fault{"TooWide", fmt.Sprintf("queue %q is past the %d queues that may have the same parent", q.Name, MaxChildren)}
	}
	if q.fault == nil && q.Invalid != "" {
		q.fault = &fault{"InvalidSpec", q.Invalid}
	}
	*siblings = append(*siblings, q)
}

func (s *State) inCycle(q *Queue) bool {
	above := s.queues[q.Parent]
	for range len(s.queues) {
		if above == nil || above == q {
			break
		}
		above = s.queues[above.Parent]
	}
	return above == q
}

// promised is what the queue's children are guaranteed together.
func (q *Queue) promised(name corev1.ResourceName) (sum int64) {
	for _, child := range q.children {
		sum += min(child.Guaranteed.Get(name), MaxQuota-sum)
	}
	return sum
}

// flaw returns the queue's fault, or else what is wrong with it and does not stop it.
func (q *Queue) flaw() *fault {
	if q.fault != nil {
		return q.fault
	}
	// A resource that a parent leaves out of its guarantee is not divided among its children, but its limit still binds.
	for _, a := range slices.Concat(q.Guaranteed, q.Limit) {
		if sum := q.promised(a.Name); sum > a.Value {
			return &fault{"Overcommitted", fmt.Sprintf("the children of queue %q are guaranteed %s together, more than its own %s",
				q.Name, Amount{a.Name, sum}, a.number())}
		}
	}
	return nil
}
