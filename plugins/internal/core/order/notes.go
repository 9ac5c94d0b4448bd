package order

import (
	"iter"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Waiters is what only the engine knows of the gangs in line.
type Waiters interface {
	Lines() iter.Seq2[*quota.Queue, *Line]
	// Competes means that the gang waits for what others could get in its place: nodes, or else the limit of that level.
	Competes(g *cluster.Gang) (limit *quota.Queue, competes bool)
	// Retell is for a gang that has another note.
	Retell(g *cluster.Gang)
}

// Notes is what the gangs that wait for room are told of lower shares.
type Notes struct {
	Shares  Shares
	Waiters Waiters

	notes map[LaneKey]Note
	// due is zero while the notes are current. They are not made anew before notBefore.
	due, notBefore time.Time
}

// Each new note is a write to every pod in a lane, so those are made only so often.
const notePause, notePausePerPod = 15 * time.Second, 50 * time.Millisecond

// Changed is for any change to a gang. contested is false if it can have no rival.
func (n *Notes) Changed(contested bool) {
	if n.due.IsZero() && (contested || len(n.notes) > 0) {
		n.due = moment.Latest(n.Shares.Cluster.Now().Add(news.GatherFor), n.notBefore)
	}
}

// Due is when to Renew. It is zero while the notes are current.
func (n *Notes) Due() time.Time { return n.due }

// For is empty for a gang that waits behind no lower share.
func (n *Notes) For(g *cluster.Gang) string {
	if limit, competes := n.Waiters.Competes(g); competes && len(n.notes) > 0 {
		return n.notes[LaneOf(g)].Under(limit)
	}
	return ""
}

// Renew has the gangs of each lane whose note changes told again.
func (n *Notes) Renew() {
	var heads []Head
	for _, l := range n.Waiters.Lines() {
		for _, lane := range l.Lanes() {
			for _, place := range lane.Places() {
				if limit, competes := n.Waiters.Competes(place.Gang); competes {
					heads = append(heads, Head{Place: place, Lane: lane, Limit: limit})
					break
				}
			}
		}
	}
	before, pods := n.notes, 0
	n.notes = n.Shares.Behind(heads, before)
	for _, head := range heads {
		if key := head.Lane.Key(); before[key] != n.notes[key] {
			pods += n.retell(head.Lane)
		}
	}
	if n.due, n.notBefore = (time.Time{}), (time.Time{}); pods > 0 {
		n.notBefore = n.Shares.Cluster.Now().Add(notePause + time.Duration(pods)*notePausePerPod)
	}
}

// retell returns how many pods get the lane's note.
func (n *Notes) retell(lane *Lane) (pods int) {
	for _, place := range lane.Places() {
		if _, competes := n.Waiters.Competes(place.Gang); competes {
			n.Waiters.Retell(place.Gang)
			pods += len(place.Gang.Pending())
		}
	}
	return pods
}
