package core_test

// This is the world's own account of roles and groups.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
)

// role has a controller of its own. A job that has roles takes its replicas and sizes from them.
type role struct {
	name                         string
	replicas, minimum, succeeded int
	size                         amounts
	// priority is added to the job's.
	priority  int32
	groupSize int
	groupKey  string
	// later creates pods only once the other roles have their minimums running, and gradual each once all before it run.
	indexed, leads, anywhere, later, gradual bool
}

func (r *role) wanted() int { return max(0, r.replicas-r.succeeded) }

func (r *role) together() int {
	if r == nil || r.succeeded > 0 {
		return 1
	}
	return max(1, r.groupSize)
}

func (r *role) goesAlone() bool {
	return r.together() == 1 && (r == nil || !r.indexed || r.groupSize <= 1)
}

func (r *role) needed() int { return min(r.minimum, r.wanted()/r.together()*r.together()) }

func (r *role) has(test func(*pod) bool) func(*pod) bool {
	return func(p *pod) bool { return p.role == r && test(p) }
}

func withRoles(roles ...*role) func(*job) {
	return func(j *job) {
		j.roles, j.replicas, j.minimum = roles, 0, 0
		for _, r := range roles {
			j.replicas, j.minimum = j.replicas+r.replicas, j.minimum+r.minimum
			j.gradual = j.gradual || r.later || r.gradual
		}
	}
}

func scaled(r *role, replicas int) func(*job) {
	return func(j *job) { j.replicas, r.replicas = j.replicas+replicas-r.replicas, replicas }
}

func (w *world) reconcileRoles(j *job) {
	for _, r := range j.roles {
		for j.count(r.has(isCurrent)) > r.wanted() {
			w.terminate(slices.MaxFunc(those(j.pods, r.has(isCurrent)), func(a, b *pod) int { return cmp.Compare(a.index, b.index) }))
		}
		awaited := func(other *role) bool { return !other.later && j.count(other.has(isRunning)) < other.needed() }
		starting := r.has(func(p *pod) bool { return isCurrent(p) && !isRunning(p) })
		for j.count(r.has(isCurrent)) < r.wanted() && (!r.later || !slices.ContainsFunc(j.roles, awaited)) && (!r.gradual || j.count(starting) == 0) {
			w.createMember(j, r)
		}
	}
}

// group is the same for the pods of a role that can be in one, on those nodes.
func (w *world) group(r *role, index int, node string) string {
	switch n := w.node(node); {
	case r.indexed && r.groupSize > 1:
		return fmt.Sprint(index / r.groupSize)
	case n != nil && r.groupSize > 1:
		return n.Labels[r.groupKey]
	default:
		return ""
	}
}

// groups counts a role's pods that pass the test, and its housed slots.
func (w *world) groups(j *job, r *role, test func(*pod) bool, holds []hold) map[string]int {
	counts := map[string]int{}
	for _, p := range those(j.pods, r.has(test)) {
		counts[w.group(r, p.index, p.on())]++
	}
	for _, s := range merged(holdsThat(holds, heldFor(j))).housed().forPods() {
		if s.role == r.name {
			counts[w.group(r, s.index, s.node)]++
		}
	}
	return counts
}

// lacks is how many pods in whole groups the job lacks of its minimums, with those pods and slots.
func (w *world) lacks(j *job, test func(*pod) bool, holds []hold) (lacking int) {
	if len(j.roles) == 0 {
		return max(0, j.needed()-j.count(test)-housed(holds, j))
	}
	total := 0
	for _, r := range j.roles {
		whole := 0
		for _, n := range w.groups(j, r, test, holds) {
			whole += n - n%r.together()
		}
		lacking, total = lacking+max(0, r.needed()-whole), total+max(whole, r.needed())
	}
	return lacking + max(0, j.needed()-total)
}

func (w *world) hasBrokenGroup(j *job) bool {
	return slices.ContainsFunc(j.roles, func(r *role) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(w.groups(j, r, isLive, nil))), func(n int) bool { return n%r.together() > 0 })
	})
}

