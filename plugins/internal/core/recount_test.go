package core_test

// The checks count from the world's own pods, and share no arithmetic with the code that they check.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

// ancestry returns a queue and those above it, as far as they exist.
func (w *world) ancestry(name string) (levels []*queue) {
	for {
		q := w.queues[name]
		if q == nil && name == v1alpha1.DefaultQueue {
			q = defaultQueue(name)
		}
		if q == nil || slices.Contains(levels, q) {
			return levels
		}
		levels, name = append(levels, q), q.parent
	}
}

func (w *world) under(name, level string) bool {
	return name == level || slices.ContainsFunc(w.ancestry(name), func(q *queue) bool { return q.name == level })
}

func (w *world) anyLevel(name string, test func(*queue) bool) bool {
	return slices.ContainsFunc(w.ancestry(name), test)
}

// mayUse is false for a queue that is closed, or whose parents do not lead to a root.
func (w *world) mayUse(name string) bool {
	levels := w.ancestry(name)
	return len(levels) > 0 && levels[len(levels)-1].parent == "" && !w.anyLevel(name, func(q *queue) bool { return q.closed })
}

func (w *world) usedUnder(level string, test func(*pod) bool) amounts {
	return chargeOf(those(w.pods, func(p *pod) bool { return p.chargedTo() != "" && test(p) && w.under(p.chargedTo(), level) }))
}

// stuckAfter is how long past its grace period a pod's exit may be counted on.
const stuckAfter = 5 * time.Second

func (w *world) stuck(p *pod) bool {
	return isTerminating(p) && !w.now.Before(p.graceEnds.Add(stuckAfter))
}

func (w *world) staying(p *pod) bool {
	n := w.node(p.on())
	return !isTerminating(p) && !isWithdrawn(p) || w.stuck(p) || n != nil && n.unreachable()
}

func holdsThat(holds []hold, test func(hold) bool) []hold {
	return slices.DeleteFunc(slices.Clone(holds), func(h hold) bool { return !test(h) })
}

func heldFor(j *job) func(hold) bool     { return func(h hold) bool { return h.job == j } }
func ofKind(kind string) func(hold) bool { return func(h hold) bool { return h.kind == kind } }

// merged is the holds as one.
func merged(holds []hold) (all hold) {
	for _, h := range holds {
		all.slots, all.awaited = append(all.slots, h.slots...), append(all.awaited, h.awaited...)
	}
	return all
}

// housed counts the pods for which a gang has a place reserved.
func housed(holds []hold, j *job) (n int) {
	for _, h := range holds {
		for _, s := range h.forPods() {
			if h.job == j && s.node != "" {
				n++
			}
		}
	}
	return n
}

// short is how many more members the minimum needs.
func (w *world) short(j *job) int { return w.lacks(j, isLive, nil) }

// homes returns the values of the gang's required label on the nodes where it runs.
func (w *world) homes(j *job) sets.Set[string] {
	homes := sets.New[string]()
	for _, p := range those(j.pods, isLive) {
		if n := w.node(p.on()); n != nil && j.requiredTopology != "" && (p.role == nil || !p.role.anywhere) {
			homes.Insert(n.Labels[j.requiredTopology])
		}
	}
	return homes
}

// room is the cluster with some pods gone and some holds kept.
type room struct {
	w     *world
	stays func(*pod) bool
	holds []hold
}

// takes reports whether n pods of that size fit the job's queues, and the nodes of one domain.
func (r room) takes(j *job, n int, each amounts) bool {
	if r.w.pooled() {
		return slices.ContainsFunc(r.w.pools(), func(pool string) bool { return r.takesIn(pool, j, n, each) })
	}
	if j.notPreemptible && !r.guarantees(j, r.w.tally("", each.times(n))) {
		return false
	}
	return r.quotaTakes(j, each.times(n)) && r.nodesTake(j, each, func(*node) bool { return true }) >= n
}

func (r room) quotaTakes(j *job, request amounts) bool { return r.limitsTake(j, request, false) }

// limitsTake with least set is false only if they surely do not.
func (r room) limitsTake(j *job, request amounts, least bool) bool {
	return !r.w.anyLevel(j.queue, func(q *queue) bool {
		return !request.fitsIn(q.left(r.usage(q.name).minus(r.w.paidBySibling(j, q.name, r.stays)))) ||
			!request.fitsIn(left(q.userLimit, r.usageBy(j, q.name, least)))
	})
}

