package cluster

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Forest is the queues that a user may see.
type Forest struct {
	// Queues has the default queue even while that has no object, if the user may see it. It then has no creation time.
	Queues Queues
	// Namespace is set if the user may not list Queues. These are then the ones that concern that namespace.
	Namespace string
	// Own is that namespace's own queue.
	Own string
	// Outage says why the scheduler did not answer. The default queue then has no figures unless it has an object.
	Outage string
}

// Forest returns all queues, or for a user who may not list them those that concern the namespace.
func (c *Client) Forest(ctx context.Context, namespace string) (Forest, error) {
	queues, listErr := c.Queues(ctx)
	if apierrors.IsForbidden(listErr) {
		forest, err := c.queueViews(ctx, namespace, "")
		if err != nil {
			return Forest{}, fmt.Errorf("you may not list Queues, and %w", c.unanswered(ctx, namespace, "show the queues of namespace "+namespace, err))
		}
		return forest, nil
	} else if listErr != nil {
		return Forest{}, listErr
	}

	forest := Forest{Queues: queues}
	implicit, err := c.defaultQueue(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		forest.Outage = c.Outage(ctx, err)
	}
	if queues.Find(implicit.Name) == nil {
		forest.Queues = append(slices.Clip(queues), implicit)
	}
	return forest, nil
}

func (c *Client) queueViews(ctx context.Context, namespace, name string) (Forest, error) {
	selected := map[string]string{}
	if name != "" {
		selected["metadata.name"] = name
	}
	var list visibilityv1alpha1.QueueViewList
	if err := c.askRecord(ctx, namespace, "queueviews", selected, &list); err != nil {
		return Forest{}, err
	}
	forest := Forest{Namespace: namespace}
	for _, view := range list.Items {
		queue := musterv1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: view.Name, CreationTimestamp: view.CreationTimestamp}, Spec: view.Spec, Status: view.Status}
		forDisplay(&queue)
		if forest.Queues = append(forest.Queues, queue); view.Own {
			forest.Own = view.Name
		}
	}
	return forest, nil
}

// defaultQueue stands in for the object, which the default queue need not have. An older scheduler can only count its gangs.
func (c *Client) defaultQueue(ctx context.Context) (musterv1alpha1.Queue, error) {
	queue := musterv1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: musterv1alpha1.DefaultQueue}}
	forDisplay(&queue)
	forest, err := c.queueViews(ctx, "", queue.Name)
	if len(forest.Queues) > 0 {
		queue.Status = forest.Queues[0].Status
	}
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return queue, err
	}
	for phase, count := range map[visibilityv1alpha1.Phase]*int32{
		visibilityv1alpha1.Pending: &queue.Status.PendingGangs, visibilityv1alpha1.Running: &queue.Status.RunningGangs,
	} {
		line, err := c.Ask(ctx, Query{Queue: queue.Name, Phase: phase, Limit: 1})
		if err != nil {
			return queue, err
		}
		*count = int32(line.Total)
	}
	return queue, nil
}

// InUse leaves out a default queue that has no object, no gangs and no children, unless it is all that there is.
func (f Forest) InUse() Queues {
	var shown Queues
	for _, q := range f.Queues {
		if !q.CreationTimestamp.IsZero() || len(f.Queues) == 1 || q.Name == f.Own || q.Status.PendingGangs+q.Status.RunningGangs > 0 || f.Queues.hasChildren(q.Name) {
			shown = append(shown, q)
		}
	}
	return shown
}

// Missing is the error for a name that none of the queues has.
func (f Forest) Missing(name string) error {
	if f.Namespace != "" {
		return fmt.Errorf("no queue %q concerns namespace %s, and you may not list Queues", name, f.Namespace)
	}
	return fmt.Errorf("there is no queue %q", name)
}

func (qs Queues) hasChildren(name string) bool {
	for i := range qs {
		if qs[i].Spec.Parent == name {
			return true
		}
	}
	return false
}
