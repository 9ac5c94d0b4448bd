package cluster

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/quota"
)

// Supposition changes the View for the length of a question, and changes it back. Nobody hears of that: it is charged
// to no meter and to no share's past. The Store must get no event before End.
type Supposition struct {
	store *Store
	undo  []func()
}

// Suppose is for a Store whose gangs are settled.
func (s *Store) Suppose() *Supposition {
	onCharge, end := s.onCharge, s.queues.Suppose()
	s.onCharge = nil
	return &Supposition{s, []func(){func() { s.onCharge = onCharge }, end}}
}

// Mark names the present for Undo.
func (s *Supposition) Mark() int { return len(s.undo) }

// Undo goes back to a mark.
func (s *Supposition) Undo(mark int) {
	for _, undo := range slices.Backward(s.undo[mark:]) {
		undo()
	}
	s.undo = s.undo[:mark]
}

// End leaves the View as it was.
func (s *Supposition) End() { s.Undo(0) }

func (s *Supposition) later(undo func()) { s.undo = append(s.undo, undo) }

// AddGang is for a key that is not known.
func (s *Supposition) AddGang(key GangKey, spec GangSpec, pods []PodSpec) *Gang {
	g := &Gang{key: key, members: map[types.UID]*Pod{}}
	s.store.gangs[key] = g
	s.later(func() { delete(s.store.gangs, key) })
	g.specify(spec, s.store.queues.Find(spec.Queue))
	for _, pod := range pods {
		s.AddPod(pod)
	}
	s.store.Settle(g)
	return g
}

// Describe is for a gang that runs nothing.
func (s *Supposition) Describe(g *Gang, spec GangSpec) {
	before, queue, priority := g.spec, g.queue, g.priority
	s.later(func() {
		g.specify(before, queue)
		g.priority = priority
	})
	g.specify(spec, s.store.queues.Find(spec.Queue))
	s.store.Settle(g)
}

func (g *Gang) specify(spec GangSpec, q *quota.Queue) {
	g.spec, g.queue = spec, q
	g.tallyAnew()
}

// AddPod is for an unbound pod of a gang that is known.
func (s *Supposition) AddPod(spec PodSpec) {
	p := s.store.AddPod(spec)
	s.later(func() { s.store.RemovePod(p) })
}

// Bind gives a pending pod its node.
func (s *Supposition) Bind(at Spot) {
	s.remember(at.Pod)
	s.later(func() { s.store.detach(at.Pod) })
	s.store.Place(at, 0, time.Time{})
	s.store.change(at.Pod, func() { at.Pod.phase = Bound })
}

// Remove is for a pod in any phase.
func (s *Supposition) Remove(p *Pod) {
	s.remember(p)
	s.store.RemovePod(p)
}

// remember has Undo put back a pod that is not counted by then.
func (s *Supposition) remember(p *Pod) {
	before, g := *p, p.gang
	var priority int32
	var runsSince time.Time
	if g != nil {
		priority, runsSince = g.priority, g.runsSince
	}
	s.later(func() {
		if *p, s.store.pods[before.Object.UID] = before, p; p.node != nil {
			s.store.nodes[p.node.Name] = p.node
		}
		if s.store.attach(p); g != nil {
			g.priority, g.runsSince = priority, runsSince
		}
	})
}

// Cordon is for a node that exists.
func (s *Supposition) Cordon(n *Node) {
	before, cordoned := n.object, *n.object
	cordoned.Spec.Unschedulable = true
	n.object, s.store.layout = &cordoned, layout{}
	s.later(func() { n.object, s.store.layout = before, layout{} })
}
