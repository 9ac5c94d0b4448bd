package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// The spread plugin's PreFilter reads every node and pod, to learn which domains there are and how many matching pods each has.
// It comes to the same from the nodes that may have such pods, and one of each kind of the others.

// maxLayouts bounds their memory: one takes 4 bytes for each node and constraint.
const maxLayouts = 64

// layout is the nodes as a pod's hard spread constraints see them.
type layout struct {
	// domains has each node's domain, for each constraint. They are numbered from zero to size, and no two constraints share one.
	domains [][]int32
	size    int
	// typical marks the first of the nodes that have the same domains and taints, and that the pod's node affinity judges alike.
	typical []bool
}

type layoutKey struct {
	selection    uint64
	topologyKeys string
}

// layouts are good until a node's labels or taints change.
type layouts struct {
	all map[layoutKey]*layout
	// nodes has the objects that they were made from, and checked marks those that cannot have changed since.
	nodes   []*corev1.Node
	checked []bool
}

func newLayouts(nodes int) layouts {
	return layouts{map[layoutKey]*layout{}, make([]*corev1.Node, nodes), make([]bool, nodes)}
}

func (l *layouts) check(infos []*framework.NodeInfo) {
	for i, was := range l.nodes {
		if l.checked[i] {
			continue
		}
		node := infos[i].Node()
		if was != node && (was == nil || !maps.Equal(was.Labels, node.Labels) || !equality.Semantic.DeepEqual(was.Spec.Taints, node.Spec.Taints)) {
			clear(l.all)
		}
		l.nodes[i], l.checked[i] = node, true
	}
}

func isHard(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule
}

// layoutFor returns nil for a pod with no hard spread.
func (n *Nodes) layoutFor(pod *corev1.Pod) *layout {
	var keys []string
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if isHard(c) {
			keys = append(keys, c.TopologyKey)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	n.layouts.check(n.infos)
	all, key := n.layouts.all, layoutKey{selection(pod), strings.Join(keys, " ")}
	if all[key] == nil {
		if len(all) == maxLayouts {
			clear(all)
		}
		all[key] = n.newLayout(keys, nodeaffinity.GetRequiredNodeAffinity(pod))
	}
	return all[key]
}

func (n *Nodes) newLayout(keys []string, affinity nodeaffinity.RequiredNodeAffinity) *layout {
	type domain struct {
		constraint int
		value      string
		labelled   bool
	}
	l := &layout{domains: make([][]int32, len(keys)), typical: make([]bool, len(n.infos))}
	numbers, kinds := map[domain]int32{}, map[string]bool{}
	for i, info := range n.infos {
		node := info.Node()
		admitted, _ := affinity.Match(node) // The plugin, too, takes an error for no match.
		kind := fmt.Append(nil, admitted)
		for c, key := range keys {
			d := domain{constraint: c}
			d.value, d.labelled = node.Labels[key]
			if _, known := numbers[d]; !known {
				numbers[d] = int32(len(numbers))
			}
			l.domains[c], kind = append(l.domains[c], numbers[d]), fmt.Append(kind, " ", numbers[d])
		}
		for _, taint := range node.Spec.Taints {
			kind = fmt.Append(kind, " ", taint.ToString())
		}
		l.typical[i], kinds[string(kind)] = !kinds[string(kind)], true
	}
	l.size = len(numbers)
	return l
}

// preFilter runs the profile's PreFilter plugins.
func (m *member) preFilter() (*fwk.PreFilterResult, *fwk.Status) {
	if m.layout = m.layoutFor(m.pod); m.layout == nil || m.profile.spread == nil {
		named, status, _ := m.profile.RunPreFilterPlugins(m.ctx, m.state, m.pod)
		return named, status
	}
	named, status, _ := m.profile.RunPreFilterPlugins(m.ctx, m.state, withSoftSpread(m.pod))
	if !status.IsSuccess() {
		return nil, status
	}
	_, status = m.profile.spread.PreFilter(m.ctx, m.state, m.pod, m.nodesToCount())
	if status.IsSkip() {
		return named, nil
	}
	m.state.GetSkipFilterPlugins().Delete(names.PodTopologySpread)
	return named, status
}

// withSoftSpread has the plugin skip its PreFilter. With no constraints at all, it would count for the profile's default ones.
func withSoftSpread(pod *corev1.Pod) *corev1.Pod {
	soft := *pod
	soft.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.ScheduleAnyway}}
	return &soft
}

func (m *member) nodesToCount() (nodes []fwk.NodeInfo) {
	var tests []func(int32) bool
	for _, c := range m.pod.Spec.TopologySpreadConstraints {
		if isHard(c) {
			tests = append(tests, m.mayMatch(c.LabelSelector))
		}
	}
	for i, typical := range m.layout.typical {
		if typical || slices.ContainsFunc(tests, func(mayMatch func(int32) bool) bool { return mayMatch(int32(i)) }) {
			nodes = append(nodes, m.infos[i])
		}
	}
	return nodes
}

// spreadsByDefault reports whether the profile has default constraints for a pod with none of its own. That depends on its labels.
func (m *member) spreadsByDefault(pod *corev1.Pod) bool {
	state, some := framework.NewCycleState(), []fwk.NodeInfo{m.infos[0]}
	_, hard := m.profile.spread.PreFilter(m.ctx, state, pod, some)
	return !hard.IsSkip() || !m.profile.spread.PreScore(m.ctx, state, pod, some).IsSkip()
}
