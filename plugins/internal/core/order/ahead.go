package order

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Passed has the shares that a gang with a reservation has been ahead of. A reservation lowers the shares of those whose
// pods it waits out. If that gave them its room, it would idle the nodes again and again, and never start.
type Passed sets.Set[quota.Share]

// Pass adds the shares that have pods, and are no lower than the gang's now.
func (s Shares) Pass(g *cluster.Gang, passed Passed) Passed {
	among, q := contested(g), g.Queue()
	pass := func(own quota.Share, rivals []quota.Share) {
		level := s.largest(own, among, nil).weighted
		for _, rival := range rivals {
			if !passed.has(rival) && rival != own && len(rival.Usage().Used) > 0 && s.largest(rival, among, nil).weighted >= level {
				if passed == nil {
					passed = Passed{}
				}
				passed[rival] = sets.Empty{}
			}
		}
	}
	if q.FairShare {
		var users []quota.Share
		for user := range q.Users() {
			users = append(users, q.Own().Of(user))
		}
		pass(userOf(g), users)
	}
	for i, level := range q.Chain() {
		if level.HalfLife > 0 && len(level.Children()) > 0 {
			siblings := []quota.Share{level.Own()}
			for _, child := range level.Children() {
				siblings = append(siblings, child.Total())
			}
			pass(q.Shares()[i], siblings)
		}
	}
	return passed
}

func (p Passed) has(sh quota.Share) bool { return sets.Set[quota.Share](p).Has(sh) }

// Ahead reports whether a gang is owed room before the holder of a reservation, which has passed those shares.
func (s Shares) Ahead(a, holder Place, passed Passed) bool {
	switch q := a.Gang.Queue(); {
	case q != holder.Gang.Queue():
		return s.aheadOfQueue(a, holder, passed)
	case !q.FairShare || a.compareUrgency(holder) != 0:
		return a.Compare(holder) < 0
	}
	rivals := a.Gang.User() != holder.Gang.User() && classOf(a.Gang) == classOf(holder.Gang)
	return (rivals || a.Compare(holder) < 0) && !passed.has(userOf(a.Gang)) && s.turn(a).compare(s.turn(holder)) < 0
}

// aheadOfQueue is only so by a common level's list, or by usage over time: reservations would otherwise give each queue
// every other turn, whatever their weights. Neither takes what a guarantee covers.
func (s Shares) aheadOfQueue(a, holder Place, passed Passed) bool {
	x, y := a.Gang.Queue(), holder.Gang.Queue()
	own, other := x.Branch(y), y.Branch(x)
	var ahead bool
	if c := a.expeditedAbove(own).compareExpedited(holder.expeditedAbove(other)); c != 0 {
		ahead = c < 0
	} else if own.HalfLife() > 0 && own.Priority() == other.Priority() && classOf(a.Gang) == classOf(holder.Gang) && !passed.has(own) {
		among := contested(holder.Gang)
		ahead = s.largest(own, among, nil).weighted < s.largest(other, among, nil).weighted
	}
	return ahead && !slices.ContainsFunc(y.Shares(), func(sh quota.Share) bool {
		filled, guaranteed := s.filled(sh, holder.Gang)
		return guaranteed && filled <= 1 && !sh.Has(x)
	})
}
