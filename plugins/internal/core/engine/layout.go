package engine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// SetNode adds or updates a node.
func (s *State) SetNode(object *corev1.Node) {
	if n, changed := s.store.SetNode(object); changed {
		s.nodeChanged(n)
	}
}

// SetDevices sets what DRA gives out on a node, which need not exist.
func (s *State) SetDevices(node string, devices resource.Amounts) {
	if n := s.store.SetDevices(node, devices); n != nil {
		s.nodeChanged(n)
	}
}

// RemoveNode leaves the node's pods charged until they are gone too.
func (s *State) RemoveNode(name string) {
	if n := s.store.Node(name); n != nil {
		s.store.RemoveNode(n)
		s.nodeChanged(n)
	}
}

func (s *State) nodeChanged(n *cluster.Node) {
	s.layoutChanged()
	s.intruded(n)
	for _, slot := range s.holds.On(n) {
		if slot.Pool != n.Pool() {
			s.holds.Reprice(slot.Hold())
		}
	}
	for _, p := range slices.Clone(n.Pods()) {
		// Its group may be in another domain now.
		if p.Unrecorded() || p.Gang() != nil && p.Gang().Spec().Grouped() {
			s.memberChanged(p)
		}
		for _, h := range s.holds.Awaiting(p) {
			s.recheck(h)
		}
		if plan := s.plans[p]; plan != nil && !n.Admits(p) {
			s.abort(plan, barrier.Setback{})
			s.strand(p)
		}
	}
}

func (s *State) layoutChanged() {
	s.epoch.Events++
	s.holds.Touch()
	s.news.Tell(news.Everything)
	s.epoch.Layout = s.news.Latest()
}

// intruded is for a change to a node that no trial has seen.
func (s *State) intruded(n *cluster.Node) {
	for _, slot := range s.holds.On(n) {
		s.recheck(slot.Hold())
	}
	s.news.TellSoon(news.Shifted, s.now())
}

// SetQueue adds or updates a queue.
func (s *State) SetQueue(spec quota.Spec) {
	s.queues.Set(spec)
	s.queuesChanged()
}

// RemoveQueue leaves the queue's pods charged to its name.
func (s *State) RemoveQueue(name string) {
	s.queues.Remove(name)
	s.effects.DroppedQueues = append(s.effects.DroppedQueues, name)
	s.queuesChanged()
}

func (s *State) queuesChanged() {
	s.layoutChanged()
	s.queuesEdited = true
}

// linkQueues also runs when only a name has come or gone, which changes nothing for the other queues' gangs.
func (s *State) linkQueues() {
	if !s.queues.Stale() {
		return
	}
	if repriced := s.queues.Link(); repriced {
		s.store.Reprice()
		for _, h := range s.holds.All() {
			s.holds.Reprice(h)
		}
	}
	s.holds.Touch()
	maps.DeleteFunc(s.lines, func(_ *quota.Queue, l *line) bool { return len(l.Lanes()) == 0 && l.pause.of == nil })
	if !s.queuesEdited {
		return
	}
	s.queuesEdited = false
	s.reporter.TreeChanged()
	for q := range s.queues.All() {
		s.store.ForgetStandings(q)
	}
	for _, g := range slices.SortedFunc(maps.Values(s.gangs), byKey) {
		s.unsettle(g)
	}
	for _, h := range s.holds.All() {
		s.recheck(h)
	}
}
