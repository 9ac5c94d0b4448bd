package main

import (
	"context"
	"errors"
	"time"
)

// An arrival is a burst that reaches a running scheduler, while other gangs wait for quota in another queue.
// It is timed from the first pod's creation to the last bind.
type arrival struct {
	burst, waiting batch
	// reads has the waiting gangs looked up in the visibility API, before the burst and during it.
	reads bool
	// tries has a flood of trials go with the burst.
	tries bool
	// idle is how long writes are counted once all is done.
	idle time.Duration
}

func (a arrival) run(ctx context.Context, t *trial) error {
	gangs, err := a.prepare(ctx, t)
	if err != nil {
		return err
	}
	stopReading := func() error { return nil }
	if a.reads {
		if err := t.timeLookups(ctx, a.waiting); err != nil {
			return err
		}
		stopReading = t.keepReading(ctx, a.waiting)
	}
	if a.tries {
		if stopReading, err = t.keepTrying(ctx); err != nil {
			return err
		}
	}
	before, err := t.usage(ctx)
	if err != nil {
		return errors.Join(err, stopReading())
	}
	stopProfile := t.profile(ctx)
	start := time.Now()
	if err = t.store.putPods(ctx, gangs...); err == nil {
		err = t.timeBinds(ctx, a.burst, start)
	}
	if err = errors.Join(err, stopReading()); err == nil {
		err = t.recordCost(ctx, before)
	}
	if err = errors.Join(err, stopProfile(), t.checkUnbound(a.waiting)); err != nil {
		return err
	}
	return a.countIdleWrites(ctx, t)
}

// prepare returns the burst's gangs, of which only the pods are yet to be stored.
func (a arrival) prepare(ctx context.Context, t *trial) ([]gang, error) {
	const queue = "full"
	holder := batch{name: "holder", gangs: 1, members: gpusPerNode, gpus: 1, queues: []string{queue}, running: true}
	a.waiting.queues = holder.queues
	if err := t.createQueue(ctx, queue, holder.pods()); err != nil {
		return nil, err
	}
	m, err := t.mould(ctx, a.burst)
	if err != nil {
		return nil, err
	}
	gangs := m.all()
	if err := t.store.putOwners(ctx, gangs...); err != nil {
		return nil, err
	}
	if err := t.populate(ctx, holder, a.waiting); err != nil {
		return nil, err
	}
	start := time.Now()
	err = t.warmUp(ctx)
	t.Figures[warmUp] = (time.Since(start) - quietFor).Seconds()
	return gangs, err
}

func (a arrival) countIdleWrites(ctx context.Context, t *trial) error {
	if a.idle == 0 {
		return nil
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	if err := sleepUntil(ctx, time.Now().Add(a.idle)); err != nil {
		return err
	}
	after, err := t.usage(ctx)
	t.Figures[idleWrites], t.Figures[idleCPU] = after.writes-before.writes, after.schedulerCPU-before.schedulerCPU
	return err
}
