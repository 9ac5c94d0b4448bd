// Package report makes the snapshots that users see. Of each it makes anew only what has changed.
package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Source is what only the engine knows of a gang.
type Source interface {
	Explanation(g *cluster.Gang) explain.Explanation
	// Place is that of the gang's minimum.
	Place(g *cluster.Gang) order.Place
	// Recreating returns a phantom of the gang's last victim, while its owner has yet to replace any. Otherwise it is nil.
	Recreating(g *cluster.Gang) *cluster.Pod
}

// Reporter has to be told of every change to what users see of a gang.
type Reporter struct {
	cluster *cluster.View
	holds   *hold.List
	source  Source

	gangs map[*cluster.Gang]*entry
	// namesakes has the gangs that users see under one name.
	namesakes map[types.NamespacedName][]*entry
	// members has each queue's own gangs.
	members map[*quota.Queue]sets.Set[*entry]

	snapshot *board.Snapshot
	queues   map[*quota.Queue]*reported
}

// reported is a queue in the last snapshot, and what that was made from.
type reported struct {
	*board.Queue
	usage
	stale bool
}

// New returns a Reporter that knows no gang.
func New(view *cluster.View, holds *hold.List, source Source) *Reporter {
	return &Reporter{
		cluster: view, holds: holds, source: source,
		gangs: map[*cluster.Gang]*entry{}, namesakes: map[types.NamespacedName][]*entry{}, members: map[*quota.Queue]sets.Set[*entry]{},
	}
}

// Changed is for a gang that is new too.
func (r *Reporter) Changed(g *cluster.Gang) {
	e := r.gangs[g]
	if e == nil {
		e = &entry{Gang: g, name: types.NamespacedName{Namespace: g.Key().Namespace, Name: g.Key().GangName()}}
		r.gangs[g], r.namesakes[e.name] = e, append(r.namesakes[e.name], e)
	}
	if q := g.Queue(); q != e.queue {
		r.leaveQueue(e)
		if e.queue = q; r.members[q] == nil {
			r.members[q] = sets.New[*entry]()
		}
		r.members[q].Insert(e)
	}
	e.stale = true
	for _, namesake := range r.namesakes[e.name] {
		r.touch(namesake.queue)
	}
}

// Dropped is for a gang that is gone.
func (r *Reporter) Dropped(g *cluster.Gang) {
	r.Changed(g)
	e := r.gangs[g]
	r.leaveQueue(e)
	delete(r.gangs, g)
	if r.namesakes[e.name] = slices.DeleteFunc(r.namesakes[e.name], func(other *entry) bool { return other == e }); len(r.namesakes[e.name]) == 0 {
		delete(r.namesakes, e.name)
	}
}

func (r *Reporter) leaveQueue(e *entry) {
	r.touch(e.queue)
	if r.members[e.queue].Delete(e).Len() == 0 {
		delete(r.members, e.queue)
	}
}

func (r *Reporter) touch(q *quota.Queue) {
	if last := r.queues[q]; last != nil {
		last.stale = true
	}
}

// Reordered is for a queue whose users' shares have changed with nothing else.
func (r *Reporter) Reordered(q *quota.Queue) { r.touch(q) }

// TreeChanged is for a change to any queue's spec.
func (r *Reporter) TreeChanged() { r.queues = nil }

// Estimate is when a gang should start. Learned means that it rests on guessed run times.
type Estimate struct {
	Start   time.Time
	Learned bool
}

// SetEstimates replaces all estimates.
func (r *Reporter) SetEstimates(estimates map[cluster.GangKey]Estimate) {
	for g, e := range r.gangs {
		next := estimates[g.Key()]
		if next.Start = next.Start.Round(time.Second); !next.Start.Equal(e.estimate.Start) || next.Learned != e.estimate.Learned {
			e.estimate, e.stale = next, true
			r.touch(e.queue)
		}
	}
}

