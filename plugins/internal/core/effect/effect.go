// Package effect is what the core has decided, and others have to write or announce.
package effect

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// Set is what has to be done outside.
type Set struct {
	// Explain has the gangs whose pending pods may need another condition or nomination.
	Explain []cluster.GangKey
	// Placed has the gangs whose minimum has got its nodes, and Reserved those that room is now kept for.
	Placed, Reserved []Grant
	// Started has the gangs whose minimum is now bound.
	Started   []Start
	Evictions []Eviction
	Expired   []Expiry
	Expedited []Expediting
	// Unrecorded has the pods that are bound, and lack the record of their queue or their pool.
	Unrecorded    []Charge
	Dropped       []cluster.GangKey
	DroppedQueues []string
}

// Subject names a gang outside the core.
type Subject struct {
	Key         cluster.GangKey
	Owner       corev1.ObjectReference
	Queue, User string
}

// Grant is room that a gang has got for some pods, and how.
type Grant struct {
	Subject
	Pods   int
	Reason string
}

// Start is the start of a gang.
type Start struct {
	Subject
	Members int
	Waited  time.Duration
}

// Eviction is pods that have to go.
type Eviction struct {
	// Preemptor is zero if they go for their own gang's sake.
	Preemptor Subject
	// Nominee is one of the preemptor's pods. Its nomination tells the next leader whom the room is for.
	Nominee Notice
	Victims []Victims
	// MaxGracePeriod is the longest that any gets to exit.
	MaxGracePeriod time.Duration
}

// Victims are the evicted pods of one gang.
type Victims struct {
	Subject
	Cause preempt.Cause
	Pods  []*corev1.Pod
	// Whole means that none of the gang stays.
	Whole bool
}

// Expiry is the end of a repair that did not finish.
type Expiry struct {
	Subject
	Timeout       time.Duration
	Live, Minimum int
	// Evicted means that the rest of the gang goes.
	Evicted bool
}

// Expediting is that a gang in line has been moved to the front.
type Expediting struct {
	Subject
	// By is the queue that lists it.
	By string
}

// Charge is a pod and what it is charged to.
type Charge struct {
	Pod *corev1.Pod
	// Pool is empty for a node that is in none.
	Queue, Pool string
}

// Notice is what a pod that is not bound should say of itself.
type Notice struct {
	Pod *corev1.Pod
	explain.Wait
	// Nominated is the node that a preemption frees for the pod.
	Nominated string
	// Placed means that the pod has a plan. Pod is then as it was when that was made.
	Placed bool
}
