package main

import (
	"context"
	"errors"
	"time"

	"muster.dev/muster/test/harness"
)

// crowded is a burst of one pod a node that reaches a cluster where nine more run on each. Then the leader is killed.
type crowded struct{}

func (crowded) run(ctx context.Context, t *trial) error {
	nodes := t.scenario.nodes
	burst, err := t.mould(ctx, batch{name: "burst", gangs: nodes / 8, members: 8, gpus: 1})
	if err != nil {
		return err
	}
	gangs := burst.all()
	if err := t.store.putOwners(ctx, gangs...); err != nil {
		return err
	}
	if err := t.populate(ctx, batch{name: "running", gangs: nodes, members: 9, running: true}); err != nil {
		return err
	}
	t.elects = true
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	start, stopProfile := time.Now(), t.profile(ctx)
	if err = t.store.putPods(ctx, gangs...); err == nil {
		err = t.timeBinds(ctx, burst.batch, start)
	}
	if err == nil {
		err = t.recordCost(ctx, before)
	}
	if err := errors.Join(err, stopProfile()); err != nil {
		return err
	}
	return t.timeFailover(ctx)
}

// timeFailover records how long a gang waits that arrives as the leader dies, and so cannot give up its lease.
func (t *trial) timeFailover(ctx context.Context) error {
	late, err := t.mould(ctx, batch{name: "late", gangs: 1, members: 8, gpus: 1})
	if err != nil {
		return err
	}
	leader := t.scheduler
	if t.scheduler, err = t.cluster.StartScheduler(ctx, harness.SchedulerOptions{LeaderElect: true}); err != nil {
		return err
	}
	if err := t.settle(ctx); err != nil {
		return err
	}
	t.excuse()
	leader.Kill()
	start := time.Now()
	if err := t.store.putGangs(ctx, late.all()...); err != nil {
		return err
	}
	finished, err := t.observer.await(ctx, late.name, late.pods(), start.Add(t.scenario.limit))
	t.Stopped, t.Figures[failover] = t.Stopped || !finished, time.Since(start).Seconds()
	return err
}
