// Package metrics adds Muster's series to the scheduler's own /metrics endpoint.
// No series has a label per gang or pod.
package metrics

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"muster.dev/muster/plugins/internal/board"
)

var evictionCauses = []string{"priority", "reclaim", "queue_priority", "max_runtime", "backfill_overrun", "repair_timeout", "move", "recovery"}

var (
	waitSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:           "muster_gang_wait_seconds",
		Help:           "How long gangs waited until their minimum was bound.",
		Buckets:        []float64{1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 8 * 3600, 24 * 3600, 72 * 3600},
		StabilityLevel: metrics.ALPHA,
	}, []string{"queue"})

	placementSeconds = metrics.NewHistogram(&metrics.HistogramOpts{
		Name:           "muster_placement_duration_seconds",
		Help:           "How long one attempt to place a whole gang took.",
		Buckets:        metrics.ExponentialBuckets(0.0005, 2, 16),
		StabilityLevel: metrics.ALPHA,
	})

	evictedPods = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "muster_evicted_pods_total",
		Help:           "Pods evicted, by their queue and the cause.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"queue", "cause"})

	apiServiceAvailable = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "muster_apiservice_available",
		Help:           "Whether the API server reaches the visibility API. There is no series without an APIService.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"name"})

	resourceSeconds = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "muster_resource_seconds_total",
		Help:           "What a queue's own bound pods are charged, times how long.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"queue", "pool", "resource"})

	recordProblem = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "muster_record_problem",
		Help:           "Whether the record of history and usage has this problem.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"problem"})

	gauges       boardCollector
	registerOnce sync.Once
)

// Register adds every series to the legacy registry, with gauges that follow b.
// A later call only changes which board they follow.
func Register(b *board.Board) {
	gauges.board.Store(b)
	registerOnce.Do(func() {
		legacyregistry.MustRegister(waitSeconds, placementSeconds, evictedPods, apiServiceAvailable, resourceSeconds, recordProblem)
		legacyregistry.CustomMustRegister(&gauges)
	})
}

// ObserveWait records that a gang of the queue started after waiting for d.
func ObserveWait(queue string, d time.Duration) {
	waitSeconds.WithLabelValues(queue).Observe(d.Seconds())

	// A rate misses the first step of a counter that is born above zero, and no gang is evicted before one has started.
	for _, cause := range evictionCauses {
		CountEvictions(queue, cause, 0)
	}
}

// ObservePlacement records one attempt to place a gang, whether or not it fitted.
func ObservePlacement(d time.Duration) {
	placementSeconds.Observe(d.Seconds())
}

// CountEvictions records that pods of the queue were evicted.
// The cause is one of evictionCauses.
func CountEvictions(queue, cause string, pods int) {
	evictedPods.WithLabelValues(queue, cause).Add(float64(pods))
}

// SetAPIServiceAvailable records the last check of an APIService.
func SetAPIServiceAvailable(name string, available bool) {
	apiServiceAvailable.WithLabelValues(name).Set(oneIf(available))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// CountUse records what pods of the queue have used in a pool, which is empty for nodes that are in none.
func CountUse(queue string, queueExists bool, pool string, seconds map[corev1.ResourceName]float64) {
	if !queueExists {
		queue = missingQueue
	}
	for name, value := range seconds {
		resourceSeconds.WithLabelValues(queue, pool, string(name)).Add(max(0, value))
	}
}

// SetRecordProblem is for the leader.
func SetRecordProblem(problem string, present bool) {
	recordProblem.WithLabelValues(problem).Set(oneIf(present))
}

// ForgetAPIService drops the series of an APIService that does not exist.
func ForgetAPIService(name string) {
	apiServiceAvailable.Delete(map[string]string{"name": name})
}

// ForgetQueue drops a deleted queue's histogram and counters. Its gauges go with the next snapshot.
func ForgetQueue(queue string) {
	waitSeconds.Delete(map[string]string{"queue": queue})
	if resourceSeconds.IsCreated() {
		resourceSeconds.DeletePartialMatch(map[string]string{"queue": queue})
	}
	for _, cause := range evictionCauses {
		evictedPods.Delete(map[string]string{"queue": queue, "cause": cause})
	}
}
