package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Unit is what can be cleared out of a gang's way in one go. Units may overlap.
type Unit struct {
	Pods  []*cluster.Pod
	Holds []*hold.Hold
	// EvenStuck is for a question about some day, when even the pods that are stuck now have gone.
	EvenStuck bool
}

// Scenario is the cluster with some pods gone and some holds lifted, as one batch would find it.
// It is the one way to try a placement: admission, preemption, reservations and backfill all use it.
type Scenario struct {
	View
	Batch *batch.Batch

	whatIf hold.WhatIf
	// freed is by the very queue that a gone pod is charged to, with the pods of the batch's own user apart.
	freed   map[quota.Share]resource.Amounts
	freedOn map[*cluster.Node]resource.Amounts
	// vacatedDevices has the shared ones of which a user is or was gone. freed leaves them out.
	vacatedDevices map[string]cluster.Device

	// room is how many pods like the batch's gauge the nodes have room for. It is counted when first needed.
	room     int
	measured bool
	gauge    resource.Amounts
	admitted cluster.NodeSet
}

// Scenario starts with nothing cleared away. The batch may fill its gang's slots, apart from the provided.
func (v View) Scenario(b *batch.Batch, provided sets.Set[*hold.Slot]) *Scenario {
	return &Scenario{View: v, Batch: b, whatIf: hold.WhatIf{Gang: b.Gang, Provided: provided}}
}

// AsItIs is the scenario in which the batch would start now.
func (v View) AsItIs(b *batch.Batch) *Scenario {
	sc := v.Scenario(b, v.ProvidedForOthers(b))
	sc.LiftForRepair()
	return sc
}

// LiftForRepair lets a gang that runs to completion replace its pods in reserved room. The starved gang waits for it
// to end, which it otherwise never would.
func (sc *Scenario) LiftForRepair() {
	if slices.ContainsFunc(sc.Holds.Of(sc.Batch.Gang), repairsFiniteWork) {
		sc.Take(&Unit{Holds: slices.DeleteFunc(slices.Clone(sc.Holds.Reservations()), func(h *hold.Hold) bool { return h.Gang() == sc.Batch.Gang })})
	}
}

// repairsFiniteWork is true as well of a hold that has taken over the slots of such a repair. A gang whose rights changed
// with that would make and release the hold in turn.
func repairsFiniteWork(h *hold.Hold) bool {
	return h.Temporary() && slices.ContainsFunc(h.Slots(), (*hold.Slot).Repairs)
}

// Provided has the gang's slots that are not the batch's to fill.
func (sc *Scenario) Provided() sets.Set[*hold.Slot] { return sc.whatIf.Provided }

// Lifted reports whether the hold is cleared away.
func (sc *Scenario) Lifted(h *hold.Hold) bool { return sc.whatIf.Lifted[h] > 0 }

// Gone reports whether the pod is cleared away.
func (sc *Scenario) Gone(p *cluster.Pod) bool { return sc.whatIf.Gone[p] > 0 }

// Take clears a unit away. A pod that is stuck stays, unless the unit says otherwise.
func (sc *Scenario) Take(u *Unit) { sc.toggle(u, 1) }

// Restore undoes Take.
func (sc *Scenario) Restore(u *Unit) { sc.toggle(u, -1) }

func (sc *Scenario) toggle(u *Unit, sign int) {
	for _, h := range u.Holds {
		var nodes []*cluster.Node
		if sc.measured {
			nodes = h.Nodes()
		}
		sc.recounting(func() { sc.whatIf.Lifted.Add(h, sign) }, nodes...)
	}
	if sc.freed == nil && len(u.Pods) > 0 {
		sc.freed, sc.freedOn = map[quota.Share]resource.Amounts{}, map[*cluster.Node]resource.Amounts{}
		sc.vacatedDevices = map[string]cluster.Device{}
	}
	for _, p := range u.Pods {
		if sc.Stuck(p) && !u.EvenStuck {
			continue
		}
		for _, device := range p.Devices.Shared() {
			sc.vacatedDevices[device.ID] = device
		}
		sc.recounting(func() {
			was := sc.Gone(p)
			if sc.whatIf.Gone.Add(p, sign); was != sc.Gone(p) {
				own := quota.Share{Queue: p.Queue(), Own: true}
				if p.User() == sc.Batch.Gang.User() {
					own.User = p.User()
				}
				sc.freed[own] = sc.freed[own].Plus(p.Pool().Charge(p.Request).Times(sign))
				sc.freedOn[p.Node()] = sc.freedOn[p.Node()].Plus(p.Request.Times(sign))
			}
		}, p.Node())
	}
}

