package whatif

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
)

// Drain says what would become of the gangs if the nodes were cordoned, and all their pods deleted but DaemonSets'.
func Drain(setting Setting, names []string) (status visibilityv1alpha1.DrainTrialStatus, _ error) {
	nodes := sets.New[*cluster.Node]()
	for _, name := range names {
		n := setting.State.View().Node(name)
		if n == nil || n.Object() == nil {
			return status, fmt.Errorf("node %q does not exist", name)
		}
		nodes.Insert(n)
	}
	setting.Placer = cordoned{setting.Placer, setting.State.View().View, nodes}
	s, end := newStage(setting)
	defer end()
	lost, warnings := podsOn(nodes)
	for n := range nodes {
		s.Cordon(n)
	}
	status.Outcome, status.Warnings, status.Gangs = visibilityv1alpha1.Starts, warnings, []visibilityv1alpha1.DrainedGang{}
	var fates []*fate
	for _, g := range slices.SortedFunc(maps.Keys(lost.members), func(a, b *cluster.Gang) int { return s.Place(a, false).Compare(s.Place(b, false)) }) {
		status.Gangs = append(status.Gangs, visibilityv1alpha1.DrainedGang{
			Namespace: g.Key().Namespace, Name: g.Key().GangName(), Queue: g.Queue().Name,
			MinMember: int32(g.Minimum()), Bound: int32(g.Live()), Lost: int32(len(lost.members[g])),
		})
		fates = append(fates, s.lose(g, lost.members[g]))
	}
	for _, p := range lost.others {
		s.remove(p)
	}
	s.relocate(nodes)
	if !s.play(fates...) {
		return visibilityv1alpha1.DrainTrialStatus{}, ErrTooSlow
	}
	for i, f := range fates {
		f.fillDrained(&status.Gangs[i])
		status.Outcome = worse(status.Outcome, status.Gangs[i].Outcome)
	}
	return status, nil
}

// deleted is the pods that a drain deletes: the live members of gangs, and all others.
type deleted struct {
	members map[*cluster.Gang][]*cluster.Pod
	others  []*cluster.Pod
}

func podsOn(nodes sets.Set[*cluster.Node]) (pods deleted, warnings []string) {
	pods.members = map[*cluster.Gang][]*cluster.Pod{}
	foreign := 0
	for n := range nodes {
		if n.Unreachable() {
			warnings = append(warnings, fmt.Sprintf("node %q is unreachable: its pods stay charged until they are deleted by force, which the trial takes for done", n.Name))
		}
		for _, p := range n.Pods() {
			switch owner := metav1.GetControllerOfNoCopy(p.Object); {
			case owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node"):
			case p.Gang() != nil && p.Live():
				pods.members[p.Gang()] = append(pods.members[p.Gang()], p)
			default:
				if pods.others = append(pods.others, p); p.Live() {
					foreign++
				}
			}
		}
	}
	if slices.Sort(warnings); foreign > 0 {
		warnings = append(warnings, fmt.Sprintf("%s of other schedulers would be deleted too, and may take some of the room", explain.Pods(foreign)))
	}
	return pods, warnings
}

// lose keeps the pods' quota for their replacements, as a repair does.
func (s *stage) lose(g *cluster.Gang, pods []*cluster.Pod) *fate {
	f := &fate{gang: g, lost: len(pods)}
	slices.SortFunc(pods, cluster.StartsFirst)
	replaced := 0
	for _, p := range pods {
		if !p.Replaced || g.Spec().Keep == 0 {
			s.remove(p)
			continue
		}
		s.holds.Add(g, hold.Repair, hold.RoomFor(p, nil), p.Object.UID)
		s.replace(p)
		replaced++
	}
	if replaced == 0 {
		f.stop(explain.Plainly(explain.Waitf(v1alpha1.WaitingForMembers, "no controller would replace its %s", explain.Pods(len(pods)))), true)
	}
	return f
}

// relocate gives free room to the firm holds that need a node, before any gang has a turn.
func (s *stage) relocate(drained sets.Set[*cluster.Node]) {
	s.holds.Touch()
	for _, h := range slices.Clone(s.holds.All()) {
		if h.Kind().Firm() && s.More() && slices.ContainsFunc(h.Slots(), func(slot *hold.Slot) bool { return !slot.Housed() || drained.Has(slot.Node) }) {
			s.carryOut(decide.Upkeep(s.view, h, s.Placer), nil)
		}
	}
}

func (f *fate) fillDrained(gang *visibilityv1alpha1.DrainedGang) {
	gang.Nodes, gang.Victims = f.nodes, f.victims
	gang.Placed = min(gang.Lost, max(0, int32(f.gang.Live())-(gang.Bound-gang.Lost)))
	switch {
	case gang.Placed < gang.Lost:
		gang.Outcome, gang.Reason, gang.Message = visibilityv1alpha1.Waits, f.wait.Reason, f.wait.Message
		if f.lasting {
			gang.Outcome = visibilityv1alpha1.Never
		} else if gang.Reason == "" {
			gang.Outcome, gang.Reason = visibilityv1alpha1.Never, v1alpha1.WaitingForMembers
			gang.Message = fmt.Sprintf("%s would not be replaced", explain.Pods(int(gang.Lost-gang.Placed)))
		}
	case len(f.victims) > 0:
		gang.Outcome = visibilityv1alpha1.Preempts
	default:
		gang.Outcome = visibilityv1alpha1.Starts
	}
}

// cordoned is a Placer that knows of cordons which the cluster does not have.
type cordoned struct {
	fit.Placer
	view  *cluster.View
	nodes sets.Set[*cluster.Node]
}

func (c cordoned) refuses(n *cluster.Node, p *cluster.Pod) bool {
	return c.nodes.Has(n) && !n.Admits(p)
}

func (c cordoned) Place(w fit.Wish) (fit.Placed, bool) {
	except := w.Except
	w.Except = func(node string) bool { return c.refuses(c.view.Node(node), w.Pod) || except != nil && except(node) }
	return c.Placer.Place(w)
}

func (c cordoned) Explain(w fit.Wish) fit.Verdict {
	all := w.Among
	if all == nil {
		all = c.view.Nodes()
	}
	w.Among = slices.DeleteFunc(slices.Clone(all), func(n *cluster.Node) bool { return c.refuses(n, w.Pod) })
	verdict := fit.Verdict{Constraints: map[string]int{}}
	if len(w.Among) > 0 {
		verdict = c.Placer.Explain(w)
	}
	if drained := len(all) - len(w.Among); drained > 0 {
		verdict.Nodes, verdict.Constraints["node(s) would be drained"] = len(all), drained
	}
	return verdict
}