// Snapshot returns the same as last time if nothing has changed.
func (r *Reporter) Snapshot() *board.Snapshot {
	queues, changed := make(map[*quota.Queue]*reported, len(r.queues)), false
	reserved := reservedByPool(r.holds)
	for q := range r.cluster.Queues() {
		last, now := r.queues[q], usage{q.Total().Usage().Used, r.holds.Reserved(q.Total()), q.UsedByPool(), reserved[q]}
		if last == nil || last.stale || !last.same(now) {
			now.usedByPool = maps.Clone(now.usedByPool)
			last, changed = &reported{Queue: r.queue(q, now), usage: now}, true
		}
		queues[q] = last
	}
	if !changed && len(queues) == len(r.queues) {
		return r.snapshot
	}
	next := &board.Snapshot{Version: 1}
	if r.snapshot != nil {
		next.Version += r.snapshot.Version
	}
	for _, q := range slices.SortedFunc(maps.Values(queues), func(a, b *reported) int { return cmp.Compare(a.Name, b.Name) }) {
		next.Queues = append(next.Queues, q.Queue)
	}
	r.snapshot, r.queues = next, queues
	return next
}

func (r *Reporter) queue(q *quota.Queue, u usage) *board.Queue {
	shownQueue := withoutGangs(q, u)
	entries := r.listed(q)
	shownQueue.Gangs = make([]visibilityv1alpha1.Gang, len(entries))
	var inNamespace resource.Counter[string]
	for i, e := range entries {
		gang := &shownQueue.Gangs[i]
		gang.Name, gang.Namespace, gang.CreationTimestamp = e.name.Name, e.name.Namespace, metav1.NewTime(e.Spec().Created)
		gang.Labels, gang.Status = e.Spec().Labels, e.status
		switch gang.Status.Phase {
		case visibilityv1alpha1.Pending:
			shownQueue.Status.PendingGangs++
			inNamespace.Add(gang.Namespace, 1)
			gang.Status.Position, gang.Status.PositionInNamespace = int32(i+1), int32(inNamespace[gang.Namespace])
		case visibilityv1alpha1.Running:
			shownQueue.Status.RunningGangs++
		}
	}
	return shownQueue
}

// listed returns the gangs that users see, in the board's order and with fresh statuses.
func (r *Reporter) listed(q *quota.Queue) []*entry {
	var waiting, others []*entry
	for e := range r.members[q] {
		if !r.visible(e) || r.shadowed(e) {
			continue
		}
		if e.stale {
			e.requests = requests(e.Gang, r.source.Recreating(e.Gang))
			e.status, e.place, e.stale = r.status(e), r.source.Place(e.Gang), false
		}
		if e.status.Phase == visibilityv1alpha1.Pending {
			waiting = append(waiting, e)
		} else {
			others = append(others, e)
		}
	}
	places := make([]order.Place, len(waiting))
	for i, e := range waiting {
		places[i] = e.place
	}
	order.Shares{Cluster: r.cluster, Holds: r.holds}.Sort(places, r.gains)
	for i, place := range places {
		waiting[i] = r.gangs[place.Gang]
	}
	slices.SortFunc(others, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.name.Namespace, b.name.Namespace), cmp.Compare(a.name.Name, b.name.Name))
	})
	return append(waiting, others...)
}

func (r *Reporter) visible(e *entry) bool {
	return e.Size() > e.Count(cluster.Leaving) || e.Evicting() > 0 || len(r.holds.Of(e.Gang)) > 0 || r.source.Recreating(e.Gang) != nil
}

// shadowed reports whether a newer gang has the same name.
func (r *Reporter) shadowed(e *entry) bool {
	return slices.ContainsFunc(r.namesakes[e.name], func(other *entry) bool {
		return other != e && r.visible(other) && cmp.Or(other.Spec().Created.Compare(e.Spec().Created), other.Key().Compare(e.Key())) > 0
	})
}
