package core

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// Forecast is a copy of the inputs, which can be played forward without holding up the State.
type Forecast struct {
	now    time.Time
	queues []QueueSpec
	nodes  []*corev1.Node
	gangs  map[GangKey]forecastGang
	pods   []forecastPod
}

type forecastGang struct {
	spec                  GangSpec
	waitingSince, demoted time.Time
	// waiting means that its minimum is in line, and refused that the real plugins find no nodes for it now.
	waiting, refused bool
	// expected is the pods that room is kept for, and that do not exist yet. Node is where that room is.
	expected []PodSpec
}

type forecastPod struct {
	PodSpec
	// ends is zero if unknown.
	ends time.Time
}

// Forecast returns nil if there is nothing to estimate, or nothing to estimate it from.
func (s *State) Forecast() *Forecast {
	s.Settle()
	waiting, timed := false, false
	for _, g := range s.gangs {
		waiting = waiting || g.need() > 0 && g.explanation.Reason != "" && g.queue.line.has(g)
		timed = timed || g.spec.Runtime > 0 && g.live() > 0 || g.hold != nil && g.hold.kind == preempting
	}
	if !waiting || !timed {
		return nil
	}
	f := &Forecast{now: s.now, gangs: make(map[GangKey]forecastGang, len(s.gangs)), pods: make([]forecastPod, 0, len(s.pods))}
	for _, q := range s.queues {
		if q.exists {
			f.queues = append(f.queues, q.QueueSpec)
		}
	}
	for _, n := range s.allNodes() {
		f.nodes = append(f.nodes, n.object)
	}
	for key, g := range s.gangs {
		f.gangs[key] = forecastGang{
			spec: g.spec, waitingSince: g.waitingSince, demoted: g.repair.demoted, expected: g.expected(),
			waiting: g.need() > 0 && g.queue.line.has(g), refused: g.explanation.Reason == v1alpha1.WaitingForNodes,
		}
	}
	for _, p := range s.pods {
		f.pods = append(f.pods, s.forecastPod(p))
	}
	return f
}

func (g *Gang) expected() (pods []PodSpec) {
	if g.hold == nil || g.hold.kind != repairing {
		return nil
	}
	for _, slot := range g.hold.slots[min(len(g.pending), len(g.hold.slots)):] {
		pod := slot.like.PodSpec
		if pod.Node, pod.Admitted = "", ""; slot.node != nil {
			pod.Node, pod.Admitted = slot.node.Name, g.queue.Name
		}
		pods = append(pods, pod)
	}
	return pods
}

func (s *State) forecastPod(p *Pod) forecastPod {
	copied := forecastPod{PodSpec: p.PodSpec}
	if p.node == nil {
		return copied
	}
	copied.Node, copied.Started = p.node.Name, cmp.Or(p.started, p.Started)
	if p.queue != nil {
		copied.Admitted = p.queue.Name
	}
	if p.state == leaving && p.Deadline.IsZero() {
		copied.Evicted, copied.Deadline = s.now, s.now.Add(gracePeriod(p.Object))
	}
	// Once a pod is overdue, its stated run time has turned out to say nothing.
	if ends := cmp.Or(copied.Deadline, p.ends()); ends.Add(overdueAfter).After(s.now) {
		copied.ends = latest(ends, s.now)
	}
	return copied
}

func gracePeriod(pod *corev1.Pod) time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if pod.Spec.TerminationGracePeriodSeconds != nil {
		seconds = min(*pod.Spec.TerminationGracePeriodSeconds, 1<<30)
	}
	return time.Duration(seconds) * time.Second
}

// SetEstimates replaces all estimates.
func (s *State) SetEstimates(starts map[GangKey]time.Time) {
	for key, g := range s.gangs {
		if start := starts[key].Round(time.Second); !start.Equal(g.view.estimate) {
			g.view.estimate, g.view.stale, g.queue.unreported = start, true, true
		}
	}
}
