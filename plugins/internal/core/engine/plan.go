package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
)

// Assignment is a member's part in a plan.
type Assignment struct {
	Pod         *corev1.Pod
	Node, Queue string
	// Pool is empty for a node that is in none.
	Pool string
	// Devices has those that the plan gives the pod. It is nil for a pod that asks for none.
	Devices *cluster.Devices
	// BackfillUntil is set for a pod in room that is reserved for another gang.
	BackfillUntil time.Time
	// GangStarted is set for a pod that joins a gang whose run time counts from before.
	GangStarted time.Time
	// Protected means that the gang started as not preemptible.
	Protected bool
	Plan      *barrier.Plan
}

// Assignment returns false if the pod has no plan that can still succeed.
func (s *State) Assignment(uid types.UID) (Assignment, bool) {
	p := s.store.Pod(uid)
	plan := s.plans[p]
	if !plan.Holds() || !p.Node().Admits(p) {
		return Assignment{}, false
	}
	a := Assignment{
		Pod: p.Object, Node: p.Node().Name, Queue: p.Queue().Name, Pool: p.Pool().Name, Devices: p.Devices, BackfillUntil: p.BackfillUntil,
		Protected: p.AdmittedProtected, Plan: plan,
	}
	if since := p.Gang().RunsSince(); p.Queue().Tenure().Max > 0 && since.Before(p.RunsSince()) {
		a.GangStarted = since
	}
	return a, true
}

// start turns a placement into a plan for the members that exist, and slots for those that do not.
func (s *State) start(g *gang, start *decide.Start) {
	var members []*cluster.Pod
	for _, at := range start.Spots {
		if !at.Pod.Phantom {
			members = append(members, at.Pod)
		}
	}
	var plan *barrier.Plan
	if g.Need() > 0 {
		plan = barrier.New(g.Gang, members, nil, s.now().Add(g.past.Patience(start.Timeout)))
		g.starting = plan
		g.past.NotePlaced()
		s.effects.Placed = append(s.effects.Placed, effect.Grant{Subject: g.past.Subject(), Pods: len(start.Spots), Reason: start.Reason})
	} else {
		plan = barrier.New(g.Gang, members, g.starting, time.Time{})
	}
	if start.Standing == 0 && !g.past.Displaced(s.epoch) {
		// New work may make a borrower of a queue that once took back its guarantee.
		s.store.ForgetStandings(g.Queue())
	}
	s.spendSlots(g, start)
	for _, at := range start.Spots {
		p := at.Pod
		if p.Phantom {
			continue
		}
		s.store.Place(at.Spot, start.Standing, start.BackfillUntil)
		s.plans[p] = plan
		for _, host := range start.Hosts[p] {
			s.holds.Await(host, p)
		}
	}
	s.explain(g, explain.Explanation{})
	s.unsettle(g)
	s.news.TellSoon(news.Shifted, s.now())
}

// Arrive is for a member that has nothing left to do but bind.
func (s *State) Arrive(uid types.UID) {
	p := s.store.Pod(uid)
	if s.plans[p] == nil {
		return
	}
	for _, opened := range s.plans[p].Arrive(p) {
		for _, member := range opened.Members() {
			s.store.Commit(member)
		}
		if g := s.gang(opened.Gang()); g.starting == opened {
			g.starting = nil
			s.unsettle(g)
		}
	}
}

// abort leaves the members charged until each is returned.
func (s *State) abort(plan *barrier.Plan, setback barrier.Setback) {
	for _, ended := range plan.Abort(setback) {
		for _, p := range ended.Members() {
			s.store.Withdraw(p)
			s.awaitedChanged(p)
		}
		s.setBack(s.gang(ended.Gang()), setback)
	}
}

func (s *State) setBack(g *gang, setback barrier.Setback) {
	if s.unsettle(g); setback.Message != "" && g.past.SetBack() {
		s.explain(g, explain.Plainly(explain.Wait{Reason: v1alpha1.Starting, Message: setback.Message}))
	}
}

func (s *State) settlePlan(g *gang) {
	if s.store.Passed(g.starting.Deadline()) {
		s.abort(g.starting, barrier.Setback{Message: "not all members had their volumes and devices in time, so none was bound; the gang will be tried again"})
	}
}

// Return is for a member that was placed and will not be bound. It is pending again.
func (s *State) Return(uid types.UID, setback barrier.Setback) {
	p := s.store.Pod(uid)
	plan := s.plans[p]
	if plan == nil {
		return
	}
	g := s.gang(plan.Gang())
	room, hasSlot := hold.RoomFor(p, p.Node()), g.stranded.Has(p)
	if s.abort(plan, setback); plan.Open() {
		s.setBack(g, setback)
	}
	s.closePart(p)
	s.news.TellFreed(p.Node(), p.Queue())
	if !p.Finite {
		s.news.Tell(news.Lasting)
	}
	s.holds.Vacated(p)
	s.store.Return(p)
	s.retry(g)
	if plan.Displaced {
		return
	}
	// A gang that is partly bound is completed first.
	if partly := g.Count(cluster.Bound)+g.Count(cluster.Binding) > 0; !partly || g.Need() == 0 && !g.Broken() {
		g.vacate(room, uid)
		if g.Live() == 0 && g.Count(cluster.Leaving) == 0 {
			s.holds.ReleaseAll(g.Gang)
		}
		return
	}
	if g.past.NoteLoss(uid); !hasSlot {
		s.holds.Add(g.Gang, hold.Repair, room, "")
	}
	s.recheck(s.holds.Find(g.Gang, hold.Repair))
}

// leavePlan is for a member that is now bound, or gone.
func (s *State) leavePlan(p *cluster.Pod, isBound bool) {
	plan := s.plans[p]
	if isBound && plan.Open() {
		s.gang(plan.Gang()).past.ForgetSetbacks()
	}
	s.abort(plan, barrier.Setback{})
	s.closePart(p)
}

func (s *State) closePart(p *cluster.Pod) {
	plan := s.plans[p]
	g := s.gang(plan.Gang())
	delete(s.plans, p)
	if g.stranded.Has(p) {
		g.stranded.Delete(p)
		s.holds.Vacated(p)
	}
	if plan.Leave() && g.starting == plan {
		g.starting = nil
		s.retry(g)
	}
}
