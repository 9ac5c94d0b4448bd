package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// The reasons for a wait.
const (
	WaitingForMembers = v1alpha1.WaitingForMembers
	InvalidSpec       = v1alpha1.InvalidSpec
	QueueNotFound     = v1alpha1.QueueNotFound
	QueueNotAllowed   = v1alpha1.QueueNotAllowed
	QueueSuspended    = v1alpha1.QueueSuspended
	ExceedsQueueLimit = v1alpha1.ExceedsQueueLimit
	WaitingForQuota   = v1alpha1.WaitingForQuota
	BehindQueueHead   = v1alpha1.BehindQueueHead
	WaitingForNodes   = v1alpha1.WaitingForNodes
	WaitingForVictims = v1alpha1.WaitingForVictims
	Starting          = v1alpha1.Starting
)

const (
	// patience is for a slow, busy machine. It is well short of the five minutes after which kube-scheduler
	// retries a pod that no event has woken.
	patience = 45 * time.Second
	// aWhile is how long a test watches for what must not happen.
	aWhile       = 2 * time.Second
	pollInterval = 150 * time.Millisecond
)

// Eventually repeats a check until it passes.
func (c *testCluster) Eventually(check func() error) {
	c.t.Helper()
	c.Within(patience, check)
}

// Within is Eventually for what takes longer by design.
func (c *testCluster) Within(timeout time.Duration, check func() error) {
	c.t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return
		}
		if crashed := c.Scheduler != nil && c.resume == nil && c.Scheduler.State() != nil; crashed || time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// Consistently repeats a check that has to pass throughout.
func (c *testCluster) Consistently(period time.Duration, check func() error) {
	c.t.Helper()
	for deadline := time.Now().Add(period); time.Now().Before(deadline); time.Sleep(pollInterval) {
		c.Must(check())
	}
}

// NothingHappens checks that for a while no pod is bound or evicted.
func (c *testCluster) NothingHappens() {
	c.t.Helper()
	c.NothingHappensFor(aWhile)
}

// NothingHappensFor checks that no pod is bound or evicted in that time.
func (c *testCluster) NothingHappensFor(period time.Duration) {
	c.t.Helper()
	before := len(c.History())
	time.Sleep(period)
	for _, step := range c.History()[before:] {
		if step.What == podBound || step.What == podEvicted {
			c.t.Fatalf("want nothing to happen, but: %s", step)
		}
	}
}

func isLive(p *corev1.Pod) bool {
	return p.DeletionTimestamp == nil && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
}

func isBound(p *corev1.Pod) bool       { return isLive(p) && p.Spec.NodeName != "" }
func isPending(p *corev1.Pod) bool     { return isLive(p) && p.Spec.NodeName == "" }
func isTerminating(p *corev1.Pod) bool { return p.DeletionTimestamp != nil && p.Spec.NodeName != "" }

// PodsOf returns the workload's pods that pass the tests, such as isBound, by name.
func (c *testCluster) PodsOf(w *workload, tests ...func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(w.Namespace).List(c.ctx, metav1.ListOptions{LabelSelector: w.Selector})
	c.Must(err)
	for i := range list.Items {
		if pod := &list.Items[i]; !slices.ContainsFunc(tests, func(test func(*corev1.Pod) bool) bool { return !test(pod) }) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Has waits until exactly n of the workload's pods pass the tests, and returns them.
func (c *testCluster) Has(w *workload, n int, tests ...func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	c.t.Helper()
	c.Eventually(func() error {
		if pods = c.PodsOf(w, tests...); len(pods) != n {
			return fmt.Errorf("%s has %d such pods, want %d", w, len(pods), n)
		}
		return nil
	})
	return pods
}

// Runs waits until exactly n of the workload's pods are bound, all of them running, and returns them.
// Terminating and finished pods do not count.
func (c *testCluster) Runs(w *workload, n int) (pods []*corev1.Pod) {
	c.t.Helper()
	c.Eventually(func() error {
		if pods = c.PodsOf(w, isBound); len(pods) != n {
			return fmt.Errorf("%s has %d pods bound, want %d", w, len(pods), n)
		}
		if i := slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning }); i >= 0 {
			return fmt.Errorf("pod %s is bound, but %s", pods[i].Name, pods[i].Status.Phase)
		}
		return nil
	})
	return pods
}

// Waits waits until none of the workload's pods is bound, and its pods and the visibility API all give the
// reason, with a message that has each of the phrases. It returns the message.
func (c *testCluster) Waits(w *workload, reason v1alpha1.Reason, phrases ...string) (message string) {
	c.t.Helper()
	c.Eventually(func() (err error) {
		if bound := c.PodsOf(w, isBound); len(bound) > 0 {
			return fmt.Errorf("%s has %d pods bound, want it to wait with %s", w, len(bound), reason)
		}
		if message, err = c.explained(w, reason, phrases); err != nil {
			return err
		}
		gang, err := c.FindGang(w)
		if err == nil && gang.Status.Reason != reason {
			err = fmt.Errorf("the visibility API says that %s waits with %s (%s), want %s", w, gang.Status.Reason, gang.Status.Message, reason)
		}
		return err
	})
	return message
}

