package migrate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// What the Queue CRD allows.
const (
	maxPools         = 32
	maxPoolResources = 16
)

type flavorResource struct {
	flavor   *flavor
	resource corev1.ResourceName
}

func compareFlavorResources(a, b flavorResource) int {
	return cmp.Or(cmp.Compare(a.flavor.name, b.flavor.name), cmp.Compare(a.resource, b.resource))
}

// quota is what a member has of one resource in one flavor.
type quota struct {
	// stated is nil for a cohort that has only its children's quota.
	stated                       *field
	borrowingLimit, lendingLimit *resource.Quantity

	// total is the nominal quota of the member and of all below it. It becomes the guarantee.
	total resource.Quantity
	// withheld is the part of total that those below do not lend, and kept the part of the rest that the member does not.
	withheld, kept resource.Quantity
	// reach is the most that the member and those below it can use, with all others idle.
	reach resource.Quantity
	// limit is nil where the parent's says it all.
	limit *resource.Quantity
}

func plus(a, b resource.Quantity) resource.Quantity {
	sum := a.DeepCopy()
	sum.Add(b)
	return sum
}

func minus(a, b resource.Quantity) resource.Quantity {
	difference := a.DeepCopy()
	difference.Sub(b)
	return difference
}

func (k *kueue) readResourceGroups(m *member, groups *field) {
	for _, stated := range groups.list() {
		var group resourceGroup
		for _, name := range take[[]string](stated.at("coveredResources"), "a list of resource names") {
			group.resources = append(group.resources, corev1.ResourceName(name))
		}
		for _, quotas := range stated.at("flavors").list() {
			f := k.useFlavor(quotas.at("name"))
			group.flavors = append(group.flavors, f)
			for _, one := range quotas.at("resources").list() {
				m.readQuota(f, one)
			}
			for _, name := range group.resources {
				if m.quotas[flavorResource{f, name}] == nil {
					quotas.at("name").fail("the flavor has no quota for " + string(name) + ", which is among the coveredResources")
				}
			}
		}
		m.groups = append(m.groups, group)
	}
}

func (m *member) readQuota(f *flavor, stated *field) {
	key := flavorResource{f, corev1.ResourceName(stated.at("name").required(content.IsLabelKey))}
	if m.quotas[key] != nil {
		stated.at("name").fail("the flavor " + f.name + " has quota for it twice")
	}
	q := &quota{stated: stated, borrowingLimit: stated.at("borrowingLimit").quantity(), lendingLimit: stated.at("lendingLimit").quantity()}
	if nominal := stated.at("nominalQuota").quantity(); nominal != nil {
		q.total = *nominal
	} else {
		stated.at("nominalQuota").fail("a quantity is required")
	}
	m.quotas[key] = q
}

// flavorResources returns all that anything has quota for.
func (k *kueue) flavorResources() []flavorResource {
	all := map[flavorResource]*quota{}
	for _, m := range k.members {
		maps.Copy(all, m.quotas)
	}
	return slices.SortedFunc(maps.Keys(all), compareFlavorResources)
}

func (m *member) flavorResources() []flavorResource {
	return slices.SortedFunc(maps.Keys(m.quotas), compareFlavorResources)
}

func (k *kueue) setQuotas() {
	for _, m := range k.members {
		if m.parent == nil {
			m.addUp()
			m.bound()
		}
	}
	all := k.flavorResources()
	for _, m := range k.members {
		m.setQuota()
		if !m.isCohort {
			m.forbidOthers(all)
		}
		m.noteGuaranteesOutsidePools(all)
		m.fitCRD()
	}
}

// addUp gives each cohort the quota of all below it.
func (m *member) addUp() {
	for _, child := range m.children {
		child.addUp()
		for key, below := range child.quotas {
			q := cmp.Or(m.quotas[key], &quota{})
			q.total, q.withheld = plus(q.total, below.total), plus(q.withheld, plus(below.withheld, below.kept))
			m.quotas[key] = q
		}
	}
	for _, q := range m.quotas {
		if lendable := minus(q.total, q.withheld); q.lendingLimit != nil && q.lendingLimit.Cmp(lendable) < 0 {
			q.kept = minus(lendable, *q.lendingLimit)
		}
	}
}

// bound finds the limits, from the top down.
func (m *member) bound() {
	for _, key := range m.flavorResources() {
		q := m.quotas[key]
		if m.parent == nil {
			q.reach, q.limit = q.total, &q.total
			q.noteLimitsWithoutCohort()
			continue
		}
		above := m.parent.quotas[key]
		withheldByOthers := minus(above.withheld, plus(q.withheld, q.kept))
		if q.reach = minus(above.reach, withheldByOthers); !withheldByOthers.IsZero() {
			q.limit = new(q.reach)
		}
		if q.borrowingLimit != nil {
			most := plus(q.total, *q.borrowingLimit)
			if q.limit == nil || most.Cmp(*q.limit) < 0 {
				q.limit = &most
			}
			if most.Cmp(q.reach) < 0 {
				q.reach = most
			}
		}
		if !q.kept.IsZero() {
			q.stated.at("lendingLimit").note("each other queue's limit leaves %s %s to this one, but several together can borrow that while it is idle: "+
				"it is then taken back by eviction", &q.kept, key.resource)
		}
	}
	for _, child := range m.children {
		child.bound()
	}
}

