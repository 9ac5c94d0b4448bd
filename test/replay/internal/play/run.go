package play

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/internal/promises"
)

// parallelSubmissions keeps up with a burst. A job may overtake another on its way to the API server, but not in line:
// within one second, names decide.
const parallelSubmissions = 16

// These are in wall time.
const (
	checkEvery = 100 * time.Millisecond
	// stuckAfter is how long jobs may wait on an empty cluster.
	stuckAfter = time.Minute
)

// Result is what one run measured.
type Result struct {
	Variant Variant
	// Outcomes are in the order of the trace's jobs.
	Outcomes []Outcome
	// SubmitDelays are how late the jobs' pods were created, and ExitDelays how much longer than their run
	// time the jobs that finished held their GPUs. Both are the sandbox's doing, and grow with the speed.
	SubmitDelays, ExitDelays []time.Duration
	Broken                   []promises.Violation
}

// Run is a sandbox that is set up for one variant.
type Run struct {
	Variant Variant

	objects    objects
	record     *record
	cluster    *harness.Cluster
	scheduler  *harness.Scheduler
	visibility rest.Interface
	// start is the wall time at which the trace starts.
	start time.Time
}

// Prepare starts a sandbox with its nodes, queues and scheduler. The caller must Stop it.
func Prepare(ctx context.Context, setup Setup, variant Variant) (*Run, error) {
	cluster, err := harness.Start(ctx, harness.Options{NoControllers: true})
	if err != nil {
		return nil, err
	}
	r := &Run{Variant: variant, objects: newObjects(setup, variant), record: newRecord(setup.Trace.Jobs), cluster: cluster}
	if err := r.populate(ctx); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	return r, nil
}

func (r *Run) populate(ctx context.Context) (err error) {
	if err := r.cluster.AddNodes(ctx, r.objects.nodes()...); err != nil {
		return err
	}
	for _, queue := range r.objects.queues() {
		if _, err := r.cluster.Queues.Create(ctx, queue, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("creating queue %s: %w", queue.Name, err)
		}
	}
	if r.scheduler, err = r.cluster.StartScheduler(ctx, harness.SchedulerOptions{}); err != nil {
		return err
	}
	r.visibility, err = visibilityClient(r.cluster, r.scheduler)
	return err
}

// Stop ends the sandbox. It may be called again.
func (r *Run) Stop() error { return r.cluster.Stop() }

// Progress may be called while the run plays.
func (r *Run) Progress() Progress { return r.record.progress() }

// Play starts the trace after a delay in wall time, and returns once every job has started.
// All waits are known by then, and nobody is left to evict for.
func (r *Run) Play(ctx context.Context, delay time.Duration) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	stop := func() { cancel(nil); watchers.Wait() }
	defer stop()

	observer, err := promises.Watch(ctx, r.cluster.Config, promises.Options{})
	if err != nil {
		return Result{}, err
	}
	// A job is in here once at most, so a send never blocks.
	evicted := make(chan int, len(r.objects.Trace.Jobs))
	pods := r.podInformer(evicted)
	watchers.Go(func() { pods.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), pods.HasSynced) {
		return Result{}, context.Cause(ctx)
	}
	r.start = time.Now().Add(delay)
	watchers.Go(func() { cancel(r.pollEstimates(ctx)) })

	delays, err := r.submitAll(ctx, evicted)
	if err != nil {
		return Result{}, r.explain(ctx, err)
	}
	broken, err := observer.Settle(ctx)
	if err != nil {
		return Result{}, r.explain(ctx, err)
	}
	stop()
	return Result{
		Variant: r.Variant, Outcomes: r.record.outcomes, SubmitDelays: delays, ExitDelays: r.record.stretches, Broken: broken,
	}, nil
}

// explain goes from a failure to its first cause.
func (r *Run) explain(ctx context.Context, err error) error {
	if state := r.scheduler.State(); state != nil {
		return fmt.Errorf("the scheduler ended (%s):\n%s", state, r.scheduler.LogTail(40))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *Run) now() time.Duration { return r.objects.TraceTime(time.Since(r.start)) }

func (r *Run) podInformer(evicted chan<- int) cache.Controller {
	observe := func(object any) {
		if pod, ok := object.(*corev1.Pod); ok {
			if job, ok := r.record.observe(pod, r.now()); ok {
				evicted <- job
			}
		}
	}
	bound := fields.OneTermNotEqualSelector("spec.nodeName", "")
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(r.cluster.Client.CoreV1().RESTClient(), "pods", namespace, bound),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: observe, UpdateFunc: func(_, pod any) { observe(pod) }, DeleteFunc: observe,
		},
	})
	return informer
}

// submitAll submits each job when it is due, and an evicted one again.
func (r *Run) submitAll(ctx context.Context, evicted <-chan int) (delays []time.Duration, err error) {
	jobs := r.objects.Trace.Jobs
	for err == nil && r.Progress().Started < len(jobs) {
		next, pause := len(delays), checkEvery
		if next < len(jobs) {
			pause = min(pause, r.objects.Wall(jobs[next].Submitted-r.now()))
		}
		if pause <= 0 {
			var late []time.Duration
			late, err = r.submitDue(ctx, next)
			delays = append(delays, late...)
			continue
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case job := <-evicted:
			err = r.submit(ctx, job)
		case <-time.After(pause):
			err = r.checkNotStuck(ctx)
		}
	}
	return delays, err
}

// submitDue submits the jobs from the first on that are due, and returns how late each was.
func (r *Run) submitDue(ctx context.Context, first int) ([]time.Duration, error) {
	jobs, now := r.objects.Trace.Jobs[first:], r.now()
	delays := make([]time.Duration, max(1, sort.Search(len(jobs), func(i int) bool { return jobs[i].Submitted > now })))
	var submitting errgroup.Group
	submitting.SetLimit(parallelSubmissions)
	for i := range delays {
		submitting.Go(func() error {
			err := r.submit(ctx, first+i)
			delays[i] = max(0, r.now()-jobs[i].Submitted)
			return err
		})
	}
	return delays, submitting.Wait()
}

func (r *Run) submit(ctx context.Context, index int) error {
	job := r.objects.Trace.Jobs[index]
	gang := r.record.submit(index, r.objects.Members(job), r.now())
	for _, pod := range r.objects.pods(index, gang) {
		if _, err := r.cluster.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("submitting the job on line %d: %w", job.Line, err)
		}
	}
	return nil
}

func (r *Run) checkNotStuck(ctx context.Context) error {
	if r.objects.Wall(r.record.idle(r.now())) < stuckAfter {
		return nil
	}
	stuck := fmt.Errorf("%d jobs have waited for %s on an empty cluster", r.Progress().Waiting, stuckAfter)
	gangs, err := r.pendingGangs(ctx)
	for _, gang := range gangs[:min(len(gangs), 5)] {
		stuck = fmt.Errorf("%w\n  %s: %s: %s", stuck, gang.Name, gang.Status.Reason, gang.Status.Message)
	}
	return errors.Join(stuck, err)
}
