package preempt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Obstacle is why a batch has no Plan.
type Obstacle struct {
	// Note is for its wait. It is empty unless a guarantee could help the batch, or only a protection is in its way.
	Note string
	// Later is the plan that there will be at From, when the victims have had their minRuntime.
	Later *Plan
	From  time.Time
	// Owed means that a guarantee covers Later beside all that is reserved in its queue for other gangs.
	Owed bool
}

// Forgone is the Note for a batch that would reclaim if it preempted at all. It is empty for any other.
func (p *Preemptor) Forgone() string {
	if !p.Batch.NeverPreempts || !p.MayBeGuaranteed() {
		return ""
	}
	if own, found := p.rights().relevantGuarantee(); found {
		return own.but(neverPreempts)
	}
	return ""
}

const neverPreempts = "its preemptionPolicy is Never"

// relevantGuarantee returns the nearest by which a reclaim could start the batch. A guarantee takes only from
// outside its own share, so it cannot help against a limit that counts nobody else.
func (r *rights) relevantGuarantee() (_ guarantee, found bool) {
	if len(r.guarantees) == 0 {
		return guarantee{}, false
	}
	short := r.scenario().Shortage(r.Batch.Charge)
	for _, own := range r.guarantees {
		if short.Level == nil || countsOthers(short.Share(), own.share) {
			return own, true
		}
	}
	return guarantee{}, false
}

// countsOthers is for two shares that have the same gang.
func countsOthers(limited, own quota.Share) bool {
	return limited.Depth() < own.Depth() && len(limited.Queue.Children()) > 0
}

func (g guarantee) but(why string) string {
	return fmt.Sprintf("it is within the guarantee of queue %q, but %s", g.share.Queue.Name, why)
}

func (r *rights) owed(own guarantee) bool {
	reserved, firm := r.Holds.Find(r.Batch.Gang, hold.Reservation).Charge(), r.ownRoom()
	return !slices.ContainsFunc(own.contested, func(a resource.Amount) bool {
		usage := r.Holds.Usage(own.share, a.Name, hold.Expected) - reserved.Get(a.Name)
		return usage+max(0, a.Value-firm.Get(a.Name)) > own.share.Guaranteed(a.Name)
	})
}

// obstacle follows a search that has found nothing. overreached means that it would have, with fewer scruples.
func (r *rights) obstacle(c candidates, overreached bool, placer fit.Placer) (o Obstacle) {
	var why string
	if len(c.young) > 0 {
		// Holds do not yield yet: their gangs may well have started by then.
		units := slices.DeleteFunc(slices.Concat(c.ready, c.young), func(u *unit) bool { return u.gang != nil && !u.evicts() })
		if cleared, _ := r.clear(units, placer); cleared.placement != nil {
			o.Later = r.plan(cleared)
			for _, u := range cleared.units {
				o.From = moment.Latest(o.From, u.protection.until)
			}
		}
	}
	switch {
	case !o.From.IsZero():
		why = "the pods that it could evict are protected by their queue's minRuntime until " + o.From.UTC().Format(time.RFC3339)
	case len(c.young) > 0 && r.fitsWithout(placer, c.ready, c.young):
		o.Later, why = nil, "pods that it could evict are protected by their queue's minRuntime"
	case len(c.exempt) > 0 && r.fitsWithout(placer, c.ready, c.young, c.exempt):
		o.Later, why = nil, "pods that it could otherwise evict are critical to the system or not preemptible"
	default:
		o.Later = nil
	}
	o.Note, o.Owed = why, o.Later != nil && slices.ContainsFunc(r.guarantees, r.owed)
	if own, found := r.relevantGuarantee(); found {
		if why == "" {
			why = r.whyNoReclaim(own, c, overreached)
		}
		o.Note = own.but(why)
	}
	return o
}

func (r *rights) fitsWithout(placer fit.Placer, lists ...[]*unit) bool {
	_, fits := search{r.scenario(), placer}.somePrefix(slices.Concat(lists...), false)
	return fits
}

func (r *rights) whyNoReclaim(own guarantee, c candidates, overreached bool) string {
	borrowed := func(u *unit) bool { return u.cause == Reclaim }
	switch {
	case r.Batch.NeverPreempts:
		return neverPreempts
	case overreached:
		return "making room would take another queue below its own guarantee, or evict a gang with as good a right"
	case slices.ContainsFunc(slices.Concat(c.ready, c.young, c.exempt), borrowed):
		return "it would not fit even if all that other queues borrow were reclaimed"
	case r.binding():
		return "what other queues borrow is still being bound"
	}
	var names []string
	for _, a := range own.contested {
		names = append(names, string(a.Name))
	}
	return fmt.Sprintf("no other queue borrows any %s that could be reclaimed", strings.Join(names, " or "))
}

func (r *rights) binding() bool {
	for g := range r.Gangs() {
		if g == r.Batch.Gang || g.Count(cluster.Binding) == 0 {
			continue
		}
		if _, cause := r.rightful(g, g.LivePods()); cause == Reclaim {
			return true
		}
	}
	return false
}
