// Package core makes every decision of Muster: quota, order, holds and victims.
//
// It has no client, informer, lock or clock. Events go in through the Set and Remove methods. Next names the gang
// whose turn it is, Admit and MakeRoom try it with a Placer, and whatever has to be done elsewhere comes out as Effects.
package core

import (
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

// Describer says what a gang is. It gets the gang's pods, and the lost ones for which room is kept, in no order.
type Describer func(key GangKey, pods iter.Seq[*Pod]) GangSpec

// State is everything that the scheduler knows.
type State struct {
	describe Describer
	now      time.Time
	// Only the leader keeps holds and has effects. The others just follow the events.
	leading bool

	pods   map[types.UID]*Pod
	gangs  map[GangKey]*Gang
	queues map[string]*Queue
	nodes  map[string]*Node
	// namesakes has the gangs that users see under one name.
	namesakes map[types.NamespacedName][]*Gang

	roots     []*Queue
	treeStale bool
	cluster   cluster

	// holds is in the order in which they were made.
	holds []*hold
	// floored has the gangs with a Floor.
	floored map[*Gang]struct{}
	// heldStale means that Queue.held, Queue.reserved and floors need computing again.
	heldStale bool
	floors    Amounts

	unsettled  []*Gang
	recovering []*Gang
	alarms     alarms

	// epoch grows whenever a gang that did not fit might. A gang is tried once in an epoch.
	epoch uint64
	// horizon grows whenever a gang might fit that would not have, even once all finite pods had ended.
	horizon uint64
	// era grows when room changes by other means than Muster's evictions.
	era uint64
	// failures is what the trials of this epoch say about identical gangs.
	failures map[signature]explanation
	// watchful means that some gang may be helped by another's start, which otherwise begins no epoch.
	watchful  bool
	nextEpoch time.Time

	effects Effects
	report  report
}

// New returns an empty State that does not lead.
func New(describe Describer) *State {
	s := &State{
		describe:  describe,
		pods:      map[types.UID]*Pod{},
		gangs:     map[GangKey]*Gang{},
		queues:    map[string]*Queue{},
		nodes:     map[string]*Node{},
		namesakes: map[types.NamespacedName][]*Gang{},
		floored:   map[*Gang]struct{}{},
		failures:  map[signature]explanation{},
		epoch:     1,
		horizon:   1,
		era:       1,
	}
	s.queue(v1alpha1.DefaultQueue)
	return s
}

// Advance sets the time.
func (s *State) Advance(now time.Time) { s.now = now }

// Wake has every waiting gang tried again.
func (s *State) Wake() {
	s.epoch++
	s.watchful, s.nextEpoch = false, time.Time{}
	clear(s.failures)
}

// wakeDelay gathers the events that help a waiting gang only now and then, so that a burst of them costs few trials.
const wakeDelay = 250 * time.Millisecond

// WakeSoon is Wake for such an event.
func (s *State) WakeSoon() {
	if s.nextEpoch.IsZero() {
		s.nextEpoch = s.now.Add(wakeDelay)
	}
}

// Reconsider is for a change to something that only the Placer reads, such as a volume or a device.
func (s *State) Reconsider() {
	s.horizon++
	s.WakeSoon()
}

func (s *State) widenHorizon() {
	s.horizon++
	s.Wake()
}

// Settle works the events so far into the gangs, and does what was due by now.
func (s *State) Settle() {
	if !s.nextEpoch.IsZero() && !s.now.Before(s.nextEpoch) {
		s.Wake()
	}
	s.ringAlarms()
	for len(s.unsettled) > 0 || s.treeStale {
		s.buildTree()
		gangs := s.unsettled
		s.unsettled = nil
		for _, g := range gangs {
			s.settle(g)
		}
	}
	s.sumHolds()
}

// Due returns when Settle next has something to do without an event. It is zero for never.
func (s *State) Due() time.Time {
	if len(s.alarms) == 0 {
		return s.nextEpoch
	}
	return earliest(s.nextEpoch, s.alarms[0].alarm)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Effects is what has to be done outside.
type Effects struct {
	// Explain has the gangs whose pending pods may need another condition or nomination.
	Explain []GangKey
	// Started has the gangs whose minimum is now bound.
	Started   []Start
	Evictions []Eviction
	Expired   []Expiry
	// Unrecorded has the pods that were created bound, and lack the record of their queue.
	Unrecorded    []Charge
	Dropped       []GangKey
	DroppedQueues []string
}

// Subject names a gang outside the core.
type Subject struct {
	Key   GangKey
	Owner corev1.ObjectReference
	Queue string
}

// Start is the start of a gang.
type Start struct {
	Subject
	Members int
	Waited  time.Duration
}

// Expiry is the end of a repair that did not finish.
type Expiry struct {
	Subject
	Timeout       time.Duration
	Live, Minimum int
	// Evicted means that the rest of the gang goes.
	Evicted bool
}

// Charge is a pod and the queue that it is charged to.
type Charge struct {
	Pod   *corev1.Pod
	Queue string
}

// TakeEffects returns the effects since its last call.
func (s *State) TakeEffects() Effects {
	effects := s.effects
	s.effects = Effects{}
	return effects
}
