package engine

import (
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Legacy is what the order of the lines depends on, and no object in the cluster shows.
type Legacy struct {
	Pasts []quota.Past
	// Requeued has when gangs were last sent to the back of their priority.
	Requeued map[cluster.GangKey]time.Time
}

// Legacy is for the next leader.
func (s *State) Legacy() Legacy {
	legacy := Legacy{Pasts: s.Pasts(), Requeued: map[cluster.GangKey]time.Time{}}
	for _, g := range s.gangs {
		if at := g.past.Requeued(); !at.IsZero() {
			legacy.Requeued[g.Key()] = at
		}
	}
	return legacy
}

// Inherit is for when all queues and pods are set, best before Lead. A gang that has no pod just now gets its place when it does.
func (s *State) Inherit(legacy Legacy) {
	s.RestorePasts(legacy.Pasts)
	s.requeued = legacy.Requeued
	for key, at := range legacy.Requeued {
		if g := s.named(key); g != nil {
			g.past.Recall(at)
			s.retry(g)
		}
	}
}
