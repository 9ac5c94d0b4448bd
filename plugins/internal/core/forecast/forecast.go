// Package forecast estimates when waiting gangs start, by playing a copy of the engine forward.
package forecast

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Forecast is a copy of the inputs, which can be played forward without holding up the State.
type Forecast struct {
	now      time.Time
	settings engine.Settings
	queues   []quota.Spec
	pasts    []quota.Past
	nodes    []node
	gangs    map[cluster.GangKey]gang
	pods     []pod
	arrivals []cluster.GangKey
	// timed means that stated times may start a gang. guess is nil unless guessed ones may.
	timed bool
	guess Guess
}

type node struct {
	object  *corev1.Node
	devices resource.Amounts
}

type gang struct {
	spec cluster.GangSpec
	engine.Waiting
	// expected is the pods that room is kept for, and that do not exist yet. NodeName is where that room is.
	expected []cluster.PodSpec
	traits   learn.Traits
}

type pod struct {
	cluster.PodSpec
	// ends is zero if unknown.
	ends time.Time
}

// Of returns nil if there is nothing to estimate, or nothing to estimate it from.
func Of(s *engine.State) *Forecast { return Guessing(s, nil) }

// Guessing is Of with a guess, which may be nil, for the run times that are not stated.
func Guessing(s *engine.State, guess Guess, arrivals ...Arrival) *Forecast {
	s.Settle()
	v, waiting := s.View(), len(arrivals) > 0
	timed := v.Tree().Timed() || slices.ContainsFunc(arrivals, func(a Arrival) bool { return a.Spec.Runtime > 0 })
	for g := range v.Gangs() {
		w := s.Waiting(g)
		waiting = waiting || w.InLine && w.Wait.Reason != ""
		timed = timed || g.Spec().Runtime > 0 && g.Live() > 0 || v.Holds.Find(g, hold.Preemption) != nil
	}
	guessable := func() bool { return guess != nil && anyEndUnknown(v.Gangs()) }
	if !waiting || !timed && !guessable() {
		return nil
	}
	f := &Forecast{now: v.Now(), settings: s.Settings(), pasts: s.Pasts(), gangs: map[cluster.GangKey]gang{}, timed: timed, guess: guess}
	f.settings.Unwatched = true
	for q := range v.Queues() {
		if q.Exists() {
			f.queues = append(f.queues, q.Spec)
		}
	}
	for _, n := range v.Nodes() {
		f.nodes = append(f.nodes, node{n.Object(), n.Devices()})
	}
	for g := range v.Gangs() {
		f.gangs[g.Key()] = gang{*g.Spec(), s.Waiting(g), expected(v, g), traitsOf(g)}
	}
	for p := range v.Pods() {
		f.pods = append(f.pods, copyPod(v, p))
	}
	for _, a := range arrivals {
		f.add(a)
	}
	return f
}

func expected(v fit.View, g *cluster.Gang) (pods []cluster.PodSpec) {
	slots := v.Holds.Find(g, hold.Repair).Slots()
	for _, slot := range slots[min(len(g.Pending()), len(slots)):] {
		spec := slot.Like.PodSpec
		if spec.NodeName, spec.Admitted, spec.AdmittedPool = "", "", ""; slot.Housed() {
			spec.NodeName, spec.Admitted = slot.Node.Name, g.Queue().Name
		}
		pods = append(pods, spec)
	}
	return pods
}

func copyPod(v fit.View, p *cluster.Pod) pod {
	copied := pod{PodSpec: p.PodSpec}
	if p.Node() == nil || p.Phase() == cluster.Withdrawn {
		return copied
	}
	copied.NodeName, copied.Started = p.Node().Name, p.RunsSince()
	if p.Queue() != nil {
		copied.Admitted, copied.AdmittedPool = p.Queue().Name, p.Pool().Name
	}
	if p.Phase() == cluster.Leaving {
		copied.GraceEnds = moment.Latest(p.GoneBy(), copied.Evicted)
		if p.Victim() {
			copied.Evicted = v.Now()
		}
	}
	// Once a pod is overdue, its stated run time has turned out to say nothing.
	if ends := p.Ends(); ends.Add(cluster.OverdueAfter).After(v.Now()) && !v.Stuck(p) {
		copied.ends = moment.Latest(ends, v.Now())
	}
	return copied
}
