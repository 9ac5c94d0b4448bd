package core

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

const firstBackOff, longestBackOff = time.Second, 5 * time.Minute

// Plan is members that have their nodes and are charged. None binds until all that are required have arrived.
type Plan struct {
	gang    *Gang
	members []*Pod
	// required has the members of the minimum that have not arrived yet.
	required map[*Pod]struct{}
	// underway counts the members that are neither bound nor back.
	underway int
	// size counts the members of the minimum, which come first.
	size     int
	deadline time.Time

	open    bool
	aborted *Setback
	decided chan struct{}
}

// Setback is why a plan failed. The zero value is for a change in the cluster, after which the gang is tried again at once.
type Setback struct {
	// Message is set if trying again at once would fail in the same way.
	Message string
}

// Decided is closed once the plan is open or aborted.
func (plan *Plan) Decided() <-chan struct{} { return plan.decided }

// Open reports whether the members may bind. Once Decided is closed it never changes, and needs no lock.
func (plan *Plan) Open() bool { return plan.open }

func (plan *Plan) undecided() bool { return !plan.open && plan.aborted == nil }

func (plan *Plan) wait() Wait {
	if plan.aborted != nil && plan.aborted.Message != "" {
		return Wait{v1alpha1.Starting, plan.aborted.Message}
	}
	return Waitf(v1alpha1.Starting, "room is reserved for %s, and none binds until all have their volumes and devices", count(plan.size, "pod"))
}

// Assignment is a member's part in a plan.
type Assignment struct {
	Pod         *corev1.Pod
	Node, Queue string
	// BackfillUntil is set for a pod in room that is reserved for another gang.
	BackfillUntil time.Time
	Plan          *Plan
}

// Assignment returns false if the pod has no plan that can still succeed.
func (s *State) Assignment(uid types.UID) (Assignment, bool) {
	p := s.pods[uid]
	if p == nil || p.plan == nil || p.plan.aborted != nil || !p.node.admits(p) {
		return Assignment{}, false
	}
	return Assignment{p.Object, p.node.Name, p.queue.Name, p.BackfillUntil, p.plan}, true
}

// start turns a placement into a plan for the members that exist, and slots for those that do not.
func (s *State) start(g *Gang, spots []spot, timeout time.Duration, until time.Time) (placedNow []types.UID) {
	// Surplus that is placed before the minimum has arrived waits with it.
	plan, required := g.starting, g.starting == nil
	if required {
		timeout <<= min(g.attempts.setbacks, 6)
		plan = &Plan{gang: g, required: map[*Pod]struct{}{}, decided: make(chan struct{}), deadline: s.now.Add(timeout)}
		if g.need() > 0 {
			g.starting, g.attempts.announce = plan, g.attempts.announce || g.live() == 0
		}
	}
	s.useSlots(g, spots)
	for _, at := range spots {
		p := at.member
		if p.Phantom {
			continue
		}
		s.detach(p)
		p.state, p.plan, p.node, p.queue, p.recorded, p.started, p.BackfillUntil = placed, plan, at.node, g.queue, true, s.now, until
		s.attach(p)
		plan.members, placedNow = append(plan.members, p), append(placedNow, p.Object.UID)
		plan.underway++
		if required {
			plan.required[p] = struct{}{}
			plan.size++
		}
	}
	s.explain(g, explanation{})
	return placedNow
}

// useSlots spends one slot for each spot, at the same node where it can, and makes new ones for the phantoms.
func (s *State) useSlots(g *Gang, spots []spot) {
	if h := g.hold; h != nil {
		var at counter[*Node]
		for _, spot := range spots {
			at.add(spot.node, 1)
		}
		left := len(spots)
		for _, spent := range []func(*slot) bool{
			func(slot *slot) bool { return at[slot.node] > 0 },
			func(slot *slot) bool { return slot.node == nil },
			func(*slot) bool { return true },
		} {
			s.dropSlots(h, func(slot *slot) bool {
				if left == 0 || !spent(slot) {
					return false
				}
				left--
				at.add(slot.node, -1)
				return true
			})
		}
		s.Wake()
	}
	for _, spot := range spots {
		if spot.member.Phantom {
			s.addSlot(s.holdFor(g, repairing), spot.member, spot.node)
		}
	}
	switch h := g.hold; {
	case h == nil:
	case len(h.slots) == 0:
		s.release(h)
	default:
		h.unchecked = true
		if h.kind == starving || len(g.pending) <= len(spots) {
			s.holdFor(g, repairing)
		}
		for p := range h.awaited {
			if p.state != leaving {
				s.stopAwaiting(p)
			}
		}
	}
}

