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
	// Candidate returns the gang whose turn it is among a queue's own, or nil.
	Candidate func(*quota.Queue) *cluster.Gang
}

// Next returns nil if no queue has a candidate.
func (f *Fairness) Next(roots []*quota.Queue) *cluster.Gang { return f.among(nil, roots) }

// among walks down the tree. At each level, the queue's own gangs compete with its children as one more child.
func (f *Fairness) among(q *quota.Queue, children []*quota.Queue) *cluster.Gang {
	var own *cluster.Gang
	if q != nil {
		if own = f.Candidate(q); len(children) == 0 {
			return own
		}
	}
	var rivals []bid
	if own != nil {
		rivals = append(rivals, bid{gang: own, share: q.Own()})
	}
	for _, child := range children {
		if g := f.among(child, child.Children()); g != nil {
			rivals = append(rivals, bid{gang: g, share: child.Total()})
		}
	}
	switch len(rivals) {
	case 0:
		return nil
	case 1:
		return rivals[0].gang
	}
	for i, rival := range rivals {
		rivals[i] = f.bid(rival.share, rival.gang)
	}
	return slices.MinFunc(rivals, bid.compare).gang
}

// bid is how strongly a share asks for the next turn. Less is stronger.
type bid struct {
	gang  *cluster.Gang
	share quota.Share
	// filled is the largest fraction of a guarantee that is in use. It is 1 for a share that is not under its guarantee.
	filled float64
	// expedited has only the gang's place in the lists of the levels above the share.
	expedited Place
	borrowed  portion
}

func (s Shares) bid(sh quota.Share, g *cluster.Gang) bid {
	among := contested(g)
	b := bid{gang: g, share: sh, borrowed: s.largest(sh, among, nil), filled: 1}
	if by, place := g.Expedited(); by != nil && by.Total().Depth() < sh.Depth() {
		b.expedited.Expedited = place
	}
	for _, resources := range []resource.Amounts{among, g.Asks()} {
		if filled := s.filled(sh, g, resources); filled >= 0 {
			b.filled = min(1, filled)
			break
		}
	}
	return b
}

// filled is negative if the share is guaranteed none of the resources.
func (s Shares) filled(sh quota.Share, g *cluster.Gang, among resource.Amounts) float64 {
	filled := -1.0
	for _, a := range sh.Queue.Guaranteed {
		if guaranteed := sh.Guaranteed(a.Name); guaranteed > 0 && among.Names(resource.NameOf(a.Name)) && s.fillable(a.Name, g) {
			filled = max(filled, float64(s.present(sh, a.Name))/float64(guaranteed))
		}
	}
	return filled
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
	return cmp.Or(cmp.Compare(b.filled, other.filled), b.expedited.compareExpedited(other.expedited),
		cmp.Compare(other.share.Priority(), b.share.Priority()), cmp.Compare(b.borrowed.weighted, other.borrowed.weighted),
		b.gang.Spec().Created.Compare(other.gang.Spec().Created), b.gang.Key().Compare(other.gang.Key()))
}
