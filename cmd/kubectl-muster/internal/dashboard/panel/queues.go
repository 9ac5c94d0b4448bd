package panel

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
	"muster.dev/muster/cmd/kubectl-muster/internal/tree"
)

const mostPools = 12

// Forest is the queues in the order of their tree.
type Forest struct {
	branches  []branch
	resources []corev1.ResourceName
	leaves    []string
	roots     int
	outage    string
	// guaranteed has the resources that some queue is guaranteed in each pool.
	guaranteed map[poolResource]bool
}

type poolResource struct {
	pool     string
	resource corev1.ResourceName
}

type branch struct {
	queue    *musterv1alpha1.Queue
	quotas   []cluster.Quota
	depth    int
	state    string
	isParent bool
}

// NewForest arranges the queues that are in use.
func NewForest(forest cluster.Forest) *Forest {
	f := &Forest{outage: forest.Outage, leaves: []string{}, guaranteed: map[poolResource]bool{}}
	drawn := map[string]int{}
	var lists []corev1.ResourceList
	for i, node := range tree.New(forest.InUse()) {
		b := branch{queue: node.Queue, quotas: cluster.QuotasOf(node.Queue)}
		if !strings.HasPrefix(node.State(), "Open") {
			b.state = node.State()
		}
		if parent, ok := drawn[node.Queue.Spec.Parent]; ok {
			b.depth, f.branches[parent].isParent = f.branches[parent].depth+1, true
		} else {
			f.roots++
		}
		for _, q := range b.quotas {
			lists = append(lists, q.Used, q.Reserved, q.Guaranteed, q.Limit)
			for name := range q.Guaranteed {
				f.guaranteed[poolResource{q.Pool, name}] = true
			}
		}
		drawn[node.Queue.Name], f.branches = i, append(f.branches, b)
	}
	for _, b := range f.branches {
		if !b.isParent {
			f.leaves = append(f.leaves, b.queue.Name)
		}
	}
	f.resources = append([]corev1.ResourceName{}, terminal.Resources(lists...)...)
	return f
}

// Below names a queue's descendants.
func (f *Forest) Below(queue string) (names []string) {
	top := slices.IndexFunc(f.branches, func(b branch) bool { return b.queue.Name == queue })
	for i := top + 1; top >= 0 && i < len(f.branches) && f.branches[i].depth > f.branches[top].depth; i++ {
		names = append(names, f.branches[i].queue.Name)
	}
	return names
}

// QueueTree is a page of queues, in one resource.
type QueueTree struct {
	Page[Queue]
	Resource  corev1.ResourceName   `json:"resource"`
	Resources []corev1.ResourceName `json:"resources"`
	// Pools are the columns. MorePools counts those that got none.
	Pools     []string `json:"pools"`
	MorePools int      `json:"morePools"`
	// Leaves are the queues that get a colour, on any page.
	Leaves []string `json:"leaves"`
	Outage string   `json:"outage,omitempty"`
}

// Queue is a row of the tree.
type Queue struct {
	Name  string `json:"name"`
	Depth int    `json:"depth"`
	// State is empty for one that is open.
	State string `json:"state,omitempty"`
	// Running and Waiting count its descendants' gangs too, as its quotas do.
	Running int32 `json:"running"`
	Waiting int32 `json:"waiting"`
	// Quotas is keyed by pool, with all of them together under "".
	Quotas map[string]Quota `json:"quotas"`
}

// Quota is one resource of a queue. Borrowed is a part of Used.
type Quota struct {
	Used       float64  `json:"used"`
	Borrowed   float64  `json:"borrowed"`
	Reserved   float64  `json:"reserved"`
	Guaranteed float64  `json:"guaranteed"`
	Limit      *float64 `json:"limit,omitempty"`
}

// Tree shows the resource if some queue has it, and else the chief one.
func (f *Forest) Tree(filter Filter, resource string, rows Rows) QueueTree {
	t := QueueTree{Resource: corev1.ResourceName(resource), Resources: f.resources, Leaves: f.leaves, Outage: f.outage}
	if !slices.Contains(f.resources, t.Resource) {
		t.Resource = chief(f.resources)
	}
	var queues []Queue
	for i, b := range f.branches {
		if filter.selects(index(b.queue.Name), b.queue.Name) {
			queues = append(queues, f.row(i, t.Resource))
		}
	}
	t.Page = pageOf(queues, rows)

	pools := map[string]bool{}
	for _, queue := range t.Items {
		for pool := range queue.Quotas {
			pools[pool] = true
		}
	}
	delete(pools, "")
	columns := cut(slices.Sorted(maps.Keys(pools)), Rows{Limit: mostPools})
	t.Pools, t.MorePools = columns.Items, columns.Total-len(columns.Items)
	return t
}

func (f *Forest) row(i int, resource corev1.ResourceName) Queue {
	b := f.branches[i]
	row := Queue{Name: b.queue.Name, Depth: b.depth, State: b.state, Quotas: f.quotas(b, resource)}
	for j := i; j == i || j < len(f.branches) && f.branches[j].depth > b.depth; j++ {
		row.Running += f.branches[j].queue.Status.RunningGangs
		row.Waiting += f.branches[j].queue.Status.PendingGangs
	}
	return row
}

// quotas judges a pool in which some queue has a guarantee by itself. The rest share spec.guaranteed, in the queue's order.
func (f *Forest) quotas(b branch, resource corev1.ResourceName) map[string]Quota {
	total := quotaOf(b.quotas[0], resource)
	// The only root has nobody to borrow from.
	borrows := b.depth > 0 || f.roots > 1
	quotas := map[string]Quota{}
	shared, outside := amount(b.queue.Spec.Guaranteed, resource), total.Used
	for _, pool := range b.quotas[1:] {
		q := quotaOf(pool, resource)
		covered := min(q.Used, q.Guaranteed)
		if !f.guaranteed[poolResource{pool.Pool, resource}] {
			covered = min(q.Used, shared)
			shared -= covered
		}
		if borrows {
			q.Borrowed = q.Used - covered
		}
		quotas[pool.Pool], outside, total.Borrowed = q, outside-q.Used, total.Borrowed+q.Borrowed
	}
	if borrows {
		total.Borrowed += max(outside-shared, 0)
	}
	quotas[""] = total
	return quotas
}

func quotaOf(q cluster.Quota, resource corev1.ResourceName) Quota {
	quota := Quota{Used: amount(q.Used, resource), Reserved: amount(q.Reserved, resource), Guaranteed: amount(q.Guaranteed, resource)}
	if _, limited := q.Limit[resource]; limited {
		quota.Limit = new(amount(q.Limit, resource))
	}
	return quota
}