// usage is that of a queue.
func (r room) usage(level string) amounts {
	here := func(p *pod) bool { return p.chargedTo() != "" && r.w.under(p.chargedTo(), level) }
	return r.taken(here, func(h hold) amounts {
		if !r.w.under(h.job.queue, level) {
			return amounts{}
		}
		return h.total()
	}).plus(sharedBy(those(r.w.pods, func(p *pod) bool { return here(p) && r.stays(p) })))
}

// taken counts for a hold what it needs beyond the pods that it awaits. Holds that await one pod share it.
func (r room) taken(here func(*pod) bool, need func(hold) amounts) (taken amounts) {
	pods, spent := those(r.w.pods, func(p *pod) bool { return here(p) && r.stays(p) }), map[*pod]amounts{}
	for _, h := range r.holds {
		rest := need(h)
		for _, p := range those(pods, func(p *pod) bool { return h.awaits(p) && !r.w.stuck(p) }) {
			left := rest.beyond(p.request.minus(spent[p]))
			spent[p], rest = spent[p].plus(rest.minus(left)), left
		}
		taken = taken.plus(rest)
	}
	return taken.plus(requestOf(pods, anyPod))
}

func (r room) nodesTake(j *job, each amounts, among func(*node) bool) (most int) {
	homes, inDomain, inGroup := r.w.homes(j), map[string]int{}, map[[2]string]int{}
	size, key := 1, ""
	if len(j.roles) == 1 {
		size, key = max(1, j.roles[0].groupSize), j.roles[0].groupKey
	}
	for _, n := range r.w.nodes {
		domain, labelled := n.Labels[j.requiredTopology]
		inReach := j.requiredTopology == "" || labelled && (len(homes) == 0 || homes.Has(domain))
		if inReach && among(n) && n.refuses(j.selector) == "" {
			taken := r.taken(func(p *pod) bool { return p.on() == n.Name }, func(h hold) amounts { return h.on(n.Name) })
			group := [2]string{domain, n.Labels[key]}
			before := inGroup[group]
			inGroup[group] += each.countIn(n.capacity.minus(taken))
			inDomain[domain] += (inGroup[group]/size - before/size) * size
			most = max(most, inDomain[domain])
		}
	}
	return most
}

// ask is what a gang could start next, with each pod taken to be as large as the largest. Where that fits, so does the gang.
// n is zero if it can start nothing whatever room there is, or if its minResources or a shared device make the answer depend on more.
func (w *world) ask(j *job) (n int, each amounts) {
	waiting := those(j.pods, func(p *pod) bool { return isPending(p) && !p.gated })
	current := len(those(waiting, isCurrent))
	complete := current >= max(1, w.short(j)) || current > 0 && j.gradual
	suspended := w.anyLevel(j.queue, func(q *queue) bool { return q.suspended })
	if !complete || suspended || !w.mayUse(j.queue) || !j.minResources.isZero() || j.shares != "" {
		return 0, amounts{}
	}
	if len(j.roles) > 0 {
		return w.askOfRoles(j)
	}
	for _, p := range waiting {
		each = each.atLeast(p.request)
	}
	return max(1, w.short(j)), each
}

// snapshot is what the checks need to know of the moment before a turn.
type snapshot struct {
	holds []hold
	// running is by the very queue that the live pods are charged to, with the minResources that it keeps.
	running map[string]tally
	// leaving is the same for the pods that are terminating, or whose plan is called off.
	leaving     map[string]tally
	terminating []*pod
}

func (w *world) snapshot() snapshot {
	s, live, leaving := snapshot{w.sched.holds(), map[string]tally{}, map[string]tally{}, w.terminating()}, map[string][]*pod{}, map[string][]*pod{}
	for _, p := range w.pods {
		if isLive(p) {
			live[p.chargedTo()] = append(live[p.chargedTo()], p)
		} else if isTerminating(p) || isWithdrawn(p) {
			leaving[p.chargedTo()] = append(leaving[p.chargedTo()], p)
		}
	}
	for name, pods := range live {
		s.running[name] = w.tallyOf(pods)
	}
	for name, pods := range leaving {
		s.leaving[name] = w.tallyOf(pods)
	}
	for _, h := range holdsThat(s.holds, ofKind(forMinResources)) {
		for _, kept := range h.slots {
			s.running[h.job.queue] = s.running[h.job.queue].plus(w.tally(kept.pool, kept.request))
		}
	}
	return s
}
