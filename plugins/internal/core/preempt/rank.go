package preempt

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
)

// rank is what room is worth, be it a pod's or a firm hold's. It is why displacement ends.
//
// Rights alone would not end it. They depend on what the queues use and on what the gang lacks, and both change with
// each eviction, so that gangs can have a right to each other in a circle. A rank is fixed when the room is taken.
//
// A gang that has been displaced takes only room of a strictly lower rank than it gains. Once nothing changes from
// outside, a gang that has not been displaced has only so many pods to place, so from some time on all displacing is
// by displaced gangs. Count the pods that have room, for each rank. Each displacement raises the count of one rank,
// and lowers only those of lower ranks. A start in free room lowers none. Read from the highest rank down, the counts
// so only grow, and there are only so many pods.
//
// Standings are wiped only by changes from outside: an edit, or the start of a gang that has not been displaced.
//
// A new right has to be a key here, in the place where it outweighs the others.
type rank struct {
	standing cluster.Standing
	// queue stands for its priority, and that of the queues above it.
	queue    *quota.Queue
	priority int32
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.standing, other.standing), r.queue.ComparePriority(other.queue), cmp.Compare(r.priority, other.priority))
}

// displaces is true of all that has no rank: pods that are leaving, reservations, and room whose time is up.
func (r rank) displaces(u *unit) bool {
	other, ranked := u.rank()
	return !ranked || r.compare(other) > 0
}

func (u *unit) rank() (r rank, ranked bool) {
	if u.gang == nil || u.cause == BackfillOverrun || u.cause == MaxRuntime && !u.joinedLate {
		return rank{}, false
	}
	highest := func(standing cluster.Standing, q *quota.Queue) {
		if part := (rank{standing, q, u.gang.Priority()}); !ranked || part.compare(r) > 0 {
			r, ranked = part, true
		}
	}
	for _, p := range u.Pods {
		if p.Live() {
			highest(p.Standing(), p.Queue())
		}
	}
	for _, h := range u.Holds {
		if h.Kind().Firm() {
			highest(h.Standing(), u.gang.Queue())
		}
	}
	return r, ranked
}

// A standing is a tier, and then the depth of the share whose guarantee covers the gang: a team's own guarantee counts
// for more than its department's.
const (
	// withinContested is for a gang that stays within the guarantee in what it lacks.
	withinContested cluster.Standing = (iota + 1) * (quota.MaxDepth + 2)
	// withinAll is for one that does in all that it asks for.
	withinAll
)

// gains returns the rank of the batch's room once the units are gone. It has a standing only where it needs one, since
// that would shield it from a guaranteed gang that has been displaced.
func (r *rights) gains(units []*unit) rank {
	gained := rank{queue: r.Batch.Gang.Queue(), priority: r.Batch.Priority()}
	needsStanding := func(u *unit) bool {
		other, ranked := u.rank()
		return ranked && (u.cause == Reclaim || other.standing > 0)
	}
	if !slices.ContainsFunc(units, needsStanding) {
		return gained
	}
	returned := returnedBy(units)
	for _, sh := range r.Batch.Gang.Queue().Shares() {
		asked, depth := r.named(sh), cluster.Standing(sh.Depth())
		switch {
		case len(asked) == 0:
		case r.within(sh, asked, returned[sh]):
			gained.standing = max(gained.standing, withinAll+depth)
		case r.within(sh, r.contested(asked), returned[sh]):
			gained.standing = max(gained.standing, withinContested+depth)
		}
	}
	return gained
}
