package devices

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Keep takes the devices that a slot was planned with, whoever has them now.
func (t *Trial) Keep(like *cluster.Pod) {
	before := t.kept
	for _, device := range like.Devices.All() {
		if device.Result != nil && (!device.Claim.Named || !slices.ContainsFunc(before, of(device.Claim))) {
			t.use(device.Result, 1)
			t.kept = append(t.kept, device)
		}
	}
	t.undos = append(t.undos, func() { t.kept = before })
}

// of matches the devices of a shared claim. A phantom of its owner has the same claim, but only for its spec.
func of(claim cluster.Claim) func(cluster.Device) bool {
	return func(device cluster.Device) bool { return device.Claim.Named && device.Claim.UID == claim.UID }
}

// awaited reports whether a slot counts on a shared claim's devices coming free. A new user would keep them taken.
func (t *Trial) awaited(claim allocated) bool {
	return claim.Named && slices.ContainsFunc(t.kept, func(kept cluster.Device) bool {
		inTheWay := func(result resourcev1.DeviceRequestAllocationResult) bool {
			return takes(&result) && idOf(&result) == idOf(kept.Result) && (result.ShareID == nil || t.oversubscribed(&result))
		}
		return !of(claim.Claim)(kept) && takes(kept.Result) && slices.ContainsFunc(claim.allocation.Devices.Results, inTheWay)
	})
}

// oversubscribed reports whether more of a device's capacity is consumed or kept than it has.
func (t *Trial) oversubscribed(share *resourcev1.DeviceRequestAllocationResult) bool {
	consumed := t.consumedOf(idOf(share))
	for _, slice := range t.stock.pools[poolOf(share)] {
		for _, device := range slice.Spec.Devices {
			for name, capacity := range device.Capacity {
				if device.Name == share.Device && consumed[name] != nil && consumed[name].Cmp(capacity.Value) > 0 {
					return true
				}
			}
		}
	}
	return false
}

// keptElsewhere reports whether a slot has planned a shared claim with devices that do not serve the node. To allocate
// it there would shut the slot's pod out.
func (t *Trial) keptElsewhere(claim cluster.Claim, node string) bool {
	return claim.Named && slices.ContainsFunc(t.kept, func(kept cluster.Device) bool {
		pool := poolOf(kept.Result)
		return of(claim)(kept) && !slices.Contains(t.stock.poolsOn[node], pool) && !slices.Contains(t.stock.poolsOn[""], pool)
	})
}
