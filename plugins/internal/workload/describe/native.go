package describe

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/composite"
	"muster.dev/muster/plugins/internal/workload/role"
)

func (d *description) nativeGroup() *group {
	stored := d.readNativeGroup(d.key.Name)
	if stored == nil {
		return nil
	}
	g := groupOf(stored)
	d.own(schedulingv1beta1.SchemeGroupVersion.String(), g.source)
	return g
}

func groupOf(stored *schedulingv1beta1.PodGroup) *group {
	return &group{annotation.On("PodGroup", &stored.ObjectMeta), composite.MinCount(stored), "spec.schedulingPolicy.gang.minCount"}
}

// readAutomaticGroup adds what a Job asks of its own PodGroup. Its annotation comes before that one's minimum.
func (d *description) readAutomaticGroup() {
	if len(d.pods) == 0 || !d.AutomaticGroup(d.pods[0].Object) {
		return
	}
	stored := d.readNativeGroup(workload.NativeGroupName(d.pods[0].Object))
	if stored != nil && stored.Spec.SchedulingPolicy.Gang != nil && !d.Minimum.Set() {
		d.Minimum = groupOf(stored).statedMinimum()
	}
}

// readNativeGroup is for one that is a gang by itself. It returns nil if that is not cached.
func (d *description) readNativeGroup(name string) *schedulingv1beta1.PodGroup {
	stored, cached := workload.Named[*schedulingv1beta1.PodGroup](d.NativeGroups, d.key.Namespace, name)
	if !cached {
		return nil
	}
	d.checkNativeGroup(stored, d.pods)
	d.spec.RequiredTopology = composite.GroupTopology(stored)
	if composite.ParentOf(stored) != "" {
		if root, err := d.Trees().Root(stored); err != nil {
			d.spec.Provisional = true
			d.refuse(v1alpha1.WaitingForMembers, "%v", err)
		} else if root != nil {
			// Its pods are about to move to that one's gang.
			d.awaitOwner(cluster.GangKey{Kind: "CompositePodGroup", Name: root.Name})
		}
	}
	return stored
}

func (d *description) checkNativeGroup(group *schedulingv1beta1.PodGroup, pods []*cluster.Pod) {
	spec := &group.Spec
	unsupported := func(field string) {
		d.refuse(v1alpha1.InvalidSpec, "PodGroup %q sets spec.%s, which Muster cannot honour", group.Name, field)
	}
	if spec.SchedulingConstraints != nil && len(spec.SchedulingConstraints.Topology) > 1 {
		unsupported("schedulingConstraints.topology to more than one key")
	}
	if len(spec.ResourceClaims) > 0 {
		unsupported("resourceClaims")
	}
	if spec.PriorityClassName != "" && slices.ContainsFunc(pods, func(p *cluster.Pod) bool {
		return p.Waiting() && p.Object.Spec.PriorityClassName != spec.PriorityClassName
	}) {
		unsupported(fmt.Sprintf("priorityClassName to %q for pods that have another", spec.PriorityClassName))
	}
	d.spec.Indivisible = d.spec.Indivisible || spec.DisruptionMode != nil && spec.DisruptionMode.All != nil
}

func (d *description) composite() {
	root, c := d.Trees().Named(d.key.Namespace, d.key.Name), d.crew()
	if root == nil || root.UID != d.key.UID {
		d.read(false, c.owners, sources(d.present()))
		d.awaitOwner(cluster.GangKey{Kind: "CompositePodGroup", Name: d.key.Name})
		return
	}
	owner := annotation.On("CompositePodGroup", &root.ObjectMeta)
	d.own(composite.Resource.GroupVersion().String(), owner)
	roles, problem := d.Trees().Roles(root)
	byGroup := map[string][]*cluster.Pod{}
	for _, p := range d.pods {
		byGroup[workload.NativeGroupName(p.Object)] = append(byGroup[workload.NativeGroupName(p.Object)], p)
	}
	var children []source
	for _, r := range roles {
		for _, group := range r.Groups {
			children, d.children = append(children, groupOf(group).source), append(d.children, workload.NativeKey(group.Namespace, group.Name))
		}
	}
	d.read(false, slices.Concat([][]source{{owner}, children}, d.objectsOfAll(), [][]source{c.owners, sources(d.present())})...)
	d.spec.Problem, d.spec.RequiredTopology = cmp.Or(d.spec.Problem, problem), composite.Topology(root)

	d.rolesOfCrew(c)
	minimums, whole, indivisible := map[string]annotation.Count{}, 0, composite.Indivisible(root)
	for _, r := range roles {
		minimum := d.addChildren(r, byGroup)
		minimums[r.Name], whole = annotation.Count{Pods: minimum}, whole+minimum
		// Groups are evicted whole anyway.
		indivisible = indivisible || d.spec.Indivisible && len(r.Groups) == 1
		d.spec.Indivisible = false
	}
	// The tree says all that there is to say of roles and groups.
	d.GroupSize, d.GroupTopology = annotation.Stated[annotation.Counts]{}, annotation.Stated[string]{}
	d.Minimum = annotation.Stated[annotation.Counts]{Value: annotation.Counts{ByRole: minimums}, Source: owner, Key: "spec.schedulingPolicy"}
	d.spec.Indivisible, d.roles.Closed = indivisible, true
	d.creditRoles(1, d.successes(whole, c, root.CreationTimestamp.Time))
	if d.applyRoles(); root.DeletionTimestamp != nil {
		d.keepNothing()
	}
}

// addChildren makes a role of PodGroups, and returns its minimum.
func (d *description) addChildren(of composite.Role, byGroup map[string][]*cluster.Pod) int {
	size, key := composite.MinCount(of.Groups[0]), composite.GroupTopology(of.Groups[0])
	if !d.roles.Has(of.Name) {
		d.roles.Named(of.Name).Desired = role.Unknown
	}
	r := d.roles.Named(of.Name)
	if key != d.spec.RequiredTopology {
		r.GroupTopology = key
	}
	if len(of.Groups) > 1 || r.GroupTopology != "" {
		r.GroupSize = size
	}
	for _, group := range of.Groups {
		pods := byGroup[group.Name]
		d.checkNativeGroup(group, pods)
		waiting := slices.DeleteFunc(slices.Clone(pods), func(p *cluster.Pod) bool { return !p.Waiting() })
		if r.GroupSize > 0 && len(waiting) > size {
			d.refuse(v1alpha1.InvalidSpec, "PodGroup %q has more pods than its minCount of %d, which Muster cannot honour for a group that has "+
				"its own topology, or is one of more than its CompositePodGroup needs", group.Name, size)
		}
	}
	return of.Needed * size
}

// finished returns the gang's pods that have succeeded or failed.
func (d *description) finished() []*corev1.Pod {
	pods := d.Finished(d.key)
	for _, child := range d.children {
		pods = append(pods, d.Finished(child)...)
	}
	return pods
}
