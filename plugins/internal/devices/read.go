package devices

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Read adds a pod's devices to its spec. known is the pod as the core has it, or nil.
func (c *Catalog) Read(spec *cluster.PodSpec, known *cluster.Pod) {
	pod := spec.Object
	if !c.Concerns(spec) {
		return
	}
	r := reading{Catalog: c, request: spec.Request, devices: cluster.Devices{Base: spec.Request}}
	r.extendedResources(pod)
	claims, missing := c.claimsIn(pod)
	for _, claim := range claims {
		r.claim(claim)
	}
	// A bound pod's devices never change, though its claims may be gone before we hear that it is.
	if unsure := missing != nil || r.expects; unsure && spec.NodeName != "" && known != nil && known.Node() != nil && known.Devices != nil {
		spec.Request, spec.Devices = known.Request, known.Devices
		return
	}
	spec.Request, spec.Devices = r.request, &r.devices
}

// ReadTemplate is Read for a pod that does not exist yet. Its own claims do not either, so stand-ins are made from the
// templates, and for the claims that are coming. Both are by name. The error is for a claim that it names in vain.
func (c *Catalog) ReadTemplate(spec *cluster.PodSpec, templates, coming map[string]*resourcev1.ResourceClaimSpec) error {
	pod := spec.Object
	if !c.Concerns(spec) {
		return nil
	}
	r := reading{Catalog: c, request: spec.Request, devices: cluster.Devices{Base: spec.Request}}
	r.extendedResources(pod)
	sharing := *WithoutClaims(pod)
	for _, listed := range pod.Spec.ResourceClaims {
		name, template := ptr.Deref(listed.ResourceClaimName, ""), templates[ptr.Deref(listed.ResourceClaimTemplateName, "")]
		switch {
		case template != nil:
			r.claim(cluster.Claim{ResourceClaim: ownStandIn(pod, listed.Name, template)})
		case coming[name] != nil:
			if !slices.ContainsFunc(r.devices.Claims, func(claim cluster.Claim) bool { return claim.Named && claim.Name == name }) {
				r.claim(cluster.Claim{ResourceClaim: standIn(pod.Namespace, name, coming[name]), Named: true})
			}
		case name != "":
			sharing.Spec.ResourceClaims = append(sharing.Spec.ResourceClaims, listed)
		}
	}
	claims, missing := c.claimsIn(&sharing)
	for _, claim := range claims {
		r.claim(claim)
	}
	spec.Request, spec.Devices = r.request, r.devices.ToCome()
	return missing
}

// standInPrefix starts the UID of a claim that does not exist.
const standInPrefix = "stand-in:"

func isStandIn(claim cluster.Claim) bool { return strings.HasPrefix(string(claim.UID), standInPrefix) }

func standIn(namespace, name string, spec *resourcev1.ResourceClaimSpec) *resourcev1.ResourceClaim {
	uid := types.UID(standInPrefix + namespace + "/" + name)
	return &resourcev1.ResourceClaim{Spec: *spec, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uid}}
}

// ownStandIn belongs to the pod, so that a search gives each phantom of it devices of its own.
func ownStandIn(pod *corev1.Pod, name string, spec *resourcev1.ResourceClaimSpec) *resourcev1.ResourceClaim {
	claim := standIn(pod.Namespace, pod.Name+"-"+name, spec)
	claim.UID += "/" + pod.UID
	claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
	return claim
}

// Concerns is false of a pod that has nothing to do with DRA.
func (c *Catalog) Concerns(spec *cluster.PodSpec) bool {
	pod := spec.Object
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil || spec.Devices != nil || len(c.extended(spec.Request)) > 0
}

// extended returns the part of a request that DRA could serve.
func (c *Catalog) extended(request resource.Amounts) (served resource.Amounts) {
	for _, a := range request {
		if k := c.behind[a.Name]; k != nil && k.devices > 0 {
			served = append(served, a)
		}
	}
	return served
}

