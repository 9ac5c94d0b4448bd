package decide

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/lineup"
)

// MembersShort is for a gang that is not complete. It has no reason if only an old revision's pods are pending.
func MembersShort(g *cluster.Gang) explain.Wait {
	if g.Need() == 0 {
		if i := slices.IndexFunc(g.Pending(), g.MayBind); i >= 0 {
			return GroupShort(g, g.Pending()[i])
		}
		return explain.Wait{}
	}
	members, byRole := g.Available()
	var roles []string
	for i := range g.Spec().Roles {
		if role := &g.Spec().Roles[i]; role.Name != "" && byRole[role.Name] < g.MinimumOf(role) {
			roles = append(roles, fmt.Sprintf("%s: %d of %d exist", role.Name, byRole[role.Name], g.MinimumOf(role)))
		}
	}
	wait := explain.Waitf(v1alpha1.WaitingForMembers, "only %d of the %d pods that must start together exist", members, g.Minimum())
	switch desired := g.Spec().Desired; {
	case members > 0 && members == desired && g.HasRun() && belowOneGroup(g) != nil:
		return groupShort(belowOneGroup(g))
	case desired >= 0 && desired < g.Minimum():
		wait.Message = fmt.Sprintf("its minimum is %d pods that must start together, but the workload creates only %s at once", g.Minimum(), explain.Pods(desired))
	case members == 0 && g.Minimum() == 1:
		wait.Message = "it has no pod to start"
	case members == 0:
		wait.Message = fmt.Sprintf("it has none of the %d pods that must start together", g.Minimum())
	case members < g.Minimum():
	case len(roles) > 0:
		wait.Message = "some of the pods that must start together do not exist"
	default:
		wait.Message = fmt.Sprintf("it has %s, but they do not make up whole groups for its minimum of %d", explain.Pods(members), g.Minimum())
		if members >= desired && desired >= 0 {
			// The owner's note is about pods that it has not created.
			return wait
		}
	}
	wait = wait.And(strings.Join(roles, ", "))
	if gated := g.Count(cluster.Gated); gated > 0 && members == 0 {
		wait = wait.And("scheduling gates hold back " + explain.Pods(gated))
	} else if gated > 0 {
		wait = wait.And(fmt.Sprintf("scheduling gates hold back %d more", gated))
	}
	return wait.And(g.Spec().MembersNote)
}

// belowOneGroup returns the role that has all the pods that the owner wants, if those are fewer than a group.
func belowOneGroup(g *cluster.Gang) *cluster.Role {
	for i := range g.Spec().Roles {
		if role := &g.Spec().Roles[i]; role.Desired == g.Spec().Desired && role.Desired < role.Together() {
			return role
		}
	}
	return nil
}

// GroupShort is for a pending pod beyond the minimum, whose group cannot be whole.
func GroupShort(g *cluster.Gang, p *cluster.Pod) explain.Wait {
	wait := groupShort(g.Spec().Role(p.Role))
	if g.RollsOut() {
		return wait.And("a rollout needs a maxSurge of a whole group, or a maxUnavailable above 0")
	}
	return wait
}

func groupShort(role *cluster.Role) explain.Wait {
	wait := explain.Waitf(v1alpha1.WaitingForMembers, "pods start in whole groups of %d, and too few exist for another", role.GroupSize)
	if role.Desired > 0 && role.Desired%role.Together() > 0 {
		wait = wait.And(fmt.Sprintf("the workload asks for %d, which %s does not divide", role.Desired, v1alpha1.GroupSizeAnnotation))
	}
	if role.Name != "" {
		wait.Message = role.Name + ": " + wait.Message
	}
	return wait
}

// Ungrouped returns the pending pods beyond the minimum that no room would start, since their groups cannot be whole.
func Ungrouped(g *cluster.Gang) sets.Set[*cluster.Pod] {
	if !g.Spec().Grouped() {
		return nil
	}
	pods := sets.New(g.Bindable()...)
	minimum, surplus := lineup.Arrange(g, g.Bindable())
	if len(minimum) == 0 && g.Need() > 0 {
		return nil
	}
	for _, group := range slices.Concat(minimum, surplus) {
		pods.Delete(group.Members...)
	}
	return pods
}
