package forecast

import (
	"cmp"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Arrival is a gang that is supposed to be submitted now. A Forecast that has some estimates only those.
type Arrival struct {
	Key  cluster.GangKey
	Spec cluster.GangSpec
	Pods []cluster.PodSpec
	// Wait is why it would not start at once, if it would not.
	Wait explain.Wait
}

func (f *Forecast) add(a Arrival) {
	a.Spec.Created = moment.Latest(a.Spec.Created, f.now)
	var asks resource.Amounts
	for _, p := range a.Pods {
		f.pods, asks = append(f.pods, pod{PodSpec: p}), asks.Plus(p.Request)
	}
	f.gangs[a.Key] = gang{spec: a.Spec, Waiting: engine.Waiting{InLine: true, Wait: a.Wait}, traits: learn.Traits{
		Namespace: a.Key.Namespace, User: cmp.Or(a.Spec.User, a.Key.Namespace), Queue: a.Spec.Queue, Name: a.Key.GangName(), Accelerators: asks.Accelerators(),
	}}
	f.arrivals = append(f.arrivals, a.Key)
}

// wanted reports whether any start that was asked for is still to be found.
func (sim *simulation) wanted() bool {
	return len(sim.waiting) > 0 && (sim.forecast.arrivals == nil || sim.waiting.HasAny(sim.forecast.arrivals...))
}
