package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const exitInterval = 200 * time.Millisecond

// churn has a long line wait on a full cluster, where a pod that fills a node ends at intervals. Every waiting gang takes
// one node in all, in pods of 1 to 8 GPUs, and has starved, so that each queue has a reservation.
type churn struct{ gangs, queues, exits int }

func (c churn) run(ctx context.Context, t *trial) error {
	queues := queueNames(c.queues)
	for _, name := range queues {
		queue := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.QueueSpec{StarvationTimeout: &metav1.Duration{Duration: time.Second}}}
		if _, err := t.cluster.Queues.Create(ctx, queue, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	running := batch{name: "running", gangs: t.scenario.nodes, members: 1, gpus: gpusPerNode, queues: queues, running: true, bare: true, finite: true}
	batches := []batch{running}
	for gpus := 1; gpus <= gpusPerNode; gpus *= 2 {
		batches = append(batches, batch{name: fmt.Sprint("of", gpus), gangs: c.gangs / 4, members: gpusPerNode / gpus, gpus: gpus, queues: queues})
	}
	if err := t.populate(ctx, batches...); err != nil {
		return err
	}
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	start, stopProfile := time.Now(), t.profile(ctx)
	if err = c.timeRefills(ctx, t, running); err == nil {
		_, err = t.spentSince(ctx, before)
		t.Figures[cores] = t.Figures[schedulerCPU] / time.Since(start).Seconds()
	}
	return errors.Join(err, stopProfile())
}

// timeRefills records how long it takes from the request that deletes a pod until its node is full again.
func (c churn) timeRefills(ctx context.Context, t *trial, running batch) error {
	start, freed := time.Now(), make([]time.Time, c.exits)
	// A prime stride frees reserved nodes and others alike.
	node := func(exit int) int { return exit * 7919 % running.gangs }
	for i := range freed {
		freed[i] = time.Now()
		if err := t.cluster.Client.CoreV1().Pods(namespace).Delete(ctx, running.podName(node(i), 0), metav1.DeleteOptions{}); err != nil {
			return err
		}
		if err := sleepUntil(ctx, start.Add(time.Duration(i+1)*exitInterval)); err != nil {
			return err
		}
	}
	waits := make([]time.Duration, len(freed))
	for i := range waits {
		filled, is := t.observer.filledAt(nodeName(node(i)))
		if !is {
			filled, t.Stopped = time.Now(), true
		}
		waits[i] = filled.Sub(freed[i])
	}
	t.Figures[refillP99], t.Figures[refillMedian] = milliseconds(percentile(waits, 99)), milliseconds(percentile(waits, 50))
	return t.observer.failure()
}
