package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// waiting adds to a decision why the gang waits, and for what. placer may be nil if quota is short.
func (c *Case) waiting(d Decision, t try, placer fit.Placer) Decision {
	if t.short.Level == nil && t.miss == nil && !c.Unwatched {
		// Admit does not ask why a gang fails that awaits its own room, but that room has turned out not to be enough.
		if _, t.miss = c.AsItIs(t.batch).Diagnose(placer); t.miss != nil {
			t.short = t.miss.Short
		}
	}
	d.RetryOn = c.trigger(d.Outlook)
	d.RetryOn.OnlyItsUser = !slices.ContainsFunc(c.tries, func(t try) bool { return t.short.User == "" && !t.short.Exceeds() })
	if c.Unwatched {
		d.Wait.Reason = v1alpha1.WaitingForNodes
		return d
	}
	if c.obstacle.Note == "" {
		c.obstacle.Note = c.preemptor(t.batch).Forgone()
	}
	switch {
	case t.short.Level != nil:
		d.Wait = forQuota(t.batch, t.short)
	case t.miss != nil:
		d.Wait = forNodes(t.batch, c.Where(t.batch.Variant), t.miss, c.AsItIs(t.batch).Lacks())
	default:
		// The pods in its own room have gone since it was tried.
		d.RetryOn.Now = true
	}
	kept, stuck := c.inTheWay(t, d.Wait.Reason, placer)
	if d.Wait.Reason != "" {
		d.Wait, d.RetryOn.KeptFromIt = d.Wait.And(kept).And(stuck).And(c.otherVariants(t)).And(c.obstacle.Note), kept != ""
	}
	// Each of these can end without the gang's getting any nearer to a start.
	if kept+stuck+c.obstacle.Note != "" {
		d.RetryOn.On |= news.Freed | news.Shifted
	}
	return d
}

// inTheWay words the holds and the stuck pods without which the try would succeed, or else another variant of it.
func (c *Case) inTheWay(told try, reason v1alpha1.Reason, placer fit.Placer) (kept, stuck string) {
	others := c.othersHolds(reason)
	for i, t := range slices.Concat([]try{told}, c.tries) {
		if i > 0 && (t.choice != told.choice || t.batch == told.batch) {
			continue
		}
		if t.short.Level != nil && kept == "" {
			kept = c.keptQuota(t.batch, t.short, others)
		}
		if t.miss != nil && kept == "" {
			kept = c.keptRoom(t.batch, others, placer)
		}
		switch {
		case stuck != "":
		case t.miss != nil:
			stuck = c.stuckPods(t.batch, placer)
		case t.short.Level != nil:
			stuck = c.stuckPods(t.batch, nil)
		}
	}
	return kept, stuck
}

// maxOtherVariants keeps a message short on a cluster with many pools.
const maxOtherVariants = 4

// otherVariants says what keeps the batch out of the other pools, and from its other choices of devices.
func (c *Case) otherVariants(told try) string {
	var notes []string
	for _, t := range c.tries {
		var note string
		switch where := c.Where(t.batch.Variant); {
		case t.choice != told.choice || t.batch == told.batch:
		case t.short.Level != nil && (t.short.Share() != told.short.Share() || t.short.Resource != told.short.Resource):
			note = t.short.Bound() + " leaves too little"
		case t.short.Level == nil && t.miss != nil && where != "" && where != c.Where(told.batch.Variant) && !told.batch.Surrounds(t.batch.Variant):
			note = "there is no room" + where
		}
		if note != "" && !slices.Contains(notes, note) && len(notes) < maxOtherVariants {
			notes = append(notes, note)
		}
	}
	return strings.Join(notes, "; ")
}

func (c *Case) forExits(slots int, awaited []*cluster.Pod) explain.Explanation {
	if !slices.ContainsFunc(awaited, func(p *cluster.Pod) bool { return p.Gang() != c.gang() }) {
		return explain.Plainly(explain.Waitf(v1alpha1.WaitingForVictims, "the room of the pods that it replaces is kept for it, and they have yet to exit"))
	}
	return explain.Plainly(explain.Waitf(v1alpha1.WaitingForVictims, "room is reserved for %s, and the pods in it have yet to exit", explain.Pods(slots)))
}

// subject is who needs what a batch asks for.
func subject(b *batch.Batch) string {
	switch {
	case b.Surplus && b.Need > 1:
		return fmt.Sprintf("%d more pods together, beyond its minimum", b.Need)
	case b.Surplus:
		return "1 more pod, beyond its minimum"
	case b.Need == 1:
		return "1 pod"
	default:
		return fmt.Sprintf("%d pods together", b.Need)
	}
}

