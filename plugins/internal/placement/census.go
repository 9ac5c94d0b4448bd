package placement

import (
	"hash/maphash"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// census is a digest of a node's pods, which is far quicker to search than they are.
type census struct {
	known bool
	// labels has the hash of each label of each pod, in order.
	labels []uint32
}

func labelHash(key, value string) uint32 {
	return uint32(maphash.Comparable(seed, [2]string{key, value}))
}

func (n *Nodes) labelsOn(node int32) []uint32 {
	c := &n.censuses[node]
	if !c.known {
		c.labels = c.labels[:0]
		for _, p := range n.infos[node].Pods {
			for key, value := range p.GetPod().Labels {
				c.labels = append(c.labels, labelHash(key, value))
			}
		}
		slices.Sort(c.labels)
		c.known, c.labels = true, slices.Compact(c.labels)
	}
	return c.labels
}

// mayMatch returns a test that every node passes on which the selector matches a pod. Others may pass too.
func (n *Nodes) mayMatch(selector *metav1.LabelSelector) func(node int32) bool {
	var wanted []uint32
	if selector != nil {
		for key, value := range selector.MatchLabels {
			wanted = append(wanted, labelHash(key, value))
		}
	}
	return func(node int32) bool {
		return !slices.ContainsFunc(wanted, func(label uint32) bool {
			_, found := slices.BinarySearch(n.labelsOn(node), label)
			return !found
		})
	}
}
