package quota

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/resource"
)

// Share is a queue with its descendants, or only its own gangs. Those compete with its children as one more child.
type Share struct {
	Queue *Queue
	Own   bool
	// User narrows it to the gangs of one, if it is set.
	User string
}

// Of returns the part of the share that one user has.
func (sh Share) Of(user string) Share {
	sh.User = user
	return sh
}

// Counts is Has for the pods of one user.
func (sh Share) Counts(q *Queue, user string) bool {
	return sh.Has(q) && (sh.User == "" || sh.User == user)
}

// HalfLife is that of the level at which the share is compared with others.
func (sh Share) HalfLife() time.Duration {
	switch {
	case sh.Own:
		return sh.Queue.HalfLife
	case len(sh.Queue.chain) > 1:
		return sh.Queue.chain[1].HalfLife
	default:
		return 0
	}
}

// Has reports whether what is charged to the queue counts in the share.
func (sh Share) Has(q *Queue) bool { return q == sh.Queue || !sh.Own && q.Under(sh.Queue) }

// Usage leaves out what holds keep. A user's does not say what is leaving.
func (sh Share) Usage() Usage {
	switch {
	case sh.User != "" && sh.Own:
		return Usage{Used: sh.Queue.ownByUser[sh.User]}
	case sh.User != "":
		return Usage{Used: sh.Queue.totalByUser[sh.User]}
	case sh.Own:
		return sh.Queue.own
	default:
		return sh.Queue.total
	}
}

// Guaranteed leaves a queue's own gangs what it has not passed on to its children.
func (sh Share) Guaranteed(name corev1.ResourceName) int64 {
	guaranteed := sh.Queue.Guaranteed.Get(name)
	if sh.Own && guaranteed > 0 {
		return max(0, guaranteed-guaranteedTo(sh.Queue.children, name))
	}
	return guaranteed
}

// Priority is among the share's siblings.
func (sh Share) Priority() int32 {
	if sh.Own {
		return 0
	}
	return sh.Queue.Priority
}

// Cap is the most that the share can have: its limit, or for gangs that are not preemptible its guarantee.
func (sh Share) Cap() resource.Amounts {
	if sh.User != "" {
		return sh.Queue.UserLimit
	}
	if !sh.Own {
		return sh.Queue.Limit
	}
	guaranteed := slices.Clone(sh.Queue.Guaranteed)
	for i := range guaranteed {
		guaranteed[i].Value = sh.Guaranteed(guaranteed[i].Name)
	}
	return guaranteed
}

// Depth is 1 for a root with its descendants.
func (sh Share) Depth() int {
	if sh.Own {
		return len(sh.Queue.chain) + 1
	}
	return len(sh.Queue.chain)
}

// byUser has no entry for a user with nothing.
type byUser map[string]resource.Amounts

func (b *byUser) add(user string, charge resource.Amounts) { (*ByPool)(b).Add(user, charge) }
