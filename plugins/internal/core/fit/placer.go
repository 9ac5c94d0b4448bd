// Package fit tries placements: of a gang's members, on the cluster as it is or with some pods and holds cleared away.
// It changes nothing.
package fit

import (
	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

// View is all that a decision reads.
type View struct{ batch.Maker }

// Placer puts pods on nodes in a trial. It starts from the pods that are placed, bound or leaving.
// Everything that it does is undone before the call into the core returns.
type Placer interface {
	// Place puts the pod on its best node.
	Place(Wish) (_ Placed, fits bool)
	// Heed leaves each node's KeptOn to the holds, until it is called again. Undo has no effect on that.
	Heed(*hold.List)
	// Minds returns whether more of a slot than its request could keep one of the pods from a node, or draw it there:
	// its ports, devices, labels or anti-affinity. The answer is the same for all slots of a shape.
	Minds(pods []*cluster.Pod) func(like *cluster.Pod) bool
	// Occupy takes a request of the node, whether or not it fits, or gives a negative one back. Unless like is nil, it adds
	// all else of such a pod too.
	Occupy(like *cluster.Pod, node string, request resource.Amounts)
	// Vacate takes a pod off its node, and frees the devices that no other pod uses.
	Vacate(p *cluster.Pod, node string)
	// Mark names the present for Undo.
	Mark() int
	Undo(mark int)
	// Explain says why Place has just failed.
	Explain(Wish) Verdict
}

// Wish is a pod to place.
type Wish struct {
	Pod *cluster.Pod
	// Option is an index into the options of its devices, or AnyOption.
	Option int
	// Among is nil for all nodes. Except may be nil.
	Among  []*cluster.Node
	Except func(node string) bool
}

// Request is the least that the pod takes of a node, with that option.
func (w Wish) Request() resource.Amounts { return w.Pod.RequestWith(w.Option) }

// Placed is a pod's node, and what it takes there.
type Placed struct {
	Node    string
	Request resource.Amounts
	Devices []cluster.Device
}

// Verdict is why a pod fits no node.
type Verdict struct {
	// Nodes counts those that were considered, and Constraints those that each cause ruled out.
	Nodes       int
	Constraints map[string]int
	// Entangled means that more than each node's own state took part: pod affinity, spread, volumes or devices.
	Entangled bool
}

// Spot is a member's place.
type Spot struct {
	cluster.Spot
	// Shared is the shared devices that the queue would not pay for without this member.
	Shared resource.Amounts
}

// Room is the spot as a hold would keep it.
func (s Spot) Room() hold.Room {
	room := hold.RoomFor(s.Pod, s.Node)
	room.Like.Request, room.Like.Devices, room.Request, room.Shared = s.Request, s.Devices, s.Request, s.Shared
	return room
}

// Charge is what the queue pays for the spot.
func (s Spot) Charge() resource.Amounts { return s.Node.Pool().Charge(s.Request.Plus(s.Shared)) }

// Placement is a spot for each member that a batch needs, and the room for the rest of its gang's minResources.
type Placement struct {
	Spots []Spot
	Bulk  []hold.Room
}

func plain(spots []Spot) []cluster.Spot {
	converted := make([]cluster.Spot, len(spots))
	for i := range spots {
		converted[i] = spots[i].Spot
	}
	return converted
}

// Unmixed returns the variants of the batch to try in place of this placement for it. There are none unless that mixes pools.
func (p *Placement) Unmixed(v View, b *batch.Batch) []batch.Variant {
	return v.Unmixed(b, nil, plain(p.Spots))
}

// Rooms is the placement as a hold would keep it.
func (p *Placement) Rooms() []hold.Room {
	rooms := make([]hold.Room, 0, len(p.Spots)+len(p.Bulk))
	for _, at := range p.Spots {
		rooms = append(rooms, at.Room())
	}
	return append(rooms, p.Bulk...)
}

// Requests is what the placement takes of each node.
func (p *Placement) Requests() map[*cluster.Node]resource.Amounts {
	requests := map[*cluster.Node]resource.Amounts{}
	for _, at := range p.Spots {
		requests[at.Node] = requests[at.Node].Plus(at.Request)
	}
	for _, room := range p.Bulk {
		if room.Node != nil {
			requests[room.Node] = requests[room.Node].Plus(room.Request)
		}
	}
	return requests
}

// Charge is what the queue pays for the placement.
func (p *Placement) Charge() (sum resource.Amounts) {
	for _, at := range p.Spots {
		sum = sum.Plus(at.Charge())
	}
	for i := range p.Bulk {
		sum = sum.Plus(p.Bulk[i].Charge())
	}
	return sum
}
