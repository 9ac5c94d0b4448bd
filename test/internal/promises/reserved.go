package promises

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"muster.dev/muster/apis/v1alpha1"
)

func (h *history) updateReserved(now time.Duration, queue *v1alpha1.Queue) {
	versions := h.reserved[queue.Name]
	if n := len(versions); n > 0 && versions[n-1].until == never && equality.Semantic.DeepEqual(versions[n-1].value, queue.Status.Reserved) {
		return
	}
	h.reserved[queue.Name] = versions.with(now, revisionOf(queue), queue.Status.Reserved)
}

// excessReservations finds the queues whose status.reserved stayed above every limit that they have had: what was
// kept under a higher one may stay. It cannot add status.used, which overlaps with it.
func (h *history) excessReservations(gangs map[*pod]*gang) (found []suspicion) {
	for _, queue := range slices.Sorted(maps.Keys(h.reserved)) {
		since := never
		for _, v := range h.reserved[queue] {
			excess := h.aboveEveryLimit(queue, v.value)
			if excess == "" {
				since = never
				continue
			}
			since = min(since, v.from)
			if due := since + h.Patience; v.until > due && !h.anyQueueMoved(due) && !h.anyGangShort(gangs, queue, since, due) {
				message := fmt.Sprintf("for %s it had reserved %s", h.Patience, excess)
				found = append(found, suspicion{Violation{Promise: LimitIsALimit, Queue: queue, Message: message}, due})
				break
			}
		}
	}
	return found
}

// aboveEveryLimit words the first amount that no version of the queue allows. It is empty if there is none.
func (h *history) aboveEveryLimit(queue string, amounts corev1.ResourceList) string {
	versions := h.queues[queue]
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount := amounts[name]
		allows := func(v version[v1alpha1.QueueSpec]) bool {
			limit, limited := v.value.Limit[name]
			return !limited || amount.Cmp(limit) <= 0
		}
		if !slices.ContainsFunc(versions, allows) {
			limit := versions[len(versions)-1].value.Limit[name]
			return fmt.Sprintf("%s of %s, with a limit of %s", &amount, name, &limit)
		}
	}
	return ""
}

// anyQueueMoved reports whether a queue had got another parent by then, to which it brought what it had reserved.
func (h *history) anyQueueMoved(by time.Duration) bool {
	for _, versions := range h.queues {
		if slices.ContainsFunc(versions, func(v version[v1alpha1.QueueSpec]) bool {
			return v.from <= by && v.value.Parent != versions[0].value.Parent
		}) {
			return true
		}
	}
	return false
}

// anyGangShort reports whether room may have been kept for the missing members of a gang in or below the queue.
// A starved gang that waits for that gang to end reserves the same room again.
func (h *history) anyGangShort(gangs map[*pod]*gang, queue string, from, to time.Duration) bool {
	judged := map[*gang]bool{}
	for _, p := range h.pods {
		g := gangs[p]
		runsOrWasLost := p.bound <= to && (p.leaving > to || !p.succeeded && p.leaving >= from-h.Patience)
		if !p.ours || !runsOrWasLost || judged[g] || !slices.Contains(h.ancestry(p.queue, p), queue) {
			continue
		}
		judged[g] = true
		runs := func(m *pod) bool { return m.bound <= to && m.leaving > to }
		if g.short(p, runs, func(role string) int { return g.minimum(role, p, h.newestPod, from, to, true) }) {
			return true
		}
	}
	return false
}
