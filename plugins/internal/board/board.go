// Package board is the scheduler's published view of every queue and gang.
// The visibility API, Queue status and metrics all read the same Snapshot, so
// they agree, and none of them ever waits for the scheduler.
package board

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Snapshot is one consistent view. Nothing in it changes once it is published.
type Snapshot struct {
	// Version grows with every snapshot of one process.
	Version uint64
	// Queues is sorted by name. A queue that did not change keeps its pointer
	// from one snapshot to the next.
	Queues []*Queue
}

// Chain is the queue and those above it, upwards. It stops at a missing parent or a cycle.
func (s *Snapshot) Chain(q *Queue) (chain []*Queue) {
	for !slices.Contains(chain, q) {
		chain = append(chain, q)
		if i, found := slices.BinarySearchFunc(s.Queues, q.Spec.Parent, func(q *Queue, name string) int { return cmp.Compare(q.Name, name) }); found {
			q = s.Queues[i]
		}
	}
	return chain
}

// Queue is a queue that exists, or a name that gangs or pods still use.
type Queue struct {
	Name string
	// Exists is false for a name that no Queue has. It is always true for the default queue.
	Exists bool
	// Created is zero for a queue that has no object.
	Created time.Time
	// Spec has its defaults filled in, and no namespaceSelector. Status.Pools begins with its pools.
	Spec musterv1alpha1.QueueSpec
	// Selector is nil if the queue is open to every namespace.
	Selector labels.Selector
	// Status has no transition times in its conditions.
	Status musterv1alpha1.QueueStatus
	// Gangs has the pending gangs by position, then the others by namespace and name.
	// A namespace and name occur once in a snapshot.
	Gangs []visibilityv1alpha1.Gang
}

// Board holds the latest snapshot. The zero value is ready for use.
type Board struct {
	latest atomic.Pointer[Snapshot]
}

// Latest returns nil while this replica does not lead, and until the leader has rebuilt its state.
func (b *Board) Latest() *Snapshot { return b.latest.Load() }

// Publish replaces the latest snapshot.
func (b *Board) Publish(s *Snapshot) { b.latest.Store(s) }
