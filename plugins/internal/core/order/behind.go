package order

import (
	"fmt"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Behind words, for the first waiting gang of each lane, that another user or queue with a lower share waits too and goes first.
// It leaves out the gangs of which that is not so. No other user is named: that may be another namespace.
func (s Shares) Behind(heads []Place) map[*cluster.Gang]string {
	type contest struct {
		// among is the queue whose users or children compete. It is nil for the roots.
		among    *quota.Queue
		users    bool
		priority int32
		resource corev1.ResourceName
	}
	type entry struct {
		contest
		bid
	}
	var entries []entry
	for _, head := range heads {
		g, q := head.Gang, head.Gang.Queue()
		if head.Expedited > 0 {
			continue
		}
		if user := s.ofUser(g); q.FairShare {
			entries = append(entries, entry{contest{q, true, head.Priority, user.name}, bid{gang: g, share: q.Own().Of(g.User()), filled: 1, borrowed: user}})
		}
		for i, sh := range q.Shares() {
			b := s.bid(sh, g)
			entries = append(entries, entry{contest{above(q.Chain(), i), false, sh.Priority(), b.borrowed.name}, b})
		}
	}
	lowest := map[contest]bid{}
	for _, e := range entries {
		if least, known := lowest[e.contest]; !known || e.compare(least) < 0 {
			lowest[e.contest] = e.bid
		}
	}
	notes := map[*cluster.Gang]string{}
	for _, e := range entries {
		if first := lowest[e.contest]; notes[e.gang] == "" && e.filled == 1 && first.borrowed.weighted < clearlyLess*e.borrowed.weighted {
			notes[e.gang] = wordBehind(e.bid, first)
		}
	}
	return notes
}

// clearlyLess keeps quiet of shares that take turns at being the lower.
const clearlyLess = 0.8

// above returns the level at which the queue's share with that index is compared.
func above(chain []*quota.Queue, share int) *quota.Queue {
	if share < len(chain) {
		return chain[share]
	}
	return nil
}

func wordBehind(own, first bid) string {
	has := "has"
	if own.share.HalfLife() > 0 {
		has = "has had an average of"
	}
	if own.share.User != "" {
		return fmt.Sprintf("a lower share goes first: user %q %s %s %s, and another who waits %s %s",
			own.share.User, has, own.borrowed.number(), own.borrowed.name, has, first.borrowed.number())
	}
	weight := func(sh quota.Share) int32 {
		if sh.Own {
			return 1
		}
		return sh.Queue.Weight
	}
	return fmt.Sprintf("a lower share goes first: beyond its guarantee queue %q %s %s %s at weight %d, and queue %q, which waits too, %s at weight %d",
		own.share.Queue.Name, has, own.borrowed.number(), own.borrowed.name, weight(own.share), first.share.Queue.Name, first.borrowed.number(), weight(first.share))
}

// number keeps the fraction of an average that is small.
func (p portion) number() string {
	if p.used < 100 && p.name != corev1.ResourceCPU {
		return strconv.FormatFloat(p.used, 'g', 3, 64)
	}
	return resource.Amount{Name: p.name, Value: int64(math.Round(p.used))}.Number()
}
