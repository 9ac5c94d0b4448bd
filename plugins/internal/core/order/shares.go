package order

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Shares says how much of the cluster queues and users have, in what a gang of theirs competes for.
type Shares struct {
	Cluster *cluster.View
	Holds   *hold.List
}

// portion is a share's usage of one resource.
type portion struct {
	name corev1.ResourceName
	// used is beyond the guarantee, and an average where there is a half-life. weighted is as a fraction of the cluster, by weight.
	used, weighted float64
}

// contested returns the accelerators that a gang asks for, since all else comes with those. If there are none, it is all
// that the gang asks for. So a department's CPU work does not count against its GPU work.
func contested(g *cluster.Gang) resource.Amounts {
	asks, accelerates := g.Asks(), func(a resource.Amount) bool { return resource.IsAccelerator(a.Name) }
	switch i := slices.IndexFunc(asks, accelerates); {
	case i < 0:
		return asks.WithoutPods()
	case slices.ContainsFunc(asks[i+1:], accelerates):
		return asks.Only(resource.IsAccelerator)
	default:
		// It is asked of each user's first gang at each turn, so the usual case makes no copy.
		return asks[i : i+1]
	}
}

// present leaves out a user's reservation, which is only made for the one whose turn it is.
func (s Shares) present(sh quota.Share, key corev1.ResourceName) int64 {
	if sh.User != "" {
		return s.Holds.Usage(sh, key, hold.Committed)
	}
	return max(sh.Usage().Used.Get(key), s.Holds.Usage(sh, key, hold.Expected))
}

func (s Shares) usage(sh quota.Share, key corev1.ResourceName, more int64) float64 {
	if sh.HalfLife() > 0 {
		return s.Cluster.Tree().Average(sh, key, more)
	}
	return float64(s.present(sh, key) + more)
}

// largest returns the largest portion that the share has of those resources, with that much more of them.
func (s Shares) largest(sh quota.Share, among, more resource.Amounts) (largest portion) {
	for _, a := range among {
		used := s.usage(sh, a.Name, more.Get(a.Name))
		for _, guarantee := range sh.Queue.Guaranteed {
			if key := guarantee.Name; sh.User == "" && resource.NameOf(key) == a.Name {
				used -= min(s.usage(sh, key, 0), float64(sh.Guaranteed(key)))
			}
		}
		// Devices that pods share are on no node.
		total := cmp.Or(s.Cluster.Capacity().Get(a.Name), cluster.MaxMinimum)
		if fraction := max(0, used) / float64(total); largest.name == "" || fraction > largest.weighted {
			largest = portion{a.Name, max(0, used), fraction}
		}
	}
	switch {
	case sh.Own:
	case sh.Queue.Weight == 0:
		largest.weighted = math.Inf(1)
	default:
		largest.weighted /= float64(sh.Queue.Weight)
	}
	return largest
}

func userOf(g *cluster.Gang) quota.Share { return g.Queue().Own().Of(g.User()) }

func (s Shares) turn(p Place) turn {
	if !p.Gang.Queue().FairShare {
		return turn{Place: p}
	}
	return turn{p, s.largest(userOf(p.Gang), contested(p.Gang), nil).weighted}
}

// Sort puts one queue's gangs into the order in which they would start if all had room. asks is what each would add to its user's share.
func (s Shares) Sort(places []Place, asks func(*cluster.Gang) resource.Amounts) {
	if slices.SortFunc(places, Place.Compare); len(places) == 0 || !places[0].Gang.Queue().FairShare {
		return
	}
	turns, before, reached := make([]turn, len(places)), map[string]resource.Amounts{}, map[LaneKey]turn{}
	for i, place := range places {
		g, lane := place.Gang, LaneOf(place.Gang)
		turns[i] = turn{place, s.largest(userOf(g), contested(g), before[g.User()]).weighted}
		// No gang passes an earlier one of its own lane.
		if last, known := reached[lane]; known && last.compareUrgency(place) == 0 {
			turns[i].share = max(turns[i].share, last.share)
		}
		before[g.User()], reached[lane] = before[g.User()].Plus(asks(g)), turns[i]
	}
	slices.SortFunc(turns, turn.compare)
	for i := range turns {
		places[i] = turns[i].Place
	}
}
