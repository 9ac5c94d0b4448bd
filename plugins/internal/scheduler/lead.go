package scheduler

import (
	"context"
	"slices"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/report"
)

const (
	syncPoll = 10 * time.Millisecond
	// Each of these runs at most once in its period, and for at most one part in its share of the time.
	reportPeriod, reportShare     = 100 * time.Millisecond, 30
	estimatePeriod, estimateShare = time.Second, 10
	// longestEstimate is how long the queues are played forward. Gangs that it does not reach get no estimate.
	longestEstimate = 20 * time.Second
	// retryPeriod covers the changes that reach no event, as kube-scheduler's flush of its unschedulable pods does.
	retryPeriod = 5 * time.Minute
)

// follow lets a replica that does not lead forget the gangs that are gone.
func (d *Driver) follow(ctx context.Context) {
	for d.Board.Latest() == nil && apiclient.Sleep(ctx, time.Second) {
		d.read(func() {})
	}
}

func (d *Driver) lead(ctx context.Context) {
	recall := d.Record.Recall(ctx)
	select {
	case <-d.podGroups.discovered:
	case <-ctx.Done():
		return
	}
	if !until(ctx, func() bool {
		return !slices.ContainsFunc(d.synced, func(synced cache.InformerSynced) bool { return !synced() })
	}) {
		return
	}
	if d.Elected {
		if err := d.catchUp(ctx); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot check that the pod watch is up to date")
		}
		d.awaitOwners(ctx)
	}
	// Only a start that has gangs of such a kind waits for the operators' objects.
	if !until(ctx, d.allDescribed) {
		return
	}
	d.update(d.relearnRefusals)
	if d.devices != nil {
		d.devices.FreeOrphans(ctx)
		// Pods may have been listed before their claims, whose events may still be in the queue.
		d.update(d.devices.ReadAll)
	}
	d.Record.Lead(ctx, recall, func(use func(*engine.State)) { d.update(func() { use(d.state) }) }, d.finishedPods)
	d.publish()
	d.update(d.warnOfAll)
	klog.FromContext(ctx).Info("Scheduling gangs")

	d.writes.Start(ctx)
	if d.devices != nil {
		go d.devices.FreeAbandoned(ctx)
	}
	go paced(ctx, reportPeriod, 10*reportPeriod, reportShare, d.publish)
	go paced(ctx, estimatePeriod, estimateShare*longestEstimate, estimateShare, d.estimate)
	go paced(ctx, retryPeriod, retryPeriod, 1, func() { d.update(d.state.Reconsider) })
}

func (d *Driver) allDescribed() (all bool) {
	d.read(func() { all = !d.optional.Awaited() })
	return all
}

func until(ctx context.Context, done func() bool) bool {
	return wait.PollUntilContextCancel(ctx, syncPoll, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}

func paced(ctx context.Context, period, longest time.Duration, share int, work func()) {
	for pause := period; apiclient.Sleep(ctx, pause); {
		start := time.Now()
		work()
		pause = max(period, min(longest, time.Duration(share)*time.Since(start)))
	}
}

func (d *Driver) publish() {
	var snapshot *board.Snapshot
	d.update(func() { snapshot = d.state.Report() })
	d.Board.Publish(snapshot)
}

func (d *Driver) estimate() {
	var copied *forecast.Forecast
	guess := d.Record.Guess()
	d.update(func() { copied = forecast.Guessing(d.state, guess) })
	var starts map[cluster.GangKey]report.Estimate
	if copied != nil {
		end := time.Now().Add(longestEstimate)
		starts = copied.Estimates(func() bool { return time.Now().Before(end) })
	}
	d.update(func() { d.state.SetEstimates(starts) })
}