// RestWaits is Waits for the pending pods of a workload that may have others bound.
func (c *testCluster) RestWaits(w *workload, reason v1alpha1.Reason, phrases ...string) (message string) {
	c.t.Helper()
	c.Eventually(func() (err error) {
		message, err = c.explained(w, reason, phrases)
		return err
	})
	return message
}

func (c *testCluster) explained(w *workload, reason v1alpha1.Reason, phrases []string) (message string, _ error) {
	c.t.Helper()
	want := string(reason)
	if reason == WaitingForNodes {
		want = corev1.PodReasonUnschedulable
	}
	pods := c.PodsOf(w, isPending, func(p *corev1.Pod) bool { return len(p.Spec.SchedulingGates) == 0 })
	if len(pods) == 0 {
		return "", fmt.Errorf("%s has no pending pod, want it to wait with %s", w, reason)
	}
	for _, pod := range pods {
		got := podCondition(pod, corev1.PodScheduled)
		if got.Status != corev1.ConditionFalse || got.Reason != want {
			return "", fmt.Errorf("pod %s has PodScheduled=%s with %q (%s), want %s", pod.Name, got.Status, got.Reason, got.Message, want)
		}
		if err := mentions(got.Message, phrases...); err != nil {
			return "", fmt.Errorf("pod %s: %w", pod.Name, err)
		}
		message = got.Message
	}
	return message, nil
}

func mentions(text string, phrases ...string) (err error) {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			err = errors.Join(err, fmt.Errorf("%q does not mention %q", text, phrase))
		}
	}
	return err
}

// podCondition is empty if the pod has none of that type.
func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// nodesOf returns the nodes that the pods are on, sorted, each once.
func nodesOf(pods []*corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Spec.NodeName)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Queue returns a Queue as it is now.
func (c *testCluster) Queue(name string) *v1alpha1.Queue {
	c.t.Helper()
	q, err := c.Queues.Get(c.ctx, name, metav1.GetOptions{})
	c.Must(err)
	return q
}

// Uses waits until the queue's status.used has these amounts. Other resources are not compared.
func (c *testCluster) Uses(queue string, want ...amount) {
	c.t.Helper()
	c.Eventually(func() error { return hasAmounts("status.used of queue "+queue, c.Queue(queue).Status.Used, want) })
}

// Reserves is Uses for status.reserved.
func (c *testCluster) Reserves(queue string, want ...amount) {
	c.t.Helper()
	c.Eventually(func() error {
		return hasAmounts("status.reserved of queue "+queue, c.Queue(queue).Status.Reserved, want)
	})
}

func hasAmounts(what string, list corev1.ResourceList, amounts []amount) error {
	for name, want := range resourceList(amounts...) {
		if got := list[name]; got.Cmp(want) != 0 {
			return fmt.Errorf("%s has %s %s, want %s", what, got.String(), name, want.String())
		}
	}
	return nil
}

// Events returns the events with that reason in the workload's namespace, about it or about its pods.
func (c *testCluster) Events(w *workload, reason string) (events []corev1.Event) {
	c.t.Helper()
	list, err := c.Client.CoreV1().Events(w.Namespace).List(c.ctx, metav1.ListOptions{FieldSelector: "reason=" + reason})
	c.Must(err)
	pods := map[string]bool{}
	for _, step := range c.History(w) {
		pods[step.Pod.Name] = true
	}
	for _, event := range list.Items {
		if about := event.InvolvedObject; about.Kind == "Pod" && pods[about.Name] || about.Kind != "Pod" && about.Name == w.Name {
			events = append(events, event)
		}
	}
	return events
}

// HasEvent waits for one of Events whose message has each of the phrases.
func (c *testCluster) HasEvent(w *workload, reason string, phrases ...string) (found corev1.Event) {
	c.t.Helper()
	c.Eventually(func() error {
		err := fmt.Errorf("%s has no %s event", w, reason)
		for _, found = range c.Events(w, reason) {
			if err = mentions(found.Message, phrases...); err == nil {
				break
			}
		}
		return err
	})
	return found
}

func (c *testCluster) describePods() string {
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(c.ctx, metav1.ListOptions{Limit: 60})
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, pod := range list.Items {
		scheduled := podCondition(&pod, corev1.PodScheduled)
		fmt.Fprintf(&text, "%s/%s %s node=%q nominated=%q terminating=%t %s %s\n", pod.Namespace, pod.Name, pod.Status.Phase,
			pod.Spec.NodeName, pod.Status.NominatedNodeName, pod.DeletionTimestamp != nil, scheduled.Reason, scheduled.Message)
	}
	return text.String()
}
