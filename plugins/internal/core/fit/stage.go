package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
)

// stage shows the placer the scenario, and returns the mark that undoes it. Its cost grows with what is cleared away and
// with the gang's own slots, and not with those of other gangs, unless the placer minds them.
func (sc *Scenario) stage(placer Placer) (mark int) {
	placer.Heed(sc.Holds)
	mark = placer.Mark()
	differing := sets.New[*cluster.Node]()
	for p := range sc.whatIf.Gone {
		if placer.Vacate(p, p.Node().Name); len(sc.Holds.Awaiting(p)) > 0 {
			differing.Insert(p.Node())
		}
	}
	var minds func(*cluster.Pod) bool
	for _, h := range sc.Holds.All() {
		if sc.unlike(h) {
			differing.Insert(h.Nodes()...)
		}
		if sc.Lifted(h) {
			continue
		}
		if minds == nil {
			minds = placer.Minds(sc.comers())
		}
		if !slices.ContainsFunc(h.Likes(), minds) {
			continue
		}
		for _, slot := range h.Slots() {
			if slot.Housed() && !slot.Bulk && !sc.whatIf.Usable(slot) {
				placer.Occupy(slot.Like, slot.Node.Name, nil)
			}
		}
	}
	for n := range differing {
		if more := hold.Total(sc.KeepingOn(n)).Minus(sc.Holds.KeptOn(n)); len(more) > 0 {
			placer.Occupy(nil, n.Name, more)
		}
	}
	return mark
}

// comers returns the pods that a search may place.
func (sc *Scenario) comers() []*cluster.Pod {
	pods := slices.Clip(sc.Batch.Members)
	for _, slot := range sc.Holds.PodSlots(sc.Batch.Gang) {
		pods = append(pods, slot.Like)
	}
	return pods
}
