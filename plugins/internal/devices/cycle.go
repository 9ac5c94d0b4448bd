package devices

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Cycle holds a member's real scheduling cycle to the devices of its plan. Any others may be kept for another gang,
// or cost its queue more.
//
// kube-scheduler's plugin takes all that it knows of devices in PreFilter, and leaves it in the cycle's state. So a
// second instance, which sees only the planned devices, runs in place of that one step, and the first does the rest.
// A Cycle is for the scheduling goroutine alone.
type Cycle struct {
	plugin fwk.PreFilterPlugin
	view   *view
}

// NewCycle has to be called before the informers start.
func NewCycle(ctx context.Context, handle fwk.Handle, features feature.Features) (*Cycle, error) {
	v := &view{SharedDRAManager: handle.SharedDRAManager()}
	plugin, err := dynamicresources.New(ctx, &config.DynamicResourcesArgs{}, narrowHandle{handle, v}, features)
	if err != nil {
		return nil, fmt.Errorf("making the plugin that allocates planned devices: %w", err)
	}
	return &Cycle{plugin.(fwk.PreFilterPlugin), v}, nil
}

// WithoutClaims returns the pod for the profile's own PreFilter, which would allocate whatever devices it finds.
func WithoutClaims(pod *corev1.Pod) *corev1.Pod {
	if len(pod.Spec.ResourceClaims) == 0 {
		return pod
	}
	bare := *pod
	bare.Spec.ResourceClaims = nil
	return &bare
}

// Binding is what a cycle has left to do before the plugin's PreBind.
type Binding struct {
	// joins has the shared claims that other pods allocate.
	joins []*resourcev1.ResourceClaim
	// narrowed has the copies of claims from which the plugin allocates, with their real requests.
	narrowed map[*resourcev1.ResourceClaim][]resourcev1.DeviceRequest
}

// Prepare does that.
func (b Binding) Prepare(ctx context.Context, w Writer, pod *corev1.Pod) error {
	// The plugin writes the copies back whole.
	for claim, requests := range b.narrowed {
		claim.Spec.Devices.Requests = requests
	}
	for _, claim := range b.joins {
		if err := w.join(ctx, claim, pod); err != nil {
			return err
		}
	}
	return nil
}

// PreFilter follows the profile's.
func (c *Cycle) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, planned *cluster.Devices) (Binding, *fwk.Status) {
	c.view.pod, c.view.planned, c.view.Binding = pod, planned, Binding{narrowed: map[*resourcev1.ResourceClaim][]resourcev1.DeviceRequest{}}
	_, status := c.plugin.PreFilter(ctx, state, pod, nil)
	if status.IsSkip() {
		return Binding{}, nil
	}
	if status.IsSuccess() {
		state.SetSkipFilterPlugins(state.GetSkipFilterPlugins().Clone().Delete(dynamicresources.Name))
	}
	return c.view.Binding, status
}

type narrowHandle struct {
	fwk.Handle
	view *view
}

// ProfileName names an index of the plugin's, which the first instance has made already under the real name.
func (h narrowHandle) ProfileName() string                    { return h.Handle.ProfileName() + "/planned" }
func (h narrowHandle) SharedDRAManager() fwk.SharedDRAManager { return h.view }

// view is DRA as one member is to see it.
type view struct {
	fwk.SharedDRAManager
	pod     *corev1.Pod
	planned *cluster.Devices
	Binding
}

func (v *view) ResourceSlices() fwk.ResourceSliceLister { return v }

// ListWithDeviceTaintRules returns the pools of the planned devices, with no other device in them.
func (v *view) ListWithDeviceTaintRules() (narrowed []*resourcev1.ResourceSlice, _ error) {
	pools, ids := sets.New[poolName](), sets.New[structured.DeviceID]()
	for _, device := range v.planned.Held {
		pools.Insert(poolOf(device.Result))
		ids.Insert(idOf(device.Result))
	}
	all, err := v.SharedDRAManager.ResourceSlices().ListWithDeviceTaintRules()
	for _, slice := range all {
		if spec := &slice.Spec; pools.Has(poolName{spec.Driver, spec.Pool.Name}) {
			few := *slice
			few.Spec.Devices = slices.DeleteFunc(slices.Clone(spec.Devices), func(device resourcev1.Device) bool {
				return !ids.Has(structured.MakeDeviceID(spec.Driver, spec.Pool.Name, device.Name))
			})
			narrowed = append(narrowed, &few)
		}
	}
	return narrowed, err
}

func (v *view) ResourceClaims() fwk.ResourceClaimTracker {
	return joining{v.SharedDRAManager.ResourceClaims(), v}
}

type joining struct {
	fwk.ResourceClaimTracker
	view *view
}

// Get shows a shared claim that another pod has allocated, or is about to, as reserved for this one too. The plugin
// would refuse the pod until the allocation is written, and the writes of many members would conflict.
func (j joining) Get(namespace, name string) (*resourcev1.ResourceClaim, error) {
	claim, err := j.ResourceClaimTracker.Get(namespace, name)
	if err != nil {
		return nil, err
	}
	// It is written before it ceases to be pending, so this order misses none.
	allocation := j.GetPendingAllocation(claim.UID)
	switch claim, err = j.ResourceClaimTracker.Get(namespace, name); {
	case err != nil:
		return nil, err
	case allocation == nil && claim.Status.Allocation == nil:
		return j.view.narrow(claim), nil
	case j.view.hasToItself(claim) || reservedFor(claim, j.view.pod.UID):
		return claim, nil
	}
	if claim = claim.DeepCopy(); claim.Status.Allocation == nil {
		claim.Status.Allocation = allocation
	}
	claim.Status.ReservedFor, j.view.joins = append(claim.Status.ReservedFor, userOf(j.view.pod)), append(j.view.joins, claim)
	return claim, nil
}

func (v *view) hasToItself(claim *resourcev1.ResourceClaim) bool {
	return ownedBy(claim, v.pod) && !slices.ContainsFunc(v.planned.Claims, func(c cluster.Claim) bool { return c.Named && c.UID == claim.UID })
}

// narrow leaves each request only the alternative of the plan. An earlier one may match the same devices, and cost more.
func (v *view) narrow(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	narrowed := *claim
	narrowed.Spec.Devices.Requests = slices.Clone(claim.Spec.Devices.Requests)
	for i := range narrowed.Spec.Devices.Requests {
		request := &narrowed.Spec.Devices.Requests[i]
		planned := slices.IndexFunc(asksOf(request), func(a ask) bool {
			return slices.ContainsFunc(v.planned.Held, func(d cluster.Device) bool { return d.Claim.UID == claim.UID && d.Result.Request == a.name })
		})
		if planned > 0 {
			request.FirstAvailable = request.FirstAvailable[planned:][:1]
		}
	}
	v.narrowed[&narrowed] = claim.Spec.Devices.Requests
	return &narrowed
}

func userOf(pod *corev1.Pod) resourcev1.ResourceClaimConsumerReference {
	return resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
}
