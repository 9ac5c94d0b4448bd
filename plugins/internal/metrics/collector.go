package metrics

import (
	"slices"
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
	overall      = newQuotaGauges("muster_queue_", "queue", "resource")
	inPool       = newQuotaGauges("muster_queue_pool_", "queue", "pool", "resource")
)

type quotaGauges struct{ used, reserved, guaranteed, limit *metrics.Desc }

func newQuotaGauges(prefix string, labels ...string) quotaGauges {
	return quotaGauges{
		gauge(prefix+"used", "The charge of placed pods, descendants included.", labels...),
		gauge(prefix+"reserved", "Quota kept for pods that are not placed yet, descendants included.", labels...),
		gauge(prefix+"guaranteed", "What the queue can always take back from borrowers.", labels...),
		gauge(prefix+"limit", "The queue's hard cap. An unlimited resource has no series.", labels...),
	}
}

func (g quotaGauges) all() []*metrics.Desc {
	return []*metrics.Desc{g.used, g.reserved, g.guaranteed, g.limit}
}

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
	for _, desc := range slices.Concat([]*metrics.Desc{leader, pendingGangs, runningGangs}, overall.all(), inPool.all()) {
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

func (s scrape) quota(queue *board.Queue) {
	s.amounts(overall, musterv1alpha1.PoolQuota{Guaranteed: queue.Spec.Guaranteed, Limit: queue.Spec.Limit},
		musterv1alpha1.PoolStatus{Used: queue.Status.Used, Reserved: queue.Status.Reserved}, queue.Name)
	for i, status := range queue.Status.Pools {
		var spec musterv1alpha1.PoolQuota
		if i < len(queue.Spec.Pools) {
			spec = queue.Spec.Pools[i]
		}
		s.amounts(inPool, spec, status, queue.Name, status.Name)
	}
}

// amounts reports used, reserved and guaranteed for the same resources, so that queries can combine them.
func (s scrape) amounts(gauges quotaGauges, spec musterv1alpha1.PoolQuota, status musterv1alpha1.PoolStatus, of ...string) {
	names := map[corev1.ResourceName]bool{}
	for _, list := range []corev1.ResourceList{status.Used, status.Reserved, spec.Guaranteed, spec.Limit} {
		for name := range list {
			names[name] = true
		}
	}
	for name := range names {
		labels := append(slices.Clip(of), string(name))
		s.set(gauges.used, amount(status.Used, name), labels...)
		s.set(gauges.reserved, amount(status.Reserved, name), labels...)
		s.set(gauges.guaranteed, amount(spec.Guaranteed, name), labels...)
		if _, limited := spec.Limit[name]; limited {
			s.set(gauges.limit, amount(spec.Limit, name), labels...)
		}
	}
}

func amount(list corev1.ResourceList, name corev1.ResourceName) float64 {
	quantity := list[name]
	return quantity.AsFloat64Slow()
}
