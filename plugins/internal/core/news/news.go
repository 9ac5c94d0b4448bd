// Package news records what has happened that may help a waiting gang. Events only say what has changed and where.
// Whom that helps is for each gang's trigger to say, when the pass down its line comes to it.
package news

import (
	"iter"
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Change is a set of the kinds of news.
type Change uint8

// The kinds of news.
const (
	// Freed is room or quota that a pod or a slot has given up.
	Freed Change = 1 << iota
	// Lasting changes what a gang could ever have: a service has begun to leave or has ended, a hold has ended,
	// or another scheduler's service has come.
	Lasting
	// Shifted frees nothing, but may give a gang a right or a neighbour: a pod has started or begun to leave,
	// or room was reserved.
	Shifted
	// Everything is a change to the nodes, the queues or what only the Placer reads. It has every gang tried again.
	Everything

	kinds = iota
)

// Serial counts the pieces of news. A gang remembers up to which it has heard.
type Serial uint64

// Log is all news. Its zero value has none.
type Log struct {
	latest Serial
	// of has the latest piece of each kind, by the number of its bit.
	of [kinds]Serial
	// nodes has where room was freed since forgotten, in order. under has the latest for each queue that has a limit or a guarantee.
	nodes     []freedOn
	forgotten Serial
	under     map[string]Serial
	// gathered has the changes that are told only when due.
	gathered Change
	due      time.Time
}

type freedOn struct {
	at   Serial
	node *cluster.Node
}

const (
	// GatherFor delays the changes that help a waiting gang only now and then, so that a burst of them costs few trials.
	GatherFor = 250 * time.Millisecond
	// maxFreedOn bounds the list of nodes. A gang that has not heard of so many exits is simply tried.
	maxFreedOn = 4096
)

// Latest is the serial of the last piece.
func (l *Log) Latest() Serial { return l.latest }

// Tell adds a piece.
func (l *Log) Tell(changes Change) {
	l.latest++
	for i := range l.of {
		if changes&(1<<i) != 0 {
			l.of[i] = l.latest
		}
	}
	if changes&Everything != 0 {
		l.nodes, l.under = nil, nil
	}
}

// TellSoon gathers changes until they are Due.
func (l *Log) TellSoon(changes Change, now time.Time) {
	if l.gathered |= changes; l.due.IsZero() {
		l.due = now.Add(GatherFor)
	}
}

// Due is zero if nothing is gathered.
func (l *Log) Due() time.Time { return l.due }

// Deliver tells what is gathered, if that is due.
func (l *Log) Deliver(now time.Time) {
	if moment.Passed(l.due, now) {
		l.Tell(l.gathered)
		l.gathered, l.due = 0, time.Time{}
	}
}

// TellFreed is for room on a node and quota in a queue. Either may be nil.
func (l *Log) TellFreed(n *cluster.Node, q *quota.Queue) {
	l.Tell(Freed)
	if len(l.nodes) == 2*maxFreedOn {
		l.forgotten, l.nodes = l.nodes[maxFreedOn-1].at, slices.Delete(l.nodes, 0, maxFreedOn)
	}
	if n != nil {
		l.nodes = append(l.nodes, freedOn{l.latest, n})
	}
	if q == nil {
		return
	}
	if l.under == nil {
		l.under = map[string]Serial{}
	}
	for _, level := range q.Chain() {
		if level.Limited() || len(level.Guaranteed) > 0 {
			l.under[level.Name] = l.latest
		}
	}
}

// Recent is the news that came after a serial.
type Recent struct {
	log   *Log
	heard Serial
}

// Since is good until the next piece.
func (l *Log) Since(heard Serial) Recent { return Recent{l, heard} }

// Any reports whether there is news at all.
func (r Recent) Any() bool { return r.log.latest > r.heard }

// Has reports whether there is news of one of these kinds, or of Everything.
func (r Recent) Has(changes Change) bool {
	for i, at := range r.log.of {
		if at > r.heard && (changes|Everything)&(1<<i) != 0 {
			return true
		}
	}
	return r.log.forgotten > r.heard
}

// FreedOn may yield a node more than once.
func (r Recent) FreedOn() iter.Seq[*cluster.Node] {
	return func(yield func(*cluster.Node) bool) {
		for _, freed := range slices.Backward(r.log.nodes) {
			if freed.at <= r.heard || !yield(freed.node) {
				return
			}
		}
	}
}

// FreedUnder is for a queue that has a limit or a guarantee.
func (r Recent) FreedUnder(level *quota.Queue) bool { return r.log.under[level.Name] > r.heard }
