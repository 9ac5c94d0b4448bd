package order

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Fairness chooses between queues.
type Fairness struct {
	Shares
	// Candidates returns the gangs whose turn it is among a queue's own: at most one of each class.
	Candidates func(*quota.Queue) []Place
}

// Next returns nil if no queue has a candidate. Each class has a contest of its own first, so that a department never
// misses its turn at the GPUs because it has put forward a gang that needs none.
func (f *Fairness) Next(roots []*quota.Queue) *cluster.Gang { return f.First(f.among(nil, roots)) }

// First returns the gang of any queue that goes before the others, or nil if there is none.
func (s Shares) First(places []Place) *cluster.Gang {
	if len(places) == 0 {
		return nil
	}
	return slices.MinFunc(places, func(a, b Place) int {
		switch x, y := a.Gang.Queue(), b.Gang.Queue(); {
		case x != y:
			return s.bid(x.Branch(y), a).compare(s.bid(y.Branch(x), b))
		case a.Gang.User() == b.Gang.User():
			return a.Compare(b)
		default:
			return s.turn(a).compare(s.turn(b))
		}
	}).Gang
}

// among walks down the tree. At each level, the queue's own gangs compete with its children as one more child.
func (f *Fairness) among(q *quota.Queue, children []*quota.Queue) (winners []Place) {
	var rivals []bid
	if q != nil {
		own := f.Candidates(q)
		if len(children) == 0 {
			return own
		}
		for _, place := range own {
			rivals = append(rivals, bid{Place: place, share: q.Own()})
		}
	}
	for _, child := range children {
		for _, place := range f.among(child, child.Children()) {
			rivals = append(rivals, bid{Place: place, share: child.Total()})
		}
	}
	if len(rivals) == 1 {
		return []Place{rivals[0].Place}
	}
	var best []bid
	for _, rival := range rivals {
		rival = f.bid(rival.share, rival.Place)
		if i := slices.IndexFunc(best, func(b bid) bool { return b.class == rival.class }); i < 0 {
			best = append(best, rival)
		} else if rival.compare(best[i]) < 0 {
			best[i] = rival
		}
	}
	for _, b := range best {
		winners = append(winners, b.Place)
	}
	return winners
}

// bid is how strongly a share asks for the next turn. Less is stronger.
type bid struct {
	// Place is Expedited only by the levels above the share.
	Place
	share quota.Share
	class corev1.ResourceName
	// filled is the largest fraction of a guarantee that is in use. It is 1 for a share that is not under its guarantee.
	filled   float64
	borrowed portion
}

func (s Shares) bid(sh quota.Share, p Place) bid {
	b := bid{Place: p.expeditedAbove(sh), share: sh, class: classOf(p.Gang), borrowed: s.largest(sh, contested(p.Gang), nil), filled: 1}
	if filled, guaranteed := s.filled(sh, p.Gang); guaranteed {
		b.filled = min(1, filled)
	}
	return b
}

// expeditedAbove leaves out the lists of the share's own queues, which move no gang past another share's.
func (a Place) expeditedAbove(sh quota.Share) Place {
	if a.Expedited > 0 {
		if by, _ := a.Gang.Expedited(); by == nil || by.Total().Depth() >= sh.Depth() {
			a.Expedited = 0
		}
	}
	return a
}

// filled goes by what the gang competes for or, if the share is guaranteed none of that, by all that it asks for.
func (s Shares) filled(sh quota.Share, g *cluster.Gang) (filled float64, guaranteed bool) {
	if len(sh.Queue.Guaranteed) == 0 {
		return 0, false
	}
	for _, among := range []resource.Amounts{contested(g), g.Asks()} {
		for _, a := range sh.Queue.Guaranteed {
			if whole := sh.Guaranteed(a.Name); whole > 0 && among.Names(resource.NameOf(a.Name)) && s.fillable(a.Name, g) {
				filled, guaranteed = max(filled, float64(s.present(sh, a.Name))/float64(whole)), true
			}
		}
		if guaranteed {
			break
		}
	}
	return filled, guaranteed
}

// fillable is false of a guarantee for nodes that the gang cannot use, which would put its queue first on all the others.
func (s Shares) fillable(key corev1.ResourceName, g *cluster.Gang) bool {
	return key == resource.NameOf(key) || slices.ContainsFunc(s.Cluster.Pools(), func(pool *quota.Pool) bool {
		return pool.Charges(key) && slices.ContainsFunc(g.Pending(), func(p *cluster.Pod) bool {
			return p.Request.Get(resource.NameOf(key)) > 0 && s.Cluster.Hosts(pool, p)
		})
	})
}

func (b bid) compare(other bid) int {
	return cmp.Or(cmp.Compare(b.filled, other.filled), b.compareExpedited(other.Place),
		cmp.Compare(other.share.Priority(), b.share.Priority()), cmp.Compare(b.borrowed.weighted, other.borrowed.weighted),
		b.Gang.Spec().Created.Compare(other.Gang.Spec().Created), b.Gang.Key().Compare(other.Gang.Key()))
}
