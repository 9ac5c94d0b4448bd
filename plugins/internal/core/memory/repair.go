package memory

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
)

const (
	firstDemotion, longestDemotion = 10 * time.Second, 30 * time.Minute
	// unattendedRepair is how long room is kept once all pods of an Unattended gang are gone.
	unattendedRepair = 15 * time.Second
)

// repair is what a gang has lost.
type repair struct {
	// losses has the members that have gone, other than by success or eviction, since the gang was last whole.
	losses sets.Set[types.UID]
	// since is the last progress. It is zero when nothing is being repaired.
	since time.Time
	// emptied is when an Unattended gang lost its last pod.
	emptied time.Time
	// expired means that the gang has stayed short past the timeout.
	expired bool
	// demotions counts the repairs that ended in eviction, and demoted is when the last one did.
	demotions int
	demoted   time.Time
}

func (r *repair) backOff() time.Duration {
	return min(longestDemotion, firstDemotion<<min(max(0, r.demotions-1), 16))
}

// Demotion has a reason only during the back-off after a repair that ended in eviction.
func (g *Gang) Demotion() explain.Wait {
	if !g.now().Before(g.repair.demoted.Add(g.repair.backOff())) {
		return explain.Wait{}
	}
	return explain.Waitf(v1alpha1.WaitingForMembers, "the gang stayed short of members past its queue's repairTimeout, and backs off for %s", g.repair.backOff())
}

// NoteLoss takes an empty UID for a member that was never seen.
func (g *Gang) NoteLoss(uid types.UID) {
	if g.repair.losses == nil {
		g.repair.losses = sets.New[types.UID]()
	}
	g.repair.losses.Insert(uid)
}

// NoteSuccess is for a member that may have been taken for lost.
func (g *Gang) NoteSuccess(uid types.UID) {
	g.repair.losses.Delete(uid)
	g.doubt.lift(uid)
}

// ForgetLosses is for a gang that is evicted whole.
func (g *Gang) ForgetLosses() { g.repair.losses = nil }

// NoteProgress is for a member that is bound as planned.
func (g *Gang) NoteProgress() {
	if !g.repair.since.IsZero() {
		g.repair.since = g.now()
	}
}

// SettleRepair starts and stops the repair's clock, and reports whether that has run out.
func (g *Gang) SettleRepair() (timedOut bool) {
	r, kept := &g.repair, g.view.Holds.UnderRepair(g.Gang)
	if g.Running() || g.Live() == 0 && !kept {
		r.losses, r.expired = nil, false
	}
	if !kept && len(r.losses) == 0 {
		r.since, r.emptied = time.Time{}, time.Time{}
		return false
	}
	r.since = moment.Earliest(r.since, g.now())
	if g.Size() > 0 || !g.Spec().Unattended {
		r.emptied = time.Time{}
	} else {
		r.emptied = moment.Earliest(r.emptied, g.now())
	}
	return g.view.Passed(g.RepairEnds()) && g.Underway() == 0
}

// RepairEnds is zero for never. A gang whose victims are on their way out is making progress.
func (g *Gang) RepairEnds() (ends time.Time) {
	if g.Need() > 0 && g.view.Holds.Find(g.Gang, hold.Preemption) != nil {
		return time.Time{}
	}
	if timeout := g.Queue().RepairTimeout; timeout > 0 {
		ends = moment.After(g.repair.since, timeout)
	}
	return moment.Earliest(ends, moment.After(g.repair.emptied, unattendedRepair))
}

func finite(pods []*cluster.Pod) bool {
	return !slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return !p.Finite })
}

// mayMove reports whether a gang that has lost members may leave its domain or its pool. What runs to completion
// gets nowhere while it is short. A service's survivors still serve, so they stay until the repair has timed out.
func (g *Gang) mayMove() bool { return g.MayMoveIf(len(g.repair.losses) > 0) }

// MayMoveIf is mayMove for a gang that has lost a member, or has not.
func (g *Gang) MayMoveIf(lost bool) bool {
	if !g.Spec().KeepsToDomains() && !g.Queue().ListsPools() || g.Live() == 0 || g.Need() == 0 {
		return false
	}
	return g.repair.expired || lost && finite(g.LivePods())
}

// GiveUpRepair reports whether the survivors have to go. What runs to completion cannot finish short, so it goes to the
// back of its priority. A service's survivors still serve.
func (g *Gang) GiveUpRepair() (evict bool) {
	r := &g.repair
	cannotFinish := len(r.losses) > 0 && g.Live() > 0 && g.Need() > 0 && g.Spec().Problem.Reason == ""
	evict = cannotFinish && finite(g.LivePods()) && !g.Critical()
	r.losses, r.since, r.emptied, r.expired = nil, time.Time{}, time.Time{}, cannotFinish && !evict
	if evict {
		r.demotions++
		r.demoted, g.requeued, g.notBefore = g.now(), g.now(), g.now().Add(r.backOff())
	}
	return evict
}
