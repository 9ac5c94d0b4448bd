// Package devices brings DRA into Muster: it reads claims as the core's amounts, allocates devices in trials, and has
// kube-scheduler's own plugin allocate just those that a plan has chosen.
package devices

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/links"
)

// Namers pairs each claim with the pods that have it in their spec or status, bound or not.
type Namers = links.Pairs[types.NamespacedName, types.UID]

// Catalog is the device classes, and how many devices of each the nodes have. It is not safe for concurrent use.
type Catalog struct {
	manager  fwk.SharedDRAManager
	features feature.Features
	cel      *cel.Cache
	users    Namers

	classes map[string]*class
	slices  map[string]*slice
	byNode  map[string]sets.Set[*slice]
	// behind has the class that serves a request for each extended resource.
	behind map[corev1.ResourceName]*class
	// advertised counts the nodes on which a device plugin gives out each resource.
	advertised resource.Counter[corev1.ResourceName]
}

type class struct {
	*resourcev1.DeviceClass
	// devices counts those of the class. loose counts those among them that are not one node's, or can be shared.
	devices, loose int
}

// countable means that a node has room for as many pods as it has devices of the class, and no more.
func (k *class) countable() bool { return k.loose == 0 }

type slice struct {
	*resourcev1.ResourceSlice
	stock map[*class]stock
}

type stock struct {
	devices sets.Set[structured.DeviceID]
	loose   int
}

// maxExpressions is more than all classes and waiting claims have between them in most clusters.
const maxExpressions = 256

// NewCatalog reads claims from the manager. Classes, slices and nodes have to be set, and the users kept current.
func NewCatalog(manager fwk.SharedDRAManager, users Namers, features feature.Features) *Catalog {
	return &Catalog{
		manager: manager, users: users, features: features,
		cel: cel.NewCache(maxExpressions, cel.Features{
			EnableConsumableCapacity: features.EnableDRAConsumableCapacity, EnableListTypeAttributes: features.EnableDRAListTypeAttributes,
		}),
		classes: map[string]*class{}, slices: map[string]*slice{}, byNode: map[string]sets.Set[*slice]{},
	}
}

// Change is what has to be read again.
type Change struct {
	// Nodes has those whose Capacity may have changed.
	Nodes []string
	// Pods means that Read may now say something else of any pod.
	Pods bool
}

// SetClass takes nil for a class that is deleted.
func (c *Catalog) SetClass(ctx context.Context, name string, object *resourcev1.DeviceClass) Change {
	old, k := c.classes[name], &class{DeviceClass: object}
	if delete(c.classes, name); object != nil {
		c.classes[name] = k
	}
	for _, s := range c.slices {
		if delete(s.stock, old); object != nil {
			c.count(ctx, s, k)
		}
	}
	c.resolve()
	return c.everything()
}

func (c *Catalog) everything() Change {
	return Change{Nodes: slices.Collect(maps.Keys(c.byNode)), Pods: true}
}

// resolve gives an extended resource that several classes name to the newest, as kube-scheduler does.
func (c *Catalog) resolve() {
	c.behind = map[corev1.ResourceName]*class{}
	if !c.features.EnableDRAExtendedResource {
		return
	}
	for _, k := range slices.SortedFunc(maps.Values(c.classes), func(a, b *class) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	}) {
		for _, a := range c.charge(k.Name) {
			c.behind[a.Name] = k
		}
	}
}

// SetSlice takes nil for a slice that is deleted.
func (c *Catalog) SetSlice(ctx context.Context, name string, object *resourcev1.ResourceSlice) (change Change) {
	before := c.traits()
	if old := c.slices[name]; old != nil {
		for k, had := range old.stock {
			k.devices, k.loose = k.devices-len(had.devices), k.loose-had.loose
		}
		delete(c.slices, name)
		if change.Nodes = []string{old.node()}; c.byNode[old.node()].Delete(old).Len() == 0 {
			delete(c.byNode, old.node())
		}
	}
	if object != nil {
		s := &slice{object, map[*class]stock{}}
		for _, k := range c.classes {
			c.count(ctx, s, k)
		}
		c.slices[name], c.byNode[s.node()] = s, c.byNode[s.node()].Union(sets.New(s))
		change.Nodes = append(change.Nodes, s.node())
	}
	if !maps.Equal(before, c.traits()) {
		return Change{Nodes: append(change.Nodes, c.everything().Nodes...), Pods: true}
	}
	return change
}

