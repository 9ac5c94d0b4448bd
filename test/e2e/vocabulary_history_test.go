package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

// milestone is something that happens to a pod once.
type milestone string

const (
	podCreated milestone = "created"
	podBound   milestone = "bound"
	// podEvicted is the scheduler's DisruptionTarget condition.
	podEvicted milestone = "evicted"
	// podEnded is when the pod has finished or is gone, whichever comes first.
	podEnded milestone = "ended"
)

var milestones = []struct {
	name    milestone
	reached func(*corev1.Pod) bool
}{
	{podCreated, func(*corev1.Pod) bool { return true }},
	{podBound, func(p *corev1.Pod) bool { return p.Spec.NodeName != "" }},
	{podEvicted, func(p *corev1.Pod) bool {
		condition := podCondition(p, corev1.DisruptionTarget)
		return condition.Status == corev1.ConditionTrue && condition.Reason == corev1.PodReasonPreemptionByScheduler
	}},
	{podEnded, hasEnded},
}

func hasEnded(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// podStep is a pod's passing of a milestone.
type podStep struct {
	// Index orders the steps of all pods as the API server did.
	Index int
	At    time.Time
	What  milestone
	Pod   *corev1.Pod
}

func (s podStep) String() string {
	return fmt.Sprintf("%s %s/%s %s %s", s.At.Format("15:04:05.000"), s.Pod.Namespace, s.Pod.Name, s.What, s.Pod.Spec.NodeName)
}

type history struct {
	mu    sync.Mutex
	steps []podStep
}

func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var text strings.Builder
	for _, step := range h.steps[max(0, len(h.steps)-80):] {
		fmt.Fprintln(&text, step)
	}
	return text.String()
}

func (h *history) record(what milestone, pod *corev1.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.steps = append(h.steps, podStep{len(h.steps), time.Now(), what, pod})
}

func (h *history) update(before, after any) {
	old, _ := before.(*corev1.Pod)
	pod := after.(*corev1.Pod)
	for _, m := range milestones {
		if m.reached(pod) && (old == nil || old.UID != pod.UID || !m.reached(old)) {
			h.record(m.name, pod)
		}
	}
}

func (c *testCluster) recordHistory() {
	h := &c.history
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { h.update(nil, pod) },
			UpdateFunc: h.update,
			DeleteFunc: func(object any) {
				if pod, ok := object.(*corev1.Pod); ok && !hasEnded(pod) {
					h.record(podEnded, pod)
				}
			},
		},
	})
	go informer.RunWithContext(c.ctx)
	c.Eventually(func() error {
		if !informer.HasSynced() {
			return fmt.Errorf("the pods of %s are not listed yet", c.Config.Host)
		}
		return nil
	})
}

// History returns what has happened so far to the pods of these workloads, or to all pods.
func (c *testCluster) History(workloads ...*workload) []podStep {
	c.t.Helper()
	c.catchUp()
	c.history.mu.Lock()
	defer c.history.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.history.steps), func(step podStep) bool {
		return len(workloads) > 0 && !slices.ContainsFunc(workloads, func(w *workload) bool {
			selector, err := labels.Parse(w.Selector)
			c.Must(err)
			return step.Pod.Namespace == w.Namespace && selector.Matches(labels.Set(step.Pod.Labels))
		})
	})
}

// catchUp waits until the history has every milestone that a pod has reached by now.
func (c *testCluster) catchUp() {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(c.ctx, metav1.ListOptions{})
	c.Must(err)
	c.Eventually(func() error {
		c.history.mu.Lock()
		defer c.history.mu.Unlock()
		recorded := map[string]bool{}
		for _, step := range c.history.steps {
			recorded[string(step.Pod.UID)+string(step.What)] = true
		}
		for _, pod := range list.Items {
			for _, m := range milestones {
				if m.reached(&pod) && !recorded[string(pod.UID)+string(m.name)] {
					return fmt.Errorf("the watch has not told that pod %s is %s", pod.Name, m.name)
				}
			}
		}
		return nil
	})
}

// Steps is the part of History with one milestone.
func (c *testCluster) Steps(what milestone, workloads ...*workload) []podStep {
	c.t.Helper()
	return slices.DeleteFunc(c.History(workloads...), func(step podStep) bool { return step.What != what })
}

// Evicted waits until n pods of the workloads have been evicted since the test began, and returns them.
// It fails if there are more.
func (c *testCluster) Evicted(n int, workloads ...*workload) (pods []*corev1.Pod) {
	c.t.Helper()
	var steps []podStep
	c.Eventually(func() error {
		if steps = c.Steps(podEvicted, workloads...); len(steps) < n {
			return fmt.Errorf("%d pods of %v were evicted, want %d", len(steps), workloads, n)
		}
		return nil
	})
	if len(steps) > n {
		c.t.Fatalf("%d pods of %v were evicted, want %d: %v", len(steps), workloads, n, steps)
	}
	for _, step := range steps {
		pods = append(pods, step.Pod)
	}
	return pods
}

// NeverBound checks that no pod of the workloads has been bound since the test began.
func (c *testCluster) NeverBound(workloads ...*workload) {
	c.t.Helper()
	if steps := c.Steps(podBound, workloads...); len(steps) > 0 {
		c.t.Fatalf("want no pod of %v ever bound, but: %v", workloads, steps)
	}
}
