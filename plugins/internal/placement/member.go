package placement

import (
	"container/heap"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/devices"
	"muster.dev/muster/plugins/internal/packing"
)

const (
	// survey is how many fitting nodes a trial looks at that a table does not know yet. It is kube-scheduler's sample of 5,000.
	survey = 500
	// topUp is the same for each further member. It covers the nodes that the members before have changed.
	topUp = 4
	// minSample is the least number of nodes that entangled scores choose from, as in kube-scheduler.
	minSample = 100
)

// member is the search for one pod's node.
type member struct {
	*Trial
	pod   *corev1.Pod
	shape uint64
	state fwk.CycleState
	// costIn is nil without a Demand.
	costIn func(*packing.Room) int64
	// search is nil for a pod with no devices.
	search *devices.Search
	// info has the pod's requests, which are costly to add up.
	info *framework.PodInfo
	// placed is the last pod that this search has served.
	placed *framework.PodInfo
	// layout is nil for a pod with no hard spread. spent marks its domains that have got a pod since PreFilter, and is nil until one has.
	layout *layout
	spent  []bool
	// inexact means that PreFilter had other counts, or a pod with other labels. That may hide nodes, and says nothing of nominated pods.
	inexact bool
	// rejected is set if no node needs looking at.
	rejected *fwk.Status
	// among is nil for all nodes.
	among []int32
	// table is nil for a pod that names its nodes, like a DaemonSet's. No other has its shape.
	table *table

	// filters has the entangled filters that take part. The sets are those to skip to run all filters, or only the local ones.
	filters                  []string
	allFilters, localFilters sets.Set[string]
	// scores is the same for scores, once prescored.
	scores      []string
	localScores sets.Set[string]
	prescored   bool
}

func (t *Trial) member(w fit.Wish) *member {
	// Its table may take the place of the last one's.
	t.last = nil
	p, among := w.Pod, w.Among
	m := &member{Trial: t, pod: p.Object, shape: p.Shape, state: framework.NewCycleState()}
	if t.Demand != nil {
		m.costIn = t.Demand.Costs(p)
	}
	if p.Phantom {
		m.pod = t.phantom(p.Object)
	}
	if t.Devices != nil && p.Devices != nil {
		var err error
		if m.search, err = t.Devices.Search(p, w.Option); err != nil {
			m.rejected = fwk.NewStatus(fwk.Unschedulable, err.Error())
			return m
		}
		m.pod = devices.WithoutClaims(m.pod)
	}
	m.state.Write(trialKey, trialMark{})
	named, status := m.preFilter()
	if !status.IsSuccess() {
		m.rejected = status
		return m
	}
	if m.allFilters = m.state.GetSkipFilterPlugins(); m.search != nil {
		m.allFilters = plus(m.allFilters, []string{names.DynamicResources})
	}
	m.filters = active(t.profile.entangledFilters, m.allFilters)
	m.localFilters = plus(m.allFilters, m.filters)

	m.among = t.indexes(among)
	switch {
	case named.AllNodes():
		m.table = t.table(tableKey{t.profile.ProfileName(), localShape(p), images(p.Object)})
	case among != nil:
		m.among = slices.DeleteFunc(m.among, func(i int32) bool { return !named.NodeNames.Has(t.infos[i].Node().Name) })
	default:
		m.among = []int32{}
		for _, name := range sets.List(named.NodeNames) {
			if i, known := t.index[name]; known {
				m.among = append(m.among, i)
			}
		}
	}
	return m
}

