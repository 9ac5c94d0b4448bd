package preempt

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// HasRights is false only if the batch has a right to nothing that others have. It is far cheaper than Plan.
func (p *Preemptor) HasRights() bool {
	if slices.ContainsFunc(p.Holds.Reservations(), p.Precedes) || p.hasEvicted() {
		return true
	}
	if p.Batch.NeverPreempts {
		return len(p.Holds.Reservations()) > 0 && (p.MayBeGuaranteed() || p.aboveAnyQueue())
	}
	return p.outranksEnough() || p.MayBeGuaranteed() || len(p.overruns()) > 0 || p.anyOvertime() || p.aboveAnyQueue() ||
		slices.ContainsFunc(p.Holds.All(), func(h *hold.Hold) bool { return p.outranks(h.Gang().Queue(), h.Gang()) })
}

// hasEvicted is for a new leader. The room of pods that are leaving for the batch is its own, even if its right has gone since.
func (p *Preemptor) hasEvicted() bool {
	return p.Batch.Gang.AnyNominated() && slices.ContainsFunc(p.Batch.Members, func(member *cluster.Pod) bool { return member.Nominated != "" })
}

// outranksEnough reports whether the pods of a lower priority and the spare room add up to what the batch asks for.
func (p *Preemptor) outranksEnough() bool {
	below := p.Batch.Gang.Queue().UsedBelow(p.Batch.Priority())
	return len(below) > 0 && below.Plus(p.Spare()).Covers(p.OnNodes(p.Batch.Request))
}

// MayBeGuaranteed is false only if no guarantee covers the batch.
func (p *Preemptor) MayBeGuaranteed() bool {
	return slices.ContainsFunc(p.Batch.Gang.Queue().Shares(), func(sh quota.Share) bool {
		return slices.ContainsFunc(p.named(sh), func(a resource.Amount) bool { return p.within(sh, resource.Amounts{a}, nil) })
	})
}

// MayBeGuaranteedSomewhere is false only if no guarantee covers any variant of the batch.
func (p *Preemptor) MayBeGuaranteedSomewhere() bool {
	return slices.ContainsFunc(p.Batch.Gang.Queue().Shares(), func(sh quota.Share) bool {
		return slices.ContainsFunc(sh.Queue.Guaranteed, func(a resource.Amount) bool {
			// How much of it falls to a pool depends on the variant.
			name := resource.NameOf(a.Name)
			return p.Batch.Charge.Names(name) && p.within(sh, resource.Amounts{{Name: a.Name, Value: min(1, p.Batch.Charge.Get(name))}}, nil)
		})
	})
}

func (p *Preemptor) anyOvertime() bool {
	for range p.Overtime() {
		return p.TakesTurns()
	}
	return false
}

func (p *Preemptor) aboveAnyQueue() bool {
	if p.Tree().Ranked() {
		for q := range p.Queues() {
			if p.above(q) && (len(q.Own().Usage().Used) > 0 || len(p.Holds.Reserved(q.Own())) > 0) {
				return true
			}
		}
	}
	return false
}

// above is the right by the queues' priority, to what another queue borrows.
func (p *Preemptor) above(other *quota.Queue) bool {
	q := p.Batch.Gang.Queue()
	return q != other && q.Branch(other).Priority() > other.Branch(q).Priority()
}

// Precedes reports whether the hold is a reservation that was only made because the gang, which is ahead of its
// holder, could not start.
func (p *Preemptor) Precedes(h *hold.Hold) bool {
	g, holder := p.Batch.Gang, h.Gang()
	if h.Kind() != hold.Reservation || holder == g || p.Batch.Surplus {
		return false
	}
	// A gang that waits for its own user's pods keeps neither room nor its queue's one reservation from other users.
	switch own, other := p.Quota(g).UserLacks(p.Batch.Charge), p.Quota(holder).UserLacks(h.Charge()); {
	case own && !other:
		return false
	case other && !own && g.User() != holder.User() && h.Evicts().IsZero():
		return true
	default:
		return p.Ahead(holder)
	}
}

