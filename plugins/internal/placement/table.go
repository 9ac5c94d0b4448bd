package placement

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
	"sort"

	fwk "k8s.io/kube-scheduler/framework"
)

// table is what the local plugins say of every node, for one shape.
type table struct {
	rows []row
	// unknown is a stack of nodes to ask about, so those that changed last come first. It may name some that are known again.
	unknown []int32
	// priced has more nodes to ask about, of which the cost is known. It is sorted, the cheapest last, and some may be outdated.
	priced []price
	// ranking is a heap of the nodes that are known to fit.
	ranking []int32
	// highest has the highest raw value of each relative score.
	highest []fwk.PluginScore
	// totals saves normalising the same raw scores again.
	totals map[rawScores]int64
	// surveyed is the last trial that looked at a fresh sample of the nodes.
	surveyed uint64
	// heard is how many of the touched nodes it has caught up with.
	heard int
}

// rawScores has room for every local score.
type rawScores [8]int64

type row struct {
	// status is nil if the node fits.
	status *fwk.Status
	raw    rawScores
	// liking is the part of total that the pod itself asks for, and cost is what it would waste. Both are zero without packing.
	total, liking, cost int64
	rank                int32
	// judged means that status and raw are up to date, priced that cost is, and known that all is. queued means that the node is in unknown.
	judged, priced, known, queued bool
}

type price struct {
	node int32
	cost int64
}

func newTable(nodes int) *table {
	t := &table{rows: make([]row, nodes), unknown: make([]int32, nodes), totals: map[rawScores]int64{}}
	for i := range nodes {
		t.rows[i].queued, t.unknown[i] = true, int32(nodes-1-i)
	}
	return t
}

func (t *table) catchUp(touched []int32) {
	for _, node := range touched[t.heard:] {
		t.invalidate(node)
	}
	t.heard = len(touched)
}

func (t *table) invalidate(node int32) {
	r := &t.rows[node]
	if r.known && r.status == nil {
		heap.Remove(t, int(r.rank))
	}
	r.judged, r.priced = false, false
	if r.known || !r.queued {
		r.known, r.queued, t.unknown = false, true, append(t.unknown, node)
	}
	if len(t.unknown) > 2*len(t.rows) {
		t.compact()
	}
}

// forgetCosts keeps what the plugins have said.
func (t *table) forgetCosts() {
	for i := range t.rows {
		t.rows[i].priced, t.rows[i].known = false, false
	}
	t.priced, t.ranking = t.priced[:0], t.ranking[:0]
	t.compact()
}

func (t *table) compact() {
	t.unknown = t.unknown[:0]
	for i := len(t.rows) - 1; i >= 0; i-- {
		if t.rows[i].queued = !t.rows[i].known && !t.rows[i].priced; t.rows[i].queued {
			t.unknown = append(t.unknown, int32(i))
		}
	}
}

// nextUnknown returns false once every node is known.
func (t *table) nextUnknown() (int32, bool) {
	for len(t.unknown) > 0 {
		node := t.unknown[len(t.unknown)-1]
		t.unknown = t.unknown[:len(t.unknown)-1]
		if t.rows[node].queued = false; !t.rows[node].known {
			return node, true
		}
	}
	next, more := t.cheapest()
	if more {
		t.priced = t.priced[:len(t.priced)-1]
	}
	return next.node, more
}

func (t *table) outdated(p price) bool {
	r := &t.rows[p.node]
	return r.known || !r.priced || r.cost != p.cost
}

func (t *table) cheapest() (_ price, more bool) {
	for ; len(t.priced) > 0; t.priced = t.priced[:len(t.priced)-1] {
		if last := t.priced[len(t.priced)-1]; !t.outdated(last) {
			return last, true
		}
	}
	return price{}, false
}

