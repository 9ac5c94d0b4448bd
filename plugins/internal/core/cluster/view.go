// Package cluster is the pods, gangs and nodes. Decisions read them through a View, and only the Store changes them.
package cluster

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// View is the cluster at one moment.
type View struct {
	now      time.Time
	queues   *quota.Tree
	pods     map[types.UID]*Pod
	gangs    map[GangKey]*Gang
	nodes    map[string]*Node
	exiting  sets.Set[*Pod]
	capacity resource.Amounts
	layout   layout
	// spare is computed on demand.
	spare resource.Amounts
	// stuckAfter is how long past its grace period a pod may take before nobody counts on its exit.
	stuckAfter time.Duration
	// overtime has the gangs that have had their maxRuntime.
	overtime   sets.Set[*Gang]
	refusals   refusals
	poolLabels []string
	// sharers has the pods that use each shared device, in the order in which they pay.
	sharers  map[string][]*Pod
	sharings int
}

// layout is computed on demand, and dropped when a node changes.
type layout struct {
	nodes          []*Node
	admitted       map[uint64]NodeSet
	domains        map[string][]Domain
	fleet          fleet
	admittingPools map[uint64]sets.Set[*quota.Pool]
}

// maxCached bounds the memory of a cluster whose pods are all different.
const maxCached = 4096

// Now is the time of the last event.
func (v *View) Now() time.Time { return v.now }

// Passed takes the zero time for never.
func (v *View) Passed(at time.Time) bool { return moment.Passed(at, v.now) }

// Queues yields in no order.
func (v *View) Queues() iter.Seq[*quota.Queue] { return v.queues.All() }

// Pod returns nil for a pod that is not known.
func (v *View) Pod(uid types.UID) *Pod { return v.pods[uid] }

// Pods yields in no order.
func (v *View) Pods() iter.Seq[*Pod] { return maps.Values(v.pods) }

// Exiting yields the pods that are on their way off a node, in no order.
func (v *View) Exiting() iter.Seq[*Pod] { return maps.Keys(v.exiting) }

// AnyExiting reports whether Exiting has a pod.
func (v *View) AnyExiting() bool { return len(v.exiting) > 0 }

// StuckAt is zero for a pod that is neither terminating nor evicted.
func (v *View) StuckAt(p *Pod) time.Time {
	return moment.After(cmp.Or(p.GraceEnds, p.evictedUntil), v.stuckAfter)
}

// Overtime yields the gangs that have had their maxRuntime, in no order.
func (v *View) Overtime() iter.Seq[*Gang] { return maps.Keys(v.overtime) }

// Tree is for reading.
func (v *View) Tree() *quota.Tree { return v.queues }

// Guaranteed names each resource that some queue is guaranteed.
func (v *View) Guaranteed() resource.Amounts { return v.queues.Guaranteed() }

// Quota is the bounds on what the gang may start.
func (v *View) Quota(g *Gang) quota.Quota {
	return quota.Quota{Queue: g.queue, User: g.User(), NotPreemptible: g.spec.NotPreemptible, Guaranteed: v.queues.Guaranteed(), Has: g.charged}
}

// Stuck means that nobody can count on the pod's exit, whether or not it has been asked to go.
func (v *View) Stuck(p *Pod) bool {
	return v.Passed(v.StuckAt(p)) || p.node.unreachable && (p.phase == Bound || p.phase == Leaving)
}

// Gang returns nil for a gang that is not known.
func (v *View) Gang(key GangKey) *Gang { return v.gangs[key] }

// Gangs yields in no order.
func (v *View) Gangs() iter.Seq[*Gang] { return maps.Values(v.gangs) }

// Node returns nil for a name that nothing uses.
func (v *View) Node(name string) *Node { return v.nodes[name] }

// Capacity is the sum over the nodes.
func (v *View) Capacity() resource.Amounts { return v.capacity }

// Spare is the sum of what the nodes have free, and of what is on its way off them.
func (v *View) Spare() resource.Amounts {
	if v.spare == nil {
		v.spare = slices.Clone(v.capacity)
		for i, total := range v.spare {
			for _, n := range v.Nodes() {
				v.spare[i].Value -= min(n.used.Get(total.Name), n.capacity.Get(total.Name))
			}
			for p := range v.exiting {
				v.spare[i].Value += p.Request.Get(total.Name)
			}
		}
	}
	return v.spare
}

// Nodes returns those that exist, by name.
func (v *View) Nodes() []*Node {
	if v.layout.nodes == nil {
		nodes := make([]*Node, 0, len(v.nodes))
		for _, n := range v.nodes {
			if n.object != nil {
				nodes = append(nodes, n)
			}
		}
		slices.SortFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
		for i, n := range nodes {
			n.index = i
		}
		v.layout.nodes = nodes
	}
	return v.layout.nodes
}

// Admitting returns the nodes whose labels and taints allow the pod.
func (v *View) Admitting(p *Pod) NodeSet {
	return cached(&v.layout.admitted, p.Shape, func() NodeSet {
		affinity, admitted := nodeaffinity.GetRequiredNodeAffinity(p.Object), make(NodeSet, len(v.Nodes()))
		for i, n := range v.Nodes() {
			admitted[i] = n.tolerates(p) && n.matches(affinity)
		}
		return admitted
	})
}

// Divide returns the domains of a label inside another domain, by value.
func (v *View) Divide(outer Domain, key string) []Domain {
	if outer.Key != "" {
		return groupNodes(outer.Nodes, key)
	}
	return cached(&v.layout.domains, key, func() []Domain { return groupNodes(v.Nodes(), key) })
}

func cached[K comparable, V NodeSet | []Domain | sets.Set[*quota.Pool]](cache *map[K]V, key K, compute func() V) V {
	value, known := (*cache)[key]
	if !known {
		if *cache == nil || len(*cache) >= maxCached {
			*cache = map[K]V{}
		}
		value = compute()
		(*cache)[key] = value
	}
	return value
}

func groupNodes(nodes []*Node, key string) (domains []Domain) {
	byValue := map[string][]*Node{}
	for _, n := range nodes {
		if value, labelled := n.Label(key); labelled {
			byValue[value] = append(byValue[value], n)
		}
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		domains = append(domains, Domain{key, value, byValue[value]})
	}
	return domains
}

// OnNodes leaves out the resources that no node lists. Whether pods get them, as with shared devices, is not for arithmetic to say.
func (v *View) OnNodes(request resource.Amounts) resource.Amounts {
	return request.Only(func(name corev1.ResourceName) bool { return v.capacity.Get(name) > 0 })
}

// Size is the largest share of the cluster that a request takes of any resource.
func (v *View) Size(request resource.Amounts) (share float64) {
	for _, a := range request {
		if total := v.capacity.Get(resource.NameOf(a.Name)); total > 0 && resource.NameOf(a.Name) != corev1.ResourcePods {
			share = max(share, float64(a.Value)/float64(total))
		}
	}
	return share
}
