package core

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Play runs the scheduler's own decisions on a simulated clock for as long as more allows, and returns when the
// waiting gangs start. Pods end when they are expected to; those with no run time never do, and no new gang arrives.
func (f *Forecast) Play(more func() bool) map[GangKey]time.Time {
	sim := f.simulation()
	for more() && len(sim.waiting) > 0 {
		if t := sim.Next(); t != nil {
			sim.take(t)
		} else if !sim.advance() {
			break
		}
	}
	return sim.starts
}

// simulation plays the kubelets and the controllers around a State of its own.
type simulation struct {
	*State
	forecast *Forecast
	specs    map[GangKey]*GangSpec
	placer   *arithmetic
	// events is sorted, the latest first.
	events  []event
	created int
	// waiting has the gangs of the forecast whose start is still to be found.
	waiting sets.Set[GangKey]
	starts  map[GangKey]time.Time
}

// event is the exit of a pod or, if follows is set, its owner's answer to that.
type event struct {
	at      time.Time
	uid     types.UID
	follows *PodSpec
}

func laterFirst(a, b event) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(b.uid, a.uid)) }

// ownerDelay is how long a Job takes to create a pod for one that has ended. Waiting gangs get the room meanwhile.
const ownerDelay = time.Second

func (f *Forecast) simulation() *simulation {
	sim := &simulation{forecast: f, specs: make(map[GangKey]*GangSpec, len(f.gangs)), waiting: sets.New[GangKey](), starts: map[GangKey]time.Time{}}
	sim.State = New(func(key GangKey, _ iter.Seq[*Pod]) GangSpec { return *sim.specs[key] })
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
			sim.events = append(sim.events, event{at: p.ends, uid: p.Object.UID})
		}
	}
	slices.SortFunc(sim.events, laterFirst)
	for key, g := range f.gangs {
		if sim.specs[key] = &g.spec; g.waiting {
			sim.waiting.Insert(key)
		}
		for _, pod := range g.expected {
			sim.create(pod)
		}
	}
	for key, g := range sim.gangs {
		g.waitingSince, g.repair.demoted = f.gangs[key].waitingSince, f.gangs[key].demoted
	}
	sim.Lead()
	return sim
}

func (sim *simulation) schedule(e event) {
	i, _ := slices.BinarySearchFunc(sim.events, e, laterFirst)
	sim.events = slices.Insert(sim.events, i, e)
}

// create adds a pod like another. If that names a node, it runs there from now.
func (sim *simulation) create(like PodSpec) {
	object := *like.Object
	sim.created++
	object.UID, object.CreationTimestamp = types.UID(fmt.Sprint("simulated-", sim.created)), metav1.NewTime(sim.now)
	like.Object, like.Revision = &object, sim.specs[like.Gang].Revision
	like.Nominated, like.Deadline, like.Evicted = "", time.Time{}, time.Time{}
	if like.Node == "" {
		sim.SetPod(like)
	} else {
		sim.run(like)
	}
}

func (sim *simulation) run(pod PodSpec) {
	pod.Started = sim.now
	sim.SetPod(pod)
	if spec := sim.specs[pod.Gang]; spec.Runtime > 0 {
		sim.schedule(event{at: latest(sim.now, earliest(sim.now.Add(spec.Runtime), spec.Deadline)), uid: pod.Object.UID})
	}
}

func (sim *simulation) take(t *Turn) {
	if placed := sim.Admit(t, sim.placer, time.Minute); placed != nil {
		sim.bind(t.gang, placed)
	} else {
		sim.MakeRoom(t, sim.placer, nil)
	}
	for _, eviction := range sim.TakeEffects().Evictions {
		for _, victims := range eviction.Victims {
			for _, pod := range victims.Pods {
				sim.schedule(event{at: sim.now.Add(gracePeriod(pod)), uid: pod.UID})
			}
		}
	}
}

// bind starts the placed members, and with them the rest of the minimum that their owner has yet to create.
func (sim *simulation) bind(g *Gang, placed []types.UID) {
	for _, uid := range placed {
		sim.Arrive(uid)
	}
	for _, uid := range placed {
		p := sim.pods[uid]
		pod := p.PodSpec
		pod.Node, pod.Admitted = p.node.Name, p.queue.Name
		sim.run(pod)
	}
	if sim.forecast.gangs[g.key].refused && sim.now.Equal(sim.forecast.now) {
		sim.disregard(g)
		return
	}
	if g.spec.Ahead && g.need() > 0 {
		for _, pod := range g.expected() {
			sim.create(pod)
		}
	}
	if sim.waiting.Has(g.key) {
		sim.waiting.Delete(g.key)
		sim.starts[g.key] = sim.now
	}
}

// disregard is for a gang that fits by arithmetic, but not in fact. Nothing can be said of it, or of those that it blocks.
func (sim *simulation) disregard(g *Gang) {
	gangs := []*Gang{g}
	if g.queue.Strict && sim.waiting.Has(g.key) {
		for other := range g.queue.gangs {
			if other.live() == 0 && g.ahead(other) {
				gangs = append(gangs, other)
			}
		}
	}
	for _, g := range gangs {
		sim.waiting.Delete(g.key)
		sim.specs[g.key].Keep = 0
		for _, p := range slices.Collect(maps.Values(g.members)) {
			if p.Pending() || p.started.Equal(sim.now) {
				sim.RemovePod(p.Object.UID)
			}
		}
	}
}

// advance goes on to the next event or alarm. It returns false once no pod will end.
func (sim *simulation) advance() bool {
	if len(sim.events) == 0 {
		return false
	}
	sim.Advance(latest(sim.now, earliest(sim.Due(), sim.events[len(sim.events)-1].at)))
	for len(sim.events) > 0 && !sim.events[len(sim.events)-1].at.After(sim.now) {
		e := sim.events[len(sim.events)-1]
		sim.events = sim.events[:len(sim.events)-1]
		if e.follows != nil {
			sim.replace(*e.follows)
		} else if p := sim.pods[e.uid]; p != nil {
			sim.exit(p)
		}
	}
	return true
}

func (sim *simulation) exit(p *Pod) {
	uid, spec := p.Object.UID, sim.specs[p.Gang]
	followed := spec != nil && p.Replaced && (p.victim() || p.live() && spec.Successors > 0)
	if followed {
		sim.schedule(event{at: sim.now.Add(ownerDelay), uid: uid, follows: new(p.PodSpec)})
	}
	if p.live() {
		if spec.Successors > 0 {
			spec.Successors--
		} else if spec.Keep--; spec.Desired > 0 {
			spec.Desired--
			spec.Minimum = min(spec.Minimum, spec.Desired)
		} else if spec.Desired < 0 {
			spec.Minimum = max(1, min(spec.Minimum, spec.Keep))
		}
		sim.Succeeded(p.Gang, uid)
	}
	sim.RemovePod(uid)
}

// replace creates a pod for one that has gone, if the owner is still short of it.
func (sim *simulation) replace(gone PodSpec) {
	spec, have := sim.specs[gone.Gang], 0
	if g := sim.gangs[gone.Gang]; g != nil {
		have = len(g.members) - g.leaving
	}
	if have < spec.Keep && !sim.passed(spec.Deadline) {
		gone.Node, gone.Admitted, gone.BackfillUntil = "", "", time.Time{}
		sim.create(gone)
	}
}
