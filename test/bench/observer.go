package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"muster.dev/muster/test/harness"
)

// A tally counts events, and knows when the first and the latest were seen.
type tally struct {
	count       int
	first, last time.Time
}

func (t tally) plus(now time.Time) tally {
	if t.count == 0 {
		t.first = now
	}
	t.count, t.last = t.count+1, now
	return t
}

// An observer follows a watch of bound pods, so that every contender is timed by the same clock.
type observer struct {
	mu sync.Mutex
	// binds is keyed by the names of batches and of gangs.
	binds map[string]tally
	// victims has the pods that were marked for eviction or deleted.
	victims   map[string]bool
	evictions tally
	// gpus has what the binds that were seen take of each node in use.
	gpus map[string]int64
	// filled has when those last took all of a node.
	filled map[string]time.Time
	err    error
	// changed wakes the one goroutine that waits.
	changed chan struct{}
}

func newObserver() *observer {
	return &observer{
		binds: map[string]tally{}, victims: map[string]bool{}, gpus: map[string]int64{}, changed: make(chan struct{}, 1),
		filled: map[string]time.Time{},
	}
}

func (o *observer) see(event watch.Event, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.changed <- struct{}{}:
	default:
	}
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		o.err = fmt.Errorf("watching pods: %w", apierrors.FromObject(event.Object))
		return
	}
	node, gpus := pod.Spec.NodeName, pod.Spec.Containers[0].Resources.Limits[harness.GPU]
	switch event.Type {
	case watch.Added:
		for _, name := range []string{pod.Labels[batchLabel], pod.Labels[gangLabel]} {
			o.binds[name] = o.binds[name].plus(now)
		}
		if o.gpus[node] += gpus.Value(); o.gpus[node] > gpusPerNode {
			o.err = fmt.Errorf("pod %s takes node %s to %d GPUs of %d", pod.Name, node, o.gpus[node], gpusPerNode)
		} else if o.gpus[node] == gpusPerNode {
			o.filled[node] = now
		}
	case watch.Deleted:
		if o.gpus[node] -= gpus.Value(); o.gpus[node] <= 0 {
			delete(o.gpus, node)
		}
	}
	marked := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	if (marked || event.Type == watch.Deleted) && !o.victims[pod.Name] {
		o.victims[pod.Name], o.evictions = true, o.evictions.plus(now)
	}
}

func (o *observer) bound(name string) tally {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.binds[name]
}

func (o *observer) filledAt(node string) (at time.Time, is bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	at, is = o.filled[node]
	return at, is
}

func (o *observer) evicted() tally {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.evictions
}

func (o *observer) nodesInUse() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.gpus)
}

func (o *observer) gpusInUse() (sum int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, gpus := range o.gpus {
		sum += gpus
	}
	return sum
}

func (o *observer) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// await reports whether a batch or a gang had that many pods bound by the deadline.
func (o *observer) await(ctx context.Context, name string, pods int, deadline time.Time) (bool, error) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for o.bound(name).count < pods && o.failure() == nil {
		select {
		case <-o.changed:
		case <-timer.C:
			return false, nil
		case <-ctx.Done():
			return false, errors.Join(context.Cause(ctx), o.failure())
		}
	}
	return true, o.failure()
}
