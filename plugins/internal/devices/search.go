package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Search is one pod's, for a node that has its devices.
type Search struct {
	*Trial
	base   resource.Amounts
	option int
	// allocated has the claims that have their devices already, and open the others.
	allocated []allocated
	open      []cluster.Claim
	// found has the outcome on each node that Filter has passed.
	found map[string][]allocated
}

type allocated struct {
	cluster.Claim
	allocation *resourcev1.AllocationResult
}

// Search returns an error if no node will do. It is good until the trial changes.
func (t *Trial) Search(p *cluster.Pod, option int) (*Search, error) {
	if err := t.readStock(); err != nil {
		return nil, err
	}
	s, claims := &Search{Trial: t, base: p.Devices.Base, option: option, found: map[string][]allocated{}}, p.Devices.Claims
	if !p.ClaimsToCome() {
		var missing error
		if claims, missing = t.claimsIn(p.Object); missing != nil {
			return nil, missing
		}
	}
	for _, claim := range claims {
		var err error
		switch {
		case forExtended(claim.ResourceClaim):
		case p.ClaimsToCome() && ownedBy(claim.ResourceClaim, p.Object):
			// The pod that it stands for will get a claim of its own, with the same spec, whoever shares this one.
			err = s.addOpen(cluster.Claim{ResourceClaim: claim.ResourceClaim})
		default:
			err = s.add(claim, p.Object)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Search) add(claim cluster.Claim, pod *corev1.Pod) error {
	now := claim.ResourceClaim
	if !isStandIn(claim) {
		now = s.current(now)
	}
	_, freeing := s.freeing[claim.UID]
	switch {
	case now == nil || now.DeletionTimestamp != nil:
		return fmt.Errorf("ResourceClaim %q is being deleted", claim.Name)
	case freeing:
		return fmt.Errorf("ResourceClaim %q is giving back the devices of a start that failed", claim.Name)
	case claim.Named && s.ownerPaysAlone(now):
		return fmt.Errorf("ResourceClaim %q cannot be shared until the pod that it was made for has started", claim.Name)
	case !resourceclaim.CanBeReserved(now) && !reservedFor(now, pod.UID):
		return fmt.Errorf("ResourceClaim %q has as many users as it can have", claim.Name)
	}
	allocation := s.planned[claim.UID]
	if allocation == nil {
		allocation = s.allocationOf(now)
	}
	if allocation == nil {
		return s.addOpen(claim)
	}
	if s.planned[claim.UID] == nil && s.awaited(allocated{claim, allocation}) {
		return fmt.Errorf("the devices of ResourceClaim %q are reserved for another gang", claim.Name)
	}
	s.allocated = append(s.allocated, allocated{claim, allocation})
	return nil
}

// ownerPaysAlone is true of a claim that a second pod has named since its owner was placed. A plan stands as it was
// made, so until the owner is bound the devices would cost twice, and somebody might be evicted for that.
func (t *Trial) ownerPaysAlone(claim *resourcev1.ResourceClaim) bool {
	controller := metav1.GetControllerOfNoCopy(claim)
	if controller == nil {
		return false
	}
	owner := t.pods.Pod(controller.UID)
	return owner != nil && owner.Node() != nil && slices.ContainsFunc(owner.Devices.All(), func(device cluster.Device) bool {
		return !device.Shared && len(device.Charge) > 0 && device.Claim.UID == claim.UID
	})
}

// addOpen leaves each request only the alternative of the search's option.
func (s *Search) addOpen(claim cluster.Claim) error {
	narrowed := &resourcev1.ResourceClaim{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec}
	narrowed.Spec.Devices.Requests = slices.Clone(claim.Spec.Devices.Requests)
	for i := range narrowed.Spec.Devices.Requests {
		request := &narrowed.Spec.Devices.Requests[i]
		for _, a := range asksOf(request) {
			if s.classes[a.class] == nil {
				return fmt.Errorf("request %s: device class %s does not exist", a.name, a.class)
			}
		}
		if last := len(request.FirstAvailable) - 1; last > 0 && s.option != cluster.AnyOption {
			request.FirstAvailable = request.FirstAvailable[min(s.option, last):][:1]
		}
	}
	s.open = append(s.open, cluster.Claim{ResourceClaim: narrowed, Named: claim.Named})
	return nil
}

// These are kube-scheduler's words, as far as it has any.
var (
	errElsewhere   = errors.New("resourceclaim not available on the node")
	errNoDevices   = errors.New("cannot allocate all claims")
	errTimeout     = errors.New("timed out trying to allocate devices")
	errOtherOption = errors.New("node(s) give out the extended resource in the other way")
)

// Filter says why the pod's devices cannot be had on a node.
func (s *Search) Filter(node *corev1.Node) error {
	for _, claim := range s.allocated {
		if selector := claim.allocation.NodeSelector; selector != nil {
			if matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node); !matches {
				return errElsewhere
			}
		}
	}
	if slices.ContainsFunc(s.open, func(claim cluster.Claim) bool { return s.keptElsewhere(claim, node.Name) }) {
		return errElsewhere
	}
	open, err := s.extendedClaim(node)
	if open = append(open, s.open...); err != nil || len(open) == 0 {
		return err
	}
	results, err := s.allocate(node, open)
	if err != nil {
		return err
	}
	s.found[node.Name] = make([]allocated, len(open))
	for i, claim := range open {
		s.found[node.Name][i] = allocated{claim, &results[i]}
	}
	return nil
}

// extendedClaim returns one like that which kube-scheduler will make for what no device plugin serves on the node, or none.
func (s *Search) extendedClaim(node *corev1.Node) ([]cluster.Claim, error) {
	claim := &resourcev1.ResourceClaim{}
	for i, a := range s.extended(s.base) {
		served := advertises(node, a.Name)
		if s.advertised[a.Name] > 0 && s.option != cluster.AnyOption && served != (s.option == byPlugin) {
			return nil, errOtherOption
		}
		if !served {
			claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourcev1.DeviceRequest{
				Name:    fmt.Sprint("extended-", i),
				Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: s.behind[a.Name].Name, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: a.Value},
			})
		}
	}
	if len(claim.Spec.Devices.Requests) == 0 {
		return nil, nil
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, resourcev1.ExtendedResourceClaimAnnotation, "true")
	return []cluster.Claim{{ResourceClaim: claim}}, nil
}

