package preempt

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// byQueue is charges under the very queues that pay them.
type byQueue map[*quota.Queue]resource.Amounts

func chargesOf(pods []*cluster.Pod) byQueue {
	charges := byQueue{}
	for _, p := range pods {
		if p.Live() {
			charges[p.Queue()] = charges[p.Queue()].Plus(p.Charge())
		}
	}
	return charges
}

// stakesOf is chargesOf, with the devices that the pods share even where another pod pays for them.
func stakesOf(pods []*cluster.Pod) byQueue {
	stakes := chargesOf(pods)
	for _, p := range pods {
		if p.Live() && p.Devices != nil {
			stakes[p.Queue()] = stakes[p.Queue()].AtLeast(p.Stake())
		}
	}
	return stakes
}

func (b byQueue) withHolds(holds []*hold.Hold, m hold.Measure) byQueue {
	for _, h := range holds {
		if q := h.Gang().Queue(); h.Kind().Measure() <= m {
			b[q] = b[q].Plus(h.Charge())
		}
	}
	return b
}

func (b byShare) addAll(charges byQueue) {
	for q, charge := range charges {
		b.add(q, charge)
	}
}

func (b byShare) without(charges byQueue) byShare {
	rest := maps.Clone(b)
	for q, charge := range charges {
		rest.add(q, charge.Times(-1))
	}
	return rest
}

// distinct leaves out the units that are part of another.
func distinct(units []*unit) []*unit {
	whole := sets.New[*cluster.Gang]()
	for _, u := range units {
		if u.whole {
			whole.Insert(u.gang)
		}
	}
	return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.gang == nil || !u.whole && whole.Has(u.gang) })
}

// returnedBy is what the units give back of the committed usage.
func returnedBy(units []*unit) byShare {
	returned := byShare{}
	for _, u := range distinct(units) {
		returned.addAll(chargesOf(u.Pods).withHolds(u.Holds, hold.Committed))
	}
	return returned
}

// measure is the usage by which the right to the unit is judged.
func (u *unit) measure() hold.Measure {
	if u.evicts() {
		return hold.Running
	}
	return u.Holds[0].Kind().Measure()
}

// taking is a unit as the queues feel it.
type taking struct {
	*unit
	// surplus goes first, and the right is to the rest. A minimum within its queue's guarantee must not go for what
	// its surplus borrows.
	surplus, rest byQueue
	size          float64
}

func (r *rights) taking(u *unit) taking {
	t, pods := taking{unit: u}, u.Pods
	if u.whole {
		among := pods
		if u.cause != MaxRuntime {
			// What is borrowed by itself is the first to count as surplus.
			among, _ = r.rightful(u.gang, pods)
			slices.SortStableFunc(among, func(a, b *cluster.Pod) int {
				return ordering.TrueFirst(r.causeForSingle(a) == "", r.causeForSingle(b) == "")
			})
		}
		surplus := surplusOf(u.gang, among)
		t.surplus, pods = chargesOf(surplus), slices.DeleteFunc(slices.Clone(pods), sets.New(surplus...).Has)
	}
	t.rest = chargesOf(pods).withHolds(u.Holds, u.measure())
	for _, charge := range t.rest {
		t.size = max(t.size, r.Size(charge.Only(r.scarce().Names)))
	}
	return t
}

// overreach returns a unit that there is no right to once the others are gone, if there is one.
func (r *rights) overreach(units []*unit) *unit {
	var takings []taking
	for _, u := range distinct(units) {
		if u.cause == Reclaim || u.cause == QueuePriority || u.cause == MaxRuntime {
			takings = append(takings, r.taking(u))
		}
	}
	// Only the last may take its queue below the guarantee, so the largest goes last.
	slices.SortStableFunc(takings, func(a, b taking) int {
		return cmp.Or(cmp.Compare(a.measure(), b.measure()), cmp.Compare(a.size, b.size))
	})
	taken, all := map[hold.Measure]byShare{}, map[hold.Measure]byShare{}
	for _, t := range takings {
		m := t.measure()
		if all[m] == nil {
			taken[m], all[m] = byShare{}, byShare{}
		}
		all[m].addAll(t.surplus)
		all[m].addAll(t.rest)
	}
	for _, t := range takings {
		m := t.measure()
		taken[m].addAll(t.surplus)
		rightful := func(q *quota.Queue) bool {
			if cause := r.right(t.unit, q, t.rest[q], m, taken[m]); cause == Priority || cause == Reclaim {
				return true
			}
			// No guarantee shields the batch, so a victim that the others' exits leave within its own would take the room back.
			others := all[m].without(t.rest)
			return r.right(t.unit, q, t.rest[q], m, others) != "" || t.cause == MaxRuntime && r.makesWay(q, t.rest[q], others)
		}
		if len(t.rest) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(t.rest)), rightful) {
			return t.unit
		}
		taken[m].addAll(t.rest)
	}
	return nil
}

// scarce is what victims are measured in.
func (r *rights) scarce() resource.Amounts {
	if len(r.guarantees) > 0 {
		return r.guarantees[0].contested
	}
	return resource.Amounts{slices.MaxFunc(r.Batch.Charge, func(a, b resource.Amount) int {
		return cmp.Compare(r.Size(resource.Amounts{a}), r.Size(resource.Amounts{b}))
	})}
}

// queue is where the youngest of a victim's pods is charged.
func (u *unit) queue() *quota.Queue { return u.Pods[len(u.Pods)-1].Queue() }

// byExcess takes from the queue of the lowest priority, and then from whichever borrows the most.
// The doubtful units would take their queue below its guarantee
// if all before them went, and are there for when those are on the wrong nodes.
func (r *rights) byExcess(units []*unit) (owed, doubtful []*unit) {
	if len(units) == 0 {
		return nil, nil
	}
	name := r.scarce()[0].Name
	excess, taken, counted := map[*unit]float64{}, map[*quota.Queue]int64{}, sets.New[*cluster.Pod]()
	for _, u := range units {
		q := u.queue()
		if left := r.Holds.Usage(q.Own(), name, hold.Running) - taken[q] - q.Own().Guaranteed(name); left > 0 {
			excess[u], owed = float64(left)/max(float64(q.Weight), 1e-9), append(owed, u)
		} else {
			doubtful = append(doubtful, u)
		}
		fresh := slices.DeleteFunc(slices.Clone(u.Pods), counted.Has)
		counted.Insert(fresh...)
		for from, charge := range chargesOf(fresh).withHolds(u.Holds, hold.Running) {
			taken[from] += charge.Get(name)
		}
	}
	slices.SortStableFunc(owed, func(a, b *unit) int {
		return cmp.Or(a.queue().ComparePriority(b.queue()), cmp.Compare(excess[b], excess[a]))
	})
	return owed, doubtful
}
