package cluster

import (
	"time"

	"muster.dev/muster/plugins/internal/core/moment"
)

// RunsSince is the gang's start. Replacing its pods does not move that. It is zero for a gang that does not run.
func (g *Gang) RunsSince() time.Time { return g.runsSince }

// NotPreemptibleSince is for a running gang that is not preemptible.
func (g *Gang) NotPreemptibleSince() time.Time { return moment.Latest(g.runsSince, g.optedOut) }

// StartedProtected means that a guarantee had room for the gang when it started, which an edit does not show. It outlasts a restart.
func (g *Gang) StartedProtected() bool { return g.startedProtected }

// ProtectedUntil is when the minRuntime of the pod's queue lets it go alone. It is zero for none.
func (p *Pod) ProtectedUntil() time.Time {
	if p.queue == nil || p.queue.Tenure().Min == 0 || p.phase != Bound {
		return time.Time{}
	}
	return moment.After(p.RunsSince(), p.queue.Tenure().Min)
}

// ProtectedUntil is when the gang may go whole, by the shortest minRuntime of the queues that it is charged to.
// It is zero for none.
func (g *Gang) ProtectedUntil() (until time.Time) {
	if g.phases[Bound] == 0 {
		return time.Time{}
	}
	for _, p := range g.members {
		if !p.Live() {
			continue
		}
		if p.queue.Tenure().Min == 0 {
			return time.Time{}
		}
		until = moment.Earliest(until, moment.After(g.runsSince, p.queue.Tenure().Min))
	}
	return until
}

// OvertimeAt is when the pod's gang has had the maxRuntime of the pod's queue. It is zero for never.
func (p *Pod) OvertimeAt() time.Time {
	if p.queue == nil || p.queue.Tenure().Max == 0 || !p.Live() || p.Critical {
		return time.Time{}
	}
	return moment.After(p.gang.runsSince, p.queue.Tenure().Max)
}

// OwnOvertimeAt is OvertimeAt by the pod's own start, which may be later than its gang's.
func (p *Pod) OwnOvertimeAt() time.Time {
	if p.OvertimeAt().IsZero() {
		return time.Time{}
	}
	return moment.After(p.RunsSince(), p.queue.Tenure().Max)
}

// OvertimeAt is the earliest of the members'.
func (g *Gang) OvertimeAt() (at time.Time) {
	for _, p := range g.members {
		at = moment.Earliest(at, p.OvertimeAt())
	}
	return at
}

// Critical means that a live member is never a victim, so that the gang never goes whole.
func (g *Gang) Critical() bool { return g.critical > 0 }

// restartCost stands for the time that any pod takes to start again, so that size counts between gangs that have just started.
const restartCost = time.Minute

// ClockSkew is how far ahead a pod's clock may be.
const ClockSkew = time.Minute

// LastSaved is the pod's checkpoint. One in the future is a mistake, and counts as none.
func (p *PodSpec) LastSaved(now time.Time) time.Time {
	if p.Checkpoint.After(now.Add(ClockSkew)) {
		return time.Time{}
	}
	return p.Checkpoint
}

// WorkAtStake is what an eviction now would lose, in accelerators times seconds since the start or the last checkpoint.
func (p *Pod) WorkAtStake(now time.Time) float64 {
	if p.phase != Bound {
		return 0
	}
	unsaved := max(0, now.Sub(moment.Latest(p.RunsSince(), p.LastSaved(now))))
	return float64(p.Stake().Accelerators()) * (unsaved.Seconds() + restartCost.Seconds())
}

// NotePreempted is for a gang that gets the room of victims.
func (s *Store) NotePreempted(g *Gang) { g.preempted = true }

// HasPreempted is false if any nomination of the gang's pods is an earlier leader's.
func (g *Gang) HasPreempted() bool { return g.preempted }
