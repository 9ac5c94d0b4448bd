// Package decide says what should happen to one gang. A decision is a value, made from a view that it cannot change.
package decide

import (
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Decision is all that should happen for one gang. It is carried out in the order of the fields.
type Decision struct {
	Gang *cluster.Gang

	// Displace has other gangs' holds that this one takes by right.
	Displace []*hold.Hold
	Evict    []preempt.Victim
	// Release has holds that are of no more use, and Drop has such slots.
	Release []*hold.Hold
	Drop    []*hold.Slot
	Move    []fit.Move
	Keep    *hold.Draft
	// Bulk is more room for the gang's minResources.
	Bulk  []hold.Room
	Start *Start
	// Recheck has the holds that the rest may have spoilt.
	Recheck []*hold.Hold

	// Wait has no reason if there is nothing new to say.
	Wait    explain.Explanation
	Outlook Outlook
	RetryOn Trigger
}

// Start is members that get their nodes now.
type Start struct {
	Spots []fit.Spot
	// Reason is what kind of room they get. Timeout is how long they may take until all can bind.
	Reason  string
	Timeout time.Duration
	// Provided has the gang's slots that the members leave to others of its pods.
	Provided sets.Set[*hold.Slot]
	Standing cluster.Standing
	// BackfillUntil is set for members in room that is reserved for another gang. Hosts has the reservations that
	// count on each one's end.
	BackfillUntil time.Time
	Hosts         map[*cluster.Pod][]*hold.Hold
}

// Outlook is what is known of a gang's chances. It is costly to find out, and stays true until a Lasting change.
type Outlook struct {
	// Judged means that Hopeless is known: whether the gang would not fit even if Muster ran nothing else.
	Judged, Hopeless bool
	// Unreservable means that it would not fit even once all pods have ended that end by themselves.
	Unreservable bool
}

// History is what the past has to say about a gang.
type History struct {
	Outlook
	// Starved means that it has waited long enough for a reservation.
	Starved bool
	// Displaced means that it has lost room to another gang, and has not been whole since.
	Displaced bool
	// MadeWay is when it was evicted at its maxRuntime, while the turn that it gave lasts.
	MadeWay time.Time
	// MayMove means that it may give up the domain or the pool that it is bound to, for another.
	MayMove bool
	// Restrained means that it has to leave others alone for now.
	Restrained bool
	// Blocks means that it will keep its queue waiting, unless it is hopeless.
	Blocks bool
	// Spoilt means that something has happened to its reservation's nodes.
	Spoilt bool
	// Wavered means that it has given up its reservation so often, with nothing new from outside, that the last one stands.
	Wavered bool
	// Ousted means that it has none left after that, and takes no other gang's for a new one.
	Ousted bool
	// Told is the reason that it was last given, unless that spoke of room kept for others.
	Told v1alpha1.Reason
}

// Line is what a decision has to know of other gangs' pasts.
type Line interface {
	// Ahead reports whether the first gang is owed room before the second, by its place in their queue or by its share over time.
	Ahead(a, b *cluster.Gang) bool
	// RepairEnds is when the room for a gang's missing members is given up. It is zero for never.
	RepairEnds(g *cluster.Gang) time.Time
	// Endless has the pods that a reservation has just awaited in vain.
	Endless() sets.Set[*cluster.Pod]
}

// Case is a gang with pending pods, and all that a decision about it reads.
type Case struct {
	fit.View
	History
	Line Line
	// MaxGracePeriod is the longest that a victim gets to exit.
	MaxGracePeriod time.Duration
	// Unwatched means that nobody reads why it waits.
	Unwatched bool
	// First is the first of the gang's Choices.
	First *batch.Batch

	// tries has the choices that Admit found no room for. more means that there were others.
	tries []try
	more  bool
	// obstacle is why the first of them that has one cannot preempt.
	obstacle preempt.Obstacle
}

// try is a choice and what is in its way. Both are unset for one that only waits for pods in its own room.
type try struct {
	batch *batch.Batch
	// choice counts the gang's choices before the one that the batch is a variant of.
	choice int
	short  quota.Shortage
	miss   *fit.Misfit
	// implausible means that the numbers alone rule it out.
	implausible bool
}

// maxChoices is for how many of its choices a gang may have room cleared. All the others can still start in free room.
const maxChoices = 16

func (c *Case) gang() *cluster.Gang { return c.First.Gang }

// choices yields each variant of each choice, with the number of the choice.
func (c *Case) choices() iter.Seq2[int, *batch.Batch] {
	return func(yield func(int, *batch.Batch) bool) {
		choice := 0
		all := func(b *batch.Batch) bool {
			return !slices.ContainsFunc(c.Variants(b), func(variant batch.Variant) bool { return !yield(choice, c.As(b, variant)) })
		}
		if !all(c.First) || len(c.gang().Pending()) <= c.First.Need && !c.gang().Spec().Structured() {
			return
		}
		for b := range c.Choices(c.gang()) {
			if choice > 0 && !all(b) {
				return
			}
			choice++
		}
	}
}

func (c *Case) note(t try) {
	if t.choice < maxChoices {
		c.tries = append(c.tries, t)
	} else {
		c.more = true
	}
}

// telling returns the try that explains the wait: the first that could ever pass the limits, if one could.
func (c *Case) telling() try { return telling(c.tries) }

func telling(tries []try) try {
	first := tries[max(0, slices.IndexFunc(tries, func(t try) bool { return !t.short.Exceeds() }))]
	// Where no limit is in the way, a gang that may mix is short of just what the last and widest variant lacks.
	variants := slices.DeleteFunc(slices.Clone(tries), func(t try) bool { return t.choice != first.choice })
	widest, limited := variants[len(variants)-1], slices.ContainsFunc(variants, func(t try) bool { return t.short.Level != nil })
	if !limited && widest.miss != nil && widest.batch.Surrounds(first.batch.Variant) {
		return widest
	}
	// Autoscalers have to hear of a pool in which only nodes are short. One that has some says more than one that has none.
	forNodes := slices.DeleteFunc(variants, func(t try) bool { return t.short.Level != nil || t.batch.Mixes(first.batch.Variant) })
	if len(forNodes) == 0 {
		return first
	}
	return forNodes[max(0, slices.IndexFunc(forNodes, func(t try) bool { return t.miss == nil || t.miss.Nodes > 0 }))]
}

func (c *Case) preemptor(b *batch.Batch) *preempt.Preemptor {
	return &preempt.Preemptor{
		View: c.View, Batch: b, Displaced: c.Displaced, MadeWay: c.MadeWay,
		Ahead: func(other *cluster.Gang) bool { return c.Line.Ahead(b.Gang, other) },
	}
}

// own returns the gang's holds of some kinds.
func (c *Case) own(kinds ...hold.Kind) (holds []*hold.Hold) {
	for _, h := range c.Holds.Of(c.gang()) {
		for _, kind := range kinds {
			if h.Kind() == kind {
				holds = append(holds, h)
			}
		}
	}
	return holds
}
