// Package journal is what the core tells the record: what happens to gangs, and what bound pods use.
// It runs under the scheduler's lock, so it only takes notes, and leaves the words and the sums to its reader.
package journal

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
)

// Note is one thing that has happened to a gang.
type Note struct {
	At time.Time
	// Subject has only a Key where What is a Success.
	effect.Subject
	Created time.Time
	// Provisional means that the owner is not known or is gone, so that the Subject may be wrong.
	Provisional bool
	What        Happening
}

// Happening is one of the types below.
type Happening interface{ happening() }

type (
	// Wait is a new reason for which the minimum waits.
	Wait explain.Wait
	// Start is the binding of a minimum of which nothing ran.
	Start struct {
		Members      int
		Accelerators int64
		Pool         string
		Waited       time.Duration
	}
	// Whole is a minimum that is bound without a Start: by a repair, by others, or before the journal was opened.
	Whole struct {
		Members      int
		Accelerators int64
		Since        time.Time
	}
	// Departure is a bound member that stops, other than by eviction. Its Success may come before or after.
	Departure struct {
		Pod       *corev1.Pod
		Succeeded bool
		// Ran is zero for a pod that does not run to completion.
		Ran time.Duration
	}
	// Success is that of a member.
	Success struct{ Pod types.UID }
	// Eviction is the gang's part of one.
	Eviction struct {
		effect.Victims
		By   effect.Subject
		Pool string
	}
	// Expediting is by the queue that lists the gang.
	Expediting struct{ By string }
	// Expiry is the end of a repair that did not finish.
	Expiry effect.Expiry
	// End is when nothing is left of the gang.
	End struct{}
)

func (Wait) happening()       {}
func (Start) happening()      {}
func (Whole) happening()      {}
func (Departure) happening()  {}
func (Success) happening()    {}
func (Eviction) happening()   {}
func (Expediting) happening() {}
func (Expiry) happening()     {}
func (End) happening()        {}

// Told is what the journal has last said of a gang.
type Told struct {
	reason v1alpha1.Reason
	whole  bool
}

// Journal does nothing while it is nil, as on a follower and in a forecast.
type Journal struct {
	view   *cluster.View
	notes  []Note
	levels map[Account]*level
	taken  time.Time
}

// Opening is what there was when a journal was opened.
type Opening struct {
	At    time.Time
	Gangs []cluster.GangKey
	// Running has, for each bound pod, its use from its start until then.
	Running []Use
	// Finished is for the caller to fill in: the core does not keep such pods.
	Finished []Finished
}

// Open meters the store's pods from now.
func Open(store *cluster.Store) (*Journal, Opening) {
	j := &Journal{view: &store.View, levels: map[Account]*level{}, taken: store.Now()}
	opening := Opening{At: store.Now()}
	for g := range store.Gangs() {
		opening.Gangs = append(opening.Gangs, g.Key())
	}
	for p := range store.Pods() {
		if metered(p) {
			j.meter(p, 1)
			opening.Running = append(opening.Running, j.useSoFar(p))
		}
	}
	store.OnCharge(j.meter)
	return j, opening
}

// Batch is all that has happened since the last.
type Batch struct {
	Until time.Time
	Notes []Note
	Uses  []Use
}

// Take is for an open journal.
func (j *Journal) Take() Batch {
	batch := Batch{Until: j.view.Now(), Notes: j.notes, Uses: j.takeUses()}
	j.notes, j.taken = nil, batch.Until
	return batch
}

func (j *Journal) note(g *cluster.Gang, what Happening) {
	subject := effect.Subject{Key: g.Key(), Owner: g.Spec().Owner, Queue: g.Queue().Name, User: g.User()}
	j.notes = append(j.notes, Note{j.view.Now(), subject, g.Spec().Created, g.Spec().Provisional, what})
}

// Changed notes only what differs from what was told.
func (j *Journal) Changed(g *cluster.Gang, told *Told, wait explain.Wait) {
	if j == nil {
		return
	}
	switch whole := g.Running() && g.Count(cluster.Bound) > 0; {
	case whole && !told.whole:
		*told = Told{whole: true}
		j.note(g, Whole{g.Count(cluster.Bound), g.Accelerators(), g.RunsSince()})
	case whole:
	case wait.Reason != "" && wait.Reason != told.reason && len(g.Pending())+g.Count(cluster.Gated) > 0:
		*told = Told{reason: wait.Reason}
		j.note(g, Wait(wait))
	default:
		told.whole = false
	}
}

// Started comes before the gang's Changed.
func (j *Journal) Started(g *cluster.Gang, told *Told, start *effect.Start) {
	if j == nil {
		return
	}
	var first *cluster.Pod
	for p := range g.Members() {
		if p.Phase() == cluster.Bound && (first == nil || namesThePool(p, first)) {
			first = p
		}
	}
	noted := Start{Members: start.Members, Accelerators: g.Accelerators(), Waited: start.Waited}
	if first != nil {
		noted.Pool = first.Pool().Name
	}
	*told = Told{whole: true}
	j.note(g, noted)
}

// namesThePool picks the pool that a gang in several is counted in: one where it uses accelerators.
func namesThePool(p, other *cluster.Pod) bool {
	if p.Pool() == other.Pool() {
		return !other.UsesAccelerators()
	}
	if uses := p.UsesAccelerators(); uses != other.UsesAccelerators() {
		return uses
	}
	return p.Pool().Name < other.Pool().Name
}

// Departed is for a member that stops being live, and is no victim.
func (j *Journal) Departed(p *cluster.Pod) {
	if j == nil || p.NodeName == "" {
		return
	}
	departure := Departure{Pod: p.Object, Succeeded: p.Succeeded()}
	if p.Finite && !p.RunsSince().IsZero() {
		departure.Ran = j.view.Now().Sub(p.RunsSince())
	}
	j.note(p.Gang(), departure)
}

// Succeeded may come when the gang is gone.
func (j *Journal) Succeeded(key cluster.GangKey, pod types.UID) {
	if j != nil {
		j.notes = append(j.notes, Note{At: j.view.Now(), Subject: effect.Subject{Key: key}, What: Success{pod}})
	}
}

// Evicted is for an eviction that has just been decided.
func (j *Journal) Evicted(eviction effect.Eviction) {
	if j == nil {
		return
	}
	for _, victims := range eviction.Victims {
		first := j.view.Pod(victims.Pods[0].UID)
		for _, pod := range victims.Pods {
			if p := j.view.Pod(pod.UID); namesThePool(p, first) {
				first = p
			}
		}
		j.note(first.Gang(), Eviction{victims, eviction.Preemptor, first.Pool().Name})
	}
}

// Tell is for an Expediting, an Expiry or the End.
func (j *Journal) Tell(g *cluster.Gang, what Happening) {
	if j != nil {
		j.note(g, what)
	}
}
