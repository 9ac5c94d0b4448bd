// Package composite reads a tree of Kubernetes' CompositePodGroups and PodGroups as the roles and groups of one gang.
package composite

import (
	"cmp"
	"fmt"
	"slices"

	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/explain"
)

// Resource is the one version that Kubernetes has of them.
var Resource = schedulingv1alpha3.SchemeGroupVersion.WithResource("compositepodgroups")

const (
	byParent = "parent"
	// deepest ends a cycle of parents.
	deepest = 8
)

// Indexers is for the caches of both kinds.
var Indexers = cache.Indexers{byParent: func(object any) ([]string, error) {
	child := object.(metav1.Object)
	if parent := ParentOf(child); parent != "" {
		return []string{cache.NewObjectName(child.GetNamespace(), parent).String()}, nil
	}
	return nil, nil
}}

// ParentOf is empty for a group that has none, and for any other kind of object.
func ParentOf(object metav1.Object) string {
	switch child := object.(type) {
	case *schedulingv1beta1.PodGroup:
		return ptr.Deref(child.Spec.ParentCompositePodGroupName, "")
	case *schedulingv1alpha3.CompositePodGroup:
		return ptr.Deref(child.Spec.ParentCompositePodGroupName, "")
	}
	return ""
}

// Trees is the caches of both kinds. Composites is nil where they cannot be read.
type Trees struct{ Groups, Composites cache.Indexer }

// Named returns nil for one that is not cached.
func (t Trees) Named(namespace, name string) *schedulingv1alpha3.CompositePodGroup {
	if t.Composites == nil {
		return nil
	}
	item, _, _ := t.Composites.GetByKey(cache.NewObjectName(namespace, name).String()) // An informer's store never fails.
	found, _ := item.(*schedulingv1alpha3.CompositePodGroup)
	return found
}

// Root returns the highest of the group's ancestors that asks anything of its children together. It is nil if none
// does, or if some ancestor cannot be found, which the error then says.
func (t Trees) Root(group *schedulingv1beta1.PodGroup) (root *schedulingv1alpha3.CompositePodGroup, err error) {
	name := ParentOf(group)
	for depth := 0; name != ""; depth++ {
		parent := t.Named(group.Namespace, name)
		switch {
		case t.Composites == nil:
			return nil, fmt.Errorf("PodGroup %q sets spec.parentCompositePodGroupName, but the cluster does not serve %s in %s, "+
				"or the scheduler may not list and watch them", group.Name, Resource.Resource, Resource.GroupVersion())
		case parent == nil:
			return nil, fmt.Errorf("the CompositePodGroup %q above PodGroup %q does not exist", name, group.Name)
		case depth == deepest:
			return nil, fmt.Errorf("the CompositePodGroups above PodGroup %q form a cycle, or are more than %d deep", group.Name, deepest)
		}
		if parent.Spec.SchedulingPolicy.Gang != nil || Topology(parent) != "" || Indivisible(parent) {
			root = parent
		}
		name = ParentOf(parent)
	}
	return root, nil
}

// Topology is the key of which all pods below share one value, if any. The API admits only one.
func Topology(c *schedulingv1alpha3.CompositePodGroup) string {
	if constraints := c.Spec.SchedulingConstraints; constraints != nil && len(constraints.Topology) > 0 {
		return constraints.Topology[0].Key
	}
	return ""
}

// Indivisible reports whether all pods below are evicted together.
func Indivisible(c *schedulingv1alpha3.CompositePodGroup) bool {
	return c.Spec.DisruptionMode != nil && c.Spec.DisruptionMode.All != nil
}

// MinCount is 1 for a group that is no gang.
func MinCount(group *schedulingv1beta1.PodGroup) int {
	if gang := group.Spec.SchedulingPolicy.Gang; gang != nil {
		return int(gang.MinCount)
	}
	return 1
}

// GroupTopology is like Topology.
func GroupTopology(group *schedulingv1beta1.PodGroup) string {
	if constraints := group.Spec.SchedulingConstraints; constraints != nil && len(constraints.Topology) > 0 {
		return constraints.Topology[0].Key
	}
	return ""
}

