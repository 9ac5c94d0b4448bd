package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// fleet is the nodes that exist, by pool.
type fleet struct {
	pools []*quota.Pool
	nodes map[*quota.Pool][]*Node
	// largest has the most that one node of each pool has of each resource.
	largest map[*quota.Pool]resource.Amounts
}

func (v *View) fleet() *fleet {
	f := &v.layout.fleet
	if f.nodes == nil {
		f.nodes, f.largest = map[*quota.Pool][]*Node{}, map[*quota.Pool]resource.Amounts{}
		for _, n := range v.Nodes() {
			f.nodes[n.pool], f.largest[n.pool] = append(f.nodes[n.pool], n), f.largest[n.pool].AtLeast(n.capacity)
		}
		f.pools = slices.SortedFunc(maps.Keys(f.nodes), func(a, b *quota.Pool) int { return cmp.Compare(a.Name, b.Name) })
	}
	return f
}

// Pools returns those that have nodes, by name.
func (v *View) Pools() []*quota.Pool { return v.fleet().pools }

// NodesIn returns them by name.
func (v *View) NodesIn(pool *quota.Pool) []*Node { return v.fleet().nodes[pool] }

// Largest is the most that one node of the pool has of each resource.
func (v *View) Largest(pool *quota.Pool) resource.Amounts { return v.fleet().largest[pool] }

// Hosts is false only if no node of the pool would take the pod, even if it were empty.
func (v *View) Hosts(pool *quota.Pool, p *Pod) bool {
	admitting := cached(&v.layout.admittingPools, p.Shape, func() sets.Set[*quota.Pool] {
		pools, admitted := sets.New[*quota.Pool](), v.Admitting(p)
		for _, n := range v.Nodes() {
			if admitted.Has(n) {
				pools.Insert(n.pool)
			}
		}
		return pools
	})
	return admitting.Has(pool) && v.largeEnough(pool, p)
}

func (v *View) largeEnough(pool *quota.Pool, p *Pod) bool {
	return v.Largest(pool).Covers(v.OnNodes(p.Request))
}

// Suits is Hosts without regard to taints, which come and go.
func (v *View) Suits(pool *quota.Pool, p *Pod) bool {
	if v.Hosts(pool, p) {
		return true
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(p.Object)
	return v.largeEnough(pool, p) && slices.ContainsFunc(v.NodesIn(pool), func(n *Node) bool { return n.matches(affinity) })
}

// MayGetNodesFor reports whether a pool has no nodes, and the pod selects no other. Its other labels are not known yet.
func (v *View) MayGetNodesFor(pool *quota.Pool, p *Pod) bool {
	if len(v.NodesIn(pool)) > 0 {
		return false
	}
	first := &Node{object: &corev1.Node{}}
	for _, key := range v.poolLabels {
		metav1.SetMetaDataLabel(&first.object.ObjectMeta, key, pool.Name)
	}
	return first.matches(affinityFor(v.poolLabels, p.Object))
}

// affinityFor returns what a pod requires of those labels, and of a node's name.
func affinityFor(keys []string, pod *corev1.Pod) nodeaffinity.RequiredNodeAffinity {
	selector, affinity := maps.Clone(pod.Spec.NodeSelector), pod.Spec.Affinity.DeepCopy()
	maps.DeleteFunc(selector, func(key, _ string) bool { return !slices.Contains(keys, key) })
	if affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for i, required := range term.MatchExpressions {
				// A term with nothing in it would match no node.
				if !slices.Contains(keys, required.Key) {
					term.MatchExpressions[i] = corev1.NodeSelectorRequirement{Key: required.Key, Operator: corev1.NodeSelectorOpDoesNotExist}
				}
			}
		}
	}
	return nodeaffinity.NewRequiredNodeAffinity(selector, affinity)
}

// home is a pool in which the members of one revision and role use accelerators.
type home struct {
	pool           *quota.Pool
	revision, role string
}

// Homes returns the pools in which the live members of a revision and of some roles use accelerators, in no order.
func (g *Gang) Homes(revision string, among func(role string) bool) (pools []*quota.Pool) {
	for h := range g.homes {
		if h.revision == revision && among(h.role) && !slices.Contains(pools, h.pool) {
			pools = append(pools, h.pool)
		}
	}
	return pools
}

// LeaderComputes means that a member which leads uses accelerators, so that it works in step with the other roles.
func (g *Gang) LeaderComputes() bool { return g.leaders > 0 }

// Pool is the one that the node was last seen in.
func (n *Node) Pool() *quota.Pool { return n.pool }

// Pool is the one that the pod is charged to, which need not be its node's any more. It is nil unless it has a node.
func (p *Pod) Pool() *quota.Pool { return p.pool }

// runsIn is the pool that a live pod's node is in now, as far as that is known.
func (p *Pod) runsIn() *quota.Pool {
	if p.node.object != nil {
		return p.node.pool
	}
	return p.pool
}

// PoolLabels has the node labels of which the first that a node has names its pool.
func (v *View) PoolLabels() []string { return v.poolLabels }

// SetPoolLabels is for before the first node is set.
func (s *Store) SetPoolLabels(keys []string) { s.poolLabels = keys }

// setObject moves a node to the pool that its labels name, and with it the pods that are in none. One that is gone stays
// in its last.
func (s *Store) setObject(n *Node, object *corev1.Node) {
	pool := n.pool
	if object != nil {
		var name string
		for _, key := range s.poolLabels {
			name = cmp.Or(name, object.Labels[key])
		}
		pool = s.queues.Pool(name)
	}
	var moved []*Pod
	if pool != n.pool || object == nil || n.object == nil || !maps.Equal(object.Labels, n.object.Labels) {
		moved = slices.Clone(n.pods)
	}
	for _, p := range moved {
		s.detach(p)
	}
	n.object, n.pool = object, pool
	for _, p := range moved {
		if p.pool.Name == "" {
			p.pool = pool
		}
		s.attach(p)
	}
}

// Reprice is for when the pools charge under other keys.
func (s *Store) Reprice() {
	for _, p := range s.pods {
		if p.queue != nil {
			s.recount(p)
		}
	}
}
