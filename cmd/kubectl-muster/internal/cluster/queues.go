package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

// Queues is every Queue of a cluster, by name.
type Queues []musterv1alpha1.Queue

// Queues lists them.
func (c *Client) Queues(ctx context.Context) (Queues, error) {
	list, err := c.queues.List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errors.New("this cluster has no resource queues.muster.dev: install Muster first")
	}
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		forDisplay(&list.Items[i])
	}
	return list.Items, nil
}

// Find returns nil if no Queue has the name.
func (qs Queues) Find(name string) *musterv1alpha1.Queue {
	if i := slices.IndexFunc(qs, func(q musterv1alpha1.Queue) bool { return q.Name == name }); i >= 0 {
		return &qs[i]
	}
	return nil
}

// Lineage returns the named queue and those above it, nearest first. It stops at a missing parent or a cycle.
func (qs Queues) Lineage(name string) []*musterv1alpha1.Queue {
	var lineage []*musterv1alpha1.Queue
	for q := qs.Find(name); q != nil && !slices.Contains(lineage, q); q = qs.Find(q.Spec.Parent) {
		lineage = append(lineage, q)
	}
	return lineage
}

// Suspending names the queues whose suspension holds the named one, which may be among them.
func (qs Queues) Suspending(name string) []string {
	var names []string
	for _, q := range qs.Lineage(name) {
		if q.Spec.Suspend {
			names = append(names, q.Name)
		}
	}
	return names
}

// SetSuspended sets spec.suspend. The default queue has no object until it needs one, so suspending creates it.
func (c *Client) SetSuspended(ctx context.Context, name string, suspend bool) (*musterv1alpha1.Queue, error) {
	patch := fmt.Appendf(nil, `{"spec":{"suspend":%t}}`, suspend)
	queue, err := c.queues.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) && name == musterv1alpha1.DefaultQueue {
		queue, err = &musterv1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
		if suspend {
			queue.Spec.Suspend = true
			queue, err = c.queues.Create(ctx, queue, metav1.CreateOptions{})
		}
	}
	if err != nil {
		return nil, err
	}
	forDisplay(queue)
	return queue, nil
}

func forDisplay(queue *musterv1alpha1.Queue) {
	queue.SetGroupVersionKind(musterv1alpha1.SchemeGroupVersion.WithKind("Queue"))
	queue.ManagedFields = nil
}
