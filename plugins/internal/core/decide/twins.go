package decide

import (
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
)

// Twins is what the trials since the last news say of gangs that are just the same, so that a long line of those
// costs one trial. Its zero value knows none.
type Twins struct {
	heard     news.Serial
	decisions map[signature]twin
}

// twin is a decision to wait, and the place of the gang that it was made for.
type twin struct {
	Decision
	place order.Place
}

// Note is for a decision that was made with the news up to heard.
func (t *Twins) Note(c *Case, d Decision, place order.Place, heard news.Serial) {
	key, alike := c.signature()
	d, waits := c.forTwins(d)
	if !alike || !waits {
		return
	}
	if t.decisions == nil || t.heard != heard {
		*t = Twins{heard, map[signature]twin{}}
	}
	t.decisions[key] = twin{d, place}
}

// Decision returns that of a twin which is ahead. One that is behind lacks the gang's right to reservations.
func (t *Twins) Decision(c *Case, place order.Place, latest news.Serial) (_ Decision, known bool) {
	if t.decisions == nil || t.heard != latest {
		return Decision{}, false
	}
	key, alike := c.signature()
	found, known := t.decisions[key]
	return found.Decision, alike && known && found.place.Compare(place) < 0
}

// signature is the same for gangs whose turns go the same way, as long as only each node's own state matters.
// The place in line is left out: a gang that is further back has no more rights.
type signature struct {
	queue                                   *quota.Queue
	kind                                    cluster.Likeness
	need                                    int
	priority                                int32
	history                                 History
	neverPreempts, notPreemptible, critical bool
	// namespace decides which stuck pods a wait may name.
	namespace string
	required  string
	// user matters only under a userLimit. Under FairShare, what it changes is the reservations that the gang precedes:
	// their number, and the last.
	user     string
	precedes int
	preceded *hold.Hold
	// backfills and gap stand for the run time, which matters only in what reservations it lets the gang use:
	// their number, and the start of the first.
	backfills int
	gap       time.Time
}

// signature returns false for a gang that has no twins.
func (c *Case) signature() (_ signature, ok bool) {
	b, g := c.First, c.gang()
	plain := b.Uniform && g.Live() == 0 && len(c.Holds.Of(g)) == 0 && len(g.Spec().MinResources) == 0 && len(g.Spec().Roles) == 0
	if !plain || slices.ContainsFunc(g.Pending(), func(p *cluster.Pod) bool { return p.Likeness() != b.Members[0].Likeness() || p.HasClaims }) {
		return signature{}, false
	}
	key := signature{
		queue: g.Queue(), kind: b.Members[0].Likeness(), need: b.Need, priority: g.Priority(), history: c.History,
		neverPreempts: b.NeverPreempts, notPreemptible: g.Spec().NotPreemptible, critical: b.Members[0].Critical,
		required: g.Spec().RequiredTopology, namespace: g.Key().Namespace,
	}
	if c.Quota(g).LimitsUser() {
		key.user = g.User()
	}
	if g.Queue().FairShare {
		for _, h := range c.Holds.Reservations() {
			if c.preemptor(b).Precedes(h) {
				key.precedes, key.preceded = key.precedes+1, h
			}
		}
	}
	for _, h := range c.backfillable() {
		key.backfills, key.gap = key.backfills+1, moment.Earliest(key.gap, c.Holds.Span(h).Last)
	}
	return key, true
}

// forTwins returns the decision if it only waits, and for a cause that a gang with the same signature has too.
func (c *Case) forTwins(d Decision) (_ Decision, ok bool) {
	changes := d.Keep != nil || d.Start != nil || len(d.Release) > 0
	entangled := slices.ContainsFunc(c.tries, func(t try) bool { return t.miss != nil && t.miss.Entangled })
	return Decision{Wait: d.Wait, Outlook: d.Outlook, RetryOn: d.RetryOn}, !changes && !entangled && d.Wait.Reason != ""
}