func needed(c *schedulingv1alpha3.CompositePodGroup) int {
	if gang := c.Spec.SchedulingPolicy.Gang; gang != nil {
		return int(gang.MinGroupCount)
	}
	return 1
}

func childrenIn[T metav1.Object](indexer cache.Indexer, parent metav1.Object) []T {
	items, _ := indexer.ByIndex(byParent, cache.MetaObjectToName(parent).String()) // It fails only without the index.
	children := make([]T, len(items))
	for i, item := range items {
		children[i] = item.(T)
	}
	return children
}

func olderFirst[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// Place returns the role of a group's pods. Where the group is one of more siblings than are needed, they are all one
// role, and ordinal is its place among them. It is negative for pods that make no group.
func (t Trees) Place(group *schedulingv1beta1.PodGroup) (role string, ordinal int) {
	parent := t.Named(group.Namespace, ParentOf(group))
	if parent == nil {
		return group.Name, -1
	}
	siblings := childrenIn[*schedulingv1beta1.PodGroup](t.Groups, parent)
	if len(siblings) <= needed(parent) {
		if GroupTopology(group) != "" {
			return group.Name, 0
		}
		return group.Name, -1
	}
	for _, sibling := range siblings {
		if olderFirst(sibling, group) < 0 {
			ordinal++
		}
	}
	return parent.Name, ordinal
}

// Role is one PodGroup, or several equal ones of which Needed have to start.
type Role struct {
	Name   string
	Groups []*schedulingv1beta1.PodGroup
	Needed int
}

// Roles returns them in a fixed order, and what keeps the tree from starting, if anything does.
func (t Trees) Roles(root *schedulingv1alpha3.CompositePodGroup) (roles []Role, problem explain.Wait) {
	queue := []*schedulingv1alpha3.CompositePodGroup{root}
	for i := 0; i < len(queue); i++ {
		c := queue[i]
		groups := slices.SortedFunc(slices.Values(childrenIn[*schedulingv1beta1.PodGroup](t.Groups, c)), olderFirst)
		// Each has one parent, so only the root can be met again.
		below := slices.DeleteFunc(childrenIn[*schedulingv1alpha3.CompositePodGroup](t.Composites, c),
			func(child *schedulingv1alpha3.CompositePodGroup) bool { return child.Name == root.Name })
		slices.SortFunc(below, olderFirst)
		queue, problem = append(queue, below...), cmp.Or(problem, check(root, c, groups, len(below)))
		if len(groups) > needed(c) {
			roles = append(roles, Role{c.Name, groups, needed(c)})
			continue
		}
		for j, group := range groups {
			roles = append(roles, Role{group.Name, groups[j : j+1], 1})
		}
	}
	return roles, problem
}

func check(root, c *schedulingv1alpha3.CompositePodGroup, groups []*schedulingv1beta1.PodGroup, composites int) explain.Wait {
	unlike := func(group *schedulingv1beta1.PodGroup) bool {
		return MinCount(group) != MinCount(groups[0]) || GroupTopology(group) != GroupTopology(groups[0])
	}
	switch children := len(groups) + composites; {
	case children < needed(c):
		return explain.Waitf(v1alpha1.WaitingForMembers, "CompositePodGroup %q has %d of the %d groups that must start together", c.Name, children, needed(c))
	case children > needed(c) && (composites > 0 || slices.ContainsFunc(groups, unlike)):
		return explain.Waitf(v1alpha1.InvalidSpec, "CompositePodGroup %q needs %d of its %d groups, which Muster can honour only "+
			"for PodGroups with the same minCount and topology", c.Name, needed(c), children)
	case Topology(c) != "" && Topology(c) != Topology(root):
		return explain.Waitf(v1alpha1.InvalidSpec, "CompositePodGroup %q sets spec.schedulingConstraints.topology, which Muster can honour "+
			"only on the topmost one, %q, and on PodGroups", c.Name, root.Name)
	}
	return explain.Wait{}
}
