package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const (
	// gangsTimeout applies without --request-timeout. The API server would wait a minute for a scheduler that hangs.
	gangsTimeout = 10 * time.Second
	// gangsRetries carry a call over a brief gap between leaders, at a second each.
	gangsRetries = 2
)

// Query selects gangs. A field left empty selects all.
type Query struct {
	Namespace, Name, Queue string
	Phase                  visibilityv1alpha1.Phase
	// Labels selects by those of the gang's owner.
	Labels labels.Selector
	Limit  int64
}

func (q Query) selector() fields.Selector {
	set := fields.Set{}
	for field, value := range map[string]string{"metadata.name": q.Name, "status.queue": q.Queue, "status.phase": string(q.Phase)} {
		if value != "" {
			set[field] = value
		}
	}
	return set.AsSelector()
}

// Line is the gangs that a query selects: by queue, and in each the pending ones first.
type Line struct {
	Gangs []visibilityv1alpha1.Gang
	// Total also counts those past the query's limit.
	Total int64
	// Outage says why the visibility API gave no answer. If it is set, the gangs were made out from their pods,
	// and have no minimum, position or estimate.
	Outage string
}

// Ask puts the query to the visibility API.
func (c *Client) Ask(ctx context.Context, query Query) (Line, error) {
	var list visibilityv1alpha1.GangList
	options := &metav1.ListOptions{FieldSelector: query.selector().String(), Limit: query.Limit}
	if query.Labels != nil {
		options.LabelSelector = query.Labels.String()
	}
	err := c.gangs.Get().NamespaceIfScoped(query.Namespace, query.Namespace != "").Resource("gangs").
		VersionedParams(options, metav1.ParameterCodec).
		Timeout(cmp.Or(c.gangs.Client.Timeout, gangsTimeout)).MaxRetries(gangsRetries).
		Do(ctx).Into(&list)
	if err != nil {
		return Line{}, err
	}
	line := Line{Gangs: list.Items, Total: int64(len(list.Items))}
	if list.RemainingItemCount != nil {
		line.Total += *list.RemainingItemCount
	}
	return line, nil
}

// GangsOf returns those of a workload's gangs that exist.
func (c *Client) GangsOf(ctx context.Context, w *Workload) (Line, error) {
	query := Query{Namespace: w.Namespace}
	if len(w.Gangs) == 1 {
		query.Name = w.Gangs[0]
	}
	line, err := c.Gangs(ctx, query)
	line.Gangs = slices.DeleteFunc(line.Gangs, func(g visibilityv1alpha1.Gang) bool { return !slices.Contains(w.Gangs, g.Name) })
	line.Total = int64(len(line.Gangs))
	return line, err
}

// Gangs is Ask, but falls back on the pods. It ignores the query's limit then.
func (c *Client) Gangs(ctx context.Context, query Query) (Line, error) {
	line, askErr := c.Ask(ctx, query)
	if askErr == nil {
		return line, nil
	}
	gangs, err := c.gangsFromPods(ctx, query.Namespace)
	switch {
	case err == nil:
	case apierrors.IsForbidden(askErr):
		return Line{}, askErr
	case apierrors.IsForbidden(err):
		return Line{}, fmt.Errorf("%s, and the pods cannot stand in for it: %w", c.Outage(ctx, askErr), err)
	default:
		return Line{}, err
	}
	selector := query.selector()
	gangs = slices.DeleteFunc(gangs, func(g visibilityv1alpha1.Gang) bool {
		return query.Labels != nil && !query.Labels.Matches(labels.Set(g.Labels)) ||
			!selector.Matches(fields.Set{"metadata.name": g.Name, "status.queue": g.Status.Queue, "status.phase": string(g.Status.Phase)})
	})
	return Line{Gangs: gangs, Total: int64(len(gangs)), Outage: c.Outage(ctx, askErr)}, nil
}
