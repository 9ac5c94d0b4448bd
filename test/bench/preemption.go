package main

import (
	"context"
	"errors"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// preemption has one urgent gang of one-GPU pods arrive while a gang of 8 fills every node.
type preemption struct{ members int }

func (p preemption) run(ctx context.Context, t *trial) error {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}
	if _, err := t.cluster.Client.SchedulingV1().PriorityClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := t.populate(ctx, batch{name: "running", gangs: t.scenario.nodes, members: gpusPerNode, gpus: 1, running: true}); err != nil {
		return err
	}
	m, err := t.mould(ctx, batch{name: "urgent", gangs: 1, members: p.members, gpus: 1, priorityClass: class.Name})
	if err != nil {
		return err
	}
	urgent := m.gang(0, p.members)
	if err := t.store.putOwners(ctx, urgent); err != nil {
		return err
	}
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	stopProfile := t.profile(ctx)
	if err = t.timePreemption(ctx, urgent); err == nil {
		_, err = t.spentSince(ctx, before)
	}
	return errors.Join(err, stopProfile())
}

// timePreemption takes the first eviction as the sign that the victims are chosen: both contenders choose
// all of them before they evict one.
func (t *trial) timePreemption(ctx context.Context, urgent gang) error {
	start := time.Now()
	if err := t.store.putPods(ctx, urgent); err != nil {
		return err
	}
	finished, err := t.observer.await(ctx, urgent.name, len(urgent.pods), start.Add(t.scenario.limit))
	evictions, now := t.observer.evicted(), time.Now()
	if evictions.count == 0 {
		evictions.first = now
	}
	t.Stopped = !finished
	t.Figures[victimsChosen], t.Figures[victims] = evictions.first.Sub(start).Seconds(), float64(evictions.count)
	t.Figures[preemptorBound] = waited(t.observer.bound(urgent.name), len(urgent.pods), start, now).Seconds()
	return err
}
