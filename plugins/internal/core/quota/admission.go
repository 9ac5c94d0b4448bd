package quota

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Bars says why a namespace may not use the queue. home is the queue that the namespace names, if any.
func (q *Queue) Bars(namespace string, namespaceLabels labels.Set, home string) explain.Wait {
	if q.fault != nil {
		if q.exists && !strings.Contains(q.fault.Message, fmt.Sprintf("queue %q", q.Name)) {
			return explain.Waitf(v1alpha1.QueueNotFound, "queue %q cannot be used: %s", q.Name, q.fault.Message)
		}
		return explain.Wait{Reason: v1alpha1.QueueNotFound, Message: q.fault.Message}
	}
	for _, level := range q.chain {
		if level.Selector != nil && !level.Selector.Matches(namespaceLabels) {
			// The selector may name other namespaces.
			return explain.Waitf(v1alpha1.QueueNotAllowed, "namespace %q may not use queue %q: the namespaceSelector of queue %q does not select it",
				namespace, q.Name, level.Name)
		}
	}
	if home != "" && home != q.Name && q.Selector == nil {
		return explain.Waitf(v1alpha1.QueueNotAllowed,
			"namespace %q belongs to queue %q, and may use queue %q only if that has a namespaceSelector that selects it", namespace, home, q.Name)
	}
	return explain.Wait{}
}

// Suspension says why the queue starts no new gang.
func (q *Queue) Suspension() explain.Wait {
	for _, level := range q.chain {
		if level.Suspended && level == q {
			return explain.Waitf(v1alpha1.QueueSuspended, "queue %q is suspended", level.Name)
		} else if level.Suspended {
			return explain.Waitf(v1alpha1.QueueSuspended, "queue %q is suspended, and with it queue %q", level.Name, q.Name)
		}
	}
	return explain.Wait{}
}

// Shortage is the lowest limit in the way of a charge. Its Level is nil if there is none.
type Shortage struct {
	Level *Queue
	// Guarantee means that the limit is the level's guarantee, which binds only the gangs that are not preemptible.
	Guarantee bool
	// User is set if the limit is the level's userLimit.
	User                   string
	Resource               corev1.ResourceName
	Needed, Limit, Missing int64
	// Avoidable means that the charge is only that of the nodes and devices which are free now. Others may cost less.
	Avoidable bool
}

// Exceeds means that the charge passes the limit by itself, so that no wait would help.
func (s Shortage) Exceeds() bool { return s.Needed > s.Limit && !s.Avoidable }

// Share is the one whose usage counts.
func (s Shortage) Share() Share { return Share{s.Level, s.Guarantee, s.User} }

// Bound words the limit.
func (s Shortage) Bound() string {
	return fmt.Sprintf("the %s of %s of queue %q", s.Kind(), resource.Of(s.Resource, s.Limit), s.Level.Name)
}

// Kind is what the Queue calls the limit.
func (s Shortage) Kind() string {
	switch {
	case s.Guarantee:
		return "guarantee"
	case s.User != "":
		return "userLimit"
	default:
		return "limit"
	}
}

// Taken says how much of a share's quota others have.
type Taken func(Share, corev1.ResourceName) int64

// Quota is the bounds on one gang.
type Quota struct {
	Queue *Queue
	User  string
	// NotPreemptible adds the guarantee to the limits. Guaranteed is then the Tree's.
	NotPreemptible bool
	Guaranteed     resource.Amounts
	// Has is what the gang is charged already.
	Has resource.Amounts
}

// Bounded is false if no charge can ever be short.
func (q Quota) Bounded() bool {
	return q.NotPreemptible || slices.ContainsFunc(q.Queue.chain, (*Queue).Limited)
}

// Limited means that the queue has a limit, for all or for each user.
func (q *Queue) Limited() bool { return len(q.Limit)+len(q.UserLimit) > 0 }

// LimitsUser means that some level has a userLimit.
func (q Quota) LimitsUser() bool {
	return slices.ContainsFunc(q.Queue.chain, func(level *Queue) bool { return len(level.UserLimit) > 0 })
}

// UserLacks reports whether the user's own pods leave too little of a userLimit for the charge.
func (q Quota) UserLacks(charge resource.Amounts) bool {
	return slices.ContainsFunc(q.Queue.chain, func(level *Queue) bool {
		return slices.ContainsFunc(level.UserLimit, func(limit resource.Amount) bool {
			needed := charge.Get(limit.Name)
			return needed > 0 && level.totalByUser[q.User].Get(limit.Name)+needed > limit.Value
		})
	})
}

// Capped yields the shares that count the gang's pods and have a Cap, the users' first at each level.
func (q Quota) Capped() iter.Seq[Share] {
	return func(yield func(Share) bool) {
		for _, level := range q.Queue.chain {
			if len(level.UserLimit) > 0 && !yield(level.Total().Of(q.User)) || len(level.Limit) > 0 && !yield(level.Total()) {
				return
			}
		}
	}
}

// Shortage prefers a limit that the charge exceeds.
func (q Quota) Shortage(charge resource.Amounts, taken Taken) (short Shortage) {
	for sh := range q.Capped() {
		for _, limit := range sh.Cap() {
			if short.note(sh, limit, charge, taken); short.Exceeds() {
				return short
			}
		}
	}
	if q.NotPreemptible {
		if beyond := q.Queue.BeyondGuarantee(q.Judged(charge), q.Guaranteed, taken); short.Level == nil || beyond.Exceeds() {
			return beyond
		}
	}
	return short
}

// Judged is the part of a charge that a guarantee has to cover. A launcher comes with the workers that one covers.
func (q Quota) Judged(charge resource.Amounts) resource.Amounts {
	if named := charge.Only(q.Guaranteed.Names); len(named) > 0 || len(q.Has.Only(q.Queue.Guaranteed.Names)) > 0 {
		return named
	}
	return charge
}

// BeyondGuarantee says what keeps the queue's own guarantee from covering a charge. It has to name something of the
// charge, and to cover each resource that any queue is guaranteed: nobody can then have a right to take it back.
func (q *Queue) BeyondGuarantee(charge, guaranteed resource.Amounts, taken Taken) (short Shortage) {
	for _, a := range (Quota{Queue: q, Guaranteed: guaranteed}).Judged(charge) {
		if short.note(q.Own(), resource.Amount{Name: a.Name, Value: q.Own().Guaranteed(a.Name)}, charge, taken); short.Exceeds() {
			break
		}
	}
	return short
}

// note keeps the first limit that is short, unless the charge exceeds this one.
func (s *Shortage) note(sh Share, limit resource.Amount, charge resource.Amounts, taken Taken) {
	found := Shortage{Level: sh.Queue, Guarantee: sh.Own, User: sh.User, Resource: limit.Name, Needed: charge.Get(limit.Name), Limit: limit.Value}
	switch {
	case found.Exceeds():
		found.Missing = found.Needed - found.Limit
	case found.Needed > 0 && s.Level == nil:
		found.Missing = taken(sh, limit.Name) + found.Needed - found.Limit
	}
	if found.Missing > 0 {
		*s = found
	}
}