// price moves all of unknown to priced. Among those that cost the same, the one that has changed last stays first.
func (t *table) price(cost func(node int32) int64) {
	if len(t.priced) > 2*len(t.rows) {
		t.priced = slices.DeleteFunc(t.priced, t.outdated)
	}
	var fresh []price
	for _, node := range t.unknown {
		r := &t.rows[node]
		if r.queued = false; !r.known && !r.priced {
			r.cost, r.priced = cost(node), true
			fresh = append(fresh, price{node, r.cost})
		}
	}
	t.unknown = t.unknown[:0]
	slices.SortStableFunc(fresh, func(a, b price) int { return cmp.Compare(b.cost, a.cost) })
	for _, p := range fresh {
		t.priced = slices.Insert(t.priced, sort.Search(len(t.priced), func(i int) bool { return t.priced[i].cost < p.cost }), p)
	}
}

// settled reports whether no priced node can be better than the best that is known. It is for a pod that prefers no nodes.
func (t *table) settled() bool {
	next, more := t.cheapest()
	if !more || len(t.ranking) == 0 {
		return false
	}
	best := &t.rows[t.ranking[0]]
	for i, score := range t.highest {
		if relative.Has(score.Name) && best.raw[i] > 0 {
			// It has a taint that the pod would rather avoid.
			return false
		}
	}
	return next.cost > best.cost
}

// better breaks ties by the order of the nodes, so that gangs fill the cluster from one end.
func (t *table) better(a, b int32) bool { return t.compare(a, b) < 0 }

func (t *table) compare(a, b int32) int {
	switch x, y := &t.rows[a], &t.rows[b]; {
	case x.liking != y.liking:
		return cmp.Compare(y.liking, x.liking)
	case x.cost != y.cost:
		return cmp.Compare(x.cost, y.cost)
	default:
		return cmp.Or(cmp.Compare(y.total, x.total), cmp.Compare(a, b))
	}
}

// bestAmong yields nodes that are known to fit, the best first. That one mostly does, so the rest are sorted only if asked for.
func (t *table) bestAmong(fitting []int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		if len(fitting) == 0 || !yield(slices.MinFunc(fitting, t.compare)) {
			return
		}
		slices.SortFunc(fitting, t.compare)
		slices.Values(fitting[1:])(yield)
	}
}

func (t *table) Len() int           { return len(t.ranking) }
func (t *table) Less(i, j int) bool { return t.better(t.ranking[i], t.ranking[j]) }

func (t *table) Swap(i, j int) {
	t.ranking[i], t.ranking[j] = t.ranking[j], t.ranking[i]
	t.rows[t.ranking[i]].rank, t.rows[t.ranking[j]].rank = int32(i), int32(j)
}

func (t *table) Push(node any) {
	t.rows[node.(int32)].rank = int32(len(t.ranking))
	t.ranking = append(t.ranking, node.(int32))
}

func (t *table) Pop() any {
	t.ranking = t.ranking[:len(t.ranking)-1]
	return nil
}

// best yields the nodes that are known to fit, the best first, and leaves the heap as it is.
func (t *table) best() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		if len(t.ranking) == 0 || !yield(t.ranking[0]) {
			return
		}
		next := &frontier{table: t}
		for rank := 0; ; {
			for child := 2*rank + 1; child <= 2*rank+2 && child < len(t.ranking); child++ {
				heap.Push(next, child)
			}
			if next.Len() == 0 {
				return
			}
			if rank = heap.Pop(next).(int); !yield(t.ranking[rank]) {
				return
			}
		}
	}
}

// frontier is a heap of the ranks whose parents have been yielded.
type frontier struct {
	table *table
	ranks []int
}

func (f *frontier) Len() int           { return len(f.ranks) }
func (f *frontier) Less(i, j int) bool { return f.table.Less(f.ranks[i], f.ranks[j]) }
func (f *frontier) Swap(i, j int)      { f.ranks[i], f.ranks[j] = f.ranks[j], f.ranks[i] }
func (f *frontier) Push(rank any)      { f.ranks = append(f.ranks, rank.(int)) }

func (f *frontier) Pop() any {
	last := f.ranks[len(f.ranks)-1]
	f.ranks = f.ranks[:len(f.ranks)-1]
	return last
}
