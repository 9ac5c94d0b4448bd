// Package order says whose turn it is: among the gangs of one queue, and between queues.
package order

import (
	"cmp"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// Place is where a gang stands in its queue.
type Place struct {
	Gang *cluster.Gang
	// Expedited counts from 1, in the queues' lists. It is zero for a gang that is in none.
	Expedited int
	Priority  int32
	// Surplus means that the gang has its minimum, and asks for more.
	Surplus bool
	Since   time.Time
}

// Compare puts the one that is ahead first, if their users have the same share.
func (a Place) Compare(b Place) int {
	if c := cmp.Or(a.compareUrgency(b), ordering.TrueFirst(b.Surplus, a.Surplus), a.Since.Compare(b.Since)); c != 0 {
		return c
	}
	return a.Gang.Key().Compare(b.Gang.Key())
}

// compareUrgency is all that goes before a user's share.
func (a Place) compareUrgency(b Place) int {
	return cmp.Or(a.compareExpedited(b), cmp.Compare(b.Priority, a.Priority))
}

func (a Place) compareExpedited(b Place) int {
	return cmp.Or(ordering.TrueFirst(a.Expedited > 0, b.Expedited > 0), cmp.Compare(a.Expedited, b.Expedited))
}

// turn is a place, and under FairShare the share of the gang's user.
type turn struct {
	Place
	share float64
}

func (a turn) compare(b turn) int {
	if c := cmp.Or(a.compareUrgency(b.Place), cmp.Compare(a.share, b.share)); c != 0 {
		return c
	}
	return a.Compare(b.Place)
}
