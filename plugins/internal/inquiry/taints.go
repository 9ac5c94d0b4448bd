package inquiry

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/whatif"
)

// untolerated warns of the taints that ExtendedResourceToleration would let a gang's pods past, unless it starts anyway.
// The scheduler cannot know whether the API server runs that plugin.
func untolerated(nodes []*cluster.Node, proposals []whatif.Proposal, gangs []visibilityv1alpha1.TrialGang) (warnings []string) {
	taints, inTheWay := sets.New[corev1.ResourceName](), sets.New[corev1.ResourceName]()
	for _, n := range nodes {
		for _, taint := range n.Object().Spec.Taints {
			if name := corev1.ResourceName(taint.Key); taint.Effect == corev1.TaintEffectNoSchedule && n.Capacity().Get(name) > 0 {
				taints.Insert(name)
			}
		}
	}
	for _, p := range proposals {
		if slices.ContainsFunc(gangs, func(g visibilityv1alpha1.TrialGang) bool {
			return g.Name == p.Key.GangName() && g.Outcome == visibilityv1alpha1.Starts
		}) {
			continue
		}
		for i := range p.Pods {
			for _, asked := range p.Pods[i].Request {
				tolerates := func(t corev1.Toleration) bool { return t.Key == "" || t.Key == string(asked.Name) }
				if taints.Has(asked.Name) && corehelper.IsExtendedResourceName(asked.Name) && !slices.ContainsFunc(p.Pods[i].Object.Spec.Tolerations, tolerates) {
					inTheWay.Insert(asked.Name)
				}
			}
		}
	}
	for _, name := range sets.List(inTheWay) {
		warnings = append(warnings, fmt.Sprintf("the pods were tried without a toleration of the taint %s, which nodes with that resource have: "+
			"if the cluster adds it to pods, as the admission plugin ExtendedResourceToleration does, put it into the template and try again", name))
	}
	return warnings
}
