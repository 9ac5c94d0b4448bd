package panel

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

const mostPlaces = 64

// Place is a gang's pods on a node, or the room that is kept for it there.
type Place struct {
	visibilityv1alpha1.Occupant
	Node string `json:"node"`
}

// Places returns the first of a gang's.
func (f *Fleet) Places(gang types.NamespacedName) Page[Place] {
	return cut(f.places[gang], Rows{Limit: mostPlaces})
}

// NodeDetail has no node if there is none of the name.
type NodeDetail struct {
	Node      *visibilityv1alpha1.NodeUsage `json:"node"`
	Resources []NodeResource                `json:"resources"`
}

// NodeResource is how one resource of a node is taken up.
type NodeResource struct {
	Name     corev1.ResourceName `json:"name"`
	Capacity float64             `json:"capacity"`
	Used     float64             `json:"used"`
	Reserved float64             `json:"reserved"`
	Free     float64             `json:"free"`
	Stranded float64             `json:"stranded"`
}

// Detail finds one node.
func (f *Fleet) Detail(name string) NodeDetail {
	i := slices.IndexFunc(f.nodes, func(node visibilityv1alpha1.NodeUsage) bool { return node.Name == name })
	if i < 0 {
		return NodeDetail{}
	}
	node := &f.nodes[i]
	detail := NodeDetail{Node: node, Resources: []NodeResource{}}
	for _, r := range terminal.Resources(node.Capacity, node.Used) {
		detail.Resources = append(detail.Resources, NodeResource{
			Name: r, Capacity: amount(node.Capacity, r), Used: amount(node.Used, r),
			Reserved: amount(node.Reserved, r), Free: amount(node.Free, r), Stranded: amount(node.Stranded, r),
		})
	}
	return detail
}
