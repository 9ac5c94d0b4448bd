package core_test

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"muster.dev/muster/apis/v1alpha1"
)

// generator draws a world's objects and events.
type generator struct {
	w *world
	// mixed adds CPUs, unlike members, minResources, rollouts, gradual owners, other schedulers and edits to running objects.
	mixed bool
	// protects adds the queues' priorities and run times, and gangs that are critical or not preemptible.
	protects bool
	fleet    fleet
	// crews adds gangs that have roles and groups.
	crews bool
	// fair adds users, their limits and their order, half-lives, and gangs that are expedited.
	fair bool
	// asks adds what-if questions, which are then put to the test.
	asks bool
}

// fleet is how the nodes and their GPUs differ.
type fleet int

const (
	allAlike fleet = iota
	// inPools puts most nodes into pools, which queues list.
	inPools
	// withDevices has DRA give out some GPUs, and adds pods that take more if they can or share one.
	withDevices
)

var poolNames = []string{"x", "y", "z"}

func (g generator) labels(t *rapid.T) map[string]string {
	labels := rack(oneOf(t, "rack", "a", "b"))
	if g.crews {
		labels["host"] = fmt.Sprint(g.w.serial)
	}
	if g.fleet == inPools {
		labels[v1alpha1.PoolLabel] = oneOf(t, "pool", "x", "y", "x", "y", "z", "")
	}
	return labels
}

func (g generator) listPools(t *rapid.T, q *queue) {
	if g.fleet != inPools {
		return
	}
	for _, name := range rapid.Permutation(poolNames).Draw(t, "order")[:rapid.IntRange(0, len(poolNames)).Draw(t, "pools")] {
		listed, r := poolQuota{name: name}, gpu
		if g.mixed && oneIn(t, 5, "of CPUs") {
			r = cpu
		}
		if listed.guaranteed[r] = oneOf(t, "guaranteed", 0, 0, 2, 4); oneIn(t, 2, "limited") {
			listed.limit[r] = cmp.Or(listed.guaranteed[r]+rapid.IntRange(0, 6).Draw(t, "headroom"), forbidden)
		}
		q.pools = append(q.pools, listed)
	}
}

var queueNames = []string{"q0", "q1", "q2", "q3"}

const year = 365 * 24 * time.Hour

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, label)]
}

// oneIn shrinks to false.
func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func (g generator) addNode(t *rapid.T) {
	capacity := gpus(rapid.IntRange(2, 8).Draw(t, "gpus"))
	if g.mixed {
		capacity[cpu] = rapid.IntRange(2, 8).Draw(t, "cpus")
	}
	var devices amounts
	if g.fleet == withDevices && rapid.Bool().Draw(t, "DRA") {
		devices[gpu], capacity[gpu] = capacity[gpu], 0
	}
	g.w.addNodeWithDevices(capacity, devices, g.labels(t))
}

func (g generator) size(t *rapid.T) amounts {
	if !g.mixed {
		return gpus(rapid.IntRange(1, 4).Draw(t, "gpus"))
	}
	size := cpusAndGPUs(rapid.IntRange(0, 4).Draw(t, "cpus"), rapid.IntRange(0, 4).Draw(t, "gpus"))
	if size.isZero() {
		return gpus(1)
	}
	return size
}

func (g generator) resources() []int {
	if g.mixed {
		return []int{cpu, gpu}
	}
	return []int{gpu}
}

func (g generator) queue(t *rapid.T, i int) *queue {
	q := defaultQueue(queueNames[i])
	q.parent = oneOf(t, "parent", append([]string{"", ""}, queueNames[:i]...)...)
	for _, r := range g.resources() {
		q.guaranteed[r] = oneOf(t, "guaranteed", 0, 0, 2, 4, 8)
		if !oneIn(t, 1+len(g.resources()), "limited") {
			continue
		}
		if q.limit[r] = q.guaranteed[r] + rapid.IntRange(0, 12).Draw(t, "headroom"); q.limit[r] == 0 {
			q.limit[r] = forbidden
		}
	}
	q.weight, q.strict = rapid.Int32Range(0, 3).Draw(t, "weight"), rapid.Bool().Draw(t, "strict")
	q.starvationTimeout = oneOf(t, "starvation", 0, time.Second, time.Minute)
	q.repairTimeout = oneOf(t, "repair", time.Minute, time.Hour)
	q.reservationTimeout = oneOf(t, "reservation", time.Hour, time.Minute, 0)
	g.protect(t, q)
	g.listPools(t, q)
	g.share(t, q)
	return q
}

func (g generator) protect(t *rapid.T, q *queue) {
	if g.protects {
		q.priority = oneOf[int32](t, "queue priority", 0, 0, 1, -1)
		q.minRuntime, q.maxRuntime = oneOf(t, "minRuntime", 0, 0, 30*time.Second), oneOf(t, "maxRuntime", 0, 0, time.Minute)
	}
}

