package core

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// nextGang returns the gang whose turn it is. Those that have a claim go first, so that nobody takes its room.
func (s *State) nextGang() *Gang {
	for _, h := range s.holds {
		if s.needsTending(h) {
			return h.gang
		}
	}
	if g := s.nextRecovering(); g != nil {
		return g
	}
	// Going down a line can release holds.
	for _, h := range slices.Clone(s.holds) {
		g := h.gang
		if !g.queue.line.has(g) || s.batch(g) == nil {
			continue
		}
		// A gang that is ahead of the holder may be owed its room.
		if first := s.candidate(g.queue); first != nil && (first.priority > g.priority || !g.entitled() && first.ahead(g)) {
			return first
		}
		if g.hold != nil && s.needsTrial(g) {
			return g
		}
	}
	return s.fairest(nil, s.roots)
}

// fairest walks down the tree. At each level, the queue's own gangs compete with its children as one more child.
func (s *State) fairest(q *Queue, children []*Queue) *Gang {
	var best claim
	if q != nil {
		if best.gang = s.candidate(q); len(children) == 0 {
			return best.gang
		}
		if best.gang != nil {
			best = s.claim(share{q, true}, best.gang)
		}
	}
	for _, child := range children {
		if g := s.fairest(child, child.children); g != nil {
			if c := s.claim(share{child, false}, g); best.gang == nil || c.compare(best) < 0 {
				best = c
			}
		}
	}
	return best.gang
}

// share is a queue with its descendants, or only its own gangs.
type share struct {
	queue *Queue
	own   bool
}

func (sh share) ledger() *ledger {
	if sh.own {
		return &sh.queue.own
	}
	return &sh.queue.total
}

// guaranteed leaves a queue's own gangs what it has not passed on to its children.
func (sh share) guaranteed(name corev1.ResourceName) int64 {
	guaranteed := sh.queue.Guaranteed.Get(name)
	if sh.own && guaranteed > 0 {
		return max(0, guaranteed-sh.queue.promised(name))
	}
	return guaranteed
}

// claim is how strongly a share asks for the next turn. Less is stronger.
type claim struct {
	gang *Gang
	// filled is the largest fraction of a guarantee that is in use. It is 1 for a share that is not under its guarantee.
	filled float64
	// borrowed is the largest fraction of the cluster that is in use beyond the guarantee, by weight.
	borrowed float64
}

func (s *State) claim(sh share, g *Gang) claim {
	c, l := claim{gang: g, filled: -1}, sh.ledger()
	usage := func(name corev1.ResourceName) int64 { return l.used.Get(name) + l.held.Get(name) }
	for _, a := range sh.queue.Guaranteed {
		if guaranteed := sh.guaranteed(a.Name); guaranteed > 0 {
			c.filled = max(c.filled, float64(usage(a.Name))/float64(guaranteed))
		}
	}
	if c.filled < 0 || c.filled > 1 {
		c.filled = 1
	}
	for _, a := range s.cluster.capacity {
		if a.Name != corev1.ResourcePods {
			c.borrowed = max(c.borrowed, float64(usage(a.Name)-sh.guaranteed(a.Name))/float64(a.Value))
		}
	}
	switch {
	case sh.own:
	case sh.queue.Weight == 0:
		c.borrowed = math.Inf(1)
	default:
		c.borrowed /= float64(sh.queue.Weight)
	}
	return c
}

func (c claim) compare(other claim) int {
	return cmp.Or(cmp.Compare(c.filled, other.filled), cmp.Compare(c.borrowed, other.borrowed),
		c.gang.spec.Created.Compare(other.gang.spec.Created), c.gang.key.compare(other.gang.key))
}
