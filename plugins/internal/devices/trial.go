package devices

import (
	"context"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/dynamic-resource-allocation/structured/schedulerapi"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Trial is the allocated devices, with those of some pods taken away and those of others added. kube-scheduler's own
// plugin can do neither, so a trial runs its allocator directly.
type Trial struct {
	*Catalog
	ctx     context.Context
	pods    *cluster.View
	freeing Freeing
	// stock is read when the first pod needs it.
	stock *stockroom
	// timedOut has the nodes on which the allocator has given up on each claim.
	timedOut map[types.UID][]string

	// taken and consumed are the differences from what is really allocated.
	taken    resource.Counter[structured.DeviceID]
	consumed structured.ConsumedCapacityCollection
	// planned has the named claims that the trial has allocated.
	planned map[types.UID]*resourcev1.AllocationResult
	// kept has the devices that slots have.
	kept []cluster.Device
	// vacated has pods, and freed the claims that only those were using.
	vacated, freed resource.Counter[types.UID]

	undos []func()
}

// Freeing has the claims whose allocation is being undone, with that allocation.
type Freeing map[types.UID]*resourcev1.AllocationResult

// Trial begins one. It refuses the pods whose claims are being freed, and so gives those devices to no other pod either.
func (c *Catalog) Trial(ctx context.Context, pods *cluster.View, freeing Freeing) *Trial {
	t := &Trial{Catalog: c, ctx: ctx, pods: pods, freeing: freeing, timedOut: map[types.UID][]string{}}
	for _, allocation := range freeing {
		if allocation != nil {
			t.useAll(allocation, 1)
		}
	}
	t.undos = nil
	return t
}

// Mark names the present.
func (t *Trial) Mark() int { return len(t.undos) }

// Undo goes back to a mark.
func (t *Trial) Undo(mark int) {
	for _, undo := range slices.Backward(t.undos[mark:]) {
		undo()
	}
	t.undos = t.undos[:mark]
}

func (t *Trial) note(in *resource.Counter[types.UID], uid types.UID, n int) {
	in.Add(uid, n)
	t.undos = append(t.undos, func() { in.Add(uid, -n) })
}

func idOf(result *resourcev1.DeviceRequestAllocationResult) structured.DeviceID {
	return structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
}

// use takes a device or a share of one, and with a sign of -1 gives it back.
func (t *Trial) use(result *resourcev1.DeviceRequestAllocationResult, sign int) {
	if result == nil || !takes(result) {
		return
	}
	id := idOf(result)
	if result.ShareID == nil {
		t.taken.Add(id, sign)
		t.undos = append(t.undos, func() { t.taken.Add(id, -sign) })
		return
	}
	share := structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity).Clone()
	if sign < 0 {
		for _, quantity := range share.ConsumedCapacity {
			quantity.Neg()
		}
	}
	if t.consumed == nil {
		t.consumed = structured.NewConsumedCapacityCollection()
	}
	t.consumed.Insert(share)
	t.undos = append(t.undos, func() { t.consumed[id].Sub(share.ConsumedCapacity) })
}

func (t *Trial) useAll(allocation *resourcev1.AllocationResult, sign int) {
	for i := range allocation.Devices.Results {
		t.use(&allocation.Devices.Results[i], sign)
	}
}

// Vacate frees the claims of which the pod is the last user.
func (t *Trial) Vacate(p *cluster.Pod) {
	if p.Devices == nil {
		return
	}
	t.note(&t.vacated, p.Object.UID, 1)
	isBound := p.NodeName != ""
	for _, device := range p.Devices.Held {
		// Its own claims may not show the plan yet.
		if !isBound && !device.Claim.Named {
			t.use(device.Result, -1)
		}
	}
	stays := func(user resourcev1.ResourceClaimConsumerReference) bool { return t.vacated[user.UID] == 0 }
	for _, claim := range p.Devices.Claims {
		now := t.current(claim.ResourceClaim)
		if !isBound && !claim.Named || now == nil || !freedWhenUnused(now) || t.freed[now.UID] > 0 {
			continue
		}
		if reservedFor(now, p.Object.UID) && !slices.ContainsFunc(now.Status.ReservedFor, stays) {
			t.note(&t.freed, now.UID, 1)
			t.useAll(now.Status.Allocation, -1)
		}
	}
}