func (g generator) tinyQueue(t *rapid.T, i int) *queue {
	q := defaultQueue(queueNames[i])
	if i > 0 && oneIn(t, 4, "child") {
		q.parent = oneOf(t, "parent", queueNames[:i]...)
	}
	for _, r := range g.resources() {
		q.guaranteed[r] = rapid.IntRange(0, 8).Draw(t, "guaranteed")
		if oneIn(t, 6, "limited") {
			q.limit[r] = q.guaranteed[r] + rapid.IntRange(0, 4).Draw(t, "headroom")
		}
	}
	q.strict = oneIn(t, 6, "strict")
	g.protect(t, q)
	g.listPools(t, q)
	g.share(t, q)
	return q
}

func (g generator) plainJob(t *rapid.T, name string, mostReplicas int, queues []string) *job {
	j := &job{
		name: name, queue: oneOf(t, "queue", queues...), replicas: rapid.IntRange(1, mostReplicas).Draw(t, "replicas"),
		sizes: []amounts{g.size(t)}, priority: rapid.Int32Range(0, 2).Draw(t, "priority"),
	}
	j.minimum = j.replicas - rapid.IntRange(0, j.replicas-1).Draw(t, "surplus")
	for g.mixed && len(j.sizes) < j.replicas && oneIn(t, 4, "unlike") {
		j.sizes = append(j.sizes, g.size(t))
	}
	if g.mixed && oneIn(t, 6, "has minResources") {
		j.minResources = g.size(t).times(2)
	}
	if g.fleet == withDevices {
		j.wishes, j.shares = oneOf(t, "wishes", 0, 0, 1, 2), oneOf(t, "shares", "", "", "", "d0", "d1")
	}
	if g.fleet == inPools && oneIn(t, 6, "selects a pool") {
		j.selector = map[string]string{v1alpha1.PoolLabel: oneOf(t, "pool", poolNames...)}
	}
	if g.fair {
		j.user = oneOf(t, "user", "", "ann", "bob")
	}
	if g.protects {
		j.critical, j.notPreemptible = oneIn(t, 12, "critical"), oneIn(t, 6, "not preemptible")
	}
	return j
}

func (g generator) tinyService(t *rapid.T, name string, queues []string) *job {
	j := g.plainJob(t, name, 3, queues)
	if j.service = true; g.crews && rapid.Bool().Draw(t, "has roles") {
		g.roles(t, j)
	}
	return j
}

func (g generator) job(t *rapid.T) *job {
	j := g.plainJob(t, fmt.Sprint("j", len(g.w.jobs)), 5, queueNames)
	j.service, j.polite = oneIn(t, 4, "service"), oneIn(t, 8, "polite")
	j.runtime = oneOf(t, "runtime", 0, 10*time.Second, 10*time.Minute)
	oneOf(t, "topology", asItIs, asItIs, asItIs, inOneRack, inFewRacks)(j)
	if g.mixed {
		g.vary(t, j)
	}
	if g.crews && !oneIn(t, 3, "plain") {
		if g.roles(t, j); j.preferredTopology != "" {
			j.preferredTopology += " host"
		}
	}
	return j
}

func asItIs(*job) {}

func (g generator) vary(t *rapid.T, j *job) {
	rollsOut := func(j *job) { j.service, j.revision = true, 1 }
	oneOf(t, "owner", asItIs, asItIs, labelled, gradual, rollsOut)(j)
	if oneIn(t, 6, "selects") {
		j.selector = rack(oneOf(t, "rack", "a", "b"))
	}
	j.grace, j.guarded = oneOf(t, "grace", grace, grace, grace, time.Second, year), oneIn(t, 8, "guarded")
}

func (g generator) somePod(test func(*pod) bool, do func(*pod)) func(*rapid.T) {
	return func(t *rapid.T) {
		if pods := those(g.w.pods, test); len(pods) > 0 {
			p := oneOf(t, "pod", pods...)
			t.Logf("that is %s", p)
			do(p)
		}
	}
}

