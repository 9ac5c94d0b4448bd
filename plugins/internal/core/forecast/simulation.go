package forecast

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/moment"
)

// Play runs the scheduler's own decisions on a simulated clock for as long as more allows, and returns when the
// waiting gangs start. Pods end when they are expected to; those with no run time never do, and no new gang arrives.
func (f *Forecast) Play(more func() bool) map[cluster.GangKey]time.Time {
	return f.simulation(nil).play(more)
}

func (sim *simulation) play(more func() bool) map[cluster.GangKey]time.Time {
	for more() && sim.wanted() && !sim.circles() {
		t := sim.Next()
		if sim.endVictims(); t != nil {
			sim.take(t)
			sim.spend()
		} else if !sim.advance() {
			break
		}
	}
	return sim.starts
}

// simulation plays the kubelets and the controllers around a State of its own.
type simulation struct {
	*engine.State
	forecast *Forecast
	guess    Guess
	specs    map[cluster.GangKey]*cluster.GangSpec
	placer   *fit.Arithmetic
	// events is sorted, the latest first.
	events  []event
	created int
	// alarms counts the steps since the last event.
	alarms int
	// evictions counts the gangs that were evicted since a start was last found.
	evictions int
	// effort is that of the turns so far.
	effort int
	// waiting has the gangs of the forecast whose start is still to be found.
	waiting sets.Set[cluster.GangKey]
	starts  map[cluster.GangKey]time.Time
}

// event is the exit of a pod or, if follows is set, its owner's answer to that.
type event struct {
	at      time.Time
	uid     types.UID
	follows *cluster.PodSpec
}

func laterFirst(a, b event) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(b.uid, a.uid)) }

// ownerDelay is how long a Job takes to create a pod for one that has ended. Waiting gangs get the room meanwhile.
const ownerDelay = time.Second

func (f *Forecast) simulation(guess Guess) *simulation {
	sim := &simulation{forecast: f, guess: guess, specs: make(map[cluster.GangKey]*cluster.GangSpec, len(f.gangs)), waiting: sets.New[cluster.GangKey](), starts: map[cluster.GangKey]time.Time{}}
	sim.State = engine.New(func(key cluster.GangKey, _ iter.Seq[*cluster.Pod]) cluster.GangSpec { return *sim.specs[key] })
	sim.placer = fit.NewArithmetic(sim.View().View)
	sim.Configure(f.settings)
	sim.Advance(f.now)
	for _, q := range f.queues {
		sim.SetQueue(q)
	}
	for _, n := range f.nodes {
		sim.SetDevices(n.object.Name, n.devices)
		sim.SetNode(n.object)
	}
	for _, p := range f.pods {
		sim.SetPod(p.PodSpec)
		if !p.ends.IsZero() {
			sim.events = append(sim.events, event{at: p.ends, uid: p.Object.UID})
		}
		if exit, guessed := sim.guessedExit(p.PodSpec); guessed && p.NodeName != "" {
			sim.events = append(sim.events, exit)
		}
	}
	slices.SortFunc(sim.events, laterFirst)
	for key, g := range f.gangs {
		if sim.specs[key] = &g.spec; g.InLine {
			sim.waiting.Insert(key)
		}
		for _, pod := range g.expected {
			sim.create(pod)
		}
	}
	for g := range sim.View().Gangs() {
		sim.Resume(g, f.gangs[g.Key()].Waiting)
	}
	sim.RestorePasts(f.pasts)
	sim.Lead()
	return sim
}

func (sim *simulation) schedule(e event) {
	i, _ := slices.BinarySearchFunc(sim.events, e, laterFirst)
	sim.events = slices.Insert(sim.events, i, e)
}

// create adds a pod like another. If that names a node, it runs there from now.
func (sim *simulation) create(like cluster.PodSpec) {
	object := *like.Object
	sim.created++
	object.UID, object.CreationTimestamp = types.UID(fmt.Sprint("simulated-", sim.created)), metav1.NewTime(sim.View().Now())
	like.Object, like.Revision = &object, sim.specs[like.GangKey].Revision
	like.Nominated, like.Repairs, like.GraceEnds, like.Evicted = "", false, time.Time{}, time.Time{}
	if like.NodeName == "" {
		sim.SetPod(like)
	} else {
		sim.run(like)
	}
}

func (sim *simulation) run(pod cluster.PodSpec) {
	pod.Started = sim.View().Now()
	sim.SetPod(pod)
	if exit, guessed := sim.guessedExit(pod); guessed {
		exit.at = sim.rounded(exit.at)
		sim.schedule(exit)
	}
	if spec := sim.specs[pod.GangKey]; spec.Runtime > 0 {
		sim.schedule(event{at: moment.Latest(sim.View().Now(), moment.Earliest(sim.rounded(sim.View().Now().Add(spec.Runtime)), spec.Deadline)), uid: pod.Object.UID})
	}
}

func (sim *simulation) take(t *engine.Turn) {
	if placed := sim.Admit(t, sim.placer, time.Minute); placed != nil {
		sim.bind(sim.View().Gang(t.Gang()), placed)
	} else {
		sim.MakeRoom(t, sim.placer, nil)
	}
	sim.endVictims()
}

// circles means that gangs take turns at their maxRuntime, and that none of those which still wait gets one.
func (sim *simulation) circles() bool { return sim.evictions > 4*len(sim.specs) }

