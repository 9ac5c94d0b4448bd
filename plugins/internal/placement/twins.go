package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
)

// PreFilter counts pods over the whole cluster for affinity and spread. One member's counts serve its twins where they can.

// serves reports whether what PreFilter and PreScore have said of this pod can be brought up to date for the next.
func (m *member) serves(p *cluster.Pod) bool {
	affinity := m.pod.Spec.Affinity
	onlyRepels := affinity == nil || affinity.PodAffinity == nil &&
		(affinity.PodAntiAffinity == nil || len(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0)
	stale := func(filter string) bool {
		return filter != names.InterPodAffinity && (filter != names.PodTopologySpread || !spreadsEvenly(m.pod))
	}
	return m.shape == p.Shape && m.table != nil && m.prescored && len(m.scores) == 0 && onlyRepels && !slices.ContainsFunc(m.filters, stale) &&
		!HasClaims(p.Object) && p.Devices == nil && m.search == nil && m.pod.Namespace == p.Object.Namespace &&
		images(m.pod) == images(p.Object) && m.labelledAlike(p.Object)
}

// labelledAlike overlooks the labels that no plugin reads, such as the index of a Job's or a StatefulSet's pod.
func (m *member) labelledAlike(twin *corev1.Pod) bool {
	if maps.Equal(m.pod.Labels, twin.Labels) {
		return true
	}
	if m.profile.spread == nil {
		return false
	}
	differs := func(key string) bool {
		own, has := m.pod.Labels[key]
		other, hasToo := twin.Labels[key]
		return own != other || has != hasToo
	}
	if len(twin.Spec.TopologySpreadConstraints) == 0 && m.spreadsByDefault(twin) {
		return false
	}
	for _, c := range twin.Spec.TopologySpreadConstraints {
		selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
		if err != nil || !selector.Matches(labels.Set(twin.Labels)) || slices.ContainsFunc(c.MatchLabelKeys, differs) {
			return false
		}
	}
	return !slices.ContainsFunc(m.selectedKeys().UnsortedList(), differs)
}

// selectedKeys has every label by which a pod on a node attracts or repels others.
func (t *Trial) selectedKeys() sets.Set[string] {
	if t.selected == nil {
		t.selected = sets.New[string]()
		nodes, _ := t.snapshot.HavePodsWithAffinityList() // It never fails.
		for _, node := range nodes {
			for _, p := range node.GetPodsWithAffinity() {
				t.noteSelectors(p)
			}
		}
	}
	return t.selected
}

// noteSelectors is for each pod that comes to a node.
func (t *Trial) noteSelectors(p fwk.PodInfo) {
	if t.selected == nil {
		return
	}
	note := func(term fwk.AffinityTerm) {
		requirements, _ := term.Selector.Requirements() // One that selects nothing has none.
		for i := range requirements {
			t.selected.Insert(requirements[i].Key())
		}
	}
	for _, terms := range [][]fwk.AffinityTerm{p.GetRequiredAffinityTerms(), p.GetRequiredAntiAffinityTerms()} {
		for _, term := range terms {
			note(term)
		}
	}
	for _, terms := range [][]fwk.WeightedAffinityTerm{p.GetPreferredAffinityTerms(), p.GetPreferredAntiAffinityTerms()} {
		for _, term := range terms {
			note(term.AffinityTerm)
		}
	}
}

// spreadsEvenly means that a twin cannot follow the pod into a domain while any other is as empty as that was. So the
// old counts hold for the other domains, until none of those will do.
func spreadsEvenly(pod *corev1.Pod) bool {
	constraints := pod.Spec.TopologySpreadConstraints
	return len(constraints) > 0 && !slices.ContainsFunc(constraints, func(c corev1.TopologySpreadConstraint) bool {
		selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
		return err != nil || c.MaxSkew != 1 || !isHard(c) || selector.Empty() || !selector.Matches(labels.Set(pod.Labels))
	})
}

// turnTo follows the placement of the last pod.
func (m *member) turnTo(w fit.Wish) {
	m.inexact = m.inexact || slices.Contains(m.filters, names.PodTopologySpread) || !maps.Equal(m.pod.Labels, w.Pod.Object.Labels)
	if m.pod, m.among = w.Pod.Object, m.indexes(w.Among); w.Pod.Phantom {
		m.pod = m.phantom(w.Pod.Object)
	}
	m.table.catchUp(m.touched)
	node := m.index[m.placed.Pod.Spec.NodeName]
	if slices.Contains(m.filters, names.PodTopologySpread) {
		if m.spent == nil {
			m.spent = make([]bool, m.layout.size)
		}
		for _, domains := range m.layout.domains {
			m.spent[domains[node]] = true
		}
	}
	if slices.Contains(m.filters, names.InterPodAffinity) {
		// The spread plugin's AddPod is right only for pods on one node.
		m.state.SetSkipFilterPlugins(plus(m.allFilters, []string{names.PodTopologySpread}))
		if status := m.profile.RunPreFilterExtensionAddPod(m.ctx, m.state, m.pod, m.placed, m.infos[node]); !status.IsSuccess() {
			m.rejected = status
		}
	}
}

func (m *member) inSpentDomain(node int32) bool {
	return m.spent != nil && slices.ContainsFunc(m.layout.domains, func(domains []int32) bool { return m.spent[domains[node]] })
}
