package cluster

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"muster.dev/muster/plugins/internal/core/resource"
)

// Devices is what a pod asks of DRA, and what it has got. It is never changed in place.
//
// A device that one pod has to itself is part of that pod's Request and of its node's capacity, like a GPU of a device
// plugin. Before the pod is placed, its Request has the least that it can get.
type Devices struct {
	// Options has what each way to serve the pod adds to its Request, the preferred first. It is empty if there is only one.
	Options []resource.Amounts
	// Combines means that several requests have a choice, so that there are ways beyond the Options.
	Combines bool
	// MayTake has one of each resource that the pod may be charged for, although it may as well get it for nothing.
	MayTake resource.Amounts
	// Held has the devices that are allocated or planned, and stand-ins for shared ones that are not.
	Held []Device

	// Claims and Base, which is the Request without them, are only for the Placer.
	Claims []Claim
	Base   resource.Amounts
	// toCome means that the pod does not exist, so that its own Claims only stand for those that it will get.
	toCome bool
}

// ToCome returns the Devices of a pod like this one that does not exist yet.
func (d *Devices) ToCome() *Devices {
	if d == nil {
		return nil
	}
	like := *d
	like.toCome = true
	return &like
}

// ClaimsToCome means that the pod's own claims are yet to be made.
func (p *Pod) ClaimsToCome() bool { return p.Phantom || p.Devices.toCome }

// AnyOption leaves the choice among the Options to the Placer.
const AnyOption = -1

// MaxOptions is the most that a pod can have.
const MaxOptions = resourcev1.FirstAvailableDeviceRequestMaxSize

// Claim is one of a pod's ResourceClaims.
type Claim struct {
	*resourcev1.ResourceClaim
	// Named means that the pod names it, so that others may too. Any other claim is made for one pod.
	Named bool
}

// Device is one that a pod has.
type Device struct {
	ID     string
	Charge resource.Amounts
	// Shared means that it is not one pod's part of one node. It is then in no Request, and each queue that uses it pays once.
	Shared bool

	// Claim and Result are only for the Placer. They are unset for a stand-in.
	Claim  Claim
	Result *resourcev1.DeviceRequestAllocationResult
}

// Option returns the last for an index past it, and nothing for AnyOption. Like all methods of Devices, it takes nil for none.
func (d *Devices) Option(i int) resource.Amounts {
	if i == AnyOption || d.CountOptions() == 0 {
		return nil
	}
	return d.Options[min(i, len(d.Options)-1)]
}

// RequestWith is the least that the pod takes of a node with one of its options.
func (p *PodSpec) RequestWith(option int) resource.Amounts {
	if more := p.Devices.Option(option); len(more) > 0 {
		return p.Request.Plus(more)
	}
	return p.Request
}

// CountOptions is zero if there is no choice.
func (d *Devices) CountOptions() int {
	if d == nil {
		return 0
	}
	return len(d.Options)
}

// All returns Held.
func (d *Devices) All() []Device {
	if d == nil {
		return nil
	}
	return d.Held
}

// Shared returns each device of that kind once.
func (d *Devices) Shared() (shared []Device) {
	for _, device := range d.All() {
		if device.Shared && !slices.ContainsFunc(shared, device.Is) {
			shared = append(shared, device)
		}
	}
	return shared
}

// Is reports whether both are the same device.
func (d Device) Is(other Device) bool { return d.ID == other.ID }

// Holding returns the Devices of a pod that has got these.
func (d *Devices) Holding(held []Device) *Devices {
	if d == nil {
		return nil
	}
	return &Devices{MayTake: d.MayTake, Held: held, Claims: d.Claims, Base: d.Base}
}

// HoldsSame reports whether both have the same devices, at the same cost.
func (d *Devices) HoldsSame(other *Devices) bool {
	return slices.EqualFunc(d.All(), other.All(), func(a, b Device) bool {
		return a.Is(b) && a.Shared == b.Shared && slices.Equal(a.Charge, b.Charge)
	})
}

func (d *Devices) same(other *Devices) bool {
	if d == nil || other == nil {
		return d == other
	}
	return d.HoldsSame(other) && len(d.Claims) == len(other.Claims) && d.Combines == other.Combines &&
		slices.Equal(d.MayTake, other.MayTake) && slices.EqualFunc(d.Options, other.Options, slices.Equal)
}

// stake is all that the pod may cost, if it shares nothing.
func (p *PodSpec) stake() resource.Amounts {
	stake := p.Request
	for _, device := range p.Devices.Shared() {
		stake = stake.Plus(device.Charge)
	}
	return stake
}

// Stake is the pod's charge if no other pod paid for the devices that it shares. Rights are judged by it.
func (p *Pod) Stake() resource.Amounts {
	if p.Devices == nil {
		return p.charge
	}
	return p.pool.Charge(p.stake())
}

// UsesAccelerators is true too of a pod that only may.
func (p *PodSpec) UsesAccelerators() bool {
	return p.stake().Accelerators() > 0 || p.Devices != nil && len(p.Devices.MayTake)+len(p.Devices.Options) > 0
}

// PaysFor is the shared devices for which this pod is the one that its queue is charged for.
func (p *Pod) PaysFor() resource.Amounts { return p.paysFor }

// Devices is the part of the node's capacity that DRA gives out.
func (n *Node) Devices() resource.Amounts { return n.devices }

// SetDevices sets what DRA gives out on a node, which need not exist. It returns the node if that has changed it.
func (s *Store) SetDevices(name string, devices resource.Amounts) *Node {
	if s.devices[name] = devices; len(devices) == 0 {
		delete(s.devices, name)
	}
	if n := s.nodes[name]; n != nil && n.object != nil {
		if _, changed := s.SetNode(n.object); changed {
			return n
		}
	}
	return nil
}
