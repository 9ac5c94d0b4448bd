// Package writeback writes what the core has decided to the API server: binds, evictions, pods' conditions and records,
// events, and the status of Queues and PodGroups. It decides nothing.
package writeback

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/metrics"
	"muster.dev/muster/plugins/internal/workload"
)

// Source has what is to be written. It is asked just before a write, so that what is outdated by then costs none.
// Apply and the methods that tell of a change never call it, so it may take the lock that their caller holds.
type Source interface {
	// Notices has what a gang's unbound pods should say.
	Notices(cluster.GangKey) (effect.Subject, explain.Wait, []effect.Notice)
	// Assigned reports whether a pod's plan still holds.
	Assigned(types.UID) bool
	// CountsEvictions reports whether the pod's Job should count its eviction.
	CountsEvictions(*corev1.Pod) bool
	// Queue returns nil for one that does not exist.
	Queue(name string) *v1alpha1.Queue
	// PodGroup returns a gang's PodGroup of scheduler-plugins' kind, or nil, and its pods, the finished ones too.
	PodGroup(cluster.GangKey) (*workload.OperatorGroup, []*corev1.Pod)
	// PodGroups returns the gangs of all such PodGroups.
	PodGroups() []cluster.GangKey
}

// Config is what a Writer reads from and writes with.
type Config struct {
	Source    Source
	Board     *board.Board
	Client    kubernetes.Interface
	Queues    *apiclient.Queues
	PodGroups apiclient.PodGroups
	Recorder  events.EventRecorder
	// Relieved is called when the backlog of binds has halved.
	Relieved func()
}

// Writer is safe for concurrent use. Of its methods, only Bind blocks.
type Writer struct {
	config Config

	binds      *bindLimiter
	conditions *conditionWriter
	starts     workqueue.TypedInterface[effect.Start]
	records    workqueue.TypedRateLimitingInterface[effect.Charge]
	podGroups  workqueue.TypedDelayingInterface[cluster.GangKey]
	// staleQueues means that a Queue has changed, or that a write to one has failed.
	staleQueues atomic.Bool
	started     atomic.Bool
}

// New returns a Writer that writes nothing until Start, and until then remembers nothing of what is gone.
func New(config Config) *Writer {
	w := &Writer{
		config: config, binds: newBindLimiter(config.Relieved), starts: workqueue.NewTyped[effect.Start](), records: newRecords(),
		podGroups: workqueue.NewTypedDelayingQueue[cluster.GangKey](),
	}
	w.conditions = newConditionWriter(w)
	return w
}

// Start is for the leader, once it has published the board.
func (w *Writer) Start(ctx context.Context) {
	w.started.Store(true)
	w.conditions.run(ctx)
	w.writeRecords(ctx)
	go w.announceStarts(ctx)
	go w.writeQueues(ctx)
	go w.writePodGroups(ctx)
}

// Explain has the conditions of a gang's unbound pods checked.
func (w *Writer) Explain(key cluster.GangKey) { w.conditions.enqueue(key) }

// Apply carries out the core's effects.
func (w *Writer) Apply(ctx context.Context, effects *effect.Set) {
	logEffects(klog.FromContext(ctx), effects)
	for _, key := range effects.Explain {
		w.conditions.enqueue(key)
	}
	for _, key := range effects.Dropped {
		w.conditions.forget(key)
	}
	for _, start := range effects.Started {
		metrics.ObserveWait(start.Queue, start.Waited)
		w.starts.Add(start)
	}
	for _, expiry := range effects.Expired {
		w.announceExpiry(expiry)
	}
	for _, expediting := range effects.Expedited {
		w.announceExpediting(expediting)
	}
	for _, eviction := range effects.Evictions {
		go w.evict(ctx, eviction)
	}
	for _, charge := range effects.Unrecorded {
		w.records.Add(charge)
	}
	for _, queue := range effects.DroppedQueues {
		metrics.ForgetQueue(queue)
	}
}