// freedWhenUnused is false of a claim that something other than a scheduler has allocated.
func freedWhenUnused(claim *resourcev1.ResourceClaim) bool {
	return claim.Status.Allocation != nil && slices.Contains(claim.Finalizers, resourcev1.Finalizer)
}

// stockroom is the devices as kube-scheduler has them.
type stockroom struct {
	allocated *structured.AllocatedState
	// pools has whole pools, since the allocator uses no device of one that lacks a slice. poolsOn has them by the
	// nodes that they serve, and under no name those that may serve any.
	pools   map[poolName][]*resourcev1.ResourceSlice
	poolsOn map[string][]poolName
}

type poolName struct{ driver, pool string }

func poolOf(result *resourcev1.DeviceRequestAllocationResult) poolName {
	return poolName{result.Driver, result.Pool}
}

// gatherPatience is for a state that keeps changing while it is read.
const gatherPatience = 5 * time.Second

func (t *Trial) readStock() error {
	if t.stock != nil {
		return nil
	}
	all, err := t.manager.ResourceSlices().ListWithDeviceTaintRules()
	if err != nil {
		return err
	}
	s := &stockroom{pools: make(map[poolName][]*resourcev1.ResourceSlice, len(all)), poolsOn: make(map[string][]poolName, len(all))}
	for _, slice := range all {
		pool, node := poolName{slice.Spec.Driver, slice.Spec.Pool.Name}, ptr.Deref(slice.Spec.NodeName, "")
		if s.pools[pool] = append(s.pools[pool], slice); !slices.Contains(s.poolsOn[node], pool) {
			s.poolsOn[node] = append(s.poolsOn[node], pool)
		}
	}
	err = wait.PollUntilContextTimeout(t.ctx, time.Microsecond, gatherPatience, true, func(context.Context) (bool, error) {
		var changed error
		s.allocated, changed = t.manager.ResourceClaims().GatherAllocatedState()
		return changed == nil, nil
	})
	if err == nil {
		t.stock = s
	}
	return err
}

// on returns the slices that may serve a node, and what the trial has allocated of their devices.
func (t *Trial) on(node string) (serving []*resourcev1.ResourceSlice, state structured.AllocatedState) {
	state = structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for pool := range sets.New(t.stock.poolsOn[node]...).Insert(t.stock.poolsOn[""]...) {
		serving = append(serving, t.stock.pools[pool]...)
	}
	for _, slice := range serving {
		for i := range slice.Spec.Devices {
			t.describe(structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, slice.Spec.Devices[i].Name), &state)
		}
	}
	t.addStillUsed(node, state.AllocatedDevices)
	return serving, state
}

// addStillUsed keeps a pod's own devices taken for as long as the core has it on the node. Its claims may be freed sooner,
// while its gang has no slot for them yet.
func (t *Trial) addStillUsed(node string, taken sets.Set[structured.DeviceID]) {
	n := t.pods.Node(node)
	if n == nil {
		return
	}
	for _, p := range n.Pods() {
		for _, device := range p.Devices.All() {
			if r := device.Result; t.vacated[p.Object.UID] == 0 && !device.Claim.Named && r != nil && r.ShareID == nil && takes(r) {
				taken.Insert(idOf(r))
			}
		}
	}
}

func (t *Trial) describe(id structured.DeviceID, state *structured.AllocatedState) {
	users := t.taken[id]
	if t.stock.allocated.AllocatedDevices.Has(id) {
		users++
	}
	if users > 0 {
		state.AllocatedDevices.Insert(id)
	}
	if consumed := t.consumedOf(id); !consumed.Empty() {
		state.AggregatedCapacity[id] = consumed
	}
}

func (t *Trial) consumedOf(id structured.DeviceID) (consumed schedulerapi.ConsumedCapacity) {
	if actual, added := t.stock.allocated.AggregatedCapacity[id], t.consumed[id]; len(actual)+len(added) > 0 {
		consumed = actual.Clone()
		consumed.Add(added)
	}
	return consumed
}
