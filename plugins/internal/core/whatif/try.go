package whatif

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/report"
	"muster.dev/muster/plugins/internal/core/resource"
)

// ErrTooSlow means that the time ran out before each gang had had a turn.
var ErrTooSlow = errors.New("the trial has used up its time: try fewer workloads or nodes at once")

const cutShort = "the trial has used up its time, so more pods may start than it shows, and some advice may be missing"

// PriorityClass is one that advice may name.
type PriorityClass struct {
	Name          string
	Value         int32
	NeverPreempts bool
}

// Try says what would become of the proposals if they were all submitted now. It names every victim.
func Try(setting Setting, proposals []Proposal, classes []PriorityClass) (visibilityv1alpha1.TrialStatus, error) {
	s, end := newStage(setting)
	defer end()
	fates := make([]*fate, len(proposals))
	for i, p := range proposals {
		if s.view.Gang(p.Key) != nil {
			return visibilityv1alpha1.TrialStatus{}, fmt.Errorf("the pods would join the gang %q, which exists: give theirs another name", p.Key.GangName())
		}
		// Its pods may be older than this moment, by the rounding of their times.
		p.Spec.Created = moment.Latest(p.Spec.Created, s.view.Now())
		fates[i] = &fate{gang: s.AddGang(p.Key, p.Spec, p.Pods), proposed: true}
	}
	slices.SortStableFunc(fates, func(a, b *fate) int { return s.Place(a.gang, false).Compare(s.Place(b.gang, false)) })
	return s.try(fates, classes)
}

// Advise is Try for a gang that exists and has pending pods.
func Advise(setting Setting, g *cluster.Gang, classes []PriorityClass) (visibilityv1alpha1.TrialStatus, error) {
	s, end := newStage(setting)
	defer end()
	return s.try([]*fate{{gang: g}}, classes)
}

func (s *stage) try(fates []*fate, classes []PriorityClass) (status visibilityv1alpha1.TrialStatus, _ error) {
	status.Outcome, status.Gangs = visibilityv1alpha1.Starts, make([]visibilityv1alpha1.TrialGang, len(fates))
	for i, f := range fates {
		status.Gangs[i] = asItAsks(f.gang)
	}
	finished := s.play(fates...)
	if slices.ContainsFunc(fates, func(f *fate) bool { return !f.over && f.pods == 0 }) {
		return visibilityv1alpha1.TrialStatus{}, ErrTooSlow
	}
	for i, f := range fates {
		f.fill(&status.Gangs[i])
		status.Outcome = worse(status.Outcome, f.outcome())
	}
	s.position(fates, status.Gangs)
	for i, f := range fates {
		if f.gang.Live() == 0 && f.pods == 0 {
			status.Gangs[i].Advice = s.advise(f, classes)
		}
	}
	if !finished || !s.More() {
		status.Warnings = append(status.Warnings, cutShort)
	}
	return status, nil
}

func asItAsks(g *cluster.Gang) visibilityv1alpha1.TrialGang {
	return visibilityv1alpha1.TrialGang{Name: g.Key().GangName(), Status: visibilityv1alpha1.GangStatus{
		Queue: g.Queue().Name, User: g.Spec().User, Priority: g.Priority(), Phase: visibilityv1alpha1.Pending,
		MinMember: int32(g.Minimum()), Members: int32(len(g.Pending()) + g.Live()), Bound: int32(g.Live()),
		Requests: report.Requests(g).WithoutPods().List(),
	}}
}

func (f *fate) fill(gang *visibilityv1alpha1.TrialGang) {
	status, why := &gang.Status, f.wait
	gang.Outcome, gang.Nodes, gang.Victims = f.outcome(), f.nodes, f.victims
	if status.Bound += int32(f.pods); gang.Outcome == visibilityv1alpha1.Waits && f.pods > 0 {
		why, status.EstimatedStart = f.forExits, new(metav1.NewTime(f.exits))
	} else if f.pods > 0 || f.gang.Running() {
		status.Phase = visibilityv1alpha1.Running
	}
	status.Members = max(status.Members, status.Bound)
	if gang.Outcome == visibilityv1alpha1.Never && (why.Reason == v1alpha1.WaitingForNodes || why.Reason == v1alpha1.WaitingForQuota) {
		why = why.And("it would not fit even if Muster ran nothing else")
	}
	status.Reason, status.Message, status.Shortfall = why.Reason, why.Message, why.Shortfall
}

func (s *stage) position(fates []*fate, gangs []visibilityv1alpha1.TrialGang) {
	waiting, statuses := map[*quota.Queue][]order.Place{}, map[*cluster.Gang]*visibilityv1alpha1.GangStatus{}
	for i, f := range fates {
		if status, q := &gangs[i].Status, f.gang.Queue(); status.Phase == visibilityv1alpha1.Pending {
			waiting[q], statuses[f.gang] = append(waiting[q], s.Place(f.gang, false)), status
		}
	}
	for q, places := range waiting {
		var inNamespace resource.Counter[string]
		for i, place := range s.Pending(q, places) {
			namespace := place.Gang.Key().Namespace
			if inNamespace.Add(namespace, 1); statuses[place.Gang] != nil {
				statuses[place.Gang].Position, statuses[place.Gang].PositionInNamespace = int32(i+1), int32(inNamespace[namespace])
			}
		}
	}
}
