package engine

import (
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/lineup"
)

// MayEnter says why a pod is not worth a scheduling cycle: its gang is refused or short of its minimum, or its queue
// has no quota for it and it has no right to get any. The reason is empty for a pod that is.
func (s *State) MayEnter(uid types.UID) explain.Wait {
	p := s.store.Pod(uid)
	if s.plans[p] != nil {
		return explain.Wait{}
	}
	s.Settle()
	if p == nil || p.Phase() != cluster.Pending {
		return explain.Waitf(v1alpha1.WaitingForMembers, "the pod is not a pending member of any gang")
	}
	g := s.gang(p.Gang())
	if refusal := decide.Refusal(s.view, g.Gang); refusal.Reason != "" {
		return refusal
	}
	if !s.inLine(g) && !lineup.Complete(g.Gang) {
		return decide.MembersShort(g.Gang)
	}
	d, _ := s.caseOf(g).Screen()
	return d.Wait.Wait
}

// Permit says why a placed pod must not go on to bind, and then calls its plan off.
func (s *State) Permit(uid types.UID) explain.Wait {
	s.Settle()
	p := s.store.Pod(uid)
	plan := s.plans[p]
	if !plan.Holds() {
		return explain.Waitf(v1alpha1.Starting, "the gang's plan no longer holds")
	}
	wait := decide.Permit(s.view, p)
	if wait.Reason != "" {
		s.abort(plan, barrier.Setback{})
	}
	return wait
}