const (
	// allocationTimeout ends a search through more combinations of devices than anyone can wait for.
	allocationTimeout = time.Second
	// maxTimeouts is on how many nodes. It would take as long on the others, and no other gang has a turn meanwhile.
	maxTimeouts = 3
)

// tooFew is true where counting shows that the claims do not fit. The allocator would try every order of the devices.
func (s *Search) tooFew(node string, open []cluster.Claim, taken sets.Set[structured.DeviceID]) bool {
	var asked resource.Counter[*class]
	for _, claim := range open {
		for i := range claim.Spec.Devices.Requests {
			if asks := asksOf(&claim.Spec.Devices.Requests[i]); len(asks) == 1 && s.countable(asks[0].class) {
				asked.Add(s.classes[asks[0].class], int(asks[0].least))
			}
		}
	}
	for k, n := range asked {
		for slice := range s.byNode[node] {
			n -= slice.stock[k].devices.Difference(taken).Len()
		}
		if n > 0 {
			return true
		}
	}
	return false
}

func (s *Search) allocate(node *corev1.Node, open []cluster.Claim) ([]resourcev1.AllocationResult, error) {
	serving, state := s.on(node.Name)
	if s.tooFew(node.Name, open, state.AllocatedDevices) {
		return nil, errNoDevices
	}
	if slow := s.timedOut[open[0].UID]; len(slow) == maxTimeouts || slices.Contains(slow, node.Name) {
		return nil, errTimeout
	}
	ctx, cancel := context.WithTimeout(s.ctx, allocationTimeout)
	defer cancel()
	allocator, err := structured.NewAllocator(ctx, dynamicresources.AllocatorFeatures(s.features), state, s.manager.DeviceClasses(), serving, s.cel)
	if err != nil {
		return nil, err
	}
	claims := make([]*resourcev1.ResourceClaim, len(open))
	for i, claim := range open {
		claims[i] = claim.ResourceClaim
	}
	results, err := allocator.Allocate(ctx, node, claims)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		s.timedOut[open[0].UID], err = append(s.timedOut[open[0].UID], node.Name), errTimeout
	case err == nil && len(results) != len(claims):
		err = errNoDevices
	}
	return results, err
}

// Take gives the pod its devices on a node that Filter has passed. It returns them, and all that the pod then takes of the node.
func (s *Search) Take(node string) (request resource.Amounts, devices []cluster.Device) {
	for _, claim := range s.allocated {
		if s.freed[claim.UID] > 0 {
			s.note(&s.freed, claim.UID, -1)
			s.useAll(claim.allocation, 1)
		}
	}
	for _, claim := range s.found[node] {
		if s.useAll(claim.allocation, 1); claim.Named {
			s.plan(claim)
		}
	}
	request = s.base
	for _, claim := range slices.Concat(s.found[node], s.allocated) {
		held := s.held(claim.Claim, claim.allocation)
		request, devices = withDevices(request, claim.ResourceClaim, held), append(devices, held...)
	}
	return request, devices
}

func (t *Trial) plan(claim allocated) {
	if t.planned == nil {
		t.planned = map[types.UID]*resourcev1.AllocationResult{}
	}
	t.planned[claim.UID] = claim.allocation
	t.undos = append(t.undos, func() { delete(t.planned, claim.UID) })
}
