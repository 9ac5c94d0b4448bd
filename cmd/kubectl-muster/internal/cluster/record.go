package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

func (c *Client) askRecord(ctx context.Context, namespace, resource string, selected fields.Set, into runtime.Object) error {
	return c.gangs.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).
		VersionedParams(&metav1.ListOptions{FieldSelector: selected.AsSelector().String()}, metav1.ParameterCodec).
		Timeout(cmp.Or(c.gangs.Client.Timeout, gangsTimeout)).MaxRetries(gangsRetries).
		Do(ctx).Into(into)
}

// recordError has no fallback to offer: only the scheduler reads the record.
func (c *Client) recordError(ctx context.Context, namespace string, err error) error {
	switch {
	case err == nil || apierrors.IsBadRequest(err):
		return err
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the record is closed to you (the ClusterRole muster-viewer opens it): %w", err)
	case apierrors.IsNotFound(err):
		if _, err := c.Ask(ctx, Query{Namespace: namespace, Limit: 1}); err == nil {
			return errors.New("the scheduler is older than this plugin, and keeps no record")
		}
	}
	return fmt.Errorf("cannot read the record: %s", c.Outage(ctx, err))
}

// UsageQuery selects usage. Since and Until are dates, or empty.
type UsageQuery struct {
	By           visibilityv1alpha1.UsageKey
	Since, Until string
}

// Usage answers for the first of the namespaces that the user may read, and returns that. An empty one stands for all.
func (c *Client) Usage(ctx context.Context, query UsageQuery, namespaces ...string) (_ *visibilityv1alpha1.UsageTotalList, namespace string, err error) {
	selected := fields.Set{"by": string(query.By)}
	for field, date := range map[string]string{"since": query.Since, "until": query.Until} {
		if date != "" {
			selected[field] = date
		}
	}
	list := &visibilityv1alpha1.UsageTotalList{}
	for _, namespace = range namespaces {
		if err = c.askRecord(ctx, namespace, "usagetotals", selected, list); !apierrors.IsForbidden(err) {
			break
		}
	}
	return list, namespace, c.recordError(ctx, namespace, err)
}

// histories asks across namespaces if the user may, since only that answer names a preemptor in another.
func (c *Client) histories(ctx context.Context, namespace, name string) (*visibilityv1alpha1.GangHistoryList, error) {
	selected, list := fields.Set{"metadata.namespace": namespace}, &visibilityv1alpha1.GangHistoryList{}
	if name != "" {
		selected["metadata.name"] = name
	}
	err := c.askRecord(ctx, "", "ganghistories", selected, list)
	if apierrors.IsForbidden(err) {
		err = c.askRecord(ctx, namespace, "ganghistories", selected, list)
	}
	return list, c.recordError(ctx, namespace, err)
}

// GangHistory finds the gangs that have had exactly this name.
func (c *Client) GangHistory(ctx context.Context, gang types.NamespacedName) (*visibilityv1alpha1.GangHistoryList, error) {
	return c.histories(ctx, gang.Namespace, gang.Name)
}

// History finds the gangs of a workload that need not exist any more. The kind may be empty.
func (c *Client) History(ctx context.Context, namespace, kind, name string) (*visibilityv1alpha1.GangHistoryList, error) {
	kind = c.gangKind(kind)
	if kind != "" {
		if list, err := c.histories(ctx, namespace, kind+"-"+name); err != nil || len(list.Items) > 0 {
			return list, err
		}
	}
	list, err := c.histories(ctx, namespace, "")
	if err != nil {
		return nil, err
	}
	var gangs []string
	// Only a workload that still exists can say that its pods are in a gang of another name.
	if w, err := c.Workload(ctx, namespace, kind, name); err == nil {
		gangs = w.Gangs
	}
	list.Items = slices.DeleteFunc(list.Items, func(h visibilityv1alpha1.GangHistory) bool {
		return !slices.Contains(gangs, h.Name) && !isOf(&h, kind, name)
	})
	return list, nil
}

var groupIndex = regexp.MustCompile(`^(leaderworkerset-.*)-\d+$`)

func isOf(h *visibilityv1alpha1.GangHistory, kind, name string) bool {
	// A LeaderWorkerSet has a gang for each group.
	whole := groupIndex.ReplaceAllString(h.Name, "$1")
	if kind != "" {
		return whole == kind+"-"+name || h.Owner == kind+"/"+name || kind == "gang" && h.Name == name
	}
	_, bare, _ := strings.Cut(whole, "-")
	return bare == name || h.Name == name
}

// gangKind spells a kind as gangs' names do. The cluster need not have the kind any more.
func (c *Client) gangKind(kind string) string {
	if builtIn, ok := KindNamed(kind); ok {
		return builtIn.Name
	}
	word, _, _ := strings.Cut(strings.ToLower(kind), ".")
	switch word {
	case "":
		return ""
	case "pod", "pods", "po":
		return "pod"
	case "gang", "gangs":
		return "gang"
	case "podgroup", "podgroups", "pg":
		return "podgroup"
	}
	if resource, err := c.resourceNamed(kind); err == nil {
		if mapper, err := c.mapper(); err == nil {
			if found, err := mapper.KindFor(resource); err == nil {
				return strings.ToLower(found.Kind)
			}
		}
	}
	return word
}
