// Package occupancy is how each node is taken up: by pods, by holds, and by what strands the rest.
package occupancy

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Survey is all nodes at one moment. It shares nothing that changes, so it can be read without the scheduler's lock.
type Survey struct {
	nodes []node
	// asks has what pods ask for, with how many ask for it.
	asks []ask
}

type node struct {
	object               *corev1.Node
	pool                 string
	capacity, used, kept resource.Amounts
	occupants            []occupant
}

type occupant struct {
	gang          cluster.GangKey
	queue, hold   string
	pods, leaving int32
	requests      []resource.Amounts
	since, until  time.Time
}

// Take does as little as it can, and leaves the rest to List.
func Take(v fit.View) *Survey {
	s := &Survey{nodes: make([]node, len(v.Nodes()))}
	for i, n := range v.Nodes() {
		s.nodes[i] = node{object: n.Object(), pool: n.Pool().Name, capacity: n.Capacity(), used: n.Used()}
		s.nodes[i].addPods(n)
		s.nodes[i].addHolds(v, n)
	}
	byShape := map[uint64]int{}
	for p := range v.Pods() {
		if p.Gang() == nil {
			continue
		}
		if _, known := byShape[p.Shape]; !known {
			byShape[p.Shape], s.asks = len(s.asks), append(s.asks, ask{request: p.Request})
		}
		s.asks[byShape[p.Shape]].pods++
	}
	return s
}

func (n *node) addPods(of *cluster.Node) {
	for _, p := range of.Pods() {
		var queue string
		if p.Queue() != nil {
			queue = p.Queue().Name
		}
		i := slices.IndexFunc(n.occupants, func(o occupant) bool { return o.gang == p.GangKey && o.queue == queue })
		if i < 0 {
			i, n.occupants = len(n.occupants), append(n.occupants, occupant{gang: p.GangKey, queue: queue, until: p.Ends()})
		}
		o := &n.occupants[i]
		o.pods, o.requests, o.since = o.pods+1, append(o.requests, p.Request), moment.Earliest(o.since, p.RunsSince())
		if p.Exiting() {
			o.leaving++
		}
		if ends := p.Ends(); ends.IsZero() || !o.until.IsZero() && ends.After(o.until) {
			o.until = ends
		}
	}
}

func (n *node) addHolds(v fit.View, of *cluster.Node) {
	for _, k := range v.Holds.KeepingOn(of, of.Used(), &hold.WhatIf{}) {
		h := k.Hold
		o := occupant{gang: h.Gang().Key(), queue: h.Gang().Queue().Name, hold: h.Kind().String(), since: h.Made(), until: decide.ReservedStart(v, h)}
		for _, slot := range v.Holds.On(of) {
			if slot.Hold() != h {
				continue
			}
			if o.requests = append(o.requests, slot.Request); !slot.Bulk {
				o.pods++
			}
		}
		n.kept, n.occupants = n.kept.Plus(k.Amounts), append(n.occupants, o)
	}
}
