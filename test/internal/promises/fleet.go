package promises

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
)

// addInPool counts each amount once more, under a name for that pool alone.
func addInPool(to corev1.ResourceList, pool string, amounts corev1.ResourceList) corev1.ResourceList {
	if pool == "" || len(amounts) == 0 {
		return to
	}
	both := corev1.ResourceList{}
	maps.Copy(both, to)
	for name, amount := range amounts {
		both[name+inPoolSuffix(pool)] = amount
	}
	return both
}

func inPoolSuffix(pool string) corev1.ResourceName { return corev1.ResourceName(" in pool " + pool) }

func withPool(amounts corev1.ResourceList, pool string) corev1.ResourceList {
	return addInPool(amounts, pool, amounts)
}

// flattened has the pools' limits and guarantees among the queue's own.
func flattened(spec v1alpha1.QueueSpec) v1alpha1.QueueSpec {
	for _, pool := range spec.Pools {
		spec.Limit, spec.Guaranteed = addInPool(spec.Limit, pool.Name, pool.Limit), addInPool(spec.Guaranteed, pool.Name, pool.Guaranteed)
	}
	return spec
}

// poolOf returns false for a node that has not been seen.
func (h *history) poolOf(name string) (pool string, known bool) {
	node, known := h.nodes[name]
	for _, key := range h.PoolLabels {
		if known {
			pool = cmp.Or(pool, node.Labels[key])
		}
	}
	return pool, known
}

// wrongPools finds the binds whose record names another pool than their node was in.
func (h *history) wrongPools() (found []suspicion) {
	for _, p := range h.pods {
		if due := p.bound + h.Lag; p.bind != 0 && p.nodesPool != nil && *p.nodesPool != p.pool && !h.excused(p.arrived-h.Lag, due) {
			found = append(found, suspect(CrashLosesNothing, p, due, "bound with a record of the pool %q, on a node of the pool %q", p.pool, *p.nodesPool))
		}
	}
	return found
}

// device is one that a pod has been given.
type device struct {
	class string
	// requested means that the pod asked for it as an extended resource, so that its request has it under that name.
	requested bool
}

// updateClaim notes the devices of each pod that the claim has ever been reserved for. A later allocation replaces an earlier.
func (h *history) updateClaim(claim *resourcev1.ResourceClaim) {
	if h.updateAsks(claim); claim.Status.Allocation == nil {
		return
	}
	classes, devices := map[string]string{}, map[string]device{}
	for _, request := range claim.Spec.Devices.Requests {
		if request.Exactly != nil {
			classes[request.Name] = request.Exactly.DeviceClassName
		}
		for _, sub := range request.FirstAvailable {
			classes[request.Name+"/"+sub.Name] = sub.DeviceClassName
		}
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if !ptr.Deref(result.AdminAccess, false) {
			id := strings.Join([]string{result.Driver, result.Pool, result.Device}, "/")
			devices[id] = device{classes[result.Request], claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"}
		}
	}
	for _, user := range claim.Status.ReservedFor {
		if h.devices[user.UID] == nil {
			h.devices[user.UID] = map[types.UID]map[string]device{}
		}
		h.devices[user.UID][claim.UID] = devices
	}
}

// deviceUsers has each queue's use of each device, since it is charged there only once.
type deviceUsers map[string]map[string]*deviceUse

type deviceUse struct {
	pods   int
	charge corev1.ResourceList
}

// deviceCharge returns what a pod's devices add to its queue's charge as it comes, or with -1 take off it as it goes.
func (h *history) deviceCharge(p *pod, users deviceUsers, step int) (charge corev1.ResourceList) {
	for _, devices := range h.devices[p.uid] {
		for id, d := range devices {
			if users[id] == nil {
				users[id] = map[string]*deviceUse{}
			}
			use := users[id][p.queue]
			if use == nil {
				use = &deviceUse{charge: h.chargeOf(d, p)}
				users[id][p.queue], charge = use, quota.Add(charge, use.charge)
			}
			if use.pods += step; use.pods == 0 {
				delete(users[id], p.queue)
				charge = quota.Add(charge, use.charge)
			}
		}
	}
	return charge
}

func (h *history) chargeOf(d device, p *pod) corev1.ResourceList {
	charge := corev1.ResourceList{}
	for _, name := range []string{resourcev1.ResourceDeviceClassPrefix + d.class, h.extendedNames[d.class]} {
		if _, asked := p.request[corev1.ResourceName(name)]; name != "" && (!asked || !d.requested) {
			charge[corev1.ResourceName(name)] = *resource.NewQuantity(1, resource.DecimalSI)
		}
	}
	return withPool(charge, p.pool)
}

// repeats returns how much more some queues pay together than their parent does, which counts each device once.
// byPod is the part of it that came with p.
func (h *history) repeats(users deviceUsers, name corev1.ResourceName, below func(queue string) bool, p *pod) (all, byPod int64) {
	for id, uses := range users {
		var paid []int64
		for queue, use := range uses {
			if len(uses) > 1 && below(queue) {
				paid = append(paid, milli(use.charge, name))
			}
		}
		if len(paid) < 2 {
			continue
		}
		for _, amount := range slices.Sorted(slices.Values(paid))[1:] {
			all += amount
		}
		for _, devices := range h.devices[p.uid] {
			if _, has := devices[id]; has && uses[p.queue].pods == 1 {
				byPod += milli(uses[p.queue].charge, name)
			}
		}
	}
	return all, byPod
}