// Owed returns those of the reservations that the batch has a right to.
func (p *Preemptor) Owed(among []*hold.Hold) []*hold.Hold {
	r := p.rights()
	return slices.DeleteFunc(slices.Clone(among), func(h *hold.Hold) bool { return r.causeForHold(h) == "" && !p.Precedes(h) })
}

// outranks is the right by priority, to what another gang has in a queue.
func (p *Preemptor) outranks(charged *quota.Queue, other *cluster.Gang) bool {
	return charged == p.Batch.Gang.Queue() && other.Priority() < p.Batch.Priority() && !p.gaveTurnTo(other)
}

// named returns what the batch asks for of the resources that the share is guaranteed.
func (p *Preemptor) named(sh quota.Share) resource.Amounts {
	if len(sh.Queue.Guaranteed) == 0 {
		return nil
	}
	return p.Batch.Charge.Only(func(name corev1.ResourceName) bool { return sh.Guaranteed(name) > 0 })
}

// within reports whether the share stays within its guarantee with that much more, and that much returned.
// What is reserved for starved gangs does not count: it yields to a gang that is ahead, and waits for the rest.
func (p *Preemptor) within(sh quota.Share, asked, returned resource.Amounts) bool {
	own := p.ownRoom()
	return !slices.ContainsFunc(asked, func(a resource.Amount) bool {
		usage := p.Holds.Usage(sh, a.Name, hold.Committed) - returned.Get(a.Name)
		return usage+max(0, a.Value-own.Get(a.Name)) > sh.Guaranteed(a.Name)
	})
}

// ownRoom is what the gang's firm holds keep for the batch. It counts as used already.
func (p *Preemptor) ownRoom() (sum resource.Amounts) {
	for _, h := range p.Holds.Of(p.Batch.Gang) {
		if h.Kind().Firm() {
			sum = sum.Plus(h.Charge())
		}
	}
	for slot := range p.Provided {
		sum = sum.Minus(slot.Charge())
	}
	return sum
}

// rights is what one batch may clear out of its way.
type rights struct {
	*Preemptor
	// guarantees has those that cover the batch, the gang's own first.
	guarantees []guarantee
	// shields is found when first needed: against a reclaim, and against the other rights.
	shields map[bool]map[*cluster.Gang]bool
}

// guarantee is a share that stays within what it is guaranteed of the contested resources, with the batch added.
type guarantee struct {
	share     quota.Share
	contested resource.Amounts
}

func (p *Preemptor) rights() *rights {
	r := &rights{Preemptor: p}
	for _, sh := range p.Batch.Gang.Queue().Shares() {
		if contested := r.contested(p.named(sh)); len(contested) > 0 && p.within(sh, contested, nil) {
			r.guarantees = append(r.guarantees, guarantee{sh, contested})
		}
	}
	return r
}

// contested returns those of the guaranteed resources that the batch lacks. If it lacks only others, which come with
// the victims, it is all of them: the guarantee is then what the gang is kept from.
func (p *Preemptor) contested(named resource.Amounts) resource.Amounts {
	if len(named) <= 1 {
		return named
	}
	if p.lacked == nil {
		p.lacked = new(p.scenario().Lacks())
	}
	if lacked := named.Only(func(name corev1.ResourceName) bool { return slices.Contains(*p.lacked, resource.NameOf(name)) }); len(lacked) > 0 {
		return lacked
	}
	return named
}

// byShare has an amount for each share.
type byShare map[quota.Share]resource.Amounts

func (b byShare) add(q *quota.Queue, charge resource.Amounts) {
	for _, sh := range q.Shares() {
		b[sh] = b[sh].Plus(charge)
	}
}

