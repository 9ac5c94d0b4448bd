package core_test

// These scenarios play a steady demand for a long time.

import (
	"fmt"
	"math"
	"testing"
	"time"
)

// tenant always has that many jobs of one size waiting.
type tenant struct {
	queue, user   string
	each, backlog int
	runtime       time.Duration
	// owed is its part of all that is used.
	owed float64
}

func (t tenant) has(p *pod) bool {
	return p.job.queue == t.queue && p.job.user == t.user && !p.job.service
}

// serve returns each tenant's GPU-hours.
func (w *world) serve(period, step time.Duration, tenants ...tenant) []float64 {
	hours := make([]float64, len(tenants))
	for range period / step {
		for _, t := range tenants {
			w.many("j", t.backlog-len(those(those(w.pods, t.has), isPending)), t.each, in(t.queue), of(t.user))
		}
		w.rest()
		w.wait(step)
		var over []*pod
		for i, t := range tenants {
			for _, p := range those(those(w.pods, t.has), isRunning) {
				if hours[i] += float64(t.each) * step.Hours(); w.now.Sub(p.started) >= t.runtime {
					over = append(over, p)
				}
			}
		}
		w.end(over)
	}
	return hours
}

func TestUsageOverTimeIsWithinATenthOfWhatEachIsOwed(t *testing.T) {
	const h = time.Hour
	for name, tenants := range map[string][]tenant{
		"queues with small jobs":          {{"a", "", 1, 8, 2 * h, 0.25}, {"b", "", 1, 8, 3 * h, 0.75}},
		"a light queue with large jobs":   {{"a", "", 8, 2, h, 0.25}, {"b", "", 1, 8, 2 * h, 0.75}},
		"a heavy queue with large jobs":   {{"a", "", 1, 8, 2 * h, 0.25}, {"b", "", 8, 2, h, 0.75}},
		"users with small jobs":           {{"a", "ann", 1, 16, 3 * h, 0.5}, {"a", "bob", 2, 4, h, 0.5}},
		"users whose jobs each take all":  {{"a", "ann", 8, 9, 2 * h, 1. / 3}, {"a", "bob", 8, 1, h, 1. / 3}, {"a", "cy", 8, 2, h, 1. / 3}},
		"users with large and small jobs": {{"a", "ann", 8, 2, h, 0.5}, {"a", "bob", 1, 8, 2 * h, 0.5}},
		"users in one of two queues":      {{"a", "", 4, 2, h, 0.25}, {"b", "ann", 8, 2, h, 0.375}, {"b", "bob", 2, 4, h, 0.375}},
	} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8)
			w.queue("org", halfLife(48*h))
			w.queue("a", below("org"), fairShare, halfLife(48*h))
			w.queue("b", below("org"), fairShare, halfLife(48*h), weighs(3))
			hours, all := w.serve(96*h, h, tenants...), 0.0
			for _, had := range hours {
				all += had
			}
			for i, tenant := range tenants {
				if math.Abs(hours[i]/all-tenant.owed) > tenant.owed/10 || all < 0.8*8*96 {
					t.Fatalf("the tenants have had %v of %d GPU-hours", hours, 8*96)
				}
			}
		})
	}
}

func TestThoseWhomAReservationWaitsOutDoNotTakeItForHavingLess(t *testing.T) {
	for name, c := range map[string]struct {
		halfLife time.Duration
		rivals   string
	}{"users": {0, "a"}, "users over time": {time.Hour, "a"}, "queues over time": {time.Hour, "b"}} {
		t.Run(name, func(t *testing.T) {
			w := nodesOf(t, 8)
			w.queue("org", halfLife(c.halfLife))
			w.queue("a", below("org"), fairShare, halfLife(c.halfLife), func(q *queue) { q.reservationTimeout = 0 })
			w.queue("b", below("org"))
			w.gang("notebook", 1, 3, in("a"), of("ann"), service)
			w.wait(10 * time.Hour)
			var bob []*job
			for range 5 {
				bob = append(bob, w.many("bob", 1, 1, in(c.rivals), of("bob"))...)
				w.rest()
			}
			bob = append(bob, w.many("bob", 10, 1, in(c.rivals), of("bob"))...)
			large := w.gang("large", 1, 5, in("a"), of("ann"))
			w.wait(5 * time.Hour)
			for range 5 {
				w.end(running(bob)[:1])
				w.wait(time.Hour)
			}
			w.runs(large, 1)
		})
	}
}

func TestAStarvedUserGetsTheNextTurnThoughEachJobTakesAll(t *testing.T) {
	w := nodesOf(t, 8)
	w.queue("q", fairShare)
	ann := w.many("ann", 3, 8, in("q"), of("ann"))
	w.rest()
	bob := w.gang("bob", 1, 8, in("q"), of("bob"))
	w.wait(time.Hour)
	w.end(running(ann))
	w.runs(bob, 1)
}

func TestAnExitCostsFewTurnsHoweverManyUsersWait(t *testing.T) {
	w := nodesOf(t, 4)
	w.queue("q", fairShare, halfLife(time.Hour))
	var jobs []*job
	for i := range 200 {
		jobs = append(jobs, w.many("j", 1, 1, in("q"), of(fmt.Sprint("user-", i)), runsFor(time.Hour))...)
	}
	w.rest()
	for _, waited := range []time.Duration{time.Second, 20 * time.Minute} {
		w.wait(waited)
		before := w.turns
		if w.end(running(jobs)[:1]); w.turns-before > 10 {
			t.Errorf("after %s, one exit took %d turns", waited, w.turns-before)
		}
	}
}
