package order

import (
	"iter"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Ages is when usage over time is next brought up to the present, though no pod has started or ended.
type Ages struct {
	Cluster   *cluster.View
	due, last time.Time
}

// That is agesPerHalfLife times in a half-life, within these bounds.
const agesPerHalfLife, minAgePause, maxAgePause = 16, 5 * time.Second, 15 * time.Minute

// Watch is for a queue in which a gang waits.
func (a *Ages) Watch(q *quota.Queue) {
	if halfLife := q.ShortestHalfLife(); halfLife > 0 {
		pause := min(max(halfLife/agesPerHalfLife, minAgePause), maxAgePause)
		a.due = moment.Earliest(a.due, moment.Latest(a.Cluster.Now(), a.last.Add(pause)))
	}
}

// Due is zero for never.
func (a *Ages) Due() time.Time { return a.due }

// Ring is for when that is Due. It returns the queues whose order may change with the time.
func (a *Ages) Ring(lines iter.Seq2[*quota.Queue, *Line]) (aged []*quota.Queue) {
	a.due, a.last = time.Time{}, a.Cluster.Now()
	for q, l := range lines {
		if len(l.Lanes()) > 0 && q.ShortestHalfLife() > 0 {
			a.Watch(q)
			aged = append(aged, q)
		}
	}
	return aged
}
