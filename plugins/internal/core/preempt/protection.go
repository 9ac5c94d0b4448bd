package preempt

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// protection is why a unit that the batch has a right to stays all the same. The zero value is none.
type protection struct {
	// until is the end of a minRuntime.
	until time.Time
	// critical and notPreemptible have no end.
	critical, notPreemptible bool
}

func (p protection) lasting() bool { return p.critical || p.notPreemptible }

func (r *rights) protectionOf(u *unit) (p protection) {
	if u.whole {
		p.critical, p.until = u.gang.Critical(), u.gang.ProtectedUntil()
	} else {
		for _, pod := range u.Pods {
			p.critical, p.until = p.critical || pod.Critical, moment.Latest(p.until, pod.ProtectedUntil())
		}
	}
	if r.Passed(p.until) {
		p.until = time.Time{}
	}
	p.notPreemptible = u.cause != MaxRuntime && r.shielded(u.gang, u.cause == Reclaim)
	return p
}

// guardsRepair reports whether the hold is for the missing members of a gang that is protected. Without it, the rest
// of the gang would get nowhere.
func (r *rights) guardsRepair(h *hold.Hold, cause Cause) bool {
	g := h.Gang()
	return h.Kind().Firm() && g.Live() > 0 && g.Need() > 0 && r.protectionOf(&unit{gang: g, cause: cause, whole: true}) != protection{}
}

// shielded reports whether a gang's word that it is not preemptible counts. It does as far as its queue's guarantee
// covers such gangs, first those that started so and then in the order in which they said so. So neither an edit nor a
// lowered guarantee protects what is borrowed. A resource that the guarantee does not name matters only to a gang that
// reclaims that very resource.
func (r *rights) shielded(g *cluster.Gang, reclaim bool) bool {
	if !g.Spec().NotPreemptible {
		return false
	}
	if r.shields == nil {
		r.shields = map[bool]map[*cluster.Gang]bool{}
	}
	if r.shields[reclaim] == nil {
		var contested resource.Amounts
		for _, own := range r.guarantees {
			if reclaim {
				contested = contested.AtLeast(own.contested)
			}
		}
		r.shields[reclaim] = r.findShields(contested)
	}
	return r.shields[reclaim][g]
}

func (r *rights) findShields(contested resource.Amounts) map[*cluster.Gang]bool {
	var gangs []*cluster.Gang
	for g := range r.Gangs() {
		if g.Spec().NotPreemptible && g.Live() > 0 {
			gangs = append(gangs, g)
		}
	}
	slices.SortFunc(gangs, func(a, b *cluster.Gang) int {
		return cmp.Or(ordering.TrueFirst(a.StartedProtected(), b.StartedProtected()), a.NotPreemptibleSince().Compare(b.NotPreemptibleSince()),
			a.Key().Compare(b.Key()))
	})
	shields, covered := map[*cluster.Gang]bool{}, byQueue{}
	for _, g := range gangs {
		charges := stakesOf(g.LivePods()).withHolds(r.Holds.Of(g), hold.Running)
		shields[g] = true
		for q, charge := range charges {
			shields[g] = shields[g] && covers(q, charge, covered[q], contested)
		}
		for q, charge := range charges {
			if shields[g] {
				covered[q] = covered[q].Plus(charge)
			}
		}
	}
	return shields
}

func covers(q *quota.Queue, charge, beside, contested resource.Amounts) bool {
	taken := func(_ quota.Share, name corev1.ResourceName) int64 { return beside.Get(name) }
	return q.BeyondGuarantee(charge, q.Guaranteed.AtLeast(contested), taken).Level == nil
}
