package core

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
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

func (k GangKey) compare(other GangKey) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name),
		cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.UID, other.UID))
}

// GangSpec is what a gang's owner, its pods and its namespace say about it.
type GangSpec struct {
	// Owner gets the gang's events.
	Owner   corev1.ObjectReference
	Created time.Time
	// Problem keeps the gang from starting anything.
	Problem Wait
	// Provisional means that an owner is not known yet, so that even the queue may be wrong.
	Provisional bool

	Queue string
	// NamespaceQueue is the queue that the namespace names, if any.
	NamespaceQueue  string
	NamespaceLabels labels.Set

	// Minimum is less the successes that count towards it.
	Minimum int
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
	// Ahead means that the owner creates the rest of the minimum only after some pods have started.
	Ahead bool
	// Indivisible means that not even surplus pods are evicted alone.
	Indivisible bool
	// Revision is the newest. It is empty for a gang that does not roll out.
	Revision string
	// Floor stays reserved while the gang runs.
	Floor Amounts

	// Runtime is zero when unknown. Deadline, if set, ends all members.
	Runtime  time.Duration
	Deadline time.Time
	// RequiredTopology and PreferredTopology are node label keys.
	RequiredTopology, PreferredTopology string

	// MembersNote is added to the message when members are short, and RoomNote when quota or nodes are.
	MembersNote, RoomNote string
	// Recheck is when the description changes without an event.
	Recheck time.Time
}

// Gang is the pods that start together.
type Gang struct {
	key   GangKey
	spec  GangSpec
	queue *Queue

	members map[types.UID]*Pod
	// pending is in the order in which members are placed: the newest revision first, then the oldest pod.
	pending                       []*Pod
	gated, placed, bound, leaving int
	// evicting counts the leaving members that Muster evicted.
	evicting int
	// stranded counts the placed members whose node is lost.
	stranded int
	// priorities counts the members that are not leaving, and revisions those that are live.
	priorities counter[int32]
	revisions  counter[string]
	// priority outlasts the members, since a hold can.
	priority int32
	// charged is the request of the live members.
	charged Amounts

	hold *hold
	// starting is the plan for its minimum, until that is open or all its members have turned back.
	starting *Plan
	// started means that a member has been bound, and running that the minimum is now.
	started, running bool
	// waitingSince is set from when the gang is first seen waiting until its minimum is bound.
	waitingSince time.Time
	repair       repair
	attempts     attempts
	explanation  explanation
	view         view

	alarm      time.Time
	alarmIndex int

	undescribed, unsettled, unrecorded bool
}

func (s *State) gang(key GangKey) *Gang {
	g := s.gangs[key]
	if g == nil {
		g = &Gang{key: key, queue: s.queue(v1alpha1.DefaultQueue), members: map[types.UID]*Pod{}, undescribed: true}
		g.queue.gangs[g] = struct{}{}
		s.gangs[key] = g
		s.namesakes[g.visibleName()] = append(s.namesakes[g.visibleName()], g)
	}
	return g
}

func (g *Gang) visibleName() types.NamespacedName {
	return types.NamespacedName{Namespace: g.key.Namespace, Name: g.key.GangName()}
}

func (g *Gang) subject() Subject {
	return Subject{Key: g.key, Owner: g.spec.Owner, Queue: g.queue.Name}
}

// Redescribe is for a change to what the Describer would say of a gang.
func (s *State) Redescribe(key GangKey) {
	if g := s.gangs[key]; g != nil {
		g.undescribed = true
		s.unsettle(g)
	}
}

// RedescribeAll is Redescribe for the gangs that pass the test.
func (s *State) RedescribeAll(test func(GangKey) bool) {
	for key := range s.gangs {
		if test(key) {
			s.Redescribe(key)
		}
	}
}

// Members returns a gang's pods in no order.
func (s *State) Members(key GangKey) (members []*Pod) {
	if g := s.gangs[key]; g != nil {
		for _, p := range g.members {
			members = append(members, p)
		}
	}
	return members
}

func (g *Gang) add(p *Pod) {
	g.members[p.Object.UID] = p
	if p.state == pending {
		i, _ := slices.BinarySearchFunc(g.pending, p, g.placedFirst)
		g.pending = slices.Insert(g.pending, i, p)
	}
	g.count(p, 1)
}

func (g *Gang) remove(p *Pod) {
	delete(g.members, p.Object.UID)
	if p.state == pending {
		i, _ := slices.BinarySearchFunc(g.pending, p, g.placedFirst)
		g.pending = slices.Delete(g.pending, i, i+1)
	}
	g.count(p, -1)
}

func (g *Gang) count(p *Pod, n int) {
	switch p.state {
	case gated:
		g.gated += n
	case placed:
		g.placed += n
	case bound:
		g.bound += n
	case leaving:
		g.leaving += n
		if p.victim() {
			g.evicting += n
		}
		return
	}
	g.priorities.add(p.Priority, n)
	if p.live() && p.Revision != "" {
		g.revisions.add(p.Revision, n)
	}
}

func (g *Gang) placedFirst(a, b *Pod) int {
	if c := trueFirst(g.current(a), g.current(b)); c != 0 {
		return c
	}
	return olderFirst(a, b)
}

func (g *Gang) current(p *Pod) bool { return g.spec.Revision == "" || p.Revision == g.spec.Revision }

// mayBind lets an old revision replace its own pods, but never start anew.
func (g *Gang) mayBind(p *Pod) bool { return g.current(p) || g.revisions[p.Revision] > 0 }

func (g *Gang) live() int { return g.placed + g.bound }

// minimum follows a gang that was scaled down after it had started.
func (g *Gang) minimum() int {
	if g.started && g.spec.Desired >= 0 {
		return max(1, min(g.spec.Minimum, g.spec.Desired))
	}
	return max(1, g.spec.Minimum)
}

// need is how many more members have to be placed together.
func (g *Gang) need() int { return max(0, g.minimum()-g.live()) }

// livePods returns the live members, the oldest first.
func (g *Gang) livePods() []*Pod { return g.podsThat((*Pod).live) }

func (g *Gang) podsThat(test func(*Pod) bool) (pods []*Pod) {
	for _, p := range g.members {
		if test(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, olderFirst)
	return pods
}

// withinFloor reports whether the floor has room for the request, on top of that much.
func (g *Gang) withinFloor(charged, request Amounts) (within bool) {
	for _, a := range g.spec.Floor {
		if asked := request.Get(a.Name); asked > 0 {
			if charged.Get(a.Name)+asked > a.Value {
				return false
			}
			within = true
		}
	}
	return within
}
