package metrics

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-base/metrics/legacyregistry"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

// sample is one series of a scrape. A histogram has a _count, a _sum and a single _bucket.
type sample struct {
	name   string
	labels labels.Set
	value  float64
}

func (s sample) String() string { return s.name + "{" + s.labels.String() + "}" }

// following starts from no series, and has the gauges follow a new board.
func following(queues ...*board.Queue) *board.Board {
	b := &board.Board{}
	Register(b)
	waitSeconds.Reset()
	evictedPods.Reset()
	resourceSeconds.Reset()
	recordProblem.Reset()
	if len(queues) > 0 {
		b.Publish(&board.Snapshot{Queues: queues})
	}
	return b
}

func gather(t *testing.T) []sample {
	t.Helper()
	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var samples []sample
	for _, family := range families {
		name := family.GetName()
		if !strings.HasPrefix(name, "muster_") {
			continue
		}
		for _, metric := range family.GetMetric() {
			set := labels.Set{}
			for _, label := range metric.GetLabel() {
				set[label.GetName()] = label.GetValue()
			}
			if h := metric.GetHistogram(); h != nil {
				count := float64(h.GetSampleCount())
				samples = append(samples, sample{name + "_count", set, count}, sample{name + "_sum", set, h.GetSampleSum()},
					sample{name + "_bucket", labels.Merge(set, labels.Set{"le": "+Inf"}), count})
			} else {
				samples = append(samples, sample{name, set, metric.GetGauge().GetValue() + metric.GetCounter().GetValue()})
			}
		}
	}
	return samples
}

func values(t *testing.T) map[string]float64 {
	t.Helper()
	all := map[string]float64{}
	for _, s := range gather(t) {
		all[s.String()] = s.value
	}
	return all
}

func shows(t *testing.T, want map[string]float64) {
	t.Helper()
	got := values(t)
	for series, value := range want {
		if actual, exists := got[series]; !exists || actual != value {
			t.Errorf("%s = %v (exists: %t), want %v", series, actual, exists, value)
		}
	}
}

func lacks(t *testing.T, text string) {
	t.Helper()
	for series := range maps.Keys(values(t)) {
		if strings.Contains(series, text) {
			t.Errorf("there is a series %s", series)
		}
	}
}

func waiting(reasons ...musterv1alpha1.Reason) []visibilityv1alpha1.Gang {
	gangs := make([]visibilityv1alpha1.Gang, len(reasons))
	for i, reason := range reasons {
		gangs[i].Status = visibilityv1alpha1.GangStatus{Phase: visibilityv1alpha1.Pending, Reason: reason}
	}
	return gangs
}

func research() *board.Queue {
	const gpu = "nvidia.com/gpu"
	withSurplus := visibilityv1alpha1.Gang{Status: visibilityv1alpha1.GangStatus{Phase: visibilityv1alpha1.Running, Reason: musterv1alpha1.WaitingForQuota}}
	return &board.Queue{
		Name: "research", Exists: true,
		Spec: musterv1alpha1.QueueSpec{Guaranteed: corev1.ResourceList{gpu: resource.MustParse("16")}, Limit: corev1.ResourceList{gpu: resource.MustParse("64")}},
		Status: musterv1alpha1.QueueStatus{
			Used:         corev1.ResourceList{gpu: resource.MustParse("24"), "cpu": resource.MustParse("1500m"), "memory": resource.MustParse("1Gi")},
			Reserved:     corev1.ResourceList{gpu: resource.MustParse("8")},
			RunningGangs: 1,
		},
		Gangs: append(waiting(musterv1alpha1.Starting, musterv1alpha1.WaitingForQuota, musterv1alpha1.WaitingForQuota), withSurplus),
	}
}

