package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Futile returns a test for the pods whose going cannot help the batch: it wants nothing of them but their room, and on
// their nodes other gangs' holds leave too little for any member. liftable has the holds that may yet be cleared away.
func (sc *Scenario) Futile(liftable sets.Set[*hold.Hold], placer Placer) func(*cluster.Pod) bool {
	b := sc.Batch
	if len(sc.Holds.All()) == 0 || b.Loose() || len(b.Gang.Spec().MinResources) > 0 || sc.metered() || sc.Shortage(b.Charge).Level != nil {
		return func(*cluster.Pod) bool { return false }
	}
	minds, shapes := placer.Minds(b.Members), b.Shapes()
	return func(p *cluster.Pod) bool {
		n := p.Node()
		var staying resource.Amounts
		for _, slot := range sc.Holds.On(n) {
			if h := slot.Hold(); h.Gang() == b.Gang {
				return false
			} else if !liftable.Has(h) && !sc.Lifted(h) {
				staying = staying.Plus(slot.Request)
			}
		}
		fits := func(member *cluster.Pod) bool {
			return member.Devices != nil || member.HasClaims || n.RoomFor(sc.OnNodes(member.Request), staying) > 0
		}
		return len(staying) > 0 && !slices.ContainsFunc(shapes, fits) && !minds(p)
	}
}
