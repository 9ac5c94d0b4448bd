// Package tree draws the queues as a tree, with a bar for each resource.
package tree

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// Tree is the queues in the order they are drawn.
type Tree []Node

// Node is one queue in its place.
type Node struct {
	Queue *musterv1alpha1.Queue
	// branch goes before the name, and trunk before the queue's further rows.
	branch, trunk string
	state         string
}

// State starts with "Open" unless the queue is invalid or suspended.
func (n Node) State() string { return n.state }

// New arranges the named queues and their descendants, or all queues. One whose parent is missing is drawn
// as a root, and so is the first of a cycle.
func New(queues cluster.Queues, names ...string) Tree {
	b := builder{queues: queues, children: map[string][]*musterv1alpha1.Queue{}, drawn: map[string]bool{}}
	for i := range queues {
		b.children[queues[i].Spec.Parent] = append(b.children[queues[i].Spec.Parent], &queues[i])
	}
	if len(names) == 0 {
		for _, queue := range queues {
			names = append(names, queue.Name)
		}
	}
	for _, name := range names {
		// The highest of the named queues comes first, or a child would be drawn apart from its parent.
		for _, queue := range slices.Backward(queues.Lineage(name)) {
			if slices.Contains(names, queue.Name) && !b.drawn[queue.Name] {
				b.draw(queue, "", "")
			}
		}
	}
	return b.tree
}

type builder struct {
	queues   cluster.Queues
	children map[string][]*musterv1alpha1.Queue
	drawn    map[string]bool
	tree     Tree
}

func (b *builder) draw(queue *musterv1alpha1.Queue, branch, indent string) {
	b.drawn[queue.Name] = true
	children := slices.DeleteFunc(slices.Clone(b.children[queue.Name]), func(child *musterv1alpha1.Queue) bool { return b.drawn[child.Name] })
	node := Node{Queue: queue, branch: branch, trunk: indent, state: b.state(queue)}
	if len(children) > 0 {
		node.trunk += "│"
	}
	b.tree = append(b.tree, node)
	for i, child := range children {
		if i < len(children)-1 {
			b.draw(child, indent+"├─ ", indent+"│  ")
		} else {
			b.draw(child, indent+"└─ ", indent+"   ")
		}
	}
}

func (b *builder) state(queue *musterv1alpha1.Queue) string {
	valid := meta.FindStatusCondition(queue.Status.Conditions, musterv1alpha1.QueueValid)
	switch suspending := b.queues.Suspending(queue.Name); {
	case valid != nil && valid.Status == metav1.ConditionFalse:
		return "Invalid: " + valid.Message
	case queue.Spec.Suspend:
		return "Suspended"
	case len(suspending) > 0:
		return "Suspended by " + suspending[0]
	case queue.CreationTimestamp.IsZero():
		return "Open, no Queue object"
	}
	return "Open"
}

// Write draws a row for each resource of each queue. Wide adds the resources that are used with no quota, and the settings.
func (t Tree) Write(w io.Writer, wide bool, now time.Time) {
	header := []string{"QUEUE", "RESOURCE", "USAGE", "USED", "RESERVED", "GUARANTEED", "LIMIT", "PENDING", "RUNNING"}
	if wide {
		header = append(header, "WEIGHT", "PRIORITY", "ORDER", "MIN-RUNTIME", "MAX-RUNTIME", "AGE")
	}
	rows := [][]string{append(header, "STATE")}
	scales := t.scales()
	for _, node := range t {
		queue := node.Queue
		totals := []string{fmt.Sprint(queue.Status.PendingGangs), fmt.Sprint(queue.Status.RunningGangs)}
		if wide {
			order := cmp.Or(queue.Spec.Order, musterv1alpha1.BestEffortFIFO)
			totals = append(totals, fmt.Sprint(ptr.Deref(queue.Spec.Weight, 1)), fmt.Sprint(queue.Spec.Priority), string(order),
				span(queue.Spec.MinRuntime), span(queue.Spec.MaxRuntime), terminal.Age(queue.CreationTimestamp, now))
		}
		quotas := quotaCells(queue, wide, scales)
		rows = append(rows, slices.Concat([]string{node.branch + queue.Name}, quotas[0], totals, []string{node.state}))
		for _, quota := range quotas[1:] {
			rows = append(rows, slices.Concat([]string{node.trunk}, quota, make([]string, len(totals)+1)))
		}
	}
	terminal.Table(w, rows)
	if len(scales) > 0 {
		fmt.Fprintf(w, "\n%s\n", legend)
	}
}

func span(d *metav1.Duration) string {
	if d == nil || d.Duration == 0 {
		return "-"
	}
	return duration.HumanDuration(d.Duration)
}

// scales is the largest amount of each resource in any queue.
func (t Tree) scales() map[corev1.ResourceName]float64 {
	scales := map[corev1.ResourceName]float64{}
	for _, node := range t {
		for _, q := range cluster.QuotasOf(node.Queue) {
			for _, name := range resourcesOf(q, true) {
				scales[name] = max(scales[name], quotaOf(q, name).extent())
			}
		}
	}
	return scales
}

// quotaCells has at least one row. Under that of each resource are those of the pools, and the userLimit.
func quotaCells(queue *musterv1alpha1.Queue, wide bool, scales map[corev1.ResourceName]float64) [][]string {
	quotas := cluster.QuotasOf(queue)
	names := resourcesOf(quotas[0], wide)
	limits := []corev1.ResourceList{queue.Spec.UserLimit}
	for _, pool := range quotas[1:] {
		limits = append(limits, pool.Limit)
	}
	names = append(names, slices.DeleteFunc(terminal.Resources(limits...), func(name corev1.ResourceName) bool { return slices.Contains(names, name) })...)
	var rows [][]string
	for _, name := range names {
		for _, q := range quotas {
			heading := string(name)
			if q.Pool != "" {
				if heading = "  in " + q.Pool; !slices.Contains(resourcesOf(q, wide), name) {
					continue
				}
			}
			rows = append(rows, []string{
				heading, quotaOf(q, name).bar(scales[name]),
				cell(q.Used, name, "0"), cell(q.Reserved, name, "0"), cell(q.Guaranteed, name, "-"), cell(q.Limit, name, "-"),
			})
		}
		if limit, limited := queue.Spec.UserLimit[name]; limited {
			rows = append(rows, []string{"  for each user", "", "-", "-", "-", limit.String()})
		}
	}
	if len(rows) == 0 {
		return [][]string{{"-", "", "-", "-", "-", "-"}}
	}
	return rows
}

// resourcesOf leaves out cpu, memory and the like where they have no quota, unless there is nothing else to show.
func resourcesOf(q cluster.Quota, all bool) []corev1.ResourceName {
	names := terminal.Resources(q.Guaranteed, q.Limit, q.Used, q.Reserved)
	quotas := terminal.Resources(q.Guaranteed, q.Limit)
	chief := slices.DeleteFunc(slices.Clone(names), func(name corev1.ResourceName) bool {
		return !slices.Contains(quotas, name) && !strings.Contains(string(name), "/")
	})
	if all || len(chief) == 0 {
		return names
	}
	return chief
}

func cell(list corev1.ResourceList, name corev1.ResourceName, absent string) string {
	if quantity, ok := list[name]; ok {
		return quantity.String()
	}
	return absent
}
