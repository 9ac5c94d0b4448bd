package scheduler

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/workload"
)

type queueClient = gentype.ClientWithList[*v1alpha1.Queue, *v1alpha1.QueueList]

func newQueueClient(config *rest.Config) (*queueClient, error) {
	api, err := newCustomAPI(config, v1alpha1.SchemeGroupVersion, v1alpha1.AddToScheme)
	if err != nil {
		return nil, err
	}
	return gentype.NewClientWithList("queues", api.client, api.parameters, "",
		func() *v1alpha1.Queue { return &v1alpha1.Queue{} }, func() *v1alpha1.QueueList { return &v1alpha1.QueueList{} }), nil
}

func (d *Driver) watchQueues() error {
	informer := d.Informers.InformerFor(&v1alpha1.Queue{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return newInformer(d.queues, &v1alpha1.Queue{})
	})
	d.statuses.store = informer.GetStore()
	return follow(d, informer, func(before, queue *v1alpha1.Queue) {
		d.statuses.stale.Store(true)
		switch {
		case queue == nil:
			d.state.RemoveQueue(before.Name)
		case before == nil || before.UID != queue.UID || before.Generation != queue.Generation:
			d.state.SetQueue(workload.Queue(queue))
		}
	})
}

const (
	// statusPeriod is the least time between two writes to a Queue. Each write adds statusCost, so that many busy queues
	// do not take the API server from the binds.
	statusPeriod, statusCost = 500 * time.Millisecond, 20 * time.Millisecond
)

// queueWriter copies the board to the Queues.
type queueWriter struct {
	*Driver
	store cache.Store
	// stale means that a Queue has changed, or that a write has failed.
	stale atomic.Bool
}

func (w *queueWriter) run(ctx context.Context) {
	var written *board.Snapshot
	for writes := 0; sleep(ctx, statusPeriod+time.Duration(writes)*statusCost); {
		writes = 0
		if snapshot := w.Board.Latest(); w.stale.Swap(false) || snapshot != written {
			written = snapshot
			for _, q := range snapshot.Queues {
				if w.write(ctx, q) {
					writes++
				}
			}
		}
	}
}

func (w *queueWriter) write(ctx context.Context, q *board.Queue) (tried bool) {
	item, found, _ := w.store.GetByKey(q.Name) // An informer's store never fails.
	if !found || !q.Exists {
		return false
	}
	queue, status := item.(*v1alpha1.Queue), q.Status
	status.Conditions = slices.Clone(queue.Status.Conditions)
	for _, condition := range q.Status.Conditions {
		condition.ObservedGeneration = queue.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(&status, &queue.Status) {
		return false
	}
	queue = queue.DeepCopy()
	queue.Status = *status.DeepCopy()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := w.queues.UpdateStatus(ctx, queue, metav1.UpdateOptions{}); err != nil {
		w.stale.Store(true)
		if !moot(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot write a Queue's status", "queue", q.Name)
		}
	}
	return true
}
