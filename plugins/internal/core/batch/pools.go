package batch

import (
	"maps"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Homes returns the pools in which the batch's roles use accelerators already, if the batch does too.
func (m Maker) Homes(b *Batch) []*quota.Pool { return m.homes(b, nil) }

func (m Maker) homes(b *Batch, beside []cluster.Spot) []*quota.Pool {
	roles := b.computing()
	return m.homesOf(b, beside, func(role string) bool { return len(roles) == 0 || slices.Contains(roles, role) })
}

// computing returns the roles that use accelerators, each of which keeps to a pool. It is empty if all keep to the same.
func (b *Batch) computing() (roles []string) {
	if b.Gang.LeaderComputes() || b.bringsAccelerators() {
		return nil
	}
	for _, p := range b.Members {
		if !slices.Contains(roles, p.Role) && p.UsesAccelerators() {
			roles = append(roles, p.Role)
		}
	}
	return roles
}

func (m Maker) homesOf(b *Batch, beside []cluster.Spot, among func(role string) bool) []*quota.Pool {
	if b.StartsOver || !b.accelerated() {
		return nil
	}
	g, revision := b.Gang, b.Members[0].Revision
	if homes := g.Homes(revision, among); len(homes) > 0 {
		return homes
	}
	if homes := poolsOf(beside, among); len(homes) > 0 || g.Live() == 0 {
		return homes
	}
	// Only a launcher runs so far. Its workers go where room is kept for the first of them.
	for _, h := range m.Holds.Of(g) {
		for _, slot := range h.Slots() {
			theirs := slot.Like.Revision == revision && (slot.Bulk || among(slot.Like.Role))
			if h.Kind().Firm() && slot.Housed() && theirs && slot.Charge().Accelerators() > 0 {
				return []*quota.Pool{slot.Pool}
			}
		}
	}
	return nil
}

// poolsOf returns those in which the spots of some roles use accelerators, in the order of their first use.
func poolsOf(spots []cluster.Spot, among func(role string) bool) (pools []*quota.Pool) {
	for _, at := range spots {
		if pool := at.Node.Pool(); !slices.Contains(pools, pool) && among(at.Pod.Role) && at.Pod.UsesAccelerators() {
			pools = append(pools, pool)
		}
	}
	return pools
}

func anyRole(string) bool { return true }

// maxSplits bounds the ways in which a batch's roles are tried in different pools.
const maxSplits = 16

// withSplits puts the ways with each role in a pool of its own behind the single pools, and before those that mix.
func (m Maker) withSplits(b *Batch, sites []quota.Site, beside []cluster.Spot) (ways []Variant) {
	var splits []Variant
	var open map[string][]*quota.Pool
	if m.Tree().Pooled() {
		open = m.poolsByRole(b, beside)
		splits = splitsOf(b.computing(), open)
	}
	var mixing []Variant
	for _, site := range sites {
		switch closed := func(pools []*quota.Pool) bool { return !slices.ContainsFunc(pools, site.Has) }; {
		case len(site) == 1 && b.KeepsToOnePool() && m.hasNodes(site) && slices.ContainsFunc(slices.Collect(maps.Values(open)), closed):
		case len(site) == 1:
			ways = append(ways, Variant{Site: site})
		case len(splits) == 0 || !b.KeepsToOnePool():
			mixing = append(mixing, Variant{Site: site})
		}
	}
	if ways = slices.Concat(ways, splits, mixing); len(ways) == 0 {
		return []Variant{{Site: sites[0]}}
	}
	return ways
}

// poolsByRole returns the pools that could take all members of each role, in the queue's order. It returns nil unless
// several roles have some, and no role has none.
func (m Maker) poolsByRole(b *Batch, beside []cluster.Spot) map[string][]*quota.Pool {
	roles := b.computing()
	if len(roles) < 2 || b.Loose() {
		return nil
	}
	open, all := map[string][]*quota.Pool{}, slices.Concat(m.Tree().Sites(b.Gang.Queue(), m.Pools())...)
	for _, role := range roles {
		shapes := (&Part{Members: slices.DeleteFunc(slices.Clone(b.Members), func(p *cluster.Pod) bool { return p.Role != role || !p.UsesAccelerators() })}).Shapes()
		passing := func(pools []*quota.Pool, test func(*quota.Pool, *cluster.Pod) bool) []*quota.Pool {
			return slices.DeleteFunc(slices.Clone(pools), func(pool *quota.Pool) bool { return !takes(quota.Site{pool}, b, shapes, test) })
		}
		homes := m.homesOf(b, beside, func(other string) bool { return other == role })
		atHome := slices.DeleteFunc(slices.Clone(all), func(pool *quota.Pool) bool { return !slices.Contains(homes, pool) })
		if open[role] = passing(atHome, m.Suits); len(open[role]) == 0 {
			open[role] = passing(all, m.Hosts)
		}
		if len(open[role]) == 0 {
			return nil
		}
	}
	return open
}

// splitsOf leaves out the ways in which all roles have the same pool.
func splitsOf(roles []string, open map[string][]*quota.Pool) (splits []Variant) {
	var choose func(rest []string, way Variant)
	choose = func(rest []string, way Variant) {
		if len(rest) == 0 {
			if len(way.Site) > 1 {
				splits = append(splits, way)
			}
			return
		}
		for _, pool := range open[rest[0]] {
			if len(splits) == maxSplits {
				return
			}
			next := Variant{Site: slices.Clip(way.Site), ByRole: map[string]*quota.Pool{rest[0]: pool}}
			if maps.Copy(next.ByRole, way.ByRole); !slices.Contains(next.Site, pool) {
				next.Site = append(next.Site, pool)
			}
			choose(rest[1:], next)
		}
	}
	choose(roles, Variant{})
	return splits
}

// Unmixed returns the variants to try in place of the batch's spots: each single pool, and then each role in one.
// There are none if those do not mix pools.
func (m Maker) Unmixed(b *Batch, beside, spots []cluster.Spot) (ways []Variant) {
	// Where queues list pools, a batch has no site only after each has been tried.
	if len(m.Pools()) == 1 || len(b.Site) == 1 || b.ByRole != nil || len(b.Site) == 0 && m.Tree().Pooled() {
		return nil
	}
	used, homes := poolsOf(spots, anyRole), m.homes(b, beside)
	if len(used) == 0 || len(used) == 1 && (len(homes) == 0 || slices.Contains(homes, used[0])) {
		return nil
	}
	pools := slices.DeleteFunc(slices.Clone(m.Pools()), func(pool *quota.Pool) bool {
		return !b.Site.Has(pool) || len(homes) > 0 && !slices.Contains(homes, pool)
	})
	// The placer liked the first member's best.
	if i := slices.Index(pools, used[0]); i > 0 {
		pools = slices.Insert(slices.Delete(pools, i, i+1), 0, used[0])
	}
	for _, pool := range pools {
		ways = append(ways, Variant{Site: quota.Site{pool}, option: b.option})
	}
	for _, way := range splitsOf(b.computing(), m.poolsByRole(b, beside)) {
		if way.option = b.option; !slices.ContainsFunc(way.Site, func(pool *quota.Pool) bool { return !b.Site.Has(pool) }) {
			ways = append(ways, way)
		}
	}
	return ways
}
