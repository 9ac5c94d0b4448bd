package cluster

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// MaxMinimum is the largest minimum.
const MaxMinimum = 100_000

// GangKey identifies a gang.
type GangKey struct {
	Kind, Namespace, Name string
	UID                   types.UID
}

// GangName is the name that users see.
func (k GangKey) GangName() string { return k.Kind + "-" + k.Name }

// Compare orders any two keys.
func (k GangKey) Compare(other GangKey) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name),
		cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.UID, other.UID))
}

// GangSpec is what a gang's owner, its pods and its namespace say about it.
type GangSpec struct {
	// Owner gets the gang's events.
	Owner   corev1.ObjectReference
	Created time.Time
	// Labels are the owner's. Users select gangs by them, and no decision reads them.
	Labels labels.Set
	// Problem keeps the gang from starting anything.
	Problem explain.Wait
	// Provisional means that an owner is not known yet, so that even the queue may be wrong.
	Provisional bool

	Queue string
	// User is empty for a gang that belongs to its namespace.
	User string
	// NamespaceQueue is the queue that the namespace names, if any.
	NamespaceQueue  string
	NamespaceLabels labels.Set

	// Minimum is less the successes that count towards it. It is at least the sum of the roles' minimums.
	Minimum int
	// Roles has each name once. A pod whose role it leaves out counts only towards Minimum.
	Roles []Role
	// Succeeded means that some member has.
	Succeeded bool
	// Desired is how many pods the owner wants at once. It is negative when that is not known.
	Desired int
	// Keep is for how many pods, bound or to come, the gang may keep room.
	Keep int
	// Successors is how many more pods the owner will create as members succeed.
	Successors int
	// Unattended means that nothing tells whether an owner will replace the gang, once all its pods are gone.
	Unattended bool
	// CreatesPodsGradually means that the owner creates the rest of the minimum only after some pods have started.
	// Where there are Roles, it is set if any of them comes Later.
	CreatesPodsGradually bool
	// Indivisible means that not even surplus pods are evicted alone.
	Indivisible bool
	// NotPreemptible means that it starts only within its queue's guarantee, and is then no victim.
	NotPreemptible bool
	// Revision is the newest. It is empty for a gang that does not roll out.
	Revision string
	// MinResources stays reserved while the gang runs.
	MinResources resource.Amounts

	// Runtime is zero when unknown. Deadline, if set, ends all members.
	Runtime  time.Duration
	Deadline time.Time
	// RequiredTopology is a node label key. PreferredTopology has such keys, the widest first.
	RequiredTopology  string
	PreferredTopology []string

	// MembersNote is added to the message when members are short, and RoomNote when quota or nodes are.
	MembersNote, RoomNote string
	// Recheck is when the description changes without an event.
	Recheck time.Time
}

// Gang is the pods that start together. Only the Store changes it.
type Gang struct {
	// preempted means that this leader has kept the room of victims for it.
	preempted bool

	key   GangKey
	spec  GangSpec
	queue *quota.Queue

	members map[types.UID]*Pod
	// pending is in the order in which members are placed: the newest revision first, then by StartsFirst.
	pending []*Pod
	phases  [Gone]int
	// live and bound are by the spec's roles.
	live, bound Tally
	// evicting counts the leaving members that Muster evicted.
	evicting int
	// nominated counts the members that have a nominated node.
	nominated int
	// succeeding counts the live members that are known to have succeeded.
	succeeding int
	// priorities and roles count the members that are pending or live, and revisions those that are live.
	priorities resource.Counter[int32]
	roles      resource.Counter[string]
	revisions  resource.Counter[string]
	homes      resource.Counter[home]
	// priority outlasts the members, since a hold can.
	priority int32
	// charged is the sum over the live members, and asks over the pending.
	charged, asks resource.Amounts
	hasRun        bool
	runsSince     time.Time
	// startedProtected is about the run that began at runsSince.
	startedProtected bool
	// optedOut is when it was edited to be not preemptible.
	optedOut time.Time
	// critical counts the live members that are, and leaders the members that lead and use accelerators.
	critical, leaders int
}

// Key never changes.
func (g *Gang) Key() GangKey { return g.key }

// Spec is for reading.
func (g *Gang) Spec() *GangSpec { return &g.spec }

// Queue is where the gang waits, and where its next pods are charged.
func (g *Gang) Queue() *quota.Queue { return g.queue }

// User is whom the gang belongs to.
func (g *Gang) User() string { return cmp.Or(g.spec.User, g.key.Namespace) }

// Expedited returns the queue that lists the gang, or nil, and the gang's place in the lists from 1.
func (g *Gang) Expedited() (by *quota.Queue, place int) {
	return g.queue.Expedited(g.key.Namespace, g.key.GangName)
}

// Asks is the sum of the pending members' requests.
func (g *Gang) Asks() resource.Amounts { return g.asks }

// Members yields in no order.
func (g *Gang) Members() iter.Seq[*Pod] { return maps.Values(g.members) }

// Size counts the members in any phase.
func (g *Gang) Size() int { return len(g.members) }

// Pending is in the order of placement.
func (g *Gang) Pending() []*Pod { return g.pending }

// Count counts the members in a phase.
func (g *Gang) Count(phase Phase) int { return g.phases[phase] }

// Underway counts the live members that are not bound yet.
func (g *Gang) Underway() int { return g.phases[Placed] + g.phases[Binding] }