func TestGaugesShowTheBoard(t *testing.T) {
	following(research())

	shows(t, map[string]float64{
		"muster_leader{}": 1,
		"muster_pending_gangs{queue=research,reason=WaitingForQuota}":     2,
		"muster_pending_gangs{queue=research,reason=Starting}":            1,
		"muster_pending_gangs{queue=research,reason=InvalidSpec}":         0,
		"muster_running_gangs{queue=research}":                            1,
		"muster_queue_used{queue=research,resource=nvidia.com/gpu}":       24,
		"muster_queue_used{queue=research,resource=cpu}":                  1.5,
		"muster_queue_used{queue=research,resource=memory}":               1 << 30,
		"muster_queue_reserved{queue=research,resource=nvidia.com/gpu}":   8,
		"muster_queue_reserved{queue=research,resource=cpu}":              0,
		"muster_queue_guaranteed{queue=research,resource=nvidia.com/gpu}": 16,
		"muster_queue_limit{queue=research,resource=nvidia.com/gpu}":      64,
	})
	lacks(t, "muster_queue_limit{queue=research,resource=cpu}")
}

func TestAFollowerReportsNoQueues(t *testing.T) {
	following()

	shows(t, map[string]float64{"muster_leader{}": 0})
	lacks(t, "queue=")
}

func TestQueuesThatDoNotExistShareOneLabel(t *testing.T) {
	following(
		&board.Queue{Name: "typo-1", Gangs: waiting(musterv1alpha1.QueueNotFound)},
		&board.Queue{Name: "typo-2\xff", Gangs: waiting(musterv1alpha1.QueueNotFound)},
	)

	shows(t, map[string]float64{"muster_pending_gangs{queue=(missing),reason=QueueNotFound}": 2})
	lacks(t, "typo")
}

func TestWaitsPlacementsAndEvictionsAreCounted(t *testing.T) {
	following(research())
	placements := values(t)["muster_placement_duration_seconds_count{}"]

	ObservePlacement(time.Millisecond)
	ObserveWait("research", 90*time.Second)
	CountEvictions("research", "reclaim", 4)

	shows(t, map[string]float64{
		"muster_placement_duration_seconds_count{}":                placements + 1,
		"muster_gang_wait_seconds_sum{queue=research}":             90,
		"muster_evicted_pods_total{cause=reclaim,queue=research}":  4,
		"muster_evicted_pods_total{cause=priority,queue=research}": 0,
	})
}

func TestADeletedQueuesSeriesGo(t *testing.T) {
	b := following(research())
	ObserveWait("research", time.Second)
	ObserveWait("batch", time.Second)
	CountEvictions("research", "priority", 1)

	b.Publish(&board.Snapshot{})
	ForgetQueue("research")

	lacks(t, "research")
	shows(t, map[string]float64{"muster_gang_wait_seconds_count{queue=batch}": 1})
}

func inPools(q *board.Queue) *board.Queue {
	gpus := func(n string) corev1.ResourceList {
		return corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(n)}
	}
	q.Spec.Pools = []musterv1alpha1.PoolQuota{{Name: "h100", Guaranteed: gpus("8"), Limit: gpus("32")}}
	q.Status.Pools = []musterv1alpha1.PoolStatus{{Name: "h100", Used: gpus("16"), Reserved: gpus("4")}, {Name: "t4", Used: gpus("8")}}
	return q
}

func TestGaugesShowEachPool(t *testing.T) {
	following(inPools(research()))

	shows(t, map[string]float64{
		"muster_queue_pool_used{pool=h100,queue=research,resource=nvidia.com/gpu}":       16,
		"muster_queue_pool_reserved{pool=h100,queue=research,resource=nvidia.com/gpu}":   4,
		"muster_queue_pool_guaranteed{pool=h100,queue=research,resource=nvidia.com/gpu}": 8,
		"muster_queue_pool_limit{pool=h100,queue=research,resource=nvidia.com/gpu}":      32,
		"muster_queue_pool_used{pool=t4,queue=research,resource=nvidia.com/gpu}":         8,
	})
}