func (n *Nodes) indexes(nodes []*cluster.Node) []int32 {
	if nodes == nil {
		return nil
	}
	indexes := make([]int32, 0, len(nodes))
	for _, node := range nodes {
		if i, known := n.index[node.Name]; known {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// choose returns the best node that passes every filter.
func (m *member) choose(except func(string) bool) (node int32, found bool) {
	if m.rejected != nil {
		return 0, false
	}
	var sample []fwk.NodeInfo
	for i := range m.candidates() {
		info := m.infos[i]
		if m.inSpentDomain(i) || except != nil && except(info.Node().Name) {
			continue
		}
		if m.inexact && m.hasNominees(info) {
			return 0, false
		}
		if m.fullFilter(i) != nil {
			continue
		}
		if len(m.among) == 1 || !m.prescore(info) || len(m.scores) == 0 && m.table != nil {
			return i, true
		}
		if sample = append(sample, m.seen(i)); len(sample) >= max(minSample, len(m.infos)/10) {
			break
		}
	}
	if len(sample) == 0 {
		return 0, false
	}
	return m.index[m.bestOf(sample)], true
}

// candidates yields the nodes that the local filters pass, the best by the local scores first.
func (m *member) candidates() iter.Seq[int32] {
	if m.table == nil {
		return slices.Values(m.among)
	}
	if m.among != nil {
		return m.table.bestAmong(slices.DeleteFunc(slices.Clone(m.among), func(i int32) bool { return m.localFilter(i) != nil }))
	}
	return func(yield func(int32) bool) {
		wanted := topUp
		if m.table.surveyed != m.trials || m.table.Len() == 0 {
			m.table.surveyed, wanted = m.trials, survey
		}
		m.learn(wanted)
		for i := range m.table.best() {
			if !yield(i) {
				return
			}
		}
		// The sample was not enough.
		for i, more := m.table.nextUnknown(); more; i, more = m.table.nextUnknown() {
			if m.localFilter(i) == nil && !yield(i) {
				return
			}
		}
	}
}

func (m *member) prefersNodes() bool {
	affinity := m.pod.Spec.Affinity
	return affinity != nil && affinity.NodeAffinity != nil && len(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
}

func (m *member) cost(i int32) int64 {
	r := &m.rooms[i]
	if !r.known {
		name := m.infos[i].Node().Name
		r.Room, r.known = m.Demand.Room(name, m.held.On(name).Plus(m.added[name])), true
	}
	return m.costIn(&r.Room)
}

// learn asks about unknown nodes until that many have turned out to fit. With a Demand it asks about those that waste
// the least, and no further than they can win, unless the pod has wishes of its own, which such a sample would miss.
func (m *member) learn(wanted int) {
	byCost := m.Demand != nil && !m.prefersNodes()
	if byCost {
		m.table.price(m.cost)
	} else if m.Demand != nil {
		wanted = len(m.infos)
	}
	for wanted > 0 && (!byCost || !m.table.settled()) {
		i, more := m.table.nextUnknown()
		if !more {
			return
		}
		if m.localFilter(i) == nil {
			wanted--
		}
	}
}

// localFilter returns the table's answer, and asks the plugins if it has none.
func (m *member) localFilter(i int32) *fwk.Status {
	r := &m.table.rows[i]
	if r.known {
		return r.status
	}
	if !r.judged {
		info := m.seen(i)
		m.state.SetSkipFilterPlugins(m.localFilters)
		if r.status = m.profile.RunFilterPlugins(m.ctx, m.state, m.pod, info); r.status.IsSuccess() {
			r.status = nil
			m.score(r, info)
		}
	}
	r.judged, r.known = true, true
	if r.status != nil {
		return r.status
	}
	if m.Demand != nil && !r.priced {
		r.cost = m.cost(i)
	}
	heap.Push(m.table, i)
	return nil
}

// hasNominees means that another profile of this process has preempted there.
func (m *member) hasNominees(info fwk.NodeInfo) bool {
	return len(m.profile.NominatedPodsForNode(info.Node().Name)) > 0
}

// fullFilter runs whatever localFilter has left out.
func (m *member) fullFilter(i int32) (status *fwk.Status) {
	info := m.infos[i]
	m.state.SetSkipFilterPlugins(m.allFilters)
	switch {
	case m.hasNominees(info):
		status = m.profile.RunFilterPluginsWithNominatedPods(m.ctx, m.state, m.pod, m.seen(i))
	case m.table == nil || len(m.filters) > 0:
		status = m.profile.RunFilterPlugins(m.ctx, m.state, m.pod, m.seen(i))
	}
	if !status.IsSuccess() {
		return status
	}
	if m.search != nil {
		if err := m.search.Filter(info.Node()); err != nil {
			return fwk.NewStatus(fwk.Unschedulable, err.Error())
		}
	}
	return nil
}
