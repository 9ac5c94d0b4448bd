package order

import (
	"fmt"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Head is the first gang of a lane that waits for what others could get in its place.
type Head struct {
	Place
	Lane *Lane
	// Limit is the level whose quota it waits for. It is nil if it waits for nodes.
	Limit *quota.Queue
}

// Note says that another user or queue with a lower share waits too, and goes first. No other user is named: that may
// be another namespace.
type Note struct {
	text string
	contest
	// rival is zero for a user. own and theirs are the numbers in the text.
	rival       quota.Share
	own, theirs float64
}

// Under returns the text for a gang that waits for that level's limit, or with nil for nodes. It is empty if the rival does not compete for those.
func (n Note) Under(limit *quota.Queue) string {
	if !n.within(limit) {
		return ""
	}
	return n.text
}

// contest is the same for the shares that are compared with each other.
type contest struct {
	// among is the queue whose users or children compete. It is nil for the roots.
	among    *quota.Queue
	users    bool
	priority int32
	resource corev1.ResourceName
}

func (c contest) within(limit *quota.Queue) bool { return limit == nil || c.among.Under(limit) }

type entry struct {
	lane    LaneKey
	contest contest
	bid     bid
}

// entries returns the contests that a head is in, the nearest first.
func (s Shares) entries(head Head) (entries []entry) {
	g, q := head.Gang, head.Gang.Queue()
	enter := func(c contest, b bid) {
		if c.resource = b.borrowed.name; c.within(head.Limit) && b.Expedited == 0 {
			entries = append(entries, entry{head.Lane.key, c, b})
		}
	}
	if q.FairShare {
		enter(contest{among: q, users: true, priority: head.Priority},
			bid{Place: head.Place, share: userOf(g), filled: 1, borrowed: s.largest(userOf(g), contested(g), nil)})
	}
	for i, sh := range q.Shares() {
		c := contest{priority: sh.Priority()}
		if i < len(q.Chain()) {
			c.among = q.Chain()[i]
		}
		enter(c, s.bid(sh, head.Place))
	}
	return entries
}

// Behind returns a note for each lane that has cause for one. An earlier note stays while it is roughly true, since each
// new one is a write to every pod in the lane.
func (s Shares) Behind(heads []Head, earlier map[LaneKey]Note) map[LaneKey]Note {
	type entrant struct {
		contest
		share quota.Share
	}
	var entries []entry
	lowest, bids := map[contest]bid{}, map[entrant]bid{}
	for _, head := range heads {
		entries = append(entries, s.entries(head)...)
	}
	for _, e := range entries {
		if least, known := lowest[e.contest]; !known || e.bid.compare(least) < 0 {
			lowest[e.contest] = e.bid
		}
		bids[entrant{e.contest, e.bid.share}] = e.bid
	}
	notes := map[LaneKey]Note{}
	for _, e := range entries {
		if _, noted := notes[e.lane]; noted || e.bid.filled < 1 {
			continue
		}
		first, last := lowest[e.contest], earlier[e.lane]
		rival, waits := bids[entrant{e.contest, last.rival}]
		if e.contest.users {
			rival, waits = first, true
		}
		if last.contest == e.contest && waits && last.stillFits(e.bid.borrowed, rival.borrowed) {
			notes[e.lane] = last
		} else if first.borrowed.weighted < clearlyLess*e.bid.borrowed.weighted {
			notes[e.lane] = e.note(first)
		}
	}
	return notes
}

const (
	// clearlyLess keeps quiet of shares that take turns at being the lower.
	clearlyLess = 0.8
	// maxDrift is how far a note's numbers may be off, as a part of the larger.
	maxDrift = 0.25
)

func (n Note) stillFits(own, rival portion) bool {
	drift := max(math.Abs(own.used-n.own), math.Abs(rival.used-n.theirs))
	return rival.weighted < own.weighted && drift <= maxDrift*max(n.own, n.theirs)
}

func (e entry) note(first bid) Note {
	own, has := e.bid, "has"
	if own.share.HalfLife() > 0 {
		has = "has had an average of"
	}
	n := Note{contest: e.contest, own: own.borrowed.used, theirs: first.borrowed.used}
	if e.contest.users {
		n.text = fmt.Sprintf("a lower share goes first: user %q %s %s %s, and another who waits %s %s",
			own.share.User, has, own.borrowed.number(), own.borrowed.name, has, first.borrowed.number())
		return n
	}
	weight := func(sh quota.Share) int32 {
		if sh.Own {
			return 1
		}
		return sh.Queue.Weight
	}
	n.rival = first.share
	n.text = fmt.Sprintf("a lower share goes first: beyond its guarantee queue %q %s %s %s at weight %d, and queue %q, which waits too, %s at weight %d",
		own.share.Queue.Name, has, own.borrowed.number(), own.borrowed.name, weight(own.share), first.share.Queue.Name, first.borrowed.number(), weight(first.share))
	return n
}

// number keeps three digits of an average that is small.
func (p portion) number() string {
	if p.used > 0 && p.used < 100 && p.name != corev1.ResourceCPU {
		scale := math.Pow(10, 2-math.Floor(math.Log10(p.used)))
		return strconv.FormatFloat(math.Round(p.used*scale)/scale, 'f', -1, 64)
	}
	return resource.Amount{Name: p.name, Value: int64(math.Round(p.used))}.Number()
}