func (q *quota) noteLimitsWithoutCohort() {
	if q.stated != nil {
		const advice = "there is no cohort above to borrow from or lend to, so it has no effect"
		q.stated.at("borrowingLimit").lose(advice)
		q.stated.at("lendingLimit").lose(advice)
	}
}

// pool returns the entry of that name, which it adds at the end if need be.
func (m *member) pool(name string) v1alpha1.PoolQuota {
	pools := &m.queue.Spec.Pools
	if i := slices.IndexFunc(*pools, func(p v1alpha1.PoolQuota) bool { return p.Name == name }); i >= 0 {
		return (*pools)[i]
	}
	*pools = append(*pools, v1alpha1.PoolQuota{Name: name, Guaranteed: corev1.ResourceList{}, Limit: corev1.ResourceList{}})
	return (*pools)[len(*pools)-1]
}

// setQuota limits the total too, because a Queue is unlimited on the nodes of pools that it does not list.
func (m *member) setQuota() {
	spec := &m.queue.Spec
	spec.Guaranteed, spec.Limit = corev1.ResourceList{}, corev1.ResourceList{}
	for _, group := range m.groups {
		for _, f := range group.flavors {
			if f.pool != "" {
				m.pool(f.pool)
			}
		}
	}
	var unlimited []flavorResource
	for _, key := range m.flavorResources() {
		q, guaranteed, limits := m.quotas[key], spec.Guaranteed, []corev1.ResourceList{spec.Limit}
		if key.flavor.pool != "" {
			pool := m.pool(key.flavor.pool)
			guaranteed, limits = pool.Guaranteed, append(limits, pool.Limit)
		}
		guaranteed[key.resource] = plus(guaranteed[key.resource], q.total)
		if q.limit == nil {
			unlimited = append(unlimited, key)
			continue
		}
		for _, limit := range limits {
			limit[key.resource] = plus(limit[key.resource], *q.limit)
		}
	}
	for _, key := range unlimited {
		delete(spec.Limit, key.resource)
		if key.flavor.pool != "" {
			delete(m.pool(key.flavor.pool).Limit, key.resource)
		}
	}
}

// forbidOthers sets limits of 0, because a ClusterQueue gets nothing of what it does not list, and a Queue all of it.
func (m *member) forbidOthers(all []flavorResource) {
	pools := map[corev1.ResourceName][]string{}
	for key := range m.quotas {
		pools[key.resource] = append(pools[key.resource], key.flavor.pool)
	}
	for _, key := range all {
		switch own := pools[key.resource]; {
		case own == nil && key.resource == corev1.ResourcePods:
			// Kueue counts pods only where they are listed.
		case own == nil:
			m.queue.Spec.Limit[key.resource] = resource.Quantity{}
		case key.flavor.pool != "" && !slices.Contains(own, key.flavor.pool) && !slices.Contains(own, ""):
			m.pool(key.flavor.pool).Limit[key.resource] = resource.Quantity{}
		}
	}
}

func (m *member) noteGuaranteesOutsidePools(all []flavorResource) {
	for _, key := range m.flavorResources() {
		i := slices.IndexFunc(all, func(other flavorResource) bool { return other.resource == key.resource && other.flavor.pool != "" })
		if q := m.quotas[key]; i >= 0 && key.flavor.pool == "" && q.stated != nil && !q.total.IsZero() {
			q.stated.at("nominalQuota").note("the flavor %s has no pool, so this guarantees no %s in pools that have guarantees of their own, such as %s: "+
				"move the queue's share of those into its pools", key.flavor.name, key.resource, all[i].flavor.pool)
		}
	}
}

func (m *member) fitCRD() {
	spec := &m.queue.Spec
	for _, pool := range spec.Pools[min(len(spec.Pools), maxPools):] {
		m.name.note("a Queue lists at most %d pools, so %s is left out, and only the total limit holds there", maxPools, pool.Name)
	}
	spec.Pools = spec.Pools[:min(len(spec.Pools), maxPools)]
	for _, pool := range spec.Pools {
		names := terminal.Resources(pool.Guaranteed, pool.Limit)
		for _, name := range names[min(len(names), maxPoolResources):] {
			delete(pool.Guaranteed, name)
			delete(pool.Limit, name)
			m.name.note("a pool has at most %d resources, so %s is left out of %s, and only the total limit holds there", maxPoolResources, name, pool.Name)
		}
	}
}
