package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
		!HasClaims(p.Object) && p.Devices == nil && m.search == nil && m.pod.Namespace == p.Object.Namespace && maps.Equal(m.pod.Labels, p.Object.Labels) &&
		images(m.pod) == images(p.Object)
}

// spreadsEvenly means that a twin cannot follow the pod into a domain while any other is as empty as that was. So the
// old counts hold for the other domains, until none of those will do.
func spreadsEvenly(pod *corev1.Pod) bool {
	constraints := pod.Spec.TopologySpreadConstraints
	return len(constraints) > 0 && !slices.ContainsFunc(constraints, func(c corev1.TopologySpreadConstraint) bool {
		selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
		return err != nil || c.MaxSkew != 1 || c.WhenUnsatisfiable != corev1.DoNotSchedule || selector.Empty() || !selector.Matches(labels.Set(pod.Labels))
	})
}

type domain struct{ key, value string }

// turnTo follows the placement of the last pod.
func (m *member) turnTo(w fit.Wish) {
	if m.pod, m.among = w.Pod.Object, m.indexes(w.Among); w.Pod.Phantom {
		m.pod = m.phantom(w.Pod.Object)
	}
	info := m.infos[m.index[m.placed.Pod.Spec.NodeName]]
	if slices.Contains(m.filters, names.PodTopologySpread) {
		for _, c := range m.pod.Spec.TopologySpreadConstraints {
			m.spent.Insert(domain{c.TopologyKey, info.Node().Labels[c.TopologyKey]})
		}
	}
	if slices.Contains(m.filters, names.InterPodAffinity) {
		// The spread plugin's AddPod is right only for pods on one node.
		m.state.SetSkipFilterPlugins(plus(m.allFilters, []string{names.PodTopologySpread}))
		if status := m.profile.RunPreFilterExtensionAddPod(m.ctx, m.state, m.pod, m.placed, info); !status.IsSuccess() {
			m.rejected = status
		}
	}
}

func (m *member) inSpentDomain(node *corev1.Node) bool {
	return len(m.spent) > 0 && slices.ContainsFunc(m.pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return m.spent.Has(domain{c.TopologyKey, node.Labels[c.TopologyKey]})
	})
}
