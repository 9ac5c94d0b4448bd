package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	// quietFor is longer than any scheduler here delays a write.
	quietFor = 1500 * time.Millisecond
	// settleLimit allows for a condition on each of 50,000 waiting pods.
	settleLimit = 5 * time.Minute
)

// A trial is one contender at one scenario's work, on a control plane with no controllers and no kubelets.
type trial struct {
	entry
	options  options
	cluster  *harness.Cluster
	etcd     *harness.Process
	store    store
	observer *observer
	// scheduler is nil before launch, and for the ceiling.
	scheduler *harness.Scheduler
	// web is an administrator's client for the scheduler's own ports.
	web *http.Client
	// abort cancels the trial's context.
	abort context.CancelCauseFunc
	// elects has the scheduler run with leader election. excuse lets it exit.
	elects bool
	excuse context.CancelFunc
	result
}

func measure(ctx context.Context, o options, e entry) (_ result, err error) {
	t := &trial{entry: e, options: o, observer: newObserver()}
	t.result = result{Scenario: e.scenario.name, Contender: e.contender.name, Time: metav1.Now(), Figures: map[figure]float64{}}
	t.cluster, err = harness.Start(ctx, harness.Options{NoControllers: true, NoKubelet: true, NativePodGroups: e.contender.podGroups})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, t.cluster.Stop()) }()
	ctx, t.abort = context.WithCancelCause(ctx)
	defer t.abort(nil)

	var etcdURL string
	t.etcd, etcdURL = t.cluster.Etcd()
	if t.store.etcd, err = clientv3.NewFromURL(etcdURL); err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, t.store.etcd.Close()) }()
	// Schedulers make their own certificates.
	t.web, err = rest.HTTPClientFor(&rest.Config{
		BearerToken: t.cluster.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true},
	})
	if err != nil {
		return result{}, err
	}
	if err := e.scenario.work.run(ctx, t); err != nil {
		if cause := context.Cause(ctx); cause != nil {
			err = cause
		}
		return result{}, err
	}
	return t.result, nil
}

// populate stores the nodes and the batches, lets the API server take them in, and starts the observer.
func (t *trial) populate(ctx context.Context, batches ...batch) error {
	sample, err := t.cluster.Client.CoreV1().Nodes().Create(ctx, placeNode(harness.Node("", gpusPerNode), 0), dryRun)
	if err != nil {
		return err
	}
	nodes := make([]object, t.scenario.nodes)
	for i := range nodes {
		nodes[i] = placeNode(sample.DeepCopy(), i)
	}
	if err := t.store.put(ctx, "minions", nodes); err != nil {
		return err
	}
	for _, b := range batches {
		if b.gangs == 0 {
			continue
		}
		m, err := t.mould(ctx, b)
		if err != nil {
			return fmt.Errorf("batch %s: %w", b.name, err)
		}
		if err := t.store.putGangs(ctx, m.all()...); err != nil {
			return err
		}
	}
	if err := t.awaitQuiet(ctx, t.cluster.APIServer, 300*time.Millisecond); err != nil {
		return err
	}
	return t.observe(ctx)
}

func (t *trial) observe(ctx context.Context) error {
	revision, err := t.store.revision(ctx)
	if err != nil {
		return err
	}
	bound := fields.OneTermNotEqualSelector("spec.nodeName", "")
	source := cache.NewListWatchFromClient(t.cluster.Client.CoreV1().RESTClient(), "pods", namespace, bound)
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, strconv.FormatInt(revision, 10), source)
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			t.observer.see(event, time.Now())
		}
	}()
	return nil
}

func (t *trial) createQueue(ctx context.Context, name string, gpuLimit int) error {
	_, err := t.cluster.Queues.Create(ctx, &v1alpha1.Queue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.QueueSpec{Limit: corev1.ResourceList{harness.GPU: *resource.NewQuantity(int64(gpuLimit), resource.DecimalSI)}},
	}, metav1.CreateOptions{})
	return err
}

// launch starts the contender's scheduler. Its exit aborts the trial.
func (t *trial) launch(ctx context.Context) (err error) {
	if t.scheduler, err = t.contender.launch(t.cluster, t.options, t.elects); err != nil {
		return err
	}
	scheduler := t.scheduler
	ctx, t.excuse = context.WithCancel(ctx)
	go func() {
		select {
		case <-scheduler.Exited():
			if ctx.Err() == nil {
				t.abort(fmt.Errorf("%s ended (%s):\n%s", scheduler.Name, scheduler.State(), scheduler.LogTail(30)))
			}
		case <-ctx.Done():
		}
	}()
	return nil
}

// warmUp starts the scheduler, and waits until it has done all that it can with what is there.
func (t *trial) warmUp(ctx context.Context) error {
	if err := t.launch(ctx); err != nil {
		return err
	}
	if err := t.scheduler.WaitReady(ctx); err != nil {
		return err
	}
	return t.settle(ctx)
}

// settle waits for what the scheduler does in the background, such as writing events.
func (t *trial) settle(ctx context.Context) error {
	if t.scheduler == nil {
		return nil
	}
	return t.awaitQuiet(ctx, t.scheduler.Process, quietFor)
}

// awaitQuiet waits for a span in which nothing is written and the process uses less than a quarter of a core.
func (t *trial) awaitQuiet(ctx context.Context, p *harness.Process, span time.Duration) error {
	var since time.Time
	var sinceRevision int64
	var sinceCPU float64
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, settleLimit, true, func(ctx context.Context) (bool, error) {
		revision, err := t.store.revision(ctx)
		if err != nil {
			return false, err
		}
		cpu, err := cpuSeconds(p.PID())
		// A leader renews its lease every two seconds.
		if written := revision - sinceRevision; written > 1 || written > 0 && !t.elects || cpu-sinceCPU > span.Seconds()/4 {
			since, sinceRevision, sinceCPU = time.Now(), revision, cpu
		}
		return time.Since(since) >= span, err
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to fall quiet: %w", p.Name, err)
	}
	return nil
}

// checkUnbound fails if pods of a batch that cannot start were bound.
func (t *trial) checkUnbound(b batch) error {
	if bound := t.observer.bound(b.name).count; bound > 0 {
		return fmt.Errorf("%d pods of batch %s were bound, but none fits", bound, b.name)
	}
	return nil
}

func sleepUntil(ctx context.Context, deadline time.Time) error {
	select {
	case <-time.After(time.Until(deadline)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
