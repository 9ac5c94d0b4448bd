package install

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	queueAndPriorities = `
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  limit: {nvidia.com/gpu: 16}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 100
`
	deploymentOfTwo = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  annotations: {muster.dev/min-member: all, muster.dev/queue: research}
spec:
  replicas: 2
  selector:
    matchLabels: {app: %[1]s}
  template:
    metadata:
      labels: {app: %[1]s}
    spec:
      schedulerName: muster
      priorityClassName: %[2]q
      containers:
        - name: worker
          image: worker
          resources:
            limits: {nvidia.com/gpu: 8}
`
)

// runMainJob starts one gang, sees a second wait for quota beside a free node, and has a third evict the first.
// It leaves "urgent" running, and "first" and "second" waiting.
func (c cluster) runMainJob() {
	c.t.Helper()
	check(c.t, c.AddNodes(c.t.Context(), harness.Node("node-1", 8), harness.Node("node-2", 8), harness.Node("node-3", 8)))
	c.apply(queueAndPriorities)

	c.deploy("first", "")
	c.runs("first", 2)
	c.deploy("second", "")
	c.waits("second", 2, string(v1alpha1.WaitingForQuota))

	c.deploy("urgent", "urgent")
	c.runs("urgent", 2)
	c.waits("first", 2, string(v1alpha1.WaitingForQuota))
	eventually(c.t, func() error {
		queue, err := c.Queues.Get(c.t.Context(), "research", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if used := queue.Status.Used[harness.GPU]; used.Value() != 16 || queue.Status.RunningGangs != 1 || queue.Status.PendingGangs != 2 {
			return fmt.Errorf("the queue's status is %+v, want 16 GPUs used, 1 gang running and 2 pending", queue.Status)
		}
		return nil
	})
}

func (c cluster) deploy(name, priorityClass string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(deploymentOfTwo, name, priorityClass))
}

func (c cluster) runs(app string, count int) {
	c.t.Helper()
	c.hasPods(app, count, "running, and charged to a queue", func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning && pod.Annotations[v1alpha1.AdmittedQueueAnnotation] != ""
	})
}

func (c cluster) waits(app string, count int, reason string) {
	c.t.Helper()
	c.hasPods(app, count, "unbound, with the reason "+reason, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodScheduled && condition.Reason == reason
		})
	})
}

// hasPods waits until an app has that many pods, all of them as described.
func (c cluster) hasPods(app string, count int, description string, is func(corev1.Pod) bool) {
	c.t.Helper()
	eventually(c.t, func() error {
		pods := c.pods(metav1.NamespaceDefault, "app="+app)
		for _, pod := range pods {
			if !is(pod) {
				return fmt.Errorf("pod %s is not %s: it is %s on node %q, with %+v", pod.Name, description, pod.Status.Phase, pod.Spec.NodeName, pod.Status.Conditions)
			}
		}
		if len(pods) != count {
			return fmt.Errorf("%s has %d pods, want %d", app, len(pods), count)
		}
		return nil
	})
}
