package dashboard

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/dashboard/panel"
)

// source is all that the dashboard ever asks of the cluster.
type source struct {
	options Options
	queues  *feed[panel.Forest]
	gangs   *feed[panel.Line]
	// scope has at most one gang. It tells which namespaces they come from, without the cost of the whole line.
	scope *feed[panel.Line]
	// nodes is keyed by the label that groups them.
	nodes     *feeds[string, panel.Fleet]
	usage     *feeds[cluster.UsageQuery, visibilityv1alpha1.UsageTotalList]
	histories *feeds[types.NamespacedName, visibilityv1alpha1.GangHistoryList]
}

func newSource(ctx context.Context, client *cluster.Client, options Options) *source {
	r := reader{client: client, namespace: options.Namespace, scopes: []string{"", options.Namespace}}
	if options.OnlyNamespace {
		r.scopes = r.scopes[1:]
	}
	return &source{
		options: options,
		queues:  &feed[panel.Forest]{ctx: ctx, interval: options.Interval, read: r.queues},
		gangs:   &feed[panel.Line]{ctx: ctx, interval: options.Interval, read: r.gangs(0)},
		scope:   &feed[panel.Line]{ctx: ctx, interval: 5 * options.Interval, read: r.gangs(1)},
		nodes:   newFeeds(ctx, options.Interval, 8, r.nodes),
		// Hours change slowly.
		usage:     newFeeds(ctx, 5*options.Interval, 16, r.usage),
		histories: newFeeds(ctx, options.Interval, 64, client.GangHistory),
	}
}

type reader struct {
	client    *cluster.Client
	namespace string
	// scopes are the namespaces to ask in until one is allowed. An empty one stands for all.
	scopes []string
}

func (r reader) queues(ctx context.Context) (*panel.Forest, error) {
	forest, err := r.client.Forest(ctx, r.namespace)
	if err != nil {
		return nil, err
	}
	return panel.NewForest(forest), nil
}

// gangs does not fall back on the pods, as commands do: a list of all pods is too much to repeat.
func (r reader) gangs(limit int64) func(context.Context) (*panel.Line, error) {
	return func(ctx context.Context) (_ *panel.Line, err error) {
		for _, scope := range r.scopes {
			var line cluster.Line
			if line, err = r.client.Ask(ctx, cluster.Query{Namespace: scope, Limit: limit}); err == nil {
				return panel.NewLine(line.Gangs, scope), nil
			} else if !apierrors.IsForbidden(err) {
				return nil, errors.New(r.client.Outage(ctx, err))
			}
		}
		return nil, fmt.Errorf("%s: %w", r.client.Outage(ctx, err), err)
	}
}

func (r reader) nodes(ctx context.Context, label string) (*panel.Fleet, error) {
	nodes, err := r.client.Nodes(ctx, cluster.NodeQuery{By: label}, r.namespace)
	if err != nil {
		return nil, err
	}
	return panel.NewFleet(nodes), nil
}

func (r reader) usage(ctx context.Context, query cluster.UsageQuery) (*visibilityv1alpha1.UsageTotalList, error) {
	list, _, err := r.client.Usage(ctx, query, r.scopes...)
	return list, err
}
