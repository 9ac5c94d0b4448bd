package writeback

import (
	"context"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/effect"
)

// parallelRecords is few, since after an upgrade every running pod may need a record, and none is urgent.
const parallelRecords = 4

// newRecords repeats each write by itself and for good, since a policy may refuse one until somebody repairs it.
func newRecords() workqueue.TypedRateLimitingInterface[effect.Charge] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[effect.Charge](time.Second, apiclient.RequestTimeout))
}

// writeRecords notes the queue and the pool on the pods that were bound without.
func (w *Writer) writeRecords(ctx context.Context) {
	context.AfterFunc(ctx, w.records.ShutDown)
	for range parallelRecords {
		go func() {
			for charge, done := w.records.Get(); !done; charge, done = w.records.Get() {
				w.record(ctx, charge)
				w.records.Done(charge)
			}
		}()
	}
}

func (w *Writer) record(ctx context.Context, charge effect.Charge) {
	annotations := map[string]string{v1alpha1.AdmittedQueueAnnotation: charge.Queue}
	if charge.Pool != "" {
		annotations[v1alpha1.AdmittedPoolAnnotation] = charge.Pool
	}
	err := apiclient.Insist(ctx, func(ctx context.Context) error {
		return w.patch(ctx, charge.Pod, podPatch{Metadata: patchMetadata{Annotations: annotations}})
	})
	if err == nil || apiclient.Moot(err) || ctx.Err() != nil {
		w.records.Forget(charge)
		return
	}
	utilruntime.HandleErrorWithContext(ctx, err, "Cannot record a pod's queue", "pod", klog.KObj(charge.Pod))
	w.records.AddRateLimited(charge)
}
