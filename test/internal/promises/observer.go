// Package promises checks Muster's six promises from outside, by watching the API server.
//
// It shares no code with the scheduler. It records what the watches deliver, and judges that history when
// asked, so the order in which different watches deliver does not matter. Where a watch cannot tell legal
// behaviour from a broken promise, the scheduler gets the benefit of the doubt.
//
//	observer, err := promises.Watch(ctx, cluster.Config, promises.Options{})
//	...
//	violations, err := observer.Settle(ctx) // before the workloads are deleted or the scheduler is stopped
package promises

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Promise is one of the six.
type Promise string

// The promises.
const (
	WholeOrNothing        Promise = "whole or nothing"
	LimitIsALimit         Promise = "a limit is a limit"
	NoEvictionInVain      Promise = "no eviction in vain"
	EveryWaitExplained    Promise = "every wait is explained"
	CrashLosesNothing     Promise = "a crash loses nothing"
	GuaranteeIsAGuarantee Promise = "a guarantee is a guarantee"
)

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	// Pod is the one whose bind, eviction or wait broke it.
	Pod types.NamespacedName
	// Queue is set in place of Pod if a queue's status broke it.
	Queue   string
	Message string
}

func (v Violation) String() string {
	if v.Queue != "" {
		return fmt.Sprintf("%s: queue %s: %s", v.Promise, v.Queue, v.Message)
	}
	return fmt.Sprintf("%s: pod %s: %s", v.Promise, v.Pod, v.Message)
}

// Options say whom to watch, and how slow the machine may be.
type Options struct {
	// SchedulerNames are Muster's profiles. The default is "muster".
	SchedulerNames []string
	// LabelSelector narrows every watch to a part of the cluster that shares no nodes or queues with the rest.
	// What happens elsewhere then excuses nothing.
	LabelSelector string
	// Lag is how far a watch, the scheduler's or the observer's, may be behind. The default is 10s.
	Lag time.Duration
	// Patience is how long the scheduler may take to do what it owes: bind the rest of a minimum, use what it
	// freed, or explain a wait. The default is a minute.
	Patience time.Duration
	// MaxGracePeriod is the scheduler's plugin arg of that name, or more. The default is 10m.
	MaxGracePeriod time.Duration
	// PoolLabels is the plugin arg of that name, with the same default.
	PoolLabels []string
}

// Observer watches one cluster. Its methods may be called from any goroutine.
type Observer struct {
	client kubernetes.Interface
	clock  clock

	mu      sync.Mutex
	history *history
}

// Watch returns once it has listed the cluster, and watches until the context ends. Binds and evictions
// from before the call are not judged.
func Watch(ctx context.Context, config *rest.Config, options Options) (*Observer, error) {
	if len(options.SchedulerNames) == 0 {
		options.SchedulerNames = []string{"muster"}
	}
	if options.PoolLabels == nil {
		options.PoolLabels = []string{"muster.dev/pool", "nvidia.com/gpu.product"}
	}
	options.Lag = cmp.Or(options.Lag, 10*time.Second)
	options.Patience = cmp.Or(options.Patience, time.Minute)
	options.MaxGracePeriod = cmp.Or(options.MaxGracePeriod, 10*time.Minute)
	o := &Observer{history: newHistory(options), clock: clock{since: time.Now()}}
	if err := o.watch(ctx, config); err != nil {
		return nil, fmt.Errorf("watching the promises: %w", err)
	}
	return o, nil
}

// Pause stops the observer's clock, for as long as no scheduler runs. Events are still recorded.
func (o *Observer) Pause() (resume func()) {
	o.clock.hold(1)
	return sync.OnceFunc(func() { o.clock.hold(-1) })
}

// Violations returns the promises that are certainly broken by now. It reads the whole history.
func (o *Observer) Violations() []Violation {
	broken, _ := o.judge()
	return broken
}

// EvictedPods counts the pods that were evicted from each queue. One whose pods were all spared has a zero.
func (o *Observer) EvictedPods() map[string]int {
	o.mu.Lock()
	defer o.mu.Unlock()
	counts := map[string]int{}
	for _, p := range o.history.pods {
		count := counts[p.queue]
		if p.evicted != never {
			count++
		}
		counts[p.queue] = count
	}
	return counts
}

// Settle catches up with the pods, waits until the scheduler has done what it owes or is out of time, and returns
// the violations. It takes long only if it is going to report one. While paused it does not wait.
func (o *Observer) Settle(ctx context.Context) ([]Violation, error) {
	newest, err := o.newestPod(ctx)
	if err != nil {
		return o.Violations(), err
	}
	for {
		caughtUp := o.reached(newest)
		broken, open := o.judge()
		if caughtUp && (len(open) == 0 || o.clock.held()) {
			return broken, nil
		}
		select {
		case <-ctx.Done():
			return broken, fmt.Errorf("%d promises are still open, such as %v: %w", len(open), open[:min(3, len(open))], ctx.Err())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (o *Observer) newestPod(ctx context.Context) (newest revision, err error) {
	pods, err := o.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: o.history.LabelSelector})
	if err != nil {
		return 0, fmt.Errorf("listing pods: %w", err)
	}
	for i := range pods.Items {
		newest = max(newest, revisionOf(&pods.Items[i]))
	}
	return newest, nil
}

func (o *Observer) reached(r revision) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.history.newestPod >= r
}

func (o *Observer) judge() (broken, open []Violation) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.history.judge(o.clock.now())
}

// suspicion is a violation unless something that happens before it is due clears it.
type suspicion struct {
	Violation
	due time.Duration
}

func suspect(promise Promise, p *pod, due time.Duration, format string, args ...any) suspicion {
	return suspicion{Violation{Promise: promise, Pod: p.name, Message: fmt.Sprintf(format, args...)}, due}
}

func (h *history) judge(now time.Duration) (broken, open []Violation) {
	gangs := h.gangs()
	cohorts := h.cohorts(gangs)
	for _, s := range slices.Concat(
		h.partialGangs(gangs), h.brokenGroups(cohorts),
		h.passedLimits(gangs), h.passedUserLimits(gangs), h.excessReservations(gangs),
		h.vainEvictions(gangs, cohorts), h.endlessEvictions(gangs), h.protectedVictims(gangs),
		h.silentWaits(),
		h.lostCharges(), h.wrongPools(),
		h.longGraces(), h.guaranteedVictims(gangs), h.deniedGuarantees(gangs),
	) {
		if s.due <= now {
			broken = append(broken, s.Violation)
		} else {
			open = append(open, s.Violation)
		}
	}
	return broken, open
}

// clock measures the time for which nobody has held it.
type clock struct {
	mu      sync.Mutex
	holders int
	elapsed time.Duration
	since   time.Time
}

func (c *clock) now() time.Duration { return c.hold(0) }

func (c *clock) hold(holders int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.holders == 0 {
		c.elapsed += now.Sub(c.since)
	}
	c.since = now
	c.holders += holders
	return c.elapsed
}

func (c *clock) held() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holders > 0
}