// checkGroups is for a start: each pod's group is whole or has places for the rest, and keeps to one domain.
func (w *world) checkGroups(j *job, placed []*pod) {
	w.t.Helper()
	holds := w.sched.holds()
	for _, p := range those(placed, func(p *pod) bool { return p.role != nil }) {
		r, group := p.role, w.group(p.role, p.index, p.on())
		live, all := w.groups(j, r, isLive, nil)[group], w.groups(j, r, isLive, holds)[group]
		if all-all%r.together() < live {
			w.t.Fatalf("pod %s starts without the rest of its group:\n%s", p, w)
		}
		domains := sets.New[string]()
		for _, other := range those(j.pods, r.has(isLive)) {
			if n := w.node(other.on()); n != nil && w.group(r, other.index, n.Name) == group {
				domains.Insert(n.Labels[r.groupKey])
			}
		}
		if r.groupSize > 1 && len(domains) > 1 {
			w.t.Fatalf("the group of pod %s is in the domains %v:\n%s", p, sets.List(domains), w)
		}
	}
}

// checkGroupsGoWhole is for an eviction.
func (w *world) checkGroupsGoWhole(before snapshot, v victims) {
	w.t.Helper()
	for _, p := range v.pods {
		if p.role == nil || slices.Contains(before.terminating, p) {
			continue
		}
		if left := w.groups(v.job, p.role, isLive, nil)[w.group(p.role, p.index, p.node)]; left%p.role.together() > 0 || p.role.indexed && !p.role.goesAlone() && left > 0 {
			w.t.Fatalf("pod %s is evicted without the rest of its group:\n%s", p, w)
		}
	}
}

// askOfRoles is ask for a gang that has roles. Where its groups keep to domains it answers only for one role with no live pod.
func (w *world) askOfRoles(j *job) (n int, each amounts) {
	for _, r := range j.roles {
		waiting := j.count(r.has(isPending))
		if r.succeeded > 0 && !r.goesAlone() {
			return 0, amounts{}
		}
		if live := j.count(r.has(isLive)); r.later || r.gradual || r.groupKey != "" && (len(j.roles) > 1 || live > 0) ||
			r.together() > 1 && (live%r.together() > 0 || live+waiting != r.wanted() || r.indexed && live > 0) || live+waiting < r.needed() {
			return 0, amounts{}
		}
		// A role that loses a pod as it is scaled down is left with indexes of two groups here.
		if len(w.groups(j, r, isPending, nil))*r.together() > waiting && r.indexed && r.together() > 1 {
			return 0, amounts{}
		}
		if each = each.atLeast(r.size); waiting >= r.together() {
			n = max(n, r.together())
		}
	}
	each[podSlots] = 1
	lacking, own := w.lacks(j, isLive, nil), 0
	for _, r := range j.roles {
		own += max(0, r.needed()-j.count(r.has(isLive)))
	}
	// Groups may overshoot the part of a minimum that is no role's.
	if n == 0 || lacking > own {
		return 0, amounts{}
	}
	return cmp.Or(lacking, n), each
}

func (g generator) roles(t *rapid.T, j *job) {
	roles := make([]*role, rapid.IntRange(1, 3).Draw(t, "roles"))
	for i := range roles {
		r := &role{
			name: fmt.Sprint("r", i), size: g.size(t), groupSize: oneOf(t, "group size", 1, 1, 2, 2, 3), indexed: rapid.Bool().Draw(t, "indexed"),
			priority: oneOf[int32](t, "role priority", 0, 0, 0, -1), anywhere: oneIn(t, 6, "anywhere"),
		}
		groups := rapid.IntRange(1, 4-r.groupSize).Draw(t, "groups")
		r.replicas, r.minimum = groups*r.groupSize, rapid.IntRange(max(0, 1-i), groups).Draw(t, "needed groups")*r.groupSize
		if !r.anywhere && r.groupSize > 1 {
			r.groupKey = oneOf(t, "group topology", "", "rack", "host")
		}
		r.leads, r.later, r.gradual = i == 0 && r.replicas == 1, i > 0 && oneIn(t, 5, "later"), oneIn(t, 10, "gradual")
		roles[i] = r
	}
	j.gradual, j.revision, j.grouped = false, 0, false
	if withRoles(roles...)(j); j.minimum < j.replicas && !j.gradual && oneIn(t, 4, "more than the roles'") {
		j.minimum++
	}
}
