package core_test

// This is the world's own account of users.

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"
)

func (q *queue) fairness() string {
	if !q.fairShare && q.userLimit.isZero() && q.halfLife == 0 && len(q.expedite) == 0 {
		return ""
	}
	return fmt.Sprintf("fairShare=%t userLimit=%s halfLife=%s expedite=%v", q.fairShare, q.userLimit, q.halfLife, q.expedite)
}

// usageBy is the most that the job's user may be charged, or the least.
func (r room) usageBy(j *job, level string, least bool) amounts {
	here := func(p *pod) bool {
		return p.chargedTo() != "" && p.job.user == j.user && r.w.under(p.chargedTo(), level)
	}
	return r.taken(here, func(h hold) amounts {
		if h.job.user != j.user || !r.w.under(h.job.queue, level) {
			return amounts{}
		}
		return h.total()
	}).plus(sharedBy(those(r.w.pods, func(p *pod) bool { return here(p) && r.stays(p) && (!least || r.w.paysForSure(p)) })))
}

// paysForSure reports whether no other user's pod shares the pod's device in its queue. Else the first to start pays.
func (w *world) paysForSure(p *pod) bool {
	return !slices.ContainsFunc(w.pods, func(other *pod) bool {
		return other.job != nil && other.chargedTo() != "" && other.job.shares == p.job.shares && other.job.user != p.job.user
	})
}

func (w *world) checkUserLimits(j *job, placed []*pod) {
	w.t.Helper()
	for _, q := range w.ancestry(j.queue) {
		own := those(w.pods, func(p *pod) bool {
			return p.chargedTo() != "" && w.under(p.chargedTo(), q.name) && p.job.user == j.user && !slices.Contains(placed, p)
		})
		others := requestOf(own, anyPod).plus(sharedBy(those(own, w.paysForSure)))
		if !requestOf(placed, anyPod).fitsIn(left(q.userLimit, others)) {
			w.t.Fatalf("gang %s takes its user past the userLimit of queue %s:\n%s", j.name, q.name, w)
		}
	}
}

func (g generator) share(t *rapid.T, q *queue) {
	if !g.fair {
		return
	}
	if q.fairShare = rapid.Bool().Draw(t, "FairShare"); q.fairShare {
		q.strict = false
	}
	q.userLimit, q.halfLife = gpus(oneOf(t, "userLimit", 0, 0, 3, 6)), oneOf(t, "halfLife", 0, time.Minute, time.Hour)
}

func (g generator) expedite(t *rapid.T) {
	if len(g.w.jobs) > 0 {
		j := oneOf(t, "job", g.w.jobs...)
		g.w.queue(oneOf(t, "queue", j.queue, j.queue, queueNames[0]), expediting(j))
	}
}

func expediting(j *job) func(*queue) {
	return func(q *queue) { q.expedite = append(slices.Clip(q.expedite), namespace+"/job-"+j.name) }
}

func (g generator) changeUser(t *rapid.T) {
	if len(g.w.jobs) > 0 {
		g.w.edit(oneOf(t, "job", g.w.jobs...), of(oneOf(t, "user", "", "ann", "bob")))
	}
}

func of(user string) func(*job) { return func(j *job) { j.user = user } }
