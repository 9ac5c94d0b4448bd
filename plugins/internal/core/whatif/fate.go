package whatif

import (
	"cmp"
	"slices"
	"time"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/core/resource"
)

// fate is what becomes of one gang on a stage.
type fate struct {
	gang *cluster.Gang
	// proposed means that the gang does not exist. lost counts the members that it is supposed to have lost.
	proposed bool
	lost     int

	nodes   []visibilityv1alpha1.Landing
	pods    int
	victims []visibilityv1alpha1.Victim
	// exits is when the pods that are leaving its first room anyway are gone. It is zero if there are none.
	exits    time.Time
	forExits explain.Explanation
	// preempts means that its first start has victims.
	preempts bool

	// over means that it gets no more turns. wait is why, if it has pods left, and lasting that no wait would help those.
	over, lasting bool
	wait          explain.Explanation
	idleTurns     int
}

func (f *fate) stop(why explain.Explanation, lasting bool) {
	f.over, f.wait, f.lasting = true, why, lasting
}

func (f *fate) noteSpot(at fit.Spot) {
	i, found := slices.BinarySearchFunc(f.nodes, at.Node.Name, func(l visibilityv1alpha1.Landing, name string) int { return cmp.Compare(l.Node, name) })
	if !found {
		f.nodes = slices.Insert(f.nodes, i, visibilityv1alpha1.Landing{Node: at.Node.Name, Pool: at.Node.Pool().Name})
	}
	f.nodes[i].Pods++
	f.pods, f.idleTurns = f.pods+1, 0
}

func (f *fate) noteExit(at time.Time, why explain.Explanation) {
	if f.pods == 0 {
		f.exits, f.forExits = moment.Latest(f.exits, at), why
	}
}

// noteVictim leaves out the pods that are not bound yet, whose plans would only be called off.
func (f *fate) noteVictim(victim preempt.Victim) {
	var pods int32
	var requests resource.Amounts
	for _, p := range victim.Pods {
		if p.NodeName != "" {
			pods, requests = pods+1, requests.Plus(p.Request)
		}
	}
	if pods == 0 {
		return
	}
	key := victim.Gang.Key()
	i := slices.IndexFunc(f.victims, func(v visibilityv1alpha1.Victim) bool {
		return v.Namespace == key.Namespace && v.Gang == key.GangName()
	})
	if i < 0 {
		i, f.victims = len(f.victims), append(f.victims, visibilityv1alpha1.Victim{Namespace: key.Namespace, Gang: key.GangName()})
	}
	v := &f.victims[i]
	v.Queue, v.Cause, v.Pods, v.Whole = victim.Pods[0].Queue().Name, string(victim.Cause), v.Pods+pods, victim.Whole
	v.Requests = requests.Plus(resource.AmountsOf(v.Requests, resource.MaxQuota)).WithoutPods().List()
	f.preempts = f.preempts || f.pods == 0
}

// outcome is about the first pods that the gang asks for: its minimum, unless that runs.
func (f *fate) outcome() visibilityv1alpha1.Outcome {
	switch {
	case f.pods == 0 && f.lasting:
		return visibilityv1alpha1.Never
	case f.pods > 0 && f.preempts:
		return visibilityv1alpha1.Preempts
	case f.pods > 0 && f.exits.IsZero():
		return visibilityv1alpha1.Starts
	default:
		return visibilityv1alpha1.Waits
	}
}

var bestFirst = []visibilityv1alpha1.Outcome{visibilityv1alpha1.Starts, visibilityv1alpha1.Preempts, visibilityv1alpha1.Waits, visibilityv1alpha1.Never}

func better(a, b visibilityv1alpha1.Outcome) bool {
	return slices.Index(bestFirst, a) < slices.Index(bestFirst, b)
}

func worse(a, b visibilityv1alpha1.Outcome) visibilityv1alpha1.Outcome {
	if better(a, b) {
		return b
	}
	return a
}
