package metrics

import (
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

// missingQueue labels the gangs of every queue that does not exist. Anyone can
// write such a name in an annotation, so it must not make a series of its own.
const missingQueue = "(missing)"

var (
	leader       = gauge("muster_leader", "1 on the replica that schedules, 0 on the others.")
	pendingGangs = gauge("muster_pending_gangs", "Gangs whose minimum is not bound, by the reason they wait.", "queue", "reason")
	runningGangs = gauge("muster_running_gangs", "Gangs whose minimum is bound.", "queue")
	used         = gauge("muster_queue_used", "The charge of placed pods, descendants included.", "queue", "resource")
	reserved     = gauge("muster_queue_reserved", "Quota kept for pods that are not placed yet, descendants included.", "queue", "resource")
	guaranteed   = gauge("muster_queue_guaranteed", "What the queue can always take back from borrowers.", "queue", "resource")
	limit        = gauge("muster_queue_limit", "The queue's hard cap. An unlimited resource has no series.", "queue", "resource")
)

var reasons = []musterv1alpha1.Reason{
	musterv1alpha1.WaitingForMembers, musterv1alpha1.InvalidSpec, musterv1alpha1.QueueNotFound,
	musterv1alpha1.QueueNotAllowed, musterv1alpha1.QueueSuspended, musterv1alpha1.ExceedsQueueLimit,
	musterv1alpha1.WaitingForQuota, musterv1alpha1.BehindQueueHead, musterv1alpha1.WaitingForNodes,
	musterv1alpha1.WaitingForVictims, musterv1alpha1.Starting,
}

func gauge(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc(name, help, labels, nil, metrics.ALPHA, "")
}

// boardCollector reads every gauge of a scrape from one snapshot.
type boardCollector struct {
	metrics.BaseStableCollector
	board atomic.Pointer[board.Board]
}

func (c *boardCollector) DescribeWithStability(ch chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{leader, pendingGangs, runningGangs, used, reserved, guaranteed, limit} {
		ch <- desc
	}
}

func (c *boardCollector) CollectWithStability(ch chan<- metrics.Metric) {
	out := scrape(ch)
	snapshot := c.board.Load().Latest()
	if snapshot == nil {
		out.set(leader, 0)
		return
	}
	out.set(leader, 1)

	var missing []*board.Queue
	for _, queue := range snapshot.Queues {
		if !queue.Exists {
			missing = append(missing, queue)
			continue
		}
		out.gangs(queue.Name, queue)
		out.quota(queue)
	}
	if len(missing) > 0 {
		out.gangs(missingQueue, missing...)
	}
}

type scrape chan<- metrics.Metric

func (s scrape) set(desc *metrics.Desc, value float64, labels ...string) {
	s <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, value, labels...)
}

// gangs reports every reason, at zero too, so that a sum over an idle queue is 0 and not absent.
func (s scrape) gangs(label string, queues ...*board.Queue) {
	pending := make(map[musterv1alpha1.Reason]int, len(reasons))
	for _, reason := range reasons {
		pending[reason] = 0
	}
	var running int32
	for _, queue := range queues {
		running += queue.Status.RunningGangs
		for i := range queue.Gangs {
			if status := &queue.Gangs[i].Status; status.Phase == visibilityv1alpha1.Pending {
				pending[status.Reason]++
			}
		}
	}
	for reason, count := range pending {
		s.set(pendingGangs, float64(count), label, string(reason))
	}
	s.set(runningGangs, float64(running), label)
}

// quota reports used, reserved and guaranteed for the same resources, so that queries can combine them.
func (s scrape) quota(queue *board.Queue) {
	names := map[corev1.ResourceName]bool{}
	for _, list := range []corev1.ResourceList{queue.Status.Used, queue.Status.Reserved, queue.Guaranteed, queue.Limit} {
		for name := range list {
			names[name] = true
		}
	}
	for name := range names {
		s.set(used, amount(queue.Status.Used, name), queue.Name, string(name))
		s.set(reserved, amount(queue.Status.Reserved, name), queue.Name, string(name))
		s.set(guaranteed, amount(queue.Guaranteed, name), queue.Name, string(name))
	}
	for name := range queue.Limit {
		s.set(limit, amount(queue.Limit, name), queue.Name, string(name))
	}
}

func amount(list corev1.ResourceList, name corev1.ResourceName) float64 {
	quantity := list[name]
	return quantity.AsFloat64Slow()
}
