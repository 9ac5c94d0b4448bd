package main

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const arrivalInterval = 500 * time.Millisecond

// blocked has gangs that want whole nodes wait on a cluster where every node runs a pod. Small gangs arrive
// meanwhile, and with each a pod leaves, which gives the scheduler a reason to try the others again.
type blocked struct{ gangs, arrivals int }

func (b blocked) run(ctx context.Context, t *trial) error {
	staying := batch{name: "staying", gangs: t.scenario.nodes, members: 1, gpus: 1, running: true, bare: true}
	leaving := batch{name: "leaving", gangs: b.arrivals, members: 1, gpus: 1, running: true, bare: true}
	waiting := batch{name: "waiting", gangs: b.gangs, members: 8, gpus: gpusPerNode}
	fitting, err := t.mould(ctx, batch{name: "fitting", gangs: b.arrivals, members: 8, gpus: 1})
	if err != nil {
		return err
	}
	if err := t.populate(ctx, staying, leaving, waiting); err != nil {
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
	if err = t.timeArrivals(ctx, fitting, leaving); err == nil {
		_, err = t.spentSince(ctx, before)
	}
	return errors.Join(err, stopProfile(), t.checkUnbound(waiting))
}

// timeArrivals records how long gangs wait, from the creation of their pods to the last one's bind.
func (t *trial) timeArrivals(ctx context.Context, fitting *mould, leaving batch) error {
	start := time.Now()
	arrived := make([]time.Time, fitting.gangs)
	for i, g := range fitting.all() {
		if err := t.store.putOwners(ctx, g); err != nil {
			return err
		}
		if err := sleepUntil(ctx, start.Add(time.Duration(i+1)*arrivalInterval)); err != nil {
			return err
		}
		if err := t.cluster.Client.CoreV1().Pods(namespace).Delete(ctx, leaving.podName(i, 0), metav1.DeleteOptions{}); err != nil {
			return err
		}
		arrived[i] = time.Now()
		if err := t.store.putPods(ctx, g); err != nil {
			return err
		}
	}
	finished, err := t.observer.await(ctx, fitting.name, fitting.pods(), time.Now().Add(t.scenario.limit))
	waits := make([]time.Duration, len(arrived))
	for i := range waits {
		waits[i] = waited(t.observer.bound(fitting.gangName(i)), fitting.members, arrived[i], time.Now())
	}
	t.Stopped = !finished
	t.Figures[medianWait], t.Figures[worstWait] = milliseconds(percentile(waits, 50)), milliseconds(percentile(waits, 100))
	return err
}

// waited is how long a gang took to be bound, or how long it has waited so far.
func waited(binds tally, members int, arrived, now time.Time) time.Duration {
	if binds.count < members {
		return now.Sub(arrived)
	}
	return binds.last.Sub(arrived)
}