// Arrive is for a member that has nothing left to do but bind.
func (s *State) Arrive(uid types.UID) {
	p := s.pods[uid]
	if p == nil || p.plan == nil || !p.plan.undecided() {
		return
	}
	plan := p.plan
	if delete(plan.required, p); len(plan.required) > 0 {
		return
	}
	plan.open = true
	close(plan.decided)
	if g := plan.gang; g.starting == plan {
		g.starting = nil
		s.unsettle(g)
	}
}

// abort ends a plan that is not open yet. Its members stay charged until each is returned.
func (s *State) abort(plan *Plan, setback Setback) {
	if !plan.undecided() {
		return
	}
	plan.aborted = &setback
	close(plan.decided)
	s.setBack(plan.gang, setback)
}

func (s *State) setBack(g *Gang, setback Setback) {
	s.unsettle(g)
	if setback.Message == "" || s.now.Before(g.attempts.notBefore) {
		return
	}
	g.attempts.notBefore = s.now.Add(min(longestBackOff, firstBackOff<<min(g.attempts.setbacks, 16)))
	g.attempts.setbacks++
	s.explain(g, because(Wait{v1alpha1.Starting, setback.Message}))
}

func (s *State) settlePlan(g *Gang) {
	if plan := g.starting; plan != nil && plan.undecided() && !s.now.Before(plan.deadline) {
		s.abort(plan, Setback{"not all members had their volumes and devices in time, so none was bound; the gang will be tried again"})
	}
}

// strand is for a member whose node is lost while its bind is under way. It is owed the next node that fits from now,
// not from when that bind has failed.
func (s *State) strand(p *Pod) {
	g := p.gang
	if !p.plan.open || p.stranded || g.live() == 1 || g.live() > g.minimum() || g.hold != nil && g.hold.kind != repairing {
		return
	}
	p.stranded = true
	g.stranded++
	h := s.holdFor(g, repairing)
	s.addSlot(h, p, nil)
	s.await(h, p)
	s.recheck(h)
}

// Return is for a member that was placed and will not be bound. It is pending again.
func (s *State) Return(uid types.UID, setback Setback) {
	p := s.pods[uid]
	if p == nil || p.plan == nil {
		return
	}
	plan, g, node, hasSlot := p.plan, p.gang, p.node, p.stranded && p.gang.hold != nil
	if slices.Contains(plan.members[:plan.size], p) {
		s.abort(plan, setback)
	}
	if plan.aborted == nil {
		s.setBack(g, setback)
	}
	s.closePart(p)
	s.stopAwaiting(p)
	s.detach(p)
	like := p.phantom()
	p.BackfillUntil, p.started = time.Time{}, time.Time{}
	s.attachAsStored(p)
	// A gang that is partly bound is completed first.
	if g.need() > 0 && (g.bound > 0 || plan.open && g.placed > 0) && (g.hold == nil || g.hold.kind == repairing) {
		g.noteLoss(uid)
		if !hasSlot {
			s.addSlot(s.holdFor(g, repairing), like, node)
		}
		s.recheck(g.hold)
	} else if g.live() == 0 && g.leaving == 0 {
		s.release(g.hold)
	}
	s.forgetIfUnused(node)
	s.retry(g)
	if plan.underway == 0 || plan.aborted == nil {
		s.Wake()
	}
}

// leavePlan is for a member that is now bound, or gone.
func (s *State) leavePlan(p *Pod, isBound bool) {
	if isBound && p.plan.open {
		p.gang.attempts.setbacks = 0
	}
	s.abort(p.plan, Setback{})
	s.closePart(p)
}

func (s *State) closePart(p *Pod) {
	plan := p.plan
	if p.plan = nil; p.stranded {
		p.stranded = false
		plan.gang.stranded--
		s.stopAwaiting(p)
	}
	if plan.underway--; plan.underway == 0 && plan.gang.starting == plan {
		plan.gang.starting = nil
		s.retry(plan.gang)
	}
}
