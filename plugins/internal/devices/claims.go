package devices

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// ClaimsOf returns the names of the pod's claims, as far as they are known yet.
func ClaimsOf(pod *corev1.Pod) (names []types.NamespacedName) {
	for i := range pod.Spec.ResourceClaims {
		if name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && name != nil {
			names = append(names, types.NamespacedName{Namespace: pod.Namespace, Name: *name})
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		names = append(names, types.NamespacedName{Namespace: pod.Namespace, Name: status.ResourceClaimName})
	}
	return names
}

// Leftovers returns the claims that kube-scheduler has made for an unbound pod's extended resources. The pod's status names
// none whose creation was cut short, and kube-scheduler refuses the pod for as long as one exists.
func (c *Catalog) Leftovers(p *cluster.Pod) (names []types.NamespacedName) {
	if p.Devices == nil || len(c.extended(p.Devices.Base)) == 0 {
		return nil
	}
	claims, _ := c.manager.ResourceClaims().List() // A cache never fails.
	for _, claim := range claims {
		if metav1.IsControlledBy(claim, p.Object) && forExtended(claim) {
			names = append(names, types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
		}
	}
	return names
}

// Claim returns nil for one that does not exist.
func (c *Catalog) Claim(name types.NamespacedName) *resourcev1.ResourceClaim {
	claim, _ := c.manager.ResourceClaims().Get(name.Namespace, name.Name) // The cache has no other error.
	return claim
}

// current returns nil for a claim that is gone, also if another has its name.
func (c *Catalog) current(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	if now := c.Claim(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}); now != nil && now.UID == claim.UID {
		return now
	}
	return nil
}

// claimsIn returns each claim in the pod's spec once, and why the first that is missing is.
func (c *Catalog) claimsIn(pod *corev1.Pod) (claims []cluster.Claim, missing error) {
	for i := range pod.Spec.ResourceClaims {
		claim, err := c.lookUp(pod, &pod.Spec.ResourceClaims[i])
		switch {
		case err != nil && missing == nil:
			missing = err
		case claim != nil && !slices.ContainsFunc(claims, func(other cluster.Claim) bool { return other.UID == claim.UID }):
			claims = append(claims, cluster.Claim{ResourceClaim: claim, Named: !ownedBy(claim, pod) || c.hasSeveralUsers(claim)})
		}
	}
	return claims, missing
}

// hasSeveralUsers is true too of a claim that was made from a template, once a second pod names it.
func (c *Catalog) hasSeveralUsers(claim *resourcev1.ResourceClaim) bool {
	return c.users.RightOf(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}).Len() > 1
}

func ownedBy(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return resourceclaim.IsForPod(pod, claim, false) == nil
}

// lookUp returns nil for a claim that the pod turned out not to need.
func (c *Catalog) lookUp(pod *corev1.Pod, listed *corev1.PodResourceClaim) (*resourcev1.ResourceClaim, error) {
	name, generated, err := resourceclaim.Name(pod, listed)
	if err != nil || name == nil {
		return nil, err
	}
	claim := c.Claim(types.NamespacedName{Namespace: pod.Namespace, Name: *name})
	if claim == nil {
		return nil, fmt.Errorf("ResourceClaim %q does not exist", *name)
	}
	if generated {
		if err := resourceclaim.IsForPod(pod, claim, c.features.EnableDRAWorkloadResourceClaims); err != nil {
			return nil, err
		}
	}
	return claim, nil
}

// allocationOf includes one that a pod which is being bound has yet to write. It returns nil for none.
func (c *Catalog) allocationOf(claim *resourcev1.ResourceClaim) *resourcev1.AllocationResult {
	// It is written before it ceases to be pending, so this order misses none.
	if pending := c.manager.ResourceClaims().GetPendingAllocation(claim.UID); pending != nil {
		return pending
	}
	if now := c.current(claim); now != nil {
		return now.Status.Allocation
	}
	return nil
}

// forExtended means that kube-scheduler has made the claim for a pod's extended resources.
func forExtended(claim *resourcev1.ResourceClaim) bool {
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
}

// ask is a request, or one of its alternatives.
type ask struct {
	// name is as an allocation's results have it.
	name, class string
	// least is 1 for all that a node has, and 0 for admin access, which takes nothing.
	least int64
}

func asksOf(request *resourcev1.DeviceRequest) (asks []ask) {
	if exact := request.Exactly; exact != nil {
		if ptr.Deref(exact.AdminAccess, false) {
			return []ask{{request.Name, exact.DeviceClassName, 0}}
		}
		return []ask{{request.Name, exact.DeviceClassName, bounded(exact.Count)}}
	}
	for _, sub := range request.FirstAvailable {
		asks = append(asks, ask{resourceclaim.CreateSubRequestRef(request.Name, sub.Name), sub.DeviceClassName, bounded(sub.Count)})
	}
	return asks
}

// bounded takes any count that no claim can be allocated for as the first such.
func bounded(count int64) int64 { return min(max(1, count), resourcev1.AllocationResultsMaxSize+1) }

// held returns the devices of an allocation. With admin access a pod has them without taking them.
func (c *Catalog) held(claim cluster.Claim, allocation *resourcev1.AllocationResult) (devices []cluster.Device) {
	classes := map[string]string{}
	for i := range claim.Spec.Devices.Requests {
		for _, a := range asksOf(&claim.Spec.Devices.Requests[i]) {
			classes[a.name] = a.class
		}
	}
	for i := range allocation.Devices.Results {
		result := &allocation.Devices.Results[i]
		device, class := cluster.Device{ID: idOf(result).String(), Claim: claim, Result: result}, classes[result.Request]
		if takes(result) {
			device.Charge = c.charge(class)
			device.Shared = !forExtended(claim.ResourceClaim) && (claim.Named || result.ShareID != nil || !c.countable(class))
		}
		devices = append(devices, device)
	}
	return devices
}

func takes(result *resourcev1.DeviceRequestAllocationResult) bool {
	return !ptr.Deref(result.AdminAccess, false)
}

// withDevices adds to a request the devices of one claim that the pod has to itself. What it has asked for as an
// extended resource is in the request already, under one of its names.
func withDevices(request resource.Amounts, claim *resourcev1.ResourceClaim, devices []cluster.Device) resource.Amounts {
	var own resource.Amounts
	for _, device := range devices {
		if !device.Shared {
			own = own.Plus(device.Charge)
		}
	}
	if forExtended(claim) {
		return request.AtLeast(own)
	}
	return request.Plus(own)
}
