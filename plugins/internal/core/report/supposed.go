package report

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Pending returns the gangs that the last snapshot had pending in a queue, by position, with those at some more places.
func (r *Reporter) Pending(q *quota.Queue, more []order.Place) []order.Place {
	places, supposed := slices.Clone(more), sets.New[*cluster.Gang]()
	for _, place := range more {
		supposed.Insert(place.Gang)
	}
	for e := range r.members[q] {
		if e.status.Phase == visibilityv1alpha1.Pending && !supposed.Has(e.Gang) && r.visible(e) && !r.shadowed(e) {
			places = append(places, e.place)
		}
	}
	order.Shares{Cluster: r.cluster, Holds: r.holds}.Sort(places, func(g *cluster.Gang) resource.Amounts {
		if supposed.Has(g) {
			return Requests(g)
		}
		return r.gains(g)
	})
	return places
}

// Requests is what the gang's minimum asks for.
func Requests(g *cluster.Gang) resource.Amounts { return requests(g, nil) }
