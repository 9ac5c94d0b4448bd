package core

import (
	"cmp"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
	// refused means that the real plugins find no nodes for it now.
	refused bool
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
		f.gangs[key] = forecastGang{g.spec, g.waitingSince, g.repair.demoted, g.explanation.Reason == v1alpha1.WaitingForNodes}
	}
	for _, p := range s.pods {
		f.pods = append(f.pods, s.forecastPod(p))
	}
	return f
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

// Play runs the scheduler's own decisions on a simulated clock for as long as more allows, and returns when the
// waiting gangs start. Pods end when they are expected to; those with no run time never do, and nothing new arrives.
func (f *Forecast) Play(more func() bool) map[GangKey]time.Time {
	sim := f.simulation()
	for more() && sim.waiting > 0 {
		if t := sim.Next(); t != nil {
			sim.take(t)
		} else if !sim.advance() {
			break
		}
	}
	return sim.starts
}

type simulation struct {
	*State
	forecast *Forecast
	placer   *arithmetic
	// exits is sorted, the latest first.
	exits   []exit
	waiting int
	starts  map[GangKey]time.Time
}

type exit struct {
	at  time.Time
	uid types.UID
}

func laterFirst(a, b exit) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(b.uid, a.uid)) }

func (f *Forecast) simulation() *simulation {
	sim := &simulation{forecast: f, starts: map[GangKey]time.Time{}}
	sim.State = New(func(key GangKey, _ iter.Seq[*Pod]) GangSpec { return f.gangs[key].spec })
	sim.placer = newArithmetic(sim.State)
	sim.Advance(f.now)
	for _, q := range f.queues {
		sim.SetQueue(q)
	}
	for _, n := range f.nodes {
		sim.SetNode(n)
	}
	for _, p := range f.pods {
		sim.SetPod(p.PodSpec)
		if !p.ends.IsZero() {
			sim.exits = append(sim.exits, exit{p.ends, p.Object.UID})
		}
	}
	slices.SortFunc(sim.exits, laterFirst)
	for key, g := range sim.gangs {
		g.waitingSince, g.repair.demoted = f.gangs[key].waitingSince, f.gangs[key].demoted
	}
	sim.Lead()
	for _, g := range sim.gangs {
		if g.need() > 0 && g.queue.line.has(g) {
			sim.waiting++
		}
	}
	return sim
}

func (sim *simulation) exitAt(at time.Time, uid types.UID) {
	i, _ := slices.BinarySearchFunc(sim.exits, exit{at, uid}, laterFirst)
	sim.exits = slices.Insert(sim.exits, i, exit{at, uid})
}

func (sim *simulation) take(t *Turn) {
	g := t.gang
	starting := g.need() > 0
	placed := sim.Admit(t, sim.placer, time.Minute)
	if placed == nil {
		sim.MakeRoom(t, sim.placer, nil)
	}
	for _, uid := range placed {
		sim.Arrive(uid)
	}
	// What keeps this gang waiting is beyond arithmetic, so nothing can be said of it.
	mistaken := sim.forecast.gangs[g.key].refused && sim.now.Equal(sim.forecast.now)
	for _, uid := range placed {
		p := sim.pods[uid]
		spec := p.PodSpec
		spec.Node, spec.Admitted, spec.Started = p.node.Name, p.queue.Name, sim.now
		sim.SetPod(spec)
		if ends := p.ends(); mistaken {
			sim.exitAt(sim.now, uid)
		} else if !ends.IsZero() {
			sim.exitAt(latest(ends, sim.now), uid)
		}
	}
	if placed != nil && starting {
		sim.waiting--
		if !mistaken {
			sim.starts[g.key] = sim.now
		}
	}
	for _, eviction := range sim.TakeEffects().Evictions {
		for _, victims := range eviction.Victims {
			for _, pod := range victims.Pods {
				sim.exitAt(sim.now.Add(gracePeriod(pod)), pod.UID)
			}
		}
	}
}

// advance goes on to the next exit or alarm. It returns false once no pod will end.
func (sim *simulation) advance() bool {
	if len(sim.exits) == 0 {
		return false
	}
	sim.Advance(latest(sim.now, earliest(sim.Due(), sim.exits[len(sim.exits)-1].at)))
	for len(sim.exits) > 0 && !sim.exits[len(sim.exits)-1].at.After(sim.now) {
		uid := sim.exits[len(sim.exits)-1].uid
		sim.exits = sim.exits[:len(sim.exits)-1]
		if p := sim.pods[uid]; p != nil {
			if p.live() {
				sim.Succeeded(p.Gang, uid)
			}
			sim.RemovePod(uid)
		}
	}
	return true
}

// SetEstimates replaces all estimates.
func (s *State) SetEstimates(starts map[GangKey]time.Time) {
	for key, g := range s.gangs {
		if start := starts[key].Round(time.Second); !start.Equal(g.view.estimate) {
			g.view.estimate, g.view.stale, g.queue.unreported = start, true, true
		}
	}
}
