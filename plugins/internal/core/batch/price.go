package batch

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// price is the batch's Charge.
func (m Maker) price(b *Batch) resource.Amounts {
	var minResources resource.Amounts
	if b.BringsMinResources() {
		minResources = b.Gang.Spec().MinResources
	}
	if len(b.Site) == 0 && !b.WithDevices {
		return b.Request.AtLeast(minResources)
	}
	atSite, anywhere, byRole, mayTake := m.asks(b)
	if bulk := minResources.Beyond(atSite.Plus(anywhere).Plus(byRole)); b.BindsBulk() {
		atSite = atSite.Plus(bulk)
	} else {
		anywhere = anywhere.Plus(bulk)
	}
	return b.Site.Charge(atSite).Plus(anywhere).Plus(byRole).Naming(b.Site.Charge(mayTake))
}

// asks returns the least that the members take at the site and wherever they fit, the charge of those whose role has a pool
// of its own, and what else they may take.
func (m Maker) asks(b *Batch) (atSite, anywhere, byRole, mayTake resource.Amounts) {
	binds, counted := b.Binds(), sets.New[string]()
	for _, p := range b.Members {
		if p.Devices != nil {
			mayTake = mayTake.AtLeast(p.Devices.MayTake)
		}
	}
	if b.Loose() {
		if slices.ContainsFunc(b.Shapes(), func(p *cluster.Pod) bool { return !binds(p) }) {
			return nil, b.Request, nil, mayTake
		}
		return b.Request, nil, nil, mayTake
	}
	for _, p := range b.Members {
		request := p.RequestWith(b.Option())
		for _, device := range p.Devices.Shared() {
			if !counted.Has(device.ID) && !slices.ContainsFunc(m.Sharers(b.Gang.Queue().Own(), device), (*cluster.Pod).Live) {
				request = request.Plus(device.Charge)
			}
			counted.Insert(device.ID)
		}
		switch pool := b.ByRole[p.Role]; {
		case pool != nil && binds(p):
			byRole = byRole.Plus(pool.Charge(request))
		case b.Uniform || binds(p):
			atSite = atSite.Plus(request)
		default:
			anywhere = anywhere.Plus(request)
		}
	}
	if b.Uniform && !binds(b.Members[0]) {
		return nil, atSite, nil, mayTake
	}
	return atSite, anywhere, byRole, mayTake
}
