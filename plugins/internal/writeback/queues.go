package writeback

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/board"
)

const (
	// statusPeriod is the least time between two writes to a Queue. Each write adds statusCost, so that many busy queues
	// do not take the API server from the binds.
	statusPeriod, statusCost = 500 * time.Millisecond, 20 * time.Millisecond
)

// QueueChanged is for any event of a Queue, since somebody may have changed its status.
func (w *Writer) QueueChanged() { w.staleQueues.Store(true) }

// writeQueues copies the board to the Queues.
func (w *Writer) writeQueues(ctx context.Context) {
	var written *board.Snapshot
	for writes := 0; apiclient.Sleep(ctx, statusPeriod+time.Duration(writes)*statusCost); {
		writes = 0
		if snapshot := w.config.Board.Latest(); w.staleQueues.Swap(false) || snapshot != written {
			written = snapshot
			for _, q := range snapshot.Queues {
				if w.writeQueue(ctx, q) {
					writes++
				}
			}
		}
	}
}

func (w *Writer) writeQueue(ctx context.Context, q *board.Queue) (tried bool) {
	queue := w.config.Source.Queue(q.Name)
	if queue == nil || !q.Exists {
		return false
	}
	status := q.Status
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
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	if _, err := w.config.Queues.UpdateStatus(ctx, queue, metav1.UpdateOptions{}); err != nil {
		w.staleQueues.Store(true)
		if !apiclient.Moot(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot write a Queue's status", "queue", q.Name)
		}
	}
	return true
}
