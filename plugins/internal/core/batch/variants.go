package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Variant narrows down where a batch goes and what devices it gets, so that its charge is known before any trial.
// Limits and rights are then judged for each variant as they are for a batch in a cluster that has no pools.
type Variant struct {
	// Site binds the members that use accelerators, or all if none does.
	Site quota.Site
	// ByRole has the one pool of the site that each role takes. It is nil where they may all use all of it.
	ByRole map[string]*quota.Pool
	// option is one past the index of the option that all members take. With zero, each takes any.
	option int
}

// Option is an index into the options of each member's devices, or AnyOption.
func (v Variant) Option() int { return v.option - 1 }

// SiteOf is for a member that the variant Binds.
func (v Variant) SiteOf(p *cluster.Pod) quota.Site {
	if pool := v.ByRole[p.Role]; pool != nil {
		return quota.Site{pool}
	}
	return v.Site
}

// Mixes reports whether the variant leaves open what another of the same batch settles. Its charge then lacks the keys
// of the pools or the devices that it will take, and passes their limits until a trial shows otherwise.
func (v Variant) Mixes(other Variant) bool {
	return v.Surrounds(other) || v.option == 0 && other.option > 0
}

// Surrounds reports whether the variant may use all the nodes that another may, and more.
func (v Variant) Surrounds(other Variant) bool {
	return v.ByRole == nil && v.Site.Surrounds(other.Site)
}

// Variants returns the ways in which a batch could start beside some spots, the preferred first. There is at least one.
func (m Maker) Variants(b *Batch, beside ...cluster.Spot) (variants []Variant) {
	options, mayMix := 0, b.Need > 1
	for _, p := range b.Members {
		options, mayMix = max(options, p.Devices.CountOptions()), mayMix || p.Devices != nil && p.Devices.Combines
	}
	for _, way := range m.withSplits(b, m.sites(b, beside), beside) {
		for option := range options {
			variants = append(variants, Variant{way.Site, way.ByRole, option + 1})
		}
		if options == 0 || mayMix {
			variants = append(variants, way)
		}
	}
	return variants
}

// As returns the batch in a variant.
func (m Maker) As(b *Batch, variant Variant) *Batch {
	if variant.option == b.option && slices.Equal(variant.Site, b.Site) && maps.Equal(variant.ByRole, b.ByRole) {
		return b
	}
	narrowed := *b
	narrowed.Variant = variant
	narrowed.Charge = m.price(&narrowed)
	return &narrowed
}

// Where words the site. It is empty for one that is all of the cluster.
func (m Maker) Where(variant Variant) string {
	switch site := variant.Site; {
	case variant.ByRole != nil:
		return " with each role in one pool"
	case len(site) == 1 && site[0].Name != "":
		return fmt.Sprintf(" in pool %q", site[0].Name)
	case m.Everywhere(site):
		return ""
	case len(site) == 1:
		return " outside the pools"
	default:
		return " in the other pools"
	}
}

// Everywhere reports whether the site has all the nodes.
func (m Maker) Everywhere(site quota.Site) bool {
	return !slices.ContainsFunc(m.Pools(), func(pool *quota.Pool) bool { return !site.Has(pool) })
}

// NodesOf never returns nil.
func (m Maker) NodesOf(site quota.Site) []*cluster.Node {
	nodes := []*cluster.Node{}
	for _, pool := range site {
		nodes = append(nodes, m.NodesIn(pool)...)
	}
	return nodes
}

// accelerated means that some member uses accelerators, or the minResources that the batch brings.
func (b *Batch) accelerated() bool {
	return slices.ContainsFunc(b.Shapes(), (*cluster.Pod).UsesAccelerators) || b.bringsAccelerators()
}

func (b *Batch) bringsAccelerators() bool {
	return b.BringsMinResources() && b.Gang.Spec().MinResources.Accelerators() > 0
}

// Binds returns the test for the members that a site binds. A launcher may run anywhere.
func (b *Batch) Binds() func(*cluster.Pod) bool {
	if b.accelerated() {
		return (*cluster.Pod).UsesAccelerators
	}
	return func(*cluster.Pod) bool { return true }
}

// BindsBulk is Binds for the minResources that the batch brings.
func (b *Batch) BindsBulk() bool { return b.bringsAccelerators() || !b.accelerated() }

// KeepsToOnePool means that the batch may not mix pools, even where no single one has room.
func (b *Batch) KeepsToOnePool() bool { return b.Gang.Queue().ListsPools() && b.accelerated() }

