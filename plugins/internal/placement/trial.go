package placement

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Trial changes the snapshot, and changes it back.
type Trial struct {
	*Nodes
	Aids
	// added is what the steps so far add to each node. It is only kept for Demand.
	added map[string]resource.Amounts
	// occupied is the part of that which the snapshot has not.
	occupied map[string]resource.Amounts
	ctx      context.Context
	profile  *profile
	log      []step
	// last is the search for the pod that was placed last, if nothing else has changed since.
	last *member
	// selected is nil until selectedKeys is asked.
	selected sets.Set[string]
}

var _ fit.Placer = (*Trial)(nil)

// step is a pod that was added to a node, or removed from it. One that has ended may have only its devices to remove.
type step struct {
	node string
	// before and occupied are what had been added to the node, and devices the mark that undoes the step there.
	before, occupied resource.Amounts
	devices          int
	added            *corev1.Pod
	removed          fwk.PodInfo
	// reserved is the state with which the Reserve plugins ran, if they did.
	reserved fwk.CycleState
}

// Place runs the Reserve plugins too where they matter, so that members get distinct volumes.
func (t *Trial) Place(w fit.Wish) (fit.Placed, bool) {
	m := t.last
	if m != nil && m.serves(w.Pod) {
		m.turnTo(w)
	} else {
		m = t.member(w)
	}
	i, found := m.choose(w.Except)
	if !found && m.inexact {
		m = t.member(w)
		i, found = m.choose(w.Except)
	}
	if !found {
		return fit.Placed{}, false
	}
	mark, assumed := t.Mark(), *m.pod
	placed := fit.Placed{Node: t.infos[i].Node().Name, Request: w.Pod.Request}
	s := t.begin(placed.Node)
	if m.search != nil {
		placed.Request, placed.Devices = m.search.Take(placed.Node)
	}
	if m.info == nil {
		m.info, _ = framework.NewPodInfo(&assumed) // An affinity term that cannot be parsed has failed PreFilter already.
		m.info.CalculateResource()
	}
	info := *m.info
	info.Pod = &assumed
	t.add(s, placed.Request)
	fits := t.assume(s, &info)
	if fits && slices.ContainsFunc(m.filters, func(name string) bool { return !stateless.Has(name) }) {
		s.reserved = m.state
		fits = t.profile.RunReservePluginsReserve(t.ctx, m.state, &assumed, placed.Node).IsSuccess()
	}
	if t.last, m.placed = m, &info; !fits {
		t.Undo(mark)
	}
	return placed, fits
}

// begin logs a step that has done nothing yet. It is good until the next.
func (t *Trial) begin(node string) *step {
	s := step{node: node, before: t.added[node], occupied: t.occupied[node]}
	if t.Devices != nil {
		s.devices = t.Devices.Mark()
	}
	t.log, t.last = append(t.log, s), nil
	t.Touch(node)
	return &t.log[len(t.log)-1]
}

func (t *Trial) add(s *step, request resource.Amounts) {
	if t.Demand == nil {
		return
	}
	if t.added == nil {
		t.added = map[string]resource.Amounts{}
	}
	t.added[s.node] = s.before.Plus(request)
}

func (t *Trial) assume(s *step, info *framework.PodInfo) bool {
	info.Pod.Spec.NodeName = s.node
	if err := t.snapshot.AssumePod(info); err != nil {
		utilruntime.HandleErrorWithContext(t.ctx, err, "Cannot add a pod to a trial", "pod", klog.KObj(info.Pod))
		return false
	}
	s.added = info.Pod
	t.noteSelectors(info)
	return true
}

// Vacate frees the pod's devices, and what the node's own state records. Its volumes stay taken.
func (t *Trial) Vacate(p *cluster.Pod, node string) {
	i, known := t.index[node]
	if !known {
		return
	}
	s, info := t.begin(node), t.infos[i]
	if t.add(s, p.Request.Times(-1)); t.Devices != nil {
		t.Devices.Vacate(p)
	}
	at := slices.IndexFunc(info.Pods, func(other fwk.PodInfo) bool { return other.GetPod().UID == p.Object.UID })
	if at < 0 {
		return
	}
	removed, generation := info.Pods[at], info.Generation
	if info.RemovePod(klog.FromContext(t.ctx), removed.GetPod()) == nil {
		info.Generation, s.removed = generation, removed
	}
}

// Mark names the present.
func (t *Trial) Mark() int { return len(t.log) }

// Undo goes backwards, as the snapshot requires.
func (t *Trial) Undo(mark int) {
	for _, s := range slices.Backward(t.log[mark:]) {
		t.undo(&s)
	}
	t.log, t.last = t.log[:mark], nil
}

func (t *Trial) undo(s *step) {
	if s.reserved != nil {
		t.profile.RunReservePluginsUnreserve(t.ctx, s.reserved, s.added, s.node)
	}
	if s.removed != nil {
		info := t.infos[t.index[s.node]]
		generation := info.Generation
		info.AddPodInfo(s.removed)
		info.Generation = generation
		t.noteSelectors(s.removed)
	}
	if s.added != nil {
		if err := t.snapshot.ForgetPod(klog.FromContext(t.ctx), s.added); err != nil {
			utilruntime.HandleErrorWithContext(t.ctx, err, "Cannot take a pod out of a trial", "pod", klog.KObj(s.added))
		}
	}
	if t.Devices != nil {
		t.Devices.Undo(s.devices)
	}
	if t.add(s, nil); t.occupied != nil {
		t.occupied[s.node] = s.occupied
	}
	t.Touch(s.node)
}

// Explain uses the plugins' own words.
func (t *Trial) Explain(w fit.Wish) fit.Verdict {
	m := t.member(w)
	verdict := fit.Verdict{Nodes: len(t.infos), Constraints: map[string]int{}, Entangled: m.rejected != nil || len(m.filters) > 0 || m.search != nil}
	if w.Among != nil {
		verdict.Nodes = len(w.Among)
	}
	if m.rejected != nil {
		verdict.Constraints[m.rejected.Message()] = verdict.Nodes
		return verdict
	}
	nodes := m.among
	if nodes == nil {
		nodes = make([]int32, len(t.infos))
		for i := range nodes {
			nodes[i] = int32(i)
		}
	}
	if others := verdict.Nodes - len(nodes); others > 0 {
		verdict.Constraints["node(s) were not among those that the pod or its volumes name"] = others
	}
	for _, i := range nodes {
		var status *fwk.Status
		if m.table != nil {
			status = m.localFilter(i)
		}
		if status == nil {
			status = m.fullFilter(i)
		}
		if status != nil {
			for _, reason := range status.Reasons() {
				verdict.Constraints[reason]++
			}
		}
	}
	if len(verdict.Constraints) == 0 {
		verdict.Constraints["no node can take the pod"] = verdict.Nodes
	}
	return verdict
}
