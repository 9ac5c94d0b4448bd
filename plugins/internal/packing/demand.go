// Package packing says which node a pod wastes the least on, by the demand for accelerators that the scheduler has seen.
//
// A node is worth what pods of each kind in that demand could still get of its accelerators, at a price for the kind.
// A pod costs what it takes off that worth. So one measure keeps scarce models for the pods that select them, whole
// nodes for the pods that need them, and enough CPU and memory beside each free accelerator.
package packing

import (
	"cmp"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
)

const (
	// maxKinds is how many kinds of pods have a price, and maxRemembered how many are counted.
	maxKinds, maxRemembered = 128, 512
	// halfLife is after how many more pods one counts half.
	halfLife = 8192
	// Prices are revised when the pods seen, or the nodes, have changed by one part in reviseEvery.
	reviseEvery = 8
	// tolerance is by how much all prices may be out before they are replaced, which has every node priced again.
	tolerance = 0.05
)

// Demand is not safe for concurrent use.
type Demand struct {
	view  *cluster.View
	kinds map[uint64]*kind
	// pods counts those seen, and fresh those among them that came after the last revision.
	pods, fresh int
	// nodes is how many there were at the last revision.
	nodes  int
	prices *prices
}

// kind is the pods of one shape.
type kind struct {
	like *cluster.Pod
	// selection is the same for kinds that may use the same nodes.
	selection uint64
	// asked is the accelerators of all its pods, the older ones counting less.
	asked float64
}

// NewDemand has seen no pod.
func NewDemand(view *cluster.View) *Demand {
	return &Demand{view: view, kinds: map[uint64]*kind{}, prices: newPrices(view, nil)}
}

var seed = maphash.MakeSeed()

// kindOf keeps little of the pod, which it may long outlive.
func kindOf(p *cluster.Pod) *kind {
	pod := p.Object
	like := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID, CreationTimestamp: pod.CreationTimestamp},
		Spec:       corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Affinity: pod.Spec.Affinity},
	}
	selection, _ := like.Spec.Marshal() // It fails only for a buffer that is too small, and it makes its own.
	return &kind{like: &cluster.Pod{PodSpec: cluster.PodSpec{Object: like, Shape: p.Shape, Request: p.Request}}, selection: maphash.Bytes(seed, selection)}
}

// Note is for each pod once, whether it waits or runs.
func (d *Demand) Note(p *cluster.Pod) {
	accelerators := p.Request.Accelerators()
	if accelerators == 0 {
		return
	}
	if d.kinds[p.Shape] == nil {
		if len(d.kinds) >= 2*maxRemembered {
			d.keep(d.commonest(maxRemembered))
		}
		d.kinds[p.Shape] = kindOf(p)
	}
	d.kinds[p.Shape].asked += float64(accelerators)
	if d.pods, d.fresh = d.pods+1, d.fresh+1; d.pods == 2*halfLife {
		d.pods = halfLife
		for _, k := range d.kinds {
			k.asked /= 2
		}
	}
}

func (d *Demand) commonest(n int) []*kind {
	kinds := slices.SortedFunc(maps.Values(d.kinds), func(a, b *kind) int {
		return cmp.Or(cmp.Compare(b.asked, a.asked), cluster.OlderFirst(a.like, b.like))
	})
	return kinds[:min(n, len(kinds))]
}

func (d *Demand) keep(kinds []*kind) {
	clear(d.kinds)
	for _, k := range kinds {
		d.kinds[k.like.Shape] = k
	}
}

// Revise reports whether the costs have changed.
func (d *Demand) Revise() bool {
	nodes := len(d.view.Nodes())
	if reviseEvery*d.fresh <= d.pods-d.fresh && reviseEvery*max(nodes-d.nodes, d.nodes-nodes) <= d.nodes {
		return false
	}
	d.fresh, d.nodes = 0, nodes
	revised := newPrices(d.view, d.commonest(maxKinds))
	if slices.EqualFunc(d.prices.kinds, revised.kinds, func(a, b priced) bool {
		return a.kind == b.kind && math.Abs(a.price-b.price) <= tolerance*a.price
	}) {
		return false
	}
	d.prices = revised
	return true
}
