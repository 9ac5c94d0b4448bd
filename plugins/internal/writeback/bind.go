package writeback

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/engine"
)

const (
	// parallelBinds keeps the API server busy without filling its queues.
	parallelBinds = 64
	// bindBacklog is how many binds may wait before no further gang is placed. Placing sooner would start nothing
	// sooner, and would put it before more urgent work that comes meanwhile.
	bindBacklog = 256
	// bindPatience is how long a bind is retried before the member is placed anew.
	bindPatience = 2 * time.Minute
)

type bindLimiter struct {
	slots   chan struct{}
	waiting atomic.Int32
	// relieved is called when the backlog has halved.
	relieved func()
}

func newBindLimiter(relieved func()) *bindLimiter {
	return &bindLimiter{slots: make(chan struct{}, parallelBinds), relieved: relieved}
}

// Backlogged reports whether so many binds wait that no further gang should be placed.
func (w *Writer) Backlogged() bool { return w.binds.waiting.Load() >= bindBacklog }

func (l *bindLimiter) do(request func() error) error {
	l.waiting.Add(1)
	l.slots <- struct{}{}
	if l.waiting.Add(-1) == bindBacklog/2 {
		l.relieved()
	}
	defer func() { <-l.slots }()
	return request()
}

func binding(a engine.Assignment) *corev1.Binding {
	// The API server copies these to the pod.
	annotations := map[string]string{v1alpha1.AdmittedQueueAnnotation: a.Queue}
	var protected string
	if a.Protected {
		protected = "true"
	}
	for key, value := range map[string]string{
		v1alpha1.AdmittedPoolAnnotation: a.Pool, v1alpha1.AdmittedProtectedAnnotation: protected,
		v1alpha1.BackfillUntilAnnotation: recorded(a.BackfillUntil), v1alpha1.GangStartedAnnotation: recorded(a.GangStarted),
	} {
		if _, copied := a.Pod.Annotations[key]; copied || value != "" {
			annotations[key] = value
		}
	}
	return &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.Pod.Namespace, Name: a.Pod.Name, UID: a.Pod.UID, Annotations: annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: a.Node},
	}
}

// recorded rounds up to a second. It is empty for the zero time.
func recorded(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Add(time.Second - 1).UTC().Format(time.RFC3339)
}

// Bind insists, since the member's siblings may be running. It fails only once it knows that the pod is not bound.
// The client is the profile's, whose rate limit the other writes leave alone.
func (w *Writer) Bind(ctx context.Context, client kubernetes.Interface, a engine.Assignment) error {
	pods := client.CoreV1().Pods(a.Pod.Namespace)
	giveUp := time.Now().Add(bindPatience)
	var refusal error
	// Whatever ends this, refusal says whether the pod is bound.
	_ = apiclient.Insist(ctx, func(ctx context.Context) error {
		refusal = w.binds.do(func() error { return pods.Bind(ctx, binding(a), metav1.CreateOptions{}) })
		if refusal == nil || apiclient.Transient(refusal) && time.Now().Before(giveUp) && w.config.Source.Assigned(a.Pod.UID) {
			return refusal
		}
		// The reply to an earlier try may have been lost.
		pod, err := pods.Get(ctx, a.Pod.Name, metav1.GetOptions{})
		if err == nil && pod.UID == a.Pod.UID && pod.Spec.NodeName == a.Node {
			refusal = nil
		}
		return err
	})
	if refusal != nil {
		return fmt.Errorf("binding to node %q: %w", a.Node, refusal)
	}
	return nil
}