func (sc *Scenario) recounting(change func(), nodes ...*cluster.Node) {
	if !sc.measured {
		change()
		return
	}
	sc.room -= sc.roomAmong(nodes)
	change()
	sc.room += sc.roomAmong(nodes)
}

func (sc *Scenario) usedOn(n *cluster.Node) resource.Amounts {
	if freed := sc.freedOn[n]; len(freed) > 0 {
		return n.Used().Minus(freed)
	}
	return n.Used()
}

// KeepingOn returns what each hold keeps of a node from the batch.
func (sc *Scenario) KeepingOn(n *cluster.Node) []hold.Keeping {
	return sc.Holds.KeepingOn(n, sc.usedOn(n), &sc.whatIf)
}

// Taken is what pods and holds take of a node.
func (sc *Scenario) Taken(n *cluster.Node) resource.Amounts {
	slots := sc.Holds.On(n)
	switch {
	case len(slots) == 0:
		return sc.usedOn(n)
	case len(sc.freedOn[n]) > 0 || slices.ContainsFunc(slots, func(slot *hold.Slot) bool { return sc.unlike(slot.Hold()) }):
		return sc.usedOn(n).Plus(hold.Total(sc.KeepingOn(n)))
	default:
		return n.Used().Plus(sc.Holds.KeptOn(n))
	}
}

// unlike means that the hold may keep less from the batch than from any other.
func (sc *Scenario) unlike(h *hold.Hold) bool { return h.Gang() == sc.Batch.Gang || sc.Lifted(h) }

// roomAmong counts the pods like the gauge that arithmetic allows on the nodes. The truth may be less, but never more.
func (sc *Scenario) roomAmong(nodes []*cluster.Node) int { return sc.roomBeside(nil, nodes) }

func (sc *Scenario) roomBeside(planned map[*cluster.Node]resource.Amounts, nodes []*cluster.Node) (room int) {
	if sc.admitted == nil {
		sc.gauge, sc.admitted = sc.OnNodes(sc.Batch.Gauge.Request), sc.AdmittingIn(sc.Batch, sc.Batch.Gauge)
	}
	for _, n := range nodes {
		if !sc.admitted.Has(n) || n.RoomFor(sc.gauge, sc.usedOn(n)) == 0 {
			continue
		}
		taken := sc.Taken(n)
		if more := planned[n]; more != nil {
			taken = taken.Plus(more)
		}
		room += n.RoomFor(sc.gauge, taken)
	}
	return room
}

// Plausible is false only if the batch cannot fit. It is far cheaper than an Attempt.
func (sc *Scenario) Plausible() bool {
	if !sc.measured {
		sc.room, sc.measured = sc.roomAmong(sc.Nodes()), true
	}
	return sc.room >= sc.Batch.Gauged && sc.Shortage(sc.Batch.Charge).Level == nil
}

// Nearness is how much of a member a node has room for, beyond the whole members that fit.
func (sc *Scenario) Nearness(n *cluster.Node) float64 {
	members, taken := float64(cluster.MaxMinimum), sc.Taken(n)
	for _, a := range sc.OnNodes(sc.Batch.Gauge.Request) {
		members = min(members, float64(max(0, n.Capacity().Get(a.Name)-taken.Get(a.Name)))/float64(a.Value))
	}
	return members - float64(int(members))
}

func (sc *Scenario) usedIn(sh quota.Share) resource.Amounts {
	used := sh.Usage().Used
	for own, freed := range sc.freed {
		if sh.Counts(own.Queue, own.User) {
			used = used.Minus(freed)
		}
	}
	if len(sc.vacatedDevices) > 0 {
		used = used.Minus(sc.devicesFreedIn(sh))
	}
	return used
}

