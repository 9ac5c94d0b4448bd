package whatif

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// Setting is what a question is answered with. Its State must get no event meanwhile.
type Setting struct {
	State  *engine.State
	Placer fit.Placer
	// Budgets returns those of a namespace. It may be nil.
	Budgets func(namespace string) []preempt.Budget
	// More reports whether there is time for another turn.
	More func() bool
}

// stage is the cluster after the decisions so far, if all that they wait for were done at once: victims are gone, and
// members are bound.
type stage struct {
	Setting
	*engine.Rehearsal
	view  fit.View
	holds *hold.Book
	// blocking has the gangs that were left waiting at the head of a StrictFIFO line.
	blocking []order.Place
}

func newStage(setting Setting) (_ *stage, end func()) {
	s := &stage{Setting: setting, Rehearsal: setting.State.Rehearse(), view: setting.State.View()}
	undo := s.aside()
	return s, func() {
		undo()
		s.End()
	}
}

// aside returns what takes back all that is done from now on.
func (s *stage) aside() (undo func()) {
	view, holds, supposed, placed := s.view, s.holds, s.Mark(), s.Placer.Mark()
	s.holds = s.view.Holds.Fork()
	s.view.Holds = &s.holds.List
	return func() {
		s.Placer.Undo(placed)
		s.Undo(supposed)
		s.view, s.holds = view, holds
	}
}

func (s *stage) remove(p *cluster.Pod) {
	if p.Phase() == cluster.Gone {
		return
	}
	if p.Node() != nil {
		s.Placer.Vacate(p, p.Node().Name)
	}
	s.holds.Vacated(p)
	s.Remove(p)
}

// replace plays the owner of a bound pod that is deleted.
func (s *stage) replace(p *cluster.Pod) {
	next, object := p.PodSpec, *p.Object
	object.Spec.NodeName, object.Status = "", corev1.PodStatus{}
	// The new pod gets such a volume of its own, wherever it goes.
	object.Spec.Volumes = slices.DeleteFunc(slices.Clone(object.Spec.Volumes), func(v corev1.Volume) bool { return v.Ephemeral != nil })
	next.Object, next.NodeName, next.Admitted, next.AdmittedPool, next.Devices = &object, "", "", "", p.Devices.ToCome()
	s.remove(p)
	s.AddPod(next)
}

// carryOut does what the engine would, and notes what becomes of the gang.
func (s *stage) carryOut(d decide.Decision, f *fate) {
	for _, h := range d.Displace {
		s.holds.Drop(h.Gang(), func(slot *hold.Slot) bool { return slot.Hold() == h })
	}
	for _, victim := range d.Evict {
		s.evict(victim, f)
	}
	for _, h := range d.Release {
		s.holds.Release(h)
	}
	s.holds.Drop(d.Gang, sets.New(d.Drop...).Has)
	for _, move := range d.Move {
		s.holds.Move(move.Slot, move.To)
	}
	if d.Keep != nil {
		draft := *d.Keep
		draft.Awaited = slices.DeleteFunc(slices.Clone(draft.Awaited), func(p *cluster.Pod) bool { return p.Node() == nil })
		s.holds.Keep(d.Gang, draft)
	}
	for _, room := range d.Bulk {
		s.holds.Add(d.Gang, hold.MinResources, room, "")
	}
	if d.Start != nil {
		s.start(d.Start, f)
	}
	s.holds.Touch()
}

func (s *stage) evict(victim preempt.Victim, f *fate) {
	f.noteVictim(victim)
	if victim.Whole {
		s.holds.ReleaseAll(victim.Gang)
	}
	for _, p := range victim.Pods {
		if victim.Gang == f.gang {
			s.replace(p)
		} else {
			s.remove(p)
		}
	}
}

// seeOff is for the pods in the gang's room that are leaving anyway.
func (s *stage) seeOff(awaited []*cluster.Pod, why explain.Explanation, f *fate) {
	for _, p := range awaited {
		if p.Exiting() {
			f.noteExit(moment.Latest(p.GoneBy(), s.view.Now()), why)
			s.remove(p)
		}
	}
}

func (s *stage) start(start *decide.Start, f *fate) {
	g, rooms := f.gang, (&fit.Placement{Spots: start.Spots}).Rooms()
	spent := hold.Match(rooms, slices.DeleteFunc(s.holds.PodSlots(g), start.Provided.Has))
	s.holds.Drop(g, sets.New(spent...).Has)
	running := g.Live() > 0
	for i, at := range start.Spots {
		f.noteSpot(at)
		if running && spent[i] == nil {
			s.holds.FillBulk(g, at.Node, at.Request)
		}
		if at.Pod.Phantom {
			s.holds.Add(g, hold.Repair, rooms[i], "")
			continue
		}
		s.Placer.Occupy(rooms[i].Like, at.Node.Name, at.Request)
		s.Bind(at.Spot)
		for _, host := range start.Hosts[at.Pod] {
			s.holds.Await(host, at.Pod)
		}
	}
}