// reclaims reports whether the batch may take a charge from another queue, from whose shares that much is taken
// already. Only the levels below their common ancestor count. One of the gang's must stay within its guarantee, and
// all of the other's must borrow.
func (r *rights) reclaims(u *unit, from *quota.Queue, charge resource.Amounts, m hold.Measure, taken byShare) bool {
	return slices.ContainsFunc(r.guarantees, func(own guarantee) bool {
		return !own.share.Has(from) && r.reaches(own, u, from, charge) && r.borrowed(from, charge, own.contested, m, taken)
	})
}

// reaches keeps a pool's guarantee to that pool. A parent's limit spans all pools, so whoever fills it is in this one too.
func (r *rights) reaches(own guarantee, u *unit, from *quota.Queue, charge resource.Amounts) bool {
	return slices.ContainsFunc(own.contested, func(a resource.Amount) bool {
		pool, name := resource.PoolOf(a.Name), resource.NameOf(a.Name)
		return pool == "" || u.uses(pool) || charge.Get(name) > 0 && r.sharesFullLimit(from, name)
	})
}

func (r *rights) sharesFullLimit(other *quota.Queue, name corev1.ResourceName) bool {
	asked := r.Batch.Charge.Beyond(r.ownRoom()).Get(name)
	return slices.ContainsFunc(r.Batch.Gang.Queue().Chain(), func(level *quota.Queue) bool {
		return other.Under(level) && level.Limit.Names(name) && r.Holds.Usage(level.Total(), name, hold.Expected)+asked > level.Limit.Get(name)
	})
}

// borrowed reports whether all of another queue's shares below the common ancestor borrow the charge.
func (p *Preemptor) borrowed(from *quota.Queue, charge, contested resource.Amounts, m hold.Measure, taken byShare) bool {
	return !slices.ContainsFunc(from.Shares(), func(sh quota.Share) bool {
		return !sh.Has(p.Batch.Gang.Queue()) && !p.borrows(sh, charge, contested, m, taken[sh])
	})
}

// borrows reports whether the share is above its guarantee in a contested resource that the charge has. Work that has
// none of them is judged by its own guarantee, as it would be if it came to reclaim the room, and is borrowed if that
// names nothing of it.
func (p *Preemptor) borrows(sh quota.Share, charge, contested resource.Amounts, m hold.Measure, taken resource.Amounts) bool {
	judged := charge.Only(contested.Names)
	if len(judged) == 0 {
		judged = p.contested(charge.Only(func(name corev1.ResourceName) bool { return sh.Guaranteed(name) > 0 }))
	}
	return len(judged) == 0 || slices.ContainsFunc(judged, func(a resource.Amount) bool {
		return p.Holds.Usage(sh, a.Name, m)-taken.Get(a.Name) > sh.Guaranteed(a.Name)
	})
}

// cause says by which right the charge that a unit has in a queue may be cleared. It is empty for none.
func (r *rights) cause(u *unit, from *quota.Queue, charge resource.Amounts, m hold.Measure, taken byShare) Cause {
	if r.Batch.NeverPreempts {
		return ""
	}
	return r.right(u, from, charge, m, taken)
}

func (r *rights) right(u *unit, from *quota.Queue, charge resource.Amounts, m hold.Measure, taken byShare) Cause {
	switch {
	case r.outranks(from, u.gang):
		return Priority
	case r.reclaims(u, from, charge, m, taken):
		return Reclaim
	case r.above(from) && !r.gaveTurnTo(u.gang) && r.borrowed(from, charge, nil, m, taken):
		return QueuePriority
	default:
		return ""
	}
}

// causeForHold counts the holds of its kind as used, which no pod is evicted for. A reservation's gang loses nothing
// that it had, so taking one is no preemption.
func (r *rights) causeForHold(h *hold.Hold) Cause {
	if h.Kind().Firm() && r.Batch.NeverPreempts {
		return ""
	}
	return r.right(holding(h), h.Gang().Queue(), h.Charge(), h.Kind().Measure(), nil)
}
