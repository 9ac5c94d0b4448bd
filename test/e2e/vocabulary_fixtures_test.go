package e2e

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

// amount is a node's capacity, a pod's request, or part of a queue's limit, guarantee or usage.
type amount corev1.ResourceList

func gpus(n int64) amount { return amount{harness.GPU: *resource.NewQuantity(n, resource.DecimalSI)} }

func cpus(quantity string) amount { return amountOf(corev1.ResourceCPU, quantity) }

func amountOf(name corev1.ResourceName, quantity string) amount {
	return amount{name: resource.MustParse(quantity)}
}

func resourceList(amounts ...amount) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, a := range amounts {
		maps.Copy(list, a)
	}
	return list
}

// labelPair is a label of a node or of a workload's pods.
type labelPair struct{ key, value string }

func label(key, value string) labelPair { return labelPair{key, value} }

type nodeOption interface{ applyToNode(*corev1.Node) }

// withNode is any other change to a node.
type withNode func(*corev1.Node)

func (f withNode) applyToNode(n *corev1.Node)  { f(n) }
func (l labelPair) applyToNode(n *corev1.Node) { n.Labels[l.key] = l.value }

func (a amount) applyToNode(n *corev1.Node) {
	maps.Copy(n.Status.Capacity, a)
	maps.Copy(n.Status.Allocatable, a)
}

func tainted(key string) withNode {
	return func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func cordoned() withNode { return func(n *corev1.Node) { n.Spec.Unschedulable = true } }

// nodes are named node-1, node-2 and so on, through all calls. They have 96 CPUs and no GPU unless told.
func nodes(count int, options ...nodeOption) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		all := make([]*corev1.Node, count)
		for i := range all {
			c.nodeCount++
			all[i] = newNode(fmt.Sprintf("node-%d", c.nodeCount), options)
		}
		c.Must(c.AddNodes(c.ctx, all...))
	}
}

func node(name string, options ...nodeOption) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		c.Must(c.AddNodes(c.ctx, newNode(name, options)))
	}
}

func newNode(name string, options []nodeOption) *corev1.Node {
	n := harness.Node(name, 0)
	for _, o := range options {
		o.applyToNode(n)
	}
	return n
}

// EditNode changes a node's labels or spec.
func (c *testCluster) EditNode(name string, change func(*corev1.Node)) {
	c.t.Helper()
	editObject(c, c.Client.CoreV1().Nodes(), name, change)
}

// DeleteNode leaves the node's pods to the garbage collector, which takes a minute to notice.
func (c *testCluster) DeleteNode(name string) {
	c.t.Helper()
	c.Must(c.Client.CoreV1().Nodes().Delete(c.ctx, name, metav1.DeleteOptions{}))
}

type queueOption func(*v1alpha1.QueueSpec)

func limit(amounts ...amount) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.Limit = resourceList(amounts...) }
}

func guaranteed(amounts ...amount) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.Guaranteed = resourceList(amounts...) }
}

func parent(name string) queueOption { return func(q *v1alpha1.QueueSpec) { q.Parent = name } }
func weight(n int32) queueOption     { return func(q *v1alpha1.QueueSpec) { q.Weight = &n } }
func suspended() queueOption         { return func(q *v1alpha1.QueueSpec) { q.Suspend = true } }
func strictFIFO() queueOption        { return func(q *v1alpha1.QueueSpec) { q.Order = v1alpha1.StrictFIFO } }

func starvationTimeout(d time.Duration) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.StarvationTimeout = &metav1.Duration{Duration: d} }
}

func reservationTimeout(d time.Duration) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.ReservationTimeout = &metav1.Duration{Duration: d} }
}

func repairTimeout(d time.Duration) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.RepairTimeout = &metav1.Duration{Duration: d} }
}

func minRuntime(d time.Duration) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.MinRuntime = &metav1.Duration{Duration: d} }
}

func maxRuntime(d time.Duration) queueOption {
	return func(q *v1alpha1.QueueSpec) { q.MaxRuntime = &metav1.Duration{Duration: d} }
}

func queuePriority(n int32) queueOption { return func(q *v1alpha1.QueueSpec) { q.Priority = n } }

func forNamespaces(key, value string) queueOption {
	return func(q *v1alpha1.QueueSpec) {
		q.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	}
}

// queue creates a Queue, or replaces its whole spec.
func queue(name string, options ...queueOption) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		var spec v1alpha1.QueueSpec
		for _, o := range options {
			o(&spec)
		}
		_, err := c.Queues.Create(c.ctx, &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			editObject(c, c.Queues, name, func(q *v1alpha1.Queue) { q.Spec = spec })
			return
		}
		c.Must(err)
	}
}

// DeleteQueue deletes a Queue.
func (c *testCluster) DeleteQueue(name string) {
	c.t.Helper()
	c.Must(c.Queues.Delete(c.ctx, name, metav1.DeleteOptions{}))
}

type editable[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

var untilNoConflict = wait.Backoff{Steps: 50, Duration: 20 * time.Millisecond, Jitter: 1}

// editObject is `kubectl edit`, through any typed client.
func editObject[T any](c *testCluster, client editable[T], name string, change func(T)) {
	c.t.Helper()
	c.Must(retry.RetryOnConflict(untilNoConflict, func() error {
		object, err := client.Get(c.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(object)
		_, err = client.Update(c.ctx, object, metav1.UpdateOptions{})
		return err
	}))
}
