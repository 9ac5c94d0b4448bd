package fit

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
	// byRole has the one pool of the site that each role takes. It is nil where they may all use all of it.
	byRole map[string]*quota.Pool
	// option is one past the index of the option that all members take. With zero, each takes any.
	option int
}

// Option is an index into the options of each member's devices, or AnyOption.
func (v Variant) Option() int { return v.option - 1 }

func (v Variant) siteOf(p *cluster.Pod) quota.Site {
	if pool := v.byRole[p.Role]; pool != nil {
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
	return v.byRole == nil && v.Site.Surrounds(other.Site)
}

// Variants returns the ways in which a batch could start, the preferred first. There is at least one.
func (v View) Variants(b *Batch) []Variant { return v.variants(b, nil) }

// variants is for a batch that joins the spots.
func (v View) variants(b *Batch, beside []Spot) (variants []Variant) {
	options, mayMix := 0, b.Need > 1
	for _, p := range b.Members {
		options, mayMix = max(options, p.Devices.CountOptions()), mayMix || p.Devices != nil && p.Devices.Combines
	}
	for _, way := range v.withSplits(b, v.sites(b, beside), beside) {
		for option := range options {
			variants = append(variants, Variant{way.Site, way.byRole, option + 1})
		}
		if options == 0 || mayMix {
			variants = append(variants, way)
		}
	}
	return variants
}

// As returns the batch in a variant.
func (v View) As(b *Batch, variant Variant) *Batch {
	if variant.option == b.option && slices.Equal(variant.Site, b.Site) && maps.Equal(variant.byRole, b.byRole) {
		return b
	}
	narrowed := *b
	narrowed.Variant = variant
	narrowed.Charge = v.price(&narrowed)
	return &narrowed
}

// Where words the site. It is empty for one that is all of the cluster.
func (v View) Where(variant Variant) string {
	switch site := variant.Site; {
	case variant.byRole != nil:
		return " with each role in one pool"
	case len(site) == 1 && site[0].Name != "":
		return fmt.Sprintf(" in pool %q", site[0].Name)
	case v.everywhere(site):
		return ""
	case len(site) == 1:
		return " outside the pools"
	default:
		return " in the other pools"
	}
}

func (v View) everywhere(site quota.Site) bool {
	return !slices.ContainsFunc(v.Pools(), func(pool *quota.Pool) bool { return !site.Has(pool) })
}

// nodesOf never returns nil.
func (v View) nodesOf(site quota.Site) []*cluster.Node {
	nodes := []*cluster.Node{}
	for _, pool := range site {
		nodes = append(nodes, v.NodesIn(pool)...)
	}
	return nodes
}

// accelerated means that some member uses accelerators, or the minResources that the batch brings.
func (b *Batch) accelerated() bool {
	return slices.ContainsFunc(b.Shapes(), (*cluster.Pod).UsesAccelerators) || b.bringsAccelerators()
}

func (b *Batch) bringsAccelerators() bool {
	return b.bringsMinResources() && b.Gang.Spec().MinResources.Accelerators() > 0
}

// binds returns the test for the members that a site binds. A launcher may run anywhere.
func (b *Batch) binds() func(*cluster.Pod) bool {
	if b.accelerated() {
		return (*cluster.Pod).UsesAccelerators
	}
	return func(*cluster.Pod) bool { return true }
}

func (b *Batch) bindsBulk() bool { return b.bringsAccelerators() || !b.accelerated() }

// KeepsToOnePool means that the batch may not mix pools, even where no single one has room.
func (b *Batch) KeepsToOnePool() bool { return b.Gang.Queue().ListsPools() && b.accelerated() }

// admitting returns the nodes that a member's labels and tolerations allow it, at the batch's site.
func (v View) admitting(b *Batch, p *cluster.Pod) cluster.NodeSet {
	admitted := v.Admitting(p)
	site := b.siteOf(p)
	if v.everywhere(site) || !b.binds()(p) {
		return admitted
	}
	return admitted.Among(v.nodesOf(site))
}

func (v View) sites(b *Batch, beside []Spot) []quota.Site {
	anywhere := []quota.Site{nil}
	if !v.Tree().Pooled() {
		return anywhere
	}
	binds := b.binds()
	bound := slices.DeleteFunc(slices.Clone(b.Shapes()), func(p *cluster.Pod) bool { return !binds(p) })
	all, homes := v.Tree().Sites(b.Gang.Queue(), v.Pools()), v.homes(b, beside)
	atHome := func(site quota.Site) bool { return slices.ContainsFunc(homes, site.Has) }
	if b.KeepsToOnePool() {
		// Members that could never run beside the others ask for another model on purpose.
		if sites := sitesThat(all, func(site quota.Site) bool { return atHome(site) && takes(site, b, bound, v.Suits) }); len(sites) > 0 {
			return sites
		}
	}
	sites := sitesThat(all, func(site quota.Site) bool {
		return takes(site, b, bound, v.Hosts) && v.hasAccelerators(site, b) || !v.hasNodes(site) && takes(site, b, bound, v.MayGetNodesFor)
	})
	// A role that runs nowhere yet prefers the pools of the others.
	near := v.homesOf(b, beside, anyRole)
	nearby := func(site quota.Site) bool { return slices.ContainsFunc(near, site.Has) }
	slices.SortStableFunc(sites, func(x, y quota.Site) int {
		return cmp.Or(ordering.TrueFirst(atHome(x), atHome(y)), ordering.TrueFirst(nearby(x), nearby(y)))
	})
	divisible := b.Need > 1 || b.bringsMinResources()
	mayMix := divisible && !b.KeepsToOnePool() && len(all) > 1 && (len(sites) > 1 || !b.Uniform || b.bringsMinResources())
	// A pool that has no nodes yet must not keep members from the several that could take them now.
	mustMix := !b.Uniform && !slices.ContainsFunc(sites, v.hasNodes) && takes(v.Pools(), b, bound, v.Hosts)
	if len(sites) > 0 && !mayMix && !mustMix {
		return sites
	}
	// An overall guarantee covers a mix of pools only if that keeps out of those that are guaranteed.
	rest := quota.Unguaranteed(v.Pools())
	if len(sitesThat(all, func(site quota.Site) bool { return slices.Contains(rest, site[0]) })) > 1 && takes(rest, b, bound, v.Hosts) {
		sites = append(sites, rest)
	}
	return append(sites, anywhere...)
}

func (v View) hasNodes(site quota.Site) bool { return len(v.NodesIn(site[0])) > 0 }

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
func (v View) hasAccelerators(site quota.Site, b *Batch) bool {
	if !b.bringsMinResources() {
		return true
	}
	return !slices.ContainsFunc(v.OnNodes(b.Gang.Spec().MinResources).Only(resource.IsAccelerator), func(a resource.Amount) bool {
		return !slices.ContainsFunc(site, func(pool *quota.Pool) bool { return v.Largest(pool).Get(a.Name) > 0 })
	})
}