// node is empty for a slice that is not one node's.
func (s *slice) node() string { return ptr.Deref(s.Spec.NodeName, "") }

// trait is all that Read takes from the devices of a class.
type trait struct{ exists, countable bool }

func (c *Catalog) traits() map[*class]trait {
	traits := make(map[*class]trait, len(c.classes))
	for _, k := range c.classes {
		traits[k] = trait{k.devices > 0, k.countable()}
	}
	return traits
}

func (c *Catalog) count(ctx context.Context, s *slice, k *class) {
	found := stock{devices: sets.New[structured.DeviceID]()}
	for _, device := range s.Spec.Devices {
		if !c.selects(ctx, k, s.Spec.Driver, &device) {
			continue
		}
		found.devices.Insert(structured.MakeDeviceID(s.Spec.Driver, s.Spec.Pool.Name, device.Name))
		if s.node() == "" || ptr.Deref(device.AllowMultipleAllocations, false) {
			found.loose++
		}
	}
	if len(found.devices) > 0 {
		s.stock[k], k.devices, k.loose = found, k.devices+len(found.devices), k.loose+found.loose
	}
}

// selects is false where an expression fails. A pod that asks for the class is told of that by the allocator.
func (c *Catalog) selects(ctx context.Context, k *class, driver string, device *resourcev1.Device) bool {
	input := cel.Device{Driver: driver, AllowMultipleAllocations: device.AllowMultipleAllocations, Attributes: device.Attributes, Capacity: device.Capacity}
	return !slices.ContainsFunc(k.Spec.Selectors, func(selector resourcev1.DeviceSelector) bool {
		if selector.CEL == nil {
			return false
		}
		compiled := c.cel.GetOrCompile(selector.CEL.Expression)
		if compiled.Error != nil {
			return true
		}
		matches, _, err := compiled.DeviceMatches(ctx, input)
		return err != nil || !matches
	})
}

// SetNode takes nil for before or after.
func (c *Catalog) SetNode(before, after *corev1.Node) (change Change) {
	mixed := func() (n int) {
		for name := range c.behind {
			n += min(1, c.advertised[name])
		}
		return n
	}
	was := mixed()
	for sign, node := range map[int]*corev1.Node{-1: before, 1: after} {
		if node == nil {
			continue
		}
		for name := range node.Status.Allocatable {
			if advertises(node, name) {
				c.advertised.Add(name, sign)
			}
		}
	}
	return Change{Pods: mixed() != was}
}

func advertises(node *corev1.Node, name corev1.ResourceName) bool {
	quantity := node.Status.Allocatable[name]
	return quantity.Sign() > 0
}

// Capacity is what DRA gives out on a node. Classes may overlap, so it is only the most that pods can get.
func (c *Catalog) Capacity(node string) (capacity resource.Amounts) {
	for s := range c.byNode[node] {
		for k, has := range s.stock {
			if k.countable() {
				capacity = capacity.Plus(c.charge(k.Name).Times(len(has.devices)))
			}
		}
	}
	return capacity
}

// charge is what one device of a class costs, whether or not the class still exists.
func (c *Catalog) charge(class string) resource.Amounts {
	charge := resource.Of(corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class), 1)
	if k := c.classes[class]; k != nil && k.Spec.ExtendedResourceName != nil {
		charge = charge.AtLeast(resource.Of(corev1.ResourceName(*k.Spec.ExtendedResourceName), 1))
	}
	return charge
}

func (c *Catalog) countable(class string) bool {
	return c.classes[class] == nil || c.classes[class].countable()
}
