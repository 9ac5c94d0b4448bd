package report

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// entry is a gang as the last snapshot showed it, but for its position.
type entry struct {
	*cluster.Gang
	name     types.NamespacedName
	queue    *quota.Queue
	estimate Estimate

	stale    bool
	status   visibilityv1alpha1.GangStatus
	place    order.Place
	requests resource.Amounts
}

// gains is what the gang would add to its user's share if it got room. It is nothing if room would not start it, or if it has that.
func (r *Reporter) gains(g *cluster.Gang) resource.Amounts {
	switch e := r.gangs[g]; e.status.Reason {
	case v1alpha1.WaitingForNodes, v1alpha1.WaitingForQuota:
		if r.cluster.Capacity().Covers(r.cluster.OnNodes(e.requests)) {
			return e.requests
		}
	case v1alpha1.Starting:
		return g.Asks().AtMost(e.requests)
	}
	return nil
}

func (r *Reporter) status(e *entry) visibilityv1alpha1.GangStatus {
	g, why := e.Gang, r.source.Explanation(e.Gang)
	victim := r.source.Recreating(g)
	status := visibilityv1alpha1.GangStatus{
		Queue: g.Queue().Name, User: g.Spec().User, Priority: g.Priority(), Phase: visibilityv1alpha1.Pending,
		MinMember: int32(g.Minimum()), Members: int32(len(g.Pending()) + g.Live() + g.Count(cluster.Withdrawn)), Bound: int32(g.Count(cluster.Bound)),
		Requests: e.requests.WithoutPods().List(),
		Reason:   why.Reason, Message: why.Message, Shortfall: why.Shortfall, Awaiting: r.awaiting(g),
	}
	switch {
	case g.Running():
		status.Phase = visibilityv1alpha1.Running
	case g.Evicting() > 0 && g.Live() == 0:
		status.Phase = visibilityv1alpha1.Evicting
	case victim != nil && why.Reason == v1alpha1.WaitingForMembers:
		status.Message = "it was evicted, and its owner has yet to create its pods again: " + why.Message
	case why.Reason == "" && g.Underway() > 0:
		status.Reason, status.Message = v1alpha1.Starting, "its pods are being bound"
	case why.Reason == "":
		status.Reason, status.Message = v1alpha1.Starting, "it is about to be tried"
	}
	if status.Phase == visibilityv1alpha1.Pending && !e.estimate.Start.IsZero() {
		status.EstimatedStart, status.EstimateLearned = new(metav1.NewTime(e.estimate.Start)), e.estimate.Learned
	}
	return status
}

// maxAwaitedNames is how many awaited pods a gang's status names.
const maxAwaitedNames = 10

func (r *Reporter) awaiting(g *cluster.Gang) *visibilityv1alpha1.Awaiting {
	var awaited sets.Set[*cluster.Pod]
	for _, h := range r.holds.Of(g) {
		if h.Kind() != hold.MinResources {
			awaited = awaited.Union(sets.New(h.Awaited()...))
		}
	}
	if len(awaited) == 0 {
		return nil
	}
	awaiting := &visibilityv1alpha1.Awaiting{Count: int32(len(awaited))}
	for _, p := range slices.SortedFunc(maps.Keys(awaited), cluster.OlderFirst) {
		if p.Object.Namespace == g.Key().Namespace && len(awaiting.Pods) < maxAwaitedNames {
			awaiting.Pods = append(awaiting.Pods, p.Object.Name)
		}
	}
	return awaiting
}

// requests is what the minimum asks for. Members that do not exist yet count like the last that does, or did.
func requests(g *cluster.Gang, victim *cluster.Pod) (sum resource.Amounts) {
	missing, pods := g.Minimum(), g.LivePods()
	var chosen []*cluster.Pod
	if g.Spec().Structured() {
		chosen = minimumOf(g, pods)
		pods, missing = chosen, max(missing, len(chosen))
	}
	for _, p := range g.Pending() {
		if len(pods) < missing && g.MayBind(p) && !slices.Contains(chosen, p) {
			pods = append(pods, p)
		}
	}
	if len(pods) == 0 {
		pods = g.PodsThat(func(*cluster.Pod) bool { return true })
	}
	if len(pods) == 0 && victim != nil {
		pods = []*cluster.Pod{victim}
	}
	for i, p := range pods[:min(len(pods), missing)] {
		n := 1
		if i == len(pods)-1 {
			n = missing - i
		}
		sum = sum.Plus(p.Request.Times(n))
	}
	return sum.AtLeast(g.Spec().MinResources)
}

// minimumOf returns the live members that the gang cannot do without, and those that would complete its minimum.
func minimumOf(g *cluster.Gang, live []*cluster.Pod) (pods []*cluster.Pod) {
	slices.Reverse(live)
	bound := g.BoundTally()
	for _, group := range lineup.Divide(g, live) {
		if !bound.Spare(group...) {
			pods = append(pods, group...)
		}
	}
	rest, _ := lineup.Arrange(g, g.Bindable())
	for _, group := range rest {
		pods = append(pods, group.Members...)
	}
	return pods
}
