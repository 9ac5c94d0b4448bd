package placement

import (
	"hash/maphash"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tenancy is a digest of a node's pods, which is far quicker to search than they are.
type tenancy struct {
	known bool
	// labels has the hash of each label of each pod.
	labels []uint32
	// node is the object that the layouts were made from, or one like it.
	node *corev1.Node
}

func labelHash(key, value string) uint32 {
	return uint32(maphash.Comparable(seed, [2]string{key, value}))
}

// takeCensus brings the tenancies up to date, and drops the layouts if a node no longer fits them.
func (n *Nodes) takeCensus() {
	for i := range n.tenancies {
		t, info := &n.tenancies[i], n.infos[i]
		if t.known {
			continue
		}
		if node := info.Node(); t.node != node {
			if t.node == nil || !maps.Equal(t.node.Labels, node.Labels) || !equality.Semantic.DeepEqual(t.node.Spec.Taints, node.Spec.Taints) {
				clear(n.layouts)
			}
			t.node = node
		}
		t.known, t.labels = true, t.labels[:0]
		for _, p := range info.Pods {
			for key, value := range p.GetPod().Labels {
				t.labels = append(t.labels, labelHash(key, value))
			}
		}
		slices.Sort(t.labels)
		t.labels = slices.Compact(t.labels)
	}
}

// mayMatch returns a test that every node passes on which the selector matches a pod. Others may pass too.
func mayMatch(selector *metav1.LabelSelector) func(*tenancy) bool {
	var wanted []uint32
	if selector != nil {
		for key, value := range selector.MatchLabels {
			wanted = append(wanted, labelHash(key, value))
		}
	}
	return func(t *tenancy) bool {
		return !slices.ContainsFunc(wanted, func(label uint32) bool { return !slices.Contains(t.labels, label) })
	}
}
