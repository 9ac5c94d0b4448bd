package migrate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/apis/v1alpha1"
)

// productLabel names the pool of a node that has no v1alpha1.PoolLabel, unless the scheduler's poolLabels say otherwise.
const productLabel = "nvidia.com/gpu.product"

// flavor is a ResourceFlavor, or the name of one that is not in the input.
type flavor struct {
	name string
	// nodeLabels is nil if the flavor is not in the input.
	nodeLabels *field
	selector   labels.Set
	// firstUse is nil if nothing has quota in the flavor.
	firstUse *field
	// crosses is a flavor that can have the same nodes, and that gets the pool, since a node is in only one.
	crosses *flavor
	// pool is empty if the flavor's quota counts on all nodes.
	pool string
}

type resourceGroup struct {
	resources []corev1.ResourceName
	flavors   []*flavor
}

func (g resourceGroup) hasDevices() bool {
	return slices.ContainsFunc(g.resources, func(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") })
}

func (k *kueue) readFlavors() {
	for _, o := range k.all(flavorKind) {
		nodeLabels := o.spec().at("nodeLabels")
		k.flavors[o.Name] = &flavor{name: o.Name, nodeLabels: nodeLabels, selector: nodeLabels.labels()}
		o.spec().at("nodeTaints").lose("Muster goes by the taints that the nodes have: see that they have these")
		o.spec().at("tolerations").lose("Muster adds nothing to pods: put these into the pod templates")
		o.spec().at("topologyName").lose("workloads name a node label in muster.dev/topology-required or muster.dev/topology-preferred")
	}
}

func (k *kueue) useFlavor(named *field) *flavor {
	name := named.required(content.IsDNS1123Subdomain)
	if k.flavors[name] == nil {
		k.flavors[name] = &flavor{name: name}
	}
	f := k.flavors[name]
	f.firstUse = cmp.Or(f.firstUse, named)
	return f
}

// mayShareNodes is false for a flavor with no labels, which needs no pool.
func (f *flavor) mayShareNodes(other *flavor) bool {
	return len(f.selector) > 0 && len(other.selector) > 0 && !labels.Conflicts(f.selector, other.selector) && !labels.Equals(f.selector, other.selector)
}

// markCrossings finds the flavors that divide the same nodes in two ways, as spot or not for CPUs, and by model for GPUs.
// A pod gets one flavor of each group, so those of different groups do meet on a node.
func (m *member) markCrossings() {
	var withDevices, others []resourceGroup
	for _, group := range m.groups {
		if group.hasDevices() {
			withDevices = append(withDevices, group)
		} else {
			others = append(others, group)
		}
	}
	var earlier []*flavor
	for _, group := range slices.Concat(withDevices, others) {
		for _, f := range group.flavors {
			if i := slices.IndexFunc(earlier, func(e *flavor) bool { return e.crosses == nil && f.mayShareNodes(e) }); i >= 0 {
				f.crosses = cmp.Or(f.crosses, earlier[i])
			}
		}
		earlier = append(earlier, group.flavors...)
	}
}

// labelledPool is the pool that the flavor's nodes are in already, if its labels say so.
func (f *flavor) labelledPool() string {
	if len(f.selector) != 1 {
		return ""
	}
	return cmp.Or(f.selector[v1alpha1.PoolLabel], f.selector[productLabel])
}

func (k *kueue) choosePools() {
	for _, m := range k.members {
		m.markCrossings()
	}
	var pooled []*flavor
	for _, name := range slices.Sorted(maps.Keys(k.flavors)) {
		switch f := k.flavors[name]; {
		case f.firstUse == nil:
			f.nodeLabels.object.name().note("no ClusterQueue or Cohort in the input has quota in this flavor, so nothing is made of it")
		case f.nodeLabels == nil && !k.hasAlternative(f):
			f.firstUse.note("that ResourceFlavor is not in the input, so its quota counts on all nodes: add it if it has nodeLabels")
		case f.nodeLabels == nil:
			f.pool = k.freePool(f)
			f.firstUse.note("that ResourceFlavor is not in the input: add it, or label its nodes %s=%s", v1alpha1.PoolLabel, f.pool)
		case f.crosses != nil:
			f.nodeLabels.note("a node is in one pool, and these can be nodes of the flavor %s too, so this flavor's quota is added to the queues' totals: "+
				"pods that need these nodes have to select them", f.crosses.name)
		case len(f.selector) > 0:
			k.namePool(f, pooled)
			pooled = append(pooled, f)
		}
	}
}

// hasAlternative reports whether anything has quota for one of the flavor's resources in another flavor.
func (k *kueue) hasAlternative(f *flavor) bool {
	all := k.flavorResources()
	return slices.ContainsFunc(all, func(other flavorResource) bool {
		return other.flavor != f && slices.Contains(all, flavorResource{f, other.resource})
	})
}

func (k *kueue) namePool(f *flavor, earlier []*flavor) {
	if i := slices.IndexFunc(earlier, func(e *flavor) bool { return labels.Equals(e.selector, f.selector) }); i >= 0 {
		f.pool = earlier[i].pool
		f.nodeLabels.note("the flavor %s has the same nodes, so the quotas of both are added up in the pool %s", earlier[i].name, f.pool)
		return
	}
	if f.pool = f.labelledPool(); f.pool == "" {
		f.pool = k.freePool(f)
		f.nodeLabels.note("the flavor is the pool %s once you run this, and have new nodes labelled too: kubectl label nodes -l %s %s=%[1]s",
			f.pool, f.selector, v1alpha1.PoolLabel)
	}
	if i := slices.IndexFunc(earlier, f.mayShareNodes); i >= 0 {
		f.nodeLabels.note("a node that also has the labels of the flavor %s can be in only one of the pools %s and %s", earlier[i].name, earlier[i].pool, f.pool)
	}
}

func (k *kueue) freePool(f *flavor) string {
	return freeName(f.name, "flavor", content.LabelValueMaxLength, func(name string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(k.flavors)), func(other *flavor) bool { return other.pool == name || other.labelledPool() == name })
	})
}
