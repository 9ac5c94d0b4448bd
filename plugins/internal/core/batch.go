package core

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// batch is what a gang asks for in one turn: the rest of its minimum, or one surplus pod.
type batch struct {
	// members is in the order of placement. If it is longer than need, any need of them will do.
	members []*Pod
	need    int
	// request is the least that need members ask for together.
	request Amounts
	// gauge stands for the batch in arithmetic: the batch fits only if gauged pods like it do.
	gauge   *Pod
	gauged  int
	surplus bool
	// uniform means that all members have one shape.
	uniform bool
	// fallback means that the gang's first choice has failed in this epoch.
	fallback bool
}

// attempts is how a gang's turns have gone.
type attempts struct {
	batch *batch
	// epoch is the one that exhausted, failed and loosened are about.
	epoch     uint64
	exhausted bool
	// failed has the members that did not fit one by one. loosened means that the oldest did not fit together.
	failed   misfits
	loosened bool

	// hopeless means that the gang would not fit even if Muster ran nothing else. It holds for the horizon in judged.
	hopeless bool
	judged   uint64
	// unreservable is the horizon in which no room could be reserved for it.
	unreservable uint64

	// reclaimed is the era in which another queue last took the gang's room, or that of a gang that then took this one's.
	reclaimed uint64

	// setbacks counts the plans that have failed since the last that did not, and notBefore ends the back-off.
	setbacks  int
	notBefore time.Time
	// announce means that the next time the minimum is bound is a start.
	announce bool
}

// misfits is the pods that have found no room, and the shapes that are not worth another try.
type misfits struct {
	pods   sets.Set[*Pod]
	shapes sets.Set[uint64]
}

// maxOwnTries is how many pods with claims are tried for themselves, before one speaks for its shape.
const maxOwnTries = 16

func (m *misfits) add(p *Pod) {
	if m.pods == nil {
		m.pods, m.shapes = sets.New[*Pod](), sets.New[uint64]()
	}
	if m.pods.Insert(p); !p.Claims || len(m.pods) > maxOwnTries {
		m.shapes.Insert(p.Shape)
	}
}

func (m *misfits) has(p *Pod) bool { return m.pods.Has(p) || m.shapes.Has(p.Shape) }

// A gang whose plans keep failing, as for a volume that never comes, would evict in vain after every back-off.
const vainSetbacks, displacingPause = 2, 30 * time.Minute

// displacesAt is zero unless the gang has to leave others alone for a while.
func (a *attempts) displacesAt() time.Time {
	if a.setbacks < vainSetbacks {
		return time.Time{}
	}
	return a.notBefore.Add(displacingPause)
}

// retry has the gang tried again in this epoch.
func (s *State) retry(g *Gang) {
	g.attempts.epoch, g.attempts.judged, g.attempts.unreservable = 0, 0, 0
	s.unsettle(g)
}

// batch returns nil if the gang has nothing left to try in this epoch.
func (s *State) batch(g *Gang) *batch {
	a := &g.attempts
	if a.epoch != s.epoch {
		if a.batch != nil && a.batch.fallback {
			a.batch = nil
		}
		a.epoch, a.exhausted, a.failed, a.loosened = s.epoch, false, misfits{}, false
	}
	if a.exhausted {
		return nil
	}
	if a.batch == nil {
		a.batch = s.nextBatch(g)
		a.exhausted = a.batch == nil
	}
	return a.batch
}

// fail moves on to the gang's next choice. Its first choice explains its wait.
func (s *State) fail(g *Gang, b *batch, e explanation) {
	a := &g.attempts
	if !b.fallback {
		s.explain(g, e)
	}
	switch {
	case b.need == 1 && len(g.pending) > 1:
		a.failed.add(b.members[0])
		a.batch = nil
	case b.need > 1 && !a.loosened && len(g.pending) > b.need:
		a.loosened, a.batch = true, nil
	default:
		a.exhausted = true
	}
}

// complete reports whether the gang has the members for a batch.
func (g *Gang) complete() bool {
	if g.spec.Desired >= 0 && g.spec.Desired < g.minimum() && g.live() == 0 {
		return false
	}
	missing := max(1, g.need())
	for _, p := range g.pending {
		if g.mayBind(p) {
			if missing--; missing == 0 || g.spec.Ahead {
				return true
			}
		}
	}
	return false
}

func (s *State) nextBatch(g *Gang) *batch {
	need, a := max(1, g.need()), &g.attempts
	var members []*Pod
	for _, p := range g.pending {
		if len(members) == need && !a.loosened {
			break
		}
		if g.mayBind(p) && !a.failed.has(p) {
			members = append(members, p)
		}
	}
	if len(members) == 0 || len(members) < need && !g.spec.Ahead {
		return nil
	}
	if len(members) < need {
		phantom := members[len(members)-1].phantom()
		members = append(members, slices.Repeat([]*Pod{phantom}, need-len(members))...)
	}
	b := s.newBatch(members, need)
	if a.loosened && (b.uniform && !b.gauge.Claims || len(members) == need) {
		return nil
	}
	b.fallback = a.loosened || len(a.failed.pods) > 0
	b.surplus = g.need() == 0 && !g.withinFloor(g.charged, b.request)
	return b
}

func (s *State) newBatch(members []*Pod, need int) *batch {
	b := &batch{members: members, need: need, gauge: members[0], gauged: need}
	b.uniform = !slices.ContainsFunc(members, func(p *Pod) bool { return p.Shape != members[0].Shape })
	switch {
	case b.uniform:
		b.request = members[0].Request.times(need)
	case len(members) > need:
		// Where some may be left out, those are the largest.
		slices.SortStableFunc(members, func(x, y *Pod) int { return cmp.Compare(s.size(x.Request), s.size(y.Request)) })
		least := members[0].Request
		for _, p := range members {
			least = least.atMost(p.Request)
		}
		b.request, b.gauged = least.times(need), 0
	default:
		// The largest are the hardest to place, so they go first.
		slices.SortStableFunc(members, func(x, y *Pod) int { return cmp.Compare(s.size(y.Request), s.size(x.Request)) })
		var shapes counter[uint64]
		for _, p := range members {
			shapes.add(p.Shape, 1)
			b.request = b.request.Plus(p.Request)
		}
		b.gauge = slices.MaxFunc(members, func(x, y *Pod) int { return cmp.Compare(shapes[x.Shape], shapes[y.Shape]) })
		b.gauged = shapes[b.gauge.Shape]
	}
	return b
}

// signature is the same for gangs whose turns go the same way, as long as only their own nodes' state matters.
type signature struct {
	queue                           *Queue
	shape                           uint64
	need                            int
	priority                        int32
	surplus, neverPreempts, starved bool
	required                        string
	// backfills and gap stand for the run time, which matters only in what reservations it lets the gang use:
	// their number, and the start of the first.
	backfills int
	gap       time.Time
}

func (s *State) signature(g *Gang, b *batch) (_ signature, ok bool) {
	if !b.uniform || g.live() > 0 || g.hold != nil || len(g.spec.Floor) > 0 || g.attempts.reclaimed == s.era || g.attempts.setbacks > 0 {
		return signature{}, false
	}
	p := b.members[0]
	key := signature{
		queue: g.queue, shape: p.Shape, need: b.need, priority: g.priority,
		surplus: b.surplus, neverPreempts: p.NeverPreempts, starved: s.starved(g), required: g.spec.RequiredTopology,
	}
	for _, h := range s.backfillable(g) {
		key.backfills, key.gap = key.backfills+1, earliest(key.gap, h.lastEnd)
	}
	return key, true
}