type reading struct {
	*Catalog
	request resource.Amounts
	devices cluster.Devices
	// expects means that some claim is not allocated.
	expects bool
}

// The options of an extended resource that device plugins serve on some nodes, and DRA on others.
const byPlugin, byDRA = 0, 1

func (r *reading) extendedResources(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" {
		for _, a := range r.extended(r.devices.Base) {
			otherName := r.charge(r.behind[a.Name].Name).Minus(resource.Of(a.Name, 1)).Times(int(a.Value))
			if r.advertised[a.Name] > 0 {
				r.choose([]resource.Amounts{byPlugin: nil, byDRA: otherName})
			} else {
				r.request = r.request.Plus(otherName)
			}
		}
	} else if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		claim := r.Claim(types.NamespacedName{Namespace: pod.Namespace, Name: status.ResourceClaimName})
		if r.expects = claim == nil || claim.Status.Allocation == nil; !r.expects {
			r.claim(cluster.Claim{ResourceClaim: claim})
		}
	}
}

func (r *reading) claim(claim cluster.Claim) {
	r.devices.Claims = append(r.devices.Claims, claim)
	if allocation := r.allocationOf(claim.ResourceClaim); allocation != nil {
		held := r.held(claim, allocation)
		r.request, r.devices.Held = withDevices(r.request, claim.ResourceClaim, held), append(r.devices.Held, held...)
		return
	}
	r.expects = true
	for i := range claim.Spec.Devices.Requests {
		r.expect(claim, &claim.Spec.Devices.Requests[i])
	}
}

func (r *reading) expect(claim cluster.Claim, request *resourcev1.DeviceRequest) {
	asks := asksOf(request)
	costs := make([]resource.Amounts, len(asks))
	for i, a := range asks {
		switch {
		case a.least == 0:
		case !r.countable(a.class) || claim.Named && len(asks) > 1:
			r.devices.MayTake = r.devices.MayTake.AtLeast(r.charge(a.class))
		case claim.Named:
			for n := range a.least {
				device := cluster.Device{ID: fmt.Sprint(claim.UID, "/", a.name, "/", n), Charge: r.charge(a.class), Shared: true}
				r.devices.Held = append(r.devices.Held, device)
			}
		default:
			costs[i] = r.charge(a.class).Times(int(a.least))
		}
	}
	r.choose(costs)
}

// choose adds what all the costs have in common to the request, and the rest of each to the option of its number.
func (r *reading) choose(costs []resource.Amounts) {
	if len(costs) == 0 {
		return
	}
	least := costs[0]
	for _, cost := range costs {
		least = least.AtMost(cost)
	}
	if r.request = r.request.Plus(least); len(costs) == 1 {
		return
	}
	options := make([]resource.Amounts, max(len(costs), len(r.devices.Options)))
	for i := range options {
		options[i] = r.devices.Option(i).Plus(costs[min(i, len(costs)-1)].Minus(least))
	}
	r.devices.Options, r.devices.Combines = options, len(r.devices.Options) > 0
}

// Lingers reports whether a pod that has ended still has devices. The controller takes a moment to free them.
func (c *Catalog) Lingers(p *cluster.Pod) bool {
	return p.NodeName != "" && p.Devices != nil && slices.ContainsFunc(p.Devices.Claims, func(claim cluster.Claim) bool {
		now := c.current(claim.ResourceClaim)
		return now != nil && now.Status.Allocation != nil && reservedFor(now, p.Object.UID)
	})
}

func reservedFor(claim *resourcev1.ResourceClaim, uid types.UID) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(user resourcev1.ResourceClaimConsumerReference) bool { return user.UID == uid })
}

// Remains is the part of its request that a pod which Lingers still takes.
func Remains(p *cluster.Pod) resource.Amounts {
	return p.Request.Only(func(name corev1.ResourceName) bool {
		return slices.ContainsFunc(p.Devices.Held, func(device cluster.Device) bool { return device.Charge.Names(name) })
	})
}