// Live counts the members that are bound or about to be.
func (g *Gang) Live() int { return g.Underway() + g.phases[Bound] }

// Evicting counts the leaving members that Muster evicted.
func (g *Gang) Evicting() int { return g.evicting }

// Succeeding counts the live members that are known to have succeeded.
func (g *Gang) Succeeding() int { return g.succeeding }

// Priority is the highest of the members that are pending or live.
func (g *Gang) Priority() int32 { return g.priority }

// Charged is the sum over the live members.
func (g *Gang) Charged() resource.Amounts { return g.charged }

// Accelerators counts those of the members that are pending or live.
func (g *Gang) Accelerators() int64 { return g.charged.Accelerators() + g.asks.Accelerators() }

// HasRun means that a member has been bound, since the owner last wanted none.
func (g *Gang) HasRun() bool { return g.hasRun }

// MayBind lets an old revision replace its own pods, but never start anew.
func (g *Gang) MayBind(p *Pod) bool { return g.current(p) || g.revisions[p.Revision] > 0 }

// RollsOut means that members of an old revision are live.
func (g *Gang) RollsOut() bool {
	return g.spec.Revision != "" && g.revisions[g.spec.Revision] < g.Live()
}

func (g *Gang) current(p *Pod) bool { return g.spec.Revision == "" || p.Revision == g.spec.Revision }

// CountOf is for a role that the spec lists.
func (g *Gang) CountOf(role *Role) (live, pending int) {
	live = g.live.All(role.Name)
	return live, g.roles[role.Name] - live
}

// Available counts the members that are live or MayBind, in all and by role.
func (g *Gang) Available() (total int, byRole resource.Counter[string]) {
	total, byRole = g.Live()+len(g.pending), maps.Clone(g.roles)
	for _, p := range slices.Backward(g.pending) {
		if g.current(p) {
			break
		}
		if !g.MayBind(p) {
			total--
			byRole.Add(p.Role, -1)
		}
	}
	return total, byRole
}

// Bindable returns the pending pods that MayBind, in the order of placement.
func (g *Gang) Bindable() []*Pod {
	return slices.DeleteFunc(slices.Clone(g.pending), func(p *Pod) bool { return !g.MayBind(p) })
}

// Barred says why the gang's namespace may not use its queue.
func (g *Gang) Barred() explain.Wait {
	return g.queue.Bars(g.key.Namespace, g.spec.NamespaceLabels, g.spec.NamespaceQueue)
}

// PodsThat is in the order of StartsFirst.
func (g *Gang) PodsThat(test func(*Pod) bool) (pods []*Pod) {
	for _, p := range g.members {
		if test(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, StartsFirst)
	return pods
}

// LivePods is in the order of StartsFirst.
func (g *Gang) LivePods() []*Pod { return g.PodsThat((*Pod).Live) }

func (g *Gang) add(p *Pod) {
	// A new leader may find only pods that are leaving.
	if len(g.priorities) == 0 && p.phase == Leaving && (len(g.members) == 0 || p.Priority > g.priority) {
		g.priority = p.Priority
	}
	g.members[p.Object.UID] = p
	if p.phase == Pending {
		i, _ := slices.BinarySearchFunc(g.pending, p, g.placedFirst)
		g.pending, g.asks = slices.Insert(g.pending, i, p), g.asks.Plus(p.Request)
	}
	if p.Live() {
		g.startedProtected = p.AdmittedProtected || g.startedProtected && !g.runsSince.IsZero()
		g.charged, g.runsSince = g.charged.Plus(p.Charge()), moment.Earliest(g.runsSince, moment.Earliest(p.RunsSince(), p.GangStarted))
	}
	g.count(p, 1)
}

func (g *Gang) remove(p *Pod) {
	delete(g.members, p.Object.UID)
	if p.phase == Pending {
		i, _ := slices.BinarySearchFunc(g.pending, p, g.placedFirst)
		g.pending, g.asks = slices.Delete(g.pending, i, i+1), g.asks.Minus(p.Request)
	}
	if p.Live() {
		g.charged = g.charged.Minus(p.Charge())
	}
	g.count(p, -1)
}

func (g *Gang) count(p *Pod, n int) {
	g.phases[p.phase] += n
	g.tally(p, n)
	if p.phase == Leaving && p.Victim() {
		g.evicting += n
	}
	g.countNomination(p, n)
	if p.Live() && p.succeeded {
		g.succeeding += n
	}
	if p.Live() && p.Critical {
		g.critical += n
	}
	if p.Leads && p.UsesAccelerators() {
		g.leaders += n
	}
	if p.Live() && p.Revision != "" {
		g.revisions.Add(p.Revision, n)
	}
	if p.Live() && p.UsesAccelerators() {
		g.homes.Add(home{p.runsIn(), p.Revision, p.Role}, n)
	}
	if p.phase == Pending || p.Live() {
		g.priorities.Add(p.Priority, n)
		g.roles.Add(p.Role, n)
	}
}

func (g *Gang) countNomination(p *Pod, n int) {
	if g != nil && p.Nominated != "" {
		g.nominated += n
	}
}

// AnyNominated reports whether a member has a nominated node.
func (g *Gang) AnyNominated() bool { return g.nominated > 0 }

func (g *Gang) placedFirst(a, b *Pod) int {
	if c := ordering.TrueFirst(g.current(a), g.current(b)); c != 0 {
		return c
	}
	return StartsFirst(a, b)
}