func (sim *simulation) endVictims() {
	for _, eviction := range sim.TakeEffects().Evictions {
		sim.evictions += len(eviction.Victims)
		for _, victims := range eviction.Victims {
			for _, pod := range victims.Pods {
				sim.schedule(event{at: sim.Pod(pod.UID).GoneBy(), uid: pod.UID})
			}
		}
	}
}

// bind starts the placed members, and with them the rest of the minimum that their owner has yet to create.
func (sim *simulation) bind(g *cluster.Gang, placed []types.UID) {
	for _, uid := range placed {
		sim.Arrive(uid)
	}
	for _, uid := range placed {
		p := sim.Pod(uid)
		pod := p.PodSpec
		pod.NodeName, pod.Admitted, pod.AdmittedPool = p.Node().Name, p.Queue().Name, p.Pool().Name
		sim.run(pod)
	}
	if sim.forecast.gangs[g.Key()].Wait.Reason == v1alpha1.WaitingForNodes && sim.View().Now().Equal(sim.forecast.now) {
		sim.disregard(g)
		return
	}
	if g.Spec().CreatesPodsGradually && g.Need() > 0 {
		for _, pod := range expected(sim.View(), g) {
			sim.create(pod)
		}
	}
	if sim.waiting.Has(g.Key()) {
		sim.waiting.Delete(g.Key())
		sim.starts[g.Key()], sim.evictions = sim.View().Now(), 0
	}
}

// disregard is for a gang that fits by arithmetic, but not in fact. Nothing can be said of it, or of those that it blocks.
func (sim *simulation) disregard(g *cluster.Gang) {
	gangs := []*cluster.Gang{g}
	if g.Queue().Strict && sim.waiting.Has(g.Key()) {
		for other := range sim.View().Gangs() {
			if other.Queue() == g.Queue() && other.Live() == 0 && sim.Waiting(g).Place.Compare(sim.Waiting(other).Place) < 0 {
				gangs = append(gangs, other)
			}
		}
	}
	for _, g := range gangs {
		sim.waiting.Delete(g.Key())
		sim.specs[g.Key()].Keep = 0
		for _, p := range slices.Collect(g.Members()) {
			if p.Waiting() || p.RunsSince().Equal(sim.View().Now()) {
				sim.RemovePod(p.Object.UID)
			}
		}
	}
}

// maxAlarms is how many the simulation stops for between two events, beyond one for each gang. A reservation may be
// released and made again every hour of the year that a pod takes to exit.
const maxAlarms = 64

// advance goes on to the next event or alarm. It returns false once nothing more will happen.
func (sim *simulation) advance() bool {
	var next time.Time
	if len(sim.events) > 0 {
		next = sim.events[len(sim.events)-1].at
	}
	// With no pod left to end, only a minRuntime or a maxRuntime can still start a gang.
	if sim.alarms++; sim.alarms <= maxAlarms+len(sim.specs) && (!next.IsZero() || sim.View().Tree().Timed()) {
		next = moment.Earliest(next, sim.Due())
	}
	if next.IsZero() {
		return false
	}
	sim.Advance(moment.Latest(sim.View().Now(), next))
	for len(sim.events) > 0 && !sim.events[len(sim.events)-1].at.After(sim.View().Now()) {
		e := sim.events[len(sim.events)-1]
		sim.events, sim.alarms = sim.events[:len(sim.events)-1], 0
		if e.follows != nil {
			sim.replace(*e.follows)
		} else if p := sim.Pod(e.uid); p != nil {
			sim.exit(p)
		}
	}
	return true
}

func (sim *simulation) exit(p *cluster.Pod) {
	uid, spec := p.Object.UID, sim.specs[p.GangKey]
	followed := spec != nil && p.Replaced && (p.Victim() || p.Live() && spec.Successors > 0)
	if followed {
		sim.schedule(event{at: sim.View().Now().Add(ownerDelay), uid: uid, follows: new(p.PodSpec)})
	}
	if p.Live() {
		spec.Roles = withSuccess(spec.Roles, p.Role, spec.Successors > 0)
		if spec.Successors > 0 {
			spec.Successors--
		} else if spec.Keep--; spec.Desired > 0 {
			spec.Desired--
			spec.Minimum = min(spec.Minimum, spec.Desired)
		} else if spec.Desired < 0 {
			spec.Minimum = max(1, min(spec.Minimum, spec.Keep))
		}
		sim.Succeeded(p.GangKey, uid)
	}
	sim.RemovePod(uid)
}

// replace creates a pod for one that has gone, if the owner is still short of it.
func (sim *simulation) replace(gone cluster.PodSpec) {
	spec, have := sim.specs[gone.GangKey], 0
	if g := sim.View().Gang(gone.GangKey); g != nil {
		have = g.Size() - g.Count(cluster.Leaving)
	}
	if have < spec.Keep && !sim.View().Passed(spec.Deadline) {
		gone.NodeName, gone.Admitted, gone.BackfillUntil = "", "", time.Time{}
		sim.create(gone)
	}
}

// withSuccess returns a copy of the roles in which one more member of one has succeeded.
func withSuccess(roles []cluster.Role, name string, followed bool) []cluster.Role {
	roles = slices.Clone(roles)
	for i := range roles {
		if role := &roles[i]; role.Name == name {
			if role.Succeeded = true; !followed {
				role.Keep, role.Desired = role.Keep-1, max(role.Desired-1, min(role.Desired, 0))
				role.Minimum = max(0, min(role.Minimum, role.Keep))
			}
		}
	}
	return roles
}