// KeepingIn returns what each hold keeps of a share's quota from the batch.
func (sc *Scenario) KeepingIn(sh quota.Share) []hold.Keeping {
	return sc.Holds.KeepingIn(sh, sc.usedIn(sh), &sc.whatIf)
}

// Shortage returns the limit that is in the way of a charge for the batch, if any.
func (sc *Scenario) Shortage(charge resource.Amounts) quota.Shortage {
	return sc.shortage(charge, usesOf(sc.Batch))
}

func (sc *Scenario) shortage(charge resource.Amounts, uses []use) quota.Shortage {
	plain := len(sc.whatIf.Gone)+len(sc.whatIf.Lifted)+len(sc.Holds.Of(sc.Batch.Gang)) == 0
	var counted quota.Share
	var used, kept resource.Amounts
	bounds := sc.Quota(sc.Batch.Gang)
	bounds.NotPreemptible = bounds.NotPreemptible && !sc.collected().Covers(bounds.Judged(charge)) && !sc.recollects()
	return bounds.Shortage(charge, func(sh quota.Share, name corev1.ResourceName) int64 {
		switch {
		case sh == counted:
		case plain:
			counted, used, kept = sh, sh.Usage().Used, sc.Holds.KeptIn(sh)
		default:
			counted, used, kept = sh, sc.usedIn(sh), hold.Total(sc.KeepingIn(sh))
		}
		return used.Get(name) + kept.Get(name) - sc.paidByOthers(sh, uses).Get(name)
	})
}

// collected is the gang's own room for which no pod has yet to go, and that of its lost members wherever it is sought.
// It passed the guarantee when it was kept, and what its queue has started since is borrowed.
func (sc *Scenario) collected() (sum resource.Amounts) {
	for _, h := range sc.Holds.Of(sc.Batch.Gang) {
		awaits := slices.ContainsFunc(sc.Exits(h).Pods, func(p *cluster.Pod) bool { return !sc.Gone(p) })
		for _, slot := range h.Slots() {
			if !sc.whatIf.Usable(slot) || awaits && !slot.Repairs() {
				continue
			}
			charge := slot.Charge()
			if lost := slot.Replaces(); lost != nil {
				charge = charge.AtLeast(lost.Charge())
			}
			sum = sum.Plus(charge)
		}
	}
	return sum
}

// recollects means that the batch counts on exits for which an earlier leader has nominated all of it.
func (sc *Scenario) recollects() bool {
	b := sc.Batch
	return len(sc.whatIf.Gone) > 0 && b.Need > 0 && !b.Gang.HasPreempted() && len(sc.Holds.Of(b.Gang)) == 0 &&
		!slices.ContainsFunc(b.Members[:b.Need], func(p *cluster.Pod) bool { return p.Nominated == "" })
}

// Attempt returns nil if quota or nodes are short.
func (sc *Scenario) Attempt(placer Placer) *Placement {
	if sc.Shortage(sc.Batch.Charge).Level != nil {
		return nil
	}
	placement, _ := sc.place(placer, false)
	return placement
}

// Diagnose is Attempt for a batch whose quota is known to be there. It says why nodes are short.
func (sc *Scenario) Diagnose(placer Placer) (*Placement, *Misfit) { return sc.place(placer, true) }

func (sc *Scenario) place(placer Placer, explain bool) (*Placement, *Misfit) {
	if site := sc.Batch.Site; len(site) == 1 && len(sc.NodesIn(site[0])) == 0 {
		return nil, &Misfit{Unplaced: sc.Batch.Request, Obstacle: "that pool has no nodes"}
	}
	defer placer.Undo(sc.stage(placer))
	f := sc.fitter(placer)
	if f.explain = explain; !f.fit(sc.Batch) {
		return nil, f.miss
	}
	f.letExistingPay()
	placement := &Placement{Spots: f.spots, Bulk: f.bulk}
	if sc.Batch.Loose() || f.metered {
		if short := sc.unaffordable(sc.Batch, placement.Charge(), f.spots...); short.Level != nil {
			return nil, &Misfit{Short: short}
		}
	}
	return placement, nil
}
