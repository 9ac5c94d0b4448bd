package promises

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// site is nodes that a whole gang may start on, and what its queue is guaranteed there.
type site struct {
	// pool is empty for nodes of any pools.
	pool       string
	nodes      []*corev1.Node
	guaranteed corev1.ResourceList
	// pooled has the resources that some queue is guaranteed in the pool. Only that pool's pods count in them.
	pooled sets.Set[corev1.ResourceName]
}

// sites has each pool. In a queue that lists none, a gang may also mix the pools that nobody is guaranteed.
func (h *history) sites(spec v1alpha1.QueueSpec) (sites []site) {
	byPool := map[string][]*corev1.Node{}
	for name, node := range h.nodes {
		pool, _ := h.poolOf(name)
		byPool[pool] = append(byPool[pool], node)
	}
	mixed := site{guaranteed: spec.Guaranteed}
	for pool, nodes := range byPool {
		at := site{pool, nodes, corev1.ResourceList{}, h.guaranteedIn(pool)}
		maps.Copy(at.guaranteed, spec.Guaranteed)
		for name := range at.pooled {
			delete(at.guaranteed, name)
			if amount, has := spec.Guaranteed[name+inPoolSuffix(pool)]; has {
				at.guaranteed[name] = amount
			}
		}
		if sites = append(sites, at); len(at.pooled) == 0 && len(spec.Pools) == 0 {
			mixed.nodes = append(mixed.nodes, nodes...)
		}
	}
	return append(sites, mixed)
}

func (h *history) guaranteedIn(pool string) sets.Set[corev1.ResourceName] {
	names := sets.New[corev1.ResourceName]()
	for _, versions := range h.queues {
		last := versions[len(versions)-1]
		for _, listed := range last.value.Pools {
			if last.until == never && listed.Name == pool {
				names.Insert(quota.ResourceNames(listed.Guaranteed)...)
			}
		}
	}
	return names
}

// covers reports whether the site's guarantee names some of a cost, and has room for that many more pods of it.
func (h *history) covers(at site, queue string, cost corev1.ResourceList, pods int) bool {
	bounds, named := corev1.ResourceList{}, false
	for name, amount := range at.guaranteed {
		if named = named || milli(cost, name) > 0; at.pooled.Has(name) {
			name += inPoolSuffix(at.pool)
		}
		bounds[name] = amount
	}
	return named && h.within(bounds, queue, withPool(cost, at.pool), pods)
}

// within reports whether the queue stays within all the bounds, with that many more pods.
func (h *history) within(bounds corev1.ResourceList, queue string, cost corev1.ResourceList, pods int) bool {
	var used corev1.ResourceList
	for _, p := range h.pods {
		if p.ours && p.holdsRoom() && (p.queue == queue || p.queue == "") {
			used = quota.Add(used, quota.Add(p.peak, h.deviceCharge(p, deviceUsers{}, 1)))
		}
	}
	for name, bound := range bounds {
		if each := milli(cost, name); each > 0 && (bound.MilliValue()-milli(used, name))/each < int64(pods) {
			return false
		}
	}
	return true
}

// roomFor returns how many pods like p the site has room for. Borrowers give up only what the guarantee names.
func (h *history) roomFor(p *pod, at site) (pods int) {
	tenants := map[string][]*pod{}
	for _, other := range h.pods {
		if !other.holdsRoom() {
			continue
		}
		if affinity := other.object.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
			return 0
		}
		tenants[other.node] = append(tenants[other.node], other)
	}
	selector, cost := labels.SelectorFromSet(p.object.Spec.NodeSelector), h.mostCost(p)
	borrows := func(tenant *pod) bool { return h.borrowsAll(tenant, cost, at.guaranteed) }
	for _, node := range at.nodes {
		if node.Spec.Unschedulable || len(node.Spec.Taints) > 0 || !selector.Matches(labels.Set(node.Labels)) {
			continue
		}
		fit := h.devicesFor(p, tenants[node.Name], borrows)
		for name := range p.peak {
			_, named := at.guaranteed[name]
			free := milli(node.Status.Allocatable, name)
			for _, tenant := range tenants[node.Name] {
				if !named || !borrows(tenant) {
					free -= milli(tenant.peak, name)
				}
			}
			if each := milli(p.peak, name); each > 0 {
				fit = min(fit, max(free, 0)/each)
			}
		}
		pods += int(fit)
	}
	return pods
}

// devicesFor returns for how many pods like p a node's borrowers have the devices. Free devices do not count: only
// an allocation shows that one is of a class.
func (h *history) devicesFor(p *pod, tenants []*pod, borrows func(*pod) bool) int64 {
	classes, kept := map[string]string{}, sets.New[string]()
	for _, tenant := range tenants {
		for _, devices := range h.devices[tenant.uid] {
			for id, d := range devices {
				if _, shared := classes[id]; shared || !borrows(tenant) {
					kept.Insert(id)
				}
				classes[id] = d.class
			}
		}
	}
	have, wanted := map[string]int64{}, map[string]int64{}
	for id, class := range classes {
		if !kept.Has(id) {
			have[class]++
		}
	}
	for _, class := range h.askedClasses(p) {
		wanted[class]++
	}
	fit := int64(unknown)
	for class, each := range wanted {
		fit = min(fit, have[class]/each)
	}
	return fit
}

// borrowsAll reports whether the pod borrows each guaranteed resource of a cost, whichever of them are lacking.
func (h *history) borrowsAll(p *pod, cost, guaranteed corev1.ResourceList) bool {
	has := quota.Add(p.request, h.deviceCharge(p, deviceUsers{}, 1))
	for name := range guaranteed {
		if milli(cost, name) > 0 && milli(has, name) == 0 {
			return false
		}
	}
	spec, _ := h.standaloneQueue(p.queue)
	return p.ours && !p.critical && h.guaranteedNothing(p.queue) && durationOf(spec.MinRuntime) == 0
}

// updateAsks notes a claim that is made for one pod, if any devices of its classes would do.
func (h *history) updateAsks(claim *resourcev1.ResourceClaim) {
	owner := metav1.GetControllerOfNoCopy(claim)
	if owner == nil || len(claim.Spec.Devices.Constraints) > 0 || claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "" {
		return
	}
	var classes []string
	for _, request := range claim.Spec.Devices.Requests {
		r := request.Exactly
		if r == nil || r.Count == 0 || r.Count > resourcev1.AllocationResultsMaxSize || len(r.Selectors) > 0 || r.AdminAccess != nil || r.Capacity != nil {
			return
		}
		classes = append(classes, slices.Repeat([]string{r.DeviceClassName}, int(r.Count))...)
	}
	if h.asks[owner.UID] == nil {
		h.asks[owner.UID] = map[types.UID][]string{}
	}
	h.asks[owner.UID][claim.UID] = classes
}

// askedClasses has a class once for each device.
func (h *history) askedClasses(p *pod) []string {
	return slices.Concat(slices.Collect(maps.Values(h.asks[p.uid]))...)
}

// claimsPlainly reports whether a waiting pod has no volumes, and only plain claims for devices.
func (h *history) claimsPlainly(p *pod) bool {
	return !claimsVolumes(p.object) && len(h.asks[p.uid]) == len(p.object.Spec.ResourceClaims)
}

// mostCost is what a waiting pod may be charged.
func (h *history) mostCost(p *pod) corev1.ResourceList {
	cost := p.peak
	for _, class := range h.askedClasses(p) {
		cost = quota.Add(cost, h.chargeOf(device{class: class}, p))
	}
	return cost
}
