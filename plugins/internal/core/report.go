package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

// report is the last snapshot.
type report struct {
	snapshot *board.Snapshot
	queues   map[*Queue]*board.Queue
}

// view is a gang as the last report showed it, but for its position.
type view struct {
	stale    bool
	status   visibilityv1alpha1.GangStatus
	name     string
	estimate time.Time
}

// Report returns the same snapshot as last time if nothing has changed.
func (s *State) Report() *board.Snapshot {
	s.Settle()
	changed := s.report.snapshot == nil || len(s.report.queues) != len(s.queues)
	for _, q := range s.queues {
		changed = changed || q.unreported
	}
	if !changed {
		return s.report.snapshot
	}
	next := report{&board.Snapshot{Version: 1}, make(map[*Queue]*board.Queue, len(s.queues))}
	if s.report.snapshot != nil {
		next.snapshot.Version += s.report.snapshot.Version
	}
	for _, name := range slices.Sorted(maps.Keys(s.queues)) {
		q := s.queues[name]
		reported := s.report.queues[q]
		if reported == nil || q.unreported {
			reported, q.unreported = s.reportQueue(q), false
		}
		next.queues[q], next.snapshot.Queues = reported, append(next.snapshot.Queues, reported)
	}
	s.report = next
	return next.snapshot
}

func (s *State) reportQueue(q *Queue) *board.Queue {
	shown := func(amounts Amounts) corev1.ResourceList {
		if !q.Limit.names(corev1.ResourcePods) && !q.Guaranteed.names(corev1.ResourcePods) {
			amounts = amounts.withoutPods()
		}
		return amounts.List()
	}
	valid := metav1.Condition{Type: v1alpha1.QueueValid, Status: metav1.ConditionTrue, Reason: "Valid"}
	if flaw := q.flaw(); flaw != nil {
		valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, flaw.reason, flaw.message
	}
	reported := &board.Queue{
		Name: q.Name, Exists: q.exists, Guaranteed: q.Guaranteed.List(), Limit: q.Limit.List(),
		Status: v1alpha1.QueueStatus{Used: shown(q.total.used), Reserved: shown(q.total.reserved), Conditions: []metav1.Condition{valid}},
	}

	gangs := s.listed(q)
	reported.Gangs = make([]visibilityv1alpha1.Gang, len(gangs))
	var inNamespace counter[string]
	for i, g := range gangs {
		gang := &reported.Gangs[i]
		gang.Name, gang.Namespace, gang.CreationTimestamp = g.view.name, g.key.Namespace, metav1.NewTime(g.spec.Created)
		gang.Status = g.view.status
		switch gang.Status.Phase {
		case visibilityv1alpha1.Pending:
			reported.Status.PendingGangs++
			inNamespace.add(gang.Namespace, 1)
			gang.Status.Position, gang.Status.PositionInNamespace = int32(i+1), int32(inNamespace[gang.Namespace])
		case visibilityv1alpha1.Running:
			reported.Status.RunningGangs++
		}
	}
	return reported
}

// listed returns the gangs that users see, in the board's order and with fresh views.
func (s *State) listed(q *Queue) []*Gang {
	var waiting []entry
	var others []*Gang
	for g := range q.gangs {
		if !g.visible() || s.shadowed(g) {
			continue
		}
		if g.view.stale {
			g.refreshView()
		}
		if g.view.status.Phase == visibilityv1alpha1.Pending {
			waiting = append(waiting, entry{g.rank(false), g})
		} else {
			others = append(others, g)
		}
	}
	slices.SortFunc(waiting, entry.compare)
	slices.SortFunc(others, func(a, b *Gang) int {
		return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.view.name, b.view.name))
	})
	gangs := make([]*Gang, 0, len(waiting)+len(others))
	for _, e := range waiting {
		gangs = append(gangs, e.gang)
	}
	return append(gangs, others...)
}

func (g *Gang) visible() bool { return len(g.members) > g.leaving || g.evicting > 0 || g.hold != nil }

// shadowed reports whether a newer gang has the same name.
func (s *State) shadowed(g *Gang) bool {
	return slices.ContainsFunc(s.namesakes[g.visibleName()], func(other *Gang) bool {
		return other != g && other.visible() && cmp.Or(other.spec.Created.Compare(g.spec.Created), other.key.compare(g.key)) > 0
	})
}

// maxAwaitedNames is how many awaited pods a gang's status names.
const maxAwaitedNames = 10

func (g *Gang) refreshView() {
	wait := g.wait()
	status := visibilityv1alpha1.GangStatus{
		Queue: g.queue.Name, Priority: g.priority, Phase: visibilityv1alpha1.Pending,
		MinMember: int32(g.minimum()), Members: int32(len(g.pending) + g.live()), Bound: int32(g.bound),
		Requests: g.requests().withoutPods().List(),
		Reason:   wait.Reason, Message: wait.Message, Shortfall: g.explanation.shortfall,
	}
	switch {
	case g.running:
		status.Phase = visibilityv1alpha1.Running
	case g.evicting > 0 && g.live() == 0:
		status.Phase = visibilityv1alpha1.Evicting
	case wait.Reason == "" && g.placed > 0:
		status.Reason, status.Message = v1alpha1.Starting, "its pods are being bound"
	case wait.Reason == "":
		status.Reason, status.Message = v1alpha1.Starting, "it is about to be tried"
	}
	if status.Phase == visibilityv1alpha1.Pending && !g.view.estimate.IsZero() {
		status.EstimatedStart = new(metav1.NewTime(g.view.estimate))
	}
	if h := g.hold; h != nil && len(h.awaited) > 0 {
		status.Awaiting = &visibilityv1alpha1.Awaiting{Count: int32(len(h.awaited))}
		for _, p := range h.awaitedPods() {
			if p.Object.Namespace == g.key.Namespace && len(status.Awaiting.Pods) < maxAwaitedNames {
				status.Awaiting.Pods = append(status.Awaiting.Pods, p.Object.Name)
			}
		}
	}
	g.view.status, g.view.name, g.view.stale = status, g.key.GangName(), false
}

// requests is what the minimum asks for. Members that do not exist yet count like the last that does.
func (g *Gang) requests() (sum Amounts) {
	missing := g.minimum()
	pods := g.livePods()
	for _, p := range g.pending {
		if len(pods) < missing && g.mayBind(p) {
			pods = append(pods, p)
		}
	}
	if len(pods) == 0 {
		pods = g.podsThat(func(*Pod) bool { return true })
	}
	for i, p := range pods[:min(len(pods), missing)] {
		n := 1
		if i == len(pods)-1 {
			n = missing - i
		}
		sum = sum.Plus(p.Request.times(n))
	}
	return sum.atLeast(g.spec.Floor)
}
