package placement

import (
	"container/heap"
	"slices"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// succeeded logs a score that has not. NodeResourcesFit's fails when a claim changes meanwhile, which must cost a node only its rank.
func (m *member) succeeded(status *fwk.Status) bool {
	if !status.IsSuccess() {
		klog.FromContext(m.ctx).V(4).Info("Cannot score nodes", "pod", klog.KObj(m.pod), "err", status.AsError())
	}
	return status.IsSuccess()
}

// prescore finds out which scores take part. One node is enough for that, and for the local scores themselves.
func (m *member) prescore(info fwk.NodeInfo) bool {
	if !m.prescored && m.succeeded(m.profile.RunPreScorePlugins(m.ctx, m.state, m.pod, []fwk.NodeInfo{info})) {
		m.scores = active(m.profile.entangledScores, m.state.GetSkipScorePlugins())
		m.localScores, m.prescored = plus(m.state.GetSkipScorePlugins(), m.scores), true
		m.scores = slices.DeleteFunc(m.scores, func(name string) bool { return scoresClaims.Has(name) && m.allFilters.Has(name) })
	}
	return m.prescored
}

func (m *member) score(r *row, info fwk.NodeInfo) {
	r.raw, r.total, r.liking = rawScores{}, 0, 0
	if !m.prescore(info) {
		return
	}
	m.state.SetSkipScorePlugins(m.localScores)
	raw, status := m.profile.RunRawScorePlugins(m.ctx, m.state, m.pod, info)
	if !m.succeeded(status) {
		return
	}
	t, rescale := m.table, false
	if t.highest == nil {
		t.highest = make([]fwk.PluginScore, len(raw))
	}
	for i, score := range raw {
		r.raw[i], t.highest[i].Name = score.Score, score.Name
		if score.Score > t.highest[i].Score && relative.Has(score.Name) {
			t.highest[i].Score, rescale = score.Score, true
		}
	}
	if rescale {
		clear(t.totals)
		for i := range t.rows {
			if other := &t.rows[i]; other.judged && other.status == nil {
				m.weigh(other)
			}
		}
		heap.Init(t)
	}
	m.weigh(r)
}

func (m *member) weigh(r *row) {
	if r.total = m.total(r.raw); m.Demand == nil {
		return
	}
	var wishes rawScores
	for i, score := range m.table.highest {
		if relative.Has(score.Name) {
			wishes[i] = r.raw[i]
		}
	}
	r.liking = m.total(wishes)
}

// total normalises a node's scores beside the highest of all nodes, which is all that the local plugins look at.
func (m *member) total(raw rawScores) int64 {
	t := m.table
	total, known := t.totals[raw]
	if !known {
		scores := []fwk.NodePluginScores{{RawScores: slices.Clone(t.highest)}, {RawScores: t.highest}}
		for i := range t.highest {
			scores[0].RawScores[i].Score = raw[i]
		}
		if m.profile.NormalizeScores(m.ctx, m.state, m.pod, scores).IsSuccess() {
			total = scores[0].TotalScore
		}
		t.totals[raw] = total
	}
	return total
}

// bestOf scores a sample as kube-scheduler does.
func (m *member) bestOf(sample []fwk.NodeInfo) string {
	best := fwk.NodePluginScores{Name: sample[0].Node().Name, TotalScore: -1}
	if len(sample) == 1 {
		return best.Name
	}
	status := m.profile.RunPreScorePlugins(m.ctx, m.state, m.pod, sample)
	var scores []fwk.NodePluginScores
	if status.IsSuccess() {
		scores, status = m.profile.RunScorePlugins(m.ctx, m.state, m.pod, sample)
	}
	if !m.succeeded(status) {
		return best.Name
	}
	for _, score := range scores {
		if score.TotalScore > best.TotalScore {
			best = score
		}
	}
	return best.Name
}