func forQuota(b *batch.Batch, short quota.Shortage) explain.Explanation {
	needed, limit := resource.Of(short.Resource, short.Needed), resource.Of(short.Resource, short.Limit)[0].Number()
	name := fmt.Sprintf("queue %q", short.Level.Name)
	if q := b.Gang.Queue(); short.Level != q {
		name += fmt.Sprintf(", above queue %q,", q.Name)
	}
	bound, note := "limit of "+limit, ""
	if short.Guarantee {
		bound, note = "guarantee of "+limit, "a gang that is not preemptible starts only within the guarantee"
	}
	if short.User != "" {
		bound = "userLimit of " + limit
		if !short.Exceeds() {
			name = fmt.Sprintf("user %q in %s", short.User, name)
		}
	}
	wait := explain.Waitf(v1alpha1.WaitingForQuota, "needs %s for %s, but %s has less than that left of its %s", needed, subject(b), name, bound)
	if short.Exceeds() {
		wait = explain.Waitf(v1alpha1.ExceedsQueueLimit, "needs %s for %s, but %s has a %s, so waiting will not help", needed, subject(b), name, bound)
	}
	e := explain.Plainly(wait.And(note))
	e.Shortfall = &visibilityv1alpha1.Shortfall{
		Queue: short.Level.Name, User: short.User, Pool: resource.PoolOf(short.Resource),
		Resources: resource.Of(resource.NameOf(short.Resource), short.Missing).List(),
	}
	return e
}

// maxConstraints keeps a message short on a cluster with many different taints.
const maxConstraints = 8

func forNodes(b *batch.Batch, where string, miss *fit.Misfit, lacks []corev1.ResourceName) explain.Explanation {
	need := "needs room for " + subject(b)
	if request := b.Request.WithoutPods(); len(request) > 0 {
		need += fmt.Sprintf(" (%s)", request)
	}
	need += where + miss.Scope
	missing := miss.Unplaced.Only(func(name corev1.ResourceName) bool { return slices.Contains(lacks, name) })
	e := explain.Explanation{Wait: explain.Wait{Reason: v1alpha1.WaitingForNodes}, Gist: need + miss.Obstacle}
	e.Shortfall = &visibilityv1alpha1.Shortfall{Members: int32(b.Need - miss.Placed), Resources: missing.WithoutPods().List()}
	if len(b.Site) == 1 {
		e.Shortfall.Pool = b.Site[0].Name
	}
	if miss.Obstacle != "" {
		e.Message = need + ", but " + miss.Obstacle
		return e
	}

	e.Shortfall.Constraints = mostCommon(miss.Constraints)
	var causes, counted []string
	for _, c := range e.Shortfall.Constraints {
		causes, counted = append(causes, c.Message), append(counted, wordConstraint(c))
	}
	slices.Sort(causes)
	e.Gist += strings.Join(causes, ",")

	found := "no node can take it"
	if b.Need > 1 {
		found = fmt.Sprintf("%d of %d pods fit, and no node can take the next", miss.Placed, b.Need)
	}
	if role := miss.Role; role.Need > 0 {
		found = fmt.Sprintf("for the role %s: %d of %d fit, and no node can take the next", role.Role, role.Placed, role.Need)
		e.Gist += role.Role
	}
	if miss.Best != "" {
		found = fmt.Sprintf("in the best, %q, %s", miss.Best, found)
	}
	e.Message = fmt.Sprintf("%s, but %s: %s", need, found, cmp.Or(strings.Join(counted, ", "), "there are none"))
	return e
}

// wordConstraint keeps kube-scheduler's words, which users can search for.
func wordConstraint(c visibilityv1alpha1.Constraint) string {
	nodes := fmt.Sprintf("%d nodes", c.Nodes)
	predicate, aboutNodes := strings.CutPrefix(c.Message, "node(s) ")
	if c.Nodes == 1 {
		nodes, predicate = "1 node", strings.Replace(predicate, "were ", "was ", 1)
	}
	if aboutNodes {
		return nodes + " " + predicate
	}
	return c.Message + " on " + nodes
}

func mostCommon(counts map[string]int) []visibilityv1alpha1.Constraint {
	constraints := make([]visibilityv1alpha1.Constraint, 0, len(counts))
	for message, nodes := range counts {
		constraints = append(constraints, visibilityv1alpha1.Constraint{Message: message, Nodes: int32(nodes)})
	}
	slices.SortFunc(constraints, func(a, b visibilityv1alpha1.Constraint) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Message, b.Message))
	})
	return constraints[:min(len(constraints), maxConstraints)]
}
