package core_test

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

// This is the world's own account of pools and devices.

type poolQuota struct {
	name              string
	guaranteed, limit amounts
}

func (n *node) pool() string { return n.Labels[v1alpha1.PoolLabel] }

// in returns the zero value for a pool that the queue does not list.
func (q *queue) in(pool string) poolQuota {
	if i := slices.IndexFunc(q.pools, func(listed poolQuota) bool { return listed.name == pool }); i >= 0 {
		return q.pools[i]
	}
	return poolQuota{}
}

func (q *queue) hasLimit() bool {
	return !q.limit.isZero() || !q.userLimit.isZero() || slices.ContainsFunc(q.pools, func(listed poolQuota) bool { return !listed.limit.isZero() })
}

func (q *queue) hasGuarantee() bool { return len(q.promised()) > 0 }

func (w *world) listsPools(name string) bool {
	return w.queues[name] != nil && len(w.queues[name].pools) > 0
}

// pooled means that some queue lists pools.
func (w *world) pooled() bool {
	return slices.ContainsFunc(sets.List(sets.KeySet(w.queues)), w.listsPools)
}

func (w *world) pools() []string {
	pools := sets.New[string]()
	for _, n := range w.nodes {
		pools.Insert(n.pool())
	}
	return sets.List(pools)
}

// account is what a guarantee is counted in: a resource in a pool where some queue is guaranteed it, or in all the others.
type account struct {
	pool     string
	resource int
}

type tally map[account]int

func (w *world) tally(pool string, a amounts) tally {
	t := tally{}
	for r, n := range a.withoutPods() {
		key := account{resource: r}
		for _, q := range w.queues {
			if q.in(pool).guaranteed[r] > 0 {
				key.pool = pool
			}
		}
		if n != 0 {
			t[key] = n
		}
	}
	return t
}

func (t tally) plus(other tally) tally {
	sum := tally{}
	for _, part := range []tally{t, other} {
		for key, n := range part {
			sum[key] += n
		}
	}
	return sum
}

func (t tally) within(most tally) bool {
	for key, n := range t {
		if n > most[key] {
			return false
		}
	}
	return true
}

// only keeps the accounts that another has.
func (t tally) only(other tally) tally {
	kept := tally{}
	for key := range other {
		kept[key] = t[key]
	}
	return kept
}

func (q *queue) promised() tally {
	promised := tally{}
	for _, listed := range append([]poolQuota{{guaranteed: q.guaranteed}}, q.pools...) {
		for r, n := range listed.guaranteed {
			if n > 0 {
				promised[account{listed.name, r}] = n
			}
		}
	}
	return promised
}

// tallyOf is for pods that have nodes.
func (w *world) tallyOf(pods []*pod) tally {
	sum := w.tally("", sharedBy(pods))
	for _, p := range pods {
		sum = sum.plus(w.tally(p.chargedIn(), p.request))
	}
	return sum
}

// chargedIn is the pod's pool.
func (p *pod) chargedIn() string {
	if p.plan != nil {
		return p.spot.pool
	}
	return p.admittedPool
}

// sharedBy is the devices that the pods share: each is one GPU, on no node.
func sharedBy(pods []*pod) amounts {
	used := sets.New[string]()
	for _, p := range pods {
		if p.job != nil && p.job.shares != "" {
			used.Insert(p.job.shares)
		}
	}
	return gpus(len(used))
}

// paidBySibling is the job's device, if only other queues under the level have it through pods that stay.
func (w *world) paidBySibling(j *job, level string, stays func(*pod) bool) amounts {
	users := those(w.pods, func(p *pod) bool { return isLive(p) && stays(p) && p.job != nil && p.job.shares == j.shares })
	others := those(users, func(p *pod) bool { return w.under(p.chargedTo(), level) })
	if slices.ContainsFunc(users, func(p *pod) bool { return p.chargedTo() == j.queue }) {
		return amounts{}
	}
	return sharedBy(others)
}

// checkReclaimKeepsToItsPools is for a gang whose queues are guaranteed only pools, and have no limit that spans those.
func (w *world) checkReclaimKeepsToItsPools(before snapshot, j *job, v victims) {
	w.t.Helper()
	if v.cause != byReclaim || w.anyLevel(j.queue, func(q *queue) bool { return !q.guaranteed.isZero() || w.hasChildren(q.name) && !q.limit.isZero() }) {
		return
	}
	owed := func(pool string) bool {
		return w.anyLevel(j.queue, func(q *queue) bool { return !q.in(pool).guaranteed.isZero() })
	}
	there := func(p *pod) bool { return owed(p.chargedIn()) || w.node(p.on()) != nil && owed(w.node(p.on()).pool()) }
	kept := merged(holdsThat(before.holds, heldFor(v.job))).slots
	if !slices.ContainsFunc(v.job.pods, there) && !slices.ContainsFunc(kept, func(s slot) bool { return owed(s.pool) }) {
		w.t.Fatalf("gang %s reclaims %v outside the pools that it is guaranteed:\n%s", j.name, v.pods, w)
	}
}

func chargeOf(pods []*pod) amounts { return requestOf(pods, anyPod).plus(sharedBy(pods)) }

// in is the part of a hold that is charged to a pool.
func (h hold) in(pool string) hold {
	h.slots = slices.DeleteFunc(slices.Clone(h.slots), func(s slot) bool { return s.pool != pool })
	return h
}

