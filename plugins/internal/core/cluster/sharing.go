package cluster

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Sharers returns the pods that count in the share and use a shared device. The first pays for it there.
func (v *View) Sharers(sh quota.Share, device Device) []*Pod {
	return slices.DeleteFunc(slices.Clone(v.sharers[device.ID]), func(p *Pod) bool { return !sh.Has(p.queue) })
}

// Sharings counts the changes to who uses the shared devices.
func (v *View) Sharings() int { return v.sharings }

// payer returns nil if nobody in the share uses the device.
func (v *View) payer(sh quota.Share, device string) *Pod {
	if i := slices.IndexFunc(v.sharers[device], func(p *Pod) bool { return sh.Has(p.queue) }); i >= 0 {
		return v.sharers[device][i]
	}
	return nil
}

// ChargeIn is what a pod adds to one of its queue's shares. Another queue there may pay for a device that it uses.
func (v *View) ChargeIn(sh quota.Share, p *Pod) resource.Amounts {
	if len(p.paysFor) == 0 || sh.User != "" {
		return p.charge
	}
	return p.pool.Charge(p.Request.Plus(v.paidBy(p, sh)))
}

func (v *View) paidBy(p *Pod, sh quota.Share) (sum resource.Amounts) {
	for _, device := range p.Devices.Shared() {
		if v.payer(sh, device.ID) == p {
			sum = sum.Plus(device.Charge)
		}
	}
	return sum
}

func (s *Store) price(p *Pod) {
	if p.paysFor, p.charge = nil, p.Request; p.queue == nil {
		return
	}
	if p.paysFor = s.paidBy(p, p.queue.Own()); len(p.paysFor) > 0 {
		p.charge = p.charge.Plus(p.paysFor)
	}
	p.charge = p.pool.Charge(p.charge)
}

// paysFirst lets a pod that stays pay, so that a device counts as leaving only with the last of its users.
// Among those it is the first to have started: a pod that joins was admitted without the device's charge.
func paysFirst(a, b *Pod) int {
	return cmp.Or(ordering.TrueFirst(b.Exiting(), a.Exiting()), a.RunsSince().Compare(b.RunsSince()), cmp.Compare(a.placing, b.placing), OlderFirst(a, b))
}

// share adds a pod that is not counted to the sharers of its devices, or takes it out. The others' charges follow.
func (s *Store) share(p *Pod, joins bool) {
	if p.queue == nil {
		return
	}
	for _, device := range p.Devices.Shared() {
		id := device.ID
		s.sharings++
		s.sharers[id] = slices.DeleteFunc(s.sharers[id], func(other *Pod) bool { return other == p })
		next := s.payer(p.queue.Own(), id)
		if joins {
			i, _ := slices.BinarySearchFunc(s.sharers[id], p, paysFirst)
			s.sharers[id] = slices.Insert(s.sharers[id], i, p)
		} else if len(s.sharers[id]) == 0 {
			delete(s.sharers, id)
		}
		if next != nil {
			s.recount(next)
		}
		s.reportPayments(id)
	}
}

func (s *Store) reportPayments(id string) {
	var payments []quota.Payment
	for _, p := range s.sharers[id] {
		if !slices.ContainsFunc(payments, func(paid quota.Payment) bool { return paid.Queue == p.queue }) {
			devices := p.Devices.Shared()
			device := devices[slices.IndexFunc(devices, Device{ID: id}.Is)]
			payments = append(payments, quota.Payment{Queue: p.queue, Pool: p.pool, Request: device.Charge, Leaving: p.Exiting()})
		}
	}
	s.queues.SetPayments(id, payments)
}