// events are all that can happen to a world.
func (g generator) events() map[string]func(*rapid.T) {
	w := g.w
	arrive := func(t *rapid.T) { w.submit(g.job(t)) }
	rest := func(*rapid.T) { w.rest() }
	events := map[string]func(*rapid.T){
		"arrive": arrive, "arrive again": arrive, "rest": rest, "rest again": rest,
		"finish":     g.somePod(func(p *pod) bool { return isRunning(p) && p.finite }, w.finish),
		"fail":       g.somePod(isRunning, w.remove),
		"terminate":  g.somePod(func(p *pod) bool { return !isTerminating(p) }, w.terminate),
		"exit":       g.somePod(isTerminating, w.remove),
		"estimate":   func(*rapid.T) { w.checkEstimates() },
		"decide":     func(*rapid.T) { w.decide() },
		"bind":       func(t *rapid.T) { w.bind(rapid.IntRange(0, len(w.placed)).Draw(t, "binds")) },
		"wait":       func(t *rapid.T) { w.tick(oneOf(t, "time", time.Second, 20*time.Second, 2*time.Minute)) },
		"administer": g.administer,
		"restart": func(t *rapid.T) {
			w.applyEffects()
			oneOf(t, "when", w.restart, w.checkRestartLosesNothing)()
		},
		"": func(*rapid.T) { w.checkLedger() },
	}
	if g.mixed {
		maps.Copy(events, map[string]func(*rapid.T){
			"edit a job": g.editJob, "edit the cluster": g.editCluster, "another scheduler binds": g.addForeignPod,
			"retry": func(*rapid.T) { w.checkRetryStartsNothing() },
		})
	}
	if g.asks {
		maps.Copy(events, g.questions())
	}
	if g.fair {
		events["expedite"], events["change a user"] = g.expedite, g.changeUser
	}
	if g.fleet == inPools {
		events["relabel"] = func(t *rapid.T) {
			pool := oneOf(t, "pool", poolNames...)
			w.editNode(oneOf(t, "node", w.nodes...).Name, func(n *corev1.Node) { n.Labels[v1alpha1.PoolLabel] = pool })
		}
	}
	if g.protects {
		member := func(p *pod) bool { return isRunning(p) && p.job != nil }
		events["checkpoint"], events["a kubelet refuses"] = g.somePod(member, w.saveCheckpoint), g.somePod(member, w.refuse)
	}
	return events
}

func (g generator) administer(t *rapid.T) {
	switch w, action := g.w, rapid.IntRange(0, 3).Draw(t, "action"); {
	case action == 0 && len(w.nodes) > 1:
		w.loseNode(oneOf(t, "node", w.nodes...).Name)
	case action == 1 && len(w.jobs) > 0:
		w.delete(oneOf(t, "job", w.jobs...))
	case action == 2:
		w.setQueue(g.queue(t, rapid.IntRange(0, len(queueNames)-1).Draw(t, "queue")))
	default:
		g.addNode(t)
	}
}

func (g generator) editJob(t *rapid.T) {
	if len(g.w.jobs) == 0 {
		return
	}
	g.w.edit(oneOf(t, "job", g.w.jobs...), func(j *job) {
		switch action := rapid.IntRange(0, 5).Draw(t, "edit"); {
		case j.wanted() == 0:
		case j.revision > 0 && action < 3:
			j.revision, j.sizes = j.revision+1, []amounts{g.size(t)}
		case action == 0 && g.protects:
			j.notPreemptible = !j.notPreemptible
		case action == 0:
			j.runtime = oneOf(t, "runtime", 0, 10*time.Second, 10*time.Minute)
		case len(j.roles) > 0 && (action == 1 || action > 3):
			r := oneOf(t, "role", j.roles...)
			scaled(r, r.succeeded+rapid.IntRange(max(1, r.groupSize), 6).Draw(t, "replicas"))(j)
		case action == 1:
			j.minimum = rapid.IntRange(1, j.replicas).Draw(t, "minimum")
		case action == 2:
			j.minResources = g.size(t).times(oneOf(t, "times", 0, 2, 1000))
		case action == 3:
			j.queue = oneOf(t, "queue", queueNames...)
		default:
			j.replicas = j.succeeded + rapid.IntRange(1, 6).Draw(t, "replicas")
		}
	})
}

func (g generator) editCluster(t *rapid.T) {
	w, name := g.w, oneOf(t, "queue", queueNames...)
	switch rapid.IntRange(0, 5).Draw(t, "edit") {
	case 0:
		w.queue(name, func(q *queue) { q.suspended = !q.suspended })
	case 1:
		w.queue(name, func(q *queue) { q.closed = !q.closed })
	case 2:
		w.removeQueue(name)
	case 3:
		w.editNode(oneOf(t, "node", w.nodes...).Name, func(n *corev1.Node) { n.Spec.Unschedulable = !n.Spec.Unschedulable })
	default:
		w.queue(name, func(q *queue) { q.suspended, q.closed = false, false })
	}
}

func (g generator) addForeignPod(t *rapid.T) {
	n, size := oneOf(t, "node", g.w.nodes...), g.size(t)
	if size.fitsIn(n.capacity.minus(g.w.usedByNode(anyPod)[n.Name])) {
		g.w.foreignPod(n.Name, size, rapid.Bool().Draw(t, "finite"))
	}
}