// AdmittingIn returns the nodes that labels and tolerations allow the members of a pod's shape, at the batch's site.
func (m Maker) AdmittingIn(b *Batch, p *cluster.Pod) cluster.NodeSet {
	admitted := m.Admitting(p)
	site := b.SiteOf(p)
	if b.ByRole != nil && slices.ContainsFunc(b.Members, func(other *cluster.Pod) bool { return other.Shape == p.Shape && b.ByRole[other.Role] != site[0] }) {
		site = b.Site
	}
	if m.Everywhere(site) || !b.Binds()(p) {
		return admitted
	}
	return admitted.Among(m.NodesOf(site))
}

func (m Maker) sites(b *Batch, beside []cluster.Spot) []quota.Site {
	anywhere := []quota.Site{nil}
	if !m.Tree().Pooled() {
		return anywhere
	}
	binds := b.Binds()
	bound := slices.DeleteFunc(slices.Clone(b.Shapes()), func(p *cluster.Pod) bool { return !binds(p) })
	all, homes := m.Tree().Sites(b.Gang.Queue(), m.Pools()), m.homes(b, beside)
	atHome := func(site quota.Site) bool { return slices.ContainsFunc(homes, site.Has) }
	if b.KeepsToOnePool() {
		// Members that could never run beside the others ask for another model on purpose.
		if sites := sitesThat(all, func(site quota.Site) bool { return atHome(site) && takes(site, b, bound, m.Suits) }); len(sites) > 0 {
			return sites
		}
	}
	sites := sitesThat(all, func(site quota.Site) bool {
		return takes(site, b, bound, m.Hosts) && m.hasAccelerators(site, b) || !m.hasNodes(site) && takes(site, b, bound, m.MayGetNodesFor)
	})
	// A role that runs nowhere yet prefers the pools of the others.
	near := m.homesOf(b, beside, anyRole)
	nearby := func(site quota.Site) bool { return slices.ContainsFunc(near, site.Has) }
	slices.SortStableFunc(sites, func(x, y quota.Site) int {
		return cmp.Or(ordering.TrueFirst(atHome(x), atHome(y)), ordering.TrueFirst(nearby(x), nearby(y)))
	})
	divisible := b.Need > 1 || b.BringsMinResources()
	mayMix := divisible && !b.KeepsToOnePool() && len(all) > 1 && (len(sites) > 1 || !b.Uniform || b.BringsMinResources())
	// A pool that has no nodes yet must not keep members from the several that could take them now.
	mustMix := !b.Uniform && !slices.ContainsFunc(sites, m.hasNodes) && takes(m.Pools(), b, bound, m.Hosts)
	if len(sites) > 0 && !mayMix && !mustMix {
		return sites
	}
	// An overall guarantee covers a mix of pools only if that keeps out of those that are guaranteed.
	rest := quota.Unguaranteed(m.Pools())
	if len(sitesThat(all, func(site quota.Site) bool { return slices.Contains(rest, site[0]) })) > 1 && takes(rest, b, bound, m.Hosts) {
		sites = append(sites, rest)
	}
	return append(sites, anywhere...)
}

func (m Maker) hasNodes(site quota.Site) bool { return len(m.NodesIn(site[0])) > 0 }

func sitesThat(sites []quota.Site, test func(quota.Site) bool) []quota.Site {
	return slices.DeleteFunc(slices.Clone(sites), func(site quota.Site) bool { return !test(site) })
}

// takes reports whether the site has a pool that passes the test for each of the members, or for any of a loose batch.
func takes(site quota.Site, b *Batch, members []*cluster.Pod, test func(*quota.Pool, *cluster.Pod) bool) bool {
	left := slices.DeleteFunc(slices.Clone(members), func(p *cluster.Pod) bool {
		return slices.ContainsFunc(site, func(pool *quota.Pool) bool { return test(pool, p) })
	})
	return len(left) == 0 || b.Loose() && len(left) < len(members)
}

// hasAccelerators reports whether the site has the kinds that the batch brings as minResources.
func (m Maker) hasAccelerators(site quota.Site, b *Batch) bool {
	if !b.BringsMinResources() {
		return true
	}
	return !slices.ContainsFunc(m.OnNodes(b.Gang.Spec().MinResources).Only(resource.IsAccelerator), func(a resource.Amount) bool {
		return !slices.ContainsFunc(site, func(pool *quota.Pool) bool { return m.Largest(pool).Get(a.Name) > 0 })
	})
}
