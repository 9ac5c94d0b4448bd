package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// NodeQuery selects nodes, and says how they are grouped. A field left empty selects all, and groups by pool.
type NodeQuery struct {
	Name string
	// By is a node label's key.
	By string
}

// Nodes answers for all namespaces if the user may ask that. Otherwise it names only the gangs of the one given.
func (c *Client) Nodes(ctx context.Context, query NodeQuery, namespace string) ([]visibilityv1alpha1.NodeUsage, error) {
	selected := fields.Set{}
	for field, value := range map[string]string{"metadata.name": query.Name, "by": query.By} {
		if value != "" {
			selected[field] = value
		}
	}
	var list visibilityv1alpha1.NodeUsageList
	err := c.askRecord(ctx, "", "nodeusages", selected, &list)
	if apierrors.IsForbidden(err) {
		err = c.askRecord(ctx, namespace, "nodeusages", selected, &list)
	}
	if err != nil {
		return nil, c.unanswered(ctx, namespace, "show the nodes", err)
	}
	return list.Items, nil
}

// unanswered words an error about a resource that only the scheduler can answer for. A refusal stays one for apierrors.
func (c *Client) unanswered(ctx context.Context, namespace, task string, err error) error {
	switch {
	case apierrors.IsBadRequest(err):
		return err
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you may not have the scheduler %s (the ClusterRole muster-viewer of this release allows it): %w", task, err)
	case apierrors.IsNotFound(err):
		if _, err := c.Ask(ctx, Query{Namespace: namespace, Limit: 1}); err == nil {
			return fmt.Errorf("the scheduler is older than this plugin, and cannot %s", task)
		}
	}
	return fmt.Errorf("cannot %s: %s", task, c.Outage(ctx, err))
}

// Taints returns none for a user who may not read the Node.
func (c *Client) Taints(ctx context.Context, name string) []corev1.Taint {
	node, err := c.core.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return node.Spec.Taints
}

// NodeLabelKeys returns those of the first few hundred nodes.
func (c *Client) NodeLabelKeys(ctx context.Context) ([]string, error) {
	list, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{Limit: 500})
	if err != nil {
		return nil, err
	}
	keys := sets.New[string]()
	for i := range list.Items {
		keys = keys.Union(sets.KeySet(list.Items[i].Labels))
	}
	return sets.List(keys), nil
}
