package fit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Repriced returns the batch with the charge of a placement, if that is more than its own in something that queues are
// guaranteed. Otherwise it returns nil.
func (v View) Repriced(b *batch.Batch, placement *Placement) *batch.Batch {
	charge := placement.Charge().Only(v.Guaranteed().Names)
	if b.Charge.Covers(charge) {
		return nil
	}
	dearer := *b
	dearer.Charge = b.Charge.AtLeast(charge)
	return &dearer
}

// devicesFreedIn is the shared devices that the share gets back, as nobody who is left pays for them there.
func (sc *Scenario) devicesFreedIn(sh quota.Share) (freed resource.Amounts) {
	for _, device := range sc.vacatedDevices {
		sharers := sc.Sharers(sh, device)
		pays := func(i int) bool { return i >= 0 && sh.Counts(sharers[i].Queue(), sharers[i].User()) }
		if len(sharers) > 0 && pays(0) && !pays(slices.IndexFunc(sharers, func(p *cluster.Pod) bool { return !sc.Gone(p) })) {
			freed = freed.Plus(sharers[0].Pool().Charge(device.Charge))
		}
	}
	return freed
}

func (sc *Scenario) stays(p *cluster.Pod) bool { return p.Live() && !sc.Gone(p) }

// use is shared devices that are part of a charge, and the pool that they are charged in, if that is known.
type use struct {
	devices *cluster.Devices
	pool    *quota.Pool
}

// usesOf returns those of the spots, and then those of the members that the batch's Charge has.
func usesOf(b *batch.Batch, spots ...Spot) (uses []use) {
	if !b.WithDevices {
		return nil
	}
	for _, at := range spots {
		if len(at.Shared) > 0 {
			uses = append(uses, use{at.Devices, at.Node.Pool()})
		}
	}
	for _, p := range b.Members {
		if p.Devices != nil && !b.Loose() {
			uses = append(uses, use{devices: p.Devices})
		}
	}
	return uses
}

// paidByOthers is the devices that are new to the gang's queue, but that a share above it has through another.
func (sc *Scenario) paidByOthers(sh quota.Share, uses []use) (paid resource.Amounts) {
	if len(uses) == 0 || sh.User != "" || len(sh.Queue.Children()) == 0 {
		return nil
	}
	own, counted := sc.Batch.Gang.Queue(), sets.New[string]()
	for _, u := range uses {
		for _, device := range u.devices.Shared() {
			sharers := sc.Sharers(sh, device)
			ours := slices.ContainsFunc(sharers, func(p *cluster.Pod) bool { return p.Queue() == own && p.Live() })
			if !counted.Has(device.ID) && !ours && slices.ContainsFunc(sharers, sc.stays) {
				pool := sharers[0].Pool()
				paid = paid.Plus(pool.Charge(device.Charge).AtMost(cmp.Or(u.pool, pool).Charge(device.Charge)))
			}
			counted.Insert(device.ID)
		}
	}
	return paid
}

// unpaid is the shared devices for which the gang's queue pays neither in the scenario nor through the spots so far.
// One that is on its way out counts anew, since a hold may count on the quota that it frees.
func (f *fitter) unpaid(devices *cluster.Devices) (sum resource.Amounts) {
	for _, device := range devices.Shared() {
		uses := func(at Spot) bool { return slices.ContainsFunc(at.Devices.All(), device.Is) }
		if !slices.ContainsFunc(f.Sharers(f.Batch.Gang.Queue().Own(), device), f.stays) && !slices.ContainsFunc(f.spots, uses) {
			sum = sum.Plus(device.Charge)
		}
	}
	return sum
}

// letExistingPay charges shared devices to the members that exist, as their queue will. A slot would keep them a second time.
func (f *fitter) letExistingPay() {
	if !f.Batch.WithDevices {
		return
	}
	spots := slices.SortedStableFunc(slices.Values(f.spots), func(a, b Spot) int { return ordering.TrueFirst(b.Pod.Phantom, a.Pod.Phantom) })
	f.spots = nil
	for _, at := range spots {
		at.Shared = f.unpaid(at.Devices)
		f.spots = append(f.spots, at)
	}
}

// metered is false where a placement cannot cost more than the batch's Charge, or no limit would mind.
func (sc *Scenario) metered() bool {
	varies := sc.Tree().Pooled() || sc.Batch.WithDevices
	return varies && sc.Quota(sc.Batch.Gang).Bounded()
}

// unaffordable returns the limit that keeps the batch from taking that much, for these spots and any bulk.
func (sc *Scenario) unaffordable(b *batch.Batch, charge resource.Amounts, spots ...Spot) quota.Shortage {
	short := sc.shortage(charge.AtLeast(b.Charge), usesOf(b, spots...))
	short.Avoidable = short.Level != nil
	return short
}