// gpuPools returns those in which the job's live pods of a revision use GPUs.
func (w *world) gpuPools(pods []*pod, revision int) sets.Set[string] {
	pools := sets.New[string]()
	for _, p := range pods {
		if isLive(p) && p.revision == revision && p.request[gpu] > 0 {
			pool := p.chargedIn()
			if n := w.node(p.on()); n != nil {
				pool = n.pool()
			}
			pools.Insert(pool)
		}
	}
	return pools
}

// checkPools is for a start: the limits in each pool, and that no gang is split over models where its queue lists them.
func (w *world) checkPools(j *job, placed []*pod) {
	w.t.Helper()
	for _, p := range placed {
		pool := w.node(p.on()).pool()
		inPool := func(other *pod) bool { return other.chargedIn() == pool }
		if !inPool(p) {
			w.t.Fatalf("pod %s is charged in pool %q, but its node is in %q:\n%s", p, p.chargedIn(), pool, w)
		}
		for _, q := range w.ancestry(j.queue) {
			if used := w.usedUnder(q.name, inPool); !p.request.fitsIn(left(q.in(pool).limit, used.minus(p.request))) {
				w.t.Fatalf("gang %s takes queue %s to %s in pool %q, past its limit:\n%s", j.name, q.name, used, pool, w)
			}
		}
	}
	if !w.listsPools(j.queue) {
		return
	}
	if len(j.roles) == 0 || j.roles[0].leads && j.roles[0].size[gpu] > 0 && j.count(j.roles[0].has(anyPod)) > 0 {
		w.checkOnePool(j, j.pods, placed)
	}
	for _, r := range j.roles {
		if own := those(placed, r.has(anyPod)); len(own) > 0 {
			w.checkOnePool(j, those(j.pods, r.has(anyPod)), own)
		}
	}
}

func (w *world) checkOnePool(j *job, pods, placed []*pod) {
	w.t.Helper()
	revision := placed[0].revision
	now, before := w.gpuPools(placed, revision), w.gpuPools(those(pods, func(p *pod) bool { return !slices.Contains(placed, p) }), revision)
	couldStay := func(pool string) bool {
		return !slices.ContainsFunc(those(j.pods, func(p *pod) bool { return isPending(p) || slices.Contains(placed, p) }), func(p *pod) bool {
			return !slices.ContainsFunc(w.nodes, func(n *node) bool {
				return n.pool() == pool && n.refuses(j.selector) == "" && p.request.fitsIn(n.capacity)
			})
		})
	}
	if len(now) > 1 && slices.ContainsFunc(w.pools(), couldStay) || !before.IsSuperset(now) && slices.ContainsFunc(sets.List(before), couldStay) {
		w.t.Fatalf("gang %s is split over the pools %v and %v:\n%s", j.name, sets.List(before), sets.List(now), w)
	}
}

// checkPoolLedger compares what a queue reports of each pool with a recount.
func (w *world) checkPoolLedger(name string, reported []v1alpha1.PoolStatus, kept hold) {
	w.t.Helper()
	for _, pool := range poolNames {
		var status v1alpha1.PoolStatus
		if i := slices.IndexFunc(reported, func(s v1alpha1.PoolStatus) bool { return s.Name == pool }); i >= 0 {
			status = reported[i]
		}
		used, reserved := w.usedUnder(name, func(p *pod) bool { return p.chargedIn() == pool }).withoutPods(), kept.in(pool).total().withoutPods()
		if amountsOf(status.Used).withoutPods() != used || amountsOf(status.Reserved).withoutPods() != reserved {
			w.t.Fatalf("queue %s reports %v in pool %s, but a recount gives %s used and %s reserved:\n%s", name, status, pool, used, reserved, w)
		}
	}
}

// takesIn is takes for the nodes and the limits of one pool.
func (r room) takesIn(pool string, j *job, n int, each amounts) bool {
	request := each.times(n)
	if r.w.listsPools(j.queue) && each[gpu] > 0 && j.count(isLive) > 0 {
		// With only a launcher running, its workers go where room is kept for them.
		if homes := r.w.gpuPools(j.pods, j.revision); !homes.Has(pool) || j.count(isOutdated) > 0 || len(j.roles) > 1 {
			return false
		}
	}
	short := func(q *queue) bool { return !request.fitsIn(left(q.in(pool).limit, r.usageIn(pool, q.name))) }
	if r.w.anyLevel(j.queue, short) || j.notPreemptible && !r.guarantees(j, r.w.tally(pool, request)) {
		return false
	}
	return r.quotaTakes(j, request) && r.nodesTake(j, each, func(n *node) bool { return n.pool() == pool }) >= n
}

func (r room) usageIn(pool, level string) amounts {
	here := func(p *pod) bool {
		return p.chargedTo() != "" && p.chargedIn() == pool && r.w.under(p.chargedTo(), level)
	}
	return r.taken(here, func(h hold) amounts {
		if !r.w.under(h.job.queue, level) {
			return amounts{}
		}
		return h.in(pool).total()
	})
}

// guarantees reports whether the job's queue has no children, and is guaranteed all of that beside what it has.
func (r room) guarantees(j *job, asked tally) bool {
	q := r.w.queues[j.queue]
	if q == nil || r.w.hasChildren(q.name) {
		return false
	}
	used := r.w.tally("", r.usage(q.name))
	if r.w.pooled() {
		used = tally{}
		for _, pool := range append([]string{""}, poolNames...) {
			used = used.plus(r.w.tally(pool, r.usageIn(pool, q.name)))
		}
	}
	return used.only(asked).plus(asked).within(q.promised())
}
