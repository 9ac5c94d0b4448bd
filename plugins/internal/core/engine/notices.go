package engine

import (
	"reflect"
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/hold"
)

func (s *State) explain(g *gang, e explain.Explanation) {
	if last := g.explanation; e.Reason == last.Reason && e.Gist == last.Gist {
		e.Message = last.Message
		if e.Shortfall == last.Shortfall || reflect.DeepEqual(e.Shortfall, last.Shortfall) {
			return
		}
	}
	g.explanation = e
	s.changed(g)
}

// changed is for whatever users see of a gang.
func (s *State) changed(g *gang) {
	s.reporter.Changed(g.Gang)
	s.journal.Changed(g.Gang, &g.told, g.explanation.Wait)
	s.wanting.Note(g.Gang, g.explanation.Reason)
	s.sharesChanged(g.Queue())
	if s.leading && len(g.Pending())+g.Underway() > 0 {
		s.effects.Explain = append(s.effects.Explain, g.Key())
	}
}

func (s *State) divideDemand() {
	s.wanting.Divide(answers{s}.Place, func(g *cluster.Gang) { s.changed(s.gang(g)) })
}

// wait returns the gang's explanation, with what else its user should know.
func (s *State) wait(g *gang) explain.Explanation {
	e := g.explanation
	if e.Reason == v1alpha1.WaitingForVictims && g.Live() == 0 && s.holds.UnderRepair(g.Gang) {
		return e.And(explain.RepairNote)
	}
	if e.Reason != v1alpha1.WaitingForQuota && e.Reason != v1alpha1.WaitingForNodes {
		return e
	}
	if e = e.And(g.Spec().RoomNote); g.past.PreemptsRarely() {
		e = e.And("after starts that failed, it preempts only every half hour")
	}
	if _, expedited := g.Expedited(); expedited > 0 {
		e = e.And("it is expedited")
	} else if s.holds.Find(g.Gang, hold.Reservation) == nil {
		e = e.And(s.notes.For(g.Gang))
	}
	if s.wanting.AdmitsNone(g.Gang) {
		e.Wait = s.wanting.DespiteNewNodes(g.Gang, e.Wait)
	}
	if h := s.holds.Find(g.Gang, hold.Reservation); !h.Evicts().IsZero() {
		return e.And("room is reserved for it until then")
	} else if h != nil {
		return e.And("it has waited so long that room is reserved for it as running pods end")
	}
	if paused := s.pauseOf(g); paused.of == g {
		return e.And("no pod that it waited for has ended within its queue's reservationTimeout, so others may use the room until " +
			paused.until.UTC().Format(time.RFC3339))
	}
	return e
}

// Notices returns a gang's wait and that of each of its unbound pods. A reason is empty if there is nothing to say yet.
func (s *State) Notices(key cluster.GangKey) (subject effect.Subject, wait explain.Wait, notices []effect.Notice) {
	g := s.named(key)
	if g == nil {
		return effect.Subject{}, explain.Wait{}, nil
	}
	if s.wanting.Unserved(g.Gang) {
		s.divideDemand()
	}
	wait = s.wait(g).Wait
	nominated := decide.Nominations(s.view, g.Gang)
	var forQuota explain.Wait
	beyond, ungrouped := s.wanting.PastLimit(g.Gang), decide.Ungrouped(g.Gang)
	if len(beyond) > 0 {
		forQuota = s.wanting.DespiteNewNodes(g.Gang, wait)
	}
	for _, p := range g.Pending() {
		notice := effect.Notice{Pod: p.Object, Wait: wait, Nominated: nominated[p]}
		if beyond.Has(p) {
			notice.Wait = forQuota
		}
		if ungrouped.Has(p) && slices.Contains(turnReasons, wait.Reason) {
			notice.Wait = decide.GroupShort(g.Gang, p)
		}
		if g.Spec().Problem.Reason == "" && !g.MayBind(p) && wait.Reason == "" {
			notice.Wait = explain.Waitf(v1alpha1.WaitingForMembers, "the pod belongs to an old revision, which does not start again")
		}
		notices = append(notices, notice)
	}
	if g.Count(cluster.Placed) > 0 {
		for _, p := range g.PodsThat(func(p *cluster.Pod) bool { return p.Phase() == cluster.Placed }) {
			notices = append(notices, effect.Notice{Pod: p.Object, Wait: s.plans[p].Wait(), Nominated: p.Nominated, Placed: true})
		}
	}
	return g.past.Subject(), wait, notices
}
